"""Sums, means, products, extremes and their positions, over any axes. A team of work-items makes each result."""

from __future__ import annotations

import math

import numpy as np

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.memory import offset_of, tile_type
from acl.cl._kernels.numbers import as_type, is_nan, limits, nearest_code
from acl.cl._kernels.reduction import Team, Total
from acl.cl._kernels.sizes import same
from acl.core.errors import Error
from acl.operators.reduction.folding import Operation
from acl.operators.reduction.operator import Reduction, ReductionType


def write_reduction(builder: Builder, step: Step, chain: Chain) -> None:
    reduction = step.operator
    assert isinstance(reduction, Reduction) and step.inputs[0] is not None
    x, (info,), (result,) = builder.tensor(step.inputs[0]), reduction.inputs, reduction.outputs
    operation, is_float = reduction.operation, info.dtype.kind == "f"
    if result.quantization and operation in (Operation.PRODUCT, Operation.SUM_OF_SQUARES):
        raise Error(f"acl.cl has no {reduction.op.name.lower()} of codes, got {info}; use the CPU function")
    if reduction.op is ReductionType.MEAN and not is_float and info.dtype.itemsize == 8:
        raise Error(f"acl.cl has no mean of 64-bit integers, got {info}; use the CPU function")
    # Sums and products of integers wrap, which in OpenCL C only unsigned ones may.
    working = DataType.UINT64 if not is_float and operation < Operation.EXTREME else x.type

    def offset(index: Tile, axes: list[int]) -> Tile:
        return builder.index(
            offset_of(index, [info.shape[each] for each in axes], [x.layout.strides[each] for each in axes])
        )

    kept, axes = [axis for axis in range(info.ndim) if axis not in reduction.axes], list(reduction.axes)
    team = Team(
        builder, result.size, reduction.count, terms_adjoin=any(same(x.layout.strides[axis], 1) for axis in axes)
    )
    first, is_least = offset(team.job, kept), reduction.op in (ReductionType.MIN, ReductionType.ARGMIN)

    def term(i: Tile) -> Total:
        value = x.load(first + offset(i, axes))
        value = as_type(value != 0 if info.dtype == bool else value, working)
        if operation is Operation.POSITION:
            return [value, i]
        return [value * value if operation is Operation.SUM_OF_SQUARES else value]

    def beats(a: Tile, b: Tile) -> Tile:
        """A NaN beats any number."""
        is_better = a < b if is_least else a > b
        return is_better | (is_nan(a) & (b == b)) if is_float else is_better

    def combine(a: Total, b: Total) -> Total:
        if operation < Operation.EXTREME:
            return [a[0] * b[0] if operation is Operation.PRODUCT else a[0] + b[0]]
        takes_b = beats(b[0], a[0])
        if operation is Operation.POSITION:  # Of equals, the first.
            takes_b = takes_b | (~beats(a[0], b[0]) & (b[1] < a[1]))
        return [ckw.where(takes_b, second, first) for first, second in zip(a, b, strict=True)]

    lowest, highest = (-math.inf, math.inf) if is_float else limits(x.type.value)
    start = int(operation is Operation.PRODUCT) if operation < Operation.EXTREME else highest if is_least else lowest
    nothing = [builder.variable("nothing", working, 1, start)]
    if operation is Operation.POSITION:
        nothing.append(builder.variable("nowhere", builder.index_type, 1, reduction.count))
    total = team.reduce(reduction.count, nothing, term, combine)[-1]
    with team.leader():
        chain.finish(team.job, as_type(_result(builder, reduction, total), tile_type(result.dtype)))


def _result(builder: Builder, reduction: Reduction, total: Tile) -> Tile:
    """`Reduction` states the formulas."""
    (x,), (result,), is_mean = reduction.inputs, reduction.outputs, reduction.op is ReductionType.MEAN
    if x.dtype.kind == "f":
        return total / builder.writer.argument("count", reduction.count, total.data_type) if is_mean else total
    given, wanted, is_sum = x.quantization, result.quantization, reduction.operation is Operation.SUM
    total = total.bitcast(DataType.INT64) if is_sum and (is_mean or wanted) else total
    count = builder.writer.argument("count", reduction.count, DataType.INT64)
    if given and wanted and (given != wanted or (is_sum and (reduction.ties_to_even or not is_mean))):
        offset = builder.scalar("input offset", np.int64(given.offset))
        centred = as_type(total, DataType.INT64) - (count * offset if is_sum else offset)
        divisor = wanted.scale / given.scale * (reduction.count if is_mean else 1)
        real = centred.cast(DataType.FP64) / builder.writer.argument("divisor", divisor, DataType.FP64)
        return nearest_code(ckw.rint(real) + builder.scalar("offset", np.float64(wanted.offset)), result.dtype)
    if is_mean:
        return ckw.where(total < 0, total - (count >> 1), total + (count >> 1)) / count
    return total
