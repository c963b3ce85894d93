"""How a depthwise convolution is cut into jobs that fit the first cache, and its filter into pieces that fit a tile."""

from __future__ import annotations

import itertools
import math

import numpy as np

from acl.core.records import NamedTuple
from acl.core.sizes import ceil_div, choose, less, maximum, minimum, round_up
from acl.operators.matrix.structs import Struct
from acl.operators.sliding import Slide
from acl.runtime import cpu
from acl.runtime.caches import CACHE_LINE, caches
from acl.runtime.kernels import table

# The strips that have a tile, by how many of their rows lie between one output and the next.
_TILE_HEIGHTS = {1: (7, 5, 3, 1), 2: (5, 3, 1)}
EXACT_TAPS = 256  # So many products of two bytes, and one byte, sum to less than 2^24.
_MOST_HALF_TAPS = 128  # As in a block of a matrix product.
_FLAT_SPAN = 256  # The most pixels that a piece covers in a flat row.
_STAGED_VECTORS = 4  # These make one vector of codes.
_LONGEST_CHUNK = 256
_PIXELS_AHEAD = 3
_WIDEST_IN_PLACE = 9  # Wider pieces read each input so often that a dense, aligned copy pays.
_SHORT_BAND = 4  # Past the second cache, a full band at a stride of 2 reads more rows than the prefetchers follow well.


def vector_lanes() -> int:
    return int(cpu.load_family("depthwise").LANES)


def even_share(total: int, most: int) -> int:
    """The size of the fewest equal parts of at most `most`."""
    return ceil_div(total, ceil_div(total, most))


class FilterPiece(NamedTuple):
    top: int
    height: int
    left: int
    width: int
    weights_row: int


