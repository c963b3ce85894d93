"""Recognise dynamically quantized layers: an integer product or convolution of fresh codes, scaled back to float."""

from __future__ import annotations

from typing import Any

import numpy as np

from acl.core.quantization import QuantizationInfo
from acl.graph.ir import primitives
from acl.graph.ir.primitives import (
    Codes,
    Conv,
    Dense,
    DynamicCodes,
    DynamicParameter,
    IntegerConvolution,
    IntegerProduct,
)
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


def _fields(x: Symbol, filters: int, scaling: QuantizationInfo) -> dict[str, Any]:
    """What makes a layer dynamic. The weights' scales are an input, unless their offsets differ too."""
    assert isinstance(x, DynamicCodes)
    offsets, scales = np.ravel(scaling.offset), None
    if (offsets == offsets[0]).all():
        scales = constant(np.full(filters, scaling.scale, FLOAT32))
        scaling = QuantizationInfo(1.0, int(offsets[0]))
    return {"codes": Codes((_CODES_THEMSELVES, scaling)), "x_scaling": x.scaling, "weight_scales": scales}


def _weights_scale(codes: Symbol, zero: Symbol | None, factor: Symbol) -> Symbol | None:
    """If the codes are fresh and `zero` is their offset: what `factor` multiplies their scale by."""
    if not isinstance(codes, DynamicCodes) or not _is_parameter(zero, codes, _OFFSET):
        return None
    return next((other for scale, other in either_way(factor, "multiply") if _is_parameter(scale, codes, _SCALE)), None)


def _dense(product: IntegerProduct, factor: Symbol) -> Symbol | None:
    x, weights, scale = product.a, product.b, _weights_scale(product.a, product.a_zero, factor)
    if not scale or not weights.is_static or weights.ndim != 2 or weights.is_empty:
        return None
    if not (scaling := _weight_scaling(scale, product.b_zero, weights.shape[1])):
        return None
    return Dense(product.shape, FLOAT32, x, weights.swapaxes(0, 1), **_fields(x, weights.shape[1], scaling))


def _convolution(conv: IntegerConvolution, factor: Symbol) -> Symbol | None:
    """Only as a matrix product. So grouped layers and symmetric windows stay apart, for their faster kernels."""
    x, weights, scale = conv.x, conv.weights, _weights_scale(conv.x, conv.x_zero, factor)
    if not scale or conv.groups > 1 or x.ndim > 4 or x.is_empty or weights.is_empty:
        return None
    # One scale only: a vector of them would broadcast along the width, not the filters.
    if not (scaling := _weight_scaling(scale, conv.weights_zero, columns=1)):
        return None
    is_symmetric = scaling.offset == (128 if weights.dtype == np.uint8 else 0)
    if is_symmetric and max(conv.window.size) > 1:
        return None
    planes, fields = primitives.as_planes, _fields(x, weights.shape[0], scaling)
    shape = (*conv.shape[:2], 1, conv.shape[2]) if x.ndim == 3 else conv.shape
    return Conv(shape, FLOAT32, planes(x), planes(weights), window=primitives.over_planes(conv.window), **fields)


def _recognise(symbol: Binary) -> Symbol | None:
    for real, factor in either_way(symbol, "multiply"):
        if symbol.dtype != FLOAT32 or not is_private(real, Cast) or not fills(real, symbol):
            continue
        sums, layer = real.x, None
        if is_private(sums, IntegerProduct):
            layer = _dense(sums, factor)
        elif is_private(sums, IntegerConvolution):
            layer = _convolution(sums, factor)
        if layer:
            layer.layer = sums.layer
            return layer.reshape(symbol.shape)
    return None


RULES: Rules = {Binary: _recognise}
