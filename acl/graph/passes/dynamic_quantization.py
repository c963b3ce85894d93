"""Recognise dynamically quantized layers: an integer product of fresh codes, scaled back to float."""

from __future__ import annotations

from acl.core.quantization import QuantizationInfo
from acl.graph import primitives
from acl.graph.passes.rewriting import either_way, is_private
from acl.graph.symbols import FLOAT32, Symbol, constant


def _weight_scaling(scale: Symbol, zero: Symbol | None, columns: int) -> QuantizationInfo | None:
    if not scale.is_static or scale.shape not in ((), (1,), (columns,)) or not (zero is None or zero.is_static):
        return None
    return primitives.scaling(scale.value(), (zero or constant(0)).value())


def _recognise(symbol: Symbol) -> Symbol | None:
    for real, factor in either_way(symbol, "multiply"):
        if symbol.dtype != FLOAT32 or not is_private(real, "cast") or not is_private(real.inputs[0], "integer_product"):
            continue
        codes, weights, zero, weights_zero = real.inputs[0].inputs
        if codes.op != "dynamic_quantize" or not weights.is_static or weights.ndim != 2 or not weights.size:
            continue
        parameters = codes.inputs[1]
        for scale, weights_scale in either_way(factor, "multiply"):
            if (scale.op, scale.inputs, zero and zero.op) != ("dynamic_scale", (parameters,), "dynamic_offset"):
                continue
            scaling = _weight_scaling(weights_scale, weights_zero, weights.shape[1])
            if scaling and zero.inputs == (parameters,) and real.shape == symbol.shape:
                inputs = [codes, weights.swapaxes(0, 1), None, None, parameters]
                layer = Symbol("dense", inputs, symbol.shape, FLOAT32, reads=(None, scaling))
                layer.node = real.inputs[0].node
                return layer
    return None


RULES = {"multiply": _recognise}
