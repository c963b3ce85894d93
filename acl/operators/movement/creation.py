"""Tensors made from numbers."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.sizes import ceil_div, late
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DTypeLike
from acl.operators.base import Operator, require_per_tensor
from acl.operators.movement.base import (
    LARGEST_EXTENT,
    Integers,
    Movement,
    Moves,
    View,
    checked_info,
    filler,
    integer_list,
)
from acl.runtime.kernels import MicroKernel, Plan, lane_of


def _dtype_for(dtype: DTypeLike | None, *values: Any) -> np.dtype[Any]:
    """The type that was asked for, or else NumPy's for these numbers."""
    if dtype is not None:
        return arguments.dtype("dtype", dtype)
    own = [value.dtype if isinstance(value, np.generic) else value.__class__ for value in values]
    return np.result_type(*(each if isinstance(each, np.dtype) or each in (bool, int) else float for each in own))


class Fill(Movement):
    def __init__(
        self,
        *,
        shape: Integers,
        value: Any,
        dtype: DTypeLike | None = None,
        quantization: QuantizationInfo | None = None,
    ) -> None:
        result = checked_info(integer_list("shape", shape), _dtype_for(dtype, value), quantization)
        require_per_tensor("the result", result)
        self.value = filler("value", value, result)
        self.inputs, self.outputs = (), (result,)

    def moves(self, *views: View) -> Moves:
        yield views[0].filled_with(self.value), views[0]


class Range(Operator):
    """`start + i * step` short of `stop`: exact for integer types, and worked out in float64 for the others."""

    kernels = (MicroKernel("range", lambda _: True, "indexing.arange"),)

    def __init__(self, *, start: float, stop: float, step: float = 1, dtype: DTypeLike | None = None) -> None:
        dtype = _dtype_for(dtype, start, stop, step)
        count, *self._progression = late(_progression, start, stop, step, dtype)
        self.inputs, self.outputs = (), (TensorInfo((count,), dtype),)

    def plan(self, strides: Sequence[Strides]) -> Plan:
        (result,) = self.outputs
        parameters = dict(zip(("start", "step", "first", "increment"), self._progression, strict=True))
        parameters["lane"] = lane_of(result.dtype)
        return self.kernel.plan(parameters, window=result.shape, nanoseconds=result.nbytes / 20)


def _progression(start: float, stop: float, step: float, dtype: np.dtype[Any]) -> tuple[int, float, float, int, int]:
    """The count; the start and the step for floats; and those for integers, wrapped to int64."""
    reals = [arguments.real(name, value) for name, value in (("start", start), ("stop", stop), ("step", step))]
    if not reals[2]:
        raise arguments.refusal("step", step, "a number other than 0")
    if dtype.kind == "b":
        raise arguments.refusal("dtype", dtype.name, "an integer or float type")
    if dtype.kind == "f":
        first, increment, steps = 0, 0, (reals[1] - reals[0]) / reals[2]
    else:
        first, increment = _whole("start", start, dtype), _whole("step", step, dtype)
        end = int(stop) if isinstance(stop, numbers.Integral) else math.ceil(stop) if step > 0 else math.floor(stop)
        steps = ceil_div(end - first, increment) if step > 0 else ceil_div(first - end, -increment)
    if steps > LARGEST_EXTENT:
        raise Error(f"the range must have at most {LARGEST_EXTENT} elements, got {reals[0]} to {reals[1]}")
    count = math.ceil(max(steps, 0))
    if dtype.kind != "f" and count:
        limits = np.iinfo(dtype)
        for name, value in (("start", first), ("the last element", first + (count - 1) * increment)):
            if not limits.min <= value <= limits.max:
                raise arguments.refusal(name, value, f"a whole number from {limits.min} to {limits.max} for {dtype}")
    return count, reals[0], reals[2], _wrapped(first), _wrapped(increment)


def _wrapped(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def _whole(name: str, value: Any, dtype: np.dtype[Any]) -> int:
    if int(value) != value:
        raise arguments.refusal(name, value, f"a whole number for {dtype}")
    return int(value)
