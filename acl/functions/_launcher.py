"""Runs an operator on arrays of any layout, staging those that its kernel can't use in place."""

from __future__ import annotations

import contextlib
import functools
import threading

import numpy as np

from acl._kernels.scheduler.calls import Shortcut, collide, new_array
from acl.core.errors import Error
from acl.core.tensor import Strides, TensorInfo, reach
from acl.functions._operands import Arrays, may_overlap_itself
from acl.operators.base import Operator
from acl.runtime.kernels import Program, Slot, aligned_empty

Layouts = tuple[Strides, ...]  # Per operand.

_LAYOUTS_KEPT = 8
_PLANNED_COPY_BYTES = 1 << 16  # Below this, NumPy has copied before a plan is made.


def allocate(info: TensorInfo) -> np.ndarray:
    return new_array(info.shape, info.dtype)


class Launcher:
    """An operator, and its programs for the layouts seen so far."""

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self._input_count = len(operator.inputs)
        self._staging = threading.Lock()
        self.program = functools.lru_cache(_LAYOUTS_KEPT)(operator.program)

    def planned_strides(self, arrays: Arrays) -> Layouts:
        """The strides of the program that `run` uses for these arrays."""
        return self._layouts(arrays)[0]

    def shortcut(self, arrays: Arrays) -> Shortcut | None:
        """The compiled way to run arrays of these layouts, unless one needs staging."""
        strides, staged = self._layouts(arrays, ignore_collisions=True)
        if staged:
            return None
        return Shortcut(self.program(strides), self._input_count, self.operator.in_place, self.operator.inspect)

    def run(self, arrays: Arrays) -> None:
        strides, staged = self._layouts(arrays)
        operands = [allocate(staged[index]) if index in staged else array for index, array in enumerate(arrays)]
        for index in staged:
            if index < self._input_count:
                _copy(arrays[index], operands[index])
        self.program(strides).run(operands)
        self._copy_back(operands, arrays)

    def run_part(self, planned: Layouts, arrays: Arrays, bounds: list[tuple[int, int]] | None) -> None:
        """Run part of the window of the program for `planned`. Other strides have other windows, so they are staged."""
        strides, unusable = self._layouts(arrays)
        staged = [index for index, each in enumerate(strides) if index in unusable or each != planned[index]]
        operands = list(arrays)
        # A staged output is copied in and back whole, so its parts take turns.
        with self._staging if staged and staged[-1] >= self._input_count else contextlib.nullcontext():
            for index in staged:
                operands[index] = _restrided(arrays[index], planned[index])
            self.program(planned).run_part(operands, bounds)
            self._copy_back(operands, arrays)

    def _copy_back(self, operands: Arrays, arrays: Arrays) -> None:
        for operand, array in zip(operands[self._input_count :], arrays[self._input_count :], strict=True):
            if operand is not array:
                _copy(operand, array)

    def _layouts(self, arrays: Arrays, ignore_collisions: bool = False) -> tuple[Layouts, dict[int, TensorInfo]]:
        """The strides to plan for, and the operands to stage."""
        layouts: list[Strides] = []
        staged = {}
        for index, (info, array) in enumerate(zip(self.operator.operands, arrays, strict=True)):
            if info is None:
                layouts.append(())
                continue
            strides = dense = info.strides
            if not array.flags.c_contiguous:
                strides = _without_arbitrary_strides(array)
            is_usable = array.flags.aligned and array.dtype.isnative
            is_usable = is_usable and (strides == dense or self.operator.accepts(index, strides))
            if not is_usable or (
                index >= self._input_count and not ignore_collisions and self._collides(array, arrays)
            ):
                strides, staged[index] = dense, info
            layouts.append(strides)
        return tuple(layouts), staged

    def _collides(self, output: np.ndarray, arrays: Arrays) -> bool:
        inputs = arrays[: self._input_count]
        return any(array is not None and collide(output, array, self.operator.in_place) for array in inputs)


def _restrided(array: np.ndarray, strides: Strides) -> np.ndarray:
    """A copy with those strides."""
    lowest, highest = reach(array.shape, strides)
    memory = aligned_empty(highest - lowest + array.itemsize)
    copy = np.ndarray(array.shape, array.dtype.newbyteorder("="), memory, -lowest, strides)
    if may_overlap_itself(copy):
        raise Error(f"pack must hold a tensor of strides {strides}, as the configured one repeats its elements so")
    _copy(array, copy)
    return copy


def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """NumPy swaps bytes and reads unaligned elements; the copy kernels are many times faster at transposing."""
    is_plain = all(array.flags.aligned and array.dtype.isnative for array in (source, target))
    if is_plain and source.nbytes >= _PLANNED_COPY_BYTES:
        _copy_program(source.shape, source.itemsize, source.strides, target.strides).run([source, target])
    else:
        np.copyto(target, source)


@functools.lru_cache(_LAYOUTS_KEPT)
def _copy_program(shape: tuple[int, ...], itemsize: int, source: Strides, target: Strides) -> Program:
    from acl.operators.movement import copy_plan  # Most programs never stage, and needn't import it.

    return Program([(copy_plan(shape, itemsize, source, target), [Slot(0), Slot(1)])])


def _without_arbitrary_strides(array: np.ndarray) -> Strides:
    """NumPy leaves the stride of an axis of one element arbitrary; give it the one that continues the axes after it."""
    strides, following = [], array.itemsize
    for extent, stride in zip(reversed(array.shape), reversed(array.strides), strict=True):
        strides.append(following if extent == 1 else stride)
        following = strides[-1] * extent
    return tuple(reversed(strides))
