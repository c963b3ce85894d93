"""Changes of type and of quantization, as stages for other operators and as operators of their own."""

from __future__ import annotations

from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import TensorInfo
from acl.core.types import ConvertPolicy
from acl.operators.elementwise.base import CODES, FLOATS, INTEGERS, Elementwise, tabulated_if_bytes
from acl.operators.elementwise.integers import product
from acl.operators.elementwise.stages import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT16,
    INT32,
    INT64,
    UINT8,
    DType,
    Stage,
    Value,
    apply,
    as_numbers,
    constant,
    limits,
)


def converted(x: Value, dtype: DType, policy: ConvertPolicy = ConvertPolicy.SATURATE) -> Value:
    """The nearest value of another type. Only integers wrap; from floats, ties go to even and NaN to 0."""
    if x.dtype == dtype:
        return x
    if dtype.kind == "b":
        return Stage("logic.not_equal", (x, constant(0, x.dtype)), dtype)
    if x.dtype.kind == "b":
        return converted(Stage("logic.logical_or", (x, x), UINT8), dtype, ConvertPolicy.WRAP)
    if dtype.kind == "f":
        is_direct = dtype == FLOAT32 or (x.dtype.itemsize >= 4 and (dtype == FLOAT64 or x.dtype.kind == "f"))
        return Stage("conversion.to_float", (x if is_direct else converted(x, FLOAT32),), dtype)
    if x.dtype.kind == "f":
        if x.dtype == FLOAT64 and dtype.itemsize < 4:
            return converted(converted(x, INT32), dtype)
        working = FLOAT32 if x.dtype != FLOAT64 and np.can_cast(dtype, INT32) else FLOAT64
        return Stage("conversion.to_integer", (converted(x, working),), dtype, cost=0.05)
    if policy is ConvertPolicy.SATURATE and not np.can_cast(x.dtype, dtype):
        if x.dtype in (INT16, INT32) and dtype.itemsize < x.dtype.itemsize:
            return Stage("conversion.saturate", (x,), dtype)
        lows, highs = zip(limits(x.dtype), limits(dtype), strict=True)
        x = apply("addition.clamp", x, constants=(max(lows), min(highs)))
    if sorted((x.dtype.itemsize, dtype.itemsize)) in ([1, 8], [2, 8]):
        x = Stage("conversion.wrap", (x,), np.dtype(f"{x.dtype.kind}4"))
    return Stage("conversion.wrap", (x,), dtype)


def computable(x: Value) -> Value:
    """float16 as float32, for the row kernels that don't take it."""
    return converted(x, FLOAT32) if x.dtype == FLOAT16 else x


def dequantized(codes: Value, info: TensorInfo, dtype: DType) -> Value:
    """The real values, rounded once to float32 or, for codes of up to 16 bits, exact in float64."""
    assert info.quantization
    scale, offset = _broadcasting(info)
    is_uniform = not info.quantization.is_per_channel
    if is_uniform and dtype == FLOAT64:
        return apply("unary.linear", converted(codes, dtype), constants=(scale, -offset * scale))
    if is_uniform and codes.dtype.itemsize <= 2:
        return Stage("conversion.dequantize", (codes,), dtype, as_numbers((scale, offset), dtype))
    exact = dtype if codes.dtype.itemsize <= 2 else FLOAT64
    centred = apply("addition.sub", converted(codes, exact), constant(offset, exact))
    return apply("arithmetic.mul", converted(centred, dtype), constant(scale, dtype))


def quantized(x: Value, info: TensorInfo) -> Value:
    """Divide float32 or float64 values by the scale, round, add the offset and saturate. NaN gives the offset."""
    scale, offset = _broadcasting(info)
    if x.dtype == FLOAT32 and info.dtype.itemsize <= 2 and isinstance(scale, float) and 2**-60 <= scale <= 2**60:
        return Stage("conversion.quantize", (x,), info.dtype, as_numbers((scale, offset), FLOAT32), cost=0.05)
    wide = INT32 if info.dtype.itemsize <= 2 else INT64
    steps = converted(apply("arithmetic.div", x, constant(scale, x.dtype), cost=0.3), wide)
    return converted(apply("addition.add_saturate", steps, constant(offset, wide)), info.dtype)


