"""Softmax and its logarithm."""

from __future__ import annotations

from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import TensorInfo
from acl.operators.normalization.normalizer import Method, Normalizer, in_float32, kernel_table
from acl.operators.reduction.stream import StreamView, lines_of


class Softmax(Normalizer):
    """`exp(beta * x)` over its sum along an axis.

    Codes are worked on in float32, with no fused multiply-add. With `d` a code less the line's greatest (its least if
    `slope` is negative), `e = exact_exp(d * slope)` and `total = float32(sum of rint(e * unit), in int64) / unit`. The
    result is `rint(e * (gain / total))`, or for the logarithm `rint(d * (gain * slope) + gain * -exact_log(total))`,
    plus the offset, saturated. `normalization/normalizing.pxd` has the two functions.
    """

    kernels = kernel_table("softmax")
    method = Method.SOFTMAX

    def __init__(
        self, x: TensorInfo, *, axis: int = -1, beta: float = 1.0, quantization: QuantizationInfo | None = None
    ) -> None:
        if quantization is None and x.quantization:
            quantization = self._usual_quantization(np.iinfo(x.dtype))
        self._take(x, quantization)
        self.axis, self.beta = arguments.axis("axis", axis, x.ndim), arguments.real("beta", beta)
        self.lines = lines_of(x.shape, self.axis, self.axis + 1)
        self.slope = in_float32(self.beta * (x.quantization.scale if x.quantization else 1))
        self.gain = in_float32(1 / quantization.scale) if quantization else 1.0

    @staticmethod
    def _usual_quantization(limits: np.iinfo[Any]) -> QuantizationInfo:
        if limits.dtype == np.int16:
            return QuantizationInfo(2.0**-15, 0)
        return QuantizationInfo(2.0**-limits.bits, limits.min)

    def _streams(self, source: StreamView, target: StreamView) -> dict[str, Any]:
        """The scales are in `slope` and `gain`."""
        quantization = self.outputs[0].quantization
        return {
            "source": source.stream("f4"),
            "target": target.stream("f4", quantization.offset if quantization else 0),
        }


class LogSoftmax(Softmax):
    """The logarithm of `Softmax`."""

    kernels = kernel_table("log_softmax")
    method = Method.LOG_SOFTMAX

    @staticmethod
    def _usual_quantization(limits: np.iinfo[Any]) -> QuantizationInfo:
        return QuantizationInfo(16 * 2.0**-limits.bits, limits.max)
