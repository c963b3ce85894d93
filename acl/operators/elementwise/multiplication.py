"""Products: plain, complex, and between two additions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.activation import ActivationLike
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.sizes import late
from acl.core.strides import Strides, broadcast_strides
from acl.core.tensor import TensorInfo
from acl.core.types import ConvertPolicy
from acl.operators.base import require_per_tensor
from acl.operators.elementwise import driver
from acl.operators.elementwise.addition import Addition
from acl.operators.elementwise.base import Elementwise, require_plain, result_quantization
from acl.operators.elementwise.binary import BinaryOperator, Operand
from acl.operators.elementwise.conversion import converted, dequantized, quantized
from acl.operators.elementwise.integers import exactly, product, wrapped
from acl.operators.elementwise.stages import (
    FLOAT32,
    FLOAT64,
    INT64,
    Input,
    Stage,
    Value,
    apply,
    as_numbers,
    clipped,
    constant,
)
from acl.operators.elementwise.unary import activated
from acl.runtime.kernels import Program


class Multiplication(BinaryOperator, row="arithmetic.mul"):
    """`a * b * scale`."""

    takes_fractions = True

    def __init__(
        self,
        a: Operand,
        b: Operand,
        *,
        scale: float = 1.0,
        policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
        dtype: Any = None,
        activation: ActivationLike = None,
        quantization: QuantizationInfo | None = None,
    ) -> None:
        self._check(a, b, policy=policy, dtype=dtype, activation=activation, quantization=quantization)
        self.scale = arguments.real("scale", scale)
        if self.scale != 1 and self.common.dtype.kind != "f" and self.common.dtype.itemsize == 8:
            raise Error(f"scale must be 1 for {self.common.dtype}, got {scale}; cast the operands to float64")

    def compute(self, a: Any, b: Any) -> Value:
        if self.number is None or self.scale != 1 or self.common.dtype not in (FLOAT32, FLOAT64):
            return super().compute(a, b)
        # The number stays in a register, and not in a tile. Adding -0.0 changes no product.
        x = converted(a if isinstance(a, Value) else b, self.common.dtype)
        return activated(apply("unary.linear", x, constants=(arguments.to_float(self.number), -0.0)), self.activation)

    def on_floats(self, a: Value, b: Value) -> Value:
        if self.scale == 1:
            return apply(self.row, a, b)
        wide = np.promote_types(a.dtype, FLOAT32)  # A float16 product may overflow before it is scaled.
        unscaled = apply(self.row, converted(a, wide), converted(b, wide))
        return converted(apply(self.row, unscaled, constant(self.scale, wide)), a.dtype)

    def on_integers(self, a: Any, b: Any) -> Value:
        dtype, number, wraps = self.common.dtype, self.number, self.policy is ConvertPolicy.WRAP
        if wraps and isinstance(number, int) and self.scale == 1:
            number = wrapped(number, dtype)
        if self.scale == 1 and (self.number_fits or (wraps and isinstance(number, int))):
            first, second = self.operands_as(dtype, a, b, number)
            return product(first, second, self.policy)
        if dtype.itemsize == 1 and number is None and not wraps:
            return self._of_codes(a, b, (0, 0, self.scale, 0))
        if dtype.itemsize < 8 and (not wraps or self.scale != 1 or abs(number) < 2**20):
            return self.by_table_if_possible(self._in_float64, a, b)
        numerator, shift = late(_ratio, number)
        x = converted(a if isinstance(a, Value) else b, dtype if dtype.itemsize == 8 else INT64)
        return converted(exactly("product", x, numerator, shift, self.policy), dtype, self.policy)

    def _in_float64(self, a: Any, b: Any) -> Value:
        real = self.on_floats(*self.operands_as(FLOAT64, a, b))
        whole = converted(real, INT64) if self.policy is ConvertPolicy.WRAP else real
        return converted(whole, self.common.dtype, self.policy)

    def on_codes(self, a: Any, b: Any) -> Value:
        if self.number is not None or not self.only_clamps:
            return super().on_codes(a, b)
        (first, second), result = (each.quantization for each in self.inputs), self.common.quantization
        assert result
        multiplier = first.scale * second.scale / result.scale * self.scale
        codes = self._of_codes(a, b, (first.offset, second.offset, multiplier, result.offset))
        return activated(codes, self.activation, result)

    def _of_codes(self, a: Value, b: Value, constants: tuple[int, int, float, int]) -> Stage:
        """Past the multiplier's limits, every product is 0 or saturates anyway."""
        a_offset, b_offset, multiplier, offset = constants
        multiplier = clipped(multiplier, -(2.0**17), 2.0**17) if abs(multiplier) > 2**-40 else 0
        numbers = as_numbers((a_offset, b_offset, multiplier, offset), FLOAT32)
        return Stage("arithmetic.quantized_product", (a, b), self.common.dtype, numbers, cost=0.15)


