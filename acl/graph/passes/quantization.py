"""Turn dequantize, operator, quantize into one step on 8-bit codes.

Such a step has two more options: `reads`, the scaling of each input, and `writes`, that of its result.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from acl.core.quantization import QuantizationInfo
from acl.graph import formulas, primitives
from acl.graph.passes.rewriting import is_private
from acl.graph.symbols import FLOAT32, INT32, VIEWS, Symbol, constant

Coded = tuple[Symbol, QuantizationInfo]

_BY_TABLE = formulas.ELEMENTWISE | {"quantize", "dequantize"}
_MAX_TABLE_STEPS = 32
_MAX_DEPTH = 33_025  # Past this, sums of 8-bit products could overflow int32.
_MAX_BIAS = 2**30
_LAYERS = ("conv", "conv_transpose", "dense")
_MOVES = VIEWS | {"gather"}


def _is_byte(dtype: np.dtype) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 1


def _moved_axis(view: Symbol, axis: int) -> int | None:
    """Where a view leaves an axis of its input, if it keeps it whole."""
    if view.op == "transpose":
        return view.options["axes"].index(axis)
    old = view.inputs[0].shape
    for new in range(view.ndim) if view.op == "reshape" else ():
        if view.shape[new] == old[axis] and math.prod(view.shape[:new]) == math.prod(old[:axis]):
            return new
    return None


def _moved(move: Symbol, codes: Symbol) -> Symbol:
    """The same view or gather, of codes."""
    moved = move.with_inputs([codes, *move.inputs[1:]], codes.dtype)
    moved.is_static = move.is_static
    return moved


def _coded(symbol: Symbol) -> Coded | None:
    """The codes that a real tensor was dequantized from, and their scaling."""
    if symbol.op == "dequantize":
        return symbol.inputs[0], symbol.options["reads"][0]
    if symbol.op not in _MOVES or not (found := _coded(symbol.inputs[0])):
        return None
    codes, scaling = found
    axis = _moved_axis(symbol, scaling.axis) if scaling.is_per_channel else 0
    if axis is None:
        return None
    moved = axis != scaling.axis and primitives.scaling(scaling.scale, scaling.offset, axis)
    return _moved(symbol, codes), moved or scaling


def _activation_codes(symbol: Symbol) -> Coded | None:
    found = _coded(symbol)
    return found if found and _is_byte(found[0].dtype) and not found[1].is_per_channel else None


def _all_codes(dtype: np.dtype) -> np.ndarray:
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, dtype=dtype)


def _tabulate(symbol: Symbol, tables: dict[Symbol, np.ndarray], roots: set[Symbol], depth: int = 0) -> bool:
    """Find the symbol's value for each code of `roots`, if it is an elementwise function of one 8-bit tensor."""
    if symbol in tables:
        return True
    if symbol.is_static:
        if symbol.size == 1:
            tables[symbol] = symbol.value().reshape(())
        return symbol.size == 1
    if _is_byte(symbol.dtype) and symbol.op != "lookup" and depth:
        roots.add(symbol)
        tables[symbol] = _all_codes(symbol.dtype)
        return len(roots) == 1
    if (symbol.op not in _BY_TABLE and symbol.op != "lookup") or depth + len(tables) > _MAX_TABLE_STEPS:
        return False
    if any(scaling.is_per_channel for scaling in symbol.options.get("reads", ())):
        return False
    if symbol.formula is None or not all(_tabulate(source, tables, roots, depth + 1) for source in symbol.inputs):
        return False
    tables[symbol] = symbol.evaluate(*(tables[source] for source in symbol.inputs))
    return True


