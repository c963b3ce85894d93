"""Plans one distinct operator of a schedule, for whatever sizes come. Its guards never reach the model's trace."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from acl.core.quantization import QuantizationInfo
from acl.core.records import NamedTuple
from acl.core.sizes import hint, is_traced, round_up, settle
from acl.core.strides import Shape, Strides, canonical_strides
from acl.core.tensor import TensorInfo
from acl.graph.schedule.copying import Copy
from acl.operators.base import Operator, PackedOnEveryRun
from acl.runtime.kernels import Program, Slot, workspace

NOT_PACKED = -1

Layout = tuple[Shape, Strides | None]  # A constant has no strides: it is dense, or packed.


class Form(NamedTuple):
    """What never varies about an operand."""

    dtype: np.dtype
    scaling: QuantizationInfo | None


class Planner:
    """`forms` and `patterns` list the operator's inputs, with None for an absent one, and then its outputs.

    A pattern is a layout with None for each size that varies. `varying` names the options that do.
    """

    def __init__(
        self,
        operator: type,
        options: dict[str, Any],
        varying: Sequence[str],
        forms: Sequence[Form | None],
        patterns: Sequence[Any],
        inputs: int,
    ) -> None:
        self._operator, self._options, self._varying = operator, options, varying
        self._forms, self._patterns, self._inputs = forms, patterns, inputs
        self._places: dict[object, int] = {}
        self.packers: dict[int, Operator] = {}  # An operator for each way in which sizes have had the weights packed.

    def _made(self, layouts: Sequence[Layout | None], options: dict[str, Any]) -> Operator:
        pairs = zip(layouts[: self._inputs], self._forms, strict=False)
        infos = [TensorInfo(layout[0], *form) if layout and form else None for layout, form in pairs]
        return self._operator(*infos, **self._options, **options)

    def plan(self, *values: Any) -> tuple[Program, int]:
        """The program, and which of the `packers` it expects, for the sizes that vary and then the options that do."""
        left = iter(values)
        layouts = self._patterns
        if values:
            layouts = [pattern and (_filled(pattern[0], left), _filled(pattern[1], left)) for pattern in layouts]
        options = dict(zip(self._varying, left, strict=True))
        operator = self._made(layouts, options)
        outputs = [layout and layout[0] for layout in layouts[self._inputs :]]
        assert [info.shape for info in operator.outputs] == outputs, f"{self._operator} gives other shapes"
        given = [layout and layout[1] for layout in layouts]
        packing: Any = operator.packing
        if not packing:
            return _staged(operator, given), NOT_PACKED
        if any(given[index] is not None for index in operator.weights):
            return _staged(PackedOnEveryRun(operator, packing), given), NOT_PACKED
        key = type(packing), settle(packing.key)
        if key not in self._places:
            plain = self._made(*hint((layouts, options))) if is_traced((layouts, options)) else operator
            self.packers[id(plain)] = plain
            self._places.setdefault(key, id(plain))
        return _staged(operator, given), self._places[key]


# A model's steps that differ only in sizes that vary share a `Binder` of a planner, in all its segments.
Planners = weakref.WeakValueDictionary[object, Any]


def _filled(pattern: Sequence[int | None] | None, sizes: Iterator[int]) -> Any:
    return pattern and tuple([next(sizes) if size is None else size for size in pattern])


def _staged(operator: Operator, given: Sequence[Strides | None]) -> Program:
    """The operator's program, with a dense copy in the workspace of each operand whose strides it refuses."""
    strides: list[Strides] = []
    operands: list[Slot] = []
    before, after, size = [], [], 0
    for index, (info, own) in enumerate(zip(operator.operands, given, strict=True)):
        operands.append(Slot(index))
        strides.append(dense := info.strides if info else ())
        if info is None or own is None or (not is_traced((own, dense)) and own == dense):
            continue
        own = canonical_strides(info.shape, own, info.dtype.itemsize)
        if operator.accepts(index, own) or own == dense:
            strides[index] = own
            continue
        operands[index] = workspace(size)
        size += round_up(info.nbytes, 64)
        if index < len(operator.inputs):
            before.append((Copy(info).program([own, dense]), [Slot(index), operands[index]]))
        else:
            after.append((Copy(info).program([dense, own]), [operands[index], Slot(index)]))
    program = operator.program(strides)
    return Program([*before, (program, operands), *after], size) if before or after else program
