"""The indirect method for floats with few channels, whose windows are too short for the general kernel's loops."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core.sizes import ceil_div, maximum, minimum, round_up
from acl.core.tensor import Strides
from acl.operators.convolution.base import ConvolutionBase, X
from acl.operators.convolution.operands import Operands, as_program
from acl.operators.matrix.packing import Layout, Packing
from acl.operators.matrix.register_tile import Form, routines
from acl.operators.matrix.structs import Struct, lay_out, outer_axes, patch_source, product_output
from acl.operators.sliding import Slide
from acl.runtime.caches import caches
from acl.runtime.kernels import Program, Table, table

_SHORT_TILE = 4
_LONG_TILE = 12
_LONGEST_RUN = 16
_NARROWEST = 48
_MOST_WEIGHTS = 12 << 10
_WIDEST_BLOCK = 240
_MOST_PATCH_BYTES = 256 << 10


def pays(op: ConvolutionBase) -> bool:
    packing = op.packing
    assert isinstance(packing, Packing)
    run = packing.width * packing.channels
    if packing.form is not Form.FLOATS or packing.layout is not Layout.PANELS or not 0 < run <= _LONGEST_RUN:
        return False
    weights = packing.height * run * packing.columns
    patch_bytes = packing.height * _patch_row(op.horizontal, packing.channels, _WIDEST_BLOCK)
    return weights <= _MOST_WEIGHTS and patch_bytes <= _MOST_PATCH_BYTES and op.horizontal.outputs >= _NARROWEST


def _patch_row(across: Slide, channels: int, block_width: int) -> int:
    return 4 * channels * ((block_width + _SHORT_TILE) * across.stride + across.span)


def _axis(slide: Slide, is_readable: bool) -> Struct:
    """The kernel's `ShallowAxis`."""
    stop = (slide.extent + slide.before - slide.span) // slide.stride + 1
    fields = {key: getattr(slide, key) for key in ("size", "stride", "dilation", "before")}
    return fields | {"first_inside": ceil_div(slide.before, slide.stride), "stop_inside": stop if is_readable else 0}


def _taps(packing: Packing, row_stride: int, pixel_stride: int, channel_stride: int) -> Table:
    """Where each weight's input lies, from the window's first."""
    pixels, channels = range(packing.width), range(packing.channels)
    run = [pixel * pixel_stride + channel * channel_stride for pixel in pixels for channel in channels]
    return table([[row * row_stride + offset for offset in run] for row in range(packing.height)], np.intp)


def plan(op: ConvolutionBase, strides: Sequence[Strides]) -> Program:
    packing, batch, groups, images = Operands.of(op, strides)
    tile, down, across, channels = packing.tile, op.vertical, op.horizontal, packing.channels
    output = product_output(op.stage, op.filters, images)
    sums_stride, block_width = 4 * round_up(packing.columns, tile.lanes), _WIDEST_BLOCK
    tiles_finish = output["tiles_finish"] and not op.stage.residual
    if not tiles_finish or packing.columns % tile.lanes:
        block_width = minimum(maximum(caches().l1 // 2 // sums_stride // _LONG_TILE, 1) * _LONG_TILE, _WIDEST_BLOCK)
    patch_row, (row, pixel, channel) = _patch_row(across, channels, block_width), images.x
    starts, scratch_bytes = lay_out(patch=down.size * patch_row, sums=(block_width + _SHORT_TILE) * sums_stride)
    parameters = {
        "lent": routines(),
        "outer": outer_axes([batch, groups], 5),
        "down": _axis(down, op.inputs[X].dtype == np.float32),
        "across": _axis(across, True),
        "x": patch_source(op.inputs[X], (down.extent, across.extent, channels), images.x),
        "packed": packing.matrix._asdict(),
        "output": output,
        "tiles_finish": tiles_finish,
        "columns": packing.columns,
        "width": across.outputs,
        "block_width": block_width,
        "image_taps": _taps(packing, row * down.dilation, pixel * across.dilation, channel),
        "patch_taps": _taps(packing, patch_row, 4 * channels * across.dilation, 4),
        "patch_row": patch_row,
        "sums_stride": sums_stride,
        **starts,
    }
    window = (op.batch * packing.groups, down.outputs, (across.outputs - _SHORT_TILE) // block_width + 1)
    nanoseconds = window[0] * down.outputs * tile.nanoseconds(across.outputs, packing.depth, packing.columns)
    return as_program(
        op, op.kernel.plan(parameters, window=window, nanoseconds=nanoseconds, scratch_bytes=scratch_bytes)
    )
