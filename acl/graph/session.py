"""State between the runs of a model."""

from __future__ import annotations

import _thread
import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from acl._kernels.scheduler.direct import DirectRun
from acl._kernels.scheduler.execution import swap_thread_cap
from acl._kernels.scheduler.stepping import Stepper
from acl._kernels.scheduler.values import Cache
from acl.core.errors import Error
from acl.graph.inputs import as_input
from acl.graph.network.nodes import TensorSpec
from acl.graph.segments import Binding, Segment

_Steady = tuple[DirectRun, list[np.ndarray], list[np.ndarray]]  # The run, the state, and arrays for the next.


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _free_sessions() -> None:
    """A forked child lacks the thread that was in a run. That run is as good as interrupted."""
    for session in _sessions:
        session._turn = _thread.RLock()


os.register_at_fork(after_in_child=_free_sessions)


class Session:
    """What `Model.session` returns. Carried outputs aren't returned, but feed the next run; caches grow in place.

    A run that fails or is interrupted leaves the state as it was. Runs from several threads take turns. A copy or a
    pickle goes on from the same state, on its own.
    """

    def __init__(self, model: Any, carry: Mapping[str, str] | None = None) -> None:
        self._model = model
        self._carry = _usual_carry(model) if carry is None else dict(_checked(carry, model))
        # For each carried input, the value that feeds it.
        self._sources: dict[str, str] = {name: source for source, name in self._carry.items()} | model._variables
        self._carried = tuple(self._sources.values())
        self._others = [spec for spec in model.inputs if spec.name not in self._sources]
        self._state: dict[str, Cache] = {}
        self._steady: _Steady | None = None  # While there is one, it has the state.
        self._stepper: Stepper | None = None  # Likewise.
        self._turn = _thread.RLock()
        _sessions.add(self)

    def reset(self) -> None:
        """Forget the state."""
        with self._turn:
            self._state, self._steady, self._stepper = {}, None, None

    def run(self, inputs: Any = None, outputs: Iterable[str] | None = None) -> dict[str, np.ndarray]:
        """As `Model.run`, but a carried input may be left out. Giving one sets it."""
        with self._turn:
            if self._steady and outputs is None:
                direct, old, new = self._steady
                if (results := direct.run(inputs, old, new)) is not None:
                    self._steady = direct, new, old
                    return results
            elif self._stepper and outputs is None and (results := self._step(self._stepper, inputs)) is not None:
                return results
            self._state, self._steady, self._stepper = self._caches(), None, None
            return self._run(self._model._named(inputs, self._others), outputs)

    def __getstate__(self) -> tuple[Any, dict[str, str], dict[str, np.ndarray]]:
        with self._turn:
            return self._model, self._carry, {name: cache.array().copy() for name, cache in self._caches().items()}

    def __setstate__(self, state: tuple[Any, dict[str, str], dict[str, np.ndarray]]) -> None:
        model, carry, arrays = state
        Session.__init__(self, model, carry)
        # A pickle's arrays may be read-only, and a steady state is written over.
        self._state = {name: Cache(np.require(array, requirements="W")) for name, array in arrays.items()}

    def _caches(self) -> dict[str, Cache]:
        """The state, whoever has it."""
        if self._steady:
            return dict(zip(self._sources, map(Cache, self._steady[1]), strict=True))
        return self._stepper.state() if self._stepper else self._state

    def _step(self, stepper: Stepper, inputs: Any) -> dict[str, np.ndarray] | None:
        before = swap_thread_cap(self._model._threads or 0)
        try:
            return stepper.run(inputs if type(inputs) is dict else dict(self._model._named(inputs, self._others)))
        finally:
            swap_thread_cap(before)

    def _run(self, inputs: Mapping[str, Any], outputs: Iterable[str] | None) -> dict[str, np.ndarray]:
        model, state = self._model, self._state
        if not model._input_names.issuperset(inputs):
            raise self._wrong_inputs(inputs)
        route = model._route({**state, **inputs}, outputs, self._carried)
        given = {spec.name: as_input(inputs[spec.name], spec) for spec in route.inputs if spec.name in inputs}
        values = {
            spec.name: state[spec.name] if spec.name in state and spec.name not in given else self._fresh(spec, given)
            for spec in route.inputs
        }
        results = model._execute(route, self._operands(values))
        following = {}
        for name, result in zip(self._sources, results[len(route.outputs) :], strict=True):
            if 0 not in result.shape:
                following[name] = result if type(result) is Cache else Cache(_owned(result, given))
            elif name in values:  # A merged decoder gives a placeholder for what it didn't change.
                following[name] = values[name]
        steady = self._steady_from(route, values, following) if outputs is None else None
        stepper = self._stepper_from(route, values, following) if outputs is None and not steady else None
        self._state, self._steady, self._stepper = {} if stepper else following, steady, stepper
        return dict(zip(route.outputs, results, strict=False))

    def _operands(self, values: Mapping[str, Any]) -> list[Any]:
        """A variable is a window that slides, so it gets no room to grow."""
        return [value.array() if name in self._model._variables else value for name, value in values.items()]

    def _steady_from(self, route: Any, values: Mapping[str, Any], state: Mapping[str, Cache]) -> _Steady | None:
        """States that keep their shapes alternate between two sets of arrays."""
        count = len(values) - len(self._sources)
        if count < 0 or not all(name in values and values[name].shape == cache.shape for name, cache in state.items()):
            return None
        if list(values)[count:] != list(self._sources) or len(state) < len(self._sources):
            return None
        if any(cache is values[name] or cache.dtype != values[name].dtype for name, cache in state.items()):
            return None
        direct = self._model._direct_run(route, self._operands(values), route.inputs[:count])
        old = [cache.array() for cache in state.values()]
        return direct and (direct, old, list(map(np.empty_like, old)))

    def _stepper_from(self, route: Any, values: Mapping[str, Any], state: Mapping[str, Cache]) -> Stepper | None:
        """For a run of one segment on the CPU, in which every cache grew in place."""
        model, places = self._model, {name: place for place, name in enumerate(values)}
        if model.device != "cpu" or len(state) < len(self._sources) or model._variables or route.executor.source.pinned:
            return None
        if not all(name in values and cache.storage is values[name].storage for name, cache in state.items()):
            return None
        variant, binding, _ = route.executor.prepare(list(values.values()), model._labels)
        if variant.rest or not _only_grows(variant.segment, binding, [places[name] for name in state], len(places)):
            return None
        latest = [state.get(name, value) for name, value in values.items()]
        return Stepper(variant.segment.template, binding, route.inputs, latest, route.outputs, model._device.arenas)

    def _fresh(self, spec: TensorSpec, given: Mapping[str, np.ndarray]) -> Any:
        """A value that isn't in the state. A carried one starts as zeros."""
        if spec.name in given:
            return Cache(given[spec.name].copy()) if spec.name in self._sources else given[spec.name]
        if spec.name not in self._sources:
            raise self._wrong_inputs(given)
        if spec.shape is None:
            raise Error(f"run: the model doesn't give the shape of {spec.name!r}, so pass it on a session's first run")
        return Cache(np.zeros(self._initial_shape(spec.shape, given), spec.dtype))

    def _wrong_inputs(self, names: Iterable[str]) -> Error:
        wanted = ", ".join(map(str, self._others)) or "none"
        return Error(f"run: got the inputs {list(names)}; besides what it carries, the session takes {wanted}")

    def _initial_shape(self, sizes: tuple[int | str | None, ...], given: Mapping[str, np.ndarray]) -> list[int]:
        """The batch is that of the other inputs, and any other size that varies is 0."""
        shape = [size if isinstance(size, int) else 0 for size in sizes]
        varying = [axis for axis, size in enumerate(sizes) if not isinstance(size, int)]
        # The first axis of each other input: what the model calls it, and its size.
        batches = [(spec.shape[0], len(given[spec.name])) for spec in self._others if spec.shape and spec.name in given]
        named = [(axis, size) for axis in varying for name, size in batches if name and name == sizes[axis]]
        # Without a common name it is the first that varies. In a recurrence's state that follows the layers.
        likely = [
            (axis, size)
            for axis in varying[:1]
            for name, size in sorted(batches, key=lambda batch: isinstance(batch[0], int))
            if axis == 0 or not (isinstance(name, int) or (name and sizes[axis]))
        ]
        for axis, size in (named or likely)[:1]:
            shape[axis] = size
        return shape


