"""Recognise softmax and log softmax that were written out as a maximum, exponentials and a sum."""

from __future__ import annotations

from acl.graph import primitives
from acl.graph.symbols import Symbol


def _is_reduction(symbol: Symbol, how: str) -> bool:
    return symbol.op == "reduce" and symbol.options["how"] == how and len(symbol.options["axes"]) == 1


def _normalized(shifted: Symbol, total: Symbol, log: bool) -> Symbol | None:
    """The softmax of x, if `shifted` is x - max(x) and `total` the sum of its exponentials."""
    if shifted.op != "subtract" or not _is_reduction(total, "sum"):
        return None
    (x, peak), powers, axes = shifted.inputs, total.inputs[0], total.options["axes"]
    if not _is_reduction(peak, "max") or peak.options["axes"] != axes or peak.inputs[0] is not x:
        return None
    return primitives.softmax(x, axes[0], log) if powers.op == "exp" and powers.inputs[0] is shifted else None


def _quotient(symbol: Symbol) -> Symbol | None:
    powers, total = symbol.inputs
    return _normalized(powers.inputs[0], total, log=False) if powers.op == "exp" else None


def _difference(symbol: Symbol) -> Symbol | None:
    shifted, logarithm = symbol.inputs
    return _normalized(shifted, logarithm.inputs[0], log=True) if logarithm.op == "log" else None


RULES = {"divide": _quotient, "subtract": _difference}
