"""A command queue with what belongs to it: a memory pool, compiled programs and the device's abilities."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import threading
import warnings
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from acl import ckw
from acl.cl._kernels.builder import Target
from acl.core import arguments
from acl.core.errors import Error

_HOW_TO_GET_A_DEVICE = (
    "install your GPU's OpenCL driver, or PoCL to run on the CPU: `pip install 'pyopencl[pocl]'`, or "
    "`apt install pocl-opencl-icd`"
)


class MissingPyOpenCL(Error, ImportError):
    pass


class DeviceMemoryError(Error, MemoryError):
    """The device has no room for a tensor."""

    __module__ = "acl.cl"


class GroupTooLarge(Error):
    """A kernel that needs many registers may allow fewer work-items in a group than its device does."""

    def __init__(self, name: str, size: int, limit: int) -> None:
        super().__init__(f"the kernel {name} has work-groups of {size}, but the device allows it only {limit}")
        self.limit = limit


try:
    import pyopencl as cl
    import pyopencl.array
    import pyopencl.tools
except ImportError as error:
    raise MissingPyOpenCL(
        f"acl.cl needs PyOpenCL: `pip install 'acl-compute[cl]'`. Then {_HOW_TO_GET_A_DEVICE} ({error})"
    ) from None

_CACHED_PROGRAMS = 512
_SPARE_BYTES = 2**22
_EXTENSIONS = {ckw.DataType.FP64: "cl_khr_fp64", ckw.DataType.FP16: "cl_khr_fp16"}


@functools.cache
def _first_process() -> int:
    return os.getpid()


def _refuse_forked_child() -> None:
    """A child lacks the driver's threads, so it would wait for ever."""
    if os.getpid() != _first_process():
        raise Error('OpenCL was in use before this process was forked; start it with multiprocessing\'s "spawn" method')


def group_limit(kernel: Any, device: Any) -> int:
    return int(kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device))


class Compiled:
    """A kernel's program. PyOpenCL, or else the driver, keeps its binary on disk for later processes."""

    def __init__(self, context: Any, device: Any, kernel: ckw.Kernel, options: Sequence[str]) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)  # Drivers log remarks for kernels that are fine.
            self._program = cl.Program(context, kernel.source_code).build(list(options), [device])
        self.kernel, self.group = kernel, kernel.work_group_size
        self._types = [None if x.tensor_storage_type else np.dtype(x.data_type.value) for x in kernel.arguments]
        self._shared, self._lock = self.instance(), threading.Lock()
        if self.group and (size := math.prod(self.group)) > (limit := group_limit(self._shared, device)):
            raise GroupTooLarge(kernel.name, size, limit)

    def instance(self) -> Any:
        """A kernel object of the caller's own, which keeps its arguments from one launch to the next."""
        instance = cl.Kernel(self._program, self.kernel.name)
        instance.set_scalar_arg_dtypes(self._types)
        return instance

    def enqueue(self, device: Device, size: tuple[int, ...], values: Sequence[Any]) -> None:
        try:
            with self._lock:  # The object holds its arguments between being given them and being enqueued.
                self._shared(device.queue, size, self.group, *values)
        except cl.Error as error:
            raise device.explain(error, f"the kernel {self.kernel.name}") from None


_build = functools.lru_cache(_CACHED_PROGRAMS)(Compiled)


