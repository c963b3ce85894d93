"""Convolution: a matrix product that gathers its patches as it goes, or a direct sum where groups have few filters.

Large 3x3 ones go to `winograd.py` first, and the product then makes only the pixels near outliers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from acl import ckw
from acl.ckw import Tile
from acl.cl._kernels import winograd
from acl.cl._kernels.builder import Builder, Target
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.gemm import VECTOR, Factor, Reader, add_product, write_gemm
from acl.cl._kernels.memory import Index, dot, merged, offset_of, unravel, widest_dividing
from acl.cl._kernels.output_stage import Finisher, centred, sum_type, zero_code
from acl.cl._kernels.windows import all_of, only_if, overhangs, read_if
from acl.core.sizes import ceil_div, maximum, minimum
from acl.core.strides import dense_strides
from acl.core.types import DataLayout
from acl.operators.convolution.base import WEIGHTS, ConvolutionBase

_FEWEST_FILTERS_FOR_GEMM = 8
_MOST_KEPT_TAPS = 32
_LONGEST_RUN = 8
_BUSY_ITEMS = 1024  # Per compute unit of a GPU.


def write_convolution(builder: Builder, step: Step, chain: Chain) -> None:
    conv, weights = step.operator, step.inputs[WEIGHTS]
    assert isinstance(conv, ConvolutionBase) and weights is not None
    if winograd.pays(builder.target, conv, builder.is_constant(weights)):
        is_left_out = winograd.write_winograd(builder, step, chain)
        _ConvolutionKernel(builder, step, chain).write_as_product(is_left_out)
        return
    kernel = _ConvolutionKernel(builder, step, chain)
    if kernel.filters < _FEWEST_FILTERS_FOR_GEMM:
        kernel.write_directly()
    else:
        kernel.write_as_product()


def _run_length(target: Target, sums: int, height: int) -> int:
    """How many of its sums a work-item makes: as many as leave the device busy, and even shares of the height."""
    longest = minimum(maximum(sums // (target.compute_units * _BUSY_ITEMS), 1), _LONGEST_RUN)
    return ceil_div(height, ceil_div(height, longest))


class _ConvolutionKernel:
    """`filters` and `channels` count those of one group."""

    def __init__(self, builder: Builder, step: Step, chain: Chain) -> None:
        assert isinstance(step.operator, ConvolutionBase)
        self.builder, self.conv = builder, (conv := step.operator)
        x, weights, bias, residual, *dynamic = builder.tensors(step.inputs)
        self.x, self.weights, self.finisher = x, weights, Finisher(builder, conv.stage, bias, residual, chain)
        self.groups, self.slides = conv.info.groups, (conv.vertical, conv.horizontal)
        self.filters, self.channels = conv.filters // self.groups, conv.weight_axes.extents(weights.layout.shape)[-1]
        self.is_planar = conv.info.layout is DataLayout.NCHW
        self.x_strides = conv.axes.strides(x.layout.strides)
        self.result_strides = conv.axes.strides(dense_strides(conv.outputs[0].shape, 1))
        self.depth = math.prod(weights.layout.shape[1:])
        self.sum_type = sum_type(conv.inputs[0], conv.inputs[1], self.depth)
        self.x_zero = zero_code(builder, "x", conv.inputs[0])
        if dynamic:
            self.x_zero = self.finisher.rescale(*dynamic)

    def write_as_product(self, is_wanted: Callable[[Tile], Tile] | None = None) -> None:
        """Pixels by filters; or under NCHW, where the pixels are the result's inner axis, filters by pixels.

        `is_wanted(pixel)` picks some pixels, in whole vectors along a row.
        """
        plane = self.slides[0].outputs * self.slides[1].outputs
        image_stride, _, _, filter_stride = self.result_strides
        patches, filters = self._patches(self.conv.batch * plane), self._filters()
        if is_wanted:  # Small blocks hold fewer unwanted pixels, and compile sooner.
            patches, filters = patches._replace(is_wanted=is_wanted, most_vectors=1), filters._replace(most_vectors=1)

        def finish(group: Index, row: Tile, column: Tile, sums: Tile) -> None:
            if not self.is_planar:
                channel = dot([group], [self.filters], column)
                with only_if(self.builder, is_wanted and is_wanted(row)):
                    self.finisher.finish(row * self.conv.filters + channel, sums, channel, sums.width)
                return
            channel = dot([group], [self.filters], row)
            width = widest_dividing(sums.width, self.slides[1].outputs if is_wanted else plane)
            for lane in range(0, sums.width, width):  # A vector mustn't run from one image into the next.
                image, pixel = unravel(column + lane, (self.conv.batch, plane))
                index = dot((image, channel, pixel), (image_stride, filter_stride, 1))
                with only_if(self.builder, is_wanted and is_wanted(column + lane)):
                    self.finisher.finish(index, sums[0, lane : lane + width], channel, 1)

        left, right = (filters, patches) if self.is_planar else (patches, filters)
        write_gemm(self.builder, self.groups, left, right, self.depth, self.sum_type, finish)

    def write_directly(self) -> None:
        """A work-item makes a column of a few sums, or of vectors of them where each channel has one filter.

        It reads a small filter only once, which matters since its neighbours' weights lie far from its own.
        """
        builder, writer, axes = self.builder, self.builder.writer, self.conv.axes
        is_depthwise = self.filters == self.channels == 1 and not self.is_planar
        width = widest_dividing(VECTOR, self.groups) if is_depthwise else 1
        is_small = 0 < self.depth <= _MOST_KEPT_TAPS and builder.target.is_gpu
        height, columns = (slide.outputs for slide in self.slides)
        run = _run_length(builder.target, math.prod(self.conv.outputs[0].shape) // width, height) if is_small else 1
        shape = axes.shape((self.conv.batch, ceil_div(height, run), columns, self.conv.filters))
        coordinates = unravel(builder.first_of(math.prod(shape), width), shape)
        image, band, column, channel = (0 if axis is None else coordinates[axis] for axis in axes.positions)
        channel, top = builder.index(channel), builder.index(band) * run
        weight = self._weight_reader(channel, width)
        kept = [weight(builder.index(k)) for k in range(self.depth)] if is_small else []
        with writer.op_range(top, ckw.minimum(top + run, height), unroll=1) as row:
            read = self._patch_reader(channel / self.filters, image, (row, column), width)
            sums = builder.variable("sums", self.sum_type, width, 0)
            if is_small:
                for values, weights in [(read(builder.index(k)), each) for k, each in enumerate(kept)]:
                    add_product(sums, values, weights)
            else:
                with writer.op_range(builder.index(0), self.depth) as k:
                    add_product(sums, read(k), weight(k))
            self.finisher.finish(dot((image, row, column, channel), self.result_strides), sums, channel, width)

    def _weight_reader(self, channel: Tile, width: int) -> Reader:
        """Reads a weight of each of `width` filters."""
        zero = zero_code(self.builder, "weights", self.conv.inputs[1], channel, width)
        (filter_stride, *strides), shape = self.weights.layout.strides, self.weights.layout.shape[1:]

        def read(k: Tile) -> Tile:
            offset = dot([channel], [filter_stride], offset_of(k, shape, strides))
            return centred(self.weights.load(offset, width, filter_stride), zero, self.sum_type)

        return read

    def _patches(self, pixels: int) -> Factor:
        width = 1 if self.is_planar else widest_dividing(VECTOR, self.channels)

        def reader(group: Index, line: Tile) -> Reader:
            image, *pixel = unravel(line, (self.conv.batch, *(slide.outputs for slide in self.slides)))
            return self._patch_reader(group, image, pixel, width)

        # Planes are gathered element by element, whose addresses would crowd the sums out of a GPU's registers.
        return Factor(pixels, not self.is_planar, width, reader, most_vectors=1 if self.is_planar else 2)

    def _patch_reader(self, group: Index, image: Index, pixel: Sequence[Index], width: int) -> Reader:
        """Reads `width` channels of an output's patch, whose elements are numbered as a filter's weights are."""
        image_stride, *spatial_strides, channel_stride = strides = self.x_strides
        along = zip(self.slides, pixel, strict=True)
        corner = [self.builder.index(at) * slide.stride - slide.before for slide, at in along]
        base = dot((image, *corner, group), (*strides[:-1], self.channels * channel_stride))
        tap_strides = [slide.dilation * stride for slide, stride in zip(self.slides, spatial_strides, strict=True)]
        multiple = widest_dividing(width, image_stride, *spatial_strides)

        def read(k: Tile) -> Tile:
            coordinates = [0, *unravel(k, self.weights.layout.shape[1:])]
            _, *tap, channel = (coordinates[axis or 0] for axis in self.conv.weight_axes.positions)
            offset, tests = dot((*tap, channel), (*tap_strides, channel_stride), base), []
            for slide, first, step in zip(self.slides, corner, tap, strict=True):
                if overhangs(slide):
                    at = dot([step], [slide.dilation], first)
                    tests += [at >= 0, at < slide.extent]

            def load() -> Tile:
                return centred(self.x.load(offset, width, channel_stride, multiple), self.x_zero, self.sum_type)

            return read_if(self.builder, all_of(tests), load, self.sum_type, width, 0)

        return read

    def _filters(self) -> Factor:
        filter_stride, *strides = self.weights.layout.strides
        extents, steps = merged(self.weights.layout.shape[1:], strides)
        width = widest_dividing(VECTOR, extents[-1])
        multiple = widest_dividing(width, filter_stride, *steps[:-1])

        def reader(group: Index, line: Tile) -> Reader:
            channel = dot([group], [self.filters], line)
            zero, base = zero_code(self.builder, "weights", self.conv.inputs[1], channel), channel * filter_stride
            return lambda k: centred(
                self.weights.load(base + offset_of(k, extents, steps), width, steps[-1], multiple), zero, self.sum_type
            )

        return Factor(self.filters, True, width, reader)
