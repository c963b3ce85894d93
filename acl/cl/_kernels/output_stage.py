"""The integers and floats that go into a sum of products, and what becomes of the sum. See `OutputStage`."""

from __future__ import annotations

import numpy as np

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.activations import CURVES
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.elementwise import Chain
from acl.cl._kernels.memory import Index, Memory, tile_type
from acl.cl._kernels.numbers import as_type, clamped, nearest_int32
from acl.core.activation import ScaledActivation
from acl.core.tensor import TensorInfo
from acl.operators.matrix.output_stage import OutputStage, Rounding, deepest_in_int32


def sum_type(x: TensorInfo, weights: TensorInfo, depth: int) -> DataType:
    deepest = deepest_in_int32(x, weights)
    return DataType.FP32 if deepest is None else DataType.INT32 if depth <= deepest else DataType.INT64


def per_channel(builder: Builder, key: object, values: np.ndarray, channel: Index, width: int) -> Tile:
    """Of one value, or of one for each channel, `width` from `channel` on."""
    if (values == values[0]).all():
        return builder.scalar(key, values[0])
    return builder.table(values).load(channel, width, 1, width)


def zero_code(builder: Builder, name: str, info: TensorInfo, channel: Index = 0, width: int = 1) -> Tile | None:
    """The int32 offset of a factor, if it has one."""
    offsets = np.atleast_1d(info.quantization.offset if info.quantization else 0).astype(np.int32)
    return per_channel(builder, f"{name} offset", offsets, channel, width) if offsets.any() else None


def centred(values: Tile, zero: Tile | None, data_type: DataType) -> Tile:
    """Elements of a factor as they are multiplied."""
    values = values if values.data_type.is_float else values.cast(DataType.INT32)
    return as_type(values if zero is None else values - zero, data_type)


class Finisher:
    def __init__(
        self, builder: Builder, stage: OutputStage, bias: Memory | None, residual: Memory | None, chain: Chain
    ) -> None:
        self._scale: Tile | None = None
        self._weight_scales: Memory | None = None
        self._builder, self._stage, self._bias, self._chain = builder, stage, bias, chain
        self._residual = residual if stage.residual else None

    def finish(self, index: Tile, sums: Tile, channel: Index, channels: int, residual: Tile | None = None) -> None:
        """Sums from the result's flat `index` on. `channels` is their width if they go along the channels, else 1.

        A load can't start before an earlier store, so a caller with many sums may read their `residual` beforehand.
        """
        self._channel, self._channels = channel, channels
        result = self._stage.result
        bias = self._bias.load_flat(self._bias.layout.shape, channel, channels) if self._bias else None
        if self._residual and residual is None:
            residual = self._residual.load_flat(result.shape, index, sums.width)
        if result.dtype.kind == "f":
            self._chain.finish(index, self._floats(sums, bias, residual))
            return
        sums = sums if bias is None else _exact_sum(sums, bias)
        if result.quantization:
            sums = (self._rounded(sums, residual) + self._number("offset", np.int32)).cast(tile_type(result.dtype))
        else:
            sums = _saturated(sums) if residual is None else _saturated(_exact_sum(_saturated(sums), residual))
            sums = ckw.maximum(sums, 0) if self._stage.activation else sums
        self._chain.finish(index, sums)

    def rescale(self, x_quantization: Memory, weight_scales: Memory | None) -> Tile:
        """For floats, by scales that are read at run time: x's, and any that stand in for the stage's multipliers.

        Returns x's offset.
        """
        self._scale, offset = (x_quantization.load_flat((2,), place, 1) for place in range(2))
        self._weight_scales = weight_scales
        return offset.cast(DataType.INT32)

    def _multipliers(self) -> Tile:
        if scales := self._weight_scales:
            multipliers = scales.load_flat(scales.layout.shape, self._channel, self._channels)
        else:
            multipliers = self._by_channel("multipliers")
        return multipliers if self._scale is None else multipliers * self._scale

    def _number(self, name: str, dtype: type[np.generic]) -> Tile:
        return self._builder.scalar((name, dtype), dtype(getattr(self._stage, name)))

    def _by_channel(self, name: str) -> Tile:
        return per_channel(self._builder, name, getattr(self._stage, name), self._channel, self._channels)

    def _floats(self, sums: Tile, bias: Tile | None, residual: Tile | None) -> Tile:
        activation = self._stage.activation
        if not sums.data_type.is_float or (self._stage.multipliers != 1).any():
            sums = as_type(sums, DataType.FP32) * self._multipliers()
        sums = sums if bias is None else sums + bias
        sums = sums if residual is None else ckw.fma(residual, self._number("residual_scale", np.float32), sums)
        if activation is None:
            return sums
        if activation.bounds:
            return clamped(sums, self._number("low", np.float32), self._number("high", np.float32))
        with np.errstate(over="ignore"):
            a, b = (self._builder.scalar(name, np.float32(getattr(activation, name))) for name in "ab")
        curve = CURVES[activation.function](sums, a, b)
        if not isinstance(activation, ScaledActivation):
            return curve
        factor = self._builder.scalar("curve_factor", np.float32(activation.factor))
        return ckw.fma(curve, factor, self._builder.scalar("curve_shift", np.float32(activation.shift)))

    def _rounded(self, sums: Tile, residual: Tile | None) -> Tile:
        if self._stage.rounding is Rounding.NEAREST_EVEN:
            return self._nearest(sums, residual)
        if sums.data_type is DataType.INT32:
            return self._fixed(sums)
        narrow = _saturated(sums)
        return ckw.where(narrow.cast(DataType.INT64) == sums, self._fixed(narrow), self._nearest(sums, None))

    def _nearest(self, sums: Tile, residual: Tile | None) -> Tile:
        real = sums.cast(DataType.FP32) * self._by_channel("multipliers")
        if residual is not None:
            extra = residual.cast(DataType.FP32) - self._number("residual_offset", np.float32)
            real = real + extra * self._number("residual_scale", np.float32)
        return nearest_int32(ckw.clamp(real, self._number("low", np.float32), self._number("high", np.float32)))

    def _fixed(self, sums: Tile) -> Tile:
        fraction, shift = (self._by_channel(name).cast(DataType.INT64) for name in ("fractions", "shifts"))
        wide = sums.cast(DataType.INT64)
        if self._stage.rounding is Rounding.SINGLE:
            scaled = (wide * fraction + (1 << (30 - shift))) >> (31 - shift)
        else:
            # A sum that leaves int32 here is far past any code, so clamping it changes nothing.
            doubled = ckw.clamp(wide * (1 << ckw.maximum(shift, 0)), -(2**31), 2**31 - 1)
            product, right = (doubled * fraction + 2**30) >> 31, ckw.maximum(-shift, 0)
            half = (1 << right) >> 1
            scaled = ckw.where(product < 0, -((half - product) >> right), (product + half) >> right)
        return as_type(ckw.clamp(scaled, self._number("low", np.int64), self._number("high", np.int64)), DataType.INT32)


def _exact_sum(a: Tile, b: Tile) -> Tile:
    return as_type(a, DataType.INT64) + as_type(b, DataType.INT64)


def _saturated(sums: Tile) -> Tile:
    return sums if sums.data_type is DataType.INT32 else ckw.clamp(sums, -(2**31), 2**31 - 1).cast(DataType.INT32)
