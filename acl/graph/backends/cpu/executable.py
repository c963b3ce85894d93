"""A schedule that is bound to sizes. It is a nest of records, so that a template can fill one in."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from acl._kernels.scheduler.relay import empty_arrays
from acl.core.errors import Error
from acl.core.records import NamedTuple
from acl.graph.backends.profiling import LayerProfile, row
from acl.graph.ir.errors import MALFORMED, TooLarge, blamed
from acl.graph.ir.shapes import Shape
from acl.graph.ir.symbols import Layer
from acl.runtime.kernels import Program, aligned_empty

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

    def within(self, slots: Slots) -> np.ndarray:
        array, slot, offset, shape, strides, dtype = self
        if 0 in shape:
            return np.empty(shape, dtype)
        return np.ndarray(shape, dtype, slots[slot] if array is None else array, offset, strides)

    def bytes_from(self, slots: Slots, offset: int) -> np.ndarray:
        memory = slots[self.slot] if self.array is None else self.array
        return memory.reshape(-1).view(np.uint8)[self.offset + offset :]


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
        arrays = [place.within(slots) for place in self.inputs]
        try:
            with np.errstate(all="ignore"):
                np.copyto(self.output.within(slots), self.function(*arrays, **self.options), "unsafe")
        except (*MALFORMED, MemoryError) as cause:
            raise blamed(self.layer, cause) from cause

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
        for turn in range(self.turns):
            pairs = zip(self.operands, self.strides, strict=True)
            inner = [place.bytes_from(slots, turn * stride) for place, stride in pairs]
            for stage in self.stages:
                stage.run(inner)

    def profile(self, slots: Slots, rows: list[LayerProfile]) -> None:
        _time(self, slots, rows)


Stage = Native | InNumpy | LoopInPython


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
        indices = self.indices.within(slots)
        found = indices.ravel().tolist() if indices.size <= _FEW_INDICES else (indices.min(), indices.max())
        if found and (min(found) < self.lowest or max(found) > self.highest):
            index = min(found) if min(found) < self.lowest else max(found)
            raise blamed(self.layer, Error(f"indices must be from {self.lowest} to {self.highest}, got {index}"))


class Arenas:
    """A model's arenas: one for each run that is under way at the same time, shared by all its programs."""

    def __init__(self) -> None:
        self.idle: list[np.ndarray] = []

    def take(self, size: int) -> np.ndarray:
        try:
            arena = self.idle.pop()
        except IndexError:
            return aligned_empty(size)
        if len(arena) >= size:
            return arena
        del arena
        return aligned_empty(size + size // 4)  # Sizes that have grown once tend to go on growing.


class Executable(NamedTuple):
    stages: Sequence[Stage]
    checks: Sequence[Check]
    arena_bytes: int
    outputs: Sequence[tuple[Shape, np.dtype]]

    def slots(self, inputs: Slots, arenas: Arenas) -> list[np.ndarray]:
        """An arena, the inputs, and new outputs."""
        try:
            outputs = empty_arrays(self.outputs)
            return [arenas.take(self.arena_bytes), *inputs, *outputs]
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
