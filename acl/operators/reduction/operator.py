"""Sums, means, products, extremes and their positions, over any axes."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DTypeLike
from acl.operators.base import require_per_tensor
from acl.operators.reduction.folding import ABSENT, Fold, Operand, Operation, steps_of
from acl.operators.reduction.stream import Streamed, StreamView
from acl.operators.steps import Regions
from acl.runtime.kernels import MicroKernel, Program, Slot

# Dividing by a count that is this much too small sends ties away from zero, and changes no other rounding.
_AWAY_FROM_ZERO = 1 - 2**-50

Axes = int | Sequence[int] | None

_WIDE_MEAN = MicroKernel("wide_mean", lambda op: True, "reduction.wide_mean")


class ReductionType(enum.Enum):
    """What a reduction computes. MEAN_SUM, ARG_IDX_MIN and ARG_IDX_MAX are ACL's names for three of them."""

    SUM = enum.auto()
    MEAN = enum.auto()
    PROD = enum.auto()
    SUM_SQUARE = enum.auto()
    MIN = enum.auto()
    MAX = enum.auto()
    ARGMIN = enum.auto()
    ARGMAX = enum.auto()
    MEAN_SUM = MEAN
    ARG_IDX_MIN = ARGMIN
    ARG_IDX_MAX = ARGMAX


_OPERATIONS = {
    ReductionType.SUM: Operation.SUM,
    ReductionType.MEAN: Operation.SUM,
    ReductionType.PROD: Operation.PRODUCT,
    ReductionType.SUM_SQUARE: Operation.SUM_OF_SQUARES,
    ReductionType.MIN: Operation.EXTREME,
    ReductionType.MAX: Operation.EXTREME,
    ReductionType.ARGMIN: Operation.POSITION,
    ReductionType.ARGMAX: Operation.POSITION,
}


def reduced_axes(axis: Any, rank: int) -> tuple[int, ...]:
    """In order, from None for all, one axis or several."""
    if axis is None:
        return tuple(range(rank))
    if arguments.is_sequence(axis) and len(axis) > rank:
        raise arguments.refusal("axis", axis, f"at most {rank} axes")
    axes = [arguments.axis("axis", each, rank) for each in (axis if arguments.is_sequence(axis) else [axis])]
    if len(set(axes)) < len(axes):
        raise arguments.refusal("axis", axis, "distinct axes")
    return tuple(sorted(axes))


def reduced_shape(shape: Sequence[int], axes: Sequence[int], keepdims: bool) -> tuple[int, ...]:
    keeps = arguments.flag("keepdims", keepdims)
    return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape) if keeps or axis not in axes)


def index_type(dtype: DTypeLike | None, highest: int) -> np.dtype[Any]:
    """The type for indices or counts up to `highest`: int64 unless another is asked for."""
    found = arguments.dtype("dtype", "int64" if dtype is None else dtype)
    if found.kind not in "iu" or found.itemsize < 4 or highest > np.iinfo(found).max:
        raise Error(f"the result's type must be a 32-bit or 64-bit integer that holds {highest}, got {found}")
    return found


def _row(operation: Operation) -> MicroKernel:
    return MicroKernel(f"reduce_{operation.name.lower()}", lambda op: op.operation is operation, "reduction.plan")


