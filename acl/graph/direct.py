"""The shortest way to run a model of fixed sizes. The smallest take microseconds, so each line of Python shows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.graph.backends.cpu import Arenas, Executable
from acl.graph.backends.cpu.executable import Native
from acl.graph.network.nodes import TensorSpec

_CONTIGUOUS_AND_ALIGNED = 0x101  # Among an array's flags.


class DirectRun:
    """One program over the `inputs` and any old states, which writes the `outputs` and as many new states."""

    def __init__(
        self, executable: Executable, inputs: Sequence[TensorSpec], outputs: Sequence[str], arenas: Arenas
    ) -> None:
        (stage,) = executable.stages
        assert isinstance(stage, Native)
        self._run, self._checks, self._arena_bytes = stage.program.run, executable.checks, executable.arena_bytes
        self._inputs, self._arenas = [tuple(spec) for spec in inputs], arenas
        self._outputs = [(name, *form) for name, form in zip(outputs, executable.outputs, strict=False)]

    @staticmethod
    def suits(executable: object) -> bool:
        return isinstance(executable, Executable) and executable.is_one_program

    def run(
        self, inputs: Any, old: Sequence[np.ndarray] = (), new: Sequence[np.ndarray] = ()
    ) -> dict[str, np.ndarray] | None:
        """None unless the inputs are exactly what the program reads. The usual way then converts or refuses them."""
        is_named = type(inputs) is dict
        if (len(inputs) if is_named else 1) != len(self._inputs):
            return None
        slots: list[Any] = [None]
        for name, shape, dtype in self._inputs:
            x = inputs.get(name) if is_named else inputs
            if type(x) is not np.ndarray or x.shape != shape or x.dtype != dtype:
                return None
            if x.flags.num & _CONTIGUOUS_AND_ALIGNED != _CONTIGUOUS_AND_ALIGNED:
                return None
            slots.append(x)
        slots += old
        results = {}
        for name, shape, dtype in self._outputs:
            results[name] = y = np.empty(shape, dtype)
            slots.append(y)
        slots += new
        arena = slots[0] = self._arenas.take(self._arena_bytes)
        self._run(slots)
        for check in self._checks:
            check.run(slots)
        self._arenas.idle.append(arena)
        return results
