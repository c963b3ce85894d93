"""Winograd's F(4, 3) for floats: a tile of 4x4 outputs takes 36 products for each pair of channels, not 144.

One kernel transforms the weights and one the 6x6 pixels of each tile. For each of the 36 positions, a matrix product
sums over the channels. Another kernel transforms the sums back into outputs.

The transforms mix all of a tile's pixels, so the CPU's rule for outliers holds here too (`winograd_outliers.h`). A
pixel's *energy* is the sum of its channels' squares, and a tile is *even* if each output's window has at least
`_LEAST_SHARE` of the tile's energy. The outputs of the other tiles are left for a plain convolution.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import Builder, Target
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.gemm import VECTOR, Factor, Reader, write_gemm
from acl.cl._kernels.memory import Index, dot, offset_of, quotient, unravel, widest_dividing
from acl.cl._kernels.output_stage import Finisher
from acl.cl._kernels.reduction import Team, Total, across_lanes
from acl.cl._kernels.sizes import same
from acl.core.sizes import ceil_div, maximum, round_up
from acl.core.strides import dense_strides
from acl.core.types import DataLayout
from acl.operators.convolution.base import WEIGHTS, ConvolutionBase, X

Grid = list[list[Tile]]

_OUTPUTS, _TAPS, _PIXELS = 4, 3, 6  # Along a side of a tile.
_POSITIONS = _PIXELS**2
_LEAST_SHARE = 1 / 2048
_MOST_TEMPORARY_BYTES = 4 << 30

# Costs in multiplications, from an H200's times.
_TRANSFORM_COST = 2000  # For a channel of a tile, in or out.
_WEIGHT_COST = 1000  # For a pair of channels, to read their 36 weights. Making them takes as long again.
_LAUNCH_COST = 3_000_000  # For each compute unit, which waits while four more kernels start.


def _matrices(points: Sequence[float]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What transforms the weights, the pixels and the sums, to interpolate at these points and at infinity."""
    others = [np.delete(points, index) for index in range(len(points))]
    gains = [np.prod(point - rest) for point, rest in zip(points, others, strict=True)]
    weights = [*(np.vander(points, _TAPS, increasing=True) / np.c_[gains]), np.eye(_TAPS)[-1]]
    pixels = [*([*np.poly(rest)[::-1], 0] for rest in others), np.poly(points)[::-1]]
    sums = [*np.vander(points, _OUTPUTS, increasing=True), np.eye(_OUTPUTS)[-1]]
    return np.array(weights), np.array(pixels), np.array(sums).T


# These have under half the rounding error of the usual 0, ±1 and ±2, so deep sums need not be taken in parts.
_FOR_WEIGHTS, _FOR_PIXELS, _FOR_SUMS = _matrices([0, 0.75, -0.75, 1.5, -1.5])


