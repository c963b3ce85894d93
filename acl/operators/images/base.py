"""What the operators that sample images share. See `images/image_rows.pxd`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.sizes import settle
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.base import Operator, require_per_tensor, require_tensor
from acl.operators.sliding import ImageAxes
from acl.runtime import cpu

# A picking's windows start at int32 offsets, which must also reach a row of 16-bit sums.
LONGEST_ROW_BYTES = 2**29
BLOCK_BYTES = 16  # Shuffles stay within so many, on every tier.

_INTERPOLATED = tuple(map(np.dtype, ("uint8", "int8", "uint16", "int16", "int32", "float16", "float32")))
_LONGEST_RESULT = 2**24  # The tables of a side take many times the memory of its pixels.


class ImageSampler(Operator):
    """Makes an image of another height and width from its first input."""

    def _read_image(self, x: object, layout: object) -> TensorInfo:
        info = require_tensor("x", x)
        require_per_tensor("x", info)
        self.layout = arguments.member("layout", layout, DataLayout)
        self.axes = ImageAxes.of("x", info, self.layout)
        self.batch, self.height, self.width, depth = self.axes.extents(info.shape)
        self.planes, self.channels = planes_and_channels(depth, self.layout)
        self.pixel_bytes = self.channels * info.dtype.itemsize
        if not (self.height and self.width):
            raise Error(f"x must have at least one row and one column, got {info}")
        return info

    def _output_shape(self, size: Sequence[int]) -> tuple[int, ...]:
        return self.axes.shape((self.batch, *size, self.planes * self.channels))

    def _size_from(self, size: object, shape: Sequence[int] | None) -> object:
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

    def _image_rows(self, source: Strides, target: Strides) -> dict[str, object]:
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


def planes_and_channels(depth: int, layout: DataLayout) -> tuple[int, int]:
    """Channels that come first are planes of their own. Those in a pixel choose the loops, so they are settled."""
    return (1, settle(depth)) if layout is DataLayout.NHWC else (depth, 1)


def image_size(size: Any, name: str = "size") -> tuple[int, ...]:
    """A (height, width)."""
    if not arguments.is_sequence(size) or len(size) != 2:
        raise arguments.refusal(name, size, "(height, width)")
    return arguments.integers(name, size, 2, 1, _LONGEST_RESULT)


def require_interpolable(name: str, info: TensorInfo) -> None:
    if info.dtype not in _INTERPOLATED:
        cast = "uint8" if info.dtype.kind == "b" else "float32"
        raise Error(
            f"{name} must be one of {', '.join(map(str, _INTERPOLATED))}, got {info.dtype}; use {name}.astype('{cast}')"
        )


def vector_bytes(module: str) -> int:
    """In the build of a kernel module that is in use."""
    return int(cpu.load_family(module).VECTOR_BYTES)
