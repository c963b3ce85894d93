"""Comparisons, logic on truth values and on bits, and selection."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import TensorInfo
from acl.operators.base import require_tensor
from acl.operators.elementwise import driver
from acl.operators.elementwise.base import INTEGERS, Elementwise, require_plain, result_quantization
from acl.operators.elementwise.binary import BinaryOperator, Operand, common_type, number_beside, saturated
from acl.operators.elementwise.conversion import converted, quantized, requantized
from acl.operators.elementwise.integers import wrapped
from acl.operators.elementwise.stages import BOOL, FLOAT64, UINT8, Constant, Stage, Value, apply, constant


class ComparisonOperation(enum.Enum):
    """The relation that `ElementwiseComparison` tests."""

    EQUAL = enum.auto()
    NOT_EQUAL = enum.auto()
    GREATER = enum.auto()
    GREATER_EQUAL = enum.auto()
    LESS = enum.auto()
    LESS_EQUAL = enum.auto()


class Comparison(BinaryOperator, row="logic.comparison"):
    """Codes are compared by their exact real values."""

    takes_booleans = True

    def __init__(self, a: Operand, b: Operand, *, operation: ComparisonOperation | str) -> None:
        self.operation = arguments.member("operation", operation, ComparisonOperation)
        self._check(a, b)
        if self.common.dtype == BOOL:
            self.common = TensorInfo(self.common.shape, UINT8)
        self.outputs = (TensorInfo(self.common.shape, BOOL),)

    def on_floats(self, a: Value, b: Value) -> Value:
        name = self.operation.name.lower()
        return Stage(f"logic.{name.replace('greater', 'less')}", (b, a) if "greater" in name else (a, b), BOOL)

    def on_integers(self, a: Any, b: Any) -> Value:
        if self.number_fits:
            return self.on_floats(*self.operands_as(self.common.dtype, a, b))
        # A number beyond the type's range stands to every element as it does to 0.
        x, sign = a if isinstance(a, Value) else b, 1 if self.number > 0 else -1
        holds = driver.evaluate(self.on_floats(*(constant(0 if each is x else sign, FLOAT64) for each in (a, b))))
        return Stage("logic.equal" if holds else "logic.not_equal", (x, x), BOOL)

    def on_codes(self, a: Any, b: Any) -> Value:
        if self.number is None and self.inputs[0].quantization == self.inputs[1].quantization:
            return self.on_floats(a, b)
        return self.by_table_if_possible(lambda a, b: self.on_floats(*self.reals(FLOAT64, a, b)), a, b)


def _truth(x: Any) -> Value:
    """Bytes that are 0 where `x` is."""
    if not isinstance(x, Value):
        return constant(bool(x), BOOL)
    return x if x.dtype.itemsize == 1 else converted(x, BOOL)


class LogicalAnd(Elementwise, row="logic.logical_and", types=("u8",)):
    """Whatever isn't 0 is true, so the operands' types may differ."""

    takes_scalars = True

    def __init__(self, a: Operand, b: Operand) -> None:
        if not any(isinstance(each, TensorInfo) for each in (a, b)):
            raise Error(f"a or b must be an array or a Tensor, got the numbers {a!r} and {b!r}")
        for name, each in (("a", a), ("b", b)):
            if isinstance(each, TensorInfo):
                require_plain(name, each, "biuf")
            else:
                number_beside(TensorInfo((), FLOAT64), name, each)
        self.inputs, self.outputs = (a, b), (TensorInfo(self.broadcast(a=a, b=b), BOOL),)

    def compute(self, a: Any, b: Any) -> Value:
        return Stage(self.row, (_truth(a), _truth(b)), BOOL)


class LogicalOr(LogicalAnd, row="logic.logical_or", types=("u8",)):
    """Whether either operand isn't 0."""


class LogicalXor(LogicalAnd, row="logic.logical_xor", types=("u8",)):
    """Whether just one operand isn't 0."""


