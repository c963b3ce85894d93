"""Addition and subtraction."""

from __future__ import annotations

from typing import Any, ClassVar

from acl.core.activation import ActivationLike
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import TensorInfo
from acl.core.types import ConvertPolicy
from acl.operators.elementwise.base import CODES, FLOATS, INTEGERS, kernel_rows
from acl.operators.elementwise.binary import BinaryOperator, Operand
from acl.operators.elementwise.conversion import converted
from acl.operators.elementwise.integers import plus_number
from acl.operators.elementwise.stages import INT16, UINT8, Stage, Value, apply
from acl.operators.elementwise.unary import activated
from acl.operators.elementwise.weighted_sum import Term, WeightedSum
from acl.runtime.kernels import MicroKernel


def _kernel_table(verb: str) -> list[MicroKernel]:
    return [
        *kernel_rows(f"{verb}_activation", f"addition.{verb}", CODES, lambda it: not it.only_clamps),
        *kernel_rows(f"{verb}_stepwise", "addition.quantized_stepwise", CODES, lambda it: it.is_stepwise),
        *kernel_rows(f"{verb}_fixedpoint", "addition.quantized_fixedpoint", CODES[:2], lambda it: it.sum.fraction_bits),
        *kernel_rows(verb, "addition.quantized_float", CODES, lambda it: it.sum.fits_float32),
        *kernel_rows(f"{verb}_wide", "addition.quantized_wide", CODES),
        *kernel_rows(f"{verb}_scalar", "addition.add_number", INTEGERS, lambda it: it.number is not None),
        *kernel_rows(f"{verb}_wrap", f"addition.{verb}", INTEGERS, lambda it: it.policy is ConvertPolicy.WRAP),
        *kernel_rows(verb, f"addition.{verb}_saturate", INTEGERS),
        *kernel_rows(verb, f"addition.{verb}", FLOATS),
    ]


class Addition(BinaryOperator):
    """`a + b`. With `ties_to_even`, two quantized tensors give the very codes of ONNX's three operators in float32."""

    kernels = _kernel_table("add")
    sign: ClassVar[int] = 1  # Of b.

    def __init__(
        self,
        a: Operand,
        b: Operand,
        *,
        policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
        dtype: Any = None,
        activation: ActivationLike = None,
        quantization: QuantizationInfo | None = None,
        ties_to_even: bool = False,
    ) -> None:
        self._check(a, b, policy=policy, dtype=dtype, activation=activation, quantization=quantization)
        self.is_stepwise = ties_to_even and self.number is None and bool(self.common.quantization) and self._is_moderate
        if self.common.quantization:
            signed = list(zip((1, self.sign), self.inputs, strict=True))
            terms = [Term.of(each, sign) for sign, each in signed if isinstance(each, TensorInfo)]
            number = sum(sign * self.number for sign, each in signed if not isinstance(each, TensorInfo))
            self.sum = WeightedSum(terms[0], [*terms, Term(0, 0.0)][1], number, Term.of(self.common), self.common.dtype)

    def on_floats(self, a: Value, b: Value) -> Value:
        return apply(self.kernel.entry, a, b)

    def on_integers(self, a: Any, b: Any) -> Value:
        if self.number is None and (a.dtype, b.dtype, self.common.dtype) == (UINT8, UINT8, INT16):
            return Stage(self.kernel.entry.removesuffix("_saturate"), (a, b), INT16)  # Nothing can overflow.
        if self.number is None:
            return apply(self.kernel.entry, *self.operands_as(self.common.dtype, a, b))
        x, sign, number = (a, 1, self.sign * self.number) if isinstance(a, Value) else (b, self.sign, self.number)
        return plus_number(converted(x, self.common.dtype), sign, number, self.policy)

    def on_codes(self, a: Any, b: Any) -> Value:
        if not self.only_clamps:
            return super().on_codes(a, b)
        row, tensors = self.kernel.entry, tuple(each for each in (a, b) if isinstance(each, Value))
        cost = 0.2 if self.is_stepwise else 0.02
        total = Stage(row, tensors, self.common.dtype, self.sum.constants(row.rpartition("_")[2]), cost)
        return activated(total, self.activation, self.common.quantization)


class Subtraction(Addition):
    """`a - b`."""

    kernels = _kernel_table("sub")
    sign = -1
