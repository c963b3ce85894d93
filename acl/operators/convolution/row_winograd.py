"""Winograd's method along the rows alone: 1-D, 5x5 and strided filters take 40 to 75% of their products.

`_kernels/convolution/row_winograd.pyx` explains cells and chunks. For codes it is exact. The choice depends on shapes,
types and the tier, and never on strides or threads.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from acl.core.records import NamedTuple
from acl.core.sizes import ceil_div, choose, less, maximum, minimum, round_up
from acl.core.tensor import Strides, TensorInfo
from acl.operators.convolution.base import BIAS, WEIGHTS, ConvolutionBase, X
from acl.operators.convolution.operands import Operands, as_program, looks_ahead
from acl.operators.matrix.packing import Layout, Packing
from acl.operators.matrix.register_tile import register_tile, routines
from acl.operators.matrix.structs import Struct, lay_out, patch_source, product_output, staggered
from acl.runtime.caches import CACHE_LINE, caches
from acl.runtime.kernels import MicroKernel, Program, Slot

_TRANSFORM = MicroKernel("row_winograd_weights", lambda _: True, "row_winograd.transform_weights")
_POSITIONS = 8
_CHUNK_CELLS = 4
_MOST_STEPS = 768  # In a position. Floats then stay accurate, and int32 holds eight times the sums of codes.
_MOST_WEIGHT_BYTES = 2 << 20  # They are kept beside the plain ones, so larger layers would cost a model too much.
_BLOCK_TILES = 48
_TILES_ACROSS = 6
_STARTING_STEPS = 6  # Starting and storing a register tile takes as long as so many steps.
_LEAST_GAIN = 1.2
_FEWEST_TILES = 18
_TRANSFORM_CYCLES = 50  # For 16 channels of a tile, in or out.


class Cells(NamedTuple):
    """A filter's row, in cells of `length` elements."""

    size: int  # A tile's outputs.
    chunks: int
    length: int
    last_length: int  # What the last position meets of the last cell.

    @classmethod
    def of(cls, op: ConvolutionBase) -> Cells:
        across = op.horizontal
        count = ceil_div(across.size, across.stride)
        size, chunks = max(_POSITIONS + 1 - count, _CHUNK_CELLS), ceil_div(count - 1, _CHUNK_CELLS)
        reached = (chunks - 1) * size + _POSITIONS - size
        last_pixels = max(across.size - reached * across.stride, 0)
        return cls(size, chunks, across.stride * op.channels, last_pixels * op.channels)


def applies(op: ConvolutionBase) -> bool:
    down, across, is_float = op.vertical, op.horizontal, op.inputs[X].dtype.kind == "f"
    if op.info.groups > 1 or across.size <= across.stride or (across.stride > 1 and across.dilation > 1):
        return False
    if down.size < down.stride or (down.size > 1 and down.dilation > 1):
        return False
    if not is_float and (register_tile(op.inputs[X]).has_dot_product or not op.has_winograd_types):
        return False
    cells = Cells.of(op)
    return 0 < cells.chunks * down.size * cells.length <= _MOST_STEPS * (1 if is_float else 2)


def pays(op: ConvolutionBase) -> bool:
    """The filter decides, on all but small images. So a model whose sizes vary seldom packs its weights again."""
    if not applies(op) or op.filters < register_tile().lanes:
        return False
    cells, down, across = Cells.of(op), op.vertical, op.horizontal
    vectors, per_step = ceil_div(op.filters, 16), 1 if op.inputs[X].dtype.kind == "f" else 2
    steps = down.size * ((_POSITIONS - 1) * cells.chunks * cells.length + cells.last_length) / per_step
    transforms = down.stride * ceil_div(cells.length, 16 * per_step) + vectors
    tile_cycles = (steps + _POSITIONS * _STARTING_STEPS) * vectors + transforms * _TRANSFORM_CYCLES
    gain = cells.size * op.depth / per_step * vectors / tile_cycles
    if 64 * steps * vectors > _MOST_WEIGHT_BYTES or gain < _LEAST_GAIN:
        return False
    shortest = math.ceil((cells.size - 1) / (gain - 1))  # The row that still gains if its last tile is nearly wasted.
    pixels = op.batch * down.outputs * across.outputs
    return minimum(across.outputs - shortest * across.dilation, pixels - _FEWEST_TILES * cells.size) >= 0


