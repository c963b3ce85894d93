"""An axis that is taken a part at a time, with two plans however long it is."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from acl.runtime.kernels import Program, Repeat, Slot


def in_turns(program: Callable[[int], Program], extent: int, length: int, strides: Sequence[int]) -> Program:
    """Runs `program(length)` along the axis, and then the program for the rest. Each operand has a stride along it."""
    turns, rest = divmod(extent, length)
    slots = [Slot(index) for index in range(len(strides))]
    whole = Repeat(program(length), turns, [length * stride for stride in strides]), slots
    if not rest:
        return Program([whole])
    last_slots = [Slot(index, turns * length * stride) for index, stride in enumerate(strides)]
    return Program([whole, (program(rest), last_slots)])
