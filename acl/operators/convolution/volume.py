"""3-D convolution, a box of outputs at a time.

The slices that an output slice reads are *stacked* in the workspace as one image, whose 2-D convolution gives it.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from acl.core.tensor import Shape, Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.convolution.composite import Composite, PackedParts, Piece, Step, reading
from acl.operators.convolution.operator import Convolution
from acl.operators.convolution_base import WEIGHTS, Conv3dInfo, X
from acl.operators.matrix.tiles import ceil_div, offset_of
from acl.operators.movement import copy_plan
from acl.operators.sliding import Slide
from acl.runtime.kernels import Program, workspace

_STACK_BYTES = 1 << 20
_ROWS, _COLUMNS, _CHANNELS = 1, 2, 3


def _reading(slide: Slide, outputs: range) -> tuple[range, Slide]:
    start = outputs.start * slide.stride - slide.before
    return reading(slide.extent, start, len(outputs), slide.size, slide.stride, slide.dilation)


def _in_groups(piece: Piece, groups: int) -> Piece:
    """With its channels as (groups, channels of a group)."""
    (*extents, channels), (*strides, step) = piece.extents, piece.strides
    return Piece(piece.slot, (*extents, groups, channels // groups), (*strides, channels // groups * step, step))


class VolumeConvolution(Composite):
    info_class = Conv3dInfo

    @functools.cached_property
    def _joined(self) -> int:
        """The axis of a stack along which its slices take turns. A spatial one keeps a depthwise convolution one."""
        if self.info.groups == self.channels > 1:
            for axis in (_COLUMNS, _ROWS) if self.info.layout is DataLayout.NHWC else (_ROWS, _COLUMNS):
                if self.slides[axis].dilation == 1:
                    return axis
        return _CHANNELS

    def _stack_bytes(self, box: Sequence[int]) -> int:
        reaches = (
            min((n - 1) * each.stride + each.span, each.extent)
            for n, each in zip(box[1:], self.slides[1:], strict=True)
        )
        return box[0] * math.prod(reaches) * self.slides[0].size * self.channels * self.inputs[X].dtype.itemsize

    @functools.cached_property
    def _box(self) -> Shape:
        """The most outputs of a box. A side stays longer than a window, or most of each copy would be repeated."""
        box = [slide.outputs for slide in self.slides]
        shortest = (1, *(4 * ceil_div(slide.span, slide.stride) for slide in self.slides[1:]))
        for axis in range(3):
            while self._stack_bytes(box) > _STACK_BYTES and box[axis] > shortest[axis]:
                box[axis] = ceil_div(box[axis], 2)
        return tuple(box)

    def _stack(self, extents: Shape, groups: int) -> tuple[Piece, list[Piece]]:
        """For (slices, height, width, channels): the stack, and each tap's place in it, in groups."""
        taps, joined, each = self.slides[0].size, self._joined, extents[_CHANNELS] // groups
        shape = self.part_axes.shape(
            [extent * taps if axis == joined else extent for axis, extent in enumerate(extents)]
        )
        stack = Piece.whole(workspace(), self.part_axes, shape, TensorInfo(shape, self.inputs[X].dtype).strides)
        if joined == _CHANNELS:
            places = ((*[None] * 4, range(tap * each, (tap + 1) * each)) for tap in range(taps))
        else:
            places = ((*[None] * joined, range(tap, stack.extents[joined], taps)) for tap in range(taps))
        return stack, [_in_groups(stack, groups).pick(*place) for place in places]

    def _stack_part(self, count: int, down: Slide, across: Slide, like: Convolution | None) -> Convolution:
        stack, _ = self._stack((count, down.extent, across.extent, self.channels), self.info.groups)
        out = self._pieces()[2].pick(None, *map(range, (count, down.outputs, across.outputs))).without_axis(0)
        slides = [down, across]
        if self._joined != _CHANNELS:
            slide, lengths = slides[self._joined - 1], ("extent", "size", "stride", "before", "after")
            slides[self._joined - 1] = replace(
                slide, **{name: getattr(slide, name) * self.slides[0].size for name in lengths}
            )
        return self._part(stack, out, slides, like=like)

    @functools.cached_property
    def leading_part(self) -> Convolution:
        down, across = (
            _reading(slide, range(count))[1] for slide, count in zip(self.slides[1:], self._box[1:], strict=True)
        )
        return self._stack_part(self._box[0], down, across, None)

    @functools.cached_property
    def packing(self) -> Any:  # type: ignore[override]
        return PackedParts(self, [self.leading_part], self._stack_weights, self._joined)

    def _stack_weights(self, weights: Piece) -> tuple[list[Piece], list[Step], int]:
        filters, _, *others = weights.extents
        stack, places = self._stack((filters, *others), 1)
        sources = (_in_groups(weights.pick(None, range(tap, tap + 1)), 1).without_axis(1) for tap in range(len(places)))
        steps = [step for source, place in zip(sources, places, strict=True) for step in self._copy(source, place)]
        return [stack], steps, self.inputs[WEIGHTS].nbytes

    @functools.cached_property
    def _copy_plan(self) -> Any:
        return functools.lru_cache(64)(copy_plan)

    def _copy(self, source: Any, target: Piece) -> list[Step]:
        """From a piece, or from None for padding."""
        x = self.inputs[X]
        if 0 in target.extents:
            return []
        operand, strides = (source.slot, source.strides) if source else (np.full(1, offset_of(x), x.dtype), (0,) * 5)
        return [(self._copy_plan(target.extents, x.dtype.itemsize, strides, target.strides), [operand, target.slot])]

    def _stacking(self, x: Piece, outputs: range) -> tuple[Piece, list[Step]]:
        """The stack for some output slices of one volume, and the steps that fill it."""
        slide, groups, steps = self.slides[0], self.info.groups, []
        stack, places = self._stack((len(outputs), *x.extents[1:]), groups)
        for tap, place in enumerate(places):
            start = outputs.start * slide.stride - slide.before + tap * slide.dilation
            first, stop = (
                min(max(ceil_div(edge - start, slide.stride), 0), len(outputs)) for edge in (0, slide.extent)
            )
            source = x.pick(range(start + first * slide.stride, start + stop * slide.stride, slide.stride))
            steps += self._copy(None, place.pick(range(first)))
            steps += self._copy(_in_groups(source, groups), place.pick(range(first, stop)))
            steps += self._copy(None, place.pick(range(stop, len(outputs))))
        return stack, steps

    def _boxes(self) -> Iterator[tuple[range, ...]]:
        """As (slices, rows, columns). Those that follow each other in depth read the same slices."""
        sides = (
            [range(start, min(start + most, slide.outputs)) for start in range(0, slide.outputs, most)]
            for slide, most in zip(self.slides[::-1], self._box[::-1], strict=True)
        )
        return (box[::-1] for box in itertools.product(*sides))

    def plan(self, strides: Sequence[Strides]) -> Program:
        wholes = self._pieces(strides)
        x, residual, out = (piece.without_axis(0) for piece in wholes)
        programs: dict[tuple[int, Slide, Slide], Program] = {}
        steps: list[Step] = []
        for slices, rows, columns in self._boxes():
            (lines, down), (pixels, across) = _reading(self.vertical, rows), _reading(self.horizontal, columns)
            stack, stacking = self._stacking(x.pick(None, lines, pixels), slices)
            pieces = stack, residual.pick(slices, rows, columns), out.pick(slices, rows, columns)
            if (key := (len(slices), down, across)) not in programs:
                programs[key] = self._program_of(self._stack_part(*key, self.leading_part), *pieces)
            steps += [*stacking, (programs[key], self._slots(*pieces))]
        volume = Program(steps, self._stack_bytes(self._box))
        volumes = ([piece.pick(range(n, n + 1)) for piece in wholes] for n in range(self.batch))
        return Program([(volume, self._slots(*pieces)) for pieces in volumes])
