"""A network that is ready to run."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from acl._kernels.scheduler.values import Items
from acl.core import arguments
from acl.core.errors import Error
from acl.core.records import NamedTuple
from acl.graph.backends.cpu import Executable
from acl.graph.backends.locking import planning
from acl.graph.backends.profiling import Profile
from acl.graph.devices import Device, OpenCLDevice
from acl.graph.executor import Executor
from acl.graph.inputs import as_input
from acl.graph.ir.symbols import Symbol, stored
from acl.graph.network.nodes import Network, Node, TensorSpec, needed_nodes
from acl.graph.network.simplifying import simplify
from acl.graph.segments import FIXED, Source
from acl.runtime.threads import limited

if TYPE_CHECKING:
    from acl._kernels.scheduler.direct import DirectRun
    from acl.graph.session import Session

_MOST_ROUTES = 16
_BITS = {"int8": 8, "int4": 4}


class _Folded(NamedTuple):
    nodes: Sequence[Node]
    constants: dict[str, Symbol]


class Route(NamedTuple):
    """From some inputs to some outputs."""

    executor: Executor
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[str, ...]


class Model:
    """What `acl.load` and `Graph.build` return. It is safe to call from several threads, and it pickles.

    `inputs` and `outputs` are tuples of `TensorSpec`, in the model's order, and `defaults` has the further inputs that
    may be left out. `metadata` is the file's text by key, and `labels` its class names or None.
    `quantization` has a `QuantizationInfo` for each input or output that is codes. `device` is where it runs.
    """

    def __init__(
        self,
        network: Network,
        threads: int | None = None,
        weights: str | None = None,
        device: str = "cpu",
        precision: str = "float32",
    ) -> None:
        self.inputs, self.outputs, self.labels = network.inputs, network.outputs, network.labels
        self.metadata, self.quantization = dict(network.metadata), dict(network.quantization)
        self._threads = None if threads is None else arguments.integer("threads", threads, 0, 2**31 - 1)
        if weights is not None and (not isinstance(weights, str) or weights.lower() not in _BITS):
            raise arguments.refusal("weights", weights, '"int8", "int4" or None')
        if not isinstance(device, str) or device.lower() not in ("cpu", "opencl"):
            raise arguments.refusal("device", device, '"cpu" or "opencl"')
        if not isinstance(precision, str) or precision.lower() not in ("float32", "float16"):
            raise arguments.refusal("precision", precision, '"float32" or "float16"')
        self.device, self._may_use_halves = device.lower(), precision.lower() == "float16"
        self._weight_bits = weights and _BITS[weights.lower()]
        self.defaults = network.defaults
        self._defaults = {spec.name: spec for spec in network.defaults}
        self._variables = dict(network.variables)
        # Taking the arrays over leaves nothing else to hold a layer's weights once they are packed.
        constants = {name: stored(network.constants.pop(name)) for name in list(network.constants)}
        # Defaults are folded like any constant. The network as it was is kept in case a caller overrides one.
        self._original = _Folded(network.nodes, dict(constants)) if self._defaults else None
        self._folded = self._simplified(_Folded(network.nodes, constants), ())
        self._start()

    def _start(self) -> None:
        is_decoder = any(spec.name.startswith("past") for spec in self.inputs)
        self._device = Device(is_decoder, self._may_use_halves) if self.device == "cpu" else OpenCLDevice()
        self._routes: dict[Any, Route] = {}
        self._first_run_seconds: float | None = None
        self._direct: DirectRun | None = None
        self._labels = {spec.name: _labels_of(spec) for spec in (*self.inputs, *self._defaults.values())}
        self._input_names = {*self._labels, *self._variables}
        self._usual = self._route((), None, ())
        self._may_be_direct = all(spec.is_fixed for spec in self.inputs)
        if self._may_be_direct:
            self._usual.executor.prepare([_Form(spec.shape, spec.dtype) for spec in self._usual.inputs], self._labels)

    def run(self, inputs: Any = None, outputs: Iterable[str] | None = None) -> dict[str, np.ndarray]:
        """Return new arrays by output name. `inputs` is a dict by name, or the array if there is one input.

        `outputs` names those that are wanted. What only the others need isn't computed.
        """
        if self._direct and outputs is None and (named := self._direct.run(inputs)) is not None:
            return named
        route, arrays = self._check(inputs, outputs)
        is_repeated = self._first_run_seconds is not None  # A program that runs once needn't set the short way up.
        results = self._execute(route, arrays)
        if is_repeated and self._may_be_direct and route is self._usual:
            self._direct, self._may_be_direct = self._direct_run(route, arrays, route.inputs), False
        return dict(zip(route.outputs, results, strict=True))

    def profile(self, inputs: Any = None) -> Profile:
        """Run once to warm up and once more step by step; return a row for each step, in running order."""
        (route, arrays), profile = self._check(inputs, None), Profile()
        self._execute(route, list(arrays))
        with limited(self._threads):
            route.executor.run(arrays, self._labels, profile)
        profile.first_run_seconds = self._first_run_seconds or 0.0
        return profile

    def session(self, carry: Mapping[str, str] | None = None) -> Session:
        """State between runs. `carry` maps an output's name to the input that it feeds on the next run.

        By default each `present.X` feeds `past_key_values.X`.
        """
        from acl.graph.session import Session

        return Session(self, carry)

    def _execute(self, route: Route, values: list[Any]) -> list[Any]:
        start = None if self._first_run_seconds else time.perf_counter()
        if self._threads:
            with limited(self._threads):
                results = route.executor.run(values, self._labels)
        else:
            results = route.executor.run(values, self._labels)
        if start is not None:
            self._first_run_seconds = time.perf_counter() - start
        if Items in map(type, results):
            name = route.outputs[list(map(type, results)).index(Items)]
            raise Error(f"run: output {name!r} is a sequence, not a tensor")
        return results

    def _direct_run(self, route: Route, values: list[Any], inputs: Sequence[TensorSpec]) -> DirectRun | None:
        """For a route that has just run on those values, of which the first are the `inputs`."""
        from acl._kernels.scheduler.direct import DirectRun

        executable = route.executor.whole_program(values, self._labels)
        if not isinstance(executable, Executable) or not executable.is_one_program:
            return None
        given = [(spec.name, _like(x.shape, x.dtype)) for spec, x in zip(inputs, values, strict=False)]
        made = [(name, _like(*form)) for name, form in zip(route.outputs, executable.outputs, strict=False)]
        return DirectRun(executable, given, made, self._device.arenas, self._threads or 0)

    def _named(self, inputs: Any, wanted: Sequence[TensorSpec]) -> Mapping[str, Any]:
        if type(inputs) is dict or isinstance(inputs, Mapping):
            return inputs
        if inputs is not None and len(wanted) != 1:
            raise Error(f"run: pass the inputs as a dict by name; the model takes {_listed(wanted)}")
        return {} if inputs is None else {wanted[0].name: inputs}

    def _check(self, inputs: Any, outputs: Iterable[str] | None) -> tuple[Route, list[Any]]:
        route = self._usual
        if outputs is None and type(inputs) is np.ndarray and len(self.inputs) == 1:
            return route, [as_input(inputs, self.inputs[0])]
        inputs = self._named(inputs, self.inputs)
        if outputs is not None or len(inputs) != len(self.inputs) or self._defaults:
            route = self._route(inputs, outputs, ())
        try:
            values = [self._device.as_input(inputs[spec.name], spec) for spec in route.inputs]
        except KeyError:
            raise self._wrong_inputs(inputs) from None
        if self.device != "cpu" and route.executor.whole_program(values, self._labels) is None:
            values = list(map(np.asarray, values))  # What passes between segments is on the host.
        return route, values

    def _wrong_inputs(self, names: Iterable[str]) -> Error:
        return Error(f"run: got the inputs {list(names)}; the model takes {_listed(self.inputs)}")

    def _route(self, given: Iterable[str], outputs: Iterable[str] | None, carried: tuple[str, ...]) -> Route:
        """For a run that is `given` inputs of those names, and also has to make the values that are `carried`."""
        if not self._input_names.issuperset(given):
            raise self._wrong_inputs(given)
        overridden = tuple(name for name in (*self._defaults, *self._variables) if name in given)
        if isinstance(outputs, str) or not (outputs is None or isinstance(outputs, Iterable)):
            raise Error(f"run: outputs must be a list of names, got {outputs!r}")
        key = (overridden, None if outputs is None else tuple(map(str, outputs)), carried)
        route = self._routes.get(key)
        if route is None:
            with planning():
                route = self._routes.get(key) or self._new_route(*key)
                if len(self._routes) >= _MOST_ROUTES:
                    del self._routes[next(iter(self._routes))]
                self._routes[key] = route
        return route

    def _new_route(
        self, overridden: tuple[str, ...], outputs: tuple[str, ...] | None, carried: tuple[str, ...]
    ) -> Route:
        names = [spec.name for spec in self.outputs]
        if unknown := [name for name in outputs or () if name not in names]:
            raise Error(f"run: there is no output {unknown[0]!r}; the model gives {_listed(self.outputs)}")
        hidden = set(carried).difference(self._variables.values())
        returned = tuple(dict.fromkeys([name for name in names if name not in hidden] if outputs is None else outputs))
        folded = self._folded
        if self._original and (defaults := [name for name in overridden if name in self._defaults]):
            folded = self._simplified(self._original._replace(constants=dict(self._original.constants)), defaults)
        nodes = needed_nodes(folded.nodes, (*returned, *carried))
        specs = [*self.inputs, *(self._defaults.get(name) or _spec_of(name, folded) for name in overridden)]
        if outputs is not None:
            reads = {*returned, *carried, *(name for node in nodes for name in node.reads)}
            specs = [spec for spec in specs if spec.name in reads]
        known = {name: symbol for name, symbol in folded.constants.items() if name not in overridden}
        source = Source(nodes, known, tuple(spec.name for spec in specs), (*returned, *carried), len(returned))
        return Route(Executor(source, self._device), tuple(specs), returned)

    def _simplified(self, network: _Folded, kept: Sequence[str]) -> _Folded:
        outputs = [*(spec.name for spec in self.outputs), *self._variables.values()]
        with planning(), np.errstate(all="ignore"):
            variables = {name: network.constants.pop(name) for name in dict.fromkeys([*kept, *self._variables])}
            nodes = simplify(network.nodes, network.constants, outputs)
            if self._weight_bits:
                from acl.graph.network.weight_quantization import quantize_weights

                nodes = quantize_weights(nodes, network.constants, outputs, self._weight_bits)
        return _Folded(nodes, network.constants | variables)

    def __repr__(self) -> str:
        return f"<acl model: {_listed(self.inputs)} -> {_listed(self.outputs)}>"

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in self.__dict__.items()
            if name not in ("_device", "_routes", "_usual", "_direct")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._start()

    def __copy__(self) -> Model:
        return self


def _listed(specs: Iterable[TensorSpec]) -> str:
    return ", ".join(map(str, specs)) or "none"


def _labels_of(spec: TensorSpec) -> list[Any]:
    return [FIXED if isinstance(size, int) else size and f"axis {size}" for size in spec.shape or ()]


def _spec_of(variable: str, folded: _Folded) -> TensorSpec:
    return TensorSpec(variable, folded.constants[variable].shape, folded.constants[variable].dtype)


def _like(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that takes no memory."""
    return np.ndarray(shape, dtype, bytes(dtype.itemsize), 0, (0,) * len(shape))


class _Form(NamedTuple):
    """As much of an array as compiling needs."""

    shape: Any
    dtype: Any
