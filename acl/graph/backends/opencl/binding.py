"""From a schedule of fixed sizes to kernels, the CPU's stages for the other steps, and the transfers between them."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Hashable, Iterable, Sequence

from acl.cl._device import DeviceMemoryError
from acl.cl._kernels import elementwise
from acl.cl._kernels.memory import Layout
from acl.cl._plans import CompiledLaunch, plan
from acl.core.errors import Error
from acl.core.sizes import identity, round_up
from acl.core.tensor import TensorInfo
from acl.graph.backends import cpu
from acl.graph.backends.opencl.executable import Executable, Kernel, Place, Stage, Transfer
from acl.graph.backends.opencl.memory import Memory
from acl.graph.ir.symbols import Layer, Symbol
from acl.graph.schedule.copying import Copy
from acl.graph.schedule.steps import InNumpy, Launch, Schedule, Step
from acl.graph.schedule.views import ARENA, Buffer, View
from acl.operators.base import Operator
from acl.operators.elementwise import Elementwise

_ALIGNMENT = 64
_RESULTS = Layer("", "Output")


class _Side(enum.Enum):
    HOST = enum.auto()
    DEVICE = enum.auto()


def build(schedule: Schedule, memory: Memory, constants: cpu.Constants, planners: cpu.Planners) -> Executable:
    outputs = [result for result in schedule.results if isinstance(result, View)]
    compiler = _Compiler(memory, schedule)
    tracker = _Tracker({view.buffer.slot for view in outputs} | {ARENA})
    stages: list[Stage] = []
    on_host = [check.indices for check in schedule.checks]
    for step in schedule.steps:
        kernels = compiler.kernels(step) if isinstance(step, Launch) else None
        side = _Side.HOST if kernels is None else _Side.DEVICE
        stages += tracker.transfers(step.layer, step.views(), side)
        tracker.wrote(_written(step), side)
        if kernels is None:
            stages += cpu.build(Schedule([step], [], 0), constants, planners).stages
            on_host += step.views()
        else:
            stages += kernels
    stages += tracker.transfers(_RESULTS, [*outputs, *(check.indices for check in schedule.checks)], _Side.HOST)
    host_slots = {view.buffer.slot for view in on_host if view.buffer.known is None}
    rest = schedule._replace(steps=[], arena_bytes=schedule.arena_bytes if ARENA in host_slots else 0)
    return Executable(memory, stages, compiler.arena_bytes, cpu.build(rest, constants, planners), host_slots)


def _written(step: Step) -> Sequence[View]:
    """A loop may write any of its operands."""
    return step.outputs if isinstance(step, Launch) else [step.output] if isinstance(step, InNumpy) else step.operands


class _Tracker:
    """Which sides have each buffer's bytes. It moves a buffer whole, even to write it, as a view may leave gaps."""

    def __init__(self, unwritten_slots: set[int]) -> None:
        self._unwritten_slots = unwritten_slots
        self._sides: dict[Buffer, set[_Side]] = {}

    def transfers(self, layer: Layer | None, views: Iterable[View], side: _Side) -> list[Transfer]:
        transfers = []
        for buffer in [view.buffer for view in views if view.buffer.known is None]:
            sides = self._sides.setdefault(buffer, set() if buffer.slot in self._unwritten_slots else {_Side.HOST})
            if sides and side not in sides:
                sides.add(side)
                transfers.append(Transfer(layer, side is _Side.DEVICE, buffer.slot, buffer.offset, buffer.size))
        return transfers

    def wrote(self, views: Iterable[View], side: _Side) -> None:
        self._sides.update({view.buffer: {side} for view in views})


class _Compiler:
    def __init__(self, memory: Memory, schedule: Schedule) -> None:
        self._memory, self.arena_bytes = memory, schedule.arena_bytes
        self._spare_offset = round_up(schedule.arena_bytes, _ALIGNMENT)
        # Caches grow in place on the host, so the steps that touch them stay there.
        self._cache_slots = {1 + growth.source for growth in schedule.growths}
        self._operators: dict[Hashable, Operator] = {}  # Layers that are alike share one, and so their plan.

    def kernels(self, step: Launch) -> list[Kernel] | None:
        """None if the device can't do the step."""
        result = step.outputs[0]
        if result.buffer.may_replace and not issubclass(step.operator, Elementwise | Copy):
            return self._through_spare(step, result)
        inputs = [View.known(x) if isinstance(x, Symbol) else x for x in step.inputs]
        views = [view for view in (*inputs, *step.outputs) if view is not None]
        if any(view.buffer.slot in self._cache_slots or not _has_whole_elements(view) for view in views):
            return None
        try:
            launches = self._launches(self._operator(step), inputs, views)
        except DeviceMemoryError:
            raise
        except Error:  # If the step itself is at fault, the CPU will say so.
            return None
        places = list(map(self._place, views))
        return [Kernel(step.layer, launch, places) for launch in launches]

    def _through_spare(self, step: Launch, result: View) -> list[Kernel] | None:
        """Only an elementwise kernel may write over its input, so this one writes past the arena's end first."""
        spare = View.new(result.shape, result.dtype)
        spare.buffer.offset = self._spare_offset
        kernels = self.kernels(step._replace(outputs=[spare, *step.outputs[1:]]))
        if kernels is None or (copy := self.kernels(Launch(step.layer, Copy, {}, [spare], [result]))) is None:
            return None
        self.arena_bytes = max(self.arena_bytes, self._spare_offset + spare.buffer.size)
        return kernels + copy

    def _operator(self, step: Launch) -> Operator:
        pairs = itertools.zip_longest(step.inputs, step.scalings[: len(step.inputs)])
        infos = [None if x is None else TensorInfo(x.shape, x.dtype, scaling) for x, scaling in pairs]
        key = (step.operator, identity(step.options), *infos)
        if key not in self._operators:
            kind: type = elementwise.Copy if step.operator is Copy else step.operator
            self._operators[key] = kind(*infos, **step.options)
        return self._operators[key]

    def _launches(self, operator: Operator, inputs: Sequence[View | None], views: list[View]) -> list[CompiledLaunch]:
        """The tensors are numbered as in `views`."""
        numbers = iter(range(len(views)))
        sources = [None if view is None else next(numbers) for view in inputs]
        sources += [None] * (len(operator.inputs) - len(sources))
        step = elementwise.Step(operator, tuple(sources), tuple(numbers))
        return plan(self._memory.device, (step,), tuple(map(_layout, views)), frozenset(step.outputs)).launches

    def _place(self, view: View) -> Place:
        buffer = view.buffer
        constant = None if buffer.known is None else self._memory.constant(buffer.known)
        return Place(constant, buffer.slot, buffer.offset + view.offset)


def _has_whole_elements(view: View) -> bool:
    return not any(count % view.dtype.itemsize for count in (view.buffer.offset + view.offset, *view.strides))


def _layout(view: View) -> Layout:
    strides = tuple(stride // view.dtype.itemsize for stride in view.strides)
    return Layout.of_view(view.shape, view.dtype, strides, view.buffer.offset + view.offset, is_aligned=True)
