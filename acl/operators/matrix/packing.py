"""Weights as the register tiles read them.

A packed matrix has a column per filter. It starts with its form, then for each column a bias, and for codes a sum and a
peak. Each row of the window is a *run* of weights. Floats are float32, and codes are signed.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.matrix.tiles import (
    CACHE_LINE,
    Form,
    Repeat,
    ceil_div,
    offset_of,
    outer_axes,
    round_up,
    source,
    staggered,
    tiles,
)
from acl.operators.sliding import ImageAxes
from acl.runtime.kernels import MicroKernel, Program, Slot, lane_of

_SPLIT = MicroKernel("split_quads", lambda _: True, "gemm_packing.split_quads")
_SHORTEST_LINE = 24  # For up to four columns; more need longer ones.


class Layout(enum.Enum):
    """PANELS: a vector holds four bytes of each of some columns, and a panel is such vectors over the whole depth.

    COLUMNS: each column lies by itself. WINOGRAD_2, WINOGRAD_4: panels for each position of a transformed 3x3 filter.
    """

    PANELS = 0
    COLUMNS = 1
    WINOGRAD_2 = 2
    WINOGRAD_4 = 4

    @property
    def winograd_size(self) -> int:
        return self.value if self.value > 1 else 0


def plain_layout(weights: TensorInfo, columns: int, run_length: int) -> Layout:
    """Lines sum in another order than panels, so only shapes may decide."""
    is_narrow = columns <= max(tiles().lanes // 2, 4) and run_length >= _SHORTEST_LINE * ceil_div(columns, 4) ** 2
    return Layout.COLUMNS if is_narrow and weights.dtype.kind == "f" else Layout.PANELS


class Packing(Operator):
    """`axes` reads the weights as (filters, height, width, channels).

    Each of the `groups` of filters makes a matrix, and so does each index of the first `batch_rank` axes.
    """

    kernels = (MicroKernel("pack_panels", lambda _: True, "gemm_packing.pack_panels"),)

    def __init__(
        self,
        weights: TensorInfo,
        bias: TensorInfo | None = None,
        *,
        axes: ImageAxes,
        layout: Layout,
        groups: int = 1,
        batch_rank: int = 0,
    ) -> None:
        self.tiles, self.axes, self.layout, self.groups = tiles(), axes, layout, groups
        self.batch, self.is_float = weights.shape[:batch_rank], weights.dtype.kind == "f"
        filters, self.height, self.width, self.channels = axes.extents(weights.shape)
        self.columns = filters // groups
        self.packed, self.matrix_bytes = self._sizes()
        self.inputs, self._bias = (weights, bias), bias
        self.outputs = (TensorInfo(math.prod(self.batch) * groups * self.matrix_bytes, np.uint8),)
        self.key = (self.tiles.routines, axes, layout, groups, batch_rank)

    def _sizes(self) -> tuple[dict[str, int], int]:
        """The `Packed` of `matrix/gemm_tile.pxd`, and the bytes of a matrix."""
        vector, size = 4 * self.tiles.lanes, self.layout.winograd_size
        panels = ceil_div(self.columns, self.tiles.lanes)
        runs, length = ((size + 2) ** 2, self.channels) if size else (self.height, self.width * self.channels)
        self._words = length if self.is_float else ceil_div(length, 4)
        if size:
            panel_stride = staggered(vector * (length if self.is_float else ceil_div(length, 2)))
            run_stride, body = panels * panel_stride, runs * panels * panel_stride
        elif self.layout is Layout.COLUMNS:
            # Copying a line may write a vector past its end.
            run_stride, panel_stride = 4 * length, round_up(4 * runs * length, CACHE_LINE) + CACHE_LINE
            body = self.columns * panel_stride
        else:
            run_stride, panel_stride = vector * self._words, staggered(runs * vector * self._words)
            body = panels * panel_stride
        table = round_up(panels * vector, CACHE_LINE)
        extra = 0 if self.is_float else table
        start, taps, taps_stride = CACHE_LINE + table + 2 * extra, 0, 0
        if size and self.is_float:
            taps, taps_stride = start + body, 9 * vector * length
            body += panels * taps_stride
        elif self.is_float and self.layout is Layout.PANELS:
            taps, taps_stride = start, panel_stride
        packed = {
            "taps": taps,
            "taps_stride": taps_stride,
            "biases": CACHE_LINE,
            "sums": CACHE_LINE + table,
            "peaks": CACHE_LINE + table + extra,
            "panels": CACHE_LINE + table + 2 * extra,
            "panel_stride": panel_stride,
            "runs": runs,
            "run_stride": run_stride,
            "run_length": length,
        }
        return packed, round_up(packed["panels"] + body, CACHE_LINE)

    @property
    def form(self) -> Form:
        """For codes, the form that is tried first."""
        if self.is_float:
            return Form.COLUMNS if self.layout is Layout.COLUMNS else Form.FLOATS
        return Form.QUADS if self.tiles.has_quads else Form.S8_PAIRS

    @property
    def offsets(self) -> np.ndarray:
        """Those of the packed codes: one, or one for each filter."""
        weights = self.inputs[0]
        return np.atleast_1d(offset_of(weights) - 128 * (weights.dtype == np.uint8)).astype(np.int32)

    @property
    def batch_strides(self) -> Strides:
        """From one packed matrix to the next."""
        return tuple(step * self.groups * self.matrix_bytes for step in TensorInfo(self.batch, np.uint8).strides)

    @property
    def _pair_order(self) -> list[int]:
        """Where the bytes of a block of four quads go, to become the pairs of two steps."""
        if self.tiles.pairs_are_apart:
            return [4 * column + step for step in range(4) for column in range(4)]
        return [4 * column + 2 * pair + step for pair in range(2) for column in range(4) for step in range(2)]

    def accepts(self, index: int, strides: Strides) -> bool:
        return True

    def plan(self, strides: Sequence[Strides]) -> Program:
        weights, bias, lanes = self.inputs[0], self._bias, self.tiles.lanes
        column_stride, *filter_strides = self.axes.strides(strides[0])
        bias_stride = strides[1][0] if bias else 0
        repeats = [
            Repeat(extent, (stride, 0, packed))
            for extent, stride, packed in zip(self.batch, strides[0], self.batch_strides, strict=False)
        ]
        repeats.append(
            Repeat(self.groups, (self.columns * column_stride, self.columns * bias_stride, self.matrix_bytes))
        )
        line_bytes = round_up(4 * self._words, CACHE_LINE) + 3 * CACHE_LINE
        taps_bytes = 9 * 4 * lanes * self._words if self.layout.winograd_size else 0
        parameters: dict[str, Any] = {
            "routines": self.tiles.routines,
            "outer": outer_axes(repeats, 3),
            "packed": self.packed,
            "filter": source(weights, (self.height, self.width, self.channels), tuple(filter_strides)),
            "form": self.form,
            "winograd_size": self.layout.winograd_size,
            "columns": self.columns,
            "column_stride": column_stride,
            "words": self._words,
            "line_bytes": line_bytes,
            "taps_at": lanes * line_bytes,
            "bias_lane": lane_of(bias.dtype if bias else np.int32),
            "bias_stride": bias_stride,
            "pair_order": self._pair_order,
        }
        window = (math.prod(self.batch) * self.groups, ceil_div(self.columns, lanes))
        nanoseconds = self.outputs[0].size / 8
        scratch_bytes = 0 if self.layout is Layout.COLUMNS else lanes * line_bytes + taps_bytes
        plans = [self.kernel.plan(parameters, window=window, nanoseconds=nanoseconds, scratch_bytes=scratch_bytes)]
        if not (self.is_float or self.tiles.has_dot_product or self.layout.winograd_size):
            plans.append(_SPLIT.plan(parameters, window=window, nanoseconds=nanoseconds / 2))
        return Program([(plan, [Slot(0), Slot(1) if bias else None, Slot(len(self.inputs))]) for plan in plans])

    @property
    def unpack(self) -> Any:
        """A function from the packed array back to the weights, or None where packing has transformed them."""
        return None if self.layout.winograd_size else self._unpack

    def _unpack(self, packed: np.ndarray) -> np.ndarray:
        weights = self.inputs[0]
        matrices = [self._columns_of(matrix) for matrix in packed.reshape(-1, self.matrix_bytes)]
        filters = np.reshape(matrices, (*self.batch, self.groups * self.columns, self.height, self.width, -1))
        filters = filters.view(np.uint8) ^ 128 if weights.dtype == np.uint8 else filters.astype(weights.dtype)
        present = [position for position in self.axes.positions if position is not None]
        filters = filters.reshape(*self.batch, *(weights.shape[position] for position in present))
        return np.moveaxis(filters, range(len(self.batch), weights.ndim), present)

    def _columns_of(self, matrix: np.ndarray) -> np.ndarray:
        """As (columns, runs, run length)."""
        lanes = 1 if self.layout is Layout.COLUMNS else self.tiles.lanes
        count, stride, runs = ceil_div(self.columns, lanes), self.packed["panel_stride"], self.height
        panels = matrix[self.packed["panels"] :][: count * stride].reshape(count, stride)
        quads = panels[:, : runs * self._words * lanes * 4]
        if matrix[:4].view(np.int32)[0] == Form.S8_PAIRS:
            blocks = quads.reshape(-1, 2, lanes // 4, 8).swapaxes(1, 2).reshape(-1, 16)
            quads = blocks[:, np.argsort(self._pair_order)]
        lines = np.moveaxis(quads.reshape(count, runs, self._words, lanes, 4), 3, 1).copy()
        lines = lines.reshape(count * lanes, runs, 4 * self._words).view(np.float32 if self.is_float else np.int8)
        return lines[: self.columns, :, : self.packed["run_length"]]
