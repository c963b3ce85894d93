"""Recognise layer and RMS normalisation that were written out as means and a square root."""

from __future__ import annotations

from acl.graph import primitives
from acl.graph.passes.rewriting import either_way, split_scalar
from acl.graph.symbols import Symbol


def _is_mean(symbol: Symbol) -> bool:
    return symbol.op == "reduce" and symbol.options["how"] == "mean" and len(symbol.options["axes"]) == 1


def _same(a: Symbol, b: Symbol) -> bool:
    """Exporters often write x - mean twice."""
    return a is b or (a.op == b.op == "subtract" and a.inputs == b.inputs)


def _normalized(x: Symbol, root: Symbol) -> Symbol | None:
    """x / root as one step, if root is sqrt(mean(x * x) + epsilon)."""
    if root.op != "sqrt" or not primitives.has_kernels(x) or not (found := split_scalar(root.inputs[0], "add")):
        return None
    variance, epsilon = found
    squares = variance.inputs[0] if _is_mean(variance) else None
    if not squares or squares.op != "multiply" or not all(_same(x, factor) for factor in squares.inputs) or epsilon < 0:
        return None
    (axis,) = variance.options["axes"]
    mean = x.inputs[1] if x.op == "subtract" else x
    centred = mean is not x and _is_mean(mean) and mean.options == variance.options and mean.inputs[0] is x.inputs[0]
    order = [*range(axis), *range(axis + 1, x.ndim), axis]
    rows = (x.inputs[0] if centred else x).transpose(order)
    return primitives.standardize(rows, [-1], epsilon, centred).transpose(map(order.index, range(x.ndim)))


def _times_reciprocal(symbol: Symbol) -> Symbol | None:
    for x, factor in either_way(symbol, "multiply"):
        if factor.op == "divide" and factor.inputs[0].scalar() == 1 and x.shape == symbol.shape:
            return _normalized(x, factor.inputs[1])
    return None


RULES = {"divide": lambda symbol: _normalized(*symbol.inputs), "multiply": _times_reciprocal}
