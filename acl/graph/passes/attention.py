"""Recognise softmax(scale * q @ k + mask) @ v, so that its scores can be made and used while they are in cache."""

from __future__ import annotations

import math
from typing import Any

from acl._kernels.scheduler.symbols import label
from acl.core.records import NamedTuple
from acl.graph.ir.decoding import attention
from acl.graph.ir.primitives import MatMul, Softmax, has_kernels
from acl.graph.ir.shapes import agree, all_agree, is_one, replace
from acl.graph.ir.symbols import Binary, Broadcast, Reshape, Symbol, Transpose, Where, binary, unary, where
from acl.graph.passes.rewriting import Rules, either_way, fills, is_binary, is_private, split_scalar

_MOST_MASKS = 3


class _Scores(NamedTuple):
    """`where(keep, product + bias, fill)`, or `where(keep, product, fill) + bias` if the fill comes first."""

    product: Symbol
    bias: Symbol | None = None
    keep: Symbol | None = None
    fill: float = -math.inf
    fill_first: bool = False

    def plus(self, bias: Symbol) -> _Scores | None:
        if self.keep and self.bias and not self.fill_first:
            return None
        return self._replace(bias=self.bias + bias if self.bias else bias, fill_first=self.keep is not None)

    def selected(self, keep: Symbol, fill: float) -> _Scores | None:
        if self.keep is None:
            return self._replace(keep=keep, fill=fill)
        if self.fill_first or fill != self.fill:
            return None
        return self._replace(keep=binary("logical_and", self.keep, keep))


def _unscaled(symbol: Symbol) -> tuple[Symbol, float]:
    """Take constant factors off a tensor, through a transposition if need be."""
    if is_private(symbol, Binary) and (found := split_scalar(symbol, "multiply")):
        return found
    if is_private(symbol, Transpose) and is_private(symbol.x, Binary):
        inner, factor = _unscaled(symbol.x)
        return inner.transpose(symbol.axes), factor
    return symbol, 1.0


def _without_reshapes(symbol: Symbol) -> Symbol:
    """Windowed attention splits the batch axis to add a constant mask to each window, and then joins it again."""
    if is_private(symbol, Reshape) and is_private(symbol.x, Binary):
        for split, mask in either_way(symbol.x, "add"):
            is_split = is_private(split, Reshape) and fills(split, symbol.x) and all_agree(split.x.shape, symbol.shape)
            if is_split and mask.is_static:
                return split.inputs[0] + mask.broadcast_to(split.shape).reshape(symbol.shape)
    return symbol


def _scores(symbol: Symbol, depth: int = _MOST_MASKS) -> _Scores | None:
    if is_private(_unscaled(symbol)[0], MatMul):
        return _Scores(symbol)
    symbol = _without_reshapes(symbol)
    if not depth or symbol.uses > 1:
        return None
    for inner, bias in either_way(symbol, "add"):
        if fills(inner, symbol) and (found := _scores(inner, depth - 1)):
            return found.plus(bias)
    if isinstance(symbol, Where):
        for inner, filler in ((symbol.a, symbol.b), (symbol.b, symbol.a)):
            fill = filler.scalar()
            if fill is not None and fill < math.inf and fills(inner, symbol) and (found := _scores(inner, depth - 1)):
                keep = symbol.condition if inner is symbol.a else unary("logical_not", symbol.condition)
                return found.selected(keep, fill)
    return None


def _without_guard(weights: Symbol) -> tuple[Symbol, bool]:
    """PyTorch writes where(isnan(p), 0, p), for rows in which everything is masked."""
    if is_private(weights, Where) and weights.a.scalar() == 0 and fills(weights.b, weights):
        test, inner = weights.condition, weights.b
        if is_binary(test, "not_equal") and test.uses <= 1 and test.inputs == (inner, inner):
            return inner, True
    return weights, False


def _transposed(columns: Symbol) -> Symbol:
    """The keys as rows. One exporter merges the leading axes before it transposes them, and splits them after."""
    merged = columns.x if isinstance(columns, Reshape) else None
    if isinstance(merged, Transpose) and merged.axes == (0, 2, 1) and all_agree(merged.shape[1:], columns.shape[-2:]):
        return merged.x.reshape((*columns.shape[:-2], *merged.x.shape[1:]))
    return columns.swapaxes(-1, -2)


def _unrepeated(heads: Symbol) -> Symbol:
    """Key heads as they were before each was repeated for its group of queries."""
    copies = heads.x if isinstance(heads, Reshape) else None
    if not isinstance(copies, Broadcast) or not copies.x.ndim == copies.ndim == heads.ndim + 1 >= 4:
        return heads
    axis = copies.ndim - 3
    once = replace(copies.x.shape, axis)
    repeats_only_that = is_one(copies.x.shape[axis]) and all_agree(once, replace(copies.shape, axis))
    joins_the_heads = all_agree(replace(once, axis - 1), replace(heads.shape, axis - 1))
    return copies.x.reshape(once) if repeats_only_that and joins_the_heads else heads


def _factors(q: Symbol, columns: Symbol, v: Symbol, batch: tuple[int, ...]) -> tuple[Symbol, Symbol, Symbol]:
    """With one rank, and as few key heads as will do."""
    q, rank = q.broadcast_to((*batch, *q.shape[-2:])), len(batch) + 2
    k, v = (x.reshape((1,) * (rank - x.ndim) + x.shape) for x in (_transposed(columns), v))
    few_keys, few_values = _unrepeated(k), _unrepeated(v)
    if all_agree(few_keys.shape[:-2], few_values.shape[:-2]):
        return q, few_keys, few_values
    if not agree(k.shape[-3], v.shape[-3]):
        k, v = (x.broadcast_to(replace(x.shape, rank - 3, batch[-1])) for x in (k, v))
    return q, k, v


def _recognise(symbol: MatMul) -> Symbol | None:
    weights, guarded = _without_guard(symbol.a)
    if not has_kernels(symbol) or not isinstance(weights, Softmax) or weights.is_empty or symbol.is_empty:
        return None
    if weights.uses > (3 if guarded else 1) or weights.log or weights.along != weights.ndim - 1:
        return None
    if not (found := _scores(weights.x)) or not all_agree(weights.shape[:-2], symbol.shape[:-2]):
        return None
    product, scale = _unscaled(found.product)
    (q, q_scale), (columns, k_scale) = map(_unscaled, product.inputs)
    scale *= q_scale * k_scale
    if not 1e-30 < scale < 1e30:
        return None
    bias = None if found.bias and found.bias.is_static and not found.bias.value().any() else found.bias
    masks: dict[str, Any] = {"bias": bias, "keep": found.keep, "fill": found.fill, "fill_first": found.fill_first}
    result = attention(*_factors(q, columns, symbol.b, symbol.shape[:-2]), scale=scale, guarded=guarded, **masks)
    label([result], weights.layer and weights.layer._replace(op="Attention"))
    return result


def _clearing_rows(symbol: MatMul) -> Symbol | None:
    """ONNX's Attention clears the weights of a query that sees no key, which is to clear its result."""
    weights = symbol.a
    if not is_private(weights, Where) or weights.a.scalar() != 0 or not fills(weights.b, weights):
        return None
    if not all(map(is_one, weights.condition.shape[-1:])) or not (result := _recognise(symbol.but(a=weights.b))):
        return None
    cleared = where(weights.condition, weights.a, result)
    label([cleared], weights.layer)
    return cleared


RULES: Rules = {MatMul: lambda symbol: _clearing_rows(symbol) or _recognise(symbol)}
