"""Tensors: a NumPy array with its quantization, and the same facts without the memory."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from acl._kernels.scheduler.records import TensorFields
from acl._kernels.scheduler.sizes import are_within
from acl.core import arguments
from acl.core.errors import Error, named
from acl.core.quantization import QuantizationInfo, extremes
from acl.core.sizes import Size
from acl.core.strides import Shape, Strides, dense_strides
from acl.core.types import Record, limits

if TYPE_CHECKING:
    from acl.core.data_type import DataType

_LONGEST = 2**63 - 1


class TensorInfo(Record):
    """A tensor's shape, type and quantization: all that `validate` needs."""

    shape: Shape
    dtype: np.dtype[Any]
    quantization: QuantizationInfo | None

    def __init__(self, shape: Iterable[int] | int, dtype: Any, quantization: QuantizationInfo | None = None) -> None:
        try:
            extents = shape if are_within(shape, 0, _LONGEST) else _checked_shape(shape)
            if quantization is None and not isinstance(dtype, (np.dtype, type)):
                _refuse_quantized_type(dtype)
            self.__dict__.update(shape=extents, dtype=arguments.dtype("dtype", dtype), quantization=quantization)
            if quantization is not None:
                _check_quantization(quantization, self.shape, self.dtype)
        except Error as error:
            raise named("TensorInfo", error) from None

    @property
    def data_type(self) -> DataType:
        """ACL's name for the type. Where it has none, as for a quantized int32 bias, that of the storage."""
        from acl.core.data_type import BY_TYPE_AND_KIND

        kinds = [""]
        if self.quantization is not None:
            kinds = ["per channel"] * self.quantization.is_per_channel + ["per tensor", ""]
        return next(BY_TYPE_AND_KIND[self.dtype, kind] for kind in kinds if (self.dtype, kind) in BY_TYPE_AND_KIND)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def strides(self) -> Strides:
        """The byte strides of a contiguous tensor."""
        return dense_strides(self.shape, self.dtype.itemsize)

    def __str__(self) -> str:
        return f"{self.dtype} {self.shape}" + (f" with {self.quantization}" if self.quantization else "")


def _checked_shape(shape: Any) -> Shape:
    extents = shape if arguments.is_sequence(shape) else (shape,)
    for extent in extents:
        if not (0 <= extent <= _LONGEST if type(extent) is int else type(extent) is Size and extent >= 0):
            return tuple([arguments.integer("each extent of a shape", each, 0, _LONGEST) for each in extents])
    return tuple(extents)


def _refuse_quantized_type(dtype: object) -> None:
    named_type = arguments.data_type(dtype)
    if isinstance(named_type, enum.Enum) and getattr(named_type, "is_quantized", False):
        raise Error(f"the type {named_type.name} needs a QuantizationInfo, got None")


def _check_quantization(quantization: Any, shape: Shape, dtype: np.dtype[Any]) -> None:
    if not isinstance(quantization, QuantizationInfo):
        raise arguments.refusal("quantization", quantization, "a QuantizationInfo or None")
    if dtype.kind not in "iu" or (dtype.itemsize > 2 and dtype != np.int32):
        raise Error(f"quantized codes must be 8-bit or 16-bit integers, or int32, got {dtype}")
    (lowest, highest), (low, high) = limits(dtype), extremes(quantization.offset)
    if quantization.is_per_channel:
        count = len(quantization.scale)
        if shape[arguments.axis("the quantization's axis", quantization.axis, len(shape))] != count:
            raise Error(f"the quantization has {count} scales along axis {quantization.axis}, but the shape is {shape}")
    if low < lowest or high > highest:
        raise Error(f"the offset must be a {dtype} code, from {lowest} to {highest}, got {quantization}")


def as_array(value: Any, name: str = "array") -> np.ndarray:
    """The NumPy array behind a tensor, a buffer or a DLPack object, without a copy."""
    if isinstance(value, Tensor):
        if value._array is None:
            raise Error(f"{name} is an empty Tensor(), which only configure() accepts, as an output")
        return value._array
    _refuse_hidden_meaning(value, name)
    try:
        if isinstance(value, bytes):
            value = memoryview(value)
        exports_only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        array = np.from_dlpack(value) if exports_only_dlpack else np.asarray(value)
    except (TypeError, ValueError, RuntimeError, BufferError, OverflowError) as error:
        raise Error(f"{name} must be an array, got {type(value).__name__}: {error}") from None
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        got = f"an array of {array.dtype}" if array.ndim else type(value).__name__
        raise Error(f"{name} must be an array of booleans, integers or floats of at most 64 bits, got {got}")
    return array


