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
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator, require_per_tensor
from acl.operators.movement.base import LARGEST_EXTENT, Movement, Moves, View, checked_info, element, integer_list
from acl.runtime.kernels import MicroKernel, Plan, lane_of


def _dtype_for(dtype: Any, *values: Any) -> np.dtype[Any]:
    """The type that was asked for, or else NumPy's for these numbers."""
    if dtype is not None:
        return arguments.dtype("dtype", dtype)
    own = [value.dtype if isinstance(value, np.generic) else value.__class__ for value in values]
    return np.result_type(*(each if isinstance(each, np.dtype) or each in (bool, int) else float for each in own))


class Fill(Movement):
    def __init__(
        self, *, shape: Any, value: Any, dtype: Any = None, quantization: QuantizationInfo | None = None
    ) -> None:
        result = checked_info(integer_list("shape", shape), _dtype_for(dtype, value), quantization)
        require_per_tensor("the result", result)
        self.value = element("value", value, result)
        self.inputs, self.outputs = (), (result,)

    def moves(self, *views: View) -> Moves:
        yield views[0].filled_with(self.value), views[0]


class Range(Operator):
    """`start + i * step` short of `stop`: exact for integer types, and worked out in float64 for the others."""

    kernels = (MicroKernel("range", lambda _: True, "indexing.arange"),)

    def __init__(self, *, start: Any, stop: Any, step: Any = 1, dtype: Any = None) -> None:
        given = {"start": start, "stop": stop, "step": step}
        reals = [arguments.real(name, value) for name, value in given.items()]
        dtype = _dtype_for(dtype, start, stop, step)
        if not reals[2]:
            raise arguments.refusal("step", step, "a number other than 0")
        if dtype.kind == "b":
            raise arguments.refusal("dtype", dtype.name, "an integer or float type")
        if dtype.kind == "f":
            self.start, self.step, count = reals[0], reals[2], (reals[1] - reals[0]) / reals[2]
        else:
            self.start, self.step = (_whole(name, given[name], dtype) for name in ("start", "step"))
            end = int(stop) if isinstance(stop, numbers.Integral) else (math.floor, math.ceil)[step > 0](reals[1])
            count = -((self.start - end) // self.step)
        if count > LARGEST_EXTENT:
            raise Error(f"the range must have at most {LARGEST_EXTENT} elements, got {reals[0]} to {reals[1]}")
        result = TensorInfo((math.ceil(max(count, 0)),), dtype)
        if dtype.kind != "f" and result.size:
            element("start", self.start, result)
            element("the last element", self.start + (result.size - 1) * self.step, result)
        self.inputs, self.outputs = (), (result,)

    def plan(self, strides: Sequence[Strides]) -> Plan:
        (result,) = self.outputs
        parameters = {"lane": lane_of(result.dtype), "start": self.start, "step": self.step}
        parameters |= {"first": int(self.start) % 2**64, "increment": int(self.step) % 2**64}
        return self.kernel.plan(parameters, window=result.shape, nanoseconds=result.nbytes / 20)


def _whole(name: str, value: Any, dtype: np.dtype[Any]) -> int:
    if int(value) != value:
        raise arguments.refusal(name, value, f"a whole number for {dtype}")
    return int(value)
