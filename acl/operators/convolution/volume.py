"""3-D convolution, a box of outputs at a time.

The slices that an output slice reads are *stacked* in the workspace as one image, whose 2-D convolution gives it. All
boxes have one size, and the stack holds the padding of each axis that is cut, so one plan serves them all.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from acl.core import arguments
from acl.core.records import cached_property
from acl.core.sizes import ceil_div, identity, late, maximum, minimum
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.convolution.base import OUT, WEIGHTS, Conv3dInfo, X
from acl.operators.convolution.composite import MOST_PARTS, Composite, Indices, PackedParts, Piece, Step, reading
from acl.operators.convolution.operator import Convolution
from acl.operators.matrix.structs import offset_of
from acl.operators.movement import copy_plan
from acl.operators.sliding import Slide
from acl.runtime.kernels import Plan, Program, Repeat, Slot, workspace

_STACK_BYTES = 1 << 20
_SLICES, _ROWS, _COLUMNS, _CHANNELS = range(4)
_STACK = OUT + 1  # An operand of the programs that repeat, after the operator's own.


def _within_stack(slide: Slide, outputs: int) -> Slide:
    """The way along a stack's axis, for boxes of so many outputs."""
    if outputs == slide.outputs:
        return slide
    return slide._replace(extent=(outputs - 1) * slide.stride + slide.span, before=0, after=0, outputs=outputs)


