"""The bounds on a model's subgraphs, which are checked before any is written out."""

from __future__ import annotations

from acl.core.errors import Error
from acl.formats import tflite
from acl.graph.frontends.assembly import MOST_NESTING, MOST_NODES


def check_expansion(subgraphs: list[tflite.Subgraph]) -> None:
    """A few subgraphs that each call the next twice would otherwise take for ever."""
    if _count(subgraphs, 0, 0, {}) > MOST_NODES:
        raise Error(f"the model's subgraphs expand to more than {MOST_NODES:,} nodes")


def _count(subgraphs: list[tflite.Subgraph], index: int, depth: int, sizes: dict[tuple[int, int], int]) -> int:
    if not 0 <= index < len(subgraphs):
        raise Error(f"the model has no subgraph {index}")
    if depth > MOST_NESTING:
        raise Error(f"the model's subgraphs call themselves, or nest more than {MOST_NESTING} deep")
    if (index, depth) not in sizes:
        operators = subgraphs[index].operators
        total = 1 + len(operators)
        for key, called in [option for each in operators if not each.is_custom for option in each.options.items()]:
            if key.endswith("subgraph"):
                # A loop's condition is written out before it, and again in its body.
                total += _count(subgraphs, called, depth + 1, sizes) * (2 if key == "condition_subgraph" else 1)
        sizes[index, depth] = total
    return sizes[index, depth]
