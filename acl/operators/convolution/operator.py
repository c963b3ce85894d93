"""Chooses a method, and plans the two that are plain matrix products."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from typing import Any

from acl.core import arguments
from acl.core.errors import Error
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.convolution import direct, merging, shallow, winograd
from acl.operators.convolution.base import OUT, RESIDUAL, WEIGHTS, ConvolutionBase, X
from acl.operators.convolution.depthwise import DepthwiseConvolution
from acl.operators.convolution.operands import Operands
from acl.operators.matrix.output_stage import deepest_in_int32
from acl.operators.matrix.packing import Layout, plain_layout
from acl.operators.matrix.plans import Product, gemm_kernels
from acl.operators.matrix.tiles import Repeat
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot


class ConvolutionMethod(enum.Enum):
    """How a convolution is computed. INDIRECT is another name for GEMM_CONV2D."""

    GEMM = enum.auto()
    GEMM_CONV2D = enum.auto()
    DIRECT = enum.auto()
    WINOGRAD = enum.auto()
    DEPTHWISE = enum.auto()
    INDIRECT = GEMM_CONV2D


def _uses(method: ConvolutionMethod, *kinds: str) -> Any:
    return lambda op: op.method is method and (not kinds or op.inputs[X].dtype.name in kinds)


def _depthwise_row(row: MicroKernel) -> MicroKernel:
    return MicroKernel(row.label, lambda op: bool(op.depthwise) and row.is_selected(op.depthwise), row.entry)


class Convolution(ConvolutionBase):
    """Any 2-D convolution. A `method` that is given is used, or refused if it doesn't apply."""

    kernels = (
        *map(_depthwise_row, DepthwiseConvolution.kernels),
        MicroKernel("fp32_winograd", _uses(ConvolutionMethod.WINOGRAD, "float32"), "winograd.convolve"),
        MicroKernel("fp16_winograd", _uses(ConvolutionMethod.WINOGRAD, "float16"), "winograd.convolve"),
        MicroKernel("int8_winograd", _uses(ConvolutionMethod.WINOGRAD), "winograd.convolve"),
        MicroKernel("fp32_direct", _uses(ConvolutionMethod.DIRECT, "float32"), "direct_convolution.convolve"),
        MicroKernel("fp16_direct", _uses(ConvolutionMethod.DIRECT), "direct_convolution.convolve"),
        MicroKernel("float_shallow_indirect_gemm", lambda op: op.is_shallow, "shallow_convolution.convolve"),
        *gemm_kernels("indirect_gemm", _uses(ConvolutionMethod.GEMM_CONV2D)),
        *gemm_kernels("gemm"),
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
        self._options = options
        self._forced = None if method is None else arguments.member("method", method, ConvolutionMethod)
        obstacle = self._obstacle(self._forced)
        if self._forced and obstacle:
            raise Error(f"the {self._forced.name} method needs {obstacle}, got {x} and {weights} with {self.info}")

    def _obstacle(self, method: ConvolutionMethod | None) -> str | None:
        if method is ConvolutionMethod.WINOGRAD:
            return winograd.obstacle(self)
        if method is ConvolutionMethod.DIRECT and self.inputs[X].dtype.kind != "f":
            return "float32 or float16"
        if method is ConvolutionMethod.DEPTHWISE and self.info.groups != self.channels:
            return "a group for each channel"
        return None

    @functools.cached_property
    def method(self) -> ConvolutionMethod:
        if self._forced:
            return self._forced
        deepest = deepest_in_int32(self.inputs[X], self.inputs[WEIGHTS])
        if self.info.groups == self.channels > 1 and (deepest is None or self.depth <= deepest):
            return ConvolutionMethod.DEPTHWISE
        if direct.pays(self) and not (self.info.groups > 1 and winograd.pays(self)):
            return ConvolutionMethod.DIRECT
        if winograd.pays(self):
            return ConvolutionMethod.WINOGRAD
        is_pointwise = self.vertical.size == self.horizontal.size == 1
        return ConvolutionMethod.GEMM if is_pointwise else ConvolutionMethod.GEMM_CONV2D

    @functools.cached_property
    def depthwise(self) -> Operator | None:
        """The operator that does the work, under that method."""
        return (
            DepthwiseConvolution(*self.inputs, **self._options) if self.method is ConvolutionMethod.DEPTHWISE else None
        )

    @functools.cached_property
    def packing(self) -> Any:  # type: ignore[override]
        if self.depthwise:
            return self.depthwise.packing
        if self.method is ConvolutionMethod.WINOGRAD:
            return winograd.packing_for(self)
        # The zeros between merged groups would spread a NaN from one to another.
        weights = self.inputs[WEIGHTS]
        groups = self.info.groups if weights.dtype.kind == "f" else merging.merged_groups(self)
        layout = plain_layout(weights, self.filters // groups, self.horizontal.size * self.channels // groups)
        if self.method is ConvolutionMethod.DIRECT:
            layout = Layout.COLUMNS
        return merging.packing_for(self, self.weight_axes, layout, groups)

    @functools.cached_property
    def is_shallow(self) -> bool:
        return self.method is ConvolutionMethod.GEMM_CONV2D and shallow.pays(self, self.packing)

    def accepts(self, index: int, strides: Strides) -> bool:
        return self.depthwise.accepts(index, strides) if self.depthwise else index != WEIGHTS

    def plan(self, strides: Sequence[Strides]) -> Plan | Program:
        if self.depthwise:
            return self.depthwise.plan(strides)
        operands = Operands.of(self, self.packing, strides)
        if self.method is ConvolutionMethod.WINOGRAD:
            plan = winograd.plan(self, self.packing, operands)
        elif self.method is ConvolutionMethod.DIRECT:
            plan = direct.plan(self, self.packing, operands)
        elif self.is_shallow:
            plan = shallow.plan(self, self.packing, operands)
        else:
            plan = self._product(operands).plan(self.kernel)
        residual = Slot(RESIDUAL) if self.stage.residual else None
        return Program([(plan, [Slot(X), Slot(WEIGHTS), residual, Slot(OUT), None])])

    def _product(self, operands: Operands) -> Product:
        x, slides, images = self.inputs[X], (self.vertical, self.horizontal), operands.images
        repeats = [operands.groups, operands.batch]
        if any(slide.size > 1 or slide.before or slide.after for slide in slides):
            unfolds = self.method is ConvolutionMethod.GEMM
            return Product(x, self.packing, self.stage, repeats, *slides, images, unfolds)
        for slide, of_x, of_residual, of_out in zip(slides, *images, strict=False):
            repeats.append(Repeat(slide.outputs, (of_x * slide.stride, 0, of_residual, of_out, 0)))
        return Product.of_rows(x, self.packing, self.stage, repeats, tuple(image[2] for image in images))
