"""What all TFLite's operators share: quantized operands, fused activations, and images with their channels last.

A definition is written once, for real numbers. Around it go the steps that an ONNX file spells out, dequantizing and
quantizing, which a pass then turns into one kernel on the codes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.graph.ir import primitives
from acl.graph.ir.symbols import FLOAT32, Symbol, unary
from acl.graph.network.definitions.registry import DEFINITIONS, Definition, Function
from acl.graph.network.nodes import Node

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


class _Operator(Definition):
    """A node's attributes are its `operands` and its `options`, of which some have only a few supported `choices`."""

    def __init__(self, function: Callable[..., Any], choices: dict[str, Collection[Any]], image: int | None) -> None:
        super().__init__(function)
        self.choices, self.image = choices, image

    def objections(self, node: Node) -> Iterator[str]:
        options = node.attributes.get("options")
        if not isinstance(options, dict):
            yield f"{node.op} with the attributes of an ONNX node"
            return
        for key, allowed in (_CHOICES | self.choices).items():
            if key in options and options[key] not in allowed:
                yield f"{node.op} with {key}={options[key]}"

    def __call__(self, node: Node, inputs: list[Any], **replaced: Any) -> tuple[Any, ...]:
        return self.apply(list(inputs), node.attributes["operands"], dict(node.attributes["options"]))

    def apply(self, inputs: list[Any], operands: Operands, options: dict[str, Any]) -> tuple[Any, ...]:
        results = self.function(operands, *inputs, **options)
        return results if isinstance(results, tuple) else (results,)


class _OnReals(_Operator):
    def apply(self, inputs: list[Any], operands: Operands, options: dict[str, Any]) -> tuple[Any, ...]:
        if self.image is not None:
            inputs[self.image] = inputs[self.image].transpose(CHANNELS_FIRST)
        activation = options.pop("activation", 0)
        y = activated(self.function(*map(real, inputs, operands.reads), **options), activation)
        y = written(y, operands.writes[0], operands.dtypes[0])
        return (y if self.image is None else y.transpose(CHANNELS_LAST),)


class _OnCodes(_Operator):
    def apply(self, inputs: list[Any], operands: Operands, options: dict[str, Any]) -> tuple[Any, ...]:
        if "outputs" in self._parameters:
            options["outputs"] = len(operands.dtypes)
        if operands.dtypes == (None,):
            return ([self.function(part, *inputs[1:], **options) for part in inputs[0]],)
        results = self.function(*inputs, **options)
        pairs = zip(results if isinstance(results, tuple) else (results,), operands.dtypes, strict=True)
        return tuple(written(y, None, dtype) for y, dtype in pairs)


def _defining(
    kind: type[_Operator], names: Sequence[str], choices: dict[str, Collection[Any]], image: int | None = None
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        definition = kind(function, choices, image)
        for name in names:
            DEFINITIONS[f"tflite.{name}"] = definition
        return function

    return register


def on_reals(*names: str, image: int | None = None, **choices: Collection[Any]) -> Callable[[Function], Function]:
    """Define operators by a function of real numbers. If input `image` is one, it and the result are NCHW there."""
    return _defining(_OnReals, names, choices, image)


def on_codes(*names: str, **choices: Collection[Any]) -> Callable[[Function], Function]:
    """Define operators that take codes as they are, since they only move or rank them.

    A complex tensor is the list of its real and imaginary parts, and each is moved.
    """
    return _defining(_OnCodes, names, choices)


def on_operands(*names: str, **choices: Collection[Any]) -> Callable[[Function], Function]:
    """Define operators that see to their own quantization. They get the `Operands`, and then the inputs."""
    return _defining(_Operator, names, choices)
