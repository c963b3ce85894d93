"""Pooling, in any number of spatial dimensions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.sizes import maximum
from acl.graph.ir import primitives
from acl.graph.ir.primitives import Sliding, through_numpy
from acl.graph.ir.shapes import Shape
from acl.graph.ir.symbols import INT64, Symbol, binary, constant, unary
from acl.graph.network.definitions.registry import define
from acl.graph.network.definitions.windows import (
    AUTO_PAD,
    Sizes,
    as_stack,
    from_stack,
    sliding_window,
    window_along,
    window_taps,
)


def _lowest(dtype: np.dtype) -> Symbol:
    return constant(-math.inf if dtype.kind == "f" else np.iinfo(dtype).min, dtype)


def _pool(x: Symbol, how: str, window: Sliding, ceil_mode: bool, exclude_padding: bool = False) -> Symbol:
    counts = window.positions(x.shape[2:], ceil_mode, fewest=0)
    if any(maximum(*pair) >= extent for pair, extent in zip(window.padding, window.extent, strict=True)):
        raise Error(f"pads must be smaller than the window {list(window.extent)}")
    if x.ndim <= 4:
        y = primitives.pool(primitives.as_planes(x), how, primitives.over_planes(window), ceil_mode, exclude_padding)
        return y.reshape((*x.shape[:2], *counts))
    # Pooling is separable: the planes first, and then the other axes, with each plane as one row.
    n, channels, *leading = x.shape[:-2]
    planes = _pool(as_stack(x), how, window_along(window, slice(-2, None)), ceil_mode, exclude_padding)
    rows = from_stack(planes, n, *leading).reshape((n, channels, *leading, counts[-2] * counts[-1]))
    size, stride, dilation, padding = window_along(window, slice(-2))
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
    operands = [*window_taps(x, window, _lowest(x.dtype), counts), *window_taps(places, window, constant(-1), counts)]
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
    first, *others = window_taps(powers, window, constant(0), window.positions(x.shape[2:], bool(ceil_mode)))
    return binary("power", sum(others, first), 1 / p)
