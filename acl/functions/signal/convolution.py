"""A layer's convolution through the FFT."""

from __future__ import annotations

from acl.functions._call import TensorLike
from acl.functions._function import Function
from acl.operators.convolution.base import ConvolutionInfo, keywords_of
from acl.operators.signal.convolution import SpectralConvolution

__all__ = ["FFTConvolutionLayer"]


class FFTConvolutionLayer(Function):
    """A float32 convolution, as `conv2d` computes it, through the FFT. It pays for large filters."""

    _operator = SpectralConvolution

    def configure(
        self, x: TensorLike, weights: TensorLike, bias: TensorLike, out: TensorLike, info: ConvolutionInfo | None = None
    ) -> None:
        """`bias` may be None. The weights are transformed once, and `run` takes `x` and `out`."""
        with self._errors_named():
            options = keywords_of(info)
        self._bind((x, weights, bias, None), (out,), **options)
