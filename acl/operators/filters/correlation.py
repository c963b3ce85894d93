"""Filtering by any matrix."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from acl._kernels.filters import filter_tables
from acl.core import arguments
from acl.core.errors import Error
from acl.core.records import cached_property
from acl.core.sizes import choose, equal, late, minimum, round_up
from acl.core.tensor import Strides, TensorInfo
from acl.operators.filters.sweep import Ending, Filter, Method, Pass, Sweep, division, packed_weights, sweep_kernel
from acl.operators.images.values import plain_numbers
from acl.operators.steps import Step
from acl.runtime.caches import CACHE_LINE
from acl.runtime.kernels import MicroKernel, Program, Slot, lane_of, table, workspace

_LARGEST_SIDE = 255
_LARGEST_TOTAL = 1e30  # Of the weights' magnitudes, so that sums of levels stay finite.
_MOST_DIRECT_TAPS = 200  # The FFT costs as much as so many. Exact integers are weighed two at a time.
_LEAST_FFT_PIXELS = 4096
# Bounds the FFT's error, as a share of the largest possible sum. It is 64 of float32's roundings.
_FFT_ERROR = 2.0**-18
_MOST_DOUBT = 2.0**16  # In levels. It keeps the FFT far from overflow.
_MOST_DRIFT = 0.01  # In levels, from putting the weights in fixed point.
_PADDED_TAPS = 32  # The int16s in the widest vector.
_RESULTS = {"u8": ("uint8", "int16", "float32"), "u16": ("uint16", "float32"), "f32": ("float32",)}
_RESULT_LANES = {"uint8": "u8", "int16": "s16", "uint16": "u16", "float32": "f32"}


class Correlation(Filter):
    """`size`, if given, is the side that the matrix must have; it may then be flat."""

    def __init__(
        self,
        x: TensorInfo,
        *,
        matrix: object,
        size: int | None = None,
        scale: object = 1,
        dtype: object = None,
        border: object = "replicate",
        border_value: object = 0,
        layout: object = "NHWC",
    ) -> None:
        self._read_image(x, layout, takes_floats=True)
        self._matrix, rank, height, width, total, self._magnitude = late(
            filter_tables.read_matrix, plain_numbers("matrix", matrix)
        )
        if size and (rank, height, width) not in ((2, size, size), (1, size * size, size * size)):
            raise arguments.refusal("matrix", matrix, f"{size} by {size} numbers")
        if not size and not (rank == 2 and 0 < height <= _LARGEST_SIDE and 0 < width <= _LARGEST_SIDE):
            raise arguments.refusal("matrix", matrix, f"numbers in two sides of at most {_LARGEST_SIDE}")
        if not self._magnitude <= _LARGEST_TOTAL:
            raise arguments.refusal(
                "matrix", matrix, f"finite numbers whose magnitudes sum to at most {_LARGEST_TOTAL}"
            )
        self._read_window((size, size) if size else (height, width), border, border_value)
        self._scale = arguments.real("scale", scale) or choose(equal(total, 0), 1.0, total)
        if self._magnitude / abs(self._scale) > _LARGEST_TOTAL:
            raise Error(f"the magnitudes of matrix / scale must sum to at most {_LARGEST_TOTAL}, got scale {scale}")
        result = x.dtype if dtype is None else arguments.dtype("dtype", dtype)
        if result.name not in _RESULTS[self.lane]:
            raise Error(f"the result for {x.dtype} must be {' or '.join(_RESULTS[self.lane])}, got {result}")
        self.outputs = (TensorInfo(x.shape, result),)

    def _doubt(self) -> float:
        """How many levels the FFT's sums of bytes may be off."""
        return _FFT_ERROR * 255 * self._magnitude / abs(self._scale)

    def _pays_fft(self, taps_at_once: int = 1, share_redone: float = 0) -> bool:
        area = self.size[0] * self.size[1]
        if area <= _MOST_DIRECT_TAPS * taps_at_once or self.height * self.width < _LEAST_FFT_PIXELS:
            return False
        return late(filter_tables.count_set, self._matrix) > _MOST_DIRECT_TAPS * taps_at_once + share_redone * area

    def _suits_fft(self) -> bool:
        return self.outputs[0].dtype.kind == "f" and self._pays_fft()

    def _suits_estimates(self) -> bool:
        if not (self.has_bytes and self._pays_fft() and self._doubt() <= _MOST_DOUBT):
            return False
        # Weights so large that every sum is in doubt saturate most bytes, and those are certain.
        share_redone = minimum(2 * self._doubt(), 0.3 if self.outputs[0].dtype == np.uint8 else 1.0)
        return self._pays_fft(2 if self._is_exact() else 1, share_redone) and self._fixed_point[-1] <= _MOST_DRIFT

    @cached_property
    def _fixed_point(self) -> tuple[np.ndarray, float, np.ndarray, bool, float]:
        width = self.size[1]
        return late(filter_tables.fixed_point_weights, self._matrix, width, round_up(width, _PADDED_TAPS), self._scale)

    def _through_fft(self, strides: Sequence[Strides], matrix: np.ndarray, scale: float) -> Program:
        from acl.operators.signal.correlation import plan_correlation  # Small matrices needn't load the FFT.

        weights, sums = late(filter_tables.as_float32, matrix, scale), TensorInfo(self.x.shape, np.float32)
        return plan_correlation(
            self.x, sums, self.axes, strides, weights, self.size, self.border_mode, self.border_value
        )

    def _plan_fft(self, strides: Sequence[Strides]) -> Program:
        return self._through_fft(strides, self._matrix, self._scale)

    def _plan_estimates(self, strides: Sequence[Strides]) -> Program:
        """See `filters/certain_rounding.pxd`."""
        estimates, (height, width) = TensorInfo(self.x.shape, np.float32), self.size
        wholes, divisor, digits, has_lower, _ = self._fixed_point
        # An odd number of cache lines, so that the rows of a window don't evict each other.
        line_bytes = round_up(self.width + width, 2 * CACHE_LINE) + CACHE_LINE
        parameters = {
            "frame": self.frame([*strides, estimates.strides]),
            "result": lane_of(self.outputs[0].dtype),
            "digits": table(digits, np.int16),
            "has_lower": has_lower,
            "window_height": height,
            "window_width": width,
            "padded_width": round_up(width, _PADDED_TAPS),
            "line_bytes": line_bytes,
            "divisor": divisor,
            "doubt": self._doubt(),
        }
        rounding = self.kernel.plan(
            parameters,
            window=(self.batch, self.planes, self.height),
            nanoseconds=self.x.size,
            scratch_bytes=(height + 1) * self.channels * line_bytes,
        )
        steps: list[Step] = [
            (self._through_fft([strides[0], estimates.strides], wholes, divisor), [Slot(0), workspace()]),
            (rounding, [Slot(0), Slot(1), workspace()]),
        ]
        return Program(steps, estimates.nbytes)

    def _is_exact(self) -> bool:
        has_integers = self.has_bytes and self.outputs[0].dtype.kind != "f"
        return has_integers and late(filter_tables.is_exact, self._matrix, self._scale, self._magnitude)

    def _exact(self) -> Sweep:
        """A line holds each pixel beside the one below it, so that one instruction weighs both."""
        ending = division(math.floor(abs(self._scale)), math.floor(255 * self._magnitude), 32)
        assert ending, "a total below 2^31 always has a multiplier of 32 bits"
        return self._weighing(Pass("pair_u8_u32", 2), "u32", ending)

    def _in_floats(self) -> Sweep:
        widening = Pass(f"even_{self.lane}_f32", 1, weights=packed_weights([1], "f32"))
        return self._weighing(self.copying_pass() if self.is_float else widening, "f32", Ending())

    def _weighing(self, first: Pass, line: str, ending: Ending) -> Sweep:
        taps, places, weights = late(
            filter_tables.weighted_taps, self._matrix, self.size[1], self._scale, line == "u32"
        )
        name = f"weigh_{line}_{_RESULT_LANES[self.outputs[0].dtype.name]}"
        passes = [first, Pass(name, taps, places, weights, output=0, ending=ending)]
        return Sweep(passes, 4, Method.RING, lines=self.size[0], cost=1 + taps / 2 / self.x.dtype.itemsize)

    kernels = (
        MicroKernel("fft_correlation", _suits_fft, "tiled_correlation.correlate", _plan_fft),
        MicroKernel("u8_fft_correlation", _suits_estimates, "image_analysis.round_certainly", _plan_estimates),
        sweep_kernel("fp32_correlation", lambda op: op.is_float, _in_floats),
        sweep_kernel("u8_correlation_exact", _is_exact, _exact),
        sweep_kernel("u8_correlation_float", lambda op: op.has_bytes, _in_floats),
        sweep_kernel("u16_correlation_float", lambda op: True, _in_floats),
    )
