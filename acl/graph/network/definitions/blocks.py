"""ONNX Runtime's operators on weights that are quantized in blocks."""

from __future__ import annotations

import numpy as np

from acl.core.errors import Error
from acl.core.sizes import ceil_div
from acl.graph.ir import decoding, primitives
from acl.graph.ir.shapes import Shape
from acl.graph.ir.symbols import FLOAT32, INT32, UINT8, Symbol, constant
from acl.graph.network.definitions import elementwise
from acl.graph.network.definitions.registry import define

_BITS = (2, 4, 8)

# What the 4-bit codes of bitsandbytes stand for, by `quant_type`: tiny floats, or quantiles of a normal distribution.
_FP4 = (0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4)
_NF4 = (
    *(-1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0.0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
)
_LEVELS = {0: (*_FP4, *(-level for level in _FP4)), 1: _NF4}


@define("com.microsoft.MatMulNBits", refused_inputs=(4,), accuracy_level=range(5), bits=_BITS, weight_prepacked=(0,))
def matmul_n_bits(
    x: Symbol,
    codes: Symbol,
    scales: Symbol,
    zero_points: Symbol | None = None,
    g_idx: None = None,
    bias: Symbol | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Symbol:
    """Level 4 lets the input be rounded to 8 bits. The others compute in float32."""
    if x.shape[-1:] != (K,) or block_size < 16 or block_size % 16:
        raise Error(f"{x} must end in {K} inputs, in blocks of a multiple of 16, not {block_size}")
    blocks = ceil_div(K, block_size)
    if zero_points:
        zero_points = zero_points.reshape((N, ceil_div(blocks * bits, 8) if zero_points.dtype == UINT8 else blocks))
    codes, scales = codes.reshape((N, blocks, block_size * bits // 8)), scales.reshape((N, blocks))
    y = decoding.narrow_dense(x, codes, scales, zero_points, bits, quantize_input=accuracy_level == 4)
    return y + bias if bias else y


def _from_levels(packed: np.ndarray, peaks: np.ndarray, quant_type: int, block: int, shape: Shape) -> np.ndarray:
    """A byte's high half comes first, and blocks run on from one row to the next."""
    levels, byte = np.array(_LEVELS[quant_type], FLOAT32), np.arange(256)
    real = np.stack([levels[byte >> 4], levels[byte & 15]], 1)[packed].ravel()
    count = shape[0] * shape[1]
    return (real[:count] * np.repeat(peaks.ravel(), min(block, count))[:count]).reshape(shape)


@define("com.microsoft.MatMulBnb4", quant_type=_LEVELS, training_mode=(0,), transB=(1,))
def matmul_bnb4(
    x: Symbol,
    codes: Symbol,
    peaks: Symbol,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    training_mode: int = 0,
    transB: int = 1,
) -> Symbol:
    """The levels are uneven, which no narrow kernel takes, so the weights become float32."""
    count = N * K
    if block_size < 1 or (codes.dtype, codes.size, peaks.size) != (
        UINT8,
        ceil_div(count, 2),
        ceil_div(count, block_size),
    ):
        raise Error(f"{codes} and {peaks} aren't {N} by {K} weights in blocks of {block_size}")
    weights = primitives.through_numpy(
        _from_levels, [codes, peaks], (N, K), FLOAT32, quant_type=quant_type, block=block_size, shape=(N, K)
    )
    return primitives.matmul(x, weights.swapaxes(0, 1))


def _unpacked(packed: Symbol, bits: int) -> Symbol:
    """A code in each element, along the last axis."""
    shifts = constant(np.arange(0, 8, bits), UINT8)
    shifted = elementwise.bit_shift(packed.reshape((*packed.shape, 1)), shifts, direction="RIGHT")
    codes = elementwise.modulo(shifted.astype(INT32), constant(2**bits, INT32))
    return codes.reshape((*packed.shape[:-1], packed.shape[-1] * 8 // bits))


@define("com.microsoft.GatherBlockQuantized", bits=_BITS)
def gather_block_quantized(
    data: Symbol,
    indices: Symbol,
    scales: Symbol,
    zero_points: Symbol | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    widened: int = 0,
) -> Symbol:
    """uint8 data is packed as MatMulNBits' is. `widened` data was int4 or uint4, and has a code in each byte."""
    gather_axis, quantize_axis = data.axis(gather_axis), data.axis(quantize_axis)
    if not widened and (gather_axis, quantize_axis) != (0, data.ndim - 1):
        raise Error(f"packed data is gathered along its first axis and quantized along its last, got {data}")
    length = data.shape[quantize_axis] * (1 if widened else 8 // bits)
    if block_size < 1 or scales.ndim != data.ndim or scales.shape[quantize_axis] != ceil_div(length, block_size):
        raise Error(f"the scales {scales} don't suit {data} in blocks of {block_size}")
    if not widened and data.ndim == 2 and block_size % 16 == length % block_size == 0:
        codes = data.reshape((*scales.shape, block_size * bits // 8))
        return decoding.gather_blocks(codes, indices, scales, zero_points, bits, length)

    def taken(values: Symbol) -> Symbol:
        return primitives.gather(values, indices, gather_axis)

    def taken_codes(values: Symbol) -> Symbol:
        return taken(values) if widened else _unpacked(taken(values), bits)

    def spread(values: Symbol) -> Symbol:
        axis = quantize_axis + (indices.ndim - 1 if quantize_axis > gather_axis else 0)
        return primitives.gather(values, primitives.arange(length) / block_size, axis)

    if quantize_axis == gather_axis:
        blocks = elementwise.modulo(indices, constant(length, indices.dtype)) / block_size
        scale = primitives.gather(scales, blocks, gather_axis)
        zero = zero_points and primitives.gather(zero_points, blocks, gather_axis)
    else:
        scale, zero = spread(taken(scales)), zero_points and spread(taken_codes(zero_points))
    zero = zero or constant(0 if widened else 2 ** (bits - 1))
    return (taken_codes(data).astype(FLOAT32) - zero.astype(FLOAT32)) * scale
