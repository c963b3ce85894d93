"""The arithmetic of quantized addition, in the three precisions that its kernels offer.

In codes, `result = a_weight * a + b_weight * b + bias`. A result may be 0.6 of a code from the exact value, and the
last rounding takes 0.5, so each precision is used only where its own error stays below 0.1.
"""

from __future__ import annotations

import numpy as np

from acl.core.records import NamedTuple, cached_property
from acl.core.tensor import TensorInfo
from acl.operators.elementwise.stages import FLOAT32, FLOAT64, INT16, DType, as_numbers, limits

_INT16_MAX = 2**15 - 1


class Term(NamedTuple):
    """`scale * (code - offset)`; the scale is negative for a subtrahend."""

    offset: int
    scale: float

    @classmethod
    def of(cls, info: TensorInfo, sign: int = 1) -> Term:
        assert info.quantization
        return cls(info.quantization.offset, sign * info.quantization.scale)


class WeightedSum:
    """The codes of `result` for the real value `a + b + number`."""

    def __init__(self, a: Term, b: Term, number: float, result: Term, dtype: DType) -> None:
        self.a, self.b, self.number, self.result, self.dtype = a, b, number, result, dtype

    @cached_property
    def coefficients(self) -> tuple[float, float, float]:
        a_weight, b_weight = self.a.scale / self.result.scale, self.b.scale / self.result.scale
        bias = (
            self.result.offset + self.number / self.result.scale - a_weight * self.a.offset - b_weight * self.b.offset
        )
        return a_weight, b_weight, bias

    @cached_property
    def fraction_bits(self) -> int | None:
        """For bytes in int16. Two weights, two products and the bias each round by half a unit: 2.5 / 32 < 0.1."""
        for bits in (8, 7, 6, 5):
            a_weight, b_weight, bias = map(abs, self._in_fixed_point(bits))
            if a_weight + b_weight + 1 <= _INT16_MAX and bias <= _INT16_MAX:
                return bits
        return None

    @property
    def fits_float32(self) -> bool:
        """Four roundings of a partial sum's size at most: 4 * 2^18 / 2^24 < 0.1."""
        a_weight, b_weight, bias = map(abs, self.coefficients)
        return (a_weight + b_weight) * max(map(abs, limits(self.dtype))) + bias <= 2**18

    def constants(self, precision: str) -> np.ndarray:
        """What the kernel for "fixedpoint", "float", "wide" or "stepwise" reads."""
        if precision == "stepwise":
            return as_numbers((*self.a, *self.b, self.result.scale, self.result.offset), FLOAT32)
        if precision == "fixedpoint":
            assert self.fraction_bits
            return as_numbers([*map(round, self._in_fixed_point(self.fraction_bits)), self.fraction_bits], INT16)
        if precision == "float":
            return as_numbers(self.coefficients, FLOAT32)
        return as_numbers([*self.a, *self.b, self.number, 1 / self.result.scale, self.result.offset], FLOAT64)

    def _in_fixed_point(self, bits: int) -> tuple[float, float, float]:
        """The kernel centres unsigned codes on zero, and its shift floors, so the bias holds the half that rounds."""
        a_weight, b_weight, bias = self.coefficients
        centre = 128 if self.dtype.kind == "u" else 0
        bias += centre * (a_weight + b_weight - 1) + 0.5
        return a_weight * 2 ** (bits + 7), b_weight * 2 ** (bits + 7), bias * 2**bits
