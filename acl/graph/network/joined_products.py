"""Join the narrow products that share an input, as those of queries, keys and values do.

One longer product quantizes the input once, starts its streams once, and is handed to the threads once.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from acl._kernels.scheduler.pages import Pages
from acl.graph.ir.symbols import Symbol, stored
from acl.graph.network.nodes import Node, count_reads

_PRODUCT = "com.microsoft.MatMulNBits"
_BIAS = 5  # Among its inputs.


def join(nodes: Sequence[Node], constants: dict[str, Symbol], outputs: Sequence[str]) -> list[Node]:
    """Changes `constants` in place, so that each matrix is freed as soon as it is copied."""
    reads, pages = count_reads(nodes, outputs), Pages()
    summed = {name for node in nodes if node.op == "Add" for name in node.inputs}  # A lone product does that itself.
    groups: dict[Hashable, list[int]] = {}
    for index, node in enumerate(nodes):
        has_own_weights = node.op == _PRODUCT and all(x in constants and reads[x] == 1 for x in node.inputs[1:] if x)
        if has_own_weights and summed.isdisjoint(node.outputs) and (kind := _kind(node, constants)):
            groups.setdefault(kind, []).append(index)
    replaced: dict[int, list[Node]] = {}
    for first, *others in groups.values():
        if others:
            replaced |= {index: [] for index in others}
            replaced[first] = _joined([nodes[index] for index in (first, *others)], constants, pages)
    return [new for index, node in enumerate(nodes) for new in replaced.get(index, [node])]


def _kind(node: Node, constants: dict[str, Symbol]) -> Hashable:
    """What products must share. None for a malformed one, which is refused when it is traced."""
    attributes = dict(node.attributes)
    columns, weights = attributes.pop("N", None), [constants.get(name) for name in node.inputs[1:]]
    if len(node.outputs) != 1 or not all(type(x) is int for x in (columns, *attributes.values())) or columns < 1:
        return None
    if any(x.size % columns or (place == _BIAS and x.shape != (columns,)) for place, x in enumerate(weights, 1) if x):
        return None
    return node.inputs[0], *sorted(attributes.items()), *(x and (x.dtype, x.size // columns) for x in weights)


def _joined(group: Sequence[Node], constants: dict[str, Symbol], pages: Pages) -> list[Node]:
    """Every weight has a row for each column of the result, and the first product's names stand for them all."""
    first, columns = group[0], [node.attributes["N"] for node in group]
    for place, name in enumerate(first.inputs):
        if place and name:
            parts = [constants.pop(node.inputs[place]).value().reshape(-1) for node in group]
            whole = pages.take(sum(part.nbytes for part in parts)).view(parts[0].dtype)
            constants[name] = stored(
                np.concatenate(parts, out=whole).reshape(-1 if place == _BIAS else (sum(columns), -1))
            )
    name = f"\0{first.outputs[0]}/joined"
    product = first._replace(outputs=(name,), attributes=first.attributes | {"N": sum(columns)})
    results = tuple(node.outputs[0] for node in group)
    return [product, Node("Split", (name,), results, {"axis": -1, "split": columns}, first.name)]
