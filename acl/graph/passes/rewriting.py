"""What the passes share. A rule takes a symbol and returns a better one, or None."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeGuard, TypeVar

from acl._kernels.scheduler.symbols import label
from acl.graph.ir.shapes import agree, hints, inverse
from acl.graph.ir.symbols import Binary, Reshape, Symbol, Transpose, Unary, View

S = TypeVar("S", bound=Symbol)

Rules = Mapping[type[Symbol], Callable[[Any], Symbol | None]]


def rewrite(order: list[Symbol], outputs: list[Symbol], rules: Rules) -> list[Symbol] | None:
    """Apply the rule for each symbol's primitive, inputs first. Returns the new outputs if anything changed."""
    replaced: dict[Symbol, Symbol] = {}
    for symbol in order:
        if replaced and not replaced.keys().isdisjoint(symbol.inputs):
            symbol.rewire(replaced)
        if (rule := rules.get(type(symbol))) and (better := rule(symbol)):
            label([better], symbol.layer)
            better.uses += symbol.uses
            replaced[symbol] = better
    return [replaced.get(symbol, symbol) for symbol in outputs] if replaced else None


def is_private(symbol: Symbol, kind: type[S] | tuple[type[S], ...]) -> TypeGuard[S]:
    """Whether it is such a primitive and has one user, so that fusing it repeats no work."""
    return isinstance(symbol, kind) and symbol.uses <= 1 and not symbol.is_static


def is_unary(symbol: Symbol, op: str) -> TypeGuard[Unary]:
    return isinstance(symbol, Unary) and symbol.op == op


def is_binary(symbol: Symbol, op: str) -> TypeGuard[Binary]:
    return isinstance(symbol, Binary) and symbol.op == op


def fills(operand: Symbol, result: Symbol) -> bool:
    """Whether an operand has its result's shape. Broadcasting has guarded the extents, so the hints decide."""
    return operand.shape is result.shape or hints(operand.shape) == hints(result.shape)


def either_way(symbol: Symbol, op: str) -> Iterator[tuple[Symbol, Symbol]]:
    """Both orders of the operands, if it is that commutative primitive."""
    if is_binary(symbol, op):
        yield symbol.a, symbol.b
        yield symbol.b, symbol.a


def split_scalar(symbol: Symbol, op: str) -> tuple[Symbol, float] | None:
    """x and c, if the symbol is x + c or x * c for a finite c. Division by a constant counts as multiplication."""
    if op == "multiply" and is_binary(symbol, "divide"):
        divisor = symbol.b.scalar()
        is_ordinary = divisor and 1e-30 < abs(divisor) < 1e30 and symbol.dtype.kind == "f"
        return (symbol.a, 1 / divisor) if divisor and is_ordinary and fills(symbol.a, symbol) else None
    for x, other in either_way(symbol, op):
        if (value := other.scalar()) is not None and math.isfinite(value) and fills(x, symbol):
            return x, value
    return None


def is_close(value: float, wanted: float) -> bool:
    """Whether a constant is the wanted one, as far as exporters keep digits."""
    return math.isclose(value, wanted, rel_tol=2e-6)


def behind_views(symbol: Symbol) -> tuple[Symbol, list[View]]:
    """What a chain of private transposes and reshapes starts from, and the chain, last view first."""
    views: list[View] = []
    while is_private(symbol, (Transpose, Reshape)):
        views.append(symbol)
        symbol = symbol.x
    return symbol, views


def undo_views(symbol: Symbol, views: Sequence[View]) -> Symbol:
    for view in views:
        symbol = symbol.transpose(inverse(view.axes)) if isinstance(view, Transpose) else symbol.reshape(view.x.shape)
    return symbol


def redo_views(symbol: Symbol, views: Sequence[View]) -> Symbol:
    for view in reversed(views):
        symbol = symbol.transpose(view.axes) if isinstance(view, Transpose) else symbol.reshape(view.shape)
    return symbol


def axes_after(view: View, axes: range) -> range | None:
    """The neighbouring axes that a view makes of some of its input's, if it keeps their elements together."""
    if isinstance(view, Transpose):
        first = view.axes.index(axes[0])
        return range(first, first + len(axes)) if view.axes[first : first + len(axes)] == tuple(axes) else None
    if not isinstance(view, Reshape):
        return None
    old, new = view.x.shape, view.shape
    outer, inner = math.prod(old[: axes.start]), math.prod(old[axes.stop :])
    start = next((at for at in reversed(range(len(new))) if agree(math.prod(new[:at]), outer)), None)
    if start is None:
        return None
    stops = range(start + 1, len(new) + 1)
    stop = next((at for at in stops if agree(math.prod(new[at:]), inner)), None)
    return None if stop is None else range(start, stop)
