"""A schedule that is compiled for a device. Each slot exists there and on the host, and transfers keep them in step."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from acl.cl._plans import CompiledLaunch
from acl.cl._tensor import Tensor
from acl.graph.backends import cpu
from acl.graph.backends.cpu.executable import Slots
from acl.graph.backends.cpu.executable import Stage as HostStage
from acl.graph.backends.opencl.memory import Memory, Uploaded
from acl.graph.backends.profiling import LayerProfile, row
from acl.graph.ir.symbols import Layer
from acl.graph.schedule.views import ARENA

_NO_BYTES = np.empty(0, np.uint8)  # The host's side of an input that the caller keeps on the device.


class Place(NamedTuple):
    """Where a tensor starts: in a `constant`, or else in a slot."""

    constant: Uploaded | None
    slot: int
    offset: int


class _Address(NamedTuple):
    buffer: Any
    offset: int


class Buffers(dict[int, Any]):
    """The device's side of a run's slots. Each is allocated when it is first used."""

    def __init__(self, memory: Memory, arena_bytes: int, slots: Slots) -> None:
        self._memory, self._arena_bytes, self._slots = memory, arena_bytes, slots

    def __missing__(self, slot: int) -> Any:
        memory = self._memory
        self[slot] = memory.arena(self._arena_bytes) if slot == ARENA else memory.allocate(self._slots[slot].nbytes)
        return self[slot]


class Kernel(NamedTuple):
    layer: Layer | None
    launch: CompiledLaunch
    places: Sequence[Place]

    @property
    def name(self) -> str:
        return self.launch.kernel.name

    def run(self, memory: Memory, slots: Slots, buffers: Buffers) -> None:
        self.launch.enqueue(
            [_Address(known.buffer if known else buffers[slot], offset) for known, slot, offset in self.places]
        )


class Transfer(NamedTuple):
    """Bytes of a slot that `layer` needs on the other side."""

    layer: Layer | None
    is_upload: bool
    slot: int
    offset: int
    size: int

    @property
    def name(self) -> str:
        return "upload" if self.is_upload else "download"

    def run(self, memory: Memory, slots: Slots, buffers: Buffers) -> None:
        array = slots[self.slot].reshape(-1).view(np.uint8)[self.offset : self.offset + self.size]
        (memory.upload if self.is_upload else memory.download)(array, buffers[self.slot], self.offset)


Stage = Kernel | Transfer | HostStage


class Executable(NamedTuple):
    """`host` has the checks and the outputs. The CPU's stages and the checks use only the `host_slots`."""

    memory: Memory
    stages: Sequence[Stage]
    arena_bytes: int
    host: cpu.Executable
    host_slots: set[int]

    def run(self, inputs: Sequence[Any], arenas: cpu.Arenas, profile: list[LayerProfile] | None = None) -> list[Any]:
        """An input is a contiguous and aligned array, or a device tensor."""
        memory, slots = self.memory, self.host.slots(inputs, arenas)
        buffers = Buffers(memory, self.arena_bytes, slots)
        for slot, x in enumerate(inputs, 1):
            if isinstance(x, Tensor):
                buffer = None if slot in self.host_slots else memory.shared_buffer(x)
                if buffer is None:
                    slots[slot] = x.numpy()
                else:
                    slots[slot], buffers[slot] = _NO_BYTES, buffer
        with memory.turn:
            for stage in self.stages:
                if not isinstance(stage, Kernel | Transfer):
                    stage.run(slots) if profile is None else stage.profile(slots, profile)
                elif isinstance(stage, Kernel) or slots[stage.slot] is not _NO_BYTES:
                    start = time.perf_counter()
                    stage.run(memory, slots, buffers)
                    if profile is not None:
                        memory.wait()
                        profile.append(row(stage.layer, f"opencl_{stage.name}", time.perf_counter() - start))
        for check in self.host.checks:
            check.run(slots)
        arenas.idle.append(slots[ARENA])
        return slots[1 + len(inputs) :]
