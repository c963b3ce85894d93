"""Running a kernel of the user's own, written with acl.ckw."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from acl import ckw
from acl.ckw._types import fit
from acl.cl._calls import device_tensor
from acl.cl._device import cl, device_of
from acl.cl._tensor import Tensor, run_pending_calls
from acl.core import arguments
from acl.core.errors import Error, errors_named
from acl.core.strides import canonical_strides

_Component = ckw.TensorComponentType


def launch(
    kernel: ckw.Kernel, size: int | Sequence[int], values: Mapping[str | int, Any], *, queue: Any = None
) -> None:
    """Compile `kernel`, or find it in the cache, and enqueue it over a range of `size`, innermost first.

    `values` has a value for each argument, by its declared name or its tensor's id: a number, an `acl.cl.Tensor`, a
    pyopencl array or a `pyopencl.Image`. A tensor's last axis is its dim0. Staying inside it is the kernel's job.
    """
    with errors_named("launch"):
        if not isinstance(kernel, ckw.Kernel):
            raise arguments.refusal("kernel", kernel, "a ckw.Kernel, as emit_kernel gives")
        if not isinstance(values, Mapping):
            raise arguments.refusal("values", values, "a dict")
        extents = _range(size, kernel.work_group_size)
        given = [_value_for(argument, values) for argument in kernel.arguments]
        bound = [_bound(kernel, argument, value) for argument, value in zip(kernel.arguments, given, strict=True)]
        devices = [value._device for value in given if isinstance(value, Tensor)]
        device = devices[0] if devices and queue is None else device_of(queue)
        images: list[Any] = [value for value in given if isinstance(value, cl.Image)]
        if any(each.context != device.context for each in devices + images):
            raise Error("the tensors, images and queue must belong to one OpenCL context")
        compiled = device.compile(kernel)
        run_pending_calls()
        if all(extents):
            others = set(devices) - {device}
            device.wait_for(others)
            compiled.enqueue(device, extents, bound)
            for other in others:
                other.wait_for([device])


def _range(size: Any, group: tuple[int, ...] | None) -> tuple[int, ...]:
    rank = len(size) if arguments.is_sequence(size) else 1
    if not 1 <= rank <= 3:
        raise arguments.refusal("size", size, "one to three extents")
    extents = arguments.integers("size", size, rank, 0, 2**62)
    if group and (len(group) != rank or any(extent % each for extent, each in zip(extents, group, strict=True))):
        raise Error(f"size must be a multiple of the kernel's work-group size {group}, got {extents}")
    return extents


def _value_for(argument: ckw.KernelArgument, values: Mapping[str | int, Any]) -> Any:
    key = argument.id if argument.id >= 0 and argument.id in values else argument.name
    if key not in values:
        raise Error(f"values must have {argument.name!r}, got only {list(values)}")
    if argument.type is ckw.ArgumentType.SCALAR or isinstance(values[key], cl.Image):
        return values[key]
    return device_tensor(argument.name, values[key])


def _bound(kernel: ckw.Kernel, argument: ckw.KernelArgument, value: Any) -> Any:
    if argument.tensor_info is None:
        return fit(value, argument.data_type, argument.name)
    if argument.tensor_component_type is not None:
        number = _component(argument.tensor_component_type, value, argument.name)
        return arguments.integer(argument.parameter, number, -(2**31))
    is_image = argument.tensor_storage_type is not ckw.TensorStorageType.BUFFER_UINT8_PTR
    if is_image != isinstance(value, cl.Image):
        raise Error(f"{argument.name} must be {'a pyopencl.Image' if is_image else 'a tensor'}, got {value!r}")
    if is_image:
        return value
    used = {each.tensor_component_type for each in kernel.arguments if each.tensor_info is argument.tensor_info}
    _check_tensor(argument.name, argument.tensor_info, value, used)
    return value._stored().buffer


def _check_tensor(name: str, info: ckw.TensorInfo, tensor: Tensor, used: set[Any]) -> None:
    shape, storage = _padded(tensor.shape, 1), tensor._stored()
    fits = all(declared in (-1, extent) for declared, extent in zip(info.shape, shape, strict=False))
    if not fits or len(tensor.shape) > len(info.shape) or tensor.dtype != info.data_type.value:
        raise Error(f"{name} must be {info.data_type.value} {info.shape}, innermost first, got {tensor.info}")
    if storage.offset and _Component.OFFSET_FIRST_ELEMENT not in used:
        raise Error(f"{name} starts inside its buffer, but the kernel ignores that; give its sampler add_offset=True")
    if shape[0] > 1 and storage.layout.strides[-1] != 1 and _Component.STRIDE0 not in used:
        raise Error(f"{name} must be contiguous along its last axis, since the kernel doesn't use stride0")


def _component(component: _Component, value: Any, name: str) -> int:
    if isinstance(value, cl.Image):
        if not component.is_extent:
            raise Error(f"{name} must be a tensor, since the kernel uses its {component.name}, got an image")
        shape, strides = (value.height, 4 * value.width), ()
    else:
        storage = value._stored()
        if component is _Component.OFFSET_FIRST_ELEMENT:
            return storage.offset
        shape, strides = value.shape, value.array.strides
    if component.is_extent:
        return math.prod(_padded(shape, 1)[dimension] for dimension in component.dimensions)
    # An axis of one element may hold any stride. A kernel that folds two axes into one needs the dense one.
    steps = canonical_strides(_padded(shape, 1)[::-1], _padded(strides, 0)[::-1], value.dtype.itemsize)
    return steps[-1 - component.dimensions[0]]


def _padded(numbers: Sequence[int], filler: int) -> list[int]:
    """Innermost first, and at least five."""
    return [*reversed(numbers), *[filler] * (5 - len(numbers))]
