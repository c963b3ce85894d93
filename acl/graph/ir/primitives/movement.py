"""Ranges, and the primitives that move elements where no view can."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.graph.ir.primitives.calls import table
from acl.graph.ir.shapes import agree, is_fixed, replace
from acl.graph.ir.symbols import (
    INT64,
    MOST_FOLDED,
    Symbol,
    folded,
    same_type,
)


def _arange(start: float, step: float, count: int) -> np.ndarray:
    return start + step * np.arange(count)


def arange(count: int, dtype: Any = INT64, start: float = 0, step: float = 1) -> Symbol:
    return table(_arange, (count,), dtype, start=start, step=step, count=count)


def along(vector: Symbol, axis: int, ndim: int) -> Symbol:
    """Shaped to broadcast along one axis of a tensor of that rank."""
    return vector.reshape((vector.size, *[1] * (ndim - 1 - axis % ndim)))


class Concat(Symbol):
    parts: tuple[Symbol, ...]
    along: int

    moves = True

    def formula(self, *parts: np.ndarray) -> np.ndarray:
        return np.concatenate(parts, self.along)


def concat(parts: Sequence[Symbol], axis: int) -> Symbol:
    axis, dtype = parts[0].axis(axis), same_type(*parts)
    others = replace(parts[0].shape, axis)
    if any(part.ndim != parts[0].ndim or replace(part.shape, axis) != others for part in parts):
        raise Error(f"can't join {', '.join(map(repr, parts))} on axis {axis}")
    shape = replace(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    parts = [part for part in parts if not agree(part.shape[axis], 0)] or parts[:1]
    return parts[0] if len(parts) == 1 else folded(Concat(shape, dtype, tuple(parts), axis))


Padding = tuple[tuple[int, int], ...]


class Pad(Symbol):
    x: Symbol
    fill: Symbol
    padding: Padding

    moves = True

    @property
    def is_settled(self) -> bool:
        return is_fixed(self.shape) and all(map(is_fixed, self.padding))

    def formula(self, x: np.ndarray, fill: np.ndarray) -> np.ndarray:
        padded = np.broadcast_to(fill, self.shape).copy()
        padded[tuple(slice(pair[0], pair[0] + size) for pair, size in zip(self.padding, x.shape, strict=True))] = x
        return padded


def pad(x: Symbol, padding: Padding, fill: Symbol) -> Symbol:
    if all(agree(amount, 0) for pair in padding for amount in pair):
        return x
    shape = tuple(size + sum(pair) for size, pair in zip(x.shape, padding, strict=True))
    return folded(Pad(shape, x.dtype, x, fill.reshape(()).astype(x.dtype), padding))


class Gather(Symbol):
    x: Symbol
    indices: Symbol
    along: int

    moves = True

    @property
    def work(self) -> int:
        return 2 * self.size_now + (self.x.size_now if self.x.inputs else 0)

    def formula(self, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
        index: list[Any] = [slice(None)] * self.along
        return x[(*index, indices)]


def gather(x: Symbol, indices: Symbol, axis: int) -> Symbol:
    axis = x.axis(axis)
    if indices.dtype.kind != "i":
        raise Error(f"indices must be integers, got {indices}")
    shape, size = replace(x.shape, axis, *indices.shape), x.shape[axis]
    if indices.is_static and 0 < indices.size <= MOST_FOLDED:
        taken = indices.value().ravel()
        lowest, highest = int(taken.min()), int(taken.max())
        if lowest < -size or highest >= size:
            raise Error(f"an index is out of range for axis {axis} of {x}")
        is_run = (lowest >= 0 or highest < 0) and (taken.size == 1 or (np.diff(taken) == 1).all())
        if is_run and not x.is_static:
            return x.slice(axis, lowest, (highest + 1) or None).reshape(shape)
    return folded(Gather(shape, x.dtype, x, indices, axis))


class Scatter(Symbol):
    """ONNX's ScatterND, where each update replaces what was there."""

    x: Symbol
    indices: Symbol
    updates: Symbol

    def formula(self, x: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
        result = x.copy()
        result[tuple(np.moveaxis(indices, -1, 0))] = updates
        return result
