"""Attention, rotary embedding, caches and narrow weights."""

from __future__ import annotations

from acl.graph.ir.decoding import Attention, GatherBlocks, NarrowDense, Rotary, WriteRows
from acl.graph.ir.symbols import Layer, Symbol, Transpose
from acl.graph.schedule.emitter import Emitter, Rule
from acl.graph.schedule.steps import Launch
from acl.graph.schedule.views import View

_ATTENTION_OPTIONS = (
    "scale",
    "softcap",
    "fill",
    "fill_first",
    "causal",
    "offset",
    "window",
    "guarded",
    "clears_masked",
)


def _attention(emitter: Emitter, symbol: Attention) -> View:
    from acl.operators import attention

    extras = symbol.bias, symbol.keep, symbol.counts, symbol.offsets, symbol.sinks
    operands = [emitter.rows(emitter.view(symbol.q), symbol), emitter.view(symbol.k), emitter.view(symbol.v)]
    masks = [view and view.without_repeats for view in map(emitter.optional, extras)]
    # The heads are written side by side, if that is how the result is next read.
    user = emitter.users.get(symbol)
    order = user.axes if isinstance(user, Transpose) and user.axes[-1] == symbol.ndim - 1 else None
    result, options = emitter.allocate(symbol, order), {name: getattr(symbol, name) for name in _ATTENTION_OPTIONS}
    layer = symbol.layer and Layer(symbol.layer.name, "Attention")
    emitter.launch(Launch(layer, attention.Attention, options, [*operands, *masks], [result]))
    return result


def _rotary(emitter: Emitter, symbol: Rotary) -> View:
    from acl.operators import attention

    x, cos, sin = (emitter.rows(emitter.view(source), symbol) for source in (symbol.x, symbol.cos, symbol.sin))
    positions = emitter.optional(symbol.positions)
    if positions:
        emitter.check(symbol, positions, 0, cos.shape[0] - 1)
    result = emitter.allocate(symbol, x.rows_order)
    options = {"interleaved": symbol.interleaved, "full_tables": symbol.full_tables}
    emitter.launch(Launch(symbol.layer, attention.Rotary, options, [x, cos, sin, positions], [result]))
    return result


def _write_rows(emitter: Emitter, symbol: WriteRows) -> View:
    from acl.operators import attention

    axis, rows, offsets = symbol.ndim - 2, emitter.view(symbol.rows), emitter.view(symbol.offsets)
    result, length, kept = emitter.allocate(symbol), symbol.shape[axis], 0
    if symbol.cache:
        kept = symbol.cache.shape[axis]
        emitter.copy(emitter.view(symbol.cache), result.slice(axis, 0, kept), symbol)
    emitter.check(symbol, offsets, 0, length - rows.shape[axis])
    operands = [emitter.rows(rows, symbol), offsets]
    emitter.launch(Launch(symbol.layer, attention.WriteRows, {"kept": kept, "capacity": length}, operands, [result]))
    return result


def _narrow_dense(emitter: Emitter, symbol: NarrowDense) -> View:
    from acl.operators.narrow import NarrowProduct

    constants = map(emitter.operand, (symbol.weights, symbol.scales, symbol.zero_points, symbol.bias))
    operands = [emitter.contiguous(emitter.view(symbol.x), symbol), *constants, emitter.optional(symbol.residual)]
    options = {"bits": symbol.bits, "quantize_input": symbol.quantize_input, "storage": symbol.storage}
    return emitter.run(symbol, NarrowProduct, operands, **options)


def _gather_blocks(emitter: Emitter, symbol: GatherBlocks) -> View:
    from acl.operators import narrow

    indices, rows = emitter.view(symbol.indices), symbol.codes.shape[0]
    emitter.check(symbol, indices, -rows, rows - 1)
    codes, scales, zero_points = map(emitter.operand, (symbol.codes, symbol.scales, symbol.zero_points))
    operands = [codes, indices, scales, zero_points]
    return emitter.run(symbol, narrow.GatherBlocks, operands, bits=symbol.bits, depth=symbol.shape[-1])


RULES: dict[type[Symbol], Rule] = {
    Attention: _attention,
    Rotary: _rotary,
    WriteRows: _write_rows,
    NarrowDense: _narrow_dense,
    GatherBlocks: _gather_blocks,
}