def _ratio(number: float) -> tuple[int, int]:
    """`numerator / 2**shift`. A number too small to move any 64-bit integer counts as 0."""
    numerator, denominator = (number if abs(number) > 2**-66 else 0).as_integer_ratio()
    return numerator, denominator.bit_length() - 1


class ComplexMultiplication(Elementwise, row="arithmetic.complex_product", types=("fp32",)):
    """The last axis holds a real and an imaginary part, which the plan takes as one 64-bit element."""

    def __init__(self, a: TensorInfo, b: TensorInfo) -> None:
        for name, info in (("a", a), ("b", b)):
            if info.dtype != FLOAT32 or info.shape[-1:] != (2,):
                raise Error(f"{name} must be float32 with a last axis of 2, the real and imaginary parts, got {info}")
        self.inputs, self.outputs = (a, b), (TensorInfo(self.broadcast(a=a, b=b), FLOAT32),)

    def accepts(self, index: int, strides: Strides) -> bool:
        return strides[-1] == FLOAT32.itemsize

    def plan(self, strides: Sequence[Strides]) -> Program:
        shape, pair = self.outputs[0].shape[:-1], np.dtype(np.uint64)
        inputs = {i: broadcast_strides(x.shape[:-1], strides[i][:-1], shape) for i, x in enumerate(self.inputs)}
        result = apply(self.row, Input(0, pair), Input(1, pair))
        return driver.program(self.kernel.label, [result], shape, inputs, {2: strides[2][:-1]})


class ScaledSum(Elementwise, row="arithmetic.add_mul_add"):
    """`(a + b) * multiplier + addend`, after `a + b` itself with `keeps_sum`. Codes are rounded only once."""

    def __init__(
        self,
        a: TensorInfo,
        b: TensorInfo,
        multiplier: TensorInfo,
        addend: TensorInfo,
        *,
        policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
        activation: ActivationLike = None,
        quantization: QuantizationInfo | None = None,
        keeps_sum: bool = False,
        sum_quantization: QuantizationInfo | None = None,
    ) -> None:
        shape = self.broadcast(a=a, b=b, multiplier=multiplier, addend=addend)
        self.inputs = (a, b, multiplier, addend)
        self._sum = Addition(a, b, policy=policy, quantization=sum_quantization)
        total = self._sum.common
        for name, info in (("multiplier", multiplier), ("addend", addend)):
            require_per_tensor(name, info)
            if total.quantization and not info.quantization:
                require_plain(name, info, "f")
            elif not total.quantization and (info.quantization or info.dtype != total.dtype):
                raise Error(f"{name} must be {total.dtype}, as a + b is, got {info}; cast it")
        self._product = Multiplication(total, total, policy=policy)
        self._last = Addition(total, total, policy=policy, activation=activation)
        result = TensorInfo(shape, total.dtype, result_quantization(a, quantization))
        self.outputs = (TensorInfo(shape, total.dtype, total.quantization), result)[not keeps_sum :]
        self.in_place = not keeps_sum  # The sum is stored before the multiplier is read.

    def compute(self, a: Value, b: Value, multiplier: Value, addend: Value) -> tuple[Value, ...]:
        total = self._sum.compute(a, b)
        if self.outputs[0].quantization:
            a, b, multiplier, addend = (
                dequantized(value, info, FLOAT64) if info.quantization else converted(value, FLOAT64)
                for value, info in zip((a, b, multiplier, addend), self.inputs, strict=True)
            )
            real = apply("addition.add", apply("arithmetic.mul", apply("addition.add", a, b), multiplier), addend)
            result = quantized(activated(real, self._last.activation), self.outputs[-1])
        else:
            result = self._last.compute(self._product.compute(total, multiplier), addend)
        return (total, result)[-len(self.outputs) :]
