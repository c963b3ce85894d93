"""Multiplication."""

from __future__ import annotations

from typing import Any

from acl.core.activation import ActivationLike
from acl.core.quantization import QuantizationInfo
from acl.core.types import ConvertPolicy
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.elementwise import multiplication

__all__ = [
    "AddMulAdd",
    "ComplexPixelWiseMultiplication",
    "PixelWiseMultiplication",
    "add_mul_add",
    "complex_pixel_wise_multiplication",
    "multiply",
]


class PixelWiseMultiplication(Function):
    """`out = a * b * scale`, as `multiply` computes it."""

    _operator = multiplication.Multiplication

    def configure(
        self,
        a: TensorLike,
        b: TensorLike,
        out: TensorLike,
        scale: float = 1.0,
        policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
        activation: ActivationLike = None,
    ) -> None:
        """The type and quantization of `out` are the result's, so an int16 `out` widens uint8 inputs."""
        self._bind(
            (a, b),
            (out,),
            scale=scale,
            policy=policy,
            activation=activation,
            dtype=FROM_OUTPUT,
            quantization=FROM_OUTPUT,
        )


class ComplexPixelWiseMultiplication(Function):
    """`out = a * b` for complex numbers, as `complex_pixel_wise_multiplication` computes it."""

    _operator = multiplication.ComplexMultiplication

    def configure(self, a: TensorLike, b: TensorLike, out: TensorLike) -> None:
        self._bind((a, b), (out,))


class AddMulAdd(Function):
    """`sum_out = a + b` and `out = (a + b) * multiplier + addend`, as `add_mul_add` computes it."""

    _operator = multiplication.ScaledSum

    def configure(
        self,
        a: TensorLike,
        b: TensorLike,
        multiplier: TensorLike,
        addend: TensorLike,
        sum_out: TensorLike,
        out: TensorLike,
        policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
        activation: ActivationLike = None,
    ) -> None:
        """`sum_out` may be None."""
        self._bind(
            (a, b, multiplier, addend),
            (out,) if sum_out is None else (sum_out, out),
            policy=policy,
            activation=activation,
            quantization=getattr(out, "quantization", None),
            keeps_sum=sum_out is not None,
            sum_quantization=getattr(sum_out, "quantization", None),
        )


def multiply(
    a: TensorLike,
    b: TensorLike,
    *,
    scale: float = 1.0,
    policy: ConvertPolicy | str = "saturate",
    dtype: Any = None,
    activation: ActivationLike = None,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`a * b * scale`, under the rules of `add`.

    Beside an integer array a number may be a fraction. The product is then rounded to nearest, ties to even, as it is
    with a `scale`: `multiply(image, mask, scale=1 / 255)` blends.
    """
    return call(
        "multiply",
        multiplication.Multiplication,
        (a, b),
        out,
        scale=scale,
        policy=policy,
        dtype=dtype,
        activation=activation,
        quantization=quantization,
    )


def complex_pixel_wise_multiplication(a: TensorLike, b: TensorLike, *, out: TensorLike = None) -> Result:
    """The product of float32 tensors whose last axis holds a real and an imaginary part. The other axes broadcast.

    A complex64 array `z` takes that form as `z[..., None].view("float32")`.
    """
    return call("complex_pixel_wise_multiplication", multiplication.ComplexMultiplication, (a, b), out)


def add_mul_add(
    a: TensorLike,
    b: TensorLike,
    multiplier: TensorLike,
    addend: TensorLike,
    *,
    policy: ConvertPolicy | str = "saturate",
    activation: ActivationLike = None,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`(a + b) * multiplier + addend` in one pass: a residual connection and a batch normalisation.

    Plain tensors have one type, and each step rounds or saturates as it does alone. Quantized `a` and `b` take a
    quantized or float `multiplier` and `addend`, and their result is within 0.6 of a code.
    """
    return call(
        "add_mul_add",
        multiplication.ScaledSum,
        (a, b, multiplier, addend),
        out,
        policy=policy,
        activation=activation,
        quantization=quantization,
    )
