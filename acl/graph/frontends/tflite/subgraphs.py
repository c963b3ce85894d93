"""The bounds on a model's subgraphs, which are checked before any is written out."""

from __future__ import annotations

from acl.core.errors import Error
from acl.formats import tflite
from acl.graph.frontends.assembly import MOST_NESTING, MOST_NODES


def check_expansion(subgraphs: list[tflite.Subgraph]) -> None:
    """A few subgraphs that each call the next twice would otherwise take for ever."""
    sizes: dict[tuple[int, int], int] = {}

    def count(index: int, depth: int) -> int:
        if not 0 <= index < len(subgraphs):
            raise Error(f"the model has no subgraph {index}")
        if depth > MOST_NESTING:
            raise Error(f"the model's subgraphs call themselves, or nest more than {MOST_NESTING} deep")
        if (index, depth) not in sizes:
            graph = subgraphs[index]
            total = 1 + len(graph.operators)
            for operator in (each for each in graph.operators if not each.is_custom):
                for key in (key for key in operator.options if key.endswith("subgraph")):
                    # A loop's condition is written out before it, and again in its body.
                    total += count(operator.options[key], depth + 1) * (2 if key == "condition_subgraph" else 1)
            sizes[index, depth] = total
        return sizes[index, depth]

    if count(0, 0) > MOST_NODES:
        raise Error(f"the model's subgraphs expand to more than {MOST_NODES:,} nodes")
