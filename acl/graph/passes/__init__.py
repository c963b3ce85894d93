"""Rewrites, one to a file. Those that change weights run once, on the network; the rest on each trace."""

from __future__ import annotations

from collections.abc import Mapping

from acl.graph import lowering
from acl.graph.network.nodes import Network
from acl.graph.network.tracing import label
from acl.graph.passes import (
    activations,
    attention,
    batch_norm,
    composites,
    constant_folding,
    dynamic_quantization,
    epilogues,
    layer_norm,
    padding,
    quantization,
    softmax,
)
from acl.graph.passes.rewriting import Rule, rewrite
from acl.graph.symbols import Symbol, schedule


def _plan_cell(symbol: Symbol) -> Symbol:
    arguments, results = symbol.options["cell"]
    label(results, symbol.node)
    return symbol.with_inputs(symbol.inputs, body=lowering.Executable(arguments, optimize(results)))


_TRACE_PASSES: list[Mapping[str, Rule]] = [
    layer_norm.RULES,
    softmax.RULES,
    activations.RULES,
    attention.RULES,
    dynamic_quantization.RULES,
    composites.RULES,
    padding.RULES,
    epilogues.RULES,
    quantization.RULES,
    {"scan": _plan_cell},
]


def simplify(network: Network) -> Network:
    """Changes the network's constants in place, so that what is replaced is freed at once."""
    return batch_norm.fold(constant_folding.fold_network(network))


def optimize(outputs: list[Symbol]) -> list[Symbol]:
    """Symbols with the same values as `outputs` that take less work."""
    order = schedule(outputs)
    for rules in _TRACE_PASSES:
        if (changed := rewrite(order, outputs, rules)) is not None:
            outputs, order = changed, schedule(changed)
    return constant_folding.fold_trace(order, outputs)
