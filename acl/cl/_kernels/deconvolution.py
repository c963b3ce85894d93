"""Transposed convolution of floats. A work-item sums the pixels that reach one result."""

from __future__ import annotations

import contextlib
import math

from acl.ckw import DataType
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.memory import dot, quotient, unravel
from acl.cl._kernels.output_stage import Finisher
from acl.core.errors import Error
from acl.operators.convolution import Deconvolution


def write_deconvolution(builder: Builder, step: Step, chain: Chain) -> None:
    conv, writer = step.operator, builder.writer
    assert isinstance(conv, Deconvolution)
    if conv.inputs[0].dtype.kind != "f":
        raise Error(f"acl.cl's transposed convolution takes only floats, got {conv.inputs[0]}; use the CPU function")
    x, weights, bias, residual = builder.tensors(step.inputs)
    finisher, shape = Finisher(builder, conv.stage, bias, residual, chain), conv.outputs[0].shape
    index = builder.first_of(math.prod(shape), 1)
    coordinates = unravel(index, shape)
    image, *pixel, channel = (builder.index(0 if axis is None else coordinates[axis]) for axis in conv.axes.positions)
    depth, extents = conv.channels // conv.info.groups, conv.axes.extents(conv.inputs[0].shape)[1:3]
    first_channel = quotient(channel, conv.filters // conv.info.groups) * depth
    total, taps, sources = builder.variable("total", DataType.FP32, 1, 0), [], []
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
        total[:] = total + value * weight
    finisher.finish(index, total, channel, 1)
