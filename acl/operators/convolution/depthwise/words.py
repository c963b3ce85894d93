"""The usual quantized layers, which `_kernels/convolution/depthwise_words.pyx` computes in integers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.convolution.base import ConvolutionBase
from acl.operators.convolution.depthwise.geometry import Axis
from acl.operators.matrix.output_stage import per_channel
from acl.operators.sliding import Slide
from acl.runtime import cpu
from acl.runtime.kernels import MicroKernel, Plan, lane_of

_GROUP_CHANNELS = 16
_GROUP_BYTES = 64
_SLAB_UNIT = 64  # A cache line of codes.
_STAGED_BYTES = 24 << 10
_EXCESS_BYTES = 256  # Staging writes four whole vectors at a time.
_LARGEST_SIZE, _LARGEST_STEP = 16, 4


def applies(layer: ConvolutionBase) -> bool:
    x, weights, *_ = layer.inputs
    stage, across = layer.stage, layer.horizontal
    if not (x.quantization and stage.result.quantization and stage.is_simple):
        return False
    is_symmetric = np.all(np.equal(weights.quantization.offset, 128 if weights.dtype == np.uint8 else 0))
    fills_groups = layer.filters == layer.channels >= _GROUP_CHANNELS
    is_compact = max(layer.vertical.size, across.size) <= _LARGEST_SIZE and across.outputs > 1
    is_compact &= max(across.stride, across.dilation) <= _LARGEST_STEP
    stays_in_int32 = stage.multipliers.max(initial=0) <= 0.5
    return bool(is_symmetric and fills_groups and is_compact and stays_in_int32 and _pays(layer.vertical))


def _pays(down: Slide) -> bool:
    """Pairs take as many instructions as floats do, and win only where converting the inputs is much of the work."""
    return cpu.has_family("depthwise_words") and (_family().ROWS == 4 or down.size <= 4 * down.stride)


def _family() -> Any:
    return cpu.load_family("depthwise_words")


class WordPacking(Operator):
    """For each group of channels, its biases and then `depth` rows of words of weights, for `rows` output rows."""

    kernels = (MicroKernel("depthwise_word_packing", lambda _: True, "depthwise_words.packing"),)

    def __init__(self, layer: ConvolutionBase) -> None:
        x, weights, bias, _ = layer.inputs
        down, word_rows = layer.vertical, _family().ROWS
        self._axes, self.depth = layer.weight_axes, -(-down.size // word_rows)
        self.rows = (self.depth * word_rows - down.size) // down.stride + 1 if down.dilation == 1 else 1
        self._parameters = {
            "lane": lane_of(weights.dtype),
            "input_lane": lane_of(x.dtype),
            "input_offset": x.quantization.offset,
            "channels": layer.channels,
            "height": down.size,
            "width": layer.horizontal.size,
            "rows": self.rows,
            "stride": down.stride,
            "group_bytes": _GROUP_BYTES * (2 + self.depth * layer.horizontal.size * self.rows),
        }
        self._groups = -(-layer.channels // _GROUP_CHANNELS)
        self.inputs = (weights, bias)
        self.outputs = (TensorInfo((self._groups * self._parameters["group_bytes"],), "uint8"),)
        self.key = "depthwise words", *self._parameters.values(), weights, bias

    def accepts(self, index: int, strides: Strides) -> bool:
        return index == 0

    def plan(self, strides: Sequence[Strides]) -> Plan:
        steps = dict(zip(("channel_step", "row_step", "column_step"), self._axes.strides(strides[0]), strict=False))
        return self.kernel.plan(self._parameters | steps, window=(self._groups,), nanoseconds=self.inputs[0].size)


def _rounded_up(count: int, unit: int) -> int:
    return count + -count % unit


def _even_share(total: int, most: int, unit: int) -> int:
    """The size, in whole units, that cuts `total` into the fewest and most even parts of about `most`."""
    return _rounded_up(-(-total // -(-total // most)), unit)


def _inputs(across: Slide, outputs: int) -> int:
    return (outputs - 1) * across.stride + across.span


def _cut(across: Slide, channels: int, room: int) -> tuple[int, int, int, int]:
    """For about `room` words: a chunk's pixels, a slab's channels, the slabs, and the widest one's channels."""
    tile = _family().PIXELS
    # Neighbouring chunks both stage the pixels between them, so none is much shorter than the filter.
    shortest = _rounded_up(min(across.outputs, max(8, 2 * across.span // across.stride)), tile)
    slab = _even_share(channels, max(room // _inputs(across, shortest), 1), _SLAB_UNIT)
    slabs = (channels - _GROUP_CHANNELS) // slab + 1
    widest = max(channels - (slabs - 1) * slab, min(slab, channels))
    longest = ((room // widest - across.span) // across.stride + 1) // tile * tile
    return _even_share(across.outputs, max(shortest, longest), tile), slab, slabs, widest


def plan(layer: ConvolutionBase, packing: WordPacking, batch: int, steps: dict[str, Any]) -> Plan:
    stage, across = layer.stage, layer.horizontal
    chunk, slab, slabs, widest = _cut(across, layer.channels, _STAGED_BYTES // (4 * packing.depth))
    staged_pixel = 4 * widest
    staged_row = _rounded_up(_inputs(across, chunk) * staged_pixel, 64) + _EXCESS_BYTES
    taps = np.add.outer(np.arange(packing.depth) * staged_row, np.arange(across.size) * across.dilation * staged_pixel)
    parameters = steps | {
        "lane": lane_of(stage.result.dtype),
        "input_offset": layer.inputs[0].quantization.offset,
        "output_offset": stage.offset,
        "low": int(stage.low) + stage.offset,
        "high": int(stage.high) + stage.offset,
        "multipliers": per_channel(stage.multipliers, layer.channels),
        "vertical": Axis.of(layer.vertical, False)._replace(length=packing.rows)._asdict(),
        "horizontal": Axis.of(across, False)._replace(length=chunk)._asdict(),
        "channels": layer.channels,
        "slab_channels": slab,
        "slabs": slabs,
        "height": layer.vertical.size,
        "width": across.size,
        "staged_pixel": staged_pixel,
        "staged_row": staged_row,
        "taps": taps.astype(np.intp),
        "tap_count": taps.size,
        "group_bytes": packing._parameters["group_bytes"],
    }
    return layer.kernel.plan(
        parameters,
        window=(batch, -(-layer.vertical.outputs // packing.rows), -(-across.outputs // chunk), slabs),
        nanoseconds=stage.result.size // layer.batch * batch * (taps.size + 4) / 60,
        scratch_bytes=packing.depth * staged_row,
    )
