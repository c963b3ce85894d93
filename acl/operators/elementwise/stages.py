"""The tree in which an elementwise operator describes its result. Each node has a value for every element."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from acl._kernels.elementwise.elementwise_tables import NumbersRecipe, numbers
from acl._kernels.scheduler.parameters import Patcher
from acl.core.sizes import Real, Size, hint, is_traced, late, maximum, minimum
from acl.core.strides import Shape
from acl.core.tracing import late_recipe
from acl.core.types import limits as limits

DType = np.dtype[Any]
BOOL, UINT8, INT16, INT32, INT64 = (np.dtype(name) for name in ("?", "u1", "i2", "i4", "i8"))
FLOAT16, FLOAT32, FLOAT64 = (np.dtype(name) for name in ("f2", "f4", "f8"))


class Input:
    """The operator's input at `index`."""

    def __init__(self, index: int, dtype: DType) -> None:
        self.index, self.dtype = index, dtype


class Constant:
    """A contiguous array that belongs to the plan, and broadcasts as an input does. Only its elements may vary."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.dtype = array, array.dtype
        self.shape: Shape = hint(array).shape


class Stage:
    """The result of a row kernel, named "module.row", on one to three sources.

    `cost` is in nanoseconds per element. `table` is a contiguous input that the kernel reads in place of `constants`.
    """

    def __init__(
        self,
        row: str,
        sources: tuple[Value, ...],
        dtype: DType,
        constants: np.ndarray | None = None,
        cost: float = 0.0,
        table: Input | None = None,
    ) -> None:
        self.row, self.sources, self.dtype = row, sources, dtype
        self.constants, self.cost, self.table = constants, cost, table


Value = Input | Constant | Stage


def as_numbers(values: Any, dtype: DType) -> np.ndarray:
    """A number, a sequence of them or an array. A float that is too large for the type becomes infinite."""
    items = values if isinstance(values, (list, tuple)) else [values]
    places = [place for place, item in enumerate(items) if is_traced(item)]
    patchable = (Size, Real) if dtype in (FLOAT32, FLOAT64) else (Size,) if dtype.kind in "iu" else ()
    if not places or any(type(items[place]) not in patchable for place in places):
        return late(numbers, values, dtype)
    first = numbers(hint(values), dtype)
    fields = [(place * dtype.itemsize, str(dtype.char), hint(items[place])) for place in places]

    def recipe(registers: list[int]) -> NumbersRecipe:
        return NumbersRecipe(first, Patcher(first.tobytes(), None, fields, registers))

    return late_recipe(first, [items[place] for place in places], recipe)


def constant(values: Any, dtype: DType) -> Constant:
    return Constant(as_numbers(values, dtype))


def apply(row: str, *sources: Value, constants: Sequence[Any] = (), cost: float = 0.0) -> Stage:
    """A stage whose sources, constants and result have one type. A float16 kernel reads float32 constants."""
    dtype = sources[0].dtype
    array = as_numbers(constants, FLOAT32 if dtype == FLOAT16 else dtype) if constants else None
    return Stage(row, sources, dtype, array, cost)


def clipped(number: Any, low: Any, high: Any) -> Any:
    return minimum(maximum(number, low), high)


def in_order(results: Sequence[Value]) -> tuple[list[Input | Constant], list[Stage]]:
    """The leaves, and the stages with each after its sources."""
    seen: dict[Value, None] = {}
    _visit(results, seen)
    return [each for each in seen if not isinstance(each, Stage)], [each for each in seen if isinstance(each, Stage)]


def _visit(values: Sequence[Value], seen: dict[Value, None]) -> None:
    for value in values:
        if value not in seen:
            _visit(value.sources if isinstance(value, Stage) else (), seen)
            seen[value] = None
