"""Division, extremes, differences, powers and PReLU."""

from __future__ import annotations

from typing import Any

import numpy as np

from acl.core.activation import ActivationLike
from acl.core.quantization import QuantizationInfo
from acl.core.sizes import late
from acl.operators.base import require_tensor
from acl.operators.elementwise.binary import BinaryOperator, Operand
from acl.operators.elementwise.conversion import computable, converted, requantized
from acl.operators.elementwise.integers import exactly, plus_number, product
from acl.operators.elementwise.multiplication import Multiplication
from acl.operators.elementwise.stages import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    Constant,
    Stage,
    Value,
    apply,
    clipped,
    constant,
)
from acl.operators.elementwise.unary import activated


class _ThroughFloats(BinaryOperator):
    """For what no integer instruction does. A float holds narrow integers exactly; the rest go one at a time."""

    def on_whole_numbers(self, row: str, operation: str, a: Any, b: Any, number: int | None) -> Value:
        dtype, size = self.common.dtype, abs(number or 0)
        if dtype.itemsize == 8 or size > 2**52:
            wide = dtype if dtype.itemsize == 8 else INT64
            first, second = (converted(each, wide) if isinstance(each, Value) else number or 0 for each in (a, b))
            return converted(exactly(operation, first, second), dtype)
        working = FLOAT32 if dtype.itemsize <= 2 and size <= 2**23 else FLOAT64
        return converted(apply(row, *self.operands_as(working, a, b, number), cost=0.5), dtype)


class Division(_ThroughFloats, row="arithmetic.div"):
    """`a / b`. Integers truncate, and give 0 for a zero divisor."""

    @property
    def float32_suffices(self) -> bool:
        return True

    def on_floats(self, a: Value, b: Value) -> Value:
        return apply(self.row, a, b, cost=0.2)

    def on_integers(self, a: Any, b: Any) -> Value:
        def quotient(a: Any, b: Any) -> Value:
            return self.on_whole_numbers("arithmetic.quotient", "quotient", a, b, self.number)

        return self.by_table_if_possible(quotient, a, b)


class Power(_ThroughFloats, row="arithmetic.power"):
    """`a ** b`. For integers a negative exponent means a division, which truncates."""

    def on_floats(self, a: Value, b: Value) -> Value:
        exponent = late(np.ndarray.item, b.array) if isinstance(b, Constant) and not b.shape else None
        if exponent == 1:
            return a
        if exponent == -1:
            return apply("arithmetic.div", constant(1, a.dtype), a, cost=0.2)
        if exponent == 2:
            return apply("arithmetic.mul", a, a)
        x = computable(a)
        if exponent == 3:  # As in GELU's approximation. Two roundings stay within the stated error.
            return converted(apply("unary.cube", x), a.dtype)
        if exponent == 0.5:  # As in NumPy, which differs from C's pow at -0 and -inf.
            return converted(apply("unary.sqrt", x, cost=0.4), a.dtype)
        return converted(apply(self.row, x, computable(b), cost=20 if x.dtype == FLOAT64 else 2), a.dtype)

    def on_integers(self, a: Any, b: Any) -> Value:
        number = self.number
        if number is not None and isinstance(a, Value):
            if number == 2:
                x = converted(a, self.common.dtype)
                return product(x, x)
            number = clipped(number, -64 - number % 2, 64 + number % 2)  # Beyond that, only its parity matters.

        def power(a: Any, b: Any) -> Value:
            return self.on_whole_numbers("arithmetic.whole_power", "power", a, b, number)

        return self.by_table_if_possible(power, a, b)


class Minimum(BinaryOperator, row="arithmetic.minimum"):
    """The smaller operand, or NaN if either is."""

    def on_codes(self, a: Any, b: Any) -> Value:
        """Requantizing keeps the order, so it can come first."""
        if self.number is not None or not self.only_clamps:
            return super().on_codes(a, b)
        codes = (requantized(each, info, self.common) for each, info in zip((a, b), self.inputs, strict=True))
        return activated(apply(self.row, *codes), self.activation, self.common.quantization)


class Maximum(Minimum, row="arithmetic.maximum"):
    """The larger operand, or NaN if either is."""


class AbsoluteDifference(BinaryOperator, row="arithmetic.absdiff"):
    """`abs(a - b)`."""

    @property
    def float32_suffices(self) -> bool:
        return self._largest_real() / self._step() <= 2**17

    def on_integers(self, a: Any, b: Any) -> Value:
        if self.number_fits:
            return apply("arithmetic.absdiff", *self.operands_as(self.common.dtype, a, b))
        x = a if isinstance(a, Value) else b
        return plus_number(x, -1 if self.number > 0 else 1, abs(self.number))

    def _largest_real(self) -> float:
        """Each operand is rounded to float32 before the two cancel."""
        return 256**self.common.dtype.itemsize * max(each.quantization.scale for each in self.inputs)

    def _step(self) -> float:
        assert self.common.quantization
        return self.common.quantization.scale


class SquaredDifference(AbsoluteDifference, row="arithmetic.squared_difference"):
    """`(a - b) ** 2`."""

    @property
    def float32_suffices(self) -> bool:
        """The error grows with the largest difference that doesn't saturate."""
        return self._largest_real() * (256**self.common.dtype.itemsize / self._step()) ** 0.5 <= 2**16

    def on_floats(self, a: Value, b: Value) -> Value:
        difference = apply("addition.sub", a, b)
        return apply("arithmetic.mul", difference, difference)

    def on_integers(self, a: Any, b: Any) -> Value:
        difference = super().on_integers(a, b)
        return product(difference, difference)


class PRelu(BinaryOperator, row="arithmetic.prelu"):
    """`a` where it is positive, and elsewhere `a * b`."""

    @property
    def float32_suffices(self) -> bool:
        return True

    def __init__(
        self, a: Operand, b: Operand, *, activation: ActivationLike = None, quantization: QuantizationInfo | None = None
    ) -> None:
        self._check(require_tensor("a", a), b, activation=activation, quantization=quantization)

    def on_integers(self, a: Any, b: Any) -> Value:
        x, sloped = converted(a, self.common.dtype), Multiplication(*self.inputs).compute(a, b)
        return Stage("logic.select", (Stage("logic.less", (constant(0, x.dtype), x), BOOL), x, sloped), x.dtype)
