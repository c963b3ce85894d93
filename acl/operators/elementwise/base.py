"""What all elementwise operators share: broadcasting, kernel names, look-up tables, and chains of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from acl.core import arguments
from acl.core.border import BorderMode, BorderSize
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.records import cached_property
from acl.core.strides import Shape, Strides, broadcast_shape, broadcast_strides
from acl.core.tensor import TensorInfo
from acl.operators.base import Operator, type_label
from acl.operators.elementwise import driver
from acl.operators.elementwise.stages import Constant, Input, Stage, Value, in_order, limits
from acl.operators.elementwise.transposing import in_one_order
from acl.runtime.kernels import MicroKernel, Program

INTEGERS = ("u8", "s8", "u16", "s16", "u32", "s32", "u64", "s64")
FLOATS = ("fp16", "fp32", "fp64")
CODES = ("qu8", "qs8", "qu16", "qs16")


def kernel_rows(name: str, row: str, types: Sequence[str], applies: Callable[[Any], Any] = bool) -> list[MicroKernel]:
    """A row of the kernel table for each type. The operator's `typed` tensor is the one that counts."""

    def predicate(label: str) -> Callable[[Any], bool]:
        return lambda operator: type_label(operator.typed) == label and bool(applies(operator))

    return [MicroKernel(f"{label}_{name}", predicate(label), row) for label in types]


class Elementwise(Operator):
    """An operator whose `compute` describes each output as a tree of stages over the inputs.

    `class Name(Elementwise, row="module.row", types=FLOATS)` names the main row kernel, and makes the kernel table.
    """

    row: ClassVar[str]
    types: ClassVar[Sequence[str]] = INTEGERS + FLOATS + CODES
    in_place = True
    # A method from the inputs to a `Value`, or to one per output. Tensors arrive as values, and numbers as themselves.
    compute: Callable[..., Any]

    def __init_subclass__(cls, row: str = "", types: Sequence[str] = types) -> None:
        if row:
            cls.row, cls.types, cls.kernels = row, types, kernel_rows(row.partition(".")[2], row, types)

    @property
    def typed(self) -> TensorInfo:
        return self.outputs[0]

    @cached_property
    def border_size(self) -> BorderSize:  # type: ignore[override]
        """In ACL's terms, broadcasting along the last axis is a replicated border."""
        width = self.outputs[0].shape[-1] if self.outputs[0].ndim else 1
        repeats = width > 1 and any(x.shape[-1:] in ((), (1,)) for x in self.inputs if isinstance(x, TensorInfo))
        return BorderSize(0, width - 1, 0, 0) if repeats else BorderSize()

    @cached_property
    def border_mode(self) -> BorderMode:  # type: ignore[override]
        return BorderMode.UNDEFINED if self.border_size == BorderSize() else BorderMode.REPLICATE

    @staticmethod
    def broadcast(**inputs: object) -> Shape:
        """The shape of the result."""
        shapes = {name: each.shape for name, each in inputs.items() if isinstance(each, TensorInfo)}
        if (result := broadcast_shape(*shapes.values())) is None:
            listed = " and ".join(f"{name} of shape {shape}" for name, shape in shapes.items())
            raise Error(f"{listed} don't broadcast: from the last axis on, extents must be equal or 1")
        return result

    def accepts(self, index: int, strides: Strides) -> bool:
        return True

    def plan(self, strides: Sequence[Strides]) -> Program:
        return in_one_order(self, strides, self._plan_in_place)

    def _plan_in_place(self, strides: Sequence[Strides]) -> Program:
        shape, count = self.outputs[0].shape, len(self.inputs)
        tensors = {index: each for index, each in enumerate(self.inputs) if isinstance(each, TensorInfo)}
        results = self.compute(*(Input(i, x.dtype) if i in tensors else x for i, x in enumerate(self.inputs)))
        return driver.program(
            self.kernel.label,
            results if isinstance(results, tuple) else (results,),
            shape,
            {index: broadcast_strides(info.shape, strides[index], shape) for index, info in tensors.items()},
            dict(enumerate(strides[count:], count)),
        )


class Chain(Elementwise, row="elementwise.chain"):
    """Several elementwise operators in one pass. The last step's result is the output.

    A step is an operator and, for each of its inputs, an index into the chain's inputs followed by the steps' results;
    None stands for a number.
    """

    def __init__(self, *inputs: TensorInfo, steps: Sequence[tuple[Elementwise, Sequence[int | None]]]) -> None:
        self.inputs, self.outputs, self.steps = inputs, steps[-1][0].outputs, steps
        self._leaves = in_order([self._joined(*(Input(index, x.dtype) for index, x in enumerate(inputs)))])[0]
        if len(self._leaves) >= driver.MOST_OPERANDS:
            raise Error(
                f"a chain takes {driver.MOST_OPERANDS - 1} tensors and numbers at most, got {len(self._leaves)}"
            )

    def compute(self, *sources: Value) -> Value:
        others = [leaf for leaf in self._leaves if not (isinstance(leaf, Constant) and not leaf.shape)]
        if len(sources) == len(others) == 1 and len(self.steps) > 1:
            return tabulated_if_bytes(sources[0], self._joined)
        return self._joined(*sources)

    def _joined(self, *sources: Value) -> Value:
        values = list(sources)
        for operator, places in self.steps:
            given = zip(places, operator.inputs, strict=True)
            values.append(operator.compute(*(number if place is None else values[place] for place, number in given)))
        return values[-1]


def looked_up(x: Value, table: np.ndarray) -> Stage:
    """`table` is contiguous, with an entry for each value of x's 8-bit or 16-bit type, from the lowest on."""
    is_shuffled = x.dtype.itemsize == table.itemsize == 1
    return Stage("logic.lookup", (x,), table.dtype, table, 0.1 if is_shuffled else 0.5)


def tabulated(x: Value, function: Callable[[Value], Value]) -> Stage:
    """Compute a function now for every value of x's type, however slowly, and look it up from then on."""
    lowest, highest = limits(x.dtype)
    return looked_up(x, driver.evaluate(function(Constant(np.arange(lowest, highest + 1).astype(x.dtype)))))


def tabulated_if_bytes(x: Value, function: Callable[[Value], Value]) -> Value:
    direct = function(x)
    is_short = x.dtype.kind in "iu" and x.dtype.itemsize == direct.dtype.itemsize == 1
    return tabulated(x, function) if is_short else direct


def result_quantization(first: TensorInfo, requested: Any) -> QuantizationInfo | None:
    """The `quantization` option, which defaults to the first input's."""
    if requested is None:
        return first.quantization
    if first.quantization is None:
        raise Error(f"the result can't have a quantization, since the inputs have none: got {first}")
    if not isinstance(requested, QuantizationInfo) or requested.is_per_channel:
        raise arguments.refusal("quantization", requested, "a QuantizationInfo with one scale")
    return requested


def require_plain(name: str, info: TensorInfo, kinds: str = "iuf") -> None:
    """`kinds` has NumPy's letters."""
    if info.quantization:
        raise Error(f"{name} must not be quantized, got {info}; pass its .numpy() codes or its .dequantize() values")
    if info.dtype.kind not in kinds:
        wanted, cast = ("numbers", "uint8") if "f" in kinds else ("integers", "int32")
        wanted, cast = ("floats", "float32") if kinds == "f" else (wanted, cast)
        raise Error(f"{name} must hold {wanted}, got {info.dtype}; cast it to {cast}")
