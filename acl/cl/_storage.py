"""Where a tensor's elements lie on the device."""

from __future__ import annotations

from typing import Any, NamedTuple

from acl.cl._device import Device, cl
from acl.cl._kernels.memory import Layout
from acl.core import arguments
from acl.core.errors import Error
from acl.core.strides import reach


class Storage(NamedTuple):
    buffer: Any
    offset: int  # Of the first element, in bytes.
    layout: Layout
    owner: int  # The address of the memory object that the buffer is, or is a part of.
    span: tuple[int, int]  # The bytes of that object that the elements lie between.

    @classmethod
    def allocate(cls, device: Device, layout: Layout, nbytes: int) -> Storage:
        buffer = device.allocate(nbytes)
        return cls(buffer, 0, layout, buffer.int_ptr, (0, nbytes))


def storage_of(array: Any) -> Storage:
    """That of a pyopencl array."""
    buffer, size, offset = array.base_data, array.dtype.itemsize, int(array.offset)
    if not isinstance(buffer, cl.MemoryObjectHolder):
        raise arguments.refusal("the array's memory", buffer, "an OpenCL buffer")
    if not array.dtype.isnative or any(count % size for count in (offset, *array.strides)):
        raise Error("a pyopencl array must have the machine's byte order and aligned elements")
    shape, strides = tuple(map(int, array.shape)), tuple(int(stride) // size for stride in array.strides)
    lowest, highest = reach(shape, strides)
    start, stop = offset + lowest * size, offset + (highest + 1) * size
    if start < 0 or stop > buffer.size:
        raise Error(f"a pyopencl array must lie within its buffer of {buffer.size} bytes, got bytes {start} to {stop}")
    parent: Any = buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)
    origin = buffer.get_info(cl.mem_info.OFFSET)
    # The driver aligns its own memory for any vector, but not the memory that a user lends it.
    is_lent = bool(buffer.flags & cl.mem_flags.USE_HOST_PTR)
    layout = Layout.of_view(shape, array.dtype, strides, offset, is_aligned=not is_lent)
    return Storage(buffer, offset, layout, (parent or buffer).int_ptr, (origin + start, origin + stop))
