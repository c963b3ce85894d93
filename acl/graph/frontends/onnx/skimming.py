"""Parse a model but leave its large initializers in the file, as if they were external data.

`onnx.load` holds every weight twice, in the file's bytes and in the message, and that would be a model's peak memory.
This only finds where fields begin and end; the onnx package parses them.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from operator import length_hint
from typing import BinaryIO

import onnx
from google.protobuf.message import DecodeError

IN_MODEL_FILE = "#model"
_LARGE = 4096
_LONGEST_HEADER = 20  # A field's key and its length.
_FIXED_SIZES = {1: 8, 5: 4}  # By wire type.

# Protobuf keys of length-delimited fields.
_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER << 3 | 2
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER << 3 | 2
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER << 3 | 2


def _varint(header: Iterator[int]) -> int:
    value = shift = 0
    for byte in header:
        value |= (byte & 127) << shift
        if byte < 128:
            return value
        shift += 7
    raise DecodeError("a number is cut short")


def _merge_except(stream: BinaryIO, start: int, end: int, message: object, wanted: int) -> Iterator[tuple[int, int]]:
    """Parse a span into `message`, in order, but yield the spans of large `wanted` fields instead of parsing them."""
    parsed = position = start
    while position < end:
        stream.seek(position)
        read = stream.read(_LONGEST_HEADER)
        key = _varint(header := iter(read))
        size = _FIXED_SIZES.get(key & 7) or _varint(header) * (key & 7 == 2)
        content = position + len(read) - length_hint(header)
        if content + size > end:
            raise DecodeError("a field runs past the end")
        if key == wanted and size >= _LARGE:
            _merge(stream, parsed, position, message)
            yield content, content + size
            parsed = content + size
        position = content + size
    _merge(stream, parsed, end, message)


def _merge(stream: BinaryIO, start: int, end: int, message: object) -> None:
    stream.seek(start)
    message.MergeFromString(stream.read(end - start))  # type: ignore[attr-defined]


def skim(stream: BinaryIO) -> onnx.ModelProto:
    model = onnx.ModelProto()
    for graph in _merge_except(stream, 0, stream.seek(0, os.SEEK_END), model, _GRAPH):
        for initializer in _merge_except(stream, *graph, model.graph, _INITIALIZER):
            tensor = model.graph.initializer.add()
            spans = list(_merge_except(stream, *initializer, tensor, _RAW_DATA))  # Later fields may name a location.
            for start, end in spans:
                tensor.data_location = onnx.TensorProto.EXTERNAL
                for key, value in {"location": IN_MODEL_FILE, "offset": start, "length": end - start}.items():
                    tensor.external_data.add(key=key, value=str(value))
    return model
