"""Groups too small to fill a vector are merged, with zeros for the weights from one to another."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core.tensor import Strides, TensorInfo
from acl.operators import movement
from acl.operators.convolution.base import BIAS, WEIGHTS, ConvolutionBase
from acl.operators.matrix.packing import Layout, Packing
from acl.operators.matrix.register_tile import Precision, register_tile
from acl.operators.matrix.structs import is_symmetric, sign_flip
from acl.operators.sliding import ImageAxes
from acl.runtime.kernels import Program, Slot, workspace


def merged_groups(op: ConvolutionBase) -> int:
    """How many are left."""
    groups, weights = op.info.groups, op.inputs[WEIGHTS]
    if groups == 1 or not weights.size or not is_symmetric(weights):
        return groups
    most = max(register_tile().lanes // (op.filters // groups), 1)
    return groups // next(count for count in range(most, 0, -1) if groups % count == 0)


def packing_for(
    op: ConvolutionBase, axes: ImageAxes, layout: Layout, groups: int, precision: Precision = Precision.FLOAT32
) -> Packing:
    """`precision` is for floats whose groups aren't merged."""
    if groups == op.info.groups:
        return Packing(
            op.inputs[WEIGHTS], op.inputs[BIAS], axes=axes, layout=layout, groups=groups, precision=precision
        )
    return _MergedPacking(op, axes, layout, groups)


class _MergedPacking(Packing):
    def __init__(self, op: ConvolutionBase, axes: ImageAxes, layout: Layout, groups: int) -> None:
        weights, self._weight_axes, self._together = op.inputs[WEIGHTS], op.weight_axes, op.info.groups // groups
        *others, channels = op.weight_axes.extents(weights.shape)
        merged = op.weight_axes.shape((*others, channels * self._together))
        self._merged = TensorInfo(merged, weights.dtype, weights.quantization)
        super().__init__(self._merged, op.inputs[BIAS], axes=axes, layout=layout, groups=groups)
        self.inputs, self.key = (weights, op.inputs[BIAS]), (self.key, self._together)

    def plan(self, strides: Sequence[Strides]) -> Program:
        (weights, bias), merged, together = self.inputs, self._merged, self._together
        _, *window, channels = self._weight_axes.extents(weights.shape)
        filters, size = self.columns // together, weights.dtype.itemsize
        source, target = self._weight_axes.strides(strides[0]), self._weight_axes.strides(merged.strides)
        diagonal = movement.copy_plan(
            (self.groups, together, filters, *window, channels),
            size,
            (self.columns * source[0], filters * source[0], *source),
            (self.columns * target[0], filters * target[0] + channels * target[3], *target),
        )
        zero = np.full(1, sign_flip(weights), weights.dtype)
        return Program(
            [
                (movement.copy_plan((merged.size,), size, (0,), (size,)), [zero, workspace()]),
                (diagonal, [Slot(0), workspace()]),
                (super().plan([merged.strides, *strides[1:]]), [workspace(), Slot(1) if bias else None, Slot(2)]),
            ],
            merged.nbytes,
        )

    @property
    def unpack(self) -> None:
        return None
