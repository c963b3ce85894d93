"""Winograd's method: a tile of 2x2 or 4x4 outputs takes 16 or 36 products for each pair of channels, not 36 or 144.

A dilated filter is applied to each phase of the image. For codes it is exact. The choice depends on shapes, types and
the tier, and never on strides or threads.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from acl.core.records import NamedTuple
from acl.core.sizes import ceil_div, choose, less, maximum, minimum, round_up, settle
from acl.core.strides import StridedAxis
from acl.core.tensor import Strides
from acl.operators.convolution import merging
from acl.operators.convolution.base import OUT, RESIDUAL, WEIGHTS, ConvolutionBase, X
from acl.operators.convolution.operands import Operands, looks_ahead
from acl.operators.convolution.phases import Phases, phase_blocks
from acl.operators.matrix.packing import Layout, Packing
from acl.operators.matrix.register_tile import Precision, register_tile, routines
from acl.operators.matrix.structs import (
    Images,
    lay_out,
    outer_axes,
    patch_source,
    product_output,
    staggered,
)
from acl.operators.sliding import ImageAxes
from acl.runtime.caches import caches
from acl.runtime.kernels import Plan, Program, Slot


class Variant(NamedTuple):
    """Cycles are rough ones, of a core that multiplies a vector of 16 words in each."""

    size: int
    layout: Layout
    tiles_together: int
    product_cycles: float  # For each position of a tile, channel, and vector of filters.
    transform_cycles: int  # For 16 channels of a tile, in or out.
    most_code_pairs: int  # Of channels that are summed at once: int32 must hold 4 or 64 times their sums.
    precision: Precision = Precision.FLOAT32


SMALL = Variant(2, Layout.WINOGRAD_2, 1, 1.1, 80, (2**29 - 1) // (2 * 9 * 128 * 128))
LARGE = Variant(4, Layout.WINOGRAD_4, 1, 1.1, 220, (2**25 - 1) // (2 * 9 * 128 * 128))
# The weights stay as they are in memory, and the kernel transforms them in its registers.
FUSED = LARGE._replace(layout=Layout.PANELS, tiles_together=4, product_cycles=1.35)
# In half precision, LARGE would have six times the error of this.
HALVED = SMALL._replace(product_cycles=0.58, transform_cycles=40, precision=Precision.FLOAT16)

_WEIGHT_BYTES_PER_CYCLE = 3
_MOST_FLOAT_STEPS = 256  # The rounding errors of longer sums would pass 1e-5 of the largest output.
_MOST_BLOCK_BYTES = 2800 << 10
_WIDEST_PASS = 64
# Transformed, the larger layers of an atrous pyramid would double a model's memory.
_MOST_DILATED_WEIGHTS = 9 * 512 * 512


def obstacle(op: ConvolutionBase) -> str | None:
    """What the class that forces this method needs, and the convolution lacks."""
    if not op.is_unit_3x3:
        return "3x3 filters, with a stride and a dilation of 1"
    return _arithmetic_obstacle(op)


def _arithmetic_obstacle(op: ConvolutionBase) -> str | None:
    if not op.has_winograd_types:
        return "floats, or symmetric weights and an integer result"
    if not op.sums_fit:
        return "filters so small that their sums fit int32"
    return None


def _variants(op: ConvolutionBase) -> list[Variant]:
    channels = op.channels // merging.merged_groups(op)
    has_whole_vectors = op.inputs[X].dtype.kind == "f" and channels > 0 and channels % 16 == 0
    small = HALVED if _may_use_halves(op) else SMALL
    return [small, LARGE, FUSED] if has_whole_vectors else [small, LARGE]


def _may_use_halves(op: ConvolutionBase) -> bool:
    """Its sums end as halves, which could overflow where a float32 result wouldn't."""
    x, has_halves = op.inputs[X], register_tile(op.inputs[X], op.precision).has_halves
    return has_halves and x.dtype == op.stage.result.dtype == np.float16 and merging.merged_groups(op) == op.info.groups


def _overlapped(multiplying: float, weight_bytes: int) -> float:
    """The cycles of so much multiplying, while the weights are read."""
    reading = weight_bytes / _WEIGHT_BYTES_PER_CYCLE
    return maximum(multiplying, reading) + minimum(multiplying, reading) / 3


