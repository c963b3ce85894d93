"""Micro-kernel tables, and the plans and programs that their rows make. Any number in them may be traced."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from acl._kernels.scheduler import program
from acl._kernels.scheduler.parameters import (
    Patcher,
    Table,
    TableRecipe,
    address_of_function,
    packed_structs,
)
from acl._kernels.scheduler.program import Plan, PlanRecipe, ProgramRecipe, Repeat, Slot, address_of, workspace
from acl._kernels.scheduler.sizes import traced_leaves
from acl.core.records import NamedTuple
from acl.core.sizes import Late, hint, is_traced, late, python_number
from acl.core.tracing import late_recipe
from acl.core.types import DTypeLike
from acl.runtime import cpu
from acl.runtime.fields import Field, traced_fields

__all__ = [
    "MicroKernel",
    "Plan",
    "Program",
    "Repeat",
    "Slot",
    "Table",
    "address_of",
    "aligned_empty",
    "lane_of",
    "routine",
    "select",
    "structs",
    "table",
    "workspace",
]

_LANES = {
    np.dtype(code): lane for lane, code in enumerate(("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"))
}
_LANES[np.dtype(bool)] = _LANES[np.dtype("u1")]


def lane_of(dtype: DTypeLike) -> int:
    """The SIMD layer's `Lane` for a NumPy type. Booleans are bytes."""
    return _LANES[np.dtype(dtype)]


def aligned_empty(size: int) -> np.ndarray:
    """Uninitialised bytes that start on a cache line."""
    padded = np.empty(size + 63, np.uint8)
    return padded[-address_of(padded) % 64 :][:size]


def table(values: object, dtype: DTypeLike) -> Table:
    """For an `Address` among a kernel's parameters: nested lists of numbers, or an array of exactly that type."""
    dtype = np.dtype(dtype)
    if not is_traced(values):
        return Table(values, dtype)
    if type(values) is Late and isinstance(values, np.ndarray):
        return late_recipe(Table(hint(values), dtype), [values], lambda registers: TableRecipe(registers[0], dtype))
    leaves = traced_leaves(values)
    if not leaves or dtype == np.float16 or not all(isinstance(value, (int, float)) for _, value in leaves):
        return late(Table, values, dtype)
    first = np.array(hint(values), dtype, order="C")
    offsets = (sum(map(operator.mul, path, first.strides)) for path, _ in leaves)
    fields = [Field(offset, dtype.char, value) for offset, (_, value) in zip(offsets, leaves, strict=True)]
    return _patched(Table(first, dtype), fields)


def structs(pack: str, records: Sequence[dict[str, Any]]) -> Table:
    """For an `Address` of structs. `pack` is "module.function", which takes the struct and returns its bytes."""
    function = _function(pack)
    first = packed_structs(function, hint(records))
    if not is_traced(records):
        return first
    size = len(first.packed) // len(records)
    found = [traced_fields(function, record, index * size) for index, record in enumerate(records)]
    if any(each is None for each in found):
        return late(packed_structs, function, records)
    return _patched(first, [field for each in found for field in each or ()])


def _patched(first: Table, fields: list[Field]) -> Table:
    return late_recipe(first, [field.value for field in fields], lambda registers: _patcher(first, fields, registers))


def _patcher(first: Table | Plan, fields: list[Field], registers: list[int]) -> Patcher:
    return Patcher(first.packed, first, [(offset, code, hint(value)) for offset, code, value in fields], registers)


def routine(name: str) -> int:
    """For an `Address` of code. `name` is "module.function", a `cdef api` function."""
    module, _, function = name.partition(".")
    return address_of_function(cpu.load_family(module), function)


def _function(name: str) -> Callable[[Any], Any]:
    module, _, function = name.partition(".")
    return getattr(cpu.load_family(module), function)


class Program(program.Program):
    """Steps that run in order, as `Program([(plan or program, operands), ...], workspace_bytes)`."""

    __slots__ = ()

    def __new__(cls, steps: Iterable[program._Step], workspace_bytes: int = 0, is_sparse: bool = False) -> Program:
        built = super().__new__(cls, steps, workspace_bytes, is_sparse)
        traced = built.take_traced()
        if not traced:
            return built
        fields, places, values = zip(*traced, strict=True)
        return late_recipe(built, values, lambda registers: ProgramRecipe(built, fields, places, registers))


class MicroKernel(NamedTuple):
    """A row of an operator's table: the first whose `is_selected(operator)` holds is used.

    `entry` is "module.function", of a kernel module. `planner(operator, strides)` gives the plan.
    """

    label: str
    is_selected: Callable[[Any], bool]
    entry: str
    planner: Callable[..., Plan | Program] | None = None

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
        """Bind the kernel to its parameter struct, which `parameters` must match key for key.

        `window` has up to four extents. `nanoseconds` is a rough time for all of it on one core, which sets the minimum
        workload.
        """
        entry, fields = _function(self.entry), dict(parameters)
        split = -1 if split_dimension is None else split_dimension
        arguments = self.name, entry, fields, tuple(window), nanoseconds, split, scratch_bytes
        plain = hint(arguments)
        if plain is arguments:
            return Plan(*arguments)
        if (traced := traced_fields(entry, fields)) is None:
            return late(Plan, *arguments)
        first = Plan(*plain)
        numbers = [nanoseconds * 1.0, split, scratch_bytes, *window]
        return late_recipe(
            first,
            [*(field.value for field in traced), *map(python_number, numbers)],
            lambda registers: PlanRecipe(first, _patcher(first, traced, registers), registers[len(traced) :]),
        )


def select(rows: Iterable[MicroKernel], subject: object) -> MicroKernel:
    """The first row that takes the operator. Its checks have refused whatever no row takes."""
    for kernel in rows:
        if kernel.is_selected(subject):
            return kernel
    raise AssertionError(f"no kernel takes {subject!r}")
