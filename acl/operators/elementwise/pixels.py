"""The vision functions that treat each pixel alone."""

from __future__ import annotations

import enum
import math
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.sizes import late, maximum, minimum
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import ConvertPolicy
from acl.operators.base import require_per_tensor
from acl.operators.elementwise.base import CODES, FLOATS, INTEGERS, Elementwise, require_plain
from acl.operators.elementwise.binary import common_type, number_beside
from acl.operators.elementwise.conversion import computable, converted
from acl.operators.elementwise.stages import (
    FLOAT32,
    FLOAT64,
    INT16,
    INT32,
    INT64,
    UINT8,
    DType,
    Input,
    Stage,
    Value,
    apply,
    as_numbers,
    clipped,
    limits,
)
from acl.operators.elementwise.unary import function_of

_PLAIN = INTEGERS + FLOATS


class MagnitudeType(enum.Enum):
    """How `magnitude` measures a gradient: `abs(x) + abs(y)`, or its length."""

    L1NORM = enum.auto()
    L2NORM = enum.auto()
    L1 = L1NORM
    L2 = L2NORM


class PhaseType(enum.Enum):
    """Whether `phase` tells opposite directions apart."""

    SIGNED = enum.auto()
    UNSIGNED = enum.auto()


class Threshold(Elementwise, row="logic.within", types=_PLAIN):
    """`true_value` above the threshold, or with `upper` from the threshold to there; elsewhere `false_value`."""

    def __init__(
        self, x: TensorInfo, *, threshold: Any, false_value: Any = 0, true_value: Any = None, upper: Any = None
    ) -> None:
        require_plain("x", x)
        is_float = x.dtype.kind == "f"
        lowest, highest = (-math.inf, math.inf) if is_float else limits(x.dtype)
        low, high = _bound(x, "threshold", threshold), highest if upper is None else _bound(x, "upper", upper)
        if upper is not None and low > high:
            raise Error(f"upper must be at least the threshold {threshold}, got {upper}")
        if not is_float:
            low, high = math.floor(low) + 1 if upper is None else math.ceil(low), math.floor(high)
        elif upper is None:
            low = late(_next_above, low, x.dtype)
        low, high = maximum(low, lowest), minimum(high, highest)
        bounds = (low, high) if low <= high else (1, 0)
        true_value = (1 if is_float else highest) if true_value is None else true_value
        results = [number_beside(x, *each) for each in (("true_value", true_value), ("false_value", false_value))]
        self.constants = (*bounds, *(each if is_float else clipped(each, lowest, highest) for each in results))
        self.inputs, self.outputs = (x,), (x,)

    def compute(self, x: Value) -> Value:
        return apply(self.row, x, constants=self.constants)


def _next_above(value: float, dtype: DType) -> float:
    """The next value of a float type; NaN, which nothing reaches, after infinity."""
    if value == math.inf:
        return math.nan
    with np.errstate(all="ignore"):
        return float(np.nextafter(dtype.type(value), dtype.type(math.inf)))


def _bound(x: TensorInfo, name: str, value: Any) -> Any:
    value = value.item() if isinstance(value, (np.integer, np.floating)) else value
    if not isinstance(value, (int, float)) or value != value:
        raise arguments.refusal(name, value, "a number")
    if x.dtype.kind == "f":
        return number_beside(x, name, value)
    return clipped(value, -(2**65), 2**65)


class TableLookup(Elementwise, row="logic.lookup", types=INTEGERS[:4] + CODES):
    """`table` has an entry for each value of x's type, from the lowest on, and gives the result its type."""

    def __init__(self, x: TensorInfo, table: TensorInfo) -> None:
        if x.dtype.kind not in "iu" or x.dtype.itemsize > 2:
            raise Error(f"x must hold 8-bit or 16-bit integers, got {x.dtype}; cast it to uint8")
        if table.shape != (count := 256**x.dtype.itemsize,):
            raise Error(f"table must have shape ({count},), an entry for each {x.dtype}, got {table.shape}")
        if table.dtype.itemsize > 4:
            raise Error(f"table must have entries of at most 32 bits, got {table.dtype}; cast it to {x.dtype}")
        require_per_tensor("table", table)
        self.inputs, self.outputs = (x, table), (TensorInfo(x.shape, table.dtype, table.quantization),)
        self.in_place = x.shape != table.shape  # Or the output might be the table itself.

    @property
    def typed(self) -> TensorInfo:
        return self.inputs[0]

    def accepts(self, index: int, strides: Strides) -> bool:
        return index != 1

    def compute(self, x: Value, table: Input) -> Value:
        return Stage(self.row, (x,), table.dtype, cost=0.2, table=table)


class Accumulation(Elementwise, row="addition.accumulate", types=_PLAIN):
    """`accumulator + x`, saturated, in the accumulator's type."""

    def __init__(self, x: TensorInfo, accumulator: TensorInfo) -> None:
        require_plain("x", x, "biuf")
        require_plain("accumulator", accumulator)
        if not np.can_cast(x.dtype, accumulator.dtype):
            raise Error(f"accumulator must have a type that holds every {x.dtype}, got {accumulator.dtype}; cast one")
        if self.broadcast(x=x, accumulator=accumulator) != accumulator.shape:
            raise Error(f"x must broadcast to the accumulator's shape {accumulator.shape}, got {x.shape}")
        self.inputs, self.outputs = (x, accumulator), (accumulator,)

    def compute(self, x: Value, accumulator: Value) -> Value:
        return _sum(accumulator, converted(x, accumulator.dtype))


