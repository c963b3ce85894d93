"""Where a tensor lies: a buffer, an offset and strides. Transposing, slicing and most reshaping only change these."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acl.graph.symbols import Shape, broadcast_shape, replace

CHANNELS_LAST = (0, 2, 3, 1)
ARENA = 0  # The slot of the memory that holds the intermediates. The inputs and outputs follow it.


class Buffer:
    """A run of bytes: a constant `array`, or from `offset` on in one of a run's slots.

    Its first step can write it over any of the buffers that it `may_replace`, if that step is their last.
    """

    __slots__ = ("array", "may_replace", "offset", "size", "slot")

    def __init__(self, size: int, slot: int = ARENA, array: np.ndarray | None = None) -> None:
        self.size, self.slot, self.array, self.offset = size, slot, array, 0
        self.may_replace: Sequence[Buffer] = ()


def dense_strides(shape: Shape, itemsize: int, order: Sequence[int] | None = None) -> Shape:
    """The strides of a tensor without gaps, whose axes lie in memory in that order, outermost first."""
    strides = [0] * len(shape)
    for axis in reversed(order or range(len(shape))):
        strides[axis] = itemsize
        itemsize *= shape[axis]
    return tuple(strides)


def tidy_strides(shape: Shape, strides: Shape, itemsize: int) -> Shape:
    """The strides, with those of axes of size 1 as in a contiguous tensor, which is how operators expect them."""
    if 1 not in shape:
        return strides
    tidy, step = list(strides), itemsize
    for axis in reversed(range(len(tidy))):
        if shape[axis] == 1:
            tidy[axis] = step
        step = tidy[axis] * shape[axis]
    return tuple(tidy)


class View(NamedTuple):
    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape
    dtype: np.dtype

    @classmethod
    def new(cls, shape: Shape, dtype: np.dtype, order: Sequence[int] | None = None, slot: int = ARENA) -> View:
        buffer = Buffer(math.prod(shape) * dtype.itemsize, slot)
        return cls(buffer, 0, shape, dense_strides(shape, dtype.itemsize, order), dtype)

    @classmethod
    def dense(cls, array: np.ndarray) -> View:
        """A constant, contiguous."""
        array = np.require(array, requirements=["C", "A"])
        buffer = Buffer(array.nbytes, array=array.reshape(-1).view(np.uint8))
        return cls(buffer, 0, array.shape, dense_strides(array.shape, array.itemsize), array.dtype)

    @classmethod
    def of(cls, array: np.ndarray) -> View:
        """A constant in which axes that were broadcast take no memory."""
        once = array[(..., *(slice(None if stride else 1) for stride in array.strides))]
        return cls.dense(once).broadcast_to(array.shape)

    @property
    def order(self) -> Shape:
        """The axes from the outermost in memory to the innermost. An axis of size 1 stays behind its neighbour."""
        keys, key = [], -math.inf
        for size, stride in zip(self.shape, self.strides, strict=True):
            key = -abs(stride) if size > 1 and stride else key
            keys.append(key)
        return tuple(sorted(range(len(keys)), key=keys.__getitem__))

    @property
    def rows_order(self) -> Shape:
        """The same, but with the last axis last."""
        last = len(self.shape) - 1
        return (*(axis for axis in self.order if axis != last), last)

    @property
    def without_repeats(self) -> View:
        """Axes that were broadcast have size 1 again."""
        return self._replace(shape=tuple(n if step else 1 for n, step in zip(self.shape, self.strides, strict=True)))

    @property
    def tidy_strides(self) -> Shape:
        return tidy_strides(self.shape, self.strides, self.dtype.itemsize)

    @property
    def is_contiguous(self) -> bool:
        return self.tidy_strides == dense_strides(self.shape, self.dtype.itemsize)

    @property
    def is_whole(self) -> bool:
        """Whether it has each element of its buffer once."""
        pairs = zip(self.shape, self.strides, strict=True)
        has_repeats = any(size > 1 and not stride for size, stride in pairs)
        return math.prod(self.shape) * self.dtype.itemsize == self.buffer.size and not has_repeats

    @property
    def innermost(self) -> int | None:
        """The axis along which the elements lie closest."""
        steps = [(abs(stride), axis) for axis, stride in enumerate(self.strides) if stride and self.shape[axis] > 1]
        return min(steps)[1] if steps else None

    def transpose(self, axes: Sequence[int]) -> View:
        shape, strides = (tuple([each[axis] for axis in axes]) for each in (self.shape, self.strides))
        return View(self.buffer, self.offset, shape, strides, self.dtype)

    def slice(self, axis: int, taken: range) -> View:
        stride = self.strides[axis]
        strides = replace(self.strides, axis, stride * (taken.step if len(taken) > 1 else 1))
        offset = self.offset + stride * taken.start
        return View(self.buffer, offset, replace(self.shape, axis, len(taken)), strides, self.dtype)

    def broadcast_to(self, shape: Shape) -> View:
        if shape == self.shape:
            return self
        assert broadcast_shape(self.shape, shape) == shape
        own = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return View(self.buffer, self.offset, shape, (*[0] * (len(shape) - len(own)), *own), self.dtype)

    def reshape(self, shape: Shape) -> View | None:
        """None if the elements would have to move."""
        old = [(size, stride) for size, stride in zip(self.shape, self.strides, strict=True) if size != 1]
        strides, left, step = [], 1, self.dtype.itemsize  # `left` elements of the current run are still to place.
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, step = old.pop()
            while left % size:
                outer, stride = old.pop()
                if stride != step * left:
                    return None
                left *= outer
            strides.append(step)
            left, step = left // size, step * size
        return View(self.buffer, self.offset, shape, tuple(reversed(strides)), self.dtype)

    def array(self, slots: Sequence[np.ndarray]) -> np.ndarray:
        """The tensor during a run."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        buffer = self.buffer
        memory = slots[buffer.slot] if buffer.array is None else buffer.array
        return np.ndarray(self.shape, self.dtype, memory, buffer.offset + self.offset, self.strides)


def inverse(axes: Sequence[int]) -> Shape:
    return tuple(map(axes.index, range(len(axes))))
