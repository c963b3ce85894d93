"""From a TFLite file's tables to records. The slots' numbers are the order of the fields in schema.fbs."""

from __future__ import annotations

import numpy as np

from acl._kernels.formats.flatbuffers import Buffer, Table
from acl.formats.source import Corrupt, Source, count_elements
from acl.formats.tflite import operators
from acl.formats.tflite.records import Model, Operator, Subgraph, Tensor

_TYPE_NAMES = """
    float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 complex128 uint64 resource variant uint32
    uint16 int4 bfloat16 int2 uint4 float8e4m3fn float8e5m2
""".split()  # noqa: SIM905
_DTYPES = {name: np.dtype(name) for name in _TYPE_NAMES[:17] if name not in ("string", "resource", "variant")}
_BYTE = np.dtype(np.uint8)
_LONGEST_METADATA = 1 << 24


def read_model(source: Source) -> Model:
    """The records don't need the source any more, which may then be closed."""
    try:
        return _Reader(source).model()
    except Corrupt as cause:
        raise Corrupt(f"{source} is a TFLite file, but is cut short or corrupt: {cause}") from None


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source, self._buffer = source, Buffer(source.data)
        self._root = self._buffer.root()
        self._buffers = self._root.tables(4)
        self._kinds = [_kind(code) for code in self._root.tables(1)]
        self._widened: dict[tuple[int, int, str], np.ndarray] = {}

    def model(self) -> Model:
        subgraphs = [self._subgraph(each) for each in self._root.tables(2)]
        if not subgraphs or not subgraphs[0].outputs:
            raise Corrupt("it has no outputs")
        metadata = {}
        for entry in self._root.tables(6):
            at, size = self._span(entry.scalar(1, "I"))
            if size <= _LONGEST_METADATA:
                self._buffer.claim(at, size)
                metadata[entry.text(0)] = self._source.data[at : at + size]
        return Model(subgraphs, metadata, self._root.text(3))

    def _subgraph(self, table: Table) -> Subgraph:
        tensors = [self._tensor(each) for each in table.tables(0)]
        steps = [self._operator(each) for each in table.tables(3)]
        inputs, outputs = table.numbers(1, "i"), table.numbers(2, "i")
        operands = [index for step in steps for index in step.inputs + step.outputs + step.intermediates if index != -1]
        if (named := [*inputs, *outputs, *operands]) and not 0 <= min(named) <= max(named) < len(tensors):
            raise Corrupt("it names a tensor that it doesn't have")
        return Subgraph(tensors, steps, inputs, outputs)

    def _operator(self, table: Table) -> Operator:
        if (index := table.scalar(0, "I")) >= len(self._kinds):
            raise Corrupt("it names an operator that it doesn't have")
        name, is_custom, fields = self._kinds[index]
        if is_custom:
            options = operators.custom_options(name, table.raw(5))
        else:
            options = operators.builtin_options(fields, table.table(4) or table.table(12) if fields else None)
        return Operator(name, is_custom, table.numbers(1, "i"), table.numbers(2, "i"), table.numbers(8, "i"), options)

    def _tensor(self, table: Table) -> Tensor:
        code, shape = table.scalar(1, "B"), table.numbers(0, "i")
        type = _TYPE_NAMES[code] if code < len(_TYPE_NAMES) else f"number {code}"
        signature = table.numbers(7, "i")
        if shape and min(shape) == -1:  # Some converters write what varies into the shape itself.
            shape, signature = tuple(1 if size == -1 else size for size in shape), shape
        tensor = Tensor(table.text(3), type, shape, signature if len(signature) == len(shape) else shape)
        count = count_elements(shape, tensor.name)
        tensor.is_variable = table.scalar(5, "?", False)
        if quantization := table.table(4):
            _read_quantization(quantization, tensor)
        if table.scalar(10, "I"):
            tensor.unread = "weights in another file"
        index, sparsity = table.scalar(2, "I"), table.table(6)
        at, size = self._span(index) if index else (0, 0)
        if (size or sparsity) and (type in _DTYPES or type in ("int4", "uint4")):
            tensor.data = self._values(tensor, count, at, size, sparsity).reshape(shape)
            tensor.data.setflags(write=False)
        return tensor

    def _span(self, index: int) -> tuple[int, int]:
        if index >= len(self._buffers):
            raise Corrupt("it names a buffer that it doesn't have")
        buffer = self._buffers[index]
        offset = buffer.scalar(1, "Q")  # A file of over 2 GB keeps its weights after the tables.
        return (offset, buffer.scalar(2, "Q")) if offset > 1 else buffer.vector(0)

    def _values(self, tensor: Tensor, count: int, at: int, size: int, sparsity: Table | None) -> np.ndarray:
        dtype = _DTYPES.get(tensor.type)
        if at + size > len(self._source.data):
            raise Corrupt(f"the data of tensor {tensor.name!r} runs past the end")
        places = None
        if sparsity:
            from acl.formats.tflite.sparsity import sparse_places

            places = sparse_places(sparsity, tensor.shape, 2 * size)
        stored = count if places is None else places.size
        if size < (stored * dtype.itemsize if dtype else (stored + 1) // 2):
            raise Corrupt(f"the data of tensor {tensor.name!r} doesn't fill its shape, {list(tensor.shape)}")
        if dtype and tensor.type != "bool":
            values = self._source.array(at, dtype, stored)
        elif (values := self._widened.get((at, stored, tensor.type))) is None:  # type: ignore[assignment]
            if dtype:
                values = self._source.array(at, _BYTE, stored) != 0
            else:
                from acl.formats.nibbles import unpack_nibbles

                values = unpack_nibbles(self._source.array(at, _BYTE, (stored + 1) // 2), stored, tensor.type == "int4")
            self._widened[at, stored, tensor.type] = values
        if places is None:
            return values
        self._buffer.claim(at, size)
        dense = self._source.zeros(count, values.dtype)
        dense[places] = values
        return dense


def _kind(code: Table) -> tuple[str, bool, list[operators.Field]]:
    # The first field could only count to 127, so newer operators have a second.
    name = operators.builtin_name(max(code.scalar(0, "b"), code.scalar(3, "i")))
    return (code.text(1), True, []) if name == "CUSTOM" else (name, False, operators.fields_of(name))


def _read_quantization(table: Table, tensor: Tensor) -> None:
    if table.scalar(4, "B"):
        tensor.unread = "blockwise or custom quantization"
    if not (scales := table.raw(2, 4)):
        return
    tensor.scales, zero_points = np.frombuffer(scales, np.float32), np.frombuffer(table.raw(3, 8), np.int64)
    count = tensor.scales.size
    if zero_points.size > 1 and zero_points.size != count:
        raise Corrupt(f"tensor {tensor.name!r} has {count} scales, but {zero_points.size} zero points")
    tensor.zero_points = zero_points if zero_points.size == count else np.full(count, zero_points.sum())
    if count > 1:
        # Older converters give a depthwise layer's bias the axis of its weights.
        tensor.axis = table.scalar(6, "i") if len(tensor.shape) > 1 else 0
        if not 0 <= tensor.axis < len(tensor.shape) or tensor.shape[tensor.axis] != count:
            raise Corrupt(f"the {count} scales of tensor {tensor.name!r} don't suit its shape, {list(tensor.shape)}")
