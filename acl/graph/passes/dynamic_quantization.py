"""Recognise dynamically quantized layers: an integer product of fresh codes, scaled back to float."""

from __future__ import annotations

import numpy as np

from acl.core.quantization import QuantizationInfo
from acl.graph.ir import primitives
from acl.graph.ir.primitives import Codes, Dense, DynamicCodes, DynamicParameter, IntegerProduct
from acl.graph.ir.shapes import Shape
from acl.graph.ir.symbols import FLOAT32, Binary, Cast, Symbol, constant
from acl.graph.passes.rewriting import Rules, either_way, fills, is_private

_SCALE, _OFFSET = range(2)
_CODES_THEMSELVES = QuantizationInfo(1.0)


def _weight_scaling(scale: Symbol, zero: Symbol | None, columns: int) -> QuantizationInfo | None:
    given = [scale, zero or constant(0)]
    if not all(each.is_static and each.shape in ((), (1,), (columns,)) for each in given):
        return None
    return primitives.scaling(scale.value(), given[1].value())


def _is_parameter(symbol: Symbol | None, codes: DynamicCodes, index: int) -> bool:
    return isinstance(symbol, DynamicParameter) and symbol.scaling is codes.scaling and symbol.index == index


def _dense(shape: Shape, x: DynamicCodes, weights: Symbol, scaling: QuantizationInfo) -> Dense:
    offsets, scales = np.ravel(scaling.offset), None
    if (offsets == offsets[0]).all():
        scales = constant(np.full(weights.shape[0], scaling.scale, FLOAT32))
        scaling = QuantizationInfo(1.0, int(offsets[0]))
    codes = Codes((_CODES_THEMSELVES, scaling))
    return Dense(shape, FLOAT32, x, weights, codes=codes, x_scaling=x.scaling, weight_scales=scales)


def _recognise(symbol: Binary) -> Symbol | None:
    for real, factor in either_way(symbol, "multiply"):
        if symbol.dtype != FLOAT32 or not is_private(real, Cast) or not is_private(real.x, IntegerProduct):
            continue
        product, codes, weights = real.x, real.x.a, real.x.b
        if not isinstance(codes, DynamicCodes) or not _is_parameter(product.a_zero, codes, _OFFSET):
            continue
        if not weights.is_static or weights.ndim != 2 or weights.is_empty or not fills(real, symbol):
            continue
        for scale, weights_scale in either_way(factor, "multiply"):
            scaling = _weight_scaling(weights_scale, product.b_zero, weights.shape[1])
            if scaling and _is_parameter(scale, codes, _SCALE):
                layer = _dense(symbol.shape, codes, weights.swapaxes(0, 1), scaling)
                layer.layer = product.layer
                return layer
    return None


RULES: Rules = {Binary: _recognise}
