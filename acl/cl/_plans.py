"""From steps and their tensors' layouts to compiled kernels. It is done once for each such list."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from acl import ckw
from acl.cl._device import Device, GroupTooLarge
from acl.cl._fusion import Group, grouped, write_kernel
from acl.cl._kernels.builder import Launch
from acl.cl._kernels.elementwise import Copy, Step
from acl.cl._kernels.memory import OFFSET_STEP, Layout
from acl.cl._storage import Storage
from acl.core.tensor import TensorInfo


class CompiledLaunch:
    """A kernel that is ready to run, but for its tensors."""

    def __init__(self, device: Device, launch: Launch) -> None:
        self.kernel, self._size, self._device = launch.kernel, (launch.size,), device
        self._compiled = device.compile(launch.kernel)
        self._values: list[Any] = []
        self._tensors: list[tuple[int, int, bool]] = []  # An argument's position, its tensor, and if it is the buffer.
        for position, argument in enumerate(launch.kernel.arguments):
            value = launch.bindings[argument.name]
            if isinstance(value, int):
                self._tensors.append((position, value, argument.type is ckw.ArgumentType.TENSOR_STORAGE))
            self._values.append(device.constant(value) if isinstance(value, np.ndarray) else value)

    def enqueue(self, storages: Sequence[Any]) -> None:
        values = self._values.copy()
        for position, number, is_buffer in self._tensors:
            storage = storages[number]
            values[position] = storage.buffer if is_buffer else storage.offset % OFFSET_STEP
        self._compiled.enqueue(self._device, self._size, values)


class Plan(NamedTuple):
    launches: list[CompiledLaunch]
    allocations: list[tuple[int, Layout, int]]  # The number, layout and bytes of each tensor that needs new memory.


@functools.lru_cache(256)
def plan(device: Device, steps: tuple[Step, ...], layouts: tuple[Layout | None, ...], wanted: frozenset[int]) -> Plan:
    """`layouts` has None for a result that has no memory yet."""
    results = {number: info for step in steps for number, info in zip(step.outputs, step.operator.outputs, strict=True)}
    known = [each or Layout.contiguous(results[n].shape, results[n].dtype) for n, each in enumerate(layouts)]
    groups = grouped(steps, wanted)
    launches = [_compiled(device, group, known) for group in groups]
    stored = wanted.union(
        (number for number, info in results.items() if not info.size),  # No kernel makes these, but one may take them.
        *(group.stored for group in groups),
        *(group.first.outputs[1:] for group in groups if group.first),
    )
    return Plan(launches, [(n, known[n], results[n].nbytes) for n in sorted(stored) if layouts[n] is None])


def _compiled(device: Device, group: Group, layouts: Sequence[Layout]) -> CompiledLaunch:
    """A kernel whose work-groups turn out too large is written again, for smaller ones."""
    target = device.target
    while True:
        try:
            return CompiledLaunch(device, write_kernel(group, layouts, target))
        except GroupTooLarge as refusal:
            if refusal.limit >= target.largest_group:
                raise
            target = target._replace(largest_group=1 << refusal.limit.bit_length() - 1)


@functools.lru_cache(64)
def _copy_step(info: TensorInfo) -> Step:
    return Step(Copy(info), (0,), (1,))


def copy(device: Device, info: TensorInfo, source: Storage, target: Storage) -> None:
    """Between layouts of any strides, which don't overlap."""
    for launch in plan(device, (_copy_step(info),), (source.layout, target.layout), frozenset({1})).launches:
        launch.enqueue((source, target))
