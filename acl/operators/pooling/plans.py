"""Pooling's traversal: the method, the bands and the kernels' parameters."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from acl.core.tensor import Strides
from acl.core.types import DataLayout
from acl.operators.pooling import planes
from acl.operators.pooling.info import PoolingType
from acl.operators.repack import NO_REPACK, repack
from acl.operators.sliding import Slide
from acl.runtime import cpu
from acl.runtime.kernels import Plan, lane_of

if TYPE_CHECKING:
    from acl.operators.pooling.operator import Pooling

MANY_CHANNELS = 8

_NO_DEPTH = Slide(1, 1, 1, 1, 0, 0, 1)
_CHANNEL_BLOCK = 64
_VECTOR_BYTES = 64  # The widest tier's.
# By the side of a halving window. From here on, part of a vector per pixel beats two passes over whole rows.
_MASKED_BYTES = {2: 8, 3: 32}
_BAND_BYTES = 128 << 10  # Of input, which a direct band's edges find in the second-level cache.
_LINES_BYTES = 8 << 10  # Three such buffers stay in the first-level cache.
_LONGEST_LINE_BYTES = 512 << 10
_LONG_ROW_BYTES = 2048  # Its edges, which go a pixel at a time, then cost little.
_SLACK_BYTES = 512
# By the stride. The rows that a taller slide reads may all fall in one set of the first-level cache.
_SLIDE_ROWS = {0: 1, 1: 4, 2: 3}


def method(pooling: Pooling) -> str:
    """Chosen without the strides, since it fixes the order of float sums."""
    *others, across = pooling.slides
    channels, size = pooling.pixel_channels, pooling.inputs[0].dtype.itemsize
    if planes.applies(pooling):
        return "planar"
    if across.span > 4 * across.extent + 64 or across.span * channels * 4 > _LONGEST_LINE_BYTES:
        return "direct"
    is_max = pooling.info.type is PoolingType.MAX
    down = math.prod(slide.size for slide in others)
    widens = size == 1 and not is_max  # Each load then costs a shuffle too.
    saves_loads = down * across.size > (1 if widens else 1.5) * (
        down * across.extent / across.outputs + across.size + 2
    )
    fills_a_vector = channels * size * (1 + widens) >= _narrowest_direct_pixel(pooling)
    is_direct = fills_a_vector and not saves_loads
    if _advance(pooling) and pooling.inputs[0].dtype.name in ("float32", "uint8", "int8") and not pooling.requantizes:
        is_direct = fills_a_vector or (across.stride == 1 and across.extent * channels * size >= _LONG_ROW_BYTES)
    return "direct" if is_direct and not (is_max and pooling.requantizes) else "separable"


def _narrowest_direct_pixel(pooling: Pooling) -> int:
    """In bytes. Float sums go by the widest tier's vector, so that every tier adds in one order."""
    dtype, (*_, down, across) = pooling.inputs[0].dtype, pooling.slides
    if dtype.kind == "f" and pooling.info.type is not PoolingType.MAX:
        return _VECTOR_BYTES
    vector = int(cpu.load_family("pooling").VECTOR_BYTES)
    has_masks = vector == _VECTOR_BYTES and (dtype.itemsize == 1 or dtype == np.float32) and not pooling.requantizes
    if has_masks and len(pooling.slides) == across.stride == down.stride == 2 and down.size == across.size:
        return _MASKED_BYTES.get(across.size, vector) if down.dilation == 1 else vector
    return vector


def _advance(pooling: Pooling) -> int:
    """The stride of 3x3 windows that share rows of taps with those below them; otherwise 0."""
    *others, down, across = pooling.slides
    is_3x3 = down.size == across.size == 3 and all(slide.size == 1 for slide in others)
    return down.stride if is_3x3 and down.stride <= 2 and down.dilation == 1 else 0


