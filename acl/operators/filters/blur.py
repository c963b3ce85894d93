"""Box and Gaussian blurs."""

from __future__ import annotations

import math

import numpy as np

from acl._kernels.filters import filter_tables
from acl.core import arguments
from acl.core.errors import Error
from acl.core.records import NamedTuple, cached_property
from acl.core.sizes import late, maximum, minimum, settle
from acl.core.tensor import TensorInfo
from acl.operators.filters.frame import odd_size
from acl.operators.filters.square import Square, square_kernel
from acl.operators.filters.sweep import (
    LARGEST_SIZE,
    Ending,
    Filter,
    Method,
    Pass,
    Sweep,
    binomial,
    division,
    down,
    in_spans,
    packed_weights,
    sweep_kernel,
)
from acl.operators.images.values import per_channel

_MOST_FRACTION_TAPS = 63  # Each pair of taps loses up to 1/256 of a level, in each pass.
_LARGEST_UINT16_AREA = 2**15 - 1  # Such a window sums to less than 2^31.


class BoxBlur(Filter):
    def __init__(
        self,
        x: TensorInfo,
        *,
        size: object,
        border: object = "replicate",
        border_value: object = 0,
        layout: object = "NHWC",
    ) -> None:
        self._read_image(x, layout, takes_floats=True, takes_codes=True)
        self._read_window(arguments.integers("size", size, 2, 1, LARGEST_SIZE), border, border_value)
        self._area = self.size[0] * self.size[1]
        if self.lane == "u16" and self._area > _LARGEST_UINT16_AREA:
            raise arguments.refusal("size", size, f"a window of at most {_LARGEST_UINT16_AREA} pixels for uint16")

    def _square(self) -> Square:
        ones = packed_weights([1, 1, 1], "f32")
        return Square("blur", ones, ones, is_mean=True)

    def _float_sums(self) -> Sweep:
        """A running sum would drift, and one infinity would spoil every later window."""
        mean = Pass("mean_f32_f32", output=0, ending=Ending(divisor=self._area))
        return down("sum_f32_f32", self.size[0], 4, in_spans("sum_f32_f32", mean, self.size[1], may_overlap=False))

    def _running_sums(self) -> Sweep:
        highest = (255 if self.has_bytes else 65535) * self._area
        narrow = division(self._area, highest, 16) if self.has_bytes else None
        bits, ending = (16, narrow) if narrow else (32, division(self._area, highest, 32))
        assert ending, "a total below 2^31 always has a multiplier of 32 bits"
        mean = Pass(f"mean_u{bits}_{self.lane}", output=0, ending=ending)
        sums = in_spans(f"sum_u{bits}_u{bits}", mean, self.size[1], may_overlap=False)
        return Sweep([Pass(f"slide_{self.lane}_u{bits}", 2), *sums], bits // 8, Method.RUNNING, cost=bits / 8)

    kernels = (
        sweep_kernel("box_copy", lambda blur: blur.size == (1, 1), Filter.copying_sweep),
        square_kernel("fp32_box_square", lambda blur: blur.is_float, _square),
        sweep_kernel("fp32_box", lambda blur: blur.is_float, _float_sums),
        sweep_kernel("u8_box", lambda blur: blur.has_bytes, _running_sums),
        sweep_kernel("u16_box", lambda blur: True, _running_sums),
    )


class _Half(NamedTuple):
    """Packed weights, from the centre outwards."""

    weights: np.ndarray
    length: int


class GaussianBlur(Filter):
    def __init__(
        self,
        x: TensorInfo,
        *,
        size: object = None,
        sigma: object = None,
        border: object = "replicate",
        border_value: object = 0,
        layout: object = "NHWC",
    ) -> None:
        self._read_image(x, layout, takes_floats=True, takes_codes=True)
        self.sigmas = None if sigma is None else _sigmas(sigma)
        if size is None:
            if not self.sigmas:
                raise Error("size must be given if sigma is not, got None for both")
            sigmas_across = 6 if self.has_bytes else 8
            sides = [math.floor(minimum(each * sigmas_across + 1.5, 2.0**31)) // 2 * 2 + 1 for each in self.sigmas]
            if maximum(*sides) > LARGEST_SIZE:
                raise arguments.refusal("sigma", sigma, f"small enough for a window of size {LARGEST_SIZE}")
            size = sides
        self._read_window(odd_size(size, LARGEST_SIZE), border, border_value)

    def _halves(self, as_fractions: bool) -> list[_Half]:
        """Down and across. Weights that are zero as float32, or as fractions, are left out."""
        if self.sigmas:
            shapes = [late(filter_tables.bell, *each) for each in zip(self.size, self.sigmas, strict=True)]
        else:
            shapes = [late(_binomial_half, side) for side in self.size]
        return [_Half(*late(filter_tables.smoothing_weights, each, as_fractions)) for each in shapes]

    @cached_property
    def _float_halves(self) -> list[_Half]:
        return self._halves(as_fractions=False)

    def _fills_square(self) -> bool:
        """A weight of zero would spread a NaN."""
        return self.is_float and all(each.length > self.radii[0] for each in self._float_halves)

    def _square(self) -> Square:
        return Square("blur", self._float_halves[0].weights, self._float_halves[1].weights)

    def _binomial_square(self) -> Square:
        return Square("binomial", band=4, carried=2 * (self.size[0] - 1))

    def _is_exact(self) -> bool:
        """Whether binomial weights and a level fill no more than 32 bits."""
        return not self.is_float and not self.sigmas and sum(self.size) - 2 + 8 * self.x.dtype.itemsize <= 32

    def _exact(self) -> Sweep:
        height, width = settle(self.size)
        bits = height + width - 2
        line = "u16" if self.has_bytes and height - 1 <= 8 else "u32"
        widens = line == "u16" and bits > 8
        first = Pass(f"even_{self.lane}_{line}", height, weights=packed_weights(binomial(height)[height // 2 :], line))
        second = Pass(
            "wide_even_u16_u8" if widens else f"even_{line}_{self.lane}",
            weights=packed_weights(binomial(width)[width // 2 :], "u32" if widens else line),
            output=0,
            ending=Ending(bias=2**bits // 2, shift=bits),
        )
        return Sweep([first, second.across(width)], 2 if line == "u16" else 4, cost=1 + bits / 6)

    def _fits_fractions(self) -> bool:
        return self.has_bytes and maximum(*self.size) <= _MOST_FRACTION_TAPS

    def _in_fractions(self) -> Sweep:
        """Totals count 256ths of a level, and are truncated once per pair of taps."""
        halves = self._halves(as_fractions=True)
        ending = Ending(bias=128 + (halves[0].length + halves[1].length) // 2, shift=8)
        return _separable("fractions_u8_u16", Pass("fractions_u16_u8", ending=ending), halves, 2)

    def _in_floats(self) -> Sweep:
        return _separable(f"even_{self.lane}_f32", Pass(f"even_f32_{self.lane}"), self._float_halves, 4)

    kernels = (
        sweep_kernel("gaussian_copy", lambda blur: blur.size == (1, 1), Filter.copying_sweep),
        square_kernel("fp32_gaussian_square", _fills_square, _square),
        sweep_kernel("fp32_gaussian", lambda blur: blur.is_float, _in_floats),
        square_kernel("u8_gaussian_square", lambda blur: blur.has_bytes and not blur.sigmas, _binomial_square),
        sweep_kernel("u8_gaussian_exact", lambda blur: blur.has_bytes and blur._is_exact(), _exact),
        sweep_kernel("u8_gaussian_fixedpoint", _fits_fractions, _in_fractions),
        sweep_kernel("u8_gaussian_float", lambda blur: blur.has_bytes, _in_floats),
        sweep_kernel("u16_gaussian_exact", _is_exact, _exact),
        sweep_kernel("u16_gaussian_float", lambda blur: True, _in_floats),
    )


def _separable(first: str, second: Pass, halves: list[_Half], item_bytes: int) -> Sweep:
    vertical, horizontal = halves
    height, width = 2 * vertical.length - 1, 2 * horizontal.length - 1
    passes = [
        Pass(first, height, weights=vertical.weights),
        second._replace(weights=horizontal.weights, output=0).across(width),
    ]
    return Sweep(passes, item_bytes, cost=(height + width) / 6)


def _binomial_half(size: int) -> np.ndarray:
    return np.array([weight / 2 ** (size - 1) for weight in binomial(size)[size // 2 :]])


def _sigmas(sigma: object) -> list[float]:
    expected = "a positive number or two of them"
    sigmas = [arguments.real("sigma", each) for each in per_channel("sigma", sigma, 2, expected)]
    if not all(each > 0 for each in sigmas):
        raise arguments.refusal("sigma", sigma, expected)
    return sigmas
