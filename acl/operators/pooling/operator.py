"""Pooling's checks, and its choice of arithmetic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.border import BorderMode
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.base import Operator, require_per_tensor, type_label
from acl.operators.pooling import plans
from acl.operators.pooling.info import PoolingLayerInfo, PoolingType
from acl.operators.reduction import Reduction
from acl.operators.sliding import ImageAxes, Slide, border_size, slides
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot

_TYPES = ("u8", "s8", "u16", "s16", "u32", "s32", "fp16", "fp32", "fp64", "qu8", "qs8", "qu16", "qs16")
_PLANAR_TYPES = ("u8", "s8", "fp32", "qu8", "qs8")
_LONGEST_FLOAT32_SUM = 1024
_SMALL_PLANE = 128 * 128


def _row(label: str, kind: PoolingType, method: str) -> MicroKernel:
    def is_selected(operator: Pooling) -> bool:
        return (type_label(operator.inputs[0]), operator.info.type, operator.method) == (label, kind, method)

    entry = "pooling_planes.plan" if method == "planar" else "pooling.plan"
    return MicroKernel(f"{label}_{kind.name.lower()}_pool_{method}", is_selected, entry)


class Pooling(Operator):
    """Pools `x`; `info` is a `PoolingLayerInfo`, or its class with the keywords in `window`.

    With `s` the sum of a window's real codes, `n` their number, `d` the divisor and `o` the output's offset, an
    integer result is
    - for an average in the input's quantization, `(s + (d - n) * offset) / d`, rounded half away from zero;
    - requantized, with int32 sums, `rint(float32(s - n * offset) * float32(min(multiplier / d, 1e20)) + o)`,
      clamped before rounding; a maximum is requantized so too, with `n = d = 1`;
    - with float64 sums, `(s - n * offset) / (d / multiplier)`, or for L2
      `sqrt(squares / (d / multiplier / multiplier))`, plus `o`, clamped, and rounded half away from zero.

    With `ties_to_even`, codes are instead `rint((s - n * offset) / (d / multiplier)) + o`, as ONNX's QuantizeLinear
    gives them. The division is in float32 where int32 sums are requantized, and otherwise in float64.
    """

    kernels = (
        *(_row(label, kind, method) for label in _TYPES for kind in PoolingType for method in ("direct", "separable")),
        *(_row(label, kind, "planar") for label in _PLANAR_TYPES for kind in (PoolingType.MAX, PoolingType.AVG)),
        MicroKernel("whole_plane_pool", lambda operator: operator.method == "reduction", "reduction.plan"),
        MicroKernel("wide_integer_pool", lambda operator: True, "pooling_indices.wide_values"),
    )

    def __init__(
        self,
        x: TensorInfo,
        *,
        info: Any,
        return_indices: bool = False,
        quantization: QuantizationInfo | None = None,
        ties_to_even: bool = False,
        **window: Any,
    ) -> None:
        self.info: PoolingLayerInfo = info(**window) if window else info
        if not isinstance(self.info, PoolingLayerInfo):
            raise arguments.refusal("info", info, "a PoolingLayerInfo")
        require_per_tensor("x", x)
        if x.dtype.kind == "b":
            raise Error("x must hold numbers, got bool; cast it to uint8")
        self.axes = ImageAxes.of("x", x, self.info.layout, self.info._rank)
        self.batch, *extents, self.channels = self.axes.extents(x.shape)
        self.slides = _slides(extents, self.info)
        shape = self.axes.shape((self.batch, *(slide.outputs for slide in self.slides), self.channels))
        self.inputs, self.outputs = (x,), (TensorInfo(shape, x.dtype, _quantization(x, quantization)),)
        if arguments.flag("return_indices", return_indices):
            if self.info.type is not PoolingType.MAX:
                raise Error(f"only max pooling has indices, got {self.info.type.name.lower()} pooling")
            self.outputs += (TensorInfo(shape, np.int64),)
        self.border_mode = BorderMode.REPLICATE if self.info.type is PoolingType.MAX else BorderMode.CONSTANT
        self.border_size = border_size(*self.slides[-2:])

        source, target = x.quantization, self.outputs[0].quantization
        self.requantizes = source != target or (source is not None and self.info.type is PoolingType.L2)
        self.multiplier = source.scale / target.scale if source and target else 1.0
        self.offsets = (source.offset, target.offset) if source and target else (0, 0)
        self.ties_to_even = arguments.flag("ties_to_even", ties_to_even) and source is not None and self._may_tie()
        self.pixel_channels = self.channels if self.info.layout is DataLayout.NHWC else 1
        self.method = plans.method(self)
        self.sum_type = self._sum_type()
        if self.sum_type is None:
            self.method = "wide"
        elif self._reduces_small_planes():
            self.method = "reduction"

    def _may_tie(self) -> bool:
        if self.requantizes or self.info.type is PoolingType.MAX:
            return self.requantizes
        divisor_varies = self.info.ceil_mode or (self.info.exclude_padding and any(self.border_size))
        return divisor_varies or self.info.size is None or math.prod(self.info.size) % 2 == 0

    def _reduces_small_planes(self) -> bool:
        """Such planes are short rows of memory, which the reduction kernel takes several at a time."""
        is_whole = all((s.size, s.dilation, s.before, s.after) == (s.extent, 1, 0, 0) for s in self.slides)
        is_plain = self.info.type is not PoolingType.L2 and not self.requantizes and len(self.outputs) == 1
        is_small = math.prod(slide.extent for slide in self.slides) <= _SMALL_PLANE
        return is_whole and is_plain and is_small and self.info.layout is DataLayout.NCHW

    def _sum_type(self) -> np.dtype[Any] | None:
        """The narrowest type that is exact for integers, and accurate for floats; None if only 128 bits are."""
        dtype, kind = self.inputs[0].dtype, self.info.type
        sizes = [slide.size for slide in self.slides]
        taps = math.prod(sizes)
        if dtype.kind == "f":
            chain = taps if self.method == "direct" else taps // sizes[-1] + sizes[-1]
            is_wide = dtype.itemsize == 8 or (kind is not PoolingType.MAX and chain > _LONGEST_FLOAT32_SUM)
            return np.dtype(np.float64 if is_wide else np.float32)
        if kind is PoolingType.MAX:
            return None if dtype.itemsize == 8 or (self.requantizes and self.method == "direct") else dtype
        largest_sum = taps << 8 * dtype.itemsize
        if kind is PoolingType.AVG and largest_sum <= 2**15 and not self.requantizes:
            return np.dtype(np.int16)
        if kind is PoolingType.AVG and largest_sum <= 2**31:
            return np.dtype(np.int32)
        return np.dtype(np.float64) if largest_sum <= 2**51 else None

    def accepts(self, index: int, strides: Strides) -> bool:
        """Crops, and channel slices that fill vectors."""
        *_, column, channel = self.axes.strides(strides)
        size = self.operands[index].dtype.itemsize  # type: ignore[union-attr]
        if self.pixel_channels > 1 and channel != size:
            return False
        return column == self.pixel_channels * size or self.pixel_channels >= plans.MANY_CHANNELS

    def plan(self, strides: Sequence[Strides]) -> Plan | Program:
        if self.method == "reduction":
            op, axes = "max" if self.info.type is PoolingType.MAX else "mean", range(-len(self.slides), 0)
            reduction = Reduction(self.inputs[0], op=op, axis=axes, keepdims=True, ties_to_even=self.ties_to_even)
            return reduction.plan(strides)
        values = plans.values(self, *strides[:2])
        if len(self.outputs) == 1:
            return values
        indices = plans.indices(self, strides[0], strides[2])
        return Program([(values, [Slot(0), Slot(1)]), (indices, [Slot(0), Slot(2)])])


def _slides(extents: Sequence[int], info: PoolingLayerInfo) -> tuple[Slide, ...]:
    if 0 in extents:
        raise Error(f"x must have a real element in every window, got a plane of {tuple(extents)}")
    sizes = info.size or extents
    found = slides(extents, sizes, info.stride or sizes, info.dilation, info.padding, info.ceil_mode)
    if any(map(_has_empty_window, found)):
        raise Error(
            f"every window must hold a real element, but with size {tuple(sizes)}, dilation {info.dilation} and "
            f"padding {info.padding}, one misses the input of {tuple(extents)}"
        )
    return found


def _has_empty_window(slide: Slide) -> bool:
    if slide.before >= slide.span or (slide.outputs - 1) * slide.stride - slide.before >= slide.extent:
        return True
    if slide.dilation <= slide.extent:
        return False
    # Taps may step over the input. If no window does so among this many, they have begun to repeat.
    starts = np.arange(min(slide.outputs, slide.extent + 1)) * slide.stride - slide.before
    return bool((starts % slide.dilation >= slide.extent).any())


def _quantization(x: TensorInfo, requested: Any) -> QuantizationInfo | None:
    if requested is None:
        return x.quantization
    if x.quantization is None:
        raise Error(f"the result can't have a quantization, since x has none: got {x}")
    if not isinstance(requested, QuantizationInfo) or requested.is_per_channel:
        raise arguments.refusal("quantization", requested, "a QuantizationInfo with one scale")
    return requested
