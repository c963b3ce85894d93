"""Resizing, with the CPU's taps as tables. Integers are blended only where the CPU's own rounding can be repeated."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from acl import ckw
from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.memory import dot, unravel
from acl.cl._kernels.numbers import nearest_code, times_q15
from acl.core.border import BorderMode
from acl.core.errors import Error
from acl.core.sizes import late
from acl.operators.images.resize import Resample
from acl.operators.images.sampling import InterpolationPolicy, SampledAxis


def write_resize(builder: Builder, step: Step, chain: Chain) -> None:
    resize = step.operator
    assert isinstance(resize, Resample)
    (x,), (result,) = resize.inputs, resize.outputs
    if resize.border_mode is BorderMode.CONSTANT or resize.sampling.extrapolates or resize.requantizes:
        raise Error("acl.cl's resize has no constant border, and keeps the quantization; use the CPU function")
    index = builder.first_of(math.prod(result.shape), 1)
    pixel = _Pixel(builder, step, unravel(index, result.shape))
    if resize.sampling.mode is InterpolationPolicy.NEAREST:
        chain.finish(index, pixel.nearest())
    elif x.dtype.kind == "f":
        chain.finish(index, pixel.blended())
    elif resize.has_two_taps():
        chain.finish(index, pixel.between_bytes())
    elif resize.ties_to_even and x.quantization and x.dtype.itemsize == 1 and _blends_exactly(resize):
        offset = builder.real("offset", x.quantization.offset)
        chain.finish(index, nearest_code(ckw.rint(pixel.blended() - offset) + offset, x.dtype))
    else:
        raise Error(
            f"acl.cl blends integers only as bilinear bytes, without antialiasing, got {x}; use the CPU function"
        )


def _blends_exactly(resize: Resample) -> bool:
    return all(late(_are_eighths, axis.taps()[1]) for axis in (resize.rows, resize.columns))


def _are_eighths(weights: np.ndarray) -> bool:
    return weights.shape[1] <= 2 and not (weights * 8 % 1).any()


class _Pixel:
    """One element of the result."""

    def __init__(self, builder: Builder, step: Step, coordinates: list[Any]) -> None:
        assert isinstance(step.operator, Resample)
        self._builder, self._resize, (self._x,) = builder, step.operator, builder.tensors(step.inputs)
        positions = self._resize.axes.positions
        self._image, y, x, self._channel = (0 if axis is None else coordinates[axis] for axis in positions)
        self._axes = (self._resize.rows, builder.index(y)), (self._resize.columns, builder.index(x))

    def nearest(self) -> Tile:
        return self._read(*(self._table(axis.taps()[0], self._builder.index_dtype).load(at) for axis, at in self._axes))

    def blended(self) -> Tile:
        writer, total = self._builder.writer, self._builder.variable("total", DataType.FP32, 1, 0)
        (rows, row_weights), (columns, column_weights) = (
            map(self._table, axis.taps(), (self._builder.index_dtype, np.float32)) for axis, _ in self._axes
        )
        down, across = ((at * axis.tap_count, (at + 1) * axis.tap_count) for axis, at in self._axes)
        with writer.op_range(*down) as i, writer.op_range(*across) as j:
            weight = row_weights.load(i) * column_weights.load(j)
            with writer.op_if(weight != 0):  # A tap that only pads the table mustn't bring in a NaN.
                total[:] = total + weight * self._read(rows.load(i), columns.load(j)).cast(DataType.FP32)
        return total

    def between_bytes(self) -> Tile:
        """The steps of `two_taps` in `images/resize_direct.pyx`, which rounds to bytes after each axis."""
        is_picked, columns_first = self._resize.picks_columns(), self._resize.blends_columns_first()
        *rows, row_weight = self._pair(*self._axes[0], nearer_first=True)
        *columns, column_weight = self._pair(*self._axes[1], nearer_first=not is_picked)
        (a, b), (c, d) = ([self._read(row, column).cast(DataType.INT32) for column in columns] for row in rows)

        def across(near: Tile, far: Tile) -> Tile:
            change = times_q15(far - near, column_weight)
            return near + (change if is_picked else ckw.minimum(change, 127))

        def down(near: Tile, far: Tile) -> Tile:
            return near - ckw.minimum(times_q15(near - far, row_weight), 127)

        orders = down(across(a, b), across(c, d)), across(down(a, c), down(b, d))
        return ckw.where(self._builder.count(columns_first) != 0, *orders).cast(self._x.type)

    def _pair(self, axis: SampledAxis, at: Tile, *, nearer_first: bool) -> list[Tile]:
        table = self._table(late(fixed_pairs, *axis.taps(), nearer_first), self._builder.index_dtype)
        return [table.load(at * 3), table.load(at * 3 + 1), table.load(at * 3 + 2).cast(DataType.INT32)]

    def _table(self, array: np.ndarray, dtype: Any) -> Any:
        return self._builder.table(late(np.asarray, array, np.dtype(dtype)))

    def _read(self, row: Tile, column: Tile) -> Tile:
        strides = self._resize.axes.strides(self._x.layout.strides)
        return self._x.load(dot([self._image, row, column, self._channel], strides))


def fixed_pairs(indices: np.ndarray, weights: np.ndarray, nearer_first: bool = False) -> np.ndarray:
    """For each output of an axis of at most two taps: its two pixels, and the second's weight in Q15."""
    pairs, weight = indices[:, [0, -1]], 1 - weights[:, 0]
    if nearer_first:
        pairs, weight = np.where(weight[:, None] > 0.5, pairs[:, ::-1], pairs), np.minimum(weight, 1 - weight)
    return np.column_stack([pairs, np.minimum(np.rint(weight * 2**15), 2**15 - 1)]).astype(np.int64)
