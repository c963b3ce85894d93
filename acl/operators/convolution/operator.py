"""Chooses a method, and the packing that goes with it."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any

from acl.core import arguments
from acl.core.errors import Error
from acl.core.records import cached_property
from acl.core.tensor import Strides, TensorInfo
from acl.operators import convolution
from acl.operators.convolution import direct, gemm, merging, row_winograd, shallow
from acl.operators.convolution.base import WEIGHTS, ConvolutionBase, X
from acl.operators.convolution.depthwise import DepthwiseConvolution
from acl.operators.matrix.packing import Layout, plain_layout
from acl.operators.matrix.plans import gemm_kernels
from acl.operators.packer import Packer
from acl.runtime.kernels import MicroKernel, Plan, Program


class ConvolutionMethod(enum.Enum):
    """How a convolution is computed. INDIRECT is another name for GEMM_CONV2D."""

    GEMM = enum.auto()
    GEMM_CONV2D = enum.auto()
    DIRECT = enum.auto()
    WINOGRAD = enum.auto()
    DEPTHWISE = enum.auto()
    INDIRECT = GEMM_CONV2D


def _uses(method: ConvolutionMethod, *types: str) -> Callable[[Convolution], bool]:
    return lambda op: op.method is method and (not types or op.inputs[X].dtype in types)


def _winograd_row(kind: str, *types: str) -> MicroKernel:
    def plan(op: Convolution, strides: Sequence[Strides]) -> Program:
        return convolution.winograd.plan(op, strides)

    return MicroKernel(f"{kind}_winograd", _uses(ConvolutionMethod.WINOGRAD, *types), "winograd.convolve", plan)


def _row_winograd_row(kind: str, *types: str) -> MicroKernel:
    def is_selected(op: Convolution) -> bool:
        return op.is_along_rows and op.inputs[X].dtype in types

    return MicroKernel(f"{kind}_row_winograd", is_selected, "row_winograd.convolve", row_winograd.plan)


def _direct_row(kind: str, dtype: str) -> MicroKernel:
    is_selected = _uses(ConvolutionMethod.DIRECT, dtype)
    return MicroKernel(f"{kind}_direct", is_selected, "direct_convolution.convolve", direct.plan)


def _depthwise_row(row: MicroKernel) -> MicroKernel:
    def plan(op: Convolution, strides: Sequence[Strides]) -> Plan | Program:
        assert op.depthwise
        return op.depthwise.plan(strides)

    return MicroKernel(row.label, lambda op: bool(op.depthwise) and op.depthwise.kernel is row, row.entry, plan)


def _is_shallow(op: Convolution) -> bool:
    return op.method is ConvolutionMethod.GEMM_CONV2D and shallow.pays(op)


class Convolution(ConvolutionBase):
    """Any 2-D convolution. A `method` that is given is used, or refused if it doesn't apply."""

    kernels = (
        *map(_depthwise_row, DepthwiseConvolution.kernels),
        _row_winograd_row("float", "float32", "float16"),
        _row_winograd_row("int8", "uint8", "int8"),
        _winograd_row("fp32", "float32"),
        _winograd_row("fp16", "float16"),
        _winograd_row("int8", "uint8", "int8"),
        _direct_row("fp32", "float32"),
        _direct_row("fp16", "float16"),
        MicroKernel("float_shallow_indirect_gemm", _is_shallow, "shallow_convolution.convolve", shallow.plan),
        *gemm_kernels("indirect_gemm", gemm.plan_indirect, _uses(ConvolutionMethod.GEMM_CONV2D)),
        *gemm_kernels("gemm", gemm.plan_unfolded),
    )

    def __init__(
        self,
        x: TensorInfo,
        weights: TensorInfo,
        bias: TensorInfo | None = None,
        residual: TensorInfo | None = None,
        *,
        method: ConvolutionMethod | str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(x, weights, bias, residual, **options)
        self._forced = None if method is None else arguments.member("method", method, ConvolutionMethod)
        obstacle = self._obstacle(self._forced)
        if self._forced and obstacle:
            raise Error(f"the {self._forced.name} method needs {obstacle}, got {x} and {weights} with {self.info}")

    def _obstacle(self, method: ConvolutionMethod | None) -> str | None:
        if method is ConvolutionMethod.WINOGRAD:
            return convolution.winograd.obstacle(self)
        if method is ConvolutionMethod.DIRECT and self.inputs[X].dtype.kind != "f":
            return "float32 or float16"
        if method is ConvolutionMethod.DEPTHWISE and self.info.groups != self.channels:
            return "a group for each channel"
        return None

    @cached_property
    def method(self) -> ConvolutionMethod:
        if self._forced:
            return self._forced
        if self.info.groups > 1 and self.info.groups == self.channels and self.sums_fit:
            return ConvolutionMethod.DEPTHWISE
        if direct.pays(self) and not (self.info.groups > 1 and convolution.winograd.pays(self)):
            return ConvolutionMethod.DIRECT
        if self.vertical.size == self.horizontal.size == 1:
            return ConvolutionMethod.GEMM
        if convolution.winograd.pays(self) if self.is_3x3_in_phases else row_winograd.pays(self):
            return ConvolutionMethod.WINOGRAD
        return ConvolutionMethod.GEMM_CONV2D

    @property
    def is_along_rows(self) -> bool:
        """Whether Winograd's method transforms one axis only."""
        return self.method is ConvolutionMethod.WINOGRAD and not self.is_3x3_in_phases

    @cached_property
    def depthwise(self) -> DepthwiseConvolution | None:
        """The operator that does the work, under that method."""
        return DepthwiseConvolution.of(self) if self.method is ConvolutionMethod.DEPTHWISE else None

    @cached_property
    def packing(self) -> Packer:  # type: ignore[override]
        if self.depthwise:
            return self.depthwise.packing
        if self.method is ConvolutionMethod.WINOGRAD:
            return row_winograd.RowPacking(self) if self.is_along_rows else convolution.winograd.packing_for(self)
        # The zeros between merged groups would spread a NaN from one to another.
        weights = self.inputs[WEIGHTS]
        groups = self.info.groups if weights.dtype.kind == "f" else merging.merged_groups(self)
        layout = plain_layout(weights, self.filters // groups, self.horizontal.size * self.channels // groups)
        if self.method is ConvolutionMethod.DIRECT:
            layout = Layout.COLUMNS
        return merging.packing_for(self, self.weight_axes, layout, groups, self.precision)

    def accepts(self, index: int, strides: Strides) -> bool:
        return self.depthwise.accepts(index, strides) if self.depthwise else index != WEIGHTS

    def plan_unpacked(self, strides: Sequence[Strides]) -> Program | None:
        return gemm.plan_unpacked(self, strides) if self.method is ConvolutionMethod.GEMM else None
