"""Transposed convolution, with no multiplication by inserted zeros.

Outputs that lie a stride apart meet the same taps. Each such *phase* is a plain convolution by those taps, reversed.
A single filter would leave most lanes idle, so neighbouring phases of a row then become the filters of one convolution.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any

from acl.core import arguments
from acl.core.border import BorderSize
from acl.core.errors import Error
from acl.core.records import NamedTuple, cached_property
from acl.core.sizes import ceil_div, identity, maximum
from acl.core.tensor import Strides, TensorInfo
from acl.operators.convolution.composite import MOST_PARTS, Composite, Indices, PackedParts, Piece, Step, reading
from acl.operators.convolution.operator import Convolution
from acl.operators.matrix.plans import pointwise
from acl.operators.sliding import Slide
from acl.runtime.kernels import Program

_NOTHING, _FIRST = Indices(0, 0), Indices(0, 1)


class _Phase(NamedTuple):
    """Along one axis."""

    taps: Indices
    inputs: Indices
    outputs: Indices
    slide: Slide
    joined: int = 1  # So many phases, each a tap and an output further on.


class _Part(NamedTuple):
    """What it picks from the weights, from x, and from the result."""

    taps: tuple[Indices | None, ...]
    inputs: tuple[Indices | None, ...]
    outputs: tuple[Indices | None, ...]
    operator: Convolution
    phases: int = 1

    def weights(self, whole: Piece) -> Piece:
        piece = whole.pick(*self.taps)
        return piece if self.phases == 1 else piece.stretched(0, self.phases, whole.strides[2])


def _period(slide: Slide) -> int:
    """After so many taps, one falls on the same phase again."""
    return slide.stride // math.gcd(slide.stride, slide.dilation)


def _phases(slide: Slide) -> list[_Phase]:
    """Those with taps. Input `i` adds to output `i * stride - before + tap * dilation`.

    One may have no outputs. It is listed all the same, so that the packed weights don't depend on the input's size.
    """
    period, found = _period(slide), []
    for first in range(min(period, slide.size)):
        count = ceil_div(slide.size - first, period)
        taps = Indices(first + (count - 1) * period, count, -period)
        lead, residue = divmod(taps.start * slide.dilation - slide.before, slide.stride)
        outputs = Indices(residue, ceil_div(slide.outputs - residue, slide.stride), slide.stride)
        dilation = period * slide.dilation // slide.stride
        inputs, way = reading(slide.extent, -lead, maximum(outputs.length, 1), count, 1, dilation)
        found.append(_Phase(taps, inputs, outputs, way))
    return found


def _joined(phases: list[_Phase], slide: Slide) -> list[_Phase]:
    """Of an undilated axis: neighbours that read the same inputs by as many taps, for as many outputs."""
    longer, joined = slide.outputs % slide.stride, phases[:1]
    for phase in phases[1:]:
        residue, last = phase.outputs.start, joined[-1]
        if residue not in (0, longer) and phase.taps.length == last.taps.length:
            joined[-1] = last._replace(joined=last.joined + 1)
        else:
            joined.append(phase)
    return joined


def _results(whole: Piece, outputs: Sequence[Indices | None], phases: int) -> Piece:
    """Joined phases are the channels of a pixel."""
    piece = whole.pick(*outputs)
    return piece if phases == 1 else piece.stretched(3, phases, whole.strides[2])


class Deconvolution(Composite):
    """`padding` is what is cropped from the full result, and `output_padding` what is then added at its far ends."""

    border_size = BorderSize()

    def __init__(
        self,
        x: TensorInfo,
        weights: TensorInfo,
        bias: TensorInfo | None = None,
        residual: TensorInfo | None = None,
        *,
        output_padding: Any = 0,
        **options: Any,
    ) -> None:
        self._output_padding = arguments.integers("output_padding", output_padding, 2)
        super().__init__(x, weights, bias, residual, **options)
        if math.prod(min(_period(slide), slide.size) for slide in self.slides) > MOST_PARTS:
            got = f"{weights} and a stride of {self.info.stride}"
            raise Error(f"the filters or the stride must cover at most {MOST_PARTS} pixels, got {got}")
        self._parts = self._divided()

    def _slides(self, extents: Sequence[int], size: Sequence[int]) -> tuple[Slide, ...]:
        info, found = self.info, []
        for axis, extra in enumerate(self._output_padding):
            extent, stride, dilation = extents[axis], info.stride[axis], info.dilation[axis]
            if extra >= max(stride, dilation):
                expected = f"less than the stride {info.stride} or the dilation {info.dilation}"
                raise arguments.refusal("output_padding", self._output_padding, expected)
            full = (extent - 1) * stride + (size[axis] - 1) * dilation + 1 + extra
            if isinstance(info.padding, str):
                before = maximum(full - extent * stride, 0) // 2
                after = full - extent * stride - before
            else:
                before, after = info.padding[axis]
            if not extent or full - before - after < 1:
                raise Error(
                    f"x must have pixels, and padding must leave some of the result, got {tuple(extents)} for x and "
                    f"{tuple(size)} for the filters, with {info}"
                )
            found.append(Slide(extent, size[axis], stride, dilation, before, after, full - before - after))
        return tuple(found)

    def _divided(self) -> list[_Part]:
        (x, _, out), parts = self._pieces(), []
        phases = [_phases(slide) for slide in self.slides]
        if any(len(found) < slide.stride for found, slide in zip(phases, self.slides, strict=True)):
            # Some outputs meet no tap. A convolution over no channels first gives all of them the bias.
            ways = [pointwise(slide.outputs) for slide in self.slides]
            none = (None, _FIRST, _FIRST, _NOTHING)
            parts.append(_Part(none, (None, _NOTHING, _NOTHING, _NOTHING), (), self._part(x.pick(*none), out, ways)))
        if self.filters == 1 and self.horizontal.dilation == 1:
            phases[1] = _joined(phases[1], self.horizontal)
        alike: dict[Hashable, Convolution] = {}
        for down, across in itertools.product(*phases):
            taps, inputs = (None, down.taps, across.taps), (None, down.inputs, across.inputs)
            outputs = None, down.outputs, across.outputs
            slides = down.slide, across.slide
            key = identity(slides), across.joined
            if key not in alike:
                planned = (each.outputs._replace(length=each.slide.outputs) for each in (down, across))
                alike[key] = self._part(x.pick(*inputs), _results(out, (None, *planned), across.joined), slides)
            parts.append(_Part(taps, inputs, outputs, alike[key], across.joined))
        return parts

    @property
    def leading_part(self) -> Convolution:
        return self._parts[-1].operator

    def accepts(self, index: int, strides: Strides) -> bool:
        return super().accepts(index, strides) and not any(part.operator.depthwise for part in self._parts)

    @cached_property
    def packing(self) -> PackedParts:  # type: ignore[override]
        parts = self._parts
        operators, key = [part.operator for part in parts], tuple((part.taps, part.phases) for part in parts)
        return PackedParts(self, operators, lambda weights: ([part.weights(weights) for part in parts], [], 0), key)

    def plan(self, strides: Sequence[Strides]) -> Program:
        x, residual, out = self._pieces(strides)
        programs: dict[Convolution, Program] = {}
        steps: list[Step] = []
        for part, start in zip(self._parts, self.packing.starts, strict=True):
            residuals, results = (_results(each, part.outputs, part.phases) for each in (residual, out))
            if 0 in results.extents:
                continue
            pieces = x.pick(*part.inputs), residuals, results
            if part.operator not in programs:
                programs[part.operator] = self._program_of(part.operator, *pieces)
            steps.append((programs[part.operator], self._slots(*pieces, start)))
        return Program(steps)
