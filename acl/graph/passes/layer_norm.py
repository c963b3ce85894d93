"""Recognise layer and RMS normalisation that were written out as means and a square root."""

from __future__ import annotations

from typing import TypeGuard

from acl.graph.ir.primitives import Reduce, has_kernels, standardize
from acl.graph.ir.shapes import inverse
from acl.graph.ir.symbols import Binary, Symbol
from acl.graph.passes.rewriting import Rules, either_way, fills, is_binary, is_unary, split_scalar


def _is_mean(symbol: Symbol) -> TypeGuard[Reduce]:
    return isinstance(symbol, Reduce) and symbol.how == "mean" and len(symbol.axes) == 1


def _same(a: Symbol, b: Symbol) -> bool:
    """Exporters often write x - mean twice."""
    return a is b or (is_binary(a, "subtract") and is_binary(b, "subtract") and a.inputs == b.inputs)


def _normalized(x: Symbol, root: Symbol) -> Symbol | None:
    """x / root as one step, if root is sqrt(mean(x * x) + epsilon)."""
    if not is_unary(root, "sqrt") or not has_kernels(x) or not (found := split_scalar(root.x, "add")):
        return None
    variance, epsilon = found
    if not _is_mean(variance) or not is_binary(variance.x, "multiply") or epsilon < 0:
        return None
    if not all(_same(x, factor) for factor in variance.x.inputs):
        return None
    centred = is_binary(x, "subtract") and _is_mean(x.b) and x.b.axes == variance.axes and x.b.x is x.a
    (axis,) = variance.axes
    order = [*range(axis), *range(axis + 1, x.ndim), axis]
    rows = (x.inputs[0] if centred else x).transpose(order)
    return standardize(rows, [-1], epsilon, centred).transpose(inverse(order))


def _recognise(symbol: Binary) -> Symbol | None:
    if symbol.op == "divide":
        return _normalized(symbol.a, symbol.b)
    for x, factor in either_way(symbol, "multiply"):
        if is_binary(factor, "divide") and factor.a.scalar() == 1 and fills(x, symbol):
            return _normalized(x, factor.b)
    return None


RULES: Rules = {Binary: _recognise}
