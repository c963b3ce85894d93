"""Gaussian pyramids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from acl.core import arguments
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.filters.blur import GaussianBlur
from acl.operators.filters.frame import ImageOperator
from acl.operators.movement.shapes import Copy
from acl.runtime.kernels import Program, Slot

_MOST_LEVELS = 32


class _Halving(GaussianBlur):
    halves = True

    def __init__(self, x: TensorInfo, **options: Any) -> None:
        super().__init__(x, size=5, **options)
        extents = self.batch, (self.height + 1) // 2, (self.width + 1) // 2, self.planes * self.channels
        self.outputs = (TensorInfo(self.axes.shape(extents), x.dtype, x.quantization),)


class Pyramid(ImageOperator):
    kernels = GaussianBlur.kernels[:2]
    returns_tuple = True
    is_exact = True

    def __init__(
        self, x: TensorInfo, *, levels: Any, border: Any = "replicate", border_value: Any = 0, layout: Any = "NHWC"
    ) -> None:
        self._read_image(x, layout, takes_floats=True, takes_codes=True)
        self._read_window((5, 5), border, border_value)
        self._steps: list[Operator] = [Copy(x)]
        for _ in range(1, arguments.integer("levels", levels, 1, _MOST_LEVELS)):
            larger = self._steps[-1].outputs[0]
            self._steps.append(_Halving(larger, border=border, border_value=border_value, layout=layout))
        self.outputs = tuple(step.outputs[0] for step in self._steps)

    def plan(self, strides: Sequence[Strides]) -> Program:
        return Program(
            (step.plan(strides[index : index + 2]), [Slot(index), Slot(index + 1)])
            for index, step in enumerate(self._steps)
        )
