"""What is done to a network once, at load, for all its input shapes."""

from __future__ import annotations

from collections.abc import Sequence

from acl.graph.ir.primitives import Dequantize
from acl.graph.ir.symbols import Cast, Constant, NeedsValue, Stored, Symbol, View, derivation, stored
from acl.graph.network import tracing
from acl.graph.network.definitions import DEFINITIONS
from acl.graph.network.nodes import Node, Subgraph, count_reads, needed_nodes


def simplify(nodes: Sequence[Node], constants: dict[str, Symbol], outputs: Sequence[str]) -> list[Node]:
    """Changes `constants` in place, so that what is replaced is freed at once."""
    nodes = needed_nodes(nodes, outputs)
    if any(node.attributes.get("block_size") or node.captures for node in nodes):
        from acl.graph.network import block_weights

        nodes = block_weights.fuse(nodes, constants, outputs)
    nodes = _fold_constants(nodes, constants, outputs)
    if {node.op for node in nodes} & {"Conv", "ConvTranspose"}:
        from acl.graph.network import batch_norm

        nodes = batch_norm.fold(nodes, constants, outputs)
    if any(node.op == "com.microsoft.MatMulNBits" for node in nodes):
        from acl.graph.network import joined_products

        nodes = joined_products.join(nodes, constants, outputs)
    return list(map(_with_generators, nodes))


def _fold_constants(nodes: Sequence[Node], constants: dict[str, Symbol], outputs: Sequence[str]) -> list[Node]:
    reads, left = count_reads(nodes, outputs), []
    for node in nodes:
        if not _fold_node(node, constants):
            left.append(node)
            continue
        for name in filter(None, node.inputs):
            reads[name] -= 1
            if not reads[name]:
                del constants[name]
    for name in [name for name in constants if not reads[name]]:
        del constants[name]
    return left


def _fold_node(node: Node, constants: dict[str, Symbol]) -> bool:
    for name in node.inputs:
        if name and name not in constants:
            return False
    if DEFINITIONS[node.op].random or Subgraph in map(type, node.attributes.values()):
        return False
    try:
        results = tracing.apply(node, [constants.get(name) for name in node.inputs])
    except NeedsValue:
        return False
    if not results or not all(isinstance(x, Symbol) and x.is_static for x in results):
        return False
    constants.update((name, _held(x)) for name, x in zip(node.outputs, results, strict=False) if name)
    return True


def _held(symbol: Symbol) -> Symbol:
    """Weights that were worked out take their sources' place. Views, codes and narrow floats stay as they are."""
    if isinstance(symbol, Stored | View | Dequantize | Cast):
        return symbol
    is_no_larger = isinstance(symbol, Constant) or any(symbol.size <= source.size for source in derivation(symbol)[0])
    return stored(symbol.value()) if is_no_larger else symbol


def _with_generators(node: Node) -> Node:
    if DEFINITIONS[node.op].random:
        from acl.graph.network.definitions.randomness import generator

        seed = node.attributes.get("seed")
        if not isinstance(seed, int | float):
            return node
        return node._replace(attributes=node.attributes | {"seed": generator(seed)})
    if Subgraph not in map(type, node.attributes.values()):
        return node
    bodies = {
        key: body._replace(nodes=tuple(map(_with_generators, body.nodes)))
        for key, body in node.attributes.items()
        if isinstance(body, Subgraph)
    }
    return node._replace(attributes=node.attributes | bodies)
