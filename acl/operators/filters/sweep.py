"""Plans the driver of the image filters, `_kernels/filters/sweep.pyx`.

For each row of the result, vertical passes make lines in scratch, and horizontal passes combine shifted copies of them.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from acl._kernels.filters import filter_tables
from acl.core.records import NamedTuple
from acl.core.sizes import ceil_div, late, maximum, minimum
from acl.core.tensor import Strides
from acl.operators.filters.frame import ImageOperator, whole_lines
from acl.operators.repack import NO_REPACK, repack
from acl.runtime.kernels import MicroKernel, Plan, routine, structs, table

LARGEST_SIZE = 2047  # Such a square of bytes sums to less than 2^31.
_STEP_ELEMENTS = 64  # A pass makes at least this many on the widest tier.
_COPY_BYTES = 4 * _STEP_ELEMENTS


class Method(enum.IntEnum):
    """How the vertical passes make the lines."""

    DIRECT = 0  # From all the window's rows.
    RUNNING = 1  # By adding the row that enters the window, and subtracting the one that leaves.
    BANDED = 2  # By combining the rows that several windows share once.
    RING = 3  # A line per row of the window.
    ELEMENT = 4  # A line per distinct column of a structuring element.


class Ending(NamedTuple):
    """How a pass scales its totals: integers as `(total + bias) * multiplier >> shift`, and floats by the divisor."""

    bias: int = 0
    multiplier: int = 0
    shift: int = 0
    divisor: float = 0


class Pass(NamedTuple):
    """A function of `linear_passes.pyx` or `median_passes.pyx`. The taps of a vertical pass are the window's rows."""

    name: str
    taps: int = 0
    places: np.ndarray | None = None  # Of a horizontal pass's taps, as `filter_tables` lists them.
    weights: np.ndarray | None = None  # Four bytes each.
    output: int | None = None  # Which of the operator's outputs it writes. If None, it writes `line`.
    line: int = 0
    reach: tuple[int, int] = (0, 0)  # How many pixels before and after the row it makes too.
    ending: Ending = Ending()
    module: str = "linear_passes"

    def across(self, width: int, line: int = 0, lines: int = 1) -> Pass:
        """As a horizontal pass, over a window of that width on each of those lines."""
        return self._replace(taps=lines * width, places=late(filter_tables.window_taps, line, lines, width))


class Sweep(NamedTuple):
    passes: Sequence[Pass]
    item_bytes: int  # Of a line's elements.
    method: Method = Method.DIRECT
    lines: int = 1  # How many the vertical passes make.
    band: int = 1
    cost: float = 1.0  # Roughly, in simple vector passes.
    element_lines: np.ndarray | None = None


class Filter(ImageOperator):
    """An operator that the driver runs."""

    takes_uint16 = True
    halves = False  # Only every other row and column is kept.

    @property
    def lane(self) -> str:
        """The image's type, as the names of passes spell it."""
        return "f32" if self.is_float else "u8" if self.has_bytes else "u16"

    def copying_pass(self) -> Pass:
        """The least of one tap."""
        return Pass(f"min_{self.lane}_{self.lane}", 1)

    def copying_sweep(self) -> Sweep:
        return Sweep([self.copying_pass(), self.copying_pass().across(1)._replace(output=0)], self.x.dtype.itemsize)


def sweep_kernel(label: str, is_selected: Callable[[Any], bool], describe: Callable[[Any], Sweep]) -> MicroKernel:
    """The row of a filter whose passes `describe(filter)` gives."""
    return MicroKernel(label, is_selected, "sweep.sweep", lambda op, strides: _plan(op, describe(op), strides))


def _plan(op: Filter, sweep: Sweep, strides: Sequence[Strides]) -> Plan:
    item_bytes = op.x.dtype.itemsize
    pixel_bytes, rows = op.channels * item_bytes, op.axes.extents(op.outputs[0].shape)[1]
    places, scratch_bytes = _scratch(op, sweep)
    parameters = {
        "frame": op.frame(strides),
        "method": sweep.method,
        "vertical_passes": sum(each.places is None for each in sweep.passes),
        "passes": len(sweep.passes),
        "recipes": structs("sweep.pack_pass", [_recipe(op, each) for each in sweep.passes]),
        "element_lines": 0 if sweep.element_lines is None else table(sweep.element_lines, np.int32),
        "window_height": op.size[0],
        "channels": op.channels,
        "band": sweep.band,
        "lines": sweep.lines,
        "line_pixel_bytes": op.channels * sweep.item_bytes,
        "result_bytes": op.width * op.channels * op.outputs[0].dtype.itemsize,
        "widening": sweep.item_bytes // item_bytes,
        "halves": op.halves,
        "halving": repack([0], pixel_bytes, 2 * pixel_bytes) if op.halves else NO_REPACK,
        **places,
    }
    return op.kernel.plan(
        parameters,
        window=(op.batch, op.planes, ceil_div(rows, sweep.band)),
        nanoseconds=op.batch * op.planes * rows * (40 + op.width * pixel_bytes * 0.1 * sweep.cost),
        scratch_bytes=scratch_bytes,
    )


