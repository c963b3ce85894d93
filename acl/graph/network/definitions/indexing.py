"""Operators that read or write by index. The rare ones run in NumPy."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.graph.ir import formulas, primitives
from acl.graph.ir.primitives import Scatter, along, arange, through_numpy
from acl.graph.ir.shapes import Shape, replace
from acl.graph.ir.symbols import INT64, Symbol, binary, constant, folded, same_type, where
from acl.graph.network.definitions.registry import define, integers, number
from acl.graph.network.definitions.shapes import flatten, unsqueeze

_REDUCTIONS: dict[str, Any] = {"none": None, "add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
_REDUCTIONS["mean"] = np.add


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
    elif reduction == "mean":
        is_float = x.dtype.kind == "f"
        sums, counts = x.astype(np.float64 if is_float else object), np.ones(x.shape, np.int64)
        np.add.at(sums, index, updates.astype(sums.dtype))
        np.add.at(counts, index, 1)
        result[...] = sums / counts if is_float else sums // counts
    else:
        _REDUCTIONS[reduction].at(result, index, updates)
    return result


def _places(shape: Shape) -> list[Symbol]:
    """Each axis's index, shaped to broadcast."""
    return [along(arange(size), axis, len(shape)) for axis, size in enumerate(shape)]


def _gather_at(x: Symbol, index: Sequence[Symbol]) -> Symbol:
    """`x[*index]`, as a gather along one flat axis. Looking up each index's distance also checks its range."""
    sizes, rest = x.shape[: len(index)], x.shape[len(index) :]
    distances = [
        primitives.gather(arange(size, step=math.prod(sizes[axis + 1 :])), at, 0)
        for axis, (size, at) in enumerate(zip(sizes, index, strict=True))
    ]
    first, *others = sorted(distances, key=lambda each: not each.is_static)
    return primitives.gather(x.reshape((math.prod(sizes), *rest)), sum(others, first), 0)


@define("GatherElements")
def gather_elements(x: Symbol, indices: Symbol, *, axis: int = 0) -> Symbol:
    if indices.ndim != x.ndim:
        raise Error(f"the indices must have the rank of {x}, got {indices}")
    index = _places(indices.shape)
    index[x.axis(axis)] = indices
    return _gather_at(x, index)


@define("GatherND")
def gather_nd(x: Symbol, indices: Symbol, *, batch_dims: int = 0) -> Symbol:
    shape, depth = indices.shape[:-1], indices.shape[-1]
    index = [*_places(shape)[:batch_dims], *(indices.slice(-1, at, at + 1).reshape(shape) for at in range(depth))]
    return _gather_at(x, index) if index else x.broadcast_to((*shape, *x.shape))


def _scatter_elements(x: np.ndarray, indices: np.ndarray, updates: np.ndarray, axis: int, reduction: str) -> np.ndarray:
    return _scatter(x, _element_index(indices, axis), updates, reduction)


@define("ScatterElements", "Scatter", reduction=_REDUCTIONS)
def scatter_elements(x: Symbol, indices: Symbol, updates: Symbol, *, axis: int = 0, reduction: str = "none") -> Symbol:
    operands, dtype = (x, indices, updates), same_type(x, updates)
    return through_numpy(_scatter_elements, operands, x.shape, dtype, axis=x.axis(axis), reduction=reduction)


def _scatter_slices(x: np.ndarray, indices: np.ndarray, updates: np.ndarray, reduction: str) -> np.ndarray:
    return _scatter(x, tuple(np.moveaxis(indices, -1, 0)), updates, reduction)


@define("ScatterND", reduction=_REDUCTIONS)
def scatter_nd(x: Symbol, indices: Symbol, updates: Symbol, *, reduction: str = "none") -> Symbol:
    dtype, depth = same_type(x, updates), operator.index(indices.shape[-1])
    if indices.dtype.kind != "i" or updates.shape != indices.shape[:-1] + x.shape[depth:]:
        raise Error(f"the indices {indices} and the updates {updates} don't suit {x}")
    if not depth:  # Each update is of the whole tensor.
        first = constant(0, INT64).broadcast_to((*indices.shape[:-1], 1))
        return scatter_nd(x.reshape((1, *x.shape)), first, updates, reduction=reduction).reshape(x.shape)
    if updates.is_empty:
        return x
    if reduction == "none":
        return folded(Scatter(x.shape, dtype, x, indices, updates))
    return through_numpy(_scatter_slices, [x, indices, updates], x.shape, dtype, reduction=reduction)


