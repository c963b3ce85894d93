"""The iteration space of a kernel, and the pieces that threads take of it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from acl.core import arguments
from acl.core.errors import Error
from acl.core.types import Record

_LARGEST = 2**63 - 1


class Dimension(Record):
    """The indices from `start` up to `end`. A `step` of 0 stays in place, which is how an operand broadcasts."""

    start: int
    end: int
    step: int

    def __init__(self, start: int = 0, end: int = 1, step: int = 1) -> None:
        start = arguments.integer("Window: start", start, 0, _LARGEST)
        end = arguments.integer("Window: end", end, start, _LARGEST)
        self._set(start=start, end=end, step=arguments.integer("Window: step", step, 0, _LARGEST))

    @property
    def iterations(self) -> int:
        return -((self.start - self.end) // self.step) if self.step else 1


class Window(Record):
    """A box of iterations, outermost dimension first. Give each dimension as an extent or as (start, end[, step])."""

    dimensions: tuple[Dimension, ...]

    def __init__(self, dimensions: Iterable[int | Sequence[int] | Dimension]) -> None:
        if not arguments.is_sequence(dimensions):
            raise arguments.refusal("Window: dimensions", dimensions, "a list")
        self._set(dimensions=tuple(map(_dimension, dimensions)))

    def __len__(self) -> int:
        return len(self.dimensions)

    def __iter__(self) -> Iterator[Dimension]:
        return iter(self.dimensions)

    def __getitem__(self, dimension: int) -> Dimension:
        return self.dimensions[dimension]

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of iterations along each dimension."""
        return tuple(dimension.iterations for dimension in self)

    def num_iterations(self, dimension: int | None = None) -> int:
        """Along one dimension, or in all."""
        return math.prod(self.shape) if dimension is None else self.shape[self._axis(dimension)]

    def split(self, dimension: int, index: int, total: int) -> Window:
        """Part `index` of `total` along a dimension. The parts are in order, and the first ones get the remainder."""
        axis = self._axis(dimension)
        total = arguments.integer("Window.split: total", total, 1, _LARGEST)
        index = arguments.integer("Window.split: index", index, 0, total - 1)
        whole = self[axis]
        share, extra = divmod(whole.iterations, total)
        start, end = (
            min(whole.start + (i * share + min(i, extra)) * whole.step, whole.end) for i in (index, index + 1)
        )
        return self._replace(axis, axis + 1, Dimension(start, end, whole.step))

    def collapse(self, first: int = 0, last: int = -1) -> Window:
        """The dimensions from `first` to `last` as one. All but the outermost of them must start at 0."""
        first, last = self._axis(first), self._axis(last)
        merged = self.dimensions[first : last + 1]
        if not merged or any(each.step != 1 for each in merged) or any(each.start for each in merged[1:]):
            raise Error(f"Window.collapse: dimensions {first} to {last} of {self} aren't one run of indices")
        inner = math.prod(each.end for each in merged[1:])
        return self._replace(first, last + 1, Dimension(merged[0].start * inner, merged[0].end * inner))

    def broadcast(self, shape: Sequence[int]) -> Window:
        """The window over an operand of that shape: it stays in place wherever the operand has one element."""
        if not arguments.is_sequence(shape) or len(shape) > len(self):
            raise arguments.refusal("Window.broadcast: shape", shape, f"at most {len(self)} extents")
        extents = (1,) * (len(self) - len(shape)) + tuple(shape)
        return Window([Dimension(0, 0, 0) if n == 1 else each for each, n in zip(self, extents, strict=True)])

    def _axis(self, dimension: int) -> int:
        return arguments.axis("Window: dimension", dimension, len(self))

    def _replace(self, start: int, stop: int, dimension: Dimension) -> Window:
        return Window([*self.dimensions[:start], dimension, *self.dimensions[stop:]])


def _dimension(value: object) -> Dimension:
    if isinstance(value, Dimension):
        return value
    if isinstance(value, (tuple, list)) and len(value) in (2, 3):
        return Dimension(*value)
    return Dimension(0, arguments.integer("Window: an extent", value, 0, _LARGEST))


class ThreadInfo(Record):
    """Which of how many threads is calling `run_op`. Scratch memory follows the real thread, so it only informs."""

    thread_id: int
    num_threads: int

    def __init__(self, thread_id: int = 0, num_threads: int = 1) -> None:
        count = arguments.integer("ThreadInfo: num_threads", num_threads, 1)
        self._set(thread_id=arguments.integer("ThreadInfo: thread_id", thread_id, 0, count - 1), num_threads=count)
