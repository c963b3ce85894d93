"""Gaussian and Laplacian pyramids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from acl.core import arguments
from acl.core.errors import errors_named
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import Function
from acl.functions.filters.smoothing import Border, Layout
from acl.operators.filters.laplacian import LaplacianAnalysis, LaplacianSynthesis
from acl.operators.filters.pyramid import Pyramid
from acl.operators.images.sampling import InterpolationPolicy

__all__ = [
    "GaussianPyramid",
    "GaussianPyramidHalf",
    "GaussianPyramidOrb",
    "LaplacianPyramid",
    "LaplacianReconstruct",
    "gaussian_pyramid",
    "laplacian_pyramid",
    "laplacian_reconstruct",
]


def _listed(caller: str, levels: Sequence[TensorLike]) -> tuple[TensorLike, ...]:
    if not isinstance(levels, (list, tuple)):
        with errors_named(caller):
            raise arguments.refusal("levels", levels, "a list of tensors")
    return tuple(levels)


class GaussianPyramid(Function):
    """An image at ever smaller sizes, as `gaussian_pyramid` computes them."""

    _operator = Pyramid
    _scale: ClassVar[str] = "half"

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
        outputs = _listed(type(self).__name__, levels)
        edge = {"border": border, "border_value": border_value, "layout": layout}
        self._bind((x,), outputs, levels=len(outputs), scale=self._scale, **edge)


class GaussianPyramidHalf(GaussianPyramid):
    """ACL's name for `GaussianPyramid`, whose levels halve."""


class GaussianPyramidOrb(GaussianPyramid):
    """`GaussianPyramid` with four levels to each halving."""

    _scale = "orb"


class LaplacianPyramid(Function):
    """An image's detail at ever smaller sizes, as `laplacian_pyramid` computes it."""

    _operator = LaplacianAnalysis

    def configure(
        self,
        x: TensorLike,
        levels: Sequence[TensorLike],
        low: TensorLike,
        border: Border = "replicate",
        border_value: float = 0,
        *,
        mode: InterpolationPolicy | str = "nearest",
        layout: Layout = "NHWC",
    ) -> None:
        """`levels` lists the outputs, largest first. `low` gets what they leave, at the size of the last."""
        details = _listed(type(self).__name__, levels)
        edge = {"border": border, "border_value": border_value, "layout": layout}
        self._bind((x,), (*details, low), levels=len(details), mode=mode, **edge)


class LaplacianReconstruct(Function):
    """The image of a Laplacian pyramid, as `laplacian_reconstruct` computes it."""

    _operator = LaplacianSynthesis

    def configure(
        self,
        levels: Sequence[TensorLike],
        low: TensorLike,
        out: TensorLike,
        *,
        mode: InterpolationPolicy | str = "nearest",
        layout: Layout = "NHWC",
    ) -> None:
        """`levels` and `low` are the outputs of `LaplacianPyramid`. No border matters."""
        self._bind((*_listed(type(self).__name__, levels), low), (out,), mode=mode, layout=layout)


def gaussian_pyramid(
    x: TensorLike,
    levels: int,
    *,
    scale: str = "half",
    border: Border = "replicate",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """A tuple of `levels` images, of which the first is a copy of `x`.

    Each of the others is the even rows and columns of `gaussian_blur(previous, 5)`, so odd sizes round up. With
    `scale="orb"` it is the nearest pixels of that blur at 0.84 of the size, so that every fourth level halves.
    """
    return call(
        "gaussian_pyramid",
        Pyramid,
        (x,),
        out,
        levels=levels,
        scale=scale,
        border=border,
        border_value=border_value,
        layout=layout,
    )


def laplacian_pyramid(
    x: TensorLike,
    levels: int,
    *,
    mode: InterpolationPolicy | str = "nearest",
    border: Border = "replicate",
    border_value: float = 0,
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """A tuple of `levels` images of detail, and then the low image, which is the blur of the last Gaussian level.

    A level of detail is that of `gaussian_pyramid` less the next one, enlarged by `mode`: "nearest" or "bilinear". The
    last is less the low image. uint8 gives int16, and uint16 gives int32.
    """
    edge = {"border": border, "border_value": border_value, "layout": layout}
    return call("laplacian_pyramid", LaplacianAnalysis, (x,), out, levels=levels, mode=mode, **edge)


def laplacian_reconstruct(
    levels: Sequence[TensorLike],
    *,
    mode: InterpolationPolicy | str = "nearest",
    layout: Layout = "NHWC",
    out: TensorLike = None,
) -> Result:
    """The image that `laplacian_pyramid` made `levels` from with that `mode`. Integers come back exactly."""
    inputs = _listed("laplacian_reconstruct", levels)
    return call("laplacian_reconstruct", LaplacianSynthesis, inputs, out, mode=mode, layout=layout)
