"""Rewrites from IR to IR, one to a file. None changes what a mask or a tie gives, or makes a NaN of its own."""

from __future__ import annotations

from collections.abc import Sequence

from acl.graph.ir.loops import Repeat
from acl.graph.ir.primitives import Composite
from acl.graph.ir.symbols import Symbol, in_order, label
from acl.graph.passes import (
    activations,
    attention,
    dynamic_quantization,
    embeddings,
    epilogues,
    index_arithmetic,
    layer_norm,
    padding,
    quantization,
    rotary,
    softmax,
)
from acl.graph.passes.rewriting import Rules, rewrite

_PASSES: list[Rules] = [
    layer_norm.RULES,
    softmax.RULES,
    activations.RULES,
    rotary.RULES,
    attention.RULES,
    dynamic_quantization.RULES,
    dict.fromkeys(Composite.__subclasses__(), lambda composite: composite.expanded()),
    padding.RULES,
    epilogues.RULES,
    quantization.RULES,
    embeddings.RULES,
    index_arithmetic.RULES,
]


def optimize(outputs: Sequence[Symbol], last: Sequence[Rules] = ()) -> list[Symbol]:
    """Symbols with the same values as `outputs` that take less work. The `last` passes follow the usual ones."""

    def optimize_body(loop: Repeat) -> Symbol:
        label(loop.body.results, loop.layer)
        return loop.but(body=loop.body._replace(results=tuple(optimize(loop.body.results, last))))

    outputs = list(outputs)
    order = in_order(outputs)
    bodies: Rules = {Repeat: optimize_body}
    for rules in (*_PASSES, index_arithmetic.sharing(), bodies, *last):
        if (changed := rewrite(order, outputs, rules)) is not None:
            outputs, order = changed, in_order(changed)
    return outputs
