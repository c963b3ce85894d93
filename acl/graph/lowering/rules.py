"""How each primitive runs. A rule adds its steps to the emitter and returns the result's view."""

from __future__ import annotations

from typing import Any

from acl.graph.lowering import elementwise, layers, movement, products, recurrence
from acl.graph.lowering.emitter import Emitter
from acl.graph.lowering.views import View
from acl.graph.symbols import Symbol

RULES: dict[str, Any] = movement.RULES | elementwise.RULES | layers.RULES | products.RULES | recurrence.RULES


def lower(emitter: Emitter, symbol: Symbol) -> Any:
    """A primitive with a NumPy form falls back on it for empty inputs, and for types that its rule declines."""
    if not symbol.size:
        return View.new(symbol.shape, symbol.dtype)
    rule = RULES.get(symbol.op)
    if symbol.formula and symbol.op not in ("concat", "pad") and not all(source.size for source in symbol.inputs):
        rule = None
    return (rule and rule(emitter, symbol)) or emitter.through_numpy(symbol)
