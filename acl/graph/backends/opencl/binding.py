"""From a schedule to an executable: kernels, the CPU's stages for the other steps, and the transfers between them."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.sizes import late, round_up, settle
from acl.graph.backends import cpu
from acl.graph.backends.opencl.executable import Executable
from acl.graph.backends.opencl.memory import Memory, Part, Uploaded
from acl.graph.backends.opencl.planning import Planned, planned_steps
from acl.graph.backends.opencl.stages import Instances, Kernels, Place, Stage, Transfer
from acl.graph.ir.errors import MALFORMED
from acl.graph.ir.primitives import Table
from acl.graph.ir.symbols import Layer, Sizes
from acl.graph.schedule.memory import ALIGNMENT, place
from acl.graph.schedule.steps import InNumpy, Launch, Schedule, Step
from acl.graph.schedule.views import ARENA, Buffer, View

_INPUTS, _RESULTS = Layer("", "Input"), Layer("", "Output")


class _Side(enum.Enum):
    HOST = enum.auto()
    DEVICE = enum.auto()


def build(schedule: Schedule, memory: Memory, constants: cpu.Constants, planners: cpu.Planners) -> Executable:
    steps = planned_steps(schedule, memory.device)
    outputs = [result for result in schedule.results if isinstance(result, View)]
    checked, output_slots = [check.indices for check in schedule.checks], {view.buffer.slot for view in outputs}
    arena = _Arena(memory, steps, checked, output_slots)
    tracker = _Tracker(arena, output_slots | {ARENA})
    stages: list[Stage] = []
    on_host = checked.copy()
    for index, step in enumerate(steps):
        side = _Side.DEVICE if isinstance(step, Planned) else _Side.HOST
        stages += tracker.transfers(step.layer, _views(step), side)
        tracker.wrote(_written(step), side)
        if isinstance(step, Planned):
            stages.append(Kernels(step.layer, step.kernels.launches, arena.places(index, step)))
        else:
            stages += cpu.build(Schedule([step], [], 0), constants, planners).stages
            on_host += step.views()
    results = [part for each in tracker.transfers(_RESULTS, [*checked, *outputs], _Side.HOST) for part in each.parts]
    host_slots = {view.buffer.slot for view in on_host if view.buffer.known is None}
    rest = schedule._replace(steps=[], arena_bytes=arena.intermediate_bytes if ARENA in host_slots else 0)
    upload = Transfer(_INPUTS, True, [arena.part(buffer) for buffer in arena.inputs])
    host = cpu.build(rest, constants, planners)
    return Executable(
        memory, upload, stages, Transfer(_RESULTS, False, results), arena.size, host, host_slots, Instances()
    )


def _views(step: Planned | Step) -> list[View]:
    return [view for view in step.views if view is not None] if isinstance(step, Planned) else list(step.views())


def _written(step: Planned | Step) -> Sequence[View]:
    """A loop may write any of its operands."""
    if isinstance(step, Planned):
        return step.written
    return step.outputs if isinstance(step, Launch) else [step.output] if isinstance(step, InNumpy) else step.operands


class _Arena:
    """The device's buffer. It has the intermediates, which lie as in the host's arena, then the outputs and inputs.

    Indices that the host checks are the last intermediates, so that one download takes them with the outputs.
    """

    def __init__(
        self, memory: Memory, steps: Sequence[Planned | Step], checked: Sequence[View], output_slots: set[int]
    ) -> None:
        self._memory = memory
        self._temporaries: dict[int, list[Buffer]] = {}
        self._known: dict[Buffer, Uploaded] = {}
        last = dict.fromkeys(view.buffer for view in checked if view.buffer.is_in_arena)
        used, slots = [], dict[int, Buffer]()
        for index, step in enumerate(steps):
            used.append([view.buffer for view in _views(step) if view.buffer not in last])
            if isinstance(step, Planned):
                slots |= {x.slot: x for x in used[-1] if x.slot != ARENA}
                self._temporaries[index] = [Buffer(size) for _, size, _ in step.kernels.temporaries]
                pairs = zip(self._temporaries[index], step.kernels.temporaries, strict=True)
                used[-1] += [buffer for buffer, (*_, is_constant) in pairs if not is_constant]
                for view in step.written:  # Another work-item may not have read it yet.
                    view.buffer.may_replace = ()
        # Steps that share a kernel need their buffers at the same time, so the schedule's own places won't do.
        self.size = place(used)
        for buffer in last:
            buffer.offset = self._take(buffer.size)
        self.intermediate_bytes = self.size
        self.inputs = [buffer for slot, buffer in sorted(slots.items()) if slot not in output_slots]
        outputs = [buffer for slot, buffer in sorted(slots.items()) if slot in output_slots]
        self._starts = {ARENA: 0} | {buffer.slot: self._take(buffer.size) for buffer in (*outputs, *self.inputs)}

    def _take(self, size: int) -> int:
        start, self.size = self.size, self.size + round_up(size, ALIGNMENT)
        return start

    def part(self, buffer: Buffer) -> Part:
        offset = self._offset(buffer)
        return Part(buffer.slot, offset, self._starts[buffer.slot] + offset, buffer.size)

    def places(self, index: int, step: Planned) -> list[Place | None]:
        places = [view and self._place(view) for view in step.views]
        for buffer, (number, size, is_constant) in zip(self._temporaries[index], step.kernels.temporaries, strict=True):
            place = Place(None, ARENA, 0, 0, size) if is_constant else Place(None, ARENA, 0, buffer.offset)
            places[settle(number) : settle(number) + 1] = [place]
        return places

    def _place(self, view: View) -> Place:
        buffer = view.buffer
        if buffer.known is None:
            return Place(None, buffer.slot, self._starts[buffer.slot], self._offset(buffer) + view.offset)
        if buffer not in self._known:
            self._known[buffer] = self._uploaded(buffer.known)
        return Place(self._known[buffer], ARENA, 0, view.offset)

    @staticmethod
    def _offset(buffer: Buffer) -> int:
        return buffer.offset if buffer.slot == ARENA else 0

    def _uploaded(self, known: Any) -> Uploaded:
        if isinstance(known, Sizes):
            return late(_table, self._memory, np.array, {"object": known.numbers}, known.dtype)
        if isinstance(known, Table):
            return late(_table, self._memory, known.function, known.options, known.dtype)
        return self._memory.constant(known)


def _table(memory: Memory, function: Any, options: dict[str, Any], dtype: np.dtype) -> Uploaded:
    try:
        array = np.asarray(function(**options)).astype(dtype)
    except MALFORMED as cause:
        raise Error(cause) from cause
    return Uploaded(memory.device.constant(array))


class _Tracker:
    """Which sides have each buffer's bytes. It moves a buffer whole, even to write it, as a view may leave gaps."""

    def __init__(self, arena: _Arena, unwritten_slots: set[int]) -> None:
        self._arena, self._unwritten_slots = arena, unwritten_slots
        self._sides: dict[Buffer, set[_Side]] = {}

    def transfers(self, layer: Layer | None, views: Iterable[View], side: _Side) -> list[Transfer]:
        """A run begins with the inputs on both sides."""
        transfers = []
        for buffer in [view.buffer for view in views if view.buffer.known is None]:
            sides = self._sides.setdefault(buffer, set() if buffer.slot in self._unwritten_slots else set(_Side))
            if sides and side not in sides:
                sides.add(side)
                transfers.append(Transfer(layer, side is _Side.DEVICE, [self._arena.part(buffer)]))
        return transfers

    def wrote(self, views: Iterable[View], side: _Side) -> None:
        self._sides.update({view.buffer: {side} for view in views})
