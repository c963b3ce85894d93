"""What all TFLite's operators share: quantized operands, fused activations, and images with their channels last.

A definition is written once, for real numbers. Around it go the steps that an ONNX file spells out, dequantizing and
quantizing, which a pass then turns into one kernel on the codes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np

from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.graph.ir import primitives
from acl.graph.ir.symbols import FLOAT32, Symbol, unary
from acl.graph.network.definitions.registry import DEFINITIONS, define
from acl.graph.network.nodes import Node

Function = TypeVar("Function", bound=Callable[..., Any])
Scalings = tuple[QuantizationInfo | None, ...]

CHANNELS_FIRST, CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
_CLAMPS = {1: (0, math.inf), 2: (-1, 1), 3: (0, 6)}  # By ActivationFunctionType.
_TANH = 4
_CHOICES = {"activation": range(5), "padding": range(2)}


class Operands:
    """The quantization of a node's inputs and outputs, and the types of its outputs."""

    def __init__(self, reads: Scalings, writes: Scalings, dtypes: tuple[np.dtype | None, ...]) -> None:
        self.reads, self.writes, self.dtypes = reads, writes, dtypes


def onnx(op: str, *inputs: Symbol | None, **attributes: Any) -> Any:
    """The result of ONNX's operator of that name, or a tuple if it has several."""
    results = DEFINITIONS[op](Node(op, (), ("",), attributes, op), list(inputs))
    return results[0] if len(results) == 1 else results


def activated(x: Symbol, activation: int) -> Symbol:
    if activation == _TANH:
        return unary("tanh", x)
    if not activation:
        return x
    low, high = _CLAMPS[activation]
    return (
        unary("clamp", x, a=low, b=high) if x.dtype.kind == "f" else onnx("Clip", x, min=low, max=min(high, 2**31 - 1))
    )


def real(x: Symbol | None, scaling: QuantizationInfo | None) -> Symbol | None:
    """Wider integers are indices and sizes, even where a converter has left a scale on them."""
    return primitives.dequantize(x, scaling) if x is not None and scaling and x.dtype.itemsize <= 2 else x


def written(y: Symbol, scaling: QuantizationInfo | None, dtype: np.dtype | None) -> Symbol:
    if dtype is None:
        raise Error("its result can't be complex")
    if scaling and y.dtype.kind == "f":
        return primitives.quantize(y.astype(FLOAT32), scaling, dtype)
    return y.astype(dtype)


def _register(names: Sequence[str], apply: Callable[..., Any], choices: dict[str, Collection[Any]]) -> None:
    def refuses(attributes: dict[str, Any]) -> str | None:
        if not isinstance(options := attributes.get("options"), dict):
            return "the attributes of an ONNX node"
        wrong = [key for key, allowed in (_CHOICES | choices).items() if key in options and options[key] not in allowed]
        return ", ".join(f"{key}={options[key]}" for key in wrong)

    define(*(f"tflite.{name}" for name in names), refuses=refuses)(apply)


def on_reals(*names: str, image: int | None = None, **choices: Collection[Any]) -> Callable[[Function], Function]:
    """Define operators by a function of real numbers. If input `image` is one, it and the result are NCHW there."""

    def register(function: Function) -> Function:
        def apply(*inputs: Any, operands: Operands, options: dict[str, Any]) -> tuple[Symbol, ...]:
            given, options = list(inputs), dict(options)
            if image is not None:
                given[image] = given[image].transpose(CHANNELS_FIRST)
            activation = options.pop("activation", 0)
            y = activated(function(*map(real, given, operands.reads), **options), activation)
            y = written(y, operands.writes[0], operands.dtypes[0])
            return (y if image is None else y.transpose(CHANNELS_LAST),)

        _register(names, apply, choices)
        return function

    return register


def on_codes(*names: str, **choices: Collection[Any]) -> Callable[[Function], Function]:
    """Define operators that take codes as they are, since they only move or rank them.

    A complex tensor is the list of its real and imaginary parts, and each is moved.
    """

    def register(function: Function) -> Function:
        takes_count = "outputs" in function.__code__.co_varnames

        def apply(*inputs: Any, operands: Operands, options: dict[str, Any]) -> tuple[Any, ...]:
            options = options | {"outputs": len(operands.dtypes)} if takes_count else options
            if operands.dtypes == (None,):
                return ([function(part, *inputs[1:], **options) for part in inputs[0]],)
            results = function(*inputs, **options)
            pairs = zip(results if isinstance(results, tuple) else (results,), operands.dtypes, strict=True)
            return tuple(written(y, None, dtype) for y, dtype in pairs)

        _register(names, apply, choices)
        return function

    return register


def on_operands(*names: str, **choices: Collection[Any]) -> Callable[[Function], Function]:
    """Define operators that see to their own quantization. They get the `Operands`, and then the inputs."""

    def register(function: Function) -> Function:
        def apply(*inputs: Any, operands: Operands, options: dict[str, Any]) -> Any:
            return function(operands, *inputs, **options)

        _register(names, apply, choices)
        return function

    return register
