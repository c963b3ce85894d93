"""What the operators that sample images share. See `images/image_rows.pxd`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.base import Operator, require_per_tensor, require_tensor
from acl.operators.sliding import ImageAxes

_INTERPOLATED = tuple(map(np.dtype, ("uint8", "int8", "uint16", "int16", "int32", "float16", "float32")))
_LONGEST_RESULT = 2**24  # The tables of a side take many times the memory of its pixels.


class ImageSampler(Operator):
    """Makes an image of another height and width from its first input."""

    def _read_image(self, x: Any, layout: Any) -> TensorInfo:
        x = require_tensor("x", x)
        require_per_tensor("x", x)
        self.layout = arguments.member("layout", layout, DataLayout)
        self.axes = ImageAxes.of("x", x, self.layout)
        self.batch, self.height, self.width, depth = self.axes.extents(x.shape)
        self.planes, self.channels = (1, depth) if self.layout is DataLayout.NHWC else (depth, 1)
        self.pixel_bytes = self.channels * x.dtype.itemsize
        if not (self.height and self.width):
            raise Error(f"x must have at least one row and one column, got {x}")
        return x

    def _output_shape(self, size: Sequence[int]) -> tuple[int, ...]:
        return self.axes.shape((self.batch, *size, self.planes * self.channels))

    def _size_from(self, size: Any, shape: Sequence[int] | None) -> Any:
        """The size that was asked for, or else that of a configured output."""
        if size is not None or shape is None:
            return size
        if len(shape) != sum(position is not None for position in self.axes.positions):
            raise Error(f"out must have as many axes as x, got shape {shape}")
        return self.axes.extents(tuple(shape))[1:3]

    def _has_dense_pixels(self, strides: Strides) -> bool:
        return self.channels == 1 or strides[-1] * self.channels == self.pixel_bytes

    def _has_dense_rows(self, strides: Strides) -> bool:
        return self._has_dense_pixels(strides) and self.axes.strides(strides)[2] == self.pixel_bytes

    def _image_rows(self, source: Strides, target: Strides) -> dict[str, Any]:
        _, height, width, _ = self.axes.extents(self.outputs[0].shape)
        names = "batch", "row", "pixel", "plane"
        return {
            "source": dict(zip(names, self.axes.strides(source), strict=True)),
            "target": dict(zip(names, self.axes.strides(target), strict=True)),
            "planes": self.planes,
            "height": height,
            "width": width,
            "channels": self.channels,
        }


def image_size(size: Any) -> tuple[int, ...]:
    """An output's (height, width)."""
    if not arguments.is_sequence(size) or len(size) != 2:
        raise arguments.refusal("size", size, "(height, width)")
    return arguments.integers("size", size, 2, 1, _LONGEST_RESULT)


def require_interpolable(name: str, info: TensorInfo) -> None:
    if info.dtype not in _INTERPOLATED:
        cast = {"f": "float32", "b": "uint8"}.get(info.dtype.kind, "int32")
        raise Error(
            f"{name} must be one of {', '.join(map(str, _INTERPOLATED))}, got {info.dtype}; use {name}.astype('{cast}')"
        )


def stored_value(value: float, info: TensorInfo) -> float:
    """What stands for a real value in that tensor: the nearest element that it can hold."""
    if info.quantization:
        value = value / info.quantization.scale + info.quantization.offset
    if info.dtype.kind == "f":
        highest = float(np.finfo(info.dtype).max)
        return float(info.dtype.type(min(max(value, -highest), highest)))
    limits = np.iinfo(np.uint8 if info.dtype.kind == "b" else info.dtype)
    return round(min(max(value, limits.min), 1 if info.dtype.kind == "b" else limits.max))
