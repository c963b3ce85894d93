"""Colour conversion, and the way from a camera frame to a network's input."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core.data_type import DataType
from acl.core.errors import errors_named
from acl.core.quantization import QuantizationInfo
from acl.core.types import DataLayout, DTypeLike
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.images.base import image_size
from acl.operators.images.color import ColorConversion, ColorMatrix
from acl.operators.images.frames import ColorFormat
from acl.operators.images.placement import frame_matrix, place
from acl.operators.images.preprocess import Preprocessing

__all__ = [
    "ColorConvert",
    "ColorFormat",
    "ColorMatrix",
    "Preprocess",
    "convert_color",
    "preprocess",
    "preprocess_matrix",
]

PerChannel = float | Sequence[float]


def _planes(frame: TensorLike) -> tuple[TensorLike, ...]:
    """The arrays of a frame. A list of an image's rows is one array."""
    if isinstance(frame, (tuple, list)) and len(frame) in (2, 3) and getattr(frame[0], "ndim", 0) >= 2:
        return tuple(frame)
    return (frame,)


class ColorConvert(Function):
    """`out = x` in another colour format, as `convert_color` computes it."""

    _operator = ColorConversion

    def configure(
        self,
        x: TensorLike,
        out: TensorLike,
        source: ColorFormat | str,
        target: ColorFormat | str,
        *,
        matrix: ColorMatrix | str = "bt601",
        full_range: bool = False,
    ) -> None:
        """An array doesn't know its format, so both are named. `run` takes the planes of a tuple one by one."""
        outputs = tuple(out) if isinstance(out, (tuple, list)) else (out,)
        standard = {"matrix": matrix, "full_range": full_range}
        self._bind(_planes(x), outputs, source=source, target=target, planes=len(outputs), **standard)


class Preprocess(Function):
    """A network's input from a frame, as `preprocess` computes it."""

    _operator = Preprocessing

    def configure(
        self,
        image: TensorLike,
        out: TensorLike,
        size: Sequence[int] | None = None,
        *,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
        source: ColorFormat | str = "rgb",
        target: ColorFormat | str = "rgb",
        crop: Sequence[float] | None = None,
        fit: str = "stretch",
        pad_value: PerChannel = 0,
        layout: DataLayout | str = "NHWC",
        dtype: DTypeLike | DataType | None = None,
        matrix: ColorMatrix | str = "bt601",
        full_range: bool = False,
    ) -> None:
        """`out` sets the size, type and quantization. An empty `Tensor()` needs `size`, and is float32 by default."""
        self._bind(
            _planes(image),
            (out,),
            size=size,
            shape=FROM_OUTPUT,
            mean=mean,
            std=std,
            source=source,
            target=target,
            crop=crop,
            fit=fit,
            pad_value=pad_value,
            layout=layout,
            dtype=FROM_OUTPUT if dtype is None else dtype,
            matrix=matrix,
            full_range=full_range,
            quantization=FROM_OUTPUT,
        )


def convert_color(
    x: TensorLike,
    source: ColorFormat | str,
    target: ColorFormat | str,
    *,
    matrix: ColorMatrix | str = "bt601",
    full_range: bool = False,
    out: TensorLike = None,
) -> Result:
    """A frame in another format, within 1.5 levels of exact.

    "rgb", "bgr" and "hsv" are (h, w, 3), "rgba" and "bgra" (h, w, 4), and "yuyv" and "uyvy" (h, w, 2). "gray" and the
    sources "bayer_rggb", "bayer_bggr", "bayer_grbg" and "bayer_gbrg" are (h, w). "nv12", "nv21", "i420" and "yv12" are
    (h * 3 / 2, w), or a tuple of their planes. Levels are uint8; those of RGB forms, gray and mosaics may be uint16.

    `matrix` is "bt601" or "bt709". YUV is in the video range unless `full_range`; gray is always full range. Chroma is
    replicated up and averaged down, and a new alpha is opaque. HSV is OpenCV's, with a hue below 180.
    """
    return call(
        "convert_color",
        ColorConversion,
        _planes(x),
        out,
        source=source,
        target=target,
        matrix=matrix,
        full_range=full_range,
        planes=len(out) if isinstance(out, (tuple, list)) else 1,
    )


def preprocess(
    image: TensorLike,
    size: Sequence[int],
    *,
    mean: PerChannel | None = None,
    std: PerChannel | None = None,
    source: ColorFormat | str = "rgb",
    target: ColorFormat | str = "rgb",
    crop: Sequence[float] | None = None,
    fit: str = "stretch",
    pad_value: PerChannel = 0,
    layout: DataLayout | str = "NHWC",
    dtype: DTypeLike | DataType = "float32",
    matrix: ColorMatrix | str = "bt601",
    full_range: bool = False,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """A batch of one image, `(v / 255 - mean) / std`, resized bilinearly to `size`, which is (height, width).

    `image` is uint8, in any format of `convert_color`. `target` is "rgb", "bgr" or "gray"; `mean`, `std` and
    `pad_value` are in its order. `crop` is the box (x1, y1, x2, y2) to show. `fit="letterbox"` keeps its proportions,
    and centres it on the level `pad_value`. `v` is within 0.1 of a level of exact.

    `dtype` is float32, float16, 8-bit or 16-bit codes in `quantization`, or plain uint8, which is `v` itself.
    """
    return call(
        "preprocess",
        Preprocessing,
        _planes(image),
        out,
        size=size,
        mean=mean,
        std=std,
        source=source,
        target=target,
        crop=crop,
        fit=fit,
        pad_value=pad_value,
        layout=layout,
        dtype=dtype,
        matrix=matrix,
        full_range=full_range,
        quantization=quantization,
    )


def preprocess_matrix(
    frame_size: Sequence[int], size: Sequence[int], *, crop: Sequence[float] | None = None, fit: str = "stretch"
) -> np.ndarray:
    """The (2, 3) matrix from a point of what `preprocess` makes to the frame's: `matrix @ (x, y, 1)`.

    Both sizes are (height, width). Pixel centres are whole numbers, as in `warp_affine`.
    """
    with errors_named("preprocess_matrix"):
        return frame_matrix(*place(image_size(frame_size, "frame_size"), image_size(size), crop, fit))
