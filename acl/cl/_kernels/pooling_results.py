"""From a window's maximum or sum to its result. `Pooling` states the formulas."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.memory import Index, tile_type
from acl.cl._kernels.numbers import as_type, limits, nearest_code, unsigned
from acl.cl._kernels.sizes import known_at_most
from acl.cl._kernels.windows import real_taps
from acl.core.sizes import identity, late
from acl.operators.pooling import Pooling, PoolingType

_LARGEST_FACTOR = 1e20


def _factor(divisor: int, multiplier: float, divides: bool) -> float:
    factor = max(divisor / multiplier, 1 / _LARGEST_FACTOR) if divides else multiplier / divisor
    return min(factor, _LARGEST_FACTOR)


def _factors(taps: int, multiplier: float, divides: bool) -> np.ndarray:
    return np.array([_factor(max(divisor, 1), multiplier, divides) for divisor in range(taps + 1)], np.float32)


class Results:
    def __init__(self, builder: Builder, pooling: Pooling) -> None:
        self._builder, self._pooling, self._kind = builder, pooling, pooling.info.type
        self._dtype, self._taps = pooling.inputs[0].dtype, math.prod(slide.size for slide in pooling.slides)

    def of(self, total: Tile, pixel: Sequence[Index]) -> Tile:
        pooling, offset = self._pooling, self._pooling.offsets[0]
        if self._kind is PoolingType.MAX:
            return self._requantized(total.cast(DataType.INT32) - offset, 1) if pooling.requantizes else total
        real = self._count(pixel, padded=False)
        divisor = real if pooling.info.exclude_padding else self._count(pixel, padded=True)
        if total.data_type.is_float:
            return self._mean_in_float(total, divisor)
        if not pooling.requantizes and not pooling.ties_to_even:
            return self._exact_mean(total + self._like(total, divisor - real) * offset if offset else total, divisor)
        total = total - self._like(total, real) * offset
        if not pooling.requantizes:
            return self._even_mean(total, divisor)
        if total.data_type is DataType.INT32:
            return self._requantized(total, divisor)
        total = total.cast(DataType.FP64)
        return self._nearest(total / (self._like(total, divisor) / pooling.multiplier))

    def _count(self, pixel: Sequence[Index], padded: bool) -> Index:
        along = zip(self._pooling.slides, pixel, strict=True)
        return math.prod(real_taps(slide, output, padded)[1] for slide, output in along)

    def _like(self, tile: Tile, count: Index) -> Tile:
        if isinstance(count, int):
            return self._builder.writer.constant(count, tile.data_type)
        return as_type(count, tile.data_type)

    def _mean_in_float(self, total: Tile, divisor: Index) -> Tile:
        count = self._like(total, divisor)
        if self._dtype.kind != "f":
            return self._nearest(ckw.sqrt(total / (count / self._pooling.multiplier / self._pooling.multiplier)))
        mean = total * (1 / count) if self._dtype == np.float16 else total / count  # float16 can't tell them apart.
        return ckw.sqrt(mean) if self._kind is PoolingType.L2 else mean

    def _exact_mean(self, total: Tile, divisor: Index) -> Tile:
        """Rounds ties away from zero. The dividend is raised until it is unsigned, so that division floors."""
        count, lowest = self._like(total, divisor), limits(self._dtype)[0]
        half = ckw.where(total < 0, (count - 1) >> 1, count >> 1) if lowest else count >> 1
        dividend, count = unsigned(total + (half - count * lowest)), unsigned(count)
        if self._dtype.itemsize == 1 and known_at_most(self._taps, 256):
            # Exact, since the dividend is below 256 * count and the reciprocal's error is below count.
            mean = dividend * ((count + (2**24 - 1)) / count) >> 24
        else:
            mean = dividend / count
        return (mean.bitcast(total.data_type) + lowest).cast(tile_type(self._dtype))

    def _even_mean(self, centred: Tile, divisor: Index) -> Tile:
        count, size = self._like(centred, divisor), ckw.maximum(centred, -centred)
        whole = size / count
        mean = whole + (2 * (size - whole * count) + (whole & 1) > count).cast(whole.data_type)
        return (ckw.where(centred < 0, -mean, mean) + self._pooling.offsets[1]).cast(tile_type(self._dtype))

    def _requantized(self, centred: Tile, divisor: Index) -> Tile:
        """The factor is worked out in float64, so a divisor that differs between windows looks it up."""
        builder, pooling, real = self._builder, self._pooling, centred.cast(DataType.FP32)
        options = pooling.multiplier, pooling.ties_to_even
        if isinstance(divisor, int):
            factor = builder.real(("pooling factor", identity(divisor)), late(_factor, divisor, *options))
        else:
            factor = builder.look_up(late(_factors, self._taps, *options), divisor)
        real = ckw.rint(builder.divide_exactly(real, factor)) if pooling.ties_to_even else real * factor
        return nearest_code(real + pooling.offsets[1], self._dtype)

    def _nearest(self, mean: Tile) -> Tile:
        mean = ckw.rint(mean) if self._pooling.ties_to_even else mean
        mean = ckw.clamp(mean + self._pooling.offsets[1], *limits(self._dtype))
        return (mean + ckw.copysign(0.5, mean)).cast(DataType.INT64).cast(tile_type(self._dtype))
