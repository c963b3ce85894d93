"""Views, which cost nothing, and the primitives that only move elements."""

from __future__ import annotations

from acl.graph.lowering.emitter import Emitter, Step, info
from acl.graph.lowering.views import CHANNELS_LAST, View
from acl.graph.symbols import Symbol
from acl.operators.movement.indexing import Gather, Scatter


def _transpose(emitter: Emitter, symbol: Symbol) -> View:
    return emitter.view(symbol.inputs[0]).transpose(symbol.options["axes"])


def _slice(emitter: Emitter, symbol: Symbol) -> View:
    return emitter.view(symbol.inputs[0]).slice(symbol.options["axis"], symbol.options["taken"])


def _broadcast(emitter: Emitter, symbol: Symbol) -> View:
    return emitter.view(symbol.inputs[0]).broadcast_to(symbol.shape)


def _reshape(emitter: Emitter, symbol: Symbol) -> View | None:
    source = emitter.view(symbol.inputs[0])
    if view := source.reshape(symbol.shape):
        return view
    # A channel or pixel shuffle goes straight to the order that the convolution after it needs.
    user = emitter.users.get(symbol)
    if user and user.op in ("conv", "conv_transpose", "pool") and symbol.ndim == 4:
        result = View.new(symbol.shape, symbol.dtype, CHANNELS_LAST)
        if target := result.reshape(source.shape):
            emitter.copy(source, target, symbol)
            return result
    return emitter.contiguous(source, symbol).reshape(symbol.shape)


def _concat(emitter: Emitter, symbol: Symbol) -> View:
    axis, start = symbol.options["axis"], 0
    parts = [emitter.view(part) for part in symbol.inputs]
    result = emitter.allocate(symbol, max(parts, key=lambda part: part.shape[axis]).order)
    for part in parts:
        emitter.copy(part, result.slice(axis, range(start, start + part.shape[axis])), symbol)
        start += part.shape[axis]
    return result


def _pad(emitter: Emitter, symbol: Symbol) -> View:
    source, fill = map(emitter.view, symbol.inputs)
    result = inside = emitter.allocate(symbol, source.order)
    for axis, (before, after) in enumerate(symbol.options["padding"]):
        size = inside.shape[axis]
        emitter.copy(fill, inside.slice(axis, range(before)), symbol)
        emitter.copy(fill, inside.slice(axis, range(size - after, size)), symbol)
        inside = inside.slice(axis, range(before, size - after))
    emitter.copy(source, inside, symbol)
    return result


def _gather(emitter: Emitter, symbol: Symbol) -> View:
    (source, indices), axis = map(emitter.view, symbol.inputs), symbol.options["axis"]
    order = source.order if len(indices.shape) == 1 else None
    if order:
        source, axis = source.transpose(order), order.index(axis)
    gather = Gather(info(source), info(indices), axis=axis)
    _check_indices(emitter, symbol, gather, indices)
    return emitter.run(symbol, gather, [source, indices], order)


def _scatter(emitter: Emitter, symbol: Symbol) -> View | None:
    if symbol.options["reduction"] != "none":
        return None
    views = list(map(emitter.view, symbol.inputs))
    scatter = Scatter(*map(info, views))
    _check_indices(emitter, symbol, scatter, views[1])
    return emitter.run(symbol, scatter, views)


def _check_indices(emitter: Emitter, symbol: Symbol, operator: Gather | Scatter, indices: View) -> None:
    if indices.buffer.array is None:
        emitter.checks.append(Step(lambda array: operator.inspect([None, array]), [indices], symbol))
    else:
        operator.inspect([None, indices.array(())])


RULES = {
    "gather": _gather,
    "scatter": _scatter,
    "transpose": _transpose,
    "slice": _slice,
    "broadcast": _broadcast,
    "reshape": _reshape,
    "concat": _concat,
    "pad": _pad,
}
