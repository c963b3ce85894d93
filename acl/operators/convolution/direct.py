"""The direct method, whose vectors run along the image's rows. No lane is idle however few the filters are."""

from __future__ import annotations

import numpy as np

from acl.core.types import DataLayout
from acl.operators.convolution.base import ConvolutionBase, X
from acl.operators.convolution.operands import Operands
from acl.operators.matrix.packing import Packing
from acl.operators.matrix.plans import Images, output_parameters
from acl.operators.matrix.tiles import CACHE_LINE, ceil_div, lay_out, outer_axes, round_up, source, staggered
from acl.operators.sliding import Slide
from acl.runtime.kernels import Plan

_PATCH_BYTES = 20 << 10
_LONGEST_BLOCK = 256
_LONGEST_SHARED_ROW = 64 << 10
_MOST_FILTERS = 24  # At a time.
_DEEPEST = 2048  # Beyond this a patch outgrows the cache.


def pays(op: ConvolutionBase) -> bool:
    channels, filters = op.channels // op.info.groups, op.filters // op.info.groups
    depth = channels * op.vertical.size * op.horizontal.size
    if op.inputs[X].dtype.kind != "f" or op.horizontal.outputs < 12 or not 0 < depth <= _DEEPEST:
        return False
    if op.info.layout is DataLayout.NCHW:
        # The other methods transpose their results, which only many channels repay.
        if _is_pointwise(op) and channels <= 64 and op.vertical.outputs * op.horizontal.outputs >= 256:
            return True
        return channels <= 8 or filters <= 8
    return channels <= 5 and filters <= 6 and depth > channels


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
    pixels = down.extent * across.extent
    return down._replace(extent=1, outputs=1), across._replace(extent=pixels, outputs=pixels)


def plan(op: ConvolutionBase, packing: Packing, operands: Operands) -> Plan:
    tile, channels, (down, across) = packing.tiles, packing.channels, _joined_rows(op, operands.images)
    starts, overhang, taps = _phases(across)
    lines_per_row = channels * len(starts)
    longest = min(max(_PATCH_BYTES // max(8 * down.size * lines_per_row, 1), 4 * tile.lanes), _LONGEST_BLOCK)
    block_columns = round_up(ceil_div(across.outputs, ceil_div(across.outputs, longest)), tile.lanes)
    line_bytes = staggered(round_up(4 * (block_columns + overhang), CACHE_LINE))
    row_bytes = lines_per_row * line_bytes
    # Output rows share a patch if their windows overlap. Otherwise a patch has only one window's rows.
    shares_rows = down.dilation == 1 and down.stride <= down.size and row_bytes <= _LONGEST_SHARED_ROW
    block_rows = max((_PATCH_BYTES // max(row_bytes, 1) - down.size) // down.stride + 1, 4) if shares_rows else 1
    block_rows = min(block_rows, down.outputs)
    patch_rows = (block_rows - 1) * down.stride + down.size
    across_taps = np.array([line * line_bytes + 4 * shift for line, shift in taps])
    channel_lines = np.arange(channels) * len(starts) * line_bytes
    block_filters = min(packing.columns, _MOST_FILTERS)
    sums_bytes = 4 * block_filters * block_columns
    is_deep = down.size * across.size * channels > 4096
    places, scratch_bytes = lay_out(
        biases=sums_bytes, sums=sums_bytes, totals=2 * sums_bytes * is_deep, patch=patch_rows * row_bytes + line_bytes
    )
    x, residual, out = operands.images
    swapped = Images(x, *((row, channel, pixel) for row, pixel, channel in (residual, out)))
    parameters = {
        "routines": tile.routines,
        "outer": outer_axes([operands.batch, operands.groups], 5),
        "plane": source(op.inputs[X], (down.extent, across.extent, 1), x),
        "channels": channels,
        "channel_stride": x[2],
        "packed": packing.packed,
        "output": output_parameters(op.stage, block_columns, swapped),
        "filters": packing.columns,
        "width": across.outputs,
        "top": down.before,
        "row_stride": down.stride,
        "row_step": down.dilation,
        "window_rows": down.size,
        "column_stride": across.stride,
        "starts": np.array(starts, np.int64) - across.before,
        "phases": len(starts),
        "overhang": overhang,
        "line_bytes": line_bytes,
        "taps": np.add.outer(np.add.outer(np.arange(down.size) * row_bytes, across_taps), channel_lines).astype(
            np.int64
        ),
        "block_filters": block_filters,
        "block_rows": block_rows,
        "block_columns": block_columns,
        "is_deep": is_deep,
        **places,
    }
    window = (op.batch * packing.groups, down.outputs, ceil_div(across.outputs, block_columns))
    depth = down.size * across.size * channels
    nanoseconds = window[0] * down.outputs * tile.nanoseconds(packing.columns, depth, across.outputs)
    return op.kernel.plan(parameters, window=window, nanoseconds=nanoseconds, scratch_bytes=scratch_bytes)
