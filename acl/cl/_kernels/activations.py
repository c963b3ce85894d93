"""The activations that do more than clamp, on float tiles. `acl.core.activation` has the formulas."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from acl import ckw
from acl.ckw import Tile
from acl.cl._kernels.numbers import at_least, at_most
from acl.core.activation import ActivationFunction


def _gated(x: Tile, gate: Tile) -> Tile:
    """`x * gate`, which is 0 where the gate is shut, even for an infinite x."""
    return ckw.where(gate == 0, 0, x * gate)


def _logistic(x: Tile) -> Tile:
    return 1 / (1 + ckw.exp(-x))


def _hard_swish(x: Tile) -> Tile:
    floored = at_least(x, -3)
    return floored * at_most((floored + 3) * (1 / 6), 1)


def _gelu(x: Tile) -> Tile:
    """float32 takes the steps of `v_gelu` in `_kernels/simd/maths.h`, which cost a fraction of `erfc`."""
    if x.data_type is ckw.DataType.FP64:
        return _gated(x, 0.5 * ckw.erfc(x * -math.sqrt(0.5)))
    below = ckw.maximum(-abs(x), -10.4)
    tail = ckw.fma(1.3034614e-05, below, 0.00024951383)
    for coefficient in 0.0008966263, -0.009418603, 0.024401665, 0.97857213:
        tail = ckw.fma(tail, below, coefficient)
    for _ in range(5):
        tail = tail * tail
    return ckw.fma(below, tail, at_least(x, 0))


def gelu_tanh(x: Tile) -> Tile:
    return _gated(x, _logistic(x * (x * x * 0.044715 + 1) * math.sqrt(8 / math.pi)))


CURVES: dict[ActivationFunction, Callable[[Tile, Any, Any], Tile]] = {
    ActivationFunction.LOGISTIC: lambda x, a, b: _logistic(x),
    ActivationFunction.TANH: lambda x, a, b: a * ckw.tanh(b * x),
    ActivationFunction.LEAKY_RELU: lambda x, a, b: ckw.where(x > 0, x, a * x),
    ActivationFunction.SOFT_RELU: lambda x, a, b: at_least(x, 0) + ckw.log1p(ckw.exp(-abs(x))),
    ActivationFunction.ELU: lambda x, a, b: ckw.where(x < 0, a * ckw.expm1(x), x),
    ActivationFunction.ABS: lambda x, a, b: abs(x),
    ActivationFunction.SQUARE: lambda x, a, b: x * x,
    ActivationFunction.SQRT: lambda x, a, b: ckw.sqrt(x),
    ActivationFunction.LINEAR: lambda x, a, b: a * x + b,
    ActivationFunction.HARD_SWISH: lambda x, a, b: _hard_swish(x),
    ActivationFunction.SWISH: lambda x, a, b: _gated(x, _logistic(a * x)),
    ActivationFunction.GELU: lambda x, a, b: _gelu(x),
}
