"""The bookkeeping under `Graph`: inputs, constants, nodes, outputs, and the type of every value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.graph.ir.symbols import FLOAT32, Input, NeedsValue, Symbol, constant
from acl.graph.network import tracing
from acl.graph.network.definitions import objections
from acl.graph.network.nodes import Network, Node, TensorSpec

# Each layer is traced at two sizes of the dimensions that vary. A size that differs between them varies too.
_TRIAL_SIZES = (256, 512)


class Value:
    """A tensor in a `Graph`. A size that varies is None in `shape`; `shape` and `dtype` are None if not known."""

    def __init__(self, owner: Draft, name: str, trials: Sequence[Symbol]) -> None:
        self._owner, self._name, self._trials = owner, name, trials
        self.dtype = trials[0].dtype if trials else None
        self.shape: tuple[int | None, ...] | None = None
        if trials and trials[0].ndim == trials[1].ndim:
            self.shape = tuple(a if a == b else None for a, b in zip(trials[0].shape, trials[1].shape, strict=True))

    def __repr__(self) -> str:
        return f"<Value {TensorSpec(self._name, self.shape, self.dtype)}>"


def _as_dtype(given: Any) -> np.dtype:
    try:
        dtype = np.dtype(given)
    except TypeError as cause:
        raise Error(f"Graph: {cause}") from cause
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise Error(f"Graph: tensors hold booleans, integers or floats, not {dtype}")
    return dtype.newbyteorder("=")


class Draft:
    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._inputs: list[TensorSpec] = []
        self._outputs: list[TensorSpec] = []
        self._constants: dict[str, np.ndarray] = {}

    def input(self, name: str, shape: Sequence[int | str | None], dtype: Any = "float32") -> Value:
        """Declare an input. A size that varies is None or a name."""
        sizes = tuple(int(size) if isinstance(size, np.integer) else size for size in shape)
        if not all(size >= 0 if isinstance(size, int) else isinstance(size, str | None) for size in sizes):
            raise Error(f"Graph.input: each size is a non-negative int, a name or None; got {shape!r}")
        self._inputs.append(TensorSpec(self._unused(name), sizes, _as_dtype(dtype)))
        shapes = [[size if isinstance(size, int) else trial for size in sizes] for trial in _TRIAL_SIZES]
        return Value(self, name, [Input(tuple(trial), _as_dtype(dtype)) for trial in shapes])

    def constant(self, values: Any, dtype: Any = None) -> Value:
        """Copy an array into the graph."""
        array = np.asarray(values)
        name = f"%constant{len(self._constants)}"
        self._constants[name] = array.astype(_as_dtype(array.dtype if dtype is None else dtype))
        return Value(self, name, [constant(self._constants[name])] * 2)

    def op(self, op: str, /, *inputs: Any, name: str | None = None, outputs: int = 1, **attributes: Any) -> Any:
        """Add any ONNX operator, with its attributes. It returns a `Value`, or a tuple of `outputs` of them."""
        like = next((x for x in inputs if isinstance(x, Value) and x.dtype != np.bool_), None)
        values = [None if x is None else self._as_value(x, like) for x in inputs]
        names = tuple(f"%{len(self._nodes)}.{index}" for index in range(outputs))
        reads = tuple(x._name if x else "" for x in values)
        node = Node(op, reads, names, attributes, name or f"{op}_{len(self._nodes)}")
        if found := objections(node):
            raise Error(f"Graph: not supported: {'; '.join(found)}")
        trials = self._try(node, values)
        self._nodes.append(node)
        results = tuple(Value(self, name, [trial[index] for trial in trials]) for index, name in enumerate(names))
        return results[0] if outputs == 1 else results

    def output(self, name: str, value: Value) -> None:
        """Make a value one of the model's outputs."""
        value = self._as_value(value)
        self._outputs.append(TensorSpec(self._unused(name), value.shape, value.dtype))
        self._nodes.append(Node("Identity", (value._name,), (name,), {}, name))

    def _network(self) -> Network:
        if not self._outputs:
            raise Error("Graph.build: there is no output; call output(name, value) first")
        return Network(list(self._nodes), tuple(self._inputs), tuple(self._outputs), dict(self._constants))

    def _unused(self, name: str) -> str:
        if not isinstance(name, str) or not name or name.startswith("%"):
            raise Error(f"Graph: a name is a string that doesn't start with %, got {name!r}")
        if any(spec.name == name for spec in self._inputs + self._outputs):
            raise Error(f"Graph: the name {name!r} is taken")
        return name

    def _as_value(self, given: Any, like: Value | None = None) -> Value:
        if type(given) in (int, float) and like:  # Python's numbers take the other operand's type.
            if like.dtype is None:
                return self.op("CastLike", self.constant(given), like)
            if like.dtype.kind == "f" or type(given) is int:
                return self.constant(given, like.dtype)
        if not isinstance(given, Value):
            return self.constant(given, FLOAT32 if type(given) is float else None)
        if given._owner is not self:
            raise Error(f"Graph: {given} belongs to another graph")
        return given

    def _try(self, node: Node, values: list[Value | None]) -> list[tuple[Symbol, ...]]:
        """The node's outputs in each trial, or nothing if only a run can tell."""
        if any(x and not x._trials for x in values):
            return []
        trials, failures = [], []
        for index in range(len(_TRIAL_SIZES)):
            try:
                with np.errstate(all="ignore"):
                    trials.append(tracing.apply(node, [x and x._trials[index] for x in values]))
            except NeedsValue:
                return []
            except Error as failure:
                failures.append(failure)
        # With sizes that vary, a failure may be the trial's own fault.
        if failures and all(spec.is_fixed for spec in self._inputs):
            raise failures[0]
        known = [trial for trial in trials if trial and all(isinstance(x, Symbol) for x in trial)]
        return known if len(known) == len(_TRIAL_SIZES) else []
