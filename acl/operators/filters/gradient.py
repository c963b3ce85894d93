"""Sobel's and Scharr's gradients."""

from __future__ import annotations

import numpy as np

from acl.core import arguments
from acl.core.sizes import settle
from acl.core.tensor import TensorInfo
from acl.operators.filters.square import Square, square_kernel
from acl.operators.filters.sweep import Filter, Pass, Sweep, binomial, packed_weights, sweep_kernel

_LARGEST_SIZES = {"u8": 13, "u16": 9, "f32": 31}  # The integer gradients of larger ones overflow int32.


class _Gradient(Filter):
    """`wanted` has an "x" if there is an output for dx, and a "y" if there is one for dy."""

    def _read_weights(self, smoothing: list[int], slope: list[int], wanted: str, border: object, value: object) -> None:
        self._read_window((len(slope), len(slope)), border, value)
        self._weights, self._wanted = {"even": smoothing, "odd": slope}, wanted
        highest = 255 * sum(smoothing) * sum(weight for weight in slope if weight > 0)
        dtype = "float32" if self.is_float else "int16" if self.has_bytes and highest < 2**15 else "int32"
        self.outputs = (TensorInfo(self.x.shape, dtype),) * len(wanted)

    def _fills_square(self) -> bool:
        has_function = self.has_bytes or (self.is_float and self.size[0] == 3)
        return has_function and len(self._weights["even"]) == self.size[0]

    def _square(self) -> Square:
        weights = packed_weights(self._weights["even"][self.radii[0] :], "f32" if self.is_float else "u16")
        return Square("gradients", weights, weights, skips_first=self._wanted == "y")

    def _sweep(self) -> Sweep:
        item_bytes = self.outputs[0].dtype.itemsize
        lane = "f32" if self.is_float else f"u{8 * item_bytes}"
        taps = {parity: len(weights) for parity, weights in self._weights.items()}
        halves = {parity: packed_weights(each[len(each) // 2 :], lane) for parity, each in self._weights.items()}
        vertical, horizontal = [], []
        for line, axis in enumerate(self._wanted):
            first, second = ("even", "odd") if axis == "x" else ("odd", "even")
            vertical.append(Pass(f"{first}_{self.lane}_{lane}", taps[first], weights=halves[first], line=line))
            last = Pass(f"{second}_{lane}_{lane}", weights=halves[second], output=line)
            horizontal.append(last.across(taps[second], line))
        return Sweep([*vertical, *horizontal], item_bytes, lines=len(vertical), cost=self.size[0] * len(vertical) / 2)

    kernels = (
        square_kernel("gradient_square", _fills_square, _square),
        sweep_kernel("fp32_gradient", lambda gradient: gradient.is_float, _sweep),
        sweep_kernel("u8_gradient_s16", lambda gradient: gradient.outputs[0].dtype == np.int16, _sweep),
        sweep_kernel("u8_gradient_s32", lambda gradient: gradient.has_bytes, _sweep),
        sweep_kernel("u16_gradient_s32", lambda gradient: True, _sweep),
    )


class SobelGradient(_Gradient):
    def __init__(
        self,
        x: TensorInfo,
        *,
        size: object = 3,
        wanted: str = "xy",
        border: object = "replicate",
        border_value: object = 0,
        layout: object = "NHWC",
    ) -> None:
        self._read_image(x, layout, takes_floats=True)
        side = settle(arguments.integer("size", size, 1, _LARGEST_SIZES[self.lane]))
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
        border: object = "replicate",
        border_value: object = 0,
        layout: object = "NHWC",
    ) -> None:
        self._read_image(x, layout, takes_floats=True)
        self._read_weights([3, 10, 3], [-1, 0, 1], wanted, border, border_value)
