"""What a model keeps on its device, the constants and the arena, and the ways in and out of that."""

from __future__ import annotations

import operator
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.cl._device import DeviceMemoryError, cl, device_of
from acl.cl._tensor import Tensor
from acl.core.errors import Error
from acl.core.records import NamedTuple
from acl.graph.backends.cpu.executable import Slots
from acl.graph.ir.symbols import Symbol

# Up to this much goes through pinned memory, in one transfer. A driver moves more than that sooner by itself.
_STAGING_BYTES = 2**21


class Uploaded:
    """A constant's buffer, which lasts as long as some kernel reads it."""

    def __init__(self, buffer: Any) -> None:
        self.buffer = buffer


class Part(NamedTuple):
    """Bytes that lie at `offset` in one of the host's slots, and at `start` in the device's arena."""

    slot: int
    offset: int
    start: int
    size: int

    def within(self, slots: Slots) -> np.ndarray:
        return slots[self.slot].reshape(-1).view(np.uint8)[self.offset : self.offset + self.size]


class Memory:
    """There is one arena, so a run holds `turn`. `arena_number` changes whenever the arena does."""

    def __init__(self) -> None:
        self.device, self.turn = device_of(None), threading.Lock()
        self.prepared: weakref.WeakValueDictionary[object, Uploaded] = weakref.WeakValueDictionary()
        self.arena: Any = None
        self.arena_number = self._arena_bytes = 0
        self._constants: weakref.WeakValueDictionary[object, Uploaded] = weakref.WeakValueDictionary()
        self._staging: Any = None
        self._uploads: list[Any] = []  # The events of those that may be under way.

    def allocate(self, nbytes: int) -> Any:
        try:
            return self.device.allocate(nbytes, is_lasting=True)
        except DeviceMemoryError as cause:
            raise _with_remedy(cause) from None

    def reserve(self, nbytes: int) -> None:
        if self.arena is not None and self._arena_bytes >= nbytes:
            return
        # Sizes that have grown once tend to go on growing.
        roomy = nbytes if self.arena is None else nbytes + nbytes // 4
        self.arena, self.arena_number = None, self.arena_number + 1
        try:
            self.arena, self._arena_bytes = self.allocate(roomy), roomy
        except DeviceMemoryError:
            self.device.pool.free_held()
            self.arena, self._arena_bytes = self.allocate(nbytes), nbytes

    def constant(self, symbol: Symbol) -> Uploaded:
        key = symbol.key()
        if (found := self._constants.get(key)) is None:
            array = np.ascontiguousarray(symbol.value(), symbol.dtype)
            found = Uploaded(self.allocate(array.nbytes))
            try:
                if array.size:
                    cl.enqueue_copy(self.device.queue, found.buffer, array)
            except cl.Error as error:
                raise self.explain(error) from None
            self._constants[key] = found
        return found

    @staticmethod
    def is_tensor(value: object) -> bool:
        return isinstance(value, Tensor) and value.info is not None

    def shared_buffer(self, tensor: Tensor) -> Any:
        """None unless the kernels can read the tensor where it is."""
        storage = tensor._stored()
        is_plain = storage.layout == storage.layout.contiguous(tensor.shape, tensor.dtype)
        return storage.buffer if is_plain and tensor.queue == self.device.queue else None

    def upload(self, parts: Sequence[Part], slots: Slots) -> None:
        """It doesn't wait. The parts are in order, and nothing that lies between them is of any use."""
        parts = [part for part in parts if part.size]
        staged = self._staged(parts) if not self._uploads else None
        if staged is None:
            pieces = [(part.within(slots), part.start) for part in parts]
        else:
            pieces = [(staged, parts[0].start)]
            for part in parts:
                staged[part.start - parts[0].start :][: part.size] = part.within(slots)
        for array, start in pieces:
            event = cl.enqueue_copy(self.device.queue, self.arena, array, dst_offset=start, is_blocking=False)
            self._uploads.append(event)

    def download(self, parts: Sequence[Part], slots: Slots) -> None:
        parts = sorted([part for part in parts if part.size], key=operator.attrgetter("start"))
        staged = self._staged(parts)
        if staged is None:
            for part in parts:
                cl.enqueue_copy(self.device.queue, part.within(slots), self.arena, src_offset=part.start)
            return
        cl.enqueue_copy(self.device.queue, staged, self.arena, src_offset=parts[0].start)
        for part in parts:
            part.within(slots)[:] = staged[part.start - parts[0].start :][: part.size]

    def settle(self) -> None:
        """Wait until no upload needs the host's memory any more, as PyOpenCL does when it drops such an event."""
        self._uploads.clear()

    def explain(self, error: Any) -> Error:
        explained = self.device.explain(error, "a model's tensors and kernels")
        return _with_remedy(explained) if isinstance(explained, DeviceMemoryError) else explained

    def _staged(self, parts: Sequence[Part]) -> Any:
        """Pinned memory from the first part to the last, or None."""
        size = parts[-1].start + parts[-1].size - parts[0].start if parts else 0
        if not 0 < size <= _STAGING_BYTES:
            return None
        if self._staging is None:
            flags: Any = cl.map_flags.READ | cl.map_flags.WRITE
            pinned = cl.Buffer(self.device.context, cl.mem_flags.ALLOC_HOST_PTR, _STAGING_BYTES)
            mapped: Any = cl.enqueue_map_buffer(
                self.device.queue, pinned, flags, 0, (_STAGING_BYTES,), np.dtype(np.uint8)
            )
            self._staging = mapped[0]
        return self._staging[:size]


def _with_remedy(cause: Error) -> DeviceMemoryError:
    return DeviceMemoryError(f'{cause}, or load the model with device="cpu"')
