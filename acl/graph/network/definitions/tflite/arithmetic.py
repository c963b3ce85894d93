"""Elementwise operators, reductions and Fourier transforms."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.graph.ir import primitives
from acl.graph.ir.primitives import through_numpy
from acl.graph.ir.shapes import broadcast_shape, replace
from acl.graph.ir.symbols import FLOAT32, INT64, Symbol, binary, constant, unary, where
from acl.graph.network.definitions.registry import integers
from acl.graph.network.definitions.tflite.operands import (
    Operands,
    activated,
    on_codes,
    on_operands,
    on_reals,
    onnx,
    written,
)

_AS_IN_ONNX = {
    "ABS": "Abs",
    "ADD": "Add",
    "ADD_N": "Sum",
    "BITWISE_XOR": "BitwiseXor",
    "CEIL": "Ceil",
    "COS": "Cos",
    "DIV": "Div",
    "ELU": "Elu",
    "EQUAL": "Equal",
    "EXP": "Exp",
    "FLOOR": "Floor",
    "GREATER": "Greater",
    "GREATER_EQUAL": "GreaterOrEqual",
    "HARD_SWISH": "HardSwish",
    "LEAKY_RELU": "LeakyRelu",
    "LESS": "Less",
    "LESS_EQUAL": "LessOrEqual",
    "LOG": "Log",
    "LOG_SOFTMAX": "LogSoftmax",
    "LOGICAL_AND": "And",
    "LOGICAL_NOT": "Not",
    "LOGICAL_OR": "Or",
    "LOGISTIC": "Sigmoid",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "MUL": "Mul",
    "NEG": "Neg",
    "POW": "Pow",
    "PRELU": "PRelu",
    "RELU": "Relu",
    "ROUND": "Round",
    "SELECT_V2": "Where",
    "SIGN": "Sign",
    "SIN": "Sin",
    "SQRT": "Sqrt",
    "SUB": "Sub",
    "TANH": "Tanh",
}
_FORMULAS: dict[str, Callable[..., Symbol]] = {
    "RELU6": lambda x: activated(x, 3),
    "RELU_N1_TO_1": lambda x: activated(x, 2),
    "RELU_0_TO_1": lambda x: unary("clamp", x, a=0, b=1),
    "GELU": lambda x, approximate: unary("gelu_tanh" if approximate else "gelu", x),
    "SQUARE": lambda x: x * x,
    "RSQRT": lambda x: constant(1, x.dtype) / unary("sqrt", x),
    "NOT_EQUAL": lambda a, b: binary("not_equal", a, b),
    "ATAN2": lambda y, x: through_numpy(np.arctan2, [y, x], broadcast_shape(y.shape, x.shape), y.dtype),
    "SOFTMAX": lambda x, beta: primitives.softmax(x if beta == 1 else x * beta, -1),
    "CUMSUM": lambda x, axis, exclusive, reverse: onnx("CumSum", x, axis, exclusive=exclusive, reverse=reverse),
    "ZEROS_LIKE": lambda x: constant(0, x.dtype).broadcast_to(x.shape),
}
_REDUCTIONS = {
    "MEAN": "ReduceMean",
    "SUM": "ReduceSum",
    "REDUCE_PROD": "ReduceProd",
    "REDUCE_MAX": "ReduceMax",
    "REDUCE_MIN": "ReduceMin",
    "REDUCE_ANY": "ReduceMax",
    "REDUCE_ALL": "ReduceMin",
}


def _reduce(op: str, x: Symbol, axes: Symbol, *, keep_dims: bool) -> Symbol:
    return onnx(op, x, axes, keepdims=keep_dims, noop_with_empty_axes=1)


for _name, _op in _AS_IN_ONNX.items():
    on_reals(_name)(functools.partial(onnx, _op))
for _name, _formula in _FORMULAS.items():
    on_reals(_name)(_formula)
for _name, _op in _REDUCTIONS.items():
    on_reals(_name)(functools.partial(_reduce, _op))


@on_operands("QUANTIZE", "DEQUANTIZE")
def convert(operands: Operands, x: Symbol) -> Symbol:
    (reads,), (writes,), (dtype,) = operands.reads, operands.writes, operands.dtypes
    return written(primitives.dequantize(x, reads) if reads else x, writes, dtype)


@on_codes("CAST")
def cast(x: Symbol | list[Symbol]) -> Symbol:
    return x[0] if isinstance(x, list) else x


@on_reals("SQUARED_DIFFERENCE")
def squared_difference(a: Symbol, b: Symbol) -> Symbol:
    difference = a - b
    return difference * difference


@on_reals("FLOOR_DIV")
def floor_divide(a: Symbol, b: Symbol) -> Symbol:
    quotient = a / b
    if a.dtype.kind == "f":
        return unary("floor", quotient)
    # It was truncated, which is one too high where a remainder is left against the divisor's sign.
    left = a - quotient * b
    is_high = where(binary("less", b, 0), binary("greater", left, 0), binary("less", left, 0))
    return quotient - is_high.astype(a.dtype)


@on_reals("FLOOR_MOD")
def floor_modulo(a: Symbol, b: Symbol) -> Symbol:
    if a.dtype.kind == "f":
        return through_numpy(np.mod, [a, b], broadcast_shape(a.shape, b.shape), a.dtype)
    return a - floor_divide(a, b) * b


@on_reals("SELECT")
def select(condition: Symbol, a: Symbol, b: Symbol) -> Symbol:
    """A vector of conditions chooses along the first axis."""
    return where(primitives.along(condition, 0, a.ndim) if condition.ndim == 1 and a.ndim else condition, a, b)


@on_reals("L2_NORMALIZATION")
def l2_normalize(x: Symbol) -> Symbol:
    return x / binary("maximum", onnx("ReduceL2", x, constant([-1])), 1e-6)


@on_codes("ARG_MAX")
def arg_max(x: Symbol, axis: Symbol) -> Symbol:
    return onnx("ArgMax", x, axis=integers(axis)[0], keepdims=0)


@on_codes("ARG_MIN")
def arg_min(x: Symbol, axis: Symbol) -> Symbol:
    return onnx("ArgMin", x, axis=integers(axis)[0], keepdims=0)


@on_codes("TOPK_V2")
def top_k(x: Symbol, count: Symbol) -> Any:
    return onnx("TopK", x, count)


@on_operands("RFFT2D")
def real_transform(operands: Operands, x: Symbol, lengths: Symbol) -> list[Symbol]:
    height, width = (constant(length, INT64) for length in integers(lengths))
    pairs = onnx("DFT", x.astype(FLOAT32).reshape((*x.shape, 1)), width, constant(-2, INT64), onesided=1)
    pairs = pairs.slice(-3, 0, 1) if height.scalar() == 1 else onnx("DFT", pairs, height, constant(-3, INT64))
    return [pairs.slice(-1, part, part + 1).reshape(replace(pairs.shape, pairs.ndim - 1)) for part in range(2)]


def _parts(x: Any) -> list[Symbol]:
    if not isinstance(x, list):
        raise Error(f"it takes a complex tensor, got {x}")
    return x


@on_codes("REAL")
def real_part(x: list[Symbol]) -> Symbol:
    return _parts(x)[0]


@on_codes("IMAG")
def imaginary_part(x: list[Symbol]) -> Symbol:
    return _parts(x)[1]


@on_codes("COMPLEX_ABS")
def magnitude(x: list[Symbol]) -> Symbol:
    real, imaginary = _parts(x)
    return unary("sqrt", real * real + imaginary * imaginary)
