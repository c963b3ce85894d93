"""Weights as the register tiles read them.

A packed matrix has a column per filter. It starts with its form, then for each column a bias, and for codes a sum and a
peak. Each row of the window is a *run* of weights. Floats are as their tile reads them, and codes are signed.
docs/architecture.md has a drawing.
"""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from acl.core.records import NamedTuple
from acl.core.sizes import ceil_div, choose, less, round_up
from acl.core.strides import StridedAxis, dense_strides
from acl.core.tensor import Strides, TensorInfo
from acl.operators.matrix.register_tile import Form, Precision, RegisterTile, register_tile, routines
from acl.operators.matrix.structs import outer_axes, patch_source, staggered
from acl.operators.packer import Packer
from acl.operators.sliding import ImageAxes
from acl.runtime.caches import CACHE_LINE
from acl.runtime.kernels import MicroKernel, Program, Slot, Table, lane_of, table

_SPLIT = MicroKernel("split_quads", lambda _: True, "gemm_packing.split_quads")
_SHORTEST_COLUMN = 24  # For three or four columns; more need to be longer.
_SHORTEST_OF_ONE, _SHORTEST_OF_TWO = 5, 8  # They would leave most of a panel idle.


class Layout(enum.Enum):
    """PANELS: a vector holds a step of each of some columns, and a panel is such vectors over the whole depth.

    COLUMNS: each column lies by itself. WINOGRAD_2, WINOGRAD_4: panels for each position of a transformed 3x3 filter.
    """

    PANELS = 0
    COLUMNS = 1
    WINOGRAD_2 = 2
    WINOGRAD_4 = 4

    @property
    def winograd_size(self) -> int:
        return self.value if self.value > 1 else 0


class PackedMatrix(NamedTuple):
    """The struct of that name in `matrix/gemm_tile.pxd`, which says what its fields are."""

    biases: int
    sums: int
    peaks: int
    panels: int
    panel_stride: int
    taps: int
    taps_stride: int
    runs: int
    run_stride: int
    run_length: int


