"""The direct method, whose vectors run along the image's rows. No lane is idle however few the filters are."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core.sizes import ceil_div, less, maximum, minimum, round_up
from acl.core.tensor import Strides
from acl.core.types import DataLayout
from acl.operators.convolution.base import ConvolutionBase, X
from acl.operators.convolution.operands import Operands, as_program
from acl.operators.matrix.plans import DEEPEST_FLOATS, pointwise
from acl.operators.matrix.register_tile import routines
from acl.operators.matrix.structs import (
    Images,
    lay_out,
    outer_axes,
    patch_source,
    product_output,
    staggered,
)
from acl.operators.sliding import Slide
from acl.runtime.caches import CACHE_LINE, caches
from acl.runtime.kernels import Program, table

_NARROWEST = 12
_LONGEST_STRIDE = 3  # Past this, a patch is gathered an element at a time.
_LONGEST_BLOCK = 256
_LONGEST_SHARED_ROW = 64 << 10
_MOST_FILTERS = 24  # At a time.
_DEEPEST = 2048  # Beyond this a patch outgrows the cache.


def pays(op: ConvolutionBase) -> bool:
    """The image's size is looked at last, so that most layers need no guard on it."""
    if op.inputs[X].dtype.kind != "f" or not 0 < op.depth <= _DEEPEST:
        return False
    channels, filters = op.channels // op.info.groups, op.filters // op.info.groups
    if op.info.layout is DataLayout.NHWC:
        suits = channels <= 5 and filters <= 6 and op.depth > channels
    elif op.horizontal.stride > _LONGEST_STRIDE:
        suits = False
    else:
        # The other methods transpose their results, which only many channels repay.
        pixels = op.vertical.outputs * op.horizontal.outputs
        suits = channels <= 8 or filters <= 8 or (_is_pointwise(op) and channels <= 64 and pixels >= 256)
    return suits and op.horizontal.outputs >= _NARROWEST


def _phases(slide: Slide) -> tuple[list[int], int, list[tuple[int, int]]]:
    """Where each line of a patch row starts, by how much lines overhang, and the (line, shift) of each tap."""
    offsets = [tap * slide.dilation for tap in range(slide.size)]
    overhang = offsets[-1] // slide.stride
    if overhang > max(_LONGEST_BLOCK, 2 * slide.size):
        return offsets, 0, [(tap, 0) for tap in range(slide.size)]
    lines = {start: line for line, start in enumerate(sorted({offset % slide.stride for offset in offsets}))}
    return list(lines), overhang, [(lines[offset % slide.stride], offset // slide.stride) for offset in offsets]


def _is_pointwise(op: ConvolutionBase) -> bool:
    return all((slide.size, slide.stride, slide.before, slide.after) == (1, 1, 0, 0) for slide in op.slides)


def _joined_rows(op: ConvolutionBase, images: Images) -> tuple[Slide, Slide]:
    """Under a window of one pixel, rows that follow each other in memory are one long row."""
    down, across = op.vertical, op.horizontal
    if not _is_pointwise(op) or any(row != pixel * across.extent for row, pixel, _ in images):
        return down, across
    return pointwise(1), pointwise(down.extent * across.extent)


def plan(op: ConvolutionBase, strides: Sequence[Strides]) -> Program:
    packing, batch, groups, images = Operands.of(op, strides)
    tile, channels, (down, across) = packing.tile, packing.channels, _joined_rows(op, images)
    starts, overhang, column_taps = _phases(across)
    lines_per_row = channels * len(starts)
    fitting = _patch_bytes() // maximum(8 * down.size * lines_per_row, 1)
    longest = minimum(maximum(fitting, 4 * tile.lanes), _LONGEST_BLOCK)
    block_columns = round_up(ceil_div(across.outputs, ceil_div(across.outputs, longest)), tile.lanes)
    line_bytes = staggered(round_up(4 * (block_columns + overhang), CACHE_LINE))
    row_bytes = lines_per_row * line_bytes
    block_rows = 1
    # Output rows share a patch if their windows overlap. Otherwise a patch has only one window's rows.
    if down.dilation == 1 and down.stride <= down.size and row_bytes <= _LONGEST_SHARED_ROW:
        fitting = (_patch_bytes() // maximum(row_bytes, 1) - down.size) // down.stride + 1
        block_rows = minimum(maximum(fitting, 4), down.outputs)
    patch_rows = (block_rows - 1) * down.stride + down.size
    block_filters, is_deep = minimum(packing.columns, _MOST_FILTERS), less(DEEPEST_FLOATS, packing.depth)
    sums_bytes = 4 * block_filters * block_columns
    places, scratch_bytes = lay_out(
        biases=sums_bytes,
        sums=sums_bytes,
        totals=2 * sums_bytes * is_deep,
        taps=8 * packing.depth,
        patch=patch_rows * row_bytes + line_bytes,
    )
    x, residual, out = images
    swapped = Images(x, *((row, channel, pixel) for row, pixel, channel in (residual, out)))
    parameters = {
        "lent": routines(),
        "outer": outer_axes([batch, groups], 5),
        "plane": patch_source(op.inputs[X], (down.extent, across.extent, 1), x),
        "channels": channels,
        "channel_stride": x[2],
        "packed": packing.matrix._asdict(),
        "output": product_output(op.stage, block_columns, swapped),
        "filters": packing.columns,
        "width": across.outputs,
        "top": down.before,
        "row_stride": down.stride,
        "row_step": down.dilation,
        "window_rows": down.size,
        "column_stride": across.stride,
        "starts": table([start - across.before for start in starts], np.intp),
        "phases": len(starts),
        "overhang": overhang,
        "line_bytes": line_bytes,
        "window_columns": across.size,
        "column_taps": table(column_taps, np.intp),
        "block_filters": block_filters,
        "block_rows": block_rows,
        "block_columns": block_columns,
        "is_deep": is_deep,
        **places,
    }
    window = (op.batch * packing.groups, down.outputs, ceil_div(across.outputs, block_columns))
    nanoseconds = window[0] * down.outputs * tile.nanoseconds(packing.columns, packing.depth, across.outputs)
    return as_program(
        op, op.kernel.plan(parameters, window=window, nanoseconds=nanoseconds, scratch_bytes=scratch_bytes)
    )


def _patch_bytes() -> int:
    """Past the first cache, but then the results are written in long lines."""
    return 2 * caches().l1
