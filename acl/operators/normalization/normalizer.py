"""Plans `_kernels/normalization/normalization.pyx`, for softmax and the normalisations that measure their own input."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.quantization import QuantizationInfo
from acl.core.sizes import ceil_div, choose, equal, float32, less, maximum, minimum, round_up
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import require_per_tensor, require_tensor, type_label
from acl.operators.reduction.stream import (
    WIDEST_BYTES,
    WIDEST_LANES,
    Route,
    Streamed,
    StreamView,
    power_of_two_within,
    real_stream,
    require_floats,
    transposed_slabs,
)
from acl.runtime.kernels import MicroKernel, Program, Slot

# These are in elements.
_TILE = 8192
_LONGEST_LINE = 65536  # That is kept whole, in the second-level cache.
_LINES_TOGETHER = 1920  # Enough to hide their folds. At whole pages apart, loads would wait for unrelated stores.
_SMALL_SLAB = 256  # Up to this, transposing costs less than folding each vector.
_NARROW_STRIP, _WIDE_STRIP = 128, 1024

_MOST_LINES = 64  # As in `normalization/normalizing_lines.pxd`.
_MOST_ROWS = 256  # Of a sum in float32.
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


class Method(enum.IntEnum):
    SOFTMAX = 0
    LOG_SOFTMAX = 1
    STANDARD = 2
    ROOT_MEAN_SQUARE = 3
    UNIT_LENGTH = 4


def kernel_table(verb: str) -> tuple[MicroKernel, ...]:
    def row(label: str) -> MicroKernel:
        return MicroKernel(f"{label}_{verb}", lambda op: type_label(op.inputs[0]) == label, "normalization.plan")

    return tuple(map(row, ("fp32", "fp16", "qu8", "qs8", "qu16", "qs16")))


def as_epsilon(value: float) -> float:
    if not 0 <= (epsilon := arguments.real("epsilon", value)) <= _LARGEST_FLOAT:
        raise arguments.refusal("epsilon", value, "a float32 number that is not negative")
    return epsilon


def in_float32(value: float) -> float:
    return float32(minimum(maximum(value, -_LARGEST_FLOAT), _LARGEST_FLOAT))


class Normalizer(Streamed):
    """Normalises the lines of its first input, which `lines` describes as (outer, length, inner).

    Any further inputs are a gamma and a beta for the positions of a line, and `inner` is then 1.
    """

    in_place = True
    method: Method
    lines: tuple[int, int, int]
    slope, epsilon, gain, bias = 1.0, 0.0, 1.0, 0.0

    def _take(self, x: TensorInfo, quantization: QuantizationInfo | None) -> TensorInfo:
        """Check the input and set the output, which has the input's quantization unless it is given one."""
        x = require_tensor("x", x)
        require_floats("x", x, or_codes=True)
        require_per_tensor("x", x)
        if quantization is not None and x.quantization is None:
            raise arguments.refusal("quantization", quantization, "None, since x isn't quantized")
        result = TensorInfo(x.shape, x.dtype, x.quantization if quantization is None else quantization)
        require_per_tensor("the result", result)
        self.inputs, self.outputs = (x,), (result,)
        return x

    @property
    def unit(self) -> float:
        """What stands for 1 in an exact sum of exponentials."""
        length = self.lines[1]
        return 2.0**40 if length < 2**22 else 2.0 ** (62 - length.bit_length())

    def _streams(self, source: StreamView, target: StreamView) -> dict[str, Any]:
        return {
            "source": real_stream(source, self.inputs[0].quantization, "f4"),
            "target": real_stream(target, self.outputs[0].quantization, "f4", writes=True),
        }

    def plan(self, strides: Sequence[Strides]) -> Program:
        source, *weights, target = self.views(strides)
        gamma, beta = (*weights, None, None)[:2]
        (outer, length, inner), is_quantized = self.lines, bool(self.outputs[0].quantization)
        if not (gamma or beta) and length == 1:
            outer, inner = 1, outer * inner
        layout = _layout(outer, length, inner, is_ordered=is_quantized and self.method >= Method.STANDARD)
        tile = layout["slabs"] * layout["strip"] * layout["abreast"] * minimum(length, layout["chunk"])
        tile_bytes = (tile // WIDEST_LANES + 5 + minimum(layout["slabs"], _MOST_LINES)) * WIDEST_BYTES
        parameters = {
            **layout,
            **self._streams(source, target),
            "gamma": (gamma or StreamView.dense("f4")).stream("f4"),
            "beta": (beta or StreamView.dense("f4")).stream("f4"),
            **{name: getattr(self, name) for name in ("method", "slope", "unit", "epsilon", "gain", "bias")},
            "binary_slope": in_float32(self.slope / math.log(2)),
            "is_exact": is_quantized,
            "is_weighted": bool(gamma or beta),
            "length": length,
            "inner": inner,
            "tile_bytes": tile_bytes,
        }
        window = outer, ceil_div(inner, layout["strip"])
        plan = self.kernel.plan(
            parameters, window=window, nanoseconds=outer * length * inner / 5, scratch_bytes=12 * tile_bytes
        )
        return Program([(plan, [Slot(0), gamma and Slot(1), beta and Slot(2), Slot(len(self.inputs))])])


def _layout(outer: int, length: int, inner: int, is_ordered: bool) -> dict[str, Any]:
    """How to walk the lines. Sums along a line are the only ones whose order depends on the tier."""
    whole = {"slabs": 1, "strip": inner, "abreast": 1, "chunk": length}
    if inner == 1 and WIDEST_LANES <= length <= _LONGEST_LINE and not is_ordered:
        return whole | {"route": Route.ALONG, "slabs": minimum(maximum(1, _LINES_TOGETHER // length), _MOST_LINES)}
    if inner < WIDEST_LANES and length * inner <= _SMALL_SLAB:
        return whole | {"route": Route.TRANSPOSED, "slabs": transposed_slabs(4 * length * inner)}
    strip = minimum(maximum(_TILE // length // WIDEST_LANES * WIDEST_LANES, _NARROW_STRIP), _WIDE_STRIP)
    half = maximum(2 * WIDEST_LANES, round_up(ceil_div(inner, 2), WIDEST_LANES))
    threads_share_columns = equal(outer, 1) * less(_MOST_ROWS, length)
    strip = minimum(strip, inner, choose(threads_share_columns, half, inner))
    most_abreast = choose(equal(strip, inner), minimum(_NARROW_STRIP // inner, length // 4), 1)
    abreast = power_of_two_within(most_abreast, _NARROW_STRIP)
    chunk = minimum(_TILE // (strip * abreast), _MOST_ROWS)
    return {"route": Route.ACROSS, "slabs": 1, "strip": strip, "abreast": abreast, "chunk": chunk}
