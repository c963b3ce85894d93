"""The largest or smallest elements along an axis."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from acl.core import arguments
from acl.core.sizes import maximum, minimum
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import require_per_tensor
from acl.operators.reduction.stream import (
    TILE_BYTES,
    WIDEST_LANES,
    Streamed,
    StreamView,
    flipped_bits,
    transposed_slabs,
)
from acl.operators.steps import Regions
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot

_MOST_INSERTED = 32  # As in `_kernels/reduction/top_k.pyx`.
_MOST_COMPARISONS = 1024  # Per line, for an insertion sort to beat bisection.


class TopK(Streamed):
    """The `k` best elements of each line, best first, and their positions. Ties keep their order; NaN is largest."""

    kernels = (MicroKernel("top_k", lambda op: True, "top_k.plan"),)

    def __init__(self, x: TensorInfo, *, k: int, axis: int = -1, largest: bool = True) -> None:
        require_per_tensor("x", x)
        self.axis, self.largest = arguments.axis("axis", axis, x.ndim), arguments.flag("largest", largest)
        self.k = arguments.integer("k", k, 0, x.shape[self.axis])
        shape = (*x.shape[: self.axis], self.k, *x.shape[self.axis + 1 :])
        self.inputs, self.outputs = (x,), (TensorInfo(shape, x.dtype, x.quantization), TensorInfo(shape, np.int64))

    def plan(self, strides: Sequence[Strides]) -> Plan | Program:
        """Lines that aren't contiguous are transposed into the workspace, and the results out of it."""
        views = [view.with_last([self.axis]) for view in self.views(strides)]
        if math.prod(self.inputs[0].shape[self.axis + 1 :]) == 1:
            return self._plan(*views)
        from acl.operators.movement.strided import copy_plan  # Most calls never need that package.

        memory, infos = Regions(), [TensorInfo(view.shape, view.dtype) for view in views]
        slots = [memory.take(info.nbytes) for info in infos]
        steps = [
            (
                copy_plan(infos[0].shape, infos[0].dtype.itemsize, views[0].strides, infos[0].strides),
                [Slot(0), slots[0]],
            ),
            (self._plan(*map(StreamView.of, infos)), slots),
        ]
        for index, info in enumerate(infos[1:], 1):
            copy = copy_plan(info.shape, info.dtype.itemsize, info.strides, views[index].strides)
            steps.append((copy, [slots[index], Slot(index)]))
        return Program(steps, memory.size)

    def _plan(self, source: StreamView, values: StreamView, positions: StreamView) -> Plan:
        (x,), k = self.inputs, self.k
        kind = "i" if x.dtype.kind != "f" and x.dtype.itemsize < 4 else x.dtype.kind
        lane = np.dtype(f"{kind}{max(4, x.dtype.itemsize)}")
        keys = np.dtype(f"i{lane.itemsize}") if kind == "f" else lane  # The kernel turns floats into signed integers.
        length, tile, enough = x.shape[self.axis], TILE_BYTES // lane.itemsize, k + k // 4 + 12
        is_short = lane.itemsize == 4 and k <= _MOST_INSERTED and length * maximum(k, 4) <= _MOST_COMPARISONS
        slabs = transposed_slabs(4 * length) if is_short else 0
        capacity = (slabs * length if is_short else minimum(length, 3 * enough + tile)) + 2 * WIDEST_LANES
        parameters = {
            "source": source.stream(lane),
            "values": values.stream(x.dtype),
            "positions": positions.stream("i8"),
            "flip": flipped_bits(keys, not self.largest),
            "length": length,
            "k": k,
            "enough": enough,
            "tile": tile,
            "capacity": capacity,
            "slabs": slabs,
        }
        lines = x.size // length
        nanoseconds = lines * (length / 4 + 20 * k + (0 if is_short else 50))
        return self.kernel.plan(parameters, window=(lines,), nanoseconds=nanoseconds, scratch_bytes=32 * capacity)
