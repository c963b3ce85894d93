"""Gradients, edges, and filtering by any matrix."""

from __future__ import annotations

from typing import ClassVar

from acl.core.data_type import DataType
from acl.core.types import ArrayLike, DTypeLike
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.functions.filters.smoothing import Border, Layout
from acl.operators.base import Operator
from acl.operators.filters.canny import Canny
from acl.operators.filters.correlation import Correlation
from acl.operators.filters.gradient import ScharrGradient, SobelGradient

__all__ = [
    "CannyEdge",
    "Convolution3x3",
    "Convolution5x5",
    "Convolution7x7",
    "Convolution9x9",
    "ConvolutionRectangle",
    "Derivative",
    "Scharr3x3",
    "Sobel",
    "Sobel3x3",
    "Sobel5x5",
    "Sobel7x7",
    "canny_edge",
    "correlate",
    "scharr",
    "sobel",
]


class _Gradient(Function):
    _operator: ClassVar[type[Operator]] = SobelGradient

    def _bind_wanted(self, x: TensorLike, dx: TensorLike, dy: TensorLike, **options: object) -> None:
        wanted = {axis: out for axis, out in (("x", dx), ("y", dy)) if out is not None} or {"x": dx, "y": dy}
        self._bind((x,), tuple(wanted.values()), wanted="".join(wanted), **options)


class Sobel(_Gradient):
    """The horizontal and vertical gradients, as `sobel` computes them."""

    def configure(
        self,
        x: TensorLike,
        dx: TensorLike,
        dy: TensorLike,
        border: Border = "replicate",
        border_value: float = 0,
        *,
        size: int = 3,
        layout: Layout = "NHWC",
    ) -> None:
        """One of `dx` and `dy` may be None."""
        self._bind_wanted(x, dx, dy, size=size, border=border, border_value=border_value, layout=layout)


class _FixedGradient(_Gradient):
    _options: ClassVar[dict[str, int]] = {}

    def configure(
        self,
        x: TensorLike,
        dx: TensorLike,
        dy: TensorLike,
        border: Border = "replicate",
        border_value: float = 0,
        *,
        layout: Layout = "NHWC",
    ) -> None:
        """One of `dx` and `dy` may be None."""
        self._bind_wanted(x, dx, dy, border=border, border_value=border_value, layout=layout, **self._options)


class Sobel3x3(_FixedGradient):
    """`Sobel` of size 3."""

    _options: ClassVar = {"size": 3}


class Sobel5x5(_FixedGradient):
    """`Sobel` of size 5."""

    _options: ClassVar = {"size": 5}


class Sobel7x7(_FixedGradient):
    """`Sobel` of size 7."""

    _options: ClassVar = {"size": 7}


class Derivative(_FixedGradient):
    """`Sobel` of size 1: the difference of a pixel's two neighbours."""

    _options: ClassVar = {"size": 1}


class Scharr3x3(_FixedGradient):
    """The horizontal and vertical gradients, as `scharr` computes them."""

    _operator = ScharrGradient


class ConvolutionRectangle(Function):
    """`x` filtered by a matrix, as `correlate` computes it."""

    _operator = Correlation
    _size: ClassVar[int | None] = None

    def configure(
        self,
        x: TensorLike,
        out: TensorLike,
        matrix: ArrayLike,
        scale: float = 0,
        border: Border = "replicate",
        border_value: float = 0,
        *,
        layout: Layout = "NHWC",
    ) -> None:
        """The type of `out` is the result's. As in ACL, the default `scale` of 0 means the sum of the matrix."""
        edge = {"border": border, "border_value": border_value}
        self._bind((x,), (out,), matrix=matrix, size=self._size, scale=scale, dtype=FROM_OUTPUT, layout=layout, **edge)


class Convolution3x3(ConvolutionRectangle):
    """`ConvolutionRectangle` for a 3 by 3 matrix, which may be flat."""

    _size = 3


class Convolution5x5(ConvolutionRectangle):
    """`ConvolutionRectangle` for a 5 by 5 matrix, which may be flat."""

    _size = 5


class Convolution7x7(ConvolutionRectangle):
    """`ConvolutionRectangle` for a 7 by 7 matrix, which may be flat."""

    _size = 7


class Convolution9x9(ConvolutionRectangle):
    """`ConvolutionRectangle` for a 9 by 9 matrix, which may be flat."""

    _size = 9


class CannyEdge(Function):
    """A map of edges, as `canny_edge` computes it."""

    _operator = Canny

    def configure(
        self,
        x: TensorLike,
        out: TensorLike,
        upper: float,
        lower: float,
        size: int = 3,
        norm: str | int = "l1",
        border: Border = "replicate",
        border_value: float = 0,
        *,
        layout: Layout = "NHWC",
    ) -> None:
        """As in ACL, the upper threshold comes first."""
        edge = {"border": border, "border_value": border_value}
        self._bind((x,), (out,), lower=lower, upper=upper, size=size, norm=norm, layout=layout, **edge)


def sobel(
    x: TensorLike,
    size: int = 3,
    *,
    border: Border = "replicate",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """`(dx, dy)` of a uint8, uint16 or float32 image, unscaled, by OpenCV's kernels.

    uint8 gives int16, or int32 from size 7; uint16 gives int32. `size` is odd: up to 13, 9 and 31 for the three types.
    Size 1 is the difference of the two neighbours, with no smoothing. Borders are those of `box_blur`.
    """
    return call("sobel", SobelGradient, (x,), out, size=size, border=border, border_value=border_value, layout=layout)


def scharr(
    x: TensorLike,
    *,
    border: Border = "replicate",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """`(dx, dy)` as `sobel` gives them, smoothed by (3, 10, 3), which favours no direction."""
    return call("scharr", ScharrGradient, (x,), out, border=border, border_value=border_value, layout=layout)


def correlate(
    x: TensorLike,
    matrix: ArrayLike,
    *,
    scale: float = 1,
    dtype: DTypeLike | DataType | None = None,
    border: Border = "replicate",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """The sum of each window times `matrix`, which isn't flipped, divided by `scale`. Windows are those of `box_blur`.

    A `scale` of 0 means the sum of the matrix, or 1 if that is 0. The result has the type of `x`, or the `dtype`
    float32, or for uint8 int16. Integer results round to nearest and saturate. Those of uint8 are exact, with ties away
    from zero, if the weights are int16 values, the scale is whole and the sums fit int32. Other sums have the
    accuracy of float32.
    """
    return call(
        "correlate",
        Correlation,
        (x,),
        out,
        matrix=matrix,
        scale=scale,
        dtype=dtype,
        border=border,
        border_value=border_value,
        layout=layout,
    )


def canny_edge(
    x: TensorLike,
    lower: float,
    upper: float,
    size: int = 3,
    *,
    norm: str | int = "l1",
    border: Border = "replicate",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """255 on the edges of a uint8 image and 0 elsewhere, for each channel by itself. Blur a noisy image first.

    An edge starts where the magnitude of `sobel(x, size)` peaks above `upper`, and goes on through peaks above `lower`.
    `size` is 3, 5 or 7, and `norm` is "l1" or "l2". The result for one channel is OpenCV's.
    """
    return call(
        "canny_edge",
        Canny,
        (x,),
        out,
        lower=lower,
        upper=upper,
        size=size,
        norm=norm,
        border=border,
        border_value=border_value,
        layout=layout,
    )
