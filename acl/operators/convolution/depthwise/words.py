"""The usual quantized layers, which `_kernels/convolution/depthwise_words.pyx` computes in integers."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from acl.core.quantization import extremes
from acl.core.sizes import ceil_div, maximum, minimum, round_up
from acl.core.tensor import Strides, TensorInfo
from acl.operators.convolution.base import WEIGHTS, ConvolutionBase
from acl.operators.convolution.depthwise.geometry import PhasedAxis, even_share
from acl.operators.matrix.multipliers import per_channel
from acl.operators.matrix.structs import Struct, is_symmetric, signed_offset_of
from acl.operators.packer import Packer
from acl.operators.sliding import Slide
from acl.runtime import cpu
from acl.runtime.caches import CACHE_LINE, caches
from acl.runtime.kernels import MicroKernel, Plan, lane_of, table

_GROUP_CHANNELS = 16
_GROUP_BYTES = 64
_BIAS_ROWS = 2
_SLIDING_CHANNELS = 64
_EXCESS_BYTES = 256  # Staging writes four whole vectors at a time.
_LARGEST_SIZE, _LARGEST_STEP = 16, 4


def applies(layer: ConvolutionBase) -> bool:
    x, weights, *_ = layer.inputs
    stage, across = layer.stage, layer.horizontal
    if not (x.quantization and stage.result.quantization and stage.is_simple):
        return False
    fills_groups = layer.filters == layer.channels >= _GROUP_CHANNELS
    is_compact = maximum(layer.vertical.size, across.size) <= _LARGEST_SIZE
    is_compact = is_compact and maximum(across.stride, across.dilation) <= _LARGEST_STEP
    if not (fills_groups and is_compact and _pays(layer.vertical) and across.outputs > 1):
        return False
    lowest_offset, _ = extremes(signed_offset_of(weights))
    return not _has_offset_terms(layer) or lowest_offset > -128  # Negated, it must fit a byte.


def _has_offset_terms(layer: ConvolutionBase) -> bool:
    """Bytes can't hold weights less their offsets, so each tap is multiplied twice."""
    return _have_dot_product() and not is_symmetric(layer.inputs[WEIGHTS])


def beat_pairs(layer: ConvolutionBase) -> bool:
    """Staging is repaid only by a dot product, and with two terms only if a vector holds a whole group."""
    return _have_dot_product() and (_family().VECTOR_BYTES == _GROUP_BYTES or not _has_offset_terms(layer))


def _have_dot_product() -> bool:
    return bool(_family().ROWS == 4)


def _pays(down: Slide) -> bool:
    """Pairs take as many instructions as floats do, and win only where converting the inputs is much of the work."""
    return cpu.has_family("depthwise_words") and (_have_dot_product() or down.size <= 4 * down.stride)


def _slid_channels(layer: ConvolutionBase) -> int:
    """How many channels `_kernels/convolution/depthwise_sliding.h` takes. A narrow remainder is quicker staged."""
    down, across = layer.slides
    if not (_family().SLIDES and down.size == across.size == 3 and across.dilation == 1):
        return 0
    if across.stride > minimum(down.stride, 2) or layer.channels < _SLIDING_CHANNELS or _has_offset_terms(layer):
        return 0
    return round_up(layer.channels - _GROUP_CHANNELS, _SLIDING_CHANNELS)


def _family() -> ModuleType:
    return cpu.load_family("depthwise_words")


