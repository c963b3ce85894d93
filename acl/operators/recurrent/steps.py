"""What the recurrent layers share: their products, the packing of those, and the steps that they are made of."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from acl.core.errors import Error
from acl.core.records import NamedTuple
from acl.core.sizes import round_up
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.matrix import FullyConnected
from acl.operators.movement import copy_plan
from acl.operators.packer import Packer
from acl.runtime.kernels import Plan, Program, Repeat, Slot, workspace

Step = tuple[Plan | Program | Repeat, Sequence[Slot | None]]


def require_form(name: str, info: TensorInfo | None, dtype: np.dtype, shape: Shape) -> TensorInfo:
    if info is None or info.dtype != dtype or info.shape != shape:
        raise Error(f"{name} must be {dtype} {shape}, got {info}")
    return info


def steps_and_batch(x: TensorInfo) -> tuple[int, int]:
    if x.ndim not in (2, 3):
        raise Error(f"x must be (batch, in) for one step, or (steps, batch, in), got {x}")
    return math.prod(x.shape[:-2]), x.shape[-2]


def copying(size: int, source: Slot, target: Slot) -> Step:
    return copy_plan((size,), 1, (1,), (1,)) if size else Program([]), [source, target]


def multiplying(product: FullyConnected, x: Slot, packed: Slot, out: Slot, residual: Slot | None = None) -> Step:
    return product.program(), [x, packed, None, residual, None, out]


def lay_out(*sizes: int) -> tuple[list[Slot], int]:
    """A place in the workspace for each size, and their total."""
    slots, total = [], 0
    for size in sizes:
        slots.append(workspace(total))
        total += round_up(size, 64)
    return slots, total


class Stack(NamedTuple):
    """A product whose weights are some of a packing's inputs, one below the other."""

    product: FullyConnected
    weights: Sequence[int]
    bias: int | None = None
    is_transposed: bool = False


class StackPacking(Packer):
    """Gives each stack's packed weights. If there are `vectors`, also a table with a row of `row_bytes` for each."""

    def __init__(
        self,
        inputs: Sequence[TensorInfo | None],
        stacks: Sequence[Stack],
        vectors: Sequence[int | None] = (),
        row_bytes: int = 0,
    ) -> None:
        self.inputs, self._stacks, self._vectors, self._row_bytes = tuple(inputs), stacks, vectors, row_bytes
        table = [TensorInfo((len(vectors), row_bytes), np.uint8)] if vectors else []
        self.outputs = (*(stack.product.packing.outputs[0] for stack in stacks), *table)
        self.key = self.inputs, *(stack.product.packing.key for stack in stacks)

    def plan(self, strides: Sequence[Strides]) -> Program:
        steps: list[Step] = []
        for output, stack in enumerate(self._stacks, len(self.inputs)):
            for place, index in enumerate(stack.weights):
                steps.append(self._stacking(index, place, stack.is_transposed))
            bias = None if stack.bias is None else Slot(stack.bias)
            steps.append((stack.product.packing.program(), [workspace(), bias, Slot(output)]))
        for row, vector in enumerate(self._vectors):
            if vector is not None and self.inputs[vector]:
                steps.append(
                    copying(self.inputs[vector].nbytes, Slot(vector), Slot(len(strides) - 1, row * self._row_bytes))
                )
        return Program(steps, max(stack.product.inputs[1].nbytes for stack in self._stacks))

    def _stacking(self, index: int, place: int, is_transposed: bool) -> Step:
        info = self.inputs[index]
        if is_transposed and info.size:
            return copy_plan(info.shape, info.dtype.itemsize, info.strides[::-1], info.strides), [
                Slot(index),
                workspace(),
            ]
        return copying(info.nbytes, Slot(index), workspace(place * info.nbytes))


class RecurrentLayer(Operator):
    """Every input is read before any output is written, so a state may be stepped in place."""

    in_place = True
    packing: StackPacking

    def packed(self, index: int) -> Slot:
        """Where the plan finds one of the packing's outputs."""
        return Slot(self.weights[index])
