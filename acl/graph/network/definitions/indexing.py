"""Operators that read or write by index. The rare ones run in NumPy."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.graph import primitives
from acl.graph.formulas import along
from acl.graph.network.definitions.registry import define, integers, number
from acl.graph.network.definitions.shapes import unsqueeze
from acl.graph.symbols import INT64, Symbol, binary, constant, emit, replace, same_type, through_numpy, where

_REDUCTIONS: dict[str, Any] = {"none": None, "add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@define("Gather")
def gather(x: Symbol, indices: Symbol, *, axis: int = 0) -> Symbol:
    return primitives.gather(x, indices, axis)


def _element_index(indices: np.ndarray, axis: int) -> tuple[np.ndarray, ...]:
    grid: list[np.ndarray] = list(np.indices(indices.shape, sparse=True))
    grid[axis] = indices
    return tuple(grid)


def _scatter(x: np.ndarray, index: tuple[np.ndarray, ...], updates: np.ndarray, reduction: str) -> np.ndarray:
    result = x.copy()
    if reduction == "none":
        result[index] = updates
    else:
        _REDUCTIONS[reduction].at(result, index, updates)
    return result


def _gather_at(x: Symbol, index: Sequence[Symbol]) -> Symbol:
    """`x[*index]`, as a gather along one flat axis. Looking up each index's distance also checks its range."""
    sizes, rest = x.shape[: len(index)], x.shape[len(index) :]
    distances = [
        primitives.gather(constant(np.arange(size) * math.prod(sizes[axis + 1 :]), INT64), at, 0)
        for axis, (size, at) in enumerate(zip(sizes, index, strict=True))
    ]
    first, *others = sorted(distances, key=lambda each: not each.is_static)
    return primitives.gather(x.reshape((math.prod(sizes), *rest)), sum(others, first), 0)


@define("GatherElements")
def gather_elements(x: Symbol, indices: Symbol, *, axis: int = 0) -> Symbol:
    if indices.ndim != x.ndim:
        raise Error(f"the indices must have the rank of {x}, got {indices}")
    index = list(map(constant, np.indices(indices.shape, sparse=True)))
    index[x.axis(axis)] = indices
    return _gather_at(x, index)


@define("GatherND")
def gather_nd(x: Symbol, indices: Symbol, *, batch_dims: int = 0) -> Symbol:
    *shape, depth = indices.shape
    batch = map(constant, np.indices(shape, sparse=True)[:batch_dims])
    return _gather_at(x, [*batch, *(indices.slice(-1, at, at + 1).reshape(shape) for at in range(depth))])


@define("ScatterElements", "Scatter", reduction=_REDUCTIONS)
def scatter_elements(x: Symbol, indices: Symbol, updates: Symbol, *, axis: int = 0, reduction: str = "none") -> Symbol:
    return through_numpy(lambda a, at, new: _scatter(a, _element_index(at, axis), new, reduction), x, indices, updates)


@define("ScatterND", reduction=_REDUCTIONS)
def scatter_nd(x: Symbol, indices: Symbol, updates: Symbol, *, reduction: str = "none") -> Symbol:
    def formula(array: np.ndarray, at: np.ndarray, new: np.ndarray) -> np.ndarray:
        return _scatter(array, tuple(np.moveaxis(at, -1, 0)), new, reduction)

    return emit("scatter", [x, indices, updates], x.shape, same_type(x, updates), formula, reduction=reduction)


@define("TensorScatter", mode=("linear", "circular"))
def tensor_scatter(
    cache: Symbol, update: Symbol, starts: Symbol | None = None, *, axis: int = -2, mode: str = "linear"
) -> Symbol:
    def write(old: np.ndarray, new: np.ndarray, first: np.ndarray) -> np.ndarray:
        at = along(first, 0, old.ndim) + along(np.arange(new.shape[axis]), axis, old.ndim)
        at = np.broadcast_to(at % old.shape[axis] if mode == "circular" else at, new.shape)
        return _scatter(old, _element_index(at, axis), new, "none")

    return through_numpy(write, cache, update, starts or constant(0))