def _stretches(slide: Slide, side: int) -> list[tuple[int, int]]:
    """Cuts an axis into boxes, as (first output, boxes). Those that read no padding are alike, and share a stretch.

    The last box steps back.
    """
    if side == slide.outputs:
        return [(0, 1)]
    others, advance = (slide.outputs - 1) // side, side * slide.stride
    first = minimum(ceil_div(slide.before, advance), others)
    room = slide.before + slide.extent - (side - 1) * slide.stride - slide.span
    stop = minimum(maximum(room // advance + 1, first), others)
    front = [(index * side, 1) for index in range(first)]
    inside = [(first * side, stop - first)] if stop > first else []
    back = [((stop + index) * side, 1) for index in range(others - stop)]
    return [*front, *inside, *back, (slide.outputs - side, 1)]


def _sources(slide: Slide, outputs: Indices) -> tuple[Indices, Indices]:
    """For a box's side: what is copied from x, and where to in the stack."""
    if outputs.length == slide.outputs:
        return Indices(0, slide.extent), Indices(0, slide.extent)
    start = outputs.start * slide.stride - slide.before
    inside, way = reading(slide.extent, start, outputs.length, slide.size, slide.stride, slide.dilation)
    return inside, Indices(way.before, inside.length)


def _in_groups(piece: Piece, groups: int) -> Piece:
    """With its channels as (groups, channels of a group)."""
    (*extents, channels), (*strides, step) = piece.extents, piece.strides
    return Piece(piece.slot, (*extents, groups, channels // groups), (*strides, channels // groups * step, step))


class VolumeConvolution(Composite):
    info_class = Conv3dInfo

    def _slides(self, extents: Sequence[int], size: Sequence[int]) -> tuple[Slide, ...]:
        arguments.integer("the filters' depth", size[0], 1, MOST_PARTS)
        return super()._slides(extents, size)

    @cached_property
    def _joined(self) -> int:
        """The axis of a stack along which its slices take turns. A spatial one keeps a depthwise convolution one."""
        if self.info.groups == self.channels > 1:
            for axis in (_COLUMNS, _ROWS) if self.info.layout is DataLayout.NHWC else (_ROWS, _COLUMNS):
                slide = self.slides[axis]
                longest = max(slide.stride, slide.before, slide.after) * self.slides[_SLICES].size
                if slide.dilation == 1 and longest <= arguments.LARGEST_OPTION:
                    return axis
        return _CHANNELS

    def _slices_extents(self, box: Sequence[int]) -> Shape:
        """Of what one tap puts in the stack."""
        sides = (_within_stack(self.slides[axis], box[axis]).extent for axis in (_ROWS, _COLUMNS))
        return (box[_SLICES], *sides, self.channels)

    def _stack_bytes(self, box: Sequence[int]) -> int:
        return math.prod(self._slices_extents(box)) * self.slides[_SLICES].size * self.inputs[X].dtype.itemsize

    @cached_property
    def _box(self) -> Shape:
        """A side stays a few windows long, or most of each copy would be repeated."""
        box = [slide.outputs for slide in self.slides]
        for axis, slide in enumerate(self.slides):
            stack_bytes = self._stack_bytes(box)
            if stack_bytes <= _STACK_BYTES:
                break
            shortest = 1 if axis == _SLICES else 4 * ceil_div(slide.span, slide.stride)
            longest = maximum(slide.outputs * _STACK_BYTES // stack_bytes, shortest)
            side = ceil_div(slide.outputs, ceil_div(slide.outputs, longest))
            if axis == _SLICES or (side - 1) * slide.stride + slide.span < slide.extent:
                box[axis] = side
        return tuple(box)

    def _stack(self, slot: Slot, extents: Shape, groups: int) -> tuple[Piece, list[Piece]]:
        """For (slices, height, width, channels): the stack, and each tap's place in it, in groups."""
        taps, joined, each = self.slides[_SLICES].size, self._joined, extents[_CHANNELS] // groups
        shape = self.part_axes.shape(
            [extent * taps if axis == joined else extent for axis, extent in enumerate(extents)]
        )
        stack = Piece.whole(slot, self.part_axes, shape, TensorInfo(shape, self.inputs[X].dtype).strides)
        if joined == _CHANNELS:
            places: list[tuple[Indices | None, ...]] = [
                (None, None, None, None, Indices(tap * each, each)) for tap in range(taps)
            ]
        else:
            places = [(*[None] * joined, Indices(tap, extents[joined], taps)) for tap in range(taps)]
        return stack, [_in_groups(stack, groups).pick(*place) for place in places]

    @cached_property
    def leading_part(self) -> Convolution:
        stack, _ = self._stack(Slot(_STACK), self._slices_extents(self._box), self.info.groups)
        slides = {axis: _within_stack(self.slides[axis], self._box[axis]) for axis in (_ROWS, _COLUMNS)}
        if slide := slides.get(self._joined):
            taps, lengths = self.slides[_SLICES].size, ("extent", "size", "stride", "before", "after")
            slides[self._joined] = slide._replace(**{name: getattr(slide, name) * taps for name in lengths})
        out = self._pieces()[2].without_axis(0).pick(*(Indices(0, side) for side in self._box))
        return self._part(stack, out, list(slides.values()))

    @cached_property
    def packing(self) -> PackedParts:  # type: ignore[override]
        return PackedParts(self, [self.leading_part], self._stack_weights, self._joined)

    def _stack_weights(self, weights: Piece) -> tuple[list[Piece], list[Step], int]:
        stack, places = self._stack(workspace(), weights.without_axis(1).extents, 1)
        sources = (_in_groups(weights.pick(None, Indices(tap, 1)), 1).without_axis(1) for tap in range(len(places)))
        steps = [step for source, place in zip(sources, places, strict=True) for step in self._copy(source, place)]
        return [stack], steps, self.inputs[WEIGHTS].nbytes

    @cached_property
    def _copy_plans(self) -> dict[Hashable, Plan]:
        return {}

    @cached_property
    def _padding(self) -> np.ndarray:
        return late(np.full, 1, offset_of(self.inputs[X]), self.inputs[X].dtype)

    def _copy(self, source: Piece | None, target: Piece) -> list[Step]:
        """None stands for padding."""
        if 0 in target.extents:
            return []
        strides = source.strides if source else (0,) * len(target.strides)
        layout = target.extents, self.inputs[X].dtype.itemsize, strides, target.strides
        key = identity(layout)
        if key not in self._copy_plans:
            self._copy_plans[key] = copy_plan(*layout)
        return [(self._copy_plans[key], [source.slot if source else self._padding, target.slot])]

    def _stacking(self, x: Piece, places: Sequence[Piece], outputs: Indices) -> list[Step]:
        """Fills the taps' places for some output slices."""
        slide, count, steps = self.slides[_SLICES], outputs.length, []
        for tap, place in enumerate(places):
            start = outputs.start * slide.stride - slide.before + tap * slide.dilation
            first, stop = (minimum(maximum(ceil_div(end - start, slide.stride), 0), count) for end in (0, slide.extent))
            source = x.pick(Indices(start + first * slide.stride, stop - first, slide.stride))
            steps += self._copy(None, place.pick(Indices(0, first)))
            steps += self._copy(source, place.pick(Indices(first, stop - first)))
            steps += self._copy(None, place.pick(Indices(stop, count - stop)))
        return steps

    def _repeated(self, steps: list[Step], turns: int, x: int, residual: int, out: int) -> list[Step]:
        """So many turns of the steps, with the three images moving by those strides."""
        if type(turns) is int and turns == 1:
            return steps
        slots = [Slot(index) if info else None for index, info in enumerate(self.operands)]
        strides = (x, 0, 0, residual if self.stage.residual else 0, out, 0)
        return [(Repeat(Program(steps), turns, strides), [*slots, Slot(_STACK)])]

    def _volume(self, x: Piece, residual: Piece, out: Piece) -> list[Step]:
        """Boxes that follow each other in depth read the same slices, and keep the same padding."""
        extents = self._slices_extents(self._box)
        stack, places = self._stack(Slot(_STACK), extents, self.info.groups)
        convolution = self._program_of(self.leading_part, stack, residual, out)

        def along(axis: int, box_steps: Callable[[Indices], list[Step]]) -> list[Step]:
            slide, side, steps = self.slides[axis], self._box[axis], []
            moves = (side * slide.stride * x.strides[axis], side * residual.strides[axis], side * out.strides[axis])
            for start, boxes in _stretches(slide, side):
                steps += self._repeated(box_steps(Indices(start, side)), boxes, *moves)
            return steps

        def through_depth(rows: Indices, columns: Indices) -> list[Step]:
            (lines, to_lines), (pixels, to_pixels) = _sources(self.vertical, rows), _sources(self.horizontal, columns)
            source = _in_groups(x.pick(None, lines, pixels), self.info.groups)
            insides = [place.pick(None, to_lines, to_pixels) for place in places]

            def box(slices: Indices) -> list[Step]:
                slots = self._slots(stack, residual.pick(slices, rows, columns), out.pick(slices, rows, columns))
                return [*self._stacking(source, insides, slices), (convolution, slots)]

            has_padding = (lines.length, pixels.length) != extents[_ROWS:_CHANNELS]
            return [*(self._copy(None, stack) if has_padding else []), *along(_SLICES, box)]

        return along(_ROWS, lambda rows: along(_COLUMNS, functools.partial(through_depth, rows)))

    def plan(self, strides: Sequence[Strides]) -> Program:
        pieces = self._pieces(strides)
        volume = self._volume(*(piece.without_axis(0) for piece in pieces))
        batch = Program(self._repeated(volume, self.batch, *(piece.strides[0] for piece in pieces)))
        slots = [Slot(index) if info else None for index, info in enumerate(self.operands)]
        return Program([(batch, [*slots, workspace()])], self._stack_bytes(self._box))
