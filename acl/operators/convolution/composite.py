"""What the convolutions that are made of plain 2-D ones share."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from acl.core.quantization import QuantizationInfo
from acl.core.records import NamedTuple, cached_property
from acl.core.sizes import choose, identity, less, maximum, minimum, round_up
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.operators.convolution.base import BIAS, OUT, RESIDUAL, WEIGHTS, ConvolutionBase, X
from acl.operators.convolution.operator import Convolution, ConvolutionMethod
from acl.operators.packer import Packer
from acl.operators.sliding import ImageAxes, Slide
from acl.runtime.caches import CACHE_LINE
from acl.runtime.kernels import MicroKernel, Plan, Program, Repeat, Slot

MOST_PARTS = 1 << 16  # Each takes some Python to plan.

Step = tuple[Plan | Program | Repeat, Sequence[Slot | np.ndarray | None]]


class Indices(NamedTuple):
    """As a `range`, of numbers that may be traced."""

    start: int
    length: int
    step: int = 1


class Piece(NamedTuple):
    """Some elements of an operand, with the channels as their last axis."""

    slot: Slot
    extents: Shape
    strides: Strides

    @classmethod
    def whole(cls, slot: Slot, axes: ImageAxes, shape: Shape, strides: Strides) -> Piece:
        return cls(slot, axes.extents(shape), axes.strides(strides))

    def pick(self, *indices: Indices | None) -> Piece:
        """Indexes the first axes. None takes all of one."""
        offset, extents, strides = self.slot.offset, list(self.extents), list(self.strides)
        for axis, picked in enumerate(indices):
            if picked is not None:
                offset += picked.start * strides[axis]
                extents[axis] = picked.length
                strides[axis] *= choose(less(1, picked.length), picked.step, 1)
        return Piece(Slot(self.slot.index, offset), tuple(extents), tuple(strides))

    def stretched(self, axis: int, extent: int, stride: int) -> Piece:
        """With that extent and stride for an axis that had one index."""
        extents, strides = list(self.extents), list(self.strides)
        extents[axis], strides[axis] = extent, stride
        return Piece(self.slot, tuple(extents), tuple(strides))

    def with_axis(self, axis: int) -> Piece:
        """With a new axis of one index."""
        extents, strides = self.extents, self.strides
        return Piece(self.slot, (*extents[:axis], 1, *extents[axis:]), (*strides[:axis], 0, *strides[axis:]))

    def without_axis(self, axis: int) -> Piece:
        """At that axis's first index."""
        extents, strides = self.extents, self.strides
        return Piece(self.slot, extents[:axis] + extents[axis + 1 :], strides[:axis] + strides[axis + 1 :])


def reading(extent: int, start: int, outputs: int, size: int, stride: int, dilation: int) -> tuple[Indices, Slide]:
    """The part of an axis that windows read from index `start` on, and their way along that part alone."""
    reach = (outputs - 1) * stride + (size - 1) * dilation + 1
    first, before = maximum(start, 0), minimum(maximum(-start, 0), reach)
    inside = maximum(minimum(start + reach, extent) - first, 0)
    return Indices(first, inside), Slide(inside, size, stride, dilation, before, reach - before - inside, outputs)


def _row_of_parts(row: MicroKernel) -> MicroKernel:
    return MicroKernel(row.label, lambda op: op.leading_part.kernel is row, row.entry)


