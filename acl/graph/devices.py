"""Where a model runs: its back end, and the passes that depend on it."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from acl.graph.backends import cpu
from acl.graph.inputs import as_input
from acl.graph.ir.symbols import Symbol
from acl.graph.network.nodes import TensorSpec
from acl.graph.passes import Pass, constant_folding, narrow_weights
from acl.graph.schedule import schedule
from acl.graph.schedule.steps import Schedule


def _has_half_arithmetic() -> bool:
    from acl.operators.matrix.register_tile import Precision, register_tile

    return register_tile(precision=Precision.FLOAT16).has_halves


class Device:
    """What all the segments of a model share."""

    as_input = staticmethod(as_input)

    def __init__(self, is_decoder: bool, may_use_halves: bool = False) -> None:
        self.constants, self.planners, self.arenas = cpu.Constants(), cpu.Planners(), cpu.Arenas()
        # They are no methods, since a cycle would keep a dropped model's weights until the collector ran.
        self._evaluate = partial(_evaluate, self.constants, self.planners, self.arenas)
        self._storage_of = partial(_storage_of, {})
        self.passes: list[Pass] = [
            constant_folding.rules(self._evaluate),
            narrow_weights.rules(self._storage_of, is_decoder),
        ]
        if may_use_halves and _has_half_arithmetic():
            from acl.graph.passes import half_precision

            self.passes.append(half_precision.rules)

    def build(self, plan: Schedule) -> Any:
        return cpu.build(plan, self.constants, self.planners)


class OpenCLDevice(Device):
    def __init__(self) -> None:
        from acl.graph.backends import opencl

        super().__init__(is_decoder=False)
        self.passes = [constant_folding.rules(self._evaluate)]  # Only the CPU has kernels for narrowed weights.
        self._build, self._memory = opencl.build, opencl.Memory()

    def as_input(self, given: Any, spec: TensorSpec) -> Any:
        """A device tensor is checked by its shape and type, and stays where it is."""
        if not self._memory.is_tensor(given):
            return as_input(given, spec)
        as_input(np.broadcast_to(np.zeros((), given.dtype), given.shape), spec)
        return given

    def build(self, plan: Schedule) -> Any:
        return self._build(plan, self._memory, self.constants, self.planners)


def _evaluate(constants: cpu.Constants, planners: cpu.Planners, arenas: cpu.Arenas, symbol: Symbol) -> np.ndarray:
    return cpu.build(schedule([], [symbol]), constants, planners).run([], arenas)[0]


def _storage_of(known: dict[object, str | None], symbol: Symbol) -> str | None:
    from acl.operators.narrow import lossless_storage

    key = symbol.key()
    if key not in known:
        known[key] = lossless_storage(symbol.value())
    return known[key]
