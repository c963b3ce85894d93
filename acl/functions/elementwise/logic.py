"""Comparisons, logic and selection."""

from __future__ import annotations

from typing import Any

from acl.core.quantization import QuantizationInfo
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.elementwise import logic
from acl.operators.elementwise.logic import ComparisonOperation

__all__ = [
    "BitwiseAnd",
    "BitwiseNot",
    "BitwiseOr",
    "BitwiseXor",
    "ComparisonOperation",
    "ElementwiseComparison",
    "Equal",
    "Greater",
    "GreaterEqual",
    "Less",
    "LessEqual",
    "LogicalAnd",
    "LogicalNot",
    "LogicalOr",
    "LogicalXor",
    "NotEqual",
    "Select",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "equal",
    "greater",
    "greater_equal",
    "less",
    "less_equal",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "not_equal",
    "where",
]


class ElementwiseComparison(Function):
    """Any of the six comparisons. The result is bool."""

    _operator = logic.Comparison

    def configure(self, a: TensorLike, b: TensorLike, out: TensorLike, operation: ComparisonOperation | str) -> None:
        self._bind((a, b), (out,), operation=operation)


class _Relation(Function):
    _operator = logic.Comparison
    _operation: ComparisonOperation

    def configure(self, a: TensorLike, b: TensorLike, out: TensorLike) -> None:
        self._bind((a, b), (out,), operation=self._operation)


class Equal(_Relation):
    """`out = a == b`, as bool."""

    _operation = ComparisonOperation.EQUAL


class NotEqual(_Relation):
    """`out = a != b`, as bool."""

    _operation = ComparisonOperation.NOT_EQUAL


class Greater(_Relation):
    """`out = a > b`, as bool."""

    _operation = ComparisonOperation.GREATER


class GreaterEqual(_Relation):
    """`out = a >= b`, as bool."""

    _operation = ComparisonOperation.GREATER_EQUAL


class Less(_Relation):
    """`out = a < b`, as bool."""

    _operation = ComparisonOperation.LESS


class LessEqual(_Relation):
    """`out = a <= b`, as bool."""

    _operation = ComparisonOperation.LESS_EQUAL


class _OfTwo(Function):
    def configure(self, a: TensorLike, b: TensorLike, out: TensorLike) -> None:
        self._bind((a, b), (out,))


class _OfOne(Function):
    def configure(self, x: TensorLike, out: TensorLike) -> None:
        self._bind((x,), (out,))


class LogicalAnd(_OfTwo):
    """`out = a and b`, as `logical_and` computes it."""

    _operator = logic.LogicalAnd


class LogicalOr(_OfTwo):
    """`out = a or b`, as `logical_or` computes it."""

    _operator = logic.LogicalOr


class LogicalXor(_OfTwo):
    """`out = bool(a) != bool(b)`, as `logical_xor` computes it."""

    _operator = logic.LogicalXor


class LogicalNot(_OfOne):
    """`out = not x`, as `logical_not` computes it."""

    _operator = logic.LogicalNot


class BitwiseAnd(_OfTwo):
    """`out = a & b`, as `bitwise_and` computes it."""

    _operator = logic.BitwiseAnd


class BitwiseOr(_OfTwo):
    """`out = a | b`, as `bitwise_or` computes it."""

    _operator = logic.BitwiseOr


class BitwiseXor(_OfTwo):
    """`out = a ^ b`, as `bitwise_xor` computes it."""

    _operator = logic.BitwiseXor


class BitwiseNot(_OfOne):
    """`out = ~x`, as `bitwise_not` computes it."""

    _operator = logic.BitwiseNot


class Select(Function):
    """`out = a if condition else b`, as `where` computes it."""

    _operator = logic.Select

    def configure(self, condition: TensorLike, a: TensorLike, b: TensorLike, out: TensorLike) -> None:
        self._bind((condition, a, b), (out,), dtype=FROM_OUTPUT, quantization=FROM_OUTPUT)


def equal(a: TensorLike, b: TensorLike, *, out: TensorLike = None) -> Result:
    """`a == b` as bool, for operands under the rules of `add`. Quantized tensors compare by their real values."""
    return call("equal", logic.Comparison, (a, b), out, operation="equal")


def not_equal(a: TensorLike, b: TensorLike, *, out: TensorLike = None) -> Result:
    """`a != b`, under the rules of `equal`."""
    return call("not_equal", logic.Comparison, (a, b), out, operation="not_equal")


def greater(a: TensorLike, b: TensorLike, *, out: TensorLike = None) -> Result:
    """`a > b`, under the rules of `equal`."""
    return call("greater", logic.Comparison, (a, b), out, operation="greater")


def greater_equal(a: TensorLike, b: TensorLike, *, out: TensorLike = None) -> Result:
    """`a >= b`, under the rules of `equal`."""
    return call("greater_equal", logic.Comparison, (a, b), out, operation="greater_equal")


def less(a: TensorLike, b: TensorLike, *, out: TensorLike = None) -> Result:
    """`a < b`, under the rules of `equal`."""
    return call("less", logic.Comparison, (a, b), out, operation="less")


def less_equal(a: TensorLike, b: TensorLike, *, out: TensorLike = None) -> Result:
    """`a <= b`, under the rules of `equal`."""
    return call("less_equal", logic.Comparison, (a, b), out, operation="less_equal")


def logical_and(a: TensorLike, b: TensorLike, *, out: TensorLike = None) -> Result:
    """Whether both `a` and `b` are other than 0, as bool. They broadcast, and may have any types."""
    return call("logical_and", logic.LogicalAnd, (a, b), out)


def logical_or(a: TensorLike, b: TensorLike, *, out: TensorLike = None) -> Result:
    """Whether `a` or `b` is other than 0, as bool. They broadcast, and may have any types."""
    return call("logical_or", logic.LogicalOr, (a, b), out)


def logical_xor(a: TensorLike, b: TensorLike, *, out: TensorLike = None) -> Result:
    """Whether just one of `a` and `b` is other than 0, as bool. They broadcast, and may have any types."""
    return call("logical_xor", logic.LogicalXor, (a, b), out)


def logical_not(x: TensorLike, *, out: TensorLike = None) -> Result:
    """Whether `x` is 0, as bool."""
    return call("logical_not", logic.LogicalNot, (x,), out)


def bitwise_and(a: TensorLike, b: TensorLike, *, out: TensorLike = None) -> Result:
    """`a & b` for integers or bool. Either may be a number whose bits fit the type."""
    return call("bitwise_and", logic.BitwiseAnd, (a, b), out)


def bitwise_or(a: TensorLike, b: TensorLike, *, out: TensorLike = None) -> Result:
    """`a | b`, under the rules of `bitwise_and`."""
    return call("bitwise_or", logic.BitwiseOr, (a, b), out)


def bitwise_xor(a: TensorLike, b: TensorLike, *, out: TensorLike = None) -> Result:
    """`a ^ b`, under the rules of `bitwise_and`."""
    return call("bitwise_xor", logic.BitwiseXor, (a, b), out)


def bitwise_not(x: TensorLike, *, out: TensorLike = None) -> Result:
    """`~x` for integers or bool."""
    return call("bitwise_not", logic.BitwiseNot, (x,), out)


def where(
    condition: TensorLike,
    a: TensorLike,
    b: TensorLike,
    *,
    dtype: Any = None,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`a` where `condition` is other than 0, and elsewhere `b`. All three broadcast.

    `a` and `b` follow the rules of `add`, but both may be numbers; the result then has `dtype`, or else NumPy's type.
    """
    return call("where", logic.Select, (condition, a, b), out, dtype=dtype, quantization=quantization)
