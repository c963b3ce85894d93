"""The copy that a schedule puts between two layouts."""

from __future__ import annotations

from collections.abc import Sequence

from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator
from acl.runtime.kernels import Plan


class Copy(Operator):
    """Between any two layouts, of a tensor that may be empty at some sizes."""

    def __init__(self, x: TensorInfo) -> None:
        self.inputs, self.outputs = (x,), (x,)

    def accepts(self, index: int, strides: Strides) -> bool:
        return True

    def plan(self, strides: Sequence[Strides]) -> Plan:
        from acl.operators.movement.strided import copy_plan

        (x,) = self.inputs
        return copy_plan(x.shape, x.dtype.itemsize, *strides)
