"""Pooling, resizing, reductions and normalisation. Each keeps the order in which its input lies.

A rule imports its own operator, so that a model loads only those that it uses.
"""

from __future__ import annotations

from typing import Any

from acl.graph.lowering.emitter import Emitter, info
from acl.graph.lowering.views import CHANNELS_LAST, View
from acl.graph.primitives import has_kernels
from acl.graph.symbols import INT64, Shape, Symbol

_SHORT_AXIS = 16


def _apply(emitter: Emitter, symbol: Symbol, x: View, order: Shape, operator: Any, **options: Any) -> View:
    """Run an operator of one input, which sees the axes in `order`."""
    x, reads = x.transpose(order), symbol.options.get("reads")
    if reads:
        options["quantization"] = symbol.options["writes"]
    return emitter.run(symbol, emitter.operator(operator, info(x, reads and reads[0]), **options), [x], order)


def _image_layout(x: View) -> tuple[Shape, str]:
    return (CHANNELS_LAST, "NHWC") if x.innermost == 1 else ((0, 1, 2, 3), "NCHW")


def _pool(emitter: Emitter, symbol: Symbol) -> View:
    from acl.operators.pooling import Pooling, PoolingLayerInfo

    x, options = emitter.view(symbol.inputs[0]), symbol.options
    (order, layout), (size, stride, dilation, padding) = _image_layout(x), options["sliding"]
    flags = {name: options[name] for name in ("ceil_mode", "exclude_padding")}
    window = PoolingLayerInfo(
        options["how"], size, stride=stride, padding=padding, dilation=dilation, layout=layout, **flags
    )
    return _apply(emitter, symbol, x, order, Pooling, info=window)


def _resize(emitter: Emitter, symbol: Symbol) -> View:
    from acl.operators.images.resize import Resample

    x = emitter.view(symbol.inputs[0])
    if emitter.is_final(symbol) and symbol.size > 2 * symbol.inputs[0].size:  # Transpose while it is small.
        x = emitter.contiguous(x, symbol)
    order, layout = _image_layout(x)
    options = {"sampling": symbol.options["sampling"], "size": symbol.shape[2:], "layout": layout}
    return _apply(emitter, symbol, x, order, Resample, **options)


def _reduce(emitter: Emitter, symbol: Symbol) -> View | None:
    from acl.operators.reduction import Reduction

    x, how = emitter.view(symbol.inputs[0]), symbol.options["how"]
    # The kernels widen integer sums, which ONNX wraps, and round integer means, which it truncates.
    is_as_in_onnx = how not in ("sum", "prod", "mean") or (x.dtype == INT64 and how == "sum")
    if not (x.dtype.kind == "f" or "reads" in symbol.options or (x.dtype.kind != "b" and is_as_in_onnx)):
        return None
    axes = tuple(map(x.order.index, symbol.options["axes"]))
    axis = axes[0] if how.startswith("arg") else axes
    return _apply(emitter, symbol, x, x.order, Reduction, op=how, axis=axis, keepdims=True)


def _softmax(emitter: Emitter, symbol: Symbol) -> View | None:
    from acl.operators.normalization import LogSoftmax, Softmax

    x, axis = emitter.view(symbol.inputs[0]), symbol.options["axis"]
    if not (has_kernels(symbol) or "reads" in symbol.options):
        return None
    # A few classes for each pixel fill vectors better as planes, which is also how a model returns them.
    order = tuple(range(symbol.ndim)) if x.shape[axis] < _SHORT_AXIS else x.order
    return _apply(emitter, symbol, x, order, LogSoftmax if symbol.options["log"] else Softmax, axis=order.index(axis))


def _standardize(emitter: Emitter, symbol: Symbol) -> View:
    from acl.operators.normalization import Standardization

    x, axes = emitter.view(symbol.inputs[0]), symbol.options["axes"]
    places = tuple(sorted(map(x.order.index, axes)))
    order, axes = (x.order, places) if places[-1] - places[0] < len(axes) else (tuple(range(symbol.ndim)), axes)
    return _apply(emitter, symbol, x, order, Standardization, axes=axes, epsilon=symbol.options["epsilon"])


def _layer_norm(emitter: Emitter, symbol: Symbol) -> View:
    from acl.operators.normalization import LayerNormalization, RMSNormalization

    x, gamma, beta = (source and emitter.view(source) for source in symbol.inputs)
    operands = [x.transpose(x.rows_order), gamma, beta][: 3 if symbol.options["centred"] else 2]
    normalization = LayerNormalization if symbol.options["centred"] else RMSNormalization
    operator = emitter.operator(normalization, *map(info, operands), epsilon=symbol.options["epsilon"])
    return emitter.run(symbol, operator, operands, x.rows_order)


def _top_k(emitter: Emitter, symbol: Symbol) -> View:
    from acl.operators.reduction.top_k import TopK

    x, axis = emitter.view(symbol.inputs[0]), symbol.options["axis"]
    operator = TopK(info(x), k=symbol.shape[axis], axis=axis, largest=symbol.options["largest"])
    values, indices = (View.new(output.shape, output.dtype) for output in operator.outputs)
    emitter.launch(symbol, operator, [x], [values, indices])
    emitter.second_results[symbol] = values
    return indices


def _local_response(emitter: Emitter, symbol: Symbol) -> View:
    from acl.operators.normalization.local_response import LocalResponseNormalization

    x = emitter.view(symbol.inputs[0])
    order, layout = _image_layout(x)
    return _apply(emitter, symbol, x, order, LocalResponseNormalization, layout=layout, **symbol.options)


RULES = {
    "top_k": _top_k,
    "top_values": lambda emitter, symbol: emitter.second_results[symbol.inputs[0]],
    "local_response": _local_response,
    "pool": _pool,
    "resize": _resize,
    "reduce": _reduce,
    "softmax": _softmax,
    "standardize": _standardize,
    "layer_norm": _layer_norm,
}
