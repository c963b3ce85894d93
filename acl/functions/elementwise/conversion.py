"""Casts and quantization."""

from __future__ import annotations

from typing import Any

from acl.core.quantization import QuantizationInfo
from acl.core.types import ConvertPolicy
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.elementwise import conversion

__all__ = ["Cast", "DepthConvertLayer", "DequantizationLayer", "QuantizationLayer", "cast", "dequantize", "quantize"]


class Cast(Function):
    """Converts to the type of `out`, as `cast` does."""

    _operator = conversion.Cast

    def configure(self, x: TensorLike, out: TensorLike, policy: ConvertPolicy | str = ConvertPolicy.SATURATE) -> None:
        self._bind((x,), (out,), policy=policy, dtype=FROM_OUTPUT, quantization=FROM_OUTPUT)


class DepthConvertLayer(Function):
    """A `Cast` that shifts integers: left if the type of `out` is wider, and otherwise right."""

    _operator = conversion.Cast

    def configure(
        self, x: TensorLike, out: TensorLike, policy: ConvertPolicy | str = ConvertPolicy.SATURATE, shift: int = 0
    ) -> None:
        self._bind((x,), (out,), policy=policy, shift=shift, dtype=FROM_OUTPUT, quantization=FROM_OUTPUT)


class QuantizationLayer(Function):
    """Quantizes to the type and quantization of `out`, as `quantize` does."""

    _operator = conversion.Quantization

    def configure(self, x: TensorLike, out: TensorLike) -> None:
        self._bind((x,), (out,), dtype=FROM_OUTPUT, quantization=FROM_OUTPUT)


class DequantizationLayer(Function):
    """The real values of `x`, in the float type of `out`; an empty `out` becomes float32."""

    _operator = conversion.Dequantization

    def configure(self, x: TensorLike, out: TensorLike) -> None:
        self._bind((x,), (out,), dtype=FROM_OUTPUT)


def cast(
    x: TensorLike, dtype: Any, *, policy: ConvertPolicy | str = "saturate", shift: int = 0, out: TensorLike = None
) -> Result:
    """The nearest value of another type. A quantized tensor's codes are converted as they are.

    Floats become integers by rounding ties to even and saturating, and NaN gives 0. Between integers `policy` may be
    "wrap", and `shift` moves the bits: left if `dtype` is wider, and otherwise right.
    """
    return call("cast", conversion.Cast, (x,), out, dtype=dtype, policy=policy, shift=shift, quantization=None)


def quantize(x: TensorLike, quantization: QuantizationInfo, dtype: Any, *, out: TensorLike = None) -> Result:
    """A `Tensor` of the codes `round(x / scale) + offset`, per tensor or per channel.

    The division is in float32, ties go to even, codes saturate, and NaN gives the offset. If `x` is itself quantized,
    the result is the code nearest to its real value.
    """
    return call("quantize", conversion.Quantization, (x,), out, quantization=quantization, dtype=dtype)


def dequantize(x: TensorLike, *, dtype: Any = "float32", out: TensorLike = None) -> Result:
    """An array of the values `scale * (code - offset)`, per tensor or per channel."""
    return call("dequantize", conversion.Dequantization, (x,), out, dtype=dtype)
