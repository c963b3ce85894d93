"""Quantized operators, each written as dequantize, the float operator, quantize: a pass turns that into one kernel."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.graph.ir import primitives
from acl.graph.ir.primitives import DynamicCodes, DynamicParameter, DynamicScaling, integer_product
from acl.graph.ir.shapes import broadcast_shape, replace
from acl.graph.ir.symbols import FLOAT16, FLOAT32, UINT8, Symbol, binary, constant, narrowed, unary
from acl.graph.network.definitions import elementwise, matrix, pooling, reduction, windows
from acl.graph.network.definitions.registry import define, filled
from acl.graph.network.definitions.windows import AUTO_PAD, Sizes

_ROUNDINGS = ("nearest_even", "single", "double")


def _scaling(x: Symbol, scale: Symbol, zero: Symbol | None, axis: int) -> QuantizationInfo | None:
    """The parameters in the form that kernels take, if they are constants that allow it."""
    if not all(each.is_static and (each.ndim <= 1 or each.size == 1) for each in (scale, zero or scale)):
        return None
    count = max(scale.size, zero.size if zero else 1)
    if count > 1 and count != x.shape[x.axis(axis)]:
        raise Error(f"{count} scales don't suit axis {axis} of {x}")
    return primitives.scaling(
        scale.value().ravel(), (zero or constant(0)).value().ravel(), x.axis(axis) if count > 1 else 0
    )


def _spread(values: Symbol, x: Symbol, axis: int, block_size: int) -> Symbol:
    """Per-tensor, per-channel or per-block parameters, shaped to broadcast against x."""
    if values.is_single:
        return values.reshape(())
    axis = x.axis(axis)
    if block_size:
        return primitives.gather(values, primitives.arange(x.shape[axis]) / block_size, axis)
    if values.ndim > 1:  # The integer products have them for each matrix of a batch.
        return values
    return values.reshape(replace((1,) * x.ndim, axis, values.size))


def _round_to_codes(steps: Symbol, zero: Symbol, dtype: np.dtype) -> Symbol:
    codes = unary("round", steps).astype(FLOAT32) + zero.astype(FLOAT32)
    return unary("clamp", codes, a=np.iinfo(dtype).min, b=np.iinfo(dtype).max).astype(dtype)


@define("QuantizeLinear", "com.microsoft.QuantizeLinear", precision=(0,), rounding=_ROUNDINGS)
def quantize(
    x: Symbol,
    scale: Symbol,
    zero: Symbol | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Any = None,
    precision: int = 0,
    saturate: int = 1,
    rounding: str = "nearest_even",
) -> Symbol:
    """`rounding` is our own attribute: how an integer layer before this scales its sums."""
    dtype = zero.dtype if zero else np.dtype(output_dtype or UINT8)
    x = x.astype(scale.dtype)
    if not block_size and x.dtype == FLOAT32 and (scaling := _scaling(x, scale, zero, axis)):
        return primitives.quantize(x, scaling, dtype, rounding)
    offset = _spread(zero or constant(0), x, axis, block_size)
    return _round_to_codes(x / _spread(scale, x, axis, block_size), offset, dtype)


@define("DequantizeLinear", "com.microsoft.DequantizeLinear", own_types=True)
def dequantize(
    codes: Symbol,
    scale: Symbol,
    zero: Symbol | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Any = None,
) -> Symbol:
    if not block_size and (scaling := _scaling(codes, scale, zero, axis)):
        real = primitives.dequantize(codes, scaling)
    else:
        real = codes.astype(FLOAT32) - _spread(zero or constant(0), codes, axis, block_size).astype(FLOAT32)
        real *= _spread(scale, codes, axis, block_size).astype(FLOAT32)
    dtype = np.dtype(output_dtype or scale.dtype)
    return narrowed(real) if dtype == FLOAT16 else real.astype(dtype)


@define("DynamicQuantizeLinear")
def dynamic_quantize(x: Symbol) -> tuple[Symbol, Symbol, Symbol]:
    x = x.astype(FLOAT32)
    scaling = DynamicScaling((2,), FLOAT32, x)
    scale, zero = DynamicParameter((), FLOAT32, scaling, 0), DynamicParameter((), UINT8, scaling, 1)
    return DynamicCodes(x.shape, UINT8, x, scaling), scale, zero


define("MatMulInteger")(integer_product)


@define("ConvInteger", auto_pad=AUTO_PAD)
def conv_integer(
    x: Symbol,
    weights: Symbol,
    x_zero: Symbol | None = None,
    weights_zero: Symbol | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Symbol:
    window = windows.sliding_window(x, weights.shape[2:], strides, dilations, pads, auto_pad)
    fill, zero = x_zero or constant(0), weights_zero or constant(0)

    is_deep = math.prod(weights.shape[1:]) > primitives.MOST_BYTE_PRODUCTS
    if not (weights.is_static and zero.is_static) or x.ndim > 5 or is_deep:
        zero = zero.reshape((group, 1, -1) if zero.size > 1 else ())
        return windows.convolve_patches(x, weights, window, group, fill, lambda a, b: integer_product(a, b, fill, zero))
    return primitives.integer_convolution(x, weights, fill, zero, window, group)


def _known(*parameters: Symbol | None) -> list[Any]:
    """Scales and offsets as constants. Planning again when they change keeps the integer kernels' exact sums."""
    return [parameter and constant(parameter.value()) for parameter in parameters]


def _real(codes: Symbol, scale: Symbol, zero: Symbol | None, axis: int = 1) -> Symbol:
    return dequantize(codes, *_known(scale, zero), axis=axis, output_dtype=FLOAT32)


