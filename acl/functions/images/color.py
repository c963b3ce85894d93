"""Colour conversion, and the way from a camera frame to a network's input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from acl.core.quantization import QuantizationInfo
from acl.core.types import DataLayout
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.images.color import ColorConversion, ColorFormat, ColorMatrix
from acl.operators.images.preprocess import Preprocessing

__all__ = ["ColorConvert", "ColorFormat", "ColorMatrix", "Preprocess", "convert_color", "preprocess"]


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
        """An array doesn't know its format, so both are named."""
        self._bind((x,), (out,), source=source, target=target, matrix=matrix, full_range=full_range)


class Preprocess(Function):
    """A network's input from a frame, as `preprocess` computes it."""

    _operator = Preprocessing

    def configure(
        self,
        image: TensorLike,
        out: TensorLike,
        size: Sequence[int] | None = None,
        *,
        mean: float | Sequence[float],
        std: float | Sequence[float],
        source: ColorFormat | str = "rgb",
        layout: DataLayout | str = "NHWC",
        dtype: Any = None,
        matrix: ColorMatrix | str = "bt601",
        full_range: bool = False,
    ) -> None:
        """`out` sets the size, type and quantization. An empty `Tensor()` needs `size`, and is float32 by default."""
        self._bind(
            (image,),
            (out,),
            size=size,
            shape=FROM_OUTPUT,
            mean=mean,
            std=std,
            source=source,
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
    """A uint8 frame in another format, within 1.5 levels of exact.

    "rgb" and "bgr" are (h, w, 3), "rgba" (h, w, 4) and "gray" (h, w). "nv12", "nv21" and "i420" are (h * 3 / 2, w), and
    "yuyv" and "uyvy" (h, w, 2). `matrix` is "bt601" or "bt709". YUV is in the video range unless `full_range`; gray is
    always full range. Chroma is replicated up and averaged down, and a new alpha is 255.
    """
    return call(
        "convert_color", ColorConversion, (x,), out, source=source, target=target, matrix=matrix, full_range=full_range
    )


def preprocess(
    image: TensorLike,
    size: Sequence[int],
    *,
    mean: float | Sequence[float],
    std: float | Sequence[float],
    source: ColorFormat | str = "rgb",
    layout: DataLayout | str = "NHWC",
    dtype: Any = "float32",
    matrix: ColorMatrix | str = "bt601",
    full_range: bool = False,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """A batch of one RGB image, `(v / 255 - mean) / std`, resized bilinearly to `size`, which is (height, width).

    `image` is in any format of `convert_color`. One pass reads only the pixels that it needs, and `v` is within 0.1 of
    a level of exact. `dtype` is float32, float16, or 8-bit or 16-bit codes in `quantization`.
    """
    return call(
        "preprocess",
        Preprocessing,
        (image,),
        out,
        size=size,
        mean=mean,
        std=std,
        source=source,
        layout=layout,
        dtype=dtype,
        matrix=matrix,
        full_range=full_range,
        quantization=quantization,
    )
