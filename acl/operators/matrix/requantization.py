"""The output stage by itself: int32 sums to codes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.sizes import ceil_div, late, maximum
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DTypeLike
from acl.operators.base import Operator
from acl.operators.matrix.multipliers import LARGEST_FLOAT32, Multipliers
from acl.operators.matrix.output_stage import OutputStage, Rounding
from acl.runtime.kernels import MicroKernel, Plan

_BLOCK_ROWS, _BLOCK_COLUMNS = 16, 256  # As in `_kernels/matrix/requantization.pyx`.


class Requantization(Operator):
    """`clamp(round((sums + bias) * multiplier) + offset, low, high)`. Biases and multipliers go by the last axis.

    The result has `quantization`, if that is given, and then `offset` defaults to that one's.
    """

    kernels = (MicroKernel("s32_requantize", lambda _: True, "requantization.requantize"),)
    returns_array = True

    def __init__(
        self,
        int32s: TensorInfo,
        bias: TensorInfo | None = None,
        *,
        multiplier: float | Sequence[float] | np.ndarray,
        offset: int | None,
        dtype: DTypeLike,
        rounding: Rounding | str = Rounding.NEAREST_EVEN,
        low: int | None = None,
        high: int | None = None,
        quantization: QuantizationInfo | None = None,
    ) -> None:
        if int32s.dtype != np.int32:
            raise Error(f"int32s must be int32, got {int32s}")
        self.columns = int32s.shape[-1] if int32s.ndim else 1
        if bias and (bias.shape, bias.dtype) != ((self.columns,), np.int32):
            raise Error(f"bias must be int32 {(self.columns,)} for int32s of {int32s}, got {bias}")
        dtype = arguments.dtype("dtype", dtype)
        if dtype.kind not in "iu" or dtype.itemsize > 2:
            raise arguments.refusal("dtype", dtype.name, "uint8, int8, uint16 or int16")
        result, limits = TensorInfo(int32s.shape, dtype, quantization), np.iinfo(dtype)
        if quantization and quantization.is_per_channel:
            raise Error(f"the result must have one scale, got {result}")
        offset = (quantization.offset if quantization else 0) if offset is None else offset
        offset = arguments.integer("offset", offset, limits.min, limits.max)
        low = limits.min if low is None else arguments.integer("low", low, limits.min, limits.max)
        high = limits.max if high is None else arguments.integer("high", high, low, limits.max)
        self._period = len(multiplier) if arguments.is_sequence(multiplier) else 1  # type: ignore[arg-type]
        self.stage = OutputStage(
            TensorInfo(int32s.shape, dtype, QuantizationInfo(1.0, offset)),
            _multipliers(multiplier, self.columns),
            rounding=arguments.member("rounding", rounding, Rounding),
        )
        self.stage.low, self.stage.high = low - offset, high - offset
        self.inputs, self.outputs = (int32s, bias), (result,)

    def plan(self, strides: Sequence[Strides]) -> Plan:
        (int32s, bias), period = self.inputs, self._period
        # Short rows are joined, with their multipliers repeated.
        columns = self.columns if bias else period * maximum(_BLOCK_COLUMNS // period, 1)
        parameters = {"stage": self.stage.parameters(columns), "total": int32s.size, "columns": columns}
        window = (ceil_div(int32s.size, columns * _BLOCK_ROWS), ceil_div(columns, _BLOCK_COLUMNS))
        scratch_bytes = 4 * _BLOCK_ROWS * _BLOCK_COLUMNS
        return self.kernel.plan(parameters, window=window, nanoseconds=int32s.size / 4, scratch_bytes=scratch_bytes)


def _multipliers(value: Any, columns: int) -> Multipliers:
    if arguments.is_sequence(value):
        return late(_listed_multipliers, value, columns)
    if arguments.real("multiplier", value) < 0:
        raise _bad_multiplier(value, columns)
    return Multipliers.one(arguments.real("multiplier", value))


def _listed_multipliers(value: Sequence[float], columns: int) -> Multipliers:
    values = [arguments.real("multiplier", each) for each in value]
    if len(values) not in (1, columns) or not values or min(values) < 0:
        raise _bad_multiplier(value, columns)
    return Multipliers(np.minimum(values, LARGEST_FLOAT32), min(max(values), LARGEST_FLOAT32))


def _bad_multiplier(value: object, columns: int) -> Error:
    return arguments.refusal("multiplier", value, f"a number that isn't negative, or {columns} of them")
