"""Tensors that stay on the device."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from acl.cl._call_plans import copy
from acl.cl._device import Device, cl, device_of
from acl.cl._kernels.memory import Layout
from acl.cl._storage import Storage, storage_of
from acl.core import arguments
from acl.core import tensor as host_tensor
from acl.core.errors import Error, named
from acl.core.quantization import QuantizationInfo
from acl.core.strides import Shape
from acl.core.tensor import TensorInfo, as_array


class _State(threading.local):
    recording: Any = None  # The calls that this thread has put off, inside a fused function.


state = _State()


def run_pending_calls() -> None:
    if state.recording is not None:
        state.recording.run()


class Tensor:
    """An array on an OpenCL device, and its quantization.

    An array or an `acl.Tensor` is uploaded, to `queue` if that is given: a `pyopencl.CommandQueue` or `Context`.
    A `pyopencl.array.Array` is shared without a copy. `Tensor()` is an output for `configure` to make.
    """

    __module__ = "acl.cl"
    __slots__ = ("__weakref__", "_device", "_info", "_quantization", "_storage")

    _device: Device
    _info: TensorInfo | None
    _storage: Storage | None  # None while a fused function has yet to compute it.

    def __init__(self, array: Any = None, quantization: QuantizationInfo | None = None, *, queue: Any = None) -> None:
        if quantization is None and isinstance(array, (Tensor, host_tensor.Tensor)):
            quantization = array.quantization
        self._quantization, self._info, self._storage = quantization, None, None
        try:
            if quantization is not None and not isinstance(quantization, QuantizationInfo):
                raise arguments.refusal("quantization", quantization, "a QuantizationInfo or None")
            if isinstance(array, (Tensor, cl.array.Array)):
                self._share(array.array if isinstance(array, Tensor) else array, queue)
            elif array is not None:
                host = as_array(array)
                self._allocate(TensorInfo(host.shape, host.dtype, quantization), device_of(queue))
                self._write(host)
        except Error as error:
            raise named("Tensor", error) from None

    @classmethod
    def empty(
        cls, shape: Any, dtype: Any, quantization: QuantizationInfo | None = None, *, queue: Any = None
    ) -> Tensor:
        """A tensor whose elements aren't initialised."""
        tensor = cls()
        tensor._allocate(TensorInfo(shape, dtype, quantization), device_of(queue))
        return tensor

    @classmethod
    def _of(cls, info: TensorInfo, device: Device, storage: Storage | None) -> Tensor:
        tensor = cls.__new__(cls)
        tensor._info, tensor._quantization, tensor._device, tensor._storage = info, info.quantization, device, storage
        return tensor

    @property
    def info(self) -> TensorInfo | None:
        """The shape, type and quantization, or None while the tensor is empty."""
        return self._info

    @property
    def quantization(self) -> QuantizationInfo | None:
        return self._quantization

    @property
    def shape(self) -> Shape:
        return self._described().shape

    @property
    def ndim(self) -> int:
        return self._described().ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._described().dtype

    @property
    def queue(self) -> Any:
        """The `pyopencl.CommandQueue` that computes this tensor. Calls return before it has finished."""
        self._described()
        return self._device.queue

    @property
    def array(self) -> Any:
        """A `pyopencl.array.Array` over the same memory, on the same queue."""
        storage = self._stored()
        strides = tuple(stride * self.dtype.itemsize for stride in storage.layout.strides)
        return cl.array.Array(
            self.queue, self.shape, self.dtype, data=storage.buffer, offset=storage.offset, strides=strides
        )

    def numpy(self) -> np.ndarray:
        """Wait for the tensor and download it: codes, if it is quantized."""
        storage = self._stored()
        if not storage.layout.is_contiguous:
            dense = Tensor.empty(self.shape, self.dtype, queue=self.queue)
            copy(self._device, dense._described(), storage, dense._stored())
            return dense.numpy()
        host = np.empty(self.shape, self.dtype)
        if host.size:
            with self._device.explaining("a download"):
                cl.enqueue_copy(self.queue, host, storage.buffer, src_offset=storage.offset)
        return host

    def dequantize(self) -> np.ndarray:
        """The real values, downloaded as a float32 array."""
        return host_tensor.Tensor(self.numpy(), self._quantization).dequantize()

    def upload(self, array: Any) -> None:
        """Replace the elements with those of an array of the same shape and type."""
        host, info = as_array(array), self._described()
        given = TensorInfo(host.shape, host.dtype, getattr(array, "quantization", None) or info.quantization)
        if given != info:
            raise Error(f"Tensor.upload: array must be {info}, got {given}")
        if self._stored().layout.is_contiguous:
            self._write(host)
        else:
            dense = Tensor(host, queue=self.queue)
            copy(self._device, dense._described(), dense._stored(), self._stored())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise Error("an acl.cl.Tensor lies on the device, so NumPy can't have it without a copy")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self.numpy() if self._info else None, self._quantization)

    def __repr__(self) -> str:
        return f"acl.cl.Tensor({self._info or ''})"

    def _described(self, name: str = "this") -> TensorInfo:
        if self._info is None:
            raise Error(f"{name} is an empty Tensor(), which only configure() accepts, as an output")
        return self._info

    def _stored(self) -> Storage:
        self._described()
        run_pending_calls()
        if self._storage is None:
            raise Error("the tensor has no elements: the fused function that makes it has failed, or is still running")
        return self._storage

    def _overlaps(self, other: Storage | None) -> bool:
        own = self._storage
        if own is None or other is None or own.owner != other.owner:
            return False
        return own.span[0] < other.span[1] and other.span[0] < own.span[1]

    def _allocate(self, info: TensorInfo, device: Device) -> None:
        self._storage = Storage.allocate(device, Layout.contiguous(info.shape, info.dtype), info.nbytes)
        self._info, self._quantization, self._device = info, info.quantization, device

    def _become(self, other: Tensor) -> None:
        self._info, self._quantization = other._info, other._quantization
        self._storage, self._device = other._storage, other._device

    def _write(self, host: np.ndarray) -> None:
        assert self._storage
        if host.size:
            dense = np.ascontiguousarray(host, self.dtype)
            with self._device.explaining("an upload"):
                cl.enqueue_copy(self.queue, self._storage.buffer, dense, dst_offset=self._storage.offset)

    def _share(self, array: Any, queue: Any) -> None:
        info = TensorInfo(array.shape, array.dtype, self._quantization)
        device = device_of(queue or array.queue or array.context)
        if device.context != array.context:
            raise Error("queue must belong to the array's context")
        if not info.size:
            self._allocate(info, device)
            return
        self._storage, self._info, self._device = storage_of(array), info, device
        if array.queue is not None and array.queue != device.queue:
            array.queue.finish()
        if array.events:
            cl.enqueue_barrier(device.queue, array.events)
