"""Tracking points from one image to another. See `vision/flow.pxd`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core import arguments
from acl.core.border import BorderMode
from acl.core.errors import Error
from acl.core.sizes import minimum, round_up
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator, require_tensor
from acl.operators.filters.pyramid import Halving
from acl.operators.steps import Regions, Step, only_kernel
from acl.operators.vision.base import PlaneOperator
from acl.runtime import cpu
from acl.runtime.kernels import Program, Slot

_LARGEST_WINDOW = 255  # A column of it sums its products in int32.
_MOST_LEVELS = 32
_MOST_ITERATIONS = 1000


class Tracking(PlaneOperator):
    kernels = (only_kernel("u8_lucas_kanade", "features.track"),)
    returns_array = True
    in_rows = (0, 1)
    border_mode = BorderMode.REFLECT

    def __init__(
        self,
        before: TensorInfo,
        after: TensorInfo,
        points: TensorInfo,
        *,
        window: object = 21,
        levels: object = 4,
        iterations: object = 30,
        epsilon: object = 0.01,
    ) -> None:
        if self._read_plane("before", before).shape != self._read_plane("after", after).shape:
            raise Error(f"before and after must have one shape, got {before} and {after}")
        if require_tensor("points", points).shape[1:] != (2,) or points.dtype not in (np.float32, np.int32):
            raise Error(f"points must be float32 or int32 (n, 2), got {points}")
        self._window = arguments.integer("window", window, 3, _LARGEST_WINDOW)
        self._levels = arguments.integer("levels", levels, 1, _MOST_LEVELS)
        self._iterations = arguments.integer("iterations", iterations, 1, _MOST_ITERATIONS)
        self._epsilon = arguments.real("epsilon", epsilon)
        if self._epsilon < 0:
            raise arguments.refusal("epsilon", epsilon, "at least 0")
        if self.pixels == 0 and points.size:
            raise Error(f"before and after must have pixels to track points in, got {before}")
        self.inputs = (before, after, points)
        self.outputs = (TensorInfo(points.shape, "float32"), TensorInfo(points.shape[:1], "bool"))

    def _halvings(self) -> list[Operator]:
        """A level must be larger than the window."""
        halvings: list[Operator] = []
        level = self.inputs[0]
        while len(halvings) + 1 < self._levels and minimum(*level.shape) > 2 * self._window:
            halvings.append(Halving(level, border="reflect"))
            level = halvings[-1].outputs[0]
        return halvings

    def plan(self, strides: Sequence[Strides]) -> Program:
        halvings, regions, count = self._halvings(), Regions(), self.inputs[2].shape[0]
        pyramids = [regions.take(sum(each.outputs[0].size for each in halvings)) for _ in range(2)]
        steps: list[Step] = []
        for index, target in enumerate(pyramids):
            source, source_strides = Slot(index), strides[index]
            for halving in halvings:
                half = halving.outputs[0]
                steps.append((halving.program([source_strides, half.strides]), [source, target]))
                source, source_strides, target = target, half.strides, Slot(target.index, target.offset + half.size)
        pitch = round_up(self._window + 1, cpu.load_family("features").INT16_LANES)
        job = {
            "before": self.plane(strides[0]),
            "after": self.plane(strides[1]),
            "levels": len(halvings) + 1,
            "window": self._window,
            "iterations": self._iterations,
            "pitch": pitch,
            "epsilon": self._epsilon,
            "are_whole": self.inputs[2].dtype == np.int32,
        }
        area = (self._window + 3) * pitch
        nanoseconds = count * (len(halvings) + 1) * area
        track = self.kernel.plan(job, window=(count,), nanoseconds=nanoseconds, scratch_bytes=6 * area)
        return Program([*steps, (track, [*map(Slot, range(5)), *pyramids])], regions.size)