class RowPacking(Packing):
    """The plain matrix, which serves tiles that are computed directly, and then the transformed one."""

    def __init__(self, op: ConvolutionBase) -> None:
        super().__init__(op.inputs[WEIGHTS], op.inputs[BIAS], axes=op.weight_axes, layout=Layout.PANELS)
        self.cells = cells = Cells.of(op)
        per_step = 1 if self.is_float else 2
        self.steps = ceil_div(self.height * cells.length, per_step)
        self.last_steps = ceil_div(self.height * cells.last_length, per_step)
        steps = (_POSITIONS - 1) * cells.chunks * self.steps + self.last_steps
        self.panel_stride, self.panels = staggered(4 * self.tile.lanes * steps), ceil_div(self.columns, self.tile.lanes)
        self.outputs = (TensorInfo(self.matrix_bytes + self.panels * self.panel_stride, np.uint8),)
        self.key = (self.key, cells)

    def parameters(self) -> Struct:
        """The kernel's `RowFilter`."""
        return {
            "plain": self.matrix._asdict(),
            "start": self.matrix_bytes,
            "panel_stride": self.panel_stride,
            "columns": self.columns,
            "size": self.cells.size,
            "chunks": self.cells.chunks,
            "cell": self.cells.length,
            "last_cell": self.cells.last_length,
            "steps": self.steps,
            "last_steps": self.last_steps,
        }

    def plan(self, strides: Sequence[Strides]) -> Program:
        transform = _TRANSFORM.plan(self.parameters(), window=(self.panels,), nanoseconds=self.outputs[0].size / 4)
        operands = [Slot(0), Slot(1) if self.inputs[1] else None, Slot(2)]
        return Program([(super().plan(strides), operands), (transform, [Slot(2)])])

    @property
    def unpack(self) -> Callable[[np.ndarray], np.ndarray]:
        return lambda packed: self._unpack(packed[: self.matrix_bytes])


def plan(op: ConvolutionBase, strides: Sequence[Strides]) -> Program:
    packing, batch, _, images = Operands.of(op, strides)
    assert isinstance(packing, RowPacking)
    tile, cells, down, across = packing.tile, packing.cells, op.vertical, op.horizontal
    cell_bytes, nc = cells.length * (4 if packing.is_float else 2), 4 * tile.lanes
    tiles_across = ceil_div(across.outputs, across.dilation * cells.size)
    rows, tiles = _block(op, tiles_across, _POSITIONS * cell_bytes)
    input_rows = (rows - 1) * down.stride + down.size
    input_tile = staggered(round_up(input_rows * cell_bytes, CACHE_LINE) + CACHE_LINE)
    input_position, sums_tile = staggered((tiles + cells.chunks - 1) * input_tile), staggered(_POSITIONS * 4 * nc)
    tile_cells = _POSITIONS + (cells.chunks - 1) * cells.size
    line_cells = (tiles - 1) * cells.size + tile_cells + 4  # Energies are measured four cells at a time.
    energy_line = round_up(line_cells, 16) + 16
    starts, scratch_bytes = lay_out(
        zeros=4 * nc,
        biases=4 * nc,
        inputs=_POSITIONS * input_position,
        sums=rows * tiles * sums_tile,
        lines=maximum(maximum(line_cells, down.size * tile_cells) * cell_bytes, 3 * 4 * energy_line),
        slab=tiles * cells.size * 4 * nc,
        energies=input_rows * 4 * energy_line,
    )
    column_unit = tile.column_unit(packing.columns)
    parameters = {
        "lent": routines(),
        "x": patch_source(
            op.inputs[X], (down.extent, across.extent, op.channels), images.x, 4 if packing.is_float else 2
        ),
        "filter": packing.parameters(),
        "output": product_output(op.stage, op.filters, images),
        "image_strides": list(batch.strides[:4]),
        "width": across.outputs,
        "top": down.before,
        "left": across.before,
        "row_stride": down.stride,
        "stride": across.stride,
        "dilation": across.dilation,
        "block_rows": rows,
        "block_tiles": tiles,
        "column_unit": column_unit,
        "nc": nc,
        "looks_ahead": packing.is_float and across.dilation == 1 and looks_ahead(op, images),
        "weights_stay_cached": less(packing.panels * packing.panel_stride, caches().l2 // 2),
        "input_tile": input_tile,
        "input_position": input_position,
        "sums_tile": sums_tile,
        "energy_line": energy_line,
        **starts,
    }
    window = (op.batch * across.dilation, down.outputs, tiles_across, ceil_div(packing.columns, column_unit))
    count = window[0] * down.outputs * tiles_across
    # Threads that divide the tiles each read all the weights; those that divide the columns each transform all of x.
    by_tiles = choose(less(window[0], 8), choose(less(down.outputs, minimum(tiles_across, 8)), 2, 1), 0)
    plan = op.kernel.plan(
        parameters,
        window=window,
        nanoseconds=_POSITIONS * tile.nanoseconds(count, cells.chunks * packing.steps, packing.columns),
        split_dimension=choose(less(count, 2 * _BLOCK_TILES) * less(1, window[3]), 3, by_tiles),
        scratch_bytes=scratch_bytes,
    )
    return as_program(op, plan)


def _block(op: ConvolutionBase, tiles_across: int, tile_row_bytes: int) -> tuple[int, int]:
    """Its rows, and its tiles in each. It is tall, since the blocks above and below transform some of its rows too."""
    down = op.vertical
    count = minimum(maximum(caches().l2 // 2 // (down.stride * tile_row_bytes), 4 * _TILES_ACROSS), _BLOCK_TILES)
    tiles = minimum(tiles_across, maximum(_TILES_ACROSS, count // down.outputs), register_tile().max_mc // _POSITIONS)
    return minimum(down.outputs, count // tiles), tiles
