"""The numbers that image operators take as options: borders, matrices, and a value for each channel."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.sizes import late
from acl.core.tensor import Tensor, TensorInfo


def plain_numbers(name: str, value: object) -> object:
    """An option that NumPy will read, without losing a quantization or a mask on the way."""
    if isinstance(value, Tensor) and value.quantization:
        return value.dequantize()
    if getattr(value, "mask", np.False_).any():
        raise arguments.refusal(name, value, "free of masked elements")
    return value


def per_channel(name: str, value: Any, count: int, expected: str) -> tuple[object, ...]:
    """`count` values, given as a sequence or as one that stands for all."""
    if not arguments.is_sequence(value):
        return (value,) * count
    if len(value) != count:
        raise arguments.refusal(name, value, expected)
    return late(_items, value)


def _items(values: np.ndarray | tuple[object, ...]) -> tuple[object, ...]:
    return tuple(values.tolist() if isinstance(values, np.ndarray) else values)


def stored_border(name: str, value: object, info: TensorInfo) -> float:
    """What stands for a real value in that tensor: the nearest element that it can hold. Floats hold NaN too."""
    scale, offset = (info.quantization.scale, info.quantization.offset) if info.quantization else (1, 0)
    is_valid, stored = late(_nearest_element, value, info.dtype, scale, offset)
    if not is_valid:
        raise arguments.refusal(name, value, "a number" if info.dtype.kind == "f" else "a finite number")
    return stored


def _nearest_element(value: object, dtype: np.dtype, scale: float, offset: int) -> tuple[bool, float]:
    if not isinstance(value, (float, int, numbers.Real)):  # The abstract class is slow to check, so it comes last.
        return False, 0
    number = arguments.to_float(value)
    if not math.isfinite(number):
        return dtype.kind == "f", number
    if dtype.kind == "f":
        highest = float(np.finfo(dtype).max)
        return True, float(dtype.type(min(max(number, -highest), highest)))
    bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
    lowest = -(1 << bits - 1) if dtype.kind == "i" else 0
    return True, round(min(max(number / scale + offset, lowest), lowest + (1 << bits) - 1))
