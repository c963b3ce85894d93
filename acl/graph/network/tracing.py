"""Shape inference: follow a network's nodes over symbols, as far as the inputs' shapes alone can tell."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from acl._kernels.scheduler.symbols import label
from acl.core.errors import Error
from acl.core.records import NamedTuple
from acl.graph.ir.errors import MALFORMED, blamed
from acl.graph.ir.loops import Stacked, Unsteady
from acl.graph.ir.symbols import FLOAT16, NeedsValue, Sizes, Symbol, constant, narrowed, widened
from acl.graph.network.definitions import DEFINITIONS
from acl.graph.network.definitions.registry import Definition
from acl.graph.network.nodes import Node, Remaining, Subgraph

_PASS_SEQUENCES = ("Identity", "Optional", "OptionalGetElement", "OptionalHasElement")

# The operators that take a `Stacked` as it is.
_TAKE_STACKED = ("Identity", "SequenceLength", "ConcatFromSequence")


class UnknownSequence:
    """A sequence that is given to the run, where it is `Items`. What reads it waits until then."""


class Stop(NamedTuple):
    """Where a trace ended early. It goes on at `nodes`, once `eager` has run or the `pinned` values are known."""

    nodes: Remaining
    eager: Node | None = None
    pinned: tuple[str, ...] = ()


class _TracedBody(NamedTuple):
    subgraph: Subgraph
    captured: Mapping[str, Any]

    def __call__(self, *inputs: Symbol) -> list[Any]:
        values = {**self.captured, **dict(zip(self.subgraph.inputs, inputs, strict=True))}
        if trace(self.subgraph.nodes, values, {}):
            raise Unsteady("a shape in its body depends on elements")
        return [values[name] for name in self.subgraph.outputs]


def listed(value: Any) -> Any:
    return value.listed() if type(value) is Stacked else value


def _in_float32(definition: Definition, node: Node, inputs: list[Any]) -> tuple[Any, ...]:
    """Keep float16 tensors in float32, within an operator and from one to the next."""
    floats = [x for x in inputs if isinstance(x, Symbol) and x.dtype.kind == "f"]
    if definition.own_types or FLOAT16 not in [x.dtype for x in floats]:
        return definition(node, inputs)
    results = definition(node, [widened(x) if isinstance(x, Symbol) else x for x in inputs])
    if (floats[0] if definition.typed_by is None else inputs[definition.typed_by]).dtype != FLOAT16:
        return results
    is_half = [isinstance(y, Symbol) and index not in definition.wide for index, y in enumerate(results)]
    return tuple(narrowed(y) if half else y for y, half in zip(results, is_half, strict=True))


def _attempt(definition: Definition, node: Node, inputs: list[Any], captured: Mapping[str, Any]) -> Any:
    bodies = {key: _TracedBody(body, captured) for key, body in node.attributes.items() if isinstance(body, Subgraph)}
    try:
        return definition(node, inputs, **bodies)
    except Error:  # The body is unsteady, or a step fails, which the run reports if it is ever taken.
        return None


def apply(node: Node, inputs: list[Any], captured: Mapping[str, Any] = {}) -> tuple[Any, ...] | None:
    """A node's outputs, or None if it has to wait for the run. `captured` is what its subgraphs read."""
    definition = DEFINITIONS[node.op]
    try:
        if UnknownSequence in map(type, inputs) and node.op not in _PASS_SEQUENCES:
            if definition.on_arrays is None:
                raise Error("it takes no sequence")
            return None
        if Stacked in map(type, inputs) and node.op not in _TAKE_STACKED:
            inputs = list(map(listed, inputs))
        if not definition.eager:
            results = _in_float32(definition, node, inputs)
        elif definition.attempt:
            results = _attempt(definition.attempt, node, inputs, captured)
        elif "body" not in node.attributes and all(x is None or (x.is_static and x.size <= 4096) for x in inputs):
            results = tuple(map(constant, definition(node, [x and x.value() for x in inputs])))
        else:
            return None
    except (*MALFORMED, MemoryError) as cause:
        raise blamed(node.layer, cause) from cause
    if results is None:
        return None
    if any(node.outputs[len(results) :]) and node.op != "If":
        raise node.error(f"it has {len(results)} output(s), not {len(node.outputs)}")
    flat = (item for result in results for item in (result if isinstance(result, list | Stacked) else [result]))
    if new := [x for x in flat if isinstance(x, Symbol) and not x.is_static]:
        label(new, node.layer)
    return results


def _follow(node: Node, branch: Subgraph) -> list[Node]:
    if len(branch.outputs) != len(node.outputs):
        raise node.error("its branches must have as many outputs as it has")
    pairs = zip(branch.outputs, node.outputs, strict=True)
    return [*branch.nodes, *(Node("Identity", (inner,), (outer,), {}, node.name) for inner, outer in pairs)]


def _to_pin(node: Node, inputs: list[Any], need: NeedsValue) -> tuple[str, ...]:
    named = zip(node.inputs, inputs, strict=True)
    unknown = {name: x for name, x in named if isinstance(x, Symbol) and not (x.is_static or isinstance(x, Sizes))}
    if not unknown:
        raise node.error(f"a shape depends on {need.symbol}, which is too large to work out")
    return tuple([name for name, x in unknown.items() if x is need.symbol] or unknown)


def trace(nodes: Sequence[Node] | Remaining, values: dict[str, Any], constants: Mapping[str, Symbol]) -> Stop | None:
    """Add the nodes' outputs to `values`, where each is a symbol, a list of them or an `UnknownSequence`."""
    pending: Remaining | None = nodes if isinstance(nodes, Remaining) else Remaining(nodes)
    while pending is not None:
        stretch, pending = pending, pending.after
        for place in range(stretch.start, len(stretch.nodes)):
            node = stretch.nodes[place]
            inputs = [values[name] if name in values else constants.get(name) for name in node.inputs]
            captured = {name: values[name] if name in values else constants[name] for name in node.captures}
            try:
                results = apply(node, inputs, captured)
            except NeedsValue as need:
                return Stop(stretch.at(place), pinned=_to_pin(node, inputs, need))
            if results is None:
                return Stop(stretch.at(place + 1), eager=node)
            if node.op == "If":
                pending = Remaining(_follow(node, results[0][0]), stretch.at(place + 1))
                break
            values.update(zip(node.outputs, results, strict=False))
            values.pop("", None)
    return None
