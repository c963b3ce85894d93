"""What a run on the device is made of. These are nests of records, so that a template can fill them in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from acl.cl._device import Compiled
from acl.cl._plans import Dispatch
from acl.core.records import NamedTuple
from acl.graph.backends.cpu.executable import Stage as HostStage
from acl.graph.backends.opencl.memory import Memory, Part, Uploaded
from acl.graph.ir.symbols import Layer


class Place(NamedTuple):
    """A tensor starts at `offset`: in a `constant`, or else in a slot, which itself begins at `start` in the arena.

    One that kernels prepare from constants has no place yet, but only its `prepared_bytes`.
    """

    constant: Uploaded | None
    slot: int
    start: int
    offset: int
    prepared_bytes: int | None = None


class Kernels(NamedTuple):
    layer: Layer | None
    launches: Sequence[Dispatch]
    places: Sequence[Place | None]


class Transfer(NamedTuple):
    """Bytes that `layer` needs on the other side."""

    layer: Layer | None
    is_upload: bool
    parts: Sequence[Part]


Stage = Kernels | Transfer | HostStage

# A kernel object that has its arguments, its range, its work-group, and its step.
Armed = tuple[Any, tuple[int], tuple[int, ...] | None, Kernels]


class _Address(NamedTuple):
    buffer: Any
    offset: int


class Instances:
    """A segment's kernel objects. They keep their arguments, so a run that is like the last only enqueues them."""

    def __init__(self) -> None:
        self._objects: dict[tuple[int, int, Compiled], Any] = {}
        self._prepared: dict[int, object] = {}  # Keeps alive what each stage's kernels have made of their weights.
        self._stages: Sequence[Stage] = ()
        self._arena_number = 0
        self._shared_slots: set[int] = set()
        self._by_stage: dict[int, list[Armed]] = {}
        self._program: list[Any] = []

    def program(self, memory: Memory, stages: Sequence[Stage], shared: Mapping[int, Any]) -> list[Any]:
        """The stages, with a list of `Armed` for each stretch of kernels. Some slots have `shared` buffers."""
        is_new = stages is not self._stages or memory.arena_number != self._arena_number
        moved = self._shared_slots.union(shared)
        if not is_new and not moved:
            return self._program
        self._stages, self._program = (), []  # Until all have their arguments, in case one fails.
        for index, stage in enumerate(stages):
            if not isinstance(stage, Kernels):
                self._program.append(stage)
                continue
            if is_new or any(place and place.slot in moved for place in stage.places):
                self._by_stage[index] = self._armed(memory, index, stage, shared)
            if not self._program or type(self._program[-1]) is not list:
                self._program.append([])
            self._program[-1] += self._by_stage[index]
        self._stages, self._arena_number, self._shared_slots = stages, memory.arena_number, set(shared)
        return self._program

    def _armed(self, memory: Memory, index: int, stage: Kernels, shared: Mapping[int, Any]) -> list[Armed]:
        addresses = [place and _address(place, memory.arena, shared) for place in stage.places]
        if preparations := [launch for launch in stage.launches if launch.prepares]:
            self._prepared[index] = _prepare(memory, preparations, stage.places, addresses)
        armed = []
        for position, launch in enumerate(stage.launches):
            if not launch.prepares:
                key = index, position, launch.compiled
                kernel = self._objects.get(key) or self._objects.setdefault(key, launch.compiled.instance())
                kernel.set_args(*launch.arguments(addresses))
                armed.append((kernel, launch.size, launch.compiled.group, stage))
        return armed


def _address(place: Place, arena: Any, shared: Mapping[int, Any]) -> _Address:
    constant, slot, start, offset, _ = place
    if constant is not None:
        return _Address(constant.buffer, offset)
    return _Address(shared[slot], offset) if slot in shared else _Address(arena, start + offset)


def _prepare(memory: Memory, launches: Sequence[Dispatch], places: Sequence[Any], addresses: list[Any]) -> object:
    """Gives addresses to the tensors that these kernels make. They run unless they have already, for any binding."""
    numbers = sorted({number for launch in launches for _, number, _ in launch.addresses})
    made = [number for number in numbers if places[number].constant is None]
    key = (*(places[number] for number in numbers), *((x.compiled, x.size, *x.values) for x in launches))
    found = memory.prepared.get(key)
    prepared = found or Uploaded([memory.allocate(places[number].prepared_bytes) for number in made])
    for number, buffer in zip(made, prepared.buffer, strict=True):
        addresses[number] = _Address(buffer, 0)
    if found is None:
        for launch in launches:
            launch.enqueue(memory.device, addresses)
        memory.prepared[key] = prepared
    return prepared
