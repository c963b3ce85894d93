"""Laplacian pyramids: an image as the detail that each level of its Gaussian pyramid adds, and the way back.

Both ways enlarge the same values in the same way, so an image of integers comes back exactly.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.sizes import ceil_div
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.base import Operator, require_tensor
from acl.operators.elementwise.addition import Addition, Subtraction
from acl.operators.elementwise.conversion import Cast
from acl.operators.filters.blur import GaussianBlur
from acl.operators.filters.frame import ImageOperator, whole_lines
from acl.operators.filters.pyramid import Halving, Pyramid
from acl.operators.images.resize import Resize
from acl.operators.images.sampling import InterpolationPolicy
from acl.operators.sliding import ImageAxes
from acl.runtime.kernels import MicroKernel, Program, Slot, workspace

_DETAIL_TYPES = {"uint8": "int16", "uint16": "int32", "float32": "float32"}
_IMAGE_TYPES = {detail: image for image, detail in _DETAIL_TYPES.items()}


def _read_mode(mode: object) -> InterpolationPolicy:
    policy = arguments.member("mode", mode, InterpolationPolicy)
    if policy not in (InterpolationPolicy.NEAREST, InterpolationPolicy.BILINEAR):
        raise arguments.refusal("mode", policy.name.lower(), "'nearest' or 'bilinear'")
    return policy


class LaplacianAnalysis(ImageOperator):
    """The outputs are the levels of detail, largest first, and then the blur of the last level."""

    returns_tuple = True
    takes_uint16 = True

    def __init__(
        self,
        x: TensorInfo,
        *,
        levels: object,
        mode: object = "nearest",
        border: object = "replicate",
        border_value: object = 0,
        layout: object = "NHWC",
    ) -> None:
        self._read_image(x, layout, takes_floats=True)
        self._read_window((5, 5), border, border_value)
        self._mode = _read_mode(mode)
        self._options = {"border": border, "border_value": border_value, "layout": self.layout}
        self._gaussians = Pyramid(x, levels=levels, **self._options).outputs
        details = [TensorInfo(each.shape, _DETAIL_TYPES[x.dtype.name]) for each in self._gaussians]
        self.outputs = (*details, details[-1])

    def accepts(self, index: int, strides: Strides) -> bool:
        return False

    def _plan_levels(self, strides: Sequence[Strides]) -> Program:
        """Each output first gets its Gaussian level, and then loses the next one, enlarged."""
        dtype, steps = self.outputs[0].dtype, []
        halves = [workspace(0), workspace(whole_lines(self.x.nbytes))]
        level = Slot(0)
        for index, info in enumerate(self._gaussians):
            is_last = index == len(self._gaussians) - 1
            blur = GaussianBlur(info, size=5, **self._options) if is_last else Halving(info, **self._options)
            steps.append((Cast(info, dtype=dtype).program(), [level, Slot(1 + index)]))
            steps.append((blur.program(), [level, halves[index % 2]]))
            level = halves[index % 2]
        steps.append((Cast(self._gaussians[-1], dtype=dtype).program(), [level, Slot(len(self.outputs))]))
        for slot, (finer, coarser) in enumerate(zip(self.outputs, self.outputs[1:], strict=False), 1):
            enlarge = Resize(coarser, mode=self._mode, shape=finer.shape, layout=self.layout)
            steps.append((enlarge.program(), [Slot(slot + 1), workspace()]))
            steps.append((Subtraction(finer, finer).program(), [Slot(slot), workspace(), Slot(slot)]))
        return Program(steps, 2 * whole_lines(self.x.nbytes))

    kernels = (MicroKernel("laplacian_pyramid", lambda op: True, "sweep.sweep", _plan_levels),)


class LaplacianSynthesis(Operator):
    """The inputs are the outputs of `LaplacianAnalysis`."""

    def __init__(self, *levels: TensorInfo, mode: object = "nearest", layout: object = "NHWC") -> None:
        if len(levels) < 2:
            raise Error(f"levels must be at least one level of detail and the low image, got {len(levels)} in all")
        first = require_tensor("levels[0]", levels[0])
        if first.dtype.name not in _IMAGE_TYPES or first.quantization:
            raise Error(f"levels must be plain int16, int32 or float32, got {first}")
        self._mode, self._layout = _read_mode(mode), arguments.member("layout", layout, DataLayout)
        axes = ImageAxes.of("levels[0]", first, self._layout)
        batch, height, width, channels = axes.extents(first.shape)
        for index, info in enumerate(levels):
            factor = 2 ** min(index, len(levels) - 2)
            shape = axes.shape((batch, ceil_div(height, factor), ceil_div(width, factor), channels))
            if info != (wanted := TensorInfo(shape, first.dtype)):
                raise Error(f"levels[{index}] must be {wanted}, got {info}")
        self.inputs, self.outputs = levels, (TensorInfo(first.shape, np.dtype(_IMAGE_TYPES[first.dtype.name])),)

    def _plan_levels(self, strides: Sequence[Strides]) -> Program:
        finest, steps = self.inputs[0], []
        halves = [workspace(0), workspace(whole_lines(finest.nbytes))]
        image = Slot(len(self.inputs) - 1)
        for slot in reversed(range(len(self.inputs) - 1)):
            finer, coarser, enlarged = self.inputs[slot], self.inputs[slot + 1], halves[slot % 2]
            enlarge = Resize(coarser, mode=self._mode, shape=finer.shape, layout=self._layout)
            steps.append((enlarge.program(), [image, enlarged]))
            steps.append((Addition(finer, finer).program(), [enlarged, Slot(slot), enlarged]))
            image = enlarged
        steps.append((Cast(finest, dtype=self.outputs[0].dtype).program(), [image, Slot(len(self.inputs))]))
        return Program(steps, 2 * whole_lines(finest.nbytes))

    kernels = (MicroKernel("laplacian_reconstruction", lambda op: True, "resize.separable", _plan_levels),)
