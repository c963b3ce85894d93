"""Depthwise weights as rows of floats: three for the bias and one for each tap, each with a value per filter."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.matrix.output_stage import per_channel
from acl.operators.sliding import ImageAxes
from acl.runtime.kernels import MicroKernel, Plan, lane_of

_BIAS_ROWS = 3
_LINE_FLOATS = 16


class DepthwisePacking(Operator):
    """The filter is cut into strips of `heights` rows, and each strip's taps are packed column by column."""

    kernels = (MicroKernel("depthwise_packing", lambda _: True, "depthwise.packing"),)

    def __init__(self, weights: TensorInfo, bias: TensorInfo | None, axes: ImageAxes, heights: Sequence[int]) -> None:
        self._axes = axes
        self._filters, height, width, _ = axes.extents(weights.shape)
        strips = np.split(np.arange(height * width).reshape(height, width), np.cumsum(heights[:-1], dtype=int))
        self._taps = np.divmod(np.concatenate([strip.T.ravel() for strip in strips]), width)
        # A spare vector follows the filters, and an odd number of cache lines spreads the rows over the cache's sets.
        self.row_bytes = 4 * _LINE_FLOATS * (-(-self._filters // _LINE_FLOATS) + 1 | 1)
        self.rows = _BIAS_ROWS + height * width
        self.inputs, self.outputs = (weights, bias), (TensorInfo((self.rows * self.row_bytes,), "uint8"),)
        self.key = "depthwise", axes, tuple(heights), weights, bias

    def accepts(self, index: int, strides: Strides) -> bool:
        return index == 0

    def plan(self, strides: Sequence[Strides]) -> Plan:
        weights, bias = self.inputs
        filter_step, row_step, column_step, _ = self._axes.strides(strides[0])
        offsets = weights.quantization.offset if weights.quantization else 0
        parameters = {
            "lane": lane_of(weights.dtype),
            "bias_lane": lane_of(bias.dtype) if bias else -1,
            "channels": self._filters,
            "channel_step": filter_step,
            "packed_row": self.row_bytes,
            "taps": (self._taps[0] * row_step + self._taps[1] * column_step).astype(np.intp),
            "offsets": per_channel(np.array(offsets, np.float32, ndmin=1), self._filters),
        }
        window = (self.rows - _BIAS_ROWS,)
        return self.kernel.plan(parameters, window=window, nanoseconds=weights.size, scratch_bytes=self.row_bytes)
