"""Micro-kernel tables, and the plan that a chosen row makes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from acl._kernels.scheduler.program import Plan, Program, Slot, address_of, workspace
from acl.runtime import cpu

__all__ = ["MicroKernel", "Plan", "Program", "Slot", "address_of", "aligned_empty", "lane_of", "select", "workspace"]

# The least work that is worth handing to another core.
_PART_NANOSECONDS = 2500
# A dimension this long balances the threads well enough, and the outermost such keeps each part's memory together.
_AMPLE_ITERATIONS = 32

_PLAIN = {int, float, bool, tuple}
_LANES = {
    np.dtype(code): lane for lane, code in enumerate(("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"))
}


def lane_of(dtype: Any) -> int:
    """The SIMD layer's `Lane` for a NumPy type. Booleans are bytes."""
    return _LANES[np.dtype("u1" if dtype == np.bool_ else dtype)]


def aligned_empty(size: int) -> np.ndarray:
    """Uninitialised bytes that start on a cache line."""
    padded = np.empty(size + 63, np.uint8)
    return padded[-address_of(padded) % 64 :][:size]


class MicroKernel(NamedTuple):
    """A row of an operator's table: the first whose `is_selected(operator)` holds is used.

    `entry` is "family.function", a function of that kernel family's module.
    """

    label: str
    is_selected: Callable[[Any], bool]
    entry: str

    @property
    def name(self) -> str:
        """The tier and the label, such as "avx2_qs8_sub_fixedpoint"."""
        return f"{cpu.tier_of(self.entry.partition('.')[0])}_{self.label}"

    def __repr__(self) -> str:
        return f"MicroKernel({self.name!r})"

    def plan(
        self,
        parameters: Mapping[str, Any],
        *,
        window: Sequence[int],
        nanoseconds: float,
        split_dimension: int | None = None,
        scratch_bytes: int = 0,
    ) -> Plan:
        """Bind the kernel to its parameter struct, in which a contiguous array stands for its address.

        `window` has up to four extents. `nanoseconds` is a rough time for all of it on one core, which sets the minimum
        workload.
        """
        family, _, function = self.entry.partition(".")
        tables: list[np.ndarray] = []
        bound = getattr(cpu.load_family(family), function)(_with_addresses(dict(parameters), tables))
        if split_dimension is None:
            split_dimension = max(range(len(window)), key=lambda axis: min(window[axis], _AMPLE_ITERATIONS))
        workload = max(1, math.ceil(window[split_dimension] * min(1.0, _PART_NANOSECONDS / max(nanoseconds, 1))))
        return Plan(self.name, bound, tables, tuple(window), split_dimension, workload, scratch_bytes, nanoseconds)


def _with_addresses(value: Any, tables: list[np.ndarray]) -> Any:
    """Most items are plain numbers, and skip the call: a model makes hundreds of plans at load."""
    if isinstance(value, dict):
        return {key: item if type(item) in _PLAIN else _with_addresses(item, tables) for key, item in value.items()}
    if isinstance(value, list):
        return [item if type(item) in _PLAIN else _with_addresses(item, tables) for item in value]
    if isinstance(value, np.ndarray):
        tables.append(np.ascontiguousarray(value))
        return address_of(tables[-1])
    return value


def select(table: Iterable[MicroKernel], operator: object) -> MicroKernel:
    """The first row that takes the operator. Its checks have refused whatever no row takes."""
    return next(kernel for kernel in table if kernel.is_selected(operator))
