"""Images whose blocks of pixels trade places with channels or with the batch."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from acl.core import arguments
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.sizes import ceil_div, minimum
from acl.core.tensor import Shape, TensorInfo
from acl.core.types import DataLayout
from acl.operators.movement.base import Integers, Movement, Moves, View, filler, result_like
from acl.operators.movement.borders import PaddingMode, Widths, rim_moves
from acl.operators.sliding import ImageAxes, PaddingLike, as_padding


class DepthOrder(enum.Enum):
    """Whether a block's pixels (DCR) or their channels (CRD) are the outer part of the depth."""

    DCR = enum.auto()
    CRD = enum.auto()


class _ImageMovement(Movement):
    """A subclass gives the result's extents, and moves between views that are (batch, height, width, channels)."""

    _least_rank = 3

    def __init__(
        self,
        x: TensorInfo,
        *,
        layout: DataLayout | str = DataLayout.NHWC,
        quantization: QuantizationInfo | None = None,
        **options: Any,
    ) -> None:
        self.inputs, self.axes = (x,), ImageAxes.of("x", x, arguments.member("layout", layout, DataLayout))
        if x.ndim < self._least_rank:
            raise Error(f"x must have at least {self._least_rank} axes, got {x}")
        extents = self._extents(self.axes.extents(x.shape), **options)
        self.outputs = (result_like(x, self.axes.shape(extents), quantization),)

    def _extents(self, extents: Shape, *_: Any, **options: Any) -> Shape:
        raise NotImplementedError

    def _image_moves(self, x: View, out: View) -> Moves:
        raise NotImplementedError

    def moves(self, *views: View) -> Moves:
        return self._image_moves(*(view.permuted(self.axes.positions) for view in views))

    def _divided(self, name: str, extent: int, divisor: int) -> int:
        if extent % divisor:
            raise Error(f"the {name} must be a multiple of {divisor}, got {extent} for an x of {self.inputs[0]}")
        return extent // divisor


class ChannelShuffle(_ImageMovement):
    def _extents(self, extents: Shape, groups: int = 1, **_: Any) -> Shape:
        self.groups = arguments.integer("groups", groups, 1)
        self._members = self._divided("channels", extents[3], self.groups)
        return extents

    def _image_moves(self, x: View, out: View) -> Moves:
        yield x.split(3, self.groups, self._members).permuted((0, 1, 2, 4, 3)), out.split(3, self._members, self.groups)


class SpaceToDepth(_ImageMovement):
    def _extents(
        self, extents: Shape, block: Integers = 1, order: DepthOrder | str = DepthOrder.DCR, **_: Any
    ) -> Shape:
        self.block, self.order = arguments.integers("block", block, 2, 1), arguments.member("order", order, DepthOrder)
        return self._regrouped(*extents, *self.block)

    def _regrouped(self, batch: int, height: int, width: int, channels: int, rows: int, columns: int) -> Shape:
        height, width = self._divided("height", height, rows), self._divided("width", width, columns)
        return batch, height, width, channels * rows * columns

    def _image_moves(self, x: View, out: View) -> Moves:
        yield self._paired(x, out)

    def _paired(self, space: View, depth: View) -> tuple[View, View]:
        """Both as (batch, height, row in the block, width, column in the block, channels)."""
        (rows, columns), (_, height, width, _), channels = self.block, depth.shape, space.shape[3]
        if self.order is DepthOrder.DCR:
            depth = depth.split(3, rows, columns, channels).permuted((0, 1, 3, 2, 4, 5))
        else:
            depth = depth.split(3, channels, rows, columns).permuted((0, 1, 4, 2, 5, 3))
        return space.split(2, width, columns).split(1, height, rows), depth


class DepthToSpace(SpaceToDepth):
    def _regrouped(self, batch: int, height: int, width: int, channels: int, rows: int, columns: int) -> Shape:
        return batch, height * rows, width * columns, self._divided("channels", channels, rows * columns)

    def _image_moves(self, x: View, out: View) -> Moves:
        space, depth = self._paired(out, x)
        yield depth, space


class SpaceToBatch(_ImageMovement):
    """The result's batch is (row in the block, column in the block, x's batch). Padding is real zero."""

    _least_rank = 4

    def _extents(self, extents: Shape, block: Integers = 1, margins: PaddingLike = 0, **_: Any) -> Shape:
        self.block, padding = arguments.integers("block", block, 2, 1), as_padding(margins)
        if isinstance(padding, str):
            raise arguments.refusal("the padding or crop", margins, "an integer, two of them or two pairs")
        self.margins: Widths = padding
        return self._regrouped(*extents, *self.block)

    def _regrouped(self, batch: int, height: int, width: int, channels: int, rows: int, columns: int) -> Shape:
        height = self._divided("padded height", height + sum(self.margins[0]), rows)
        width = self._divided("padded width", width + sum(self.margins[1]), columns)
        return batch * rows * columns, height, width, channels

    def _image_moves(self, x: View, out: View) -> Moves:
        # The blocks that hold any padding are cleared first.
        rims = [(0, 0)]
        for (before, after), size, extent in zip(self.margins, self.block, out.shape[1:3], strict=True):
            leading = ceil_div(before, size)
            rims.append((leading, minimum(ceil_div(after, size), extent - leading)))
        yield from rim_moves(out, rims, PaddingMode.CONSTANT, filler("zero", 0, out.info))
        yield from self._pairs(x, out)

    def _pairs(self, space: View, batches: View) -> Iterator[tuple[View, View]]:
        blocks = batches.split(0, *self.block, space.shape[0]).permuted((2, 3, 0, 4, 1, 5))
        pieces = map(_pieces, space.shape[1:3], self.margins, self.block)
        for rows, columns in itertools.product(*pieces):
            pixels, places = space, blocks
            for axis, (start, block, count, phase, phases) in ((2, columns), (1, rows)):
                pixels = pixels.part(axis, start, count * phases).split(axis, count, phases)
                places = places.part(2 * axis - 1, block, count).part(2 * axis, phase, phases)
            yield pixels, places


def _pieces(extent: int, margins: Sequence[int], size: int) -> list[tuple[int, ...]]:
    """An axis as part of a block, whole blocks and another part: (start, first block, blocks, first phase, phases)."""
    before = margins[0]
    head = minimum(-before % size, extent)
    blocks, tail = divmod(extent - head, size)
    first = (before + head) // size
    return [
        (0, before // size, 1, before % size, head),
        (head, first, blocks, 0, size),
        (extent - tail, first + blocks, 1, 0, tail),
    ]


class BatchToSpace(SpaceToBatch):
    """The inverse; its margins are cropped."""

    def _regrouped(self, batch: int, height: int, width: int, channels: int, rows: int, columns: int) -> Shape:
        height, width = height * rows - sum(self.margins[0]), width * columns - sum(self.margins[1])
        if minimum(height, width) < 0:
            raise Error(f"crop must fit the result, got {self.margins} for blocks of {self.block} and {self.inputs[0]}")
        return self._divided("batch", batch, rows * columns), height, width, channels

    def _image_moves(self, x: View, out: View) -> Moves:
        return ((places, pixels) for pixels, places in self._pairs(out, x))
