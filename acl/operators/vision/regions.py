"""The objects in a mask. See `vision/components.pxd` and `vision/contours.pxd`."""

from __future__ import annotations

from collections.abc import Sequence

from acl.core import arguments
from acl.core.errors import Error
from acl.core.sizes import ceil_div
from acl.core.tensor import Strides, TensorInfo
from acl.operators.steps import Regions, only_kernel
from acl.operators.vision.base import COUNT, MOST_PIXELS, PlaneOperator, read_capacity
from acl.runtime.kernels import Program, Slot

_BAND_ROWS = 32
_NUMBER = only_kernel("u8_components_number", "masks.number")
_PAINT = only_kernel("u8_components_paint", "masks.paint")
_PACK = only_kernel("u8_contours_pack", "masks.pack")


class Labelling(PlaneOperator):
    """The outputs are the labels, the boxes, the areas and the count."""

    kernels = (only_kernel("u8_components", "masks.join_runs"),)
    returns_array = True
    in_rows = (0, 1)

    def __init__(self, mask: TensorInfo, *, connectivity: object = 8, capacity: object = None) -> None:
        self._read_plane("mask", mask, is_mask=True)
        if arguments.integer("connectivity", connectivity) not in (4, 8):
            raise arguments.refusal("connectivity", connectivity, "4 or 8")
        self._reach, self._capacity = int(connectivity == 8), read_capacity(capacity)
        boxes, areas = TensorInfo((self._capacity, 4), "int32"), TensorInfo((self._capacity,), "int32")
        self.outputs = (TensorInfo(mask.shape, "int32"), boxes, areas, COUNT)

    def plan(self, strides: Sequence[Strides]) -> Program:
        job = {
            "mask": self.plane(strides[0]),
            "labels_stride": strides[1][0],
            "band": _BAND_ROWS,
            "reach": self._reach,
            "capacity": self._capacity,
        }
        regions, most_runs = Regions(), self.height * ceil_div(self.width, 2)
        forest = [regions.take(size) for size in (8 * self.height, 8 * most_runs, 4 * most_runs)]
        join = self.kernel.plan(job, window=(ceil_div(self.height, _BAND_ROWS),), nanoseconds=self.pixels / 8)
        steps = [
            (join, [*forest, Slot(0)]),
            (_NUMBER.plan(job, window=(1,), nanoseconds=self.pixels / 30), [*forest, Slot(2), Slot(3), Slot(4)]),
            (_PAINT.plan(job, window=(self.height,), nanoseconds=self.pixels / 6), [*forest, Slot(1)]),
        ]
        return Program(steps, regions.size, is_sparse=True)


class BorderFollowing(PlaneOperator):
    """The outputs are all contours' points, each one's end among them, and the counts of both."""

    kernels = (only_kernel("u8_contours", "masks.follow"),)
    returns_array = True

    def __init__(
        self, mask: TensorInfo, *, holes: object = False, capacity: object = None, contours: object = None
    ) -> None:
        self._read_plane("mask", mask, is_mask=True)
        if 2 * self.pixels > MOST_PIXELS:  # A pixel can be a corner several times over.
            raise Error(f"mask must have at most {MOST_PIXELS // 2} pixels, got {mask}")
        self._holes = arguments.flag("holes", holes)
        self._capacities = read_capacity(capacity), read_capacity(capacity if contours is None else contours)
        points, ends = TensorInfo((self._capacities[0], 2), "int32"), TensorInfo(self._capacities[1:], "int32")
        self.outputs = (points, ends, TensorInfo((2,), "int32"))

    def plan(self, strides: Sequence[Strides]) -> Program:
        words = self.width // 64 + 1
        job = {
            "mask": self.plane(strides[0]),
            "words": words,
            "holes": self._holes,
            "point_capacity": self._capacities[0],
            "contour_capacity": self._capacities[1],
        }
        regions, size, margin = Regions(), 8 * words * self.height, 8 * (words + 1)
        maps = [regions.take(size + 2 * margin, margin), regions.take(size)]
        steps = [
            (_PACK.plan(job, window=(self.height,), nanoseconds=self.pixels / 30), [Slot(0), *maps]),
            (self.kernel.plan(job, window=(1,), nanoseconds=self.pixels / 5), [*maps, Slot(1), Slot(2), Slot(3)]),
        ]
        return Program(steps, regions.size)
