"""Steps and their tensors, with a formula in the place of each size that varies. Equal outlines share their kernels."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from acl.cl._kernels.memory import Layout
from acl.cl._kernels.sizes import simplest
from acl.core.quantization import QuantizationInfo
from acl.core.sizes import Late, Real, Size, settle
from acl.core.tensor import TensorInfo
from acl.core.types import Record
from acl.operators.base import Operator


@dataclass(frozen=True)
class Formula:
    """A polynomial in an outline's variables, which are known by their places. It keeps how sizes are related."""

    terms: tuple[tuple[tuple[int, ...], int], ...]
    is_real: bool = False

    @classmethod
    def of_variable(cls, place: int, factor: int = 1, *, is_real: bool = False) -> Formula:
        return cls((((place,), factor),), is_real)

    def at(self, variables: Sequence[Any]) -> Any:
        return sum(math.prod(variables[place] for place in monomial) * factor for monomial, factor in self.terms)


class Recipe(NamedTuple):
    """How to make a step's operator. `forms` has each input's quantization, or the number that stands for a tensor."""

    kind: type[Operator]
    options: dict[str, Any]
    forms: tuple[Any, ...]
    inputs: tuple[int | None, ...]
    outputs: tuple[int, ...]


class Outline(NamedTuple):
    """`layouts` has None for a result that has no memory yet. A layout whose strides are None is contiguous.

    The `wanted` results must be stored.
    """

    recipes: tuple[Recipe, ...]
    layouts: tuple[Layout | None, ...]
    wanted: frozenset[int]

    def at(self, variables: Sequence[Any]) -> Outline:
        recipes, layouts, wanted = mapped(self, lambda leaf: leaf.at(variables) if type(leaf) is Formula else leaf)
        return Outline(recipes, tuple(x and _with_strides(x) for x in layouts), wanted)


def _with_strides(layout: Layout) -> Layout:
    if layout.strides is not None:
        return layout
    return layout._replace(strides=Layout.contiguous(layout.shape, layout.dtype).strides)


def outlined(traced: Outline, given: Sequence[int]) -> tuple[Outline, list[Any]]:
    """Of steps whose sizes a model's trace has made: their outline, and what its variables are in that trace.

    The first variables are those `given`, for the formulas that it has already.
    """
    variables: list[Any] = list(given)
    places: dict[int, int] = {}

    def place(variable: Any) -> int:
        if variable.register not in places:
            places[variable.register] = len(variables)
            variables.append(variable)
        return places[variable.register]

    def formula(leaf: Any) -> Any:
        leaf = simplest(leaf)
        if type(leaf) is Real:
            return Formula.of_variable(place(leaf), is_real=True)
        if type(leaf) is not Size:
            return settle(leaf) if type(leaf) is Late else leaf
        terms = [
            (tuple(sorted(place(_atom(leaf.trace, atom)) for atom in monomial)), factor)
            for monomial, factor in sorted(leaf.polynomial.items())
        ]
        return Formula(tuple(sorted(terms)))

    return mapped(traced, formula), variables


def _atom(trace: Any, register: int) -> Size:
    return trace._new_size(register, trace.recording.hints[register])


def mapped(nest: Any, replace: Callable[[Any], Any]) -> Any:
    """Tuples, lists, dicts and records of options, with `replace(leaf)` for each leaf."""
    kind: Any = type(nest)
    if issubclass(kind, (tuple, list)):
        items = [mapped(item, replace) for item in nest]
        return items if kind is list else tuple.__new__(kind, items)
    if kind is dict:
        return {name: mapped(item, replace) for name, item in nest.items()}
    if not issubclass(kind, Record) or kind is QuantizationInfo:
        return replace(nest)
    record = object.__new__(kind)
    record.__dict__.update(mapped(nest.__dict__, replace))
    return record


class Keyed:
    """Values as a cache's key. Equal ones mean the same, which 1, 1.0 and True don't, nor 0.0 and -0.0."""

    __slots__ = ("_key", "values")

    def __init__(self, *values: Any) -> None:
        self.values, self._key = values, _keys(values)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: Any) -> bool:
        return self._key == other._key


_THEIR_OWN_KEYS = frozenset({type(None), int, str, bytes, type, frozenset, Formula, TensorInfo, QuantizationInfo})
_HASHABLE = (int, str, type, enum.Enum, Record, np.dtype, np.integer, np.bool_)


def _keys(values: Iterable[Any]) -> tuple[object, ...]:
    return tuple([value if type(value) in _THEIR_OWN_KEYS else _key(value) for value in values])


def _key(value: Any) -> object:
    if isinstance(value, (tuple, list)):
        return list, _keys(value)
    if type(value) is dict:
        return dict, tuple(value), _keys(value.values())
    if isinstance(value, (float, np.floating)):
        return type(value), float(value).hex()
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value.dtype, value.shape, value.tobytes()
    return (type(value), value) if isinstance(value, _HASHABLE) else object()
