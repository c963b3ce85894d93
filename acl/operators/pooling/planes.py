"""The one-pass method for small windows over planes of one channel, and over RGB images that they halve."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from acl.operators.pooling.info import PoolingType
from acl.runtime import cpu

if TYPE_CHECKING:
    from acl.operators.pooling.operator import Pooling

_REACH = 2  # The most pixels by which the kernel moves a vector.
_TALLEST = 5
_LARGEST_CODE_WINDOW = 3  # Every divisor up to 3 by 3 has an exact Q15 reciprocal.


def applies(pooling: Pooling) -> bool:
    dtype, kind = pooling.inputs[0].dtype, pooling.info.type
    if len(pooling.slides) > 2 or kind is PoolingType.L2 or pooling.requantizes or pooling.ties_to_even:
        return False
    down, across = pooling.slides
    halves_rgb = pooling.pixel_channels == 3 and dtype == np.uint8 and across.stride == 2
    if pooling.pixel_channels > 1 and not halves_rgb:
        return False
    reach = max(across.before, across.size - 1 - across.before)
    if reach > _REACH or across.stride > 2 or across.dilation > 1 or down.size > _TALLEST:
        return False
    if dtype.itemsize == 1 and kind is PoolingType.AVG:
        is_padded = any(slide.before or slide.after for slide in pooling.slides)
        counts_offset = is_padded and pooling.offsets[0] and not pooling.info.exclude_padding
        return max(down.size, across.size) <= _LARGEST_CODE_WINDOW and not counts_offset
    return dtype.itemsize == 1 or dtype == np.float32


def divisors(pooling: Pooling) -> np.ndarray:
    """The table that `Planes` in `_kernels/pooling/pooling_planes.pyx` describes."""
    down, across = pooling.slides
    is_float = pooling.inputs[0].dtype == np.float32
    repeats = 1 if pooling.pixel_channels == 1 else 4
    lanes = cpu.load_family("pooling_planes").VECTOR_BYTES // (4 if is_float else 2) // repeats
    last = (across.outputs - 1) // lanes
    starts = (np.array([[0], [1], [last - 1], [last]]) * lanes + np.arange(lanes)) * across.stride - across.before
    low, high = (0, across.extent) if pooling.info.exclude_padding else (-across.before, across.extent + across.after)
    columns = np.maximum(np.minimum(starts + across.size, high) - np.maximum(starts, low), 1)
    counts = np.arange(1, down.size + 1)[:, None, None] * columns.repeat(repeats, 1)
    if is_float:
        return np.stack([-counts, 1 / counts], 2).astype(np.float32)
    # A reciprocal a little too large sends ties away from zero.
    return np.stack([np.minimum(2**15 // counts + 1, 2**15 - 1)] * 2, 2).astype(np.int16)
