"""From a TensorProto to its values, in whichever of the four ways it stores them."""

from __future__ import annotations

import numpy as np

from acl._kernels.formats.protobuf import varints
from acl.formats.onnx.records import Tensor, type_name
from acl.formats.onnx.schemas import Message
from acl.formats.source import Corrupt, Source, count_elements

# By type: the field that lists the values where there is no raw data, and the NumPy type that holds them.
_STORAGE = {
    **{name: ("int32_data", np.dtype(name)) for name in ("bool", "int8", "int16", "int32", "uint8", "uint16")},
    "float16": ("int32_data", np.dtype("float16")),
    "int4": ("int32_data", np.dtype("uint8")),
    "uint4": ("int32_data", np.dtype("uint8")),
    "int64": ("int64_data", np.dtype("int64")),
    "uint32": ("uint64_data", np.dtype("uint32")),
    "uint64": ("uint64_data", np.dtype("uint64")),
    "float32": ("float_data", np.dtype("float32")),
    "float64": ("double_data", np.dtype("float64")),
}
_EXTERNAL = 1
_LEAST_SHARED = 4096  # Fewer bytes are simply copied.


class TensorReader:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._paths: dict[str, str] = {}
        self._files: dict[str, Source] = {}

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def dense(self, tensor: Message) -> Tensor:
        name, shape = tensor.get("name", ""), tuple(tensor.get("dims", ()))
        if not tensor.get("data_type"):
            raise Corrupt(f"tensor {name!r} has no type")
        type, count = type_name(tensor["data_type"]), count_elements(shape, name)
        if type not in _STORAGE:
            return Tensor(type, shape, None)
        field, dtype = _STORAGE[type]
        is_packed = type.endswith("int4")
        count = (count + 1) // 2 if is_packed else count
        if tensor.get("data_location") == _EXTERNAL:
            values = self._external(tensor, dtype, count)
        elif "raw_data" in tensor and field not in tensor:
            values = self._fixed([tensor["raw_data"]], dtype)
        elif field in ("float_data", "double_data"):
            values = self._fixed(tensor.get(field, []), dtype)
        else:  # float16 is listed by its bits.
            values = np.frombuffer(varints(self._joined(tensor.get(field, [])), dtype.itemsize), dtype)
        if values is None or values.size != count:
            raise Corrupt(f"the data of tensor {name!r} doesn't match its shape, {list(shape)}")
        if type == "bool":  # Any byte but 0 is true, and kernels may count on 1.
            values = values.view(np.uint8) != 0
        values.setflags(write=False)
        return Tensor(type, shape, values if is_packed else values.reshape(shape))

    def sparse(self, tensor: Message) -> Tensor:
        name, shape = tensor.get("values", {}).get("name", ""), tuple(tensor.get("dims", ()))
        stored, count = self.dense(tensor.get("values", {})), count_elements(shape, name)
        if stored.type.endswith("int4"):
            return Tensor(f"sparse {stored.type}", shape, None)
        if (values := stored.data) is None:
            return Tensor(stored.type, shape, None)
        dense = self._source.zeros(count, values.dtype)
        if values.size:
            indices = self.dense(tensor.get("indices", {})).array()
            if indices is None or indices.dtype.kind != "i" or values.ndim != 1:
                raise Corrupt(f"sparse tensor {name!r} needs a list of values, and integers as their indices")
            # An index is either a place in the flat tensor, or a row of coordinates.
            sizes = (count,) if indices.ndim == 1 else shape
            if indices.shape not in ((values.size,), (values.size, len(shape) or 1)) or not sizes:
                raise Corrupt(f"sparse tensor {name!r} needs an index for each value")
            indices = indices.reshape(values.size, -1)
            if ((indices < 0) | (indices >= sizes)).any():
                raise Corrupt(f"sparse tensor {name!r} has an index outside its shape")
            dense.reshape(sizes)[tuple(indices.T)] = values
        dense.flags.writeable = False
        return Tensor(stored.type, shape, dense.reshape(shape))

    def floats(self, spans: list[tuple[int, int]]) -> list[float]:
        if len(joined := self._joined(spans)) % 4:
            raise Corrupt("a list of floats is cut short")
        return list(memoryview(joined).cast("f"))

    def _joined(self, spans: list[tuple[int, int]]) -> bytes:
        return b"".join([self._source.data[start:end] for start, end in spans])

    def _fixed(self, spans: list[tuple[int, int]], dtype: np.dtype) -> np.ndarray | None:
        if len(spans) == 1 and (size := spans[0][1] - spans[0][0]) >= _LEAST_SHARED:
            return None if size % dtype.itemsize else self._source.array(spans[0][0], dtype, size // dtype.itemsize)
        joined = self._joined(spans)
        return None if len(joined) % dtype.itemsize else np.frombuffer(joined, dtype)

    def _external(self, tensor: Message, dtype: np.dtype, count: int) -> np.ndarray | None:
        from acl.formats.onnx.external import find_external

        place = {entry.get("key"): entry.get("value", "") for entry in tensor.get("external_data", ())}
        location, size = place.get("location", ""), count * dtype.itemsize
        try:
            offset, length = int(place.get("offset") or 0), int(place.get("length") or size)
        except ValueError:
            raise Corrupt(f"the offset or length of tensor {tensor.get('name', '')!r} isn't a number") from None
        if location not in self._paths:
            self._paths[location] = find_external(self._source.path, location)
        path = self._paths[location]
        if path not in self._files:
            if len(self._files) > 64:  # Some models have a file for each tensor, and descriptors run out.
                self.close()
            self._files[path] = Source(path)
        try:
            return self._files[path].array(offset, dtype, count) if length in (0, size) else None
        except Corrupt as cause:
            raise Corrupt(f"in {location!r}, {cause}") from None
