"""Division, extremes, differences, powers and PReLU."""

from __future__ import annotations

from acl.core.activation import ActivationLike
from acl.core.quantization import QuantizationInfo
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.elementwise import arithmetic

__all__ = [
    "AbsoluteDifference",
    "ElementwiseDivision",
    "ElementwiseMax",
    "ElementwiseMin",
    "ElementwisePower",
    "ElementwiseSquaredDiff",
    "PReluLayer",
    "absdiff",
    "divide",
    "maximum",
    "minimum",
    "power",
    "prelu",
    "squared_difference",
]


class _Binary(Function):
    def configure(self, a: TensorLike, b: TensorLike, out: TensorLike, activation: ActivationLike = None) -> None:
        self._bind((a, b), (out,), activation=activation, quantization=FROM_OUTPUT)


class ElementwiseDivision(_Binary):
    """`out = a / b`, as `divide` computes it."""

    _operator = arithmetic.Division


class ElementwiseMin(_Binary):
    """`out = min(a, b)`, as `minimum` computes it."""

    _operator = arithmetic.Minimum


class ElementwiseMax(_Binary):
    """`out = max(a, b)`, as `maximum` computes it."""

    _operator = arithmetic.Maximum


class AbsoluteDifference(_Binary):
    """`out = abs(a - b)`, as `absdiff` computes it."""

    _operator = arithmetic.AbsoluteDifference


class ElementwiseSquaredDiff(_Binary):
    """`out = (a - b) ** 2`, as `squared_difference` computes it."""

    _operator = arithmetic.SquaredDifference


class ElementwisePower(_Binary):
    """`out = a ** b`, as `power` computes it."""

    _operator = arithmetic.Power


class PReluLayer(_Binary):
    """`out = a if a > 0 else a * b`, as `prelu` computes it."""

    _operator = arithmetic.PRelu


def divide(
    a: TensorLike,
    b: TensorLike,
    *,
    activation: ActivationLike = None,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`a / b`, under the rules of `add`. Integers truncate, saturate, and give 0 for a zero divisor."""
    return call("divide", arithmetic.Division, (a, b), out, activation=activation, quantization=quantization)


def minimum(
    a: TensorLike,
    b: TensorLike,
    *,
    activation: ActivationLike = None,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """The smaller of each pair, under the rules of `add`; NaN if either is."""
    return call("minimum", arithmetic.Minimum, (a, b), out, activation=activation, quantization=quantization)


def maximum(
    a: TensorLike,
    b: TensorLike,
    *,
    activation: ActivationLike = None,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """The larger of each pair, under the rules of `add`; NaN if either is."""
    return call("maximum", arithmetic.Maximum, (a, b), out, activation=activation, quantization=quantization)


def absdiff(
    a: TensorLike,
    b: TensorLike,
    *,
    activation: ActivationLike = None,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`abs(a - b)`, under the rules of `add`. Integers saturate."""
    return call("absdiff", arithmetic.AbsoluteDifference, (a, b), out, activation=activation, quantization=quantization)


def squared_difference(
    a: TensorLike,
    b: TensorLike,
    *,
    activation: ActivationLike = None,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`(a - b) ** 2`, under the rules of `add`. Integers saturate."""
    return call(
        "squared_difference",
        arithmetic.SquaredDifference,
        (a, b),
        out,
        activation=activation,
        quantization=quantization,
    )


def power(
    a: TensorLike,
    b: TensorLike,
    *,
    activation: ActivationLike = None,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`a ** b`, under the rules of `add`. Floats are within 3 ulp, and have NumPy's special values.

    Integers saturate, and a negative exponent divides as `divide` does.
    """
    return call("power", arithmetic.Power, (a, b), out, activation=activation, quantization=quantization)


def prelu(
    a: TensorLike,
    b: TensorLike,
    *,
    activation: ActivationLike = None,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`a` where it is positive, and elsewhere `a * b`, under the rules of `add`. The slopes `b` broadcast."""
    return call("prelu", arithmetic.PRelu, (a, b), out, activation=activation, quantization=quantization)
