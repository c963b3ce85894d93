"""Plans for the one strided copy, which `_kernels/movement/movement_tables.pyx` lays out."""

from __future__ import annotations

from collections.abc import Sequence

from acl._kernels.movement.movement_tables import CopyRecipe, lay_out_copy, lay_out_interleaving
from acl.core.sizes import hint, late, python_number
from acl.core.tracing import late_recipe
from acl.runtime.kernels import MicroKernel, Plan

KERNEL = MicroKernel("strided_copy", lambda _: True, "copy.strided")


def copy_plan(shape: Sequence[int], itemsize: int, source: Sequence[int], target: Sequence[int]) -> Plan:
    """Copy `shape` between two sets of byte strides, of any sign. The operands are source and target.

    Traced sizes record no guard, not even for an empty shape.
    """
    first = lay_out_copy(hint(shape), itemsize, hint(source), hint(target))
    axes = [python_number(each) for axis in zip(shape, source, target, strict=True) for each in axis]
    layout, window, nanoseconds = late_recipe(first, axes, lambda registers: CopyRecipe(itemsize, registers))
    return KERNEL.plan({"layout": layout}, window=window, nanoseconds=nanoseconds)


def interleave_plan(
    count: int, shape: Sequence[int], itemsize: int, source: Sequence[int], target: Sequence[int]
) -> Plan | None:
    """Merge `count` sources of one layout into pixels in one pass, if that can be done.

    The operands are the first source, the target and the other sources.
    """
    is_possible, (layout, window, nanoseconds) = late(lay_out_interleaving, count, shape, itemsize, source, target)
    return KERNEL.plan({"layout": layout}, window=window, nanoseconds=nanoseconds) if is_possible else None
