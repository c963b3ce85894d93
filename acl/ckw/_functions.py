"""The operators that Python has no symbol for. Each writes its statement at once and gives a new tile."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from acl.ckw._operations import BinaryOp, Operator, TernaryOp, UnaryOp
from acl.ckw._tile import Tile
from acl.ckw._types import expect
from acl.core.errors import Error


def _evaluate(op: Operator, *operands: Tile | float) -> Tile:
    for operand in operands:
        if isinstance(operand, Tile):
            return operand._writer._evaluate(op, operands)
    raise Error(f"{op.value}: got {', '.join(map(repr, operands))}; it takes at least one tile")


def _unary(op: UnaryOp) -> Callable[[Tile], Tile]:
    return lambda x: _evaluate(op, x)


def _binary(op: BinaryOp) -> Callable[[Tile | float, Tile | float], Tile]:
    return lambda first, second: _evaluate(op, first, second)


exp = _unary(UnaryOp.EXP)
expm1 = _unary(UnaryOp.EXPM1)
log = _unary(UnaryOp.LOG)
log1p = _unary(UnaryOp.LOG1P)
sin = _unary(UnaryOp.SIN)
cos = _unary(UnaryOp.COS)
tanh = _unary(UnaryOp.TANH)
sqrt = _unary(UnaryOp.SQRT)
erf = _unary(UnaryOp.ERF)
erfc = _unary(UnaryOp.ERFC)
rint = _unary(UnaryOp.RINT)
floor = _unary(UnaryOp.FLOOR)
minimum = _binary(BinaryOp.MIN)
maximum = _binary(BinaryOp.MAX)
add_sat = _binary(BinaryOp.ADD_SAT)
sub_sat = _binary(BinaryOp.SUB_SAT)
mul_hi = _binary(BinaryOp.MUL_HI)
power = _binary(BinaryOp.POW)
copysign = _binary(BinaryOp.COPYSIGN)


def clamp(value: Tile | float, low: Tile | float, high: Tile | float) -> Tile:
    return _evaluate(TernaryOp.CLAMP, value, low, high)


def fma(first: Tile | float, second: Tile | float, addend: Tile | float) -> Tile:
    """`first * second + addend`, rounded once. Nothing else is ever fused."""
    return _evaluate(TernaryOp.FMA, first, second, addend)


def where(condition: Tile, chosen: Tile | float, otherwise: Tile | float) -> Tile:
    return _evaluate(TernaryOp.SELECT, otherwise, chosen, condition)


def concatenate(tiles: Sequence[Tile]) -> Tile:
    """Tiles of one type and height, side by side."""
    if not isinstance(tiles, list | tuple) or not tiles:
        raise Error(f"concatenate: tiles is {tiles!r}; it takes a list of at least one tile")
    return expect(Tile, tiles[0], "concatenate: a tile")._writer._concatenate(tiles)
