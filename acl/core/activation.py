"""Activation functions as options, for the operators that apply one."""

from __future__ import annotations

import enum
import math
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error, errors_named
from acl.core.quantization import QuantizationInfo
from acl.core.sizes import maximum, minimum, nearest_float
from acl.core.types import Record, limits


class ActivationFunction(enum.Enum):
    """ACL's sixteen activations. SIGMOID, SILU and RELU6 are other names for three of them."""

    LOGISTIC = enum.auto()
    TANH = enum.auto()
    RELU = enum.auto()
    BOUNDED_RELU = enum.auto()
    LU_BOUNDED_RELU = enum.auto()
    LEAKY_RELU = enum.auto()
    SOFT_RELU = enum.auto()
    ELU = enum.auto()
    ABS = enum.auto()
    SQUARE = enum.auto()
    SQRT = enum.auto()
    LINEAR = enum.auto()
    IDENTITY = enum.auto()
    HARD_SWISH = enum.auto()
    SWISH = enum.auto()
    GELU = enum.auto()
    SIGMOID = LOGISTIC
    SILU = SWISH
    RELU6 = BOUNDED_RELU


_USUAL_PARAMETERS = {
    ActivationFunction.TANH: (1.0, 1.0),
    ActivationFunction.BOUNDED_RELU: (6.0, 0.0),
    ActivationFunction.LU_BOUNDED_RELU: (6.0, 0.0),
    ActivationFunction.LEAKY_RELU: (0.01, 0.0),
}


class ActivationLayerInfo(Record):
    """An activation and its parameters, which default to the usual function's.

    `tanh` is `a * tanh(b * x)`, `linear` is `a * x + b` and `swish` is `x * logistic(a * x)`. `a` is the slope of
    `leaky_relu`, the factor of `elu`, and the upper bound of the bounded ReLUs; `b` is `lu_bounded_relu`'s lower bound.
    """

    function: ActivationFunction
    a: float
    b: float

    @errors_named("ActivationLayerInfo")
    def __init__(self, name: ActivationFunction | str, a: float | None = None, b: float | None = None) -> None:
        function = arguments.member("name", name, ActivationFunction)
        usual_a, usual_b = _USUAL_PARAMETERS.get(function, (1.0, 0.0))
        a = usual_a if a is None else arguments.real("the activation's a", a)
        b = usual_b if b is None else arguments.real("the activation's b", b)
        self._set(function=function, a=a, b=b)
        if self.bounds and self.bounds[0] > self.bounds[1]:
            raise Error(f"the activation's upper bound a must be at least its lower bound {self.bounds[0]}, got {a}")

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The lowest and highest result, if the activation does nothing but clamp."""
        match self.function._name_:
            case "IDENTITY":
                return -math.inf, math.inf
            case "RELU":
                return 0.0, math.inf
            case "BOUNDED_RELU":
                return 0.0, self.a
            case "LU_BOUNDED_RELU":
                return self.b, self.a
        return None


class ScaledActivation(ActivationLayerInfo):
    """`factor * curve(x) + shift`, as some networks learn it. Only a layer's output stage takes one."""

    factor: float
    shift: float

    def __init__(self, curve: ActivationLayerInfo, factor: float, shift: float) -> None:
        assert not curve.bounds, "register tiles clamp by themselves"
        self._set(**vars(curve), factor=factor, shift=shift)


ActivationLike = ActivationLayerInfo | ActivationFunction | str | None


def as_activation(value: Any) -> ActivationLayerInfo | None:
    """The record for an `activation=` argument; None if there is nothing to apply."""
    if value is not None and not isinstance(value, ActivationLayerInfo):
        value = ActivationLayerInfo(arguments.member("activation", value, ActivationFunction))
    return None if value is None or value.function is ActivationFunction.IDENTITY else value


def activation_bounds(
    activation: ActivationLayerInfo, dtype: np.dtype[Any], quantization: QuantizationInfo | None
) -> tuple[Any, Any]:
    """A clamping activation's bounds, as a result of that type stores them."""
    bounds = activation.bounds
    assert bounds
    if dtype.kind == "f":
        low, high = (nearest_float(bound, dtype) for bound in bounds)
        return low, high
    scale, offset = (quantization.scale, quantization.offset) if quantization else (1.0, 0)
    lowest, highest = limits(dtype)
    steps = (round(minimum(maximum(bound / scale, -1e20), 1e20)) for bound in bounds)
    low, high = (minimum(maximum(each + offset, lowest), highest) for each in steps)
    return low, high
