"""Views, which cost nothing, and the primitives that only move elements."""

from __future__ import annotations

from acl.graph.ir.primitives import Concat, Conv, Gather, Pad, Pool, Result, Scatter, Table
from acl.graph.ir.shapes import hints
from acl.graph.ir.symbols import Broadcast, Reshape, Sizes, Slice, Symbol, Transpose
from acl.graph.schedule.emitter import Emitter, Rule
from acl.graph.schedule.views import CHANNELS_LAST, View


def _transpose(emitter: Emitter, symbol: Transpose) -> View:
    return emitter.view(symbol.x).transpose(symbol.axes)


def _slice(emitter: Emitter, symbol: Slice) -> View:
    return emitter.view(symbol.x).slice(symbol.along, symbol.start, symbol.shape[symbol.along], symbol.step)


def _broadcast(emitter: Emitter, symbol: Broadcast) -> View:
    return emitter.view(symbol.x).broadcast_to(symbol.shape)


def _reshape(emitter: Emitter, symbol: Reshape) -> View | None:
    source = emitter.view(symbol.x)
    if view := source.reshape(symbol.shape):
        return view
    # A channel or pixel shuffle goes straight to the order that the convolution after it needs.
    if isinstance(emitter.users.get(symbol), Conv | Pool) and symbol.ndim == 4:
        result = View.new(symbol.shape, symbol.dtype, CHANNELS_LAST)
        if target := result.reshape(source.shape):
            emitter.copy(source, target, symbol)
            return result
    return emitter.contiguous(source, symbol).reshape(symbol.shape)


def _concat(emitter: Emitter, symbol: Concat) -> View:
    axis, start = symbol.along, 0
    parts = [emitter.view(part) for part in symbol.parts]
    longest = max(parts, key=lambda part: hints(part.shape)[axis])
    result = emitter.allocate(symbol, None if symbol in emitter.outputs else longest.order)
    for part in parts:
        emitter.copy(part, result.slice(axis, start, part.shape[axis]), symbol)
        start += part.shape[axis]
    return result


def _pad(emitter: Emitter, symbol: Pad) -> View:
    source, fill = emitter.view(symbol.x), emitter.view(symbol.fill)
    result = inside = emitter.allocate(symbol, source.order)
    for axis, (before, after) in enumerate(symbol.padding):
        size = source.shape[axis]
        emitter.copy(fill, inside.slice(axis, 0, before), symbol)
        emitter.copy(fill, inside.slice(axis, before + size, after), symbol)
        inside = inside.slice(axis, before, size)
    emitter.copy(source, inside, symbol)
    return result


def _gather(emitter: Emitter, symbol: Gather) -> View | None:
    from acl.operators.movement import indexing

    if symbol.x.is_empty:
        return None
    source, indices, axis = emitter.view(symbol.x), emitter.view(symbol.indices), symbol.along
    if not symbol.indices.is_static:
        emitter.check(symbol, indices, -source.shape[axis], source.shape[axis] - 1)
    order = source.order if symbol.indices.ndim == 1 else None
    if order:
        source, axis = source.transpose(order), order.index(axis)
    return emitter.run(symbol, indexing.Gather, [source, indices], order, axis=axis)


def _scatter(emitter: Emitter, symbol: Scatter) -> View:
    from acl.operators.movement import indexing

    x, indices, updates = map(emitter.view, symbol.inputs)
    last = len(indices.shape) - 1
    for axis in range(indices.shape[last]):
        emitter.check(symbol, indices.slice(last, axis, 1), -x.shape[axis], x.shape[axis] - 1)
    return emitter.run(symbol, indexing.Scatter, [x, indices, updates])


def _known(emitter: Emitter, symbol: Symbol) -> View:
    return View.known(symbol)


def _result(emitter: Emitter, symbol: Result) -> View:
    return emitter.results[symbol.of][symbol.index]


RULES: dict[type[Symbol], Rule] = {
    Transpose: _transpose,
    Slice: _slice,
    Broadcast: _broadcast,
    Reshape: _reshape,
    Concat: _concat,
    Pad: _pad,
    Gather: _gather,
    Scatter: _scatter,
    Sizes: _known,
    Table: _known,
    Result: _result,
}
