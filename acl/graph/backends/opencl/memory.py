"""What a model keeps on its device: the constants and the arena."""

from __future__ import annotations

import threading
import weakref
from typing import Any

import numpy as np

from acl.cl._device import DeviceMemoryError, cl, device_of
from acl.cl._kernels.memory import Layout
from acl.cl._tensor import Tensor
from acl.graph.ir.symbols import Symbol


class Uploaded:
    """A constant's buffer, which lasts as long as some kernel reads it."""

    def __init__(self, buffer: Any) -> None:
        self.buffer = buffer


class Memory:
    """There is one arena, so a run holds `turn`."""

    def __init__(self) -> None:
        self.device, self.turn = device_of(None), threading.Lock()
        self._constants: weakref.WeakValueDictionary[object, Uploaded] = weakref.WeakValueDictionary()
        self._arena: Any = None

    def allocate(self, nbytes: int) -> Any:
        try:
            return self.device.allocate(nbytes)
        except DeviceMemoryError as cause:
            raise DeviceMemoryError(f'{cause}, or load the model with device="cpu"') from None

    def arena(self, nbytes: int) -> Any:
        if self._arena is None or self._arena.size < nbytes:
            self._arena = None
            self.device.pool.free_held()  # Or the pool would keep every arena that has been outgrown.
            self._arena = self.allocate(nbytes)
        return self._arena

    def constant(self, symbol: Symbol) -> Uploaded:
        key = symbol.key()
        if (found := self._constants.get(key)) is None:
            array = np.ascontiguousarray(symbol.value(), symbol.dtype)
            found = Uploaded(self.allocate(array.nbytes))
            self.upload(array, found.buffer, 0)
            self._constants[key] = found
        return found

    @staticmethod
    def is_tensor(value: object) -> bool:
        return isinstance(value, Tensor) and value.info is not None

    def shared_buffer(self, tensor: Tensor) -> Any:
        """None unless the kernels can read the tensor where it is."""
        storage = tensor._stored()
        is_plain = storage.layout == Layout.contiguous(tensor.shape, tensor.dtype)
        return storage.buffer if is_plain and tensor.queue == self.device.queue else None

    def upload(self, array: np.ndarray, buffer: Any, offset: int) -> None:
        if array.size:
            with self.device.explaining("an upload"):
                cl.enqueue_copy(self.device.queue, buffer, array, dst_offset=offset)

    def download(self, array: np.ndarray, buffer: Any, offset: int) -> None:
        if array.size:
            with self.device.explaining("a download"):
                cl.enqueue_copy(self.device.queue, array, buffer, src_offset=offset)

    def wait(self) -> None:
        with self.device.explaining("a model's kernels"):
            self.device.queue.finish()
