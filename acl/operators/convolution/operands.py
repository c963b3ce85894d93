"""How a convolution's operands lie in memory, in the terms of the matrix kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from acl.core.tensor import Strides
from acl.operators.convolution.base import OUT, RESIDUAL, ConvolutionBase, X
from acl.operators.matrix.packing import Packing
from acl.operators.matrix.plans import Images
from acl.operators.matrix.tiles import Repeat


class Operands(NamedTuple):
    batch: Repeat
    groups: Repeat
    images: Images

    @classmethod
    def of(cls, op: ConvolutionBase, packing: Packing, strides: Sequence[Strides]) -> Operands:
        x, residual, out = (
            op.axes.strides(strides[each]) if strides[each] else (0,) * 4 for each in (X, RESIDUAL, OUT)
        )
        filters = packing.columns
        group = (
            op.channels // packing.groups * x[3],
            packing.matrix_bytes,
            filters * residual[3],
            filters * out[3],
            filters,
        )
        batch = Repeat(op.batch, (x[0], 0, residual[0], out[0], 0))
        return cls(batch, Repeat(packing.groups, group), Images(x[1:], residual[1:], out[1:]))
