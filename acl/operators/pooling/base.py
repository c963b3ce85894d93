"""Pooling's checks, its choice of arithmetic, and the parameters that all of its kernels have."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.border import BorderMode
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.records import cached_property
from acl.core.sizes import late, maximum, minimum
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.base import Operator, require_per_tensor
from acl.operators.pooling.info import PoolingLayerInfo, PoolingType, as_info
from acl.operators.sliding import ImageAxes, Slide, border_size, slides
from acl.runtime.kernels import lane_of

_MANY_CHANNELS = 8
_NO_DEPTH = Slide(1, 1, 1, 1, 0, 0, 1)


class PoolingBase(Operator):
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

    def __init__(
        self,
        x: TensorInfo,
        *,
        info: PoolingLayerInfo | type[PoolingLayerInfo],
        return_indices: bool = False,
        quantization: QuantizationInfo | None = None,
        ties_to_even: bool = False,
        **window: Any,
    ) -> None:
        self.info = as_info(info, window)
        require_per_tensor("x", x)
        if x.dtype.kind == "b":
            raise Error("x must hold numbers, got bool; cast it to uint8")
        self.axes = ImageAxes.of("x", x, self.info.layout, self.info._rank)
        self.batch, *extents, self.channels = self.axes.extents(x.shape)
        self.slides = _slides(extents, self.info)
        shape = self.axes.shape((self.batch, *(slide.outputs for slide in self.slides), self.channels))
        self.inputs, self.outputs = (x,), (TensorInfo(shape, x.dtype, result_quantization(x, quantization)),)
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

    def _may_tie(self) -> bool:
        if self.requantizes or self.info.type is PoolingType.MAX:
            return self.requantizes
        divisor_varies = self.info.ceil_mode or (self.info.exclude_padding and any(self.border_size))
        return divisor_varies or self.info.size is None or math.prod(self.info.size) % 2 == 0

    @cached_property
    def sum_type(self) -> np.dtype[Any] | None:
        """The narrowest type that is exact for integers, or None if only 128 bits are; for floats, the least."""
        dtype, kind = self.inputs[0].dtype, self.info.type
        if dtype.kind == "f":
            return np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)
        if kind is PoolingType.MAX:
            return None if dtype.itemsize == 8 else dtype
        taps, levels = math.prod(slide.size for slide in self.slides), 256**dtype.itemsize
        if kind is PoolingType.AVG and not self.requantizes and taps <= 2**15 // levels:
            return np.dtype(np.int16)
        if kind is PoolingType.AVG and taps <= 2**31 // levels:
            return np.dtype(np.int32)
        return np.dtype(np.float64) if taps <= 2**51 // levels else None

    def accepts(self, index: int, strides: Strides) -> bool:
        """Crops, and channel slices that fill vectors."""
        *_, column, channel = self.axes.strides(strides)
        size = self.outputs[1].dtype.itemsize if index == 2 else self.inputs[0].dtype.itemsize
        if channel != size and self.pixel_channels > 1:
            return False
        return column == self.pixel_channels * size or self.pixel_channels >= _MANY_CHANNELS

    @property
    def window(self) -> tuple[int, int, int]:
        """Of the outputs: planes, depth by rows, and columns. A plane has `pixel_channels` channels."""
        *others, across = self.slides
        planes = self.batch if self.info.layout is DataLayout.NHWC else self.batch * self.channels
        return planes, math.prod(slide.outputs for slide in others), across.outputs

    @property
    def loads(self) -> int:
        return self.outputs[0].size * math.prod(minimum(slide.size, slide.extent) for slide in self.slides)

    def nanoseconds(self, sum_type: np.dtype[Any]) -> float:
        return maximum(self.loads * sum_type.itemsize / 130, self.inputs[0].nbytes / 60)

    def geometry(self, source: Strides, target: Strides) -> dict[str, Any]:
        """The `PoolingGeometry` of `pooling/geometry.pxd`."""
        is_planar = self.info.layout is DataLayout.NCHW

        def image_strides(strides: Strides) -> dict[str, Any]:
            batch, *spatial, channel = self.axes.strides(strides)
            return {"group": batch, "plane": channel if is_planar else batch, "spatial": [0, *spatial][-3:]}

        def along(slide: Slide) -> dict[str, int]:
            return slide._asdict() | {"interior_stop": (slide.extent + slide.before - slide.span) // slide.stride + 1}

        return {
            "planes": self.channels if is_planar else self.batch,
            "channels": self.pixel_channels,
            "axes": [along(slide) for slide in (_NO_DEPTH, *self.slides)[-3:]],
            "excludes_padding": self.info.exclude_padding,
            "source": image_strides(source),
            "target": image_strides(target),
        }

    def arithmetic(self) -> dict[str, Any]:
        """The kind of pooling, and the `Scaling` of `pooling/jobs.pxd`."""
        scaling = {
            "lane": lane_of(self.inputs[0].dtype),
            "requantizes": self.requantizes,
            "ties_to_even": self.ties_to_even,
            "input_offset": self.offsets[0],
            "output_offset": self.offsets[1],
            "multiplier": self.multiplier,
        }
        return {"scaling": scaling, "kind": list(PoolingType).index(self.info.type)}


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
    return slide.dilation > slide.extent and late(_steps_over_input, slide)


def _steps_over_input(slide: Slide) -> bool:
    """Whether some window's taps do. If none does among `extent + 1` of them, they have begun to repeat."""
    starts = np.arange(min(slide.outputs, slide.extent + 1)) * slide.stride - slide.before
    return bool((starts % slide.dilation >= slide.extent).any())


def result_quantization(x: TensorInfo, requested: object) -> QuantizationInfo | None:
    if requested is None:
        return x.quantization
    if x.quantization is None:
        raise Error(f"the result can't have a quantization, since x has none: got {x}")
    if not isinstance(requested, QuantizationInfo) or requested.is_per_channel:
        raise arguments.refusal("quantization", requested, "a QuantizationInfo with one scale")
    return requested