def _recipe(op: Filter, each: Pass) -> dict[str, object]:
    if each.places is None:  # A vertical pass prefetches the output's row, and the last one the image's next.
        ahead_bytes = op.outputs[0].dtype.itemsize
    else:
        ahead_bytes = 0 if each.output is None else op.x.dtype.itemsize
    return {
        "run": routine(f"{each.module}.{each.name}"),
        "taps": each.taps,
        "places": 0 if each.places is None else table(each.places, np.int32),
        "weights": 0 if each.weights is None else table(each.weights, np.uint32),
        "operand": 0 if each.output is None else 1 + each.output,
        "line": each.line,
        "before": each.reach[0],
        "after": each.reach[1],
        "ahead_bytes": ahead_bytes,
        **each.ending._asdict(),
    }


def _scratch(op: Filter, sweep: Sweep) -> tuple[dict[str, int], int]:
    """Where things lie in a thread's scratch, and its size."""
    elements, item_bytes = op.width * op.channels, op.x.dtype.itemsize
    margin = whole_lines(op.radii[1] * op.channels * sweep.item_bytes) + 64
    # An odd number of cache lines, so that lines don't compete for the same sets of the cache.
    line_bytes = whole_lines(2 * margin + (elements + _STEP_ELEMENTS) * sweep.item_bytes) // 128 * 128 + 64
    lines = maximum(sweep.lines, max(each.line + 1 for each in sweep.passes))
    spare = {Method.RUNNING: 1, Method.BANDED: sweep.band + 2}.get(sweep.method, 0)
    copies = 1 << (op.size[0] + 1).bit_length() if elements < _STEP_ELEMENTS else 0
    taps = sum(each.taps for each in sweep.passes)
    sizes = {
        "offsets": 8 * taps,
        "copied": 8 * copies,
        "copies": _COPY_BYTES * copies,
        "result": maximum(elements * item_bytes, _COPY_BYTES) if op.halves else _COPY_BYTES,
        "blank": maximum(elements * item_bytes, _COPY_BYTES),
        "first_line": lines * line_bytes,
        "spare": spare * line_bytes,
    }
    places = {"copy_mask": copies - 1, "line_bytes": line_bytes}
    end = whole_lines(8 * (op.size[0] + taps))  # A table of one pass's taps comes first.
    for name, size in sizes.items():
        places[name], end = end, end + whole_lines(size)
    places["first_line"] += margin
    return places, end + 64  # The driver shifts everything to align it with the image.


def down(name: str, size: int, item_bytes: int, passes: Sequence[Pass]) -> Sweep:
    """A sweep in which the pass of that name combines `size` rows, in any grouping, for those horizontal passes."""
    if size <= filter_tables.MOST_DIRECT_TAPS:
        return Sweep([Pass(name, size), *passes], item_bytes)
    band = minimum(maximum(size // 2, 4), 16)
    return Sweep([Pass(name, size), *passes], item_bytes, Method.BANDED, band=band, cost=2)


def in_spans(name: str, last: Pass, size: int, may_overlap: bool) -> list[Pass]:
    """Horizontal passes that combine `size` pixels: each makes a line of longer spans, from which `last` picks."""
    *spans, (last_taps, last_places, _) = late(filter_tables.span_passes, size, may_overlap)
    passes = [
        Pass(name, taps, places, line=line, reach=(size // 2, size // 2 + 1 - span))
        for line, (taps, places, span) in enumerate(spans, 1)
    ]
    return [*passes, last._replace(taps=last_taps, places=last_places)]


def division(divisor: int, highest: int, bits: int) -> Ending | None:
    """How a pass rounds totals up to `highest` divided by `divisor`, if lanes of that width can do so exactly."""
    is_exact, bias, multiplier, shift = late(filter_tables.division, divisor, highest, bits)
    return Ending(bias, multiplier, shift) if is_exact else None


def packed_weights(weights: Sequence[float], lane: str) -> np.ndarray:
    """Four bytes each, which hold a 16-bit weight twice. There are at least three, as a small square reads."""
    padded = [*weights, 0, 0]
    if lane == "f32":
        return np.array(padded, np.float32).view(np.uint32)
    return np.array([each % 2**16 * 0x10001 if lane == "u16" else each % 2**32 for each in padded], np.uint32)


def binomial(size: int) -> list[int]:
    """That row of Pascal's triangle, which sums to `2 ** (size - 1)`."""
    row = [1]
    for index in range(1, size):
        row.append(row[-1] * (size - index) // index)
    return row
