"""Recognise atan2, which ONNX lacks, and give it its value of 0 at the origin.

PyTorch writes it as the arctangent of y / x, turned by half a circle where x < 0, and that is NaN for 0 / 0. The
spectrum of a steady signal has such bins, which only a transform's rounding errors would keep from being zero.
"""

from __future__ import annotations

import numpy as np

from acl.graph.ir.primitives import ThroughNumpy
from acl.graph.ir.symbols import Symbol, Where, binary, constant, unary, where
from acl.graph.passes.rewriting import Rules, is_binary


def _recognise(symbol: Where) -> Symbol | None:
    is_left, turned, angle = symbol.condition, symbol.a, symbol.b
    if not (isinstance(angle, ThroughNumpy) and angle.function is np.arctan and isinstance(turned, Where)):
        return None
    (slope,) = angle.operands
    if not (is_binary(slope, "divide") and is_binary(is_left, "less") and is_left.a is slope.b):
        return None
    if is_left.b.scalar() != 0 or not all(angle in each.inputs for each in (turned.a, turned.b)):
        return None
    is_origin = binary("equal", unary("abs", slope.a) + unary("abs", slope.b), 0)
    return where(is_origin, constant(0, symbol.dtype), symbol)


RULES: Rules = {Where: _recognise}
