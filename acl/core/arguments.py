"""Checks that turn what a caller passed into a plain value, or into an `Error` that names the argument."""

from __future__ import annotations

import enum
import math
import numbers
import operator
import reprlib
from typing import Any, TypeVar

import numpy as np

from acl._kernels.scheduler.sizes import are_within
from acl.core.errors import Error
from acl.core.sizes import Late, Real, Size

Choice = TypeVar("Choice", bound=enum.Enum)

# Sizes, strides and paddings stay below this, so that a kernel can multiply two of them in 64 bits.
LARGEST_OPTION = 2**31 - 1

_USUAL_TYPES = {key: each for each in map(np.dtype, "?bBhHiIlLefd") for key in (each, each.type, each.name)}


def refusal(name: str, value: object, expected: str) -> Error:
    """The error for an argument that isn't what it must be."""
    too_long_to_print = isinstance(value, int) and value.bit_length() > 128
    return Error(f"{name} must be {expected}, got {'a huge integer' if too_long_to_print else reprlib.repr(value)}")


def integer(name: str, value: Any, low: int = 0, high: int = LARGEST_OPTION) -> int:
    """A Python or NumPy integer from `low` to `high`."""
    is_integer = type(value) is int or type(value) is Size
    if not is_integer and isinstance(value, numbers.Integral) and not isinstance(value, bool):
        is_integer, value = True, value.item() if isinstance(value, np.integer) else operator.index(value)
    if not is_integer or not low <= value <= high:
        raise refusal(name, value, f"an integer from {low} to {high}")
    return value


def integers(name: str, value: Any, count: int, low: int = 0, high: int = LARGEST_OPTION) -> tuple[int, ...]:
    """`count` integers, given as a sequence or as one that stands for all."""
    if are_within(value, low, high) and len(value) == count:
        return value
    if not is_sequence(value):
        return (integer(name, value, low, high),) * count
    if len(value) != count:
        raise refusal(name, value, f"an integer or {count} of them")
    return tuple([integer(name, item, low, high) for item in value])


def real(name: str, value: Any) -> float:
    """A finite number."""
    if isinstance(value, numbers.Real) and -math.inf < (number := to_float(value)) < math.inf:
        return number
    raise refusal(name, value, "a finite number")


def to_float(value: Any) -> float:
    """`float(value)`, with infinity for an integer that is too large."""
    if type(value) is Late:
        value = value.item()
    if type(value) in (Size, Real):
        return value * 1.0
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def flag(name: str, value: Any) -> bool:
    """True or false; 0 and 1 count too."""
    if not isinstance(value, (int, np.bool_, np.integer)) or value not in (0, 1):
        raise refusal(name, value, "True or False")
    return bool(value)


def member(name: str, value: Any, choices: type[Choice]) -> Choice:
    """A member of an enum, or its name in any letter case."""
    if isinstance(value, choices):
        return value
    if isinstance(value, str) and (found := choices._member_map_.get(value.upper())) is not None:
        return found  # type: ignore[return-value]
    raise refusal(name, value, "one of " + ", ".join(repr(key.lower()) for key in choices.__members__))


def axis(name: str, value: Any, rank: int) -> int:
    """An axis of a tensor of that rank, counted from the front."""
    if rank == 0:
        raise Error(f"{name} is {reprlib.repr(value)}, but a tensor of shape () has no axis")
    return int(integer(name, value, -rank, rank - 1)) % rank


def data_type(value: Any) -> Any:
    """The `DataType` that a string names, or else the value. So "u8" is 8 bits, like "s8", and not NumPy's 8 bytes."""
    if not isinstance(value, str) or value in _USUAL_TYPES:
        return value
    from acl.core.data_type import DataType

    return DataType.__members__.get(value.upper(), value)


def dtype(name: str, value: Any) -> np.dtype[Any]:
    """A boolean, integer or float type in the machine's byte order. A `DataType` gives its storage."""
    if isinstance(value, (np.dtype, type, str)) and value in _USUAL_TYPES:
        return _USUAL_TYPES[value]
    value = data_type(value)
    try:
        # A name may have any letter case, but a one-letter code can't: "B" is unsigned, and "b" signed.
        is_name = isinstance(value, str) and len(value.lstrip("<>=|")) > 1
        found = None if value is None else np.dtype(value.lower() if is_name else value)
    except (TypeError, ValueError, SyntaxError):
        found = None
    if found is None or found.kind not in "biuf" or found.itemsize > 8:
        raise refusal(name, value, "a boolean, integer or float type of at most 64 bits")
    return np.dtype(f"{found.kind}{found.itemsize}")


def is_sequence(value: object) -> bool:
    return isinstance(value, (tuple, list, range)) or (isinstance(value, np.ndarray) and value.ndim > 0)
