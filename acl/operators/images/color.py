"""Colour formats and the conversions between them."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.operators.base import Operator, is_dense, require_tensor
from acl.runtime.kernels import MicroKernel, Plan

FRACTION_BITS = 6  # As in images/yuv.pxd.
_NARROW_ROWS_BYTES = 20 * 64
_AMPLE_WIDTH = 2048


class ColorFormat(enum.Enum):
    """How an image's bytes stand for colours."""

    RGB = 0
    BGR = 1
    RGBA = 2
    GRAY = 3
    NV12 = 4
    NV21 = 5
    I420 = 6
    YUYV = 7
    UYVY = 8


class ColorMatrix(enum.Enum):
    """A standard's shares of red and blue in the luma."""

    BT601 = 0.299, 0.114
    BT709 = 0.2126, 0.0722


PLANAR = ColorFormat.NV12, ColorFormat.NV21, ColorFormat.I420
YUV = (*PLANAR, ColorFormat.YUYV, ColorFormat.UYVY)
_CHANNELS = {ColorFormat.RGB: 3, ColorFormat.BGR: 3, ColorFormat.RGBA: 4, ColorFormat.YUYV: 2, ColorFormat.UYVY: 2}


def frame_shape(form: ColorFormat, height: int, width: int) -> Shape:
    """The array that holds a frame of that size."""
    if form in YUV and (width % 2 or (form in PLANAR and height % 2)):
        needed = "an even height and width" if form in PLANAR else "an even width"
        raise Error(f"{form.name.lower()} needs {needed}, got a frame of ({height}, {width}) pixels")
    if form in PLANAR:
        return height * 3 // 2, width
    return (height, width, _CHANNELS[form]) if form in _CHANNELS else (height, width)


def frame_size(name: str, info: TensorInfo, form: ColorFormat) -> tuple[int, int]:
    """The height and width of the frame in that array."""
    if info.dtype != np.uint8 or info.quantization:
        raise Error(f"{name} must be plain uint8, got {info}; scale it to 0..255 and use {name}.astype('uint8')")
    if info.ndim >= 2:
        size = info.shape[0] * 2 // 3 if form in PLANAR else info.shape[0], info.shape[1]
        if not (form in PLANAR and info.shape[0] % 3) and info.shape == frame_shape(form, *size):
            return size
    shape = f"(h, w, {_CHANNELS[form]})" if form in _CHANNELS else "(h, w)"
    shape = "(h * 3 / 2, w), with h and w even," if form in PLANAR else shape
    raise Error(f"{name} must have shape {shape} for {form.name.lower()}, got {info.shape}")


def _spans(full_range: bool) -> tuple[int, float, float]:
    """The luma of black, and the shares of a byte that luma and chroma span."""
    return (0, 1, 1) if full_range else (16, 219 / 255, 224 / 255)


def decoding(matrix: ColorMatrix, full_range: bool) -> dict[str, int]:
    """The factors from YUV to RGB."""
    (red, blue), (black, luma, chroma) = matrix.value, _spans(full_range)
    red_v, blue_u, green = 2 * (1 - red), 2 * (1 - blue), 1 - red - blue
    terms = {"red_v": red_v, "green_u": -blue_u * blue / green, "green_v": -red_v * red / green, "blue_u": blue_u}
    fixed = {name: round(factor / chroma * 2**13) for name, factor in terms.items()}
    return fixed | {"luma": round(2**14 / luma), "black": round(black / luma * 2**FRACTION_BITS)}


def _encoding(matrix: ColorMatrix, full_range: bool) -> dict[str, Any]:
    """The factors from RGB to YUV."""
    (red, blue), (black, luma, chroma) = matrix.value, _spans(full_range)
    shares = np.array([red, 1 - red - blue, blue])
    factors = {
        "luma": shares * luma * 2**16,
        "u": ([0, 0, 1] - shares) / (2 - 2 * blue) * chroma * 2**15,
        "v": ([1, 0, 0] - shares) / (2 - 2 * red) * chroma * 2**15,
    }
    # The 1 makes up for the truncation of the three products.
    return {name: [round(each) for each in row] for name, row in factors.items()} | {"black": 256 * black + 128 + 1}


def _reordering(source: ColorFormat, target: ColorFormat) -> dict[str, bytes]:
    """The tables that turn one RGB format, or gray, into another."""
    read, written = _CHANNELS.get(source, 1), _CHANNELS.get(target, 1)
    group, place = np.divmod(np.arange(16), written)
    is_reversed = (source is ColorFormat.BGR) != (target is ColorFormat.BGR)
    tables = {
        "spreading": np.arange(4)[:, None] * read + np.arange(4),
        "reordering": group * read + (abs(2 - place) if is_reversed else place) % read,
        "compaction": 4 * group + place,
    }
    return {name: bytes((table.ravel() % 16).tolist()) for name, table in tables.items()}


class ColorConversion(Operator):
    kernels = (MicroKernel("u8_color_convert", lambda op: True, "color.convert"),)

    def __init__(
        self, x: TensorInfo, *, source: Any, target: Any, matrix: Any = "bt601", full_range: Any = False
    ) -> None:
        self.source = arguments.member("source", source, ColorFormat)
        self.target = arguments.member("target", target, ColorFormat)
        self.matrix = arguments.member("matrix", matrix, ColorMatrix)
        self.full_range = arguments.flag("full_range", full_range)
        self.height, self.width = frame_size("x", require_tensor("x", x), self.source)
        self.inputs, self.outputs = (x,), (TensorInfo(frame_shape(self.target, self.height, self.width), np.uint8),)

    def accepts(self, index: int, strides: Strides) -> bool:
        return is_dense((*self.inputs, *self.outputs)[index], strides, from_axis=1)

    def _rows_together(self, strides: Sequence[Strides]) -> int:
        """How many rows can be converted as one, so that a thin frame fills its vectors."""
        are_dense = all(map(is_dense, (*self.inputs, *self.outputs), strides))
        if not are_dense or self.source in PLANAR or self.target in PLANAR:
            return 1
        most = max(min(_AMPLE_WIDTH // self.width, self.height // 2), 1)
        return next(count for count in range(most, 0, -1) if self.height % count == 0)

    def plan(self, strides: Sequence[Strides]) -> Plan:
        together = self._rows_together(strides)
        height, width = self.height // together, self.width * together
        parameters = {
            "source": self.source.value,
            "target": self.target.value,
            "height": height,
            "width": width,
            "source_stride": strides[0][0] * together,
            "target_stride": strides[1][0] * together,
            "decoding": decoding(self.matrix, self.full_range),
            "encoding": _encoding(self.matrix, self.full_range or self.target is ColorFormat.GRAY),
            **_reordering(self.source, self.target),
        }
        return self.kernel.plan(
            parameters,
            window=[(height + 1) // 2],
            nanoseconds=height * (10 + width / 10),
            scratch_bytes=_NARROW_ROWS_BYTES,
        )
