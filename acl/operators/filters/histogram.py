"""Histograms and equalization. See `filters/histogram.pxd`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.records import NamedTuple
from acl.core.sizes import ceil_div, maximum, minimum, round_up
from acl.core.strides import axes_in_memory_order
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
_BIN_BITS = 34  # As in filters/histogram.pxd.
_MOST_SPREAD_BINS = 2048  # Four tables of so many still fit the L1 cache.

_COUNT_LEVELS = MicroKernel("u8_histogram", lambda op: True, "image_analysis.count_levels")
_FILL_BINS = MicroKernel("histogram_bins", lambda op: True, "image_analysis.fill_bins")


class _Parts(NamedTuple):
    """A plane, divided for threads to count."""

    number: int
    parameters: dict[str, object]

    @classmethod
    def of(cls, placed: dict[str, object], pixels: int, least: int, planes: int = 1, channels: int = 1) -> _Parts:
        number = ceil_div(pixels, minimum(maximum(ceil_div(pixels, _MOST_PARTS), least), 2**31))
        shares = {"parts": number, "part_pixels": ceil_div(pixels, number)}
        return cls(number, {"frame": placed, "planes": planes, "channels": channels, **shares})

    def count_levels(self, batch: int, planes: int, elements: int) -> Plan:
        window = batch, planes, self.number
        return _COUNT_LEVELS.plan(
            self.parameters, window=window, nanoseconds=elements / 2, scratch_bytes=_SCRATCH_BYTES
        )


class Counting(Operator):
    returns_array = True

    def __init__(
        self,
        x: TensorInfo,
        *,
        bins: object = None,
        range: object = None,
        dtype: object = None,
        shape: Sequence[int] | None = None,
    ) -> None:
        self.x = require_pixels(x, takes_uint16=True, takes_codes=True)
        self._bins = arguments.integer("bins", math.prod(shape or [_LEVELS]) if bins is None else bins, 1, _MOST_BINS)
        if range is None:
            range = 0, 256**x.dtype.itemsize
        if not arguments.is_sequence(range):
            raise arguments.refusal("range", range, "(start, stop)")
        self._start, self._stop = arguments.integers("range", range, 2, -_MOST_BINS, _MOST_BINS)
        if self._start >= self._stop:
            raise arguments.refusal("range", range, "(start, stop) with start < stop")
        result = sum_type(dtype)
        if result.itemsize == 4 and x.size > np.iinfo(result).max:
            raise Error(f"dtype must be int64 to count {x.size} elements, got {result}")
        self.inputs, self.outputs = (x,), (TensorInfo((self._bins,), result),)

    def accepts(self, index: int, strides: Strides) -> bool:
        return index == 0 and len(axes_in_memory_order(self.x.shape, [strides])) <= 3

    def _parts(self, strides: Strides, least: int) -> tuple[int, _Parts]:
        """As a number of images. The order of the elements doesn't matter to a count."""
        axes = [(each.extent, each.strides[0]) for each in axes_in_memory_order(self.x.shape, [strides])]
        if not self.x.size:
            axes = [(0, 0), (1, 0), (1, 0)]
        (images, image), (height, row), (width, pixel) = [(1, 0)] * (3 - len(axes)) + axes
        return images, _Parts.of(frame(height, width, pixel, [(image, 0, row)]), height * width, least)

    def _binning(self) -> dict[str, int]:
        span = self._stop - self._start
        multiplier = ceil_div(self._bins * 2**_BIN_BITS, span)
        return {"start": self._start, "span": span, "multiplier": multiplier, "count": self._bins}

    def _with_totals(self, count: Plan, parts: int, pitch: int) -> Program:
        totalling = {
            "bins": self._binning(),
            "parts": parts,
            "pitch": pitch,
            "has_levels": self.x.dtype == np.uint8,
            "count_bytes": self.outputs[0].dtype.itemsize,
        }
        total = _FILL_BINS.plan(totalling, window=(1,), nanoseconds=2 * pitch, scratch_bytes=8 * pitch)
        return Program([(count, [Slot(0), workspace()]), (total, [workspace(), Slot(1)])], 4 * parts * pitch)

    def _plan_levels(self, strides: Sequence[Strides]) -> Program:
        images, parts = self._parts(strides[0], _PART_PIXELS)
        return self._with_totals(parts.count_levels(images, 1, self.x.size), images * parts.number, _LEVELS)

    def _plan_bins(self, strides: Sequence[Strides]) -> Program:
        pitch, tables = round_up(self._bins + 1, 16), 4 if self._bins <= _MOST_SPREAD_BINS else 1
        images, parts = self._parts(strides[0], maximum(_PART_PIXELS, 8 * pitch))
        count = self.kernel.plan(
            {"counting": parts.parameters, "bins": self._binning(), "pitch": pitch, "tables": tables},
            window=(images, 1, parts.number),
            nanoseconds=self.x.size,
            scratch_bytes=4 * tables * pitch,
        )
        return self._with_totals(count, images * parts.number, pitch)

    kernels = (
        MicroKernel("u8_histogram", lambda op: op.x.dtype == np.uint8, _COUNT_LEVELS.entry, _plan_levels),
        MicroKernel("u16_histogram", lambda op: True, "image_analysis.count_bins", _plan_bins),
    )


class Equalization(ImageOperator):
    def __init__(self, x: TensorInfo, *, layout: object = "NHWC") -> None:
        self._read_image(x, layout)
        self.in_place = True

    def _plan_parts(self, strides: Sequence[Strides]) -> Plan | Program:
        parts = _Parts.of(self.frame(strides), self.height * self.width, _PART_PIXELS, self.planes, self.channels)
        equalize = self.kernel.plan(
            parts.parameters,
            window=(self.batch, self.planes, parts.number),
            nanoseconds=self.x.size / 4 + 1000 * self.batch * self.planes * self.channels,
            scratch_bytes=_SCRATCH_BYTES + self.channels * _LEVELS,
        )
        if parts.number == 1:
            return equalize
        steps = [
            (parts.count_levels(self.batch, self.planes, self.x.size), [Slot(0), workspace()]),
            (equalize, [Slot(0), Slot(1), workspace()]),
        ]
        return Program(steps, self.batch * self.planes * self.channels * parts.number * _COUNTS_BYTES)

    kernels = (MicroKernel("u8_equalize", lambda op: True, "image_analysis.equalize", _plan_parts),)


def sum_type(dtype: object) -> np.dtype:
    """The type of counts and of sums."""
    result = arguments.dtype("dtype", "uint32" if dtype is None else dtype)
    if result.kind not in "iu" or result.itemsize < 4:
        raise Error(f"the result must be uint32, int32, uint64 or int64, got {result}")
    return result
