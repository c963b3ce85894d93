"""What an output stage multiplies its sums by, and the tables that its kernels read. Scales may be traced."""

from __future__ import annotations

import numpy as np

from acl.core.quantization import QuantizationInfo, extremes
from acl.core.records import NamedTuple
from acl.core.sizes import float32, late, minimum
from acl.core.types import DTypeLike
from acl.runtime.kernels import Table, table

LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_WIDEST_LANES = 16


class Multipliers(NamedTuple):
    """One number, or a float64 array of one for each channel. None is above `largest`, which float32 can hold."""

    values: float | np.ndarray
    largest: float

    @classmethod
    def one(cls, value: float) -> Multipliers:
        value = minimum(value, LARGEST_FLOAT32)
        return cls(value, value)

    @classmethod
    def of_scales(cls, x: float, weights: QuantizationInfo, result: float, in_float32: bool) -> Multipliers:
        """`x * weights / result`, in float64 or with each step rounded to float32."""

        def multiplier(scale: float) -> float:
            return float32(float32(x * scale) / result) if in_float32 else x * scale / result

        if not weights.is_per_channel:
            return cls.one(multiplier(weights.scale))
        values = late(_for_each_scale, x, weights.scale, result, np.float32 if in_float32 else np.float64)
        return cls(values, minimum(multiplier(extremes(weights.scale)[1]), LARGEST_FLOAT32))

    def tables(self, channels: int, in_fixed_point: bool) -> dict[str, Table | int]:
        """Their fields of the `OutputStage` of `matrix/output_stage.pxd`."""
        fractions, shifts = late(fixed_point, self.values) if in_fixed_point else (0, 0)
        return {
            "multipliers": per_channel(self.values, channels, np.float32),
            "fractions": per_channel(fractions, channels, np.int32) if in_fixed_point else 0,
            "shifts": per_channel(shifts, channels, np.int32) if in_fixed_point else 0,
        }


def _for_each_scale(x: float, weights: np.ndarray, result: float, working: type[np.floating]) -> np.ndarray:
    with np.errstate(over="ignore", under="ignore"):
        values = working(x) * weights.astype(working) / working(result)
    return np.minimum(values, LARGEST_FLOAT32, dtype=np.float64)


def fixed_point(multipliers: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Q31 fractions from 1/2 up to 1, and the powers of two that go with them."""
    mantissas, shifts = np.frexp(np.atleast_1d(multipliers))
    fractions = np.floor(mantissas * 2.0**31 + 0.5)
    carries = fractions == 2.0**31
    fractions, shifts = np.where(carries, 2.0**30, fractions), shifts + carries
    return np.where(shifts < -31, 0, fractions).astype(np.int32), shifts.clip(-31, 30).astype(np.int32)


def per_channel(values: float | np.ndarray, channels: int, dtype: DTypeLike) -> Table:
    """For a kernel that may read a whole vector from any channel on. The values repeat to fill it."""
    return table(late(_repeated, values, channels, dtype), dtype)


def _repeated(values: float | np.ndarray, channels: int, dtype: DTypeLike) -> np.ndarray:
    filled = np.zeros(channels + _WIDEST_LANES, dtype)
    if isinstance(values, np.ndarray):
        filled[:channels].reshape(-1, len(values))[:] = values
    else:
        filled.fill(values)
    return filled
