"""Corner detectors. See `vision/fast.pxd`, `vision/harris.pxd` and `vision/candidates.pxd`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from acl.core import arguments
from acl.core.border import BorderMode, BorderSize
from acl.core.sizes import ceil_div, minimum, round_up
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.operators.steps import Regions, only_kernel
from acl.operators.vision.base import COUNT, MOST_PIXELS, PlaneOperator, read_capacity
from acl.runtime.kernels import Program, Slot

_BAND_ROWS = 16
_KEY_BYTES = 8
_LARGEST_BLOCK = 45  # Its squared gradients sum to less than 2^31.
_IN_ORDER = only_kernel("corners_in_order", "features.in_order")
_STRONGEST = only_kernel("corners_strongest", "features.strongest")


class _Detector(PlaneOperator):
    """The outputs are the points, the strengths and the count. `shape` is that of the points."""

    returns_array = True
    _max_count, _quality, _min_distance = MOST_PIXELS, 0.0, 0.0

    def _read(self, x: TensorInfo, capacity: object, shape: Shape | None) -> None:
        self._read_plane("x", x)
        self._capacity, self._bands = read_capacity(capacity, shape), ceil_div(self.height, _BAND_ROWS)
        if self.width == 0:
            self.height = self._bands = 0
        self.outputs = (TensorInfo((self._capacity, 2), "int32"), TensorInfo((self._capacity,), "float32"), COUNT)

    def _listing(self, strides: Strides) -> dict[str, Any]:
        return {
            "x": self.plane(strides),
            "band": _BAND_ROWS,
            "capacity": self._capacity,
            "max_count": self._max_count,
            "quality": self._quality,
            "min_distance": self._min_distance,
        }

    def _lists(self, regions: Regions) -> list[Slot]:
        """The keys and the bands. Only as many keys as there are corners are ever touched."""
        return [regions.take(_KEY_BYTES * self.pixels), regions.take(8 * self._bands)]


class Fast(_Detector):
    kernels = (only_kernel("u8_fast9", "features.fast"),)
    border_size = BorderSize(3)

    def __init__(
        self,
        x: TensorInfo,
        *,
        threshold: object,
        suppress: object = True,
        capacity: object = None,
        shape: Shape | None = None,
    ) -> None:
        self._read(x, capacity, shape)
        self._threshold, self._suppresses = arguments.real("threshold", threshold), arguments.flag("suppress", suppress)
        if self._threshold < 0:
            raise arguments.refusal("threshold", threshold, "at least 0")

    def plan(self, strides: Sequence[Strides]) -> Program:
        listing, regions = self._listing(strides[0]), Regions()
        lists = self._lists(regions)
        job = {"listing": listing, "threshold": minimum(self._threshold, 255.0), "suppresses": self._suppresses}
        scratch = 3 * self.width + 2048
        find = self.kernel.plan(job, window=(self._bands,), nanoseconds=self.pixels / 3, scratch_bytes=scratch)
        write = _IN_ORDER.plan(listing, window=(1,), nanoseconds=self.pixels / 50)
        steps = [(find, [Slot(0), *lists]), (write, [*lists, Slot(1), Slot(2), Slot(3)])]
        return Program(steps, regions.size, is_sparse=True)


class Harris(_Detector):
    kernels = (only_kernel("u8_harris", "features.harris"),)
    border_mode = BorderMode.REFLECT

    def __init__(
        self,
        x: TensorInfo,
        *,
        max_count: object = None,
        quality: object = 0.01,
        min_distance: object = 1,
        block_size: object = 3,
        sensitivity: object = 0.04,
        capacity: object = None,
        shape: Shape | None = None,
    ) -> None:
        if max_count is not None:
            self._max_count = arguments.integer("max_count", max_count)
        self._read(x, max_count if capacity is None and shape is None else capacity, shape)
        self._quality = arguments.real("quality", quality)
        if not 0 <= self._quality <= 1:
            raise arguments.refusal("quality", quality, "from 0 to 1")
        self._min_distance = arguments.real("min_distance", min_distance)
        if self._min_distance < 0:
            raise arguments.refusal("min_distance", min_distance, "at least 0")
        self._block = arguments.integer("block_size", block_size, 2, _LARGEST_BLOCK)
        self._sensitivity = None if sensitivity is None else arguments.real("sensitivity", sensitivity)
        if self._sensitivity is not None and not 0 <= self._sensitivity <= 1:
            raise arguments.refusal("sensitivity", sensitivity, "from 0 to 1, or None")
        self.border_size = BorderSize(self._block // 2 + 1)

    def plan(self, strides: Sequence[Strides]) -> Program:
        listing, regions, pitch = self._listing(strides[0]), Regions(), round_up(self.width, 64) + 128
        lists, spare = self._lists(regions), regions.take(_KEY_BYTES * self.pixels)
        job = {
            "listing": listing,
            "block": self._block,
            "pitch": pitch,
            "is_eigenvalue": self._sensitivity is None,
            "sensitivity": 0.0 if self._sensitivity is None else self._sensitivity,
        }
        scratch = (27 + 4 * self._block) * pitch + 256
        find = self.kernel.plan(job, window=(self._bands,), nanoseconds=self.pixels, scratch_bytes=scratch)
        write = _STRONGEST.plan(listing, window=(1,), nanoseconds=self.pixels / 10)
        steps = [(find, [Slot(0), *lists]), (write, [*lists, Slot(1), Slot(2), Slot(3), spare])]
        return Program(steps, regions.size, is_sparse=True)
