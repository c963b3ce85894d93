"""Translating TFLite's records into nodes and constants.

An operator becomes a node `tflite.NAME`. What TFLite does by side effects, this does by names: a variable is the name
of its latest value, and a subgraph is written out wherever it is called.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from acl._kernels.scheduler.pages import Pages
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.formats import tflite
from acl.graph.frontends.assembly import captures, refuse_unsupported
from acl.graph.frontends.tflite.subgraphs import check_expansion
from acl.graph.frontends.tflite.tensors import DTYPES, detection_shapes, real_bias, scaling_of, zeros_like
from acl.graph.ir.symbols import Symbol, constant
from acl.graph.network.definitions import objections
from acl.graph.network.definitions.tflite.operands import Operands
from acl.graph.network.nodes import Network, Node, Subgraph, TensorSpec
from acl.graph.network.tracing import trace
from acl.runtime.kernels import address_of

# The places of a layer's input, weights and bias.
_LAYERS = dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D", "FULLY_CONNECTED"), (0, 1, 2))
_LAYERS["TRANSPOSE_CONV"] = 2, 1, 3
_LAYERS["SVDF"] = 4, 2, 3  # Its bias is added to the state times the second weights.
# The places of a recurrent layer's states.
_STATES = {
    **dict.fromkeys(("SVDF", "RNN", "UNIDIRECTIONAL_SEQUENCE_RNN"), (4,)),
    **dict.fromkeys(("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"), (18, 19)),
    "BIDIRECTIONAL_SEQUENCE_RNN": (4, 8),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (35, 36, 37, 38),
}
_HANDLE = "\0variable "  # How the name of a variable's handle starts.


class Frame:
    """One call of a subgraph: the names that its tensors have so far, and the nodes that it adds to."""

    def __init__(self, graph: tflite.Subgraph, nodes: list[Node]) -> None:
        self.graph, self.nodes = graph, nodes
        self.names: dict[int, str] = {-1: ""}


class Translation:
    def __init__(self, model: tflite.Model) -> None:
        self._subgraphs = model.subgraphs
        self._constants: dict[str, np.ndarray] = {}
        self._stored: dict[tflite.Tensor, str] = {}
        self._initial: dict[str, str] = {}  # By a variable's handle, the constant that it starts as.
        self._latest: dict[str, str] = {}  # And its value by now.
        self._converted: dict[tuple[int, int], np.ndarray] = {}
        self._scalings: dict[tflite.Tensor, QuantizationInfo | None] = {}
        self._pages = Pages()
        self._unsupported: set[str] = set()
        self._fresh = map("\0{}".format, itertools.count())

    def network(self) -> Network:
        check_expansion(self._subgraphs)
        main, nodes = self._subgraphs[0], list[Node]()
        ends = [main.tensors[index] for index in main.inputs + main.outputs]
        names, count = _distinct([tensor.name for tensor in ends]), len(main.inputs)
        results = self._call(0, names[:count], nodes)
        nodes += (Node("Identity", (y,), (name,), {}, name) for y, name in zip(results, names[count:], strict=True))
        self._unsupported.update(f"an input or output of type {each.type}" for each in ends if each.type not in DTYPES)
        refuse_unsupported(self._unsupported)
        if any(name.startswith(_HANDLE) for node in nodes for name in node.reads):
            raise Error("the model uses a variable's handle as if it were a tensor")
        specs = [TensorSpec(name, _shape(each), DTYPES[each.type]) for name, each in zip(names, ends, strict=True)]
        known, pairs = detection_shapes(main), zip(specs[count:], main.outputs, strict=True)
        # An empty shape is how files leave one out.
        outputs = tuple(spec._replace(shape=spec.shape or known.get(index)) for spec, index in pairs)
        return Network(
            nodes,
            tuple(specs[:count]),
            outputs,
            self._constants,
            variables={name: self._latest[key] for key, name in self._initial.items() if self._latest[key] != name},
            quantization={name: found for name, each in zip(names, ends, strict=True) if (found := scaling_of(each))},
        )

    def _call(self, index: int, inputs: Sequence[str], nodes: list[Node]) -> list[str]:
        """Add a subgraph's nodes, and give its outputs."""
        frame = Frame(self._subgraphs[index], nodes)
        if len(inputs) != len(frame.graph.inputs):
            raise Error(f"subgraph {index} takes {len(frame.graph.inputs)} inputs, not {len(inputs)}")
        frame.names.update(zip(frame.graph.inputs, inputs, strict=True))
        for operator in frame.graph.operators:
            step = None if operator.is_custom else self._STEPS.get(operator.name)
            results = step(self, operator, frame) if step else self._operator(operator, frame)
            if len(results) != len(operator.outputs) or -1 in operator.outputs:
                raise Error(f"{operator.name} gives {len(results)} outputs, not {list(operator.outputs)}")
            frame.names.update(zip(operator.outputs, results, strict=True))
        return [self._read(index, frame) for index in frame.graph.outputs]

    def _read(self, index: int, frame: Frame) -> str:
        if (name := frame.names.get(index)) is not None:
            return name
        tensor = frame.graph.tensors[index]
        if tensor.unread:
            self._unsupported.add(tensor.unread)
        if tensor.type not in DTYPES and (tensor.data is None or tensor.data.dtype.kind == "c"):
            self._unsupported.add(f"constants of type {tensor.type}")
        elif tensor.data is None and not (tensor.is_variable or tensor.unread or 0 in tensor.shape):
            raise Error(f"nothing in the model produces the tensor {tensor.name!r}")
        if tensor not in self._stored:
            self._stored[tensor] = name = self._constant(zeros_like(tensor) if tensor.data is None else tensor.data)
            if tensor.is_variable:
                self._initial[name] = self._latest[name] = name
        return self._latest.get(self._stored[tensor], self._stored[tensor])

    def _constant(self, array: np.ndarray) -> str:
        self._constants[name := next(self._fresh)] = array
        return name

    def _names(self, count: int) -> tuple[str, ...]:
        return tuple(itertools.islice(self._fresh, count))

    def _inputs(self, operator: tflite.Operator, frame: Frame, count: int | None = None) -> list[str]:
        if count is not None and (len(operator.inputs) != count or -1 in operator.inputs):
            raise Error(f"{operator.name} takes {count} inputs, not {list(operator.inputs)}")
        return [self._read(index, frame) for index in operator.inputs]

    def _operator(self, operator: tflite.Operator, frame: Frame) -> Sequence[str]:
        tensors, inputs = frame.graph.tensors, self._inputs(operator, frame)
        reads = [tensors[index] if index >= 0 else None for index in operator.inputs]
        writes = [tensors[index] for index in operator.outputs if index >= 0]
        states = [tensor for at in _STATES.get(operator.name, ()) if at < len(reads) and (tensor := reads[at])]
        biases: Sequence[int] = ()
        if operator.name in _LAYERS:
            *factors, bias = _LAYERS[operator.name]
            biases = (bias,)
        elif operator.name.endswith("LSTM"):
            factors, biases = [], range(len(reads))
        for at in biases:
            if at < len(reads) and (tensor := reads[at]):
                real = real_bias(tensor, [each for place in factors if place < len(reads) and (each := reads[place])])
                if real is not None:
                    inputs[at], reads[at] = self._constant(real), None

        for tensor in writes:
            if tensor.type not in DTYPES and tensor.type != "complex64":
                self._unsupported.add(f"the type {tensor.type}")
        operands = Operands(
            tuple(map(self._scaling, reads)),
            tuple(map(self._scaling, writes + states)),
            tuple([DTYPES.get(tensor.type) for tensor in writes + states]),
        )
        outputs, name = self._names(len(writes + states)), writes[0].name if writes else ""
        attributes = {"operands": operands, "options": operator.options}
        node = Node(f"tflite.{operator.name}", tuple(inputs), outputs, attributes, name or operator.name)
        frame.nodes.append(node)
        self._unsupported.update(_reworded(objection, operator) for objection in objections(node))
        for tensor, output in zip(states, outputs[len(writes) :], strict=True):
            if self._stored.get(tensor) in self._initial:
                self._latest[self._stored[tensor]] = output
        return outputs[: len(writes)]

    def _scaling(self, tensor: tflite.Tensor | None) -> QuantizationInfo | None:
        if tensor is None or tensor.scales is None:
            return None
        if tensor not in self._scalings:
            self._scalings[tensor] = scaling_of(tensor)
        return self._scalings[tensor]

    def _dequantize(self, operator: tflite.Operator, frame: Frame) -> Sequence[str]:
        """float16 is only how such a model stores its weights."""
        (name,) = self._inputs(operator, frame, 1)
        half = self._constants.get(name)
        if half is None or half.dtype != np.float16 or name in self._initial.values():
            return self._operator(operator, frame)
        place = address_of(half), half.size  # Tensors may share their bytes.
        if place not in self._converted:
            from acl._kernels.formats.widening import widen

            self._converted[place] = widen(np.ascontiguousarray(half), self._pages.take(4 * half.size)).view("f4")
        return [self._constant(self._converted[place].reshape(half.shape))]

    def _where(self, operator: tflite.Operator, frame: Frame) -> Sequence[str]:
        columns, rows = self._names(2)
        frame.nodes.append(Node("NonZero", tuple(self._inputs(operator, frame, 1)), (columns,), {}, operator.name))
        frame.nodes.append(Node("Transpose", (columns,), (rows,), {}, operator.name))
        return [rows]

    def _handle(self, operator: tflite.Operator, frame: Frame) -> Sequence[str]:
        return [_HANDLE + repr((operator.options["container"], operator.options["shared_name"]))]

    def _read_variable(self, operator: tflite.Operator, frame: Frame) -> Sequence[str]:
        (handle,) = self._inputs(operator, frame, 1)
        if handle not in self._latest:
            raise Error("the model reads a variable that it hasn't set")
        return [self._latest[handle]]

    def _assign_variable(self, operator: tflite.Operator, frame: Frame) -> Sequence[str]:
        handle, value = self._inputs(operator, frame, 2)
        if not handle.startswith(_HANDLE) or value.startswith(_HANDLE):
            raise Error("the model assigns to what isn't a variable")
        self._latest[handle] = value
        return ()

    def _call_once(self, operator: tflite.Operator, frame: Frame) -> Sequence[str]:
        """It sets the variables' initial values."""
        before, nodes = dict(self._latest), list[Node]()
        self._call(operator.options["subgraph"], (), nodes)
        reads = [name for node in nodes for name in node.reads]
        values = {name: constant(self._constants[name]) for name in reads if name in self._constants}
        made = {"", *values, *(name for node in nodes for name in node.outputs)}
        if not self._unsupported and made.issuperset(reads):
            trace(nodes, values, {})
        self._constants |= {name: x.value() for name, x in values.items() if isinstance(x, Symbol) and x.is_static}
        for handle, value in self._latest.items():
            if value == before.get(handle):
                continue
            if value in self._constants and frame.graph is self._subgraphs[0]:
                self._initial[handle] = self._latest[handle] = self._constant(self._constants[value])
            elif not self._unsupported:
                self._unsupported.add("a variable whose initial value isn't a constant")
        return ()

    def _composite(self, operator: tflite.Operator, frame: Frame) -> Sequence[str]:
        return self._call(operator.options["subgraph"], self._inputs(operator, frame), frame.nodes)

    def _if(self, operator: tflite.Operator, frame: Frame) -> Sequence[str]:
        """The variables are further outputs."""
        condition, *inputs = self._inputs(operator, frame) or [""]
        before, branches = self._latest, {}
        for branch in ("then", "else"):
            self._latest, nodes = dict(before), list[Node]()
            results = self._call(operator.options[f"{branch}_subgraph"], inputs, nodes)
            branches[f"{branch}_branch"] = Subgraph(tuple(nodes), (), (*results, *self._leave(before)))
        outputs = self._names(len(results) + len(before))
        frame.nodes.append(Node("If", (condition,), outputs, branches, "IF", captures=captures(branches.values())))
        self._latest = dict(zip(before, outputs[len(results) :], strict=True))
        return outputs[: len(results)]

    def _while(self, operator: tflite.Operator, frame: Frame) -> Sequence[str]:
        """A Loop whose body ends by testing the condition. The variables are further states, and their handles none."""
        given, options = self._inputs(operator, frame), operator.options
        going = self._call(options["condition_subgraph"], given, frame.nodes)
        before, nodes = self._latest, list[Node]()
        carried = [at for at, name in enumerate(given) if not name.startswith(_HANDLE)]

        def among_handles(names: Sequence[str]) -> list[str]:
            self._latest = dict(zip(before, names[len(carried) :], strict=True))
            placed = dict(zip(carried, names, strict=False))
            return [placed.get(at, name) for at, name in enumerate(given)]

        olds, outputs = self._names(len(carried) + len(before)), self._names(len(carried) + len(before))
        news = self._call(options["body_subgraph"], among_handles(olds), nodes)
        again = self._call(options["condition_subgraph"], news, nodes)
        if len(going) != 1:
            raise Error("the condition of WHILE must have one output")
        results = (*again, *(news[at] for at in carried), *self._leave(before))
        body = Subgraph(tuple(nodes), (*self._names(2), *olds), results)
        inputs = ("", *going, *(given[at] for at in carried), *before.values())
        frame.nodes.append(Node("Loop", inputs, outputs, {"body": body}, "WHILE", captures=captures([body])))
        return among_handles(outputs)

    def _leave(self, before: dict[str, str]) -> list[str]:
        """The values that a branch or a loop's body leaves in the variables that were there before it."""
        if len(self._latest) > len(before):
            self._unsupported.add("a variable that is first used within IF or WHILE")
            self._initial = {handle: name for handle, name in self._initial.items() if handle in before}
        return [self._latest[handle] for handle in before]

    # The operators that become other than one node.
    _STEPS: ClassVar[dict[str, Callable[..., Sequence[str]]]] = {
        "DEQUANTIZE": _dequantize,
        "DENSIFY": _inputs,  # The reader has done it.
        "VAR_HANDLE": _handle,
        "READ_VARIABLE": _read_variable,
        "ASSIGN_VARIABLE": _assign_variable,
        "CALL_ONCE": _call_once,
        "IF": _if,
        "WHILE": _while,
        "STABLEHLO_COMPOSITE": _composite,
        "WHERE": _where,
    }


def _shape(tensor: tflite.Tensor) -> tuple[int | None, ...]:
    return tuple(None if claimed < 0 else size for size, claimed in zip(tensor.shape, tensor.signature, strict=True))


def _distinct(names: list[str]) -> list[str]:
    """TFLite's names may be missing, or repeat."""
    taken, distinct = set(names), list[str]()
    seen: set[str] = set()
    for at, name in enumerate(names):
        if not name or name in seen or name.startswith("\0"):
            name = f"{name.lstrip(chr(0)) or 'tensor'}_{at}"
            while name in taken:
                name += "_"
        seen.add(name)
        taken.add(name)
        distinct.append(name)
    return distinct


def _reworded(objection: str, operator: tflite.Operator) -> str:
    if operator.name == "edgetpu-custom-op":
        return "code that was compiled for an Edge TPU (use the file that has no _edgetpu in its name)"
    return objection.replace("operator tflite.", "custom operator " if operator.is_custom else "operator ")
