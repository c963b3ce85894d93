"""The fields of onnx.proto that running a model needs. Repeated ones are named in the plural."""

from __future__ import annotations

from acl.formats.onnx.protobuf import (
    DOUBLE_SPANS,
    FLOAT_SPANS,
    INT,
    INTS,
    MESSAGE,
    MESSAGES,
    SPAN,
    TEXT,
    TEXTS,
    VARINT_SPANS,
    Schema,
    schema,
)

_ENTRY = schema(key=(1, TEXT), value=(2, TEXT))
_OPSET = schema(domain=(1, TEXT), version=(2, INT))

_TENSOR = schema(
    dims=(1, INTS),
    data_type=(2, INT),
    float_data=(4, FLOAT_SPANS),
    int32_data=(5, VARINT_SPANS),
    int64_data=(7, VARINT_SPANS),
    name=(8, TEXT),
    raw_data=(9, SPAN),
    double_data=(10, DOUBLE_SPANS),
    uint64_data=(11, VARINT_SPANS),
    external_data=(13, MESSAGES, _ENTRY),
    data_location=(14, INT),
)
_SPARSE_TENSOR = schema(values=(1, MESSAGE, _TENSOR), indices=(2, MESSAGE, _TENSOR), dims=(3, INTS))

_SHAPE = schema(dims=(1, MESSAGES, schema(value=(1, INT), param=(2, TEXT))))
_TYPE = schema(
    tensor=(1, MESSAGE, schema(elem_type=(1, INT), shape=(2, MESSAGE, _SHAPE))),
    sequence=(4, SPAN),
    map=(5, SPAN),
    opaque=(7, SPAN),
    sparse_tensor=(8, SPAN),
    optional=(9, SPAN),
)
_VALUE = schema(name=(1, TEXT), type=(2, MESSAGE, _TYPE))

_GRAPH: Schema = {}  # Filled below: it holds nodes, whose attributes hold graphs.
_ATTRIBUTE = schema(
    name=(1, TEXT),
    float=(2, FLOAT_SPANS),
    int=(3, INT),
    string=(4, TEXT),
    tensor=(5, MESSAGE, _TENSOR),
    graph=(6, MESSAGE, _GRAPH),
    floats=(7, FLOAT_SPANS),
    ints=(8, INTS),
    strings=(9, TEXTS),
    tensors=(10, MESSAGES, _TENSOR),
    graphs=(11, MESSAGES, _GRAPH),
    type_proto=(14, MESSAGE, _TYPE),
    type_protos=(15, MESSAGES, _TYPE),
    type=(20, INT),
    ref_attr_name=(21, TEXT),
    sparse_tensor=(22, MESSAGE, _SPARSE_TENSOR),
    sparse_tensors=(23, MESSAGES, _SPARSE_TENSOR),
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
    inputs=(1, TEXTS),
    outputs=(2, TEXTS),
    name=(3, TEXT),
    op_type=(4, TEXT),
    attributes=(5, MESSAGES, _ATTRIBUTE),
    domain=(7, TEXT),
    overload=(8, TEXT),
)
_GRAPH |= schema(
    nodes=(1, MESSAGES, _NODE),
    initializers=(5, MESSAGES, _TENSOR),
    inputs=(11, MESSAGES, _VALUE),
    outputs=(12, MESSAGES, _VALUE),
    sparse_initializers=(15, MESSAGES, _SPARSE_TENSOR),
)
_FUNCTION = schema(
    name=(1, TEXT),
    inputs=(4, TEXTS),
    outputs=(5, TEXTS),
    nodes=(7, MESSAGES, _NODE),
    opsets=(9, MESSAGES, _OPSET),
    domain=(10, TEXT),
    defaults=(11, MESSAGES, _ATTRIBUTE),
    overload=(13, TEXT),
)
HEADER = schema(
    producer_name=(2, TEXT),
    domain=(4, TEXT),
    model_version=(5, INT),
    doc_string=(6, TEXT),
    graph=(7, MESSAGE, schema(name=(2, TEXT), doc_string=(10, TEXT))),
)
MODEL = schema(
    ir_version=(1, INT),
    graph=(7, MESSAGE, _GRAPH),
    opsets=(8, MESSAGES, _OPSET),
    metadata=(14, MESSAGES, _ENTRY),
    functions=(25, MESSAGES, _FUNCTION),
)
