"""How each primitive runs."""

from __future__ import annotations

import importlib

from acl.graph.ir.primitives import Random, ThroughNumpy
from acl.graph.ir.symbols import Symbol
from acl.graph.schedule.emitter import Rule

_MODULES = ("movement", "products", "layers", "elementwise", "decoding", "loops")  # Each has its `RULES`.


class _Rules(dict[type[Symbol], Rule | None]):
    """Looking a primitive up imports modules until one has its rule, so that a cold start pays for few."""

    def __missing__(self, kind: type[Symbol]) -> Rule | None:
        for module in _MODULES:
            self.update(importlib.import_module(f"{__package__}.{module}").RULES)
            if kind in self:
                break
        return self.setdefault(kind, None)


RULES = _Rules({ThroughNumpy: None, Random: None})
