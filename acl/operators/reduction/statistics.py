"""Pairs of reductions that read their input once: the mean with the deviation, and both extremes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from acl.core.errors import Error
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DTypeLike
from acl.operators.base import require_per_tensor
from acl.operators.reduction.folding import Fold, Operand, Operation, steps_of
from acl.operators.reduction.operator import Axes, reduced_axes, reduced_shape
from acl.operators.reduction.stream import WIDEST_BYTES, Streamed, StreamView
from acl.operators.steps import Regions
from acl.runtime.kernels import MicroKernel, Program, Slot, table

_DEVIATION = MicroKernel("deviation", lambda op: True, "reduction.deviation")
_COORDINATES = MicroKernel("coordinates", lambda op: True, "reduction.coordinates")


class MeanAndDeviation(Streamed):
    """The mean and the population's standard deviation, from the sums of the real values and of their squares."""

    kernels = (MicroKernel("mean_std_dev", lambda op: True, "reduction.moments"),)
    returns_array = True

    def __init__(
        self, x: TensorInfo, *, axis: Axes = None, keepdims: bool = False, dtype: DTypeLike | None = None
    ) -> None:
        require_per_tensor("x", x)
        self.axes = reduced_axes(axis, x.ndim)
        self.count = math.prod(x.shape[each] for each in self.axes)
        if not self.count:
            raise Error(f"a mean needs an element, but the axes {self.axes} of {x} have none")
        result = TensorInfo(reduced_shape(x.shape, self.axes, keepdims), "float64" if dtype is None else dtype)
        if result.dtype not in (np.float32, np.float64):
            raise Error(f"the results must be float32 or float64, got {result.dtype}")
        self.inputs, self.outputs = (x,), (result, result)

    def plan(self, strides: Sequence[Strides]) -> Program:
        (x,), (view, mean, deviation), memory = self.inputs, self.views(strides), Regions()
        scaling = (x.quantization.offset, 1 / x.quantization.scale) if x.quantization else ()
        source, size = Operand(Slot(0), view, *scaling), self.outputs[0].size
        in_float64 = x.dtype.itemsize > 1 or bool(x.quantization)
        means = [Operand(memory.take(8 * size + WIDEST_BYTES), StreamView.dense("f8")) for _ in range(2)]
        folds = (
            Fold(operation, in_float64=in_float64, divisor=self.count).passes(source, self.axes, memory, target)
            for operation, target in zip((Operation.SUM, Operation.SUM_OF_SQUARES), means, strict=True)
        )
        parameters = {
            "source": (view.with_last(self.axes) if in_float64 else StreamView.dense("f8")).stream("f8", *scaling),
            "mean": mean.stream("f8"),
            "deviation": deviation.stream("f8"),
            "count": self.count,
            "least_variance": 2.0**-20 if in_float64 else 0.0,  # Sums of bytes are exact.
            "may_leave_range": x.dtype == np.float64,
        }
        last = _DEVIATION.plan(parameters, window=(size,), nanoseconds=3 * size)
        steps = [*steps_of(self.kernel, *folds), (last, [means[0].slot, means[1].slot, Slot(0), Slot(1), Slot(2)])]
        return Program(steps, memory.size)


class Extremes(Streamed):
    """The least and the greatest element, and the coordinates of the first of each."""

    kernels = (MicroKernel("min_max_location", lambda op: True, "reduction.extremes"),)

    def __init__(self, x: TensorInfo) -> None:
        require_per_tensor("x", x)
        if not x.size:
            raise Error(f"x must have an element, got {x}")
        value, location = TensorInfo((), x.dtype, x.quantization), TensorInfo((x.ndim,), np.int64)
        self.inputs, self.outputs = (x,), (value, value, location, location)

    def plan(self, strides: Sequence[Strides]) -> Program:
        (x,), memory = self.inputs, Regions()
        source, *values = (Operand(Slot(index), view) for index, view in enumerate(self.views(strides)[:3]))
        positions = [Operand(memory.take(8), StreamView.dense("i8")) for _ in values]
        folds = (
            Fold(Operation.POSITION, is_minimum).passes(source, range(x.ndim), memory, value, position)
            for is_minimum, value, position in zip((True, False), values, positions, strict=True)
        )
        last = _COORDINATES.plan({"rank": x.ndim, "shape": table(x.shape, np.intp)}, window=(2,), nanoseconds=50)
        steps = [*steps_of(self.kernel, *folds), (last, [positions[0].slot, positions[1].slot, Slot(3), Slot(4)])]
        return Program(steps, memory.size)
