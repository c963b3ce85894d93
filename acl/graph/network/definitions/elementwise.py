"""Arithmetic, comparisons, activations and casts."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.graph.ir import formulas
from acl.graph.ir.primitives import through_numpy
from acl.graph.ir.shapes import broadcast_shape
from acl.graph.ir.symbols import BOOL, Sizes, Symbol, binary, constant, from_items, unary, where
from acl.graph.network.definitions.registry import define, number

_UNARY = {
    "Abs": "abs",
    "BitwiseNot": "bitwise_not",
    "Cos": "cos",
    "Erf": "erf",
    "Exp": "exp",
    "Floor": "floor",
    "HardSwish": "hard_swish",
    "Log": "log",
    "Neg": "negative",
    "Not": "logical_not",
    "Round": "round",
    "Sigmoid": "logistic",
    "Sin": "sin",
    "Softplus": "softplus",
    "Sqrt": "sqrt",
    "Tanh": "tanh",
}
_BINARY = {
    "Add": "add",
    "And": "logical_and",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Div": "divide",
    "Equal": "equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Max": "maximum",
    "Min": "minimum",
    "Mul": "multiply",
    "Or": "logical_or",
    "Sub": "subtract",
    "Sum": "add",
    "Xor": "not_equal",
}
_RARE = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Expm1": np.expm1,
    "Log1p": np.log1p,
    "Sign": np.sign,
    "Sinh": np.sinh,
    "Tan": np.tan,
}


def _of_one(apply: Callable[[Any, Symbol], Symbol], function: Any) -> Callable[[Symbol], Symbol]:
    return lambda x, /: apply(function, x)


def _in_numpy(function: Callable[..., Any], *inputs: Symbol) -> Symbol:
    return through_numpy(function, inputs, broadcast_shape(*(x.shape for x in inputs)), inputs[0].dtype)


def _of_many(op: str) -> Callable[..., Symbol]:
    return lambda *inputs: functools.reduce(functools.partial(binary, op), inputs)


for _name, _op in _UNARY.items():
    define(_name)(_of_one(unary, _op))
for _name, _op in _BINARY.items():
    define(_name)(_of_many(_op))
for _name, _function in _RARE.items():
    define(_name)(_of_one(_in_numpy, _function))


@define("Mean")
def mean(*inputs: Symbol) -> Symbol:
    return sum(inputs[1:], inputs[0]) / len(inputs)


def _integer_power(x: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    """ONNX leaves 0 to a negative power open. ONNX Runtime on x86 gives the type's lowest value."""
    lowest = x.dtype.type(np.iinfo(x.dtype).min)
    return np.where((x == 0) & (exponent < 0), lowest, formulas.BINARY["power"](x, exponent))


@define("Pow")
def power(x: Symbol, exponent: Symbol) -> Symbol:
    if exponent.ndim <= x.ndim:
        if exponent.scalar() == 2:
            return x * x
        if exponent.scalar() == 3:
            return x * x * x
    if x.dtype.kind != "f":
        return _in_numpy(_integer_power, x, exponent)
    if exponent.dtype.kind == "f" or abs(exponent.scalar() or math.inf) <= 2**24:
        return binary("power", x, exponent.astype(x.dtype))
    # As a float, a large exponent would lose the last bit, which decides the sign.
    magnitude = binary("power", unary("abs", x), exponent.astype(x.dtype))
    is_odd = binary("not_equal", binary("bitwise_and", exponent, 1), 0)
    return magnitude * where(is_odd, _in_numpy(np.copysign, constant(1, x.dtype), x), constant(1, x.dtype))


@define("Reciprocal")
def reciprocal(x: Symbol) -> Symbol:
    return constant(1, x.dtype) / x


@define("Ceil")
def ceil(x: Symbol) -> Symbol:
    return unary("negative", unary("floor", unary("negative", x)))


@define("Mod", fmod=(0, 1))
def modulo(a: Symbol, b: Symbol, *, fmod: int = 0) -> Symbol:
    if isinstance(a, Sizes) and a.dtype.kind == "i" and (divisor := b.scalar()) and not fmod and b.ndim <= a.ndim:
        return from_items([item % divisor for item in a.items()], a.shape, a.dtype)
    return _in_numpy(np.fmod if fmod else np.mod, a, b)


@define("BitShift", direction=("LEFT", "RIGHT"))
def bit_shift(a: Symbol, b: Symbol, *, direction: str) -> Symbol:
    return _in_numpy(np.left_shift if direction == "LEFT" else np.right_shift, a, b)


