"""The tree in which an elementwise operator describes its result. Each node has a value for every element."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

DType = np.dtype[Any]
BOOL, UINT8, INT16, INT32, INT64 = (np.dtype(name) for name in ("?", "u1", "i2", "i4", "i8"))
FLOAT16, FLOAT32, FLOAT64 = (np.dtype(name) for name in ("f2", "f4", "f8"))


@dataclass(eq=False, repr=False)
class Input:
    """The operator's input at `index`."""

    index: int
    dtype: DType


@dataclass(eq=False, repr=False)
class Constant:
    """A contiguous array that belongs to the plan, and broadcasts as an input does."""

    array: np.ndarray

    @property
    def dtype(self) -> DType:
        return self.array.dtype


@dataclass(eq=False, repr=False)
class Stage:
    """The result of a row kernel, named "family.row", on one to three sources.

    `cost` is in nanoseconds per element. `table` is a contiguous input that the kernel reads in place of `constants`.
    """

    row: str
    sources: tuple[Value, ...]
    dtype: DType
    constants: np.ndarray | None = None
    cost: float = 0.0
    table: Input | None = None


Value = Input | Constant | Stage


def as_numbers(values: Any, dtype: DType) -> np.ndarray:
    """A float that is too large for the type becomes infinite."""
    with np.errstate(over="ignore", under="ignore"):
        return np.array(values, dtype)


def constant(values: Any, dtype: DType) -> Constant:
    return Constant(as_numbers(values, dtype))


def apply(row: str, *sources: Value, constants: Sequence[Any] = (), cost: float = 0.0) -> Stage:
    """A stage whose sources, constants and result have one type. A float16 kernel reads float32 constants."""
    dtype = sources[0].dtype
    numbers = as_numbers(constants, FLOAT32 if dtype == FLOAT16 else dtype) if constants else None
    return Stage(row, sources, dtype, numbers, cost)


def limits(dtype: DType) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def clipped(number: Any, low: Any, high: Any) -> Any:
    return min(max(number, low), high)


def in_order(results: Sequence[Value]) -> tuple[list[Input | Constant], list[Stage]]:
    """The leaves, and the stages with each after its sources."""
    seen: dict[Value, None] = {}

    def visit(value: Value) -> None:
        if value not in seen:
            for source in value.sources if isinstance(value, Stage) else ():
                visit(source)
            seen[value] = None

    for result in results:
        visit(result)
    return [each for each in seen if not isinstance(each, Stage)], [each for each in seen if isinstance(each, Stage)]
