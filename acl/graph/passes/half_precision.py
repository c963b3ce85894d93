"""Let float layers compute in half precision, and keep the tensors between them in float16.

A layer reads and writes either type, so no step that only converts is ever added. Tensors that must share a type form
a *group*: a layer's result and its residual, and the inputs and the result of any step between layers. A group stays
float32 if one of its tensors is an output, or is made or read by a step that needs float32's range or digits.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from acl.graph.ir.primitives import Concat, Conv, Dense, MatMul, Pad, Pool, Reduce, Resize
from acl.graph.ir.symbols import FLOAT16, FLOAT32, Binary, Broadcast, Reshape, Slice, Symbol, Transpose, Unary
from acl.graph.passes.rewriting import Rules

_MOVEMENTS = (Broadcast, Concat, Pad, Reshape, Slice, Transpose)
_UNARY = ("clamp", "leaky_relu", "logistic", "tanh", "silu", "hard_swish", "gelu", "elu")
_BINARY = ("add", "subtract", "multiply", "minimum", "maximum", "prelu")
_LARGEST_HALF = 65504


def _is_layer(symbol: Symbol) -> TypeGuard[Conv | Dense]:
    is_real = isinstance(symbol, Conv | Dense) and not symbol.codes and symbol.weights.is_static
    return is_real and symbol.dtype == FLOAT32


def _is_between_layers(symbol: Symbol) -> bool:
    """Whether it loses no more in float16 than the rounding of its result."""
    if any(each.dtype != FLOAT32 for each in (symbol, *symbol.inputs)):
        return False
    if isinstance(symbol, Unary | Binary):
        return symbol.op in (_UNARY if isinstance(symbol, Unary) else _BINARY)
    if isinstance(symbol, Reduce):
        return symbol.how in ("mean", "max", "min")
    return isinstance(symbol, (*_MOVEMENTS, Pool, Resize))


def _fits(values: np.ndarray | list[float]) -> bool:
    magnitudes = np.abs(values)
    return not ((magnitudes > _LARGEST_HALF) & np.isfinite(magnitudes)).any()


def _halves(order: Sequence[Symbol], outputs: Sequence[Symbol]) -> set[Symbol]:
    """The tensors that can be float16."""
    ties: defaultdict[Symbol, list[Symbol]] = defaultdict(list)
    wide = list(outputs)
    for symbol in order:
        tied: Sequence[Symbol] = ()
        if _is_layer(symbol):
            tied = [symbol.residual] if symbol.residual else []
            wide += [symbol.bias] if symbol.bias else []
            if (curve := symbol.activation) and not _fits([curve.factor or 0, curve.shift or 0]):
                wide.append(symbol)
        elif _is_between_layers(symbol):
            tied = symbol.inputs
        else:
            wide += [symbol, *symbol.inputs]
        for source in tied:
            if not source.is_static:
                ties[source].append(symbol)
                ties[symbol].append(source)
            elif not _fits(source.value()):
                wide.append(symbol)
    halves = set(order)
    while wide:
        if (symbol := wide.pop()) in halves:
            halves.remove(symbol)
            wide += ties[symbol]
    return halves


def rules(order: Sequence[Symbol], outputs: Sequence[Symbol]) -> Rules:
    halves = _halves(order, outputs)

    def layer(symbol: Conv | Dense) -> Symbol | None:
        if not _is_layer(symbol):
            return None
        if symbol not in halves:
            return symbol.but(in_halves=True)
        return symbol.but(dtype=FLOAT16, in_halves=True, residual=symbol.residual and symbol.residual.astype(FLOAT16))

    def product(symbol: MatMul) -> Symbol | None:
        return symbol.but(in_halves=True) if symbol.dtype == FLOAT32 and not symbol.codes else None

    def between_layers(symbol: Symbol) -> Symbol | None:
        if symbol not in halves:
            return None
        narrow = symbol.but(dtype=FLOAT16)
        narrow.rewire({source: source.astype(FLOAT16) for source in symbol.inputs})
        return narrow

    others = dict.fromkeys((*_MOVEMENTS, Binary, Pool, Reduce, Resize, Unary), between_layers)
    return {**others, Conv: layer, Dense: layer, MatMul: product}
