"""Integral images. See `filters/integral.pxd`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core.errors import Error
from acl.core.sizes import ceil_div
from acl.core.tensor import Strides, TensorInfo
from acl.operators.filters.frame import ImageOperator, whole_lines
from acl.operators.filters.histogram import sum_type
from acl.runtime.kernels import MicroKernel, Plan

_MOST_BANDS = 16  # Each thread first sums all the rows above its own.


class Integration(ImageOperator):
    """No sum can wrap: a `dtype` that is too narrow for the brightest image of this size is refused."""

    takes_uint16 = True

    def __init__(self, x: TensorInfo, *, dtype: object = None, layout: object = "NHWC") -> None:
        self._read_image(x, layout)
        pixels, brightest = self.height * self.width, int(np.iinfo(x.dtype).max)
        if dtype is None:
            dtype = "uint32" if self.has_bytes and pixels <= (2**32 - 1) // brightest else "uint64"
        result = sum_type(dtype)
        if pixels > (most := int(np.iinfo(result).max) // brightest):
            raise Error(f"{result} holds the sums of up to {most} pixels of {x.dtype}, got {pixels}; use int64")
        self.outputs = (TensorInfo(x.shape, result),)

    def _plan_bands(self, strides: Sequence[Strides]) -> Plan:
        sum_bytes, band = self.outputs[0].dtype.itemsize, ceil_div(self.height, _MOST_BANDS)
        above = whole_lines(self.channels * sum_bytes)
        return self.kernel.plan(
            {
                "frame": self.frame(strides),
                "channels": self.channels,
                "sum_bytes": sum_bytes,
                "band": band,
                "above": above,
            },
            window=(self.batch, self.planes, ceil_div(self.height, band)),
            nanoseconds=self.outputs[0].nbytes / 25,
            scratch_bytes=above + whole_lines(self.width * self.channels * sum_bytes) + 64,
        )

    kernels = (
        MicroKernel("u8_integral", lambda op: op.has_bytes, "image_analysis.integrate", _plan_bands),
        MicroKernel("u16_integral", lambda op: True, "image_analysis.integrate", _plan_bands),
    )
