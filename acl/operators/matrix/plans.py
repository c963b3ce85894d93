"""The plan of the `gemm` kernel, which multiplies the windows of an image by a matrix."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from acl.core.tensor import Strides, TensorInfo
from acl.operators.matrix.output_stage import OutputStage, per_channel
from acl.operators.matrix.packing import Packing
from acl.operators.matrix.tiles import (
    Form,
    Repeat,
    ceil_div,
    image_strides,
    lay_out,
    offset_of,
    outer_axes,
    round_up,
    source,
)
from acl.operators.sliding import Slide
from acl.runtime.kernels import MicroKernel, Plan

# The strides of a `Repeat`. The last one counts the result's channels.
X, MATRIX, RESIDUAL, OUT, CHANNEL = range(5)
_STILL = Repeat(1, (0,) * 5)

_PASS_BYTES = 24 << 10  # Of weights that stay in the first cache.
_CHUNK_STEPS = 512
_CHUNK_COLUMNS = 128  # So many share a chunk of the inputs, since whole rows may not fit the second cache.
_BLOCK_BYTES = 384 << 10  # Of inputs that stay in the second cache.
_SLAB_BYTES = 6 << 10
_PLANAR_ROWS = 48  # Whole register tiles, and whole squares to transpose.
_MOST_PATCH_BYTES = 2 << 20
_FEWEST_BLOCK_ROWS = 60
_LINE_FORMS = (Form.COLUMNS, Form.UNPACKED_TRANSPOSED)


class Images(NamedTuple):
    """The (row, pixel, channel) strides of the operands."""

    x: Strides
    residual: Strides
    out: Strides


def output_parameters(stage: OutputStage, channels: int, images: Images) -> dict[str, Any]:
    """The `Output` of `matrix/product_output.pxd`."""
    size = stage.result.dtype.itemsize
    is_dense = channels == 1 or (images.out[2] == size and (not stage.residual or images.residual[2] == size))
    return {
        "stage": stage.parameters(channels),
        "strides": image_strides(images.out),
        "residual_strides": image_strides(images.residual),
        "is_dense": is_dense,
        "tiles_finish": is_dense and stage.is_simple and stage.result.dtype == np.float32,
    }


def gemm_kernels(label: str, applies: Any = lambda _: True) -> tuple[MicroKernel, ...]:
    """A row for each kind of input, for an operator whose first input is the one that is multiplied."""

    def row(kind: str, type_characters: str) -> MicroKernel:
        return MicroKernel(
            f"{kind}_{label}", lambda op: op.inputs[0].dtype.char in type_characters and applies(op), "gemm.multiply"
        )

    return row("fp32", "f"), row("fp16", "e"), row("int8", "Bb")


class Product(NamedTuple):
    """All that the kernel is told. `loose_strides` are (depth, column), for float32 weights that aren't packed."""

    x: TensorInfo
    packing: Packing
    stage: OutputStage
    repeats: Sequence[Repeat]
    vertical: Slide
    horizontal: Slide
    images: Images
    unfolds: bool = False
    loose_strides: Strides = ()

    @classmethod
    def of_rows(
        cls, x: TensorInfo, packing: Packing, stage: OutputStage, axes: Sequence[Repeat], last_strides: Strides
    ) -> Product:
        """For a window of one pixel. `axes` lead to the rows, and `last_strides` are x's, the residual's and out's."""
        axes = _merged(axes)
        shared = [index for index, axis in enumerate(axes) if not axis.strides[MATRIX]][-2:]
        down, across = [_STILL, _STILL, *(axes[index] for index in shared)][-2:]
        images = (
            (down.strides[operand], across.strides[operand], last)
            for operand, last in zip((X, RESIDUAL, OUT), last_strides, strict=True)
        )
        slides = (Slide(axis.extent, 1, 1, 1, 0, 0, axis.extent) for axis in (down, across))
        repeats = [axis for index, axis in enumerate(axes) if index not in shared]
        return cls(x, packing, stage, repeats, next(slides), next(slides), Images(*images))

    def with_loose_weights(self, strides: Strides) -> Product:
        return self._replace(loose_strides=strides)

    @property
    def rows(self) -> int:
        return self.vertical.outputs * self.horizontal.outputs

    @property
    def _item_bytes(self) -> int:
        """Of an input as the tiles read it, at most."""
        return 4 if self.packing.is_float else 1 if self.packing.tiles.has_dot_product else 2

    @property
    def _form(self) -> Form:
        form = self.packing.form
        if not self.loose_strides or form is Form.COLUMNS:
            return form
        return Form.UNPACKED if self.loose_strides[1] == 4 or self.packing.columns == 1 else Form.UNPACKED_TRANSPOSED

    def plan(self, kernel: MicroKernel) -> Plan:
        """Its operands are x, the matrix, the residual, the result and x's quantization."""
        packing, tiles, stage = self.packing, self.packing.tiles, self.stage
        channels, jobs = packing.columns * packing.groups, math.prod(axis.extent for axis in self.repeats)
        vertical, horizontal, patch_bytes = self._block()
        rows = vertical["block"] * horizontal["block"]
        nc, chunk = self._pass(rows)
        sums_stride = 4 * min(nc + tiles.lanes, round_up(packing.columns, tiles.lanes))
        output = output_parameters(stage, channels, self.images)
        slab_rows = (
            max(1, _SLAB_BYTES // sums_stride // tiles.rows) * tiles.rows if output["is_dense"] else _PLANAR_ROWS
        )
        depth = packing.packed["runs"] * packing.packed["run_length"]
        is_deep = depth > (4096 if packing.is_float else 33025)
        sums_bytes = sums_stride * (rows if chunk or is_deep else slab_rows + tiles.rows)
        starts, scratch_bytes = lay_out(
            initial=sums_stride,
            multipliers=sums_stride,
            sums=sums_bytes,
            totals=2 * sums_bytes * is_deep,
            patch=patch_bytes,
        )
        x = source(self.x, (self.vertical.extent, self.horizontal.extent, packing.channels), self.images.x)
        has_offsets = not packing.is_float and packing.offsets.any()
        column_unit = tiles.column_unit(packing.columns)
        parameters = {
            "outer": outer_axes(self.repeats, 5),
            "vertical": vertical,
            "horizontal": horizontal,
            "x": x | {"padding": offset_of(self.x)},
            "packed": self._packed(),
            "output": output,
            "form": self._form,
            "depth_stride": self.loose_strides[0] if self.loose_strides else 0,
            "is_deep": is_deep,
            "columns": packing.columns,
            "pixel_unit": tiles.rows,
            "column_unit": column_unit,
            "nc": nc,
            "kc": chunk if packing.packed["run_length"] else 0,
            "slab_rows": slab_rows,
            "sums_stride": sums_stride,
            "may_read_in_place": self._may_read_in_place(horizontal["is_unfolded"]),
            "is_rescaled": stage.result.dtype.kind == "f" and not (packing.is_float and stage.multipliers[0] == 1),
            "tiles_finish": output["is_dense"] and not has_offsets and self._tiles_can_finish(),
            "codes": _codes(stage),
            "weight_offsets": per_channel(packing.offsets, channels) if has_offsets else 0,
            **starts,
        }
        window = (
            jobs,
            self.vertical.outputs,
            ceil_div(self.horizontal.outputs, tiles.rows),
            ceil_div(packing.columns, column_unit),
        )
        depth = packing.packed["runs"] * packing.packed["run_length"]
        return kernel.plan(
            parameters,
            window=window,
            nanoseconds=jobs * (50 + tiles.nanoseconds(self.rows, depth, packing.columns)),
            split_dimension=self._split_dimension(window),
            scratch_bytes=scratch_bytes,
        )

    def _tiles_can_finish(self) -> bool:
        stage, dtype = self.stage, self.stage.result.dtype
        if self.packing.is_float:
            return stage.is_simple and stage.multipliers[0] == 1 and self._form not in _LINE_FORMS
        if dtype == np.int32:
            return not (stage.residual or stage.activation)
        return stage.is_simple if dtype == np.float32 else stage.is_bounded

    def _packed(self) -> dict[str, int]:
        if not self.loose_strides:
            return self.packing.packed
        panel_stride = self.loose_strides[1] * (1 if self._form in _LINE_FORMS else self.packing.tiles.lanes)
        return self.packing.packed | {"biases": 0, "panels": 0, "panel_stride": panel_stride}

    def _may_read_in_place(self, is_unfolded: bool) -> bool:
        (_, pixel, channel), size, packing = self.images.x, self.x.dtype.itemsize, self.packing
        has_dense_runs = (channel == size or packing.channels == 1) and (
            packing.width == 1 or (pixel == size * packing.channels and self.horizontal.dilation == 1)
        )
        has_whole_words = size * packing.packed["run_length"] % 4 == 0
        return has_dense_runs and has_whole_words and size != 2 and not (self.unfolds and is_unfolded)

    def _block(self) -> tuple[dict[str, Any], dict[str, Any], int]:
        """The kernel's two `Axis` structs, and the bytes of a block's patch."""
        tiles, down, across = self.packing.tiles, self.vertical, self.horizontal
        pixel_bytes = self.packing.channels * self._item_bytes
        fresh_bytes = pixel_bytes * min(down.stride, down.size) * min(across.stride, across.size)
        rows = min(max(_BLOCK_BYTES // max(fresh_bytes, 1), _FEWEST_BLOCK_ROWS), tiles.most_rows)
        while True:
            width = across.outputs if across.outputs <= rows else rows // tiles.rows * tiles.rows or rows
            vertical, height = _axis(down, min(down.outputs, max(rows // width, 1)), self.unfolds and down.size > 1)
            must_unfold = across.size > 1 and (self.unfolds or across.dilation > 1)
            horizontal, length = _axis(across, width, must_unfold)
            if rows == 1 or height * length * pixel_bytes <= _MOST_PATCH_BYTES:
                return vertical, horizontal, height * length * pixel_bytes
            rows //= 2

    def _pass(self, rows: int) -> tuple[int, int]:
        """The columns of a pass, and the steps of a chunk."""
        tiles, packed = self.packing.tiles, self.packing.packed
        widest = 4 * tiles.lanes
        if self._form in _LINE_FORMS:
            return widest, 0
        if self._form is Form.UNPACKED:
            # A few long rows at a time are streams that the hardware follows. More sums take longer to put aside.
            columns = max(_PASS_BYTES // (4 * rows) // widest, 1) * widest
            streams = 8 if rows <= 2 else 32
            return columns, streams if self.packing.columns > 4 * widest else _CHUNK_STEPS
        if rows <= 2:
            return 4 * widest, 0
        tile_bytes = packed["panel_stride"] * tiles.vectors
        steps = ceil_div(packed["runs"] * packed["run_length"] * self._item_bytes, 4)
        chunk = _CHUNK_STEPS if steps > 2 * _CHUNK_STEPS and rows > tiles.rows else 0
        if chunk:
            return _CHUNK_COLUMNS, chunk
        return min(max(_PASS_BYTES // tile_bytes, 1) * tiles.columns, 8 * widest), 0

    def _split_dimension(self, window: Sequence[int]) -> int:
        """Threads that divide the rows each read all the weights; those that divide the columns, all of x."""
        jobs, height, width, units = window
        pixels = 1 if height >= min(width, 16) else 2
        if jobs >= 8 or jobs >= max(height, width, units):
            return 0
        weights = self.packing.columns * self.packing.height * self.packing.width
        has_few_pixels = window[pixels] < min(units, 4)
        return 3 if has_few_pixels or (units > 1 and weights > 2 * self.rows) else pixels


def _codes(stage: OutputStage) -> dict[str, Any]:
    """The `Codes` of `_kernels/matrix/gemm_tile.h`."""
    flip = 128 * (stage.result.dtype == np.uint8)
    offset = stage.offset - flip
    low, high = (stage.low + offset, stage.high + offset) if stage.result.dtype.itemsize == 1 else (0, 0)
    return {
        "offset": offset % 2**16 * 0x00010001,
        "low": low % 256 * 0x01010101,
        "high": high % 256 * 0x01010101,
        "flip": flip * 0x01010101,
        "residual_flip": 128 - flip,
        "residual_offset": stage.residual_offset + 128 - flip,
        "residual_scale": stage.residual_scale,
    }


def _axis(slide: Slide, block: int, must_unfold: bool) -> tuple[dict[str, Any], int]:
    """The kernel's `Axis`, and how many pixels long a patch is. It is unfolded wherever that is shorter."""
    reach, taps = (block - 1) * slide.stride + slide.span, block * slide.size
    is_unfolded = must_unfold or taps < reach
    fields = {key: getattr(slide, key) for key in ("outputs", "size", "stride", "dilation", "before")}
    return fields | {"block": block, "is_unfolded": is_unfolded}, taps if is_unfolded else reach


def _merged(axes: Sequence[Repeat]) -> list[Repeat]:
    merged: list[Repeat] = []
    for axis in axes:
        if merged and merged[-1].strides == tuple(stride * axis.extent for stride in axis.strides):
            merged[-1] = Repeat(merged[-1].extent * axis.extent, axis.strides)
        elif axis.extent != 1:
            merged.append(axis)
    return merged
