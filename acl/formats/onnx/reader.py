"""From an ONNX file's messages to records."""

from __future__ import annotations

from typing import Any

from acl._kernels.formats.protobuf import decode
from acl.core.errors import Error
from acl.formats.onnx.records import Function, Graph, Model, Node, Reference, Value, type_name
from acl.formats.onnx.schemas import ATTRIBUTE_FIELDS, HEADER, MODEL, Message
from acl.formats.onnx.tensors import TensorReader
from acl.formats.source import Corrupt, Source


def read_model(source: Source) -> Model:
    """The records don't need the source any more, which may then be closed."""
    if source.data[:32].startswith(b"version https://git-lfs"):
        raise Error(f"{source} is a Git LFS pointer, not the model; fetch that with `git lfs pull`")
    tensors = TensorReader(source)
    try:
        return _Reader(tensors).model(decode(source.data, MODEL))
    except Corrupt as cause:
        raise Corrupt(f"{source} is cut short, corrupt or not an ONNX model: {cause}") from None
    finally:
        tensors.close()


def read_header(source: Source) -> Message:
    """What the file says of itself, by the names in `schemas.HEADER`."""
    return decode(source.data, HEADER)


class _Reader:
    def __init__(self, tensors: TensorReader) -> None:
        self._tensors = tensors

    def model(self, model: Message) -> Model:
        graph, opsets = model.get("graph", {}), _opsets(model.get("opsets", []))
        if not opsets or "outputs" not in graph:
            raise Corrupt("it lacks a graph, outputs or an opset")
        functions = {
            (_domain(each), each.get("name", ""), each.get("overload", "")): self._function(each)
            for each in model.get("functions", ())
        }
        metadata = {entry.get("key", ""): entry.get("value", "") for entry in model.get("metadata", ())}
        return Model(self._graph(graph), opsets, functions, metadata, model.get("ir_version", 0))

    def _function(self, function: Message) -> Function:
        return Function(
            [self._node(node) for node in function.get("nodes", ())],
            function.get("inputs", []),
            function.get("outputs", []),
            self._attributes(function.get("defaults", [])),
            _opsets(function.get("opsets", [])),
        )

    def _graph(self, graph: Message) -> Graph:
        dense, sparse = graph.get("initializers", ()), graph.get("sparse_initializers", ())
        initializers = {each.get("name", ""): self._tensors.dense(each) for each in dense}
        initializers |= {each.get("values", {}).get("name", ""): self._tensors.sparse(each) for each in sparse}
        return Graph(
            [self._node(node) for node in graph.get("nodes", ())],
            [_value(each.get("type", {}), each.get("name", "")) for each in graph.get("inputs", ())],
            [_value(each.get("type", {}), each.get("name", "")) for each in graph.get("outputs", ())],
            initializers,
        )

    def _node(self, node: Message) -> Node:
        if "op_type" not in node:
            raise Corrupt(f"node {node.get('name', '')!r} has no operator")
        return Node(
            node["op_type"],
            node.get("inputs", []),
            node.get("outputs", []),
            self._attributes(node["attributes"]) if "attributes" in node else {},
            node.get("name", ""),
            _domain(node),
            node.get("overload", ""),
        )

    def _attributes(self, attributes: list[Message]) -> dict[str, Any]:
        return {attribute.get("name", ""): self._attribute(attribute) for attribute in attributes}

    def _attribute(self, attribute: Message) -> Any:
        if attribute.get("ref_attr_name"):
            return Reference(attribute["ref_attr_name"])
        field = ATTRIBUTE_FIELDS.get(attribute.get("type", 0))
        if field is None:
            raise Corrupt(f"attribute {attribute.get('name', '')!r} has no known type")
        # A writer may leave out a value that is zero or empty.
        value = attribute.get(field)
        if field == "int":
            return value or 0
        if field == "string":
            return value or ""
        if field in ("ints", "strings"):
            return value or []
        if field in ("float", "floats"):
            floats = self._tensors.floats(value or [])
            return floats if field == "floats" else floats[-1] if floats else 0.0
        read: Any = {
            "tensor": self._tensors.dense,
            "sparse_tensor": self._tensors.sparse,
            "graph": self._graph,
            "type_proto": _value,
        }[field.removesuffix("s")]
        return [read(each) for each in value or ()] if field.endswith("s") else read(value or {})


def _domain(message: Message) -> str:
    domain = message.get("domain", "")
    return "" if domain == "ai.onnx" else domain


def _opsets(entries: list[Message]) -> dict[str, int]:
    return {_domain(entry): entry.get("version", 0) for entry in entries}


def _value(type: Message, name: str = "") -> Value:
    if (kind := next(reversed(type), "tensor")) != "tensor":
        return Value(name, kind.replace("_", " "), None, None)
    tensor, shape = type.get("tensor", {}), None
    if "shape" in tensor:
        dims = tensor["shape"].get("dims", ())
        shape = tuple(dim["value"] if dim.get("value", -1) >= 0 else dim.get("param") or None for dim in dims)
    return Value(name, kind, type_name(tensor["elem_type"]) if tensor.get("elem_type") else None, shape)
