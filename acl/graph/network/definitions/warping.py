"""Sampling images at the points of a grid, whose coordinates run from -1 to 1."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator

import numpy as np

from acl.core.sizes import maximum
from acl.graph.ir import primitives
from acl.graph.ir.primitives import along, arange
from acl.graph.ir.symbols import FLOAT32, INT64, Symbol, binary, constant, unary, where
from acl.graph.network.definitions.registry import define, integers

_STEPS = {"nearest": (0,), "linear": (0, 1), "cubic": (-1, 0, 1, 2)}


def _line(count: int, align_corners: int, dtype: np.dtype) -> Symbol:
    """Where the centres of so many pixels lie, from -1 to 1."""
    if align_corners:
        return arange(count, dtype, -1.0, 2 / maximum(count - 1, 1))
    return arange(count, dtype, 1 / maximum(count, 1) - 1, 2 / maximum(count, 1))


@define("AffineGrid")
def affine_grid(theta: Symbol, size: Symbol, *, align_corners: int = 0) -> Symbol:
    batch, _, *sizes = integers(size)
    lines = [along(_line(n, align_corners, theta.dtype), axis, len(sizes) + 1) for axis, n in enumerate(sizes)]
    columns = [column.broadcast_to((*sizes, 1)) for column in (*lines[::-1], constant(1, theta.dtype))]
    points = primitives.concat(columns, -1).reshape((math.prod(sizes), len(sizes) + 1))
    return primitives.matmul(points, theta.swapaxes(1, 2)).reshape((batch, *sizes, len(sizes)))


def _reflect(index: Symbol, size: int, align_corners: int) -> Symbol:
    low, span = (0.0, size - 1) if align_corners else (-0.5, size)
    beyond = index - low
    past_the_far_end = beyond - unary("floor", beyond / maximum(2 * span, 1)) * (2 * span) - span
    return constant(low + span, index.dtype) - unary("abs", past_the_far_end)


def _between(x: Symbol, low: int, high: int) -> Symbol:
    return binary("minimum", binary("maximum", x, low), high)


def _weight(distance: Symbol, mode: str, step: int) -> Symbol:
    if mode != "cubic":
        return distance * -float(mode == "linear") + 1
    if step in (0, 1):
        return (distance * 1.25 - 2.25) * distance * distance + 1
    return (distance - 1) * (distance - 2) * (distance - 2) * -0.75


def _taps(
    grid: Symbol, size: int, mode: str, padding: str, align_corners: int
) -> Iterator[tuple[Symbol, Symbol, Symbol]]:
    """Along one axis, the indices, their weights, and whether they lay inside."""
    position = (grid + 1) / 2 * (size - 1) if align_corners else ((grid + 1) * size - 1) / 2
    if padding != "reflection":  # From here on every tap is outside, and further out floats would merge the taps.
        position = _between(position, -3, size + 2)
    first = unary("round" if mode == "nearest" else "floor", position)
    for step in _STEPS[mode]:
        index = first + step if step else first
        weight = _weight(unary("abs", position - first - step), mode, step)
        inside = _between(_reflect(index, size, align_corners) if padding == "reflection" else index, 0, size - 1)
        yield inside.astype(INT64), weight, binary("equal", inside, index)


@define("GridSample", mode=(*_STEPS, "bilinear", "bicubic"), padding_mode=("zeros", "border", "reflection"))
def grid_sample(
    x: Symbol, grid: Symbol, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Symbol:
    (batch, channels, *sizes), wide = x.shape, np.promote_types(x.dtype, FLOAT32)
    pixels = x.astype(wide).transpose((0, *range(2, x.ndim), 1)).reshape((batch * math.prod(sizes), channels))
    points, axes = grid.astype(wide).reshape((batch, math.prod(grid.shape[1:-1]), len(sizes))), []
    for axis, size in enumerate(sizes):
        along_axis = points.slice(2, len(sizes) - 1 - axis, len(sizes) - axis).reshape(points.shape[:2])
        taps = _taps(along_axis, size, mode.removeprefix("bi"), padding_mode, align_corners)
        axes.append([(index * math.prod(sizes[axis + 1 :]), *others) for index, *others in taps])
    starts, terms = along(arange(batch, step=math.prod(sizes)), 0, 2), []
    for corner in itertools.product(*axes):
        indices, weights, insides = zip(*corner, strict=True)
        values = primitives.gather(pixels, sum(indices, starts), 0)
        if padding_mode == "zeros":
            inside = functools.reduce(functools.partial(binary, "logical_and"), insides)
            values = where(inside.reshape((*points.shape[:2], 1)), values, constant(0, wide))
        terms.append(values * functools.reduce(operator.mul, weights).reshape((*points.shape[:2], 1)))
    return sum(terms[1:], terms[0]).astype(x.dtype).swapaxes(1, 2).reshape((batch, channels, *grid.shape[1:-1]))
