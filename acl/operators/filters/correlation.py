"""Filtering by any matrix."""

from __future__ import annotations

import math

from acl._kernels.filters import filter_tables
from acl.core import arguments
from acl.core.errors import Error
from acl.core.sizes import choose, equal, late
from acl.core.tensor import TensorInfo
from acl.operators.filters.sweep import Ending, Filter, Method, Pass, Sweep, division, packed_weights, sweep_kernel
from acl.operators.images.values import plain_numbers

_LARGEST_SIDE = 255
_LARGEST_TOTAL = 1e30  # Of the weights' magnitudes, so that sums of levels stay finite.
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
        sweep_kernel("fp32_correlation", lambda op: op.is_float, _in_floats),
        sweep_kernel("u8_correlation_exact", _is_exact, _exact),
        sweep_kernel("u8_correlation_float", lambda op: op.has_bytes, _in_floats),
        sweep_kernel("u16_correlation_float", lambda op: True, _in_floats),
    )
