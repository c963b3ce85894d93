"""Addition and subtraction."""

from __future__ import annotations

from typing import Any

from acl.core.activation import ActivationLike
from acl.core.quantization import QuantizationInfo
from acl.core.types import ConvertPolicy
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.elementwise import Addition, Subtraction

__all__ = ["ArithmeticAddition", "ArithmeticSubtraction", "add", "subtract"]


class _SumOrDifference(Function):
    def configure(
        self,
        a: TensorLike,
        b: TensorLike,
        out: TensorLike,
        policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
        activation: ActivationLike = None,
    ) -> None:
        """The type and quantization of `out` are the result's, so an int16 `out` widens uint8 inputs."""
        self._bind((a, b), (out,), policy=policy, activation=activation, dtype=FROM_OUTPUT, quantization=FROM_OUTPUT)


class ArithmeticAddition(_SumOrDifference):
    """`out = a + b`, as `add` computes it."""

    _operator = Addition


class ArithmeticSubtraction(_SumOrDifference):
    """`out = a - b`, as `subtract` computes it."""

    _operator = Subtraction


def add(
    a: TensorLike,
    b: TensorLike,
    *,
    policy: ConvertPolicy | str = "saturate",
    dtype: Any = None,
    activation: ActivationLike = None,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`a + b` with NumPy's broadcasting. Integers saturate unless `policy` is "wrap".

    The operands have one type, or are uint8 and int16; `dtype` widens the result. Either may be a number, which counts
    with its exact value. Quantized results are within 0.6 of a code, in `quantization` or else the first tensor's.
    """
    return call(
        "add", Addition, (a, b), out, policy=policy, dtype=dtype, activation=activation, quantization=quantization
    )


def subtract(
    a: TensorLike,
    b: TensorLike,
    *,
    policy: ConvertPolicy | str = "saturate",
    dtype: Any = None,
    activation: ActivationLike = None,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`a - b`, under the rules of `add`."""
    return call(
        "subtract",
        Subtraction,
        (a, b),
        out,
        policy=policy,
        dtype=dtype,
        activation=activation,
        quantization=quantization,
    )
