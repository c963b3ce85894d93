"""The table of operators. A definition is a function over symbols, with ONNX's input order and attribute names."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

from acl.graph.network.nodes import Node
from acl.graph.symbols import Symbol

Function = TypeVar("Function", bound=Callable[..., Any])

# What opsets gave as an attribute and later as an input arrives as either.
Integers = Symbol | list[int]

DEFINITIONS: dict[str, Definition] = {}


class Definition:
    """An operator. Its function also gets the node's `opset` and number of `outputs`, if it names them.

    An `eager` operator's output shapes depend on its elements, so it gets arrays, between two planned segments.
    A `random` one is never folded. `choices` lists the supported values of attributes, and `refuses` describes what
    it doesn't support about them together, if anything.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        since: int = 1,
        max_outputs: int | None = None,
        eager: bool = False,
        random: bool = False,
        refuses: Callable[[dict[str, Any]], str | None] | None = None,
        **choices: Collection[Any],
    ) -> None:
        self.function, self.since, self.max_outputs = function, since, max_outputs
        self.eager, self.random, self.refuses, self.choices = eager, random, refuses, choices

    @cached_property
    def _parameters(self) -> frozenset[str]:
        return frozenset(inspect.signature(self.function).parameters)

    def objections(self, node: Node) -> Iterator[str]:
        """What this definition doesn't support about the node."""
        if node.opset < self.since:
            yield f"{node.op} before opset {self.since}"
        if self.max_outputs and any(node.outputs[self.max_outputs :]):
            yield f"{node.op} with {len(node.outputs)} outputs"
        if self.refuses and (reason := self.refuses(node.attributes)):
            yield f"{node.op} with {reason}"
        for name, value in node.attributes.items():
            if name not in self._parameters or name in ("opset", "outputs"):
                yield f"{node.op} attribute {name}"
            elif name in self.choices and not (isinstance(value, int | str) and value in self.choices[name]):
                yield f"{node.op} with {name}={value!r}"

    def __call__(self, node: Node, inputs: list[Any], **replaced: Any) -> tuple[Any, ...]:
        options = node.attributes | replaced
        if "opset" in self._parameters:
            options["opset"] = node.opset
        if "outputs" in self._parameters:
            options["outputs"] = len(node.outputs)
        results = self.function(*inputs, **options)
        return results if isinstance(results, tuple) else (results,)  # A list is one output: a sequence.


def define(*names: str, **traits: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        DEFINITIONS.update(dict.fromkeys(names, Definition(function, **traits)))
        return function

    return register


def objections(node: Node) -> list[str]:
    definition = DEFINITIONS.get(node.op)
    return [f"operator {node.op}"] if definition is None else list(definition.objections(node))


def filled(inputs: Sequence[Any], count: int) -> tuple[Any, ...]:
    """So many inputs, with None for the optional ones that were left off."""
    return (*inputs, *[None] * count)[:count]


def integers(values: Integers | None) -> list[int]:
    if isinstance(values, Symbol):
        return [int(value) for value in values.value().ravel().tolist()]
    return list(values or ())


def number(value: Any) -> Any:
    """The Python number in an attribute, or in an input of one element."""
    return value.value().item() if isinstance(value, Symbol) else value
