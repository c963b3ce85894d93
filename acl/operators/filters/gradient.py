"""Sobel's and Scharr's gradients."""

from __future__ import annotations

from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.tensor import TensorInfo
from acl.operators.filters.square import Square
from acl.operators.filters.sweep import Filter, Pass, Sweep, across, binomial, packed_weights, sweep_kernel

_LARGEST_FOR_BYTES = 13  # The gradients of larger sizes overflow int32.
_LARGEST_FOR_FLOATS = 31


class _Gradient(Filter):
    """`wanted` has an "x" if there is an output for dx, and a "y" if there is one for dy."""

    kernels = (
        sweep_kernel("fp32_gradient", lambda gradient: gradient.is_float),
        sweep_kernel("u8_gradient_s16", lambda gradient: gradient.outputs[0].dtype == np.int16),
        sweep_kernel("u8_gradient_s32", lambda gradient: True),
    )

    def _read_weights(self, smoothing: list[int], slope: list[int], wanted: str, border: Any, value: Any) -> None:
        self._read_window((len(slope), len(slope)), border, value)
        self._weights, self._wanted = {"even": smoothing, "odd": slope}, wanted
        highest = 255 * sum(smoothing) * sum(weight for weight in slope if weight > 0)
        dtype = "float32" if self.is_float else "int16" if highest < 2**15 else "int32"
        self.outputs = (TensorInfo(self.x.shape, dtype),) * len(wanted)

    def square(self) -> Square | None:
        smoothing = self._weights["even"]
        if len(smoothing) != self.size[0] or (self.is_float and self.size[0] > 3):
            return None
        weights = packed_weights(smoothing[self.radii[0] :], "f32" if self.is_float else "u16")
        return Square("gradients", [weights] * 2, skips_first=self._wanted == "y")

    def sweep(self) -> Sweep:
        item_bytes = self.outputs[0].dtype.itemsize
        lane = "f32" if self.is_float else f"u{8 * item_bytes}"
        taps = {parity: len(weights) for parity, weights in self._weights.items()}
        halves = {parity: packed_weights(each[len(each) // 2 :], lane) for parity, each in self._weights.items()}
        vertical, horizontal = [], []
        for line, axis in enumerate(self._wanted):
            first, second = ("even", "odd") if axis == "x" else ("odd", "even")
            vertical.append(Pass(f"{first}_{self._type}_{lane}", taps[first], weights=halves[first], line=line))
            shifts = across(taps[second], line)
            horizontal.append(Pass(f"{second}_{lane}_{lane}", taps=shifts, weights=halves[second], output=line))
        return Sweep([*vertical, *horizontal], item_bytes, lines=len(vertical), cost=self.size[0] * len(vertical) / 2)


class SobelGradient(_Gradient):
    def __init__(
        self,
        x: TensorInfo,
        *,
        size: Any = 3,
        wanted: str = "xy",
        border: Any = "replicate",
        border_value: Any = 0,
        layout: Any = "NHWC",
    ) -> None:
        self._read_image(x, layout, takes_floats=True)
        side = arguments.integer("size", size, 1, _LARGEST_FOR_FLOATS if self.is_float else _LARGEST_FOR_BYTES)
        if side % 2 == 0:
            raise arguments.refusal("size", size, "odd")
        slope = np.convolve(binomial(max(side - 2, 1)), [-1, 0, 1]).tolist()
        self._read_weights(binomial(side), slope, wanted, border, border_value)


class ScharrGradient(_Gradient):
    def __init__(
        self,
        x: TensorInfo,
        *,
        wanted: str = "xy",
        border: Any = "replicate",
        border_value: Any = 0,
        layout: Any = "NHWC",
    ) -> None:
        self._read_image(x, layout, takes_floats=True)
        self._read_weights([3, 10, 3], [-1, 0, 1], wanted, border, border_value)
