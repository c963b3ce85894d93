"""Operators that make, measure, view or rearrange tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from acl.core.errors import Error
from acl.graph.ir import primitives
from acl.graph.ir.shapes import broadcast_shape, extents, replace
from acl.graph.ir.symbols import INT64, Symbol, binary, constant, from_items, where
from acl.graph.network.definitions.registry import integers
from acl.graph.network.definitions.shapes import split_into
from acl.graph.network.definitions.tflite.operands import (
    Operands,
    activated,
    on_codes,
    on_operands,
    on_reals,
    onnx,
    real,
    written,
)

on_codes("SHAPE")(lambda x: onnx("Shape", x))
on_codes("RANK")(lambda x: constant(x.ndim))
on_codes("RANGE")(lambda start, limit, delta: onnx("Range", start, limit, delta))
on_codes("FILL")(lambda shape, value: value.reshape(()).broadcast_to(integers(shape)))
on_codes("BROADCAST_TO")(lambda x, shape: x.broadcast_to(integers(shape)))
on_codes("EXPAND_DIMS")(lambda x, axis: onnx("Unsqueeze", x, axis))
on_codes("SQUEEZE")(lambda x, axes: onnx("Squeeze", x, axes=list(axes)))
on_codes("TRANSPOSE")(lambda x, axes: x.transpose(integers(axes)))
on_codes("TILE")(lambda x, repeats: onnx("Tile", x, repeats))
on_codes("GATHER_ND")(lambda x, indices: onnx("GatherND", x, indices))


@on_codes("BROADCAST_ARGS")
def broadcast_shapes(a: Symbol, b: Symbol) -> Symbol:
    shape = broadcast_shape(extents(integers(a)), extents(integers(b)))
    return from_items(shape, (len(shape),), a.dtype)


@on_codes("RESHAPE")
def reshape(x: Symbol, shape: Symbol | None = None, *, new_shape: tuple[int, ...]) -> Symbol:
    """The oldest files have the shape as an option, and write that of a scalar as [0]."""
    if shape is not None and shape.ndim == 1:
        return x.reshape(integers(shape))
    return x.reshape(() if new_shape == (0,) else new_shape)


@on_operands("CONCATENATION")
def concatenate(operands: Operands, *parts: Symbol, axis: int, activation: int = 0) -> Symbol:
    (writes,), (dtype,) = operands.writes, operands.dtypes
    if activation or any(reads != writes for reads in operands.reads):
        reals: Any = list(map(real, parts, operands.reads))
        return written(activated(primitives.concat(reals, axis), activation), writes, dtype)
    return primitives.concat(parts, axis)


@on_operands("PACK")
def pack(operands: Operands, *parts: Symbol, axis: int) -> Symbol:
    return concatenate(operands, *(onnx("Unsqueeze", part, axes=[axis]) for part in parts), axis=axis)


def _without(x: Symbol, axis: int, index: int) -> Symbol:
    return x.slice(axis, index, index + 1).reshape(replace(x.shape, axis))


@on_codes("UNPACK")
def unpack(x: Symbol, *, axis: int, outputs: int) -> tuple[Symbol, ...]:
    if x.shape[x.axis(axis)] != outputs:
        raise Error(f"axis {axis} of {x} doesn't have {outputs} parts")
    return tuple(_without(x, x.axis(axis), index) for index in range(outputs))


@on_codes("SPLIT")
def split(axis: Symbol, x: Symbol, *, outputs: int) -> tuple[Symbol, ...]:
    (along,) = integers(axis)
    return tuple(split_into(x, [x.shape[x.axis(along)] // outputs] * outputs, along))


@on_codes("SPLIT_V")
def split_by_sizes(x: Symbol, sizes: Symbol, axis: Symbol) -> tuple[Symbol, ...]:
    (along,), given = integers(axis), integers(sizes)
    rest = x.shape[x.axis(along)] - sum(size for size in given if size != -1)
    return tuple(split_into(x, [rest if size == -1 else size for size in given], along))


@on_codes("SLICE")
def slice_(x: Symbol, begin: Symbol, sizes: Symbol) -> Symbol:
    for axis, (start, size) in enumerate(zip(integers(begin), integers(sizes), strict=True)):
        if start < 0 or size < -1 or start + max(size, 0) > x.shape[axis]:
            raise Error(f"{size} elements from {start} on are outside axis {axis} of {x}")
        x = x.slice(axis, start, None if size == -1 else start + size)
    return x


@on_codes("STRIDED_SLICE")
def strided_slice(x: Symbol, begin: Symbol, end: Symbol, strides: Symbol, *, offset: bool, **masks: int) -> Symbol:
    """A subscript of NumPy's. Each mask has a bit for each of its entries, and `offset` makes the ends relative."""
    entries, axis = list(zip(integers(begin), integers(end), integers(strides), strict=True)), 0
    for index, (start, stop, step) in enumerate(entries):
        marks = {name.removesuffix("_mask") for name, mask in masks.items() if mask >> index & 1}
        if "ellipsis" in marks:
            axis = x.ndim - sum(not masks["new_axis_mask"] >> later & 1 for later in range(index + 1, len(entries)))
        elif "new_axis" in marks:
            x, axis = x.reshape((*x.shape[:axis], 1, *x.shape[axis:])), axis + 1
        elif "shrink_axis" in marks:
            x = _without(x, x.axis(axis), 0 if "begin" in marks else start + x.shape[axis] if start < 0 else start)
        else:
            stop = start + stop if offset else stop
            x = x.slice(axis, None if "begin" in marks else start, None if "end" in marks else stop, step)
            axis += 1
    return x


