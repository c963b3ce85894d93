"""Arithmetic on shapes and byte strides, which may be traced."""

from __future__ import annotations

from collections.abc import Sequence

from acl._kernels.scheduler.sizes import canonical_strides as canonical_strides
from acl._kernels.scheduler.sizes import dense_strides as dense_strides
from acl._kernels.scheduler.sizes import picked as picked
from acl.core.records import NamedTuple
from acl.core.sizes import maximum, minimum

Shape = tuple[int, ...]
Strides = tuple[int, ...]


class StridedAxis(NamedTuple):
    """An axis that several operands are walked along together: its extent, and each one's stride."""

    extent: int
    strides: Strides


def reach(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """The lowest and highest offset from the first element."""
    spans = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return sum(minimum(span, 0) for span in spans), sum(maximum(span, 0) for span in spans)


def may_overlap_itself(shape: Sequence[int], strides: Sequence[int], item_bytes: int) -> bool:
    """False if each axis steps past all that the finer ones cover."""
    covered = item_bytes
    for stride, extent in sorted(zip(map(abs, strides), shape, strict=True)):
        if extent > 1 and stride < covered:
            return 0 not in shape
        covered += stride * (extent - 1)
    return False


def broadcast_shape(*shapes: Sequence[int]) -> Shape | None:
    """By NumPy's rule; None if they don't broadcast."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            known = result[axis]
            if type(known) is int and known == 1:
                result[axis] = extent  # Whatever it is, so a traced one needs no guard.
            elif extent is known or (type(extent) is int and extent == 1):
                continue
            elif extent == known:
                result[axis] = extent if type(extent) is int else known  # A fixed one costs later code no guards.
            elif extent != 1:
                if known != 1:
                    return None
                result[axis] = extent
    return tuple(result)


def broadcast_strides(shape: Sequence[int], strides: Sequence[int], result: Sequence[int]) -> Strides:
    """An operand's strides once it is broadcast to the shape `result`."""
    own = tuple(0 if extent == 1 else stride for extent, stride in zip(shape, strides, strict=True))
    return (0,) * (len(result) - len(shape)) + own


def merged_axes(axes: Sequence[tuple[int, Sequence[int]]]) -> list[StridedAxis]:
    """Outermost first: drops axes of one element, and joins neighbours wherever every operand allows it."""
    merged: list[StridedAxis] = []
    for extent, strides in axes:
        if extent == 1:
            continue
        if merged and merged[-1].strides == tuple(stride * extent for stride in strides):
            extent *= merged.pop().extent
        merged.append(StridedAxis(extent, tuple(strides)))
    return merged


def axes_in_memory_order(shape: Sequence[int], layouts: Sequence[Sequence[int]], leader: int = -1) -> list[StridedAxis]:
    """The merged axes of operands of one shape, in the order of the `leader` operand's memory."""
    axes = [(extent, strides) for extent, *strides in zip(shape, *layouts, strict=True) if extent != 1]
    return merged_axes(sorted(axes, key=lambda axis: -abs(axis[1][leader])))
