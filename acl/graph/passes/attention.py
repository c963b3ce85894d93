"""Recognise softmax(scale * q @ k + mask) @ v, so that its scores can be made and used while they are in cache."""

from __future__ import annotations

import math

import numpy as np

from acl.graph.network.tracing import label
from acl.graph.passes.rewriting import either_way, is_private, split_scalar
from acl.graph.primitives import has_kernels
from acl.graph.symbols import FLOAT32, Symbol, constant, where

_SWAMPS_ANY_SCORE = -1e30
_FEWEST_QUERIES = 4  # The kernel's vectors run along them.


def _unscaled(symbol: Symbol) -> tuple[Symbol, float]:
    """Take constant factors off a tensor, through a transposition if need be."""
    if is_private(symbol, "multiply", "divide") and (found := split_scalar(symbol, "multiply")):
        return found
    if is_private(symbol, "transpose") and is_private(symbol.inputs[0], "multiply", "divide"):
        inner, factor = _unscaled(symbol.inputs[0])
        return inner.transpose(symbol.options["axes"]), factor
    return symbol, 1.0


def _is_scores(symbol: Symbol) -> bool:
    return is_private(_unscaled(symbol)[0], "matmul")


def _without_reshapes(symbol: Symbol) -> Symbol:
    """Windowed attention splits the batch axis to add a constant mask to each window, and then joins it again."""
    if is_private(symbol, "reshape") and is_private(symbol.inputs[0], "add"):
        for split, mask in either_way(symbol.inputs[0], "add"):
            if is_private(split, "reshape") and mask.is_static and split.inputs[0].shape == symbol.shape:
                return split.inputs[0] + mask.broadcast_to(split.shape).reshape(symbol.shape)
    return symbol


def _unmasked(symbol: Symbol, depth: int = 2) -> tuple[Symbol, Symbol | None] | None:
    """The scores, and the sum of the masks that are added to them or selected into them."""
    if _is_scores(symbol):
        return symbol, None
    symbol = _without_reshapes(symbol)
    choices = list(either_way(symbol, "add"))
    if symbol.op == "where":
        condition, a, b = symbol.inputs
        zero = constant(0, symbol.dtype)
        if (b.scalar() or 0) <= _SWAMPS_ANY_SCORE:
            choices = [(a, where(condition, zero, b))]
        elif (a.scalar() or 0) <= _SWAMPS_ANY_SCORE:
            choices = [(b, where(condition, a, zero))]
    for scores, mask in choices if depth and symbol.uses <= 1 else ():
        if scores.shape == symbol.shape and (found := _unmasked(scores, depth - 1)):
            return found[0], mask if found[1] is None else found[1] + mask
    return None


def _without_guard(weights: Symbol) -> tuple[Symbol, bool]:
    """PyTorch writes where(isnan(p), 0, p), for rows in which everything is masked."""
    if is_private(weights, "where"):
        condition, zero, inner = weights.inputs
        if is_private(condition, "not_equal") and condition.inputs == (inner, inner) and zero.scalar() == 0:
            return inner, True
    return weights, False


def _recognise(symbol: Symbol) -> Symbol | None:
    (weights, guarded), v = _without_guard(symbol.inputs[0]), symbol.inputs[1]
    if not has_kernels(symbol) or symbol.shape[-2] < _FEWEST_QUERIES or not weights.size:
        return None
    if weights.op != "softmax" or weights.uses > (3 if guarded else 1) or weights.options["log"]:
        return None
    if weights.options["axis"] != weights.ndim - 1 or not (found := _unmasked(weights.inputs[0])):
        return None
    (product, scale), mask = _unscaled(found[0]), found[1]
    (q, q_scale), (k, k_scale) = map(_unscaled, product.inputs)
    scale *= q_scale * k_scale
    if not 0 < scale < math.inf or weights.shape[:-2] != symbol.shape[:-2]:
        return None
    if mask and mask.is_static and not mask.value().any():
        mask = None
    if not mask or (mask.is_static and np.isfinite(np.atleast_1d(mask.value())).any(-1).all()):
        guarded = False
    inputs = [source and source.astype(FLOAT32) for source in (q, k, v, mask)]
    result = Symbol("attention", inputs, symbol.shape, FLOAT32, scale=scale, guarded=guarded).astype(symbol.dtype)
    label(result, weights.node)
    return result


def _clearing_rows(symbol: Symbol) -> Symbol | None:
    """ONNX's Attention clears the weights of a query that sees no key, which is to clear its result."""
    weights, v = symbol.inputs
    if not is_private(weights, "where"):
        return None
    condition, zero, inner = weights.inputs
    if condition.shape[-1:] != (1,) or zero.scalar() != 0 or inner.shape != weights.shape:
        return None
    if result := _recognise(symbol.with_inputs([inner, v])):
        label(result := where(condition, zero, result), weights.node)
    return result


RULES = {"matmul": lambda symbol: _clearing_rows(symbol) or _recognise(symbol)}
