"""Convolution and pooling, in any number of spatial dimensions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.sizes import ceil_div, maximum
from acl.graph.ir import primitives
from acl.graph.ir.primitives import Codes, Padding, Sliding, through_numpy
from acl.graph.ir.shapes import Shape
from acl.graph.ir.symbols import INT64, Symbol, binary, constant, unary
from acl.graph.network.definitions.registry import define

AUTO_PAD = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
_MOST_TAPS = 1 << 16  # Each becomes a primitive.
_MOST_LAYERS = 64  # Of a 3-D filter. Each becomes a convolution.
_FEW_CHANNELS = 4
Sizes = list[int] | None


def _halves(totals: list[int], auto_pad: str) -> Padding:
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
        padding=_halves([maximum(0, (n - 1) // s * s + extent - n) for n, s, extent in axes], auto_pad)
    )


def _as_planes(x: Symbol) -> Symbol:
    """A signal is an image of one row."""
    return x.reshape((*x.shape[:2], 1, x.shape[2])) if x.ndim == 3 else x


def _over_planes(window: Sliding) -> Sliding:
    if len(window.size) > 1:
        return window
    return Sliding((1, *window.size), (1, *window.stride), (1, *window.dilation), ((0, 0), *window.padding))


def as_stack(x: Symbol) -> Symbol:
    """Volumes as a batch of their planes, which is a view where channels are last."""
    n, channels, *leading, height, width = x.shape
    pixels = x.transpose((0, *range(2, x.ndim), 1)).reshape((n * math.prod(leading), height, width, channels))
    return pixels.transpose((0, 3, 1, 2))


def from_stack(planes: Symbol, n: int, *leading: int) -> Symbol:
    pixels = planes.transpose((0, 2, 3, 1))
    pixels = pixels.reshape((n, *leading, *pixels.shape[1:]))
    return pixels.transpose((0, pixels.ndim - 1, *range(1, pixels.ndim - 1)))


def _part(window: Sliding, axes: slice) -> Sliding:
    return Sliding(*(field[axes] for field in window))  # type: ignore[arg-type]


def _taps(x: Symbol, window: Sliding, fill: Symbol, counts: Shape) -> Iterator[Symbol]:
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
    taps = [tap.reshape((n, x.shape[1], 1, positions)) for tap in _taps(x, window, fill, counts)]
    patches = primitives.concat(taps, 2).reshape((n, groups, depth, positions)).swapaxes(2, 3)
    columns = weights.reshape((groups, -1, depth)).swapaxes(1, 2)
    return product(patches, columns).swapaxes(2, 3).reshape((n, weights.shape[0], *counts))


def convolve(
    x: Symbol, weights: Symbol, bias: Symbol | None, window: Sliding, groups: int, codes: Codes | None = None
) -> Symbol:
    counts = window.positions(x.shape[2:])
    if x.ndim > 5 or not (primitives.has_kernels(x) or codes):
        y = convolve_patches(x, weights, window, groups, constant(0), primitives.matmul)
        return y if bias is None else y + bias.reshape((bias.size, *[1] * len(counts)))
    sizes = (1, *counts) if x.ndim == 3 else counts
    y = primitives.convolve(_as_planes(x), _as_planes(weights), bias, sizes, _over_planes(window), groups, codes=codes)
    return y.reshape((*y.shape[:2], *counts))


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


def _crop(x: Symbol, amounts: Padding) -> Symbol:
    """Take from both ends of each spatial axis; a negative amount adds zeros."""
    for axis, (before, after) in enumerate(amounts, 2):
        x = x.slice(axis, max(before, 0), x.shape[axis] - max(after, 0))
    return primitives.pad(x, ((0, 0), (0, 0), *((max(-a, 0), max(-b, 0)) for a, b in amounts)), constant(0))


def _transposed_as_plain(x: Symbol, weights: Symbol, bias: Symbol | None, window: Sliding, groups: int) -> Symbol:
    """A transposed convolution is a plain one with flipped weights, over an input spread out with zeros."""
    for axis, stride in enumerate(window.stride, 2):
        weights = weights.slice(axis, None, None, -1)
        before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        gaps = tuple((0, (stride - 1) * (index == axis + 1)) for index in range(x.ndim + 1))
        x = primitives.pad(x.reshape((*before, size, 1, *after)), gaps, constant(0))
        x = x.reshape((*before, size * stride, *after)).slice(axis, 0, (size - 1) * stride + 1)
    rims = zip(window.extent, window.padding, strict=True)
    x = _crop(x, tuple((before + 1 - extent, after + 1 - extent) for extent, (before, after) in rims))
    plain = window._replace(stride=(1,) * (x.ndim - 2), padding=((0, 0),) * (x.ndim - 2))
    return convolve(x, weights, bias, plain, groups)


def _transposed_as_pointwise(x: Symbol, weights: Symbol, bias: Symbol | None) -> Symbol:
    """Where windows tile the result, one product gives all their taps. A mask's few channels wouldn't fill a vector."""
    (n, inputs, height, width), (outputs, _, rows, columns) = x.shape, weights.shape
    filters = weights.transpose((2, 3, 0, 1)).reshape((-1, inputs, 1, 1))
    bias = bias and bias.broadcast_to((rows * columns, outputs)).reshape((-1,))
    taps = conv(x, filters, bias).reshape((n, rows, columns, outputs, height, width))
    return (
        taps.transpose((0, 4, 1, 5, 2, 3)).reshape((n, height * rows, width * columns, outputs)).transpose((0, 3, 1, 2))
    )


def _transposed_by_planes(
    x: Symbol, weights: Symbol, bias: Symbol | None, window: Sliding, groups: int, counts: Shape
) -> Symbol:
    """Result planes that are a stride apart meet the same layers of the filter, each of which is a 2-D filter."""
    (n, _, depth, _, _), outputs, stride = x.shape, weights.shape[0], window.stride[0]
    count, first = ceil_div(counts[0], stride), window.padding[0][0]
    places = [divmod(layer * window.dilation[0] - first, stride) for layer in range(window.size[0])]
    before, after = max(places[-1][0], 0), maximum(count - places[0][0] - depth, 0)
    padded = primitives.pad(x, ((0, 0), (0, 0), (before, after), (0, 0), (0, 0)), constant(0))
    sums: list[Symbol | None] = [None] * stride
    for layer, (shift, phase) in enumerate(places):
        planes, total = as_stack(padded.slice(2, before - shift, before - shift + count)), sums[phase]
        filters = weights.slice(2, layer, layer + 1).reshape((*weights.shape[:2], *weights.shape[3:]))
        y = _transposed(planes, filters, None if total else bias, _part(window, slice(1, None)), groups, counts[1:])
        sums[phase] = y + total if total else y
    unmet = bias.reshape((outputs, 1, 1)) if bias else constant(0, x.dtype)
    phases = [from_stack((y or unmet).broadcast_to((n * count, outputs, *counts[1:])), n, count, 1) for y in sums]
    pixels = primitives.concat([y.transpose((0, 2, 3, 4, 5, 1)) for y in phases], 2)
    return pixels.reshape((n, count * stride, *counts[1:], outputs)).transpose((0, 4, 1, 2, 3)).slice(2, 0, counts[0])


def _transposed(x: Symbol, weights: Symbol, bias: Symbol | None, window: Sliding, groups: int, counts: Shape) -> Symbol:
    overshoots = any(-after >= stride for (_, after), stride in zip(window.padding, window.stride, strict=True))
    is_deep = x.ndim > 5 or (x.ndim == 5 and max(window.size[0], window.stride[0]) > _MOST_LAYERS)
    if is_deep or overshoots or any(count < 1 for count in counts) or not primitives.has_kernels(x):
        return _transposed_as_plain(x, weights, bias, window, groups)
    if x.ndim == 5:
        return _transposed_by_planes(x, weights, bias, window, groups, counts)
    tiles = window == Sliding(window.stride, window.stride, (1, 1), ((0, 0), (0, 0)))
    if tiles and groups == 1 and weights.shape[0] <= _FEW_CHANNELS:
        return _transposed_as_pointwise(x, weights, bias)
    planes = _as_planes(x), _as_planes(weights)
    y = primitives.convolve(*planes, bias, (1, *counts)[-2:], _over_planes(window), groups, transposed=True)
    return y.reshape((*y.shape[:2], *counts))


@define("ConvTranspose", auto_pad=AUTO_PAD)
def conv_transpose(
    x: Symbol,
    weights: Symbol,
    bias: Symbol | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    output_padding: Sizes = None,
    output_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Symbol:
    inputs, outputs, *size = weights.shape
    window = sliding_window(x, size, strides, dilations, pads, auto_pad)
    extra = output_padding or [0] * len(size)
    full = [(n - 1) * s + extent for n, s, extent in zip(x.shape[2:], window.stride, window.extent, strict=True)]
    if output_shape or auto_pad.startswith("SAME"):
        wanted = (output_shape or [n * s for n, s in zip(x.shape[2:], window.stride, strict=True)])[-len(size) :]
        totals = [whole + more - n for whole, more, n in zip(full, extra, wanted, strict=True)]
        halves = _halves(totals, auto_pad)
        window = window._replace(padding=tuple((0, t) if t < 0 else h for t, h in zip(totals, halves, strict=True)))
    # From here the padding is what is cropped from the full result, and negative where that is extended.
    window = window._replace(padding=tuple((a, b - more) for (a, b), more in zip(window.padding, extra, strict=True)))
    counts = tuple(whole - sum(pair) for whole, pair in zip(full, window.padding, strict=True))
    if group == 1:
        weights = weights.swapaxes(0, 1)
    else:
        grouped = weights.reshape((group, inputs // group, outputs, *size)).swapaxes(1, 2)
        weights = grouped.reshape((group * outputs, inputs // group, *size))
    return _transposed(x, weights, bias, window, group, counts)


def _lowest(dtype: np.dtype) -> Symbol:
    return constant(-math.inf if dtype.kind == "f" else np.iinfo(dtype).min, dtype)


def _pool(x: Symbol, how: str, window: Sliding, ceil_mode: bool, exclude_padding: bool = False) -> Symbol:
    counts = window.positions(x.shape[2:], ceil_mode, fewest=0)
    if any(maximum(*pair) >= extent for pair, extent in zip(window.padding, window.extent, strict=True)):
        raise Error(f"pads must be smaller than the window {list(window.extent)}")
    if x.ndim <= 4:
        y = primitives.pool(_as_planes(x), how, _over_planes(window), ceil_mode, exclude_padding)
        return y.reshape((*x.shape[:2], *counts))
    # Pooling is separable: the planes first, and then the other axes, with each plane as one row.
    n, channels, *leading = x.shape[:-2]
    planes = _pool(as_stack(x), how, _part(window, slice(-2, None)), ceil_mode, exclude_padding)
    rows = from_stack(planes, n, *leading).reshape((n, channels, *leading, counts[-2] * counts[-1]))
    size, stride, dilation, padding = _part(window, slice(-2))
    across = Sliding((*size, 1), (*stride, 1), (*dilation, 1), (*padding, (0, 0)))
    return _pool(rows, how, across, ceil_mode, exclude_padding).reshape((n, channels, *counts))


def _numbered(sizes: Shape, order: Any) -> np.ndarray:
    return np.arange(math.prod(sizes)).reshape(sizes, order=order)[None, None]


def _locate_maxima(*arrays: np.ndarray, plane: int) -> np.ndarray:
    """The first half of the arrays are the window's taps, and the second their places in a plane, or -1."""
    taps, places = arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]
    best, found = taps[0], places[0]
    for tap, place in zip(taps, places, strict=True):
        better = (place >= 0) & ((tap > best) | (found < 0))
        best, found = np.where(better, tap, best), np.where(better, place, found)
    return found + plane * np.arange(math.prod(best.shape[:2])).reshape(*best.shape[:2], *[1] * (best.ndim - 2))


