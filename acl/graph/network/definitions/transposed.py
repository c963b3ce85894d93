"""Transposed convolution, in any number of spatial dimensions."""

from __future__ import annotations

from acl.core.sizes import ceil_div, maximum
from acl.graph.ir import primitives
from acl.graph.ir.primitives import Padding, Sliding
from acl.graph.ir.shapes import Shape
from acl.graph.ir.symbols import Symbol, constant
from acl.graph.network.definitions.registry import define
from acl.graph.network.definitions.windows import (
    AUTO_PAD,
    Sizes,
    as_stack,
    conv,
    convolve,
    from_stack,
    sliding_window,
    split_padding,
    window_along,
)

_MOST_LAYERS = 64  # Of a 3-D filter. Each becomes a convolution.
_FEW_CHANNELS = 4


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
    in_plane = window_along(window, slice(1, None))
    sums: list[Symbol | None] = [None] * stride
    for layer, (shift, phase) in enumerate(places):
        planes, total = as_stack(padded.slice(2, before - shift, before - shift + count)), sums[phase]
        filters = weights.slice(2, layer, layer + 1).reshape((*weights.shape[:2], *weights.shape[3:]))
        y = _transposed(planes, filters, None if total else bias, in_plane, groups, counts[1:])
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
    return primitives.convolve(x, weights, bias, counts, window, groups, transposed=True)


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
        pairs = zip(totals, split_padding(totals, auto_pad), strict=True)
        window = window._replace(padding=tuple((0, total) if total < 0 else pair for total, pair in pairs))
    # From here the padding is what is cropped from the full result, and negative where that is extended.
    window = window._replace(padding=tuple((a, b - more) for (a, b), more in zip(window.padding, extra, strict=True)))
    counts = tuple(whole - sum(pair) for whole, pair in zip(full, window.padding, strict=True))
    if group == 1:
        weights = weights.swapaxes(0, 1)
    else:
        grouped = weights.reshape((group, inputs // group, outputs, *size)).swapaxes(1, 2)
        weights = grouped.reshape((group * outputs, inputs // group, *size))
    return _transposed(x, weights, bias, window, group, counts)
