"""Rows of block-quantized codes as files have them: their checks, making them, and reading some back."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.sizes import ceil_div
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator
from acl.runtime.kernels import MicroKernel, Plan

_BLOCK_UNIT = 16  # A block is whole vectors of floats on every tier.
_FLOATS = ("float32", "float16")
_CODES, _INDICES = range(2)


def code_bits(bits: int) -> int:
    if arguments.integer("bits", bits) not in (2, 4, 8):
        raise arguments.refusal("bits", bits, "2, 4 or 8")
    return int(bits)


def block_size_of(
    name: str, codes: TensorInfo, scales: TensorInfo | None, zero_points: TensorInfo | None, bits: int
) -> int:
    """Also checks that the three fit together."""
    if codes.dtype != np.uint8 or codes.ndim != 3 or codes.quantization:
        raise Error(f"{name} must be uint8 (rows, blocks, bytes), got {codes}")
    rows, blocks, size = codes.shape
    if size == 0 or size * 8 // bits % _BLOCK_UNIT:
        raise Error(f"a block must be a multiple of {_BLOCK_UNIT} codes, got {size} bytes of {bits}-bit ones")
    if scales is None or scales.dtype.name not in _FLOATS or scales.shape != (rows, blocks):
        raise Error(f"scales must be float32 or float16 {(rows, blocks)}, got {scales}")
    packed = TensorInfo((rows, ceil_div(blocks * bits, 8)), np.uint8)
    if zero_points not in (None, packed, *(TensorInfo((rows, blocks), dtype) for dtype in _FLOATS)):
        raise Error(f"zero_points must be {packed}, or float32 or float16 {(rows, blocks)}, got {zero_points}")
    return size * 8 // bits


class QuantizeBlocks(Operator):
    """Codes and scales for float32 weights, as `acl.quantize_blocks` describes them."""

    kernels = (MicroKernel("fp32_quantize_blocks", lambda _: True, "narrow_blocks.quantize"),)
    returns_array = True

    def __init__(self, weights: TensorInfo, *, bits: int = 4, block_size: int = 32) -> None:
        if weights.dtype != np.float32 or weights.ndim != 2:
            raise Error(f"weights must be float32 (out, in), got {weights}")
        self.bits, self.block_size = arguments.integer("bits", bits), arguments.integer("block_size", block_size, 1)
        if self.bits not in (4, 8):
            raise arguments.refusal("bits", bits, "4 or 8")
        if self.block_size % _BLOCK_UNIT:
            raise arguments.refusal("block_size", block_size, f"a multiple of {_BLOCK_UNIT}")
        shape = weights.shape[0], ceil_div(weights.shape[1], self.block_size)
        self.inputs = (weights,)
        self.outputs = TensorInfo((*shape, self.block_size * self.bits // 8), np.uint8), TensorInfo(shape, np.float32)

    def plan(self, strides: Sequence[Strides]) -> Plan:
        (rows, depth), blocks = self.inputs[0].shape, self.outputs[1].shape[1]
        sizes = {"rows": rows, "depth": depth, "blocks": blocks, "block_size": self.block_size, "bits": self.bits}
        return self.kernel.plan(
            sizes | {"index_bytes": 0, "scale_bytes": 4, "zero_point_bytes": 0},
            window=[rows],
            nanoseconds=rows * depth / 2,
            scratch_bytes=blocks * self.block_size + 128,
        )


class GatherBlocks(Operator):
    """The float32 values of some rows of codes, as `acl.gather_blocks` describes them."""

    kernels = (MicroKernel("fp32_gather_blocks", lambda _: True, "narrow_blocks.gather"),)

    def __init__(
        self,
        codes: TensorInfo,
        indices: TensorInfo,
        scales: TensorInfo,
        zero_points: TensorInfo | None = None,
        *,
        bits: int = 4,
        depth: int | None = None,
    ) -> None:
        self.bits = code_bits(bits)
        self.block_size = block_size_of("codes", codes, scales, zero_points, self.bits)
        if indices.dtype.name not in ("int32", "int64") or indices.quantization:
            raise Error(f"indices must be int32 or int64, got {indices}")
        if codes.shape[0] == 0 and indices.size:
            raise Error(f"codes must have a row to gather, got {codes}")
        whole = codes.shape[1] * self.block_size
        self.depth = whole if depth is None else arguments.integer("depth", depth, 0, whole)
        self.inputs = (codes, indices, scales, zero_points)
        self.outputs = (TensorInfo((*indices.shape, self.depth), np.float32),)

    def plan(self, strides: Sequence[Strides]) -> Plan:
        codes, indices, scales, zero_points = self.inputs
        parameters = {
            "rows": codes.shape[0],
            "depth": self.depth,
            "blocks": codes.shape[1],
            "block_size": self.block_size,
            "bits": self.bits,
            "index_bytes": indices.dtype.itemsize,
            "scale_bytes": scales.dtype.itemsize,
            "zero_point_bytes": zero_points.dtype.itemsize if zero_points else 0,
        }
        return self.kernel.plan(
            parameters,
            window=[indices.size],
            nanoseconds=indices.size * (50 + self.depth / 4),
            scratch_bytes=2 * (codes.shape[1] * self.block_size + 128),
        )

    @staticmethod
    def inspect(arrays: Sequence[np.ndarray]) -> None:
        """The kernel clamps what this refuses."""
        indices, rows = arrays[_INDICES], len(arrays[_CODES])
        for index in (indices.min(), indices.max()) if indices.size else ():
            if not -rows <= index < rows:
                raise Error(f"indices must be from {-rows} to {rows - 1}, got {index}")
