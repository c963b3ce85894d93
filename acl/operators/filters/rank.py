"""The least, the greatest and the median of a window, and the pixels that top theirs."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from acl._kernels.filters import filter_tables
from acl.core import arguments
from acl.core.errors import Error
from acl.core.records import cached_property
from acl.core.sizes import late, minimum
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.filters.frame import odd_size
from acl.operators.filters.square import Square, square_kernel
from acl.operators.filters.sweep import LARGEST_SIZE, Filter, Method, Pass, Sweep, down, in_spans, sweep_kernel
from acl.operators.images.values import plain_numbers
from acl.runtime.kernels import MicroKernel, Plan, Program

_LARGEST_ELEMENT = 255
_LARGEST_MEDIAN = 255  # A column's histogram counts in bytes.
_MOST_BYTE_TAPS = 255  # So does the search among bytes.
_MOST_SEARCHED_TAPS = 169  # Beyond this, histograms are faster.
_STRIP_COLUMNS = 384
_BINS = 256


class _RankFilter(Filter):
    """`size` is that of a rectangle, or is a structuring element."""

    takes_masks = True
    element: np.ndarray | None = None  # None if all of the window is set.

    def __init__(
        self,
        x: TensorInfo,
        *,
        size: object,
        border: object = "replicate",
        border_value: object = 0,
        layout: object = "NHWC",
    ) -> None:
        self._read_image(x, layout, takes_floats=True, takes_codes=True)
        if _is_matrix(size):
            sides = self._read_element(size)
        else:
            sides = self._rectangle(size)
            self.taps = sides[0] * sides[1]
        self._read_window(sides, border, border_value)

    def _rectangle(self, size: object) -> tuple[int, ...]:
        return arguments.integers("size", size, 2, 1, LARGEST_SIZE)

    def _read_element(self, given: object) -> tuple[int, ...]:
        element, rank, height, width, _, magnitude = late(filter_tables.read_matrix, plain_numbers("size", given))
        if rank != 2 or not magnitude > 0:
            raise arguments.refusal("size", given, "a structuring element of numbers, with some that aren't 0")
        self.taps = late(filter_tables.count_set, element)
        if self.taps == height * width and self._takes_rectangle(height, width):
            return self._rectangle((height, width))
        if height > _LARGEST_ELEMENT or width > _LARGEST_ELEMENT:
            raise Error(f"size must be an element with sides of at most {_LARGEST_ELEMENT}, got ({height}, {width})")
        self.element = element
        return height, width

    def _takes_rectangle(self, height: int, width: int) -> bool:
        return True


def _is_matrix(size: object) -> bool:
    if isinstance(size, (list, tuple)):
        return len(size) > 0 and arguments.is_sequence(size[0])
    return not isinstance(size, int) and getattr(size, "ndim", 0) >= 2


class _Extreme(_RankFilter):
    _which: ClassVar[str]

    def _square(self) -> Square:
        return Square(self._which, band=2)

    @cached_property
    def _bar(self) -> int:
        """Of a cross of bytes, or 0. OpenCV's ellipses of size 3 and 5 are crosses too."""
        return late(filter_tables.bar_of_cross, self.element) if self.element is not None and self.has_bytes else 0

    def _cross(self) -> Square:
        return Square(f"cross_{self._which}", bar=self._bar)

    def _by_spans(self) -> Sweep:
        name = f"{self._which}_{self.lane}_{self.lane}"
        passes = in_spans(name, Pass(name, output=0), self.size[1], may_overlap=True)
        return down(name, self.size[0], self.x.dtype.itemsize, passes)

    def _by_taps(self) -> Sweep:
        name, places = f"{self._which}_{self.lane}_{self.lane}", late(filter_tables.element_taps, self.element)
        passes = [self.copying_pass(), Pass(name, self.taps, places, output=0)]
        return Sweep(passes, self.x.dtype.itemsize, Method.RING, lines=self.size[0], cost=2)

    def _has_few_taps(self) -> bool:
        return self.element is not None and self.taps <= filter_tables.MOST_DIRECT_TAPS

    def _by_columns(self) -> Sweep:
        name = f"{self._which}_{self.lane}_{self.lane}"
        lines, recipes, taps, places = late(filter_tables.element_lines, self.element)
        passes = [Pass(name, self.size[0]), Pass(name, taps, places, output=0)]
        cost = (self.size[0] + lines + taps) / 4
        return Sweep(passes, self.x.dtype.itemsize, Method.ELEMENT, lines, cost=cost, element_lines=recipes)


def _extreme_kernels(name: str) -> tuple[MicroKernel, ...]:
    return (
        square_kernel(f"{name}_cross", lambda op: op._bar > 0, _Extreme._cross),
        sweep_kernel(f"{name}_small_element", _Extreme._has_few_taps, _Extreme._by_taps),
        sweep_kernel(f"{name}_element", lambda op: op.element is not None, _Extreme._by_columns),
        square_kernel(f"{name}_square", lambda op: True, _Extreme._square),
        sweep_kernel(f"fp32_{name}", lambda op: op.is_float, _Extreme._by_spans),
        sweep_kernel(f"u8_{name}", lambda op: op.has_bytes, _Extreme._by_spans),
        sweep_kernel(f"u16_{name}", lambda op: True, _Extreme._by_spans),
    )


class Erosion(_Extreme):
    kernels = _extreme_kernels("erode")
    _which = "min"


