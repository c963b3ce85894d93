"""Keep float32 weights and scales in 16 bits where that changes no value. A token's time is that of reading them."""

from __future__ import annotations

from collections.abc import Callable

from acl.graph.ir.decoding import NarrowDense
from acl.graph.ir.primitives import Dense
from acl.graph.ir.symbols import FLOAT32, Symbol, unary
from acl.graph.passes.rewriting import Rules

_FEWEST_WEIGHTS = 1 << 14  # Fewer stay in the cache as they are.


def rules(storage_of: Callable[[Symbol], str | None], is_decoder: bool) -> Rules:
    """`storage_of` names the 16-bit type that holds a constant exactly, if one does.

    Only a decoder's float layers are changed, since other models have enough rows to repay reading float32.
    """

    def narrow_floats(layer: Dense) -> Symbol | None:
        if layer.codes or not layer.weights.is_static or layer.weights.size < _FEWEST_WEIGHTS:
            return None
        if not (storage := storage_of(layer.weights)):
            return None
        y = NarrowDense(layer.shape, FLOAT32, layer.x, layer.weights, layer.bias, layer.residual, storage=storage)
        if layer.activation is None:
            return y
        op, a, b, factor, shift = layer.activation
        assert factor is None and shift is None, "only convolutions scale their curves"
        return unary(op, y, **{name: value for name, value in (("a", a), ("b", b)) if value is not None})

    def narrow_scales(layer: NarrowDense) -> Symbol | None:
        storage = layer.scales and layer.scales.is_static and storage_of(layer.scales)
        return layer.but(storage=storage) if storage else None

    return {NarrowDense: narrow_scales, Dense: narrow_floats} if is_decoder else {NarrowDense: narrow_scales}
