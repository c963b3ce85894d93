"""Recognise softmax and log softmax that were written out as a maximum, exponentials and a sum."""

from __future__ import annotations

from typing import TypeGuard

from acl.graph.ir.primitives import Reduce, softmax
from acl.graph.ir.symbols import Binary, Symbol
from acl.graph.passes.rewriting import Rules, is_binary, is_unary


def _is_reduction(symbol: Symbol, how: str) -> TypeGuard[Reduce]:
    return isinstance(symbol, Reduce) and symbol.how == how and len(symbol.axes) == 1


def _normalized(shifted: Symbol, total: Symbol, log: bool) -> Symbol | None:
    """The softmax of x, if `shifted` is x - max(x) and `total` the sum of its exponentials."""
    if not is_binary(shifted, "subtract") or not _is_reduction(total, "sum"):
        return None
    x, peak, powers = shifted.a, shifted.b, total.x
    if not _is_reduction(peak, "max") or peak.axes != total.axes or peak.x is not x:
        return None
    return softmax(x, total.axes[0], log) if is_unary(powers, "exp") and powers.x is shifted else None


def _recognise(symbol: Binary) -> Symbol | None:
    if symbol.op == "divide" and is_unary(symbol.a, "exp"):
        return _normalized(symbol.a.x, symbol.b, log=False)
    if symbol.op == "subtract" and is_unary(symbol.b, "log"):
        return _normalized(symbol.a, symbol.b.x, log=True)
    return None


RULES: Rules = {Binary: _recognise}