def requantized(codes: Value, info: TensorInfo, result: TensorInfo) -> Value:
    """The nearest codes of another quantization."""
    assert info.quantization and result.quantization
    if (info.dtype, info.quantization) == (result.dtype, result.quantization):
        return codes

    def nearest(codes: Value) -> Value:
        return quantized(dequantized(codes, info, FLOAT64), result)

    is_uniform = not (info.quantization.is_per_channel or result.quantization.is_per_channel)
    return tabulated_if_bytes(codes, nearest) if is_uniform else nearest(codes)


def _broadcasting(info: TensorInfo) -> tuple[Any, Any]:
    """The scale and the offset: numbers, or arrays that broadcast over the tensor."""
    quantization = info.quantization
    assert quantization
    if not quantization.is_per_channel:
        return quantization.scale, quantization.offset
    shape = (-1, *[1] * (info.ndim - 1 - quantization.axis % info.ndim))
    return quantization.scale.reshape(shape), quantization.offset.reshape(shape)


def _given_type(dtype: Any) -> DType:
    if dtype is None:
        raise Error("the result's type must be given, by dtype or by an out that has an array, got None")
    return arguments.dtype("dtype", dtype)


class Cast(Elementwise, row="conversion.cast", types=INTEGERS + FLOATS + CODES + ("qs32",)):
    """Converts stored values, whatever their quantization. `shift` scales integers up as they widen, and else down."""

    def __init__(
        self,
        x: TensorInfo,
        *,
        dtype: Any,
        policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
        shift: int = 0,
        quantization: QuantizationInfo | None = None,
    ) -> None:
        result = TensorInfo(x.shape, _given_type(dtype), quantization)
        self.policy = arguments.member("policy", policy, ConvertPolicy)
        self.shift = arguments.integer("shift", shift, 0, 8 * max(x.dtype.itemsize, result.dtype.itemsize) - 2)
        if self.shift and not {x.dtype.kind, result.dtype.kind} <= {"i", "u"}:
            raise Error(f"shift must be 0 unless both types are integers, got {shift} for {x.dtype} to {result.dtype}")
        self.inputs, self.outputs = (x,), (result,)

    def compute(self, x: Value) -> Value:
        dtype = self.outputs[0].dtype
        if self.shift and dtype.itemsize > x.dtype.itemsize:
            return product(converted(x, dtype, self.policy), constant(2**self.shift, dtype), self.policy)
        if self.shift:
            x = apply("arithmetic.shift_right", x, constants=(self.shift,))
        return converted(x, dtype, self.policy)


class Quantization(Elementwise, row="conversion.quantize", types=(*CODES, "qs32")):
    """Codes for real values, or for a tensor of another quantization."""

    def __init__(self, x: TensorInfo, *, quantization: QuantizationInfo | None, dtype: Any) -> None:
        if not isinstance(quantization, QuantizationInfo):
            raise arguments.refusal("quantization", quantization, "a QuantizationInfo")
        self.inputs, self.outputs = (x,), (TensorInfo(x.shape, _given_type(dtype), quantization),)

    def compute(self, x: Value) -> Value:
        if self.inputs[0].quantization:
            return requantized(x, self.inputs[0], self.outputs[0])
        return quantized(converted(x, FLOAT32), self.outputs[0])


class Dequantization(Elementwise, row="conversion.dequantize", types=(*CODES, "qs32")):
    """The real values of codes."""

    returns_array = True

    def __init__(self, x: TensorInfo, *, dtype: Any = None) -> None:
        if x.quantization is None:
            raise Error(f"x must be a Tensor with a quantization, got {x}")
        result = TensorInfo(x.shape, FLOAT32 if dtype is None else dtype)
        if result.dtype.kind != "f":
            raise Error(f"dtype must be a float type, got {result.dtype}")
        self.inputs, self.outputs = (x,), (result,)

    @property
    def typed(self) -> TensorInfo:
        return self.inputs[0]

    def compute(self, x: Value) -> Value:
        dtype = self.outputs[0].dtype
        return converted(dequantized(x, self.inputs[0], np.promote_types(dtype, FLOAT32)), dtype)
