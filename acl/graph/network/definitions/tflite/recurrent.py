"""The LSTM. Its last two results are the states, which the front end keeps as variables.

A quantized one computes in float32, and rounds its states to their codes only when a run ends.
"""

from __future__ import annotations

from typing import Any

from acl.graph.ir import loops, primitives
from acl.graph.ir.symbols import Symbol, constant, unary
from acl.graph.network.definitions.registry import filled
from acl.graph.network.definitions.shapes import split_into
from acl.graph.network.definitions.tflite.operands import Operands, activated, on_operands, real, written

_EPSILON = 1e-8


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
    gates, cells = [gate for gate in range(4) if weights[gate]], weights[1].shape[0]
    steps = x.reshape((1, *x.shape)) if x.ndim == 2 else x if time_major else x.swapaxes(0, 1)
    projected = primitives.matmul(steps, _joined(weights).swapaxes(0, 1))
    if not norms[1]:
        projected += _joined(biases)
    feedback = _joined(recurrent).swapaxes(0, 1)

    def step(items: list[Symbol], olds: list[Symbol]) -> list[Symbol]:
        hidden, cell = olds
        total = primitives.matmul(hidden, feedback) + items[0]
        sums = dict(zip(gates, split_into(total, [cells] * len(gates), -1), strict=True))

        def gate(index: int, cell: Symbol) -> Symbol:
            peephole = peepholes[index]
            y = sums[index] if peephole is None else sums[index] + peephole * cell
            y = primitives.standardize(y, [-1], _EPSILON) * norms[index] + biases[index] if norms[1] else y
            return activated(y, activation) if index == 2 else unary("logistic", y)

        keep = gate(1, cell)
        enter = gate(0, cell) if 0 in sums else constant(1, keep.dtype) - keep
        cell = _clipped(keep * cell + enter * gate(2, cell), cell_clip)
        hidden = gate(3, cell) * activated(cell, activation)
        if projection:
            hidden = primitives.matmul(hidden, projection.swapaxes(0, 1))
            hidden = _clipped(hidden + projection_bias if projection_bias else hidden, projection_clip)
        return [hidden, cell, hidden]

    *lasts, y = loops.repeat(step, steps.shape[0], [projected], [each.reshape((steps.shape[1], -1)) for each in states])
    y = y.reshape(y.shape[1:]) if x.ndim == 2 else y if time_major else y.swapaxes(0, 1)
    results = y, *(last.reshape(state.shape) for last, state in zip(lasts, states, strict=True))
    return tuple(map(written, results, operands.writes, operands.dtypes))
