"""Blurs, medians and morphology."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from acl.core.border import BorderMode
from acl.core.types import ArrayLike, DataLayout
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import Function
from acl.operators.filters import blur, rank

__all__ = [
    "Box3x3",
    "BoxBlur",
    "Dilate",
    "Erode",
    "Gaussian3x3",
    "Gaussian5x5",
    "GaussianBlur",
    "Median3x3",
    "MedianBlur",
    "NonLinearFilter",
    "NonMaximaSuppression3x3",
    "box_blur",
    "dilate",
    "erode",
    "gaussian_blur",
    "local_maxima",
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
        size: Size | ArrayLike = 3,
        layout: Layout = "NHWC",
    ) -> None:
        """`size` is that of the one-shot call."""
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


class NonLinearFilter(Function):
    """The least, the greatest or the median under a mask, as `erode`, `dilate` and `median_blur` compute them."""

    _operator = rank.MaskedRank

    def configure(
        self,
        x: TensorLike,
        out: TensorLike,
        function: str,
        mask_size: int,
        pattern: str = "box",
        mask: ArrayLike | None = None,
        border: Border = "replicate",
        border_value: float = 0,
        *,
        layout: Layout = "NHWC",
    ) -> None:
        """`function` is "min", "max" or "median". `pattern` is "box", "cross", "disk", or "other" for `mask`.

        `mask` is square, of side `mask_size`, and may be flat. Any of it that isn't zero is set.
        """
        edge = {"border": border, "border_value": border_value, "layout": layout}
        self._bind((x,), (out,), function=function, side=mask_size, pattern=pattern, mask=mask, **edge)


class NonMaximaSuppression3x3(Function):
    """The pixels that top their neighbours, as `local_maxima` keeps them."""

    _operator = rank.PeakKeeping

    def configure(
        self,
        x: TensorLike,
        out: TensorLike,
        border: Border = "constant",
        border_value: float = 0,
        *,
        layout: Layout = "NHWC",
    ) -> None:
        """`out` has the shape and type of `x`."""
        self._bind((x,), (out,), border=border, border_value=border_value, layout=layout)


def box_blur(
    x: TensorLike,
    size: Size,
    *,
    border: Border = "replicate",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """The mean of each window of a uint8, uint16 or float32 image. Integer results are exact, and round to nearest.

    `size` is an int or (height, width); a window starts `size // 2` before its pixel. Beyond the edge, `border` is
    "replicate", "reflect" (as `np.pad`) or "constant", which is `border_value`. Each channel is filtered by itself.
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
    """A Gaussian blur, with the arguments of `box_blur` and an odd `size`.

    The weights are binomial unless `sigma` is given, as a number or (vertical, horizontal). Without a `size` the window
    reaches 3 sigma each way for uint8, and otherwise 4. Integer results are exact for binomial weights up to size 13
    (uint16: 9), with halves rounded up, and otherwise within 1 level.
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
    size: Size | ArrayLike,
    *,
    border: Border = "replicate",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """The median of each window, with the arguments of `erode` and odd sizes up to 255.

    NaN propagates. A boolean mask gives the majority. An element of an even number of pixels gives the upper median.
    """
    return call(
        "median_blur", rank.Median, (x,), out, size=size, border=border, border_value=border_value, layout=layout
    )


def erode(
    x: TensorLike,
    size: Size | ArrayLike,
    *,
    border: Border = "replicate",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """The minimum of each window, with the arguments of `box_blur`. It also takes a boolean mask. NaN propagates.

    A 2-D array in place of `size` is a structuring element: the window has only the pixels where that isn't zero.
    """
    return call("erode", rank.Erosion, (x,), out, size=size, border=border, border_value=border_value, layout=layout)


def dilate(
    x: TensorLike,
    size: Size | ArrayLike,
    *,
    border: Border = "replicate",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """The maximum of each window, with the arguments of `erode`. As in OpenCV, an element isn't mirrored."""
    return call("dilate", rank.Dilation, (x,), out, size=size, border=border, border_value=border_value, layout=layout)


def local_maxima(
    x: TensorLike,
    *,
    border: Border = "constant",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """`x` where a pixel tops its eight neighbours, and 0 elsewhere. Of equal ones, the last in reading order counts."""
    return call("local_maxima", rank.PeakKeeping, (x,), out, border=border, border_value=border_value, layout=layout)
