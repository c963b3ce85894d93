"""Runs an operator on arrays of any layout, staging those that its kernel can't use in place."""

from __future__ import annotations

import _thread
import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from acl._kernels.scheduler.calls import Shortcut, collide, new_array
from acl.core.errors import Error
from acl.core.startup import setting_up
from acl.core.strides import Strides, canonical_strides, may_overlap_itself, reach
from acl.core.tensor import TensorInfo
from acl.functions._operands import Arrays
from acl.operators.base import Operator
from acl.operators.steps import Regions
from acl.runtime.kernels import Plan, Program, Slot, aligned_empty

Layouts = tuple[Strides, ...]  # Per operand.

_LAYOUTS_KEPT = 8
_PLANNED_COPY_BYTES = 1 << 16  # Below this, NumPy has copied before a plan is made.


def allocate(info: TensorInfo) -> np.ndarray:
    return new_array(info.shape, info.dtype)


def staged_program(
    operator: Operator, given: Sequence[Strides | None], program_for: Callable[[Layouts], Program]
) -> Program:
    """For operands of those strides; None stands for contiguous. Refused ones are copied through the workspace."""
    planned: list[Strides] = []
    operands: list[Slot] = []
    before: list[tuple[Plan, list[Slot]]] = []
    after: list[tuple[Plan, list[Slot]]] = []
    memory = Regions()
    for index, (info, strides) in enumerate(zip(operator.operands, given, strict=True)):
        usable = () if info is None else _usable_strides(operator, index, info, strides)
        if usable is not None:
            planned.append(usable)
            operands.append(Slot(index))
            continue
        assert info and strides
        planned.append(info.strides)
        operands.append(memory.take(info.nbytes))
        copy = functools.partial(_copy_plan, info.shape, info.dtype.itemsize)
        if index < len(operator.inputs):
            before.append((copy(strides, info.strides), [Slot(index), operands[-1]]))
        else:
            after.append((copy(info.strides, strides), [operands[-1], Slot(index)]))
    program = program_for(tuple(planned))
    return Program([*before, (program, operands), *after], memory.size) if before or after else program


def _usable_strides(operator: Operator, index: int, info: TensorInfo, strides: Strides | None) -> Strides | None:
    """Those to plan an operand with, or None if it has to be staged."""
    if strides is None:
        return info.strides
    strides = canonical_strides(info.shape, strides, info.dtype.itemsize)
    return strides if operator.accepts(index, strides) or strides == info.strides else None


def _strides_of(array: np.ndarray | None) -> Strides | None:
    return None if array is None or array.flags.c_contiguous else array.strides


def _is_plain(array: np.ndarray) -> bool:
    return array.flags.aligned and array.dtype.isnative


class Launcher:
    """An operator, and its programs for the layouts seen so far."""

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self._input_count = len(operator.inputs)
        self._staging = _thread.allocate_lock()
        self.program = functools.lru_cache(_LAYOUTS_KEPT)(setting_up()(operator.program))

    def planned_strides(self, arrays: Arrays) -> Layouts:
        """The strides of the program that `run` uses for these arrays."""
        return self._layouts(arrays)[0]

    def shortcut(self, arrays: Arrays, *results: Any) -> Shortcut | None:
        """The compiled way to run arrays of these layouts, unless one is unaligned or byte-swapped."""
        if not all(_is_plain(array) for array in arrays if array is not None):
            return None
        program = staged_program(self.operator, list(map(_strides_of, arrays)), self.program)
        return Shortcut(program, self._input_count, self.operator.in_place, self.operator.inspect, *results)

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

    def _layouts(self, arrays: Arrays) -> tuple[Layouts, dict[int, TensorInfo]]:
        """The strides to plan for, and the operands to stage."""
        layouts: list[Strides] = []
        staged = {}
        for index, (info, array) in enumerate(zip(self.operator.operands, arrays, strict=True)):
            if info is None:
                layouts.append(())
                continue
            strides = _usable_strides(self.operator, index, info, _strides_of(array)) if _is_plain(array) else None
            if strides is None or (index >= self._input_count and self._collides(array, arrays)):
                strides, staged[index] = info.strides, info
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
    if may_overlap_itself(array.shape, strides, array.itemsize):
        raise Error(f"pack must hold a tensor of strides {strides}, as the configured one repeats its elements so")
    _copy(array, copy)
    return copy


def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """NumPy swaps bytes and reads unaligned elements; the copy kernels are many times faster at transposing."""
    if _is_plain(source) and _is_plain(target) and source.nbytes >= _PLANNED_COPY_BYTES:
        _copy_program(source.shape, source.itemsize, source.strides, target.strides).run([source, target])
    else:
        np.copyto(target, source)


@functools.lru_cache(_LAYOUTS_KEPT)
def _copy_program(shape: tuple[int, ...], itemsize: int, source: Strides, target: Strides) -> Program:
    return Program([(_copy_plan(shape, itemsize, source, target), [Slot(0), Slot(1)])])


@setting_up()
def _copy_plan(shape: tuple[int, ...], itemsize: int, source: Strides, target: Strides) -> Plan:
    from acl.operators.movement import copy_plan  # Most programs never stage, and needn't import it.

    return copy_plan(shape, itemsize, source, target)
