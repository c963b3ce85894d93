"""Several tensors into one, and one into several."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from acl.core import arguments
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.movement.base import LARGEST_EXTENT, Integers, Movement, Moves, View, result_like
from acl.operators.movement.shapes import Selection, selection
from acl.operators.movement.strided import interleave_plan
from acl.operators.sliding import ImageAxes
from acl.runtime.kernels import Program

MOST_PARTS = 65536

_MOST_CHANNELS = 4  # That the copy can interleave in one pass.


def _check_alike(tensors: Sequence[TensorInfo], free_axis: int | None) -> None:
    def fixed(info: TensorInfo) -> tuple[Any, ...]:
        extents = [None if axis == free_axis else extent for axis, extent in enumerate(info.shape)]
        return extents, info.dtype, info.quantization is None

    wanted = fixed(tensors[0])
    for index, info in enumerate(tensors):
        if fixed(info) != wanted:
            apart = "" if free_axis is None else f" apart from axis {free_axis}"
            raise Error(f"tensors[{index}] must have the type and shape of {tensors[0]}{apart}, got {info}")


def _first(tensors: Sequence[TensorInfo]) -> TensorInfo:
    if not tensors:
        raise Error("tensors must hold at least one tensor, got none")
    return tensors[0]


class Concatenate(Movement):
    def __init__(self, *tensors: TensorInfo, axis: int = 0, quantization: QuantizationInfo | None = None) -> None:
        first = _first(tensors)
        self.axis = axis = arguments.axis("axis", axis, first.ndim)
        _check_alike(tensors, axis)
        shape = (*first.shape[:axis], sum(each.shape[axis] for each in tensors), *first.shape[axis + 1 :])
        self._join(tensors, shape, quantization)

    def _join(self, tensors: Sequence[TensorInfo], shape: Sequence[int], quantization: QuantizationInfo | None) -> None:
        quantization = tensors[0].quantization if quantization is None else quantization
        for each in tensors[1:]:
            if each.quantization:
                result_like(each, shape, quantization)
        self.inputs, self.outputs = tuple(tensors), (result_like(tensors[0], shape, quantization),)

    def moves(self, *views: View) -> Moves:
        start = 0
        for source in views[:-1]:
            yield source, views[-1].part(self.axis, start, source.shape[self.axis])
            start += source.shape[self.axis]

    def plan(self, strides: Sequence[Strides]) -> Program:
        merge = self._interleaved(strides) if 1 < len(self.inputs) <= _MOST_CHANNELS else None
        return merge or super().plan(strides)

    def _interleaved(self, strides: Sequence[Strides]) -> Program | None:
        views = self._views(strides)
        sources, targets = zip(*self.moves(*views), strict=True)
        source, target, itemsize = sources[0], targets[0], self.outputs[0].dtype.itemsize
        if views[-1].strides[self.axis] != itemsize or source.shape[self.axis] != 1:
            return None
        wanted = source.shape, source.strides, target.info.quantization
        if any((each.shape, each.strides, each.info.quantization) != wanted for each in sources):
            return None
        merge = interleave_plan(len(sources), source.shape, itemsize, source.strides, target.strides)
        if merge is None:
            return None
        return Program([(merge, [source.operand, target.operand, *(each.operand for each in sources[1:])])])


class Stack(Concatenate):
    def __init__(self, *tensors: TensorInfo, axis: int = 0, quantization: QuantizationInfo | None = None) -> None:
        first = _first(tensors)
        self.axis = axis = arguments.axis("axis", axis, first.ndim + 1)
        _check_alike(tensors, None)
        self._join(tensors, (*first.shape[:axis], len(tensors), *first.shape[axis:]), quantization)

    def moves(self, *views: View) -> Moves:
        return super().moves(*(view.repeated(self.axis, 1) for view in views[:-1]), views[-1])


class CombineChannels(Stack):
    """Planes (HW) or batches of them (NHW) become channels."""

    def __init__(
        self, *planes: TensorInfo, layout: DataLayout | str = "NHWC", quantization: QuantizationInfo | None = None
    ) -> None:
        if _first(planes).ndim not in (2, 3):
            raise Error(f"planes must each be a plane (HW) or a batch of them (NHW), got {planes[0]}")
        is_last = arguments.member("layout", layout, DataLayout) is DataLayout.NHWC
        super().__init__(*planes, axis=-1 if is_last else -3, quantization=quantization)


class Split(Movement):
    """As `np.split`: into a number of equal `sections`, or at a list of indices."""

    returns_tuple = True

    def __init__(
        self, x: TensorInfo, *, sections: Integers, axis: int = 0, quantization: QuantizationInfo | None = None
    ) -> None:
        self.axis = axis = arguments.axis("axis", axis, x.ndim)
        self.parts = _parts(sections, x, axis)
        shapes = ((*x.shape[:axis], part.length, *x.shape[axis + 1 :]) for part in self.parts)
        self.inputs, self.outputs = (x,), tuple(result_like(x, shape, quantization) for shape in shapes)

    def moves(self, *views: View) -> Moves:
        for part, out in zip(self.parts, views[1:], strict=True):
            yield views[0].part(self.axis, *part), out


def _parts(sections: Any, x: TensorInfo, axis: int) -> list[Selection]:
    name, extent = "indices_or_sections", x.shape[axis]
    if arguments.is_sequence(sections):
        if len(sections[:MOST_PARTS]) >= MOST_PARTS:
            raise Error(f"{name} must hold fewer than {MOST_PARTS} indices")
        cuts = [arguments.integer(name, cut, -LARGEST_EXTENT, LARGEST_EXTENT) for cut in sections]
        return [selection(extent, start, stop) for start, stop in itertools.pairwise([None, *cuts, None])]
    if extent % (count := arguments.integer(name, sections, 1, MOST_PARTS)):
        raise arguments.refusal(name, sections, f"a divisor of the {extent} indices along axis {axis} of {x}")
    return [Selection(extent // count * index, extent // count, 1) for index in range(count)]


class Unstacking(Movement):
    returns_tuple = True

    def __init__(self, x: TensorInfo, *, axis: int = 0, quantization: QuantizationInfo | None = None) -> None:
        self.axis = axis = arguments.axis("axis", axis, x.ndim)
        if not 1 <= x.shape[axis] <= MOST_PARTS:
            raise Error(f"x must have 1 to {MOST_PARTS} indices along axis {axis}, got {x}")
        result = result_like(x, x.shape[:axis] + x.shape[axis + 1 :], quantization)
        self.inputs, self.outputs = (x,), (result,) * x.shape[axis]

    def moves(self, *views: View) -> Moves:
        return ((views[0].at(self.axis, index), out) for index, out in enumerate(views[1:]))


class ExtractChannel(Movement):
    def __init__(
        self,
        x: TensorInfo,
        *,
        channel: int,
        layout: DataLayout | str = "NHWC",
        quantization: QuantizationInfo | None = None,
    ) -> None:
        axis = ImageAxes.of("x", x, arguments.member("layout", layout, DataLayout)).positions[-1]
        if axis is None or not x.shape[axis]:
            raise Error(f"x must be an image or a batch with channels, got {x}")
        self.axis, count = axis, x.shape[axis]
        self.channel = arguments.integer("channel", channel, -count, count - 1) % count
        self.inputs, self.outputs = (x,), (result_like(x, x.shape[:axis] + x.shape[axis + 1 :], quantization),)

    def moves(self, *views: View) -> Moves:
        yield views[0].at(self.axis, self.channel), views[1]
