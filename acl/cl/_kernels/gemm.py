"""The tiled matrix product under matmul and convolution.

A work-group makes a block of up to 128 by 128 sums. It takes the depth in slices: while it multiplies one from local
memory, the next is on its way into registers. Each work-item keeps up to 8 by 8 sums.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.memory import Index, lanes, unravel, widest_dividing
from acl.core.sizes import ceil_div

VECTOR = 4

_SLICE = 16
_WARP = 32  # The work-items whose reads a GPU merges.

Reader = Callable[[Tile], Tile]


class Factor(NamedTuple):
    """One side of the product, as `size` lines (the rows of the left factor, the columns of the right) by the depth.

    `reader(batch, line)` does what is the same for every k, and gives a function that reads `width` elements at k,
    in the sums' type. They follow each other `along_depth`, or else across the lines; so do neighbouring work-items.
    """

    size: int
    along_depth: bool
    width: int
    reader: Callable[[Index, Tile], Reader]
    most_vectors: int = 2  # Of lines, for a work-item.


def write_gemm(
    builder: Builder,
    batches: int,
    left: Factor,
    right: Factor,
    depth: int,
    sum_type: DataType,
    finish: Callable[[Index, Tile, Tile, Tile], None],
) -> None:
    """`finish(batch, row, column, sums)` gets a few sums of a row, from a column that is a multiple of their width."""
    writer, side = builder.writer, 1 << (builder.target.largest_group.bit_length() - 1) // 2
    # Larger blocks of 64-bit sums wouldn't fit in the local memory that every device has.
    vectors = (1, 1) if sum_type.size == 8 else _vectors_per_item(builder, batches, left, right, side)
    blocks = [
        ceil_div(factor.size, side * VECTOR * count) for factor, count in zip((left, right), vectors, strict=True)
    ]
    group, item = builder.work_group(batches * blocks[0] * blocks[1], side * side)
    batch, block_row, block_column = unravel(group, (batches, *blocks))
    rows = _Panel(builder, "left", left, sum_type, side, vectors[0], batch, block_row, item / side, item)
    columns = _Panel(builder, "right", right, sum_type, side, vectors[1], batch, block_column, item % side, item)
    sums = builder.variable("sums", sum_type, VECTOR * vectors[1], 0, height=VECTOR * vectors[0])

    if depth:
        for panel in rows, columns:
            panel.fetch(builder.index(0), depth)
        with writer.op_range(builder.index(_SLICE), depth + _SLICE, _SLICE, unroll=1) as following:
            for panel in rows, columns:
                panel.publish()
            writer.op_barrier()
            with writer.op_if(following, "<", depth):
                for panel in rows, columns:
                    panel.fetch(following, depth)
            with writer.op_range(builder.index(0), _SLICE, unroll=_SLICE if builder.target.is_gpu else 1) as k:
                _add_outer_product(sums, rows.read(k), columns.read(k))
            writer.op_barrier()

    # A loop over an array, so that whatever follows the product is compiled once and not for each sum.
    width = widest_dividing(VECTOR, right.size)
    spilled = writer.declare_array("spilled", sum_type, sums.height * sums.width)
    for row in range(sums.height):
        spilled.store(row * sums.width, sums[row])
    with writer.op_range(builder.index(0), sums.height * sums.width, width) as at:
        row_at, column_at = rows.line(at / sums.width), columns.line(at % sums.width)
        with writer.op_if((row_at < left.size) & (column_at < right.size)):
            finish(batch, row_at, column_at, spilled.load(at, width))


def _vectors_per_item(builder: Builder, batches: int, left: Factor, right: Factor, side: int) -> tuple[int, int]:
    """The largest block that isn't mostly empty and still gives every compute unit one."""
    small = side * VECTOR
    for choice in (2, 2), (2, 1), (1, 2):
        pairs = list(zip(choice, (left, right), strict=True))
        fills = all(count <= factor.most_vectors and factor.size > small * (count - 1) for count, factor in pairs)
        groups = batches * math.prod(ceil_div(factor.size, small * count) for count, factor in pairs)
        if fills and groups >= builder.target.compute_units:
            return choice
    return 1, 1


def _add_outer_product(sums: Tile, column: Tile, row: Tile) -> None:
    for total, factor in zip(sums, lanes(column), strict=True):
        total[:] = ckw.fma(factor, row, total) if sums.data_type.is_float else factor * row + total


def _places(factor: Factor, item: Tile, lines: int, items: int) -> list[tuple[Tile, Tile]]:
    """The line and k of each vector that a work-item fetches. They share few k, since a new k costs divisions."""
    extent, across = (_SLICE, lines) if factor.along_depth else (lines, _SLICE)
    neighbours = min(extent // factor.width, items, _WARP)
    row, lane = unravel(item, (items // neighbours, neighbours))
    inner = [lane * factor.width + first for first in range(0, extent, neighbours * factor.width)]
    outer = [row + first for first in range(0, across, items // neighbours)]
    return list(itertools.product(outer, inner) if factor.along_depth else itertools.product(inner, outer))


class _Panel:
    """A factor's share of a slice: fetched by the whole group, and held in local memory with k outermost."""

    def __init__(
        self,
        builder: Builder,
        name: str,
        factor: Factor,
        sum_type: DataType,
        side: int,
        vectors: int,
        batch: Index,
        block: Index,
        position: Tile,
        item: Tile,
    ) -> None:
        self._writer, self._factor, self._side, self._vectors = builder.writer, factor, side, vectors
        lines = side * VECTOR * vectors
        self._first_line, self._own = builder.index(block) * lines, position * VECTOR
        self._pitch = lines + VECTOR  # The slack spreads a transposing store over the banks.
        self._local = builder.writer.declare_array(name, sum_type, _SLICE * self._pitch, local=True)
        self._parts = []
        for line, k in _places(factor, item, lines, side * side):
            # Lines past the end repeat the last ones, and their sums are dropped.
            last = factor.size - (1 if factor.along_depth else factor.width)
            read = factor.reader(batch, ckw.minimum(self._first_line + line, last))
            self._parts.append((read, k, k * self._pitch + line, builder.variable(name, sum_type, factor.width, 0)))

    def fetch(self, first_k: Tile, depth: int) -> None:
        for read, k, _, held in self._parts:
            if depth % _SLICE == 0:
                held[:] = read(first_k + k)
                continue
            held[:] = 0
            with self._writer.op_if(first_k + k, "<", depth):
                held[:] = read(first_k + k)

    def publish(self) -> None:
        for _, _, place, held in self._parts:
            for step, part in enumerate(lanes(held) if self._factor.along_depth else [held]):
                self._local.store(place + step * self._pitch, part)

    def read(self, k: Tile) -> Tile:
        """This work-item's lines. Its vectors lie far apart, so that neighbours read neighbouring ones."""
        first = k * self._pitch + self._own
        spacing = self._side * VECTOR
        return ckw.concatenate([self._local.load(first + part * spacing, VECTOR) for part in range(self._vectors)])

    def line(self, lane: Tile) -> Tile:
        """The line that a lane of `read` comes from."""
        return self._first_line + self._own + lane / VECTOR * (self._side * VECTOR) + lane % VECTOR
