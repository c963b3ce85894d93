"""Quantized layers that `_kernels/convolution/depthwise_pairs.pyx` computes in integers, with any weights' offsets."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from acl.core.sizes import ceil_div, maximum, minimum
from acl.core.tensor import Strides, TensorInfo
from acl.operators.convolution.base import ConvolutionBase
from acl.operators.convolution.depthwise.geometry import PhasedAxis, even_share
from acl.operators.matrix.multipliers import per_channel
from acl.operators.matrix.structs import Struct, offset_of
from acl.operators.packer import Packer
from acl.runtime import cpu
from acl.runtime.caches import caches
from acl.runtime.kernels import MicroKernel, Plan, lane_of

_TAPS_PER_INPUT = 25  # Past this, converting each input to float32 once is quicker.
_BIAS_QUADS = 2
_CHUNK_PIXELS = 64


def applies(layer: ConvolutionBase) -> bool:
    x, stage = layer.inputs[0], layer.stage
    if not (x.quantization and stage.result.quantization and stage.is_simple and cpu.has_family("depthwise_pairs")):
        return False
    most_taps = minimum(_TAPS_PER_INPUT * layer.vertical.stride * layer.horizontal.stride, _family().MOST_FILTER_TAPS)
    fills_groups = layer.filters == layer.channels >= _family().GROUP_CHANNELS
    return fills_groups and layer.depth <= most_taps


def _family() -> ModuleType:
    return cpu.load_family("depthwise_pairs")


class PairPacking(Packer):
    """For each group of channels, its biases and then its pairs of weights."""

    kernels = (MicroKernel("depthwise_pair_packing", lambda _: True, "depthwise_pairs.packing"),)

    def __init__(self, layer: ConvolutionBase) -> None:
        x, weights, bias, _ = layer.inputs
        vector = _family().GROUP_CHANNELS
        self._axes, self.groups = layer.weight_axes, ceil_div(layer.channels, vector)
        self.group_bytes = 4 * vector * (_BIAS_QUADS + ceil_div(layer.depth, 2))
        self.shared = {
            "input_offset": offset_of(x),
            "channels": layer.channels,
            "height": layer.vertical.size,
            "width": layer.horizontal.size,
            "group_bytes": self.group_bytes,
        }
        self.inputs, self.outputs = (weights, bias), (TensorInfo((self.groups * self.group_bytes,), "uint8"),)
        self.key = *self.shared.values(), weights, bias

    def accepts(self, index: int, strides: Strides) -> bool:
        return index == 0

    def plan(self, strides: Sequence[Strides]) -> Plan:
        weights = self.inputs[0]
        steps = dict(zip(("channel_step", "row_step", "column_step"), self._axes.strides(strides[0]), strict=False))
        offsets = per_channel(offset_of(weights), self.shared["channels"], np.int32)
        parameters = self.shared | steps | {"lane": lane_of(weights.dtype), "offsets": offsets}
        return self.kernel.plan(parameters, window=(self.groups,), nanoseconds=weights.size)


def plan(layer: ConvolutionBase, packing: PairPacking, batch: int, steps: Struct) -> Plan:
    stage, down, across = layer.stage, layer.vertical, layer.horizontal
    fitting = minimum(maximum(caches().l1 // 2 // packing.group_bytes, 2), _family().MOST_GROUPS)
    slab_groups = even_share(packing.groups, fitting)
    parameters = packing.shared | {
        "x": steps["x"],
        "out": steps["out"],
        "lane": lane_of(stage.result.dtype),
        "output_offset": stage.offset,
        "low": stage.low + stage.offset,
        "high": stage.high + stage.offset,
        "is_bounded": stage.is_bounded,
        "multipliers": stage.multiplier_tables(layer.channels)["multipliers"],
        "vertical": PhasedAxis.of(down, False)._asdict(),
        "horizontal": PhasedAxis.of(across, False)._replace(length=_CHUNK_PIXELS)._asdict(),
        "slab_groups": slab_groups,
    }
    return layer.kernel.plan(
        parameters,
        window=(batch, ceil_div(packing.groups, slab_groups), down.outputs, ceil_div(across.outputs, _CHUNK_PIXELS)),
        nanoseconds=batch * layer.image_outputs * (layer.depth + 4) / 40,
        scratch_bytes=_family().SCRATCH_BYTES,
    )