@define("IsNaN")
def is_nan(x: Symbol) -> Symbol:
    return binary("not_equal", x, x)


@define("IsInf")
def is_inf(x: Symbol, *, detect_negative: int = 1, detect_positive: int = 1) -> Symbol:
    if detect_negative and detect_positive:
        return binary("equal", unary("abs", x), math.inf)
    if detect_negative or detect_positive:
        return binary("equal", x, math.inf if detect_positive else -math.inf)
    return constant(False).broadcast_to(x.shape)


@define("Where")
def select(condition: Symbol, a: Symbol, b: Symbol) -> Symbol:
    return where(condition.astype(BOOL), a, b)


# `saturate` and `round_mode` concern only the 8-bit floats, which are refused.
@define("Cast", own_types=True)
def cast(x: Symbol, *, to: Any, saturate: int = 1, round_mode: str = "up") -> Symbol:
    return x.astype(to)


@define("CastLike", own_types=True)
def cast_like(x: Symbol, like: Symbol, *, saturate: int = 1, round_mode: str = "up") -> Symbol:
    return x.astype(like.dtype)


def _viewed(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return array.view(dtype)


@define("BitCast", own_types=True)
def bit_cast(x: Symbol, *, to: Any) -> Symbol:
    if np.dtype(to).itemsize != x.dtype.itemsize:
        raise Error(f"{x.dtype} and {to} differ in size")
    return through_numpy(_viewed, [x], x.shape, to, dtype=np.dtype(to))


@define("Identity", own_types=True)
def identity(x: Any) -> Any:
    return x


@define("Dropout", since=7)
def dropout(
    x: Symbol, ratio: Symbol | float | None = None, training_mode: Symbol | None = None, *, seed: int = 0
) -> tuple[Symbol, Symbol]:
    if number(training_mode) and number(ratio) != 0:
        raise Error("training mode is not supported")
    return x, constant(True).broadcast_to(x.shape)


@define("Clip")
def clip(x: Symbol, min: Any = None, max: Any = None) -> Symbol:
    if x.dtype.kind == "f" and not any(isinstance(limit, Symbol) and not limit.is_static for limit in (min, max)):
        low, high = -math.inf if min is None else number(min), math.inf if max is None else number(max)
        if -math.inf < low <= high < math.inf or (low, high) == (0, math.inf):
            return unary("clamp", x, a=low, b=high)
        min, max = None if low == -math.inf else low, None if high == math.inf else high
    x = x if min is None else binary("maximum", x, min)
    return x if max is None else binary("minimum", x, max)


@define("Relu")
def relu(x: Symbol) -> Symbol:
    return clip(x, 0)


@define("LeakyRelu")
def leaky_relu(x: Symbol, *, alpha: float = 0.01) -> Symbol:
    return unary("leaky_relu", x, a=alpha)


@define("PRelu", since=7)
def prelu(x: Symbol, slope: Symbol) -> Symbol:
    return binary("prelu", x, slope)


@define("Elu")
def elu(x: Symbol, *, alpha: float = 1.0) -> Symbol:
    return unary("elu", x, a=alpha)


@define("Selu", since=6)
def selu(x: Symbol, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Symbol:
    return unary("elu", x, a=alpha) * gamma


@define("HardSigmoid")
def hard_sigmoid(x: Symbol, *, alpha: float = 0.2, beta: float = 0.5) -> Symbol:
    return clip(x * alpha + beta, 0, 1)


@define("Gelu", approximate=("none", "tanh"))
def gelu(x: Symbol, *, approximate: str = "none") -> Symbol:
    return unary("gelu" if approximate == "none" else "gelu_tanh", x)


@define("Swish")
def swish(x: Symbol, *, alpha: float = 1.0) -> Symbol:
    return unary("silu", x) if alpha == 1 else x * unary("logistic", x * alpha)


@define("Softsign")
def softsign(x: Symbol) -> Symbol:
    return x / (unary("abs", x) + 1)


@define("ThresholdedRelu")
def thresholded_relu(x: Symbol, *, alpha: float = 1.0) -> Symbol:
    return where(binary("greater", x, alpha), x, constant(0, x.dtype))


@define("Shrink")
def shrink(x: Symbol, *, bias: float = 0.0, lambd: float = 0.5) -> Symbol:
    real = x if x.dtype.kind == "f" else x.astype(np.float64)
    above = where(binary("greater", real, lambd), real - bias, constant(0, real.dtype))
    return where(binary("less", real, -lambd), real + bias, above).astype(x.dtype)
