"""The fields of onnx.proto that running a model needs. Repeated ones are named in the plural."""

from __future__ import annotations

from typing import Any

from acl._kernels.formats.protobuf import schema

Message = dict[str, Any]

_ENTRY = schema(key=(1, "text"), value=(2, "text"))
_OPSET = schema(domain=(1, "text"), version=(2, "int"))

_TENSOR = schema(
    dims=(1, "ints"),
    data_type=(2, "int"),
    float_data=(4, "float spans"),
    int32_data=(5, "varint spans"),
    int64_data=(7, "varint spans"),
    name=(8, "text"),
    raw_data=(9, "span"),
    double_data=(10, "double spans"),
    uint64_data=(11, "varint spans"),
    external_data=(13, "messages", _ENTRY),
    data_location=(14, "int"),
)
_SPARSE_TENSOR = schema(values=(1, "message", _TENSOR), indices=(2, "message", _TENSOR), dims=(3, "ints"))

_SHAPE = schema(dims=(1, "messages", schema(value=(1, "int"), param=(2, "text"))))
_TYPE = schema(
    tensor=(1, "message", schema(elem_type=(1, "int"), shape=(2, "message", _SHAPE))),
    sequence=(4, "span"),
    map=(5, "span"),
    opaque=(7, "span"),
    sparse_tensor=(8, "span"),
    optional=(9, "span"),
)
_VALUE = schema(name=(1, "text"), type=(2, "message", _TYPE))

_GRAPH: dict[int, Any] = {}  # Filled below: it holds nodes, whose attributes hold graphs.
_ATTRIBUTE = schema(
    name=(1, "text"),
    float=(2, "float spans"),
    int=(3, "int"),
    string=(4, "text"),
    tensor=(5, "message", _TENSOR),
    graph=(6, "message", _GRAPH),
    floats=(7, "float spans"),
    ints=(8, "ints"),
    strings=(9, "texts"),
    tensors=(10, "messages", _TENSOR),
    graphs=(11, "messages", _GRAPH),
    type_proto=(14, "message", _TYPE),
    type_protos=(15, "messages", _TYPE),
    type=(20, "int"),
    ref_attr_name=(21, "text"),
    sparse_tensor=(22, "message", _SPARSE_TENSOR),
    sparse_tensors=(23, "messages", _SPARSE_TENSOR),
)
# The field that holds an attribute's value, by AttributeProto.AttributeType.
ATTRIBUTE_FIELDS = {
    1: "float",
    2: "int",
    3: "string",
    4: "tensor",
    5: "graph",
    6: "floats",
    7: "ints",
    8: "strings",
    9: "tensors",
    10: "graphs",
    11: "sparse_tensor",
    12: "sparse_tensors",
    13: "type_proto",
    14: "type_protos",
}
_NODE = schema(
    inputs=(1, "texts"),
    outputs=(2, "texts"),
    name=(3, "text"),
    op_type=(4, "text"),
    attributes=(5, "messages", _ATTRIBUTE),
    domain=(7, "text"),
    overload=(8, "text"),
)
_GRAPH |= schema(
    nodes=(1, "messages", _NODE),
    initializers=(5, "messages", _TENSOR),
    inputs=(11, "messages", _VALUE),
    outputs=(12, "messages", _VALUE),
    sparse_initializers=(15, "messages", _SPARSE_TENSOR),
)
_FUNCTION = schema(
    name=(1, "text"),
    inputs=(4, "texts"),
    outputs=(5, "texts"),
    nodes=(7, "messages", _NODE),
    opsets=(9, "messages", _OPSET),
    domain=(10, "text"),
    defaults=(11, "messages", _ATTRIBUTE),
    overload=(13, "text"),
)
HEADER = schema(
    producer_name=(2, "text"),
    domain=(4, "text"),
    model_version=(5, "int"),
    doc_string=(6, "text"),
    graph=(7, "message", schema(name=(2, "text"), doc_string=(10, "text"))),
)
MODEL = schema(
    ir_version=(1, "int"),
    graph=(7, "message", _GRAPH),
    opsets=(8, "messages", _OPSET),
    metadata=(14, "messages", _ENTRY),
    functions=(25, "messages", _FUNCTION),
)