def _look_up(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return table[codes.astype(np.intp) - np.iinfo(codes.dtype).min]


def _by_table(quantized: Symbol) -> Symbol | None:
    tables: dict[Symbol, np.ndarray] = {}
    roots: set[Symbol] = set()
    if not _tabulate(quantized, tables, roots) or not roots:
        return None
    (codes,), table = roots, tables[quantized]
    if codes.dtype != table.dtype or (table != tables[codes]).any():
        codes = Symbol("lookup", [codes], codes.shape, table.dtype, partial(_look_up, table), table=table)
    return codes.reshape(quantized.shape)


def _in_float64(bias: Symbol) -> np.ndarray:
    if found := _coded(bias):
        return (found[0].value().astype(np.float64) - found[1].offset) * found[1].scale
    return bias.value().astype(np.float64)


def _coarser(weights: Symbol, scaling: QuantizationInfo, factors: np.ndarray) -> Coded:
    """The weights with each filter's scale multiplied by its factor."""
    offsets = formulas.along(scaling.offset, 0, weights.ndim)
    codes = np.rint((weights.value() - offsets) / formulas.along(factors, 0, weights.ndim)) + offsets
    return constant(codes, weights.dtype), QuantizationInfo(scaling.scale * factors, scaling.offset)


def _with_integer_bias(layer: Symbol) -> Symbol | None:
    """A filter that is tiny beside its bias, as training leaves some, is coarsened until the bias fits in int32."""
    (x, weights, bias, residual), (of_x, of_weights) = layer.inputs, layer.options["reads"]
    if bias is None:
        return layer
    if not bias.is_static:
        return None
    real = _in_float64(bias) / of_x.scale
    factors = np.maximum(np.abs(real) / of_weights.scale / _MAX_BIAS, 1)
    if not (factors == 1).all():
        if not (weights.is_static and (factors * of_weights.scale < 1e30).all()):
            return None
        weights, of_weights = _coarser(weights, of_weights, factors)
    bias = constant(np.rint(real / of_weights.scale), INT32)
    return layer.with_inputs([x, weights, bias, residual], reads=(of_x, of_weights))


def _layer(real: Symbol, scaling: QuantizationInfo, dtype: np.dtype) -> Symbol | None:
    """Give codes as its result to a layer that multiplies codes."""
    x, _, _, residual, *dynamic = real.inputs
    is_clamped = real.options.get("activation", ["clamp"])[0] == "clamp"
    if "reads" not in real.options or dynamic or x.dtype != dtype or not is_clamped:
        return None
    added = _activation_codes(residual) if residual else (None, None)
    if not added or (added[0] and added[0].dtype != dtype) or not (layer := _with_integer_bias(real)):
        return None
    reads = (*layer.options["reads"], None, added[1])
    return layer.with_inputs([*layer.inputs[:3], added[0]], dtype, reads=reads, writes=scaling)


def _multiply_codes(layer: Symbol) -> Symbol | None:
    """A layer whose input and weights were dequantized multiplies the codes instead."""
    x, weights = _activation_codes(layer.inputs[0]), _coded(layer.inputs[1])
    if not x or not weights or not _is_byte(weights[0].dtype) or weights[1].axis != 0:
        return None
    if math.prod(weights[0].shape[1:]) > _MAX_DEPTH:
        return None
    return layer.with_inputs([x[0], weights[0], *layer.inputs[2:]], reads=(x[1], weights[1]))


def _runs_on_codes(real: Symbol) -> bool:
    options = real.options
    if real.op == "reduce":
        return options["how"] == "mean" and real.ndim == 4 and options["axes"] == (2, 3)
    if real.op == "matmul":
        return real.inputs[0].shape[-1] <= _MAX_DEPTH
    return real.op in ("add", "subtract", "multiply", "pool", "resize") or (real.op == "softmax" and not options["log"])


def _on_codes(real: Symbol, scaling: QuantizationInfo, dtype: np.dtype) -> Symbol | None:
    found = [coded for source in real.inputs if (coded := _activation_codes(source)) and coded[0].dtype == dtype]
    if len(found) < len(real.inputs):
        return None
    codes, reads = zip(*found, strict=True)
    sampling = real.options.get("sampling")
    selects = real.options.get("how") == "max" or (sampling and sampling.mode.name == "NEAREST")
    step = real.with_inputs(codes, dtype, reads=reads, writes=reads[0] if selects else scaling)
    step.formula = None
    return _requantized(primitives.dequantize(step, reads[0]), scaling, dtype) if selects else step


def _requantized(real: Symbol, scaling: QuantizationInfo, dtype: np.dtype) -> Symbol:
    quantized = primitives.quantize(real, scaling, dtype)
    return quantized if quantized.is_static else _fuse(quantized) or quantized


def _fuse(quantized: Symbol) -> Symbol | None:
    real, scaling, dtype = quantized.inputs[0], quantized.options["writes"], quantized.dtype
    if not _is_byte(dtype) or scaling.is_per_channel or real.dtype != FLOAT32:
        return None
    if table := _by_table(quantized):
        return table
    if real.op in _MOVES and (found := _activation_codes(real)):
        return _requantized(primitives.dequantize(*found), scaling, dtype)
    if not is_private(real, real.op):
        return None
    if real.op in ("transpose", "reshape", "clamp"):
        codes = _fuse(primitives.quantize(real.inputs[0], scaling, dtype))
        if codes and real.op == "clamp":  # Rounding and clamping commute.
            return _requantized(real.with_inputs([primitives.dequantize(codes, scaling)]), scaling, dtype)
        return codes and _moved(real, codes)
    if real.op in ("concat", "pad") and all(source.is_static or _activation_codes(source) for source in real.inputs):
        return real.with_inputs([_requantized(source, scaling, dtype) for source in real.inputs], dtype)
    if real.op in _LAYERS:
        return _layer(real, scaling, dtype)
    return _on_codes(real, scaling, dtype) if _runs_on_codes(real) else None


def _gather_codes(symbol: Symbol) -> Symbol | None:
    """Look an embedding up before dequantizing it, so that the table stays small."""
    found = _activation_codes(symbol) if symbol.inputs[0].is_static else None
    return found and primitives.dequantize(*found)


RULES = {"quantize": _fuse, "gather": _gather_codes} | dict.fromkeys(_LAYERS, _multiply_codes)
