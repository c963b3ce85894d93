"""Rewrites from IR to IR, one to a file. None changes what a mask or a tie gives, or makes a NaN of its own."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence

from acl._kernels.scheduler.symbols import in_order, label
from acl.graph.ir.loops import Repeat
from acl.graph.ir.symbols import Binary, Symbol, Unary
from acl.graph.passes import index_arithmetic
from acl.graph.passes.rewriting import Rules, rewrite

# Rules, or what makes them from all the symbols in order and the outputs.
Pass = Rules | Callable[[Sequence[Symbol], Sequence[Symbol]], Rules]

# In order, each with the primitives or elementwise operations of which it needs one. Without any it isn't imported.
_PASSES = {
    "layer_norm": ("sqrt",),
    "softmax": ("exp",),
    "activations": ("multiply",),
    "rotary": ("negative",),
    "angles": ("ThroughNumpy",),
    "attention": ("MatMul",),
    "dynamic_quantization": ("IntegerProduct", "IntegerConvolution"),
    "composites": ("IntegerProduct", "IntegerConvolution", "DynamicParameter"),
    "padding": ("Pad",),
    "upsampling": ("Resize",),
    "epilogues": ("Unary", "Binary"),
    "quantization": ("Quantize", "Dequantize"),
    "embeddings": ("Gather",),
    "index_arithmetic": ("negative", "abs"),
}


def optimize(outputs: Sequence[Symbol], last: Sequence[Pass] = ()) -> list[Symbol]:
    """Symbols with the same values as `outputs` that take less work. The `last` passes follow the usual ones."""

    def optimize_body(loop: Repeat) -> Symbol:
        label(loop.body.results, loop.layer)
        return loop.but(body=loop.body._replace(results=tuple(optimize(loop.body.results, last))))

    outputs = list(outputs)
    order = in_order(outputs)
    present = _kinds_in(order)
    bodies: Rules = {Repeat: optimize_body}
    for each in (*_PASSES, index_arithmetic.sharing(), bodies, *last):
        if isinstance(each, str) and present.isdisjoint(_PASSES[each]):
            continue
        rules = importlib.import_module(f"{__name__}.{each}").RULES if isinstance(each, str) else each
        if callable(rules):
            rules = rules(order, outputs)
        if (changed := rewrite(order, outputs, rules)) is not None:
            outputs, order = changed, in_order(changed)
            present = _kinds_in(order)
    return outputs


def _kinds_in(order: Sequence[Symbol]) -> set[str]:
    operations = {symbol.op for symbol in order if isinstance(symbol, (Unary, Binary))}
    return operations.union(kind.__name__ for kind in set(map(type, order)))
