"""Reading and writing at indices that are known only when the operator runs."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Sequence

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.strides import StridedAxis, axes_in_memory_order, merged_axes
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.movement.base import View, filler, result_like, steps_of
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, lane_of, table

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

    def _check_indices(self, x: TensorInfo, indices: TensorInfo) -> None:
        self._table = x
        if indices.dtype.kind not in "iu" or indices.quantization:
            raise Error(f"indices must be plain integers, got {indices}")
        if not all(x.shape[axis] for axis in self._indexed) and indices.size:
            raise Error(f"indices must be empty, since an axis of x that they index is, got {indices} and {x}")
        self.inspect = functools.partial(_require_inside, x, tuple(self._indexed))

    def _plan(self, others: list[StridedAxis], strides: Strides, step: int, split_dimension: int | None = None) -> Plan:
        """`others` are the axes that aren't indexed, and `strides` those of the tensor that is."""
        x, indices, unit = self._table, self.inputs[1], self._table.dtype.itemsize
        if others and others[-1].strides == (unit, unit):
            unit *= others.pop().extent
        outer = [(axis.extent, *axis.strides) for axis in reversed(others)] or [(1, 0, 0)]
        parameters = {
            "index_lane": lane_of(indices.dtype),
            "indexed": table([(x.shape[axis], strides[axis], 0) for axis in self._indexed], np.intp),
            "depth": len(self._indexed),
            "step": step,
            "unit": unit,
            "outer": {"axes": table(outer, np.intp), "count": len(outer)},
            "lane": lane_of(x.dtype),
            "function": self.function.value,
        }
        window = math.prod(axis.extent for axis in others), indices.size // len(self._indexed)
        nanoseconds = math.prod(window) * (1 + unit / 16)
        return self.kernel.plan(parameters, window=window, nanoseconds=nanoseconds, split_dimension=split_dimension)


def _require_inside(x: TensorInfo, axes: tuple[int, ...], arrays: Sequence[np.ndarray]) -> None:
    indices = arrays[_INDICES]
    if not indices.size:
        return
    for place, axis in enumerate(axes):
        column, extent = indices[..., place] if len(axes) > 1 else indices, x.shape[axis]
        # Seen as unsigned, the usual indices take one pass to check.
        unsigned = column.view(column.dtype.str.replace("i", "u"))
        if int(unsigned.max()) < min(extent, 2 ** (8 * column.itemsize - 1)):
            continue
        for index in (int(column.min()), int(column.max())):
            if not -extent <= index < extent:
                raise Error(f"indices must be from {-extent} to {extent - 1} for axis {axis} of {x}, got {index}")


def _single_step(shape: Shape, strides: Strides) -> int | None:
    """The stride of these axes as one, if they can be merged."""
    axes = merged_axes([(extent, (stride,)) for extent, stride in zip(shape, strides, strict=True)])
    if len(axes) > 1:
        return None
    return axes[0].strides[0] if axes else 0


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
        others = axes_in_memory_order([x.shape[axis] for axis in kept], ([source[axis] for axis in kept], places))
        step = _single_step(indices.shape, target[self._spread])
        gather = self._plan(others, source, 0 if step is None else step)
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
        start = out.filled_with(filler("zero", 0, x)) if self.from_zero else View(0, x, x.shape, strides[0])
        others = axes_in_memory_order(x.shape[depth:], (updates.strides[indices.ndim - 1 :], out.strides[depth:]))
        scatter = self._plan(others, out.strides, math.prod(x.shape[depth:]) * x.dtype.itemsize, split_dimension=0)
        return Program([*steps_of([(start, out)]), (scatter, [Slot(2), Slot(1), Slot(3)])])
