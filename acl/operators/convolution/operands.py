"""How a convolution's operands lie in memory, in the terms of the matrix kernels."""

from __future__ import annotations

from collections.abc import Sequence

from acl.core.records import NamedTuple
from acl.core.sizes import less
from acl.core.strides import StridedAxis
from acl.core.tensor import Strides
from acl.operators.convolution.base import OUT, RESIDUAL, WEIGHTS, ConvolutionBase, X
from acl.operators.matrix.packing import Packing
from acl.operators.matrix.structs import Images
from acl.runtime.caches import caches
from acl.runtime.kernels import Plan, Program, Slot


class Operands(NamedTuple):
    packing: Packing
    batch: StridedAxis
    groups: StridedAxis
    images: Images

    @classmethod
    def of(cls, op: ConvolutionBase, strides: Sequence[Strides]) -> Operands:
        packing = op.packing
        assert isinstance(packing, Packing)
        x, residual, out = (
            op.axes.strides(strides[each]) if strides[each] else (0,) * 4 for each in (X, RESIDUAL, OUT)
        )
        channels, filters = op.channels // packing.groups, packing.columns
        group = (channels * x[3], packing.matrix_bytes, filters * residual[3], filters * out[3], filters)
        batch = StridedAxis(op.batch, (x[0], 0, residual[0], out[0], 0))
        return cls(packing, batch, StridedAxis(packing.groups, group), Images(x[1:], residual[1:], out[1:]))


def as_program(op: ConvolutionBase, plan: Plan, unpacked_bias: Slot | None = None) -> Program:
    """For a plan of one of the matrix kernels, which all take their operands in this order."""
    residual = Slot(RESIDUAL) if op.stage.residual else None
    return Program([(plan, [Slot(X), Slot(WEIGHTS), residual, Slot(OUT), None, unpacked_bias])])


def looks_ahead(op: ConvolutionBase, images: Images) -> int:
    """Whether Winograd's kernels prefetch. It pays for dense results that outgrow the cache.

    Few channels leave little time to hide their misses.
    """
    x, (result,) = op.inputs[X], op.outputs
    if images.out[1] != op.filters * result.dtype.itemsize or op.info.groups > 1:
        return False
    return less(op.filters, 129) * less(caches().held, x.nbytes + result.nbytes)