class PhasedAxis(NamedTuple):
    """Outputs that are `phases` apart read one phase of the dilation, and their windows are `advance` taps apart."""

    extent: int
    outputs: int
    stride: int
    dilation: int
    before: int
    phases: int
    advance: int
    length: int = 1

    @classmethod
    def of(cls, slide: Slide, in_phases: bool = True) -> PhasedAxis:
        dilation = slide.dilation if slide.size > 1 else 1
        common = math.gcd(slide.stride, dilation)
        phases, advance = (dilation // common, slide.stride // common) if in_phases else (1, slide.stride)
        return cls(slide.extent, slide.outputs, slide.stride, dilation, slide.before, phases, advance)

    @property
    def phase_outputs(self) -> int:
        return ceil_div(self.outputs, self.phases)

    @property
    def jobs(self) -> tuple[int, int]:
        """Its turns and its phases."""
        return ceil_div(self.phase_outputs, self.length), minimum(self.phases, self.outputs)

    def with_length(self, longest: int) -> PhasedAxis:
        """In jobs of about equal length."""
        return self._replace(length=even_share(self.phase_outputs, maximum(longest, 1)))


def strip_heights(vertical: Slide) -> list[int]:
    heights: list[int] = []
    left = vertical.size
    for height in _TILE_HEIGHTS.get(PhasedAxis.of(vertical).advance, (1,)):
        count, left = divmod(left, height)
        heights += [height] * count
    return heights


def _suits_plain_tiles(vertical: Slide) -> bool:
    return maximum(vertical.before, vertical.after) <= strip_heights(vertical)[0] // 2 * vertical.dilation


def suits_halves(vertical: Slide, horizontal: Slide, channels: int) -> bool:
    """Whether the tier's tile can read float16 in place, and sum a whole filter in half precision."""
    if not cpu.load_family("depthwise").HAS_HALVES:
        return False
    is_short = len(strip_heights(vertical)) == 1 and vertical.size * horizontal.size <= _MOST_HALF_TAPS
    return is_short and channels >= 2 * vector_lanes() and _suits_plain_tiles(vertical)


class Geometry:
    """`channels` is the result's in one pixel. With fewer than a vector of them, rows are flat.

    The sweep's floats have `float_bytes`. `is_readable` says that x has those, and `is_simple` that it can finish them.
    `has_only_curve` says that it could, but for an activation.
    Past `most_taps`, each piece of the filter is summed from zero, and added to totals.
    """

    def __init__(
        self,
        vertical: Slide,
        horizontal: Slide,
        channels: int,
        float_bytes: int,
        is_readable: bool,
        is_simple: bool,
        has_only_curve: bool,
        most_taps: int,
    ) -> None:
        self.channels, self.lanes = channels, vector_lanes() * 4 // float_bytes
        self.period = math.lcm(channels, self.lanes) if channels < self.lanes else 0
        heights = strip_heights(vertical)
        self.vertical, self.horizontal = (
            PhasedAxis.of(vertical, heights[0] > 1),
            PhasedAxis.of(horizontal, not self.period),
        )
        self.pieces = self._pieces(heights, horizontal.size)
        tallest, self.widest = heights[0], max(piece.width for piece in self.pieces)
        band_rows = cpu.load_family("depthwise").BAND_ROWS
        if is_readable and not self.period and vertical.stride == 2 and tallest == 3:
            image_bytes = float_bytes * channels * vertical.extent * horizontal.extent
            band_rows = choose(less(2 * caches().l2, image_bytes), _SHORT_BAND, band_rows)
        self._set_bands(band_rows)
        self.is_deep = vertical.size * horizontal.size > most_taps
        repays_staging = len(self.pieces) > 1 and self.widest > _WIDEST_IN_PLACE
        self.reads_in_place = is_readable and not self.period and not repays_staging
        has_whole_vectors = self.reads_in_place and channels % self.lanes == 0
        self.curves_in_place = has_only_curve and has_whole_vectors and not self.is_deep
        self.writes_in_place = self.curves_in_place or (is_simple and not self.is_deep)
        self.stride_phases = 0
        self.groups, self.group_channels = 1, channels
        if self.period:
            self._cut_flat_rows()
        else:
            self._cut_pixels(tallest * self.widest)

    @property
    def _buffers(self) -> int:
        """Of sums. The pieces that don't write the result fill two in turn."""
        return min(len(self.pieces) - (1 if self.writes_in_place else 0), 2)

    def _set_bands(self, length: int) -> None:
        self.vertical, tallest = self.vertical._replace(length=length), self.pieces[0].height
        self.band_rows = minimum(length, self.vertical.phase_outputs)
        self.input_rows = (self.band_rows - 1) * (self.vertical.advance if tallest > 1 else 1) + tallest

    def _pieces(self, heights: list[int], width: int) -> list[FilterPiece]:
        pieces = []
        for top, height in zip(itertools.accumulate(heights, initial=0), heights, strict=False):
            step = min(EXACT_TAPS // height, _FLAT_SPAN // self.horizontal.dilation + 1 if self.period else width)
            for left in range(0, width, step):
                pieces.append(FilterPiece(top, height, left, min(step, width - left), top * width + left * height))
        return pieces

    def _vector_bytes(self, floats: int, spare_vectors: int = 0) -> int:
        return (ceil_div(floats, self.lanes) + spare_vectors) * self.lanes * 4

    def _cut_pixels(self, taps: int) -> None:
        vector, advance, vectors = 4 * vector_lanes(), self.horizontal.advance, self.channels // self.lanes
        is_in_place = self.reads_in_place and self.writes_in_place
        if is_in_place:
            cached_bytes = vector * (self.input_rows * self.widest + taps + self.band_rows * (1 + self._buffers))
            group_vectors = even_share(vectors, maximum(caches().l1 * 7 // 8 // cached_bytes, CACHE_LINE // vector))
            self.groups = ceil_div(vectors, group_vectors)
        else:
            group_vectors = minimum(vectors, _STAGED_VECTORS * CACHE_LINE // vector)
            self.groups = vectors // group_vectors
        self.group_channels = group_vectors * self.lanes
        last_group = self.channels - (self.groups - 1) * self.group_channels
        self.sums_step = self.staged_pixel = self._vector_bytes(maximum(last_group, self.group_channels))
        longest = _LONGEST_CHUNK
        if self._buffers or not self.reads_in_place:
            rows = 0 if self.reads_in_place else self.input_rows
            room = _staged_bytes() // self.staged_pixel - rows * (self.widest - advance)
            pixels_per_column = rows * advance + self.band_rows * max(self._buffers, 1)
            longest = maximum(room // pixels_per_column, 2 * self.widest // advance)
        if self.curves_in_place:  # The sums should still be in the second cache.
            longest = minimum(longest, maximum(caches().l2 // 4 // (self.band_rows * self.sums_step), 2))
        self.horizontal = self.horizontal.with_length(longest)
        self.staged_row = ((self.horizontal.length - 1) * advance + self.widest) * self.staged_pixel
        self.sums_rows = self.band_rows * self.horizontal.length

    def _cut_flat_rows(self) -> None:
        stride, span = self.horizontal.stride, (self.widest - 1) * self.horizontal.dilation + 1
        self.stride_phases = min(stride, span) if stride > 1 else 0
        floats_per_output = self.channels * (self.input_rows * (stride + self.stride_phases) + self.band_rows)
        longest = maximum(_staged_bytes() // 4 // floats_per_output, span // stride, 1)
        length, period_pixels = self.horizontal.with_length(longest).length, self.period // self.channels
        length = choose(less(longest, period_pixels), length, round_up(length, period_pixels))
        self.horizontal = self.horizontal._replace(length=length)
        swept = round_up(length * self.channels, self.period)
        self.staged_pixel = self._vector_bytes(swept + span // stride * self.channels, 1)
        whole = maximum(((length - 1) * stride + span) * self.channels, swept + span * self.channels)
        self.staged_row = self.stride_phases * self.staged_pixel + self._vector_bytes(whole, 2)
        self.sums_step = self._vector_bytes(swept, 1)
        # In place, a run's last vector steps back, so even the last chunk must fill one.
        last_chunk = (self.horizontal.outputs - 1) % length + 1
        self.writes_in_place = (
            self.writes_in_place and self.period == self.lanes and last_chunk * self.channels >= self.lanes
        )
        row_bytes = self.staged_row * self.vertical.advance + self._buffers * self.sums_step
        self._set_bands(maximum(_staged_bytes() // row_bytes // self.vertical.length, 1) * self.vertical.length)
        self.sums_rows = self.band_rows

    def _columns(self, pixel_step: int) -> list[int]:
        if not self.period:
            step = self.horizontal.dilation * pixel_step if self.reads_in_place else self.staged_pixel
            return [tap * step for tap in range(self.widest)]
        places = (divmod(tap * self.horizontal.dilation, self.horizontal.stride) for tap in range(self.widest))
        return [phase * self.staged_pixel + pixel * self.channels * 4 for pixel, phase in places]

    def pixels_ahead(self, moved_bytes: int) -> int:
        """The hardware loses track of a group, which skips the other channels. That matters only in large images."""
        if not (self.reads_in_place and self.writes_in_place):
            return 0
        return _PIXELS_AHEAD * less(1, self.groups) * less(8 * caches().l2, moved_bytes)

    def scratch(self, packed_rows: int, is_multiplied: bool) -> tuple[dict[str, int], int]:
        """Where each buffer starts, and their size."""
        staged = 0 if self.reads_in_place else self.input_rows * self.staged_row + CACHE_LINE
        sums = self.sums_rows * self.sums_step
        sizes = {
            "staged": staged,
            "line": 2 * staged if is_multiplied else 0,
            "sums": sums if self._buffers else 0,
            "spare": sums if self._buffers > 1 else 0,
            "weights": packed_rows * self._vector_bytes(self.period, 1) if self.period else 0,
            "tables": 4 * self.sums_step if self.period else 0,
            "pointers": 16 * self.sums_rows,
        }
        *starts, total = itertools.accumulate((round_up(size, CACHE_LINE) for size in sizes.values()), initial=0)
        return dict(zip(sizes, starts, strict=True)), total

    def parameters(self, pixel_step: int) -> Struct:
        """Its fields of the `Depthwise` of `convolution/depthwise_geometry.pxd`."""
        places = "reads_in_place", "writes_in_place", "curves_in_place"
        sizes = "channels", "group_channels", "period", "staged_row", "staged_pixel", "stride_phases", "sums_step"
        return {name: getattr(self, name) for name in (*places, *sizes)} | {
            "vertical": self.vertical._asdict(),
            "horizontal": self.horizontal._asdict(),
            "pieces": table(self.pieces, np.intp),
            "piece_count": len(self.pieces),
            "is_deep": self.is_deep,
            "columns": table(self._columns(pixel_step), np.intp),
        }


def _staged_bytes() -> int:
    """Most of the first cache. The weights take the rest."""
    return caches().l1 * 7 // 8
