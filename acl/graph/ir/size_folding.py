"""Primitives over small tensors of sizes, such as shapes, are followed as sizes and leave nothing to run."""

from __future__ import annotations

from typing import Any

import numpy as np

from acl.core.sizes import late
from acl.graph.ir import formulas
from acl.graph.ir.symbols import (
    BOOL,
    INT32,
    INT64,
    MOST_SIZES,
    Binary,
    Cast,
    Narrowed,
    Symbol,
    Unary,
    Where,
    from_items,
)

_MOST_COMPARED = 8  # Each comparison of sizes is a guard.


def _objects(symbol: Symbol) -> np.ndarray:
    array = np.empty(symbol.size, object)
    for index, item in enumerate(symbol.items()):
        array[index] = item
    return array.reshape(symbol.shape)


def over_sizes(symbol: Symbol) -> Symbol:
    """Its result as sizes, or the primitive itself if it is too large."""
    most = _MOST_COMPARED if symbol.dtype == BOOL else MOST_SIZES
    sources, kinds = symbol.inputs, {each.dtype.kind for each in symbol.inputs}
    if symbol.size > most or any(source.size > MOST_SIZES for source in sources) or isinstance(symbol, Narrowed):
        return symbol
    items: Any
    if isinstance(symbol, Cast) and kinds == {"i"} and symbol.dtype in (INT32, INT64):
        items = symbol.x.items()
    elif isinstance(symbol, Binary) and kinds == {"i"} and symbol.op in formulas.OF_SIZES:
        a, b = (np.broadcast_to(_objects(source), symbol.shape).flat for source in sources)
        items = list(map(formulas.OF_SIZES[symbol.op], a, b))
    elif isinstance(symbol, Unary) and kinds == {"i"} and symbol.op == "negative":
        items = [-item for item in symbol.x.items()]
    elif isinstance(symbol, Where):
        items = list(symbol.formula(symbol.condition.value(), _objects(symbol.a), _objects(symbol.b)).flat)
    elif symbol.moves and all(source.is_static for source in sources if source not in _moved_by(symbol)):
        moved = symbol.formula(*(_objects(x) if x in _moved_by(symbol) else x.value() for x in sources))
        items = list(moved.flat) if isinstance(moved, np.ndarray) else [moved]
    elif symbol.moves:
        return symbol
    else:
        items = None
    if items is None or (symbol.dtype.kind == "i" and not formulas.fit(items, symbol.dtype)):
        items = late(_evaluate_items, symbol, tuple(tuple(source.items()) for source in sources))
    return from_items(items, symbol.shape, symbol.dtype)


def _moved_by(symbol: Symbol) -> tuple[Symbol, ...]:
    """The inputs whose elements a primitive rearranges: all but the indices."""
    indices = getattr(symbol, "indices", None)
    return tuple(source for source in symbol.inputs if source is not indices)


def _evaluate_items(symbol: Symbol, items: tuple[tuple[Any, ...], ...]) -> tuple[Any, ...]:
    arrays = (np.array(each).astype(x.dtype).reshape(x.shape) for each, x in zip(items, symbol.inputs, strict=True))
    with np.errstate(all="ignore"):
        return tuple(symbol.evaluate(*arrays).ravel().tolist())