def _pairs(amounts: Symbol) -> tuple[tuple[int, int], ...]:
    flat = integers(amounts)
    if any(amount < 0 for amount in flat):
        raise Error(f"the amounts {flat} can't be negative")
    return tuple(zip(flat[::2], flat[1::2], strict=True))


@on_reals("PAD", "PADV2")
def pad(x: Symbol, amounts: Symbol, fill: Symbol | None = None) -> Symbol:
    return primitives.pad(x, _pairs(amounts), fill or constant(0))


@on_codes("MIRROR_PAD", mode=(0, 1))
def mirror_pad(x: Symbol, amounts: Symbol, *, mode: int) -> Symbol:
    """Mode 0 reflects about the outermost element, and mode 1 repeats it."""
    skipped = 1 - mode
    for axis, (before, after) in enumerate(_pairs(amounts)):
        if max(before, after) > x.shape[axis] - skipped:
            raise Error(f"axis {axis} of {x} is too short to mirror {max(before, after)} elements")
        if before or after:
            back, end = x.slice(axis, None, None, -1), x.shape[axis] - skipped
            x = primitives.concat(
                [back.slice(axis, end - before, end), x, back.slice(axis, skipped, skipped + after)], axis
            )
    return x


@on_codes("REVERSE_V2")
def reverse(x: Symbol, axes: Symbol) -> Symbol:
    for axis in integers(axes):
        x = x.slice(axis, None, None, -1)
    return x


@on_codes("REVERSE_SEQUENCE")
def reverse_sequence(x: Symbol, lengths: Symbol, *, sequence_axis: int, batch_axis: int) -> Symbol:
    return onnx("ReverseSequence", x, lengths, time_axis=sequence_axis, batch_axis=batch_axis)


@on_codes("GATHER")
def gather(x: Symbol, indices: Symbol, *, axis: int, batch_dims: int) -> Symbol:
    axis, shared = x.axis(axis), batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    if not shared:
        return primitives.gather(x, indices, axis)
    # With the axis next to the shared ones, it is a GatherND of depth 1.
    moved = x.transpose((*range(shared), axis, *range(shared, axis), *range(axis + 1, x.ndim)))
    y = onnx("GatherND", moved, indices.reshape((*indices.shape, 1)), batch_dims=shared)
    picked, after = indices.ndim, indices.ndim + axis - shared
    return y.transpose((*range(shared), *range(picked, after), *range(shared, picked), *range(after, y.ndim)))


