"""Tracking points from one frame to the next."""

from __future__ import annotations

import numpy as np

from acl.core.errors import errors_named
from acl.core.tensor import as_array
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import Function
from acl.operators.vision.flow import Tracking

__all__ = ["OpticalFlow", "optical_flow"]


class OpticalFlow(Function):
    """Where points have moved to, as `optical_flow` finds it. It makes the two pyramids itself."""

    _operator = Tracking

    def configure(
        self,
        before: TensorLike,
        after: TensorLike,
        points: TensorLike,
        moved: TensorLike,
        found: TensorLike,
        *,
        window: int = 21,
        levels: int = 4,
        iterations: int = 30,
        epsilon: float = 0.01,
    ) -> None:
        """`points` is float32 or int32 `(n, 2)`. `moved` is float32, and `found` is bool `(n,)`."""
        options = {"window": window, "levels": levels, "iterations": iterations, "epsilon": epsilon}
        self._bind((before, after, points), (moved, found), **options)


def optical_flow(
    before: TensorLike,
    after: TensorLike,
    points: TensorLike,
    *,
    window: int = 21,
    levels: int = 4,
    iterations: int = 30,
    epsilon: float = 0.01,
    out: TensorLike = None,
) -> Result:
    """`(points, found)`: where `(n, 2)` points of one uint8 plane lie in the next, by pyramidal Lucas-Kanade.

    Each of up to `levels` levels takes up to `iterations` steps, until one is no longer than `epsilon`. A point that is
    outside the image, NaN, on a flat patch or carried out of the image isn't found, and keeps its place.
    """
    with errors_named("optical_flow"):
        points = as_array(points, "points")
    if points.shape[1:] == (1, 2) or points.shape == (0,):  # OpenCV's form, and an empty list.
        points = points.reshape(-1, 2)
    if points.dtype not in (np.float32, np.int32):
        with np.errstate(all="ignore"):
            points = points.astype(np.float32)
    options = {"window": window, "levels": levels, "iterations": iterations, "epsilon": epsilon}
    return call("optical_flow", Tracking, (before, after, points), out, **options)
