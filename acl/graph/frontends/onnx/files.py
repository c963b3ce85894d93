"""Opening a model, and reading each of its tensors once, straight into the array that holds it."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from acl.core.errors import Error
from acl.graph.frontends.onnx.skimming import IN_MODEL_FILE, skim

_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
DTYPES: dict[int, np.dtype] = {
    onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)): np.dtype(name) for name in _NAMES.split()
}


class TensorReader:
    """`path` is the model's, if it came from a file. `stream` holds it, unless it came as a message."""

    def __init__(self, stream: BinaryIO | None = None, path: Path | None = None) -> None:
        self._stream, self._path = stream, path

    def read(self, tensor: onnx.TensorProto) -> np.ndarray:
        if min(tensor.dims, default=0) < 0:
            raise Error(f"tensor {tensor.name!r} has a negative size")
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            if raw := tensor.raw_data:
                return np.frombuffer(raw, DTYPES[tensor.data_type]).reshape(tensor.dims)
            return onnx.numpy_helper.to_array(tensor)
        place = {entry.key: entry.value for entry in tensor.external_data}
        if place.get("location") == IN_MODEL_FILE and self._stream:
            return _read_at(self._stream, tensor, place)
        with self._external(place.get("location", "")).open("rb") as stream:
            return _read_at(stream, tensor, place)

    def read_sparse(self, tensor: onnx.SparseTensorProto) -> np.ndarray:
        values, indices = self.read(tensor.values), self.read(tensor.indices)
        dense = np.zeros(tensor.dims, values.dtype)
        dense[np.unravel_index(indices, dense.shape) if indices.ndim == 1 else tuple(indices.T)] = values
        return dense

    def _external(self, location: str) -> Path:
        if self._path is None:
            raise Error(f"the model keeps data in {location!r}, so it has to be loaded from its path")
        # Hub caches link both the model and its data into one other folder.
        folders = self._path.parent.resolve(), self._path.resolve().parent
        file = (self._path.parent / location).resolve()
        if os.path.isabs(location) or not any(map(file.is_relative_to, folders)):
            raise Error(f"the external data {location!r} is outside the model's folder")
        if not file.is_file():
            raise Error(f"the external data {location!r} is missing from {self._path.parent}")
        return file


def _read_at(stream: Any, tensor: onnx.TensorProto, place: dict[str, str]) -> np.ndarray:
    dtype, offset = DTYPES[tensor.data_type], int(place.get("offset", 0))
    size = math.prod(tensor.dims) * dtype.itemsize
    if int(place.get("length", size)) != size or not 0 <= offset <= stream.seek(0, os.SEEK_END) - size:
        raise Error(f"the data of tensor {tensor.name!r} is cut short, or doesn't match its shape")
    array = np.empty(tensor.dims, dtype)
    stream.seek(offset)
    if stream.readinto(array.reshape(-1).view(np.uint8)) != size:
        raise Error(f"the data of tensor {tensor.name!r} is cut short")
    return array


@contextmanager
def open_model(source: Any) -> Iterator[tuple[onnx.ModelProto, TensorReader]]:
    if isinstance(source, onnx.ModelProto):
        yield source, TensorReader()
        return
    if not isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
        raise Error(f"the model must be a path, bytes or a ModelProto, got {type(source).__name__}")
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    with path.open("rb") if path else io.BytesIO(source) as stream:  # type: ignore[arg-type]
        try:
            model = skim(stream)
        except DecodeError as cause:
            raise Error(f"{path or 'the data'} is cut short, corrupt or not an ONNX model ({cause})") from cause
        yield model, TensorReader(stream, path)
