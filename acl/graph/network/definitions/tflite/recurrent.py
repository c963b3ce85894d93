"""The LSTM. Its last two results are the states, which the front end keeps as variables.

A quantized one computes in float32, and rounds its states to their codes only when a run ends.
"""

from __future__ import annotations

import math
from typing import Any

from acl.graph.ir import loops, primitives
from acl.graph.ir.symbols import Symbol, constant, unary
from acl.graph.network.definitions.registry import filled
from acl.graph.network.definitions.tflite.operands import Operands, on_operands, real, written

# By TFLite's number for each.
_ACTIVATIONS = [
    ("identity", 1.0, 0.0),
    ("relu", 1.0, 0.0),
    ("lu_bounded_relu", 1.0, -1.0),
    ("bounded_relu", 6.0, 0.0),
    ("tanh", 1.0, 1.0),
]


def _clipped(x: Symbol, limit: float) -> Symbol:
    return unary("clamp", x, a=-limit, b=limit) if limit > 0 else x


def _joined(parts: list[Any]) -> Symbol:
    return primitives.concat([part for part in parts if part is not None], 0)


@on_operands("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", kernel_type=(0,), is_diagonal=(False,))
def lstm(
    operands: Operands,
    *inputs: Symbol | None,
    activation: int,
    cell_clip: float,
    projection_clip: float,
    time_major: bool = True,
    **_: int,
) -> tuple[Symbol, ...]:
    """Weights come for each gate: input, forget, cell and output. With no input gate, that is 1 - the forget gate."""
    given: list[Any] = list(filled(list(map(real, inputs, operands.reads)), 24))
    given = [None if each is None or each.is_empty else each for each in given]
    x, weights, recurrent, biases, norms = given[0], given[1:5], given[5:9], given[12:16], given[20:24]
    peepholes, (projection, projection_bias, *states) = [*given[9:11], None, given[11]], given[16:20]
    steps = x.reshape((1, *x.shape)) if x.ndim == 2 else x if time_major else x.swapaxes(0, 1)
    projected, feedback = primitives.matmul(steps, _joined(weights).swapaxes(0, 1)), _joined(recurrent).swapaxes(0, 1)
    has_peepholes, has_norms = any(peepholes), any(norms)
    vectors = [*biases, *(peepholes if has_peepholes or has_norms else ()), *(norms if has_norms else ())]
    table = _joined([each or constant(0, x.dtype).broadcast_to(weights[1].shape[:1]) for each in vectors])
    options = {"activation": _ACTIVATIONS[activation], "limit": cell_clip if cell_clip > 0 else math.inf}
    options |= {"is_coupled": weights[0] is None, "has_peepholes": has_peepholes, "has_norms": has_norms}

    def step(items: list[Symbol], olds: list[Symbol]) -> list[Symbol]:
        hidden, cell = olds
        sources, results = [items[0], primitives.matmul(hidden, feedback), table, cell], [(cell.shape, cell.dtype)] * 2
        hidden, cell = primitives.call("recurrent.cell.Cell", sources, results, **options)
        if projection:
            hidden = primitives.matmul(hidden, projection.swapaxes(0, 1))
            hidden = _clipped(hidden + projection_bias if projection_bias else hidden, projection_clip)
        return [hidden, cell, hidden]

    *lasts, y = loops.repeat(step, steps.shape[0], [projected], [each.reshape((steps.shape[1], -1)) for each in states])
    y = y.reshape(y.shape[1:]) if x.ndim == 2 else y if time_major else y.swapaxes(0, 1)
    results = y, *(last.reshape(state.shape) for last, state in zip(lasts, states, strict=True))
    return tuple(map(written, results, operands.writes, operands.dtypes))
