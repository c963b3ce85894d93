"""Where the pixels of a resized image lie in its source. `images/taps.pxd` turns that into taps and weights."""

from __future__ import annotations

import enum
import math
import struct

import numpy as np

from acl._kernels.images import image_tables
from acl.core import arguments
from acl.core.border import BorderMode
from acl.core.errors import Error
from acl.core.records import NamedTuple, cached_property
from acl.core.sizes import ceil_div, choose, equal, late, less, maximum


class InterpolationPolicy(enum.Enum):
    """How a value is read between pixels."""

    NEAREST = enum.auto()
    BILINEAR = enum.auto()
    AREA = enum.auto()
    BICUBIC = enum.auto()
    NEAREST_NEIGHBOR = NEAREST


class SamplingPolicy(enum.Enum):
    """The point of a pixel that scaling maps to the same point of the source."""

    CENTER = enum.auto()
    TOP_LEFT = enum.auto()


# ONNX's coordinate transformations.
COORDINATES = (
    "half_pixel",
    "pytorch_half_pixel",
    "half_pixel_symmetric",
    "asymmetric",
    "align_corners",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
# images/taps.pxd follows the order of these three. Its fourth border drops the taps beyond the edge.
ROUNDINGS = ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
_MODES = tuple(InterpolationPolicy)
_BORDERS = (BorderMode.REPLICATE, BorderMode.REFLECT, BorderMode.CONSTANT)

_LARGEST_DENOMINATOR = 1000


class Sampling(NamedTuple):
    """A way to resize, in the terms of ONNX's Resize. What is given per axis is for the height, then the width."""

    mode: InterpolationPolicy = InterpolationPolicy.BILINEAR
    coordinates: str = "half_pixel"
    rounding: str = "round_prefer_ceil"  # For NEAREST.
    scales: tuple[float, float] | None = None  # Unless they are output / input.
    # For "tf_crop_and_resize": where the first and last outputs lie, if the first and last pixels are at 0 and 1.
    roi: tuple[tuple[float, float], tuple[float, float]] = ((0, 1), (0, 1))
    cubic_coefficient: float = -0.75
    antialias: bool = False
    exclude_outside: bool = False  # Taps beyond the edge are dropped, and the others share their weight.
    border: BorderMode = BorderMode.REPLICATE
    border_value: float = 0.0  # Also what an output of the roi is if it lies outside the image.
    # PyTorch antialiases with aligned corners by the ratio of the corners' distances, about half-pixel centres.
    corner_ratio: bool = False

    @property
    def extrapolates(self) -> bool:
        return self.coordinates == "tf_crop_and_resize"


class SampledAxis:
    """One axis of a resize, from `extent` pixels to `outputs`. It costs nothing until a table is made from `fields`.

    `span` is the start and the length, in pixels, of the part of the source that the outputs cover.
    """

    def __init__(
        self,
        sampling: Sampling,
        extent: int,
        outputs: int,
        scale: float | None = None,
        roi: tuple[float, float] = (0, 1),
        span: tuple[float, float] | None = None,
    ) -> None:
        self.sampling, self.extent, self.outputs = sampling, extent, outputs
        for name, known in (("coordinates", COORDINATES), ("rounding", ROUNDINGS)):
            if getattr(sampling, name) not in known:
                raise arguments.refusal(name, getattr(sampling, name), "one of " + ", ".join(map(repr, known)))
        arguments.real("the cubic coefficient", sampling.cubic_coefficient)
        if not all(abs(arguments.real("roi", end)) <= arguments.LARGEST_OPTION for end in roi):
            raise arguments.refusal("roi", roi, f"no farther from 0 than {arguments.LARGEST_OPTION}")
        self._roi = roi
        # `_source` pixels make `_target` outputs.
        self._origin: float = span[0] if span else 0
        self._source: float = span[1] if span else extent
        self._target: float = outputs
        if sampling.corner_ratio:
            self._source, self._target = choose(less(1, outputs), extent - 1, 0), maximum(outputs - 1, 1)
        elif scale is not None:
            if not 0.5 <= arguments.real("a scale", scale) * extent <= arguments.LARGEST_OPTION:
                raise Error(f"a scale must leave from 1 to {arguments.LARGEST_OPTION} of {extent} pixels, got {scale}")
            self._target, self._source = late(_as_ratio, scale)
        self._stretch = maximum(self._source / self._target, 1.0) if sampling.antialias else 1.0

    @cached_property
    def tap_count(self) -> int:
        mode = self.sampling.mode
        if mode is InterpolationPolicy.NEAREST:
            return 1
        if mode is InterpolationPolicy.AREA:
            return ceil_div(self.extent + self.outputs - late(math.gcd, self.extent, self.outputs), self.outputs)
        return math.ceil(self._stretch * (4 if mode is InterpolationPolicy.BICUBIC else 2))

    @cached_property
    def fields(self) -> tuple[float, ...]:
        """Those of the `SampledAxis` in images/taps.pxd."""
        sampling = self.sampling
        return (
            self.extent,
            self.outputs,
            self.tap_count,
            *self._positions(),
            self._stretch,
            sampling.cubic_coefficient,
            _MODES.index(sampling.mode),
            ROUNDINGS.index(sampling.rounding),
            len(_BORDERS) if sampling.exclude_outside else _BORDERS.index(sampling.border),
            sampling.extrapolates,
        )

    def halves(self) -> int:
        """1 if each output is the mean of two pixels of its own, or else 0. It records no guard."""
        sampling = self.sampling
        is_centred = sampling.mode is InterpolationPolicy.BILINEAR and sampling.coordinates == "half_pixel"
        if sampling.mode is not InterpolationPolicy.AREA and (sampling.antialias or not is_centred):
            return 0
        return equal(self.extent, 2 * self.outputs) * equal(self._source, 2 * self._target)

    def taps(self) -> tuple[np.ndarray, np.ndarray]:
        """Indices and weights, as (outputs, taps). The weight that a row lacks of 1 belongs to the border's value."""
        indices, weights = late(_tap_matrices, self.fields)
        return indices, weights

    def _positions(self) -> tuple[float, float, float]:
        """(start, step, divisor): output i lies at `(start + i * step) / divisor`."""
        source, target, last, coordinates = self._source, self._target, self.extent - 1, self.sampling.coordinates
        has_gaps, gaps = less(1, self.outputs), maximum(self.outputs - 1, 1)
        if coordinates == "asymmetric":
            return 0, source, target
        if coordinates == "align_corners":
            return 0, last, gaps
        if coordinates == "tf_crop_and_resize":
            first, final = self._roi
            return choose(has_gaps, first * gaps, (first + final) / 2) * last, (final - first) * last, gaps
        start = source - target + 2 * target * self._origin
        if coordinates == "pytorch_half_pixel":
            start = choose(has_gaps, start, 0)
        elif coordinates == "half_pixel_symmetric":
            start += self.extent * target - self.outputs * source
        elif coordinates == "tf_half_pixel_for_nn" and source != target:  # An axis that isn't scaled stays as it is.
            start = source
        return start, 2 * source, 2 * target


def _tap_matrices(fields: tuple[float, ...]) -> tuple[np.ndarray, ...]:
    return tuple(each.reshape(int(fields[1]), int(fields[2])) for each in image_tables.taps(fields))


def _as_ratio(scale: float) -> tuple[float, float]:
    """The simplest fraction that is the same float32, such as 1 / 3; or else the scale over 1.

    Files store scales rounded. Taken as they are, positions that are meant to be whole would fall just short.
    """
    stored = struct.pack("f", scale)
    earlier, fraction, rest = (1, 0), (math.floor(scale), 1), scale % 1
    while fraction[1] <= _LARGEST_DENOMINATOR:  # The convergents of its continued fraction.
        if struct.pack("f", fraction[0] / fraction[1]) == stored:
            return float(fraction[0]), float(fraction[1])
        whole, rest = divmod(1 / rest, 1)
        earlier, fraction = fraction, (int(whole) * fraction[0] + earlier[0], int(whole) * fraction[1] + earlier[1])
    return float(scale), 1.0
