"""Stages of integer arithmetic that several operators share."""

from __future__ import annotations

import numpy as np

from acl.core.sizes import late, maximum, minimum
from acl.core.types import ConvertPolicy
from acl.operators.elementwise.stages import DType, Stage, Value, apply, as_numbers, clipped, limits


def wrapped(number: int, dtype: DType) -> int:
    """The value of an integer type that has the number's low bits."""
    lowest, highest = limits(dtype)
    return (number - lowest) % (highest - lowest + 1) + lowest


def plus_number(x: Value, sign: int, number: int, policy: ConvertPolicy = ConvertPolicy.SATURATE) -> Stage:
    """`sign * x + number`."""
    return Stage("addition.add_number", (x,), x.dtype, _addition_constants(x.dtype, sign, number, policy))


def _addition_constants(dtype: DType, sign: int, number: int, policy: ConvertPolicy) -> np.ndarray:
    """Bounds that keep the result in range, a mask that negates x, and the addend."""
    low, high = lowest, highest = limits(dtype)
    if policy is ConvertPolicy.SATURATE:
        smallest, largest = sorted((sign * lowest, sign * highest))
        number = clipped(number, lowest - largest, highest - smallest)
        low, high = (lowest - number, highest - number) if sign > 0 else (number - highest, number - lowest)
    negates = int(sign < 0)  # -x is ~x + 1.
    values = (maximum(low, lowest), minimum(high, highest), -negates, number + negates)
    return as_numbers([wrapped(each, dtype) for each in values], dtype)


def product(a: Value, b: Value, policy: ConvertPolicy = ConvertPolicy.SATURATE) -> Stage:
    if policy is ConvertPolicy.WRAP:
        return apply("arithmetic.mul", a, b)
    return exactly("product", a, b) if a.dtype.itemsize == 8 else apply("arithmetic.mul_saturate", a, b)


def exactly(
    operation: str, a: Value | int, b: Value | int, shift: int = 0, policy: ConvertPolicy = ConvertPolicy.SATURATE
) -> Stage:
    """A "product" (divided by `2 ** shift`), "quotient" or "power" of 64-bit integers, one of which may be a number."""
    place, number = (1, a) if isinstance(a, int) else (2, b) if isinstance(b, int) else (0, 0)
    constants = late(_exact_constants, operation, place, number, shift, policy)
    sources = tuple(each for each in (a, b) if not isinstance(each, int))
    return Stage(f"arithmetic.exact_{operation}", sources, sources[0].dtype, constants, cost=5)


def _exact_constants(operation: str, place: int, number: int, shift: int, policy: ConvertPolicy) -> np.ndarray:
    size = min(abs(number), 2 ** (128 if operation == "quotient" else 64) - 1)
    return np.array([place, number < 0, size % 2**64, size >> 64, shift, policy is ConvertPolicy.WRAP], np.uint64)
