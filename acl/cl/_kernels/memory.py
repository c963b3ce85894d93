"""How kernels find a tensor's elements. Extents and strides are literals, or arguments where they vary."""

from __future__ import annotations

import copy
import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from acl import ckw
from acl.ckw import Tile
from acl.cl._kernels.sizes import divides, known_at_most, known_factor, same, simplest, varies
from acl.core.sizes import is_traced, maximum
from acl.core.strides import Shape, Strides, dense_strides, reach

WIDEST = 16  # Elements in a vector.

Index = Any  # A scalar tile of the kernel's index type, or an int that is the same for all work-items.


class Layout(NamedTuple):
    """What a kernel knows about a tensor. Everything counts elements."""

    shape: Shape
    dtype: np.dtype[Any]
    strides: Strides
    alignment: int = WIDEST  # Of the first element.
    has_offset: bool = False
    is_constant: bool = False

    @staticmethod
    def contiguous(shape: Shape, dtype: np.dtype[Any]) -> Layout:
        return (_contiguous if is_traced(shape) else _remembered_contiguous)(shape, dtype)

    @staticmethod
    def of_view(shape: Shape, dtype: np.dtype[Any], strides: Strides, offset: int, *, is_aligned: bool) -> Layout:
        """`offset` is in bytes."""
        strides = tuple(
            0 if known_at_most(extent, 1) else stride for extent, stride in zip(shape, strides, strict=True)
        )
        alignment = widest_dividing(WIDEST, offset // dtype.itemsize) if is_aligned else 1
        return Layout(shape, dtype, strides, alignment, not same(offset, 0))

    @property
    def is_contiguous(self) -> bool:
        return same(self.strides, Layout.contiguous(self.shape, self.dtype).strides)

    @property
    def extent(self) -> int:
        """A bound on the indices and offsets that address it."""
        lowest, highest = reach(self.shape, self.strides)
        return maximum(math.prod(self.shape), highest - lowest)

    @property
    def as_words(self) -> Layout:
        """For aligned vectors of bytes. Only the start and its alignment keep their meaning."""
        return self._replace(dtype=np.dtype(np.uint32), alignment=self.alignment // 4)

    def broadcast_strides(self, shape: Shape) -> Strides:
        added = len(shape) - len(self.shape)
        axes = zip(self.shape, self.strides, shape[added:], strict=True)
        # An extent that varies, and isn't the result's own, may be a 1 that is repeated.
        own = (0 if varies(extent) and not same(extent, full) and extent == 1 else step for extent, step, full in axes)
        return (*[0] * added, *own)


def _contiguous(shape: Shape, dtype: np.dtype[Any]) -> Layout:
    return Layout.of_view(shape, dtype, dense_strides(shape, 1), 0, is_aligned=True)


_remembered_contiguous = functools.lru_cache(1024)(_contiguous)


def tile_type(dtype: Any) -> ckw.DataType:
    """The type that holds an element in a kernel. float16 is computed in float32, which needs no extension."""
    name = np.dtype(dtype).name
    return ckw.DataType({"float16": "float32", "bool": "uint8"}.get(name, name))


def widest_dividing(limit: int, *counts: int) -> int:
    """The widest vector of at most `limit` elements, a power of two, that always divides all the counts."""
    return math.gcd(limit, *map(known_factor, counts))


def dot(indices: Iterable[Index], strides: Iterable[int], start: Index = 0) -> Index:
    """`start + sum(index * stride)`, without the terms that are known to be zero."""
    for index, stride in zip(indices, strides, strict=True):
        if not same(stride, 0) and not same(index, 0):
            term = index if same(stride, 1) else index * stride
            start = term if same(start, 0) else start + term
    return start


def quotient(index: Index, divisor: Index) -> Index:
    """Of numbers that aren't negative. Saying so halves the cost of dividing by a constant."""
    if isinstance(index, int):
        return index // divisor
    natural = ckw.DataType(f"u{index.data_type.value}")
    return (index.cast(natural) / (divisor if isinstance(divisor, int) else divisor.cast(natural))).cast(
        index.data_type
    )


def unravel(index: Index, shape: Sequence[int]) -> list[Index]:
    """The coordinates of a flat index that lies within `shape`."""
    coordinates: list[Index] = []
    for axis, extent in reversed(list(enumerate(shape))):
        if known_at_most(extent, 1):
            coordinates.append(0)
        elif known_at_most(math.prod(shape[:axis]), 1):
            coordinates.append(index)
        else:
            rest = quotient(index, extent)
            coordinates.append(index - rest * extent)
            index = rest
    return coordinates[::-1]


def merged(shape: Sequence[int], strides: Sequence[int]) -> tuple[list[int], list[int]]:
    """The fewest axes, at least one, that walk the same elements in the same order."""
    extents: list[int] = []
    steps: list[int] = []
    for extent, stride in zip(shape, strides, strict=True):
        if same(extent, 1):
            continue
        if steps and same(steps[-1], stride * extent):
            extent *= extents.pop()
            steps.pop()
        extents.append(simplest(extent))
        steps.append(simplest(stride))
    return extents or [1], steps or [0]


def offset_of(index: Index, shape: Sequence[int], strides: Sequence[int]) -> Index:
    extents, steps = merged(shape, strides)
    return 0 if all(same(step, 0) for step in steps) else dot(unravel(index, extents), steps)


def lanes(tile: Tile) -> list[Tile]:
    return [tile[0, lane] for lane in range(tile.width)]


class Memory:
    """A tensor as one kernel reads or writes it.

    `start` is its offset in bytes. `words` is a tensor of bytes as uint32: NVIDIA's compiler cuts a vector of bytes
    into moves of only four.
    """

    def __init__(
        self,
        writer: ckw.KernelWriter,
        name: str,
        layout: Layout,
        start: Tile | None = None,
        words: Memory | None = None,
    ) -> None:
        self.layout, self.type, self._writer = layout, tile_type(layout.dtype), writer
        stored = ckw.DataType.FP16 if layout.dtype == np.float16 else self.type
        self._tensor = writer.declare_tensor_argument(name, ckw.TensorInfo(stored), offset=start)
        self._name, self._words, self._loads = name, words, itertools.count(1)
        self._first: Tile | None = None

    def part(self, layout: Layout, first: Tile) -> Memory:
        """Some of its elements, from number `first` on, as a tensor of their own."""
        part = copy.copy(self)
        part.layout, part._first = layout, first
        part._words = self._words and self._words.part(layout.as_words, first >> 2)
        return part

    def load(self, offset: Index, width: int = 1, step: int = 1, multiple: int = 1) -> Tile:
        """`width` elements, `step` apart. `multiple` is known to divide `offset`. A step of 0 gives a scalar."""
        is_repeated = same(step, 0)
        if width > 1 and not is_repeated and not same(step, 1):
            return ckw.concatenate([self.load(offset + lane * step) for lane in range(width)])
        tile = self._writer.declare_tile(
            f"{self._name}_{next(self._loads)}", ckw.TileInfo(self.type, 1 if is_repeated else width)
        )
        self._writer.op_load(tile, self._tensor, *self._address(offset, tile.width, multiple))
        return tile

    def store(self, offset: Index, tile: Tile, step: int = 1, multiple: int = 1) -> None:
        if tile.width > 1 and not same(step, 1):
            for lane, value in enumerate(lanes(tile)):
                self.store(offset + lane * step, value)
        elif words := self._words_for(tile.width, step, multiple):
            a, b, c, d = (tile.bitcast("uint8")[0, byte::4].cast("uint32") for byte in range(4))
            words.store(offset >> 2, a | b << 8 | c << 16 | d << 24, 1, multiple // 4)
        else:
            self._writer.op_store(self._tensor, tile, *self._address(offset, tile.width, multiple))

    def load_flat(self, shape: Shape, index: Index, width: int) -> Tile:
        """The elements from flat `index` on, a multiple of `width`, of this tensor broadcast to `shape`."""
        extents, steps = merged(shape, self.layout.broadcast_strides(shape))
        if len(extents) > 1 and not divides(width, extents[-1]):
            return ckw.concatenate([self.load(offset_of(index + lane, extents, steps)) for lane in range(width)])
        offset, multiple = offset_of(index, extents, steps), widest_dividing(width, *steps[:-1])
        if words := self._words_for(width, steps[-1], multiple):
            packed = lanes(words.load(offset >> 2, width // 4, 1, multiple // 4))
            return ckw.concatenate([(word >> 8 * byte).cast(self.type) for word in packed for byte in range(4)])
        return self.load(offset, width, steps[-1], multiple)

    def store_flat(self, index: Tile, tile: Tile) -> None:
        extents, steps = merged(self.layout.shape, self.layout.strides)
        if len(extents) > 1 and not divides(tile.width, extents[-1]):
            for lane, value in enumerate(lanes(tile)):
                self.store(offset_of(index + lane, extents, steps), value)
        else:
            self.store(offset_of(index, extents, steps), tile, steps[-1], widest_dividing(tile.width, *steps[:-1]))

    def _words_for(self, width: int, step: int, multiple: int) -> Memory | None:
        is_aligned = widest_dividing(self.layout.alignment, multiple) >= width
        return self._words if width > 4 and same(step, 1) and is_aligned else None

    def _address(self, offset: Index, width: int, multiple: int) -> tuple[ckw.TensorSampler, Index]:
        layout = self.layout
        is_aligned = widest_dividing(layout.alignment, multiple) % width == 0
        sampler = ckw.TensorSampler(add_offset=layout.has_offset, aligned=is_aligned)
        if self._first is not None:
            offset = self._first + offset
        return sampler, self._writer.constant(offset, ckw.DataType.INT64) if varies(offset) else simplest(offset)
