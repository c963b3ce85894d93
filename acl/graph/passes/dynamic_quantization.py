"""Recognise dynamically quantized layers: an integer product of fresh codes, scaled back to float."""

from __future__ import annotations

from acl.core.quantization import QuantizationInfo
from acl.graph import primitives
from acl.graph.passes.rewriting import either_way, is_private
from acl.graph.symbols import FLOAT32, Symbol, constant
from acl.graph.tracing import label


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


def _convolve_in_float(symbol: Symbol) -> Symbol | None:
    """Sums that only become floats can be made as floats, with the input's offset gone before it is padded."""
    (sums,) = symbol.inputs
    if symbol.dtype != FLOAT32 or not is_private(sums, "integer_convolution"):
        return None
    real = sums.options["in_float"](*sums.inputs)
    label(real, sums.node)
    return real


RULES = {"multiply": _recognise, "cast": _convolve_in_float}
