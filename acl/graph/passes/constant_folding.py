"""Work out, before any run, whatever depends only on constants."""

from __future__ import annotations

import numpy as np

from acl.graph import lowering
from acl.graph.network import tracing
from acl.graph.network.definitions import DEFINITIONS
from acl.graph.network.nodes import Network, Node, needed_nodes
from acl.graph.passes.rewriting import rewrite
from acl.graph.symbols import Symbol, constant


def _fold_node(node: Node, constants: dict[str, np.ndarray]) -> bool:
    if node.captures or DEFINITIONS[node.op].random or not all(name in constants for name in node.inputs if name):
        return False
    if node.op == "DequantizeLinear":  # Quantized weights stay as codes, for the integer kernels.
        return False
    results = tracing.apply(node, [constant(constants[name]) if name else None for name in node.inputs])
    if not results or not all(isinstance(x, Symbol) and x.data is not None for x in results):
        return False
    constants.update((name, x.value()) for name, x in zip(node.outputs, results, strict=False) if name)
    return True


def fold_network(network: Network) -> Network:
    """Fold at load, and drop the nodes and constants that no output needs."""
    network = network._replace(nodes=needed_nodes(network.nodes, (spec.name for spec in network.outputs)))
    reads, constants, kept = network.count_reads(), network.constants, []
    with np.errstate(all="ignore"):
        for node in network.nodes:
            if not _fold_node(node, constants):
                kept.append(node)
                continue
            for name in filter(None, node.inputs):
                reads[name] -= 1
                if not reads[name]:
                    del constants[name]
    for name in [name for name in constants if not reads.get(name)]:
        del constants[name]
    return network._replace(nodes=kept)


def fold_trace(order: list[Symbol], outputs: list[Symbol]) -> list[Symbol]:
    """Run, once per plan, the kernels whose inputs are constants, such as the resizing of a position table."""

    def fold(symbol: Symbol) -> Symbol | None:
        if symbol.op == "top_k":  # Its values come with it.
            return None
        if not symbol.inputs or not all(source is None or source.is_static for source in symbol.inputs):
            return None
        return constant(lowering.Executable([], [symbol]).run([], lowering.Arenas())[0])

    return rewrite(order, outputs, {symbol.op: fold for symbol in order}) or outputs
