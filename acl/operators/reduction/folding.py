"""Plans the passes of the reduction driver, `_kernels/reduction/reduction.pyx`."""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from acl.core.records import NamedTuple
from acl.core.sizes import ceil_div, less, maximum, minimum
from acl.core.types import DTypeLike
from acl.operators.reduction.stream import (
    TILE_BYTES,
    WIDEST_BYTES,
    Route,
    StreamView,
    flipped_bits,
    lines_of,
    power_of_two_within,
    transposed_slabs,
)
from acl.operators.steps import Regions, Step
from acl.runtime import cpu
from acl.runtime.kernels import MicroKernel, Slot, lane_of

_BLOCK_ROWS = 256  # Of a sum across rows: few enough to stay accurate.
_MOST_TERMS = 16384  # Twice as many 16-bit terms, or squares of 8-bit ones, fit int32.
_STRIP_BYTES = TILE_BYTES // 4
_SEARCHED_VECTORS, _LINES_SEARCHED = 1024, 256  # At once, for extremes that need no tile. Bytes number the groups.
_MOST_RESULTS = TILE_BYTES // 8
_TILE_WITH_SLACK = 2 * TILE_BYTES + 4 * WIDEST_BYTES
_SQUARED_ON_LOAD = {("bool", "int32"), ("uint8", "int32"), ("float32", "float64")}


class Operation(enum.IntEnum):
    SUM = 0
    SUM_OF_SQUARES = 1
    PRODUCT = 2
    EXTREME = 3
    POSITION = 4


# The types that a sum widens as it loads them, with their accumulators'.
_WIDENED_ON_LOAD = {Operation.SUM: {*_SQUARED_ON_LOAD, ("int8", "int32")}, Operation.SUM_OF_SQUARES: _SQUARED_ON_LOAD}


class Operand(NamedTuple):
    """Something that a pass reads or writes, with its stream's offset and divisor."""

    slot: Slot | None
    view: StreamView
    offset: float = 0.0
    divisor: float = 1.0

    def stream(self, working: DTypeLike) -> dict[str, Any]:
        return self.view.stream(working, self.offset, self.divisor)

    def is_direct(self, working: DTypeLike) -> bool:
        """Whether a kernel reads it in place. Only an exact result may be planned differently for that."""
        return self.view.dtype == working and bool(self.stream(working)["is_direct"])


ABSENT = Operand(None, StreamView.dense("i8"))


class Pass(NamedTuple):
    layout: _Layout
    parameters: dict[str, Any]
    slots: list[Slot | None]


def steps_of(kernel: MicroKernel, *folds: Sequence[Pass]) -> list[Step]:
    """One fold's passes as steps. Two folds with the same layouts share the steps of a kernel for pairs."""
    steps: list[Step] = []
    for passes in zip(*folds, strict=True):
        layout = passes[0].layout
        size = len(passes) * layout.outer * layout.length * layout.inner * layout.lane.itemsize
        plan = kernel.plan(
            passes[0].parameters if len(passes) == 1 else {"each": [each.parameters for each in passes]},
            window=(layout.outer, layout.blocks, ceil_div(layout.inner, layout.strip)),
            nanoseconds=size / (60 if layout.route is Route.ALONG else 30),
            scratch_bytes=4 * _TILE_WITH_SLACK,
        )
        steps.append((plan, [slot for each in passes for slot in each.slots]))
    return steps


