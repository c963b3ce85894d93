"""Write out the composite steps that no earlier pass has recognised."""

from __future__ import annotations

from acl.graph.symbols import Symbol


def _expand(symbol: Symbol) -> Symbol:
    return symbol.options["expand"](*symbol.inputs)


RULES = dict.fromkeys(["integer_product", "dynamic_scale", "dynamic_offset"], _expand)
