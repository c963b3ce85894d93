"""What the passes over a trace share. A rule takes a symbol and returns a better one, or None."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from acl.graph.network.tracing import label
from acl.graph.symbols import Symbol

Rule = Callable[[Symbol], Symbol | None]


def rewrite(order: list[Symbol], outputs: list[Symbol], rules: Mapping[str, Rule]) -> list[Symbol] | None:
    """Apply the rule for each symbol's primitive, inputs first. Returns the new outputs if anything changed."""
    replaced: dict[Symbol, Symbol] = {}
    for symbol in order:
        if not replaced.keys().isdisjoint(symbol.inputs):
            symbol.inputs = tuple(replaced.get(source, source) for source in symbol.inputs)
        if symbol.op in rules and (better := rules[symbol.op](symbol)):
            label(better, symbol.node)
            better.uses += symbol.uses
            replaced[symbol] = better
    return [replaced.get(symbol, symbol) for symbol in outputs] if replaced else None


def is_private(symbol: Symbol, *ops: str) -> bool:
    """Whether it is one of those primitives and has one user, so that fusing it repeats no work."""
    return symbol.op in ops and symbol.uses <= 1 and not symbol.is_static


def either_way(symbol: Symbol, op: str) -> Iterator[tuple[Symbol, Symbol]]:
    """Both orders of the operands, if it is that commutative primitive."""
    if symbol.op == op:
        yield symbol.inputs[0], symbol.inputs[1]
        yield symbol.inputs[1], symbol.inputs[0]


def split_scalar(symbol: Symbol, op: str) -> tuple[Symbol, float] | None:
    """x and c, if the symbol is x + c or x * c. Division by a constant counts as multiplication."""
    if op == "multiply" and symbol.op == "divide":
        x, divisor = symbol.inputs
        return (x, 1 / value) if x.shape == symbol.shape and (value := divisor.scalar()) else None
    for x, other in either_way(symbol, op):
        if x.shape == symbol.shape and (value := other.scalar()) is not None:
            return x, value
    return None


def is_close(value: float, wanted: float, like: Symbol) -> bool:
    """Whether a constant is the wanted one, as far as exporters and its type keep digits."""
    return math.isclose(value, wanted, rel_tol=1e-3 if like.dtype == np.float16 else 2e-6)


def behind_views(symbol: Symbol) -> tuple[Symbol, list[Symbol]]:
    """What a chain of private transposes and reshapes starts from, and the chain, last view first."""
    views = []
    while is_private(symbol, "transpose", "reshape"):
        views.append(symbol)
        symbol = symbol.inputs[0]
    return symbol, views


def undo_views(symbol: Symbol, views: Sequence[Symbol]) -> Symbol:
    for view in views:
        if view.op == "reshape":
            symbol = symbol.reshape(view.inputs[0].shape)
        else:
            symbol = symbol.transpose(map(view.options["axes"].index, range(view.ndim)))
    return symbol


def redo_views(symbol: Symbol, views: Sequence[Symbol]) -> Symbol:
    for view in reversed(views):
        symbol = symbol.reshape(view.shape) if view.op == "reshape" else symbol.transpose(view.options["axes"])
    return symbol