def _codes(real: Symbol, scale: Symbol, zero: Symbol | None, like: Symbol) -> Symbol:
    scale, zero = _known(scale, zero)
    return quantize(real, scale.astype(FLOAT32), zero, output_dtype=like.dtype)


def _real_bias(bias: Symbol | None, x_scale: Symbol, weights_scale: Symbol, factor: float = 1.0) -> Symbol | None:
    x_scale, weights_scale = _known(x_scale, weights_scale)
    if bias is None:
        return None
    scale = (x_scale.astype(FLOAT32) * weights_scale.astype(FLOAT32) * factor).reshape([-1])
    codes = constant(bias.value())
    return dequantize(codes.broadcast_to(broadcast_shape(codes.shape, scale.shape)), scale, axis=-1)


@define("QLinearMatMul")
def qlinear_matmul(a: Symbol, *rest: Symbol) -> Symbol:
    a_scale, a_zero, b, b_scale, b_zero, scale, zero = rest
    return _codes(primitives.matmul(_real(a, a_scale, a_zero, -2), _real(b, b_scale, b_zero, -1)), scale, zero, a)


@define("QLinearConv", auto_pad=AUTO_PAD)
def qlinear_conv(
    x: Symbol,
    *rest: Any,
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Symbol:
    x_scale, x_zero, weights, weights_scale, weights_zero, scale, zero, bias = filled(rest, 8)
    real = _real(x, x_scale, x_zero), _real(weights, weights_scale, weights_zero, 0)
    options: dict[str, Any] = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    y = windows.conv(*real, _real_bias(bias, x_scale, weights_scale), group=group, **options)
    return _codes(y, scale, zero, x)


# The rest are what ONNX Runtime's quantizer writes in its QOperator format.


@define("com.microsoft.QGemm")
def quantized_gemm(a: Symbol, *rest: Any, alpha: float = 1.0, transA: int = 0, transB: int = 0) -> Symbol:
    a_scale, a_zero, b, b_scale, b_zero, bias, scale, zero = filled(rest, 8)
    real = _real(a, a_scale, a_zero), _real(b, b_scale, b_zero, 1 - transB), _real_bias(bias, a_scale, b_scale, alpha)
    y = matrix.gemm(*real, alpha=alpha, transA=transA, transB=transB)
    return y if scale is None else _codes(y, scale, zero, a)


@define("com.microsoft.QLinearAdd")
def qlinear_add(a: Symbol, *rest: Any) -> Symbol:
    """Adds in the result's steps, so that a tie stays one: GELU's `erf + 1` adds 127.5 of them to every code."""
    a_scale, a_zero, b, b_scale, b_zero, scale, zero = filled(rest, 7)
    a_scale, b_scale, scale = _known(a_scale, b_scale, scale)
    # A finer step could overflow the terms.
    step = binary("maximum", scale, binary("maximum", a_scale, b_scale) * 2.0**-60)
    total = _real(a, a_scale / step, a_zero) + _real(b, b_scale / step, b_zero)
    return _codes(total, scale / step, zero, a)


@define("com.microsoft.QLinearMul")
def qlinear_mul(a: Symbol, *rest: Any) -> Symbol:
    a_scale, a_zero, b, b_scale, b_zero, scale, zero = filled(rest, 7)
    return _codes(_real(a, a_scale, a_zero) * _real(b, b_scale, b_zero), scale, zero, a)


def _around(function: Callable[[Symbol], Symbol], x: Symbol, parameters: tuple[Any, ...]) -> Symbol:
    x_scale, x_zero, scale, zero = filled(parameters, 4)
    return _codes(function(_real(x, x_scale, x_zero)), scale, zero, x)


@define("com.microsoft.QLinearSigmoid")
def qlinear_sigmoid(x: Symbol, *parameters: Symbol) -> Symbol:
    return _around(lambda real: unary("logistic", real), x, parameters)


@define("com.microsoft.QLinearLeakyRelu")
def qlinear_leaky_relu(x: Symbol, *parameters: Symbol, alpha: float = 0.01) -> Symbol:
    return _around(lambda real: elementwise.leaky_relu(real, alpha=alpha), x, parameters)


@define("com.microsoft.QLinearSoftmax")
def qlinear_softmax(x: Symbol, *parameters: Symbol, axis: int = -1, softmax_opset: int = 13) -> Symbol:
    return _around(lambda real: reduction.softmax(real, axis=axis, opset=softmax_opset), x, parameters)


@define("com.microsoft.QLinearGlobalAveragePool", channels_last=(0,))
def qlinear_global_average_pool(x: Symbol, *parameters: Symbol, channels_last: int = 0) -> Symbol:
    return _around(reduction.global_average_pool, x, parameters)


@define("com.microsoft.QLinearAveragePool", auto_pad=AUTO_PAD, channels_last=(0,))
def qlinear_average_pool(
    x: Symbol,
    *parameters: Symbol,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Symbol:
    options: dict[str, Any] = {"auto_pad": auto_pad, "ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    options |= {"kernel_shape": kernel_shape, "pads": pads, "strides": strides}
    return _around(lambda real: pooling.average_pool(real, **options), x, parameters)


@define("com.microsoft.QLinearConcat")
def qlinear_concat(scale: Symbol, zero: Symbol, *triples: Any, axis: int) -> Symbol:
    parts = [_real(*triples[start : start + 3]) for start in range(0, len(triples), 3)]
    return _codes(primitives.concat(parts, axis), scale, zero, triples[0])


@define("com.microsoft.QLinearWhere")
def qlinear_where(condition: Symbol, a: Symbol, *rest: Symbol) -> Symbol:
    a_scale, a_zero, b, b_scale, b_zero, scale, zero = rest
    return _codes(elementwise.select(condition, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero)), scale, zero, a)
