"""Windows that may hang over the edge of their input."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.memory import Index, quotient
from acl.cl._kernels.sizes import known_at_most, same
from acl.core.sizes import minimum
from acl.operators.sliding import Slide


def overhangs(slide: Slide) -> bool:
    """Whether it may, at some size."""
    return not (known_at_most(slide.before, 0) and known_at_most(slide.overhang, 0))


def real_taps(slide: Slide, output: Index, padded: bool = False) -> tuple[Index, Index]:
    """Where the taps of an output's window first meet the input, or the padded input, and how many of them do."""
    low, high = (-slide.before, slide.extent + slide.after) if padded else (0, slide.extent)
    first, step, count = output * slide.stride - slide.before, slide.dilation, slide.size
    if not known_at_most(slide.overhang + slide.extent - high, 0):
        count = _smaller(quotient(high + step - 1 - first, step), slide.size)
    if not known_at_most(low + slide.before, 0):
        skipped = quotient(step - 1 - _smaller(first - low, 0), step)
        first, count = first + skipped * step, count - skipped
    return first, count


def _smaller(index: Index, limit: int) -> Index:
    return minimum(index, limit) if isinstance(index, int) else ckw.minimum(index, limit)


def within(first: Tile, shift: int, last: int, extent: int) -> tuple[Tile, Tile | None]:
    """`first + shift`, for a `first` from 0 to `last`, and whether it is below `extent` and not negative."""
    at = first if same(shift, 0) else first + shift
    may_precede, may_follow = not known_at_most(-shift, 0), not known_at_most(last + shift - extent, -1)
    return at, all_of([at >= 0 if may_precede else None, at < extent if may_follow else None])


def all_of(tests: Sequence[Tile | None]) -> Tile | None:
    """None stands for a test that always holds."""
    present = [test for test in tests if test is not None]
    return functools.reduce(operator.and_, present) if present else None


def only_if(builder: Builder, test: Tile | None) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if test is None else builder.writer.op_if(test)


def read_if(
    builder: Builder, test: Tile | None, read: Callable[[], Tile], data_type: DataType, width: int, otherwise: float
) -> Tile:
    """Only the load is conditional, not its use, so that a GPU can start all of a window's loads at once."""
    values = builder.variable("tap", data_type, width, otherwise)
    with only_if(builder, test):
        values[:] = read()
    return values
