"""ONNX Runtime's fusions of dynamically quantized layers, each written as the operators that it replaced."""

from __future__ import annotations

from functools import partial
from typing import Any

from acl.core.errors import Error
from acl.graph.ir.primitives import integer_product
from acl.graph.ir.symbols import FLOAT32, Symbol
from acl.graph.network.definitions import recurrent
from acl.graph.network.definitions.fused import embed_layer_normalization
from acl.graph.network.definitions.fused_attention import attend_to_projection
from acl.graph.network.definitions.quantization import dequantize, dynamic_quantize
from acl.graph.network.definitions.registry import define


@define("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(
    a: Symbol,
    b: Symbol,
    a_scale: Symbol,
    b_scale: Symbol,
    a_zero: Symbol | None = None,
    b_zero: Symbol | None = None,
    bias: Symbol | None = None,
) -> Symbol:
    y = integer_product(a, b, a_zero, b_zero).astype(FLOAT32) * (a_scale * b_scale)
    return y + bias if bias else y


@define("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    a: Symbol, b: Symbol, b_scale: Symbol, b_zero: Symbol | None = None, bias: Symbol | None = None
) -> Symbol:
    codes, scale, zero = dynamic_quantize(a)
    return matmul_integer_to_float(codes, b, scale, b_scale, zero, b_zero, bias)


@define("com.microsoft.QAttention", do_rotary=(0,), past_present_share_buffer=(0,))
def quantized_attention(
    x: Symbol,
    weights: Symbol,
    bias: Symbol,
    x_scale: Symbol,
    weights_scale: Symbol,
    mask: Symbol | None = None,
    x_zero: Symbol | None = None,
    weights_zero: Symbol | None = None,
    past: Symbol | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
    outputs: int,
) -> tuple[Symbol, ...]:
    """Only the projection is quantized."""
    projected = matmul_integer_to_float(x, weights, x_scale, weights_scale, x_zero, weights_zero, bias)
    return attend_to_projection(
        projected, (), num_heads, mask, None, past, mask_filter_value, scale, unidirectional, outputs
    )


@define("com.microsoft.QEmbedLayerNormalization", max_outputs=2)
def quantized_embed_layer_normalization(
    tokens: Symbol, segments: Symbol | None, *rest: Symbol, epsilon: float = 1e-12
) -> tuple[Symbol, ...]:
    """The codes of three tables, gamma and beta come first, then the mask, their scales and their zero points."""
    if len(rest) != 16:
        raise Error(f"expected 18 inputs, got {len(rest) + 2}")
    token_table, position_table, segment_table, gamma, beta = (
        codes and dequantize(codes, scale, zero)
        for codes, scale, zero in zip(rest[:5], rest[6:11], rest[11:], strict=True)
    )
    return embed_layer_normalization(
        tokens, segments, token_table, position_table, segment_table, gamma, beta, rest[5], epsilon=epsilon
    )[:2]


@recurrent.define_layer("com.microsoft.DynamicQuantizeLSTM")
def dynamic_quantize_lstm(
    *inputs: Any,
    activations: list[str] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
) -> tuple[Symbol, ...]:
    """The inputs of all steps are quantized together, and the hidden state at each step."""
    x, weights, recurrence, *others, weights_scale, weights_zero, recurrence_scale, recurrence_zero = inputs

    def product(scales: Symbol, zeros: Symbol, index: int) -> recurrent.Product:
        scale, zero = (each.slice(0, index, index + 1).reshape(each.shape[1:]) for each in (scales, zeros))
        return partial(dynamic_quantize_matmul, b_scale=scale, b_zero=zero)

    products = [
        (product(weights_scale, weights_zero, index), product(recurrence_scale, recurrence_zero, index))
        for index in range(2 if direction == "bidirectional" else 1)
    ]
    options = {"activations": activations, "clip": clip, "direction": direction, "input_forget": input_forget}
    return recurrent.lstm_with(products)(x, weights.swapaxes(1, 2), recurrence.swapaxes(1, 2), *others, **options)
