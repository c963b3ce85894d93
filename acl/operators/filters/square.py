"""Plans the filters of size 3 and 5 that take one pass, `filters/small_squares.pyx`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from acl.core.border import BorderMode
from acl.core.records import NamedTuple
from acl.core.sizes import ceil_div
from acl.core.tensor import Strides
from acl.operators.filters.frame import whole_lines
from acl.operators.filters.sweep import Filter
from acl.runtime import cpu
from acl.runtime.kernels import MicroKernel, Plan, routine, table

_BLOCK_BYTES = 16
_SHORTEST_LINE_BYTES = 2 * 64 + _BLOCK_BYTES  # Two of the widest vectors and a block.
_NO_WEIGHTS = np.zeros(3, np.uint32)


class Square(NamedTuple):
    """A function of `small_squares.pyx`, less its type. Weights are packed, and go from the centre outwards."""

    name: str
    down: np.ndarray = _NO_WEIGHTS
    across: np.ndarray = _NO_WEIGHTS
    bar: int = 0
    band: int = 1
    carried: int = 0  # The lines that one band leaves for the next.
    skips_first: bool = False
    is_mean: bool = False


def square_kernel(label: str, is_selected: Callable[[Any], bool], describe: Callable[[Any], Square]) -> MicroKernel:
    """The row of a filter that `describe(filter)` gives. `is_selected` is asked only if the image suits a square."""
    return MicroKernel(
        label,
        lambda op: _suits_square(op) and is_selected(op),
        "small_squares.small_square",
        lambda op, strides: _plan(op, describe(op), strides),
    )


def _suits_square(op: Filter) -> bool:
    """Its rows must be long enough, and what the border repeats must lie within a block of their ends."""
    if op.halves or op.size not in ((3, 3), (5, 5)) or cpu.cpu_info().isa == "scalar":
        return False
    pixel_bytes, reflects = op.channels * op.outputs[0].dtype.itemsize, op.border_mode is BorderMode.REFLECT
    return (op.radii[1] + reflects) * pixel_bytes <= _BLOCK_BYTES and op.width * pixel_bytes >= _SHORTEST_LINE_BYTES


def _plan(op: Filter, square: Square, strides: Sequence[Strides]) -> Plan:
    pixel_bytes = op.channels * op.outputs[0].dtype.itemsize
    inwards = []  # Byte i beyond an end is this many bytes inside it.
    for pixel, byte in (divmod(index, pixel_bytes) for index in range(_BLOCK_BYTES)):
        repeated = pixel + 1 if op.border_mode is BorderMode.REFLECT else 0
        inwards.append((repeated * pixel_bytes + pixel_bytes - 1 - byte) % _BLOCK_BYTES)
    line_bytes = whole_lines(op.width * pixel_bytes)
    parameters = {
        "frame": op.frame(strides),
        "run": routine(f"small_squares.square_{square.name}_{op.lane}"),
        "bar": square.bar,
        "band": square.band,
        "carries": square.carried > 0,
        "line_bytes": line_bytes,
        "skips_first": square.skips_first,
        "is_mean": square.is_mean,
        "outputs": len(op.outputs),
        "down": table(square.down, np.uint32),
        "across": table(square.across, np.uint32),
        "ends": bytes([*reversed(inwards), *(_BLOCK_BYTES - 1 - each for each in inwards)]),
    }
    return op.kernel.plan(
        parameters,
        window=(op.batch, op.planes, ceil_div(op.height, square.band)),
        nanoseconds=op.batch * op.planes * op.height * (15 + op.width * pixel_bytes / 16),
        scratch_bytes=(2 + square.carried) * line_bytes,
    )