def plain_layout(weights: TensorInfo, columns: int, run_length: int) -> Layout:
    """COLUMNS sum in another order than PANELS, so shapes and the tier decide, and never strides or threads."""
    if weights.dtype.kind != "f" or columns > max(register_tile().lanes // 2, 4):
        return Layout.PANELS
    quads = ceil_div(columns, 4)
    of_few = choose(less(columns, 2), _SHORTEST_OF_ONE, _SHORTEST_OF_TWO)
    shortest = choose(less(columns, 3), of_few, _SHORTEST_COLUMN * quads * quads)
    return Layout.COLUMNS if run_length >= shortest else Layout.PANELS


def _pair_order(pairs_are_apart: bool) -> list[int]:
    """Where the bytes of a block of four quads go, to become the pairs of two steps."""
    if pairs_are_apart:
        return [4 * column + step for step in range(4) for column in range(4)]
    return [4 * column + 2 * pair + step for pair in range(2) for column in range(4) for step in range(2)]


@functools.cache
def _pair_table(pairs_are_apart: bool) -> Table:
    return table(_pair_order(pairs_are_apart), np.uint8)


def _packer(name: str) -> MicroKernel:
    return MicroKernel(name, lambda packing: packing.tile.packer == name, f"gemm_packing.{name}")


class Packing(Packer):
    """`axes` reads the weights as (filters, height, width, channels).

    Each of the `groups` of filters makes a matrix, and so does each index of the first `batch_rank` axes.
    COLUMNS are float32 under any `precision`.
    """

    kernels = (_packer("pack_panels"), _packer("pack_half_panels"))

    def __init__(
        self,
        weights: TensorInfo,
        bias: TensorInfo | None = None,
        *,
        axes: ImageAxes,
        layout: Layout,
        groups: int = 1,
        batch_rank: int = 0,
        precision: Precision = Precision.FLOAT32,
    ) -> None:
        self.tile = register_tile(weights, Precision.FLOAT32 if layout is Layout.COLUMNS else precision)
        self.axes, self.layout, self.groups = axes, layout, groups
        self.batch, self.is_float = weights.shape[:batch_rank], weights.dtype.kind == "f"
        filters, self.height, self.width, self.channels = axes.extents(weights.shape)
        self.columns, self.depth = filters // groups, self.height * self.width * self.channels
        length = self.channels if layout.winograd_size else self.width * self.channels
        self._words = length if self.is_float else ceil_div(length, 4)
        self.matrix, self.matrix_bytes = self._lay_out(self.tile, self.columns, length)
        self.inputs, self._weights, self._bias = (weights, bias), weights, bias
        self.outputs = (TensorInfo(math.prod(self.batch) * groups * self.matrix_bytes, np.uint8),)
        self.key = (self.tile, axes, layout, groups, batch_rank)

    def _lay_out(self, tile: RegisterTile, columns: int, run_length: int) -> tuple[PackedMatrix, int]:
        """Where a matrix's parts lie, and its bytes."""
        vector, size = tile.float_bytes * tile.lanes, self.layout.winograd_size
        panels, runs = ceil_div(columns, tile.lanes), (size + 2) ** 2 if size else self.height
        array_bytes = round_up(4 * panels * tile.lanes, CACHE_LINE)
        only_for_codes = 0 if self.is_float else array_bytes
        biases = CACHE_LINE
        sums = biases + array_bytes
        peaks = sums + only_for_codes
        start = peaks + only_for_codes
        if size:
            panel_stride = staggered(vector * (run_length if self.is_float else ceil_div(run_length, 2)))
            run_stride = panels * panel_stride
            end = start + runs * run_stride
        elif self.layout is Layout.COLUMNS:
            # Copying a column may write a vector past its end.
            run_stride, panel_stride = 4 * run_length, round_up(4 * self.depth, CACHE_LINE) + CACHE_LINE
            end = start + columns * panel_stride
        else:
            run_stride, panel_stride = vector * self._words, staggered(runs * vector * self._words)
            end = start + panels * panel_stride
        taps, taps_stride = start, panel_stride
        if size and tile.form == Form.FLOATS:
            taps, taps_stride = end, vector * self.depth
            end += panels * taps_stride
        matrix = PackedMatrix(biases, sums, peaks, start, panel_stride, taps, taps_stride, runs, run_stride, run_length)
        return matrix, round_up(end, CACHE_LINE)

    @property
    def form(self) -> Form:
        """For codes, the form that is tried first."""
        return Form.COLUMNS if self.layout is Layout.COLUMNS else Form(self.tile.form)

    @property
    def batch_strides(self) -> Strides:
        """From one packed matrix to the next."""
        return dense_strides(self.batch, self.groups * self.matrix_bytes)

    def accepts(self, index: int, strides: Strides) -> bool:
        return True

    def plan(self, strides: Sequence[Strides]) -> Program:
        bias, lanes = self._bias, self.tile.lanes
        column_stride, *filter_strides = self.axes.strides(strides[0])
        bias_stride = strides[1][0] if bias else 0
        outer = [
            StridedAxis(extent, (stride, 0, packed))
            for extent, stride, packed in zip(self.batch, strides[0], self.batch_strides, strict=False)
        ]
        group_strides = (self.columns * column_stride, self.columns * bias_stride, self.matrix_bytes)
        line_bytes = round_up(4 * self._words, CACHE_LINE) + 3 * CACHE_LINE
        taps_bytes = 9 * 4 * lanes * self._words if self.layout.winograd_size and not self.is_float else 0
        parameters = {
            "lent": routines(),
            "outer": outer_axes([*outer, StridedAxis(self.groups, group_strides)], 3),
            "packed": self.matrix._asdict(),
            "filter": patch_source(self._weights, (self.height, self.width, self.channels), tuple(filter_strides)),
            "form": self.form,
            "winograd_size": self.layout.winograd_size,
            "columns": self.columns,
            "column_stride": column_stride,
            "words": self._words,
            "line_bytes": line_bytes,
            "taps_at": lanes * line_bytes,
            "bias_lane": lane_of(bias.dtype if bias else np.int32),
            "bias_stride": bias_stride,
            "pair_order": 0 if self.is_float else _pair_table(self.tile.pairs_are_apart),
        }
        window = (math.prod(self.batch) * self.groups, ceil_div(self.columns, lanes))
        nanoseconds = self.outputs[0].size / 8
        scratch_bytes = 0 if self.layout is Layout.COLUMNS else lanes * line_bytes + taps_bytes
        if self.tile.has_halves:
            floats, floats_bytes = self._lay_out(register_tile(), lanes, self.matrix.run_length)
            of_floats = parameters | {"form": Form.FLOATS, "packed": floats._asdict()}
            parameters = {"floats": of_floats, "floats_at": scratch_bytes, "packed": self.matrix._asdict()}
            scratch_bytes += floats_bytes
        plans = [self.kernel.plan(parameters, window=window, nanoseconds=nanoseconds, scratch_bytes=scratch_bytes)]
        if not (self.is_float or self.tile.has_dot_product or self.layout.winograd_size):
            plans.append(_SPLIT.plan(parameters, window=window, nanoseconds=nanoseconds / 2))
        return Program([(plan, [Slot(0), Slot(1) if bias else None, Slot(len(self.inputs))]) for plan in plans])

    @property
    def unpack(self) -> Callable[[np.ndarray], np.ndarray] | None:
        """Of Winograd's codes, only the transformed ones are kept, and halves have been rounded."""
        return None if self.tile.has_halves or (self.layout.winograd_size and not self.is_float) else self._unpack

    def _unpack(self, packed: np.ndarray) -> np.ndarray:
        weights = self._weights
        matrices = [self._columns_of(matrix) for matrix in packed.reshape(-1, self.matrix_bytes)]
        filters = np.reshape(matrices, (*self.batch, self.groups * self.columns, self.height, self.width, -1))
        filters = filters.view(np.uint8) ^ 128 if weights.dtype == np.uint8 else filters.astype(weights.dtype)
        present = [position for position in self.axes.positions if position is not None]
        filters = filters.reshape(*self.batch, *(weights.shape[position] for position in present))
        return np.moveaxis(filters, range(len(self.batch), weights.ndim), present)

    def _columns_of(self, matrix: np.ndarray) -> np.ndarray:
        """As (columns, runs, run length)."""
        lanes = 1 if self.layout is Layout.COLUMNS else self.tile.lanes
        count, stride, runs = ceil_div(self.columns, lanes), self.matrix.taps_stride, self.height
        length = self.width * self.channels
        words = length if self.is_float else ceil_div(length, 4)
        panels = matrix[self.matrix.taps :][: count * stride].reshape(count, stride)
        quads = panels[:, : runs * words * lanes * 4]
        if matrix[:4].view(np.int32)[0] == Form.S8_PAIRS:
            blocks = quads.reshape(-1, 2, lanes // 4, 8).swapaxes(1, 2).reshape(-1, 16)
            quads = blocks[:, np.argsort(_pair_order(self.tile.pairs_are_apart))]
        steps = quads.reshape(count, runs, words, lanes, 4)
        if self.form is Form.OCTETS:
            steps, zipped = steps.copy(), words - words % 2
            octets = steps[:, :, :zipped].reshape(count, runs, zipped // 2, lanes, 2, 4)
            steps[:, :, :zipped] = octets.swapaxes(3, 4).reshape(count, runs, zipped, lanes, 4)
        columns = np.moveaxis(steps, 3, 1).copy()
        columns = columns.reshape(count * lanes, runs, 4 * words).view(np.float32 if self.is_float else np.int8)
        return columns[: self.columns, :, :length]
