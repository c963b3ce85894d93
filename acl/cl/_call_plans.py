"""Plans for one-shot calls. Nothing tells which of their sizes will vary, so those are fixed until some of them do."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from acl.cl._device import Device
from acl.cl._kernels.elementwise import Copy
from acl.cl._kernels.memory import WIDEST, Layout
from acl.cl._outlines import Formula, Keyed, Outline, Recipe, mapped
from acl.cl._plans import Dispatch, planner_for
from acl.cl._storage import Storage
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import TensorInfo
from acl.operators.base import Operator
from acl.operators.images.preprocess import Preprocessing
from acl.operators.images.resize import Resample
from acl.operators.movement.borders import Pad
from acl.operators.movement.shapes import Reshape, StridedSlice
from acl.runtime.binding import detached

# The options that hold sizes.
_SIZE_OPTIONS: dict[type[Operator], tuple[str, ...]] = {
    Resample: ("size", "shape"),
    Preprocessing: ("size", "shape", "crop"),
    Reshape: ("shape",),
    StridedSlice: ("starts", "ends"),
    Pad: ("widths",),
}


class Call:
    """The CPU's operator, which makes all the checks, and what it was made from."""

    def __init__(self, kind: type[Operator], inputs: Sequence[Any], options: dict[str, Any]) -> None:
        self.operator = kind(*inputs, **options)
        self.forms = tuple(x.quantization if isinstance(x, TensorInfo) else x for x in inputs)
        self.options = detached(options)


class Use(NamedTuple):
    """A call, with the number of the tensor in each of its places; None where there is none."""

    call: Call
    inputs: tuple[int | None, ...]
    outputs: tuple[int, ...]


class CallPlan(NamedTuple):
    launches: list[Dispatch]
    allocations: list[tuple[int, Layout, int]]  # The number, layout and bytes of each tensor that needs new memory.


@functools.lru_cache(256)
def plan(device: Device, uses: tuple[Use, ...], layouts: tuple[Layout | None, ...], wanted: frozenset[int]) -> CallPlan:
    """`layouts` has None for a result that has no memory yet."""
    recipes = tuple(
        Recipe(type(call.operator), call.options, call.forms, inputs, outputs) for call, inputs, outputs in uses
    )
    weights = {n for use in uses for place, n in enumerate(use.inputs) if place in use.call.operator.weights}
    outline, variables = _generalized(Outline(recipes, layouts, wanted), weights, device.target.is_gpu)
    launches, allocations = planner_for(device, outline).plan(*variables)
    return CallPlan(launches, [(x.number, Layout.contiguous(x.shape, x.dtype), x.nbytes) for x in allocations])


class _History:
    """The sizes of the calls of one kind. For each that has varied, `factors` has what divides all its values."""

    def __init__(self, kind: Keyed) -> None:
        self._first: list[int] | None = None
        self.factors: dict[int, int] = {}

    def note(self, sizes: list[int]) -> None:
        self._first = self._first or sizes
        for place, (size, first) in enumerate(zip(sizes, self._first, strict=True)):
            if size != first:
                self.factors[place] = math.gcd(int(self.factors.get(place, first)), int(size))


_history = functools.lru_cache(1024)(_History)


def _generalized(outline: Outline, weights: set[Any], keeps_vectors: bool) -> tuple[Outline, list[int]]:
    """Once any size of a kind of call has varied, all become variables, but for those that are inner and haven't.

    With `keeps_vectors`, an inner size that has always been a whole number of vectors is taken to stay so.
    """
    sizes: list[int] = []

    def collect(size: int, is_inner: bool) -> None:
        sizes.append(size)

    history = _history(Keyed(mapped(_with_sizes(outline, weights, collect), _without_reals)))
    history.note(sizes)
    factors, places = history.factors.copy(), iter(range(len(sizes)))
    variables: list[int] = []

    def formula(size: int, is_inner: bool) -> Formula | int:
        place = next(places)
        if is_inner and place not in factors:
            return size
        if type(size) is float:
            variables.append(size)
            return Formula.of_variable(len(variables) - 1, is_real=True)
        factor = WIDEST if is_inner and keeps_vectors and math.gcd(factors[place], size) % WIDEST == 0 else 1
        variables.append(size // factor)
        return Formula.of_variable(len(variables) - 1, factor)

    return (_with_sizes(outline, weights, formula) if factors else outline), variables


def _with_sizes(outline: Outline, weights: set[Any], replace: Callable[[Any, bool], Any]) -> Outline:
    """With `replace(size, is_inner)` for each size but the weights'.

    A last extent is inner, and so are strides, and the options' 0 and -1, which mean "none" and "the rest".
    """

    def of_layout(layout: Layout) -> Layout:
        last = len(layout.shape) - 1
        shape = tuple(replace(extent, axis == last) for axis, extent in enumerate(layout.shape))
        strides = None if layout.is_contiguous else tuple(replace(stride, True) for stride in layout.strides)
        return layout._replace(shape=shape, strides=strides)  # type: ignore[arg-type]

    def of_option(leaf: Any) -> Any:
        if isinstance(leaf, (np.ndarray, np.generic)):
            return mapped(leaf.tolist(), of_option)
        if type(leaf) is float:
            return replace(leaf, False)
        return replace(leaf, leaf <= 0) if type(leaf) is int else leaf

    def of_recipe(recipe: Recipe) -> Recipe:
        names = [name for kind, names in _SIZE_OPTIONS.items() if issubclass(recipe.kind, kind) for name in names]
        sized = {name: mapped(value, of_option) for name, value in recipe.options.items() if name in names}
        return recipe._replace(options=recipe.options | sized)

    layouts = tuple(x if x is None or n in weights else of_layout(x) for n, x in enumerate(outline.layouts))
    return Outline(tuple(map(of_recipe, outline.recipes)), layouts, outline.wanted)


def _without_reals(leaf: Any) -> Any:
    """Scales and the like are a kernel's arguments in any case, so they make no other kind of call."""
    return type(leaf) if isinstance(leaf, (float, np.floating, QuantizationInfo)) else leaf


@functools.lru_cache(64)
def _copy_use(info: TensorInfo) -> Use:
    return Use(Call(Copy, [info], {}), (0,), (1,))


def copy(device: Device, info: TensorInfo, source: Storage, target: Storage) -> None:
    """Between layouts of any strides, which don't overlap."""
    for launch in plan(device, (_copy_use(info),), (source.layout, target.layout), frozenset({1})).launches:
        launch.enqueue(device, (source, target))
