"""The Python side of `reduction/stream.pxd`, and the ways to walk a tensor along one axis."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.records import NamedTuple
from acl.core.sizes import choose, less
from acl.core.strides import dense_strides, merged_axes
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.core.types import DTypeLike
from acl.operators.base import Operator
from acl.runtime.kernels import Program, Slot, lane_of, routine, table, workspace

TILE_BYTES = 16384  # Two of these stay in the first-level cache.
WIDEST_BYTES, WIDEST_LANES = 64, 16  # Of any tier's vector, and its four-byte lanes.

_SHORT_LINE, _SMALL_SLAB = 32, 64  # Up to these many elements, transposing costs less than folding each vector.


class StreamView(NamedTuple):
    """Where a tensor's elements lie, in the order that a kernel sees them."""

    shape: Shape
    strides: Strides
    dtype: np.dtype[Any]

    @staticmethod
    def of(info: TensorInfo, strides: Strides | None = None) -> StreamView:
        return StreamView(info.shape, strides or info.strides, info.dtype)

    @staticmethod
    def dense(dtype: DTypeLike) -> StreamView:
        """Contiguous elements, however many."""
        return StreamView((), (), np.dtype(dtype))

    def with_last(self, axes: Sequence[int]) -> StreamView:
        """The same elements with these axes moved to the end."""
        order = [*(axis for axis in range(len(self.shape)) if axis not in axes), *axes]
        return self._replace(shape=tuple(self.shape[i] for i in order), strides=tuple(self.strides[i] for i in order))

    def stream(self, working: DTypeLike, offset: float = 0.0, divisor: float = 1.0) -> dict[str, Any]:
        """Reading gives `(x - offset) / divisor`; writing stores `round(x / divisor) + offset`, saturated."""
        run, axes = 0, []
        if self.strides != dense_strides(self.shape, self.dtype.itemsize):
            merged = merged_axes([(extent, (stride,)) for extent, stride in zip(self.shape, self.strides, strict=True)])
            run = merged.pop().extent if merged and merged[-1].strides == (self.dtype.itemsize,) else 1
            axes = [(axis.extent, *axis.strides) for axis in reversed(merged)]
        stored, lane, is_scaled = lane_of(self.dtype), lane_of(working), (offset, divisor) != (0, 1)
        return {
            "mover": routine("streams.move"),
            "transposer": routine("streams.transpose"),
            "stored": stored,
            "working": lane,
            "is_direct": not axes and stored == lane and not is_scaled and self.dtype != bool,
            "is_boolean": self.dtype == bool,
            "is_scaled": is_scaled,
            "offset": offset,
            "divisor": divisor,
            "run": run,
            "rank": len(axes),
            "axes": table(axes, np.intp) if axes else 0,
        }


def real_stream(
    view: StreamView, quantization: QuantizationInfo | None, working: DTypeLike, writes: bool = False
) -> dict[str, Any]:
    """A stream of real values, for a view of a tensor that may be quantized."""
    if quantization is None:
        return view.stream(working)
    return view.stream(working, quantization.offset, quantization.scale if writes else 1 / quantization.scale)


class Streamed(Operator):
    """An operator whose kernels see every operand through a stream."""

    def accepts(self, index: int, strides: Strides) -> bool:
        info = self.operands[index]
        return info is not None and (index == 0 or strides[-1] == info.dtype.itemsize)

    def program(self, strides: Sequence[Strides] | None = None) -> Program:
        """A first operand whose last axis isn't contiguous is copied into the workspace."""
        x = self.inputs[0]
        if not strides or not x.ndim or strides[0][-1] == x.dtype.itemsize or x.size < 2:
            return super().program(strides)
        from acl.operators.movement.strided import copy_plan  # Most calls never need that package.

        copy = copy_plan(x.shape, x.dtype.itemsize, strides[0], x.strides), [Slot(0), workspace()]
        others = [Slot(index) if info else None for index, info in enumerate(self.operands)][1:]
        return Program([copy, (super().program([x.strides, *strides[1:]]), [workspace(), *others])], x.nbytes)

    def views(self, strides: Sequence[Strides]) -> list[Any]:
        """A `StreamView` of each operand, or None."""
        return [info and StreamView.of(info, each) for info, each in zip(self.operands, strides, strict=True)]


class Route(enum.IntEnum):
    """How vectors meet the lines of an (outer, length, inner) tensor."""

    ALONG = 0  # Lines are contiguous and long.
    ACROSS = 1  # A vector holds an element of each of several neighbouring lines.
    TRANSPOSED = 2  # So it does after small (length, inner) slabs have been transposed.
    PLANES = 3  # A few long lines are interleaved, and are first made contiguous.

    @staticmethod
    def of(length: int, inner: int) -> Route:
        if length < 2 or inner >= WIDEST_LANES:
            return Route.ACROSS
        if inner == 1:
            return Route.ALONG if length > _SHORT_LINE else Route.TRANSPOSED
        return Route.TRANSPOSED if length * inner <= _SMALL_SLAB or length < WIDEST_LANES else Route.PLANES


def lines_of(shape: Sequence[int], first: int, stop: int) -> tuple[int, int, int]:
    """The shape as (outer, length, inner), where the axes from `first` up to `stop` are the length."""
    return math.prod(shape[:first]), math.prod(shape[first:stop]), math.prod(shape[stop:])


def transposed_slabs(slab_bytes: int) -> int:
    """How many slabs to transpose at once: an odd number of vectors, which spreads the tile over the cache's sets."""
    vectors = TILE_BYTES // 2 // (slab_bytes * WIDEST_LANES)
    return (vectors // 2 * 2 + 1) * WIDEST_LANES


def power_of_two_within(limit: int, largest: int) -> int:
    """The greatest that is at most `limit` and the plain `largest`; at least 1."""
    found, power = 1, 2
    while power <= largest:
        found, power = choose(less(limit, power), found, power), 2 * power
    return found


def flipped_bits(lane: np.dtype[Any], reverses: bool) -> int:
    """The bits to flip so that a signed comparison gives a type's order, or its reverse."""
    sign_bit = -(1 << (8 * lane.itemsize - 1))
    if lane.kind == "f":
        return sign_bit if reverses else 0
    to_signed = sign_bit if lane.kind == "u" else 0
    return ~to_signed if reverses else to_signed


def require_floats(name: str, info: TensorInfo, or_codes: bool = False) -> None:
    """Refuse all but float16, float32 and, if allowed, quantized codes."""
    if not (or_codes if info.quantization else info.dtype in (np.float16, np.float32)):
        choices = "float16, float32 or quantized" if or_codes else "float16 or float32"
        remedy = "dequantize it" if info.quantization else "cast it to float32"
        raise Error(f"{name} must be {choices}, got {info}; {remedy}")
