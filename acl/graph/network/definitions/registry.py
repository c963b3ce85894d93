"""The table of operators. A definition is a function over symbols, with ONNX's input order and attribute names."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from acl.core.errors import Error
from acl.core.records import cached_property
from acl.graph.ir.symbols import Symbol
from acl.graph.network.nodes import Node

Function = TypeVar("Function", bound=Callable[..., Any])

# What opsets gave as an attribute and later as an input arrives as either.
Integers = Symbol | list[int]

# The modules that define operators, with those that most models need first.
_ONNX_MODULES = (
    *("windows", "elementwise", "pooling", "reduction", "shapes", "matrix", "quantization", "normalization"),
    *("indexing", "resize", "transposed", "control", "sequences", "recurrent", "compounds", "fused", "attention"),
    *("fused_attention", "blocks", "detection", "warping", "signals", "randomness", "patches", "bit_packing"),
    *("linear_attention", "fused_quantization"),
)
_TFLITE_MODULES = ("tflite.layers", "tflite.arithmetic", "tflite.movement", "tflite.detection", "tflite.recurrent")
_TAKES_MORE_ARGUMENTS = 4  # inspect.CO_VARARGS


class Definition:
    """An operator. Its function also gets the node's `opset` and number of `outputs`, if it names them.

    An `eager` operator's output shapes depend on its elements, so it gets arrays, between two planned segments; but
    if it has an `attempt`, that is first tried on symbols. `prepare(**attributes)` gives a function that serves a
    node's many runs faster, and `kernel` names it in a profile. `on_arrays` stands in for the function where a
    sequence is only known at run time.

    A `random` operator is never folded. `choices` lists the supported values of attributes, and `refuses` describes
    what it doesn't support about them together, if anything. Inputs that the function doesn't take are refused, as
    are those at the places `refused_inputs`.

    float16 inputs arrive as float32, unless it has its `own_types`. Its float32 results then count as float16 if
    input `typed_by` did, which by default is the first float; those listed in `wide` never do.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        since: int = 1,
        max_outputs: int | None = None,
        eager: bool = False,
        attempt: Callable[..., Any] | None = None,
        prepare: Callable[..., Callable[..., Any]] | None = None,
        kernel: str = "numpy",
        on_arrays: Callable[..., Any] | None = None,
        random: bool = False,
        own_types: bool = False,
        typed_by: int | None = None,
        wide: Collection[int] = (),
        refuses: Callable[[dict[str, Any]], str | None] | None = None,
        refused_inputs: Collection[int] = (),
        **choices: Collection[Any],
    ) -> None:
        self.function, self.since, self.max_outputs = function, since, max_outputs
        self.eager, self.attempt, self.random = eager, attempt and Definition(attempt), random
        self.prepare, self.kernel, self.on_arrays = prepare, kernel, function if eager else on_arrays
        self.own_types, self.typed_by, self.wide = own_types, typed_by, wide
        self.refuses, self.refused_inputs, self.choices = refuses, refused_inputs, choices

    @cached_property
    def _parameters(self) -> frozenset[str]:
        code = self.function.__code__  # Importing `inspect` would add milliseconds to a cold start.
        return frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])

    @cached_property
    def most_inputs(self) -> int | None:
        code = self.function.__code__
        return None if code.co_flags & _TAKES_MORE_ARGUMENTS else code.co_argcount

    def objections(self, node: Node) -> Iterator[str]:
        """What this definition doesn't support about the node."""
        if node.opset < self.since:
            yield f"{node.op} before opset {self.since}"
        if self.max_outputs and any(node.outputs[self.max_outputs :]):
            yield f"{node.op} with {len(node.outputs)} outputs"
        for index, name in enumerate(node.inputs):
            if name and (index in self.refused_inputs or (self.most_inputs is not None and index >= self.most_inputs)):
                yield f"{node.op} input {index}"
        if self.refuses and (reason := self.refuses(node.attributes)):
            yield f"{node.op} with {reason}"
        for name, value in node.attributes.items():
            if name not in self._parameters or name in ("opset", "outputs"):
                yield f"{node.op} attribute {name}"
            elif name in self.choices and not (isinstance(value, int | str) and value in self.choices[name]):
                yield f"{node.op} with {name}={value!r}"

    def __call__(self, node: Node, inputs: list[Any], **replaced: Any) -> tuple[Any, ...]:
        results = self.function(*inputs[: self.most_inputs], **self._options(node, replaced))
        return results if isinstance(results, tuple) else (results,)  # A list is one output: a sequence.

    def for_arrays(self, node: Node) -> Callable[..., Any]:
        """A node that has to wait for the run, as a function of its inputs."""
        if self.prepare:
            return self.prepare(**node.attributes)
        assert self.on_arrays
        return partial(self.on_arrays, **self._options(node, {}))

    def _options(self, node: Node, replaced: dict[str, Any]) -> dict[str, Any]:
        options = node.attributes | replaced
        if "opset" in self._parameters:
            options["opset"] = node.opset
        if "outputs" in self._parameters:
            options["outputs"] = len(node.outputs)
        return options


class _Definitions(dict[str, Definition]):
    """Looking an operator up imports modules until one has defined it, so that a cold start pays for few."""

    def __missing__(self, op: str) -> Definition:
        for module in _TFLITE_MODULES if op.startswith("tflite.") else _ONNX_MODULES:
            importlib.import_module(f"{__package__}.{module}")
            if op in self:
                return self[op]
        raise KeyError(op)

    def names(self) -> list[str]:
        """Of all operators."""
        for module in (*_ONNX_MODULES, *_TFLITE_MODULES):
            importlib.import_module(f"{__package__}.{module}")
        return sorted(self)


DEFINITIONS = _Definitions()


def define(*names: str, **traits: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        definition = Definition(function, **traits)
        for name in names:
            DEFINITIONS[name] = definition
        return function

    return register


def objections(node: Node) -> list[str]:
    try:
        definition = DEFINITIONS[node.op]
    except KeyError:
        return [f"operator {node.op}"]
    return list(definition.objections(node))


def filled(inputs: Sequence[Any], count: int) -> tuple[Any, ...]:
    """So many inputs, with None for the optional ones that were left off."""
    return (*inputs, *[None] * count)[:count]


def integers(values: Integers | None) -> list[int]:
    """The ints of an attribute or an input. Those that follow from sizes go on varying."""
    if not isinstance(values, Symbol):
        return list(values or ())
    return values.items() if values.dtype.kind in "iu" else [int(item) for item in values.items()]


def number(value: Any) -> Any:
    """The Python number in an attribute, or in an input of one element."""
    if not isinstance(value, Symbol):
        return value
    if not value.is_single:
        raise Error(f"expected one number, got {value}")
    return value.items()[0]
