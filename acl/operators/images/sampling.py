"""Where the pixels of a resized image lie in its source, and which source pixels each one blends."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from acl.core.border import BorderMode
from acl.core.types import Record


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


# ONNX's coordinate transformations. Each maps an output index to a source position, given the extent, the output's
# length (which a given scale may make fractional) and the number of outputs. Dividing last keeps ties exact.
COORDINATES = {
    "half_pixel": lambda i, extent, length, outputs: ((2 * i + 1) * extent - length) / (2 * length),
    "pytorch_half_pixel": lambda i, extent, length, outputs: (
        ((2 * i + 1) * extent - length) / (2 * length) if length > 1 else 0 * i
    ),
    "half_pixel_symmetric": lambda i, extent, length, outputs: (
        ((2 * i + 1 + length - outputs) * extent - length) / (2 * length)
    ),
    "asymmetric": lambda i, extent, length, outputs: i * extent / length,
    "align_corners": lambda i, extent, length, outputs: i * (extent - 1) / (length - 1) if length > 1 else 0 * i,
}

ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda positions: np.ceil(positions - 0.5),
    "round_prefer_ceil": lambda positions: np.floor(positions + 0.5),
}


@dataclass(frozen=True)
class Sampling(Record):
    """A way to resize, in the terms of ONNX's Resize."""

    mode: InterpolationPolicy = InterpolationPolicy.BILINEAR
    coordinates: str = "half_pixel"
    rounding: str = "round_prefer_ceil"  # For NEAREST.
    scales: tuple[float, float] | None = None  # Of the height and the width, unless they are output / input.
    cubic_coefficient: float = -0.75
    antialias: bool = False
    exclude_outside: bool = False  # Taps beyond the edge are dropped, and the others share their weight.
    border: BorderMode = BorderMode.REPLICATE
    border_value: float = 0.0
    # PyTorch antialiases with aligned corners by the ratio of the corners' distances, about half-pixel centres.
    corner_ratio: bool = False


class Taps(NamedTuple):
    """Arrays of (outputs, taps). The weight that a row lacks of 1 belongs to the constant border."""

    indices: np.ndarray
    weights: np.ndarray

    def weighty_first(self) -> Taps:
        """The taps of no weight come last, where kernels skip them, so that they can't spread a NaN."""
        order = np.argsort(self.weights == 0, axis=1, kind="stable")
        return Taps(np.take_along_axis(self.indices, order, 1), np.take_along_axis(self.weights, order, 1))

    def consecutive(self) -> tuple[np.ndarray, np.ndarray]:
        """Each output's first index, and the weights of the pixels from there on."""
        heaviest = np.take_along_axis(self.indices, self.weights.argmax(axis=1)[:, None], 1)
        indices = np.where(self.weights == 0, heaviest, self.indices)
        firsts = indices.min(axis=1)
        places = indices - firsts[:, None]
        count = int(places.max()) + 1
        places += np.arange(len(firsts))[:, None] * count
        return firsts, np.bincount(places.ravel(), self.weights.ravel(), len(firsts) * count).reshape(-1, count)


def q15(fractions: np.ndarray) -> np.ndarray:
    """Weights from 0 to 1, for `mul_q15`."""
    return np.minimum(np.rint(fractions * 2**15), 2**15 - 1).astype(np.int16)


class Axis(NamedTuple):
    """One axis of a resize. Only `taps` and `nearest` take time and memory."""

    sampling: Sampling
    extent: int
    outputs: int
    scale: float | None = None

    @property
    def tap_count(self) -> int:
        if self.sampling.mode is InterpolationPolicy.NEAREST:
            return 1
        if self.sampling.mode is InterpolationPolicy.AREA:
            return -(-(self.extent + self.outputs - math.gcd(self.extent, self.outputs)) // self.outputs)
        return math.ceil(2 * self._radius)

    def nearest(self) -> np.ndarray:
        """The source index of each output."""
        return ROUNDINGS[self.sampling.rounding](self._positions()).clip(0, self.extent - 1).astype(np.intp)

    def taps(self) -> Taps:
        if self.sampling.mode is InterpolationPolicy.NEAREST:
            return Taps(self.nearest()[:, None], np.ones((self.outputs, 1)))
        if self.sampling.mode is InterpolationPolicy.AREA:
            return self._overlaps()
        positions = self._positions()[:, None]
        indices = np.floor(positions - self._radius).astype(np.intp) + np.arange(1, self.tap_count + 1)
        weights = self._filter(np.abs(indices - positions) / self._stretch)
        inside = (indices >= 0) & (indices < self.extent)
        if self.sampling.exclude_outside:
            weights = weights * inside
            weights[:, 0] += ~weights.any(axis=1)  # A sample with no tap inside takes the edge.
        weights /= weights.sum(axis=1, keepdims=True)
        if self.sampling.border is BorderMode.CONSTANT:
            weights *= inside
        elif self.sampling.border is BorderMode.REFLECT and self.extent > 1:
            indices = self.extent - 1 - np.abs(indices % (2 * self.extent - 2) - (self.extent - 1))
        return Taps(indices.clip(0, self.extent - 1), weights)

    @property
    def _lengths(self) -> tuple[float, float]:
        """The source's and the output's."""
        if self.sampling.corner_ratio:
            return (self.extent - 1, self.outputs - 1) if self.outputs > 1 else (0, 1)
        return self.extent, self.extent * self.scale if self.scale else self.outputs

    @property
    def _stretch(self) -> float:
        return max(self._lengths[0] / self._lengths[1], 1) if self.sampling.antialias else 1

    @property
    def _radius(self) -> float:
        return self._stretch * (2 if self.sampling.mode is InterpolationPolicy.BICUBIC else 1)

    def _positions(self) -> np.ndarray:
        indices = np.arange(self.outputs, dtype=np.float64)
        return COORDINATES[self.sampling.coordinates](indices, *self._lengths, self.outputs)

    def _filter(self, distance: np.ndarray) -> np.ndarray:
        if self.sampling.mode is InterpolationPolicy.BILINEAR:
            return np.maximum(1 - distance, 0)
        # Keys' cubic, factored so that it is exactly 0 at whole distances.
        a, far = self.sampling.cubic_coefficient, np.minimum(distance, 2)
        return (distance - 1) * np.where(distance < 1, ((a + 2) * distance - 1) * distance - 1, a * (far - 2) ** 2)

    def _overlaps(self) -> Taps:
        """In units where an output is `extent` long and a source pixel `outputs`."""
        starts = np.arange(self.outputs)[:, None] * self.extent
        indices = starts // self.outputs + np.arange(self.tap_count)
        lengths = np.minimum((indices + 1) * self.outputs, starts + self.extent)
        lengths -= np.maximum(indices * self.outputs, starts)
        return Taps(np.minimum(indices, self.extent - 1), np.maximum(lengths, 0) / self.extent)
