"""What pooling keeps while it goes over a window. A total is a few tiles, and totals combine in any order."""

from __future__ import annotations

import math

import numpy as np

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.memory import Index, lanes, tile_type
from acl.cl._kernels.numbers import as_type, is_nan, limits
from acl.cl._kernels.reduction import Total
from acl.core.errors import Error
from acl.operators.pooling import Pooling, PoolingType


class Totals:
    filler: float = 0  # A value that leaves a total as it is.
    word: DataType | None = None  # The type of a value, if it holds four bytes and not one element.

    def term(self, values: Tile, place: Index) -> Total:
        """The total of one tap."""
        return [values]

    def combine(self, a: Total, b: Total) -> Total:
        return [x + y for x, y in zip(a, b, strict=True)]

    def settle(self, total: Total) -> Tile:
        """The maxima or the sums, one for each element."""
        return total[0]

    def unscaled(self, result: Tile, total: Total) -> Tile:
        """Undoes any scaling in what `settle` gave, once the result has been made from it."""
        return result


class Sum(Totals):
    def __init__(self, data_type: DataType) -> None:
        self._type = data_type

    def term(self, values: Tile, place: Index) -> Total:
        return [as_type(values, self._type)]


class SumOfSquares(Totals):
    def __init__(self, data_type: DataType, offset: int) -> None:
        self._type, self.filler = data_type, offset

    def term(self, values: Tile, place: Index) -> Total:
        centred = as_type(values, self._type) - self.filler if self.filler else as_type(values, self._type)
        return [centred * centred]


class ScaledSumOfSquares(Totals):
    """For float32, whose squares may leave its range where their root doesn't. So they are summed at three scales."""

    _DOWN, _UP, _SMALL = 2.0**-80, 2.0**100, 2.0**-80

    def term(self, values: Tile, place: Index) -> Total:
        return [each * each for each in (values, values * self._DOWN, values * self._UP)]

    def settle(self, total: Total) -> Tile:
        return self._by_size(total[0], *total)

    def unscaled(self, result: Tile, total: Total) -> Tile:
        return self._by_size(total[0], result, result * (1 / self._DOWN), result * (1 / self._UP))

    def _by_size(self, squares: Tile, usual: Tile, large: Tile, small: Tile) -> Tile:
        return ckw.where(squares == math.inf, large, ckw.where(squares < self._SMALL, small, usual))


class PackedSum(Totals):
    """Adds bytes without unpacking them: the odd ones two to a word, and whole words, which then give the even ones."""

    word = DataType.UINT32

    def __init__(self, dtype: np.dtype, taps: int) -> None:
        self._bias, self._taps = -limits(dtype)[0], taps  # The bias makes a byte unsigned.

    def term(self, values: Tile, place: Index) -> Total:
        words = values ^ self._bias * 0x01010101
        return [words, words >> 8 & 0x00FF00FF]

    def settle(self, total: Total) -> Tile:
        even, odd = total[0] - (total[1] << 8), total[1]
        parts = (lanes(each) for each in (even & 0xFFFF, odd & 0xFFFF, even >> 16, odd >> 16))
        sums = ckw.concatenate([lane for word in zip(*parts, strict=True) for lane in word])
        return sums.bitcast(DataType.INT32) - self._bias * self._taps


class Maximum(Totals):
    def __init__(self, dtype: np.dtype) -> None:
        self.filler = -math.inf if dtype.kind == "f" else limits(dtype)[0]

    def combine(self, a: Total, b: Total) -> Total:
        return [ckw.maximum(x, y) for x, y in zip(a, b, strict=True)]


class FloatMaximum(Maximum):
    """`fmax` drops NaN. A sum of magnitudes remembers it, for less than a test at every tap would cost."""

    def term(self, values: Tile, place: Index) -> Total:
        return [values, abs(values)]

    def combine(self, a: Total, b: Total) -> Total:
        return [ckw.maximum(a[0], b[0]), a[1] + b[1]]

    def settle(self, total: Total) -> Tile:
        return ckw.where(is_nan(total[1]), total[1], total[0])


class PackedMaximum(Maximum):
    """The largest of some words has their largest top byte, so a byte need only be shifted there."""

    def __init__(self, dtype: np.dtype) -> None:
        self._type, self.word = tile_type(dtype), tile_type(f"{dtype.kind}4")
        self.filler = np.full(4, limits(dtype)[0], dtype).view(self.word.value).item()

    def term(self, values: Tile, place: Index) -> Total:
        return [values << 8 * byte for byte in range(4)]

    def settle(self, total: Total) -> Tile:
        a, b, c, d = (each.bitcast(DataType.UINT32) >> 24 for each in total)
        return (a << 24 | b << 16 | c << 8 | d).bitcast(self._type)


class PlacedMaximum(Maximum):
    """With the place of the first maximum, or of the first NaN."""

    def __init__(self, dtype: np.dtype, builder: Builder) -> None:
        super().__init__(dtype)
        self._builder = builder

    def term(self, values: Tile, place: Index) -> Total:
        return [values, self._builder.variable("place", self._builder.index_type, values.width, place)]

    def combine(self, a: Total, b: Total) -> Total:
        wins, ties = b[0] > a[0], b[0] == a[0]
        if a[0].data_type.is_float:
            wins, ties = wins | (is_nan(b[0]) & ~is_nan(a[0])), ties | is_nan(b[0])
        wins |= ties & (b[1] < a[1])
        return [ckw.where(wins, y, x) for x, y in zip(a, b, strict=True)]


def totals_for(builder: Builder, pooling: Pooling, packs: bool) -> Totals:
    """`packs` says that every tap is read, as whole 32-bit words."""
    dtype, kind = pooling.inputs[0].dtype, pooling.info.type
    packs = packs and dtype.itemsize == 1
    if len(pooling.outputs) > 1:
        return PlacedMaximum(dtype, builder)
    if kind is PoolingType.MAX:
        return (FloatMaximum if dtype.kind == "f" else PackedMaximum if packs else Maximum)(dtype)
    if dtype == np.float32 and kind is PoolingType.L2:
        return ScaledSumOfSquares()
    if dtype.kind == "f":
        return SumOfSquares(tile_type(dtype), 0) if kind is PoolingType.L2 else Sum(tile_type(dtype))
    if pooling.sum_type is None:
        raise Error(f"acl.cl has no sum wide enough for windows of {pooling.inputs[0]}; use the CPU function")
    if kind is PoolingType.L2:
        return SumOfSquares(DataType.FP64, pooling.offsets[0])
    if packs:
        return PackedSum(dtype, math.prod(slide.size for slide in pooling.slides))
    return Sum(DataType.INT64 if pooling.sum_type == np.float64 else DataType.INT32)
