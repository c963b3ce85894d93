"""The depthwise operator: its kernel table and its plan."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.convolution_base import OUT, RESIDUAL, ConvolutionBase, X
from acl.operators.depthwise import words
from acl.operators.depthwise.geometry import Geometry, strip_heights, vector_lanes
from acl.operators.depthwise.packing import DepthwisePacking
from acl.operators.sliding import ImageAxes
from acl.runtime.kernels import MicroKernel, Plan, lane_of

_MULTIPLIES_PER_NANOSECOND = 25


def _kernel(label: str, dtype: str) -> MicroKernel:
    return MicroKernel(f"{label}_depthwise", lambda op: op.inputs[X].dtype == dtype, "depthwise.convolution")


class DepthwiseConvolution(ConvolutionBase):
    """A convolution with a group for each channel. Filter `c * multiplier + j` reads channel `c`."""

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
        self.multiplier = self.filters // self.info.groups
        self._is_planar = self.info.layout is DataLayout.NCHW
        self._pixel_channels = 1 if self._is_planar else self.filters
        self.is_in_words = words.applies(self)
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

    def _steps(self, strides: Strides) -> dict[str, int]:
        image, row, pixel, plane = self.axes.strides(strides) if strides else (0, 0, 0, 0)
        row, pixel = (pixel, row) if self._is_turned else (row, pixel)
        return {"image": image, "plane": plane, "row": row, "pixel": pixel}

    def accepts(self, index: int, strides: Strides) -> bool:
        if index not in (X, RESIDUAL, OUT):
            return False
        info = self.inputs[X] if index == X else self.outputs[0]
        given, dense = self._steps(strides), self._steps(info.strides)
        needed = ["plane"] * (not self._is_planar) + ["pixel"] * self._is_flat
        return all(given[name] == dense[name] for name in needed)

    def plan(self, strides: Sequence[Strides]) -> Plan:
        steps = {name: self._steps(strides[index]) for name, index in (("x", X), ("residual", RESIDUAL), ("out", OUT))}
        if isinstance(self.packing, words.WordPacking):
            return words.plan(self, self.packing, steps)
        x, (result,), stage = self.inputs[X], self.outputs, self.stage
        slides = (self.horizontal, self.vertical) if self._is_turned else (self.vertical, self.horizontal)
        is_float32 = x.dtype == np.float32
        geometry = Geometry(
            *slides,
            self._pixel_channels,
            is_float32=is_float32 and self.multiplier == 1,
            is_simple=is_float32 and stage.is_simple and not stage.residual,
        )
        planes = self.filters if self._is_planar else 1
        jobs = [self.batch, planes, *geometry.vertical.jobs, *geometry.horizontal.jobs, geometry.groups]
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
        nanoseconds = result.size * self.packing.rows / _MULTIPLIES_PER_NANOSECOND
        window = (math.prod(jobs),)
        return self.kernel.plan(parameters, window=window, nanoseconds=nanoseconds, scratch_bytes=scratch_bytes)
