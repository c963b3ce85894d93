"""Resizing: of floats in any mode, and of other types by the nearest pixel. The taps are the CPU's, as tables."""

from __future__ import annotations

import math

import numpy as np

from acl.ckw import DataType
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.memory import dot, unravel
from acl.core.border import BorderMode
from acl.core.errors import Error
from acl.core.sizes import late
from acl.operators.images.resize import Resample
from acl.operators.images.sampling import InterpolationPolicy


def write_resize(builder: Builder, step: Step, chain: Chain) -> None:
    resize, writer = step.operator, builder.writer
    assert isinstance(resize, Resample) and step.inputs[0] is not None
    x, (result,), is_nearest = (
        builder.tensor(step.inputs[0]),
        resize.outputs,
        resize.sampling.mode is InterpolationPolicy.NEAREST,
    )
    if resize.border_mode is BorderMode.CONSTANT or resize.sampling.extrapolates:
        raise Error("acl.cl's resize has no constant border; use the CPU function")
    if resize.requantizes or not (is_nearest or x.type is DataType.FP32):
        raise Error(f"acl.cl blends only float32 and float16, got {resize.inputs[0]}; use the CPU function")
    index = builder.first_of(math.prod(result.shape), 1)
    coordinates = unravel(index, result.shape)
    image, y, x_place, channel = (0 if axis is None else coordinates[axis] for axis in resize.axes.positions)
    strides = resize.axes.strides(x.layout.strides)
    (rows, row_weights), (columns, column_weights) = (
        (builder.table(late(np.asarray, places, builder.index_dtype)), late(np.asarray, weights, np.float32))
        for places, weights in (resize.rows.taps(), resize.columns.taps())
    )
    if is_nearest:
        chain.finish(index, x.load(dot([image, rows.load(y), columns.load(x_place), channel], strides)))
        return
    total, down, across = (
        builder.variable("total", DataType.FP32, 1, 0),
        resize.rows.tap_count,
        resize.columns.tap_count,
    )
    first_row, first_column = builder.index(y) * down, builder.index(x_place) * across
    row_table, column_table = builder.table(row_weights), builder.table(column_weights)
    with writer.op_range(first_row, first_row + down) as i, writer.op_range(first_column, first_column + across) as j:
        weight = row_table.load(i) * column_table.load(j)
        with writer.op_if(weight != 0):  # A tap that only pads the table mustn't bring in a NaN.
            total[:] = total + weight * x.load(dot([image, rows.load(i), columns.load(j), channel], strides))
    chain.finish(index, total)
