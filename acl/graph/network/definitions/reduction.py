"""Reductions, running totals and softmax."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from acl.graph.ir import primitives
from acl.graph.ir.primitives import reduce, through_numpy
from acl.graph.ir.shapes import is_one
from acl.graph.ir.symbols import Symbol, binary, constant, unary, where
from acl.graph.network.definitions.registry import Integers, define, integers, number

Reducer = Callable[[Symbol, Sequence[int]], Symbol]


def _log_sum_exp(x: Symbol, axes: Sequence[int]) -> Symbol:
    peak = reduce(x, "max", axes)
    peak = where(binary("less", unary("abs", peak), math.inf), peak, constant(0, x.dtype))
    return unary("log", reduce(unary("exp", x - peak), "sum", axes)) + peak


def _in_float(reducer: Reducer) -> Reducer:
    """Integers go through floats, which hold the intermediate values."""
    return lambda x, axes: reducer(x.astype(np.promote_types(x.dtype, np.float32)), axes).astype(x.dtype)


_REDUCERS: dict[str, Reducer] = {
    "ReduceSum": lambda x, axes: reduce(x, "sum", axes),
    "ReduceMean": lambda x, axes: reduce(x, "mean", axes),
    "ReduceProd": lambda x, axes: reduce(x, "prod", axes),
    "ReduceMin": lambda x, axes: reduce(x, "min", axes),
    "ReduceMax": lambda x, axes: reduce(x, "max", axes),
    "ReduceL1": lambda x, axes: reduce(unary("abs", x), "sum", axes),
    "ReduceSumSquare": lambda x, axes: reduce(x * x, "sum", axes),
    "ReduceL2": _in_float(lambda x, axes: unary("sqrt", reduce(x * x, "sum", axes))),
    "ReduceLogSum": _in_float(lambda x, axes: unary("log", reduce(x, "sum", axes))),
    "ReduceLogSumExp": _in_float(_log_sum_exp),
}


def _drop(reduced: Symbol, axes: Sequence[int], keepdims: int) -> Symbol:
    dropped = () if keepdims else {reduced.axis(axis) for axis in axes}
    return reduced.reshape(size for axis, size in enumerate(reduced.shape) if axis not in dropped)


def _reduction(reducer: Reducer) -> Callable[..., Symbol]:
    def apply(x: Symbol, axes: Integers | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Symbol:
        chosen = integers(axes) or range(0 if noop_with_empty_axes else x.ndim)
        return _drop(reducer(x, chosen), chosen, keepdims)

    return apply


def _position(how: str) -> Callable[..., Symbol]:
    def apply(x: Symbol, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Symbol:
        if select_last_index:
            from_end = reduce(x.slice(axis, None, None, -1), how, [axis])
            return _drop(constant(x.shape[axis] - 1, from_end.dtype) - from_end, [axis], keepdims)
        return _drop(reduce(x, how, [axis]), [axis], keepdims)

    return apply


def _running(ufunc: Any) -> Callable[..., Symbol]:
    def apply(x: Symbol, axis: Symbol, *, exclusive: int = 0, reverse: int = 0) -> Symbol:
        along, step, dtype = x.axis(number(axis)), -1 if reverse else 1, x.dtype
        x = x.slice(along, None, None, step)
        if exclusive:
            padding = tuple((int(index == along), 0) for index in range(x.ndim))
            x = primitives.pad(x, padding, constant(ufunc.identity)).slice(along, 0, -1)
        return through_numpy(ufunc.accumulate, [x], x.shape, dtype, axis=along, dtype=dtype).slice(
            along, None, None, step
        )

    return apply


def _softmax(log: bool) -> Callable[..., Symbol]:
    def apply(x: Symbol, *, axis: int | None = None, opset: int) -> Symbol:
        if opset >= 13:
            return primitives.softmax(x, -1 if axis is None else axis, log)
        axis = x.axis(1 if axis is None else axis)
        if all(map(is_one, x.shape[axis + 1 :])):
            return primitives.softmax(x, axis, log)
        from acl.graph.network.definitions.shapes import flatten

        return primitives.softmax(flatten(x, axis=axis), 1, log).reshape(x.shape)

    return apply


for _name, _reducer in _REDUCERS.items():
    define(_name)(_reduction(_reducer))
define("ArgMax")(_position("argmax"))
define("ArgMin")(_position("argmin"))
define("CumSum")(_running(np.add))
define("CumProd")(_running(np.multiply))
softmax = define("Softmax")(_softmax(log=False))
define("LogSoftmax")(_softmax(log=True))


@define("GlobalAveragePool")
def global_average_pool(x: Symbol) -> Symbol:
    return reduce(x, "mean", range(2, x.ndim))


@define("GlobalMaxPool")
def global_max_pool(x: Symbol) -> Symbol:
    return reduce(x, "max", range(2, x.ndim))


@define("GlobalLpPool")
def global_lp_pool(x: Symbol, *, p: int = 2) -> Symbol:
    return binary("power", reduce(binary("power", unary("abs", x), p), "sum", range(2, x.ndim)), 1 / p)
