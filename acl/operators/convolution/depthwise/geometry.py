"""How a depthwise convolution is cut into jobs that fit the first cache, and its filter into pieces that fit a tile."""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from acl.operators.sliding import Slide
from acl.runtime import cpu

# The strips that have a tile, by how many of their rows lie between one output and the next.
_TILE_HEIGHTS = {1: (7, 5, 3, 1), 2: (5, 3, 1)}
_EXACT_TAPS = 256  # So many products of two bytes, and one byte, sum to less than 2^24.
_FLAT_SPAN = 256  # The most pixels that a piece covers in a flat row.
_CACHE_BYTES = 28 << 10
_STAGED_BYTES = 28 << 10
_STAGED_VECTORS = 4  # These make one vector of codes.
_LONGEST_CHUNK = 256
_SECOND_CACHE_BYTES = 1 << 20
_SHORT_BAND = 4  # Past that cache, a full band at a stride of 2 reads more rows than the prefetchers follow well.


def vector_lanes() -> int:
    return int(cpu.load_family("depthwise").LANES)


class Piece(NamedTuple):
    top: int
    height: int
    left: int
    width: int
    weights_row: int


class Axis(NamedTuple):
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
    def of(cls, slide: Slide, in_phases: bool = True) -> Axis:
        dilation = slide.dilation if slide.size > 1 else 1
        common = math.gcd(slide.stride, dilation)
        phases, advance = (dilation // common, slide.stride // common) if in_phases else (1, slide.stride)
        return cls(slide.extent, slide.outputs, slide.stride, dilation, slide.before, phases, advance)

    @property
    def phase_outputs(self) -> int:
        return -(-self.outputs // self.phases)

    @property
    def jobs(self) -> tuple[int, int]:
        """Its turns and its phases."""
        return -(-self.phase_outputs // self.length), min(self.phases, self.outputs)

    def with_length(self, longest: int) -> Axis:
        """In jobs of about equal length."""
        return self._replace(length=-(-self.phase_outputs // -(-self.phase_outputs // max(longest, 1))))


def strip_heights(vertical: Slide) -> list[int]:
    heights: list[int] = []
    left = vertical.size
    for height in _TILE_HEIGHTS.get(Axis.of(vertical).advance, (1,)):
        count, left = divmod(left, height)
        heights += [height] * count
    return heights


class Geometry:
    """`channels` is the result's in one pixel. With fewer than a vector of them, rows are flat."""

    def __init__(self, vertical: Slide, horizontal: Slide, channels: int, is_float32: bool, is_simple: bool) -> None:
        self.channels, self.lanes = channels, vector_lanes()
        self.period = math.lcm(channels, self.lanes) if channels < self.lanes else 0
        heights = strip_heights(vertical)
        self.vertical, self.horizontal = Axis.of(vertical, heights[0] > 1), Axis.of(horizontal, not self.period)
        self.pieces = self._pieces(heights, horizontal.size)
        tallest, self.widest = heights[0], max(piece.width for piece in self.pieces)
        is_distant = 4 * channels * vertical.extent * horizontal.extent > _SECOND_CACHE_BYTES
        is_short = is_float32 and is_distant and not self.period and vertical.stride == 2 and tallest == 3
        self._set_bands(_SHORT_BAND if is_short else cpu.load_family("depthwise").BAND_ROWS)
        is_whole = len(self.pieces) == 1
        tile_skips_padding = max(vertical.before, vertical.after) <= tallest // 2 * vertical.dilation
        self.reads_in_place = is_whole and not self.period and is_float32 and tile_skips_padding
        self.writes_in_place = is_whole and is_simple
        self.stride_phases = 0
        self.groups, self.group_channels = 1, channels
        if self.period:
            self._cut_flat_rows()
        else:
            self._cut_pixels(tallest * self.widest)

    def _set_bands(self, length: int) -> None:
        self.vertical, tallest = self.vertical._replace(length=length), self.pieces[0].height
        self.band_rows = min(length, self.vertical.phase_outputs)
        self.input_rows = (self.band_rows - 1) * (self.vertical.advance if tallest > 1 else 1) + tallest

    def _pieces(self, heights: list[int], width: int) -> list[Piece]:
        pieces = []
        for top, height in zip(itertools.accumulate(heights, initial=0), heights, strict=False):
            step = min(_EXACT_TAPS // height, _FLAT_SPAN // self.horizontal.dilation + 1 if self.period else width)
            for left in range(0, width, step):
                pieces.append(Piece(top, height, left, min(step, width - left), top * width + left * height))
        return pieces

    def _vector_bytes(self, floats: int, spare_vectors: int = 0) -> int:
        return (-(-floats // self.lanes) + spare_vectors) * self.lanes * 4

    def _cut_pixels(self, taps: int) -> None:
        vector, advance = 4 * self.lanes, self.horizontal.advance
        most = max(_CACHE_BYTES // (vector * (self.input_rows * self.widest + taps + self.band_rows)), 64 // vector)
        is_in_place = self.reads_in_place and self.writes_in_place
        vectors = self.channels // self.lanes
        size = -(-vectors // -(-vectors // most)) if is_in_place else min(vectors, _STAGED_VECTORS * 64 // vector)
        self.groups, self.group_channels = -(-vectors // size) if is_in_place else vectors // size, size * self.lanes
        last_group = self.channels - (self.groups - 1) * self.group_channels
        self.sums_step = self.staged_pixel = self._vector_bytes(max(last_group, self.group_channels))
        rows = 0 if self.reads_in_place else self.input_rows
        room = _STAGED_BYTES // self.staged_pixel - rows * (self.widest - advance)
        longest = max(room // (rows * advance + self.band_rows), 2 * self.widest // advance)
        self.horizontal = self.horizontal.with_length(_LONGEST_CHUNK if is_in_place else longest)
        self.staged_row = ((self.horizontal.length - 1) * advance + self.widest) * self.staged_pixel
        self.sums_rows = self.band_rows * self.horizontal.length

    def _cut_flat_rows(self) -> None:
        stride, span = self.horizontal.stride, (self.widest - 1) * self.horizontal.dilation + 1
        self.stride_phases = min(stride, span) if stride > 1 else 0
        floats_per_output = self.channels * (self.input_rows * (stride + self.stride_phases) + self.band_rows)
        longest, unit = max(_STAGED_BYTES // 4 // floats_per_output, span // stride, 1), self.period // self.channels
        length = self.horizontal.with_length(longest).length
        self.horizontal = self.horizontal._replace(length=length + -length % unit if longest >= unit else length)
        swept = -(-self.horizontal.length * self.channels // self.period) * self.period
        self.staged_pixel = self._vector_bytes(swept + span // stride * self.channels, 1)
        whole = max(((self.horizontal.length - 1) * stride + span) * self.channels, swept + span * self.channels)
        self.staged_row = self.stride_phases * self.staged_pixel + self._vector_bytes(whole, 2)
        self.sums_step = self._vector_bytes(swept, 1)
        last_chunk = (self.horizontal.outputs - 1) % self.horizontal.length + 1
        self.writes_in_place &= self.period == self.lanes <= last_chunk * self.channels
        row_bytes = self.staged_row * self.vertical.advance + self.sums_step * (not self.writes_in_place)
        self._set_bands(max(_STAGED_BYTES // row_bytes // self.vertical.length, 1) * self.vertical.length)
        self.sums_rows = self.band_rows

    def _columns(self, pixel_step: int) -> np.ndarray:
        taps = np.arange(self.widest, dtype=np.intp)
        if not self.period:
            return taps * (self.horizontal.dilation * pixel_step if self.reads_in_place else self.staged_pixel)
        pixels, phases = np.divmod(taps * self.horizontal.dilation, self.horizontal.stride)
        return phases * self.staged_pixel + pixels * self.channels * 4

    def scratch(self, packed_rows: int, is_multiplied: bool) -> tuple[dict[str, int], int]:
        """Where each buffer starts, and their size."""
        staged = 0 if self.reads_in_place else self.input_rows * self.staged_row + 64
        sums = 0 if self.writes_in_place else self.sums_rows * self.sums_step
        sizes = {
            "staged": staged,
            "line": 2 * staged * is_multiplied,
            "sums": sums,
            "totals": sums * (len(self.pieces) > 1),
            "weights": packed_rows * self._vector_bytes(self.period, 1) if self.period else 0,
            "tables": 4 * self.sums_step if self.period else 0,
            "pointers": 16 * self.sums_rows,
        }
        *starts, total = itertools.accumulate((size + -size % 64 for size in sizes.values()), initial=0)
        return dict(zip(sizes, starts, strict=True)), total

    def parameters(self, pixel_step: int) -> dict[str, Any]:
        """Its fields of the `Depthwise` of `convolution/depthwise_geometry.pxd`."""
        same = "channels", "group_channels", "period", "reads_in_place", "writes_in_place", "staged_row"
        return {name: getattr(self, name) for name in (*same, "staged_pixel", "stride_phases", "sums_step")} | {
            "vertical": self.vertical._asdict(),
            "horizontal": self.horizontal._asdict(),
            "pieces": np.array(self.pieces, np.intp),
            "piece_count": len(self.pieces),
            "columns": self._columns(pixel_step),
        }
