"""How a window slides along one axis. Sizes may be traced, and record no guard."""

from __future__ import annotations

from typing import Literal

from acl.core.records import NamedTuple
from acl.core.sizes import ceil_div, less, maximum

# "same" keeps an output for every stride, and puts the odd pixel of padding last. "same_lower" puts it first.
AxisPadding = Literal["same", "same_lower"] | tuple[int, int]


class Slide(NamedTuple):
    """Output `i` reads `i * stride - before + tap * dilation`, for `size` taps."""

    extent: int
    size: int
    stride: int
    dilation: int
    before: int
    after: int
    outputs: int

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the input's end; negative if it stops short."""
        return (self.outputs - 1) * self.stride + self.span - self.before - self.extent


def slide(extent: int, size: int, stride: int, dilation: int, padding: AxisPadding, ceil_mode: bool = False) -> Slide:
    """With PyTorch's and ONNX's number of outputs, which is 0 or less if the window doesn't fit."""
    span = (size - 1) * dilation + 1
    if isinstance(padding, str):
        outputs = ceil_div(extent, stride)
        missing = maximum((outputs - 1) * stride + span - extent, 0)
        before = missing // 2 if padding == "same" else missing - missing // 2
        return Slide(extent, size, stride, dilation, before, missing - before, outputs)
    before, after = padding
    room = extent + before + after - span
    if not ceil_mode:
        return Slide(extent, size, stride, dilation, before, after, room // stride + 1)
    last = ceil_div(room, stride)
    starts_inside = less(last * stride, extent + before)  # A last window that starts past the input is dropped.
    return Slide(extent, size, stride, dilation, before, after, last + starts_inside)
