"""Recognise a rotary embedding that is written out, as `x * cos + concat(-second half, first half) * sin`."""

from __future__ import annotations

from acl.graph.ir.decoding import Rotary
from acl.graph.ir.primitives import Concat
from acl.graph.ir.shapes import agree, all_agree, varies
from acl.graph.ir.symbols import FLOAT32, Binary, Slice, Symbol
from acl.graph.passes.rewriting import Rules, either_way, fills, is_private, is_unary


def _is_half(part: Symbol, x: Symbol, which: int) -> bool:
    if not isinstance(part, Slice) or part.x is not x or (part.along, part.step) != (x.ndim - 1, 1):
        return False
    return agree(2 * part.shape[-1], x.shape[-1]) and agree(part.start, which * part.shape[-1])


def _is_turned(turned: Symbol, x: Symbol) -> bool:
    if not is_private(turned, Concat) or turned.along != x.ndim - 1 or len(turned.parts) != 2:
        return False
    negated, first = turned.parts
    return is_unary(negated, "negative") and _is_half(negated.x, x, 1) and _is_half(first, x, 0)


def _recognise(total: Binary) -> Symbol | None:
    if total.dtype != FLOAT32 or not total.ndim or varies(total.shape[-1]):
        return None
    for kept, mixed in either_way(total, "add"):
        for x, cos in either_way(kept, "multiply"):
            for turned, sin in either_way(mixed, "multiply"):
                if not (_is_turned(turned, x) and is_private(kept, Binary) and is_private(mixed, Binary)):
                    continue
                if fills(x, total) and all_agree(cos.shape, sin.shape) and all_agree(cos.shape[-1:], x.shape[-1:]):
                    return Rotary(total.shape, FLOAT32, x, cos, sin, full_tables=True)
    return None


RULES: Rules = {Binary: _recognise}
