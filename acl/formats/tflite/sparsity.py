"""Sparse weights, which TFLite stores as a tree with a level for each axis."""

from __future__ import annotations

import math

import numpy as np

from acl._kernels.formats.flatbuffers import Table
from acl.formats.source import Corrupt

_INDEX_TYPES: dict[int, np.dtype] = {1: np.dtype("int32"), 2: np.dtype("uint16"), 3: np.dtype("uint8")}


def sparse_places(sparsity: Table, shape: tuple[int, ...], most: int) -> np.ndarray:
    """Where each stored value lies in the flat, dense tensor. There can't be more than `most`.

    Some axes may be cut into blocks, each of which adds an axis after the tensor's own. A level is dense, or lists
    the indices that it keeps: those of the parent `p` are `indices[segments[p] : segments[p + 1]]`.
    """
    order, blocked, levels = sparsity.numbers(0, "i"), sparsity.numbers(1, "i"), sparsity.tables(2)
    rank = len(shape)
    if sorted(order) != list(range(rank + len(blocked))) or len(levels) != len(order):
        raise Corrupt("a sparse tensor's axes don't match its shape")
    sizes, strides = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for inner, axis in enumerate(blocked, rank):
        block = levels[order.index(inner)].scalar(1, "i")
        if not 0 <= axis < rank or blocked.count(axis) > 1 or block < 1 or shape[axis] % block:
            raise Corrupt("a sparse tensor's blocks don't divide its shape")
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis], strides[axis] = sizes[axis] // block, strides[axis] * block

    places = np.zeros(1, np.int64)
    for at, (axis, level) in enumerate(zip(order, levels, strict=True)):
        if level.scalar(0, "b"):
            places = _listed(places, _indices(level, 2), _indices(level, 4), sizes[axis], strides[axis])
            continue
        # Each place is one of a value, or has an entry in a later level's segments.
        limits = (_indices(later, 2).size for later in levels[at + 1 :] if later.scalar(0, "b"))
        if places.size * sizes[axis] > next(limits, most):
            raise Corrupt("a sparse tensor has too few values")
        if places.size:
            places = (places[:, None] + np.arange(sizes[axis]) * strides[axis]).reshape(-1)
    return places


def _listed(parents: np.ndarray, segments: np.ndarray, indices: np.ndarray, size: int, stride: int) -> np.ndarray:
    counts = np.diff(segments)
    if segments.size != parents.size + 1 or segments[0] or segments[-1] != indices.size or (counts < 0).any():
        raise Corrupt("a sparse tensor's segments don't match its indices")
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        raise Corrupt("a sparse tensor has an index outside its shape")
    return np.repeat(parents, counts) + indices * stride


def _indices(level: Table, slot: int) -> np.ndarray:
    dtype, vector = _INDEX_TYPES.get(level.scalar(slot, "B")), level.table(slot + 1)
    if dtype is None or vector is None:
        raise Corrupt("a sparse tensor lacks its indices")
    return np.frombuffer(vector.raw(0, dtype.itemsize), dtype).astype(np.int64)
