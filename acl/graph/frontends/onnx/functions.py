"""The bounds on a model's own functions, which are checked before any is written out."""

from __future__ import annotations

from acl.core.errors import Error
from acl.formats import onnx
from acl.graph.frontends.assembly import MOST_NESTING, MOST_NODES

TOO_MANY = f"the model's functions expand to more than {MOST_NODES:,} nodes"
TOO_DEEP = f"the model's functions and subgraphs nest more than {MOST_NESTING} deep"


def check_expansion(model: onnx.Model) -> None:
    """A few functions that each call the next twice would otherwise take for ever."""
    if model.functions and _count(model, model.graph.nodes, 0, {}) > MOST_NODES:
        raise Error(TOO_MANY)


def _count(model: onnx.Model, nodes: list[onnx.Node], depth: int, sizes: dict[onnx.Function, int | None]) -> int:
    if depth > MOST_NESTING:
        raise Error(TOO_DEEP)
    total = len(nodes)
    for node in nodes:
        graphs = [each for each in node.attributes.values() if type(each) is onnx.Graph]
        total += sum(_count(model, each.nodes, depth + 1, sizes) for each in graphs)
        if function := model.functions.get((node.domain, node.op, node.overload)):
            if function not in sizes:
                sizes[function] = None
                sizes[function] = _count(model, function.nodes, depth + 1, sizes)
            if (size := sizes[function]) is None:
                raise Error(f"the function {node.op} calls itself")
            total += size
    return total