class Reduction(Streamed):
    """`op` over `axes`, each result from `count` elements.

    Integers and codes are summed exactly. A mean of integers, or of codes whose quantization stays, rounds ties away
    from zero. Other quantized sums, means and extremes are, in float64 and saturated,
    `rint((total - terms * x.offset) / divisor) + out.offset`, where `terms` is `count` for a sum or a mean and 1 for an
    extreme, and `divisor` is `out.scale / x.scale`, times `count` for a mean. `ties_to_even` applies this to a mean
    whose quantization stays too, which is how ONNX's QuantizeLinear rounds.
    """

    kernels = tuple(map(_row, Operation))

    def __init__(
        self,
        x: TensorInfo,
        *,
        op: ReductionType | str,
        axis: Axes = None,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
        quantization: QuantizationInfo | None = None,
        ties_to_even: bool = False,
    ) -> None:
        require_per_tensor("x", x)
        self.ties_to_even = arguments.flag("ties_to_even", ties_to_even)
        self.op = arguments.member("op", op, ReductionType)
        self.operation = _OPERATIONS[self.op]
        self.axes = reduced_axes(axis, x.ndim)
        self.count = math.prod(x.shape[each] for each in self.axes)
        if not self.count and (self.op is ReductionType.MEAN or self.operation >= Operation.EXTREME):
            raise Error(f"{self.op.name.lower()} needs an element, but the axes {self.axes} of {x} have none")
        if self.op is ReductionType.MEAN and x.dtype == bool:
            raise Error(f"x must hold numbers for a mean, got {x}; cast it to float32")
        keeps_codes = x.quantization and self.operation is not Operation.POSITION
        if quantization is not None and not keeps_codes:
            raise arguments.refusal("quantization", quantization, "None, since the result isn't quantized")
        shape = reduced_shape(x.shape, self.axes, keepdims)
        result = TensorInfo(shape, self._type(x, dtype), (quantization or x.quantization) if keeps_codes else None)
        require_per_tensor("the result", result)
        self.inputs, self.outputs = (x,), (result,)

    def _type(self, x: TensorInfo, dtype: DTypeLike | None) -> np.dtype[Any]:
        if self.operation is Operation.POSITION:
            return index_type(dtype, self.count - 1)
        grows = self.operation < Operation.EXTREME and self.op is not ReductionType.MEAN
        if not grows or x.dtype.kind == "f" or x.quantization:
            return x.dtype
        # The narrowest unsigned elements of which a few can pass int64's range.
        least_bytes = {Operation.SUM: 8, Operation.SUM_OF_SQUARES: 4, Operation.PRODUCT: 1}[self.operation]
        return np.dtype("uint64" if x.dtype.kind == "u" and x.dtype.itemsize >= least_bytes else "int64")

    def plan(self, strides: Sequence[Strides]) -> Program:
        (x,), memory = self.inputs, Regions()
        source, target = (Operand(Slot(index), view) for index, view in enumerate(self.views(strides)))
        fold = Fold(self.operation, self.op in (ReductionType.MIN, ReductionType.ARGMIN))
        if x.dtype == bool and self.operation is Operation.EXTREME:  # The extreme byte has the extreme truth.
            source = source._replace(view=source.view._replace(dtype=np.dtype("uint8")))
        if self.op is ReductionType.MEAN and x.dtype.kind != "f" and x.dtype.itemsize > 2:
            return self._wide_mean(fold, source.view, target.view)
        if self.op is ReductionType.MEAN:
            fold = fold._replace(divisor=self.count * (1 if x.dtype.kind == "f" else _AWAY_FROM_ZERO))
        if self.outputs[0].quantization:
            fold, source, target = self._requantizing(fold, source, target)
        targets = (ABSENT, target) if self.operation is Operation.POSITION else (target, ABSENT)
        return Program(steps_of(self.kernel, fold.passes(source, self.axes, memory, *targets)), memory.size)

    def _requantizing(self, fold: Fold, source: Operand, target: Operand) -> tuple[Fold, Operand, Operand]:
        given, wanted = self.inputs[0].quantization, self.outputs[0].quantization
        assert given and wanted
        keeps_mean = self.op is ReductionType.MEAN and not self.ties_to_even
        if given == wanted and (keeps_mean or self.operation is Operation.EXTREME):
            return fold, source, target
        target = target._replace(offset=wanted.offset)
        if self.operation in (Operation.PRODUCT, Operation.SUM_OF_SQUARES):
            fold = fold._replace(in_float64=True, is_ordered=True, divisor=wanted.scale)
            return fold, source._replace(offset=given.offset, divisor=1 / given.scale), target
        terms = self.count if self.operation is Operation.SUM else 1
        divisor = wanted.scale / given.scale * (self.count if self.op is ReductionType.MEAN else 1)
        return fold._replace(offset=terms * given.offset, divisor=divisor), source, target

    def _wide_mean(self, fold: Fold, source: StreamView, target: StreamView) -> Program:
        """A sum of 64-bit integers may wrap. The sum of their high words, the second of each pair, says how often."""
        memory, size, steps = Regions(), self.outputs[0].size, []
        views = [source]
        if source.dtype.itemsize == 8:
            views.append(StreamView((*source.shape, 2), (*source.strides, 4), np.dtype(f"{source.dtype.kind}4")))
        sums = [memory.take(8 * size * words) for words, _ in enumerate(views, 1)]
        for view, slot in zip(views, sums, strict=True):
            passes = fold.passes(Operand(Slot(0), view), self.axes, memory, Operand(slot, StreamView.dense("i8")))
            steps += steps_of(self.kernel, passes)
        mean = _WIDE_MEAN.plan(
            {"target": target.stream("i8"), "count": self.count}, window=(size,), nanoseconds=4 * size
        )
        word_sums = sums[1] if len(sums) > 1 else None
        return Program([*steps, (mean, [sums[0], word_sums, Slot(1)])], memory.size)


class Mean(Reduction):
    """`Reduction` with the op "mean"."""

    def __init__(self, x: TensorInfo, **options: Any) -> None:
        super().__init__(x, op=ReductionType.MEAN, **options)


class ArgMinMax(Reduction):
    """`Reduction` with the op "argmin" or "argmax"."""

    def __init__(self, x: TensorInfo, **options: Any) -> None:
        super().__init__(x, **options)
        if self.operation is not Operation.POSITION:
            raise arguments.refusal("op", options["op"], "'argmin' or 'argmax'")
