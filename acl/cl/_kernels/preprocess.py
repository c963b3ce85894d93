"""From a camera frame to a network's input. A work-item blends four pixels, in the steps of `images/preprocess.pyx`."""

from __future__ import annotations

import numpy as np

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.frames import Color, Frame
from acl.cl._kernels.memory import unravel
from acl.cl._kernels.numbers import as_type, nearest_code, times_q15
from acl.cl._kernels.resize import fixed_pairs
from acl.core.sizes import late
from acl.operators.images.color import FRACTION_BITS, luma_factors
from acl.operators.images.frames import YUV, ColorFormat
from acl.operators.images.placement import Placement
from acl.operators.images.preprocess import Preprocessing


def write_preprocessing(builder: Builder, step: Step, chain: Chain) -> None:
    options = step.operator
    assert isinstance(options, Preprocessing)
    frame, (result,), channels = Frame(builder, options.frame, step.inputs), options.outputs, options.channels
    plane = options.size[0] * options.size[1]
    pixel = builder.first_of(plane, 1)
    y, x = map(builder.index, unravel(pixel, options.size))
    (is_in_rows, top, bottom, down), (is_in_columns, left, right, across) = (
        _neighbours(builder, axis, at) for axis, at in ((options.rows, y), (options.columns, x))
    )

    def color(row: Tile, column: Tile) -> Color:
        if frame.form in YUV:
            levels = frame.decoded(row, column, options.matrix, options.full_range, is_gray=channels == 1)
            return [ckw.clamp(level, 0, 255 << FRACTION_BITS) for level in levels]
        levels = frame.color(row, column)[: channels if frame.form is ColorFormat.GRAY else 3]
        return [level << FRACTION_BITS for level in levels]

    def along(row: Tile) -> Color:
        levels = _blended(color(row, left), color(row, right), across)
        if len(levels) > channels:
            red, green, blue = map(times_q15, levels, luma_factors(options.matrix))
            return [red + green + blue]
        return levels[::-1] if options.target is ColorFormat.BGR else levels

    for channel, level in enumerate(_blended(along(top), along(bottom), down)):
        padding = builder.real(("padding", channel), options.padding[channel] * 2**FRACTION_BITS)
        value = ckw.where(is_in_rows & is_in_columns, level.cast(DataType.FP32), padding)
        value = value * builder.real(("scale", channel), options.scales[channel])
        value = value + builder.real(("bias", channel), options.biases[channel])
        index = pixel * channels + channel if options.channels_last else pixel + channel * plane
        chain.finish(index, value if result.dtype.kind == "f" else nearest_code(value, result.dtype))


def _blended(first: Color, second: Color, weight: Tile) -> Color:
    return [a + times_q15(b - a, weight) for a, b in zip(first, second, strict=True)]


def _neighbours(builder: Builder, placement: Placement, at: Tile) -> tuple[Tile, ...]:
    """Whether an output shows the picture, the two pixels that it blends, and the second's weight in Q15."""
    first, axis = placement.sampled()
    table = builder.table(late(_pairs, *axis.taps(), first))
    place = at - builder.count(placement.before)
    inside = ckw.clamp(place, 0, builder.count(placement.outputs - 1))
    near, far, weight = (table.load(inside * 3 + field) for field in range(3))
    return place == inside, as_type(near, builder.index_type), as_type(far, builder.index_type), weight


def _pairs(indices: np.ndarray, weights: np.ndarray, first: int) -> np.ndarray:
    return fixed_pairs(indices + first, weights).astype(np.int32)