def pays(target: Target, conv: ConvolutionBase, has_constant_weights: bool) -> bool:
    """Whether the method applies, fits in memory, and is likely to be the faster. A CPU compiles it too slowly."""
    is_plain = all(same((slide.size, slide.stride, slide.dilation), (_TAPS, 1, 1)) for slide in conv.slides)
    if not (target.is_gpu and is_plain and conv.info.groups == 1 and conv.inputs[X].dtype.kind == "f"):
        return False
    filters, *_, channels = conv.weight_axes.extents(conv.inputs[WEIGHTS].shape)
    pairs, (height, width) = filters * channels, (slide.outputs for slide in conv.slides)
    tile_cost = _POSITIONS * pairs + _TRANSFORM_COST * (filters + channels)
    if tile_cost >= (_OUTPUTS * _TAPS) ** 2 * pairs or not conv.inputs[X].size:
        return False
    tiles = conv.batch * ceil_div(height, _OUTPUTS) * ceil_div(width, _OUTPUTS)
    fixed_cost = _WEIGHT_COST * pairs * (1 if has_constant_weights else 2) + _LAUNCH_COST * target.compute_units
    if tiles * tile_cost + fixed_cost >= conv.batch * height * width * _TAPS**2 * pairs:
        return False
    largest = 4 * _POSITIONS * maximum(round_up(tiles, VECTOR) * max(filters, channels), pairs)
    return largest <= min(target.largest_buffer // 4, _MOST_TEMPORARY_BYTES)


def write_winograd(builder: Builder, step: Step, chain: Chain) -> Callable[[Tile], Tile]:
    """Gives a test, for the next kernel, of whether a pixel of the result has yet to be computed."""
    kernels = _Kernels(builder, step)
    kernels.transform_weights()
    builder.next_kernel("winograd_weights")
    kernels.measure_pixels()
    builder.next_kernel("winograd_energies")
    kernels.transform_pixels()
    builder.next_kernel("winograd_pixels")
    kernels.multiply()
    builder.next_kernel("winograd_products")
    kernels.finish(chain)
    builder.next_kernel("winograd_outputs")
    return kernels.is_left_out


class _Kernels:
    """The temporaries have a matrix for each position. Under NCHW their inner axis is the tiles, like x's own."""

    def __init__(self, builder: Builder, step: Step) -> None:
        assert isinstance(step.operator, ConvolutionBase)
        self.builder, self.conv = builder, (conv := step.operator)
        x, weights, *self.addends = step.inputs
        assert x is not None and weights is not None
        self.x, self.weights, self.is_planar = x, weights, conv.info.layout is DataLayout.NCHW
        self.filters, *_, self.channels = conv.weight_axes.extents(conv.inputs[WEIGHTS].shape)
        self.images = (conv.batch, *(slide.extent for slide in conv.slides))
        self.sides = conv.vertical.outputs, conv.horizontal.outputs
        self.grid = (conv.batch, *(ceil_div(side, _OUTPUTS) for side in self.sides))
        self.tiles = self.grid[0] * self.grid[1] * self.grid[2]
        self.lines = round_up(self.tiles, VECTOR) if self.is_planar else self.tiles  # The last tile is repeated.
        self.transformed_weights = builder.temporary(
            (_POSITIONS, self.filters, self.channels), np.float32, from_weights=builder.is_constant(weights)
        )
        self.energies = builder.temporary(self.images, np.float32)
        self.evenness = builder.temporary((self.lines,), np.int32)
        self.transformed_pixels = builder.temporary((_POSITIONS, self.lines * self.channels), np.float32)
        self.sums = builder.temporary((_POSITIONS, self.lines * self.filters), np.float32)

    def transform_weights(self) -> None:
        pairs = self.filters * self.channels
        index = self.builder.first_of(pairs, 1)
        taps = self._taps(*unravel(index, (self.filters, self.channels)))
        self._store(self.transformed_weights, index, pairs, _transformed(_FOR_WEIGHTS, taps))

    def measure_pixels(self) -> None:
        builder, x = self.builder, self.builder.tensor(self.x)
        *strides, channel_stride = self.conv.axes.strides(x.layout.strides)
        width = 1 if self.is_planar else widest_dividing(VECTOR, self.channels)
        terms, multiple = self.channels // width, widest_dividing(width, *strides)
        team = Team(builder, self.images[0] * self.images[1] * self.images[2], terms, terms_adjoin=not self.is_planar)
        first = builder.index(offset_of(team.job, self.images, strides))

        def squares(term: Tile) -> Total:
            loaded = x.load(first + term * (width * channel_stride), width, channel_stride, multiple)
            return across_lanes([builder.variable("squares", DataType.FP32, width, loaded * loaded)], _added)

        (energy,) = team.reduce(terms, [builder.variable("nothing", DataType.FP32, 1, 0)], squares, _added)
        with team.leader():
            builder.tensor(self.energies).store(team.job, energy)

    def transform_pixels(self) -> None:
        builder = self.builder
        index, line, channel = self._share_out(self.channels)
        image, top, left = self._corner(line)
        pixels = self._pixels(image, top, left, channel)
        self._store(self.transformed_pixels, index, self.lines * self.channels, _transformed(_FOR_PIXELS, pixels))
        with builder.writer.op_if(channel, "==", 0):
            energies = builder.tensor(self.energies)
            grid = self._around(top, left, lambda *at: energies.load(dot((image, *at), energies.layout.strides)))
            builder.tensor(self.evenness).store(line, self._is_even(grid, top, left).cast(DataType.INT32))

    def multiply(self) -> None:
        builder, depth = self.builder, self.channels

        def factor(number: int, lines: int, along_depth: bool) -> Factor:
            memory, strides = builder.tensor(number), (depth, 1) if along_depth else (1, lines)
            width = widest_dividing(VECTOR, depth) if along_depth else VECTOR

            def reader(position: Index, line: Tile) -> Reader:
                base = dot((position, line), (lines * depth, strides[0]))
                return lambda k: memory.load(dot([k], strides[1:], base), width, 1, width)

            return Factor(lines, along_depth, width, reader)

        filters = factor(self.transformed_weights, self.filters, True)
        tiles = factor(self.transformed_pixels, self.lines, not self.is_planar)
        left, right = (filters, tiles) if self.is_planar else (tiles, filters)

        def store(position: Index, row: Tile, column: Tile, sums: Tile) -> None:
            index = dot((position, row), (left.size * right.size, right.size), column)
            builder.tensor(self.sums).store(index, sums, 1, sums.width)

        write_gemm(builder, _POSITIONS, left, right, depth, DataType.FP32, store)

    def finish(self, chain: Chain) -> None:
        builder, writer, conv = self.builder, self.builder.writer, self.conv
        index, line, channel = self._share_out(self.filters)
        with writer.op_if((line >= self.tiles) | (builder.tensor(self.evenness).load(line) == 0)):
            writer.op_return()
        image, top, left = self._corner(line)
        bias, added = builder.tensors(self.addends)
        finisher = Finisher(builder, conv.stage, bias, added, chain)
        strides, (height, breadth) = conv.axes.strides(dense_strides(conv.outputs[0].shape, 1)), self.sides
        width = widest_dividing(_OUTPUTS, breadth) if self.is_planar else 1

        # Loops over arrays, so that whatever follows the convolution is written once and not for each output.
        outputs, residuals = (writer.declare_array(name, DataType.FP32, _OUTPUTS**2) for name in ("outputs", "added"))
        if added:
            with writer.op_range(builder.index(0), _OUTPUTS**2, width) as at:
                y, x = ckw.minimum(top + at / _OUTPUTS, height - 1), ckw.minimum(left + at % _OUTPUTS, breadth - width)
                residuals.store(at, added.load_flat(conv.outputs[0].shape, dot((image, y, x, channel), strides), width))
        memory, spacing = builder.tensor(self.sums), self.lines * self.filters
        sums = _grid(_PIXELS, lambda row, column: memory.load(index + (row * _PIXELS + column) * spacing))
        for row, values in enumerate(_transformed(_FOR_SUMS, sums)):
            outputs.store(row * _OUTPUTS, ckw.concatenate(values))
        with writer.op_range(builder.index(0), _OUTPUTS**2, width) as at:
            y, x = top + at / _OUTPUTS, left + at % _OUTPUTS
            with writer.op_if((y < height) & (x < breadth)):
                residual = residuals.load(at, width) if added else None
                finisher.finish(dot((image, y, x, channel), strides), outputs.load(at, width), channel, 1, residual)

    def is_left_out(self, pixel: Tile) -> Tile:
        image, y, x = unravel(pixel, (self.conv.batch, *self.sides))
        tile = dot((image, quotient(y, _OUTPUTS), quotient(x, _OUTPUTS)), dense_strides(self.grid, 1))
        return self.builder.tensor(self.evenness).load(tile) == 0

    def _is_even(self, energies: Grid, top: Tile, left: Tile) -> Tile:
        """Only the outputs that the result has count. An infinity or a NaN fails, since the comparisons subtract."""
        share = _sum([each for row in energies for each in row]) * _LEAST_SHARE
        threes = [[_sum(row[at : at + _TAPS]) for at in range(_OUTPUTS)] for row in energies]
        tests = []
        for row, column in itertools.product(range(_OUTPUTS), repeat=2):
            window = _sum([each[column] for each in threes[row : row + _TAPS]])
            is_outside = (top + row >= self.sides[0]) | (left + column >= self.sides[1])
            tests.append(is_outside | (window - share >= 0))
        return functools.reduce(operator.and_, tests)

    def _share_out(self, channels: int) -> tuple[Tile, Tile, Tile]:
        """A work-item for each element of a position's matrix: its index there, its tile and its channel."""
        index = self.builder.first_of(self.lines * channels, 1)
        if self.is_planar:
            channel, line = unravel(index, (channels, self.lines))
        else:
            line, channel = unravel(index, (self.lines, channels))
        return index, self.builder.index(line), self.builder.index(channel)

    def _corner(self, line: Tile) -> tuple[Index, Tile, Tile]:
        """The image, row and column of a tile's first output."""
        image, row, column = unravel(ckw.minimum(line, self.tiles - 1), self.grid)
        return image, self.builder.index(row) * _OUTPUTS, self.builder.index(column) * _OUTPUTS

    def _around(self, top: Tile, left: Tile, read: Callable[[Tile, Tile], Tile]) -> Grid:
        """`read(y, x)` for the pixels under a tile, and 0 outside the image."""
        vertical, horizontal = self.conv.slides
        ys = [top + (step - vertical.before) for step in range(_PIXELS)]
        xs = [left + (step - horizontal.before) for step in range(_PIXELS)]
        rows = [ckw.clamp(y, 0, vertical.extent - 1) for y in ys]
        columns = [ckw.clamp(x, 0, horizontal.extent - 1) for x in xs]
        # Reading the nearest pixel and dropping it needs no branches, which are slow to compile.
        return _grid(
            _PIXELS, lambda i, j: ckw.where((rows[i] == ys[i]) & (columns[j] == xs[j]), read(rows[i], columns[j]), 0)
        )

    def _pixels(self, image: Index, top: Tile, left: Tile, channel: Index) -> Grid:
        x = self.builder.tensor(self.x)
        image_stride, *strides, channel_stride = self.conv.axes.strides(x.layout.strides)
        plane = dot((image, channel), (image_stride, channel_stride))
        return self._around(top, left, lambda *at: x.load(dot(at, strides, plane)))

    def _taps(self, filter_index: Index, channel: Index) -> Grid:
        weights = self.builder.tensor(self.weights)
        filter_stride, *strides, channel_stride = self.conv.weight_axes.strides(weights.layout.strides)
        first = dot((filter_index, channel), (filter_stride, channel_stride))
        return _grid(_TAPS, lambda *tap: weights.load(dot(tap, strides, first)))

    def _store(self, number: int, index: Tile, spacing: int, grid: Grid) -> None:
        for position, value in enumerate(itertools.chain(*grid)):
            self.builder.tensor(number).store(index + position * spacing, value)


def _grid(side: int, element: Callable[[int, int], Tile]) -> Grid:
    return [[element(row, column) for column in range(side)] for row in range(side)]


def _transformed(matrix: np.ndarray, grid: Grid) -> Grid:
    """`matrix @ grid @ matrix.T`. Each of the two rounds transforms the rows, and transposes."""
    for _ in range(2):
        grid = [[_weighted_sum(factors, row) for row in grid] for factors in matrix.tolist()]
    return grid


def _weighted_sum(factors: Sequence[float], values: Sequence[Tile]) -> Tile:
    (factor, value), *others = (term for term in zip(factors, values, strict=True) if term[0])
    total = value * factor
    for factor, value in others:
        total = ckw.fma(value, factor, total)
    return total


def _sum(values: Sequence[Tile]) -> Tile:
    return functools.reduce(operator.add, values)


def _added(a: Total, b: Total) -> Total:
    return [a[0] + b[0]]
