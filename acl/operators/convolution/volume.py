"""3-D convolution, a box of outputs at a time.

The slices that an output slice reads are *stacked* in the workspace as one image, whose 2-D convolution gives it. All
boxes have one size, and the stack holds the padding of each axis that is cut, so one plan serves them all.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.convolution.base import WEIGHTS, Conv3dInfo, X
from acl.operators.convolution.composite import MOST_PARTS, Composite, PackedParts, Piece, Step, reading
from acl.operators.convolution.operator import Convolution
from acl.operators.matrix.tiles import ceil_div, offset_of
from acl.operators.movement import copy_plan
from acl.operators.sliding import Slide
from acl.runtime.kernels import Program, workspace

_STACK_BYTES = 1 << 20
_SLICES, _ROWS, _COLUMNS, _CHANNELS = range(4)


def _within_stack(slide: Slide, outputs: int) -> Slide:
    """The way along a stack's axis, for boxes of so many outputs."""
    if outputs == slide.outputs:
        return slide
    return slide._replace(extent=(outputs - 1) * slide.stride + slide.span, before=0, after=0, outputs=outputs)


def _sides(total: int, length: int) -> list[range]:
    """The last steps back."""
    return [range(min(start, total - length), min(start + length, total)) for start in range(0, total, length)]


def _sources(slide: Slide, outputs: range) -> tuple[range, range]:
    """For a box's side: what is copied from x, and where to in the stack."""
    if len(outputs) == slide.outputs:
        return range(slide.extent), range(slide.extent)
    start = outputs.start * slide.stride - slide.before
    inside, way = reading(slide.extent, start, len(outputs), slide.size, slide.stride, slide.dilation)
    return inside, range(way.before, way.before + len(inside))


