"""A planned trace: native programs over an arena, with Python between them only around NumPy steps."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from acl.graph.lowering import memory
from acl.graph.lowering.emitter import Emitter, Step
from acl.graph.lowering.rules import lower
from acl.graph.lowering.views import View
from acl.graph.network.tracing import TooLarge, blaming
from acl.graph.symbols import Symbol, schedule
from acl.runtime.kernels import Program, Slot

# Layers that a pass has recognised go by the name that ONNX has for the whole.
_RECOGNISED = {
    "attention": "Attention",
    "gelu": "Gelu",
    "gelu_tanh": "Gelu",
    "hard_swish": "HardSwish",
    "silu": "Swish",
}


class LayerProfile(NamedTuple):
    """One step of a run. A layer may have several, and layers that were fused into it have none."""

    name: str
    operator: str
    kernel: str
    seconds: float
    through_numpy: bool


class _Row(NamedTuple):
    run: Callable[[list[np.ndarray]], None]
    title: LayerProfile


def _operand(view: View | None) -> Slot | np.ndarray | None:
    if view is None:
        return None
    buffer = view.buffer
    return Slot(buffer.slot, buffer.offset + view.offset) if buffer.array is None else buffer.array[view.offset :]


def _title(symbol: Symbol, kernel: str) -> LayerProfile:
    name, operator = (symbol.node.name, symbol.node.op) if symbol.node else ("", "Identity")
    if symbol.op == "layer_norm":
        operator = "LayerNormalization" if symbol.options["centred"] else "RMSNormalization"
    return LayerProfile(name, _RECOGNISED.get(symbol.op, operator), kernel, 0.0, kernel == "numpy")


def _in_python(step: Step) -> Callable[[list[np.ndarray]], None]:
    function, views, node = step.work, step.views, step.symbol.node

    def call(slots: list[np.ndarray]) -> None:
        with blaming(node), np.errstate(all="ignore"):
            function(*[view.array(slots) for view in views if view])

    return call


class Executable:
    def __init__(self, inputs: Sequence[Symbol], outputs: Sequence[Symbol]) -> None:
        order = schedule(outputs)
        emitter = Emitter(inputs, order)
        for symbol in order:
            if symbol.op != "input":
                with blaming(symbol.node):
                    emitter.views[symbol] = lower(emitter, symbol)
        for slot, symbol in enumerate(outputs, 1 + len(inputs)):
            emitter.deliver(symbol, slot)
        self._outputs = [(symbol.shape, symbol.dtype) for symbol in outputs]
        buffers = [[view.buffer for view in step.views if view] for step in emitter.steps + emitter.checks]
        self.arena_size, self.own_bytes = memory.place(buffers), emitter.own_bytes
        self._checks = list(map(_in_python, emitter.checks))
        self._stages: list[Callable[[list[np.ndarray]], None]] = []
        self._rows: list[_Row] = []
        self.program: Program | None = None  # All of it, over the arena, inputs and outputs, if it needs no Python.
        for native, steps in itertools.groupby(emitter.steps, lambda step: isinstance(step.work, Program)):
            (self._add_program if native else self._add_python)(list(steps))
        if len(self._stages) > 1:
            self.program = None

    def _add_program(self, steps: list[Step]) -> None:
        program = self.program = Program([(step.work, [_operand(view) for view in step.views]) for step in steps])
        self._stages.append(program.run)
        first = 0
        for step in steps:
            names = [plan.name for plan, _ in step.work.steps]
            repeats = step.symbol.op == "scan" and len(names) > 1
            for name, count in [("recurrence", len(names))] if repeats else zip(names, itertools.repeat(1)):
                self._rows.append(
                    _Row(partial(program.run, first=first, stop=first + count), _title(step.symbol, name))
                )
                first += count

    def _add_python(self, steps: list[Step]) -> None:
        for step in steps:
            self._stages.append(_in_python(step))
            self._rows.append(_Row(self._stages[-1], _title(step.symbol, "numpy")))

    def run(
        self, inputs: Sequence[np.ndarray], arenas: memory.Arenas, profile: list[LayerProfile] | None = None
    ) -> list[np.ndarray]:
        try:
            outputs = [np.empty(shape, dtype) for shape, dtype in self._outputs]
            arena = arenas.take(self.arena_size)
        except (MemoryError, ValueError, OverflowError) as cause:  # The last two are for sizes past the address space.
            raise TooLarge(f"run: can't allocate the model's tensors: {cause}") from cause
        slots = [arena, *(x if x.flags.c_contiguous and x.flags.aligned else x.copy() for x in inputs), *outputs]
        if profile is None:
            for stage in self._stages:
                stage(slots)
        else:
            for row in self._rows:
                start = time.perf_counter()
                row.run(slots)
                profile.append(row.title._replace(seconds=time.perf_counter() - start))
        for check in self._checks:
            check(slots)
        arenas.give_back(arena)
        return outputs
