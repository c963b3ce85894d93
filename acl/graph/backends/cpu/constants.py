"""A model's constants as kernels read them: dense, or packed. Each form is made once, for all input shapes."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from acl._kernels.scheduler.pages import Pages
from acl.core.strides import canonical_strides
from acl.graph.backends.locking import planning
from acl.graph.ir.shapes import Shape, inverse
from acl.graph.ir.symbols import FLOAT16, Cast, Reshape, Stored, Symbol, Transpose

# How to undo a step between weights and what was packed: a transposition, or else a shape and a type.
_Undoing = tuple[Shape | None, Shape, np.dtype]
_Unpack = Callable[..., np.ndarray]


class Constants:
    """A form lasts as long as some program reads it, or it stands in for weights that were freed."""

    def __init__(self) -> None:
        self._forms: weakref.WeakValueDictionary[object, np.ndarray] = weakref.WeakValueDictionary()
        self._pages = Pages()

    def dense(self, symbol: Symbol) -> np.ndarray:
        if not symbol.inputs and _is_dense(array := symbol.value()):
            return array
        key = symbol.key()
        with planning():
            if (found := self._forms.get(key)) is None:
                found = self._forms[key] = np.require(symbol.value(), requirements=["C", "A"])
        return found

    def packed(self, packing: Any, sources: Sequence[Symbol | None]) -> list[np.ndarray]:
        """The outputs of an operator's `packing` for its weights and their companions, such as a bias."""
        key = (type(packing), packing.key, *[source and source.key() for source in sources])
        with planning():
            keys = [(key, index) for index in range(len(packing.outputs))]
            packed = [array for array in map(self._forms.get, keys) if array is not None]
            if len(packed) < len(keys):
                packed = _pack(packing, sources, self._pages)
                for each, array in zip(keys, packed, strict=True):
                    self._forms[each] = array
                for unpack, source in zip((packing.unpack, *packing.unpack_companions), sources, strict=False):
                    _release(unpack, packed, source)
        return packed


def _is_dense(array: np.ndarray) -> bool:
    return array.flags.c_contiguous and array.flags.aligned


def _pack(packing: Any, sources: Sequence[Symbol | None], pages: Pages) -> list[np.ndarray]:
    arrays = [None if source is None else source.value() for source in sources]
    for index, array in enumerate(arrays):
        if array is not None and not (array.flags.aligned and packing.accepts(index, array.strides)):
            arrays[index] = array.copy()
    strides = tuple(() if x is None else canonical_strides(x.shape, x.strides, x.itemsize) for x in arrays)
    packed = [pages.take(output.nbytes).view(output.dtype).reshape(output.shape) for output in packing.outputs]
    programs = packing.__dict__.setdefault("_programs_by_strides", {})  # Layers that are alike share their packer.
    if strides not in programs:
        programs[strides] = packing.program((*strides, *(output.strides for output in packing.outputs)))
    programs[strides].run([*arrays, *packed])
    return packed


def _release(unpack: _Unpack | None, packed: list[np.ndarray], weights: Symbol | None) -> None:
    """Free the original weights, if they can be had back exactly."""
    undoing: list[_Undoing] = []
    while isinstance(weights, (Transpose, Reshape)) or (isinstance(weights, Cast) and weights.x.dtype == FLOAT16):
        if isinstance(weights, Cast) and weights.dtype.kind != "f":
            return
        undoing.append((weights.axes if isinstance(weights, Transpose) else None, weights.x.shape, weights.x.dtype))
        weights = weights.x
    if isinstance(weights, Stored) and unpack:
        weights.weights.release(partial(_unpack, unpack, packed, undoing))


def _unpack(unpack: _Unpack, packed: list[np.ndarray], undoing: list[_Undoing]) -> np.ndarray:
    array = unpack(*packed)
    for axes, shape, dtype in undoing:
        array = array.reshape(shape).astype(dtype, copy=False) if axes is None else array.transpose(inverse(axes))
    return array.copy()
