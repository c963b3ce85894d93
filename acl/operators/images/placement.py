"""Which part of a frame a network's input shows, and where in the input that picture lies."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.records import NamedTuple
from acl.core.sizes import maximum, minimum
from acl.operators.images.sampling import SampledAxis, Sampling
from acl.operators.images.values import per_channel

_BOX = "a box, (x1, y1, x2, y2)"
_SLACK = 1e-9  # So that rounding can't take a pixel from a side that fits exactly.


class Fit(enum.Enum):
    """How a picture fills a size of other proportions."""

    STRETCH = enum.auto()
    LETTERBOX = enum.auto()


class Placement(NamedTuple):
    """Along one axis, the frame from `start` to `stop` becomes `outputs` pixels, after `before` of padding."""

    start: float
    stop: float
    before: int
    outputs: int

    def sampled(self) -> tuple[int, SampledAxis]:
        """The first pixel that is read, and the axis from there on. A crop is an image of its own."""
        first = self.start if isinstance(self.start, int) else math.floor(self.start)
        end = self.stop if isinstance(self.stop, int) else math.ceil(self.stop)
        return first, SampledAxis(
            Sampling(), end - first, self.outputs, span=(self.start - first, self.stop - self.start)
        )


def place(frame_size: Sequence[int], size: Sequence[int], crop: object, fit: object) -> tuple[Placement, Placement]:
    """That of the rows, and that of the columns."""
    left, top, right, bottom = (0, 0, frame_size[1], frame_size[0]) if crop is None else _read_box(crop, frame_size)
    height, width = size
    if arguments.member("fit", fit, Fit) is Fit.LETTERBOX:  # The shorter side is rounded down, as in OpenCV.
        height = _whole_pixels((bottom - top) * size[1] / (right - left), size[0])
        width = _whole_pixels((right - left) * size[0] / (bottom - top), size[1])
    return Placement(top, bottom, (size[0] - height) // 2, height), Placement(
        left, right, (size[1] - width) // 2, width
    )


def frame_matrix(rows: Placement, columns: Placement) -> np.ndarray:
    """From the points of the input to those of the frame. Pixel centres are whole numbers in both."""
    matrix = np.zeros((2, 3))
    for index, axis in enumerate((columns, rows)):
        scale = (axis.stop - axis.start) / axis.outputs
        matrix[index, index], matrix[index, 2] = scale, axis.start + (0.5 - axis.before) * scale - 0.5
    return matrix


def _whole_pixels(length: float, most: int) -> int:
    return maximum(math.floor(minimum(length + _SLACK, most)), 1)


def _read_box(crop: object, frame_size: Sequence[int]) -> tuple[float, ...]:
    if not arguments.is_sequence(crop):
        raise arguments.refusal("crop", crop, _BOX)
    left, top, right, bottom = (arguments.real("crop", each) for each in per_channel("crop", crop, 4, _BOX))
    if not (0 <= left < right <= frame_size[1] and 0 <= top < bottom <= frame_size[0]):
        raise Error(
            f"crop must be {_BOX}, that isn't empty and lies within the frame's (0, 0, {frame_size[1]}, "
            f"{frame_size[0]}), got ({left}, {top}, {right}, {bottom})"
        )
    return left, top, right, bottom