class Device:
    def __init__(self, queue: Any) -> None:
        if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise Error("queue must run its commands in order, got an out-of-order queue")
        self._queue, self.context = queue, queue.context
        self._device = device = queue.device
        self._largest_buffer = device.max_mem_alloc_size
        # This allocator touches the memory at once, so that exhaustion shows in the call that caused it.
        self._allocator = pyopencl.tools.ImmediateAllocator(queue)
        self.pool = pyopencl.tools.MemoryPool(self._allocator)
        self._busiest = 0  # The most bytes that the pool's tensors have had at once.
        self.target = Target(
            is_gpu=bool(device.type & cl.device_type.GPU),
            compute_units=device.max_compute_units,
            largest_group=min(256, 1 << device.max_work_group_size.bit_length() - 1),
            divides_exactly=bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
            extensions=frozenset(device.extensions.split()),
            largest_buffer=self._largest_buffer,
        )

    @property
    def queue(self) -> Any:
        _refuse_forked_child()
        return self._queue

    def allocate(self, nbytes: int, *, is_lasting: bool = False) -> Any:
        """A lasting buffer goes straight back to the driver when it is dropped."""
        _refuse_forked_child()
        if nbytes > self._largest_buffer:
            raise DeviceMemoryError(
                f"out of device memory: a tensor takes {nbytes:,} bytes, and a buffer on {self._device.name} holds at "
                f"most {self._largest_buffer:,}; work in smaller batches"
            )
        try:
            # The pool rounds sizes up by as much as a sixteenth, which could pass the limit.
            if is_lasting or 2 * nbytes > self._largest_buffer:
                return self._allocator(max(nbytes, 1))
            buffer = self.pool(max(nbytes, 1))
        except cl.Error as error:
            raise self.explain(error, f"a tensor of {nbytes:,} bytes") from None
        # The pool keeps blocks of every size that it has met, which under ever-changing sizes would add up.
        self._busiest = max(self._busiest, self.pool.active_bytes)
        if self.pool.managed_bytes > 3 * self._busiest + _SPARE_BYTES:
            self.pool.free_held()
        return buffer

    def constant(self, array: np.ndarray) -> Any:
        dense = np.ascontiguousarray(array) if array.size else np.zeros(1, np.uint8)
        with self.explaining("a table"):
            return cl.Buffer(self.context, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, hostbuf=dense)

    def compile(self, kernel: ckw.Kernel) -> Compiled:
        for data_type, extension in _EXTENSIONS.items():
            if data_type in kernel.data_types and extension not in self.target.extensions:
                raise Error(f"this case computes in {data_type.value}, but {self._device.name} lacks {extension}")
        # PoCL counts its warnings on standard error, which no caller can act on.
        options = ("-w", *["-cl-fp32-correctly-rounded-divide-sqrt"] * self.target.divides_exactly)
        with self.explaining(f"the kernel {kernel.name}"):
            return _build(self.context, self._device, kernel, options)

    @contextlib.contextmanager
    def explaining(self, what: str) -> Iterator[None]:
        """Turn the driver's failures into ours."""
        _refuse_forked_child()
        try:
            yield
        except cl.Error as error:
            raise self.explain(error, what) from None

    def wait_for(self, others: Iterable[Device]) -> None:
        """Order this queue's next commands after what the other queues hold."""
        for other in others:
            with self.explaining("two queues"):
                cl.enqueue_barrier(self.queue, [cl.enqueue_marker(other.queue)])
                other.queue.flush()

    def explain(self, error: Any, what: str) -> Error:
        if isinstance(error, cl.MemoryError) or "OUT_OF_HOST_MEMORY" in str(error):
            return DeviceMemoryError(
                f"out of device memory: no room for {what} on {self._device.name}, which has "
                f"{self._device.global_mem_size:,} bytes; drop some tensors, or work in smaller batches"
            )
        return Error(f"OpenCL failed on {what}: {error}")


_lock = threading.RLock()
_devices: weakref.WeakValueDictionary[Any, Device] = weakref.WeakValueDictionary()  # By queue, and by context.
_default: Device | None = None


def device_of(queue: Any) -> Device:
    """For a command queue, for a context, or with None the default."""
    global _default
    _refuse_forked_child()
    with _lock:
        if queue is None:
            _default = _default or device_of(_default_context())
            return _default
        if not isinstance(queue, (cl.CommandQueue, cl.Context)):
            raise arguments.refusal("queue", queue, "a pyopencl.CommandQueue or a pyopencl.Context")
        if (device := _devices.get(queue)) is None:
            device = Device(cl.CommandQueue(queue) if isinstance(queue, cl.Context) else queue)
            _devices[device.queue] = _devices[queue] = device
        return device


def _default_context() -> Any:
    try:
        if "PYOPENCL_CTX" in os.environ:
            return cl.create_some_context(interactive=False)
        devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except (cl.Error, RuntimeError) as error:
        raise Error(f"acl.cl found no OpenCL device: {_HOW_TO_GET_A_DEVICE} ({error})") from None
    if not devices:
        raise Error(f"acl.cl found no OpenCL device: {_HOW_TO_GET_A_DEVICE}")
    return cl.Context([max(devices, key=lambda device: bool(device.type & cl.device_type.GPU))])


def default_queue() -> Any:
    """The queue that new tensors get: on the device that PYOPENCL_CTX names, else the first GPU, else any device."""
    return device_of(None).queue


def set_default_queue(queue: Any) -> None:
    """Give new tensors this `pyopencl.CommandQueue`, or a queue in this `pyopencl.Context`."""
    global _default
    _default = None if queue is None else device_of(queue)


def free_pools() -> None:
    with _lock:
        for device in list(_devices.values()):
            device.pool.free_held()
