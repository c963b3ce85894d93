"""From a schedule to an executable. Whatever depends on sizes that vary is a `late` call, and is redone only then."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.sizes import identity, is_traced, late
from acl.graph.backends.cpu import executable
from acl.graph.backends.cpu.constants import Constants
from acl.graph.backends.cpu.executable import Check, Executable, Native, Place, Stage
from acl.graph.backends.cpu.planning import NOT_PACKED, Form, Planner, Planners
from acl.graph.ir.errors import MALFORMED, blamed
from acl.graph.ir.primitives import Table
from acl.graph.ir.shapes import varies
from acl.graph.ir.symbols import Layer, Sizes, Symbol
from acl.graph.schedule.steps import InNumpy, Launch, Loop, Schedule, Step
from acl.graph.schedule.views import Buffer, View
from acl.runtime.kernels import Program, Repeat, Slot

_UNUSED = np.empty(0, np.uint8)  # In the place of a companion of the weights that was packed with them.

_NativeStep = tuple[Any, list[Any], tuple[Layer | None, bool]]


def build(schedule: Schedule, constants: Constants, planners: Planners) -> Executable:
    builder = _Builder(constants, planners)
    builder.fold_constants(schedule.steps)
    stages = builder.stages(schedule.steps)
    checks = [Check(layer, builder.place(indices), *limits) for layer, indices, *limits in schedule.checks]
    outputs = [(result.shape, result.dtype) for result in schedule.results if isinstance(result, View)]
    return Executable(stages, checks, schedule.arena_bytes, outputs)


class _Builder:
    def __init__(self, constants: Constants, planners: Planners) -> None:
        self._constants, self._planners = constants, planners
        self._plans: dict[Hashable, tuple[Planner, Program, int]] = {}  # Layers that are alike share one.
        self._arrays: dict[Buffer, np.ndarray] = {}

    def fold_constants(self, steps: Sequence[Step]) -> None:
        """Before any packing, which frees the weights that a constant may be worked out from."""
        for step in steps:
            try:
                for view in step.views():
                    if view.buffer.known and view.buffer.known.inputs:
                        self._array(view.buffer)
            except (Error, MemoryError) as cause:
                raise blamed(step.layer, cause) from cause

    def stages(self, steps: Sequence[Step]) -> list[Stage]:
        stages: list[Stage] = []
        for is_native, group in itertools.groupby(map(self._step, steps), lambda step: type(step) is tuple):
            if is_native:
                native = list(group)
                stages.append(Native(Program([step[:2] for step in native]), [step[2] for step in native]))
            else:
                stages += group
        return stages

    def place(self, view: View) -> Place:
        buffer = view.buffer
        array = self._array(buffer) if buffer.known else None
        return Place(array, buffer.slot, buffer.offset + view.offset, view.shape, view.strides, view.dtype)

    def _step(self, step: Step) -> Any:
        try:
            if isinstance(step, InNumpy):
                inputs, output = list(map(self.place, step.inputs)), self.place(step.output)
                return executable.InNumpy(step.layer, step.function, step.options, inputs, output)
            return self._launch(step) if isinstance(step, Launch) else self._loop(step)
        except (Error, MemoryError) as cause:
            raise blamed(step.layer, cause) from cause

    def _loop(self, loop: Loop) -> _NativeStep | Stage:
        stages = self.stages(loop.body.steps)
        if not all(isinstance(stage, Native) for stage in stages):
            operands = list(map(self.place, loop.operands))
            return executable.LoopInPython(loop.layer, stages, loop.turns, operands, loop.strides)
        program = stages[0].program if stages and isinstance(stages[0], Native) else Program([])
        return Repeat(program, loop.turns, loop.strides), list(map(self._operand, loop.operands)), (loop.layer, True)

    def _launch(self, step: Launch) -> _NativeStep:
        planner, program, packer = self._plan(step)
        operands = [self._operand(x) if isinstance(x, View) else None for x in (*step.inputs, *step.outputs)]
        if constants := {index: x for index, x in enumerate(step.inputs) if isinstance(x, Symbol)}:
            arrays = late(_constant_operands, self._constants, planner, packer, constants, {})
            for index, array in zip(constants, arrays, strict=True):
                operands[index] = array
        return program, operands, (step.layer, False)

    def _plan(self, step: Launch) -> tuple[Planner, Program, int]:
        operands = [*step.inputs, *step.outputs]
        pairs = itertools.zip_longest(operands, step.scalings[: len(step.inputs)])
        forms = tuple([None if x is None else Form(x.dtype, scaling) for x, scaling in pairs])
        layouts = [None if x is None else (x.shape, x.strides if isinstance(x, View) else None) for x in operands]
        key = (step.operator, identity((step.options, layouts)), forms)
        if (found := self._plans.get(key)) is None:
            if is_traced((step.options, layouts)):
                found = self._plans[key] = self._bind(step, forms, layouts)
            else:
                planner = Planner(step.operator, step.options, (), forms, layouts, len(step.inputs))
                found = self._plans[key] = planner, *planner.plan()
        return found

    def _bind(self, step: Launch, forms: Any, layouts: Sequence[Any]) -> tuple[Planner, Program, int]:
        """By the templates of all steps that differ only in what varies."""
        from acl.runtime.binding import Binder

        varying = {name: value for name, value in step.options.items() if is_traced(value)}
        fixed = {name: value for name, value in step.options.items() if name not in varying}
        patterns = tuple(map(_pattern, layouts))
        kind = (step.operator, identity(fixed), *varying, forms, patterns)
        if (binder := self._planners.get(kind)) is None:
            planner = Planner(step.operator, fixed, tuple(varying), forms, patterns, len(step.inputs))
            binder = self._planners[kind] = Binder(planner.plan)
        open_sizes = [size for layout in layouts if layout for part in layout for size in part or () if varies(size)]
        program, packer = binder.bind(*open_sizes, *varying.values())
        return binder.build.__self__, program, packer

    def _operand(self, view: View) -> Slot | np.ndarray:
        buffer = view.buffer
        if buffer.known is None:
            return Slot(buffer.slot, buffer.offset + view.offset)
        return late(_from_offset, self._array(buffer), view.offset)

    def _array(self, buffer: Buffer) -> np.ndarray:
        if buffer not in self._arrays:
            known = buffer.known
            assert known is not None
            if isinstance(known, Sizes):
                self._arrays[buffer] = late(_table, _numbers, {"numbers": known.numbers}, known.dtype)
            elif isinstance(known, Table):
                self._arrays[buffer] = late(_table, known.function, known.options, known.dtype)
            else:
                self._arrays[buffer] = self._constants.dense(known)
        return self._arrays[buffer]


def _pattern(layout: Any) -> object:
    """A layout with None for whatever varies."""
    return layout and tuple(part and tuple([None if varies(size) else size for size in part]) for part in layout)


def _constant_operands(
    constants: Constants, planner: Planner, packer: int, symbols: dict[int, Symbol], kept: dict[int, object]
) -> tuple[np.ndarray, ...]:
    """An array for each of an operator's constant inputs.

    The template has `kept`, so that sizes which go back and forth between two packers don't pack anew.
    """
    packed: dict[int, np.ndarray] = {}
    if packer != NOT_PACKED:
        operator = planner.packers[packer]
        kept[packer] = arrays = constants.packed(operator.packing, [symbols.get(index) for index in operator.weights])
        packed = dict.fromkeys(operator.weights, _UNUSED) | dict(zip(operator.weights, arrays, strict=False))
        assert symbols.keys() >= set(operator.weights[: len(arrays)])
    return tuple(packed[index] if index in packed else constants.dense(x) for index, x in symbols.items())


def _from_offset(array: np.ndarray, offset: int) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)[offset:] if offset else array


def _numbers(numbers: Sequence[float]) -> np.ndarray:
    return np.array(numbers)


def _table(function: Any, options: dict[str, Any], dtype: np.dtype) -> np.ndarray:
    try:
        return np.ascontiguousarray(function(**options), dtype)
    except MALFORMED as cause:
        raise Error(cause) from cause
