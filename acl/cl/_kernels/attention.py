"""Attention. A work-item takes one query through all the keys, and rescales its sums as its peak grows."""

from __future__ import annotations

import math

import numpy as np

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.memory import Index, Memory, dot, quotient, unravel, widest_dividing
from acl.cl._kernels.numbers import is_nan
from acl.cl._kernels.reduction import across_lanes
from acl.core.errors import Error
from acl.operators.attention import Attention

_MOST_VECTORS = 64  # Of a query's results, which stay in registers.


def write_attention(builder: Builder, step: Step, chain: Chain) -> None:
    attention, writer = step.operator, builder.writer
    assert isinstance(attention, Attention)
    options, (result,) = attention.options, attention.outputs
    width, value_width = widest_dividing(4, attention.depth), widest_dividing(4, attention.value_depth)
    if any(attention.inputs[5:]):
        raise Error("acl.cl's attention takes no counts, offsets or sinks; use the CPU function")
    if not attention.keys or not attention.depth or attention.value_depth > _MOST_VECTORS * value_width:
        raise Error(f"acl.cl has no attention to keys of {attention.inputs[1]} with a result of {result}")
    q, k, v, bias, keep = builder.tensors(step.inputs[:5])
    row = builder.first_of(attention.heads * attention.queries, 1)
    *leading, query = unravel(row, result.shape[:-1])
    shared = [*leading[:-1], quotient(leading[-1], attention.group)] if leading else []
    queries, keys, values = (
        builder.index(dot(place, memory.layout.strides[: len(place)]))
        for memory, place in ((q, [*leading, query]), (k, shared), (v, shared))
    )

    def vector(memory: Memory, start: Index, at: Index, count: int) -> Tile:
        stride = memory.layout.strides[-1]
        return memory.load(dot([at], [stride], start), count, stride)

    def mask(memory: Memory, key: Tile) -> Tile:
        strides = memory.layout.broadcast_strides((*result.shape[:-1], attention.keys))
        return memory.load(dot([*leading, query, key], strides))

    def score_of(key: Tile) -> Tile:
        products, start = builder.variable("products", DataType.FP32, width, 0), keys + key * k.layout.strides[-2]
        with writer.op_range(builder.index(0), attention.depth, width) as at:
            products[:] = products + vector(q, queries, at, width) * vector(k, start, at, width)
        score = across_lanes([products], lambda a, b: [a[0] + b[0]])[0] * np.float32(options["scale"]).item()
        if cap := options["softcap"]:
            score = ckw.tanh(score * (1 / cap)) * cap
        if bias and not options["fills_first"]:
            score = score + mask(bias, key)
        if keep:
            with np.errstate(over="ignore"):
                score = ckw.where(mask(keep, key) != 0, score, np.float32(options["fill"]).item())
        return score + mask(bias, key) if bias and options["fills_first"] else score

    # These bounds keep the arithmetic within the index type, and change nothing that a query sees.
    reach, offset, window = attention.keys + attention.queries, int(options["offset"]), int(options["window"])
    position, start, stop = builder.index(query), builder.index(0), builder.index(attention.keys)
    if options["is_causal"]:
        stop = ckw.minimum(position + (min(max(offset, -reach), reach) + 1), stop)
    if window:
        start = ckw.maximum(position + (min(max(offset - window, -reach), reach) + 1), 0)

    peak, total = (
        builder.variable(name, DataType.FP32, 1, value) for name, value in (("peak", -math.inf), ("total", 0))
    )
    columns = range(0, attention.value_depth, value_width)
    sums = [builder.variable("sums", DataType.FP32, value_width, 0) for _ in columns]
    with writer.op_range(start, stop) as key:
        score = score_of(key)
        raised = ckw.maximum(peak, score)
        shift = ckw.where(raised == -math.inf, 0, raised)
        decay, weight = ckw.exp(peak - shift), ckw.exp(score - shift)
        peak[:] = raised
        total[:] = total * decay + weight
        for column, each in zip(columns, sums, strict=True):
            each[:] = each * decay + vector(v, values + key * v.layout.strides[-2], column, value_width) * weight

    is_void = stop <= start
    if options["is_guarded"] or options["clears_masked"]:
        is_void = is_void | (total == 0)
    if options["is_guarded"]:
        is_void = is_void | is_nan(total)
    for column, each in zip(columns, sums, strict=True):
        each[:] = each / total
        with writer.op_if(is_void):
            each[:] = 0
        chain.finish(row * attention.value_depth + column, each)
