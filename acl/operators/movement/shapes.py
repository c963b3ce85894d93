"""One tensor in, its elements in another order or shape out."""

from __future__ import annotations

import itertools
import math
from typing import Any

from acl.core import arguments
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.records import NamedTuple
from acl.core.sizes import less, maximum, minimum
from acl.core.tensor import Strides, TensorInfo
from acl.operators.movement.base import (
    LARGEST_EXTENT,
    Bounds,
    Integers,
    Movement,
    Moves,
    View,
    distinct_axes,
    integer_list,
    result_like,
)


class Permute(Movement):
    """The result's axis `i` is x's axis `axes[i]`; None reverses them. A per-channel quantization follows its axis."""

    def __init__(
        self, x: TensorInfo, *, axes: Integers | None = None, quantization: QuantizationInfo | None = None
    ) -> None:
        self.axes = tuple(reversed(range(x.ndim))) if axes is None else distinct_axes("axes", axes, x.ndim)
        if len(self.axes) != x.ndim:
            raise arguments.refusal("axes", axes, f"an order of the {x.ndim} axes of {x}")
        shape, scales = [x.shape[axis] for axis in self.axes], x.quantization
        if scales and scales.is_per_channel:
            if self.axes[scales.axis] != scales.axis % x.ndim:
                scales = QuantizationInfo(scales.scale, scales.offset, self.axes.index(scales.axis % x.ndim))
            result = TensorInfo(shape, x.dtype, scales)
        else:
            result = result_like(x, shape, quantization)
        if quantization not in (None, result.quantization):
            raise Error(f"the result must keep the per-channel quantization {scales}, got {quantization}")
        self.inputs, self.outputs = (x,), (result,)

    def moves(self, *views: View) -> Moves:
        yield views[0].permuted(self.axes), views[1]


class Copy(Permute):
    in_place = True

    def __init__(self, x: TensorInfo, *, quantization: QuantizationInfo | None = None) -> None:
        super().__init__(x, axes=range(x.ndim), quantization=quantization)


class SwapLastAxes(Permute):
    def __init__(self, x: TensorInfo, *, quantization: QuantizationInfo | None = None) -> None:
        if x.ndim < 2:
            raise Error(f"x must have at least two axes, got {x}")
        super().__init__(x, axes=(*range(x.ndim - 2), -1, -2), quantization=quantization)


class Reshape(Movement):
    """One extent of `shape` may be -1."""

    def __init__(self, x: TensorInfo, *, shape: Integers, quantization: QuantizationInfo | None = None) -> None:
        extents = list(integer_list("shape", shape, -1))
        known = math.prod(extent for extent in extents if extent >= 0)
        if extents.count(-1) == 1 and known:
            extents[extents.index(-1)] = x.size // known
        if -1 in extents or math.prod(extents) != x.size:
            raise arguments.refusal("shape", shape, f"a shape for the {x.size} elements of {x}")
        self.inputs, self.outputs = (x,), (result_like(x, extents, quantization),)

    def accepts(self, index: int, strides: Strides) -> bool:
        return index == 0

    def moves(self, *views: View) -> Moves:
        x, out = views
        yield x, out._replace(shape=x.shape, strides=x.info.strides)


class Flatten(Reshape):
    """The axes from `start_axis` on become one."""

    def __init__(self, x: TensorInfo, *, start_axis: int, quantization: QuantizationInfo | None = None) -> None:
        start = arguments.axis("start_axis", start_axis, max(x.ndim, 1))
        super().__init__(x, shape=(*x.shape[:start], math.prod(x.shape[start:])), quantization=quantization)


class Reverse(Movement):
    def __init__(
        self, x: TensorInfo, *, axis: Integers | None = None, quantization: QuantizationInfo | None = None
    ) -> None:
        self.axes = distinct_axes("axis", range(x.ndim) if axis is None else axis, x.ndim)
        self.inputs, self.outputs = (x,), (result_like(x, x.shape, quantization),)

    def moves(self, *views: View) -> Moves:
        x, out = views
        for axis in self.axes:
            x = x.part(axis, x.shape[axis] - 1, x.shape[axis], -1)
        yield x, out


