"""Where a tensor lies: a buffer, an offset and strides. Transposing, slicing and most reshaping only change these."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence

import numpy as np

from acl.core.records import NamedTuple
from acl.core.strides import canonical_strides, dense_strides, picked
from acl.graph.ir.shapes import Shape, agree, all_agree, hints, identities, inverse, is_one, replace
from acl.graph.ir.symbols import Symbol

CHANNELS_LAST = (0, 2, 3, 1)
ARENA = 0  # The slot of the memory that holds the intermediates.


class Buffer:
    """A run of bytes, from `offset` on in one of a run's slots; or the elements of a `known` constant or table.

    Its first step can write it over any of the buffers that it `may_replace`, if that step is their last.
    """

    __slots__ = ("known", "may_replace", "offset", "size", "slot")

    def __init__(self, size: int, slot: int = ARENA, known: Symbol | None = None) -> None:
        self.size, self.slot, self.known, self.offset = size, slot, known, 0
        self.may_replace: Sequence[Buffer] = ()

    @property
    def is_in_arena(self) -> bool:
        return self.slot == ARENA and self.known is None


class View(NamedTuple):
    """Don't compare or hash one, which would settle its sizes; use its `key`."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape
    dtype: np.dtype

    @classmethod
    def new(cls, shape: Shape, dtype: np.dtype, order: Sequence[int] | None = None, slot: int = ARENA) -> View:
        """A tensor without gaps, whose axes lie in memory in that order, outermost first."""
        if order:
            return cls.new(picked(shape, order), dtype, None, slot).transpose(inverse(order))
        strides = dense_strides(shape, dtype.itemsize)
        return cls(Buffer(strides[0] * shape[0] if shape else dtype.itemsize, slot), 0, shape, strides, dtype)

    @classmethod
    def known(cls, symbol: Symbol) -> View:
        view = cls.new(symbol.shape, symbol.dtype)
        view.buffer.known = symbol
        return view

    @property
    def key(self) -> Hashable:
        strides = [0 if is_one(size) else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.buffer, self.dtype, identities((self.offset, *self.shape, *strides))

    @property
    def order(self) -> Shape:
        """The axes from the outermost in memory to the innermost. An axis of size 1 stays behind its neighbour."""
        keys, key = [], -math.inf
        for size, stride in zip(hints(self.shape), hints(self.strides), strict=True):
            key = -abs(stride) if size > 1 and stride else key
            keys.append(key)
        return tuple(sorted(range(len(keys)), key=keys.__getitem__))

    @property
    def rows_order(self) -> Shape:
        """The same, but with the last axis last."""
        last = len(self.shape) - 1
        return (*(axis for axis in self.order if axis != last), last)

    @property
    def innermost(self) -> int | None:
        """The axis along which the elements lie closest."""
        axes = enumerate(zip(hints(self.shape), hints(self.strides), strict=True))
        steps = [(abs(stride), axis) for axis, (size, stride) in axes if stride and size > 1]
        return min(steps)[1] if steps else None

    @property
    def has_dense_rows(self) -> bool:
        return is_one(self.shape[-1]) or hints(self.strides)[-1] == self.dtype.itemsize

    @property
    def without_repeats(self) -> View:
        """Axes that were broadcast have size 1 again."""
        pairs = zip(self.shape, hints(self.strides), strict=True)
        return self._replace(shape=tuple([size if stride else 1 for size, stride in pairs]))

    @property
    def count(self) -> int:  # type: ignore[override]
        """How many elements it has at the present sizes."""
        return math.prod(hints(self.shape))

    @property
    def is_contiguous(self) -> bool:
        itemsize = self.dtype.itemsize
        now = hints(self.shape)
        if canonical_strides(now, hints(self.strides), itemsize) != dense_strides(now, itemsize):
            return False
        axes = zip(self.shape, self.strides, dense_strides(self.shape, itemsize), strict=True)
        return all(is_one(size) or agree(stride, dense) for size, stride, dense in axes)

    @property
    def is_whole(self) -> bool:
        """Whether it has each element of its buffer once."""
        has_repeats = self.without_repeats.count != self.count
        return not has_repeats and agree(math.prod(self.shape) * self.dtype.itemsize, self.buffer.size)

    def lies_as(self, other: View) -> bool:
        """Whether the two have each element at the same place in their buffers."""
        mine, theirs = ((x.offset, x.buffer.size, *x.shape, *x.strides) for x in (self, other))
        return all_agree(mine, theirs)

    def transpose(self, axes: Sequence[int]) -> View:
        return View(self.buffer, self.offset, picked(self.shape, axes), picked(self.strides, axes), self.dtype)

    def slice(self, axis: int, start: int, count: int, step: int = 1) -> View:
        stride = self.strides[axis]
        strides = self.strides if step == 1 else replace(self.strides, axis, stride * step)
        return View(self.buffer, self.offset + stride * start, replace(self.shape, axis, count), strides, self.dtype)

    def broadcast_to(self, shape: Shape) -> View:
        if shape is self.shape:
            return self
        own = [0 if is_one(size) else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return View(self.buffer, self.offset, shape, (*[0] * (len(shape) - len(own)), *own), self.dtype)

    def reshape(self, shape: Shape) -> View | None:
        """None if the elements would have to move."""
        runs = self._runs()
        strides, covered, step = [], 1, self.dtype.itemsize  # `covered` elements of the current run have been placed.
        extent, is_between_runs = 1, True
        for size in reversed(shape):
            if is_between_runs and not is_one(size):
                (extent, step), covered, is_between_runs = runs.pop(), 1, False
            strides.append(step)
            if is_one(size):
                continue
            covered, step = covered * size, step * size
            if runs and hints([covered]) >= hints([extent]):
                if not agree(covered, extent):
                    return None
                is_between_runs = True
        return View(self.buffer, self.offset, shape, tuple(reversed(strides)), self.dtype)

    def _runs(self) -> list[tuple[int, int]]:
        """The extent and stride of each group of axes that acts as one, outermost first."""
        runs: list[tuple[int, int]] = []
        for size, stride in zip(self.shape, self.strides, strict=True):
            if is_one(size):
                continue
            if runs and agree(runs[-1][1], stride * size):
                size = runs.pop()[0] * size
            runs.append((size, stride))
        return runs
