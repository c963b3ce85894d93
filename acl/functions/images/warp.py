"""Sampling at arbitrary points: warps, remapping and crops."""

from __future__ import annotations

from collections.abc import Sequence

from acl.core.border import BorderMode
from acl.core.types import ArrayLike, DataLayout
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.images.sampling import InterpolationPolicy
from acl.operators.images.warp import AffineWarp, CropAndResize, PerspectiveWarp, Remapping

__all__ = [
    "CropResize",
    "Remap",
    "WarpAffine",
    "WarpPerspective",
    "crop_resize",
    "remap",
    "warp_affine",
    "warp_perspective",
]


class _MatrixWarp(Function):
    def configure(
        self,
        x: TensorLike,
        out: TensorLike,
        matrix: ArrayLike,
        mode: InterpolationPolicy | str = "bilinear",
        border: BorderMode | str = "constant",
        border_value: float | Sequence[float] = 0,
        *,
        invert: bool = False,
        layout: DataLayout | str = "NHWC",
    ) -> None:
        """The shape of `out` sets the size; an empty `Tensor()` gets that of `x`."""
        sampling = {"mode": mode, "border": border, "border_value": border_value, "layout": layout}
        self._bind((x,), (out,), matrix=matrix, invert=invert, shape=FROM_OUTPUT, **sampling)


class WarpAffine(_MatrixWarp):
    """`x` through a (2, 3) matrix, as `warp_affine` computes it."""

    _operator = AffineWarp


class WarpPerspective(_MatrixWarp):
    """`x` through a (3, 3) matrix, as `warp_perspective` computes it."""

    _operator = PerspectiveWarp


class Remap(Function):
    """`x` at the points of two maps, as `remap` computes it."""

    _operator = Remapping

    def configure(
        self,
        x: TensorLike,
        map_x: TensorLike,
        map_y: TensorLike,
        out: TensorLike,
        mode: InterpolationPolicy | str = "bilinear",
        border: BorderMode | str = "constant",
        border_value: float | Sequence[float] = 0,
        *,
        layout: DataLayout | str = "NHWC",
    ) -> None:
        """The maps are inputs, so `run` reads what they hold then."""
        self._bind((x, map_x, map_y), (out,), mode=mode, border=border, border_value=border_value, layout=layout)


class CropResize(Function):
    """Boxes of a batch at one size, as `crop_resize` computes them."""

    _operator = CropAndResize

    def configure(
        self,
        x: TensorLike,
        boxes: TensorLike,
        box_indices: TensorLike,
        out: TensorLike,
        size: Sequence[int],
        mode: InterpolationPolicy | str = "bilinear",
        extrapolation_value: float | Sequence[float] = 0,
        *,
        layout: DataLayout | str = "NHWC",
    ) -> None:
        """The boxes and their indices are inputs, so `run` reads what they hold then."""
        inputs = x, boxes, box_indices
        self._bind(inputs, (out,), size=size, mode=mode, extrapolation_value=extrapolation_value, layout=layout)


def warp_affine(
    x: TensorLike,
    matrix: ArrayLike,
    size: Sequence[int] | None = None,
    mode: InterpolationPolicy | str = "bilinear",
    *,
    invert: bool = False,
    border: BorderMode | str = "constant",
    border_value: float | Sequence[float] = 0,
    layout: DataLayout | str = "NHWC",
    out: TensorLike = None,
) -> Result:
    """The output pixel at (column, row) samples `x` at `matrix @ (column, row, 1)`, under the rules of `remap`.

    `matrix` is (2, 3). With `invert` it maps the input to the output instead, as OpenCV's does by default. `size` is
    (height, width), and defaults to that of `x`.
    """
    sampling = {"mode": mode, "border": border, "border_value": border_value, "layout": layout}
    return call("warp_affine", AffineWarp, (x,), out, matrix=matrix, invert=invert, size=size, **sampling)


def warp_perspective(
    x: TensorLike,
    matrix: ArrayLike,
    size: Sequence[int] | None = None,
    mode: InterpolationPolicy | str = "bilinear",
    *,
    invert: bool = False,
    border: BorderMode | str = "constant",
    border_value: float | Sequence[float] = 0,
    layout: DataLayout | str = "NHWC",
    out: TensorLike = None,
) -> Result:
    """`warp_affine` with a (3, 3) matrix, whose last row gives the divisor of both coordinates."""
    sampling = {"mode": mode, "border": border, "border_value": border_value, "layout": layout}
    return call("warp_perspective", PerspectiveWarp, (x,), out, matrix=matrix, invert=invert, size=size, **sampling)


def remap(
    x: TensorLike,
    map_x: TensorLike,
    map_y: TensorLike,
    mode: InterpolationPolicy | str = "bilinear",
    *,
    border: BorderMode | str = "constant",
    border_value: float | Sequence[float] = 0,
    layout: DataLayout | str = "NHWC",
    out: TensorLike = None,
) -> Result:
    """Each output pixel samples `x` at column `map_x` and row `map_y`, which are float32 of the output's size.

    Pixel centres are whole numbers. `mode` is "bilinear", or "nearest", which rounds ties to even and takes any type.
    `border` is "constant", "replicate" or "reflect". The constant is the real `border_value`, or one for each channel,
    and may be NaN for floats. A NaN position is outside the image.
    """
    inputs = x, map_x, map_y
    return call("remap", Remapping, inputs, out, mode=mode, border=border, border_value=border_value, layout=layout)


def crop_resize(
    x: TensorLike,
    boxes: TensorLike,
    box_indices: TensorLike,
    size: Sequence[int],
    mode: InterpolationPolicy | str = "bilinear",
    *,
    extrapolation_value: float | Sequence[float] = 0,
    layout: DataLayout | str = "NHWC",
    out: TensorLike = None,
) -> Result:
    """A float32 image of `size`, which is (height, width), for each box of image `box_indices[i]` of the batch `x`.

    A box is (top, left, bottom, right), where 0 and 1 are the centres of the first and last pixels; a reversed box
    flips. Its corners are sampled exactly, and points outside the image get `extrapolation_value`.
    """
    options = {"size": size, "mode": mode, "extrapolation_value": extrapolation_value, "layout": layout}
    return call("crop_resize", CropAndResize, (x, boxes, box_indices), out, **options)
