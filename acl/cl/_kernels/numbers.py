"""Small pieces of arithmetic that several kernels share."""

from __future__ import annotations

from typing import Any

import numpy as np

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.memory import tile_type


def as_type(x: Tile, data_type: DataType) -> Tile:
    return x if x.data_type is data_type else x.cast(data_type)


def is_nan(x: Tile) -> Tile:
    return x != x


def without_nan(x: Tile) -> Tile:
    return ckw.where(is_nan(x), 0, x)


def at_least(x: Tile, low: Tile | float) -> Tile:
    """Unlike `fmax`, it keeps a NaN in `x`."""
    return ckw.where(x < low, low, x) if x.data_type.is_float else ckw.maximum(x, low)


def at_most(x: Tile, high: Tile | float) -> Tile:
    return ckw.where(x > high, high, x) if x.data_type.is_float else ckw.minimum(x, high)


def clamped(x: Tile, low: Tile | float, high: Tile | float) -> Tile:
    return at_most(at_least(x, low), high)


def limits(dtype: Any) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def nearest_code(real: Tile, dtype: Any) -> Tile:
    """A float that isn't NaN as an integer of at most 16 bits: clamped, with ties to even."""
    return nearest_int32(ckw.clamp(real, *limits(dtype))).cast(tile_type(dtype))


def offset_code(real: Tile, offset: Tile, dtype: Any) -> Tile:
    """`rint(real) + offset`, saturated, for a whole float32 offset. NaN gives the offset."""
    low, high = limits(dtype)
    bounded = ckw.clamp(without_nan(real), low - offset, high - offset)
    return (nearest_int32(bounded) + offset.cast(DataType.INT32)).cast(tile_type(dtype))


def nearest_int32(real: Tile) -> Tile:
    """Of a float below 2^22, with ties to even. Adding is several times as fast as a GPU's conversion."""
    if real.data_type is not DataType.FP32:
        return real.cast(DataType.INT32, nearest=True)
    return (real + 1.5 * 2**23).bitcast(DataType.INT32) - 0x4B400000


def times_q15(a: Tile, b: Tile | int) -> Tile:
    """The CPU's `mul_q15`, in int32."""
    return (a * b + 2**14) >> 15


def rounded_to_half(x: Tile) -> Tile:
    """The float32 that storing `x` as float16 and loading it would give."""
    size = abs(x)
    power = ckw.clamp((size.bitcast(DataType.UINT32) & 0x7F800000).bitcast(DataType.FP32), 2.0**-14, 2.0**15)
    # In a sum with this, the last place of a float32 is the last place of the float16.
    shifter = power * 2.0**13
    return ckw.copysign(ckw.where(size >= 65520, float("inf"), (size + shifter) - shifter), x)


def unsigned(x: Tile) -> Tile:
    """The same bits in the type whose arithmetic wraps; in OpenCL C a signed overflow is undefined."""
    return x.bitcast(DataType(f"uint{8 * x.data_type.size}"))
