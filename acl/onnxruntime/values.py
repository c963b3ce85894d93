"""Tensors as ONNX Runtime describes, holds and binds them. All are in the CPU's memory."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.formats.onnx import type_name
from acl.onnxruntime.capi import onnxruntime_pybind11_state as errors


def type_text(dtype: np.dtype | None) -> str:
    name = "undefined" if dtype is None else dtype.name
    return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(name, name) })"


def _dtype(element_type: Any) -> np.dtype:
    """From a NumPy type, or ONNX's number for one."""
    try:
        return np.dtype(type_name(element_type) if isinstance(element_type, int) else element_type)
    except TypeError:
        raise errors.NotImplemented(f"the element type {element_type!r} isn't supported") from None


def _require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise errors.NotImplemented(f"the device must be 'cpu', got {device_type!r}")


def _array_at(address: int | None, shape: Sequence[int] | None, element_type: Any) -> np.ndarray:
    if shape is None or element_type is None or min(shape, default=0) < 0 or not (address or 0 in shape):
        raise errors.InvalidArgument("a buffer needs an address, a shape and an element type")
    dtype = _dtype(element_type)
    if 0 in shape:
        return np.empty(shape, dtype)
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address or 0)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


class NodeArg:
    """An input or output of a model. A size that varies is a name or None."""

    def __init__(self, name: str, type: str, shape: list[int | str | None]) -> None:
        self.name, self.type, self.shape = name, type, shape

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


class OrtValue:
    """A tensor. It shares the memory of the array that it is made from, if that is contiguous."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = np.asarray(array, order="C")

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: np.ndarray, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        _require_cpu(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        _require_cpu(device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    def numpy(self) -> np.ndarray:
        return self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._array.astype(dtype or self._array.dtype, copy=bool(copy))

    def update_inplace(self, np_arr: Any) -> None:
        array = np.asarray(np_arr)
        if (array.size, array.dtype.name) != (self._array.size, self._array.dtype.name):
            raise errors.InvalidArgument(f"update_inplace: {_described(array)} can't replace {_described(self._array)}")
        self._array[...] = array.reshape(self._array.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_text(self._array.dtype)

    def element_type(self) -> int:
        return next(code for code in range(32) if type_name(code) == self._array.dtype.name)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False


def _described(array: np.ndarray) -> str:
    return f"{array.dtype} {list(array.shape)}"


class IOBinding:
    """The inputs of `run_with_iobinding`, and the outputs that it is to give, each perhaps with memory of its own."""

    def __init__(self, session: object = None) -> None:
        self.inputs: dict[str, Any] = {}
        self.outputs: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: np.ndarray) -> None:
        self.inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.inputs[name] = ortvalue

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        _require_cpu(device_type)
        self.inputs[name] = _array_at(buffer_ptr, shape, element_type)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self.outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_cpu(device_type)
        self.outputs[name] = None if buffer_ptr is None else OrtValue(_array_at(buffer_ptr, shape, element_type))

    def deliver(self, results: list[np.ndarray]) -> None:
        """Take a run's results, one for each bound output. If one doesn't fit its memory, none is written."""
        pairs = list(zip(self.outputs.values(), results, strict=True))
        for name, (value, result) in zip(self.outputs, pairs, strict=True):
            if value and (value.numpy().shape, value.numpy().dtype) != (result.shape, result.dtype):
                bound = _described(value.numpy())
                raise errors.InvalidArgument(f"output {name!r} is {_described(result)}, but is bound to {bound}")
        for value, result in pairs:
            if value:
                value.update_inplace(result)
        self._results = [value or OrtValue(result) for value, result in pairs]

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[np.ndarray]:
        return [value.numpy().copy() for value in self._results]

    def clear_binding_inputs(self) -> None:
        self.inputs.clear()

    def clear_binding_outputs(self) -> None:
        self.outputs.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """The CPU has nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """The CPU has nothing to wait for."""
