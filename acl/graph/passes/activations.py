"""Recognise GELU, SiLU and hard swish: each is x times a gate of x, with the factors in any order.

At minus infinity the kernels give the limit, 0, where the product would be NaN.
"""

from __future__ import annotations

import math

from acl.graph.ir.symbols import Binary, Symbol, unary
from acl.graph.passes.rewriting import Rules, either_way, is_binary, is_close, is_unary, split_scalar


def _factors(symbol: Symbol, stop: Symbol | None = None, depth: int = 3) -> tuple[float, list[Symbol]]:
    """A product as a number and the other factors, not looking into `stop`."""
    if symbol is not stop and depth:
        if found := split_scalar(symbol, "multiply"):
            number, others = _factors(found[0], stop, depth - 1)
            return number * found[1], others
        if is_binary(symbol, "multiply"):
            (a, left), (b, right) = (_factors(source, stop, depth - 1) for source in symbol.inputs)
            return a * b, left + right
    return 1.0, [symbol]


def _is_power(symbol: Symbol, x: Symbol, coefficient: float, power: int = 1) -> bool:
    number, others = _factors(symbol, x, 4)
    return others == [x] * power and is_close(number, coefficient)


def _less(symbol: Symbol, number: float) -> Symbol | None:
    """y, if the symbol is y + number."""
    found = split_scalar(symbol, "add")
    return found[0] if found and is_close(found[1], number) else None


def _is_gelu_cubic(symbol: Symbol, x: Symbol) -> bool:
    """Whether it is sqrt(2 / pi) * (x + 0.044715 * x**3), with x factored out or not."""
    number, others = _factors(symbol, x)
    if not is_close(number, math.sqrt(2 / math.pi)):
        return False
    if len(others) == 1:
        return any(a is x and _is_power(b, x, 0.044715, 3) for a, b in either_way(others[0], "add"))
    square = _less(others[others[0] is x], 1) if len(others) == 2 and x in others else None
    return square is not None and _is_power(square, x, 0.044715, 2)


def _gated(x: Symbol, gate: Symbol) -> tuple[str, float] | None:
    """The activation that x * gate is a multiple of, and the number that it needs to be that."""
    if is_unary(gate, "logistic") and gate.x is x:
        return "silu", 1.0
    if inner := _less(gate, 1):
        if is_unary(inner, "erf") and _is_power(inner.x, x, math.sqrt(0.5)):
            return "gelu", 0.5
        if is_unary(inner, "tanh") and _is_gelu_cubic(inner.x, x):
            return "gelu_tanh", 0.5
    if is_unary(gate, "clamp") and gate.parameters["a"] == 0 and (top := gate.parameters["b"]) in (1, 6):
        ramp = _less(gate.x, top / 2)
        return ("hard_swish", 1 / top) if ramp and _is_power(ramp, x, top / 6) else None
    return None


def _recognise(symbol: Binary) -> Symbol | None:
    if symbol.op not in ("multiply", "divide") or symbol.dtype.kind != "f":
        return None
    for depth in (1, 2):
        number, others = _factors(symbol, None, depth)
        for x, gate in (others, others[::-1]) if len(others) == 2 else ():
            if (found := _gated(x, gate)) and is_close(number, found[1]):
                return unary(found[0], x)
    return None


RULES: Rules = {Binary: _recognise}
