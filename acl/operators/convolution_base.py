"""The options, checks and geometry that every way of convolving shares."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from acl.core import arguments
from acl.core.activation import ActivationLayerInfo, ActivationLike, as_activation
from acl.core.border import BorderMode
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import TensorInfo
from acl.core.types import DataLayout, Record
from acl.operators.base import Operator
from acl.operators.output_stage import Rounding, product_stage
from acl.operators.sliding import ImageAxes, Padding, as_padding, border_size, slides

X, WEIGHTS, BIAS, RESIDUAL, OUT = range(5)


@dataclass(frozen=True, init=False)
class ConvolutionInfo(Record):
    """The options of a convolution, which are `conv2d`'s keywords.

    `stride` and `dilation` are an int or `(h, w)`. `padding` is an int, `(h, w)`, `((top, bottom), (left, right))` or
    "same". `rounding` is "nearest_even", "single" or "double", and matters for quantized results only.
    """

    stride: tuple[int, ...]
    padding: Padding
    dilation: tuple[int, ...]
    groups: int
    activation: ActivationLayerInfo | None
    layout: DataLayout
    rounding: Rounding

    def __init__(
        self,
        stride: Any = 1,
        padding: Any = 0,
        *,
        dilation: Any = 1,
        groups: int = 1,
        activation: ActivationLike = None,
        layout: DataLayout | str = DataLayout.NHWC,
        rounding: Rounding | str = Rounding.NEAREST_EVEN,
    ) -> None:
        self._set(
            stride=arguments.integers("stride", stride, 2, 1),
            padding=as_padding(padding),
            dilation=arguments.integers("dilation", dilation, 2, 1),
            groups=arguments.integer("groups", groups, 1),
            activation=as_activation(activation),
            layout=arguments.member("layout", layout, DataLayout),
            rounding=arguments.member("rounding", rounding, Rounding),
        )


def keywords_of(info: ConvolutionInfo | None) -> dict[str, Any]:
    """What a function class passes on to its operator."""
    if info is not None and not isinstance(info, ConvolutionInfo):
        raise arguments.refusal("info", info, "a ConvolutionInfo")
    return dict(vars(info or ConvolutionInfo()))


class ConvolutionBase(Operator):
    """Checks a 2-D convolution, whose `options` are those of `ConvolutionInfo`. A subclass computes it.

    `axes` reads x, the residual and the result as (batch, height, width, channels), and `weight_axes` reads the weights
    as (filters, height, width, channels / groups). Padding stands for real zero.
    """

    weights: tuple[int, ...] = (WEIGHTS, BIAS)
    border_mode = BorderMode.CONSTANT

    def __init__(
        self,
        x: TensorInfo,
        weights: TensorInfo,
        bias: TensorInfo | None = None,
        residual: TensorInfo | None = None,
        *,
        quantization: QuantizationInfo | None = None,
        dtype: Any = None,
        **options: Any,
    ) -> None:
        self.info = info = ConvolutionInfo(**options)
        self.axes = ImageAxes.of("x", x, info.layout)
        self.batch, *extents, self.channels = self.axes.extents(x.shape)
        self.weight_axes = _weight_axes(x, weights, self.channels, info)
        self.filters, *size, depth = self.weight_axes.extents(weights.shape)
        if x.ndim == 2 and self.filters != 1:
            raise Error(f"weights must hold one filter, since x is a plane without channels, got {x} and {weights}")
        self.vertical, self.horizontal = slides(extents, size, info.stride, info.dilation, info.padding)
        self.border_size = border_size(self.vertical, self.horizontal)
        self.stage = product_stage(
            {"x": x, "weights": weights},
            self.axes.shape((self.batch, self.vertical.outputs, self.horizontal.outputs, self.filters)),
            depth=math.prod(size) * depth,
            channels=self.filters,
            channel_axis=0,
            bias=bias,
            residual=residual,
            activation=info.activation,
            rounding=info.rounding,
            quantization=quantization,
            dtype=dtype,
        )
        self.inputs, self.outputs = (x, weights, bias, residual), (self.stage.result,)


def _weight_axes(x: TensorInfo, weights: TensorInfo, channels: int, info: ConvolutionInfo) -> ImageAxes:
    form = "(out, kh, kw, in / groups)" if info.layout is DataLayout.NHWC else "(out, in / groups, kh, kw)"
    if weights.ndim != 4:
        raise Error(f"weights must be {form}, got {weights} for an x of {x}")
    axes = ImageAxes.of("weights", weights, info.layout)
    filters, height, width, depth = axes.extents(weights.shape)
    if depth * info.groups != channels or filters % info.groups or not height or not width:
        raise Error(
            f"weights must be {form}, with in = {channels} and out a multiple of groups = {info.groups}, "
            f"got {weights} for an x of {x} in {info.layout.name}"
        )
    return axes
