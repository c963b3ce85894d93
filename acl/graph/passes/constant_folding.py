"""Work out once the layers whose inputs are all constants, such as the resizing of a position table."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from acl.graph.ir.primitives import Conv, Dense, LayerNorm, MatMul, Pool, Resize, Softmax, Standardize
from acl.graph.ir.symbols import MOST_FOLDED, Binary, Cast, Reshape, Slice, Symbol, Transpose, Unary, constant
from acl.graph.passes.rewriting import Rules

_MOST_WORK = 1 << 30  # Anything larger is left to the run.
_LAYERS = (Conv, Dense, MatMul, Pool, Resize, Softmax, LayerNorm, Standardize)
_AFTER_LAYERS = (Binary, Unary, Cast, Reshape, Slice, Transpose)


def rules(run: Callable[[Symbol], np.ndarray]) -> Rules:
    """`run` computes a symbol that reads only constants."""

    def fold(symbol: Symbol) -> Symbol | None:
        if not all(source.is_static for source in symbol.inputs) or not symbol.is_settled:
            return None
        return constant(run(symbol)) if symbol.size <= MOST_FOLDED and symbol.work <= _MOST_WORK else None

    return dict.fromkeys((*_LAYERS, *_AFTER_LAYERS), fold)