class Dilation(_Extreme):
    kernels = _extreme_kernels("dilate")
    _which = "max"


class Median(_RankFilter):
    """Of an even number of pixels, it is the upper of the middle two."""

    def _rectangle(self, size: object) -> tuple[int, ...]:
        return odd_size(size, _LARGEST_MEDIAN)

    def _takes_rectangle(self, height: int, width: int) -> bool:
        return height * width % 2 == 1

    def _read_element(self, given: object) -> tuple[int, ...]:
        sides = super()._read_element(given)
        if self.element is not None and self.has_bytes and self.taps > _MOST_BYTE_TAPS:
            raise Error(f"size must be an element of at most {_MOST_BYTE_TAPS} pixels for bytes, got {self.taps}")
        return sides

    def _has_network(self) -> bool:
        return self.element is None and self.size in ((3, 3), (5, 5))

    def _by_network(self) -> Sweep:
        height, width = self.size
        passes = [
            Pass(f"sort_{self.lane}", height, module="median_passes"),
            Pass(f"select_{self.lane}", output=0, module="median_passes").across(width),
        ]
        return Sweep(passes, self.x.dtype.itemsize, lines=height, cost=height * width / 6)

    def _by_search(self) -> Sweep:
        (height, width), item_bytes = self.size, self.x.dtype.itemsize
        search = Pass(f"search_{self.lane}", output=0, module="median_passes")
        if self.element is None:
            search = search.across(width, lines=height)
        else:
            search = search._replace(taps=self.taps, places=late(filter_tables.element_taps, self.element))
        return Sweep([self.copying_pass(), search], item_bytes, Method.RING, lines=height, cost=self.taps * item_bytes)

    def _is_large(self) -> bool:
        return self.has_bytes and self.element is None and self.taps > _MOST_SEARCHED_TAPS

    def _plan_histograms(self, strides: Sequence[Strides]) -> Plan:
        strip = minimum(self.width, _STRIP_COLUMNS)
        return self.kernel.plan(
            {"frame": self.frame(strides), "strip": strip},
            window=(self.batch, self.planes, self.height),
            nanoseconds=20 * self.x.size,
            scratch_bytes=(5 + strip + self.size[1]) * _BINS,
        )

    kernels = (
        sweep_kernel("median_copy", lambda op: op.size == (1, 1), Filter.copying_sweep),
        square_kernel(
            "median_square", lambda op: op._has_network() and op.size[0] == 3, lambda op: Square("median", band=4)
        ),
        sweep_kernel("median_network", _has_network, _by_network),
        MicroKernel("u8_median_histograms", _is_large, "image_analysis.large_median", _plan_histograms),
        sweep_kernel("median_search", lambda op: True, _by_search),
    )


class _Rank(enum.Enum):
    MIN = Erosion
    MAX = Dilation
    MEDIAN = Median


class _Pattern(enum.Enum):
    BOX = enum.auto()
    CROSS = enum.auto()
    DISK = enum.auto()
    OTHER = enum.auto()


class MaskedRank(Operator):
    """One of the three above, under a square mask that is named or given."""

    def __init__(
        self, x: TensorInfo, *, function: object, side: object, pattern: object, mask: object, **options: Any
    ) -> None:
        side = arguments.integer("mask_size", side, 1, _LARGEST_ELEMENT)
        element = _mask(arguments.member("pattern", pattern, _Pattern), side, mask)
        self._filter = chosen = arguments.member("function", function, _Rank).value(x, size=element, **options)
        self.inputs, self.outputs = chosen.inputs, chosen.outputs
        self.border_mode, self.border_size = chosen.border_mode, chosen.border_size

    def accepts(self, index: int, strides: Strides) -> bool:
        return self._filter.accepts(index, strides)

    def _plan_filter(self, strides: Sequence[Strides]) -> Plan | Program:
        return self._filter.plan(strides)

    kernels = (MicroKernel("non_linear_filter", lambda op: True, "sweep.sweep", _plan_filter),)


def _mask(pattern: _Pattern, side: int, given: object) -> np.ndarray:
    if pattern is _Pattern.OTHER:
        mask = filter_tables.read_matrix(plain_numbers("mask", given))[0]
        if mask.shape not in ((side, side), (side * side,)):
            raise arguments.refusal("mask", given, f"{side} by {side} numbers")
        return mask.reshape(side, side)
    rows, columns = np.indices((side, side))
    if pattern is _Pattern.CROSS:
        return (rows == side // 2) | (columns == side // 2)
    if pattern is _Pattern.DISK:  # The pixels whose centres lie in the circle that touches the square's sides.
        return (2 * rows + 1 - side) ** 2 + (2 * columns + 1 - side) ** 2 <= side**2
    return np.ones((side, side))


class PeakKeeping(Filter):
    """Zero, except at the pixels that top their eight neighbours."""

    def __init__(
        self, x: TensorInfo, *, border: object = "constant", border_value: object = 0, layout: object = "NHWC"
    ) -> None:
        self._read_image(x, layout, takes_floats=True)
        self._read_window((3, 3), border, border_value)

    def _sweep(self) -> Sweep:
        peaks = Pass(f"maxima_{self.lane}", output=0, module="median_passes").across(3, lines=3)
        return Sweep([self.copying_pass(), peaks], self.x.dtype.itemsize, Method.RING, lines=3, cost=3)

    kernels = (sweep_kernel("local_maxima", lambda op: True, _sweep),)
