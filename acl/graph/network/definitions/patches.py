"""Operators over an image's patches and regions that have no kernel of their own."""

from __future__ import annotations

import itertools
import math

import numpy as np

from acl.core.errors import Error
from acl.graph.ir import primitives
from acl.graph.ir.primitives import along, arange, through_numpy
from acl.graph.ir.shapes import replace
from acl.graph.ir.symbols import INT64, Symbol, binary, constant, unary, where
from acl.graph.network.definitions.registry import define, integers
from acl.graph.network.definitions.windows import Sizes, sliding_window

_MOST_TAPS = 1024


@define("Col2Im")
def columns_to_image(
    x: Symbol, image: Symbol, block: Symbol, *, dilations: Sizes = None, pads: Sizes = None, strides: Sizes = None
) -> Symbol:
    """Each element of the window, spread out to the places where it lay, and all of them summed."""
    sizes, taps = integers(image), math.prod(integers(block))
    if not 0 < taps <= _MOST_TAPS or x.shape[1] % taps:
        raise Error(f"blocks of {integers(block)} don't suit {x}, or have more than {_MOST_TAPS} elements")
    zero, planes = constant(0, x.dtype), (x.shape[0], x.shape[1] // taps)
    window = sliding_window(zero.broadcast_to((*planes, *sizes)), integers(block), strides, dilations, pads, "NOTSET")
    counts = window.positions(tuple(sizes))
    columns = x.reshape((*planes, *window.size, *counts))
    # An axis at a time, so that the terms number the sum of the window's sides and not their product.
    for size, side, stride, dilation, (before, after) in zip(sizes, *window, strict=True):
        at, length = len(sizes) + 1, before + size + after  # Where its positions are, once its taps are gone.
        terms = (_spread(_pick(columns, 2, tap), at, stride, tap * dilation, length) for tap in range(side))
        columns = sum(terms, next(terms)).slice(at, before, before + size)
    return columns


def _pick(x: Symbol, axis: int, index: int) -> Symbol:
    return x.slice(axis, index, index + 1).reshape(replace(x.shape, axis))


def _padded(x: Symbol, axis: int, before: int, after: int) -> Symbol:
    return primitives.pad(x, tuple((before, after) if at == axis else (0, 0) for at in range(x.ndim)), constant(0))


def _spread(x: Symbol, axis: int, stride: int, start: int, length: int) -> Symbol:
    """An axis of zeros, with x's elements from `start` on and `stride` apart."""
    count = x.shape[axis]
    gapped = _padded(x.reshape(replace(x.shape, axis, count, 1)), axis + 1, 0, stride - 1)
    span = (count - 1) * stride + 1
    return _padded(
        gapped.reshape(replace(x.shape, axis, count * stride)).slice(axis, 0, span), axis, start, length - start - span
    )


def _between(x: Symbol, low: int, high: int) -> Symbol:
    return binary("minimum", binary("maximum", x, low), high)


@define("DeformConv")
def deformable_conv(
    x: Symbol,
    weights: Symbol,
    offsets: Symbol,
    bias: Symbol | None = None,
    mask: Symbol | None = None,
    *,
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    offset_group: int = 1,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Symbol:
    """The patches are sampled at the displaced taps, with zeros around the image, and then multiplied as usual."""
    window = sliding_window(x, weights.shape[2:], strides, dilations, pads, "NOTSET")
    (n, channels, *sizes), rank = x.shape, x.ndim - 2
    counts, taps, share = window.positions(x.shape[2:]), math.prod(window.size), channels // offset_group
    # With a rim of zeros, a point outside reads 0 wherever it is clamped to.
    rimmed = primitives.pad(x, ((0, 0), (0, 0), *[(1, 2)] * rank), constant(0))
    plane = math.prod(rimmed.shape[2:])
    pixels = rimmed.reshape((n * offset_group, share, plane)).swapaxes(1, 2).reshape((-1, share))
    moves = offsets.reshape((n * offset_group, *window.size, rank, *counts))

    ndim = 1 + 2 * rank  # Of the points: (image and group, taps..., positions...).
    first, axes = along(arange(n * offset_group, step=plane), 0, ndim), []
    for axis, (size, count, side, stride, dilation, (before, _)) in enumerate(zip(sizes, counts, *window, strict=True)):
        usual = along(arange(side, x.dtype, 0, dilation), 1 + axis, ndim)
        usual += along(arange(count, x.dtype, 1 - before, stride), 1 + rank + axis, ndim)
        position = usual + _pick(moves, 1 + rank, axis)
        position = _between(where(binary("equal", position, position), position, constant(0, x.dtype)), 0, size + 1)
        low, step = unary("floor", position), math.prod(rimmed.shape[3 + axis :])
        first += low.astype(INT64) * step
        axes.append([(0, low + 1 - position), (step, position - low)])

    terms = []
    for corner in itertools.product(*axes):
        distances, (weight, *others) = zip(*corner, strict=True)
        for factor in [*others, mask.reshape(first.shape)] if mask else others:
            weight *= factor
        terms.append(primitives.gather(pixels, first + sum(distances), 0) * weight.reshape((*first.shape, 1)))
    positions, outputs = math.prod(counts), weights.shape[0]
    patches = sum(terms[1:], terms[0]).reshape((n, offset_group, taps, positions, share)).transpose((0, 3, 1, 4, 2))
    patches = patches.reshape((n, positions, group, channels // group * taps)).swapaxes(1, 2)
    y = primitives.matmul(patches, weights.reshape((group, outputs // group, -1)).swapaxes(1, 2))
    y = y.swapaxes(2, 3).reshape((n, outputs, *counts))
    return y if bias is None else y + along(bias, 1, y.ndim)


def _pool_regions(x: np.ndarray, regions: np.ndarray, bins: tuple[int, int], scale: float) -> np.ndarray:
    def spans(low: np.float32, high: np.float32, count: int, size: int) -> list[slice]:
        first, last = (int(math.copysign(math.floor(abs(end) + 0.5), end)) for end in (low, high))
        edges = np.arange(count + 1, dtype=np.float32) * (np.float32(max(last - first + 1, 1)) / np.float32(count))
        starts, ends = (np.clip(each + first, 0, size).astype(int) for each in (np.floor(edges), np.ceil(edges)))
        return list(map(slice, starts[:-1], ends[1:]))

    y = np.zeros((len(regions), x.shape[1], *bins), x.dtype)
    for result, region in zip(y, regions, strict=True):
        left, top, right, bottom = region[1:] * np.float32(scale)
        rows, columns = spans(top, bottom, bins[0], x.shape[2]), spans(left, right, bins[1], x.shape[3])
        for (i, row), (j, column) in itertools.product(enumerate(rows), enumerate(columns)):
            if (part := x[int(region[0]), :, row, column]).size:
                result[:, i, j] = part.max((1, 2))
    return y


@define("MaxRoiPool")
def max_roi_pool(x: Symbol, regions: Symbol, *, pooled_shape: list[int], spatial_scale: float = 1.0) -> Symbol:
    if x.ndim != 4 or regions.shape[1:] != (5,) or len(pooled_shape) != 2 or min(pooled_shape) < 1:
        raise Error(f"it takes images, rows of 5 numbers and two sizes, got {x}, {regions} and {pooled_shape}")
    shape = (regions.shape[0], x.shape[1], *pooled_shape)
    return through_numpy(_pool_regions, [x, regions], shape, x.dtype, bins=tuple(pooled_shape), scale=spatial_scale)
