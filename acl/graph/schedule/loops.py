"""A body that is scheduled once, and repeated."""

from __future__ import annotations

from collections.abc import Sequence

from acl._kernels.scheduler.symbols import in_order
from acl.graph.ir.loops import Repeat
from acl.graph.ir.shapes import agree, all_agree, hints
from acl.graph.ir.symbols import UINT8, Symbol
from acl.graph.schedule.emitter import Emitter, Rule
from acl.graph.schedule.steps import InNumpy, Launch, Loop, Step
from acl.graph.schedule.views import Buffer, View


class _Slots:
    """The outer tensors that a body sees, after its arena."""

    def __init__(self) -> None:
        self.operands: list[View] = []
        self.strides: list[int] = []

    def add(self, outer: View, moves: bool = False) -> View:
        """The body's view of a tensor: of all of it, or if it `moves` of the item for each step."""
        self.operands.append(outer)
        self.strides.append(outer.strides[0] if moves else 0)
        return View(Buffer(0, len(self.operands)), 0, outer.shape[moves:], outer.strides[moves:], outer.dtype)


def _forwards(emitter: Emitter, loop: Repeat, symbol: Symbol, first_axis: int) -> View:
    """A slot is reached from its start, so within one step no stride may be negative."""
    view = emitter.view(symbol)
    return emitter.contiguous(view, loop) if min(hints(view.strides[first_axis:]), default=0) < 0 else view


def _repeat(emitter: Emitter, loop: Repeat) -> View:
    results, count, slots = loop.body.results, len(loop.states), _Slots()
    states = [emitter.copy(emitter.view(x), View.new(x.shape, x.dtype), loop) for x in loop.states]
    given = [slots.add(_forwards(emitter, loop, x, 1), moves=True) for x in loop.sequences]
    given += (olds := list(map(slots.add, states)))
    given += [slots.add(_forwards(emitter, loop, x, 0)) for x in loop.invariants]

    order = in_order(results)
    body = Emitter(emitter.rules, order, results)
    body.views.update(zip(loop.body.inputs, given, strict=True))
    body.lower(order)

    def for_each_step(shape: tuple[int, ...], like: View | Symbol) -> tuple[View, View]:
        stacked = View.new((loop.count, *shape), like.dtype)
        return stacked, slots.add(stacked, moves=True)

    collected = []
    for row in results[count:]:
        stacked, place = for_each_step(row.shape, row)
        body.deliver(row, place.buffer.slot)
        collected.append(stacked)
    for check in body.checks:  # The indices of all steps are checked together, after the run.
        stacked, place = for_each_step(check.indices.shape, check.indices)
        body.copy(check.indices, place, loop)
        emitter.checks.append(check._replace(indices=stacked))
    body.checks = []
    _update_states(body, loop, olds, [body.view(new) for new in results[:count]])

    schedule = body.finish()
    arena = View.new((schedule.arena_bytes,), UINT8)
    emitter.steps.append(Loop(loop.layer, schedule, loop.count, [arena, *slots.operands], [0, *slots.strides]))
    emitter.results[loop] = [*states, *collected]
    return arena


def _update_states(body: Emitter, loop: Repeat, olds: list[View], news: list[View]) -> None:
    """A new state that is a view of an old one is set aside before any is overwritten."""
    buffers = {old.buffer for old in olds}
    sources = [
        body.copy(new, View.new(new.shape, new.dtype), loop) if new.buffer in buffers and new.key != old.key else new
        for old, new in zip(olds, news, strict=True)
    ]
    for old, source in zip(olds, sources, strict=True):
        if _may_overwrite(body.steps, source, old):
            source.buffer.slot, source.buffer.may_replace = old.buffer.slot, [old.buffer]
        else:
            body.copy(source, old, loop)


def _may_overwrite(steps: Sequence[Step], new: View, old: View) -> bool:
    """Whether a state's next value can be computed where it lies, since nothing reads it afterwards."""
    if not (new.buffer.is_in_arena and new.is_whole and new.is_contiguous):
        return False
    uses = [{view.buffer for view in step.views()} for step in steps]
    first = next((index for index, buffers in enumerate(uses) if new.buffer in buffers), None)
    if first is None or any(old.buffer in buffers for buffers in uses[first + 1 :]):
        return False
    step = steps[first]
    if old.buffer not in uses[first] or isinstance(step, InNumpy):  # NumPy has read all before the result is assigned.
        return True
    is_in_place = isinstance(step, Launch) and getattr(step.operator, "in_place", False)
    return is_in_place and all(_covers(view, old) for view in step.views() if view.buffer in (old.buffer, new.buffer))


def _covers(view: View, state: View) -> bool:
    return agree(view.offset, 0) and all_agree(view.shape, state.shape) and view.is_contiguous


RULES: dict[type[Symbol], Rule] = {Repeat: _repeat}
