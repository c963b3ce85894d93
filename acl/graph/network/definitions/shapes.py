"""Operators that make, measure, view or rearrange tensors."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.sizes import ceil_div, late, maximum, minimum
from acl.graph.ir import primitives
from acl.graph.ir.loops import progression
from acl.graph.ir.primitives import arange, table
from acl.graph.ir.shapes import agree, broadcast_shape, extents, hints, is_one, replace
from acl.graph.ir.symbols import INT64, Symbol, binary, constant, from_items
from acl.graph.network.definitions.registry import Integers, define, integers, number


@define("Shape", own_types=True)
def shape_of(x: Symbol, *, start: int = 0, end: int | None = None) -> Symbol:
    sizes = x.shape[start:end]
    return from_items(sizes, (len(sizes),), INT64)


@define("Size", own_types=True)
def size_of(x: Symbol) -> Symbol:
    return constant(x.size, INT64)


@define("ConstantOfShape")
def constant_of_shape(shape: Symbol, *, value: np.ndarray | None = None) -> Symbol:
    return constant(np.float32(0) if value is None else value.reshape(())).broadcast_to(integers(shape))


@define("EyeLike", own_types=True)
def eye_like(x: Symbol, *, dtype: Any = None, k: int = 0) -> Symbol:
    rows, columns = x.shape
    return binary("equal", arange(rows, start=k).reshape((rows, 1)), arange(columns)).astype(dtype or x.dtype)


def _steps_between(start: float, limit: float, delta: float) -> int:
    return math.ceil((limit - start) / delta)


@define("Range", stash_type=(1,))
def range_(start: Symbol, limit: Symbol, delta: Symbol, *, stash_type: int = 1) -> Symbol:
    first, last, step = map(number, (start, limit, delta))
    if start.dtype.kind == "f":
        count = late(_steps_between, first, last, step)
    else:
        count = ceil_div(last - first, step) if step > 0 else ceil_div(first - last, -step)
    return arange(count if count > 0 else 0, start.dtype, first, step)


@define("Reshape")
def reshape(x: Symbol, shape: Integers, *, allowzero: int = 0) -> Symbol:
    sizes = enumerate(extents(integers(shape)))
    return x.reshape(x.shape[axis] if agree(size, 0) and not allowzero else size for axis, size in sizes)


@define("Flatten")
def flatten(x: Symbol, *, axis: int = 1) -> Symbol:
    axis = axis if axis == x.ndim else x.axis(axis)
    return x.reshape((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@define("Squeeze")
def squeeze(x: Symbol, axes: Integers | None = None) -> Symbol:
    dropped = {x.axis(axis) for axis in integers(axes)}
    return x.reshape(
        size for axis, size in enumerate(x.shape) if (axis not in dropped if dropped else not is_one(size))
    )


@define("Unsqueeze")
def unsqueeze(x: Symbol, axes: Integers) -> Symbol:
    added, shape = integers(axes), list(x.shape)
    for axis in sorted(x.axis(axis, len(added)) for axis in added):
        shape.insert(axis, 1)
    return x.reshape(shape)


@define("Transpose")
def transpose(x: Symbol, *, perm: list[int] | None = None) -> Symbol:
    return x.transpose(perm or reversed(range(x.ndim)))


@define("Expand")
def expand(x: Symbol, shape: Symbol) -> Symbol:
    return x.broadcast_to(broadcast_shape(x.shape, extents(integers(shape))))


@define("Tile", since=6)
def tile(x: Symbol, repeats: Symbol) -> Symbol:
    for axis, (count, size) in enumerate(zip(integers(repeats), x.shape, strict=True)):
        if count != 1:
            repeated = x.reshape(replace(x.shape, axis, 1, size)).broadcast_to(replace(x.shape, axis, count, size))
            x = repeated.reshape(replace(x.shape, axis, count * size))
    return x


def _slice_by_counter(
    x: Symbol, starts: Any, ends: Any, axes: Integers | None, steps: Integers | None
) -> Symbol | None:
    """In a loop, a window of one length that stays within x is a gather, so that its start is data."""
    first, last = (progression(limit) if isinstance(limit, Symbol) else None for limit in (starts, ends))
    if not first or not last or first.counter is not last.counter or first.step != last.step:
        return None
    (axis,) = integers(axes) or [0]
    if integers(steps) not in ([], [1]) or not 0 <= first.first < last.first or first.step < 0:
        return None
    if last.first + last.step * (last.counter.count - 1) > x.shape[x.axis(axis)]:
        return None
    start, length = starts.reshape((1,)), last.first - first.first
    return primitives.gather(x, start if length == 1 else start + arange(length, start.dtype), axis)


@define("Slice")
def slice_(
    x: Symbol, starts: Integers, ends: Integers, axes: Integers | None = None, steps: Integers | None = None
) -> Symbol:
    if moving := _slice_by_counter(x, starts, ends, axes, steps):
        return moving
    firsts = integers(starts)
    count = len(firsts)
    limits = zip(integers(axes) or range(count), firsts, integers(ends), integers(steps) or [1] * count, strict=True)
    for axis, start, stop, step in limits:
        # Going backwards from before the first element, ONNX starts at the first, where Python takes nothing.
        x = x.slice(axis, 0 if step < 0 and start < -x.shape[x.axis(axis)] else start, stop, step)
    return x


def split_into(x: Symbol, sizes: list[int], axis: int) -> list[Symbol]:
    if sum(sizes) != x.shape[x.axis(axis)] or any(size < 0 for size in sizes):
        raise Error(f"can't split axis {axis} of {x} into {list(hints(sizes))}")
    return [x.slice(axis, start, stop) for start, stop in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


@define("Split")
def split_(
    x: Symbol, split: Integers | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> tuple[Symbol, ...]:
    size = x.shape[x.axis(axis)]
    chunk = ceil_div(size, outputs)
    equal = [maximum(0, minimum(chunk, size - index * chunk)) for index in range(outputs)]
    return tuple(split_into(x, integers(split) or equal, axis))


@define("Concat", since=4)
def concat(*parts: Symbol, axis: int) -> Symbol:
    return primitives.concat(parts, axis)


def _padded_places(size: int, padding: tuple[int, int], mode: Any) -> np.ndarray:
    return np.pad(np.arange(size), padding, mode)


@define("Pad", mode=("constant", "reflect", "edge", "wrap"))
def pad(x: Symbol, pads: Integers, value: Any = None, axes: Symbol | None = None, *, mode: Any = "constant") -> Symbol:
    amounts, padding = integers(pads), [(0, 0)] * x.ndim
    chosen = integers(axes) or range(x.ndim)
    for axis, before, after in zip(chosen, amounts[: len(chosen)], amounts[len(chosen) :], strict=True):
        length = x.shape[x.axis(axis)] + before + after
        if length < 0:
            raise Error(f"the pads {amounts} crop more than there is of {x}")
        is_cropped = before < 0 or after < 0
        if is_cropped:
            x = x.slice(axis, maximum(-before, 0), after if after < 0 else None)
        leading = minimum(maximum(before, 0), length) if is_cropped else before
        padding[axis] = (leading, length - leading - x.shape[axis])
    if mode == "constant":
        fill = (
            value
            if isinstance(value, Symbol) and not value.is_empty
            else constant(value if isinstance(value, float) else 0)
        )
        return primitives.pad(x, tuple(padding), fill)
    for axis, pair in enumerate(padding):
        if not all(agree(amount, 0) for amount in pair):
            size = x.shape[axis]
            places = table(_padded_places, [size + sum(pair)], INT64, size=size, padding=pair, mode=mode)
            x = primitives.gather(x, places, axis)
    return x


@define("DepthToSpace", mode=("DCR", "CRD"))
def depth_to_space(x: Symbol, *, blocksize: int, mode: str = "DCR") -> Symbol:
    n, channels, h, w = x.shape
    channels //= blocksize**2
    if mode == "DCR":
        blocks = x.reshape((n, blocksize, blocksize, channels, h, w)).transpose((0, 3, 4, 1, 5, 2))
    else:
        blocks = x.reshape((n, channels, blocksize, blocksize, h, w)).transpose((0, 1, 4, 2, 5, 3))
    return blocks.reshape((n, channels, h * blocksize, w * blocksize))


@define("SpaceToDepth", mode=("DCR", "CRD"))
def space_to_depth(x: Symbol, *, blocksize: int, mode: str = "DCR") -> Symbol:
    n, channels, h, w = x.shape
    h, w = h // blocksize, w // blocksize
    blocks = x.reshape((n, channels, h, blocksize, w, blocksize))
    axes = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return blocks.transpose(axes).reshape((n, channels * blocksize**2, h, w))
