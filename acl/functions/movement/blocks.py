"""Trading an image's blocks of pixels for channels or for the batch."""

from __future__ import annotations

from acl.core.quantization import QuantizationInfo
from acl.core.types import DataLayout
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.movement import blocks
from acl.operators.movement.base import Integers
from acl.operators.sliding import PaddingLike

__all__ = [
    "BatchToSpaceLayer",
    "ChannelShuffleLayer",
    "DepthToSpaceLayer",
    "ReorgLayer",
    "SpaceToBatchLayer",
    "SpaceToDepthLayer",
    "batch_to_space",
    "channel_shuffle",
    "depth_to_space",
    "reorg",
    "space_to_batch",
    "space_to_depth",
]


class ChannelShuffleLayer(Function):
    """Interleaves groups of channels, as `channel_shuffle` does."""

    _operator = blocks.ChannelShuffle

    def configure(self, x: TensorLike, out: TensorLike, groups: int, layout: DataLayout | str = "NHWC") -> None:
        self._bind((x,), (out,), groups=groups, layout=layout, quantization=FROM_OUTPUT)


class SpaceToDepthLayer(Function):
    """Moves blocks of pixels into the channels, as `space_to_depth` does."""

    _operator = blocks.SpaceToDepth

    def configure(
        self, x: TensorLike, out: TensorLike, block: Integers, layout: DataLayout | str = "NHWC", order: str = "dcr"
    ) -> None:
        self._bind((x,), (out,), block=block, layout=layout, order=order, quantization=FROM_OUTPUT)


class ReorgLayer(Function):
    """YOLO's name for `SpaceToDepthLayer`, with blocks of `stride` pixels a side."""

    _operator = blocks.SpaceToDepth

    def configure(self, x: TensorLike, out: TensorLike, stride: Integers, layout: DataLayout | str = "NHWC") -> None:
        self._bind((x,), (out,), block=stride, layout=layout, quantization=FROM_OUTPUT)


class DepthToSpaceLayer(Function):
    """Moves channels into blocks of pixels, as `depth_to_space` does."""

    _operator = blocks.DepthToSpace

    def configure(
        self, x: TensorLike, out: TensorLike, block: Integers, layout: DataLayout | str = "NHWC", order: str = "dcr"
    ) -> None:
        self._bind((x,), (out,), block=block, layout=layout, order=order, quantization=FROM_OUTPUT)


class SpaceToBatchLayer(Function):
    """Moves blocks of pixels into the batch, as `space_to_batch` does."""

    _operator = blocks.SpaceToBatch

    def configure(
        self,
        x: TensorLike,
        out: TensorLike,
        block: Integers,
        padding: PaddingLike = 0,
        layout: DataLayout | str = "NHWC",
    ) -> None:
        self._bind((x,), (out,), block=block, margins=padding, layout=layout, quantization=FROM_OUTPUT)


class BatchToSpaceLayer(Function):
    """Moves the batch into blocks of pixels, as `batch_to_space` does."""

    _operator = blocks.BatchToSpace

    def configure(
        self, x: TensorLike, out: TensorLike, block: Integers, crop: PaddingLike = 0, layout: DataLayout | str = "NHWC"
    ) -> None:
        self._bind((x,), (out,), block=block, margins=crop, layout=layout, quantization=FROM_OUTPUT)


def channel_shuffle(
    x: TensorLike,
    groups: int,
    *,
    layout: DataLayout | str = "NHWC",
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """ShuffleNet's shuffle: the channels, seen as `(groups, channels / groups)`, are transposed."""
    return call(
        "channel_shuffle", blocks.ChannelShuffle, (x,), out, groups=groups, layout=layout, quantization=quantization
    )


def space_to_depth(
    x: TensorLike,
    block: Integers,
    *,
    layout: DataLayout | str = "NHWC",
    order: str = "dcr",
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """Each block of pixels, an int or `(h, w)`, becomes one pixel with all their channels.

    They are in the order (row, column, channel), as in TensorFlow; "crd" is (channel, row, column), as in PyTorch's
    `pixel_unshuffle`.
    """
    return call(
        "space_to_depth",
        blocks.SpaceToDepth,
        (x,),
        out,
        block=block,
        layout=layout,
        order=order,
        quantization=quantization,
    )


def reorg(
    x: TensorLike,
    stride: Integers,
    *,
    layout: DataLayout | str = "NHWC",
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`space_to_depth` with blocks of `stride` pixels a side."""
    return call("reorg", blocks.SpaceToDepth, (x,), out, block=stride, layout=layout, quantization=quantization)


def depth_to_space(
    x: TensorLike,
    block: Integers,
    *,
    layout: DataLayout | str = "NHWC",
    order: str = "dcr",
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """The inverse of `space_to_depth`. With `order="crd"` it is PyTorch's `pixel_shuffle`."""
    return call(
        "depth_to_space",
        blocks.DepthToSpace,
        (x,),
        out,
        block=block,
        layout=layout,
        order=order,
        quantization=quantization,
    )


def space_to_batch(
    x: TensorLike,
    block: Integers,
    padding: PaddingLike = 0,
    *,
    layout: DataLayout | str = "NHWC",
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """As TensorFlow's: pads with real zero, and makes a batch of (row in the block, column in the block, x's batch).

    `padding` is an int, `(h, w)` or `((top, bottom), (left, right))`.
    """
    return call(
        "space_to_batch",
        blocks.SpaceToBatch,
        (x,),
        out,
        block=block,
        margins=padding,
        layout=layout,
        quantization=quantization,
    )


def batch_to_space(
    x: TensorLike,
    block: Integers,
    crop: PaddingLike = 0,
    *,
    layout: DataLayout | str = "NHWC",
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """The inverse of `space_to_batch`; `crop` takes its padding off again."""
    return call(
        "batch_to_space",
        blocks.BatchToSpace,
        (x,),
        out,
        block=block,
        margins=crop,
        layout=layout,
        quantization=quantization,
    )
