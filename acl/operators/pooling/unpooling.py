"""The inverse of max pooling with indices."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.base import Operator, require_per_tensor
from acl.operators.pooling.info import PoolingLayerInfo, as_info
from acl.operators.sliding import ImageAxes
from acl.runtime.kernels import MicroKernel, Plan, lane_of


class MaxUnpooling(Operator):
    """Puts each value at its index in a plane of zeros, whose size is `output_size`, `shape`'s, or the smallest."""

    kernels = (MicroKernel("max_unpool", lambda operator: True, "pooling_indices.unpooling"),)

    def __init__(
        self,
        x: TensorInfo,
        indices: TensorInfo,
        *,
        info: PoolingLayerInfo | type[PoolingLayerInfo],
        output_size: int | Sequence[int] | None = None,
        shape: Shape | None = None,
        **window: Any,
    ) -> None:
        info = as_info(info, window)
        if info.size is None:
            raise arguments.refusal("info", info, "a PoolingLayerInfo with a size")
        require_per_tensor("x", x)
        if indices != TensorInfo(x.shape, np.int64):
            raise Error(f"indices must be int64 {x.shape}, as max pooling returns them, got {indices}")
        axes = ImageAxes.of("x", x, info.layout, info._rank)
        batch, *pooled, channels = axes.extents(x.shape)
        if shape is not None and len(shape) == x.ndim:
            output_size = axes.extents(shape)[1:-1]
        extents = arguments.integers(
            "output_size", _smallest(pooled, info) if output_size is None else output_size, info._rank, 0, 2**62
        )
        self.inputs = (x, indices)
        self.outputs = (TensorInfo(axes.shape((batch, *extents, channels)), x.dtype, x.quantization),)
        self._pixels, self._output_pixels = math.prod(pooled), math.prod(extents)
        self._channels = channels if info.layout is DataLayout.NHWC else 1
        self.inspect = functools.partial(_require_inside, self._output_pixels)

    def plan(self, strides: Sequence[Strides]) -> Plan:
        (result,) = self.outputs
        parameters = {
            "pixels": self._pixels,
            "output_pixels": self._output_pixels,
            "channels": self._channels,
            "lane": lane_of(result.dtype),
            "zero": result.quantization.offset if result.quantization else 0,
        }
        planes = result.size // (self._output_pixels * self._channels)
        return self.kernel.plan(parameters, window=(planes,), nanoseconds=self.inputs[0].size + result.nbytes / 30)


def _require_inside(pixels: int, arrays: Sequence[np.ndarray]) -> None:
    indices = arrays[1]
    if indices.size and not 0 <= indices.min() <= indices.max() < pixels:
        raise Error(f"indices must be from 0 to {pixels - 1}, got {indices.min()} to {indices.max()}")


def _smallest(pooled: Sequence[int], info: PoolingLayerInfo) -> list[int]:
    assert info.size and info.stride
    if isinstance(info.padding, str):
        return [count * stride for count, stride in zip(pooled, info.stride, strict=True)]
    along = zip(pooled, info.size, info.stride, info.dilation, info.padding, strict=True)
    return [
        (count - 1) * stride + (size - 1) * dilation + 1 - sum(pads) for count, size, stride, dilation, pads in along
    ]