def _maximum_indices(x: Symbol, window: Sliding, counts: Shape, column_major: bool) -> Symbol:
    sizes = x.shape[2:]
    places = through_numpy(_numbered, [], (1, 1, *sizes), INT64, sizes=sizes, order="F" if column_major else "C")
    operands = [*_taps(x, window, _lowest(x.dtype), counts), *_taps(places, window, constant(-1), counts)]
    return through_numpy(_locate_maxima, operands, (*x.shape[:2], *counts), INT64, plane=math.prod(sizes))


@define("MaxPool", auto_pad=AUTO_PAD)
def max_pool(
    x: Symbol,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    storage_order: int = 0,
    strides: Sizes = None,
    outputs: int,
) -> tuple[Symbol, ...]:
    window = sliding_window(x, kernel_shape, strides, dilations, pads, auto_pad)
    y = _pool(x, "max", window, bool(ceil_mode))
    return (y,) if outputs == 1 else (y, _maximum_indices(x, window, y.shape[2:], bool(storage_order)))


def _disputed_divisor(attributes: dict[str, Any]) -> str | None:
    """ONNX's tests count the taps of a dilated window that overhang the padding, and the runtimes don't."""
    is_dilated = np.any(np.not_equal(attributes.get("dilations") or 1, 1))
    is_disputed = is_dilated and attributes.get("ceil_mode") and attributes.get("count_include_pad")
    return "dilations, ceil_mode and count_include_pad together" if is_disputed else None


@define("AveragePool", auto_pad=AUTO_PAD, refuses=_disputed_divisor)
def average_pool(
    x: Symbol,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Symbol:
    window = sliding_window(x, kernel_shape, strides, dilations, pads, auto_pad)
    return _pool(x, "avg", window, bool(ceil_mode), not count_include_pad)


@define("LpPool", auto_pad=AUTO_PAD)
def lp_pool(
    x: Symbol,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = None,
    p: int = 2,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Symbol:
    window = sliding_window(x, kernel_shape, strides, dilations, pads, auto_pad)
    powers = binary("power", unary("abs", x), p)
    first, *others = _taps(powers, window, constant(0), window.positions(x.shape[2:], bool(ceil_mode)))
    return binary("power", sum(others, first), 1 / p)
