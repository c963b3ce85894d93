"""Operands that lie in different orders, such as a transposed input and a contiguous result.

The driver would gather those an element at a time. The copy kernels transpose whole vectors, so the operands in the
rarer orders pass through the workspace. Any choice gives the same result, so most need no guard.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from acl.core.sizes import hint
from acl.core.strides import Shape, Strides, dense_strides
from acl.operators.base import Operator
from acl.operators.steps import Regions, Step
from acl.runtime.kernels import Program, Slot

_LEAST_ELEMENTS = 2048  # For fewer, a second step costs more than it saves.


def in_one_order(
    operator: Operator, strides: Sequence[Strides], planner: Callable[[Sequence[Strides]], Program]
) -> Program:
    """`planner(strides)`, with copies before and after it where they pay."""
    shape, operands = operator.outputs[0].shape, operator.operands
    present_shape = hint(shape)
    dense_axes = {
        index: axis
        for index, info in enumerate(operands)
        if info and hint(info.shape) == present_shape
        for axis, stride in enumerate(hint(strides[index]))
        if abs(stride) == info.dtype.itemsize and present_shape[axis] > 1
    }
    if len(set(dense_axes.values())) < 2 or operator.outputs[0].size < _LEAST_ELEMENTS:
        return planner(strides)
    from acl.operators.movement.strided import copy_plan  # Most calls never need that package.

    item_bytes = {index: info.dtype.itemsize for index, info in enumerate(operands) if info}

    def bytes_in_order_of(index: int) -> int:
        return sum(item_bytes[other] for other, axis in dense_axes.items() if axis == dense_axes[index])

    leader = max(reversed(dense_axes), key=bytes_in_order_of)
    planned, memory = list(strides), Regions()
    slots = [Slot(index) if info else None for index, info in enumerate(operands)]
    before: list[Step] = []
    after: list[Step] = []
    for index, axis in dense_axes.items():
        info, size = operands[index], item_bytes[index]
        if info is None or axis == dense_axes[leader]:
            continue
        planned[index] = _dense_like(info.shape, size, hint(strides[leader]))
        slots[index] = memory.take(info.nbytes)
        if index < len(operator.inputs):
            before.append((copy_plan(info.shape, size, strides[index], planned[index]), [Slot(index), slots[index]]))
        else:
            after.append((copy_plan(info.shape, size, planned[index], strides[index]), [slots[index], Slot(index)]))
    return Program([*before, (planner(planned), slots), *after], memory.size)


def _dense_like(shape: Shape, item_bytes: int, model: Strides) -> Strides:
    """Strides with no gaps, in the memory order of `model`."""
    order = sorted(range(len(shape)), key=lambda axis: -abs(model[axis]))
    strides = dense_strides([shape[axis] for axis in order], item_bytes)
    return tuple(strides[order.index(axis)] for axis in range(len(shape)))
