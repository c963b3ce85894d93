"""Addition and subtraction."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from acl.core import arguments
from acl.core.activation import ActivationLayerInfo, ActivationLike, as_activation
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import TensorInfo
from acl.core.types import ConvertPolicy
from acl.operators.base import Scalar, require_per_tensor, type_label
from acl.operators.elementwise import Constant, Elementwise, Stage, Value
from acl.operators.weighted_sum import Term, WeightedSum
from acl.runtime.kernels import MicroKernel

_INTEGERS = ("u8", "s8", "u16", "s16", "u32", "s32", "u64", "s64")
_FLOATS = ("fp16", "fp32", "fp64")
_CODES = ("qu8", "qs8", "qu16", "qs16")


def _kernel_table(verb: str) -> list[MicroKernel]:
    def rows(types: tuple[str, ...], suffix: str, row: str, applies: Callable[[Any], Any]) -> list[MicroKernel]:
        def predicate(label: str) -> Callable[[Any], bool]:
            return lambda operator: type_label(operator.outputs[0]) == label and bool(applies(operator))

        return [MicroKernel(f"{label}_{verb}{suffix}", predicate(label), f"addition.{row}") for label in types]

    return [
        *rows(_CODES[:2], "_fixedpoint", "quantized_fixedpoint", lambda operator: operator.sum.fraction_bits),
        *rows(_CODES, "", "quantized_float", lambda operator: operator.sum.fits_float32),
        *rows(_CODES, "_wide", "quantized_wide", lambda operator: True),
        *rows(_INTEGERS, "_scalar", "add_number", lambda operator: operator.number is not None),
        *rows(_INTEGERS, "_wrap", verb, lambda operator: operator.policy is ConvertPolicy.WRAP),
        *rows(_INTEGERS, "", f"{verb}_saturate", lambda operator: True),
        *rows(_FLOATS, "", verb, lambda operator: True),
    ]


class Addition(Elementwise):
    """`a + b`. One operand may be a number, which `number` then holds as the value that it stands for."""

    kernels = _kernel_table("add")
    takes_scalars = True
    sign: ClassVar[int] = 1  # Of b.

    def __init__(
        self,
        a: TensorInfo | Scalar,
        b: TensorInfo | Scalar,
        *,
        policy: ConvertPolicy | str = ConvertPolicy.SATURATE,
        dtype: Any = None,
        activation: ActivationLike = None,
        quantization: QuantizationInfo | None = None,
    ) -> None:
        self.policy = arguments.member("policy", policy, ConvertPolicy)
        self.activation = as_activation(activation)
        if self.activation and not self.activation.bounds:
            raise arguments.refusal("activation", activation, "relu, bounded_relu, lu_bounded_relu or identity")
        tensors = {name: each for name, each in (("a", a), ("b", b)) if isinstance(each, TensorInfo)}
        if not tensors:
            raise Error(f"a or b must be an array or a Tensor, got the numbers {a!r} and {b!r}")
        first = next(iter(tensors.values()))
        result = TensorInfo(self.broadcast(a=a, b=b), _result_type(tensors, dtype), _quantization(first, quantization))
        self.inputs, self.outputs = (a, b), (result,)
        self.number = None if len(tensors) == 2 else _number(*(("b", b) if "a" in tensors else ("a", a)), first, result)
        if result.quantization:
            if self.policy is ConvertPolicy.WRAP:
                raise Error("policy must be 'saturate' for quantized tensors, got 'wrap'")
            self.sum = self._weighted_sum(result)

    def _weighted_sum(self, result: TensorInfo) -> WeightedSum:
        signed = list(zip((1, self.sign), self.inputs, strict=True))
        terms = [Term.of(each, sign) for sign, each in signed if isinstance(each, TensorInfo)]
        number = sum(sign * float(self.number or 0) for sign, each in signed if not isinstance(each, TensorInfo))
        return WeightedSum(*(*terms, Term(0, 0.0))[:2], number, Term.of(result), result.dtype)

    def compute(self, a: Any, b: Any) -> Stage:
        (result,), row = self.outputs, self.kernel.entry
        tensors = tuple(widened(each, result.dtype) for each in (a, b) if isinstance(each, Value))
        if result.quantization:
            stage = Stage(row, tensors, result.dtype, self.sum.constants(row.rpartition("_")[2]), cost=0.02)
        elif self.number is None:
            stage = Stage(row, tensors, result.dtype)
        elif result.dtype.kind == "f":
            number = Constant(np.array(self.number, result.dtype))
            stage = Stage(row, (*tensors, number) if isinstance(a, Value) else (number, *tensors), result.dtype)
        else:
            signs = (1, self.sign) if isinstance(a, Value) else (self.sign, 1)
            constants = _number_constants(signs[0], signs[1] * int(self.number), result.dtype, self.policy)
            stage = Stage(row, tensors, result.dtype, constants)
        return clamped(stage, result, self.activation)


class Subtraction(Addition):
    """`a - b`."""

    kernels = _kernel_table("sub")
    sign = -1


def widened(value: Value, dtype: np.dtype[Any]) -> Value:
    while value.dtype.itemsize < dtype.itemsize:
        size = 2 * value.dtype.itemsize
        value = Stage(
            "conversion.widen",
            (value,),
            np.dtype(f"{dtype.kind if size == dtype.itemsize else value.dtype.kind}{size}"),
        )
    return value


def activation_bounds(activation: ActivationLayerInfo, result: TensorInfo) -> tuple[Any, Any]:
    """A clamping activation's bounds, as the result stores them."""
    bounds = np.array(activation.bounds)
    if result.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return tuple(bounds.astype(result.dtype))
    limits, scale, offset = np.iinfo(result.dtype), 1.0, 0
    if result.quantization:
        scale, offset = result.quantization.scale, result.quantization.offset
    low, high = (
        min(max(round(min(max(x / scale, -1e20), 1e20)) + offset, limits.min), limits.max) for x in bounds.tolist()
    )
    return low, high


