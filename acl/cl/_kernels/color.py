"""Colour conversion. A work-item makes a pixel, or the two or four that share their chroma."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence

import numpy as np

from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.frames import Color, Frame, as_level, to_hsv
from acl.cl._kernels.memory import unravel
from acl.cl._kernels.numbers import times_q15
from acl.operators.images.color import FRACTION_BITS, ColorConversion, encoding, luma_factors
from acl.operators.images.frames import BAYER, PLANAR, RGB_FORMS, YUV, ColorFormat, ColorFrame, channel_count

Pixel = tuple[Tile, Tile]


def write_color_conversion(builder: Builder, step: Step, chain: Chain) -> None:
    _Conversion(builder, step).write()


def _sum(terms: Iterable[Tile]) -> Tile:
    return functools.reduce(operator.add, terms)


class _Conversion:
    def __init__(self, builder: Builder, step: Step) -> None:
        assert isinstance(step.operator, ColorConversion)
        self._builder, self._options = builder, (conversion := step.operator)
        self._frame = frame = ColorFrame.read("x", conversion.inputs, conversion.source)
        self._given = Frame(builder, frame, step.inputs)
        self._made = Frame(builder, frame._replace(form=conversion.target, split=len(step.outputs) > 1), step.outputs)
        self._encoding = encoding(conversion.matrix, conversion.full_range or conversion.target is ColorFormat.GRAY)

    def write(self) -> None:
        builder, target = self._builder, self._made.form
        down, across = 1 + (target in PLANAR), 1 + (target in YUV)
        blocks = self._frame.height // down, self._frame.width // across
        row, column = map(builder.index, unravel(builder.first_of(blocks[0] * blocks[1], 1), blocks))
        pixels = [(row * down + y, column * across + x) for y in range(down) for x in range(across)]
        if target in YUV:
            self._write_yuv(pixels)
        elif target is ColorFormat.GRAY:
            self._made.luma(*pixels[0]).store(self._gray(pixels[0]))
        else:
            for index, level in enumerate(self._channels(pixels[0])):
                self._made.channel(*pixels[0], index).store(level)

    def _write_yuv(self, pixels: Sequence[Pixel]) -> None:
        given = self._given
        if given.form in YUV:
            lumas = [given.luma(*pixel).load() for pixel in pixels]
            pairs = zip(given.chroma(*pixels[0]), given.chroma(*pixels[-1]), strict=True)
            chroma = [(top.load() + bottom.load() + 1) >> 1 for top, bottom in pairs]
        else:
            colors = [given.color(*pixel) for pixel in pixels]
            lumas = list(map(self._luma, colors))
            means = [_sum(levels) * (2**FRACTION_BITS // len(pixels)) for levels in zip(*colors, strict=True)]
            sums = (_sum(map(times_q15, means, self._factors(name))) for name in "uv")
            chroma = [as_level(each + (128 << FRACTION_BITS)) for each in sums]
        for pixel, luma in zip(pixels, lumas, strict=True):
            self._made.luma(*pixel).store(luma)
        for place, level in zip(self._made.chroma(*pixels[0]), chroma, strict=True):
            place.store(level)

    def _gray(self, pixel: Pixel) -> Tile:
        given, options = self._given, self._options
        if given.form is ColorFormat.GRAY:
            return given.luma(*pixel).load()
        if given.form in YUV:
            return as_level(given.decoded(*pixel, options.matrix, options.full_range, is_gray=True)[0])
        if given.form in BAYER or self._frame.dtype == np.uint16:
            return (_sum(map(operator.mul, given.color(*pixel), luma_factors(options.matrix))) + 2**14) >> 15
        return self._luma(given.color(*pixel))

    def _channels(self, pixel: Pixel) -> list[Tile]:
        given, options, target = self._given, self._options, self._made.form
        if given.form is target or (
            given.form in RGB_FORMS and channel_count(given.form) == channel_count(target) == 4
        ):
            return [given.channel(*pixel, index).load() for index in range(channel_count(target))]
        if given.form in YUV:
            color = list(map(as_level, given.decoded(*pixel, options.matrix, options.full_range)))
        else:
            color = given.color(*pixel)
        if target is ColorFormat.HSV:
            return to_hsv(self._builder, *color)
        opaque = self._builder.writer.constant(int(np.iinfo(self._frame.dtype).max), DataType.INT32)
        return [*color, opaque][: channel_count(target)]

    def _luma(self, color: Color) -> Tile:
        shares = (level * factor >> 8 for level, factor in zip(color, self._factors("luma"), strict=True))
        return (_sum(shares) + self._builder.scalar("black luma", np.int32(self._encoding["black"]))) >> 8

    def _factors(self, name: str) -> list[Tile]:
        return [self._builder.scalar((name, index), np.int32(k)) for index, k in enumerate(self._encoding[name])]
