"""The plan of the `gemm` kernel, which multiplies the windows of an image by a matrix."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from acl.core.records import NamedTuple
from acl.core.sizes import ceil_div, choose, equal, less, maximum, minimum, round_up
from acl.core.strides import StridedAxis, merged_axes
from acl.core.tensor import Strides, TensorInfo
from acl.operators.matrix.multipliers import per_channel
from acl.operators.matrix.output_stage import OutputStage
from acl.operators.matrix.packing import Layout, PackedMatrix, Packing
from acl.operators.matrix.register_tile import Form
from acl.operators.matrix.structs import (
    Images,
    Struct,
    is_symmetric,
    lay_out,
    offset_of,
    outer_axes,
    patch_source,
    product_output,
    signed_offset_of,
)
from acl.operators.sliding import Slide
from acl.runtime.caches import caches
from acl.runtime.kernels import MicroKernel, Plan, Program

# The strides of an outer axis. The last one counts the result's channels.
X, MATRIX, RESIDUAL, OUT, CHANNEL = range(5)
_NO_AXIS = StridedAxis(1, (0,) * 5)

# Deeper products are summed in blocks: see `_kernels/matrix/wide_sums.pxd`.
DEEPEST_FLOATS = 4096
_DEEPEST_CODES = (2**31 - 1) // (255 * 255)

_KC = 512
_NC_UNDER_KC = 128  # So many columns share each KC steps of the inputs, whose whole rows may not fit the second cache.
# Where each pass packs its own weights or transposes its own inputs. A KC of 128 would crowd the cache's sets.
_NC_IN_PASSES, _KC_IN_PASSES = 256, 120
_DEEPEST_TRANSPOSED = 2048
_SLAB_BYTES = 6 << 10
_PLANAR_SLAB_ROWS = 48  # Whole register tiles, and whole squares to transpose.
_SMALL_QUADS_SLAB_ROWS = 48  # `_kernels/matrix/gemm_small_quads.h` looks at the weights once for each slab.
_MOST_PATCH_BYTES = 2 << 20
_MIN_MC = 60
_SHALLOW_DEPTH = 32  # Of codes, as in `_kernels/matrix/gemm_held.h`. Setting up a block then counts.
FEW_ROWS = 32  # Too few to repay packing.
_MOST_ROWS_IN_PASSES = 192  # For more, reading `x` a part of its depth at a time costs what packing in passes saves.
_SMALL_BYTES = 16 << 10  # A matrix that stays in the first cache as it is.
_COLUMN_FORMS = (Form.COLUMNS, Form.COLUMNS_BY_TRANSPOSED, Form.COLUMN_PER_ROW, Form.UNPACKED_TRANSPOSED)


def gemm_kernels(
    label: str,
    planner: Callable[[Any, Sequence[Strides]], Program] | None = None,
    applies: Callable[[Any], bool] = lambda _: True,
) -> tuple[MicroKernel, ...]:
    """A row for each kind of input, for an operator whose first input is the one that is multiplied."""

    def row(kind: str, type_characters: str) -> MicroKernel:
        def is_selected(op: Any) -> bool:
            return op.inputs[0].dtype.char in type_characters and applies(op)

        return MicroKernel(f"{kind}_{label}", is_selected, "gemm.multiply", planner)

    return row("fp32", "f"), row("fp16", "e"), row("int8", "Bb")


class Product(NamedTuple):
    """All that the kernel is told. `unpacked_strides` are (depth, column), for float32 weights read where they lie."""

    x: TensorInfo
    packing: Packing
    stage: OutputStage
    outer: Sequence[StridedAxis]
    vertical: Slide
    horizontal: Slide
    images: Images
    unfolds: bool = False
    unpacked_strides: Strides = ()
    has_column_per_row: bool = False
    has_weight_scales: bool = False
    packs_in_passes: bool = False

    @classmethod
    def of_rows(
        cls, x: TensorInfo, packing: Packing, stage: OutputStage, axes: Sequence[StridedAxis], last_strides: Strides
    ) -> Product:
        """For a window of one pixel. `axes` lead to the rows, and `last_strides` are x's, the residual's and out's.

        The two innermost axes that keep the same matrix become the image's.
        """
        axes = merged_axes(axes)
        shared = [index for index, axis in enumerate(axes) if not axis.strides[MATRIX]][-2:]
        down, across = [_NO_AXIS, _NO_AXIS, *(axes[index] for index in shared)][-2:]
        images = (
            (down.strides[operand], across.strides[operand], last)
            for operand, last in zip((X, RESIDUAL, OUT), last_strides, strict=True)
        )
        outer = [axis for index, axis in enumerate(axes) if index not in shared]
        return cls(x, packing, stage, outer, pointwise(down.extent), pointwise(across.extent), Images(*images))

    def without_packing(self, depth_stride: int, column_stride: int) -> Product | None:
        """The product of weights at these strides, if packing them beforehand wouldn't pay. Its bits are the same."""
        packing = self.packing
        if packing.tile.has_halves or any(info and info.dtype != np.float32 for info in packing.inputs):
            return None
        if packing.layout is Layout.COLUMNS:
            if depth_stride == 4 and self.outer and packing.columns == 1 and self.rows == 1:
                return self._as_dot_products()
            is_quicker = depth_stride == 4
        elif depth_stride == 4 and self.rows <= packing.tile.transposed_mr:
            is_quicker = True
        elif column_stride == 4 or packing.columns == 1:
            is_small = 4 * packing.depth * packing.columns <= _SMALL_BYTES and not _is_crowded(depth_stride)
            if not is_small and self._suits_passes(depth_stride):
                return self._replace(unpacked_strides=(depth_stride, column_stride), packs_in_passes=True)
            is_quicker = is_small or self.rows <= FEW_ROWS
        else:
            is_quicker = False
        return self._replace(unpacked_strides=(depth_stride, column_stride)) if is_quicker else None

    def _suits_passes(self, depth_stride: int) -> bool:
        """Whether each pass should pack its own weights: several tiles share them, and `x` is quick to read again."""
        if self.rows <= self.packing.tile.mr:
            return False
        if self._transposes_in_passes:
            return True
        if self.rows > _MOST_ROWS_IN_PASSES or self.packing.columns <= 2 * self.rows:
            return False
        return self.rows > FEW_ROWS // 2 or _is_crowded(depth_stride)

    def _as_dot_products(self) -> Product:
        """A batch of one row by one column. Its innermost axis becomes the rows, each with a column of its own."""
        *outer, (count, strides) = self.outer
        lasts = (image[2] for image in self.images)
        images = Images(*((0, strides[index], last) for index, last in zip((X, RESIDUAL, OUT), lasts, strict=True)))
        rows = self._replace(outer=outer, horizontal=pointwise(count), images=images)
        return rows._replace(unpacked_strides=(4, strides[MATRIX]), has_column_per_row=True)

    @property
    def rows(self) -> int:
        return self.vertical.outputs * self.horizontal.outputs

    @property
    def _item_bytes(self) -> int:
        """Of an input as the tiles read it, at most."""
        if self.packing.is_float:
            return self.packing.tile.float_bytes
        return 1 if self.packing.tile.has_dot_product else 2

    @property
    def _x_is_transposed(self) -> bool:
        """Whether it is one float32 matrix whose rows lie side by side."""
        if self.x.dtype != np.float32 or self.images.x[1] != 4 or self.images.x[2] == 4:
            return False
        return self.vertical == pointwise(1) and self.horizontal == pointwise(self.horizontal.extent)

    @property
    def _transposes_in_passes(self) -> bool:
        """Whether `x` is transposed a part of its depth at a time. Each pass does that anew, so few passes suit it."""
        packing = self.packing
        if packing.form is not Form.FLOATS or not self._x_is_transposed or self.rows <= packing.tile.transposed_mr:
            return False
        return packing.depth > choose(less(_NC_IN_PASSES, packing.columns), _DEEPEST_TRANSPOSED, _KC_IN_PASSES)

    @property
    def _taps_are_runs(self) -> bool:
        """For a dilated window of one row. A tap's channels must be whole steps and whole instructions."""
        packing = self.packing
        if self.unfolds or self.horizontal.dilation == 1 or packing.height > 1 or packing.width == 1:
            return False
        return packing.is_float or packing.channels % max(packing.tile.kr, 4) == 0

    @property
    def _form(self) -> Form:
        form = self.packing.form
        if self.has_column_per_row:
            return Form.COLUMN_PER_ROW
        if form is Form.COLUMNS:
            return Form.COLUMNS_BY_TRANSPOSED if self._x_is_transposed else form
        if self.packs_in_passes or not self.unpacked_strides:
            return form
        has_dense_rows = self.unpacked_strides[1] == 4 or self.packing.columns == 1
        return Form.UNPACKED if has_dense_rows else Form.UNPACKED_TRANSPOSED

    def plan(self, kernel: MicroKernel) -> Plan:
        """Its operands are x, the matrix, the residual, the result, x's quantization, an unpacked bias and scales."""
        packing, tile, stage, form = self.packing, self.packing.tile, self.stage, self._form
        weights, channels = packing.inputs[0], packing.columns * packing.groups
        vertical, horizontal, patch_bytes = self._block(form)
        mc = vertical["block"] * horizontal["block"]
        nc, kc = self._pass(form, mc)
        is_deep = less(DEEPEST_FLOATS if packing.is_float else _DEEPEST_CODES, packing.depth)
        has_half_sums = tile.has_halves and not is_deep  # Totals are finished as float32.
        output = product_output(stage, channels, self.images, 2 if has_half_sums else 4)
        sums_stride = 4 * minimum(nc + tile.lanes, round_up(packing.columns, tile.lanes))
        slab_tiles = maximum(_SLAB_BYTES // (sums_stride * tile.mr), 1)
        slab_rows = slab_tiles * tile.mr if output["is_dense"] else _PLANAR_SLAB_ROWS
        if not packing.is_float and not tile.has_dot_product:
            slab_rows = maximum(slab_rows, _SMALL_QUADS_SLAB_ROWS)
        if form is Form.COLUMNS_BY_TRANSPOSED:
            slab_rows = mc  # Its inputs are then read in long runs.
        # Sums wait in scratch between parts of the depth. Otherwise only a slab of them does.
        sums_bytes = sums_stride * choose(kc + is_deep, mc, slab_rows + tile.mr)
        panel_stride = 4 * tile.lanes * kc if self.packs_in_passes else 0
        starts, scratch_bytes = lay_out(
            initial=sums_stride,
            multipliers=sums_stride,
            sums=sums_bytes,
            totals=2 * sums_bytes * is_deep,
            patch=patch_bytes,
            panels=panel_stride * (nc // tile.lanes + 1),
        )
        extents = self.vertical.extent, self.horizontal.extent, packing.channels
        x = patch_source(self.x, extents, self.images.x, tile.float_bytes if packing.is_float else 1)
        has_offsets = not packing.is_float and not is_symmetric(weights)
        offsets = signed_offset_of(weights) if has_offsets else 0
        weight_offsets = per_channel(offsets, channels, np.int32) if has_offsets else 0
        shared_offset = 0 if isinstance(offsets, np.ndarray) else offsets
        tiles_remove_offsets = not has_offsets or (bool(shared_offset) and stage.result.dtype != np.int32)
        column_unit = tile.column_unit(packing.columns)
        parameters = {
            "outer": outer_axes(self.outer, 5),
            "vertical": vertical,
            "horizontal": horizontal,
            "x": x | {"padding": offset_of(self.x)},  # The kernel flips it to suit the packed form.
            "packed": self._matrix(form)._asdict(),
            "output": output,
            "form": form,
            "depth_stride": self.unpacked_strides[0] if self.unpacked_strides else 0,
            "scratch_panel_stride": panel_stride,
            "has_unpacked_bias": bool(self.unpacked_strides and any(packing.inputs[1:])),
            "has_weight_scales": self.has_weight_scales,
            "columns": packing.columns,
            "column_unit": column_unit,
            "nc": nc,
            "kc": choose(packing.depth, kc, 0),
            "slab_rows": slab_rows,
            "is_deep": is_deep,
            "sums_stride": sums_stride,
            "may_read_in_place": form is Form.COLUMNS_BY_TRANSPOSED
            or self._may_read_in_place(horizontal["is_unfolded"]),
            "transposes_in_passes": self._transposes_in_passes,
            "alternates": not self.unpacked_strides and less(mc, 3) * less(caches().l2 // 2, packing.matrix_bytes),
            "is_rescaled": stage.result.dtype.kind == "f" and stage.is_scaled,
            "tiles_finish": output["is_dense"] and tiles_remove_offsets and self._tiles_can_finish(form),
            "taps_are_runs": self._taps_are_runs,
            "weight_offsets": weight_offsets,
            "shared_offset": shared_offset,
            **starts,
        }
        jobs = math.prod(axis.extent for axis in self.outer)
        window = (
            jobs,
            self.vertical.outputs,
            ceil_div(self.horizontal.outputs, tile.mr),
            ceil_div(packing.columns, column_unit),
        )
        return kernel.plan(
            parameters,
            window=window,
            nanoseconds=jobs * (50 + tile.nanoseconds(self.rows, packing.depth, packing.columns)),
            split_dimension=self._split_dimension(window),
            scratch_bytes=scratch_bytes,
        )

    def _tiles_can_finish(self, form: Form) -> bool:
        stage, dtype, tile = self.stage, self.stage.result.dtype, self.packing.tile
        if self.packing.is_float:
            is_plain = dtype.itemsize == tile.float_bytes and stage.is_simple and not stage.is_scaled
            return is_plain and form not in _COLUMN_FORMS
        if dtype == np.int32:
            return not (stage.residual or stage.activation)
        return stage.is_simple if dtype == np.float32 else stage.is_bounded

    def _matrix(self, form: Form) -> PackedMatrix:
        matrix, taps = self.packing.matrix, self.packing.width
        if self._taps_are_runs:
            return matrix._replace(runs=taps, run_stride=matrix.run_stride // taps, run_length=self.packing.channels)
        if not self.unpacked_strides:
            return matrix
        panel_columns = 1 if form in _COLUMN_FORMS else self.packing.tile.lanes
        return matrix._replace(biases=0, panels=0, panel_stride=self.unpacked_strides[1] * panel_columns)

    def _may_read_in_place(self, is_unfolded: int) -> int:
        (_, pixel, channel), size, packing = self.images.x, self.x.dtype.itemsize, self.packing
        has_dense_pixels = channel == size or packing.channels == 1
        has_dense_runs = (
            packing.width == 1
            or self._taps_are_runs
            or (pixel == size * packing.channels and self.horizontal.dilation == 1)
        )
        if not (has_dense_pixels and has_dense_runs) or (self.unfolds and is_unfolded):
            return False
        if packing.is_float:
            return size == self._item_bytes
        return equal(size * packing.matrix.run_length % 4, 0)  # A step reads four bytes.

    def _block(self, form: Form) -> tuple[Struct, Struct, int]:
        """The kernel's two `WindowAxis` structs, and the bytes of a block's patch."""
        tile, down, across = self.packing.tile, self.vertical, self.horizontal
        item_bytes = max(self._item_bytes, self.x.dtype.itemsize)  # Floats are gathered before they are narrowed.
        channels = _KC_IN_PASSES if self._transposes_in_passes else self.packing.channels
        pixel_bytes = 0 if form is Form.COLUMNS_BY_TRANSPOSED else channels * item_bytes
        fresh_bytes = pixel_bytes * minimum(down.stride, down.size) * minimum(across.stride, across.size)
        most_rows = tile.tallest_block if form is Form.COLUMNS_BY_TRANSPOSED else tile.max_mc
        if tile.has_dot_product and not self.packing.is_float:
            most_rows = choose(less(_SHALLOW_DEPTH, self.packing.depth), most_rows, tile.tallest_block)
        block_bytes = caches().l2 * 3 // 4
        mc = minimum(maximum(block_bytes // maximum(fresh_bytes, 1), _MIN_MC), most_rows)
        mc = most_rows if self.packs_in_passes else mc  # Each block would pack the weights again.
        phases = across.dilation if across.size > 1 and not self._taps_are_runs else 1
        while True:
            in_whole_tiles = choose(less(mc, tile.mr), mc, mc - mc % tile.mr)
            width = choose(less(mc, across.outputs), in_whole_tiles, across.outputs)
            height = minimum(down.outputs, maximum(mc // width, 1))
            vertical, patch_height = _window_axis(down, height, self.unfolds and down.size > 1)
            horizontal, patch_width = _window_axis(across, width, self.unfolds and across.size > 1, phases)
            patch_bytes = patch_height * patch_width * pixel_bytes
            if patch_bytes <= _MOST_PATCH_BYTES or mc == 1:
                return vertical, horizontal, patch_bytes
            mc //= 2

    def _pass(self, form: Form, mc: int) -> tuple[int, int]:
        """NC and KC. A KC of 0 is the whole depth."""
        packing, tile = self.packing, self.packing.tile
        widest, has_few_rows = 4 * tile.lanes, less(mc, 3)
        pass_bytes = caches().l1 * 3 // 4
        if form in _COLUMN_FORMS:
            return 4 * widest if form is Form.UNPACKED_TRANSPOSED else widest, 0
        if self.packs_in_passes or self._transposes_in_passes:
            return _NC_IN_PASSES, _KC_IN_PASSES
        if form is Form.UNPACKED:
            # A few long rows at a time are streams that the hardware follows. More sums take longer to put aside.
            streams = choose(less(tile.mr, mc), 32, 16)
            streams = choose(has_few_rows, tile.swept_steps, streams)
            kc = choose(less(4 * widest, packing.columns), streams, tile.max_unpacked_kc)
            return maximum(pass_bytes // (4 * mc * widest), 1) * widest, kc
        tile_bytes = packing.matrix.panel_stride * (tile.nr // tile.lanes)
        whole_depth_nc = minimum(maximum(pass_bytes // tile_bytes, 1) * tile.nr, 8 * widest)
        # While a tile's weights fit the second cache beside the block, reading them there beats putting sums aside.
        cuts_depth = less(caches().l2 // 4, packing.depth * self._item_bytes * tile.nr) * less(tile.mr, mc)
        kc = cuts_depth * (2 * _KC if tile.has_halves else _KC)
        # Short passes let a few rows that alternate their direction find more in the cache.
        few_rows_nc = minimum(maximum(caches().l2 // 8 // (4 * packing.matrix.panel_stride), 1), 4) * widest
        return choose(has_few_rows, few_rows_nc, choose(cuts_depth, _NC_UNDER_KC, whole_depth_nc)), kc

    def _split_dimension(self, window: Sequence[int]) -> int:
        """Threads that divide the rows each read all the weights; those that divide the columns, all of x."""
        jobs, height, width, units = window
        has_few_jobs = less(jobs, minimum(maximum(height, width, units), 8))
        is_wide = less(height, minimum(width, 16))
        has_few_pixels = less(choose(is_wide, width, height), minimum(units, 4))
        weights = self.packing.columns * self.packing.height * self.packing.width
        has_many_weights = less(1, units) * less(2 * self.rows, weights)
        return choose(has_few_jobs, choose(has_few_pixels + has_many_weights, 3, choose(is_wide, 2, 1)), 0)


def _is_crowded(row_stride: int) -> bool:
    """Such rows share a few sets of the cache, and evict each other."""
    return row_stride % 1024 == 0


def pointwise(extent: int) -> Slide:
    """The way of a window of one pixel."""
    return Slide(extent, 1, 1, 1, 0, 0, extent)


def _window_axis(slide: Slide, block: int, must_unfold: bool, phases: int = 1) -> tuple[Struct, int]:
    """The kernel's `WindowAxis`, and how many pixels long a patch is. It is unfolded wherever that is shorter."""
    reach, taps = round_up((block - 1) * slide.stride + slide.span, phases), block * slide.size
    is_unfolded = 1 if must_unfold else less(taps, reach)
    fields = {key: getattr(slide, key) for key in ("outputs", "size", "stride", "dilation", "before")}
    fields |= {"block": block, "is_unfolded": is_unfolded, "phases": choose(is_unfolded, 1, phases)}
    return fields, choose(is_unfolded, taps, reach)
