"""Functions of one operand, and the activations."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from acl.core.activation import ActivationFunction, ActivationLayerInfo, activation_bounds
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import TensorInfo
from acl.operators.base import require_per_tensor
from acl.operators.elementwise.base import (
    CODES,
    FLOATS,
    INTEGERS,
    Elementwise,
    require_plain,
    result_quantization,
    tabulated,
)
from acl.operators.elementwise.conversion import computable, converted, dequantized, quantized
from acl.operators.elementwise.integers import plus_number, product
from acl.operators.elementwise.stages import FLOAT64, Value, apply, constant, limits

# The functions that keep whole numbers whole.
_ON_INTEGERS: dict[str, Callable[[Value], Value]] = {
    "abs": lambda x: apply("arithmetic.absdiff", x, constant(0, x.dtype)),
    "negative": lambda x: plus_number(x, -1, 0),
    "square": lambda x: product(x, x),
    **dict.fromkeys(("round", "floor", "ceil", "trunc"), lambda x: x),
}
_CHEAP = {*_ON_INTEGERS, "leaky_relu", "linear", "hard_swish"}


def function_of(name: str, x: Value, *constants: float) -> Value:
    """A row of `elementwise/unary.pyx` on floats, or its equal on integers."""
    if x.dtype.kind != "f":
        return _ON_INTEGERS[name](x)
    cost = 0.0 if name in _CHEAP else 10.0 if x.dtype == FLOAT64 else 0.3
    return converted(apply(f"unary.{name}", computable(x), constants=constants, cost=cost), x.dtype)


def activated(x: Value, activation: ActivationLayerInfo | None, quantization: QuantizationInfo | None = None) -> Value:
    """`x` may be codes only if the activation clamps."""
    if activation is None or activation.function is ActivationFunction.IDENTITY:
        return x
    if activation.bounds:
        bounds = activation_bounds(activation, x.dtype, quantization)
        return x if x.dtype.kind != "f" and bounds == limits(x.dtype) else apply("addition.clamp", x, constants=bounds)
    return function_of(activation.function.name.lower(), x, activation.a, activation.b)


def require_suitable(activation: ActivationLayerInfo | None, name: str, info: TensorInfo) -> None:
    """Plain integers take only the activations whose results are whole."""
    if activation and not info.quantization:
        is_whole = activation.bounds or activation.function.name.lower() in _ON_INTEGERS
        require_plain(f"for {activation.function.name.lower()}, {name}", info, "iuf" if is_whole else "f")


class UnaryOperator(Elementwise):
    """The row kernel `row` on floats. Codes look their results up in a table, which is computed in float64."""

    def __init__(self, x: TensorInfo, *, quantization: QuantizationInfo | None = None) -> None:
        require_per_tensor("x", x)
        if not x.quantization:
            require_plain("x", x, "iuf" if self.row.partition(".")[2] in _ON_INTEGERS else "f")
        self.inputs, self.outputs = (x,), (TensorInfo(x.shape, x.dtype, result_quantization(x, quantization)),)

    def compute(self, x: Value) -> Value:
        (info,), (result,) = self.inputs, self.outputs
        if not result.quantization:
            return self.of_values(x)
        return tabulated(x, lambda codes: quantized(self.of_values(dequantized(codes, info, FLOAT64)), result))

    def of_values(self, x: Value) -> Value:
        return function_of(self.row.partition(".")[2], x)


@functools.cache
def unary_operator(name: str) -> type[UnaryOperator]:
    """The operator for a row kernel of `elementwise/unary.pyx` that has no constants."""

    class Named(UnaryOperator, row=f"unary.{name}", types=INTEGERS * (name in _ON_INTEGERS) + FLOATS + CODES):
        pass

    Named.__name__ = Named.__qualname__ = name.title().replace("_", "")
    return Named


class Activation(UnaryOperator, row="unary.activation"):
    """`activation` is a record, or a name with its parameters `a` and `b`."""

    def __init__(
        self,
        x: TensorInfo,
        *,
        activation: ActivationLayerInfo | ActivationFunction | str,
        a: float | None = None,
        b: float | None = None,
        quantization: QuantizationInfo | None = None,
    ) -> None:
        if not isinstance(activation, ActivationLayerInfo):
            activation = ActivationLayerInfo(activation, a, b)
        elif a is not None or b is not None:
            raise Error(f"a and b must be None beside an ActivationLayerInfo, which has its own, got {a!r} and {b!r}")
        require_per_tensor("x", x)
        require_suitable(activation, "x", x)
        if quantization is None and x.quantization:
            quantization = _fixed_quantization(activation.function, x.dtype)
        self.activation = activation
        self.inputs, self.outputs = (x,), (TensorInfo(x.shape, x.dtype, result_quantization(x, quantization)),)

    def compute(self, x: Value) -> Value:
        if self.activation.bounds and self.inputs == self.outputs:
            return activated(x, self.activation, self.outputs[0].quantization)
        return super().compute(x)

    def of_values(self, x: Value) -> Value:
        return activated(x, self.activation)


def _fixed_quantization(function: ActivationFunction, dtype: np.dtype[Any]) -> QuantizationInfo | None:
    """The codes span the function's range, except that int16 is symmetric."""
    lowest, highest = limits(dtype)
    count = highest - lowest + 1
    if function is ActivationFunction.TANH or (function is ActivationFunction.LOGISTIC and dtype == np.int16):
        return QuantizationInfo(2 / count, lowest + count // 2)
    return QuantizationInfo(1 / count, lowest) if function is ActivationFunction.LOGISTIC else None
