"""A session's short way from token to token, while its caches have room.

A token's weights push everything else out of the CPU's caches, so Python runs several times slower than usual between
two tokens. This way does nothing for each cache, and binds several tokens' sizes in one go.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from acl._kernels.scheduler.values import Cache
from acl.core.records import NamedTuple
from acl.graph.backends.cpu import Arenas, Executable
from acl.graph.inputs import as_input
from acl.graph.ir.shapes import Shape
from acl.graph.network.nodes import TensorSpec
from acl.graph.segments import Binding, Segment

_MOST_AHEAD = 8


class _Step(NamedTuple):
    """A bound run: the shapes of all the values `before` it, of which some are `given`, and those `after` it."""

    before: list[Shape]
    given: list[Shape]
    executable: Executable
    after: list[Shape]


class Stepper:
    """Runs a segment that lengthens each of its caches in place. It has the session's state until `state` is taken."""

    def __init__(
        self,
        segment: Segment,
        binding: Binding,
        specs: Sequence[TensorSpec],
        values: list[Any],
        outputs: Sequence[str],
        arenas: Arenas,
    ) -> None:
        """After a run of that binding. `values` has the caches that it left, and its other inputs."""
        self._template, self._specs, self._outputs, self._arenas = segment.template, specs, outputs, arenas
        self._rooms = [room for _, room in binding.forms]
        self._storages = [x.storage if type(x) is Cache else None for x in values]
        self._given = [(place, specs[place]) for place, x in enumerate(values) if type(x) is not Cache]
        self._shapes: list[Shape] = [x.shape for x in values]
        self._ahead: list[_Step] = []  # The next is last.
        self._spent: list[_Step] = []  # Freeing them is quicker in one go too.
        self._streak = 0  # How many runs have gone this way.

    @staticmethod
    def suits(segment: Segment, binding: Binding, carried: Sequence[int], count: int) -> bool:
        """Whether its results are new arrays, and then what the values at `carried`, of `count`, have grown into."""
        grown = [index for index, _ in binding.growths]
        if not grown or segment.inputs != list(range(count)) or sorted(grown) != sorted(carried):
            return False
        first = count + len(segment.fixed)
        caches = first + len(binding.executable.outputs)
        return segment.places == [*range(first, caches), *(caches + grown.index(place) for place in carried)]

    def state(self) -> dict[str, Cache]:
        every = zip(self._specs, self._storages, self._shapes, strict=True)
        return {spec.name: Cache(storage, shape) for spec, storage, shape in every if storage is not None}

    def run(self, inputs: Any) -> dict[str, np.ndarray] | None:
        """None for other inputs, for sizes that need another trace, and if a cache is full."""
        if type(inputs) is not dict or len(inputs) != len(self._given):
            return None
        arrays: list[Any] = self._storages.copy()
        given = []
        for place, spec in self._given:
            x = inputs.get(spec.name)
            if type(x) is not np.ndarray or x.dtype != spec.dtype:
                return None
            arrays[place] = x if x.flags.c_contiguous and x.flags.aligned else x.copy()
            given.append(x.shape)
        ahead = self._ahead
        if not (ahead and ahead[-1].before is self._shapes and ahead[-1].given == given):
            for place, spec in self._given:
                as_input(arrays[place], spec)
            if not (ahead := self._bind_ahead(given)):
                return None
        self._spent.append(step := ahead.pop())
        results = dict(zip(self._outputs, step.executable.run(arrays, self._arenas), strict=True))
        self._streak += 1
        self._shapes = step.after
        return results

    def _bind_ahead(self, given: list[Shape]) -> list[_Step]:
        """This run, and some more in which the inputs go on changing as they just have."""
        self._spent.clear()
        shapes, steps = self._shapes, list[_Step]()
        earlier = [shapes[place] for place, _ in self._given]
        if list(map(len, given)) != list(map(len, earlier)):
            return []
        is_foreseen = self._streak > 1 and not self._ahead
        while len(steps) < (_MOST_AHEAD if is_foreseen else 1) and (step := self._bind(shapes, given)):
            steps.append(step)
            following = [
                tuple([2 * size - old for size, old in zip(*pair, strict=True)])
                for pair in zip(given, earlier, strict=True)
            ]
            if any(min(shape, default=1) < 1 for shape in following):
                break
            shapes, earlier, given = step.after, given, following
        self._ahead = steps[::-1]
        return self._ahead

    def _bind(self, before: list[Shape], given: list[Shape]) -> _Step | None:
        shapes = before.copy()
        for (place, _), shape in zip(self._given, given, strict=True):
            shapes[place] = shape
        if (binding := self._template.bind(*chain.from_iterable(shapes))) is None:
            return None
        executable, growths, forms = binding
        if [room for _, room in forms] != self._rooms:
            return None
        for place, form in growths:
            shapes[place] = forms[form][0]
        return _Step(before, given, executable, shapes)
