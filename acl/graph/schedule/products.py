"""Convolutions, dense layers and matrix products."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

from acl.core.activation import ActivationLayerInfo, ScaledActivation
from acl.core.sizes import maximum
from acl.graph.ir.primitives import Activation, Codes, Conv, Dense, DynamicCodes, DynamicScaling, MatMul, Weighted
from acl.graph.ir.shapes import Shape
from acl.graph.ir.symbols import Symbol
from acl.graph.schedule.emitter import Emitter, Rule
from acl.graph.schedule.views import View

_MOST_PLANES = 4  # A convolution interleaves so many channels itself, as it pads.
_REAL = Codes(())
ACTIVATIONS = {"softplus": "soft_relu"} | {
    name: name for name in ("tanh", "logistic", "leaky_relu", "elu", "silu", "hard_swish", "gelu")
}


@lru_cache(64)
def activation_info(op: str, a: float | None = None, b: float | None = None) -> ActivationLayerInfo:
    if op != "clamp":
        return ActivationLayerInfo(ACTIVATIONS[op], a)
    return ActivationLayerInfo("relu") if (a, b) == (0, math.inf) else ActivationLayerInfo("lu_bounded_relu", b, a)


def _with_scaling(activation: Activation) -> ActivationLayerInfo:
    op, a, b, factor, shift = activation
    if factor is None and shift is None:
        return activation_info(op, a, b)
    return ScaledActivation(activation_info(op, a, b), 1.0 if factor is None else factor, shift or -0.0)


def _output_stage(symbol: Symbol, codes: Codes, activation: Activation | None = None) -> dict[str, Any]:
    return {
        "activation": activation and _with_scaling(activation),
        "quantization": codes.writes,
        "rounding": codes.rounding,
        "dtype": symbol.dtype,
    }


def _precision(layer: Weighted) -> dict[str, Any]:
    return {"precision": "float16", "mixes_floats": True} if layer.in_halves else {}


def _laid_out(emitter: Emitter, symbol: Symbol, source: Symbol | None, order: Shape) -> View | None:
    """An operand with its axes in `order`, and dense along the last."""
    return None if source is None else emitter.rows(emitter.view(source).transpose(order), symbol)


def _convolve(emitter: Emitter, symbol: Conv) -> View:
    from acl.operators import convolution

    x, weights, window, codes = symbol.x, symbol.weights, symbol.window, symbol.codes or _REAL
    order = (0, *range(2, x.ndim), 1)
    stays_planar = weights.shape[1] <= _MOST_PLANES and symbol.groups == 1
    operands = [
        emitter.view(x).transpose(order) if stays_planar else _laid_out(emitter, symbol, x, order),
        emitter.operand(weights.transpose(order)) if weights.is_static else emitter.view(weights).transpose(order),
        emitter.operand(symbol.bias),
        _laid_out(emitter, symbol, symbol.residual, order),
    ]
    options = {"stride": window.stride, "dilation": window.dilation, "groups": symbol.groups, "padding": window.padding}
    operator: type = convolution.Convolution if x.ndim == 4 else convolution.VolumeConvolution
    if symbol.x_scaling:
        operator = convolution.DynamicConvolution
        operands += map(emitter.operand, (symbol.x_scaling, symbol.weight_scales))
    if symbol.transposed:
        operator = convolution.Deconvolution
        options["padding"] = tuple((before, maximum(after, 0)) for before, after in window.padding)
        options["output_padding"] = tuple(maximum(-after, 0) for _, after in window.padding)
    options |= _output_stage(symbol, codes, symbol.activation) | _precision(symbol)
    return emitter.run(symbol, operator, operands, order, codes.reads, **options)


def _dense(emitter: Emitter, symbol: Dense) -> View:
    from acl.operators.matrix import FullyConnected

    order, codes = emitter.view(symbol.x).rows_order, symbol.codes or _REAL
    rows, residual = (_laid_out(emitter, symbol, source, order) for source in (symbol.x, symbol.residual))
    weights, bias, scaling = map(emitter.operand, (symbol.weights, symbol.bias, symbol.x_scaling))
    options = _output_stage(symbol, codes, symbol.activation) | _precision(symbol)
    operands = [rows, weights, bias, residual, scaling, *filter(None, [symbol.weight_scales])]
    return emitter.run(symbol, FullyConnected, operands, order, codes.reads, **options)


def _matmul(emitter: Emitter, symbol: MatMul) -> View:
    from acl.operators.matrix import MatrixProduct

    operands, codes = [emitter.view(symbol.a), emitter.operand(symbol.b), None], symbol.codes or _REAL
    options = _output_stage(symbol, codes) | {"constant_b": isinstance(operands[1], Symbol)}
    options |= {"precision": "float16"} if symbol.in_halves else {}
    return emitter.run(symbol, MatrixProduct, operands, None, codes.reads, **options)


def _dynamic_scaling(emitter: Emitter, symbol: DynamicScaling) -> View:
    from acl.operators.elementwise import dynamic_quantization

    x = emitter.view(symbol.x)
    return emitter.run(symbol, dynamic_quantization.DynamicScaling, [emitter.contiguous(x.transpose(x.order), symbol)])


def _dynamic_codes(emitter: Emitter, symbol: DynamicCodes) -> View:
    from acl.operators.elementwise import dynamic_quantization

    x = emitter.view(symbol.x)
    operands = emitter.contiguous(x.transpose(x.order), symbol), emitter.view(symbol.scaling)
    return emitter.run(symbol, dynamic_quantization.DynamicCodes, operands, x.order)


RULES: dict[type[Symbol], Rule] = {
    Conv: _convolve,
    Dense: _dense,
    MatMul: _matmul,
    DynamicScaling: _dynamic_scaling,
    DynamicCodes: _dynamic_codes,
}
