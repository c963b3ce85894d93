"""Softmax and its logarithm. A team of work-items goes over a line three times: for its peak, sum and results."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import VECTOR_BYTES, Builder
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.memory import dot, unravel, widest_dividing
from acl.cl._kernels.numbers import as_type, offset_code
from acl.cl._kernels.reduction import Team, Total, across_lanes
from acl.cl._kernels.sizes import same
from acl.operators.normalization.softmax import LogSoftmax, Softmax


def write_softmax(builder: Builder, step: Step, chain: Chain) -> None:
    softmax = step.operator
    assert isinstance(softmax, Softmax) and step.inputs[0] is not None
    x, (result,), (outer, length, inner) = builder.tensor(step.inputs[0]), softmax.outputs, softmax.lines
    # A vector runs along a line if that is dense, and else across neighbouring lines.
    width = widest_dividing(min(VECTOR_BYTES // result.dtype.itemsize, 8), length if same(inner, 1) else inner)
    along, across = (width, 1) if same(inner, 1) else (1, width)
    terms = length // along
    team = Team(builder, outer * inner // across, terms, terms_adjoin=same(inner, 1))
    first = builder.index(dot(unravel(team.job, (outer, inner // across)), (length * inner, across)))
    slope, gain = (builder.real(name, getattr(softmax, name)) for name in ("slope", "gain"))

    def load(i: Tile) -> Tile:
        return as_type(x.load_flat(result.shape, first + i * (along * inner), width), DataType.FP32)

    element = team.kept(load, width)

    def fold(
        op: Callable[[Tile, Tile], Tile], nothing: float, data_type: DataType, term: Callable[[Tile], Tile]
    ) -> Tile:
        def combine(a: Total, b: Total) -> Total:
            return [op(a[0], b[0])]

        def narrowed(i: Tile) -> Total:
            return across_lanes([term(i)], combine) if along > 1 else [term(i)]

        return team.reduce(terms, [builder.variable("nothing", data_type, across, nothing)], narrowed, combine)[0]

    # The peak may lose a NaN, which the exponentials find again.
    pick, nothing = (ckw.minimum, math.inf) if softmax.slope < 0 else (ckw.maximum, -math.inf)
    peak = fold(pick, nothing, DataType.FP32, element)
    exp, log = (_exact_exp, functools.partial(_exact_log, builder)) if result.quantization else (ckw.exp, ckw.log)

    def exponential(i: Tile) -> Tile:
        return exp((element(i) - peak) * slope)

    if result.quantization:
        exact = fold(
            operator.add, 0, DataType.INT64, lambda i: (exponential(i) * softmax.unit).cast("int64", nearest=True)
        )
        total = exact.cast(DataType.FP32) * (1 / softmax.unit)
    else:
        total = fold(operator.add, 0, DataType.FP32, exponential)

    if is_log := isinstance(softmax, LogSoftmax):
        factor, shift = gain * slope, gain * -log(total)
    else:
        factor = builder.divide_exactly(gain, total) if result.quantization else 1 / total
    with builder.writer.op_if(team.has_job), team.share_of(terms) as i:
        values = (element(i) - peak) * factor + shift if is_log else exponential(i) * factor
        if result.quantization:
            values = offset_code(values, builder.scalar("offset", np.float32(result.quantization.offset)), result.dtype)
        chain.finish(first + i * (along * inner), values)


def _series(x: Tile, *coefficients: float) -> Tile:
    """Horner's rule, unfused."""
    total = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def _exact_exp(x: Tile) -> Tile:
    """The steps of `exact_exp` in `normalization/normalizing.pxd`."""
    t = ckw.maximum(x, -88) * math.log2(math.e)
    n = ckw.rint(t)
    series = _series((t - n) * math.log(2), *(1 / math.factorial(power) for power in range(6, -1, -1)))
    return series * ((n + (2**23 + 127)).bitcast(DataType.UINT32) << 23).bitcast(DataType.FP32)


def _exact_log(builder: Builder, x: Tile) -> Tile:
    """The steps of `exact_log`, likewise."""
    bits = x.bitcast(DataType.INT32)
    n = (bits - np.float32(math.sqrt(0.5)).view(np.int32).item()) >> 23
    mantissa = (bits - (n << 23)).bitcast(DataType.FP32)
    s = builder.divide_exactly(mantissa - 1, mantissa + 1)
    return _series(s * s, 2 / 7, 2 / 5, 2 / 3, 2) * s + n.cast(DataType.FP32) * math.log(2)
