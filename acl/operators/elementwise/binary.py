"""The rules that operators on two operands share: types, numbers as operands, activations and quantization."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from acl.core import arguments
from acl.core.activation import ActivationLike, as_activation
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.sizes import nearest_float
from acl.core.tensor import TensorInfo
from acl.core.types import ConvertPolicy
from acl.operators.base import Scalar, require_per_tensor, type_label
from acl.operators.elementwise.base import CODES, Elementwise, result_quantization, tabulated_if_bytes
from acl.operators.elementwise.conversion import converted, dequantized, quantized
from acl.operators.elementwise.stages import (
    FLOAT32,
    FLOAT64,
    DType,
    Value,
    apply,
    clipped,
    constant,
    limits,
)
from acl.operators.elementwise.unary import activated, require_suitable

Operand = TensorInfo | Scalar


class BinaryOperator(Elementwise):
    """By default the row kernel `row`, on integers and floats directly and on codes through their real values.

    One operand may be a number, which `number` then holds as the value that it stands for. `common` has the type that
    the operands are brought to.
    """

    takes_scalars = True
    takes_booleans: ClassVar[bool] = False
    takes_fractions: ClassVar[bool] = False  # Beside an integer array.

    number: Any
    policy = ConvertPolicy.SATURATE

    def __init__(
        self, a: Operand, b: Operand, *, activation: ActivationLike = None, quantization: QuantizationInfo | None = None
    ) -> None:
        self._check(a, b, activation=activation, quantization=quantization)

    def _check(
        self,
        a: Operand,
        b: Operand,
        *,
        policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
        dtype: Any = None,
        activation: ActivationLike = None,
        quantization: QuantizationInfo | None = None,
    ) -> None:
        self.policy = arguments.member("policy", policy, ConvertPolicy)
        self.activation = as_activation(activation)
        tensors = {name: each for name, each in (("a", a), ("b", b)) if isinstance(each, TensorInfo)}
        if not tensors:
            raise Error(f"a or b must be an array or a Tensor, got the numbers {a!r} and {b!r}")
        first, dtype = next(iter(tensors.values())), common_type(tensors, dtype, self.takes_booleans)
        self.common = TensorInfo(self.broadcast(a=a, b=b), dtype, result_quantization(first, quantization))
        if type_label(self.common) not in self.types:
            raise Error(f"a and b must be one of {', '.join(self.types)}, got {first}; cast them")
        self.inputs, self.outputs, self.number = (a, b), (self.common,), None
        if len(tensors) == 1:
            name, value = ("b", b) if "a" in tensors else ("a", a)
            self.number = number_beside(
                first if first.dtype.kind == "f" else self.common, name, value, self.takes_fractions
            )
        if self.common.quantization and self.policy is ConvertPolicy.WRAP:
            raise Error("policy must be 'saturate' for quantized tensors, got 'wrap'")
        require_suitable(self.activation, "the result", self.common)

    @property
    def typed(self) -> TensorInfo:
        return self.common

    def compute(self, a: Any, b: Any) -> Value:
        if self.common.quantization:
            return self.on_codes(a, b)
        if self.common.dtype.kind == "f":
            return activated(self.on_floats(*self.operands_as(self.common.dtype, a, b)), self.activation)
        return activated(self.on_integers(a, b), self.activation)

    def on_floats(self, a: Value, b: Value) -> Value:
        return apply(self.row, a, b)

    def on_integers(self, a: Any, b: Any) -> Value:
        """A number saturates to the type first, unless the subclass knows better."""
        return apply(self.row, *self.operands_as(self.common.dtype, a, b))

    def on_codes(self, a: Any, b: Any) -> Value:
        def through_reals(a: Any, b: Any) -> Value:
            reals = self.reals(FLOAT32 if self._is_moderate and self.float32_suffices else FLOAT64, a, b)
            return quantized(activated(self.on_floats(*reals), self.activation), self.common)

        return self.by_table_if_possible(through_reals, a, b)

    @property
    def float32_suffices(self) -> bool:
        """Whether codes of moderate scales stay within 0.6 of the exact result when it is computed in float32."""
        return False

    @property
    def only_clamps(self) -> bool:
        """Whether the activation can be applied to the result's codes."""
        return self.activation is None or self.activation.bounds is not None

    @property
    def number_fits(self) -> bool:
        """Whether the number, if there is one, is a value of the integer type."""
        lowest, highest = limits(self.common.dtype)
        return self.number is None or (isinstance(self.number, int) and lowest <= self.number <= highest)

    def operands_as(self, dtype: DType, a: Any, b: Any, number: Any = None) -> list[Value]:
        """`number` replaces the operator's own."""
        number = self.number if number is None else number
        return [converted(each, dtype) if isinstance(each, Value) else saturated(number, dtype) for each in (a, b)]

    def reals(self, dtype: DType, a: Any, b: Any) -> list[Value]:
        return [
            dequantized(each, info, dtype) if isinstance(each, Value) else constant(self.number, dtype)
            for each, info in zip((a, b), self.inputs, strict=True)
        ]

    def by_table_if_possible(self, function: Callable[[Any, Any], Value], a: Any, b: Any) -> Value:
        """With a number for one operand and bytes for the other, there are only 256 results."""
        if not isinstance(b, Value):
            return tabulated_if_bytes(a, lambda x: function(x, b))
        return function(a, b) if isinstance(a, Value) else tabulated_if_bytes(b, lambda x: function(a, x))

    @property
    def _is_moderate(self) -> bool:
        tensors: tuple[Any, ...] = (*self.inputs, self.common)
        return self.number is None and self.only_clamps and all(2**-30 < x.quantization.scale < 2**30 for x in tensors)


