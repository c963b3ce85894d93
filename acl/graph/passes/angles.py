"""Recognise atan2, which ONNX lacks, and give it its values on the axes.

PyTorch writes it as the arctangent of y / x, turned by half a circle where x < 0. That is NaN for 0 / 0, as in the
spectrum of a steady signal, and -pi for 0 / -1, as in the first and last bins of any real signal's.
"""

from __future__ import annotations

import math

import numpy as np

from acl.graph.ir.primitives import ThroughNumpy, through_numpy
from acl.graph.ir.symbols import Symbol, Where, binary, constant, unary, where
from acl.graph.passes.rewriting import Rules, fills, is_binary


def _is_half_turn(symbol: Symbol, op: str, angle: Symbol) -> bool:
    """A float16 model has only three digits of pi."""
    return is_binary(symbol, op) and symbol.a is angle and math.isclose(symbol.b.scalar() or 0, math.pi, abs_tol=1e-3)


def _turns_towards(y: Symbol, turned: Where, angle: Symbol) -> bool:
    is_above = turned.condition
    if not (is_binary(is_above, "greater") and is_above.a is y and is_above.b.scalar() == 0):
        return False
    return _is_half_turn(turned.a, "add", angle) and _is_half_turn(turned.b, "subtract", angle)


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
    result: Symbol = symbol
    if _turns_towards(slope.a, turned, angle) and fills(slope, symbol):
        result = through_numpy(np.arctan2, (slope.a, slope.b), symbol.shape, symbol.dtype)
    return where(is_origin, constant(0, symbol.dtype), result)


RULES: Rules = {Where: _recognise}
