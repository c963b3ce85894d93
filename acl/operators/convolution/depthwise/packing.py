"""Depthwise weights as rows of floats: three for the bias and one for each tap, each with a value per filter."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from acl.core.sizes import ceil_div
from acl.core.tensor import Strides, TensorInfo
from acl.operators.matrix.multipliers import per_channel
from acl.operators.matrix.structs import offset_of
from acl.operators.packer import Packer
from acl.operators.sliding import ImageAxes
from acl.runtime.caches import CACHE_LINE
from acl.runtime.kernels import MicroKernel, Plan, lane_of, table

_BIAS_ROWS = 3


class DepthwisePacking(Packer):
    """The filter is cut into strips of `heights` rows, and each strip's taps are packed column by column."""

    kernels = (MicroKernel("depthwise_packing", lambda _: True, "depthwise.packing"),)

    def __init__(
        self, weights: TensorInfo, bias: TensorInfo | None, axes: ImageAxes, heights: Sequence[int], has_halves: bool
    ) -> None:
        self._axes, self._heights, self.has_halves = axes, tuple(heights), has_halves
        self._filters, height, self._width, _ = axes.extents(weights.shape)
        # A spare vector follows the filters, and an odd number of cache lines spreads the rows over the cache's sets.
        lines = ceil_div(4 * self._filters, CACHE_LINE) + 1
        self.row_bytes = CACHE_LINE * (lines // 2 * 2 + 1)
        self.rows = _BIAS_ROWS + height * self._width
        self.inputs, self.outputs = (weights, bias), (TensorInfo((self.rows * self.row_bytes,), "uint8"),)
        self.key = axes, self._heights, weights, bias, has_halves

    def accepts(self, index: int, strides: Strides) -> bool:
        return index == 0

    def plan(self, strides: Sequence[Strides]) -> Plan:
        weights, bias = self.inputs
        filter_step, row_step, column_step, _ = self._axes.strides(strides[0])
        strips = itertools.pairwise(itertools.accumulate(self._heights, initial=0))
        taps = [
            row * row_step + column * column_step
            for top, bottom in strips
            for column in range(self._width)
            for row in range(top, bottom)
        ]
        parameters = {
            "lane": lane_of(weights.dtype),
            "bias_lane": lane_of(bias.dtype) if bias else -1,
            "has_halves": self.has_halves,
            "channels": self._filters,
            "channel_step": filter_step,
            "packed_row": self.row_bytes,
            "taps": table(taps, np.intp),
            "offsets": per_channel(offset_of(weights), self._filters, np.float32),
        }
        window = (self.rows - _BIAS_ROWS,)
        return self.kernel.plan(parameters, window=window, nanoseconds=weights.size, scratch_bytes=self.row_bytes)
