"""A schedule bound to sizes. Its slots exist on the device and on the host, and transfers keep them in step."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.cl._device import cl
from acl.cl._tensor import Tensor
from acl.core.records import NamedTuple
from acl.graph.backends import cpu
from acl.graph.backends.cpu.executable import Slots
from acl.graph.backends.opencl.memory import Memory
from acl.graph.backends.opencl.stages import Armed, Instances, Stage, Transfer
from acl.graph.backends.profiling import LayerProfile, row
from acl.graph.schedule.views import ARENA

_NO_BYTES = np.empty(0, np.uint8)  # The host's side of an input that the caller keeps on the device.


class Executable(NamedTuple):
    """`host` has the checks and the outputs. The CPU's stages and the checks use only the `host_slots`."""

    memory: Memory
    upload: Transfer
    stages: Sequence[Stage]
    download: Transfer
    arena_bytes: int
    host: cpu.Executable
    host_slots: set[int]
    instances: Instances

    @property
    def outputs(self) -> Sequence[Any]:
        return self.host.outputs

    def run(self, inputs: Sequence[Any], arenas: cpu.Arenas, profile: list[LayerProfile] | None = None) -> list[Any]:
        """An input is a contiguous and aligned array, or a device tensor."""
        memory, slots, upload = self.memory, self.host.slots(inputs, arenas), self.upload
        if shared := self._shared(inputs, slots):
            upload = upload._replace(parts=[part for part in upload.parts if part.slot not in shared])
        with memory.turn:
            try:
                memory.reserve(self.arena_bytes)
                for stage in upload, *self.instances.program(memory, self.stages, shared), self.download:
                    self._run(stage, slots) if profile is None else self._profile(stage, slots, profile)
            except cl.Error as error:
                raise memory.explain(error) from None
            finally:
                memory.settle()
        for check in self.host.checks:
            check.run(slots)
        arenas.idle.append(slots[ARENA])
        return slots[1 + len(inputs) :]

    def _shared(self, inputs: Sequence[Any], slots: list[Any]) -> dict[int, Any]:
        """The buffers of the device tensors that kernels can read where they are. The others come to the host."""
        shared = {}
        for slot, x in enumerate(inputs, 1):
            if isinstance(x, Tensor):
                if (buffer := self.memory.shared_buffer(x)) is not None:
                    shared[slot] = buffer
                slots[slot] = x.numpy() if buffer is None or slot in self.host_slots else _NO_BYTES
        return shared

    def _run(self, stage: Any, slots: Slots) -> None:
        if type(stage) is list:
            queue, enqueue = self.memory.device.queue, cl.enqueue_nd_range_kernel
            for kernel, size, group, _ in stage:
                enqueue(queue, kernel, size, group)
        elif isinstance(stage, Transfer):
            (self.memory.upload if stage.is_upload else self.memory.download)(stage.parts, slots)
        else:
            self.memory.settle()  # An upload may still be reading what this stage overwrites.
            stage.run(slots)

    def _profile(self, stage: Any, slots: Slots, rows: list[LayerProfile]) -> None:
        if type(stage) is list:
            for armed in stage:
                rows.append(row(armed[3].layer, f"opencl_{armed[0].function_name}", self._seconds([armed], slots)))
        elif not isinstance(stage, Transfer):
            stage.profile(slots, rows)
        elif stage.parts:
            name = "opencl_upload" if stage.is_upload else "opencl_download"
            rows.append(row(stage.layer, name, self._seconds(stage, slots)))

    def _seconds(self, stage: list[Armed] | Transfer, slots: Slots) -> float:
        start = time.perf_counter()
        self._run(stage, slots)
        self.memory.device.queue.finish()
        return time.perf_counter() - start
