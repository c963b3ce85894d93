"""Turn dequantize, operator, quantize into one step on 8-bit codes."""

from __future__ import annotations

import math

import numpy as np

from acl.core.quantization import QuantizationInfo, extremes
from acl.graph.ir import formulas, primitives
from acl.graph.ir.primitives import (
    CodedBinary,
    Codes,
    Concat,
    Conv,
    Dense,
    Dequantize,
    Gather,
    MatMul,
    Pad,
    Pool,
    Quantize,
    Reduce,
    Resize,
    Softmax,
    Weighted,
    through_numpy,
)
from acl.graph.ir.symbols import FLOAT32, INT32, Binary, Reshape, Symbol, Transpose, View, constant
from acl.graph.passes.lookup_tables import by_table, is_byte
from acl.graph.passes.rewriting import Rules, axes_after, is_private, is_unary

Coded = tuple[Symbol, QuantizationInfo]

_MAX_BIAS = 2**30
_BIAS_TOLERANCE = 1 / 64  # How far rounding a bias may move a result, in the result's steps.


def _moved(move: Symbol, codes: Symbol) -> Symbol:
    """The same view or gather, of codes."""
    moved = move.but(dtype=codes.dtype, x=codes)
    moved.is_static = move.is_static
    return moved


def _coded(symbol: Symbol) -> Coded | None:
    """The codes that a real tensor was dequantized from, and their scaling."""
    if isinstance(symbol, Dequantize):
        return symbol.x, symbol.scaling
    if not isinstance(symbol, View | Gather) or not (found := _coded(symbol.x)):
        return None
    codes, scaling = found
    if scaling.is_per_channel:
        axes = axes_after(symbol, range(scaling.axis, scaling.axis + 1)) if isinstance(symbol, View) else None
        if not axes or len(axes) > 1:
            return None
        scaling = primitives.scaling(scaling.scale, scaling.offset, axes[0]) or scaling
    return _moved(symbol, codes), scaling


def _activation_codes(symbol: Symbol) -> Coded | None:
    found = _coded(symbol)
    return found if found and is_byte(found[0].dtype) and not found[1].is_per_channel else None


def _multiply_codes(layer: Weighted) -> Symbol | None:
    """A layer whose input and weights were dequantized multiplies the codes instead."""
    x, weights = _activation_codes(layer.x), _coded(layer.weights)
    if not x or not weights or not is_byte(weights[0].dtype) or weights[1].axis != 0:
        return None
    if math.prod(weights[0].shape[1:]) > primitives.MOST_BYTE_PRODUCTS:
        return None
    return layer.but(x=x[0], weights=weights[0], codes=Codes((x[1], weights[1])))


def _in_float64(bias: Symbol) -> np.ndarray:
    if found := _coded(bias):
        return (found[0].value().astype(np.float64) - found[1].offset) * found[1].scale
    return bias.value().astype(np.float64)


def _divided(codes: np.ndarray, offsets: np.ndarray, factors: np.ndarray) -> np.ndarray:
    filters, result = np.flatnonzero(factors > 1), codes.copy()  # They are few, and the others stay as they are.
    offsets, factors = (np.broadcast_to(each, len(codes))[filters] for each in (offsets, factors))
    offsets, factors = (formulas.along(each, 0, codes.ndim) for each in (offsets, factors))
    result[filters] = np.rint((codes[filters] - offsets) / factors) + offsets
    return result


def _coarser(weights: Symbol, scaling: QuantizationInfo, factors: np.ndarray) -> Coded:
    """The weights with each filter's scale multiplied by its factor."""
    operands = weights, constant(scaling.offset, INT32), constant(factors)
    codes = through_numpy(_divided, operands, weights.shape, weights.dtype)
    return codes, QuantizationInfo(scaling.scale * factors, scaling.offset)


def _largest(values: np.ndarray) -> float:
    """The largest magnitude, or NaN if there is one."""
    return extremes(np.abs(values))[1] if values.size else 0.0


def _with_integer_bias(layer: Weighted, result_scale: float) -> Weighted | None:
    """A filter that is tiny beside its bias, as training leaves some, is coarsened until the bias fits in int32."""
    assert layer.codes is not None
    of_x, of_weights = layer.codes.reads
    assert of_x is not None
    assert of_weights is not None
    if layer.bias is None:
        return layer
    if not layer.bias.is_static:
        return None
    weights, real = layer.weights, _in_float64(layer.bias) / of_x.scale
    steps = real / of_weights.scale
    if not _largest(steps) <= _MAX_BIAS:
        factors = np.maximum(np.abs(steps) / _MAX_BIAS, 1)
        if not (weights.is_static and (factors * of_weights.scale < 1e30).all()):
            return None
        weights, of_weights = _coarser(weights, of_weights, factors)
        steps = real / of_weights.scale
    bias = np.rint(steps)
    if not _largest(bias * of_weights.scale - real) * of_x.scale <= _BIAS_TOLERANCE * result_scale:
        return None
    return layer.but(weights=weights, bias=constant(bias, INT32), codes=Codes((of_x, of_weights)))


