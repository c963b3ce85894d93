"""Positions, indices and masks: each layer of a transformer works out the same ones, and once is enough."""

from __future__ import annotations

from acl.core.sizes import identity
from acl.graph.ir.primitives import Concat, Gather, Reduce, Table
from acl.graph.ir.shapes import identities
from acl.graph.ir.symbols import (
    Binary,
    Broadcast,
    Cast,
    Reshape,
    Sizes,
    Slice,
    Symbol,
    Transpose,
    Unary,
    Where,
    binary,
    constant,
)
from acl.graph.passes.rewriting import Rules

_SHARED = (Sizes, Table, Transpose, Reshape, Broadcast, Slice, Cast, Unary, Binary, Where, Concat, Gather, Reduce)
_LARGEST_COMPARED = 64  # Elements of a constant that is known by its value.


def sharing() -> Rules:
    """Merge equal primitives over indices and flags. Codes and floats stay apart, since each may join its user."""
    first: dict[object, Symbol] = {}

    def earlier(symbol: Symbol) -> Symbol | None:
        if symbol.dtype.kind != "b" and not (symbol.dtype.kind == "i" and symbol.dtype.itemsize >= 4):
            return None
        sources = [x.key() if x.is_static and x.size <= _LARGEST_COMPARED else x for x in symbol.inputs]
        key = (type(symbol), symbol.dtype, identities(symbol.shape), identity(symbol.settings()), *sources)
        found = first.setdefault(key, symbol)
        return None if found is symbol else found

    return dict.fromkeys(_SHARED, earlier)


def _without_sign(symbol: Unary) -> Symbol | None:
    """The kernels for these saturate integers, and ONNX wraps them."""
    if symbol.op not in ("negative", "abs") or symbol.dtype.kind != "i":
        return None
    negated = constant(0, symbol.dtype) - symbol.x
    return negated if symbol.op == "negative" else binary("maximum", symbol.x, negated)


RULES: Rules = {Unary: _without_sign}
