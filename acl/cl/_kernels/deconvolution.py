"""Transposed convolution. A work-item sums the pixels that reach one result."""

from __future__ import annotations

import contextlib
import math

from acl.cl._kernels.builder import Builder
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.memory import dot, quotient, unravel
from acl.cl._kernels.output_stage import Finisher, centred, sum_type, zero_code
from acl.operators.convolution import Deconvolution


def write_deconvolution(builder: Builder, step: Step, chain: Chain) -> None:
    conv, writer = step.operator, builder.writer
    assert isinstance(conv, Deconvolution)
    x, weights, bias, residual = builder.tensors(step.inputs)
    finisher, shape = Finisher(builder, conv.stage, bias, residual, chain), conv.outputs[0].shape
    index = builder.first_of(math.prod(shape), 1)
    coordinates = unravel(index, shape)
    image, *pixel, channel = (builder.index(0 if axis is None else coordinates[axis]) for axis in conv.axes.positions)
    depth, extents = conv.channels // conv.info.groups, conv.axes.extents(conv.inputs[0].shape)[1:3]
    first_channel = quotient(channel, conv.filters // conv.info.groups) * depth
    data_type = sum_type(conv.inputs[0], conv.inputs[1], math.prod(weights.layout.shape[1:]))
    x_zero, weight_zero = (
        zero_code(builder, "x", conv.inputs[0]),
        zero_code(builder, "weights", conv.inputs[1], channel),
    )
    total, taps, sources = builder.variable("total", data_type, 1, 0), [], []
    with contextlib.ExitStack() as loops:
        for place, extent, slide in zip(pixel, extents, conv.slides, strict=True):
            taps.append(loops.enter_context(writer.op_range(builder.index(0), slide.size)))
            spread = place + slide.before - taps[-1] * slide.dilation
            sources.append(spread / slide.stride)
            reaches = (spread >= 0) & (sources[-1] * slide.stride == spread) & (sources[-1] < extent)
            loops.enter_context(writer.op_if(reaches))
        within = loops.enter_context(writer.op_range(builder.index(0), depth))
        value = x.load(dot([image, *sources, first_channel + within], conv.axes.strides(x.layout.strides)))
        weight = weights.load(dot([channel, *taps, within], conv.weight_axes.strides(weights.layout.strides)))
        total[:] = total + centred(value, x_zero, data_type) * centred(weight, weight_zero, data_type)
    finisher.finish(index, total, channel, 1)