def _in_groups(piece: Piece, groups: int) -> Piece:
    """With its channels as (groups, channels of a group)."""
    (*extents, channels), (*strides, step) = piece.extents, piece.strides
    return Piece(piece.slot, (*extents, groups, channels // groups), (*strides, channels // groups * step, step))


class VolumeConvolution(Composite):
    info_class = Conv3dInfo

    def _slides(self, extents: Sequence[int], size: Sequence[int]) -> tuple[Slide, ...]:
        arguments.integer("the filters' depth", size[0], 1, MOST_PARTS)
        return super()._slides(extents, size)

    @functools.cached_property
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

    @functools.cached_property
    def _box(self) -> Shape:
        """A side stays a few windows long, or most of each copy would be repeated."""
        box = [slide.outputs for slide in self.slides]
        for axis, slide in enumerate(self.slides):
            shortest, side = 1 if axis == _SLICES else 4 * ceil_div(slide.span, slide.stride), box[axis]
            while self._stack_bytes(box) > _STACK_BYTES and side > shortest:
                side = ceil_div(side, 2)
                if axis == _SLICES or _within_stack(slide, side).extent < slide.extent:
                    box[axis] = side
        return tuple(box)

    def _stack(self, extents: Shape, groups: int) -> tuple[Piece, list[Piece]]:
        """For (slices, height, width, channels): the stack, and each tap's place in it, in groups."""
        taps, joined, each = self.slides[_SLICES].size, self._joined, extents[_CHANNELS] // groups
        shape = self.part_axes.shape(
            [extent * taps if axis == joined else extent for axis, extent in enumerate(extents)]
        )
        stack = Piece.whole(workspace(), self.part_axes, shape, TensorInfo(shape, self.inputs[X].dtype).strides)
        if joined == _CHANNELS:
            places = ((*[None] * 4, range(tap * each, (tap + 1) * each)) for tap in range(taps))
        else:
            places = ((*[None] * joined, range(tap, stack.extents[joined], taps)) for tap in range(taps))
        return stack, [_in_groups(stack, groups).pick(*place) for place in places]

    @functools.cached_property
    def leading_part(self) -> Convolution:
        stack, _ = self._stack(self._slices_extents(self._box), self.info.groups)
        slides = {axis: _within_stack(self.slides[axis], self._box[axis]) for axis in (_ROWS, _COLUMNS)}
        if slide := slides.get(self._joined):
            taps, lengths = self.slides[_SLICES].size, ("extent", "size", "stride", "before", "after")
            slides[self._joined] = slide._replace(**{name: getattr(slide, name) * taps for name in lengths})
        out = self._pieces()[2].without_axis(0).pick(*map(range, self._box))
        return self._part(stack, out, list(slides.values()))

    @functools.cached_property
    def packing(self) -> Any:  # type: ignore[override]
        return PackedParts(self, [self.leading_part], self._stack_weights, self._joined)

    def _stack_weights(self, weights: Piece) -> tuple[list[Piece], list[Step], int]:
        stack, places = self._stack(weights.without_axis(1).extents, 1)
        sources = (_in_groups(weights.pick(None, range(tap, tap + 1)), 1).without_axis(1) for tap in range(len(places)))
        steps = [step for source, place in zip(sources, places, strict=True) for step in self._copy(source, place)]
        return [stack], steps, self.inputs[WEIGHTS].nbytes

    @functools.cached_property
    def _copy_plan(self) -> Any:
        return functools.lru_cache(64)(copy_plan)

    def _copy(self, source: Piece | None, target: Piece) -> list[Step]:
        """None stands for padding."""
        if 0 in target.extents:
            return []
        x = self.inputs[X]
        operand = source.slot if source else np.full(1, offset_of(x), x.dtype)
        strides = source.strides if source else (0,) * len(target.strides)
        return [(self._copy_plan(target.extents, x.dtype.itemsize, strides, target.strides), [operand, target.slot])]

    def _stacking(self, x: Piece, places: Sequence[Piece], outputs: range) -> list[Step]:
        """Fills the taps' places for some output slices."""
        slide, count, steps = self.slides[_SLICES], len(outputs), []
        for tap, place in enumerate(places):
            start = outputs.start * slide.stride - slide.before + tap * slide.dilation
            first, stop = (min(max(ceil_div(edge - start, slide.stride), 0), count) for edge in (0, slide.extent))
            source = x.pick(range(start + first * slide.stride, start + stop * slide.stride, slide.stride))
            steps += self._copy(None, place.pick(range(first)))
            steps += self._copy(source, place.pick(range(first, stop)))
            steps += self._copy(None, place.pick(range(stop, count)))
        return steps

    def _volume(self, x: Piece, residual: Piece, out: Piece) -> Program:
        """Boxes that follow each other in depth read the same slices, and keep the same padding."""
        extents = self._slices_extents(self._box)
        stack, places = self._stack(extents, self.info.groups)
        convolution, steps = self._program_of(self.leading_part, stack, residual, out), []
        depths, *others = (_sides(slide.outputs, side) for slide, side in zip(self.slides, self._box, strict=True))
        for rows, columns in itertools.product(*others):
            (lines, to_lines), (pixels, to_pixels) = _sources(self.vertical, rows), _sources(self.horizontal, columns)
            if (len(lines), len(pixels)) != extents[_ROWS:_CHANNELS]:
                steps += self._copy(None, stack)
            source = _in_groups(x.pick(None, lines, pixels), self.info.groups)
            insides = [place.pick(None, to_lines, to_pixels) for place in places]
            for slices in depths:
                slots = self._slots(stack, residual.pick(slices, rows, columns), out.pick(slices, rows, columns))
                steps += [*self._stacking(source, insides, slices), (convolution, slots)]
        return Program(steps, self._stack_bytes(self._box))

    def plan(self, strides: Sequence[Strides]) -> Program:
        x, residual, out = self._pieces(strides)
        volume = self._volume(x.without_axis(0), residual.without_axis(0), out.without_axis(0))
        indices = (range(index, index + 1) for index in range(self.batch))
        return Program([(volume, self._slots(x.pick(each), residual.pick(each), out.pick(each))) for each in indices])