def saturated(number: Any, dtype: DType) -> Value:
    """A number as a constant of the type."""
    if dtype.kind in "iu":
        return constant(clipped(number, *limits(dtype)), dtype)
    return constant(arguments.to_float(number), dtype)


def common_type(tensors: dict[str, TensorInfo], requested: Any = None, takes_booleans: bool = False) -> DType:
    """The tensors' one type, or the wider one that is requested."""
    for name, info in tensors.items():
        require_per_tensor(name, info)
        if info.dtype.kind == "b" and not takes_booleans:
            raise Error(f"{name} must hold numbers, got bool; cast it to uint8")
    labels = {"bool" if info.dtype.kind == "b" else type_label(info) for info in tensors.values()}
    if len(labels) > 1 and labels != {"u8", "s16"}:
        names, infos = " and ".join(tensors), " and ".join(map(str, tensors.values()))
        raise Error(f"{names} must have one type, or be uint8 and int16, got {infos}; cast one")
    common = np.result_type(*(info.dtype for info in tensors.values()))
    if requested is None or (wider := arguments.dtype("dtype", requested)) == common:
        return common
    if labels.issubset(CODES):
        raise Error(f"a quantized result has its inputs' type, so dtype must be {common}, got {wider}")
    if wider.itemsize <= common.itemsize or not np.can_cast(common, wider) or wider == np.float16:
        raise Error(f"dtype must be {common} or a wider type that holds all its values, got {wider}")
    return wider


def number_beside(other: TensorInfo, name: str, value: Any, takes_fractions: bool = False) -> int | float:
    """What a scalar operand stands for."""
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, (int, float)):
        raise arguments.refusal(name, value, "an array or a real number")
    if other.quantization:
        if (real := arguments.to_float(value)) != real:
            raise arguments.refusal(name, value, "a real number beside a quantized tensor")
        return real
    if other.dtype.kind == "f":
        return nearest_float(arguments.to_float(value), other.dtype)
    if isinstance(value, int) or value.is_integer():
        return math.trunc(value)
    if not (takes_fractions and -math.inf < value < math.inf):
        raise arguments.refusal(
            name, value, f"a {'finite' if takes_fractions else 'whole'} number beside {other.dtype}"
        )
    return value
