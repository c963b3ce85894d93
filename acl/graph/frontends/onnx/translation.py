"""Translating ONNX's records into nodes and constants, with the model's own functions written out."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.formats import onnx
from acl.graph.frontends.assembly import MOST_NESTING, MOST_NODES, captures, in_running_order, refuse_unsupported
from acl.graph.frontends.onnx.functions import TOO_DEEP, TOO_MANY, check_expansion
from acl.graph.network.definitions import objections
from acl.graph.network.nodes import NEWEST_OPSET, Network, Node, Subgraph, TensorSpec

_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
_DTYPES = {name: np.dtype(name) for name in _NAMES.split()}
_TYPE_ATTRIBUTES = frozenset(["to", "dtype", "output_dtype", "output_datatype", "output_type"])
_GRAPH_ATTRIBUTES = frozenset(["body", "then_branch", "else_branch"])
_CONSTANT_TYPES = {"value_float": "float32", "value_floats": "float32", "value_int": "int64", "value_ints": "int64"}
# 4-bit codes are held in bytes. By their type: that of the bytes, and their range.
_NIBBLES = {"int4": ("int8", -8, 7), "uint4": ("uint8", 0, 15)}
_FIRST_WITH_DEFAULTS = 4  # Before this IR version, every initializer had to be listed as an input.


class Scope:
    """A graph's or a function's body: the network's names for its values, and what its nodes are read under.

    `arguments` are the attributes of the function that it is in, each with the scope where it was written.
    """

    def __init__(self, outer: Scope | None, opset: int, arguments: dict[str, tuple[Any, Scope]], depth: int) -> None:
        if depth > MOST_NESTING:
            raise Error(TOO_DEEP)
        self.outer, self.opset, self.arguments, self.depth = outer, opset, arguments, depth
        self.names = {"": ""}

    def declare(self, names: list[str], prefix: str) -> None:
        count = len(self.names) + len(names)
        self.names |= {name: prefix + name for name in names}
        if len(self.names) < count or any(name.startswith("\0") for name in names):
            raise Error("every value needs a name of its own")

    def find(self, name: str) -> str:
        if name in self.names:
            return self.names[name]
        if self.outer is None:
            raise Error(f"nothing in the model produces the value {name!r}")
        return self.outer.find(name)


class Translation:
    def __init__(self, model: onnx.Model) -> None:
        self._model = model
        self._constants: dict[str, np.ndarray] = {}
        self._widened: dict[str, str] = {}  # The types of the constants that had 4 bits.
        self._unsupported: set[str] = set()
        self._prefixes = (f"\0{number}/" for number in itertools.count())
        self._room = MOST_NODES

    def network(self) -> Network:
        model, graph = self._model, self._model.graph
        check_expansion(model)
        body = self._graph(graph, Scope(None, self._opset(model.opsets, 1), {}, 0), "")
        inputs = tuple(self._end(each) for each in graph.inputs if each.name not in graph.initializers)
        outputs = tuple(map(self._end, graph.outputs))
        self._unsupported.update(f"the untyped input {spec.name!r}" for spec in inputs if spec.dtype is None)
        for node in body.nodes:
            if node.op == "Dropout" and len(node.inputs) == 3 and np.any(self._constants.get(node.inputs[2], False)):
                self._unsupported.add("Dropout with training_mode")
        refuse_unsupported(self._unsupported)
        listed = graph.inputs if model.ir_version >= _FIRST_WITH_DEFAULTS else []
        defaults = tuple(
            _spec(each)._replace(dtype=self._constants[each.name].dtype)
            for each in listed
            if each.name in graph.initializers and each.name not in self._widened
        )
        return Network(body.nodes, inputs, outputs, self._constants, defaults=defaults, metadata=model.metadata)

    def _opset(self, opsets: dict[str, int], default: int) -> int:
        if (opset := opsets.get("", default)) > NEWEST_OPSET:
            self._unsupported.add(f"opset {opset}, as the newest is {NEWEST_OPSET}")
        return opset

    def _dtype(self, type: str) -> np.dtype:
        if type not in _DTYPES:
            self._unsupported.add(f"the type {type}")
        return _DTYPES.get(type, _DTYPES["uint8"])

    def _end(self, value: onnx.Value) -> TensorSpec:
        """An input or output of the model."""
        if value.kind != "tensor":
            self._unsupported.add(f"an input or output of {value.kind} type")
            return TensorSpec(value.name, None, np.dtype(object))
        return TensorSpec(value.name, value.shape, self._dtype(value.type) if value.type else None)

    def _array(self, tensor: onnx.Tensor) -> np.ndarray:
        array = tensor.array()
        return np.zeros((), self._dtype(tensor.type)) if array is None else array

    def _store(self, name: str, tensor: onnx.Tensor) -> None:
        self._constants[name] = self._array(tensor)
        if tensor.type in _NIBBLES:
            self._widened[name] = tensor.type

    def _graph(self, graph: onnx.Graph, scope: Scope, prefix: str) -> Subgraph:
        inputs = [each.name for each in graph.inputs if each.name not in graph.initializers]
        scope.declare([*graph.initializers, *inputs, *_outputs_of(graph.nodes)], prefix)
        for name, tensor in graph.initializers.items():
            self._store(prefix + name, tensor)
        nodes = in_running_order(self._nodes(graph.nodes, scope))
        outputs = tuple(scope.find(each.name) for each in graph.outputs)
        if "" in outputs:
            raise Error("every output needs a name")
        return Subgraph(nodes, tuple(map(scope.find, inputs)), outputs, tuple(map(_spec, graph.outputs)))

    def _nodes(self, records: list[onnx.Node], scope: Scope) -> list[Node]:
        self._room -= len(records) + 1 if scope.depth else 0  # A graph that is passed as an attribute multiplies too.
        if self._room < 0:
            raise Error(TOO_MANY)
        nodes, functions = list[Node](), self._model.functions
        for record in records:
            inputs, outputs = tuple(map(scope.find, record.inputs)), tuple(map(scope.find, record.outputs))
            attributes = _resolved(record.attributes, scope)
            if functions and (function := functions.get((record.domain, record.op, record.overload))):
                nodes += self._call(function, record, inputs, outputs, attributes, scope)
            elif record.op == "Constant" and not record.domain:
                self._constant(outputs, attributes)
            else:
                nodes += self._operator(record, inputs, outputs, attributes, scope)
        return nodes

    def _call(
        self,
        function: onnx.Function,
        record: onnx.Node,
        inputs: tuple[str, ...],
        outputs: tuple[str, ...],
        attributes: dict[str, tuple[Any, Scope]],
        caller: Scope,
    ) -> list[Node]:
        if len(inputs) > len(function.inputs) or len(outputs) > len(function.outputs):
            raise Error(f"the function {record.op} is called with more inputs or outputs than it has")
        scope = Scope(None, self._opset(function.opsets, caller.opset), {}, caller.depth + 1)
        scope.arguments = {key: (value, scope) for key, value in function.defaults.items()} | attributes
        made = _outputs_of(function.nodes)
        scope.declare([*function.inputs, *made], next(self._prefixes))
        scope.names.update(itertools.zip_longest(function.inputs, inputs, fillvalue=""))
        # A result takes the caller's name for it, unless it is an input or is returned twice.
        unnamed, copied = set(made), []
        for inner, outer in zip(function.outputs, outputs, strict=False):
            if outer and inner in unnamed:
                unnamed.remove(inner)
                scope.names[inner] = outer
            elif outer:
                copied.append(Node("Identity", (scope.find(inner),), (outer,), {}, record.name or record.op))
        return self._nodes(function.nodes, scope) + copied

    def _constant(self, outputs: tuple[str, ...], attributes: dict[str, tuple[Any, Scope]]) -> None:
        if len(outputs) != 1 or len(attributes) != 1 or not outputs[0]:
            raise Error("a Constant needs one output and one value")
        ((key, (value, _)),) = attributes.items()
        if isinstance(value, onnx.Tensor):
            self._store(outputs[0], value)
        elif key.startswith("value_string"):
            self._dtype("string")
        elif key in _CONSTANT_TYPES and np.asarray(value).dtype.kind in "if":
            with np.errstate(all="ignore"):
                self._constants[outputs[0]] = np.asarray(value).astype(_CONSTANT_TYPES[key])
        else:
            raise Error(f"the Constant {outputs[0]!r} has no value of the kind that {key!r} names")

    def _operator(
        self,
        record: onnx.Node,
        inputs: tuple[str, ...],
        outputs: tuple[str, ...],
        attributes: dict[str, tuple[Any, Scope]],
        scope: Scope,
    ) -> list[Node]:
        op = f"{record.domain}.{record.op}" if record.domain else record.op
        name, after = record.name or next(filter(None, record.outputs), op), []
        if op == "com.microsoft.QLinearSoftmax" and "opset" in attributes:
            attributes["softmax_opset"] = attributes.pop("opset")
        elif op == "com.microsoft.GatherBlockQuantized" and inputs and inputs[0] in self._widened:
            attributes["widened"] = 1, scope
        elif record.op == "QuantizeLinear" and (nibbles := self._nibbles_written(inputs, attributes)):
            wide, low, high = _NIBBLES[nibbles]
            attributes["output_dtype"] = _DTYPES[wide], scope
            codes = next(self._prefixes)
            after, outputs = [Node("Clip", (codes,), outputs, {"min": low, "max": high}, name)], (codes,)
        options = {key: self._attribute(key, *written, scope.depth) for key, written in attributes.items()}
        bodies = [value for value in options.values() if type(value) is Subgraph]
        node = Node(op, inputs, outputs, options, name, scope.opset, captures(bodies) if bodies else ())
        self._unsupported.update(objections(node))
        return [node, *after]

    def _nibbles_written(self, inputs: tuple[str, ...], attributes: dict[str, tuple[Any, Scope]]) -> str | None:
        code = attributes.get("output_dtype", [0])[0]
        if isinstance(code, int) and onnx.type_name(code) in _NIBBLES:
            return onnx.type_name(code)
        return self._widened.get(inputs[2]) if len(inputs) > 2 else None

    def _attribute(self, key: str, value: Any, scope: Scope, depth: int) -> Any:
        kind = type(value)
        if key in _GRAPH_ATTRIBUTES and kind is not onnx.Graph:
            raise Error(f"the attribute {key} must be a graph")
        if kind is int and key in _TYPE_ATTRIBUTES:
            return self._dtype(onnx.type_name(value)) if value else None
        if kind is onnx.Tensor:
            return self._array(value)
        if kind is onnx.Graph:
            return self._graph(value, Scope(scope, scope.opset, scope.arguments, depth + 1), next(self._prefixes))
        return _spec(value) if kind is onnx.Value else value


def _spec(value: onnx.Value) -> TensorSpec:
    return TensorSpec(value.name, value.shape, _DTYPES.get(value.type or ""))


def _outputs_of(nodes: list[onnx.Node]) -> list[str]:
    return [name for node in nodes for name in node.outputs if name]


def _resolved(attributes: dict[str, Any], scope: Scope) -> dict[str, tuple[Any, Scope]]:
    """Each attribute with the scope where it was written. One that refers to what the call left out is left out."""
    resolved = {}
    for key, value in attributes.items():
        if type(value) is not onnx.Reference:
            resolved[key] = value, scope
        elif value.name in scope.arguments:
            resolved[key] = scope.arguments[value.name]
    return resolved