class Composite(ConvolutionBase):
    """A subclass says which pieces of its operands its parts convolve."""

    kernels = tuple(map(_row_of_parts, Convolution.kernels))

    @property
    def leading_part(self) -> Convolution:
        """The one whose kernel is reported."""
        raise NotImplementedError

    def accepts(self, index: int, strides: Strides) -> bool:
        return index != WEIGHTS and not self.leading_part.depthwise

    @cached_property
    def part_axes(self) -> ImageAxes:
        return ImageAxes.of("x", TensorInfo((1,) * 4, np.uint8), self.info.layout)

    def _pieces(self, strides: Sequence[Strides] | None = None) -> tuple[Piece, Piece, Piece]:
        """All of x, the residual (or else the result) and the result; by default contiguous."""

        def whole(index: int, info: TensorInfo) -> Piece:
            return Piece.whole(Slot(index), self.axes, info.shape, strides[index] if strides else info.strides)

        out = whole(OUT, self.stage.result)
        return whole(X, self.inputs[X]), whole(RESIDUAL, self.stage.result) if self.stage.residual else out, out

    def _part(self, x: Piece, out: Piece, slides: Sequence[Slide]) -> Convolution:
        """The 2-D convolution from a piece to a piece. The depthwise kernel is passed over if it can't reach them."""
        (image, weights, bias, residual), result, shape = self.inputs, self.stage.result, self.part_axes.shape
        batch, channels, groups = x.extents[0], x.extents[3], self.info.groups if x.extents[3] else 1
        size, filters = (slide.size for slide in slides), out.extents[3]
        make = functools.partial(
            Convolution,
            TensorInfo(shape((batch, *(slide.extent for slide in slides), channels)), image.dtype, image.quantization),
            TensorInfo(shape((filters, *size, channels // groups)), weights.dtype, _by_first_axis(weights)),
            bias and TensorInfo(filters, bias.dtype),
            residual and TensorInfo(shape(out.extents), result.dtype, residual.quantization),
            stride=[slide.stride for slide in slides],
            padding=[(slide.before, slide.after) for slide in slides],
            dilation=[slide.dilation for slide in slides],
            groups=groups,
            activation=self.info.activation,
            layout=self.info.layout,
            rounding=self.info.rounding,
            quantization=result.quantization,
            dtype=result.dtype,
            precision=self.precision,
            mixes_floats=self.mixes_floats,
        )
        part = make()
        if part.accepts(X, shape(x.strides)) and part.accepts(OUT, shape(out.strides)):
            return part
        return make(method=ConvolutionMethod.DIRECT if image.dtype.kind == "f" else ConvolutionMethod.GEMM_CONV2D)

    def _program_of(self, part: Convolution, x: Piece, residual: Piece, out: Piece) -> Program:
        of_x, of_residual, of_out = (self.part_axes.shape(piece.strides) for piece in (x, residual, out))
        return part.program(
            [of_x, part.packing.outputs[0].strides, (), of_residual if self.stage.residual else (), of_out]
        )

    def _slots(self, x: Piece, residual: Piece, out: Piece, packed_at: int = 0) -> list[Slot | None]:
        return [x.slot, Slot(WEIGHTS, packed_at), None, residual.slot if self.stage.residual else None, out.slot]


def _by_first_axis(weights: TensorInfo) -> QuantizationInfo | None:
    """Their quantization, for weights of any rank."""
    scales = weights.quantization
    return QuantizationInfo(scales.scale, scales.offset) if scales and scales.is_per_channel else scales


class PackedParts(Packer):
    """The packed weights of `parts`, one after another from `starts`.

    `arrange` takes the weights, and gives each part's piece of them, the steps that make those, and their workspace.
    """

    def __init__(
        self,
        whole: Composite,
        parts: Sequence[Convolution],
        arrange: Callable[[Piece], tuple[list[Piece], list[Step], int]],
        key: Hashable,
    ) -> None:
        self._arrange, self._filters = arrange, whole.filters
        self._weight_axes, self._part_axes = whole.weight_axes, whole.part_axes
        self._packings = [part.packing for part in parts]
        sizes = (round_up(packing.outputs[0].nbytes, CACHE_LINE) for packing in self._packings)
        *self.starts, size = itertools.accumulate(sizes, initial=0)
        self.inputs, self.outputs = (whole.inputs[WEIGHTS], whole.inputs[BIAS]), (TensorInfo(size, np.uint8),)
        self.key = (type(whole).__name__, key, *(packing.key for packing in self._packings))

    def accepts(self, index: int, strides: Strides) -> bool:
        return index == 0

    def plan(self, strides: Sequence[Strides]) -> Program:
        weights, bias = self.inputs
        pieces, steps, workspace_bytes = self._arrange(
            Piece.whole(Slot(0), self._weight_axes, weights.shape, strides[0])
        )
        # A part may have several filters where the whole has one. They share its bias.
        of_bias = (0,) if self._filters == 1 else strides[1]
        programs: dict[Hashable, Program] = {}
        for packing, piece, start in zip(self._packings, pieces, self.starts, strict=True):
            key = packing, identity(piece.strides)
            if key not in programs:
                of_weights = self._part_axes.shape(piece.strides)
                programs[key] = packing.program([of_weights, of_bias, packing.outputs[0].strides])
            steps.append((programs[key], [piece.slot, Slot(1) if bias else None, Slot(2, start)]))
        return Program(steps, workspace_bytes)
