"""From levels to masks, and local equalization."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.functions._call import Result, TensorLike, call
from acl.functions._function import Function
from acl.operators.vision.thresholds import Adapting, Ranging, Splitting, TiledEqualization

__all__ = [
    "CLAHE",
    "AdaptiveThreshold",
    "InRange",
    "OtsuThreshold",
    "adaptive_threshold",
    "clahe",
    "in_range",
    "otsu_threshold",
]

Bounds = float | Sequence[float] | np.ndarray


class InRange(Function):
    """A mask of the pixels within bounds, as `in_range` computes it."""

    _operator = Ranging

    def configure(self, x: TensorLike, out: TensorLike, low: Bounds, high: Bounds) -> None:
        """`out` is bool, and has no axis of channels."""
        self._bind((x,), (out,), low=_plain(low), high=_plain(high))


class OtsuThreshold(Function):
    """The level that best splits `x`, as `otsu_threshold` computes it."""

    _operator = Splitting

    def configure(self, x: TensorLike, out: TensorLike) -> None:
        """`out` is an int32 of shape `()`."""
        self._bind((x,), (out,))


class AdaptiveThreshold(Function):
    """A mask of the pixels above their surroundings, as `adaptive_threshold` computes it."""

    _operator = Adapting

    def configure(self, x: TensorLike, out: TensorLike, size: int, offset: float, *, method: str = "mean") -> None:
        """`out` is uint8."""
        self._bind((x,), (out,), size=size, offset=offset, method=method)


class CLAHE(Function):
    """Contrast-limited adaptive histogram equalization, as `clahe` computes it."""

    _operator = TiledEqualization

    def configure(
        self, x: TensorLike, out: TensorLike, clip_limit: float = 2.0, tiles: int | Sequence[int] = (8, 8)
    ) -> None:
        """`out` may be `x`."""
        self._bind((x,), (out,), clip_limit=clip_limit, tiles=tiles)


def in_range(x: TensorLike, low: Bounds, high: Bounds, *, out: TensorLike = None) -> Result:
    """A bool plane, set where `low <= x <= high` in every channel. A bound is a number, or one per channel.

    `x` is a plane, or an image or batch with up to four channels last.
    """
    return call("in_range", Ranging, (x,), out, low=_plain(low), high=_plain(high))


def otsu_threshold(x: TensorLike) -> int:
    """The level at which `x > level` splits an array of any shape into the most distinct classes; 0 if it is flat."""
    return int(call("otsu_threshold", Splitting, (x,), None))


def adaptive_threshold(
    x: TensorLike, size: int, offset: float, *, method: str = "mean", out: TensorLike = None
) -> Result:
    """255 where a uint8 plane is above its window's `"mean"` or `"gaussian"` mean, minus `offset`; else 0.

    `size` is odd. The mean is rounded to a level, and the border is replicated.
    """
    return call("adaptive_threshold", Adapting, (x,), out, size=size, offset=offset, method=method)


def clahe(
    x: TensorLike, clip_limit: float = 2.0, tiles: int | Sequence[int] = (8, 8), *, out: TensorLike = None
) -> Result:
    """A uint8 plane, equalized in a grid of `tiles`, which is (down, across), and blended between them.

    No level counts for more than `clip_limit` times the average; 0 is no limit.
    """
    return call("clahe", TiledEqualization, (x,), out, clip_limit=clip_limit, tiles=tiles)


def _plain(bounds: object) -> object:
    """Python's numbers can change from call to call without a new plan."""
    return bounds.tolist() if isinstance(bounds, (np.ndarray, np.generic)) and bounds.size <= 4 else bounds
