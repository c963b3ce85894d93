"""Softmax."""

from __future__ import annotations

from acl.core.quantization import QuantizationInfo
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.normalization.softmax import LogSoftmax, Softmax

__all__ = ["LogSoftmaxLayer", "SoftmaxLayer", "log_softmax", "softmax"]


class _SoftmaxOrLogarithm(Function):
    def configure(self, x: TensorLike, out: TensorLike, beta: float = 1.0, axis: int = -1) -> None:
        """The quantization of `out` is the result's."""
        self._bind((x,), (out,), axis=axis, beta=beta, quantization=FROM_OUTPUT)


class SoftmaxLayer(_SoftmaxOrLogarithm):
    """Softmax along an axis, as `softmax` computes it."""

    _operator = Softmax


class LogSoftmaxLayer(_SoftmaxOrLogarithm):
    """The logarithm of softmax, as `log_softmax` computes it."""

    _operator = LogSoftmax


def softmax(
    x: TensorLike,
    axis: int = -1,
    *,
    beta: float = 1.0,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`exp(beta * x)` over its sum along an axis, within 1e-4 relative. A line with NaN or `inf` gives NaN throughout.

    `x` is float16, float32 or quantized. A quantized result is within a code. Unless it is given a `quantization`, its
    codes span 0 to 1: a scale of 1/256 from the lowest code for 8 bits, 1/65536 for uint16, 1/32768 from 0 for int16.
    """
    return call("softmax", Softmax, (x,), out, axis=axis, beta=beta, quantization=quantization)


def log_softmax(
    x: TensorLike,
    axis: int = -1,
    *,
    beta: float = 1.0,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """The logarithm of `softmax`, within 1e-5 plus 4 ulp. By default, a quantized result's codes span -16 to 0."""
    return call("log_softmax", LogSoftmax, (x,), out, axis=axis, beta=beta, quantization=quantization)
