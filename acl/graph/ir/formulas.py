"""The elementwise primitives off the kernels: in NumPy, for constants, tables and rare types, and over traced sizes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from acl.core import sizes
from acl.core.quantization import QuantizationInfo
from acl.core.sizes import Real, Size, late
from acl.core.types import limits

Formula = Callable[..., Any]


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b  # Integers truncate.


def _power(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind == "f" or b.dtype.kind == "f":
        return np.power(a.astype(np.float64), b)
    # An integer to a negative power truncates to 0, but for 1 and -1.
    powers = np.power(a, np.where(b < 0, b % 2, b).astype(a.dtype))
    return np.where((b < 0) & (np.abs(a) != 1), 0, powers)


def _erf(x: np.ndarray) -> np.ndarray:
    return np.vectorize(math.erf, otypes=[np.float64])(x)


def _logistic(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def _gelu_tanh(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


# Functions of one tensor, some with the parameters `a` and `b`.
UNARY: dict[str, Formula] = {
    "abs": np.abs,
    "negative": np.negative,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "cos": np.cos,
    "erf": _erf,
    "floor": np.floor,
    "round": np.rint,
    "logical_not": np.logical_not,
    "bitwise_not": np.invert,
    "tanh": np.tanh,
    "logistic": _logistic,
    "softplus": lambda x: np.logaddexp(0, x),
    "clamp": lambda x, a, b: np.minimum(np.maximum(x, a), b),
    "leaky_relu": lambda x, a: np.where(x < 0, a * x, x),
    "elu": lambda x, a: np.where(x < 0, a * np.expm1(x), x),
    "silu": lambda x: x * _logistic(x),
    "hard_swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "gelu": lambda x: 0.5 * x * (1 + _erf(x / math.sqrt(2))),
    "gelu_tanh": _gelu_tanh,
}

ARITHMETIC: dict[str, Formula] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": _divide,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "power": _power,
    "prelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
}

PREDICATES: dict[str, Formula] = {
    "equal": np.equal,
    "not_equal": np.not_equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
}

BINARY = ARITHMETIC | PREDICATES


def rounded_once(formula: Formula, *arrays: np.ndarray, **parameters: float) -> np.ndarray:
    """Work floats out in float64. NumPy's float32 functions differ by CPU in their last bit, and a table would too."""
    dtype = arrays[0].dtype
    if dtype.kind != "f":
        return formula(*arrays, **parameters)
    wide = {name: float(np.asarray(value, dtype)) for name, value in parameters.items()}
    return formula(*(array.astype(np.float64) for array in arrays), **wide)


def along(values: Any, axis: int, ndim: int) -> np.ndarray:
    """Shape one value per channel so that it broadcasts along `axis`."""
    values = np.asarray(values)
    return values.reshape(()) if values.size == 1 else values.reshape(-1, *[1] * (ndim - 1 - axis % ndim))


def scale_and_offset(scaling: QuantizationInfo, ndim: int) -> tuple[np.ndarray, np.ndarray]:
    """Shaped to broadcast against a tensor of that rank."""
    return along(np.float32(scaling.scale), scaling.axis, ndim), along(np.int32(scaling.offset), scaling.axis, ndim)


def quantize(scaling: QuantizationInfo, dtype: np.dtype, x: np.ndarray) -> np.ndarray:
    (scale, offset), (lowest, highest) = scale_and_offset(scaling, x.ndim), limits(dtype)
    # In place, since a file may have all of its weights quantized as it loads. Float32 holds every narrow code.
    steps = np.asarray(x / scale, np.float32 if dtype.itemsize < 4 else np.float64)
    steps[np.isnan(steps)] = 0
    np.rint(steps, out=steps)
    np.add(steps, offset.astype(steps.dtype), out=steps)
    return np.clip(steps, lowest, highest, out=steps).astype(dtype)


def dequantize(scaling: QuantizationInfo, codes: np.ndarray) -> np.ndarray:
    scale, offset = scale_and_offset(scaling, codes.ndim)
    return (codes.astype(np.int32) - offset).astype(np.float32) * scale


def _quotient(a: int, b: int) -> int:
    if a >= 0 and b > 0:
        return a // b
    return late(_truncated_quotient, a, b)


def _truncated_quotient(a: int, b: int) -> int:
    return int(BINARY["divide"](np.int64(a), np.int64(b)))


# What stays in the sizes' normal form, so that equal expressions are seen to be equal.
OF_SIZES: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _quotient,
    "minimum": sizes.minimum,
    "maximum": sizes.maximum,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}


def fit(items: Sequence[int], dtype: np.dtype[Any]) -> bool:
    """Whether no item wraps. A binding fails by itself where a size leaves 64 bits, so those need no guard."""
    bound = 2 ** (8 * dtype.itemsize - 1)
    return all(-bound <= item < bound for item in (sizes.hint(items) if dtype == np.int64 else items))


def holds_sizes(option: object) -> bool:
    return any(map(holds_sizes, option)) if isinstance(option, tuple) else type(option) in (Size, Real)
