"""Weights in the orders that other libraries keep them in."""

from __future__ import annotations

from acl.core.types import DataLayout
from acl.functions._call import TensorLike
from acl.functions._function import Function
from acl.operators.movement import weights as operators
from acl.operators.movement.base import Integers

__all__ = ["ConvertFullyConnectedWeights", "ReorderLayer"]


class ConvertFullyConnectedWeights(Function):
    """Makes weights (out, in) that were trained on images flattened in `layout` fit images flattened in the other.

    `input_shape` is that of one such image in `layout`: (channels, height, width) for "NCHW".
    """

    _operator = operators.ConvertDenseWeights

    def configure(self, weights: TensorLike, out: TensorLike, input_shape: Integers, layout: DataLayout | str) -> None:
        self._bind((weights,), (out,), input_shape=input_shape, layout=layout)


class ReorderLayer(Function):
    """Interleaves output channels: OHWI weights become OHWIo4, say, of shape (ceil(O / 4), H, W, I, 4).

    Zeros fill the last block. No function here needs this, since each packs its own weights.
    """

    _operator = operators.InterleaveWeights

    def configure(self, weights: TensorLike, out: TensorLike, block: int) -> None:
        self._bind((weights,), (out,), block=block)