class LogicalNot(Elementwise, row="logic.logical_not", types=("u8",)):
    """Whether the operand is 0."""

    def __init__(self, x: TensorInfo) -> None:
        require_plain("x", x, "biuf")
        self.inputs, self.outputs = (x,), (TensorInfo(x.shape, BOOL),)

    def compute(self, x: Value) -> Value:
        if x.dtype.itemsize == 1:
            return Stage(self.row, (x,), BOOL)
        return Stage("logic.equal", (x, constant(0, x.dtype)), BOOL)


class BitwiseAnd(BinaryOperator, row="logic.bit_and", types=INTEGERS):
    """A number may be signed or not, so long as its bits fit: -2 and 254 are the same mask."""

    takes_booleans = True

    def __init__(self, a: Operand, b: Operand) -> None:
        for name, each in (("a", a), ("b", b)):
            if isinstance(each, TensorInfo):
                require_plain(name, each, "biu")
        self._check(a, b)
        if self.number is not None:
            dtype = self.common.dtype
            bits = 1 if dtype == BOOL else 8 * dtype.itemsize
            if not -(2 ** (bits - 1)) <= self.number < 2**bits:
                raise arguments.refusal("a number", self.number, f"a mask of {bits} bits beside {dtype}")
            self.number = self.number % 2 if dtype == BOOL else wrapped(self.number, dtype)

    def on_integers(self, a: Any, b: Any) -> Value:
        row = self.row.replace("bit", "logical") if self.common.dtype == BOOL else self.row
        return apply(row, *self.operands_as(self.common.dtype, a, b))


class BitwiseOr(BitwiseAnd, row="logic.bit_or", types=INTEGERS):
    """The bits that either operand has."""


class BitwiseXor(BitwiseAnd, row="logic.bit_xor", types=INTEGERS):
    """The bits that just one operand has."""


class BitwiseNot(Elementwise, row="logic.bit_not", types=INTEGERS):
    """Every bit flipped."""

    def __init__(self, x: TensorInfo) -> None:
        require_plain("x", x, "biu")
        self.inputs, self.outputs = (x,), (x,)

    def compute(self, x: Value) -> Value:
        return apply("logic.logical_not" if x.dtype == BOOL else self.row, x)


class Select(Elementwise, row="logic.select"):
    """`a` where the condition isn't 0, and elsewhere `b`. Two numbers give `dtype`, or else NumPy's type for them."""

    takes_scalars = True

    def __init__(
        self,
        condition: TensorInfo,
        a: Operand,
        b: Operand,
        *,
        dtype: Any = None,
        quantization: QuantizationInfo | None = None,
    ) -> None:
        require_plain("condition", require_tensor("condition", condition), "biuf")
        choices = {"a": a, "b": b}
        tensors = {name: each for name, each in choices.items() if isinstance(each, TensorInfo)}
        if tensors:
            first, dtype = next(iter(tensors.values())), common_type(tensors, dtype, takes_booleans=True)
        else:
            numbers: tuple[Any, ...] = (a, b)
            natural = np.result_type(*(each if isinstance(each, np.generic) else each.__class__(0) for each in numbers))
            first = TensorInfo((), natural if dtype is None else dtype, quantization)
            dtype = first.dtype
        shape = self.broadcast(condition=condition, a=a, b=b)
        result = TensorInfo(shape, dtype, result_quantization(first, quantization))
        self._numbers = {name: number_beside(result, name, x) for name, x in choices.items() if name not in tensors}
        self.inputs, self.outputs = (condition, a, b), (result,)

    def compute(self, condition: Value, a: Any, b: Any) -> Value:
        choices = map(self._as_result, "ab", (a, b), self.inputs[1:])
        return Stage(self.row, (_truth(condition), *choices), self.outputs[0].dtype)

    def _as_result(self, name: str, x: Any, info: Any) -> Value:
        result = self.outputs[0]
        if isinstance(x, Value):
            return requantized(x, info, result) if result.quantization else converted(x, result.dtype)
        if result.quantization:
            return Constant(driver.evaluate(quantized(constant(self._numbers[name], FLOAT64), result)))
        return saturated(self._numbers[name], result.dtype)
