"""The geometry of closed curves, which are `(n, 2)` points. See `vision/polygons.pyx`."""

from __future__ import annotations

import contextlib
from types import ModuleType

import numpy as np

from acl.core import arguments
from acl.core.errors import Error, named
from acl.core.tensor import as_array
from acl.functions._call import TensorLike
from acl.runtime import cpu
from acl.runtime.kernels import address_of

__all__ = ["approx_polygon", "arc_length", "contour_area", "convex_hull", "min_area_rect", "perspective_matrix"]

_LARGEST_COORDINATE = 1e30  # Fourth powers fit float64, and a rectangle's corners float32.


def contour_area(points: TensorLike) -> float:
    """The area within a closed curve. A contour runs through pixels' centres, so this is less than their number."""
    _, wide = _read_points("contour_area", points)
    return float(_polygons().area(address_of(wide), len(wide)))


def arc_length(points: TensorLike) -> float:
    """The length of a closed curve."""
    _, wide = _read_points("arc_length", points)
    return float(_polygons().length(address_of(wide), len(wide)))


def convex_hull(points: TensorLike) -> np.ndarray:
    """The points that are corners of the convex hull: from the rightmost on, clockwise on the screen."""
    given, wide = _read_points("convex_hull", points)
    return given[_hull(wide)]


def approx_polygon(points: TensorLike, epsilon: float) -> np.ndarray:
    """The corners of a closed curve that remain if it may move by about `epsilon`: Douglas and Peucker's method."""
    given, wide = _read_points("approx_polygon", points)
    try:
        if arguments.real("epsilon", epsilon) < 0:
            raise arguments.refusal("epsilon", epsilon, "at least 0")
    except Error as error:
        raise named("approx_polygon", error) from None
    kept = np.empty(2 * len(wide), np.int64)
    return given[kept[: _polygons().simplify(address_of(wide), len(wide), address_of(kept), epsilon)]]


def min_area_rect(points: TensorLike) -> np.ndarray:
    """The four corners of the smallest rectangle, at any angle, around the points: float32, clockwise on the screen."""
    _, wide = _read_points("min_area_rect", points)
    if len(wide) == 0:
        raise Error("min_area_rect: points must hold at least one point, got none")
    hull = wide[_hull(wide)]
    return np.array(_polygons().least_rectangle(address_of(hull), len(hull)), np.float32)


def perspective_matrix(source: TensorLike, target: TensorLike) -> np.ndarray:
    """The float64 3x3 matrix that takes four `source` points to four `target` points.

    `warp_perspective` takes it with `invert=True`, or as it is if the target is in the image that is read.
    """
    source, target, matrix = _read_corners("source", source), _read_corners("target", target), np.empty((3, 3))
    _polygons().perspective(address_of(source), address_of(target), address_of(matrix))
    return matrix


def _read_corners(name: str, points: TensorLike) -> np.ndarray:
    _, wide = _read_points("perspective_matrix", points, name)
    if len(wide) != 4:
        raise Error(f"perspective_matrix: {name} must be four points, got {len(wide)}")
    if not _polygons().is_quadrilateral(address_of(wide)):
        raise Error(f"perspective_matrix: no three points of {name} may lie on a line, got {wide.tolist()}")
    return wide


def _polygons() -> ModuleType:
    return cpu.load_family("polygons")


def _hull(wide: np.ndarray) -> np.ndarray:
    indices = np.empty(2 * len(wide), np.int64)
    return indices[: _polygons().hull(address_of(wide), len(wide), address_of(indices))]


def _read_points(function: str, points: TensorLike, name: str = "points") -> tuple[np.ndarray, np.ndarray]:
    """As `(n, 2)`: in their own type, and as dense float64. OpenCV's `(n, 1, 2)` will do."""
    try:
        given = as_array(points, name)
    except Error as error:
        raise named(function, error) from None
    if given.shape[1:] != (2,):
        if given.shape[1:] != (1, 2) and given.shape != (0,):
            raise Error(f"{function}: {name} must be (n, 2), got {given.dtype} {given.shape}")
        given = given.reshape(-1, 2)
    with np.errstate(invalid="ignore") if given.dtype.kind == "f" else contextlib.nullcontext():  # A signalling NaN.
        wide = given.astype(np.float64, order="C")
    if not _polygons().are_within(address_of(wide), len(wide), _LARGEST_COORDINATE):
        raise Error(f"{function}: {name} must be finite, and at most {_LARGEST_COORDINATE}, got {abs(wide).max()}")
    return given if given.dtype.isnative else given.astype(given.dtype.newbyteorder()), wide
