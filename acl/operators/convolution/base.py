"""The options, checks and geometry that every way of convolving shares."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from acl.core import arguments
from acl.core.activation import ActivationLayerInfo, ActivationLike, as_activation
from acl.core.border import BorderMode, BorderSize
from acl.core.errors import Error, errors_named
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import TensorInfo
from acl.core.types import DataLayout, DTypeLike, Record
from acl.operators.base import Operator
from acl.operators.convolution.phases import has_phases
from acl.operators.matrix.output_stage import Rounding, deepest_in_int32, product_stage
from acl.operators.matrix.plans import pointwise
from acl.operators.matrix.register_tile import Precision
from acl.operators.matrix.structs import is_symmetric
from acl.operators.sliding import ImageAxes, Padding, Slide, as_padding, border_size, slides

X, WEIGHTS, BIAS, RESIDUAL, OUT = range(5)


class ConvolutionInfo(Record):
    """The options of a convolution, which are `conv2d`'s keywords.

    `stride` and `dilation` are an int or `(h, w)`. `padding` is an int, `(h, w)`, `((top, bottom), (left, right))` or
    "same". `rounding` is "nearest_even", "single" or "double", and matters for quantized results only.
    """

    _rank: ClassVar[int] = 2

    stride: tuple[int, ...]
    padding: Padding
    dilation: tuple[int, ...]
    groups: int
    activation: ActivationLayerInfo | None
    layout: DataLayout
    rounding: Rounding

    @errors_named("ConvolutionInfo")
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
            stride=arguments.integers("stride", stride, self._rank, 1),
            padding=as_padding(padding, self._rank),
            dilation=arguments.integers("dilation", dilation, self._rank, 1),
            groups=arguments.integer("groups", groups, 1),
            activation=as_activation(activation),
            layout=arguments.member("layout", layout, DataLayout),
            rounding=arguments.member("rounding", rounding, Rounding),
        )


class Conv1dInfo(ConvolutionInfo):
    """As `ConvolutionInfo`, for one axis. Unequal padding is `[(before, after)]`."""

    _rank = 1


class Conv3dInfo(ConvolutionInfo):
    """As `ConvolutionInfo`, with `(d, h, w)` for `(h, w)`. The layout is "NDHWC" or "NCDHW"."""

    _rank = 3


def keywords_of(info: ConvolutionInfo | None, kind: type[ConvolutionInfo] = ConvolutionInfo) -> dict[str, Any]:
    """What a function class passes on to its operator."""
    if info is not None and not (isinstance(info, kind) and info._rank == kind._rank):
        raise arguments.refusal("info", info, f"a {kind.__name__}")
    return dict(vars(info or kind()))


class ConvolutionBase(Operator):
    """Checks a convolution, whose `options` are those of its `info_class`. A subclass computes it.

    `axes` reads x, the residual and the result as (batch, *spatial, channels), and `weight_axes` reads the weights as
    (filters, *spatial, channels / groups). Padding stands for real zero.
    """

    info_class: ClassVar[type[ConvolutionInfo]] = ConvolutionInfo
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
        dtype: DTypeLike | None = None,
        precision: Precision | str = Precision.FLOAT32,
        mixes_floats: bool = False,
        **options: Any,
    ) -> None:
        self.info = info = self.info_class(**options)
        self.precision = arguments.member("precision", precision, Precision)
        self.mixes_floats = mixes_floats
        self.axes = ImageAxes.of("x", x, info.layout, info._rank)
        self.batch, *extents, self.channels = self.axes.extents(x.shape)
        self.weight_axes = _weight_axes(x, weights, self.channels, info)
        self.filters, *size, channels = self.weight_axes.extents(weights.shape)
        if x.ndim == info._rank and self.filters != 1:
            raise Error(f"weights must hold one filter, since x has no axis of channels, got {x} and {weights}")
        self.depth = math.prod(size) * channels
        self.slides = self._slides(extents, size)
        self.vertical, self.horizontal = (pointwise(1), *self.slides)[-2:]
        self.stage = product_stage(
            {"x": x, "weights": weights},
            self.axes.shape((self.batch, *(slide.outputs for slide in self.slides), self.filters)),
            channels=self.filters,
            channel_axis=0,
            bias=bias,
            residual=residual,
            activation=info.activation,
            rounding=info.rounding,
            quantization=quantization,
            dtype=dtype,
            mixes_floats=mixes_floats,
        )
        self.inputs, self.outputs = (x, weights, bias, residual), (self.stage.result,)

    @property
    def border_size(self) -> BorderSize:  # type: ignore[override]
        return border_size(self.vertical, self.horizontal)

    @property
    def image_outputs(self) -> int:
        """The elements of one image of the result."""
        return math.prod(slide.outputs for slide in self.slides) * self.filters

    @property
    def sums_fit(self) -> bool:
        """Whether they are floats, or sure to fit int32. Only the `gemm` kernel takes the others."""
        deepest = deepest_in_int32(self.inputs[X], self.inputs[WEIGHTS])
        return deepest is None or self.depth <= deepest

    @property
    def is_unit_3x3(self) -> bool:
        """Whether the filters are 3x3, with a stride and a dilation of 1."""
        return all((slide.size, slide.stride, slide.dilation) == (3, 1, 1) for slide in self.slides)

    @property
    def is_3x3_in_phases(self) -> bool:
        """Whether each phase of the dilation is a convolution by 3x3 filters, with a stride and a dilation of 1."""
        return all(slide.size == 3 and has_phases(slide) for slide in self.slides)

    @property
    def has_winograd_types(self) -> bool:
        """Floats, or symmetric weights and an integer result."""
        weights = self.inputs[WEIGHTS]
        return weights.dtype.kind == "f" or (is_symmetric(weights) and self.stage.result.dtype.kind != "f")

    def _slides(self, extents: Sequence[int], size: Sequence[int]) -> tuple[Slide, ...]:
        return slides(extents, size, self.info.stride, self.info.dilation, self.info.padding)


def _weight_axes(x: TensorInfo, weights: TensorInfo, channels: int, info: ConvolutionInfo) -> ImageAxes:
    window = ", ".join(("kd", "kh", "kw")[-info._rank :])
    form = f"(out, {window}, in / groups)" if info.layout is DataLayout.NHWC else f"(out, in / groups, {window})"
    if weights.ndim != info._rank + 2:
        raise Error(f"weights must be {form}, got {weights} for an x of {x}")
    axes = ImageAxes.of("weights", weights, info.layout, info._rank)
    filters, *size, depth = axes.extents(weights.shape)
    if depth * info.groups != channels or filters % info.groups or not all(size):
        raise Error(
            f"weights must be {form}, with in = {channels} and out a multiple of groups = {info.groups}, "
            f"got {weights} for an x of {x} in {info.layout.name}"
        )
    return axes
