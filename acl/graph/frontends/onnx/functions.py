"""The bounds on a model's own functions, which are checked before any is written out."""

from __future__ import annotations

from acl.core.errors import Error
from acl.formats import onnx
from acl.graph.frontends.assembly import MOST_NESTING, MOST_NODES

TOO_MANY = f"the model's functions expand to more than {MOST_NODES:,} nodes"
TOO_DEEP = f"the model's functions and subgraphs nest more than {MOST_NESTING} deep"


def check_expansion(model: onnx.Model) -> None:
    """A few functions that each call the next twice would otherwise take for ever."""
    sizes: dict[onnx.Function, int | None] = {}

    def count(nodes: list[onnx.Node], depth: int) -> int:
        if depth > MOST_NESTING:
            raise Error(TOO_DEEP)
        total = len(nodes)
        for node in nodes:
            total += sum(count(each.nodes, depth + 1) for each in node.attributes.values() if type(each) is onnx.Graph)
            if function := model.functions.get((node.domain, node.op, node.overload)):
                if function not in sizes:
                    sizes[function] = None
                    sizes[function] = count(function.nodes, depth + 1)
                if (size := sizes[function]) is None:
                    raise Error(f"the function {node.op} calls itself")
                total += size
        return total

    if model.functions and count(model.graph.nodes, 0) > MOST_NODES:
        raise Error(TOO_MANY)
