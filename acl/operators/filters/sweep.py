"""Plans the driver of the image filters, `_kernels/filters/filters.pyx`.

For each row of the result, vertical passes make lines in scratch, and horizontal passes combine shifted copies of them.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from acl.core.tensor import Strides
from acl.operators.filters.frame import ImageOperator, whole_lines
from acl.operators.filters.square import Square, plan_square
from acl.operators.repack import NO_REPACK, repack
from acl.runtime import cpu
from acl.runtime.kernels import MicroKernel, Plan, Program

LARGEST_SIZE = 2047  # Such a square of bytes sums to less than 2^31.
MOST_DIRECT_TAPS = 7  # Longer runs of equal taps are cheaper in several passes.
_STEP_ELEMENTS = 64  # A pass makes at least this many on the widest tier.
_COPY_BYTES = 4 * _STEP_ELEMENTS

Tap = tuple[int, int]  # A line, and how many pixels to the right.


class Method(enum.IntEnum):
    """How the vertical passes make the lines."""

    DIRECT = 0  # From all the window's rows.
    RUNNING = 1  # By adding the row that enters the window, and subtracting the one that leaves.
    BANDED = 2  # By combining the rows that several windows share once.
    RING = 3  # A line per row of the window.


@dataclass(frozen=True)
class Pass:
    """One of `linear_passes.pxd` or `median_passes.pxd`. A vertical pass reads `rows`, a horizontal one `taps`."""

    name: str
    rows: int = 0
    taps: Sequence[Tap] = ()
    weights: np.ndarray | None = None
    output: int | None = None  # Which of the operator's outputs it writes. If None, it writes `line`.
    line: int = 0
    reach: tuple[int, int] = (0, 0)  # How many pixels before and after the row it makes too.
    ending: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Sweep:
    passes: Sequence[Pass]
    item_bytes: int  # Of a line's elements.
    method: Method = Method.DIRECT
    lines: int = 1  # How many the vertical passes make.
    band: int = 1
    cost: float = 1.0  # Roughly, in simple vector passes.


def sweep_kernel(label: str, is_selected: Callable[[Any], bool]) -> MicroKernel:
    return MicroKernel(label, is_selected, "filters.sweep")


class Filter(ImageOperator):
    """An operator that the driver runs. A subclass describes its passes in `sweep`."""

    halves = False  # Only every other row and column is kept.

    def sweep(self) -> Sweep:
        raise NotImplementedError

    def square(self) -> Square | None:
        """The same filter in one pass. It is asked only at sizes 3 and 5."""
        return None

    @property
    def _type(self) -> str:
        return "f32" if self.is_float else "u8"

    def _copy(self, **options: Any) -> Pass:
        """The least of one tap."""
        return Pass(f"min_{self._type}_{self._type}", **options)

    def _identity(self) -> Sweep:
        return Sweep([self._copy(rows=1), self._copy(taps=[(0, 0)], output=0)], self.x.dtype.itemsize)

    def plan(self, strides: Sequence[Strides]) -> Plan | Program:
        square = self.square() if self.size in ((3, 3), (5, 5)) and not self.halves else None
        return (square and plan_square(self, square, strides)) or self._plan_sweep(strides)

    def _plan_sweep(self, strides: Sequence[Strides]) -> Plan:
        sweep, item_bytes = self.sweep(), self.x.dtype.itemsize
        scratch = _Scratch(self, sweep)
        chain = [self._pass(index, each, scratch) for index, each in enumerate(sweep.passes)]
        pixel_bytes = self.channels * item_bytes
        parameters = {
            "frame": self.frame(strides),
            "method": sweep.method,
            "vertical_passes": sum(not each.taps for each in sweep.passes),
            "passes": len(chain),
            "chain": (chain * 6)[:6],
            "band": sweep.band,
            "lines": sweep.lines,
            "line_bytes": scratch.line_bytes,
            "line_pixel_bytes": scratch.pixel_bytes,
            "result_bytes": self.width * self.channels * self.outputs[0].dtype.itemsize,
            "widening": sweep.item_bytes // item_bytes,
            "halves": self.halves,
            "halving": repack([0], pixel_bytes, 2 * pixel_bytes) if self.halves else NO_REPACK,
            **scratch.places,
        }
        rows = self.axes.extents(self.outputs[0].shape)[1]
        return self.kernel.plan(
            parameters,
            window=(self.batch, self.planes, -(-rows // sweep.band)),
            nanoseconds=self.batch * self.planes * rows * (40 + self.width * pixel_bytes * 0.1 * sweep.cost),
            scratch_bytes=scratch.size,
        )

    def _pass(self, index: int, each: Pass, scratch: _Scratch) -> dict[str, Any]:
        taps = each.rows or len(each.taps)
        if each.rows:
            ahead_bytes = self.outputs[0].dtype.itemsize
        else:
            ahead_bytes = self.x.dtype.itemsize * (index > 0 and each.output is not None)
        return {
            "run": cpu.load_family("filters").PASSES[each.name],
            "taps": taps,
            "offsets": np.array([scratch.place(*tap) for tap in each.taps], np.intp),
            "weights": np.zeros(max(taps, self.size[0]), np.uint32) if each.weights is None else each.weights,
            "count": (self.width + sum(each.reach)) * self.channels,
            "operand": 0 if each.output is None else 1 + each.output,
            "target": scratch.place(each.line, -each.reach[0]),
            "line_bytes": scratch.line_bytes,
            "ahead_bytes": ahead_bytes,
            **dict.fromkeys(("bias", "multiplier", "shift", "divisor"), 0),
            **each.ending,
        }


class _Scratch:
    """Where things lie in a thread's scratch."""

    def __init__(self, operator: Filter, sweep: Sweep) -> None:
        elements = operator.width * operator.channels
        self.pixel_bytes = operator.channels * sweep.item_bytes
        margin = whole_lines(operator.radii[1] * self.pixel_bytes) + 64
        # An odd number of cache lines, so that lines don't compete for the same sets of the cache.
        self.line_bytes = whole_lines(2 * margin + (elements + _STEP_ELEMENTS) * sweep.item_bytes) | 64
        lines = max(sweep.lines, *(each.line + 1 for each in sweep.passes))
        spare = {Method.RUNNING: 1, Method.BANDED: sweep.band + 2}.get(sweep.method, 0)
        copies = 1 << (operator.size[0] + 1).bit_length() if elements < _STEP_ELEMENTS else 0
        sizes = {
            "table": 8 * max(operator.size[0], *(len(each.taps) for each in sweep.passes)),
            "copied": 8 * copies,
            "copies": _COPY_BYTES * copies,
            "result": max(elements * operator.x.dtype.itemsize * operator.halves, _COPY_BYTES),
            "blank": max(elements * operator.x.dtype.itemsize, _COPY_BYTES),
            "first_line": lines * self.line_bytes,
            "spare": spare * self.line_bytes,
        }
        self.places, self.size = {"copy_mask": copies - 1}, 0
        for name, size in sizes.items():
            self.places[name], self.size = self.size, self.size + whole_lines(size)
        self.places["first_line"] += margin
        self.size += 64  # The driver shifts everything to align it with the image.

    def place(self, line: int, pixel: int) -> int:
        return self.places["first_line"] + line * self.line_bytes + pixel * self.pixel_bytes


