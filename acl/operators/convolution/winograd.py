"""Winograd's method: a tile of 2x2 or 4x4 outputs takes 16 or 36 products for each pair of channels, not 36 or 144.

For codes it is exact, so a tier may choose it freely. For floats the choice depends on one image's shapes alone.
"""

from __future__ import annotations

import numpy as np

from acl.operators.convolution.operands import Operands
from acl.operators.convolution_base import WEIGHTS, ConvolutionBase, X
from acl.operators.matrix.packing import Packing
from acl.operators.matrix.plans import output_parameters
from acl.operators.matrix.tiles import ceil_div, lay_out, offset_of, outer_axes, round_up, source, staggered, tiles
from acl.runtime.kernels import Plan

# The transforms multiply integer sums by 4 or 64, and the sums must still fit int32.
_MOST_CODE_CHANNELS = {2: (2**29 - 1) // (9 * 128 * 128), 4: (2**25 - 1) // (9 * 128 * 128)}

# Rough cycles of a core that does 32 products in each.
_TRANSFORM_CYCLES = {2: 75, 4: 190}  # For 16 channels of a tile, in or out.
_WEIGHT_BYTES_PER_CYCLE = 6

_CACHE_BYTES = 640 << 10
_MOST_BLOCK_BYTES = 2 << 20
_STRIP_BYTES = 16 << 10
_SLAB_BYTES = 16 << 10


def obstacle(op: ConvolutionBase) -> str | None:
    """What the method needs and the convolution lacks."""
    if any((slide.size, slide.stride, slide.dilation) != (3, 1, 1) for slide in (op.vertical, op.horizontal)):
        return "3x3 filters, with a stride and a dilation of 1"
    weights = op.inputs[WEIGHTS]
    if weights.dtype.kind != "f":
        is_centred = np.all(offset_of(weights) == 128 * (weights.dtype == np.uint8))
        if not is_centred or op.stage.result.dtype.kind == "f" or not _sizes(op):
            return f"floats, or at most {_MOST_CODE_CHANNELS[2]} channels of symmetric weights and an integer result"
    return None


def _sizes(op: ConvolutionBase) -> list[int]:
    is_float = op.inputs[X].dtype.kind == "f"
    return [size for size, most in _MOST_CODE_CHANNELS.items() if is_float or op.channels // op.info.groups <= most]


def _cycles(op: ConvolutionBase, size: int) -> float:
    """For one group of one image. A size of 1 stands for a plain convolution."""
    channels, filters = op.channels // op.info.groups, round_up(op.filters // op.info.groups, 16)
    count = ceil_div(op.vertical.outputs, size) * ceil_div(op.horizontal.outputs, size)
    weights = (size + 2) ** 2 * channels * filters
    weight_bytes = 4 if op.inputs[X].dtype.kind == "f" else 1 if size == 1 else 2
    multiplying, reading = count * weights / 32, weights * weight_bytes / _WEIGHT_BYTES_PER_CYCLE
    transforms = count * (ceil_div(channels, 16) + filters // 16) * _TRANSFORM_CYCLES.get(size, 0)
    return max(multiplying, reading) + min(multiplying, reading) / 3 + transforms


def best_size(op: ConvolutionBase) -> int:
    return min(_sizes(op), key=lambda size: _cycles(op, size))


def pays(op: ConvolutionBase) -> bool:
    if obstacle(op) or op.filters // op.info.groups <= 4:
        return False
    if op.inputs[X].dtype.kind != "f" and tiles().has_dot_product:
        return False
    return 1.15 * _cycles(op, best_size(op)) < _cycles(op, 1)


def plan(op: ConvolutionBase, packing: Packing, operands: Operands) -> Plan:
    tile, size, x, images = packing.tiles, packing.layout.winograd_size, op.inputs[X], operands.images
    item, vector, positions = 4 if packing.is_float else 2, 4 * tile.lanes, (size + 2) ** 2
    pixel_bytes = packing.channels * item
    tiles_down, tiles_across = (ceil_div(slide.outputs, size) for slide in (op.vertical, op.horizontal))
    count = op.batch * tiles_down * tiles_across
    pass_columns = min(4 * tile.lanes, round_up(packing.columns, tile.lanes))
    input_line, sums_line = round_up(pixel_bytes, vector), 4 * pass_columns
    input_tile, sums_tile = staggered(positions * input_line), staggered(positions * sums_line)
    block = min(_block_tiles(packing, input_tile + sums_tile), count)
    strip_tiles = max(_STRIP_BYTES // max(size * (size + 2) * pixel_bytes, 1), 2)
    slab_tiles = max(min(_SLAB_BYTES // (size * size * sums_line), tile.most_rows // size), 1)
    strip_bytes = max((size + 2) * (strip_tiles * size + 2) * pixel_bytes, slab_tiles * size * size * sums_line)
    starts, scratch_bytes = lay_out(
        zeros=sums_line, biases=sums_line, inputs=block * input_tile, sums=block * sums_tile, strip=strip_bytes
    )
    column_unit = tile.column_unit(packing.columns)
    parameters = {
        "routines": tile.routines,
        "groups": outer_axes([operands.groups], 5),
        "x": source(x, (op.vertical.extent, op.horizontal.extent, packing.channels), images.x, 2),
        "packed": packing.packed,
        "output": output_parameters(op.stage, op.filters, images),
        "size": size,
        "height": op.vertical.outputs,
        "width": op.horizontal.outputs,
        "top": op.vertical.before,
        "left": op.horizontal.before,
        "tiles_down": tiles_down,
        "tiles_across": tiles_across,
        "image_strides": list(operands.batch.strides[:4]),
        "columns": packing.columns,
        "column_unit": column_unit,
        "pass_columns": pass_columns,
        "block_tiles": block,
        "strip_tiles": strip_tiles,
        "slab_tiles": slab_tiles,
        "may_read_in_place": x.dtype == np.float32 and images.x[2] == 4 and pixel_bytes >= vector,
        "input_line": input_line,
        "input_tile": input_tile,
        "sums_line": sums_line,
        "sums_tile": sums_tile,
        **starts,
    }
    # Whole rows of a register tile go to each thread.
    window = (packing.groups, ceil_div(count, tile.rows), ceil_div(packing.columns, column_unit))
    by_columns = packing.matrix_bytes > _CACHE_BYTES and count < 2 * block and window[2] > 1
    return op.kernel.plan(
        parameters | {"tile_count": count},
        window=window,
        nanoseconds=packing.groups * positions * tile.nanoseconds(count, packing.channels, packing.columns),
        split_dimension=0 if window[0] >= min(8, max(window[1:])) else 2 if by_columns else 1,
        scratch_bytes=scratch_bytes,
    )


def _block_tiles(packing: Packing, tile_bytes: int) -> int:
    """Small weights share the cache with a small block. Large ones are read from memory once for each block."""
    rows = packing.tiles.rows
    wanted = 2 * rows if packing.matrix_bytes <= _CACHE_BYTES else max(_CACHE_BYTES // tile_bytes // rows, 5) * rows
    return max(min(wanted, _MOST_BLOCK_BYTES // tile_bytes, packing.tiles.most_rows), 1)
