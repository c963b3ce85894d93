"""Convolutions, dense layers, matrix products and attention."""

from __future__ import annotations

from typing import Any

from acl.core.quantization import QuantizationInfo
from acl.core.tensor import TensorInfo
from acl.graph.lowering.elementwise import activation_info
from acl.graph.lowering.emitter import Emitter, info
from acl.graph.lowering.views import View
from acl.graph.network.definitions.registry import filled
from acl.graph.symbols import Shape, Symbol
from acl.operators.attention.operator import Attention
from acl.operators.convolution import Convolution, Deconvolution, VolumeConvolution
from acl.operators.elementwise.dynamic_quantization import DynamicCodes, DynamicScaling
from acl.operators.matrix import FullyConnected, MatrixProduct

_MOST_PLANES = 4  # A convolution interleaves so many channels itself, as it pads.
_CODES_THEMSELVES = QuantizationInfo(1)


def _infos(symbol: Symbol, *operands: Any) -> list[TensorInfo]:
    scalings = (*symbol.options.get("reads", ()), *[None] * len(operands))
    return list(map(info, operands, scalings))


def _output_stage(symbol: Symbol) -> dict[str, Any]:
    activation, writes = symbol.options.get("activation"), symbol.options.get("writes")
    return {
        "activation": activation and activation_info(*activation),
        "quantization": writes,
        "dtype": symbol.dtype,
    }


def _laid_out(emitter: Emitter, symbol: Symbol, source: Symbol | None, order: Shape) -> View | None:
    """An operand with its axes in `order`, and dense along the last."""
    if source is None:
        return None
    view = emitter.view(source).transpose(order)
    return view if view.tidy_strides[-1] == view.dtype.itemsize else emitter.contiguous(view, symbol)


def _convolve(emitter: Emitter, symbol: Symbol) -> View:
    (x, weights, bias, residual), window, groups = symbol.inputs, symbol.options["sliding"], symbol.options["groups"]
    order = (0, *range(2, x.ndim), 1)
    stays_planar = x.shape[1] <= _MOST_PLANES and groups == 1
    image = emitter.view(x).transpose(order) if stays_planar else _laid_out(emitter, symbol, x, order)
    weights = (weights if weights.is_static else emitter.view(weights)).transpose(order)
    operands = image, weights, bias, _laid_out(emitter, symbol, residual, order)
    options = {"stride": window.stride, "dilation": window.dilation, "groups": groups, **_output_stage(symbol)}
    if symbol.op == "conv":
        convolution = Convolution if x.ndim == 4 else VolumeConvolution
        operator = emitter.operator(convolution, *_infos(symbol, *operands), padding=window.padding, **options)
    else:
        options["padding"] = tuple((before, max(after, 0)) for before, after in window.padding)
        options["output_padding"] = tuple(max(-after, 0) for _, after in window.padding)
        operator = emitter.operator(Deconvolution, *_infos(symbol, *operands), **options)
    return emitter.run(symbol, operator, operands, order)


def _dense(emitter: Emitter, symbol: Symbol) -> View:
    x, weights, bias, residual, scaling = filled(symbol.inputs, 5)
    order = emitter.view(x).rows_order
    rows, residual = (_laid_out(emitter, symbol, source, order) for source in (x, residual))
    operands = rows, weights, bias, residual, scaling
    infos = _infos(symbol, *operands)
    if scaling:
        infos[0] = info(rows, _CODES_THEMSELVES)
    return emitter.run(symbol, emitter.operator(FullyConnected, *infos, **_output_stage(symbol)), operands, order)


def _matmul(emitter: Emitter, symbol: Symbol) -> View:
    operator = emitter.operator(MatrixProduct, *_infos(symbol, *symbol.inputs), **_output_stage(symbol))
    return emitter.run(symbol, operator, [*symbol.inputs, None])


def _attention(emitter: Emitter, symbol: Symbol) -> View:
    q, k, v, mask = (source and emitter.view(source) for source in symbol.inputs)
    heads, rank = symbol.shape[:-2], symbol.ndim
    if mask:
        mask = mask.broadcast_to((*[1] * (rank - len(mask.shape)), *mask.shape)).without_repeats
        mask = mask.transpose((*range(rank - 2), rank - 1, rank - 2))
        mask = mask if mask.tidy_strides[-1] == 4 else emitter.contiguous(mask, symbol)
        mask = mask.broadcast_to((*heads, k.shape[-1], mask.shape[-1]))
    q, k, v = (view.broadcast_to((*heads, *view.shape[-2:])) for view in (q, k, v))
    operator = emitter.operator(Attention, *map(info, (q, k, v, mask)), **symbol.options)
    # The heads are written side by side, if that is how the result is next read.
    user = emitter.users.get(symbol)
    order = user.options["axes"] if user and user.op == "transpose" else tuple(range(rank))
    result = emitter.allocate(symbol, order if order[-1] == rank - 1 else None)
    if not operator.accepts(4, result.tidy_strides):
        result = View.new(symbol.shape, symbol.dtype)
    emitter.launch(symbol, operator, [q, k, v, mask], [result])
    return result


def _dynamic_range(emitter: Emitter, symbol: Symbol) -> View:
    x = emitter.view(symbol.inputs[0])
    x = x.transpose(x.order)
    return emitter.run(symbol, emitter.operator(DynamicScaling, info(x)), [x])


def _dynamic_quantize(emitter: Emitter, symbol: Symbol) -> View:
    x, scaling = map(emitter.view, symbol.inputs)
    operands = x.transpose(x.order), scaling
    return emitter.run(symbol, emitter.operator(DynamicCodes, *map(info, operands)), operands, x.order)


RULES = {
    "conv": _convolve,
    "conv_transpose": _convolve,
    "dense": _dense,
    "matmul": _matmul,
    "attention": _attention,
    "dynamic_range": _dynamic_range,
    "dynamic_quantize": _dynamic_quantize,
}
