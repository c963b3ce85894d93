"""Layer, RMS and L2 normalization of floats. A team of work-items measures a line, and then scales it."""

from __future__ import annotations

import operator
from collections.abc import Callable

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.memory import dot, unravel, widest_dividing
from acl.cl._kernels.numbers import as_type, at_least
from acl.cl._kernels.reduction import Team, Total, across_lanes
from acl.cl._kernels.sizes import same
from acl.core.errors import Error
from acl.operators.normalization.normalizer import Method, Normalizer

_TINY_EPSILON = 1e-20  # Above this, squares that underflow don't matter.


def write_normalization(builder: Builder, step: Step, chain: Chain) -> None:
    norm = step.operator
    assert isinstance(norm, Normalizer)
    (result,), (outer, length, inner) = norm.outputs, norm.lines
    if result.quantization:
        raise Error(f"acl.cl normalizes only floats, got {result}; use the CPU function")
    x, gamma, beta = builder.tensors([*step.inputs, None, None][:3])
    width = widest_dividing(4, length) if same(inner, 1) else 1
    terms = length // width
    team = Team(builder, outer * inner, terms, terms_adjoin=same(inner, 1))
    first = builder.index(dot(unravel(team.job, (outer, inner)), (length * inner, 1)))
    element = team.kept(lambda i: x.load_flat(result.shape, first + i * (width * inner), width), width)

    def fold(op: Callable[[Tile, Tile], Tile], term: Callable[[Tile], Tile]) -> Tile:
        def combine(a: Total, b: Total) -> Total:
            return [op(a[0], b[0])]

        def narrowed(i: Tile) -> Total:
            return across_lanes([builder.variable("term", DataType.FP32, width, term(i))], combine)

        return team.reduce(terms, [builder.variable("nothing", DataType.FP32, 1, 0)], narrowed, combine)[0]

    # A power of two keeps the squares of any line within float32.
    peak, one = fold(ckw.maximum, lambda i: abs(element(i))), builder.variable("one", DataType.FP32, 1, 1)
    unit = ckw.where(peak > 2.0**40, one * 2.0**-80, one)
    if norm.epsilon < _TINY_EPSILON:
        unit = ckw.where(peak < 2.0**-40, one * 2.0**80, unit)
    pivot = mean = one * 0
    if norm.method is Method.STANDARD:  # Measured from the first element, a constant line's mean is exact.
        pivot = x.load_flat(result.shape, first, 1) * unit
        mean = fold(operator.add, lambda i: element(i) * unit - pivot) * (1 / length)

    def centred(i: Tile) -> Tile:
        return element(i) * unit - pivot - mean

    squares = fold(operator.add, lambda i: (each := centred(i)) * each)
    epsilon = builder.real("epsilon", norm.epsilon)
    epsilon = ckw.maximum(epsilon * unit * unit, ckw.minimum(epsilon, 1e-37))
    power = at_least(squares, epsilon) if norm.method is Method.UNIT_LENGTH else squares * (1 / length) + epsilon
    factor = builder.real("gain", norm.gain) / ckw.sqrt(power)
    bias = builder.real("bias", norm.bias)
    with builder.writer.op_if(team.has_job), team.share_of(terms) as i:
        values = centred(i) * factor + bias
        for weights, op in ((gamma, operator.mul), (beta, operator.add)):
            if weights:
                values = op(values, as_type(weights.load_flat(weights.layout.shape, i * width, width), DataType.FP32))
        chain.finish(first + i * (width * inner), builder.variable("result", DataType.FP32, width, values))
