"""1-D convolution. The sequences of a batch are the rows of one image, so that short ones share tiles."""

from __future__ import annotations

from collections.abc import Sequence

from acl.core.records import cached_property
from acl.core.sizes import maximum
from acl.core.tensor import Strides
from acl.operators.convolution.base import Conv1dInfo
from acl.operators.convolution.composite import Composite, Indices, PackedParts, Piece
from acl.operators.convolution.operator import Convolution
from acl.operators.matrix.plans import pointwise
from acl.runtime.kernels import Program


class LineConvolution(Composite):
    info_class = Conv1dInfo

    def _images(self, strides: Sequence[Strides] | None = None) -> list[Piece]:
        return [piece.pick(Indices(0, maximum(self.batch, 1))).with_axis(0) for piece in self._pieces(strides)]

    @cached_property
    def leading_part(self) -> Convolution:
        x, _, out = self._images()
        return self._part(x, out, (pointwise(x.extents[1]), self.horizontal))

    @cached_property
    def packing(self) -> PackedParts:  # type: ignore[override]
        return PackedParts(self, [self.leading_part], lambda weights: ([weights.with_axis(1)], [], 0), None)

    def plan(self, strides: Sequence[Strides]) -> Program:
        x, residual, out = self._images(strides)
        return Program([(self._program_of(self.leading_part, x, residual, out), self._slots(x, residual, out))])
