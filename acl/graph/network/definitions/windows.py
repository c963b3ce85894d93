"""Sliding windows and convolution, in any number of spatial dimensions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

from acl.core.errors import Error
from acl.core.sizes import maximum
from acl.graph.ir import primitives
from acl.graph.ir.primitives import Padding, Sliding
from acl.graph.ir.shapes import Shape
from acl.graph.ir.symbols import Symbol, constant
from acl.graph.network.definitions.registry import define

AUTO_PAD = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
_MOST_TAPS = 1 << 16  # Each becomes a primitive.
Sizes = list[int] | None


def split_padding(totals: list[int], auto_pad: str) -> Padding:
    pairs = tuple((total // 2, total - total // 2) for total in totals)
    return pairs if auto_pad == "SAME_UPPER" else tuple((after, before) for before, after in pairs)


def sliding_window(x: Symbol, size: Any, strides: Sizes, dilations: Sizes, pads: Sizes, auto_pad: str) -> Sliding:
    rank = x.ndim - 2
    ones, pads = [1] * rank, pads if pads and auto_pad != "VALID" else [0] * 2 * rank
    padding = tuple(zip(pads[:rank], pads[rank:], strict=False))
    window = Sliding(tuple(size), tuple(strides or ones), tuple(dilations or ones), padding)
    if rank < 1 or len(pads) != 2 * rank or any(len(part) != rank for part in window):
        raise Error(f"the window {list(size)}, its strides, dilations or pads don't have the rank of {x}")
    if min(*window.size, *window.stride, *window.dilation) < 1 or min(pads) < 0:
        raise Error("window sizes, strides and dilations must be positive, and pads not negative")
    if not auto_pad.startswith("SAME"):
        return window
    axes = zip(x.shape[2:], window.stride, window.extent, strict=True)
    return window._replace(
        padding=split_padding([maximum(0, (n - 1) // s * s + extent - n) for n, s, extent in axes], auto_pad)
    )


def as_stack(x: Symbol) -> Symbol:
    """Volumes as a batch of their planes, which is a view where channels are last."""
    n, channels, *leading, height, width = x.shape
    pixels = x.transpose((0, *range(2, x.ndim), 1)).reshape((n * math.prod(leading), height, width, channels))
    return pixels.transpose((0, 3, 1, 2))


def from_stack(planes: Symbol, n: int, *leading: int) -> Symbol:
    pixels = planes.transpose((0, 2, 3, 1))
    pixels = pixels.reshape((n, *leading, *pixels.shape[1:]))
    return pixels.transpose((0, pixels.ndim - 1, *range(1, pixels.ndim - 1)))


def window_along(window: Sliding, axes: slice) -> Sliding:
    return Sliding(*(field[axes] for field in window))  # type: ignore[arg-type]


def window_taps(x: Symbol, window: Sliding, fill: Symbol, counts: Shape) -> Iterator[Symbol]:
    """For each element of the window, what it meets at all `counts` positions."""
    axes = zip(x.shape[2:], counts, window.stride, window.extent, window.padding, strict=True)
    padding = [(before, maximum(0, (count - 1) * s + extent - n - before)) for n, count, s, extent, (before, _) in axes]
    padded = primitives.pad(x, ((0, 0), (0, 0), *padding), fill)
    if math.prod(window.size) > _MOST_TAPS:
        raise Error(f"a window of {list(window.size)} is too large for this form, which has no kernel")
    for tap in itertools.product(*map(range, window.size)):
        part = padded
        for axis, (index, count, step, gap) in enumerate(zip(tap, counts, window.stride, window.dilation, strict=True)):
            part = part.slice(2 + axis, index * gap, index * gap + (count - 1) * step + 1, step)
        yield part


def convolve_patches(
    x: Symbol, weights: Symbol, window: Sliding, groups: int, fill: Symbol, product: Callable[[Symbol, Symbol], Symbol]
) -> Symbol:
    """A convolution as `product` of (n, groups, positions, depth) and (groups, depth, outputs), for rare forms."""
    n, counts = x.shape[0], window.positions(x.shape[2:])
    depth, positions = math.prod(weights.shape[1:]), math.prod(counts)
    taps = [tap.reshape((n, x.shape[1], 1, positions)) for tap in window_taps(x, window, fill, counts)]
    patches = primitives.concat(taps, 2).reshape((n, groups, depth, positions)).swapaxes(2, 3)
    columns = weights.reshape((groups, -1, depth)).swapaxes(1, 2)
    return product(patches, columns).swapaxes(2, 3).reshape((n, weights.shape[0], *counts))


def convolve(x: Symbol, weights: Symbol, bias: Symbol | None, window: Sliding, groups: int) -> Symbol:
    counts = window.positions(x.shape[2:])
    if x.ndim > 5 or not primitives.has_kernels(x):
        y = convolve_patches(x, weights, window, groups, constant(0), primitives.matmul)
        return y if bias is None else y + bias.reshape((bias.size, *[1] * len(counts)))
    return primitives.convolve(x, weights, bias, counts, window, groups)


@define("Conv", auto_pad=AUTO_PAD)
def conv(
    x: Symbol,
    weights: Symbol,
    bias: Symbol | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Symbol:
    return convolve(x, weights, bias, sliding_window(x, weights.shape[2:], strides, dilations, pads, auto_pad), group)
