"""The depthwise operator: its kernel table and its plan."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.convolution.base import OUT, RESIDUAL, WEIGHTS, ConvolutionBase, X
from acl.operators.convolution.depthwise import words
from acl.operators.convolution.depthwise.geometry import Geometry, strip_heights, vector_lanes
from acl.operators.convolution.depthwise.packing import DepthwisePacking
from acl.operators.matrix.output_stage import deepest_in_int32
from acl.operators.movement.strided import copy_plan
from acl.operators.sliding import ImageAxes
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, lane_of, workspace

_MULTIPLIES_PER_NANOSECOND = 25
_MANY_PLANES = 16
_LONG_ROW = 48
_TRANSPOSED_BYTES = 3 << 20  # The most that an image's operands may take in the workspace.
_BATCH_BYTES = 1 << 20  # Smaller images are transposed several at a time.

_Steps = dict[str, int]


def _kernel(label: str, dtype: str) -> MicroKernel:
    return MicroKernel(f"{label}_depthwise", lambda op: op.inputs[X].dtype == dtype, "depthwise.convolution")


class DepthwiseConvolution(ConvolutionBase):
    """A convolution with a group for each channel. Filter `c * multiplier + j` reads channel `c`.

    The rows of small NCHW planes fill vectors poorly, so those images are transposed to channels last and back.
    """

    kernels = (
        MicroKernel("q8_depthwise_integer", lambda op: op.is_in_words, "depthwise_words.convolution"),
        _kernel("fp32", "float32"),
        _kernel("fp16", "float16"),
        _kernel("u8", "uint8"),
        _kernel("s8", "int8"),
    )
    packing: DepthwisePacking | words.WordPacking

    def __init__(
        self,
        x: TensorInfo,
        weights: TensorInfo,
        bias: TensorInfo | None = None,
        residual: TensorInfo | None = None,
        *,
        groups: int = 1,
        layout: DataLayout | str = DataLayout.NHWC,
        **options: Any,
    ) -> None:
        channels = ImageAxes.of("x", x, arguments.member("layout", layout, DataLayout)).extents(x.shape)[-1]
        if arguments.integer("groups", groups, 1) not in (1, channels):
            raise arguments.refusal("groups", groups, f"left out, or the {channels} channels of {x}")
        super().__init__(x, weights, bias, residual, groups=max(channels, 1), layout=layout, **options)
        deepest = deepest_in_int32(x, weights)
        if deepest is not None and self.depth > deepest:
            raise Error(f"a filter must have at most {deepest} taps, got {weights} for an x of {x}; conv2d takes more")
        self.multiplier = self.filters // self.info.groups
        images = {X: x, RESIDUAL: residual, OUT: self.stage.result}
        self._images = {index: info for index, info in images.items() if info}
        self._image_bytes = sum(info.nbytes for info in self._images.values()) // max(self.batch, 1)
        is_nchw = self.info.layout is DataLayout.NCHW
        has_good_rows = x.dtype.kind == "f" and self.horizontal.stride == 1 and self.horizontal.outputs >= _LONG_ROW
        is_small = x.size > 0 and self._image_bytes <= _TRANSPOSED_BYTES
        self._transposes = is_nchw and channels >= _MANY_PLANES and is_small and not has_good_rows
        self._is_planar = is_nchw and not self._transposes
        self._pixel_channels = 1 if self._is_planar else self.filters
        self.is_in_words = not self._is_planar and words.applies(self)
        if self.is_in_words:
            self.packing = words.WordPacking(self)
        else:
            self.packing = DepthwisePacking(weights, bias, self.weight_axes, strip_heights(self.vertical))

    @property
    def _is_flat(self) -> bool:
        return self._pixel_channels < vector_lanes()

    @property
    def _is_turned(self) -> bool:
        """A single row or column is laid as the kernel likes it: tiles are tall, and flat rows are wide."""
        across = self.horizontal if self._is_flat else self.vertical
        return across.extent == across.size == across.outputs == 1 and not across.before and not self.is_in_words

    def _steps(self, strides: Strides) -> _Steps:
        """From (batch, height, width, channel) strides."""
        image, row, pixel, plane = strides
        row, pixel = (pixel, row) if self._is_turned else (row, pixel)
        return {"image": image, "plane": plane, "row": row, "pixel": pixel}

    def accepts(self, index: int, strides: Strides) -> bool:
        if index not in self._images or self._transposes:
            return index in self._images
        given, dense = (self._steps(self.axes.strides(each)) for each in (strides, self._images[index].strides))
        needed = ["plane"] * (not self._is_planar) + ["pixel"] * self._is_flat
        return all(given[name] == dense[name] for name in needed)

    def plan(self, strides: Sequence[Strides]) -> Plan | Program:
        given = {index: self.axes.strides(strides[index]) for index in self._images}
        return self._transposing(given) if self._transposes else self._convolution(self.batch, given)

    def _transposing(self, given: dict[int, Strides]) -> Program:
        together = min(max(_BATCH_BYTES // self._image_bytes, 1), self.batch)
        staged = {
            index: TensorInfo((together, *self.axes.extents(info.shape)[1:]), info.dtype)
            for index, info in self._images.items()
        }
        places, size = {}, 0
        for index, info in staged.items():
            places[index], size = workspace(size), size + info.nbytes + -info.nbytes % 64

        @functools.cache
        def copy(index: int, batch: int) -> Plan:
            info = staged[index]
            ends = (info.strides, given[index]) if index == OUT else (given[index], info.strides)
            return copy_plan((batch, *info.shape[1:]), info.dtype.itemsize, *ends)

        dense = {index: info.strides for index, info in staged.items()}
        convolution = functools.cache(lambda batch: self._convolution(batch, dense))
        steps: list[tuple[Plan, list[Slot | None]]] = []
        for first in range(0, self.batch, together):
            batch = min(together, self.batch - first)
            own = {index: Slot(index, first * strides[0]) for index, strides in given.items()}
            steps += [(copy(index, batch), [own[index], places[index]]) for index in own if index != OUT]
            steps.append((convolution(batch), [places[X], Slot(WEIGHTS), None, places.get(RESIDUAL), places[OUT]]))
            steps.append((copy(OUT, batch), [places[OUT], own[OUT]]))
        return Program(steps, size)

    def _convolution(self, batch: int, strides: dict[int, Strides]) -> Plan:
        named = {"x": X, "residual": RESIDUAL, "out": OUT}
        steps = {name: self._steps(strides.get(index, (0, 0, 0, 0))) for name, index in named.items()}
        if isinstance(self.packing, words.WordPacking):
            return words.plan(self, self.packing, batch, steps)
        x, stage = self.inputs[X], self.stage
        slides = (self.horizontal, self.vertical) if self._is_turned else (self.vertical, self.horizontal)
        is_float32 = x.dtype == np.float32
        geometry = Geometry(
            *slides,
            self._pixel_channels,
            is_float32=is_float32 and self.multiplier == 1,
            is_simple=is_float32 and stage.is_simple and not stage.residual,
        )
        planes = self.filters if self._is_planar else 1
        jobs = [batch, planes, *geometry.vertical.jobs, *geometry.horizontal.jobs, geometry.groups]
        scratch, scratch_bytes = geometry.scratch(self.packing.rows, self.multiplier > 1 and not self._is_planar)
        parameters = steps | geometry.parameters(steps["x"]["pixel"])
        parameters |= {
            "stage": stage.parameters(self.filters),
            "lane": lane_of(x.dtype),
            "input_offset": x.quantization.offset if x.quantization else 0,
            "jobs": jobs,
            "multiplier": self.multiplier,
            "packed_row": self.packing.row_bytes,
            "packed_rows": self.packing.rows,
            "is_planar": self._is_planar,
            "scratch": scratch,
        }
        nanoseconds = stage.result.size // self.batch * batch * self.packing.rows / _MULTIPLIES_PER_NANOSECOND
        window = (math.prod(jobs),)
        return self.kernel.plan(parameters, window=window, nanoseconds=nanoseconds, scratch_bytes=scratch_bytes)
