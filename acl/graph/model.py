"""A network that is ready to run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.graph import passes
from acl.graph.executor import Executor
from acl.graph.lowering import LayerProfile
from acl.graph.network.nodes import Network, TensorSpec
from acl.graph.network.tracing import blaming
from acl.graph.symbols import stored


class Model:
    """What `acl.load` and `Graph.build` return. It is safe to call from several threads, and it pickles.

    `inputs` and `outputs` are tuples of `TensorSpec`, in the model's order.
    """

    def __init__(self, network: Network) -> None:
        with blaming(None):
            network = passes.simplify(network)
        self.inputs, self.outputs, self._nodes = network.inputs, network.outputs, network.nodes
        # Taking the arrays over leaves nothing else to hold a layer's weights once they are packed.
        self._constants = {name: stored(network.constants.pop(name)) for name in list(network.constants)}
        self._names = [spec.name for spec in self.inputs]
        self._executor = Executor(self._nodes, self._names, [spec.name for spec in self.outputs], self._constants)
        if all(spec.is_fixed for spec in self.inputs):
            self._executor.prepare(self.inputs)

    def run(self, inputs: Any = None) -> dict[str, np.ndarray]:
        """Return new arrays by output name. `inputs` is a dict by name, or the array if there is one input."""
        arrays = self._check(inputs)
        taken, outputs = set(map(id, arrays)), {}
        for spec, result in zip(self.outputs, self._executor.run(arrays), strict=True):
            if not isinstance(result, np.ndarray):
                raise Error(f"run: output {spec.name!r} is a sequence, not a tensor")
            outputs[spec.name] = result.copy() if id(result) in taken or result.base is not None else result
            taken.add(id(result))
        return outputs

    def profile(self, inputs: Any = None) -> list[LayerProfile]:
        """Run once to warm up and once more step by step; return a row for each step, in running order."""
        arrays, rows = self._check(inputs), list[LayerProfile]()
        self._executor.run(arrays)
        self._executor.run(arrays, rows)
        return rows

    def _check(self, inputs: Any) -> list[np.ndarray]:
        if not isinstance(inputs, Mapping):
            if inputs is not None and len(self.inputs) != 1:
                raise Error(f"run: pass the inputs as a dict by name; the model takes {self._describe_inputs()}")
            inputs = {} if inputs is None else {self._names[0]: inputs}
        if len(inputs) != len(self._names) or not all(name in inputs for name in self._names):
            raise Error(f"run: got the inputs {list(inputs)}; the model takes {self._describe_inputs()}")
        return [_as_input(inputs[spec.name], spec) for spec in self.inputs]

    def _describe_inputs(self) -> str:
        return ", ".join(map(str, self.inputs)) or "none"

    def __repr__(self) -> str:
        return f"<acl model: {self._describe_inputs()} -> {', '.join(map(str, self.outputs))}>"

    def __reduce__(self) -> tuple[Any, ...]:
        constants = {name: symbol.value() for name, symbol in self._constants.items()}
        return Model, (Network(self._nodes, self.inputs, self.outputs, constants),)

    def __copy__(self) -> Model:
        return self


def _as_input(given: Any, spec: TensorSpec) -> np.ndarray:
    try:
        only_dlpack = not hasattr(given, "__array__") and hasattr(given, "__dlpack__")
        array = np.from_dlpack(given) if only_dlpack else np.asarray(given)
        # Python's numbers have no width of their own.
        if isinstance(given, list | tuple | int | float) and np.can_cast(
            array.dtype, np.dtype(spec.dtype), "same_kind"
        ):
            array = np.array(given, spec.dtype)
    except (ValueError, TypeError, OverflowError, RuntimeError, BufferError) as cause:
        raise Error(f"run: the model takes {spec}, got a {type(given).__name__}: {cause}") from cause
    fits = spec.shape is None or array.shape == spec.shape or _fits(array.shape, spec.shape)
    if not fits or (array.dtype != spec.dtype and array.dtype.newbyteorder() != spec.dtype):
        raise Error(f"run: the model takes {spec}, got {array.dtype.name} {list(array.shape)}")
    return array.astype(spec.dtype, copy=False)


def _fits(shape: tuple[int, ...], wanted: tuple[int | str | None, ...]) -> bool:
    pairs = zip(shape, wanted, strict=False)
    return len(shape) == len(wanted) and all(size == want or not isinstance(want, int) for size, want in pairs)
