"""Depthwise convolution."""

from __future__ import annotations

from typing import Any

from acl.core.activation import ActivationLike
from acl.core.quantization import QuantizationInfo
from acl.core.types import DataLayout
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.convolution.base import ConvolutionInfo, keywords_of
from acl.operators.convolution.depthwise import DepthwiseConvolution
from acl.operators.matrix.output_stage import Rounding

__all__ = ["DepthwiseConvolutionLayer", "depthwise_convolution"]


class DepthwiseConvolutionLayer(Function):
    """Filters each channel by itself, as `depthwise_convolution` does. `info` needs no `groups`."""

    _operator = DepthwiseConvolution

    def configure(
        self,
        x: TensorLike,
        weights: TensorLike,
        bias: TensorLike,
        out: TensorLike,
        info: ConvolutionInfo | None = None,
        residual: TensorLike = None,
        *,
        precision: str = "float32",
    ) -> None:
        """`residual` is added before the activation. The weights and the bias are read once, by the first run."""
        with self._errors_named():
            options = keywords_of(info) | {"precision": precision}
        self._bind((x, weights, bias, residual), (out,), dtype=FROM_OUTPUT, quantization=FROM_OUTPUT, **options)


def depthwise_convolution(
    x: TensorLike,
    weights: TensorLike,
    bias: TensorLike = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    activation: ActivationLike = None,
    residual: TensorLike = None,
    layout: DataLayout | str = "NHWC",
    rounding: Rounding | str = "nearest_even",
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`conv2d` with as many groups as channels.

    The weights are `(channels * m, kh, kw, 1)`, or `(channels * m, 1, kh, kw)` under NCHW, for any multiplier `m`.
    Channel `c * m + j` of the result comes from channel `c`.
    """
    return call(
        "depthwise_convolution",
        DepthwiseConvolution,
        (x, weights, bias, residual),
        out,
        stride=stride,
        padding=padding,
        dilation=dilation,
        activation=activation,
        layout=layout,
        rounding=rounding,
        quantization=quantization,
    )
