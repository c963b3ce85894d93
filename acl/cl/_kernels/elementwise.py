"""Elementwise steps that share a kernel: on their own, or on the results of another operator before they are stored."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from acl.ckw import Tile
from acl.cl._kernels import rows
from acl.cl._kernels.builder import VECTOR_BYTES, Builder
from acl.cl._kernels.memory import WIDEST
from acl.cl._kernels.numbers import rounded_to_half
from acl.core.sizes import ceil_div
from acl.core.strides import Shape
from acl.core.tensor import TensorInfo
from acl.operators.base import Operator
from acl.operators.elementwise import Constant, Elementwise, Input, Stage, Value


class Step(NamedTuple):
    """An operator, with the number of the tensor in each of its places; None where there is none."""

    operator: Operator
    inputs: tuple[int | None, ...]
    outputs: tuple[int, ...]


class Copy(Elementwise):
    def __init__(self, x: TensorInfo) -> None:
        self.inputs, self.outputs = (x,), (x,)

    def compute(self, x: Any) -> Any:
        return x


class Chain:
    """Computes `steps` in registers, for a few elements of `shape` at a time, and writes the tensors in `stored`.

    `first`, if there is one, is the step that the kernel is built around; it hands its results to `finish`.
    """

    def __init__(
        self, builder: Builder, shape: Shape, steps: Sequence[Step], stored: Sequence[int], first: Step | None
    ) -> None:
        self._builder, self.shape, self._stored = builder, shape, stored
        # An Input's index is a tensor's number, so that the steps' trees join into one.
        self._values: dict[int, Value] = {}
        self._first = first and self._value(first.outputs[0], first.operator.outputs[0])
        for step in steps:
            given = zip(step.inputs, step.operator.inputs, strict=True)
            sources = [each if number is None else self._value(number, each) for number, each in given]
            computed = step.operator.compute(*sources)  # type: ignore[attr-defined]
            (self._values[step.outputs[0]],) = computed if isinstance(computed, tuple) else (computed,)

    @property
    def largest_element(self) -> int:
        """In bytes, of the tensors that are read or written."""
        read = [value for value in self._values.values() if isinstance(value, Input)]
        return max(value.dtype.itemsize for value in (*read, *(self._values[number] for number in self._stored)))

    def finish(self, index: Tile, results: Tile) -> None:
        """Take the first step's results from flat `index` on, which is a multiple of their width."""
        assert self._first
        self.write(index, results.width, {self._first: results})

    def write(self, index: Tile, width: int, given: dict[Value, Tile]) -> None:
        builder, tiles = self._builder, dict(given)

        def unrounded(value: Value) -> Tile:
            if value not in tiles:
                if isinstance(value, Stage):
                    tiles[value] = rows.apply(builder, value, [rounded(source) for source in value.sources])
                elif isinstance(value, Constant) and value.array.size == 1:
                    tiles[value] = builder.scalar(value, value.array.reshape(())[()])
                else:
                    memory = builder.tensor(value.index) if isinstance(value, Input) else builder.table(value.array)
                    tiles[value] = memory.load_flat(self.shape, index, width)
            return tiles[value]

        def rounded(value: Value) -> Tile:
            """float16 is held in float32, so a step must round what it takes from another, as a store would have."""
            is_computed = isinstance(value, Stage) or value in given
            return rounded_to_half(unrounded(value)) if is_computed and value.dtype == np.float16 else unrounded(value)

        # Everything is read before anything is written, since an output may be an input.
        for number, tile in [(number, unrounded(self._values[number])) for number in self._stored]:
            whole = tile if tile.width == width else builder.variable("repeated", tile.data_type, width, tile)
            builder.tensor(number).store_flat(index, whole)

    def _value(self, number: int, info: TensorInfo) -> Value:
        return self._values.setdefault(number, Input(number, info.dtype))


def write_elementwise(builder: Builder, chain: Chain) -> None:
    """A vector for each work-item. The size is an argument, so contiguous tensors of any shape share a program."""
    writer, size = builder.writer, math.prod(chain.shape)
    width = min(VECTOR_BYTES // chain.largest_element, WIDEST)
    index = builder.work_item(ceil_div(size, width)) * width
    count = builder.count(size)
    with writer.op_if(index + width, "<=", count):
        chain.write(index, width, {})
    with writer.op_else(), writer.op_range(index, count, unroll=1) as single:
        chain.write(single, 1, {})
