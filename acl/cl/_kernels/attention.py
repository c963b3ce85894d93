"""Attention. A work-item takes one query through the keys, and rescales its sums as its peak grows.

A work-group has neighbouring queries of one head. On a GPU it copies a block of keys at a time to local memory, with
their values and masks. Where there are few queries, several work-items share out each one's keys, and merge their sums.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.gemm import VECTOR, add_product
from acl.cl._kernels.memory import Index, Memory, dot, quotient, unravel, widest_dividing
from acl.cl._kernels.numbers import is_nan
from acl.cl._kernels.reduction import across_lanes
from acl.cl._kernels.sizes import same
from acl.cl._kernels.windows import only_if
from acl.core.errors import Error
from acl.core.sizes import ceil_div, less, maximum, minimum, settle
from acl.core.strides import Strides
from acl.operators.attention import Attention

_MOST_VECTORS = 64  # Of a query's results, which stay in registers.
_MOST_KEPT = 160  # Floats of a query and its results, if the query is to stay in registers too.
_LARGEST_GROUP = 128
_BUSY_QUERIES = 96  # Per compute unit of a GPU.
_CREW = 8  # The work-items of a query, where there are fewer than that.
_BLOCKS = 64, 32, 16, 8, 4  # Of keys.
_LOCAL_FLOATS = 6400  # For a block. With the slack and the crews' sums, that is within the 32 KB of every device.


def write_attention(builder: Builder, step: Step, chain: Chain) -> None:
    attention = step.operator
    assert isinstance(attention, Attention)
    if any(attention.inputs[5:]):
        raise Error("acl.cl's attention takes no counts, offsets or sinks; use the CPU function")
    is_too_deep = attention.value_depth > _MOST_VECTORS * widest_dividing(VECTOR, settle(attention.value_depth))
    if not attention.keys or not attention.depth or is_too_deep:
        raise Error(f"acl.cl has no attention to keys of {attention.inputs[1]} with a result of {attention.outputs[0]}")
    kernel = _AttentionKernel(builder, attention, *builder.tensors(step.inputs[:5]))
    kernel.add_all_keys()
    kernel.finish(chain)


class _AttentionKernel:
    def __init__(
        self, builder: Builder, attention: Attention, q: Memory, k: Memory, v: Memory, *masks: Memory | None
    ) -> None:
        self.builder, self.attention, self.options = builder, attention, attention.options
        self.depth, self.value_depth = settle(attention.depth), settle(attention.value_depth)  # They size registers.
        self.width, self.value_width = (widest_dividing(VECTOR, each) for each in (self.depth, self.value_depth))
        self.crew = crew = _Crew(builder, attention.heads, attention.queries)
        leading = attention.outputs[0].shape[:-2]
        head = unravel(crew.head, leading)
        key_head = [*head[:-1], quotient(head[-1], attention.group)] if head else []
        self.queries = _Matrix(builder, q, q.layout.strides, head, attention.queries, self.depth)
        self.keys = _Matrix(builder, k, k.layout.strides, key_head, attention.keys, self.depth)
        self.values = _Matrix(builder, v, v.layout.strides, key_head, attention.keys, self.value_depth)
        scores = attention.queries, attention.keys
        self.bias, self.keep = (
            mask and _Matrix(builder, mask, mask.layout.broadcast_strides((*leading, *scores)), head, *scores)
            for mask in masks
        )
        keeps_query = builder.target.is_gpu and self.depth + self.value_depth <= _MOST_KEPT
        columns = range(0, self.depth if keeps_query else 0, self.width)
        self.kept = {column: self.queries.load(crew.query, column, self.width) for column in columns}
        self.peak = builder.variable("peak", DataType.FP32, 1, -math.inf)
        self.total = builder.variable("total", DataType.FP32, 1, 0)
        columns = range(0, self.value_depth, self.value_width)
        self.sums = {column: builder.variable("sums", DataType.FP32, self.value_width, 0) for column in columns}

    def add_all_keys(self) -> None:
        crew, writer = self.crew, self.builder.writer
        start, stop = self._visible(crew.query)
        # Neighbours would read a mask far apart, unless all the queries share it.
        masks = [mask for mask in (self.bias, self.keep) if mask and not any(same(step, 0) for step in mask.strides)]
        floats = self.depth + self.value_depth + len(masks) * crew.queries
        block = next((keys for keys in _BLOCKS if keys * floats <= _LOCAL_FLOATS), None)
        if not (block and self.builder.target.is_gpu):
            self._add_keys(start, stop)
            return
        self.keys.reserve(block, self.depth, self.width)
        self.values.reserve(block, self.value_depth, self.value_width)
        for mask in masks:
            mask.reserve(crew.queries, block, 1, slack=1)
        earliest, latest = self._visible(crew.first)[0], self._visible(crew.first + (crew.queries - 1))[1]
        with writer.op_range(earliest, latest, block) as first:
            self.keys.copy(crew, first, 0)
            self.values.copy(crew, first, 0)
            for mask in masks:
                mask.copy(crew, crew.first, first)
            writer.op_barrier()
            self._add_keys(ckw.maximum(start, first), ckw.minimum(stop, first + block))
            writer.op_barrier()

    def finish(self, chain: Chain) -> None:
        crew, writer, options = self.crew, self.builder.writer, self.options
        if crew.size > 1:
            self._rescale(crew.merged(self.peak, ckw.maximum))
        total, (start, stop) = crew.merged(self.total, operator.add), self._visible(crew.query)
        is_void = stop <= start
        if options["is_guarded"] or options["clears_masked"]:
            is_void = is_void | (total == 0)
        if options["is_guarded"]:
            is_void = is_void | is_nan(total)
        first = dot((crew.head, crew.query), (self.attention.queries * self.value_depth, self.value_depth))
        for column, each in self.sums.items():
            each[:] = crew.merged(each, operator.add) / total
            with writer.op_if(is_void):
                each[:] = 0
            with writer.op_if(crew.leads):
                chain.finish(first + column, each)

    def _visible(self, query: Tile) -> tuple[Tile, Tile]:
        """The range of keys that a query sees."""
        attention, offset, window = self.attention, self.options["offset"], self.options["window"]
        start, stop = self.builder.index(0), self.builder.index(attention.keys)
        # These bounds keep the arithmetic within the index type, and change nothing that a query sees.
        reach = attention.keys + attention.queries
        if self.options["is_causal"]:
            stop = ckw.minimum(query + (minimum(maximum(offset, -reach), reach) + 1), stop)
        if window:
            start = ckw.maximum(query + (minimum(maximum(offset - window, -reach), reach) + 1), 0)
        return start, stop

    def _add_keys(self, start: Tile, stop: Tile) -> None:
        writer = self.builder.writer
        with writer.op_range(start + self.crew.member, stop, self.crew.size, unroll=2 if self.kept else None) as key:
            score = self._score(key)
            with writer.op_if(score, ">", self.peak):
                self._rescale(score)
            weight = ckw.exp(score - _shift(self.peak))
            self.total[:] = self.total + weight
            for column, each in self.sums.items():
                add_product(each, self.values.load(key, column, self.value_width), weight)

    def _score(self, key: Tile) -> Tile:
        builder, options, query, width = self.builder, self.options, self.crew.query, self.width
        products = builder.variable("products", DataType.FP32, width, 0)
        for column, part in self.kept.items():
            add_product(products, part, self.keys.load(key, column, width))
        if not self.kept:
            with builder.writer.op_range(builder.index(0), self.depth, width) as at:
                add_product(products, self.queries.load(query, at, width), self.keys.load(key, at, width))
        score = across_lanes([products], lambda a, b: [a[0] + b[0]])[0] * builder.real("scale", options["scale"])
        if cap := options["softcap"]:
            score = ckw.tanh(score * (1 / cap)) * cap
        if self.bias and not options["fills_first"]:
            score = score + self.bias.load(query, key)
        if self.keep:
            with np.errstate(over="ignore"):
                score = ckw.where(self.keep.load(query, key) != 0, score, np.float32(options["fill"]).item())
        return score + self.bias.load(query, key) if self.bias and options["fills_first"] else score

    def _rescale(self, peak: Tile) -> None:
        decay = ckw.exp(self.peak - _shift(peak))
        self.peak[:] = peak
        for each in self.total, *self.sums.values():
            each[:] = each * decay


def _shift(peak: Tile) -> Tile:
    """What to subtract from scores. While all of them are -inf, their weights must be 0 and not NaN."""
    return ckw.where(peak == -math.inf, 0, peak)


class _Crew:
    """The `size` work-items of a `query`. Their group has `queries` of them, of one `head`, from the `first` on."""

    def __init__(self, builder: Builder, heads: int, queries: int) -> None:
        self._writer, target = builder.writer, builder.target
        self.group_size = min(target.largest_group, _LARGEST_GROUP) if target.is_gpu else 1
        has_few = less(heads * queries, target.compute_units * _BUSY_QUERIES) + less(2 * queries, self.group_size)
        self.size = min(_CREW, self.group_size) if target.is_gpu and has_few else 1
        self.queries = self.group_size // self.size
        bands = ceil_div(queries, self.queries)
        group, self.item = builder.work_group(heads * bands, self.group_size)
        self.head, band = map(builder.index, unravel(group, (heads, bands)))
        self.first, self.member, self._place = band * self.queries, self.item / self.queries, self.item % self.queries
        # Spare work-items must still reach the barriers, so they repeat the last query.
        query = self.first + self._place
        self.query, self.leads = ckw.minimum(query, queries - 1), (query < queries) & (self.member == 0)
        if self.size > 1:
            self._local = builder.writer.declare_array("merged", DataType.FP32, self.group_size * VECTOR, local=True)

    def merged(self, own: Tile, combine: Callable[[Tile, Tile], Tile]) -> Tile:
        if self.size == 1:
            return own
        self._local.store(self.item * own.width, own)
        self._writer.op_barrier()
        places = (self._place + member * self.queries for member in range(self.size))
        result = functools.reduce(combine, [self._local.load(place * own.width, own.width) for place in places])
        self._writer.op_barrier()
        return result


class _Matrix:
    """One head of a tensor. Once the group has copied a block of it to local memory, `load` reads only there."""

    def __init__(
        self, builder: Builder, memory: Memory, strides: Strides, head: Sequence[Index], rows: int, columns: int
    ) -> None:
        self._builder, self._memory, self._last = builder, memory, (rows - 1, columns - 1)
        self._start, self.strides = dot(head, strides[:-2]), strides[-2:]
        self._multiple = widest_dividing(VECTOR, *strides[:-1])
        self._corner: tuple[Index, Index] | None = None

    def load(self, row: Index, column: Index, width: int = 1) -> Tile:
        if self._corner:
            return self._local.load((row - self._corner[0]) * self._pitch + (column - self._corner[1]), width)
        offset = dot((row, column), self.strides, self._start)
        return self._memory.load(offset, width, self.strides[1], min(self._multiple, width))

    def reserve(self, rows: int, columns: int, width: int, slack: int = 0) -> None:
        """Room for a block. `slack` after each row spreads the rows over the banks."""
        self._block, self._width, self._pitch = (rows, columns), width, columns + slack
        self._builder.writer.new_id_space()
        self._local = self._builder.writer.declare_array("block", self._memory.type, rows * self._pitch, local=True)

    def copy(self, crew: _Crew, top: Index, left: Index) -> None:
        """Neighbours read along a row. What lies past the matrix repeats its edge."""
        builder, width, size = self._builder, self._width, math.prod(self._block)
        steps, self._corner = ceil_div(size, crew.group_size * width), None
        with builder.writer.op_range(builder.index(0), steps, unroll=min(steps, 16)) as step:
            at = (step * crew.group_size + crew.item) * width
            with only_if(builder, at < size if size % (crew.group_size * width) else None):
                row, column = map(builder.index, unravel(at, self._block))
                loaded = self.load(
                    ckw.minimum(top + row, self._last[0]), ckw.minimum(left + column, self._last[1]), width
                )
                self._local.store(
                    row * self._pitch + column, builder.variable("copied", loaded.data_type, width, loaded)
                )
        self._corner = top, left
