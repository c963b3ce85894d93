"""Fold explicit zero padding into the convolution or average that reads it."""

from __future__ import annotations

from acl.graph.ir.primitives import Conv, Pad, Pool
from acl.graph.ir.shapes import all_agree, is_fixed
from acl.graph.ir.symbols import Reshape, Symbol, Transpose
from acl.graph.passes.rewriting import Rules


def _fold(layer: Conv | Pool) -> Symbol | None:
    # A signal was reshaped to one row after it was padded, and an NHWC image transposed.
    view = layer.x if isinstance(layer.x, Reshape | Transpose) else None
    padded, window = view.x if view else layer.x, layer.window
    if not isinstance(padded, Pad) or padded.fill.scalar() != 0 or not all(map(is_fixed, padded.padding)):
        return None
    x, padding = padded.x, padded.padding
    if isinstance(view, Transpose):
        x, padding = x.transpose(view.axes), tuple(padding[axis] for axis in view.axes)
    elif view:
        if padded.ndim != 3 or not all_agree(view.shape, (*padded.shape[:2], 1, padded.shape[2])):
            return None
        x, padding = x.reshape((*x.shape[:2], 1, x.shape[2])), (*padding[:2], (0, 0), padding[2])
    total = tuple((a + c, b + d) for (a, b), (c, d) in zip(window.padding, padding[2:], strict=True))
    is_past_window = any(amount >= size for pair, size in zip(total, window.extent, strict=True) for amount in pair)
    if any(map(any, padding[:2])) or is_past_window or x.is_empty:
        return None
    return layer.but(x=x, window=window._replace(padding=total))


def _fold_into_convolution(conv: Conv) -> Symbol | None:
    return None if conv.transposed or conv.codes else _fold(conv)


def _fold_into_average(pool: Pool) -> Symbol | None:
    if pool.how != "avg" or pool.ceil_mode or not (folded := _fold(pool)):
        return None
    miscounts = pool.exclude_padding and any(map(any, pool.window.padding))
    return None if miscounts else folded.but(exclude_padding=False)


RULES: Rules = {Conv: _fold_into_convolution, Pool: _fold_into_average}
