"""Reductions."""

from __future__ import annotations

from acl.core.quantization import QuantizationInfo
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.reduction import ArgMinMax, Mean, Reduction, ReductionType
from acl.operators.reduction.operator import Axes

__all__ = ["ArgMinMaxLayer", "ReduceMean", "ReductionOperation", "ReductionType", "reduce"]


class ReductionOperation(Function):
    """A reduction over one axis or several, as `reduce` computes it."""

    _operator = Reduction

    def configure(
        self, x: TensorLike, out: TensorLike, axis: Axes, op: ReductionType | str, keep_dims: bool = True
    ) -> None:
        """Positions have the type of `out`: any 32-bit or 64-bit integer, and int64 if it is empty."""
        self._bind((x,), (out,), op=op, axis=axis, keepdims=keep_dims, dtype=FROM_OUTPUT, quantization=FROM_OUTPUT)


class ReduceMean(Function):
    """The mean over one axis or several, as `reduce` computes it."""

    _operator = Mean

    def configure(self, x: TensorLike, out: TensorLike, axis: Axes, keep_dims: bool = False) -> None:
        """The quantization of `out` is the result's."""
        self._bind((x,), (out,), axis=axis, keepdims=keep_dims, quantization=FROM_OUTPUT)


class ArgMinMaxLayer(Function):
    """The position of the first minimum or maximum along an axis, which is removed."""

    _operator = ArgMinMax

    def configure(self, x: TensorLike, out: TensorLike, axis: Axes, op: ReductionType | str) -> None:
        """`op` is "argmin" or "argmax". `out` holds any 32-bit or 64-bit integer, and int64 if it is empty."""
        self._bind((x,), (out,), op=op, axis=axis, dtype=FROM_OUTPUT)


def reduce(
    x: TensorLike,
    op: ReductionType | str,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """The "sum", "mean", "prod", "sum_square", "min", "max", "argmin" or "argmax" over an axis, several, or all.

    Integer sums and products are int64; or uint64 for sums of uint64, squares of uint32 and unsigned products. A mean
    keeps the type, and an integer one is exact with ties away from zero.
    Float sums are blocked, so long ones stay accurate. NaN propagates. Positions are int64: the first extreme or the
    first NaN, counted through the reduced axes in order. A quantized result saturates, in `quantization` or else that
    of `x`. Only sums and products accept empty axes.
    """
    return call("reduce", Reduction, (x,), out, op=op, axis=axis, keepdims=keepdims, quantization=quantization)
