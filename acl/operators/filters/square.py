"""Plans the filters of size 3 and 5 that take one pass, `filters/square_rows.pxd`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acl.core.border import BorderMode
from acl.core.tensor import Strides
from acl.operators.filters.frame import ImageOperator, whole_lines
from acl.operators.repack import BLOCK_BYTES
from acl.runtime import cpu
from acl.runtime.kernels import Plan

_SHORTEST_LINE_BYTES = 2 * 64 + BLOCK_BYTES  # Two of the widest vectors and a block.


class Square(NamedTuple):
    """A function of `small_squares()`, less its type. Weights are packed, and go from the centre outwards."""

    name: str
    weights: Sequence[np.ndarray] = ()  # Down and across.
    band: int = 1
    skips_first: bool = False
    is_mean: bool = False


def plan_square(op: ImageOperator, square: Square, strides: Sequence[Strides]) -> Plan | None:
    """None if the tier has no such function, or the image's rows are too short or its pixels too wide."""
    run = cpu.load_family("filters").SQUARES.get(f"{square.name}_{'f32' if op.is_float else 'u8'}")
    pixel_bytes = op.channels * op.outputs[0].dtype.itemsize
    reflects = op.border_mode is BorderMode.REFLECT
    if not run or (op.radii[1] + reflects) * pixel_bytes > BLOCK_BYTES or op.width * pixel_bytes < _SHORTEST_LINE_BYTES:
        return None
    pixel, byte = np.divmod(np.arange(BLOCK_BYTES), pixel_bytes)
    # Byte i beyond an end is this many bytes inside it.
    inwards = ((pixel + 1) * reflects * pixel_bytes + pixel_bytes - 1 - byte) % BLOCK_BYTES
    weights = [np.resize(each.view(np.uint32), 3).tolist() for each in square.weights] or [[0] * 3] * 2
    parameters = {
        "frame": op.frame(strides),
        "run": run,
        "band": square.band,
        "skips_first": square.skips_first,
        "is_mean": square.is_mean,
        "outputs": len(op.outputs),
        "down": weights[0],
        "across": weights[1],
        "ends": bytes([*inwards[::-1], *(BLOCK_BYTES - 1 - inwards)]),
    }
    return op.kernel._replace(entry="filters.small_square").plan(
        parameters,
        window=(op.batch, op.planes, -(-op.height // square.band)),
        nanoseconds=op.batch * op.planes * op.height * (15 + op.width * pixel_bytes / 16),
        scratch_bytes=2 * whole_lines(op.width * pixel_bytes),
    )
