"""Shape inference: follow a network's nodes over symbols for given input shapes, as far as shapes alone can tell."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from acl.core.errors import Error
from acl.graph.network.definitions import DEFINITIONS
from acl.graph.network.nodes import Node, Subgraph
from acl.graph.symbols import NeedsValue, Symbol, constant

# What a definition or NumPy raises when a node's inputs or attributes make no sense.
MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError)


class TooLarge(Error, MemoryError):
    """A model asks for more memory than there is, which a corrupt size is enough to do."""


class Stop(NamedTuple):
    """Where a trace ended early. It goes on at `nodes`, once `eager` has run or the `pinned` values are known."""

    nodes: list[Node]
    eager: Node | None = None
    pinned: tuple[str, ...] = ()


@contextmanager
def blaming(node: Node | None) -> Iterator[None]:
    """Report a failure as that node's."""
    try:
        yield
    except MemoryError as cause:
        raise TooLarge(node.error(cause) if node else cause) from cause
    except MALFORMED as cause:
        if node is None and isinstance(cause, Error):
            raise
        raise (node.error(cause) if node else Error(f"the model is malformed: {cause}")) from cause


def label(symbol: Any, node: Node | None) -> None:
    """Mark the new symbols behind a result as belonging to a layer."""
    pending = list(symbol) if isinstance(symbol, list) else [symbol]
    while pending:
        symbol = pending.pop()
        if isinstance(symbol, Symbol) and symbol.node is None and not symbol.is_static and symbol.op != "input":
            symbol.node = node
            pending += symbol.inputs


def apply(node: Node, inputs: list[Any]) -> tuple[Any, ...] | None:
    """A node's outputs, or None if it is eager and has to wait for the run."""
    definition = DEFINITIONS[node.op]
    try:
        if not definition.eager:
            results = definition(node, inputs)
        elif "body" not in node.attributes and all(x is None or x.is_static for x in inputs):
            results = tuple(map(constant, definition(node, [x and x.value() for x in inputs])))
        else:
            return None
    except (*MALFORMED, MemoryError):
        with blaming(node):  # Entered only now, since this runs for every node.
            raise
    if any(node.outputs[len(results) :]) and node.op != "If":
        raise node.error(f"it has {len(results)} output(s), not {len(node.outputs)}")
    for result in results:
        label(result, node)
    return results


def _is_unknown(value: Any) -> bool:
    return isinstance(value, Symbol) and not value.is_static


def _follow(node: Node, branch: Subgraph) -> list[Node]:
    if len(branch.outputs) != len(node.outputs):
        raise node.error("its branches must have as many outputs as it has")
    pairs = zip(branch.outputs, node.outputs, strict=True)
    return [*branch.nodes, *(Node("Identity", (inner,), (outer,), {}, node.name) for inner, outer in pairs)]


def trace(nodes: Sequence[Node], values: dict[str, Any], constants: Mapping[str, Symbol]) -> Stop | None:
    """Add the nodes' outputs to `values`, where each is a symbol or a list of them."""
    pending = list(reversed(nodes))
    with np.errstate(all="ignore"):
        while pending:
            node = pending.pop()
            inputs = [values[name] if name in values else constants.get(name) for name in node.inputs]
            try:
                results = apply(node, inputs)
            except NeedsValue as need:
                unknown = {name: x for name, x in zip(node.inputs, inputs, strict=True) if _is_unknown(x)}
                pinned = [name for name, x in unknown.items() if x is need.symbol] or unknown
                return Stop([node, *reversed(pending)], pinned=tuple(pinned))
            if results is None:
                return Stop(pending[::-1], eager=node)
            if node.op == "If":
                pending += reversed(_follow(node, results[0][0]))
            else:
                values.update(pair for pair in zip(node.outputs, results, strict=False) if pair[0])
    return None
