"""Operators that make, measure, view or rearrange tensors."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.graph import primitives
from acl.graph.network.definitions.registry import Integers, define, integers, number
from acl.graph.symbols import INT64, Symbol, broadcast_shape, constant, replace


@define("Shape")
def shape_of(x: Symbol, *, start: int = 0, end: int | None = None) -> Symbol:
    return constant(x.shape[start:end], INT64)


@define("Size")
def size_of(x: Symbol) -> Symbol:
    return constant(x.size, INT64)


@define("ConstantOfShape")
def constant_of_shape(shape: Symbol, *, value: np.ndarray | None = None) -> Symbol:
    fill = np.float32(0) if value is None else value.reshape(())
    return constant(np.broadcast_to(fill, integers(shape)))


@define("EyeLike")
def eye_like(x: Symbol, *, dtype: Any = None, k: int = 0) -> Symbol:
    rows, columns = x.shape
    return constant(np.eye(rows, columns, k, dtype or x.dtype))


@define("Range", stash_type=(1,))
def arange(start: Symbol, limit: Symbol, delta: Symbol, *, stash_type: int = 1) -> Symbol:
    first, step = number(start), number(delta)
    count = math.ceil((number(limit) - first) / step)
    return constant(first + step * np.arange(count), start.dtype)


@define("Reshape")
def reshape(x: Symbol, shape: Integers, *, allowzero: int = 0) -> Symbol:
    return x.reshape(
        x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(integers(shape))
    )


@define("Flatten")
def flatten(x: Symbol, *, axis: int = 1) -> Symbol:
    axis = axis if axis == x.ndim else x.axis(axis)
    return x.reshape((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@define("Squeeze")
def squeeze(x: Symbol, axes: Integers | None = None) -> Symbol:
    dropped = {x.axis(axis) for axis in integers(axes)}
    return x.reshape(size for axis, size in enumerate(x.shape) if (axis not in dropped if dropped else size != 1))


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
    sizes = tuple(integers(shape))
    if min(sizes, default=0) < 0:
        raise Error(f"can't expand to {list(sizes)}")
    return x.broadcast_to(broadcast_shape(x.shape, sizes))


@define("Tile", since=6)
def tile(x: Symbol, repeats: Symbol) -> Symbol:
    for axis, (count, size) in enumerate(zip(integers(repeats), x.shape, strict=True)):
        if count != 1:
            repeated = x.reshape(replace(x.shape, axis, 1, size)).broadcast_to(replace(x.shape, axis, count, size))
            x = repeated.reshape(replace(x.shape, axis, count * size))
    return x


@define("Slice")
def slice_(
    x: Symbol, starts: Integers, ends: Integers, axes: Integers | None = None, steps: Integers | None = None
) -> Symbol:
    firsts = integers(starts)
    count = len(firsts)
    limits = zip(integers(axes) or range(count), firsts, integers(ends), integers(steps) or [1] * count, strict=True)
    for axis, start, stop, step in limits:
        # Going backwards from before the first element, ONNX starts at the first, where Python takes nothing.
        x = x.slice(axis, max(start, -x.shape[x.axis(axis)]), stop, step)
    return x


def split_into(x: Symbol, sizes: list[int], axis: int) -> list[Symbol]:
    if sum(sizes) != x.shape[x.axis(axis)] or min(sizes, default=0) < 0:
        raise Error(f"can't split axis {axis} of {x} into {sizes}")
    return [x.slice(axis, start, stop) for start, stop in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


@define("Split")
def split_(
    x: Symbol, split: Integers | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> tuple[Symbol, ...]:
    size = x.shape[x.axis(axis)]
    chunk = -(-size // outputs)
    equal = [max(0, min(chunk, size - index * chunk)) for index in range(outputs)]
    return tuple(split_into(x, integers(split) or equal, axis))


@define("Concat", since=4)
def concat(*parts: Symbol, axis: int) -> Symbol:
    return primitives.concat(parts, axis)


@define("Pad", mode=("constant", "reflect", "edge", "wrap"))
def pad(x: Symbol, pads: Integers, value: Any = None, axes: Symbol | None = None, *, mode: Any = "constant") -> Symbol:
    amounts, padding = integers(pads), [(0, 0)] * x.ndim
    chosen = integers(axes) or range(x.ndim)
    for axis, before, after in zip(chosen, amounts[: len(chosen)], amounts[len(chosen) :], strict=True):
        length = x.shape[x.axis(axis)] + before + after
        if length < 0:
            raise Error(f"the pads {amounts} crop more than there is of {x}")
        x = x.slice(axis, max(-before, 0), after if after < 0 else None)
        leading = min(max(before, 0), length)
        padding[axis] = (leading, length - leading - x.shape[axis])
    if mode == "constant":
        fill = value if isinstance(value, Symbol) and value.size else constant(value if isinstance(value, float) else 0)
        return primitives.pad(x, tuple(padding), fill)
    for axis, pair in enumerate(padding):
        if any(pair):
            x = primitives.gather(x, constant(np.pad(np.arange(x.shape[axis]), pair, mode)), axis)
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
