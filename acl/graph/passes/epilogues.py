"""Fuse a bias, a residual addition, an activation and its scaling into the layer before them, in that order."""

from __future__ import annotations

from acl.graph.ir.decoding import NarrowDense
from acl.graph.ir.primitives import Activation, Conv, LayerNorm, Weighted
from acl.graph.ir.shapes import is_fixed
from acl.graph.ir.symbols import Binary, Symbol, Unary, View
from acl.graph.passes.rewriting import (
    Rules,
    axes_after,
    behind_views,
    either_way,
    fills,
    is_private,
    redo_views,
    split_scalar,
    undo_views,
)

_ACTIVATIONS = ("clamp", "leaky_relu", "logistic", "tanh", "silu", "hard_swish", "gelu", "elu", "softplus")


def _per_channel(values: Symbol, layer: Symbol, axis: int, views: list[View]) -> Symbol | None:
    """A constant as a vector over the layer's channels, if that is the only way in which it varies."""
    axis, shape = layer.axis(axis), views[0].shape if views else layer.shape
    if not values.is_static or layer.is_empty or not is_fixed([layer.shape[axis]]):
        return None
    if values.size == 1:
        return values.reshape(()).broadcast_to([layer.shape[axis]])
    axes: range | None = range(axis, axis + 1)
    for view in reversed(views):
        axes = axes and axes_after(view, axes)
    sizes = (1,) * (len(shape) - values.ndim) + values.shape
    if not axes or any(size != 1 for at, size in enumerate(sizes) if at not in axes):
        return None
    span = slice(axes.start, axes.stop)
    return values.reshape(sizes[span]).broadcast_to(shape[span]).reshape([-1]) if is_fixed(shape[span]) else None


def _add(symbol: Binary) -> Symbol | None:
    # Where both sides are layers, the second is scheduled later, so that its residual is ready.
    for result, other in reversed(list(either_way(symbol, "add"))):
        layer, views = behind_views(result)
        if not fills(result, symbol):
            continue
        if is_private(layer, LayerNorm):
            if layer.centred and not layer.bias and (shift := _per_channel(other, layer, -1, views)):
                return redo_views(layer.but(bias=shift), views)
        elif is_private(layer, Weighted) and not (layer.residual or layer.activation):
            shift = _per_channel(other, layer, layer.channel_axis, views)
            if shift and (layer.bias is None or layer.bias.is_static):
                return redo_views(layer.but(bias=layer.bias + shift if layer.bias else shift), views)
            if fills(other, symbol) and symbol.dtype.kind == "f":  # An integer layer saturates, and a sum wraps.
                return redo_views(layer.but(residual=undo_views(other, views)), views)
    return None


def _scale(symbol: Binary) -> Symbol | None:
    for result, other in either_way(symbol, "multiply"):
        layer, views = behind_views(result)
        is_bare_norm = fills(result, symbol) and is_private(layer, LayerNorm) and not (layer.gamma or layer.bias)
        if is_bare_norm and (gamma := _per_channel(other, layer, -1, views)):
            return redo_views(layer.but(gamma=gamma), views)
    return None


def _activate(symbol: Unary) -> Symbol | None:
    layer, views = behind_views(symbol.x)
    if symbol.op not in _ACTIVATIONS or not is_private(layer, Weighted) or layer.activation:
        return None
    if isinstance(layer, NarrowDense):  # Its kernels apply none.
        return None
    return redo_views(layer.but(activation=Activation(symbol.op, **symbol.parameters)), views)


def _scale_curve(symbol: Binary) -> Symbol | None:
    """One factor and then one shift, as PaddleOCR's networks learn them after each activation."""
    is_shift = symbol.op == "add"
    if not (found := split_scalar(symbol, "add" if is_shift else "multiply")):
        return None
    x, value = found
    layer, views = behind_views(x)
    if not is_private(layer, Conv) or not (curve := layer.activation) or curve.op == "clamp":
        return None
    if curve.shift is not None or (curve.factor is not None and not is_shift):
        return None
    scaled = curve._replace(shift=value) if is_shift else curve._replace(factor=value)
    return redo_views(layer.but(activation=scaled), views)


RULES: Rules = {Binary: lambda symbol: _add(symbol) or _scale(symbol) or _scale_curve(symbol), Unary: _activate}
