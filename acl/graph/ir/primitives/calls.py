"""Primitives that no pass looks into: an operator by its name, or a function of NumPy arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from acl.core.quantization import QuantizationInfo
from acl.core.sizes import hint
from acl.graph.ir import formulas
from acl.graph.ir.shapes import Shape, extents, is_fixed
from acl.graph.ir.symbols import (
    BOOL,
    MOST_FOLDED,
    Symbol,
    folded,
)


class Result(Symbol):
    """One output of a primitive that has several."""

    of: Symbol
    index: int


class Call(Symbol):
    """An operator that no pass looks into, named by its path in `acl.operators`. Each of its outputs is a `Result`."""

    operands: tuple[Symbol, ...]
    operator: str
    options: dict[str, Any]
    scalings: tuple[QuantizationInfo | None, ...]
    results: tuple[tuple[Shape, np.dtype], ...]


def call(
    operator: str,
    operands: Sequence[Symbol],
    results: Sequence[tuple[Shape, np.dtype]],
    scalings: Sequence[QuantizationInfo | None] = (),
    /,
    **options: Any,
) -> tuple[Symbol, ...]:
    """`results` has the shape and type of each output, and `scalings` the quantization of the first operands."""
    forms = tuple((extents(shape), dtype) for shape, dtype in results)
    whole = Call((), BOOL, tuple(operands), operator, options, tuple(scalings), forms)
    return tuple(Result(shape, dtype, whole, index) for index, (shape, dtype) in enumerate(forms))


class ThroughNumpy(Symbol):
    """A rare operator: `function(*arrays, **options)`, where the options may hold sizes."""

    operands: tuple[Symbol, ...]
    function: Callable[..., Any]
    options: dict[str, Any]

    @property
    def is_settled(self) -> bool:
        return is_fixed(self.shape) and not any(map(formulas.holds_sizes, self.options.values()))

    def formula(self, *arrays: np.ndarray) -> Any:
        return self.function(*arrays, **self.options)


class Table(ThroughNumpy):
    """A short tensor that follows from sizes alone, such as a range. It is made when the sizes are bound."""


class Random(ThroughNumpy):
    is_random = True


def through_numpy(
    function: Callable[..., Any], operands: Iterable[Symbol], shape: Iterable[int], dtype: Any, /, **options: Any
) -> Symbol:
    """A rare operator, run by NumPy. `function` is no closure: what it needs of sizes, it gets as options."""
    return folded(ThroughNumpy(tuple(shape), np.dtype(dtype), tuple(operands), function, options))


def table(function: Callable[..., Any], shape: Iterable[int], dtype: Any, /, **options: Any) -> Symbol:
    """`function(**options)`, for options that may hold sizes."""
    kind = Table if math.prod(map(hint, shape := tuple(shape))) <= MOST_FOLDED else ThroughNumpy
    return folded(kind(shape, np.dtype(dtype), (), function, options))
