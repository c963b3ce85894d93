"""Weights in the orders that other libraries keep them in."""

from __future__ import annotations

import math

from acl.core import arguments
from acl.core.errors import Error
from acl.core.sizes import ceil_div
from acl.core.tensor import TensorInfo
from acl.core.types import DataLayout
from acl.operators.movement.base import Integers, Movement, Moves, View, filler, integer_list, result_like


class ConvertDenseWeights(Movement):
    """Weights (out, in) that were trained on images flattened in `layout`, for images flattened in the other one."""

    def __init__(self, weights: TensorInfo, *, input_shape: Integers, layout: DataLayout | str) -> None:
        is_planar = arguments.member("layout", layout, DataLayout) is DataLayout.NCHW
        self._image = integer_list("input_shape", input_shape)
        self._order = (0, 2, 3, 1) if is_planar else (0, 3, 1, 2)
        if len(self._image) != 3:
            raise arguments.refusal("input_shape", input_shape, "the three extents of one image")
        if weights.ndim != 2 or weights.shape[1] != math.prod(self._image):
            raise Error(f"weights must be (outputs, {math.prod(self._image)}) for that input_shape, got {weights}")
        if weights.quantization and weights.quantization.is_per_channel and weights.quantization.axis not in (0, -2):
            raise Error(f"weights must be quantized per tensor or along axis 0, got {weights}")
        self.inputs, self.outputs = (weights,), (weights,)

    def moves(self, *views: View) -> Moves:
        weights, out = views
        source = weights.split(1, *self._image).permuted(self._order)
        yield source, out.split(1, *source.shape[1:])


class InterleaveWeights(Movement):
    """(outputs, ...) as (ceil(outputs / block), ..., block). Zeros fill the last block."""

    def __init__(self, weights: TensorInfo, *, block: int) -> None:
        self._block = arguments.integer("block", block, 1)
        if weights.ndim < 2:
            raise Error(f"weights must have at least 2 axes, got {weights}")
        shape = (ceil_div(weights.shape[0], self._block), *weights.shape[1:], self._block)
        self.inputs, self.outputs = (weights,), (result_like(weights, shape, None),)

    def moves(self, *views: View) -> Moves:
        weights, out = views
        block, rank = self._block, len(weights.shape)
        blocks, rest = divmod(weights.shape[0], block)
        out = out.permuted((0, rank, *range(1, rank)))
        yield weights.part(0, 0, blocks * block).split(0, blocks, block), out.part(0, 0, blocks)
        if rest:
            last = out.at(0, blocks)
            yield weights.part(0, blocks * block, rest), last.part(0, 0, rest)
            padding = last.part(0, rest, block - rest)
            yield padding.filled_with(filler("the padding", 0, out.info)), padding
