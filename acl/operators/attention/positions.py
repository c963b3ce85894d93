"""What depends on a token's position: the rotation of its queries and keys, and its row in a cache."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.tensor import Strides, TensorInfo
from acl.operators.attention.operands import (
    FLOAT32,
    INTEGERS,
    axes_table,
    broadcasts,
    require_broadcast,
    require_type,
    stretched,
)
from acl.operators.base import Operator
from acl.runtime.kernels import MicroKernel, Plan

_X, _COSINES, _SINES, _POSITIONS, _ROTATED = range(5)
_ROWS, _OFFSETS, _CACHE = range(3)


class Rotary(Operator):
    """Rotary position embedding, as `acl.rotary_embedding` describes it.

    `full_tables` have a column for each element, not each pair: the result is `x * cos + rotate_half(x) * sin`.
    """

    kernels = (MicroKernel("fp32_rotary", lambda _: True, "positions.rotary"),)
    in_place = True

    def __init__(
        self,
        x: TensorInfo,
        cos: TensorInfo,
        sin: TensorInfo,
        positions: TensorInfo | None = None,
        *,
        interleaved: bool = False,
        full_tables: bool = False,
    ) -> None:
        self.interleaved = arguments.flag("interleaved", interleaved)
        self.full_tables = arguments.flag("full_tables", full_tables)
        for name, info in (("x", x), ("cos", cos), ("sin", sin)):
            require_type(name, info, FLOAT32)
            if not info.ndim:
                raise Error(f"{name} must have an axis, got {info}")
        if cos.shape != sin.shape:
            raise Error(f"cos and sin must have the same shape, got {cos} and {sin}")
        self.pairs = cos.shape[-1] // 2 if full_tables else cos.shape[-1]
        if 2 * self.pairs > x.shape[-1] or (full_tables and cos.shape[-1] % 2):
            raise Error(f"cos and sin must be for whole pairs within the last axis of x, got {cos} for an x of {x}")
        require_broadcast("positions", positions, INTEGERS, x.shape[:-1])
        if positions and (cos.ndim != 2 or cos.shape[0] == 0):
            raise Error(f"cos and sin must have a row for each position, got {cos}")
        if not positions and not broadcasts(cos.shape[:-1], x.shape[:-1]):
            raise Error(f"without positions, the rows of cos and sin must broadcast to {x.shape[:-1]}, got {cos}")
        self.inputs, self.outputs = (x, cos, sin, positions), (x,)
        if positions:
            self.inspect = _require_positions_in_table

    def accepts(self, index: int, strides: Strides) -> bool:
        return index == _POSITIONS or strides[-1] == 4

    def plan(self, strides: Sequence[Strides]) -> Plan:
        x, cos, _, positions = self.inputs
        layouts = [stretched(info, strides[index], x.ndim) for index, info in enumerate(self.operands)]
        if positions:
            layouts[_COSINES] = layouts[_SINES] = (0,) * x.ndim
            layouts[_POSITIONS] = stretched(positions, strides[_POSITIONS], x.ndim - 1)
        parameters = {
            "axes": axes_table(x.shape[:-1], layouts),
            "depth": x.shape[-1],
            "pairs": self.pairs,
            "table_rows": cos.shape[0],
            "cosine_pitch": strides[_COSINES][0],
            "sine_pitch": strides[_SINES][0],
            "position_bytes": positions.dtype.itemsize if positions else 0,
            "is_interleaved": self.interleaved,
            "has_full_tables": self.full_tables,
        }
        rows = math.prod(x.shape[:-1])
        return self.kernel.plan(parameters, window=[rows], nanoseconds=rows * (15 + x.shape[-1] / 8))


def _require_positions_in_table(arrays: Sequence[np.ndarray]) -> None:
    """The kernel clamps what this refuses."""
    positions, rows = arrays[_POSITIONS], len(arrays[_COSINES])
    for position in (positions.min(), positions.max()) if positions.size else ():
        if not 0 <= position < rows:
            raise Error(f"positions must be from 0 to {rows - 1}, the rows of the rotary table, got {position}")


class WriteRows(Operator):
    """Puts `rows` (..., count, width) into a cache (..., capacity, width), from row `offsets` on.

    The cache is the output. Its other rows stay as they are before row `kept`, and are zeros from there on. Rows that
    would fall outside it are dropped.
    """

    kernels = (MicroKernel("write_rows", lambda _: True, "positions.write_rows"),)

    def __init__(self, rows: TensorInfo, offsets: TensorInfo, *, kept: int, capacity: int) -> None:
        if rows.ndim < 2:
            raise Error(f"rows must be (..., count, width), got {rows}")
        require_broadcast("offsets", offsets, INTEGERS, rows.shape[:-2])
        shape = (*rows.shape[:-2], arguments.integer("capacity", capacity), rows.shape[-1])
        self.kept = arguments.integer("kept", kept)
        self.inputs, self.outputs = (rows, offsets), (TensorInfo(shape, rows.dtype, rows.quantization),)

    def accepts(self, index: int, strides: Strides) -> bool:
        return index == _OFFSETS or strides[-1] == self.inputs[_ROWS].dtype.itemsize

    def plan(self, strides: Sequence[Strides]) -> Plan:
        rows, offsets = self.inputs
        *leading, count, width = rows.shape
        layouts = strides[_ROWS], stretched(offsets, strides[_OFFSETS], len(leading)), strides[_CACHE]
        parameters = {
            "axes": axes_table(tuple(leading), layouts),
            "rows": count,
            "kept": self.kept,
            "capacity": self.outputs[0].shape[-2],
            "row_bytes": width * rows.dtype.itemsize,
            "row_pitch": strides[_ROWS][-2],
            "cache_pitch": strides[_CACHE][-2],
            "offset_bytes": offsets.dtype.itemsize,
        }
        return self.kernel.plan(parameters, window=[math.prod(leading)], nanoseconds=rows.nbytes / 16)