class WeightedAccumulation(Accumulation, row="addition.accumulate_weighted", types=_PLAIN):
    """`(1 - alpha) * accumulator + alpha * x`, rounded to nearest."""

    def __init__(self, x: TensorInfo, accumulator: TensorInfo, *, alpha: float) -> None:
        super().__init__(x, accumulator)
        self.alpha = arguments.real("alpha", alpha)
        if not 0 <= self.alpha <= 1:
            raise arguments.refusal("alpha", alpha, "from 0 to 1")

    def compute(self, x: Value, accumulator: Value) -> Value:
        dtype, weights = accumulator.dtype, (self.alpha, 1 - self.alpha)
        if dtype.kind != "f" and dtype.itemsize <= 2:
            sources, constants = (converted(x, dtype), accumulator), as_numbers((*weights, 0), FLOAT32)
            return Stage("addition.quantized_float", sources, dtype, constants, cost=0.1)
        terms = (converted(each, _float_for(dtype)) for each in (x, accumulator))
        return converted(apply("addition.add_weighted", *terms, constants=weights), dtype)


class SquaredAccumulation(Accumulation, row="addition.accumulate_squared", types=_PLAIN):
    """`accumulator + (x * x >> shift)`, saturated. A float accumulator divides instead of shifting."""

    def __init__(self, x: TensorInfo, accumulator: TensorInfo, *, shift: int = 0) -> None:
        super().__init__(x, accumulator)
        self.shift = arguments.integer("shift", shift, 0, 31)
        if accumulator.dtype.kind != "f" and x.dtype.itemsize > 2:
            raise Error(f"x must have at most 16 bits beside an integer accumulator, got {x.dtype}; cast it to int16")

    def compute(self, x: Value, accumulator: Value) -> Value:
        dtype = accumulator.dtype
        if dtype.kind == "f":
            terms = (converted(each, _float_for(dtype)) for each in (accumulator, x))
            return converted(apply("addition.add_square", *terms, constants=(2.0**-self.shift,)), dtype)
        working = dtype if dtype.itemsize == 8 else INT32 if x.dtype.itemsize == 1 and dtype != np.uint32 else INT64
        x = converted(x, working, ConvertPolicy.WRAP)
        square = apply("arithmetic.mul", x, x)
        if self.shift:
            square = apply("arithmetic.shift_right", square, constants=(self.shift,))
        return converted(_sum(converted(accumulator, working), square), dtype)


def _sum(a: Value, b: Value) -> Value:
    return apply("addition.add" if a.dtype.kind == "f" else "addition.add_saturate", a, b)


def _float_for(dtype: DType) -> DType:
    """The narrowest of float32 and float64 that holds the type's values, as far as any does."""
    return np.promote_types(dtype, FLOAT32)


class _OfGradients(Elementwise):
    def _check(self, x: TensorInfo, y: TensorInfo) -> TensorInfo:
        require_plain("x", x)
        require_plain("y", y)
        self.inputs = (x, y)
        self.common = TensorInfo(self.broadcast(x=x, y=y), common_type({"x": x, "y": y}))
        return self.common

    @property
    def typed(self) -> TensorInfo:
        return self.common


class Magnitude(_OfGradients, row="arithmetic.magnitude", types=_PLAIN):
    """The size of the vector (x, y). Integers round to nearest and saturate."""

    def __init__(self, x: TensorInfo, y: TensorInfo, *, norm: MagnitudeType | str = MagnitudeType.L2NORM) -> None:
        self.norm = arguments.member("norm", norm, MagnitudeType)
        self.outputs = (self._check(x, y),)

    def compute(self, x: Value, y: Value) -> Value:
        dtype = self.common.dtype
        if self.norm is MagnitudeType.L1NORM:
            return _sum(*(function_of("abs", converted(each, dtype)) for each in (x, y)))
        working = _float_for(dtype) if dtype.kind == "f" else INT16 if np.can_cast(dtype, INT16) else FLOAT64
        return converted(apply(self.row, converted(x, working), converted(y, working), cost=0.5), dtype)


class Phase(_OfGradients, row="arithmetic.phase", types=_PLAIN):
    """The direction of (x, y): for floats in radians, and for integers as uint8, in 256ths of a turn or in degrees."""

    def __init__(self, x: TensorInfo, y: TensorInfo, *, phase_type: PhaseType | str = PhaseType.SIGNED) -> None:
        self.phase_type = arguments.member("phase_type", phase_type, PhaseType)
        common = self._check(x, y)
        self.outputs = (common if common.dtype.kind == "f" else TensorInfo(common.shape, UINT8),)

    def compute(self, x: Value, y: Value) -> Value:
        dtype, is_signed = self.outputs[0].dtype, self.phase_type is PhaseType.SIGNED
        x, y = (computable(each) if dtype.kind == "f" else converted(each, FLOAT32) for each in (x, y))
        turn = 2 * math.pi if dtype.kind == "f" else 256 if is_signed else 360
        angle = apply(self.row, x, y, constants=(turn, 1 if is_signed else 0.5), cost=0.6)
        return converted(angle if dtype.kind == "f" else converted(angle, INT16), dtype, ConvertPolicy.WRAP)
