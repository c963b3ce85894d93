"""The tiled matrix product under matmul and convolution.

A work-group makes a block of up to 128 by 128 sums. It takes the depth in slices: while it multiplies one from local
memory, the next is on its way into registers. Each work-item keeps up to 8 by 8 sums. Where that would give too few
groups, the block is small, and the group's teams each take a part of every slice.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.memory import Index, dot, lanes, unravel, widest_dividing
from acl.cl._kernels.sizes import divides, same
from acl.cl._kernels.tiling import VECTOR, Extents, Tiling, best_tiling
from acl.cl._kernels.windows import only_if
from acl.core.records import NamedTuple
from acl.core.sizes import ceil_div

_WARP = 32  # The work-items whose reads a GPU merges.
_RUN = 16  # The most elements along the depth that neighbours fetch. More would be stored to the same banks.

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
    is_wanted: Callable[[Tile], Tile] | None = None  # Of a line. A group whose block has no such line does nothing.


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
    extents, most_vectors = Extents(batches, left.size, right.size, depth), (left.most_vectors, right.most_vectors)
    block = _Block(
        builder, best_tiling(builder.target, extents, most_vectors, sum_type.size), batches, left, right, sum_type
    )
    if not same(depth, 0):
        block.multiply(depth)
    share = block.own_sums if block.tiling.teams == 1 else block.merged_sums
    with share(widest_dividing(VECTOR, right.size)) as (line, other_line, sums):
        row, column = block.rows.first + line, block.columns.first + other_line
        with builder.writer.op_if((row < left.size) & (column < right.size)):
            finish(block.batch, row, column, sums)


class _Block:
    """The sums that a work-group makes."""

    def __init__(
        self, builder: Builder, tiling: Tiling, batches: int, left: Factor, right: Factor, sum_type: DataType
    ) -> None:
        self._builder, self._writer, self.tiling, factors = builder, builder.writer, tiling, (left, right)
        counts = [ceil_div(factor.size, lines) for factor, lines in zip(factors, tiling.block, strict=True)]
        group, self._item = builder.work_group(batches * counts[0] * counts[1], tiling.group_size)
        self.batch, *place = unravel(group, (batches, *counts))
        firsts = [builder.index(at) * lines for at, lines in zip(place, tiling.block, strict=True)]
        for factor, first, lines in zip(factors, firsts, tiling.block, strict=True):
            if factor.is_wanted:
                self._return_unless_any(factor.is_wanted, first, ckw.minimum(first + lines, factor.size))
        self._team, *position = unravel(self._item, (tiling.teams, *tiling.items))
        self._local = self._writer.declare_array("slices", sum_type, tiling.local_elements, local=True)
        self.rows, self.columns = (
            _Panel(builder, self._local, tiling, side, factor, self.batch, firsts[side], position[side], self._item)
            for side, factor in enumerate(factors)
        )
        self._sums = builder.variable("sums", sum_type, VECTOR * tiling.vectors[1], 0, VECTOR * tiling.vectors[0])

    def multiply(self, depth: int) -> None:
        builder, writer, tiling, panels = self._builder, self._writer, self.tiling, (self.rows, self.columns)
        for panel in panels:
            panel.fetch(builder.index(0), depth)
        with writer.op_range(builder.index(tiling.slice), depth + tiling.slice, tiling.slice, unroll=1) as following:
            for panel in panels:
                panel.publish()
            writer.op_barrier()
            with writer.op_if(following, "<", depth):
                for panel in panels:
                    panel.fetch(following, depth)
            unroll = tiling.steps if builder.target.is_gpu else 1
            with writer.op_range(builder.index(0), tiling.steps, unroll=unroll) as step:
                k = dot([step], [tiling.teams], self._team)
                column, row = self.rows.read(k), self.columns.read(k)
                for total, value in zip(self._sums, lanes(column), strict=True):
                    add_product(total, value, row)
            writer.op_barrier()

    @contextlib.contextmanager
    def own_sums(self, width: int) -> Iterator[tuple[Tile, Tile, Tile]]:
        """A loop over vectors of sums, with their row and column in the block. So what follows is written once."""
        sums, count = self._sums, self._sums.height * self._sums.width
        spilled = self._writer.declare_array("spilled", sums.data_type, count)
        for row in range(sums.height):
            spilled.store(row * sums.width, sums[row])
        with self._writer.op_range(self._builder.index(0), count, width) as at:
            yield self.rows.line(at / sums.width), self.columns.line(at % sums.width), spilled.load(at, width)

    @contextlib.contextmanager
    def merged_sums(self, width: int) -> Iterator[tuple[Tile, Tile, Tile]]:
        """Likewise over a share of the block, with the teams' sums added up."""
        sums, index, (height, pitch) = self._sums, self._builder.index, self.tiling.block
        for row, column in itertools.product(range(sums.height), range(0, sums.width, VECTOR)):
            place = self._team, self.rows.line(index(row)), self.columns.line(index(column))
            self._local.store(dot(place, (height * pitch, pitch, 1)), sums[row, column : column + VECTOR])
        self._writer.op_barrier()
        with self._writer.op_range(self._item * width, height * pitch, self.tiling.group_size * width) as at:
            first, *others = (self._local.load(at + team * height * pitch, width) for team in range(self.tiling.teams))
            yield at / pitch, at % pitch, sum(others, first)

    def _return_unless_any(self, is_wanted: Callable[[Tile], Tile], start: Tile, stop: Tile) -> None:
        writer = self._writer
        found = writer.declare_array("found", DataType.INT32, 1, local=True)
        with writer.op_if(self._item, "==", 0):
            found.store(0, 0)
        writer.op_barrier()
        with writer.op_range(start + self._item, stop, self.tiling.group_size) as line, writer.op_if(is_wanted(line)):
            found.store(0, 1)
        writer.op_barrier()
        with writer.op_if(found.load(0), "==", 0):
            writer.op_return()


