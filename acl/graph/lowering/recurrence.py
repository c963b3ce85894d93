"""A cell that was planned once, repeated along a sequence."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from acl.graph.lowering.emitter import Emitter, Step
from acl.graph.lowering.memory import Arenas
from acl.graph.lowering.views import View
from acl.graph.symbols import Symbol
from acl.runtime.kernels import Program, Slot


def _moments(steps: int, backwards: bool) -> list[tuple[int, int, int]]:
    """In running order, each step's place in the sequences, and those of its old and new states in the history."""
    return (
        [(at, at + 1, at) for at in reversed(range(steps))] if backwards else [(at, at, at + 1) for at in range(steps)]
    )


def _in_python(body: Any, sequences: int, backwards: bool, history: np.ndarray, *operands: np.ndarray) -> None:
    arenas = Arenas()
    for at, old, new in _moments(history.shape[1] - 1, backwards):
        inputs = [*(each[at] for each in operands[:sequences]), *history[:, old], *operands[sequences:]]
        history[:, new] = body.run(inputs, arenas)


def _scan(emitter: Emitter, symbol: Symbol) -> View:
    body, count, backwards = (symbol.options[name] for name in ("body", "sequences", "backwards"))
    states, steps = symbol.shape[0], symbol.shape[1] - 1
    views = [emitter.view(source) for source in symbol.inputs]
    history, start = View.new(symbol.shape, symbol.dtype), steps if backwards else 0
    for index, initial in enumerate(views[count : count + states]):
        emitter.copy(initial, history.slice(0, range(index, index + 1)).slice(1, range(start, start + 1)), symbol)
    operands = [emitter.contiguous(view, symbol) for view in views[:count] + views[count + states :]]
    if body.program is None:
        emitter.steps.append(Step(partial(_in_python, body, count, backwards), [history, *operands], symbol))
        return history

    def states_at(moment: int) -> list[Slot]:
        return [Slot(1, index * history.strides[0] + moment * history.strides[1]) for index in range(states)]

    arena, repeats = View.new((body.arena_size,), np.dtype(np.uint8)), []
    fixed = [Slot(2 + index) for index in range(count, len(operands))]
    for at, old, new in _moments(steps, backwards):
        items = [Slot(2 + index, at * view.strides[0]) for index, view in enumerate(operands[:count])]
        repeats.append((body.program, [Slot(0), *items, *states_at(old), *fixed, *states_at(new)]))
    emitter.steps.append(Step(Program(repeats), [arena, history, *operands], symbol))
    return history


RULES = {"scan": _scan}
