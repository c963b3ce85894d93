"""Packing a layer's weights, once for all the plans that can share them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from acl.graph.lowering.views import inverse, tidy_strides
from acl.graph.symbols import Shape, Symbol
from acl.operators.base import Operator
from acl.runtime.kernels import Program, aligned_empty

Planner = Callable[[Operator, tuple[Shape, ...]], Program]


def packed_weights(packing: Any, sources: Sequence[Symbol | None], program: Planner) -> list[np.ndarray]:
    """The outputs of an operator's `packing` for constant weights and a bias. The weights are freed if they can be."""
    root, *others = sources
    assert root is not None
    steps: list[Symbol] = []
    while root.inputs:
        steps.append(root)
        root = root.inputs[0]
    if root.op != "weights":
        return _pack(packing, sources, program)
    weights = root.options["weights"]
    key = (type(packing), packing.key, *map(_describe, steps), *(x and x.value().tobytes() for x in others))
    if key not in weights.packed:
        weights.packed[key] = packed = _pack(packing, sources, program)
        if getattr(packing, "unpack", None) and all(step.op in ("transpose", "reshape") for step in steps):
            undoing = [(step.options.get("axes"), step.inputs[0].shape) for step in steps]
            weights.release(partial(_unpack, packing, packed, undoing))
    return weights.packed[key]


def _describe(step: Symbol) -> Hashable:
    return step.op, step.shape, *step.options.values()


def _pack(packing: Operator, sources: Sequence[Symbol | None], program: Planner) -> list[np.ndarray]:
    arrays = [np.require(source.value(), requirements="A") if source else None for source in sources]
    for index, array in enumerate(arrays):
        if array is not None and not packing.accepts(index, array.strides):
            arrays[index] = np.ascontiguousarray(array)
    strides = [() if array is None else tidy_strides(array.shape, array.strides, array.itemsize) for array in arrays]
    packed = [aligned_empty(output.nbytes).view(output.dtype).reshape(output.shape) for output in packing.outputs]
    program(packing, (*strides, *(output.strides for output in packing.outputs))).run([*arrays, *packed])
    return packed


def _unpack(packing: Any, packed: list[np.ndarray], undoing: list[Any]) -> np.ndarray:
    array = packing.unpack(*packed)
    for axes, shape in undoing:
        array = array.reshape(shape) if axes is None else array.transpose(inverse(axes))
    return array.copy()
