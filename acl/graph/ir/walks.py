"""Walks over the graph behind some symbols."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from acl.graph.ir.symbols import Input, Layer, Symbol


def in_order(outputs: Sequence[Symbol]) -> list[Symbol]:
    """The run-time symbols behind the outputs, each after its inputs and with its `uses` counted."""
    order: list[Symbol] = []
    seen: set[Symbol] = set()
    path: list[Symbol] = []
    pending: list[Iterator[Symbol]] = [iter(outputs)]
    while pending:
        for symbol in pending[-1]:
            if symbol in seen:
                symbol.uses += 1
            elif not symbol.is_static:
                seen.add(symbol)
                symbol.uses = 1
                path.append(symbol)
                pending.append(iter(symbol.inputs))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order


def label(results: Iterable[Symbol], layer: Layer | None) -> None:
    """Mark the new symbols behind some results as belonging to a layer."""
    pending = list(results)
    while pending and layer:
        symbol = pending.pop()
        if symbol.layer is None and not symbol.is_static and not isinstance(symbol, Input):
            symbol.layer = layer
            pending += symbol.inputs
