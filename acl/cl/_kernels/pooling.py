"""Pooling's three ways over a tensor."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence

from acl import ckw
from acl.ckw import Tile
from acl.cl._kernels.builder import VECTOR_BYTES, Builder
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.memory import Index, dot, merged, quotient, unravel, widest_dividing
from acl.cl._kernels.numbers import limits
from acl.cl._kernels.pooling_results import Results
from acl.cl._kernels.pooling_totals import totals_for
from acl.cl._kernels.reduction import Team, Total, across_lanes
from acl.cl._kernels.sizes import estimate, known_at_most, same, varies
from acl.cl._kernels.windows import all_of, only_if, overhangs, read_if, real_taps, within
from acl.core.sizes import ceil_div, minimum
from acl.core.strides import dense_strides
from acl.core.types import DataLayout
from acl.operators.pooling import Pooling, PoolingType
from acl.operators.sliding import Slide

_MOST_UNROLLED_TAPS = 27
_FEW_CHANNELS = 4
_LONGEST_ROW_PART = 12  # In vectors.
_STRIP_ROWS = 4

Tap = tuple[list[Index], Tile | None]  # A position, and whether it lies in the input; None if it always does.


def write_pooling(builder: Builder, step: Step, chain: Chain) -> None:
    assert isinstance(step.operator, Pooling)
    is_small = known_at_most(math.prod(slide.size for slide in step.operator.slides), _MOST_UNROLLED_TAPS)
    (_InStrips if is_small else _InTeams)(builder, step, chain).write()


class _PoolingKernel:
    """`width` is the vector that a pixel's channels fill."""

    def __init__(self, builder: Builder, step: Step, chain: Chain) -> None:
        assert isinstance(step.operator, Pooling) and step.inputs[0] is not None
        self.builder, self.chain, self.pooling = builder, chain, step.operator
        self.x, self.slides, self.shape = builder.tensor(step.inputs[0]), self.pooling.slides, chain.shape
        self.indices = builder.tensor(step.outputs[1]) if len(step.outputs) > 1 else None
        self.batch_stride, *self.strides, self.channel_stride = self.pooling.axes.strides(self.x.layout.strides)
        self.widest = min(VECTOR_BYTES // self.x.layout.dtype.itemsize, 4 if self.indices else 16)
        self.channels = self.pooling.pixel_channels
        self.width = widest_dividing(self.widest, self.channels)
        self.totals, self.results = totals_for(builder, self.pooling, packs=False), Results(builder, self.pooling)
        self.nowhere = limits(builder.index_dtype)[1]

    def locate(self, coordinates: Sequence[Index]) -> tuple[Index, list[Index]]:
        """The input's offset for an output's batch and channel, and the output's pixel."""
        batch, *pixel, channel = (0 if axis is None else coordinates[axis] for axis in self.pooling.axes.positions)
        return dot((batch, channel), (self.batch_stride, self.channel_stride)), pixel

    def multiple(self, width: int, spatial_strides: Sequence[int]) -> int:
        planar = self.channel_stride if self.pooling.info.layout is DataLayout.NCHW else 0
        return widest_dividing(width, self.batch_stride, planar, *spatial_strides)

    def read_channels(self, base: Index, position: Sequence[Index]) -> Tile:
        multiple = self.multiple(self.width, self.strides)
        return self.x.load(dot(position, self.strides, base), self.width, self.channel_stride, multiple)

    def place(self, position: Sequence[Index], is_inside: Tile | None) -> Index:
        if self.indices is None:
            return 0
        place = self.builder.index(dot(position, dense_strides([slide.extent for slide in self.slides], 1)))
        return place if is_inside is None else ckw.where(is_inside, place, self.nowhere)

    def finish(self, index: Tile, total: Total, pixel: Sequence[Index]) -> None:
        result = self.results.of(self.totals.settle(total), pixel)
        self.chain.finish(index, self.totals.unscaled(result, total))
        if self.indices:
            self.indices.store_flat(index, total[1].cast(ckw.DataType.INT64))


class _InStrips(_PoolingKernel):
    """For small windows. A work-item makes a few rows, whose windows share the totals along each row of the input."""

    def write(self) -> None:
        if (width := self._row_width()) > self.width:
            self._write_along_rows(width)
        else:
            self._write_along_channels()

    def _write_along_channels(self) -> None:
        """Each row is a vector of one pixel's channels."""
        self.totals = totals_for(self.builder, self.pooling, packs=self.width >= 4 and same(self.channel_stride, 1))
        index, base, pixel = self._start(self.width, self.width)
        columns = self._taps(self.slides[-1:], pixel[-1:])

        def term(row: Tap, column: Tap) -> list[Total]:
            position, is_inside = row[0] + column[0], all_of([row[1], column[1]])
            values = self._read_if(is_inside, functools.partial(self.read_channels, base, position), self.width)
            return [self.totals.term(values, self.place(position, is_inside))]

        self._go_down(index, pixel, [pixel[-1]], lambda row: self._fold(term(row, column) for column in columns))

    def _row_width(self) -> int:
        """The vector for `_write_along_rows`, which needs dense rows of pixels that don't fill one; else 0."""
        across = self.slides[-1]
        if not known_at_most(self.channels, _FEW_CHANNELS) or varies(across.before):
            return 0
        is_dense = same(self.strides[-1], self.channels) and (same(self.channels, 1) or same(self.channel_stride, 1))
        width = widest_dividing(self.widest, across.extent * self.channels, across.outputs)
        pixels = (width - 1) * across.stride + across.span
        is_short = pixels * self.channels <= _LONGEST_ROW_PART * width
        return width if is_dense and is_short and not self.indices else 0

    def _write_along_rows(self, width: int) -> None:
        """Each row is `width` pixels. Whole aligned vectors are read, and each tap's lanes are picked from them."""
        builder, across, channels = self.builder, self.slides[-1], self.channels
        index, base, pixel = self._start(width * channels, width)
        column = builder.index(pixel[-1])
        first, last = column * (across.stride * channels), (across.outputs - width) * across.stride * channels
        parts = [range(part * width, (part + 1) * width) for part in range(channels)]

        def along(row: Tap) -> list[Total]:
            @functools.cache
            def vector(number: int) -> Tile:
                at, is_in_row = within(first, number * width, last, across.extent * channels)
                offset, multiple = at + dot(row[0], self.strides[:-1], base), self.multiple(width, self.strides[:-1])
                return self._read_if(
                    all_of([row[1], is_in_row]), lambda: self.x.load(offset, width, 1, multiple), width
                )

            def term(part: range, shift: int) -> Total:
                at = [(lane // channels * across.stride + shift) * channels + lane % channels for lane in part]
                return self.totals.term(ckw.concatenate([vector(each // width)[0, each % width] for each in at]), 0)

            return self._fold([term(part, shift - across.before) for part in parts] for shift in _shifts(across))

        steps = [builder.writer.constant([lane // channels for lane in part], builder.index_type) for part in parts]
        self._go_down(index, pixel, [column + step for step in steps], along)

    def _start(self, each: int, width: int) -> tuple[Tile, Index, list[Index]]:
        """Give each work-item `each` elements of some rows: its first index, then as `locate`."""
        down, axis = self.slides[-2], self.pooling.axes.positions[-3]
        assert axis is not None
        is_worth_it = down.span > down.stride or width < self.widest
        self.rows = _STRIP_ROWS if is_worth_it and estimate(down.outputs) >= _STRIP_ROWS else 1
        strips = [ceil_div(extent, self.rows) if at == axis else extent for at, extent in enumerate(self.shape)]
        self.last_row = (strips[axis] - 1) * self.rows
        coordinates = unravel(self.builder.first_of(math.prod(strips), each), strips)
        coordinates[axis] = coordinates[axis] * self.rows
        return self.builder.index(dot(coordinates, dense_strides(self.shape, 1))), *self.locate(coordinates)

    def _go_down(
        self, index: Tile, pixel: Sequence[Index], columns: Sequence[Index], along: Callable[[Tap], list[Total]]
    ) -> None:
        """`along` gives a row of the input's totals: one for each of `columns`, whose results follow each other."""
        down, first = self.slides[-2], self.builder.index(pixel[-2])
        planes = self._taps(self.slides[:-2], pixel[:-2])

        @functools.cache
        def row_totals(shift: int) -> list[Total]:
            at, is_inside = self._tap(down, first, shift, self.last_row)
            return self._fold(along(([*plane, at], all_of([test, is_inside]))) for plane, test in planes)

        # A compiler can't move a load above a store, so every row is read before the first is written.
        rows = [self._fold(row_totals(row * down.stride + by) for by in _shifts(down)) for row in range(self.rows)]
        pitch = self.slides[-1].outputs * self.channels
        for row, totals in enumerate(rows):
            at, exists = within(first, row, self.last_row, down.outputs)
            with only_if(self.builder, exists):
                for part, (column, total) in enumerate(zip(columns, totals, strict=True)):
                    self.finish(index + (row * pitch + part * total[0].width), total, [*pixel[:-2], at, column])

    def _fold(self, terms: Iterable[list[Total]]) -> list[Total]:
        return functools.reduce(lambda a, b: list(map(self.totals.combine, a, b)), terms)

    def _taps(self, slides: Sequence[Slide], pixel: Sequence[Index]) -> list[Tap]:
        by_axis = [
            [self._tap(slide, self.builder.index(output), shift, slide.outputs - 1) for shift in _shifts(slide)]
            for slide, output in zip(slides, pixel, strict=True)
        ]
        return [([at for at, _ in tap], all_of([test for _, test in tap])) for tap in itertools.product(*by_axis)]

    def _tap(self, slide: Slide, output: Tile, shift: int, last_output: int) -> tuple[Tile, Tile | None]:
        at, is_inside = within(output * slide.stride, shift - slide.before, last_output * slide.stride, slide.extent)
        if is_inside is not None and self.pooling.info.type is PoolingType.MAX and slide.dilation == 1:
            return ckw.clamp(at, 0, slide.extent - 1), None  # The border is in the window, and may count twice.
        return at, is_inside

    def _read_if(self, is_inside: Tile | None, load: Callable[[], Tile], width: int) -> Tile:
        data_type, count = (self.totals.word, width // 4) if self.totals.word else (self.x.type, width)
        return read_if(self.builder, is_inside, lambda: load().bitcast(data_type), data_type, count, self.totals.filler)


class _InTeams(_PoolingKernel):
    """For large windows: several work-items share each, and visit only its real elements."""

    def write(self) -> None:
        builder, slides, width, run = self.builder, self.slides, self.width, self._run_in_window()
        terms = math.prod(minimum(slide.size, slide.extent) for slide in slides) // run
        team = Team(builder, math.prod(self.shape) // width, terms, terms_adjoin=same(self.channels, 1))
        index = team.job * width
        base, pixel = self.locate(unravel(index, self.shape))
        firsts, counts = zip(*map(real_taps, slides, pixel), strict=True)

        def term(tap: Tile) -> Total:
            if run > 1:
                extents, steps = merged(counts, self.strides)
                offset = dot(unravel(tap * run, extents), steps, dot(firsts, self.strides, base))
                return self.totals.term(self.x.load(offset, run, 1, self.multiple(run, self.strides[:-1])), 0)
            position: list[Index] = []
            for axis in reversed(range(len(slides))):
                rest = quotient(tap, counts[axis]) if axis else 0
                position.insert(0, dot([tap - rest * counts[axis]], [slides[axis].dilation], firsts[axis]))
                tap = builder.index(rest)
            return self.totals.term(self.read_channels(base, position), self.place(position, None))

        nothing = self.totals.term(
            builder.variable("filler", self.x.type, width * run, self.totals.filler), self.nowhere
        )
        total = team.reduce(math.prod(counts) if run == 1 else terms, nothing, term, self.totals.combine)
        with team.leader():
            self.finish(index, across_lanes(total, self.totals.combine) if run > 1 else total, pixel)

    def _run_in_window(self) -> int:
        """How many elements of a plane's window can be read as one vector."""
        across = self.slides[-1]
        has_gaps = any(overhangs(each) or each.dilation > 1 for each in self.slides)
        if not same(self.channels, 1) or self.indices or has_gaps:
            return 1
        extents, steps = merged([slide.size for slide in self.slides], self.strides)
        if not same(steps[-1], 1) or not (same(across.extent, 1) or same(self.strides[-1], 1)):
            return 1
        return widest_dividing(self.widest, extents[-1], 0 if same(across.outputs, 1) else across.stride)


def _shifts(slide: Slide) -> range:
    """Of the taps, from the window's start."""
    return range(0, slide.span, slide.dilation)