class Tile(Movement):
    """As `np.tile`."""

    def __init__(self, x: TensorInfo, *, reps: Integers, quantization: QuantizationInfo | None = None) -> None:
        counts = integer_list("reps", reps)
        self.repeats = (1,) * (x.ndim - len(counts)) + counts
        self._axes = [None] * (len(counts) - x.ndim) + list(range(x.ndim))
        extents = (1,) * (len(counts) - x.ndim) + x.shape
        shape = [extent * count for extent, count in zip(extents, self.repeats, strict=True)]
        self.inputs, self.outputs = (x,), (result_like(x, shape, quantization),)

    def moves(self, *views: View) -> Moves:
        x, out = views[0].permuted(self._axes), views[1]
        for axis, count in reversed(list(enumerate(self.repeats))):
            x, out = x.repeated(axis, count), out.split(axis, count, x.shape[axis])
        yield x, out


class Selection(NamedTuple):
    start: int
    length: int
    step: int


def selection(extent: int, start: int | None, stop: int | None, step: int | None = None) -> Selection:
    """The indices of `range(extent)[start:stop:step]`. Only the step's sign is guarded."""
    step = 1 if step is None else step
    is_forward = step > 0
    lowest, highest = (0, extent) if is_forward else (-1, extent - 1)

    def clamped(bound: int | None, default: int) -> int:
        return default if bound is None else minimum(maximum(bound + extent * less(bound, 0), lowest), highest)

    if is_forward:
        first = clamped(start, lowest)
        return Selection(first, maximum((clamped(stop, highest) - first - 1) // step + 1, 0), step)
    first = clamped(start, highest)
    return Selection(first, maximum((clamped(stop, lowest) - first + 1) // step + 1, 0), step)


class StridedSlice(Movement):
    """`x[start:end:step]` along the leading axes, by Python's rules. The axes in `drop` take only their start."""

    def __init__(
        self,
        x: TensorInfo,
        *,
        starts: Bounds,
        ends: Bounds,
        steps: Bounds = None,
        drop: Integers = (),
        quantization: QuantizationInfo | None = None,
    ) -> None:
        bounds = [_per_axis(name, value, x) for name, value in (("starts", starts), ("ends", ends), ("steps", steps))]
        if 0 in bounds[2]:
            raise arguments.refusal("steps", steps, "integers other than 0")
        self.ranges = list(map(selection, x.shape, *bounds))
        self.dropped = distinct_axes("drop", drop, x.ndim)
        for axis in self.dropped:
            extent = x.shape[axis]
            start = 0 if bounds[0][axis] is None else bounds[0][axis]
            start = arguments.integer(f"the start of axis {axis}", start, -extent, extent - 1)
            self.ranges[axis] = Selection(start % extent, 1, 1)
        shape = [each.length for axis, each in enumerate(self.ranges) if axis not in self.dropped]
        self.inputs, self.outputs = (x,), (result_like(x, shape, quantization),)

    def moves(self, *views: View) -> Moves:
        x, out = views
        for axis, each in enumerate(self.ranges):
            x = x.part(axis, *each)
        yield x.permuted(axis for axis in range(len(x.shape)) if axis not in self.dropped), out


def _per_axis(name: str, value: Any, x: TensorInfo) -> list[int | None]:
    items = () if value is None else value if arguments.is_sequence(value) else (value,)
    if len(items[: x.ndim + 1]) > x.ndim:
        raise arguments.refusal(name, value, f"at most {x.ndim} integers for {x}")
    return [
        None if item is None else arguments.integer(name, item, -LARGEST_EXTENT - 1, LARGEST_EXTENT)
        for item in itertools.chain(items, [None] * (x.ndim - len(items)))
    ]
