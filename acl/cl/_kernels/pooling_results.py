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
from acl.core.errors import Error
from acl.core.sizes import identity, late, minimum
from acl.operators.pooling import Pooling, PoolingType

_LARGEST_FACTOR = 1e20


def _factors(multiplier: float, taps: int) -> np.ndarray:
    return np.minimum(multiplier / np.arange(taps + 1).clip(1), _LARGEST_FACTOR).astype(np.float32)


class Results:
    def __init__(self, builder: Builder, pooling: Pooling) -> None:
        if pooling.ties_to_even:
            raise Error("acl.cl has no pooling that rounds ties to even")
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
        if not pooling.requantizes:
            return self._exact_mean(total + self._like(total, divisor - real) * offset if offset else total, divisor)
        total = total - self._like(total, real) * offset
        if total.data_type is DataType.INT32:
            return self._requantized(total, divisor)
        total = total.cast(DataType.FP64)
        return self._nearest_away(total / (self._like(total, divisor) / pooling.multiplier))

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
            return self._nearest_away(ckw.sqrt(total / (count / self._pooling.multiplier / self._pooling.multiplier)))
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

    def _requantized(self, centred: Tile, divisor: Index) -> Tile:
        """The factor is worked out in float64, so a divisor that varies looks it up."""
        pooling = self._pooling
        if isinstance(divisor, int):
            key = "pooling factor", identity(divisor)
            factor = self._builder.real(key, minimum(pooling.multiplier / divisor, _LARGEST_FACTOR))
        else:
            factor = self._builder.look_up(late(_factors, pooling.multiplier, self._taps), divisor)
        return nearest_code(centred.cast(DataType.FP32) * factor + pooling.offsets[1], self._dtype)

    def _nearest_away(self, mean: Tile) -> Tile:
        mean = ckw.clamp(mean + self._pooling.offsets[1], *limits(self._dtype))
        return (mean + ckw.copysign(0.5, mean)).cast(DataType.INT64).cast(tile_type(self._dtype))
