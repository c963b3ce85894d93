"""Convolution in one, two and three dimensions, and transposed convolution."""

from __future__ import annotations

from typing import Any, ClassVar

from acl.core.activation import ActivationLike
from acl.core.quantization import QuantizationInfo
from acl.core.types import DataLayout
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.convolution import (
    Convolution,
    ConvolutionMethod,
    Deconvolution,
    LineConvolution,
    VolumeConvolution,
)
from acl.operators.convolution.base import Conv1dInfo, Conv3dInfo, ConvolutionBase, ConvolutionInfo, keywords_of
from acl.operators.matrix.output_stage import Rounding

__all__ = [
    "Conv1D",
    "Conv1dInfo",
    "Conv3D",
    "Conv3dInfo",
    "ConvolutionInfo",
    "ConvolutionLayer",
    "ConvolutionMethod",
    "DeconvolutionLayer",
    "DirectConvolutionLayer",
    "GEMMConv2d",
    "GEMMConvolutionLayer",
    "WinogradConvolutionLayer",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose2d",
]


class _Convolving(Function):
    _operator: ClassVar[type[ConvolutionBase]]
    _options: ClassVar[dict[str, Any]] = {}

    def configure(
        self,
        x: TensorLike,
        weights: TensorLike,
        bias: TensorLike,
        out: TensorLike,
        info: ConvolutionInfo | None = None,
        *,
        residual: TensorLike = None,
        precision: str = "float32",
    ) -> None:
        """`bias` may be None. `out`'s quantization is the result's. `run` takes `x`, any residual, and `out`."""
        self._configure((x, weights, bias, residual), out, info, precision=precision, **self._options)

    def _configure(self, inputs: tuple[TensorLike, ...], out: TensorLike, info: Any, **options: Any) -> None:
        with self._errors_named():
            options |= keywords_of(info, self._operator.info_class)
        self._bind(inputs, (out,), dtype=FROM_OUTPUT, quantization=FROM_OUTPUT, **options)


class ConvolutionLayer(_Convolving):
    """A convolution, as `conv2d` computes it, by the method that suits its shapes. The weights are packed once."""

    _operator = Convolution

    @property
    def method(self) -> ConvolutionMethod:
        """The method that `configure` chose."""
        operator: Any = self._configured().launcher.operator
        return ConvolutionMethod(operator.method)


class GEMMConvolutionLayer(ConvolutionLayer):
    """Always a plain matrix product. Windows larger than a pixel are first unfolded, a block at a time."""

    _options: ClassVar = {"method": ConvolutionMethod.GEMM}


class GEMMConv2d(ConvolutionLayer):
    """Always an indirect matrix product, which reads each window where it lies."""

    _options: ClassVar = {"method": ConvolutionMethod.GEMM_CONV2D}


class DirectConvolutionLayer(ConvolutionLayer):
    """Always the direct method, with vectors along the image's rows. It takes floats."""

    _options: ClassVar = {"method": ConvolutionMethod.DIRECT}


class WinogradConvolutionLayer(ConvolutionLayer):
    """Always Winograd's method. It takes 3x3 filters, with a stride and a dilation of 1."""

    _options: ClassVar = {"method": ConvolutionMethod.WINOGRAD}


class Conv1D(_Convolving):
    """A convolution along one axis, as `conv1d` computes it. `info` is a `Conv1dInfo`."""

    _operator = LineConvolution


class Conv3D(_Convolving):
    """A convolution of volumes, as `conv3d` computes it. `info` is a `Conv3dInfo`."""

    _operator = VolumeConvolution


class DeconvolutionLayer(_Convolving):
    """A transposed convolution, as `conv_transpose2d` computes it. The weights are packed once."""

    _operator = Deconvolution

    def configure(
        self,
        x: TensorLike,
        weights: TensorLike,
        bias: TensorLike,
        out: TensorLike,
        info: ConvolutionInfo | None = None,
        *,
        residual: TensorLike = None,
        output_padding: Any = 0,
        precision: str = "float32",
    ) -> None:
        """`bias` may be None. `info`'s padding is what is cropped from the full result."""
        self._configure((x, weights, bias, residual), out, info, output_padding=output_padding, precision=precision)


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


def conv1d(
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
    """`conv2d` along one axis: x is `(batch, length, in)` and the weights `(out, k, in / groups)`.

    Under "NCHW" they are `(batch, in, length)` and `(out, in / groups, k)`. Unequal padding is `[(before, after)]`.
    """
    return call(
        "conv1d",
        LineConvolution,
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


def conv3d(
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
    layout: DataLayout | str = "NDHWC",
    rounding: Rounding | str = "nearest_even",
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`conv2d` for volumes, with `(d, h, w)` for `(h, w)`.

    The weights are `(out, kd, kh, kw, in / groups)`, or `(out, in / groups, kd, kh, kw)` under "NCDHW".
    """
    return call(
        "conv3d",
        VolumeConvolution,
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


def conv_transpose2d(
    x: TensorLike,
    weights: TensorLike,
    bias: TensorLike = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    residual: TensorLike = None,
    activation: ActivationLike = None,
    layout: DataLayout | str = "NHWC",
    rounding: Rounding | str = "nearest_even",
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """PyTorch's transposed convolution, with weights laid out as `conv2d`'s: output channels first.

    `padding` is cropped from the full result, and `output_padding` extends the bottom and the right. "same" gives
    `stride` times the input's size.
    """
    return call(
        "conv_transpose2d",
        Deconvolution,
        (x, weights, bias, residual),
        out,
        stride=stride,
        padding=padding,
        output_padding=output_padding,
        dilation=dilation,
        groups=groups,
        activation=activation,
        layout=layout,
        rounding=rounding,
        quantization=quantization,
    )