def _plain_cycles(op: ConvolutionBase) -> float:
    """Of one group, without this method."""
    groups, is_float = merging.merged_groups(op), op.inputs[X].dtype.kind == "f"
    products = op.depth * (op.info.groups // groups) * ceil_div(op.filters // groups, 16)
    count = op.batch * op.vertical.outputs * op.horizontal.outputs
    tile = register_tile(op.inputs[X], op.precision)
    per_lane, weight_bytes = (4 // tile.float_bytes, tile.float_bytes) if is_float else (tile.kr, 1)
    return _overlapped(count * products / per_lane, 16 * products * weight_bytes)


def _tiles(op: ConvolutionBase, size: int, block: Sequence[Phases]) -> int:
    return op.batch * math.prod(phases.number * ceil_div(phases.slide.outputs, size) for phases in block)


def _cycles(op: ConvolutionBase, variant: Variant) -> float:
    """Of one group."""
    groups, tile, is_float = merging.merged_groups(op), register_tile(), op.inputs[X].dtype.kind == "f"
    channels, vectors = op.channels // groups, ceil_div(op.filters // groups, 16)
    size = variant.size
    products = (size + 2) ** 2 * channels * vectors
    weight_bytes = 9 * channels * vectors * (64 if is_float else 16)
    product_cycles = variant.product_cycles if is_float else variant.product_cycles / 2
    if variant is not FUSED:
        weight_bytes = products * (64 if is_float and variant is not HALVED else 32)
    elif tile.nr < 4 * tile.lanes:
        product_cycles *= 1.5  # With 16 registers, every product needs a load of its own.
    counts = [_tiles(op, size, block) for block in phase_blocks(op.slides)]
    passes = 1 if len(counts) == 1 else sum(less(0, count) for count in counts)  # Each reads the weights.
    multiplying = sum(round_up(count, variant.tiles_together) for count in counts) * products * product_cycles
    transforms = sum(counts) * (ceil_div(channels, 16) + vectors) * variant.transform_cycles
    return _overlapped(multiplying, passes * weight_bytes) + transforms


def best_variant(op: ConvolutionBase) -> Variant:
    """Only the winner is guarded, however the others rank."""
    variants = _variants(op)
    best, least = 0, _cycles(op, variants[0])
    for index in range(1, len(variants)):
        cycles = _cycles(op, variants[index])
        best, least = choose(less(cycles, least), index, best), minimum(cycles, least)
    return variants[settle(best)]


def pays(op: ConvolutionBase) -> bool:
    if not op.is_3x3_in_phases or _arithmetic_obstacle(op) or op.filters // merging.merged_groups(op) <= 4:
        return False
    if not op.is_unit_3x3 and op.filters * op.depth > _MOST_DILATED_WEIGHTS:
        return False
    return minimum(*(_cycles(op, variant) for variant in _variants(op))) < _plain_cycles(op)


def packing_for(op: ConvolutionBase) -> Packing:
    variant, axes = best_variant(op), op.weight_axes
    if variant is FUSED:
        filters, rows, columns, channels = axes.positions
        axes = ImageAxes((filters, rows, channels, columns))
    return merging.packing_for(op, axes, variant.layout, merging.merged_groups(op), variant.precision)


def plan(op: ConvolutionBase, strides: Sequence[Strides]) -> Program:
    operands, steps = Operands.of(op, strides), []
    for down, across in phase_blocks(op.slides):
        x, residual, out = (down.first * row + across.first * pixel for row, pixel, _ in operands.images)
        slots = [Slot(X, x), Slot(WEIGHTS), Slot(RESIDUAL, residual) if op.stage.residual else None, Slot(OUT, out)]
        steps.append((_plan_phases(op, operands, down, across), slots))
    return Program(steps)


def _plan_phases(op: ConvolutionBase, operands: Operands, down: Phases, across: Phases) -> Plan:
    packing, batch, groups, whole = operands
    vertical, horizontal = down.slide, across.slide
    images = Images(
        *((row * op.vertical.dilation, pixel * op.horizontal.dilation, channel) for row, pixel, channel in whole)
    )
    phases = [
        StridedAxis(each.number, (whole.x[axis], 0, whole.residual[axis], whole.out[axis], 0))
        for axis, each in enumerate((down, across))
    ]
    variant = next(each for each in (SMALL, LARGE, FUSED) if each.layout is packing.layout)
    tile, size, x, is_fused = packing.tile, variant.size, op.inputs[X], variant is FUSED
    channels, vector, positions = op.channels // packing.groups, tile.float_bytes * tile.lanes, (size + 2) ** 2
    item_bytes = tile.float_bytes if packing.is_float else 2
    pixel_bytes = channels * item_bytes
    tiles_down, tiles_across = (ceil_div(slide.outputs, size) for slide in (vertical, horizontal))
    count, mr = _tiles(op, size, (down, across)), variant.tiles_together if is_fused else tile.mr
    # Few filters go in wider passes, which write more of each pixel at a time.
    widest = choose(less(12 * tile.lanes, packing.columns), 4 * tile.lanes, min(8 * tile.lanes, _WIDEST_PASS))
    nc = minimum(widest, round_up(packing.columns, tile.lanes))
    steps, part_bytes = channels if packing.is_float else ceil_div(channels, 2), 4 * nc
    longest = _MOST_FLOAT_STEPS if packing.is_float else variant.most_code_pairs
    parts = 1 if is_fused or tile.has_halves else maximum(ceil_div(steps, longest), 1)
    input_line, sums_line = staggered(round_up(pixel_bytes, vector)), parts * nc * tile.float_bytes
    input_tile, sums_tile = staggered(positions * input_line), staggered(positions * sums_line)
    block = round_up(minimum(_block_tiles(packing, input_tile + sums_tile, mr), count), variant.tiles_together)
    strip_tiles = maximum(caches().l1 // 2 // maximum(size * (size + 2) * pixel_bytes, 1), 2)
    slab_tiles = maximum(minimum(caches().l1 // 2 // (size * size * part_bytes), tile.max_mc // size), 1)
    strip_bytes = maximum((size + 2) * (strip_tiles * size + 2) * pixel_bytes, slab_tiles * size * size * part_bytes)
    starts, scratch_bytes = lay_out(
        zeros=part_bytes, biases=part_bytes, inputs=block * input_tile, sums=block * sums_tile, strip=strip_bytes
    )
    column_unit = tile.column_unit(packing.columns)
    parameters = {
        "lent": routines(),
        "groups": outer_axes([groups], 5),
        "merged": op.info.groups // packing.groups,
        "x": patch_source(x, (vertical.extent, horizontal.extent, channels), images.x, item_bytes),
        "packed": packing.matrix._asdict(),
        "is_fused": is_fused,
        "output": product_output(op.stage, op.filters, images, tile.float_bytes),
        "size": size,
        "height": vertical.outputs,
        "width": horizontal.outputs,
        "top": vertical.before,
        "left": horizontal.before,
        "tiles_down": tiles_down,
        "tiles_across": tiles_across,
        "tile_count": count,
        "tile_unit": variant.tiles_together,
        "images": outer_axes([batch, *phases], 5),
        "columns": packing.columns,
        "column_unit": column_unit,
        "nc": nc,
        "block_tiles": block,
        "strip_tiles": strip_tiles,
        "slab_tiles": slab_tiles,
        "may_read_in_place": x.dtype.itemsize == item_bytes == images.x[2] and pixel_bytes >= vector,
        "looks_ahead": images.x[1] == op.channels * x.dtype.itemsize and looks_ahead(op, images),
        "weights_stay_cached": less(packing.matrix_bytes, caches().l2 // 2),
        "input_line": vector if is_fused else input_line,
        "input_tile": positions * vector if is_fused else input_tile,
        "input_spread": block * positions if is_fused else 1,
        "steps": steps,
        "parts": parts,
        "part_steps": ceil_div(steps, parts),
        "part_bytes": part_bytes,
        "sums_line": sums_line,
        "sums_tile": sums_tile,
        **starts,
    }
    window = (packing.groups, ceil_div(count, variant.tiles_together), ceil_div(packing.columns, column_unit))
    # Threads that divide the tiles each read all the weights; those that divide the columns each transform all of x.
    has_few_tiles = less(count, mr * choose(less(caches().held, packing.matrix_bytes), 8, 2))
    has_few_groups = less(window[0], minimum(maximum(*window[1:]), 8))
    return op.kernel.plan(
        parameters,
        window=window,
        nanoseconds=packing.groups * positions * tile.nanoseconds(count, channels, packing.columns),
        split_dimension=choose(has_few_groups, choose(has_few_tiles * less(1, window[2]), 2, 1), 0),
        scratch_bytes=scratch_bytes,
    )


def _block_tiles(packing: Packing, tile_bytes: int, mr: int) -> int:
    """Small weights share the cache with a small block. Large ones are read from memory once for each block."""
    fewest = 4 if packing.layout is FUSED.layout else 5
    for_large_weights = maximum(caches().held // tile_bytes // mr, fewest) * mr
    wanted = choose(less(caches().held, packing.matrix_bytes), for_large_weights, 2 * mr)
    return maximum(minimum(wanted, _MOST_BLOCK_BYTES // tile_bytes, packing.tile.max_mc), 1)
