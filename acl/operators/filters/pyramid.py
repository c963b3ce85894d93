"""Gaussian pyramids."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from acl.core import arguments
from acl.core.sizes import ceil_div, settle
from acl.core.tensor import Strides, TensorInfo
from acl.operators.filters.blur import GaussianBlur
from acl.operators.filters.frame import ImageOperator
from acl.operators.images.resize import Resize
from acl.operators.movement.shapes import Copy
from acl.operators.steps import Step
from acl.runtime.kernels import MicroKernel, Program, Slot, workspace

_MOST_LEVELS = 32
_STEPS_PER_OCTAVE = {"half": 1, "orb": 4}


class Halving(GaussianBlur):
    """The even rows and columns of a Gaussian blur of size 5."""

    halves = True

    def __init__(self, x: TensorInfo, **options: Any) -> None:
        super().__init__(x, size=5, **options)
        extents = self.batch, ceil_div(self.height, 2), ceil_div(self.width, 2), self.planes * self.channels
        self.outputs = (TensorInfo(self.axes.shape(extents), x.dtype, x.quantization),)


class Pyramid(ImageOperator):
    """`scale` is "half", or "orb" for four levels to each halving."""

    returns_tuple = True
    takes_uint16 = True

    def __init__(
        self,
        x: TensorInfo,
        *,
        levels: object,
        scale: object = "half",
        border: object = "replicate",
        border_value: object = 0,
        layout: object = "NHWC",
    ) -> None:
        self._read_image(x, layout, takes_floats=True, takes_codes=True)
        self._read_window((5, 5), border, border_value)
        if not isinstance(scale, str) or scale.lower() not in _STEPS_PER_OCTAVE:
            raise arguments.refusal("scale", scale, "'half' or 'orb'")
        self.steps_per_octave = _STEPS_PER_OCTAVE[scale.lower()]
        self._options = {"border": border, "border_value": border_value, "layout": self.layout}
        count = settle(arguments.integer("levels", levels, 1, _MOST_LEVELS))
        self.outputs = tuple(map(self._level, range(count)))

    def _level(self, index: int) -> TensorInfo:
        """Sizes are rounded up: at each halving, and then for the steps since the last."""
        octaves, steps = divmod(index, self.steps_per_octave)
        size = [ceil_div(side, 2**octaves) for side in (self.height, self.width)]
        if steps:
            size = [math.ceil(side * 0.5 ** (steps / self.steps_per_octave)) for side in size]
        shape = self.axes.shape((self.batch, *size, self.planes * self.channels))
        return TensorInfo(shape, self.x.dtype, self.x.quantization)

    def _plan_halvings(self, strides: Sequence[Strides]) -> Program:
        steps = [Copy(self.x), *(Halving(larger, **self._options) for larger in self.outputs[:-1])]
        return Program(
            (step.plan(strides[index : index + 2]), [Slot(index), Slot(index + 1)]) for index, step in enumerate(steps)
        )

    def _plan_blurs_and_samples(self, strides: Sequence[Strides]) -> Program:
        steps: list[Step] = [(Copy(self.x).plan(strides[:2]), [Slot(0), Slot(1)])]
        for slot, (larger, smaller) in enumerate(zip(self.outputs, self.outputs[1:], strict=False), 1):
            blur = GaussianBlur(larger, size=5, **self._options)
            sample = Resize(larger, mode="nearest", shape=smaller.shape, layout=self.layout)
            steps.append((blur.plan([strides[slot], larger.strides]), [Slot(slot), workspace()]))
            steps.append((sample.plan([larger.strides, strides[slot + 1]]), [workspace(), Slot(slot + 1)]))
        return Program(steps, self.x.nbytes)

    kernels = (
        MicroKernel("pyramid_half", lambda op: op.steps_per_octave == 1, "sweep.sweep", _plan_halvings),
        MicroKernel("pyramid_orb", lambda op: True, "sweep.sweep", _plan_blurs_and_samples),
    )
