"""The indirect method for floats with few channels, whose windows are too short for the general kernel's loops."""

from __future__ import annotations

import numpy as np

from acl.core.tensor import Strides
from acl.operators.convolution.base import ConvolutionBase, X
from acl.operators.convolution.operands import Operands
from acl.operators.matrix.packing import Layout, Packing
from acl.operators.matrix.plans import output_parameters
from acl.operators.matrix.tiles import ceil_div, lay_out, outer_axes, round_up, source
from acl.operators.sliding import Slide
from acl.runtime.kernels import Plan

_SHORT_TILE = 4
_LONG_TILE = 12
_LONGEST_RUN = 16
_NARROWEST = 48
_MOST_WEIGHTS = 12 << 10
_WIDEST_BLOCK = 240
_SUMS_BYTES = 16 << 10
_MOST_PATCH_BYTES = 256 << 10


def pays(op: ConvolutionBase, packing: Packing) -> bool:
    run = packing.width * packing.channels
    if not packing.is_float or packing.layout is not Layout.PANELS or not 0 < run <= _LONGEST_RUN:
        return False
    weights = packing.height * run * packing.columns
    patch_bytes = packing.height * _patch_row(op.horizontal, packing.channels, _WIDEST_BLOCK)
    return op.horizontal.outputs >= _NARROWEST and weights <= _MOST_WEIGHTS and patch_bytes <= _MOST_PATCH_BYTES


def _patch_row(across: Slide, channels: int, block_width: int) -> int:
    return 4 * channels * ((block_width + _SHORT_TILE) * across.stride + across.span)


def _axis(slide: Slide, is_readable: bool) -> dict[str, int]:
    stop = (slide.extent + slide.before - slide.span) // slide.stride + 1
    fields = {key: getattr(slide, key) for key in ("size", "stride", "dilation", "before")}
    return fields | {"first_inside": ceil_div(slide.before, slide.stride), "stop_inside": stop if is_readable else 0}


def _taps(packing: Packing, strides: Strides) -> np.ndarray:
    return np.array(strides) @ np.indices((packing.height, packing.width, packing.channels)).reshape(3, -1)


def plan(op: ConvolutionBase, packing: Packing, operands: Operands) -> Plan:
    tile, down, across, channels, images = packing.tiles, op.vertical, op.horizontal, packing.channels, operands.images
    output = output_parameters(op.stage, op.filters, images)
    sums_stride, block_width = 4 * round_up(packing.columns, tile.lanes), _WIDEST_BLOCK
    tiles_finish = output["tiles_finish"] and not op.stage.residual
    if not tiles_finish or packing.columns % tile.lanes:
        block_width = min(max(_SUMS_BYTES // sums_stride // _LONG_TILE, 1) * _LONG_TILE, _WIDEST_BLOCK)
    patch_row, (row, pixel, channel) = _patch_row(across, channels, block_width), images.x
    starts, scratch_bytes = lay_out(patch=down.size * patch_row, sums=(block_width + _SHORT_TILE) * sums_stride)
    parameters = {
        "routines": tile.routines,
        "outer": outer_axes([operands.batch, operands.groups], 5),
        "down": _axis(down, op.inputs[X].dtype == np.float32),
        "across": _axis(across, True),
        "x": source(op.inputs[X], (down.extent, across.extent, channels), images.x),
        "packed": packing.packed,
        "output": output,
        "tiles_finish": tiles_finish,
        "columns": packing.columns,
        "width": across.outputs,
        "block_width": block_width,
        "image_taps": _taps(packing, (row * down.dilation, pixel * across.dilation, channel)),
        "patch_taps": _taps(packing, (patch_row, 4 * channels * across.dilation, 4)),
        "patch_row": patch_row,
        "sums_stride": sums_stride,
        **starts,
    }
    window = (op.batch * packing.groups, down.outputs, (across.outputs - _SHORT_TILE) // block_width + 1)
    depth = down.size * across.size * channels
    nanoseconds = window[0] * down.outputs * tile.nanoseconds(across.outputs, depth, packing.columns)
    return op.kernel.plan(parameters, window=window, nanoseconds=nanoseconds, scratch_bytes=scratch_bytes)