class WordPacking(Packer):
    """For each group of channels, its biases and then `depth` rows of words of weights, for `rows` output rows.

    A second term has as many words again, of negated offsets. Groups of slid channels are in zipped order.
    """

    kernels = (MicroKernel("depthwise_word_packing", lambda _: True, "depthwise_words.packing"),)

    def __init__(self, layer: ConvolutionBase) -> None:
        x, weights, bias, _ = layer.inputs
        down, word_rows = layer.vertical, _family().ROWS
        self._axes, self.depth = layer.weight_axes, ceil_div(down.size, word_rows)
        self.rows = (self.depth * word_rows - down.size) // down.stride + 1 if down.dilation == 1 else 1
        self.terms = 2 if _has_offset_terms(layer) else 1
        term_bytes = _GROUP_BYTES * self.depth * layer.horizontal.size * self.rows
        self.group_bytes = _GROUP_BYTES * _BIAS_ROWS + self.terms * term_bytes
        self.slid_channels = _slid_channels(layer)
        self._parameters = {
            "lane": lane_of(weights.dtype),
            "input_lane": lane_of(x.dtype),
            "input_offset": x.quantization.offset,
            "channels": layer.channels,
            "height": down.size,
            "width": layer.horizontal.size,
            "rows": self.rows,
            "stride": down.stride,
            "group_bytes": self.group_bytes,
            "slid_channels": self.slid_channels,
            "offsets_at": (self.terms - 1) * term_bytes,
        }
        self.groups = ceil_div(maximum(layer.channels, self.slid_channels), _GROUP_CHANNELS)
        self.inputs = (weights, bias)
        self.outputs = (TensorInfo((self.groups * self.group_bytes,), "uint8"),)
        self.key = *self._parameters.values(), weights, bias

    def accepts(self, index: int, strides: Strides) -> bool:
        return index == 0

    def plan(self, strides: Sequence[Strides]) -> Plan:
        steps = dict(zip(("channel_step", "row_step", "column_step"), self._axes.strides(strides[0]), strict=False))
        weights = self.inputs[0]
        offsets = per_channel(signed_offset_of(weights), self._parameters["channels"], np.int32)
        parameters = self._parameters | steps | {"offsets": offsets}
        return self.kernel.plan(parameters, window=(self.groups,), nanoseconds=weights.size)


def _inputs(across: Slide, outputs: int) -> int:
    return (outputs - 1) * across.stride + across.span


def _cut(across: Slide, channels: int, room: int) -> tuple[int, int, int, int]:
    """For about `room` words: a chunk's pixels, a slab's channels, the slabs, and the widest one's channels."""
    tile = _family().PIXELS
    # Neighbouring chunks both stage the pixels between them, so none is much shorter than the filter.
    shortest = round_up(minimum(across.outputs, maximum(8, 2 * across.span // across.stride)), tile)
    slab = round_up(even_share(channels, maximum(room // _inputs(across, shortest), 1)), CACHE_LINE)
    slabs = (channels - _GROUP_CHANNELS) // slab + 1
    widest = maximum(channels - (slabs - 1) * slab, minimum(slab, channels))
    longest = ((room // widest - across.span) // across.stride + 1) // tile * tile
    return round_up(even_share(across.outputs, maximum(shortest, longest)), tile), slab, slabs, widest


def plan(layer: ConvolutionBase, packing: WordPacking, batch: int, steps: Struct) -> Plan:
    stage, across = layer.stage, layer.horizontal
    staged_channels = maximum(layer.channels - packing.slid_channels, _GROUP_CHANNELS)
    chunk, slab, slabs, widest = _cut(across, staged_channels, caches().l1 * 3 // 4 // (4 * packing.depth))
    staged_pixel = 4 * widest
    staged_row = round_up(_inputs(across, chunk) * staged_pixel, CACHE_LINE) + _EXCESS_BYTES
    tap_step = across.dilation * staged_pixel
    taps = [row * staged_row + column * tap_step for row in range(packing.depth) for column in range(across.size)]
    taps *= packing.terms
    parameters = {
        "x": steps["x"],
        "out": steps["out"],
        "lane": lane_of(stage.result.dtype),
        "input_offset": layer.inputs[0].quantization.offset,
        "output_offset": stage.offset,
        "low": stage.low + stage.offset,
        "high": stage.high + stage.offset,
        "is_bounded": stage.is_bounded,
        "multipliers": stage.multiplier_tables(layer.channels)["multipliers"],
        "vertical": PhasedAxis.of(layer.vertical, False)._replace(length=packing.rows)._asdict(),
        "horizontal": PhasedAxis.of(across, False)._replace(length=chunk)._asdict(),
        "channels": layer.channels,
        "slab_channels": slab,
        "slabs": slabs,
        "height": layer.vertical.size,
        "width": across.size,
        "staged_pixel": staged_pixel,
        "staged_row": staged_row,
        "taps": table(taps, np.intp),
        "tap_count": len(taps),
        "group_bytes": packing.group_bytes,
        "groups": packing.groups,
        "slid_channels": packing.slid_channels,
    }
    return layer.kernel.plan(
        parameters,
        window=(batch, ceil_div(layer.vertical.outputs, packing.rows), ceil_div(across.outputs, chunk), slabs),
        nanoseconds=batch * layer.image_outputs * (len(taps) + 4) / 60,
        scratch_bytes=packing.depth * staged_row,
    )