class Fold(NamedTuple):
    """What to compute. A result is `(total - offset) / divisor`, in float64 unless that changes nothing."""

    operation: Operation
    is_minimum: bool = False
    in_float64: bool = False  # Accumulate so, whatever the source's type.
    is_ordered: bool = False  # Multiply or add in the same order on every tier.
    offset: float = 0.0
    divisor: float = 1.0

    def passes(
        self, source: Operand, axes: Sequence[int], memory: Regions, values: Operand, positions: Operand = ABSENT
    ) -> list[Pass]:
        """Reduce the longest run of neighbouring axes, in blocks, and go on with the partial results."""
        if self.operation is Operation.POSITION and len(_runs(source.view.shape, axes)[1]) > 1:
            source = source._replace(view=source.view.with_last(axes))
            axes = range(len(source.view.shape) - len(axes), len(source.view.shape))
        shape, reduced = _runs(source.view.shape, axes)
        fold, earlier = self, ABSENT
        passes: list[Pass] = []
        while True:
            axis = max(reduced, key=shape.__getitem__)
            layout = fold._layout(source, *lines_of(shape, axis, axis + 1))
            shape[axis] = layout.blocks
            if all(shape[each] <= 1 for each in reduced):
                return [*passes, fold._pass(layout, source, values, positions, earlier)]
            count = math.prod(shape)
            partial = Operand(memory.take(count * layout.lane.itemsize), StreamView.dense(layout.lane))
            found = Operand(memory.take(count * 8), StreamView.dense("i8")) if positions.slot else ABSENT
            passes.append(fold._replace(offset=0.0, divisor=1.0)._pass(layout, source, partial, found, earlier))
            source, earlier, fold = partial, found, fold._continued(layout.lane)

    def _continued(self, lane: np.dtype[Any]) -> Fold:
        if self.operation in (Operation.SUM, Operation.SUM_OF_SQUARES):
            return self._replace(operation=Operation.SUM, in_float64=lane.kind == "f")
        return self

    def _lane(self, dtype: np.dtype[Any], route: Route, length: int, inner: int) -> np.dtype[Any]:
        """The accumulators' type."""
        if self.in_float64 or dtype.kind == "f":
            return np.dtype("f8" if self.in_float64 or dtype.itemsize == 8 else "f4")
        if self.operation < Operation.EXTREME:
            most_bytes = {Operation.SUM: 2, Operation.SUM_OF_SQUARES: 1}.get(self.operation, 0)
            return np.dtype("i4" if dtype.itemsize <= most_bytes else "i8")
        if route is Route.ALONG:
            stays_narrow = length * dtype.itemsize >= WIDEST_BYTES
        else:
            has_byte_pixels = dtype.itemsize == inner == 1 and length <= 4
            stays_narrow = self.operation is Operation.EXTREME and (route is Route.ACROSS or has_byte_pixels)
        if dtype.itemsize < 4 and not stays_narrow:
            return np.dtype("i4")
        return np.dtype("u1") if dtype.kind == "b" else dtype

    def _layout(self, source: Operand, outer: int, length: int, inner: int) -> _Layout:
        if length <= 1:
            outer, inner = 1, outer * inner
        route, finds = Route.of(length, inner), self.operation is Operation.POSITION
        if (route is Route.PLANES and not finds) or (route is Route.ALONG and self.is_ordered):
            route = Route.ACROSS
        lane = self._lane(source.view.dtype, route, length, inner)
        row_bytes = inner * lane.itemsize
        layout = _Layout(route, lane, outer, length, inner, block=length, strip=inner)
        if route is Route.TRANSPOSED:
            return layout._replace(slabs=minimum(transposed_slabs(length * row_bytes), _MOST_RESULTS))
        if route is Route.ACROSS:
            most = 1 if finds else minimum(_STRIP_BYTES // 2 // row_bytes, length // 8)
            abreast = power_of_two_within(most, _STRIP_BYTES // 2)
            strip = minimum(inner, _STRIP_BYTES // lane.itemsize, _MOST_RESULTS)
            return layout._replace(block=minimum(_BLOCK_ROWS * abreast, _MOST_TERMS), strip=strip, abreast=abreast)
        block = TILE_BYTES // row_bytes
        if route is Route.ALONG and lane == "i4" and self.operation < Operation.PRODUCT and source.is_direct("u1"):
            block = _MOST_TERMS
        if route is Route.ALONG and self.operation >= Operation.EXTREME and source.is_direct(lane):
            block = _SEARCHED_VECTORS * cpu.load_family("reduction").VECTOR_BYTES // row_bytes
            return layout._replace(block=block, slabs=_LINES_SEARCHED)
        return layout._replace(block=block, slabs=maximum(1, block // length) if route is Route.ALONG else 1)

    def _pass(self, layout: _Layout, source: Operand, target: Operand, positions: Operand, earlier: Operand) -> Pass:
        lane = loaded = layout.lane
        widens = (source.view.dtype.name, lane.name) in _WIDENED_ON_LOAD.get(self.operation, ())
        if widens and layout.route is not Route.TRANSPOSED and (source.offset, source.divisor) == (0, 1):
            loaded = source.view.dtype
        is_scaled = (self.offset, self.divisor, target.offset, target.divisor) != (0, 1, 0, 1)
        finished = np.dtype("f8") if is_scaled else lane
        parameters = {
            **{name: value for name, value in layout._asdict().items() if name != "outer"},
            "blocks": layout.blocks,
            "lane": lane_of(lane),
            "source": source.stream(loaded),
            "finish": StreamView.dense(lane).stream(finished, self.offset, self.divisor),
            "values": target.stream(finished),
            "positions": positions.stream("i8"),
            "operation": self.operation,
            "identity": _bits(self._identity(lane), lane),
            "flip": flipped_bits(lane, self.is_minimum),
            "folds_in_place": less(layout.length, 8) if target.slot is not None and not is_scaled else 0,
            "tile_bytes": _TILE_WITH_SLACK,
        }
        return Pass(layout, parameters, [each.slot for each in (source, target, positions, earlier)])

    def _identity(self, lane: np.dtype[Any]) -> float:
        if self.operation < Operation.EXTREME:
            return int(self.operation is Operation.PRODUCT)
        low, high = (-math.inf, math.inf) if lane.kind == "f" else (np.iinfo(lane).min, np.iinfo(lane).max)
        return high if self.is_minimum else low


class _Layout(NamedTuple):
    route: Route
    lane: np.dtype[Any]
    outer: int
    length: int
    inner: int
    block: int
    strip: int
    slabs: int = 1
    abreast: int = 1

    @property
    def blocks(self) -> int:
        return maximum(1, self.length // self.block)


def _runs(shape: Sequence[int], axes: Sequence[int]) -> tuple[list[int], list[int]]:
    """The shape with neighbours merged where both are reduced or both kept, and the reduced axes in it."""
    if not math.prod(shape):
        return [0, math.prod(extent for axis, extent in enumerate(shape) if axis not in axes)], [0]
    kinds: Iterator[tuple[bool, int]] = ((axis in axes, extent) for axis, extent in enumerate(shape) if extent > 1)
    runs = [(kind, math.prod(n for _, n in run)) for kind, run in itertools.groupby(kinds, lambda each: each[0])]
    if not any(is_reduced for is_reduced, _ in runs):
        runs.insert(0, (True, 1))
    return [extent for _, extent in runs], [axis for axis, (is_reduced, _) in enumerate(runs) if is_reduced]


def _bits(value: float, lane: np.dtype[Any]) -> int:
    return int(np.array(value, lane).view(f"i{lane.itemsize}"))
