"""A schedule that is bound to sizes. It is a nest of records, so that a template can fill one in.

`_kernels/scheduler/relay.pyx` and `values.pyx` read the fields of some by their order.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from acl._kernels.scheduler.values import Arenas, bytes_from, view_of, views_of
from acl.core.errors import Error
from acl.core.records import NamedTuple
from acl.graph.backends.profiling import LayerProfile, row
from acl.graph.ir.errors import MALFORMED, TooLarge, blamed
from acl.graph.ir.shapes import Shape
from acl.graph.ir.symbols import Layer
from acl.runtime.kernels import Program

Slots = Sequence[np.ndarray]

_FEW_INDICES = 32  # Python finds their range sooner than NumPy does.


class Place(NamedTuple):
    """Where a tensor lies: in a constant `array`, or else in a slot."""

    array: np.ndarray | None
    slot: int
    offset: int
    shape: Shape
    strides: Shape
    dtype: np.dtype


class Native(NamedTuple):
    """`titles` has the layer of each of the program's steps, and whether that step is a loop."""

    program: Program
    titles: Sequence[tuple[Layer | None, bool]]

    def run(self, slots: Slots) -> None:
        self.program.run(slots)

    def profile(self, slots: Slots, rows: list[LayerProfile]) -> None:
        previous = None
        for index, kernel, seconds in self.program.timed(slots):
            layer, is_loop = self.titles[index]
            if is_loop and index == previous:
                seconds += rows.pop().seconds
            rows.append(row(layer, "recurrence" if is_loop else kernel, seconds))
            previous = index


class InNumpy(NamedTuple):
    layer: Layer | None
    function: Callable[..., Any]
    options: dict[str, Any]
    inputs: Sequence[Place]
    output: Place

    def run(self, slots: Slots) -> None:
        with np.errstate(all="ignore"):
            self.compute(slots)

    def compute(self, slots: Slots) -> None:
        """`run`, where NumPy's warnings are off already."""
        layer, function, options, inputs, output = self
        try:
            view_of(output, slots)[...] = function(*views_of(inputs, slots), **options)
        except (*MALFORMED, MemoryError) as cause:
            raise blamed(layer, cause) from cause

    def profile(self, slots: Slots, rows: list[LayerProfile]) -> None:
        _time(self, slots, rows)


class LoopInPython(NamedTuple):
    """For a body that has NumPy steps."""

    layer: Layer | None
    stages: Sequence[Stage]
    turns: int
    operands: Sequence[Place]
    strides: Sequence[int]

    def run(self, slots: Slots) -> None:
        with np.errstate(all="ignore"):
            self.compute(slots)

    def compute(self, slots: Slots) -> None:
        starts = [(slots[place.slot] if place.array is None else place.array, place.offset) for place in self.operands]
        inner, steps = [bytes_from(*start) for start in starts], list(map(_step_of, self.stages))
        moving = [(index, *starts[index], stride) for index, stride in enumerate(self.strides) if stride]
        for turn in range(self.turns):
            for index, memory, offset, stride in moving:
                inner[index] = bytes_from(memory, offset + turn * stride)
            for step in steps:
                step(inner)

    def profile(self, slots: Slots, rows: list[LayerProfile]) -> None:
        _time(self, slots, rows)


Stage = Native | InNumpy | LoopInPython


def _step_of(stage: Stage) -> Callable[[Slots], None]:
    return stage.program.run if isinstance(stage, Native) else stage.compute


def _time(stage: InNumpy | LoopInPython, slots: Slots, rows: list[LayerProfile]) -> None:
    start = time.perf_counter()
    stage.run(slots)
    rows.append(row(stage.layer, "numpy", time.perf_counter() - start))


class Check(NamedTuple):
    layer: Layer | None
    indices: Place
    lowest: int
    highest: int

    def run(self, slots: Slots) -> None:
        layer, place, lowest, highest = self
        indices = view_of(place, slots)
        found = indices.ravel().tolist() if indices.size <= _FEW_INDICES else (indices.min(), indices.max())
        for index in found:
            if not lowest <= index <= highest:
                raise blamed(layer, Error(f"indices must be from {lowest} to {highest}, got {index}"))


class Executable(NamedTuple):
    stages: Sequence[Stage]
    checks: Sequence[Check]
    arena_bytes: int
    outputs: Sequence[tuple[Shape, np.dtype]]

    @property
    def is_one_program(self) -> bool:
        return list(map(type, self.stages)) == [Native]

    def slots(self, inputs: Slots, arenas: Arenas) -> list[np.ndarray]:
        """An arena, the inputs, and new outputs."""
        try:
            return arenas.slots(self.arena_bytes, inputs, self.outputs)
        except (MemoryError, ValueError, OverflowError) as cause:  # The last two are for sizes past the address space.
            raise TooLarge(f"run: can't allocate the model's tensors: {cause}") from cause

    def run(self, inputs: Slots, arenas: Arenas, profile: list[LayerProfile] | None = None) -> list[np.ndarray]:
        """The inputs are contiguous and aligned."""
        slots = self.slots(inputs, arenas)
        try:
            for stage in self.stages:
                stage.run(slots) if profile is None else stage.profile(slots, profile)
        except TooLarge:
            raise
        except MemoryError as cause:
            raise TooLarge(f"run: {cause}") from cause
        for check in self.checks:
            check.run(slots)
        arenas.idle.append(slots[0])
        return slots[1 + len(inputs) :]
