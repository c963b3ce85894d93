"""The one-pass method for small windows over planes of one channel, and over RGB images that they halve."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl._kernels.pooling.pooling_tables import plane_divisors
from acl.core.sizes import late, maximum
from acl.core.tensor import Strides
from acl.operators.pooling.base import PoolingBase
from acl.operators.pooling.info import PoolingType
from acl.runtime import cpu
from acl.runtime.caches import caches
from acl.runtime.kernels import Plan, lane_of, table

_REACH = 2  # The most pixels by which the kernel moves a vector.
_TALLEST = 5
_LARGEST_CODE_WINDOW = 3  # Every divisor up to 3 by 3 has an exact Q15 reciprocal.


def applies(pooling: PoolingBase) -> bool:
    dtype, kind = pooling.inputs[0].dtype, pooling.info.type
    if len(pooling.slides) > 2 or kind is PoolingType.L2 or pooling.requantizes or pooling.ties_to_even:
        return False
    if dtype.itemsize > 1 and dtype != np.float32:
        return False
    down, across = pooling.slides
    halves_rgb = dtype == np.uint8 and across.stride == 2 and pooling.pixel_channels == 3
    if pooling.pixel_channels > 1 and not halves_rgb:
        return False
    reach = maximum(across.before, across.size - 1 - across.before)
    if reach > _REACH or across.stride > 2 or across.dilation > 1 or down.size > _TALLEST:
        return False
    if dtype.itemsize == 1 and kind is PoolingType.AVG:
        is_padded = any(slide.before or slide.after for slide in pooling.slides)
        counts_offset = is_padded and pooling.offsets[0] and not pooling.info.exclude_padding
        return maximum(down.size, across.size) <= _LARGEST_CODE_WINDOW and not counts_offset
    return True


def plan(pooling: PoolingBase, strides: Sequence[Strides]) -> Plan:
    (x,), (planes, rows, _) = pooling.inputs, pooling.window
    parameters = {
        "geometry": pooling.geometry(*strides[:2]),
        "lane": lane_of(x.dtype),
        "kind": pooling.arithmetic()["kind"],
        "band_planes": maximum(caches().l1 // 4 * planes // x.nbytes, 1),  # Small planes go together.
        "divisors": table(_divisors(pooling), np.uint8) if pooling.info.type is PoolingType.AVG else 0,
    }
    assert pooling.sum_type is not None
    return pooling.kernel.plan(parameters, window=(planes, rows), nanoseconds=pooling.nanoseconds(pooling.sum_type))


def _divisors(pooling: PoolingBase) -> np.ndarray:
    down, across = pooling.slides
    is_float, vector_bytes = pooling.inputs[0].dtype == np.float32, cpu.load_family("pooling_planes").VECTOR_BYTES
    pixel_lanes = 1 if pooling.pixel_channels == 1 else 4
    return late(plane_divisors, across, down.size, pooling.info.exclude_padding, is_float, vector_bytes, pixel_lanes)
