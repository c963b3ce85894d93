"""Shapes whose extents may vary between runs.

Comparing a `Size` records a guard, and a guard that fails costs a new trace of the whole model. So a plain comparison
is only for what a valid input always satisfies. A shortcut asks `agree`, and a choice of layout asks for the hint.
"""

from __future__ import annotations

from collections.abc import Sequence

from acl._kernels.scheduler.sizes import extents as extents
from acl._kernels.scheduler.sizes import hints as hints
from acl._kernels.scheduler.sizes import identities as identities
from acl._kernels.scheduler.sizes import is_empty as is_empty
from acl._kernels.scheduler.sizes import is_fixed as is_fixed
from acl.core import strides
from acl.core.errors import Error
from acl.core.sizes import Size, identity

Shape = tuple[int, ...]


def varies(size: object) -> bool:
    return type(size) is Size


def agree(a: int, b: int) -> bool:
    """Whether a shortcut may take two sizes as equal. A no records no guard, so it must be safe for equal sizes too.

    A size that varies equals a fixed one only by chance, as a sentence's length may equal the number of heads.
    """
    if a is b:
        return True
    if type(a) is Size and type(b) is Size:
        return a.hint == b.hint and a == b
    return identity(a) == identity(b) if varies(a) or varies(b) else a == b


def all_agree(a: Sequence[int], b: Sequence[int]) -> bool:
    return a is b or (hints(a) == hints(b) and all(map(agree, a, b)))


def is_one(size: int) -> bool:
    """For an extent, which is fixed if it is 0 or 1."""
    return type(size) is not Size and size == 1


def replace(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with any number of sizes in place of one."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def inverse(axes: Sequence[int]) -> Shape:
    return tuple(map(axes.index, range(len(axes))))


def broadcast_shape(first: Shape, *others: Shape) -> Shape:
    """It is `first` itself if that is plainly the result, which later comparisons are quick to see."""
    if not (others := tuple([shape for shape in others if shape and shape is not first])):
        return first
    if (result := strides.broadcast_shape(first, *others)) is None:
        raise Error(f"shapes {' and '.join(str(list(hints(shape))) for shape in (first, *others))} don't broadcast")
    return result
