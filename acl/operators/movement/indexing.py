"""Reading and writing at indices that are known only when the operator runs."""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.movement.base import View, element, result_like, steps_of
from acl.operators.movement.strided import Axis, outer_walk, simplified
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, lane_of

_INDICES = 1


class ScatterFunction(enum.Enum):
    """How an update meets what is already there."""

    UPDATE = 0
    ADD = 1
    SUB = 2
    MAX = 3
    MIN = 4


class _Indexed(Operator):
    """An index is a number for each of the axes `_indexed` of x. The kernels clamp what `inspect` would refuse."""

    _table: TensorInfo  # x as the indices see it.
    _indexed: range
    function = ScatterFunction.UPDATE

    def inspect(self, arrays: Sequence[Any]) -> None:
        if not arrays[_INDICES].size:
            return
        for place, axis in enumerate(self._indexed):
            column = arrays[_INDICES][..., place] if len(self._indexed) > 1 else arrays[_INDICES]
            extent = self._table.shape[axis]
            # Seen as unsigned, the usual indices take one pass to check.
            if int(column.view(column.dtype.str.replace("i", "u")).max()) < min(extent, 2 ** (8 * column.itemsize - 1)):
                continue
            for index in (int(column.min()), int(column.max())):
                if not -extent <= index < extent:
                    raise Error(
                        f"indices must be from {-extent} to {extent - 1} for axis {axis} of {self._table}, got {index}"
                    )

    def _check_indices(self, x: TensorInfo, indices: TensorInfo) -> None:
        self._table = x
        if indices.dtype.kind not in "iu" or indices.quantization:
            raise Error(f"indices must be plain integers, got {indices}")
        if indices.size and not all(x.shape[axis] for axis in self._indexed):
            raise Error(f"indices must be empty, since an axis of x that they index is, got {indices} and {x}")

    def _plan(self, others: list[Axis], strides: Strides, step: int, split_dimension: int | None = None) -> Plan:
        """`others` are the axes that aren't indexed, and `strides` those of the tensor that is."""
        x, indices = self._table, self.inputs[1]
        unit, outer = simplified(others, x.dtype.itemsize)
        parameters = {
            "index_lane": lane_of(indices.dtype),
            "indexed": np.array([Axis(x.shape[axis], strides[axis], 0) for axis in self._indexed], np.intp),
            "depth": len(self._indexed),
            "step": step,
            "unit": unit,
            "outer": outer_walk(outer),
            "lane": lane_of(x.dtype),
            "reduction": self.function.value,
        }
        window = math.prod(axis.extent for axis in outer), indices.size // len(self._indexed)
        nanoseconds = math.prod(window) * (1 + unit / 16)
        return self.kernel.plan(parameters, window=window, nanoseconds=nanoseconds, split_dimension=split_dimension)


def _single_step(shape: Shape, strides: Strides) -> int | None:
    """The stride of these axes as one, if they can be merged."""
    long = [(extent, stride) for extent, stride in zip(shape, strides, strict=True) if extent > 1]
    merges = all(outer[1] == inner[0] * inner[1] for outer, inner in itertools.pairwise(long))
    return None if not merges else long[-1][1] if long else 0


class Gather(_Indexed):
    """As `np.take`. An `axis` of None reads x as flat."""

    kernels = (MicroKernel("gather", lambda _: True, "indexing.gather"),)

    def __init__(
        self, x: TensorInfo, indices: TensorInfo, *, axis: int | None = 0, quantization: QuantizationInfo | None = None
    ) -> None:
        self.inputs, self._is_flattened = (x, indices), axis is None
        if axis is None:
            x, axis = result_like(x, (x.size,), None), 0
        self.axis = axis = arguments.axis("axis", axis, x.ndim)
        self._indexed, self._spread = range(axis, axis + 1), slice(axis, axis + indices.ndim)
        self._check_indices(x, indices)
        shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
        self.outputs = (result_like(x, shape, quantization),)

    def accepts(self, index: int, strides: Strides) -> bool:
        if index == 2:
            return _single_step(self.inputs[1].shape, strides[self._spread]) is not None
        return index == 0 and not self._is_flattened

    def plan(self, strides: Sequence[Strides]) -> Program:
        x, indices, (result,) = self._table, self.inputs[1], self.outputs
        source, target = x.strides if self._is_flattened else strides[0], strides[2]
        kept = [axis for axis in range(x.ndim) if axis != self.axis]
        places = target[: self._spread.start] + target[self._spread.stop :]
        others = [Axis(x.shape[axis], source[axis], place) for axis, place in zip(kept, places, strict=True)]
        gather = self._plan(others, source, _single_step(indices.shape, target[self._spread]) or 0)
        moves = []
        if x.quantization != result.quantization:
            moves = [(View(2, x, result.shape, target), View(2, result, result.shape, target))]
        return Program([(gather, [Slot(0), Slot(1), Slot(2)]), *steps_of(moves)])


class Scatter(_Indexed):
    """ONNX's ScatterND. Updates are applied in order, so one thread takes all of an element's."""

    kernels = (MicroKernel("scatter", lambda _: True, "indexing.scatter"),)

    def __init__(
        self,
        x: TensorInfo,
        indices: TensorInfo,
        updates: TensorInfo,
        *,
        function: ScatterFunction | str = ScatterFunction.UPDATE,
        from_zero: bool = False,
    ) -> None:
        self.function = arguments.member("function", function, ScatterFunction)
        self.from_zero = arguments.flag("from_zero", from_zero)
        if not indices.ndim or not 1 <= indices.shape[-1] <= x.ndim:
            raise Error(f"the last axis of indices must have 1 to {x.ndim} numbers for an x of {x}, got {indices}")
        self._indexed = range(indices.shape[-1])
        self._check_indices(x, indices)
        expected = result_like(x, indices.shape[:-1] + x.shape[indices.shape[-1] :], None)
        if updates != expected:
            raise Error(f"updates must be {expected} for an x of {x} and indices of {indices}, got {updates}")
        if self.function.name in ("ADD", "SUB") and (x.quantization or x.dtype.kind == "b"):
            raise arguments.refusal("function", self.function.name.lower(), f"update, max or min for {x}")
        self.inputs, self.outputs = (x, indices, updates), (x,)

    def accepts(self, index: int, strides: Strides) -> bool:
        return index in (0, 3)

    def plan(self, strides: Sequence[Strides]) -> Program:
        x, indices, updates = self.inputs
        depth, out = len(self._indexed), View(3, x, x.shape, strides[3])
        start = out.filled_with(element("zero", 0, x)) if self.from_zero else View(0, x, x.shape, strides[0])
        others = list(map(Axis, x.shape[depth:], updates.strides[indices.ndim - 1 :], out.strides[depth:]))
        scatter = self._plan(others, out.strides, math.prod(x.shape[depth:]) * x.dtype.itemsize, split_dimension=0)
        return Program([*steps_of([(start, out)]), (scatter, [Slot(2), Slot(1), Slot(3)])])
