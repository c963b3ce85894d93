"""Histograms and equalization. See `filters/histogram.pxd`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.filters.frame import ImageOperator, frame, require_pixels
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, workspace

_LEVELS = 256
_COUNTS_BYTES = 4 * _LEVELS
_SCRATCH_BYTES = 12 * _COUNTS_BYTES
_PART_PIXELS = 32768  # Enough to hide the cost of clearing and adding its tables.
_MOST_PARTS = 32
_MOST_BINS = 65536

_COUNT = MicroKernel("u8_histogram", lambda operator: True, "image_analysis.count_levels")
_FILL_BINS = MicroKernel("u8_histogram_bins", lambda operator: True, "image_analysis.fill_bins")


class Counting(Operator):
    kernels = (_COUNT,)
    returns_array = True

    def __init__(
        self, x: TensorInfo, *, bins: Any = None, range: Any = (0, 256), dtype: Any = None, shape: Any = None
    ) -> None:
        self.x = require_pixels(x, takes_codes=True)
        self._bins = arguments.integer("bins", math.prod(shape or [_LEVELS]) if bins is None else bins, 1, _MOST_BINS)
        if not arguments.is_sequence(range):
            raise arguments.refusal("range", range, "(start, stop)")
        self._start, self._stop = arguments.integers("range", range, 2, -_MOST_BINS, _MOST_BINS)
        if self._start >= self._stop:
            raise arguments.refusal("range", range, "(start, stop) with start < stop")
        result = sum_type(dtype)
        if x.size > np.iinfo(result).max:
            raise Error(f"dtype must be int64 to count {x.size} elements, got {result}")
        self.inputs, self.outputs = (x,), (TensorInfo((self._bins,), result),)

    def accepts(self, index: int, strides: Strides) -> bool:
        return index == 0 and len(self._runs(strides)) <= 3

    def _runs(self, strides: Strides) -> list[tuple[int, int]]:
        """The (extent, stride) of the axes once merged, innermost first. Their order doesn't matter to a count."""
        runs: list[tuple[int, int]] = []
        for extent, stride in sorted(zip(self.x.shape, strides, strict=True), key=lambda axis: abs(axis[1])):
            if runs and runs[-1][0] * runs[-1][1] == stride:
                runs[-1] = runs[-1][0] * extent, runs[-1][1]
            elif extent > 1:
                runs.append((extent, stride))
        return runs

    def plan(self, strides: Sequence[Strides]) -> Program:
        runs = self._runs(strides[0]) if self.x.size else []
        (width, pixel), (height, row), (images, image) = [*runs, *[(1, 1)] * 3][:3]
        job = _counting(frame(height, width, pixel, [(image, 0, row)]), planes=1, channels=1)
        parts = images * job["parts"] if self.x.size else 0
        levels = np.arange(_LEVELS, dtype=np.int64)
        bin_of = np.where(levels < self._stop, (levels - self._start) * self._bins // (self._stop - self._start), -1)
        binning = {"parts": parts, "bins": self._bins, "count_bytes": self.outputs[0].dtype.itemsize, "bin_of": bin_of}
        steps = [
            (_count(job, (images if parts else 0, 1), self.x.size), [Slot(0), workspace()]),
            (_FILL_BINS.plan(binning, window=(1,), nanoseconds=500, scratch_bytes=8 * _LEVELS), [workspace(), Slot(1)]),
        ]
        return Program(steps, parts * _COUNTS_BYTES)


class Equalization(ImageOperator):
    kernels = (MicroKernel("u8_equalize", lambda operator: True, "image_analysis.equalize"),)

    def __init__(self, x: TensorInfo, *, layout: Any = "NHWC") -> None:
        self._read_image(x, layout)
        self.in_place = True

    def plan(self, strides: Sequence[Strides]) -> Plan | Program:
        job = _counting(self.frame(strides), self.planes, self.channels)
        equalize = self.kernel.plan(
            job,
            window=(self.batch, self.planes, job["parts"]),
            nanoseconds=self.x.size / 4 + 1000 * self.batch * self.planes * self.channels,
            scratch_bytes=_SCRATCH_BYTES + self.channels * _LEVELS,
        )
        if job["parts"] == 1:
            return equalize
        steps = [
            (_count(job, (self.batch, self.planes), self.x.size), [Slot(0), workspace()]),
            (equalize, [Slot(0), Slot(1), workspace()]),
        ]
        return Program(steps, self.batch * self.planes * self.channels * job["parts"] * _COUNTS_BYTES)


def sum_type(dtype: Any) -> np.dtype[Any]:
    """The type of counts and of sums."""
    result = arguments.dtype("dtype", "uint32" if dtype is None else dtype)
    if result.kind not in "iu" or result.itemsize < 4:
        raise Error(f"the result must be uint32, int32, uint64 or int64, got {result}")
    return result


def _counting(placed: dict[str, Any], planes: int, channels: int) -> dict[str, Any]:
    pixels = placed["height"] * placed["width"]
    part_pixels = min(max(-(-pixels // _MOST_PARTS), _PART_PIXELS), 2**31)
    parts = -(-pixels // part_pixels)
    return {"frame": placed, "planes": planes, "channels": channels, "parts": parts, "part_pixels": -(-pixels // parts)}


def _count(job: dict[str, Any], planes: tuple[int, int], elements: int) -> Plan:
    return _COUNT.plan(job, window=(*planes, job["parts"]), nanoseconds=elements / 2, scratch_bytes=_SCRATCH_BYTES)
