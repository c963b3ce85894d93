"""Products with 4-bit, 8-bit and 16-bit weights."""

from __future__ import annotations

from acl.functions._call import Result, TensorLike, call
from acl.functions._function import Function
from acl.operators.narrow import GatherBlocks, NarrowProduct, QuantizeBlocks

__all__ = ["NarrowMatMul", "gather_blocks", "narrow_matmul", "quantize_blocks"]


class NarrowMatMul(Function):
    """A product as `narrow_matmul` computes it, which packs its weights once."""

    _operator = NarrowProduct

    def configure(
        self,
        x: TensorLike,
        weights: TensorLike,
        out: TensorLike,
        *,
        scales: TensorLike = None,
        zero_points: TensorLike = None,
        bias: TensorLike = None,
        bits: int = 4,
        quantize_input: bool = False,
        storage: str | None = None,
    ) -> None:
        """`run` takes `x`, the bias if there is one, and `out`."""
        inputs = (x, weights, scales, zero_points, bias, None)
        self._bind(inputs, (out,), bits=bits, quantize_input=quantize_input, storage=storage)


def narrow_matmul(
    x: TensorLike,
    weights: TensorLike,
    scales: TensorLike = None,
    zero_points: TensorLike = None,
    bias: TensorLike = None,
    *,
    bits: int = 4,
    quantize_input: bool = False,
    storage: str | None = None,
    out: TensorLike = None,
) -> Result:
    """`x @ weights.T + bias` for float32 `x`. It packs the weights on every call; `NarrowMatMul` does so once.

    Float weights are (out, in): float16, or uint16 for the bits of bfloat16. Codes are uint8 (out, blocks, bytes), with
    2, 4 or 8 `bits` each, the first in a byte's lowest; a weight is `(code - zero point) * scale`. `scales` are
    (out, blocks). `zero_points` are floats of that shape, or codes packed into a row of bytes each; by default
    `2 ** (bits - 1)`.

    `quantize_input` lets each block of `x` be rounded to 8 bits, for exact and much faster integer sums. A `storage` of
    "float16" or "bfloat16" rounds float32 weights, or the scales, to that type.
    """
    inputs = (x, weights, scales, zero_points, bias, None)
    return call("narrow_matmul", NarrowProduct, inputs, out, bits=bits, quantize_input=quantize_input, storage=storage)


def quantize_blocks(weights: TensorLike, bits: int = 4, block_size: int = 32, *, out: TensorLike = None) -> Result:
    """`(codes, scales)` of 4 or 8 `bits` for float32 (out, in) weights, as `narrow_matmul` takes them.

    `block_size` is a multiple of 16. A block's weight of the largest magnitude gets code 0, and is kept exactly.
    """
    return call("quantize_blocks", QuantizeBlocks, (weights,), out, bits=bits, block_size=block_size)


def gather_blocks(
    codes: TensorLike,
    indices: TensorLike,
    scales: TensorLike,
    zero_points: TensorLike = None,
    *,
    bits: int = 4,
    depth: int | None = None,
    out: TensorLike = None,
) -> Result:
    """The float32 weights of the rows `indices`, for codes as `narrow_matmul` takes them: an embedding's lookup.

    Negative indices count from the end. `depth` is a row's length, where its last block is padded.
    """
    return call("gather_blocks", GatherBlocks, (codes, indices, scales, zero_points), out, bits=bits, depth=depth)