@define("Trilu")
def trilu(x: Symbol, k: Symbol | None = None, *, upper: int = 1) -> Symbol:
    kept = (np.triu if upper else np.tril)(np.ones(x.shape[-2:], bool), number(k) or 0)
    return where(constant(kept), x, constant(0, x.dtype))


@define("OneHot")
def one_hot(indices: Symbol, depth: Symbol, values: Symbol, *, axis: int = -1, opset: int) -> Symbol:
    axis, count = indices.axis(axis, 1), int(number(depth))
    at = unsqueeze(indices.astype(INT64), [axis])
    classes = constant(along(np.arange(count), axis, at.ndim), INT64)
    hot = binary("equal", at, classes)
    if opset >= 11:
        hot = binary("logical_or", hot, binary("equal", at, classes - count))
    return where(hot, values.slice(0, 1, 2), values.slice(0, 0, 1))


@define("ReverseSequence")
def reverse_sequence(x: Symbol, lengths: Symbol, *, batch_axis: int = 1, time_axis: int = 0) -> Symbol:
    def reverse(array: np.ndarray, counts: np.ndarray) -> np.ndarray:
        time, counts = (
            along(np.arange(array.shape[time_axis]), time_axis, array.ndim),
            along(counts, batch_axis, array.ndim),
        )
        at = np.broadcast_to(np.where(time < counts, counts - 1 - time, time), array.shape)
        return np.take_along_axis(array, at, time_axis)

    return through_numpy(reverse, x, lengths)


@define("TopK")
def top_k(x: Symbol, k: Symbol | int, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Symbol, Symbol]:
    axis, count = x.axis(axis), operator.index(number(k))
    if not 0 <= count <= x.shape[axis]:
        raise Error(f"k is {count}, for axis {axis} of {x}")

    indices = Symbol("top_k", [x], replace(x.shape, axis, count), INT64, axis=axis, largest=bool(largest))
    return Symbol("top_values", [indices], indices.shape, x.dtype), indices


@define("MaxUnpool")
def max_unpool(
    x: Symbol,
    indices: Symbol,
    output_shape: Symbol | None = None,
    *,
    kernel_shape: list[int],
    strides: list[int] | None = None,
    pads: list[int] | None = None,
) -> Symbol:
    rank = len(kernel_shape)
    strides, pads = strides or [1] * rank, pads or [0] * 2 * rank
    sizes = [(x.shape[2 + i] - 1) * strides[i] + kernel_shape[i] - pads[i] - pads[rank + i] for i in range(rank)]
    shape = integers(output_shape) or (*x.shape[:2], *sizes)
    zeros = constant(0, x.dtype).broadcast_to([math.prod(shape)])
    return scatter_elements(zeros, indices.reshape([x.size]), x.reshape([x.size])).reshape(shape)


@define("Hardmax", since=13)
def hardmax(x: Symbol, *, axis: int = -1) -> Symbol:
    axis = x.axis(axis)
    positions = constant(np.arange(x.shape[axis]).reshape(replace((1,) * x.ndim, axis, -1)), INT64)
    return binary("equal", primitives.reduce(x, "argmax", [axis]), positions).astype(x.dtype)


@define("NonZero", eager=True)
def nonzero(x: np.ndarray) -> np.ndarray:
    return np.argwhere(x).T.astype(INT64)


@define("Compress", eager=True)
def compress(x: np.ndarray, condition: np.ndarray, *, axis: int | None = None) -> np.ndarray:
    return np.compress(condition, x, axis)


@define("Unique", eager=True)
def unique(x: np.ndarray, *, axis: int | None = None, sorted: int = 1) -> tuple[np.ndarray, ...]:
    values, first, inverse, counts = np.unique(x, True, True, True, axis)
    order = np.arange(len(first)) if sorted else np.argsort(first)
    positions = (first[order], np.argsort(order)[inverse.ravel()], counts[order])
    return values.take(order, axis or 0), *(array.astype(INT64) for array in positions)
