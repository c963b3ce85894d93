"""What the front ends for files share as they put a network together."""

from __future__ import annotations

from collections.abc import Iterable

from acl.core.errors import Error
from acl.graph.network.nodes import Node, Subgraph

MOST_NODES = 1_000_000  # Once functions and subgraphs are written out wherever they are called.
MOST_NESTING = 64


def refuse_unsupported(unsupported: set[str]) -> None:
    if unsupported:
        raise Error(f"the model uses what isn't supported: {'; '.join(sorted(unsupported))}")


def captures(bodies: Iterable[Subgraph]) -> tuple[str, ...]:
    """The outer values that some subgraphs read."""
    found: dict[str, None] = {}
    for body in bodies:
        own = {"", *body.inputs, *(name for node in body.nodes for name in node.outputs)}
        read = (*(name for node in body.nodes for name in node.reads), *body.outputs)
        found |= dict.fromkeys(name for name in read if name not in own)
    return tuple(found)


def in_running_order(nodes: list[Node]) -> tuple[Node, ...]:
    """Sort so that every value is made before it is read, keeping the file's order where that allows."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.outputs if name}
    if all(makers.get(name, -1) < index for index, node in enumerate(nodes) for name in node.reads):
        return tuple(nodes)
    import heapq

    needs = [{makers[name] for name in node.reads if name in makers} for node in nodes]
    followers: list[list[int]] = [[] for _ in nodes]
    for index, earlier in enumerate(needs):
        for maker in earlier:
            followers[maker].append(index)
    ready, ordered = [index for index, earlier in enumerate(needs) if not earlier], []
    while ready:
        done = heapq.heappop(ready)
        ordered.append(nodes[done])
        for index in followers[done]:
            needs[index].remove(done)
            if not needs[index]:
                heapq.heappush(ready, index)
    if len(ordered) < len(nodes):
        stuck = next(node for node, earlier in zip(nodes, needs, strict=True) if earlier)
        raise Error(f"the graph has a cycle, at or before node {stuck.name!r}")
    return tuple(ordered)