@on_codes("SCATTER_ND")
def scatter(indices: Symbol, updates: Symbol, shape: Symbol) -> Symbol:
    zeros = constant(0, updates.dtype).broadcast_to(integers(shape))
    return onnx("ScatterND", zeros, indices.astype(INT64), updates, reduction="add")


@on_codes("DYNAMIC_UPDATE_SLICE")
def update_slice(x: Symbol, update: Symbol, starts: Symbol) -> Symbol:
    """The starts are clamped so that the update fits. They stay data, as in a decoder they change with each token."""
    inside = constant(True)
    for axis, (size, length) in enumerate(zip(x.shape, update.shape, strict=True)):
        if length != size:
            start = onnx(
                "Clip", _without(starts, 0, axis).astype(INT64), constant(0, INT64), constant(size - length, INT64)
            )
            places = primitives.arange(size) - start
            nearest = onnx("Clip", places, constant(0, INT64), constant(length - 1, INT64))
            update = primitives.gather(update, nearest, axis)
            inside = binary("logical_and", inside, primitives.along(binary("equal", places, nearest), axis, x.ndim))
    return where(inside, update, x)


@on_codes("ONE_HOT")
def one_hot(indices: Symbol, depth: Symbol, on: Symbol, off: Symbol, *, axis: int) -> Symbol:
    at = onnx("Unsqueeze", indices, axes=[axis])
    classes = primitives.along(primitives.arange(integers(depth)[0], indices.dtype), at.axis(axis), at.ndim)
    return where(binary("equal", at, classes), on.reshape(()), off.reshape(()))


@on_codes("DEPTH_TO_SPACE")
def depth_to_space(x: Symbol, *, block_size: int) -> Symbol:
    n, height, width, channels = x.shape
    blocks = x.reshape((n, height, width, block_size, channels // block_size)).swapaxes(2, 3)
    return blocks.reshape((n, height * block_size, width * block_size, channels // block_size**2))


@on_codes("SPACE_TO_DEPTH")
def space_to_depth(x: Symbol, *, block_size: int) -> Symbol:
    n, height, width, channels = x.shape
    blocks = x.reshape((n, height // block_size, block_size, width // block_size, block_size * channels)).swapaxes(2, 3)
    return blocks.reshape((n, height // block_size, width // block_size, channels * block_size**2))


def _interleaved(first: Sequence[int], second: Sequence[int]) -> list[int]:
    return [each for pair in zip(first, second, strict=True) for each in pair]


@on_reals("SPACE_TO_BATCH_ND")
def space_to_batch(x: Symbol, block: Symbol, amounts: Symbol) -> Symbol:
    sides = integers(block)
    rank, rest = len(sides), x.shape[len(sides) + 1 :]
    x = primitives.pad(x, ((0, 0), *_pairs(amounts), *[(0, 0)] * len(rest)), constant(0))
    counts = [size // side for size, side in zip(x.shape[1:], sides, strict=False)]
    blocks = x.reshape((x.shape[0], *_interleaved(counts, sides), math.prod(rest)))
    blocks = blocks.transpose((*range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank + 2, 2)))
    return blocks.reshape((x.shape[0] * math.prod(sides), *counts, *rest))


@on_codes("BATCH_TO_SPACE_ND")
def batch_to_space(x: Symbol, block: Symbol, crops: Symbol) -> Symbol:
    sides = integers(block)
    rank, n = len(sides), x.shape[0] // math.prod(sides)
    counts, rest = x.shape[1 : rank + 1], x.shape[rank + 1 :]
    blocks = x.reshape((*sides, n, *counts, math.prod(rest)))
    blocks = blocks.transpose((rank, *_interleaved(range(rank + 1, 2 * rank + 1), range(rank)), 2 * rank + 1))
    y = blocks.reshape((n, *(count * side for count, side in zip(counts, sides, strict=True)), *rest))
    for axis, (before, after) in enumerate(_pairs(crops), 1):
        y = y.slice(axis, before, y.shape[axis] - after)
    return y
