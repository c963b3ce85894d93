"""A frame's pixels in any colour format, as int32 levels. The arithmetic repeats that of `_kernels/images/`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.memory import Index, Memory, dot
from acl.cl._kernels.numbers import as_type, times_q15
from acl.operators.images.color import FRACTION_BITS, ColorMatrix, decoding
from acl.operators.images.frames import BAYER, PLANAR, REVERSED, SEMI_PLANAR, YUV, ColorFormat, ColorFrame

Color = list[Tile]  # Red, green and blue.

_U, _V = range(2)


def as_level(fixed: Tile) -> Tile:
    """From a number with FRACTION_BITS."""
    return ckw.clamp((fixed + (1 << FRACTION_BITS - 1)) >> FRACTION_BITS, 0, 255)


class Level:
    """Where one level of a pixel lies."""

    def __init__(self, memory: Memory, *position: Index) -> None:
        self._memory, self._offset = memory, dot(position, memory.layout.strides)

    def load(self) -> Tile:
        return self._memory.load(self._offset).cast(DataType.INT32)

    def store(self, level: Tile) -> None:
        self._memory.store(self._offset, level.cast(self._memory.type))


class Frame:
    def __init__(self, builder: Builder, frame: ColorFrame, numbers: Sequence[int | None]) -> None:
        self._builder, self._frame, self.form = builder, frame, frame.form
        self._arrays = builder.tensors(numbers)

    def channel(self, y: Tile, x: Tile, index: int) -> Level:
        """Of an RGB form, as if it were RGBA; or of HSV."""
        return Level(self._arrays[0], y, x, 2 - index if self.form in REVERSED and index < 3 else index)

    def luma(self, y: Tile, x: Tile) -> Level:
        """Or the level of a gray image or a mosaic."""
        if self.form in YUV and self.form not in PLANAR:
            return Level(self._arrays[0], y, x, int(self.form is ColorFormat.UYVY))
        return Level(self._arrays[0], y, x)

    def chroma(self, y: Tile, x: Tile) -> list[Level]:
        """U and V, which the pixel shares with its neighbours."""
        frame, first = self._frame, self._arrays[0]
        order = (_V, _U) if self.form in (ColorFormat.NV21, ColorFormat.YV12) else (_U, _V)
        if self.form not in PLANAR:
            return [Level(first, y, (x & -2) + each, int(self.form is ColorFormat.YUYV)) for each in order]
        if self.form in SEMI_PLANAR and frame.split:
            return [Level(self._arrays[1], y >> 1, x >> 1, each) for each in order]
        if self.form in SEMI_PLANAR:
            return [Level(first, (y >> 1) + frame.height, (x & -2) + each) for each in order]
        if frame.split:
            return [Level(self._arrays[1 + each], y >> 1, x >> 1) for each in order]
        rows = [(y >> 1) + each * (frame.height // 2) for each in order]  # They lie two to a row of the array.
        return [Level(first, (row >> 1) + frame.height, (row & 1) * (frame.width // 2) + (x >> 1)) for row in rows]

    def decoded(self, y: Tile, x: Tile, matrix: ColorMatrix, full_range: bool, *, is_gray: bool = False) -> Color:
        """Of YUV: unclamped, with FRACTION_BITS. Gray is one number."""
        factors = {name: self._builder.scalar(name, np.int32(k)) for name, k in decoding(matrix, full_range).items()}
        gray = (self.luma(y, x).load() * factors["luma"] >> 8) - factors["black"]
        if is_gray:
            return [gray]
        u, v = ((level.load() - 128) * 256 for level in self.chroma(y, x))
        return [
            gray + times_q15(v, factors["red_v"]),
            gray + times_q15(u, factors["green_u"]) + times_q15(v, factors["green_v"]),
            gray + times_q15(u, factors["blue_u"]),
        ]

    def color(self, y: Tile, x: Tile) -> Color:
        """Of anything but YUV."""
        if self.form in BAYER:
            return self._demosaiced(y, x)
        if self.form is ColorFormat.GRAY:
            return [self.luma(y, x).load()] * 3
        levels = [self.channel(y, x, index).load() for index in range(3)]
        return _from_hsv(*levels) if self.form is ColorFormat.HSV else levels

    def _demosaiced(self, y: Tile, x: Tile) -> Color:
        """Reflecting about the edge pixel keeps the mosaic's pattern."""
        rows, columns = (
            [ckw.where(at == 0, at + 1, at - 1), at, ckw.where(at == extent - 1, at - 1, at + 1)]
            for at, extent in ((y, self._frame.height), (x, self._frame.width))
        )
        (a, up, b), (left, centre, right), (c, down, d) = ([self.luma(i, j).load() for j in columns] for i in rows)
        red_row, red_column = (
            self._builder.scalar(name, self._builder.index_dtype.type(place))
            for name, place in zip(("red row", "red column"), divmod(self.form.name[-4:].index("R"), 2), strict=True)
        )
        has_red = (y & 1) == red_row
        is_green = has_red ^ ((x & 1) == red_column)
        green = ckw.where(is_green, centre, (left + right + up + down + 2) >> 2)
        of_this_row = ckw.where(is_green, (left + right + 1) >> 1, centre)
        of_other_rows = ckw.where(is_green, (up + down + 1) >> 1, (a + b + c + d + 2) >> 2)
        return [ckw.where(has_red, of_this_row, of_other_rows), green, ckw.where(has_red, of_other_rows, of_this_row)]


def _from_hsv(hue: Tile, saturation: Tile, value: Tile) -> Color:
    hue = ckw.where(hue >= 180, hue - 180, hue)
    chroma = (saturation * value).cast(DataType.UINT32)

    def channel(own_hue: int) -> Tile:
        distance = ckw.maximum(hue - own_hue, own_hue - hue)
        thirtieths = ckw.clamp(ckw.minimum(distance, 180 - distance) - 30, 0, 30)
        faded = chroma * (thirtieths * (65536 // 30)).cast(DataType.UINT32) >> 16
        return value - as_type((faded + 128) * 257 >> 16, DataType.INT32)

    return [channel(0), channel(60), channel(120)]


def to_hsv(builder: Builder, red: Tile, green: Tile, blue: Tile) -> list[Tile]:
    def ratio(full: int, numerator: Tile, divisor: Tile) -> Tile:
        reciprocals = np.rint(np.float32(full << 12) / np.arange(256, dtype=np.float32).clip(1)).astype(np.int32)
        return (numerator * builder.look_up(reciprocals, divisor) + 2**11) >> 12

    value = ckw.maximum(ckw.maximum(red, green), blue)
    chroma = value - ckw.minimum(ckw.minimum(red, green), blue)
    others = ckw.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = ratio(30, ckw.where(value == red, green - blue, others), chroma)
    return [ckw.where(hue < 0, hue + 180, hue), ratio(255, chroma, value), value]
