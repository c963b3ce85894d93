"""Activations, and other functions of one operand. All take floats and quantized tensors."""

from __future__ import annotations

from acl.core.activation import ActivationFunction, ActivationLayerInfo
from acl.core.quantization import QuantizationInfo
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.elementwise.unary import Activation, unary_operator

__all__ = [
    "AbsLayer",
    "ActivationLayer",
    "ExpLayer",
    "Floor",
    "LogLayer",
    "NegLayer",
    "RoundLayer",
    "RsqrtLayer",
    "SinLayer",
    "abs",
    "activation",
    "exp",
    "floor",
    "log",
    "negative",
    "round",
    "rsqrt",
    "sin",
]


class ActivationLayer(Function):
    """Any of the sixteen activations, as `activation` computes it."""

    _operator = Activation

    def configure(
        self, x: TensorLike, out: TensorLike, activation: ActivationLayerInfo | ActivationFunction | str
    ) -> None:
        """With None for `out`, the result replaces `x`."""
        self._bind((x,), (x if out is None else out,), activation=activation, quantization=FROM_OUTPUT)


class _Unary(Function):
    def configure(self, x: TensorLike, out: TensorLike) -> None:
        self._bind((x,), (out,), quantization=FROM_OUTPUT)


class AbsLayer(_Unary):
    """`out = abs(x)`."""

    _operator = unary_operator("abs")


class NegLayer(_Unary):
    """`out = negative(x)`."""

    _operator = unary_operator("negative")


class RoundLayer(_Unary):
    """`out = round(x)`."""

    _operator = unary_operator("round")


class Floor(_Unary):
    """`out = floor(x)`."""

    _operator = unary_operator("floor")


class ExpLayer(_Unary):
    """`out = exp(x)`."""

    _operator = unary_operator("exp")


class LogLayer(_Unary):
    """`out = log(x)`."""

    _operator = unary_operator("log")


class SinLayer(_Unary):
    """`out = sin(x)`."""

    _operator = unary_operator("sin")


class RsqrtLayer(_Unary):
    """`out = rsqrt(x)`."""

    _operator = unary_operator("rsqrt")


def activation(
    x: TensorLike,
    name: ActivationLayerInfo | ActivationFunction | str,
    a: float | None = None,
    b: float | None = None,
    *,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """One of the sixteen activations; `ActivationLayerInfo` says what `a` and `b` are.

    Floats are within 4 ulp or 1e-6, and GELU is the erf form. A quantized result is the nearest code. Its quantization
    defaults to `x`'s, but for "logistic" and "tanh" to one that spans the function's range. Plain integers take the
    clamps, "abs" and "square".
    """
    return call("activation", Activation, (x,), out, activation=name, a=a, b=b, quantization=quantization)


def abs(x: TensorLike, *, quantization: QuantizationInfo | None = None, out: TensorLike = None) -> Result:
    """The absolute value. Integers saturate, so int8's -128 gives 127."""
    return call("abs", AbsLayer._operator, (x,), out, quantization=quantization)


def negative(x: TensorLike, *, quantization: QuantizationInfo | None = None, out: TensorLike = None) -> Result:
    """`-x`. Integers saturate, so unsigned ones give 0."""
    return call("negative", NegLayer._operator, (x,), out, quantization=quantization)


def round(x: TensorLike, *, quantization: QuantizationInfo | None = None, out: TensorLike = None) -> Result:
    """The nearest whole number, ties to even."""
    return call("round", RoundLayer._operator, (x,), out, quantization=quantization)


def floor(x: TensorLike, *, quantization: QuantizationInfo | None = None, out: TensorLike = None) -> Result:
    """The largest whole number that isn't above `x`."""
    return call("floor", Floor._operator, (x,), out, quantization=quantization)


def exp(x: TensorLike, *, quantization: QuantizationInfo | None = None, out: TensorLike = None) -> Result:
    """`e ** x`, within 2 ulp."""
    return call("exp", ExpLayer._operator, (x,), out, quantization=quantization)


def log(x: TensorLike, *, quantization: QuantizationInfo | None = None, out: TensorLike = None) -> Result:
    """The natural logarithm, within 2 ulp; -inf at 0, and NaN below."""
    return call("log", LogLayer._operator, (x,), out, quantization=quantization)


def sin(x: TensorLike, *, quantization: QuantizationInfo | None = None, out: TensorLike = None) -> Result:
    """The sine of radians, within 3e-7. Arguments beyond 30,000 take a slower path."""
    return call("sin", SinLayer._operator, (x,), out, quantization=quantization)


def rsqrt(x: TensorLike, *, quantization: QuantizationInfo | None = None, out: TensorLike = None) -> Result:
    """`1 / sqrt(x)`, within 2 ulp."""
    return call("rsqrt", RsqrtLayer._operator, (x,), out, quantization=quantization)
