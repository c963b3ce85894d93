"""The objects in a mask: components and contours."""

from __future__ import annotations

import numpy as np

from acl.functions._call import TensorLike, call
from acl.functions._function import Function
from acl.functions.vision._counting import length_of, likely_capacity
from acl.operators.vision.regions import BorderFollowing, Labelling

__all__ = ["ConnectedComponents", "FindContours", "connected_components", "find_contours"]


class ConnectedComponents(Function):
    """The labels, boxes and areas of a mask's objects, as `connected_components` computes them."""

    _operator = Labelling

    def configure(
        self,
        mask: TensorLike,
        labels: TensorLike,
        boxes: TensorLike,
        areas: TensorLike,
        count: TensorLike,
        connectivity: int = 8,
        *,
        capacity: int | None = None,
    ) -> None:
        """`capacity` defaults to the length of `boxes`. `count` is an int32 `()`, and includes what didn't fit."""
        capacity = length_of(boxes) if capacity is None else capacity
        self._bind((mask,), (labels, boxes, areas, count), connectivity=connectivity, capacity=capacity)


class FindContours(Function):
    """The contours of a mask's objects, as `find_contours` finds them, but in reading order of their first points."""

    _operator = BorderFollowing

    def configure(
        self,
        mask: TensorLike,
        points: TensorLike,
        ends: TensorLike,
        counts: TensorLike,
        *,
        holes: bool = False,
        capacity: int | None = None,
    ) -> None:
        """Contour `i` is `points[ends[i - 1] : ends[i]]`. `counts` gets the numbers of points and of contours found.

        All three are int32. `capacity` is the length of those that are an empty `Tensor()`.
        """
        points_room, ends_room = (capacity if length_of(out) is None else length_of(out) for out in (points, ends))
        self._bind((mask,), (points, ends, counts), holes=holes, capacity=points_room, contours=ends_room)


def connected_components(mask: TensorLike, connectivity: int = 8) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`(labels, boxes, areas)` of the objects in a bool or uint8 plane, all int32. `connectivity` is 4 or 8.

    The background is 0, and labels count from 1 in the order of each object's first pixel. Row `label - 1` has its box,
    `(x1, y1, x2, y2)` with the last two just past it, and its number of pixels.
    """
    capacity = likely_capacity(mask, 256)
    while True:
        labels, boxes, areas, count = call(
            "connected_components", Labelling, (mask,), None, connectivity=connectivity, capacity=capacity
        )
        if (count := int(count)) <= capacity:
            return labels, boxes[:count].copy(), areas[:count].copy()
        capacity = count


def find_contours(mask: TensorLike, *, holes: bool = False) -> list[np.ndarray]:
    """The outlines of a mask's outermost objects, each as the int32 `(n, 2)` pixels at which it turns.

    With `holes`, also those of all holes and of the objects in them. As in OpenCV, the one that starts last in reading
    order comes first.
    """
    capacity = likely_capacity(mask, 32)
    contours = capacity // 8
    while True:
        points, ends, counts = call(
            "find_contours", BorderFollowing, (mask,), None, holes=holes, capacity=capacity, contours=contours
        )
        point_count, count = counts.tolist()
        if point_count <= capacity and count <= contours:
            points, bounds = points[:point_count].copy(), [0, *ends[:count].tolist()]
            return [points[bounds[index - 1] : bounds[index]] for index in range(count, 0, -1)]
        capacity, contours = point_count, count
