"""Calls and classes whose number of results varies."""

from __future__ import annotations

import numpy as np

from acl.core.tensor import Tensor
from acl.functions._call import call
from acl.operators.base import Operator

_LEAST_CAPACITY = 1024


def likely_capacity(image: object, pixels_each: int) -> int:
    """Room for the results of most images. A call that finds more runs once again, with room for all."""
    array = image._array if isinstance(image, Tensor) else image
    size = getattr(array, "size", 0)
    return _LEAST_CAPACITY + (min(size, 2**31) // pixels_each if type(size) is int else 0)


def counted_call(
    name: str, operator: type[Operator], inputs: tuple[object, ...], capacity: int, **options: object
) -> tuple[np.ndarray, ...]:
    """The results of an operator whose outputs have a capacity and end with the count, at just that length."""
    while True:
        *results, count = call(name, operator, inputs, None, capacity=capacity, **options)
        if (count := int(count)) <= capacity:
            return tuple(each[:count].copy() for each in results)
        capacity = count


def length_of(out: object) -> int | None:
    """That of an output or its `TensorInfo`; None for an empty one, or for what `configure` will refuse."""
    shape = getattr(out.info if isinstance(out, Tensor) else out, "shape", None)
    return shape[0] if shape else None
