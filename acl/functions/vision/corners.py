"""Corner detectors."""

from __future__ import annotations

import numpy as np

from acl.functions._call import TensorLike
from acl.functions._function import FROM_OUTPUT, Function
from acl.functions.vision._counting import counted_call, likely_capacity
from acl.operators.vision.corners import Fast, Harris

__all__ = ["FastCorners", "HarrisCorners", "fast_corners", "harris_corners"]


class FastCorners(Function):
    """FAST-9 corners, as `fast_corners` finds them."""

    _operator = Fast

    def configure(
        self,
        x: TensorLike,
        points: TensorLike,
        strengths: TensorLike,
        count: TensorLike,
        threshold: float,
        *,
        suppress: bool = True,
        capacity: int | None = None,
    ) -> None:
        """`capacity` defaults to the length of `points`. `count` is an int32 `()`, and includes what didn't fit."""
        outputs = points, strengths, count
        self._bind((x,), outputs, threshold=threshold, suppress=suppress, capacity=capacity, shape=FROM_OUTPUT)


class HarrisCorners(Function):
    """Harris's or Shi and Tomasi's corners, as `harris_corners` finds them."""

    _operator = Harris

    def configure(
        self,
        x: TensorLike,
        points: TensorLike,
        strengths: TensorLike,
        count: TensorLike,
        max_count: int | None = None,
        *,
        quality: float = 0.01,
        min_distance: float = 1,
        block_size: int = 3,
        sensitivity: float | None = 0.04,
        capacity: int | None = None,
    ) -> None:
        """`capacity` defaults to the length of `points`, or else to `max_count`. `count` is as `FastCorners`'."""
        self._bind(
            (x,),
            (points, strengths, count),
            max_count=max_count,
            quality=quality,
            min_distance=min_distance,
            block_size=block_size,
            sensitivity=sensitivity,
            capacity=capacity,
            shape=FROM_OUTPUT,
        )


def fast_corners(x: TensorLike, threshold: float, *, suppress: bool = True) -> tuple[np.ndarray, ...]:
    """The int32 `(n, 2)` points of a uint8 plane's FAST-9 corners, in reading order, and their float32 strengths.

    Nine pixels in a row around a corner are all brighter, or all darker, by more than `threshold`. Its strength is the
    greatest such threshold. With `suppress`, a corner must be stronger than its eight neighbours.
    """
    return counted_call("fast_corners", Fast, (x,), likely_capacity(x, 32), threshold=threshold, suppress=suppress)


def harris_corners(
    x: TensorLike,
    max_count: int | None = None,
    *,
    quality: float = 0.01,
    min_distance: float = 1,
    block_size: int = 3,
    sensitivity: float | None = 0.04,
) -> tuple[np.ndarray, ...]:
    """The int32 `(n, 2)` points of a uint8 plane's best corners, strongest first, and their float32 strengths.

    A corner is stronger than `quality` times the strongest, and at least `min_distance` from any stronger one that is
    kept. A `sensitivity` of None scores by the lesser eigenvalue, which suits tracking.
    """
    options = {"quality": quality, "min_distance": min_distance, "block_size": block_size, "sensitivity": sensitivity}
    return counted_call("harris_corners", Harris, (x,), likely_capacity(x, 64), max_count=max_count, **options)
