"""Arithmetic for planners, whose ints and floats may be traced (see `tracing.py`). Only `settle` records a guard.

`min`, `max` and `if` work on traced values too, but each new outcome of their guards has the planner traced again.
"""

from __future__ import annotations

from typing import Any, TypeVar

from acl._kernels.scheduler.tape import Template, Traced, hint, nearest_float32
from acl._kernels.scheduler.tape import has_traced as is_traced
from acl.core.tracing import Late, Real, Size, Trace, fits_register, late, settle
from acl.core.types import Record

__all__ = [
    "Late",
    "Real",
    "Size",
    "Template",
    "Trace",
    "ceil_div",
    "choose",
    "equal",
    "float32",
    "hint",
    "identity",
    "is_traced",
    "late",
    "less",
    "maximum",
    "minimum",
    "python_number",
    "round_up",
    "settle",
]

Number = TypeVar("Number", int, float)
_TRACED = (Size, Real)


def identity(value: Any) -> Any:
    """A key that is equal for two nests of one trace only if they are equal at every binding."""
    if type(value) is Size:
        value = value.trace.simplest(value)
    if type(value) in (Size, Real, Late):
        return Traced, value.register
    if isinstance(value, (tuple, list)):
        return tuple(map(identity, value))
    if isinstance(value, dict):
        return tuple((key, identity(item)) for key, item in value.items())
    if isinstance(value, Record) and is_traced(value):
        return type(value), identity(value.__dict__)
    return value


def ceil_div(count: int, unit: int) -> int:
    """For a positive unit."""
    return (count + unit - 1) // unit


def round_up(count: int, unit: int) -> int:
    return ceil_div(count, unit) * unit


def less(a: float, b: float) -> int:
    """1 if `a < b`, else 0. Their product is "and", and their maximum "or"."""
    trace = _trace_of(a, b)
    return trace.apply("less", python_number(a), python_number(b)) if trace else int(a < b)


def equal(a: float, b: float) -> int:
    """1 if `a == b`, else 0."""
    trace = _trace_of(a, b)
    return trace.apply("equal", python_number(a), python_number(b)) if trace else int(a == b)


def choose(condition: int, first: Number, second: Number) -> Number:
    """`first if condition else second`. Only a choice between an int and a float needs a guard."""
    traced: Any = condition.trace.simplest(condition) if type(condition) is Size else condition
    if type(traced) is not Size:
        return first if traced else second
    first, second = python_number(first), python_number(second)
    if first is second or (type(first) is type(second) is int and first == second):
        return first
    if type(hint(first)) is not type(hint(second)) or not all(map(fits_register, (first, second))):
        return first if traced else second
    return traced.trace.choose(traced, first, second)


def minimum(first: Number, *others: Number) -> Number:
    for other in others:
        first = _extreme("minimum", first, other)
    return first


def maximum(first: Number, *others: Number) -> Number:
    for other in others:
        first = _extreme("maximum", first, other)
    return first


def float32(value: float) -> float:
    """The nearest float32, which may be infinite."""
    trace = _trace_of(value, None)
    return trace.apply("to_float32", value) if trace else nearest_float32(value)


def _extreme(name: str, a: Number, b: Number) -> Number:
    trace = _trace_of(a, b)
    if trace is None:
        return min(a, b) if name == "minimum" else max(a, b)
    if isinstance(hint(a), float) or isinstance(hint(b), float):
        return choose(less(b, a) if name == "minimum" else less(a, b), b, a)
    return trace.apply(name, python_number(a), python_number(b))


def _trace_of(a: Any, b: Any) -> Any:
    return a.trace if type(a) in _TRACED else b.trace if type(b) in _TRACED else None


def python_number(value: Any) -> Any:
    """Bools and NumPy's numbers as Python's."""
    if type(value) in (int, float, Size, Real):
        return value
    return int(value) if isinstance(value, int) else python_number(value.item())
