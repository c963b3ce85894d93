"""Quantization by a range that is found at run time, in the steps of `elementwise/dynamic_quantization.pyx`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.memory import widest_dividing
from acl.cl._kernels.numbers import nearest_code, without_nan
from acl.cl._kernels.reduction import Team, Total
from acl.core.sizes import ceil_div

_CHUNK = 4096


def write_dynamic_scaling(builder: Builder, step: Step, chain: Chain) -> None:
    """One kernel finds the range of each chunk, and another that of them all."""
    (info,), (source,) = step.operator.inputs, step.inputs
    chunks = ceil_div(info.size, _CHUNK)
    ranges = builder.temporary((chunks, 2), np.float32)

    (x,), team = builder.tensors([source]), Team(builder, chunks, _CHUNK, terms_adjoin=True)
    first = team.job * _CHUNK
    count = ckw.minimum(builder.count(info.size) - first, _CHUNK)
    extremes = _range(builder, team, count, lambda i: [x.load_flat(info.shape, first + i, 1)] * 2)
    with team.leader():
        builder.tensor(ranges).store(team.job * 2, ckw.concatenate(extremes))
    builder.next_kernel("ranges")

    pairs, team = builder.tensor(ranges), Team(builder, 1, chunks, terms_adjoin=True)
    low, high = _range(builder, team, builder.count(chunks), lambda i: [pairs.load(2 * i), pairs.load(2 * i + 1)])
    scale = builder.divide_exactly(high - low, 255)
    scale = ckw.where(scale == 0, 1, scale)
    offset = ckw.clamp(without_nan(ckw.rint(builder.divide_exactly(-low, scale))), 0, 255)
    with team.leader():
        chain.finish(builder.index(0), ckw.concatenate([scale, offset]))


def _range(builder: Builder, team: Team, count: Tile, term: Callable[[Tile], Total]) -> Total:
    """It includes zero, and passes over NaN."""
    zero = builder.variable("zero", DataType.FP32, 1, 0)
    return team.reduce(count, [zero, zero], term, lambda a, b: [ckw.minimum(a[0], b[0]), ckw.maximum(a[1], b[1])])


def write_dynamic_codes(builder: Builder, step: Step, chain: Chain) -> None:
    (x, scaling), (result,) = builder.tensors(step.inputs), step.operator.outputs
    width = widest_dividing(4, result.size)
    index = builder.first_of(result.size, width)
    scale, offset = (scaling.load_flat((2,), place, 1) for place in range(2))
    values = builder.variable("values", DataType.FP32, width, x.load_flat(result.shape, index, width))
    chain.finish(index, nearest_code(without_nan(ckw.rint(builder.divide_exactly(values, scale)) + offset), np.uint8))