def _refuse_hidden_meaning(value: object, name: str, depth: int = 0) -> None:
    """NumPy's conversion would drop a mask, and the quantization of a tensor in a list."""
    if depth > 64:
        raise Error(f"{name} must be an array of at most 64 dimensions, got lists that nest deeper")
    if isinstance(value, (list, tuple)):
        for item in value if value and not isinstance(value[0], (int, float)) else ():
            if quantization_of(item):
                raise Error(f"{name} must not be a list of quantized tensors, which has no one scale; stack them")
            _refuse_hidden_meaning(item, name, depth + 1)
    elif isinstance(value, np.ndarray) and hasattr(value, "_mask") and np.any(value._mask):
        raise Error(f"{name} must have no masked elements, which would count as any other; pass its .filled(value)")


def quantization_of(value: object) -> QuantizationInfo | None:
    """That of a `Tensor`, or of one on another device."""
    quantization = getattr(value, "quantization", None)
    return quantization if isinstance(quantization, QuantizationInfo) else None


def require_shared(value: object, array: np.ndarray, name: str) -> None:
    """Refuses an output whose array is only a copy of it."""
    if isinstance(value, (np.ndarray, Tensor)):
        return
    if isinstance(value, (list, tuple)) or (array.size and not np.may_share_memory(array, as_array(value))):
        raise Error(f"{name} must be an array that can be written in place, got {type(value).__name__}")


def as_operand(value: object, name: str, is_output: bool) -> np.ndarray | Tensor:
    """Anything that stands for a tensor, as a plain array or a `Tensor`."""
    array, quantization = as_array(value, name), quantization_of(value)
    if is_output:
        require_shared(value, array, name)
    return Tensor(array, quantization) if quantization or isinstance(value, Tensor) else array


class Tensor(TensorFields):
    """An array and its quantization. It shares the array's memory; `Tensor()` is an output for `configure` to make."""

    __slots__ = ("__weakref__",)

    def __init__(self, array: Any = None, quantization: QuantizationInfo | None = None) -> None:
        if quantization is None:
            quantization = quantization_of(array)
        try:
            self._array = None if array is None else as_array(array)
            if quantization is not None:
                if self._array is not None:
                    _check_quantization(quantization, self._array.shape, self._array.dtype.newbyteorder("="))
                elif not isinstance(quantization, QuantizationInfo):
                    raise arguments.refusal("quantization", quantization, "a QuantizationInfo or None")
        except Error as error:
            raise named("Tensor", error) from None
        self._quantization = quantization

    @property
    def quantization(self) -> QuantizationInfo | None:
        return self._quantization

    @property
    def info(self) -> TensorInfo | None:
        """The shape, type and quantization, or None while the tensor is empty."""
        return None if self._array is None else TensorInfo(self._array.shape, self._array.dtype, self._quantization)

    @property
    def shape(self) -> Shape:
        return self.numpy().shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.numpy().dtype

    def numpy(self) -> np.ndarray:
        """The array itself: codes, if the tensor is quantized."""
        return as_array(self, "this")

    def dequantize(self) -> np.ndarray:
        """The real values, as a new float32 array."""
        import acl  # At call time: the kernel lives in a higher layer.

        return acl.dequantize(self) if self._quantization else np.asarray(acl.cast(self.numpy(), "float32"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.numpy(), dtype) if copy is None else np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self._array, self._quantization)

    def __repr__(self) -> str:
        return f"Tensor({self.info or ''})"


class TensorPack(Record):
    """The tensors of one `run_op`, in the order that `run` takes them."""

    inputs: tuple[Any, ...]
    outputs: tuple[Any, ...]

    def __init__(self, inputs: Iterable[Any], outputs: Iterable[Any]) -> None:
        for name, tensors in (("inputs", inputs), ("outputs", outputs)):
            if not isinstance(tensors, (list, tuple)):
                raise Error(f"TensorPack: {name} must be a list of tensors, got {type(tensors).__name__}")
            self._set(**{name: tuple(tensors)})
