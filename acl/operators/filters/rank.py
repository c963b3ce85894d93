"""The least, the greatest and the median of a window."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from acl.core.tensor import Strides, TensorInfo
from acl.operators.filters.frame import odd_size
from acl.operators.filters.square import Square
from acl.operators.filters.sweep import (
    LARGEST_SIZE,
    Filter,
    Method,
    Pass,
    Sweep,
    across,
    down,
    in_spans,
    sweep_kernel,
)
from acl.runtime.kernels import MicroKernel, Plan, Program

_LARGEST_MEDIAN = 255  # A column's histogram counts in bytes.
_MOST_SEARCHED_TAPS = 169  # Beyond this, histograms are faster.
_STRIP_COLUMNS = 384
_BINS = 256


class _RankFilter(Filter):
    takes_masks = True
    _largest_size: ClassVar[int] = LARGEST_SIZE

    def __init__(
        self, x: TensorInfo, *, size: Any, border: Any = "replicate", border_value: Any = 0, layout: Any = "NHWC"
    ) -> None:
        self._read_image(x, layout, takes_floats=True, takes_codes=True)
        self._read_window(odd_size(size, self._largest_size), border, border_value)


class _Extreme(_RankFilter):
    _which: ClassVar[str]

    def square(self) -> Square:
        return Square(self._which)

    def sweep(self) -> Sweep:
        name = f"{self._which}_{self._type}_{self._type}"
        passes = in_spans(name, Pass(name, output=0), self.size[1], may_overlap=True)
        return down(name, self.size[0], self.x.dtype.itemsize, passes)


class Erosion(_Extreme):
    kernels = (sweep_kernel("fp32_erode", lambda erode: erode.is_float), sweep_kernel("u8_erode", lambda erode: True))
    _which = "min"


class Dilation(_Extreme):
    kernels = (
        sweep_kernel("fp32_dilate", lambda dilate: dilate.is_float),
        sweep_kernel("u8_dilate", lambda dilate: True),
    )
    _which = "max"


_BY_HISTOGRAMS = MicroKernel(
    "u8_median_histograms",
    lambda median: not median.is_float and math.prod(median.size) > _MOST_SEARCHED_TAPS,
    "image_analysis.large_median",
)


class Median(_RankFilter):
    kernels = (
        sweep_kernel("fp32_median_network", lambda median: median.is_float and median.has_network),
        sweep_kernel("fp32_median_search", lambda median: median.is_float),
        sweep_kernel("u8_median_network", lambda median: median.has_network),
        _BY_HISTOGRAMS,
        sweep_kernel("u8_median_search", lambda median: True),
    )
    _largest_size = _LARGEST_MEDIAN

    @property
    def has_network(self) -> bool:
        return self.size in ((3, 3), (5, 5))

    def square(self) -> Square | None:
        return Square("median", band=4) if self.size == (3, 3) else None

    def sweep(self) -> Sweep:
        (height, width), item_bytes = self.size, self.x.dtype.itemsize
        if self.size == (1, 1):
            return self._identity()
        if self.has_network:
            passes = [Pass(f"sort_{self._type}", height), Pass(f"select_{self._type}", taps=across(width), output=0)]
            return Sweep(passes, item_bytes, lines=height, cost=height * width / 6)
        taps = [tap for line in range(height) for tap in across(width, line)]
        passes = [self._copy(rows=1), Pass(f"search_{self._type}", taps=taps, output=0)]
        return Sweep(passes, item_bytes, Method.RING, lines=height, cost=len(taps) * item_bytes)

    def plan(self, strides: Sequence[Strides]) -> Plan | Program:
        if self.kernel is not _BY_HISTOGRAMS:
            return super().plan(strides)
        strip = min(self.width, _STRIP_COLUMNS)
        return self.kernel.plan(
            {"frame": self.frame(strides), "strip": strip},
            window=(self.batch, self.planes, self.height),
            nanoseconds=20 * self.x.size,
            scratch_bytes=(5 + strip + self.size[1]) * _BINS,
        )