def _layer(real: Weighted, target: Quantize) -> Symbol | None:
    """Give codes as its result to a layer that multiplies codes."""
    is_clamped = real.activation is None or real.activation.op == "clamp"
    if not real.codes or real.x_scaling or real.x.dtype != target.dtype or not is_clamped:
        return None
    residual, of_residual = (real.residual and _activation_codes(real.residual)) or (None, None)
    if real.residual and (residual is None or residual.dtype != target.dtype):
        return None
    layer = _with_integer_bias(real, target.scaling.scale)
    if layer is None or layer.codes is None:
        return None
    codes = Codes((*layer.codes.reads, None, of_residual), target.scaling, target.rounding)
    return layer.but(dtype=target.dtype, residual=residual, codes=codes)


def _runs_on_codes(real: Symbol) -> bool:
    if isinstance(real, Reduce):
        return real.how == "mean" and real.ndim == 4 and real.axes in ((2, 3), (1, 2)) and not real.x.is_empty
    if isinstance(real, MatMul):
        return real.a.shape[-1] <= primitives.MOST_BYTE_PRODUCTS
    if isinstance(real, Binary):
        return real.op in ("add", "subtract", "multiply")
    return isinstance(real, Pool | Resize) or (isinstance(real, Softmax) and not real.log)


def _on_codes(real: Symbol, target: Quantize) -> Symbol | None:
    found = [coded for x in real.inputs if (coded := _activation_codes(x)) and coded[0].dtype == target.dtype]
    if len(found) < len(real.inputs):
        return None
    sources, reads = zip(*found, strict=True)
    codes = Codes(reads, target.scaling, target.rounding)
    if isinstance(real, Binary):
        step = CodedBinary(real.shape, target.dtype, sources[0], sources[1], real.op, codes)
        step.layer = real.layer
        return step
    if isinstance(real, MatMul):
        return real.but(dtype=target.dtype, a=sources[0], b=sources[1], codes=codes)
    selects = (isinstance(real, Pool) and real.how == "max") or (isinstance(real, Resize) and real.mode == "nearest")
    if not selects:
        return real.but(dtype=target.dtype, x=sources[0], codes=codes)
    chosen = real.but(dtype=target.dtype, x=sources[0], codes=Codes(reads, reads[0]))
    return _requantized(primitives.dequantize(chosen, reads[0]), target)


def _like(real: Symbol, target: Quantize) -> Symbol:
    return primitives.quantize(real, target.scaling, target.dtype, target.rounding)


def _requantized(real: Symbol, target: Quantize) -> Symbol:
    quantized = _like(real, target)
    return _fuse(quantized) or quantized


def _fuse(quantized: Symbol) -> Symbol | None:
    if not isinstance(quantized, Quantize) or quantized.is_static:
        return None
    real = quantized.x
    if not is_byte(quantized.dtype) or quantized.scaling.is_per_channel or real.dtype != FLOAT32:
        return None
    if not isinstance(real, Weighted) and (table := by_table(quantized)):
        return table
    if isinstance(real, View | Gather) and (found := _activation_codes(real)):
        return _requantized(primitives.dequantize(*found), quantized)
    if not is_private(real, Symbol):
        return None
    if isinstance(real, Transpose | Reshape):
        codes = _fuse(_like(real.x, quantized))
        return codes and _moved(real, codes)
    if is_unary(real, "clamp"):  # Rounding and clamping commute.
        codes = _fuse(_like(real.x, quantized))
        return codes and _requantized(real.but(x=primitives.dequantize(codes, quantized.scaling)), quantized)
    if isinstance(real, Concat | Pad) and all(source.is_static or _activation_codes(source) for source in real.inputs):
        joined = real.but(dtype=quantized.dtype)
        joined.rewire({source: _requantized(source, quantized) for source in real.inputs})
        return joined
    if isinstance(real, Weighted):
        return _layer(real, quantized)
    return _on_codes(real, quantized) if _runs_on_codes(real) else None


RULES: Rules = {Quantize: _fuse, Conv: _multiply_codes, Dense: _multiply_codes}
