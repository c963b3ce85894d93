"""The direct and the separable method of `_kernels/pooling/pooling.pyx`, which go in cache-sized bands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core.sizes import ceil_div, choose, less, maximum, minimum
from acl.core.tensor import Strides
from acl.operators.pooling.base import PoolingBase
from acl.operators.pooling.info import PoolingType
from acl.operators.repack import NO_REPACK, repack
from acl.runtime import cpu
from acl.runtime.caches import caches
from acl.runtime.kernels import Plan, lane_of, routine

_CHANNEL_BLOCK = 64  # As in `pooling/geometry.pxd`.
_VECTOR_BYTES = 64  # The widest tier's.
# By the side of a halving window. From here on, part of a vector per pixel beats two passes over whole rows.
_MASKED_BYTES = {2: 8, 3: 32}
_LONGEST_LINE_BYTES = 512 << 10
_LONG_ROW_BYTES = 2048  # Its edges, which go a pixel at a time, then cost little.
_SLACK_BYTES = 512
_LONGEST_FLOAT32_SUM = 1024
_AMPLE_ITERATIONS = 16  # For balancing the threads.
# By the stride. The rows that more outputs read may all fall in one set of the first-level cache.
# `pooling/loops.pxd` unrolls these counts.
_ROWS_TOGETHER = {0: 1, 1: 4, 2: 3}


def is_too_wide_to_separate(pooling: PoolingBase) -> bool:
    """A line of sums would be mostly padding, or wouldn't fit the cache."""
    across = pooling.slides[-1]
    return across.span > 4 * across.extent + 64 or across.span * pooling.pixel_channels * 4 > _LONGEST_LINE_BYTES


def is_direct(pooling: PoolingBase) -> bool:
    *others, across = pooling.slides
    dtype, is_max = pooling.inputs[0].dtype, pooling.info.type is PoolingType.MAX
    if is_too_wide_to_separate(pooling):
        return True
    if is_max and pooling.requantizes:
        return False
    widens = _widens(pooling)
    pixel_bytes = pooling.pixel_channels * dtype.itemsize
    fills_a_vector = pixel_bytes * (2 if widens else 1) >= _narrowest_direct_pixel(pooling)
    if dtype.name in ("float32", "uint8", "int8") and not pooling.requantizes and _shared_row_stride(pooling):
        return fills_a_vector or (across.stride == 1 and across.extent * pixel_bytes >= _LONG_ROW_BYTES)
    down = math.prod(slide.size for slide in others)
    direct_loads, separable_loads = down * across.size, down * across.extent / across.outputs + across.size + 2
    return fills_a_vector and direct_loads <= (1 if widens else 1.5) * separable_loads


def _widens(pooling: PoolingBase) -> bool:
    """Whether bytes are summed in wider lanes. Each load then costs a shuffle too."""
    return pooling.inputs[0].dtype.itemsize == 1 and pooling.info.type is not PoolingType.MAX


def _narrowest_direct_pixel(pooling: PoolingBase) -> int:
    """In bytes. Float sums go by the widest tier's vector, so that every tier adds in one order."""
    dtype, (*_, down, across) = pooling.inputs[0].dtype, pooling.slides
    if dtype.kind == "f" and pooling.info.type is not PoolingType.MAX:
        return _VECTOR_BYTES
    vector = int(cpu.load_family("pooling").VECTOR_BYTES)
    has_masks = vector == _VECTOR_BYTES and (dtype.itemsize == 1 or dtype == np.float32) and not pooling.requantizes
    if has_masks and len(pooling.slides) == across.stride == down.stride == 2 and down.dilation == 1:
        return next((size for side, size in _MASKED_BYTES.items() if down.size == across.size == side), vector)
    return vector


def _shared_row_stride(pooling: PoolingBase) -> int:
    """The stride of 3x3 windows that share rows of taps with those below them; otherwise 0."""
    *others, down, across = pooling.slides
    is_3x3 = across.size == 3 and down.size == 3 and all(slide.size == 1 for slide in others)
    return int(down.stride) if is_3x3 and down.stride <= 2 and down.dilation == 1 else 0


def _rows_together(pooling: PoolingBase) -> int:
    """Bytes take longer to widen and sum than to load, so they share more."""
    return _ROWS_TOGETHER[_shared_row_stride(pooling)] * (2 if _widens(pooling) else 1)