def _only_grows(segment: Segment, binding: Binding, carried: Sequence[int], count: int) -> bool:
    """Whether its results are new arrays, and then what the values at `carried`, of `count`, have grown into."""
    grown = [index for index, _ in binding.growths]
    if not grown or segment.inputs != list(range(count)) or sorted(grown) != sorted(carried):
        return False
    first = count + len(segment.fixed)
    caches = first + len(binding.executable.outputs)
    return segment.places == [*range(first, caches), *(caches + grown.index(place) for place in carried)]


def _owned(result: np.ndarray, given: Mapping[str, np.ndarray]) -> np.ndarray:
    """The caller may change an input that the model only passed on."""
    return result.copy() if result.base is not None or any(result is array for array in given.values()) else result


def _usual_carry(model: Any) -> dict[str, str]:
    inputs = {spec.name for spec in model.inputs}
    outputs = (spec.name for spec in model.outputs if spec.name.startswith("present."))
    pairs = {name: "past_key_values." + name.removeprefix("present.") for name in outputs}
    return {output: name for output, name in pairs.items() if name in inputs}


def _checked(carry: Any, model: Any) -> Mapping[str, str]:
    if not isinstance(carry, Mapping):
        raise Error(f"session: carry must be a dict from output names to input names, got {carry!r}")
    inputs = {spec.name: spec for spec in model.inputs} | model._defaults
    outputs = {spec.name: spec for spec in model.outputs}
    for output, name in carry.items():
        if output not in outputs or not isinstance(name, str) or name not in inputs:
            raise Error(f"session: can't carry {output!r} to {name!r}, which must be an output and an input of {model}")
        if outputs[output].dtype is not None and outputs[output].dtype != inputs[name].dtype:
            raise Error(f"session: can't carry {outputs[output]} to {inputs[name]}, whose type differs")
    if len(set(carry.values())) < len(carry):
        raise Error(f"session: two outputs feed one input in {dict(carry)}")
    return carry