def values(pooling: Pooling, source: Strides, target: Strides) -> Plan:
    parameters, window = _shared(pooling, source, target)
    if pooling.sum_type is None:
        return pooling.kernel.plan(parameters, window=window, nanoseconds=5 * _loads(pooling))
    nanoseconds = max(_loads(pooling) * pooling.sum_type.itemsize / 130, pooling.inputs[0].nbytes / 60)
    if pooling.method == "planar":
        parameters |= {
            "lane": lane_of(pooling.inputs[0].dtype),
            "band_planes": max(_LINES_BYTES * window[0] // pooling.inputs[0].nbytes, 1),
            "divisors": planes.divisors(pooling),
        }
        return pooling.kernel.plan(parameters, window=window[:2], nanoseconds=nanoseconds)
    combiners = cpu.load_family("pooling").COMBINERS
    is_max = pooling.info.type is PoolingType.MAX
    bands = _direct_bands(pooling) if pooling.method == "direct" else _separable_bands(pooling, pooling.sum_type)
    parameters |= bands | {
        "sum_lane": lane_of(pooling.sum_type),
        "advance": _advance(pooling),
        "slide_rows": _SLIDE_ROWS[_advance(pooling)],
        "combiner": combiners[pooling.info.type.name.lower(), None if is_max else pooling.sum_type.name],
        "requantizer": combiners["avg", "int32"] if is_max and pooling.requantizes else 0,
    }
    blocks = pooling.pixel_channels // _CHANNEL_BLOCK if pooling.method == "direct" else 1
    return pooling.kernel.plan(
        parameters,
        window=(*window, max(blocks, 1)),
        split_dimension=_split_dimension((*window, blocks)),
        nanoseconds=nanoseconds,
        scratch_bytes=3 * bands["buffer_bytes"],
    )


def indices(pooling: Pooling, source: Strides, target: Strides) -> Plan:
    parameters, window = _shared(pooling, source, target)
    dtype, pixels = pooling.inputs[0].dtype, math.prod(slide.extent for slide in pooling.slides)
    fits_int32 = pixels < 2**31 and dtype.itemsize <= 4 and dtype != np.uint32
    kernel = pooling.kernel._replace(entry=f"pooling_indices.{'indices' if fits_int32 else 'wide_indices'}")
    return kernel.plan(parameters, window=window, nanoseconds=_loads(pooling) / 4)


def _loads(pooling: Pooling) -> int:
    return pooling.outputs[0].size * math.prod(min(slide.size, slide.extent) for slide in pooling.slides)


def _split_dimension(window: tuple[int, ...]) -> int:
    """The outermost that balances the threads. Columns come last, since parts of a row share cache lines."""
    return max((0, 1, 3, 2), key=lambda dimension: min(window[dimension], 16))


def _shared(pooling: Pooling, source: Strides, target: Strides) -> tuple[dict[str, Any], tuple[int, int, int]]:
    """The parameters and window that all of pooling's kernels have."""
    deep, down, across = axes = (_NO_DEPTH, *pooling.slides)[-3:]
    is_planar = pooling.info.layout is DataLayout.NCHW

    def steps(strides: Strides) -> dict[str, Any]:
        batch, *spatial, channel = pooling.axes.strides(strides)
        return {"group": batch, "plane": channel if is_planar else batch, "spatial": [0, *spatial][-3:]}

    geometry = {
        "planes": pooling.channels if is_planar else pooling.batch,
        "channels": pooling.pixel_channels,
        "axes": [s._asdict() | {"interior_stop": (s.extent + s.before - s.span) // s.stride + 1} for s in axes],
        "excludes_padding": pooling.info.exclude_padding,
        "source": steps(source),
        "target": steps(target),
    }
    scaling = {
        "lane": lane_of(pooling.inputs[0].dtype),
        "requantizes": pooling.requantizes,
        "ties_to_even": pooling.ties_to_even,
        "input_offset": pooling.offsets[0],
        "output_offset": pooling.offsets[1],
        "multiplier": pooling.multiplier,
    }
    count = pooling.batch * pooling.channels // pooling.pixel_channels
    parameters = {"geometry": geometry, "scaling": scaling, "kind": list(PoolingType).index(pooling.info.type)}
    return parameters, (count, deep.outputs * down.outputs, across.outputs)


def _band(pooling: Pooling, rows: int, columns: int) -> dict[str, int]:
    height = pooling.slides[-2].outputs
    return {"band_planes": max(1, rows // height), "band_rows": max(1, min(rows, height)), "band_columns": columns}


def _direct_bands(pooling: Pooling) -> dict[str, Any]:
    down, across = pooling.slides[-2:]
    row_bytes = down.stride * across.extent * pooling.pixel_channels * pooling.inputs[0].dtype.itemsize
    slide_rows = _SLIDE_ROWS[_advance(pooling)]
    band = _band(pooling, max(_BAND_BYTES // row_bytes // slide_rows, 1) * slide_rows, across.outputs)
    return band | {"line_pixels": 0, "buffer_bytes": 0, "is_staged": False, "repack": NO_REPACK}


def _separable_bands(pooling: Pooling, sum_type: np.dtype[Any]) -> dict[str, Any]:
    across, pixel = pooling.slides[-1], pooling.pixel_channels * sum_type.itemsize
    room = max(_LINES_BYTES // pixel, min(8 * across.span, _LONGEST_LINE_BYTES // pixel), across.span)
    strips = -(-across.outputs // ((room - across.span) // across.stride + 1))
    columns = -(-across.outputs // strips)
    line_pixels = (columns - 1) * across.stride + across.span
    result_pixel = pooling.pixel_channels * pooling.inputs[0].dtype.itemsize
    strided = repack([0], result_pixel, across.stride * result_pixel)
    is_max = pooling.info.type is PoolingType.MAX
    has_edge_jobs = not is_max and (
        across.before > 0 or (across.outputs - 1) * across.stride + across.span > across.extent
    )
    if across.stride == 1 or across.stride * pixel > _VECTOR_BYTES // 2 or strided["units_per_block"] < 2:
        strided = NO_REPACK
    else:
        # The last job's excess must end within its own line.
        line_pixels += across.stride + (-(-_VECTOR_BYTES // pixel) if not is_max else 0)
    is_small = pixel < _VECTOR_BYTES and (across.stride > 1 or has_edge_jobs or columns * pixel < _VECTOR_BYTES)
    is_staged = is_small or (is_max and pooling.requantizes)
    all_rows = pooling.outputs[0].size // (across.outputs * pooling.pixel_channels)
    band = _band(pooling, min(_LINES_BYTES // (line_pixels * pixel), all_rows), columns)
    used = band["band_planes"] * band["band_rows"] * (line_pixels * pixel + _VECTOR_BYTES) + across.span * pixel
    buffer_bytes = used // 64 * 64 + _SLACK_BYTES
    return band | {"line_pixels": line_pixels, "buffer_bytes": buffer_bytes, "is_staged": is_staged, "repack": strided}
