"""Blurs, medians and morphology."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from acl.core import arguments
from acl.core.border import BorderMode
from acl.core.types import DataLayout
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import Function
from acl.operators.filters import blur, pyramid, rank

__all__ = [
    "Box3x3",
    "BoxBlur",
    "Dilate",
    "Erode",
    "Gaussian3x3",
    "Gaussian5x5",
    "GaussianBlur",
    "GaussianPyramid",
    "GaussianPyramidHalf",
    "Median3x3",
    "MedianBlur",
    "box_blur",
    "dilate",
    "erode",
    "gaussian_blur",
    "gaussian_pyramid",
    "median_blur",
]

Size = int | Sequence[int]
Border = BorderMode | str
Layout = DataLayout | str


class _AnySize(Function):
    def configure(
        self,
        x: TensorLike,
        out: TensorLike,
        border: Border = "replicate",
        border_value: float = 0,
        *,
        size: Size = 3,
        layout: Layout = "NHWC",
    ) -> None:
        """`size` is odd, and is an int or (height, width)."""
        self._bind((x,), (out,), size=size, border=border, border_value=border_value, layout=layout)


class _OneSize(Function):
    _size: ClassVar[int] = 3

    def configure(
        self,
        x: TensorLike,
        out: TensorLike,
        border: Border = "replicate",
        border_value: float = 0,
        *,
        layout: Layout = "NHWC",
    ) -> None:
        """`out` has the shape and type of `x`."""
        self._bind((x,), (out,), size=self._size, border=border, border_value=border_value, layout=layout)


class BoxBlur(_AnySize):
    """The mean of each window, as `box_blur` computes it."""

    _operator = blur.BoxBlur


class Box3x3(_OneSize):
    """`BoxBlur` of size 3."""

    _operator = blur.BoxBlur


class GaussianBlur(Function):
    """A Gaussian blur, as `gaussian_blur` computes it."""

    _operator = blur.GaussianBlur

    def configure(
        self,
        x: TensorLike,
        out: TensorLike,
        border: Border = "replicate",
        border_value: float = 0,
        *,
        size: Size | None = None,
        sigma: float | Sequence[float] | None = None,
        layout: Layout = "NHWC",
    ) -> None:
        """It takes `size`, `sigma` or both."""
        self._bind((x,), (out,), size=size, sigma=sigma, border=border, border_value=border_value, layout=layout)


class Gaussian3x3(_OneSize):
    """`GaussianBlur` with the weights (1, 2, 1) / 4."""

    _operator = blur.GaussianBlur


class Gaussian5x5(_OneSize):
    """`GaussianBlur` with the weights (1, 4, 6, 4, 1) / 16."""

    _operator = blur.GaussianBlur
    _size = 5


class MedianBlur(_AnySize):
    """The median of each window, as `median_blur` computes it."""

    _operator = rank.Median


class Median3x3(_OneSize):
    """`MedianBlur` of size 3."""

    _operator = rank.Median


class Erode(_AnySize):
    """The minimum of each window, as `erode` computes it."""

    _operator = rank.Erosion


class Dilate(_AnySize):
    """The maximum of each window, as `dilate` computes it."""

    _operator = rank.Dilation


class GaussianPyramid(Function):
    """An image at ever smaller sizes, as `gaussian_pyramid` computes them."""

    _operator = pyramid.Pyramid

    def configure(
        self,
        x: TensorLike,
        levels: Sequence[TensorLike],
        border: Border = "replicate",
        border_value: float = 0,
        *,
        layout: Layout = "NHWC",
    ) -> None:
        """`levels` lists the outputs, largest first."""
        if not isinstance(levels, (list, tuple)):
            with self._errors_named():
                raise arguments.refusal("levels", levels, "a list of tensors")
        self._bind((x,), tuple(levels), levels=len(levels), border=border, border_value=border_value, layout=layout)


class GaussianPyramidHalf(GaussianPyramid):
    """ACL's name for `GaussianPyramid`, whose levels halve."""


def box_blur(
    x: TensorLike,
    size: Size,
    *,
    border: Border = "replicate",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """The mean of each window of a uint8 or float32 image. uint8 results are exact, and round to nearest.

    `size` is odd, and is an int or (height, width). Beyond the edge, `border` is "replicate", "reflect" (as `np.pad`)
    or "constant", which is `border_value`. Each channel is filtered by itself.
    """
    return call("box_blur", blur.BoxBlur, (x,), out, size=size, border=border, border_value=border_value, layout=layout)


def gaussian_blur(
    x: TensorLike,
    size: Size | None = None,
    *,
    sigma: float | Sequence[float] | None = None,
    border: Border = "replicate",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """A Gaussian blur, with the arguments of `box_blur`.

    The weights are binomial unless `sigma` is given, as a number or (vertical, horizontal). Without a `size` the window
    reaches 3 sigma each way for uint8, and 4 for float32. uint8 results are exact for binomial weights up to size 13,
    with halves rounded up, and otherwise within 1 level.
    """
    return call(
        "gaussian_blur",
        blur.GaussianBlur,
        (x,),
        out,
        size=size,
        sigma=sigma,
        border=border,
        border_value=border_value,
        layout=layout,
    )


def median_blur(
    x: TensorLike,
    size: Size,
    *,
    border: Border = "replicate",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """The median of each window, with the arguments of `box_blur` and sizes up to 255.

    NaN propagates. A boolean mask gives the majority.
    """
    return call(
        "median_blur", rank.Median, (x,), out, size=size, border=border, border_value=border_value, layout=layout
    )


def erode(
    x: TensorLike,
    size: Size,
    *,
    border: Border = "replicate",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """The minimum of each window, with the arguments of `box_blur`. It also takes a boolean mask. NaN propagates."""
    return call("erode", rank.Erosion, (x,), out, size=size, border=border, border_value=border_value, layout=layout)


def dilate(
    x: TensorLike,
    size: Size,
    *,
    border: Border = "replicate",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """The maximum of each window, with the arguments of `box_blur`. It also takes a boolean mask. NaN propagates."""
    return call("dilate", rank.Dilation, (x,), out, size=size, border=border, border_value=border_value, layout=layout)


def gaussian_pyramid(
    x: TensorLike,
    levels: int,
    *,
    border: Border = "replicate",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """A tuple of `levels` images, of which the first is a copy of `x`.

    Each of the others is the even rows and columns of `gaussian_blur(previous, 5)`, so odd sizes round up.
    """
    return call(
        "gaussian_pyramid",
        pyramid.Pyramid,
        (x,),
        out,
        levels=levels,
        border=border,
        border_value=border_value,
        layout=layout,
    )
