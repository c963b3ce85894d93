"""Kernels for a schedule's steps. Their planners' guards never reach the model's trace."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from acl.cl._device import Device, DeviceMemoryError
from acl.cl._fusion import has_kernel
from acl.cl._kernels import elementwise
from acl.cl._kernels.memory import Layout
from acl.cl._kernels.sizes import divides
from acl.cl._outlines import Formula, Outline, Recipe, outlined
from acl.cl._plans import Dispatch, Planner, planner_for
from acl.core.errors import Error
from acl.core.records import NamedTuple
from acl.core.sizes import identity, late
from acl.graph.backends.opencl.joining import joined
from acl.graph.ir.shapes import is_one
from acl.graph.ir.symbols import Layer
from acl.graph.schedule.copying import Copy
from acl.graph.schedule.steps import Launch, Schedule, Step
from acl.graph.schedule.views import Buffer, View

_BATCH: Any = Formula.of_variable(0)


class _Kernels(NamedTuple):
    """`temporaries` has the number and bytes of each tensor that has no view, and whether it is a constant."""

    launches: list[Dispatch]
    temporaries: tuple[tuple[int, int, bool], ...]


class Planned(NamedTuple):
    """Steps that run on the device. `views` has their tensors by number, with None for one that stays in registers."""

    layer: Layer | None
    kernels: _Kernels
    views: Sequence[View | None]
    written: Sequence[View]


def planned_steps(schedule: Schedule, device: Device) -> list[Planned | Step]:
    """A step that the device can't do stays as it is."""
    planning, steps = _Planning(schedule, device), schedule.steps
    found: list[Planned | Step] = []
    done = 0
    while done < len(steps):
        step = steps[done]
        chain = joined(steps, done) if isinstance(step, Launch) and has_kernel(_kind(step)) else []
        while chain and not (planned := planning.of(chain, done + len(chain))):
            chain.pop()
        found.append(planned if chain and planned else step)
        done += max(len(chain), 1)
    return found


class _Planning:
    def __init__(self, schedule: Schedule, device: Device) -> None:
        self._device = device
        # Caches grow in place on the host, so the steps that touch them stay there.
        self._cache_slots = {1 + growth.source for growth in schedule.growths}
        self._last_steps = {x.buffer: index for index, step in enumerate(schedule.steps) for x in step.views()}
        self._last_steps |= {check.indices.buffer: len(schedule.steps) for check in schedule.checks}
        self._plans: dict[Hashable, _Kernels | None] = {}  # Layers that are alike share one.

    def of(self, chain: Sequence[Launch], following: int) -> Planned | None:
        """`following` is the first step after the chain."""
        views: list[View] = []
        results: dict[Hashable, int] = {}

        def number(view: View) -> int:
            views.append(view)
            return len(views) - 1

        recipes = []
        for step in chain:
            given = [x if isinstance(x, View) else None for x in step.inputs]
            inputs = tuple(x and (results[x.key] if x.key in results else number(x)) for x in given)
            scalings = [*step.scalings, *[None] * len(given)]
            forms = tuple(x and scaling for x, scaling in zip(given, scalings, strict=False))
            recipes.append(Recipe(_kind(step), step.options, forms, inputs, tuple(map(number, step.outputs))))
            results[step.outputs[0].key] = recipes[-1].outputs[0]
        if any(view.buffer.slot in self._cache_slots or not _has_whole_elements(view) for view in views):
            return None
        passing = {x.outputs[0] for x in recipes[:-1] if not self._lasts(views[x.outputs[0]].buffer, following)}
        wanted = frozenset(itertools.chain(*(recipe.outputs for recipe in recipes))) - passing
        # Should the steps not fuse after all, a passing tensor becomes a dense temporary.
        dense = [View.new(view.shape, view.dtype) if n in passing else view for n, view in enumerate(views)]
        layouts = tuple(map(self._layout, dense))
        kernels = self._plan(Outline(tuple(recipes), layouts, wanted))
        stored = [None if n in passing else view for n, view in enumerate(views)]
        return kernels and Planned(chain[0].layer, kernels, stored, [views[n] for n in sorted(wanted)])

    def _layout(self, view: View) -> Layout:
        """A buffer starts where any vector may. Its place is always an argument, so more layers share a program."""
        size, known = view.dtype.itemsize, view.buffer.known
        strides = tuple(stride // size for stride in view.strides)
        layout = Layout.of_view(view.shape, view.dtype, strides, view.offset, is_aligned=True)
        if view.shape and is_one(view.shape[0]) and not known and not self._device.target.is_gpu:
            # A schedule fixes a batch of 1. Only on a GPU are kernels of its own worth compiling.
            layout = layout._replace(
                shape=(_BATCH, *view.shape[1:]), strides=(view.buffer.size // size, *layout.strides[1:])
            )
        return layout._replace(has_offset=True, is_constant=bool(known and known.is_static))

    def _lasts(self, buffer: Buffer, following: int) -> bool:
        return not buffer.is_in_arena or self._last_steps[buffer] >= following

    def _plan(self, traced: Outline) -> _Kernels | None:
        outline, variables = outlined(traced, [1])
        planner = planner_for(self._device, outline)
        key = planner, identity(variables)
        if key not in self._plans:
            self._plans[key] = late(_bound, planner, *variables)
        return self._plans[key]


def _bound(planner: Planner, *variables: float) -> _Kernels | None:
    try:
        launches, allocations = planner.plan(*variables)
    except DeviceMemoryError:
        raise
    except Error:  # If the step itself is at fault, the CPU will say so.
        return None
    return _Kernels(launches, tuple((x.number, x.nbytes, x.is_constant) for x in allocations))


def _kind(step: Launch) -> type:
    return elementwise.Copy if step.operator is Copy else step.operator


def _has_whole_elements(view: View) -> bool:
    return all(divides(view.dtype.itemsize, count) for count in (view.offset, *view.strides))