def add_product(total: Tile, a: Tile, b: Tile) -> None:
    total[:] = ckw.fma(a, b, total) if total.data_type.is_float else a * b + total


def _places(factor: Factor, item: Tile, lines: int, depth: int, items: int) -> tuple[list[tuple[Index, Index]], int]:
    """The line and k of each vector that a work-item fetches from a slice, and how many work-items fetch any.

    A work-item's vectors share few k, since a new k costs divisions.
    """
    extent, across = (depth, lines) if factor.along_depth else (lines, depth)
    vectors = extent // factor.width
    neighbours = min(vectors, items, _RUN // factor.width if factor.along_depth else _WARP)
    if factor.along_depth:
        runs = min(vectors, items) // neighbours
        rows = min(across, items // neighbours // runs)
    else:
        rows = min(across, items // neighbours)
        runs = min(vectors, items // rows) // neighbours
    run, row, lane = unravel(item, (runs, rows, neighbours))
    start = dot((run, lane), (neighbours * factor.width, factor.width))
    inner = [start + first for first in range(0, extent, runs * neighbours * factor.width)]
    outer = [row + first for first in range(0, across, rows)]
    places = itertools.product(outer, inner) if factor.along_depth else itertools.product(inner, outer)
    return list(places), runs * rows * neighbours


class _Panel:
    """A factor's share of a slice: fetched by the whole group, and held in local memory with k outermost."""

    def __init__(
        self,
        builder: Builder,
        local: ckw.Array,
        tiling: Tiling,
        side: int,
        factor: Factor,
        batch: Index,
        first: Tile,
        position: Index,
        item: Tile,
    ) -> None:
        self._builder, self._local, self._factor, self._slice = builder, local, factor, tiling.slice
        self._vectors, self._spacing = tiling.vectors[side], tiling.items[side] * VECTOR
        self.first, self._own = first, builder.index(position) * VECTOR
        self._pitch, self._start = tiling.pitches[side], side * tiling.slice * tiling.pitches[0]
        places, fetchers = _places(factor, item, tiling.block[side], tiling.slice, tiling.group_size)
        self._fetches = item < fetchers if fetchers < tiling.group_size else None
        self._parts = []
        for line, k in places:
            # Lines past the end repeat the last ones, and their sums are dropped.
            last = factor.size - (1 if factor.along_depth else factor.width)
            read = factor.reader(batch, ckw.minimum(first + line, last))
            held = builder.variable("held", local.data_type, factor.width, 0)
            self._parts.append((read, k, self._start + k * self._pitch + line, held))

    def fetch(self, first_k: Tile, depth: int) -> None:
        with only_if(self._builder, self._fetches):
            for read, k, _, held in self._parts:
                if divides(self._slice, depth):
                    held[:] = read(first_k + k)
                    continue
                held[:] = 0
                with self._builder.writer.op_if(first_k + k, "<", depth):
                    held[:] = read(first_k + k)

    def publish(self) -> None:
        with only_if(self._builder, self._fetches):
            for _, _, place, held in self._parts:
                for step, part in enumerate(lanes(held) if self._factor.along_depth else [held]):
                    self._local.store(place + step * self._pitch, part)

    def read(self, k: Tile) -> Tile:
        """This work-item's lines. Its vectors lie far apart, so that neighbours read neighbouring ones."""
        first = k * self._pitch + self._own + self._start
        return ckw.concatenate([self._local.load(first + i * self._spacing, VECTOR) for i in range(self._vectors)])

    def line(self, lane: Tile) -> Tile:
        """The line of the block that a lane of `read` comes from."""
        return self._own + lane / VECTOR * self._spacing + lane % VECTOR
