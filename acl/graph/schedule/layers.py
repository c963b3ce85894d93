"""Pooling, resizing, reductions and normalisation. Each keeps the order in which its input lies.

A rule imports its own operator, so that a model loads only those that it uses.
"""

from __future__ import annotations

import importlib
from typing import Any

from acl.graph.ir.primitives import (
    Call,
    Codes,
    LayerNorm,
    LocalResponse,
    Pool,
    Reduce,
    Resize,
    Softmax,
    Standardize,
    has_kernels,
)
from acl.graph.ir.shapes import Shape, hints
from acl.graph.ir.symbols import INT64, Layer, Symbol
from acl.graph.schedule.emitter import Emitter, Rule
from acl.graph.schedule.steps import Launch
from acl.graph.schedule.views import CHANNELS_LAST, View

_SHORT_AXIS = 16


def _apply(
    emitter: Emitter, symbol: Symbol, x: View, order: Shape, operator: type, codes: Codes | None, /, **options: Any
) -> View:
    """Run an operator of one input, which sees the axes in `order`."""
    if codes:
        options["quantization"] = codes.writes
    return emitter.run(symbol, operator, [x.transpose(order)], order, codes.reads if codes else (), **options)


def _ties(codes: Codes | None) -> dict[str, bool]:
    return {"ties_to_even": True} if codes and codes.rounding == "nearest_even" else {}


def _image_layout(x: View) -> tuple[Shape, str]:
    return (CHANNELS_LAST, "NHWC") if x.innermost == 1 else ((0, 1, 2, 3), "NCHW")


def _pool(emitter: Emitter, symbol: Pool) -> View:
    from acl.operators.pooling import Pooling, PoolingLayerInfo

    x = emitter.view(symbol.x)
    order, layout = _image_layout(x)
    rules = {"ceil_mode": symbol.ceil_mode, "exclude_padding": symbol.exclude_padding}
    info = PoolingLayerInfo(symbol.how, **symbol.window._asdict(), layout=layout, **rules)
    return _apply(emitter, symbol, x, order, Pooling, symbol.codes, info=info, **_ties(symbol.codes))


def _resize(emitter: Emitter, symbol: Resize) -> View:
    from acl.operators.images.resize import Resample
    from acl.operators.images.sampling import InterpolationPolicy, Sampling

    x = emitter.view(symbol.x)
    if emitter.is_final(symbol) and symbol.work > 3 * x.count:  # Transpose while it is small.
        x = emitter.contiguous(x, symbol)
    order, layout = _image_layout(x)
    sampling = Sampling(InterpolationPolicy[symbol.mode.upper()], **symbol.sampling)
    options: dict[str, Any] = {"sampling": sampling, "size": symbol.shape[2:], "layout": layout}
    options |= _ties(symbol.codes) if symbol.mode != "nearest" else {}
    return _apply(emitter, symbol, x, order, Resample, symbol.codes, **options)


def _reduce(emitter: Emitter, symbol: Reduce) -> View | None:
    from acl.operators.reduction import Reduction

    x, how = emitter.view(symbol.x), symbol.how
    # The kernels widen integer sums, which ONNX wraps, and round integer means, which it truncates.
    is_as_in_onnx = how not in ("sum", "prod", "mean") or (x.dtype == INT64 and how == "sum")
    if not (x.dtype.kind == "f" or symbol.codes or (x.dtype.kind != "b" and is_as_in_onnx)):
        return None
    axes = tuple(map(x.order.index, symbol.axes))
    options = {"op": how, "axis": axes[0] if how.startswith("arg") else axes, "keepdims": True, **_ties(symbol.codes)}
    return _apply(emitter, symbol, x, x.order, Reduction, symbol.codes, **options)


def _softmax(emitter: Emitter, symbol: Softmax) -> View | None:
    from acl.operators import normalization

    x, axis = emitter.view(symbol.x), symbol.along
    if not (has_kernels(symbol) or symbol.codes):
        return None
    # A few classes for each pixel fill vectors better as planes, which is also how a model returns them.
    order = tuple(range(symbol.ndim)) if hints(x.shape)[axis] < _SHORT_AXIS else x.order
    operator = normalization.LogSoftmax if symbol.log else normalization.Softmax
    return _apply(emitter, symbol, x, order, operator, symbol.codes, axis=order.index(axis))


def _standardize(emitter: Emitter, symbol: Standardize) -> View:
    from acl.operators.normalization import Standardization

    x, axes = emitter.view(symbol.x), symbol.axes
    places = tuple(sorted(map(x.order.index, axes)))
    order, axes = (x.order, places) if places[-1] - places[0] < len(axes) else (tuple(range(symbol.ndim)), axes)
    return _apply(emitter, symbol, x, order, Standardization, None, axes=axes, epsilon=symbol.epsilon)


def _layer_norm(emitter: Emitter, symbol: LayerNorm) -> View:
    from acl.operators.normalization import LayerNormalization, RMSNormalization

    x = emitter.view(symbol.x)
    operands = [x.transpose(x.rows_order), emitter.operand(symbol.gamma)]
    operands += [emitter.operand(symbol.bias)] if symbol.centred else []
    operator = LayerNormalization if symbol.centred else RMSNormalization
    symbol.layer = symbol.layer and Layer(symbol.layer.name, operator.__name__)
    return emitter.run(symbol, operator, operands, x.rows_order, epsilon=symbol.epsilon)


def _local_response(emitter: Emitter, symbol: LocalResponse) -> View:
    from acl.operators.normalization.local_response import LocalResponseNormalization

    x = emitter.view(symbol.x)
    order, layout = _image_layout(x)
    options = {"size": symbol.window, "alpha": symbol.alpha, "beta": symbol.beta, "kappa": symbol.kappa}
    return _apply(emitter, symbol, x, order, LocalResponseNormalization, None, layout=layout, **options)


def _call(emitter: Emitter, symbol: Call) -> View:
    module, _, name = symbol.operator.rpartition(".")
    operator = getattr(importlib.import_module(f"acl.operators.{module}"), name)
    results = emitter.results[symbol] = [View.new(shape, dtype) for shape, dtype in symbol.results]
    inputs = list(map(emitter.operand, symbol.operands))
    emitter.launch(Launch(symbol.layer, operator, symbol.options, inputs, results, symbol.scalings))
    return results[0]


RULES: dict[type[Symbol], Rule] = {
    Call: _call,
    LocalResponse: _local_response,
    Pool: _pool,
    Resize: _resize,
    Reduce: _reduce,
    Softmax: _softmax,
    Standardize: _standardize,
    LayerNorm: _layer_norm,
}