def plan_direct(pooling: PoolingBase, strides: Sequence[Strides]) -> Plan:
    down, across = pooling.slides[-2:]
    row_bytes = down.stride * across.extent * pooling.pixel_channels * pooling.inputs[0].dtype.itemsize
    together = _rows_together(pooling)
    band_bytes = caches().l2 // 4  # Of input, which the band's edges then find in that cache.
    band = _band(pooling, maximum(band_bytes // row_bytes // together, 1) * together, across.outputs)
    band |= {"line_pixels": 0, "buffer_bytes": 0, "is_staged": False, "repack": NO_REPACK}
    sum_type = _sum_type(pooling, math.prod(slide.size for slide in pooling.slides))
    return _plan(pooling, strides, sum_type, band, maximum(pooling.pixel_channels // _CHANNEL_BLOCK, 1))


def plan_separable(pooling: PoolingBase, strides: Sequence[Strides]) -> Plan:
    *others, across = pooling.slides
    is_max = pooling.info.type is PoolingType.MAX
    sum_type = _sum_type(pooling, math.prod(slide.size for slide in others) + across.size)
    pixel = pooling.pixel_channels * sum_type.itemsize
    lines_bytes = caches().l1 // 4  # Three such buffers stay in the cache.
    room = maximum(lines_bytes // pixel, minimum(8 * across.span, _LONGEST_LINE_BYTES // pixel), across.span)
    strips = ceil_div(across.outputs, (room - across.span) // across.stride + 1)
    columns = ceil_div(across.outputs, strips)
    line_pixels = (columns - 1) * across.stride + across.span

    picking = NO_REPACK
    if across.stride * pixel <= _VECTOR_BYTES // 2 and across.stride > 1:
        result_pixel = pooling.pixel_channels * pooling.inputs[0].dtype.itemsize
        if (found := repack([0], result_pixel, across.stride * result_pixel))["units_per_block"] > 1:
            picking = found
            # The last job's excess must end within its own line.
            line_pixels += across.stride + (0 if is_max else ceil_div(_VECTOR_BYTES, pixel))

    has_edge_jobs = 0 if is_max else less(0, maximum(across.before, across.overhang))
    has_short_jobs = maximum(less(1, across.stride), has_edge_jobs, less(columns * pixel, _VECTOR_BYTES))
    is_staged = 1 if is_max and pooling.requantizes else less(pixel, _VECTOR_BYTES) * has_short_jobs
    planes, rows, _ = pooling.window
    band = _band(pooling, minimum(lines_bytes // (line_pixels * pixel), planes * rows), columns)
    used = band["band_planes"] * band["band_rows"] * (line_pixels * pixel + _VECTOR_BYTES) + across.span * pixel
    buffer_bytes = used // 64 * 64 + _SLACK_BYTES
    band |= {"line_pixels": line_pixels, "buffer_bytes": buffer_bytes, "is_staged": is_staged, "repack": picking}
    return _plan(pooling, strides, sum_type, band, 1)


def _sum_type(pooling: PoolingBase, chain: int) -> np.dtype[Any]:
    """A long chain of additions needs float64 to stay accurate."""
    assert pooling.sum_type is not None
    adds_float32 = pooling.sum_type == np.float32 and pooling.info.type is not PoolingType.MAX
    return np.dtype(np.float64) if adds_float32 and chain > _LONGEST_FLOAT32_SUM else pooling.sum_type


def _band(pooling: PoolingBase, rows: int, columns: int) -> dict[str, Any]:
    height = pooling.slides[-2].outputs
    return {
        "band_planes": maximum(1, rows // height),
        "band_rows": maximum(1, minimum(rows, height)),
        "band_columns": columns,
    }


def _combiner(kind: PoolingType, sum_type: np.dtype[Any]) -> int:
    if kind is PoolingType.MAX:
        return routine("pooling.largest")
    return routine(f"pooling.{'mean' if kind is PoolingType.AVG else 'root_mean_square'}_in_{sum_type.name}")


def _plan(
    pooling: PoolingBase, strides: Sequence[Strides], sum_type: np.dtype[Any], band: dict[str, Any], blocks: int
) -> Plan:
    kind, window, shared_row_stride = pooling.info.type, (*pooling.window, blocks), _shared_row_stride(pooling)
    requantizes_maxima = kind is PoolingType.MAX and pooling.requantizes
    parameters = {
        "geometry": pooling.geometry(*strides[:2]),
        **pooling.arithmetic(),
        **band,
        "sum_lane": lane_of(sum_type),
        "advance": shared_row_stride,
        "rows_together": _rows_together(pooling),
        "combiner": _combiner(kind, sum_type),
        "requantizer": _combiner(PoolingType.AVG, np.dtype(np.int32)) if requantizes_maxima else 0,
    }
    return pooling.kernel.plan(
        parameters,
        window=window,
        split_dimension=_split_dimension(window),
        nanoseconds=pooling.nanoseconds(sum_type),
        scratch_bytes=3 * band["buffer_bytes"],
    )


def _split_dimension(window: tuple[int, ...]) -> int:
    """The outermost that balances the threads. Columns come last, since parts of a row share cache lines."""
    best, most = 0, 0
    for dimension in (0, 1, 3, 2):
        iterations = minimum(window[dimension], _AMPLE_ITERATIONS)
        best, most = choose(less(most, iterations), dimension, best), maximum(most, iterations)
    return best
