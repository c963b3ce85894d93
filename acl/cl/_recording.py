"""Calls on their way to the device. A plain call is a recording of one; a fused function records all of its own.

This runs on every call, and a GPU waits for it, so whatever can be decided once is left to `plan`.
"""

from __future__ import annotations

import weakref
from collections.abc import Collection, Sequence
from typing import Any

from acl import ckw
from acl.cl._call_plans import Call, CallPlan, Use, copy, plan
from acl.cl._device import Device
from acl.cl._plans import Dispatch
from acl.cl._storage import Storage
from acl.cl._tensor import Tensor
from acl.core.errors import Error
from acl.operators.elementwise import Elementwise

Prepared = dict[object, list[Storage | None]]  # What kernels have made of constant weights, by kernel and weights.


class Recording:
    """Tensors are numbered as they appear. A result gets memory only if something still refers to it at `run`."""

    def __init__(self, prepared: Prepared | None = None) -> None:
        self.kernels: list[ckw.Kernel] = []
        self._prepared = {} if prepared is None else prepared
        self._clear()

    def _clear(self) -> None:
        self._steps: list[Use] = []
        self._storages: list[Storage | None] = []
        self._read: dict[Storage, int] = {}
        self._written: dict[int, Tensor] = {}
        self._pending: dict[weakref.ref[Tensor], int] = {}
        self._devices: list[Device] = []  # The first one runs the kernels.

    def add(self, call: Call, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor] = ()) -> list[Tensor]:
        """Without `outputs`, the results are new tensors."""
        tensors = [tensor for tensor in (*inputs, *outputs) if tensor is not None]
        device = tensors[0]._device
        if self._written and self._touch_an_output(tensors):
            self.run()
        self._devices = self._devices or [device]
        for tensor in tensors:
            if tensor._device not in self._devices:
                self._meet_devices(tensors)
        sources = tuple([None if tensor is None else self._source(tensor) for tensor in inputs])
        results = list(outputs) or [Tensor._of(info, device, None) for info in call.operator.outputs]
        self._steps.append(Use(call, sources, tuple(map(self._target, results))))
        return results

    def plan(self, wanted: Collection[int] = ()) -> CallPlan:
        layouts = tuple([storage and storage.layout for storage in self._storages])
        return plan(self._devices[0], tuple(self._steps), layouts, frozenset((*wanted, *self._written)))

    def run(self) -> None:
        try:
            if self._steps:
                self._run()
        finally:
            self._clear()

    def _run(self) -> None:
        (device, *others), storages = self._devices, self._storages
        alive = {number: tensor for ref, number in self._pending.items() if (tensor := ref()) is not None}
        launches, allocations = self.plan(alive)
        staged = [number for number, out in self._written.items() if self._spoils_an_input(out, len(launches))]
        if staged:
            for number in staged:
                storages[number] = None
            launches, allocations = self.plan(alive)
        given = len(storages)
        for number, layout, nbytes in allocations:  # Temporaries come last, and lengthen the list.
            storages[number : number + 1] = [Storage.allocate(device, layout, nbytes)]
        device.wait_for(others)
        for launch in launches:
            if launch.prepares:
                self._prepare(launch, given)
            else:
                launch.enqueue(device, storages)
            self.kernels.append(launch.compiled.kernel)
        for number in staged:
            out, result = self._written[number], storages[number]
            assert result and out._storage
            copy(device, out._described(), result, out._storage)
        for other in others:
            other.wait_for([device])
        for number, tensor in alive.items():
            tensor._storage, tensor._device = storages[number], device

    def _prepare(self, launch: Dispatch, given: int) -> None:
        """Run a kernel that fills temporaries from constants, which are among the first `given`, unless it has run."""
        storages, numbers = self._storages, sorted({number for _, number, _ in launch.addresses})
        key = launch.compiled, *(storages[number] for number in numbers if number < given)
        made = [number for number in numbers if number >= given]
        if key not in self._prepared:
            launch.enqueue(self._devices[0], storages)
            self._prepared[key] = [storages[number] for number in made]
        for number, storage in zip(made, self._prepared[key], strict=True):
            storages[number] = storage

    def _meet_devices(self, tensors: Sequence[Tensor]) -> None:
        context = tensors[0]._device.context
        if any(tensor._device.context != context for tensor in tensors):
            raise Error("the tensors must belong to one OpenCL context, got tensors of two")
        if self._devices[0].context != context:
            self.run()
        self._devices = list(dict.fromkeys([*self._devices, *(tensor._device for tensor in tensors)]))

    def _touch_an_output(self, tensors: Sequence[Tensor]) -> bool:
        return any(tensor._overlaps(out._storage) for tensor in tensors for out in self._written.values())

    def _spoils_an_input(self, out: Tensor, kernel_count: int) -> bool:
        """It doesn't if one kernel reads each element just where it then writes it."""
        target: Any = out._storage
        for storage, number in self._read.items():
            if out._overlaps(storage):
                readers = [step.call.operator for step in self._steps if number in step.inputs]
                is_same = (storage.span, storage.layout) == (target.span, target.layout)
                if kernel_count > 1 or not is_same or not all(isinstance(each, Elementwise) for each in readers):
                    return True
        return False

    def _source(self, tensor: Tensor) -> int:
        storage = tensor._storage
        if storage is None:
            if (number := self._pending.get(weakref.ref(tensor))) is not None:
                return number
            storage = tensor._stored()
        number = self._read.setdefault(storage, len(self._storages))
        if number == len(self._storages):
            self._storages.append(storage)
        return number

    def _target(self, tensor: Tensor) -> int:
        number = len(self._storages)
        self._storages.append(tensor._storage)
        if tensor._storage is None:
            self._pending[weakref.ref(tensor)] = number
        else:
            self._written[number] = tensor
        return number