def _write_window(old: np.ndarray, new: np.ndarray, first: np.ndarray, axis: int, wraps: bool) -> np.ndarray:
    at = formulas.along(first, 0, old.ndim) + formulas.along(np.arange(new.shape[axis]), axis, old.ndim)
    at = np.broadcast_to(at % old.shape[axis] if wraps else at, new.shape)
    return _scatter(old, _element_index(at, axis), new, "none")


@define("TensorScatter", mode=("linear", "circular"))
def tensor_scatter(
    cache: Symbol, update: Symbol, starts: Symbol | None = None, *, axis: int = -2, mode: str = "linear"
) -> Symbol:
    operands = cache, update, starts or constant(0)
    return through_numpy(_write_window, operands, cache.shape, cache.dtype, axis=axis, wraps=mode == "circular")


@define("Trilu")
def trilu(x: Symbol, k: Symbol | None = None, *, upper: int = 1) -> Symbol:
    rows, columns = _places(x.shape[-2:])
    diagonal = columns - rows
    kept = binary("greater_equal" if upper else "less_equal", diagonal, (k or constant(0)).astype(INT64).reshape(()))
    return where(kept, x, constant(0, x.dtype))


@define("OneHot", typed_by=2)
def one_hot(indices: Symbol, depth: Symbol, values: Symbol, *, axis: int = -1, opset: int) -> Symbol:
    axis, (count,) = indices.axis(axis, 1), integers(depth)
    if count < 0:
        raise Error(f"the depth must not be negative, got {count}")
    at = unsqueeze(indices.astype(INT64), [axis])
    classes = along(arange(count), axis, at.ndim)
    hot = binary("equal", at, classes)
    if opset >= 11:
        hot = binary("logical_or", hot, binary("equal", at, classes - count))
    return where(hot, values.slice(0, 1, 2), values.slice(0, 0, 1))


def _reverse_sequences(x: np.ndarray, lengths: np.ndarray, batch_axis: int, time_axis: int) -> np.ndarray:
    time = formulas.along(np.arange(x.shape[time_axis]), time_axis, x.ndim)
    lengths = formulas.along(lengths, batch_axis, x.ndim)
    at = np.broadcast_to(np.where(time < lengths, lengths - 1 - time, time), x.shape)
    return np.take_along_axis(x, at, time_axis)


@define("ReverseSequence")
def reverse_sequence(x: Symbol, lengths: Symbol, *, batch_axis: int = 1, time_axis: int = 0) -> Symbol:
    axes = {"batch_axis": x.axis(batch_axis), "time_axis": x.axis(time_axis)}
    return through_numpy(_reverse_sequences, [x, lengths], x.shape, x.dtype, **axes)


@define("TopK")
def top_k(x: Symbol, k: Symbol | int, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Symbol, ...]:
    axis, count = x.axis(axis), number(k)
    if not isinstance(count, int) or not 0 <= count <= x.shape[axis]:
        raise Error(f"k is {count}, for axis {axis} of {x}")
    results = [(replace(x.shape, axis, count), dtype) for dtype in (x.dtype, INT64)]
    return primitives.call("reduction.top_k.TopK", [x], results, k=count, axis=axis, largest=bool(largest))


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


@define("Hardmax")
def hardmax(x: Symbol, *, axis: int | None = None, opset: int) -> Symbol:
    if opset < 13:
        return hardmax(flatten(x, axis=x.axis(1 if axis is None else axis)), opset=13).reshape(x.shape)
    axis = x.axis(-1 if axis is None else axis)
    return binary("equal", primitives.reduce(x, "argmax", [axis]), _places(x.shape)[axis]).astype(x.dtype)


def _search() -> Callable[[np.ndarray], np.ndarray]:
    from acl._kernels.movement.nonzero_tables import NonZero
    from acl.runtime.kernels import routine

    return NonZero(routine("indexing.find_nonzero")).indices


@define("NonZero", eager=True, prepare=_search, kernel="find_nonzero")
def nonzero(x: np.ndarray) -> np.ndarray:
    return _search()(x)


@define("Compress", eager=True)
def compress(x: np.ndarray, condition: np.ndarray, *, axis: int | None = None) -> np.ndarray:
    return x.compress(condition, axis)


@define("Unique", eager=True)
def unique(x: np.ndarray, *, axis: int | None = None, sorted: int = 1) -> tuple[np.ndarray, ...]:
    values, first, inverse, counts = np.unique(x, True, True, True, axis)
    order = np.arange(len(first)) if sorted else np.argsort(first)
    positions = (first[order], np.argsort(order)[inverse.ravel()], counts[order])
    return values.take(order, axis or 0), *(array.astype(INT64) for array in positions)
