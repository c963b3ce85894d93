"""The Python side of `reduction/stream.pxd`, and the ways to walk a tensor along one axis."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from acl.core.errors import Error
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.operators.base import Operator
from acl.runtime import cpu
from acl.runtime.kernels import Program, Slot, lane_of, workspace

TILE_BYTES = 16384  # Two of these stay in the first-level cache.
WIDEST_BYTES, WIDEST_LANES = 64, 16  # Of any tier's vector, and its four-byte lanes.

_SHORT_LINE, _SMALL_SLAB = 32, 64  # Up to these many elements, transposing costs less than folding each vector.


class View(NamedTuple):
    """Where a tensor's elements lie, in the order that a kernel sees them."""

    shape: Shape
    strides: Strides
    dtype: np.dtype[Any]

    @staticmethod
    def of(info: TensorInfo, strides: Strides | None = None) -> View:
        return View(info.shape, strides or info.strides, info.dtype)

    @staticmethod
    def dense(dtype: Any) -> View:
        """Contiguous elements, however many."""
        return View((), (), np.dtype(dtype))

    def with_last(self, axes: Sequence[int]) -> View:
        """The same elements with these axes moved to the end."""
        order = [*(axis for axis in range(len(self.shape)) if axis not in axes), *axes]
        return self._replace(shape=tuple(self.shape[i] for i in order), strides=tuple(self.strides[i] for i in order))

    def stream(self, working: Any, offset: float = 0.0, divisor: float = 1.0) -> dict[str, Any]:
        """Reading gives `(x - offset) / divisor`; writing stores `round(x / divisor) + offset`, saturated."""
        extents, strides = [1], [self.dtype.itemsize]
        for extent, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if stride == extents[-1] * strides[-1] or extent == 1:
                extents[-1] *= extent
            else:
                extents.append(extent)
                strides.append(stride)
        stored, lane, is_scaled = lane_of(self.dtype), lane_of(working), (offset, divisor) != (0, 1)
        return {
            "movers": cpu.load_family("streams").MOVERS,
            "stored": stored,
            "working": lane,
            "is_direct": len(extents) == 1 and stored == lane and not is_scaled and self.dtype != bool,
            "is_boolean": self.dtype == bool,
            "is_scaled": is_scaled,
            "offset": offset,
            "divisor": divisor,
            "run": extents[0],
            "rank": len(extents) - 1,
            "extents": np.array(extents[1:], np.intp),
            "strides": np.array(strides[1:], np.intp),
        }


class Streamed(Operator):
    """An operator whose kernels see every operand through a stream."""

    def accepts(self, index: int, strides: Strides) -> bool:
        info = self.operands[index]
        return info is not None and (index == 0 or strides[-1] == info.dtype.itemsize)

    def program(self, strides: Sequence[Strides] | None = None) -> Program:
        """A first operand whose last axis isn't contiguous is copied into the workspace."""
        x = self.inputs[0]
        if not strides or x.size < 2 or strides[0][-1] == x.dtype.itemsize:
            return super().program(strides)
        from acl.operators.movement import copy_plan  # Most calls never need that package.

        copy = copy_plan(x.shape, x.dtype.itemsize, strides[0], x.strides), [Slot(0), workspace()]
        others = [Slot(index) if info else None for index, info in enumerate(self.operands)][1:]
        return Program([copy, (super().program([x.strides, *strides[1:]]), [workspace(), *others])], x.nbytes)

    def views(self, strides: Sequence[Strides]) -> list[Any]:
        """A `View` of each operand, or None."""
        return [info and View.of(info, each) for info, each in zip(self.operands, strides, strict=True)]


class Route(enum.IntEnum):
    """How vectors meet the lines of an (outer, length, inner) tensor."""

    ALONG = 0  # Lines are contiguous and long.
    ACROSS = 1  # A vector holds an element of each of several neighbouring lines.
    TURNED = 2  # So it does after small (length, inner) slabs have been transposed.
    PLANES = 3  # A few long lines are interleaved, and are first made contiguous.

    @staticmethod
    def of(length: int, inner: int) -> Route:
        if length < 2 or inner >= WIDEST_LANES:
            return Route.ACROSS
        if inner == 1:
            return Route.ALONG if length > _SHORT_LINE else Route.TURNED
        return Route.TURNED if length * inner <= _SMALL_SLAB or length < WIDEST_LANES else Route.PLANES


def around(shape: Sequence[int], first: int, stop: int) -> tuple[int, int, int]:
    """The shape as (outer, length, inner), where the axes from `first` up to `stop` are the length."""
    outer, length, inner = math.prod(shape[:first]), math.prod(shape[first:stop]), math.prod(shape[stop:])
    return (outer, length, inner) if length > 1 else (1, length, outer * inner)


def turned_slabs(slab_bytes: int) -> int:
    """How many slabs to transpose at once: an odd number of vectors, which spreads the tile over the cache's sets."""
    return (TILE_BYTES // 2 // (slab_bytes * WIDEST_LANES) | 1) * WIDEST_LANES


class Workspace:
    """Hands out a program's temporary memory."""

    def __init__(self) -> None:
        self.size = 0

    def take(self, size: int) -> Slot:
        start = self.size
        self.size += -(-size // WIDEST_BYTES) * WIDEST_BYTES
        return workspace(start)


def require_floats(name: str, info: TensorInfo, or_codes: bool = False) -> None:
    """Refuse all but float16, float32 and, if allowed, quantized codes."""
    if not (or_codes if info.quantization else info.dtype in (np.float16, np.float32)):
        choices = "float16, float32 or quantized" if or_codes else "float16 or float32"
        remedy = "dequantize it" if info.quantization else "cast it to float32"
        raise Error(f"{name} must be {choices}, got {info}; {remedy}")
