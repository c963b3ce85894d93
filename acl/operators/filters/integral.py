"""Integral images. See `filters/integral.pxd`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from acl.core.tensor import Strides, TensorInfo
from acl.operators.filters.frame import ImageOperator, whole_lines
from acl.operators.filters.histogram import sum_type
from acl.runtime.kernels import MicroKernel, Plan

_MOST_BANDS = 16  # Each thread first sums all the rows above its own.


class Integration(ImageOperator):
    kernels = (MicroKernel("u8_integral", lambda operator: True, "image_analysis.integrate"),)

    def __init__(self, x: TensorInfo, *, dtype: Any = None, layout: Any = "NHWC") -> None:
        self._read_image(x, layout)
        self.outputs = (TensorInfo(x.shape, sum_type(dtype)),)

    def plan(self, strides: Sequence[Strides]) -> Plan:
        sum_bytes, band = self.outputs[0].dtype.itemsize, -(-self.height // _MOST_BANDS)
        above = whole_lines(self.channels * sum_bytes)
        return self.kernel.plan(
            {"frame": self.frame(strides), "sum_bytes": sum_bytes, "band": band, "above": above},
            window=(self.batch, self.planes, -(-self.height // band)),
            nanoseconds=self.outputs[0].nbytes / 25,
            scratch_bytes=above + whole_lines(self.width * self.channels * sum_bytes) + 64,
        )
