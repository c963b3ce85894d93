"""Translating ONNX's messages into nodes and constants."""

from __future__ import annotations

import heapq
import itertools
from collections import ChainMap
from typing import Any

import numpy as np
import onnx

from acl.core.errors import Error
from acl.graph.frontends.onnx.files import DTYPES, TensorReader
from acl.graph.frontends.onnx.functions import operator_name
from acl.graph.network.definitions import objections
from acl.graph.network.nodes import Network, Node, Subgraph, TensorSpec

_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")
_KINDS = onnx.AttributeProto

Scope = ChainMap[str, str]  # From a graph's names to the network's.


class Translation:
    def __init__(self, model: onnx.ModelProto, tensors: TensorReader) -> None:
        self._graph, self._tensors = model.graph, tensors
        self._opsets = {
            entry.domain.replace("ai.onnx", "", entry.domain == "ai.onnx"): entry.version
            for entry in model.opset_import
        }
        self._constants: dict[str, np.ndarray] = {}
        self._unsupported: set[str] = set()
        self._subgraphs = itertools.count()

    def network(self) -> Network:
        if self._opsets.get("", 0) > onnx.defs.onnx_opset_version():
            self._unsupported.add(f"opset {self._opsets['']}, which is newer than the installed onnx package")
        body = self._translate(self._graph, ChainMap(), "")
        inputs = tuple(self._spec(value) for value in self._graph.input if value.name in body.inputs)
        outputs = tuple(self._spec(value) for value in self._graph.output)
        self._unsupported.update(f"the untyped input {spec.name!r}" for spec in inputs if spec.dtype is None)
        self._refuse_training(body)
        if self._unsupported:
            raise Error(f"the model uses what isn't supported: {'; '.join(sorted(self._unsupported))}")
        return Network(body.nodes, inputs, outputs, self._constants)

    def _refuse_training(self, body: Subgraph) -> None:
        for node in body.nodes:
            if node.op == "Dropout" and len(node.inputs) == 3 and np.any(self._constants.get(node.inputs[2], False)):
                self._unsupported.add("Dropout with training_mode")

    def _dtype(self, code: int) -> np.dtype | None:
        if code and code not in DTYPES:
            names = {number: name for name, number in onnx.TensorProto.DataType.items()}
            self._unsupported.add(f"the type {names.get(code, str(code)).lower()}")
        return DTYPES.get(code)

    def _spec(self, value: onnx.ValueInfoProto) -> TensorSpec:
        kind, tensor = value.type.WhichOneof("value"), value.type.tensor_type
        if kind not in (None, "tensor_type"):
            self._unsupported.add(f"an input or output of {kind.replace('_', ' ')}")
            return TensorSpec(value.name, None, np.dtype(object))
        sizes = (
            d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or None
            for d in tensor.shape.dim
        )
        dtype = self._dtype(tensor.elem_type) or (np.dtype(object) if tensor.elem_type else None)
        return TensorSpec(value.name, tuple(sizes) if tensor.HasField("shape") else None, dtype)

    def _tensor(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> np.ndarray:
        if isinstance(tensor, onnx.SparseTensorProto):
            return self._tensors.read_sparse(tensor) if self._dtype(tensor.values.data_type) else np.zeros(())
        if not tensor.data_type:
            raise Error(f"tensor {tensor.name!r} has no type")
        return np.zeros(()) if self._dtype(tensor.data_type) is None else self._tensors.read(tensor)

    def _translate(self, graph: onnx.GraphProto, outer: Scope, prefix: str) -> Subgraph:
        stored = {tensor.name: tensor for tensor in graph.initializer}
        stored |= {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        inputs = [value.name for value in graph.input if value.name not in stored]
        defined = [*stored, *inputs, *(name for node in graph.node for name in node.output if name)]
        scope = outer.new_child({name: prefix + name for name in defined})
        if len(scope.maps[0]) < len(defined) or "" in scope:
            raise Error("every value needs a name of its own")
        self._constants |= {prefix + name: self._tensor(tensor) for name, tensor in stored.items()}
        names = dict(scope) | {"": ""}
        try:
            nodes = [node for proto in graph.node if (node := self._node(proto, scope, names))]
            outputs = tuple(scope[value.name] for value in graph.output)
        except KeyError as missing:
            raise Error(f"nothing in the model produces the value {missing}") from None
        return Subgraph(_in_running_order(nodes), tuple(prefix + name for name in inputs), outputs)

    def _node(self, proto: onnx.NodeProto, scope: Scope, names: dict[str, str]) -> Node | None:
        op, outputs = operator_name(proto), tuple(names[name] for name in proto.output)
        attributes = {attribute.name: self._attribute(attribute, scope) for attribute in proto.attribute}
        if op == "Constant":
            ((key, value),) = attributes.items()
            if key.startswith("value_string"):
                self._dtype(onnx.TensorProto.STRING)
            self._constants[outputs[0]] = np.asarray(value, {"value_f": np.float32, "value_i": np.int64}.get(key[:7]))
            return None
        if op == "com.microsoft.QLinearSoftmax" and "opset" in attributes:
            attributes["softmax_opset"] = attributes.pop("opset")
        bodies = [value for value in attributes.values() if isinstance(value, Subgraph)]
        captures = tuple(dict.fromkeys(name for body in bodies for name in _free_names(body)))
        inputs = tuple(names[name] for name in proto.input)
        name, opset = proto.name or next(filter(None, proto.output), op), self._opsets.get("", 1)
        node = Node(op, inputs, outputs, attributes, name, opset, captures)
        self._unsupported.update(objections(node))
        return node

    def _attribute(self, attribute: onnx.AttributeProto, scope: Scope) -> Any:
        kind = attribute.type
        if kind == _KINDS.INT:
            return self._dtype(attribute.i) if attribute.name in _TYPE_ATTRIBUTES else attribute.i
        if kind == _KINDS.GRAPH:
            return self._translate(attribute.g, scope, f"\0{next(self._subgraphs)}/")
        value = onnx.helper.get_attribute_value(attribute)
        if kind in (_KINDS.TENSOR, _KINDS.SPARSE_TENSOR):
            return self._tensor(value)
        if kind == _KINDS.STRINGS:
            return [item.decode(errors="replace") for item in value]
        return value.decode(errors="replace") if kind == _KINDS.STRING else value


def _free_names(body: Subgraph) -> list[str]:
    defined = {"", *body.inputs, *(name for node in body.nodes for name in node.outputs)}
    return [
        name for name in (*(name for node in body.nodes for name in node.reads), *body.outputs) if name not in defined
    ]


def _in_running_order(nodes: list[Node]) -> tuple[Node, ...]:
    """Sort so that every value is made before it is read, keeping the file's order where that allows."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.outputs if name}
    needs = [{makers[name] for name in node.reads if name in makers} for node in nodes]
    followers: list[list[int]] = [[] for _ in nodes]
    for index, earlier in enumerate(needs):
        for maker in earlier:
            followers[maker].append(index)
    ready, ordered = [index for index, earlier in enumerate(needs) if not earlier], []
    while ready:
        done = heapq.heappop(ready)
        ordered.append(nodes[done])
        for index in followers[done]:
            needs[index].remove(done)
            if not needs[index]:
                heapq.heappush(ready, index)
    if len(ordered) < len(nodes):
        stuck = next(node for node, earlier in zip(nodes, needs, strict=True) if earlier)
        raise Error(f"the graph has a cycle, at or before node {stuck.name!r}")
    return tuple(ordered)
