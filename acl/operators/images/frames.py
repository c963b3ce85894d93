"""Colour formats, and how the arrays of a frame hold them."""

from __future__ import annotations

import enum
from collections.abc import Sequence

import numpy as np

from acl.core.errors import Error
from acl.core.records import NamedTuple
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.operators.base import require_tensor


class ColorFormat(enum.Enum):
    """How an image's levels stand for colours. A Bayer mosaic is named by its first two rows."""

    RGB = 0
    BGR = 1
    RGBA = 2
    GRAY = 3
    NV12 = 4
    NV21 = 5
    I420 = 6
    YUYV = 7
    UYVY = 8
    BGRA = 9
    YV12 = 10
    HSV = 11
    BAYER_RGGB = 12
    BAYER_BGGR = 13
    BAYER_GRBG = 14
    BAYER_GBRG = 15


def _formats(names: str) -> tuple[ColorFormat, ...]:
    return tuple(ColorFormat[name] for name in names.split())


RGB_FORMS = _formats("RGB BGR RGBA BGRA")
REVERSED = _formats("BGR BGRA")
SEMI_PLANAR = _formats("NV12 NV21")
PLANAR = SEMI_PLANAR + _formats("I420 YV12")
YUV = PLANAR + _formats("YUYV UYVY")
BAYER = _formats("BAYER_RGGB BAYER_BGGR BAYER_GRBG BAYER_GBRG")
DEEP = (*RGB_FORMS, ColorFormat.GRAY, *BAYER)  # They may have 16-bit levels.
# images/color_formats.pxd follows this order.
KERNEL_FORMATS = _formats("RGB BGR HSV RGBA BGRA GRAY NV12 NV21 I420 YUYV UYVY")

_CHANNELS = {
    **dict.fromkeys(_formats("RGB BGR HSV"), 3),
    **dict.fromkeys(_formats("RGBA BGRA"), 4),
    **dict.fromkeys(_formats("YUYV UYVY"), 2),
}


def channel_count(form: ColorFormat) -> int:
    """Leaving out the planes of chroma."""
    return _CHANNELS.get(form, 1)


def kernel_format(form: ColorFormat) -> int:
    """To a kernel, YV12 is I420 with its planes elsewhere, and a mosaic is gray."""
    alike = ColorFormat.I420 if form is ColorFormat.YV12 else ColorFormat.GRAY if form in BAYER else form
    return KERNEL_FORMATS.index(alike)


class ColorPlane(NamedTuple):
    """The struct of `images/color_planes.pxd`."""

    operand: int
    offset: int
    first_row: int
    pair_stride: int
    odd_offset: int

    @classmethod
    def of_rows(cls, operand: int, stride: int, offset: int = 0) -> ColorPlane:
        return cls(operand, offset, 0, 2 * stride, stride)


NO_PLANE = ColorPlane.of_rows(0, 0)


class ColorFrame(NamedTuple):
    """An image in a colour format. It is one array; or if it is `split`, an array for each plane of 4:2:0."""

    form: ColorFormat
    height: int
    width: int
    dtype: np.dtype
    split: bool = False

    @classmethod
    def read(cls, name: str, arrays: Sequence[object], form: ColorFormat) -> ColorFrame:
        infos = [require_tensor(name, each) for each in arrays]
        first, split = infos[0], len(infos) > 1
        for info in infos:
            if info.quantization or (info.dtype != np.uint8 and not (info.dtype == np.uint16 and form in DEEP)):
                taken = "uint8 or uint16" if form in DEEP else "uint8"
                raise Error(
                    f"{name} must be plain {taken} for {form.name.lower()}, got {info}; scale its levels to 0..255, "
                    f"and use acl.cast({name}, 'uint8'), which saturates"
                )
        if split:
            require_plane_count(name, form, len(infos))
        is_stacked = form in PLANAR and not split
        if first.ndim >= 2 and not (is_stacked and first.shape[0] % 3):
            height = first.shape[0] * 2 // 3 if is_stacked else first.shape[0]
            frame = cls(form, height, first.shape[1], first.dtype, split)
            if frame.infos() == tuple(infos):
                return frame
        shapes = ", ".join(str(info.shape) for info in infos)
        raise Error(f"{name} must have {_shapes_in_words(form, split)} for {form.name.lower()}, got {shapes}")

    def infos(self) -> tuple[TensorInfo, ...]:
        """Of the arrays that hold it."""
        return tuple(TensorInfo(shape, self.dtype) for shape in self._shapes())

    def _shapes(self) -> list[Shape]:
        form, height, width = self.form, self.height, self.width
        if form in YUV and (width % 2 or (form in PLANAR and height % 2)):
            needed = "an even height and width" if form in PLANAR else "an even width"
            raise Error(f"{form.name.lower()} needs {needed}, got a frame of ({height}, {width}) pixels")
        if form in BAYER and (height == 1 or width == 1):
            raise Error(f"a mosaic needs two rows and two columns, got a frame of ({height}, {width}) pixels")
        if self.split:
            half = height // 2, width // 2
            return [(height, width), (*half, 2)] if form in SEMI_PLANAR else [(height, width), half, half]
        if form in PLANAR:
            return [(height * 3 // 2, width)]
        return [(height, width, _CHANNELS[form]) if form in _CHANNELS else (height, width)]

    def planes(self, strides: Sequence[Strides], first_operand: int = 0) -> list[ColorPlane]:
        """Where its rows lie, for arrays of those strides. Of two planes of chroma, U comes first."""
        row, pixel = strides[0][:2]
        planes = [ColorPlane.of_rows(first_operand + index, each[0]) for index, each in enumerate(strides)]
        if self.form in SEMI_PLANAR and not self.split:
            planes.append(ColorPlane.of_rows(first_operand, row, offset=self.height * row))
        elif self.form in PLANAR and not self.split:
            for first_row in (0, self.height // 2):
                planes.append(ColorPlane(first_operand, self.height * row, first_row, row, self.width // 2 * pixel))
        return [planes[0], planes[2], planes[1]] if self.form is ColorFormat.YV12 else planes


def plane_parameters(planes: Sequence[ColorPlane]) -> list[dict[str, int]]:
    """As a kernel takes them: always three."""
    return [plane._asdict() for plane in [*planes, *[NO_PLANE] * (3 - len(planes))]]


def require_plane_count(name: str, form: ColorFormat, count: int) -> None:
    """For a frame that is given as a tuple."""
    if form not in PLANAR:
        raise Error(f"{name} must be one array for {form.name.lower()}, got {count} planes")
    if count != (2 if form in SEMI_PLANAR else 3):
        raise Error(
            f"{name} must be one array or two planes for nv12 and nv21, and one array or three planes for i420 and "
            f"yv12, got {count} planes for {form.name.lower()}"
        )


def _shapes_in_words(form: ColorFormat, split: bool) -> str:
    if split:
        chroma = "(h / 2, w / 2, 2)" if form in SEMI_PLANAR else "twice (h / 2, w / 2)"
        return f"planes of shapes (h, w) and {chroma}"
    if form in PLANAR:
        return "shape (h * 3 / 2, w), with h and w even,"
    return f"shape (h, w, {_CHANNELS[form]})" if form in _CHANNELS else "shape (h, w)"
