"""Box and Gaussian blurs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.tensor import TensorInfo
from acl.operators.filters.frame import odd_size
from acl.operators.filters.square import Square
from acl.operators.filters.sweep import (
    LARGEST_SIZE,
    Filter,
    Method,
    Pass,
    Sweep,
    across,
    binomial,
    division,
    down,
    in_spans,
    packed_weights,
    sweep_kernel,
)

_MOST_EXACT_BITS = 24  # With a byte's eight they fill a lane.
_MOST_FRACTION_TAPS = 63  # Each pair of taps loses up to 1/256 of a level, in each pass.


class BoxBlur(Filter):
    kernels = (
        sweep_kernel("fp32_box", lambda blur: blur.is_float),
        sweep_kernel("u8_box", lambda blur: True),
    )

    def __init__(
        self, x: TensorInfo, *, size: Any, border: Any = "replicate", border_value: Any = 0, layout: Any = "NHWC"
    ) -> None:
        self._read_image(x, layout, takes_floats=True, takes_codes=True)
        self._read_window(odd_size(size, LARGEST_SIZE), border, border_value)

    def square(self) -> Square:
        return Square("blur", [np.ones(3, np.float32)] * 2, is_mean=True)

    def sweep(self) -> Sweep:
        (height, width), area = self.size, math.prod(self.size)
        if area == 1:
            return self._identity()
        if self.is_float:
            # A running sum would drift, and one infinity would spoil every later window.
            mean = Pass("mean_f32_f32", output=0, ending={"divisor": area})
            return down("sum_f32_f32", height, 4, in_spans("sum_f32_f32", mean, width, may_overlap=False))
        bits = 16 if division(area, 255 * area, 16) else 32
        mean = Pass(f"mean_u{bits}_u8", output=0, ending=division(area, 255 * area, bits) or {})
        sums = in_spans(f"sum_u{bits}_u{bits}", mean, width, may_overlap=False)
        return Sweep([Pass(f"slide_u8_u{bits}", 2), *sums], bits // 8, Method.RUNNING, cost=bits / 8)


class GaussianBlur(Filter):
    kernels = (
        sweep_kernel("fp32_gaussian", lambda blur: blur.is_float),
        sweep_kernel("u8_gaussian_exact", lambda blur: blur.is_exact),
        sweep_kernel("u8_gaussian_fixedpoint", lambda blur: blur.fits_fractions),
        sweep_kernel("u8_gaussian_float", lambda blur: True),
    )

    def __init__(
        self,
        x: TensorInfo,
        *,
        size: Any = None,
        sigma: Any = None,
        border: Any = "replicate",
        border_value: Any = 0,
        layout: Any = "NHWC",
    ) -> None:
        self._read_image(x, layout, takes_floats=True, takes_codes=True)
        self.sigmas = None if sigma is None else _sigmas(sigma)
        if size is None:
            if not self.sigmas:
                raise Error("size must be given if sigma is not, got None for both")
            size = [int(min(each * (8 if self.is_float else 6) + 1.5, 2**31)) | 1 for each in self.sigmas]
            if max(size) > LARGEST_SIZE:
                raise arguments.refusal("sigma", sigma, f"small enough for a window of size {LARGEST_SIZE}")
        self._read_window(odd_size(size, LARGEST_SIZE), border, border_value)
        self.is_exact = self.sigmas is None and sum(self.size) - 2 <= _MOST_EXACT_BITS
        self.fits_fractions = max(self.size) <= _MOST_FRACTION_TAPS

    def square(self) -> Square | None:
        weights = [packed_weights(each, "f32") for each in self._weights()]
        return Square("blur", weights) if min(map(len, weights)) > self.radii[0] else None

    def sweep(self) -> Sweep:
        if self.size == (1, 1):
            return self._identity()
        if self.is_float:
            return self._separable("even_f32_f32", "even_f32_f32", "f32", self._weights())
        if self.is_exact:
            return self._exact()
        if self.fits_fractions:
            # Totals count 256ths of a level, and are truncated once per pair of taps.
            halves = [_fractions(each) for each in self._weights()]
            bias = 128 + sum(map(len, halves)) // 2
            return self._separable("fractions_u8_u16", "fractions_u16_u8", "u16", halves, bias=bias, shift=8)
        return self._separable("even_u8_f32", "even_f32_u8", "f32", self._weights())

    def _exact(self) -> Sweep:
        vertical, horizontal = (binomial(side)[side // 2 :] for side in self.size)
        bits = sum(self.size) - 2
        ending = {"bias": 1 << bits >> 1, "shift": bits}
        lane = "u16" if self.size[0] - 1 <= 8 else "u32"
        wide = lane == "u16" and bits > 8
        first = Pass(f"even_u8_{lane}", self.size[0], weights=packed_weights(vertical, lane))
        weights = packed_weights(horizontal, "u32" if wide else lane)
        name = "wide_even_u16_u8" if wide else f"even_{lane}_u8"
        second = Pass(name, taps=across(self.size[1]), weights=weights, output=0, ending=ending)
        return Sweep([first, second], 2 if lane == "u16" else 4, cost=1 + bits / 6)

    def _separable(self, first: str, second: str, lane: str, halves: list[np.ndarray], **ending: int) -> Sweep:
        (height, width), (vertical, horizontal) = (2 * len(each) - 1 for each in halves), halves
        passes = [
            Pass(first, height, weights=packed_weights(vertical, lane)),
            Pass(second, taps=across(width), weights=packed_weights(horizontal, lane), output=0, ending=ending),
        ]
        return Sweep(passes, 2 if lane == "u16" else 4, cost=(height + width) / 6)

    def _weights(self) -> list[np.ndarray]:
        """Per axis, from the centre outwards. Those that are zero in float32 are left out."""
        halves = []
        for axis, side in enumerate(self.size):
            if self.sigmas:
                distances = (min(tap / self.sigmas[axis], 40) for tap in range(side // 2 + 1))
                half = np.array([math.exp(-distance * distance / 2) for distance in distances])
            else:
                half = np.array([weight / (1 << side - 1) for weight in binomial(side)[side // 2 :]])
            half /= 2 * math.fsum(half) - half[0]
            halves.append(half[half > np.finfo(np.float32).tiny])
        return halves


def _fractions(half: np.ndarray) -> np.ndarray:
    """In Q16: the centre's weight, then that of each pair of taps. Rounding their running sum keeps the total."""
    sums = np.rint((2 * np.cumsum(half) - half[0]) * 65536)
    return np.trim_zeros(np.minimum(np.diff(sums, prepend=0), 65535), "b")


def _sigmas(sigma: Any) -> list[float]:
    given = list(sigma) if arguments.is_sequence(sigma) else [sigma] * 2
    sigmas = [arguments.real("sigma", each) for each in given[:3]]
    if len(sigmas) != 2 or min(sigmas) <= 0:
        raise arguments.refusal("sigma", sigma, "a positive number or two of them")
    return sigmas
