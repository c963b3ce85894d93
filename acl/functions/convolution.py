"""2-D convolution."""

from __future__ import annotations

from typing import Any, ClassVar

from acl.core.activation import ActivationLike
from acl.core.quantization import QuantizationInfo
from acl.core.types import DataLayout
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.convolution import Convolution, ConvolutionMethod
from acl.operators.convolution_base import ConvolutionInfo, keywords_of
from acl.operators.output_stage import Rounding

__all__ = [
    "ConvolutionInfo",
    "ConvolutionLayer",
    "ConvolutionMethod",
    "DirectConvolutionLayer",
    "GEMMConv2d",
    "GEMMConvolutionLayer",
    "WinogradConvolutionLayer",
    "conv2d",
]


class ConvolutionLayer(Function):
    """A convolution, as `conv2d` computes it, by the method that suits its shapes. The weights are packed once."""

    _operator = Convolution
    _method: ClassVar[ConvolutionMethod | None] = None

    def configure(
        self,
        x: TensorLike,
        weights: TensorLike,
        bias: TensorLike,
        out: TensorLike,
        info: ConvolutionInfo | None = None,
        *,
        residual: TensorLike = None,
    ) -> None:
        """`bias` may be None. `out`'s quantization is the result's. `run` takes `x`, any residual, and `out`."""
        with self._errors_named():
            options = keywords_of(info)
        self._bind((x, weights, bias, residual), (out,), method=self._method, quantization=FROM_OUTPUT, **options)

    @property
    def method(self) -> ConvolutionMethod:
        """The method that `configure` chose."""
        operator: Any = self._configured().launcher.operator
        return ConvolutionMethod(operator.method)


class GEMMConvolutionLayer(ConvolutionLayer):
    """Always a plain matrix product. Windows larger than a pixel are first unfolded, a block at a time."""

    _method = ConvolutionMethod.GEMM


class GEMMConv2d(ConvolutionLayer):
    """Always an indirect matrix product, which reads each window where it lies."""

    _method = ConvolutionMethod.GEMM_CONV2D


class DirectConvolutionLayer(ConvolutionLayer):
    """Always the direct method, with vectors along the image's rows. It takes floats."""

    _method = ConvolutionMethod.DIRECT


class WinogradConvolutionLayer(ConvolutionLayer):
    """Always Winograd's method. It takes 3x3 filters, with a stride and a dilation of 1."""

    _method = ConvolutionMethod.WINOGRAD


def conv2d(
    x: TensorLike,
    weights: TensorLike,
    bias: TensorLike = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    residual: TensorLike = None,
    activation: ActivationLike = None,
    layout: DataLayout | str = "NHWC",
    rounding: Rounding | str = "nearest_even",
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`activation(x * weights + bias + residual)`, where `*` is PyTorch's convolution, for floats and 8-bit codes.

    The weights are `(out, kh, kw, in / groups)`, or `(out, in / groups, kh, kw)` under NCHW. `padding` is an int,
    `(h, w)`, `((top, bottom), (left, right))` or "same", and stands for real zero. Quantized inputs need the result's
    `quantization`, and an int32 bias. The weights are packed on every call: `ConvolutionLayer` does that only once.
    """
    return call(
        "conv2d",
        Convolution,
        (x, weights, bias, residual),
        out,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        activation=activation,
        layout=layout,
        rounding=rounding,
        quantization=quantization,
    )
