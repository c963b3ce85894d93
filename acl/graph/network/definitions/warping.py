"""Sampling images at the points of a grid, whose coordinates run from -1 to 1."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator

import numpy as np

from acl.graph import primitives
from acl.graph.formulas import along
from acl.graph.network.definitions.registry import define, integers
from acl.graph.symbols import FLOAT32, INT64, Symbol, binary, constant, unary, where

_STEPS = {"nearest": (0,), "linear": (0, 1), "cubic": (-1, 0, 1, 2)}


@define("AffineGrid")
def affine_grid(theta: Symbol, size: Symbol, *, align_corners: int = 0) -> Symbol:
    batch, _, *sizes = integers(size)
    lines = [np.linspace(-1, 1, n) * (1 if align_corners else 1 - 1 / n) for n in sizes]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(sizes)], -1).reshape(-1, len(sizes) + 1)
    return primitives.matmul(constant(points, theta.dtype), theta.swapaxes(1, 2)).reshape((batch, *sizes, len(sizes)))


def _reflect(index: Symbol, size: int, align_corners: int) -> Symbol:
    low, span = (0.0, size - 1) if align_corners else (-0.5, size)
    beyond = index - low
    past_the_far_end = beyond - unary("floor", beyond / max(2 * span, 1)) * (2 * span) - span
    return constant(low + span, index.dtype) - unary("abs", past_the_far_end)


def _weight(distance: Symbol, mode: str, step: int) -> Symbol:
    if mode != "cubic":
        return distance * -float(mode == "linear") + 1
    if step in (0, 1):
        return (distance * 1.25 - 2.25) * distance * distance + 1
    return (distance - 1) * (distance - 2) * (distance - 2) * -0.75


def _taps(grid: Symbol, size: int, mode: str, padding: str, align_corners: int) -> Iterator[tuple[Symbol, Symbol]]:
    """The indices and weights along one axis."""
    position = (grid + 1) / 2 * (size - 1) if align_corners else ((grid + 1) * size - 1) / 2
    for step in _STEPS[mode]:
        index = unary("round", position) if mode == "nearest" else unary("floor", position) + step
        weight = _weight(unary("abs", index - position), mode, step)
        inside = unary(
            "clamp", _reflect(index, size, align_corners) if padding == "reflection" else index, a=0, b=size - 1
        )
        if padding == "zeros":
            weight = where(binary("equal", inside, index), weight, constant(0, weight.dtype))
        yield inside.astype(INT64), weight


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
        axes.append([(index * math.prod(sizes[axis + 1 :]), weight) for index, weight in taps])
    starts, terms = constant(along(np.arange(batch) * math.prod(sizes), 0, 2), INT64), []
    for corner in itertools.product(*axes):
        indices, weights = zip(*corner, strict=True)
        weight = functools.reduce(operator.mul, weights).reshape((*points.shape[:2], 1))
        terms.append(primitives.gather(pixels, sum(indices, starts), 0) * weight)
    return sum(terms[1:], terms[0]).astype(x.dtype).swapaxes(1, 2).reshape((batch, channels, *grid.shape[1:-1]))
