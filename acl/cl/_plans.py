"""From an outline to compiled kernels. They are written once, with traced sizes, and bound to each set of sizes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from acl.cl._device import Compiled, Device, GroupTooLarge
from acl.cl._fusion import Group, grouped, write_kernels
from acl.cl._kernels.builder import Address, Launch, Target
from acl.cl._kernels.elementwise import Step
from acl.cl._kernels.memory import Layout
from acl.cl._kernels.sizes import known_at_most
from acl.cl._outlines import Keyed, Outline
from acl.core.sizes import Template, Trace, hint, late
from acl.core.strides import Shape
from acl.core.tensor import TensorInfo

_MOST_TEMPLATES = 16


class Dispatch(NamedTuple):
    """A kernel that is ready to run, but for its tensors. `addresses` says where among its `values` they go.

    One that `prepares` touches only constants, so it need run only once for them.
    """

    compiled: Compiled
    size: tuple[int]
    values: list[Any]
    addresses: list[tuple[int, int, bool]]
    prepares: bool

    def arguments(self, storages: Sequence[Any]) -> list[Any]:
        """Each storage has a `buffer` and an `offset`."""
        values = self.values.copy()
        for position, number, is_buffer in self.addresses:
            values[position] = storages[number].buffer if is_buffer else storages[number].offset
        return values

    def enqueue(self, device: Device, storages: Sequence[Any]) -> None:
        self.compiled.enqueue(device, self.size, self.arguments(storages))


class Allocation(NamedTuple):
    """A tensor that needs new memory: a result that had none or wasn't wanted, or a temporary, numbered after those."""

    number: int
    shape: Shape
    dtype: np.dtype[Any]
    is_constant: bool

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Plan(NamedTuple):
    launches: list[Dispatch]
    allocations: list[Allocation]


class _SizeTrace(Trace):
    """It never takes a size for the 0 or 1 that it happens to be, nor for the value that it was settled at.

    The guard is kept, so another value is traced again. But that writes the same source, and so compiles nothing.
    """

    _is_settling = False

    def settle(self, value: Any) -> Any:
        was_settling, self._is_settling = self._is_settling, True
        try:
            return super().settle(value)
        finally:
            self._is_settling = was_settling

    def _learn_equality(self, a: Any, b: Any) -> None:
        if not (self._is_settling or known_at_most(a, 1) or known_at_most(b, 1)):
            super()._learn_equality(a, b)


class Planner:
    def __init__(self, device: Device, target: Target, outline: Keyed) -> None:
        self._device, self._target, (self._outline,) = device, target, outline.values
        self._templates: list[Template] = []

    def plan(self, *variables: float) -> Plan:
        for template in self._templates:
            if (bound := template.bind(*variables)) is not None:
                return bound
        trace = _SizeTrace()
        plan = self._written(self._outline.at([trace.input(each) for each in variables]))
        self._templates = [trace.template(plan), *self._templates[: _MOST_TEMPLATES - 1]]
        return hint(plan)

    def _written(self, outline: Outline) -> Plan:
        steps, layouts = _steps(outline)
        groups = grouped(steps, outline.wanted)
        launches = [launch for group in groups for launch in self._compiled(group, layouts)]
        stored = outline.wanted.union(
            # No kernel makes an empty result, but one may take it.
            (number for step in steps for number in step.outputs if not math.prod(layouts[number].shape)),
            *(group.stored for group in groups),
            *(group.first.outputs[1:] for group in groups if group.first),
        )
        new = [number for number in sorted(stored) if outline.layouts[number] is None or number not in outline.wanted]
        new += range(len(outline.layouts), len(layouts))
        return Plan(launches, [Allocation(n, layouts[n].shape, layouts[n].dtype, layouts[n].is_constant) for n in new])

    def _compiled(self, group: Group, layouts: list[Layout]) -> list[Dispatch]:
        """Kernels whose work-groups turn out too large are written again, for smaller ones."""
        target, count = self._target, len(layouts)
        while True:
            try:
                return [self._dispatch(launch, layouts) for launch in write_kernels(group, layouts, target)]
            except GroupTooLarge as refusal:
                if refusal.limit >= target.largest_group:
                    raise
                target = target._replace(largest_group=1 << refusal.limit.bit_length() - 1)
                del layouts[count:]

    def _dispatch(self, launch: Launch, layouts: Sequence[Layout]) -> Dispatch:
        device, compiled = self._device, self._device.compile(launch.kernel)
        addresses = [(at, *each) for at, each in enumerate(launch.arguments) if type(each) is Address]
        values = [late(device.constant, each) if isinstance(each, np.ndarray) else each for each in launch.arguments]
        prepares = all(layouts[number].is_constant for _, number, _ in addresses)
        return Dispatch(compiled, (launch.size,), values, addresses, prepares)


_remembered_planner = functools.lru_cache(512)(Planner)


def planner_for(device: Device, outline: Outline) -> Planner:
    return _remembered_planner(device, device.target, Keyed(outline))


def forget_planners() -> None:
    _remembered_planner.cache_clear()


def _steps(outline: Outline) -> tuple[list[Step], list[Layout]]:
    """The operators, which make all their checks again, and the layout of every tensor."""
    layouts: list[Any] = list(outline.layouts)
    steps = []
    for kind, options, forms, inputs, outputs in outline.recipes:
        given = zip(inputs, forms, strict=True)
        infos = [form if n is None else TensorInfo(layouts[n].shape, layouts[n].dtype, form) for n, form in given]
        operator = kind(*infos, **options)
        for number, info in zip(outputs, operator.outputs, strict=True):
            layout = layouts[number] or Layout.contiguous(info.shape, info.dtype)
            # The comparison also tells the trace how the strides, which come from the given shape, relate to this one.
            if layout.shape != info.shape:
                raise AssertionError(f"{kind.__name__} gives {info}, not the shape {layout.shape}")
            layouts[number] = layout._replace(shape=info.shape)
        steps.append(Step(operator, (*inputs, *[None] * (len(operator.inputs) - len(inputs))), outputs))
    return steps, layouts