def clamped(stage: Stage, result: TensorInfo, activation: ActivationLayerInfo | None) -> Stage:
    if activation is None:
        return stage
    working = np.float32 if result.dtype == np.float16 else result.dtype
    return Stage("addition.clamp", (stage,), result.dtype, np.array(activation_bounds(activation, result), working))


def _result_type(tensors: dict[str, TensorInfo], requested: Any) -> np.dtype[Any]:
    for name, info in tensors.items():
        require_per_tensor(name, info)
        if info.dtype.kind == "b":
            raise Error(f"{name} must hold numbers, got bool; cast it to uint8")
    labels = set(map(type_label, tensors.values()))
    if len(labels) > 1 and labels != {"u8", "s16"}:
        raise Error(
            f"a and b must have one type, or be uint8 and int16, got {tensors['a']} and {tensors['b']}; cast one"
        )
    common = np.result_type(*(info.dtype for info in tensors.values()))
    if requested is None or (wider := arguments.dtype("dtype", requested)) == common:
        return common
    if labels.issubset(_CODES):
        raise Error(f"a quantized result has its inputs' type, so dtype must be {common}, got {wider}")
    if wider.itemsize <= common.itemsize or not np.can_cast(common, wider) or wider == np.float16:
        raise Error(f"dtype must be {common} or a wider type that holds all its values, got {wider}")
    return wider


def _quantization(first: TensorInfo, requested: Any) -> QuantizationInfo | None:
    if requested is None:
        return first.quantization
    if first.quantization is None:
        raise Error(f"the result can't have a quantization, since the inputs have none: got {first}")
    if not isinstance(requested, QuantizationInfo) or requested.is_per_channel:
        raise arguments.refusal("quantization", requested, "a QuantizationInfo with one scale")
    return requested


def _number(name: str, value: Any, other: TensorInfo, result: TensorInfo) -> int | float:
    """What a scalar operand stands for."""
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, (int, float)):
        raise arguments.refusal(name, value, "an array or a real number")
    if result.quantization:
        if math.isnan(real := arguments.to_float(value)):
            raise arguments.refusal(name, value, "a real number beside a quantized tensor")
        return real
    if result.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return float((other.dtype if other.dtype.kind == "f" else result.dtype).type(arguments.to_float(value)))
    if isinstance(value, float) and not value.is_integer():
        raise arguments.refusal(name, value, f"a whole number beside {other.dtype}")
    return int(value)


def _number_constants(sign: int, number: int, dtype: np.dtype[Any], policy: ConvertPolicy) -> np.ndarray:
    """For `sign * x + number`: the bounds that keep the result in range, a mask that negates x, and the addend."""
    lowest, highest = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    low, high = lowest, highest
    if policy is ConvertPolicy.SATURATE:
        smallest, largest = sorted((sign * lowest, sign * highest))
        number = min(max(number, lowest - largest), highest - smallest)
        low, high = sorted((sign * (lowest - number), sign * (highest - number)))
    negates = sign < 0  # -x is ~x + 1.
    values = (max(low, lowest), min(high, highest), -negates, number + negates)
    return np.array([value % 2 ** (8 * dtype.itemsize) for value in values], f"u{dtype.itemsize}")