def across(size: int, line: int = 0) -> list[Tap]:
    """The taps of a window of that width."""
    return [(line, pixel - size // 2) for pixel in range(size)]


def down(name: str, size: int, item_bytes: int, passes: Sequence[Pass]) -> Sweep:
    """A sweep in which the pass of that name combines `size` rows, in any grouping, for those horizontal passes."""
    if size <= MOST_DIRECT_TAPS:
        return Sweep([Pass(name, size), *passes], item_bytes)
    return Sweep([Pass(name, size), *passes], item_bytes, Method.BANDED, band=min(max(size // 2, 4), 16), cost=2)


def in_spans(name: str, last: Pass, size: int, may_overlap: bool) -> list[Pass]:
    """Horizontal passes that combine `size` pixels: each makes a line of longer spans, from which `last` picks."""
    passes: list[Pass] = []
    spans, radius = [1], size // 2
    while size > MOST_DIRECT_TAPS * spans[-1]:
        span, line = spans[-1], len(passes)
        count = 3 if size <= 15 * span else 5
        spans.append(span * count)
        taps = [(line, tap * span - radius) for tap in range(count)]
        passes.append(Pass(name, taps=taps, line=line + 1, reach=(radius, radius + 1 - spans[-1])))
    taps, covered = [], 0
    while covered < size:
        line = len(passes) if may_overlap else max(i for i, span in enumerate(spans) if span <= size - covered)
        taps.append((line, min(covered, size - spans[line]) - radius))
        covered += spans[line]
    if may_overlap and len(taps) in (4, 6):  # Odd numbers have unrolled loops.
        taps.append(taps[-1])
    return [*passes, replace(last, taps=taps)]


def division(divisor: int, highest: int, bits: int) -> dict[str, int] | None:
    """How a pass rounds totals up to `highest` divided by `divisor`, if lanes of that width can do so exactly."""
    highest += divisor // 2
    implied = 16 if bits == 16 else 0  # The narrow multiplication keeps its high half.
    for shift in range(implied, 2 * bits):
        multiplier = -(-(1 << shift) // divisor)
        if max(multiplier, highest) < 1 << bits and (multiplier * divisor - (1 << shift)) * highest < 1 << shift:
            return {"bias": divisor // 2, "multiplier": multiplier, "shift": shift - implied}
    return None


def packed_weights(weights: Any, lane: str) -> np.ndarray:
    """Four bytes each, which hold a 16-bit weight twice."""
    if lane == "f32":
        return np.array(weights, np.float32)
    wide = np.array(weights, np.int64)
    return wide.astype(np.uint16).repeat(2) if lane == "u16" else wide.astype(np.uint32)


def binomial(size: int) -> list[int]:
    """That row of Pascal's triangle, which sums to `2 ** (size - 1)`."""
    row = [1]
    for index in range(1, size):
        row.append(row[-1] * (size - index) // index)
    return row
