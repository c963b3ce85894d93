"""What every operator is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from acl.core.border import BorderMode, BorderSize
from acl.core.errors import Error
from acl.core.records import cached_property
from acl.core.tensor import Strides, TensorInfo
from acl.operators.steps import Regions
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, select

Scalar = int | float | np.generic


class Operator:
    """Built as `Operator(*input infos, **options)`, which checks them and sets `inputs` and `outputs`.

    An absent input is None. The operands of a plan are the inputs and then the outputs, in that order.
    """

    kernels: ClassVar[Sequence[MicroKernel]] = ()
    takes_scalars: ClassVar[bool] = False  # A number among the inputs arrives as itself, and has no operand.
    returns_array: ClassVar[bool] = False  # The one-shot call returns an array even for a Tensor.
    returns_tuple: ClassVar[bool] = False  # ... and a tuple even for one output.

    inputs: tuple[Any, ...]
    outputs: tuple[TensorInfo, ...]
    in_place = False  # An output may be the very same elements as an input.
    border_mode = BorderMode.UNDEFINED
    border_size = BorderSize()

    # An operator with weights names the inputs that hold them and the operator that packs them. Its plan then sees
    # packing's outputs in those inputs' places, and None in the places left over.
    weights: tuple[int, ...] = ()
    packing: Operator | None = None

    # For checks that need elements: it gets the input arrays before every run, and may raise `Error`. It is a plain
    # function or a `functools.partial` of one, whose arguments are bound late; a method would keep the traced sizes.
    inspect: Callable[[Sequence[Any]], None] | None = None

    @cached_property
    def kernel(self) -> MicroKernel:
        return select(self.kernels, self)

    @cached_property
    def operands(self) -> tuple[TensorInfo | None, ...]:
        inputs = [each if isinstance(each, TensorInfo) else None for each in self.inputs]
        return (*(self.with_packed(inputs, self.packing.outputs) if self.packing else inputs), *self.outputs)

    def with_packed(self, operands: Sequence[Any], packed: Sequence[Any]) -> list[Any]:
        """Anything listed per operand, with packing's outputs in place of the weights."""
        replaced = dict.fromkeys(self.weights) | dict(zip(self.weights, packed, strict=False))
        return [replaced.get(index, operand) for index, operand in enumerate(operands)]

    def accepts(self, index: int, strides: Strides) -> bool:
        """Whether the plan can use that operand in place. Contiguous operands always are; refused ones are staged."""
        return False

    def plan(self, strides: Sequence[Strides]) -> Plan | Program:
        """The plan for operands with these byte strides; () stands for an absent one. Some output has elements."""
        assert self.kernel.planner, "an operator has a `plan` of its own, or a planner in each row of its table"
        return self.kernel.planner(self, strides)

    def plan_unpacked(self, strides: Sequence[Strides]) -> Program | None:
        """For weights that serve one run: a plan that reads them where they lie, if that is quicker than packing."""
        return None

    def program(self, strides: Sequence[Strides] | None = None) -> Program:
        """The plan as a program; by default for contiguous operands."""
        if not any(output.size for output in self.outputs):
            return Program([])
        planned = self.plan(strides or [info.strides if info else () for info in self.operands])
        if isinstance(planned, Program):
            return planned
        return Program([(planned, [Slot(index) if info else None for index, info in enumerate(self.operands)])])


class PackedOnEveryRun(Operator):
    """An operator with weights, for calls that bring them anew: they are packed into the workspace first."""

    def __init__(self, operator: Operator, packing: Operator) -> None:
        self._operator, self._packing = operator, packing
        self.inputs, self.outputs, self.in_place = operator.inputs, operator.outputs, operator.in_place

    def accepts(self, index: int, strides: Strides) -> bool:
        if index in self._operator.weights:
            return self._packing.accepts(self._operator.weights.index(index), strides)
        return self._operator.accepts(index, strides)

    def plan(self, strides: Sequence[Strides]) -> Program:
        operator, packing = self._operator, self._packing
        if (unpacked := operator.plan_unpacked(strides)) is not None:
            return unpacked
        memory = Regions()
        packed = [memory.take(output.nbytes) for output in packing.outputs]
        packed_strides = [output.strides for output in packing.outputs]
        slots = [Slot(index) for index in range(len(strides))]
        pack = packing.program([*(strides[index] for index in operator.weights), *packed_strides])
        run = operator.program([each or () for each in operator.with_packed(strides, packed_strides)])
        pack_step = pack, [*(slots[index] for index in operator.weights), *packed]
        return Program([pack_step, (run, operator.with_packed(slots, packed))], memory.size)


def is_dense(info: TensorInfo, strides: Strides, from_axis: int = 0) -> bool:
    """Whether the axes from `from_axis` on are contiguous."""
    return strides[from_axis:] == info.strides[from_axis:]


def require_tensor(name: str, value: object) -> TensorInfo:
    """For an input that isn't optional."""
    if not isinstance(value, TensorInfo):
        raise Error(f"{name} must be an array or a Tensor, got {value!r}")
    return value


def require_per_tensor(name: str, info: TensorInfo) -> None:
    """Refuse the quantizations that only weights and biases may have."""
    if info.quantization and (info.quantization.is_per_channel or info.dtype.itemsize > 2):
        raise Error(f"{name} must have 8-bit or 16-bit codes and one scale, got {info}")


def type_label(info: TensorInfo) -> str:
    """The type as kernel names spell it: "u8", "qs8", "fp32"."""
    kind = {"b": "u", "u": "u", "i": "s", "f": "fp"}[info.dtype.kind]
    return f"{'q' if info.quantization else ''}{kind}{8 * info.dtype.itemsize}"
