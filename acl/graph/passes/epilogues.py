"""Fuse a bias, a residual addition and an activation into the layer before them, in that order."""

from __future__ import annotations

import numpy as np

from acl.graph.passes.rewriting import behind_views, either_way, is_private, redo_views, undo_views
from acl.graph.symbols import Symbol, constant

ACTIVATIONS = ("clamp", "leaky_relu", "logistic", "tanh", "silu", "hard_swish", "gelu", "elu", "softplus")

# Layers whose inputs start with x, weights, bias and residual, and the axis of their channels.
_CHANNEL_AXES = {"conv": 1, "conv_transpose": 1, "dense": -1}


def _open_layer(symbol: Symbol, *ops: str) -> tuple[Symbol, list[Symbol]] | None:
    """The layer behind some views, if nothing else reads it and it has no activation yet."""
    layer, views = behind_views(symbol)
    return (layer, views) if is_private(layer, *ops) and "activation" not in layer.options else None


def _per_channel(values: Symbol, shape: tuple[int, ...], views: list[Symbol], axis: int) -> Symbol | None:
    """A constant as a vector over the layer's channels, if that is the only way in which it varies."""
    if not values.is_static:
        return None
    array = undo_views(constant(np.broadcast_to(values.value(), shape)), views).value()
    array = np.moveaxis(array, axis, -1)
    if not array.size or any(
        stride and size > 1 for stride, size in zip(array.strides[:-1], array.shape, strict=False)
    ):
        return None
    return constant(array[(0,) * (array.ndim - 1)])


def _replacing(layer: Symbol, index: int, source: Symbol) -> Symbol:
    return layer.with_inputs([source if at == index else old for at, old in enumerate(layer.inputs)])


def _add(symbol: Symbol) -> Symbol | None:
    # Where both sides are layers, the second is scheduled later, so that its residual is ready.
    for result, other in reversed(list(either_way(symbol, "add"))):
        if result.shape != symbol.shape or not (found := _open_layer(result, "layer_norm", *_CHANNEL_AXES)):
            continue
        (layer, views), is_norm = found, found[0].op == "layer_norm"
        if not layer.options["centred"] if is_norm else layer.inputs[3]:
            continue
        bias, shift = layer.inputs[2], _per_channel(other, symbol.shape, views, _CHANNEL_AXES.get(layer.op, -1))
        if shift and (bias is None or bias.is_static):
            return redo_views(_replacing(layer, 2, bias + shift if bias else shift), views)
        if other.shape == symbol.shape and not is_norm:
            return redo_views(_replacing(layer, 3, undo_views(other, views)), views)
    return None


def _scale(symbol: Symbol) -> Symbol | None:
    for result, other in either_way(symbol, "multiply"):
        if result.shape == symbol.shape and (found := _open_layer(result, "layer_norm")):
            layer, views = found
            if not any(layer.inputs[1:]) and (gamma := _per_channel(other, symbol.shape, views, -1)):
                return redo_views(_replacing(layer, 1, gamma), views)
    return None


def _activate(symbol: Symbol) -> Symbol | None:
    if not (found := _open_layer(symbol.inputs[0], *_CHANNEL_AXES)):
        return None
    layer, views = found
    activation = (symbol.op, symbol.options.get("a"), symbol.options.get("b"))
    return redo_views(layer.with_inputs(layer.inputs, activation=activation), views)


RULES = {"add": _add, "multiply": _scale} | dict.fromkeys(ACTIVATIONS, _activate)
