"""The recurrent layers. Their last results are the states, which the front end keeps as variables.

Quantized ones compute in float32. An LSTM rounds its states to their codes only when a run ends.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from acl.core.errors import Error
from acl.graph.ir import loops, primitives
from acl.graph.ir.symbols import Symbol, constant, unary
from acl.graph.network.definitions.registry import filled
from acl.graph.network.definitions.tflite.operands import Operands, activated, on_operands, real, written

Cell = Callable[[list[Symbol], list[Symbol]], list[Symbol]]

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


def _reals(operands: Operands, inputs: tuple[Symbol | None, ...], count: int) -> list[Any]:
    """Converters write an input that is left out as none, or as an empty one."""
    given = filled(list(map(real, inputs, operands.reads)), count)
    return [None if each is None or each.is_empty else each for each in given]


def _times(x: Symbol, weights: Symbol) -> Symbol:
    return primitives.matmul(x, weights.swapaxes(0, 1))


def _along_time(
    cell: Cell, projected: Symbol, states: list[Symbol], time_major: bool, direction: int = 1
) -> list[Symbol]:
    """The outputs, and the last states. `projected` is the input times its weights, for one step or for a sequence."""
    is_single = projected.ndim == 2
    steps = projected.reshape((1, *projected.shape)) if is_single else projected
    steps = (steps if time_major or is_single else steps.swapaxes(0, 1)).slice(0, None, None, direction)
    *lasts, y = loops.repeat(cell, steps.shape[0], [steps], [each.reshape((steps.shape[1], -1)) for each in states])
    y = y.slice(0, None, None, direction)
    y = y.reshape(y.shape[1:]) if is_single else y if time_major else y.swapaxes(0, 1)
    return [y, *(last.reshape(state.shape) for last, state in zip(lasts, states, strict=True))]


def _both_ways(
    one_way: Callable[..., list[Symbol]],
    x: Symbol,
    other: Symbol | None,
    ways: list[Any],
    merge_outputs: bool,
    **options: Any,
) -> list[Symbol]:
    """Each of the `ways` has its parameters, and its weights for the `other` input.

    Without those weights, the other input is what the backward way reads in place of x.
    """
    if other and not ways[0][1] and not options["time_major"]:  # LiteRT's two layers disagree on what that means.
        raise Error("an input for the backward way needs time_major")
    results = []
    for direction, (parameters, other_weights) in zip((1, -1), ways, strict=True):
        extra = _times(other, other_weights) if other and other_weights else None
        results.append(
            one_way(other if other and not extra and direction < 0 else x, parameters, extra, direction, **options)
        )
    (forward, *first_states), (backward, *second_states) = results
    outputs = [primitives.concat([forward, backward], -1)] if merge_outputs else [forward, backward]
    return [*outputs, *first_states, *second_states]


def _written(results: list[Symbol], operands: Operands) -> tuple[Symbol, ...]:
    if len(results) != len(operands.writes):
        raise Error(f"it has {len(results)} outputs and states, not {len(operands.writes)}")
    return tuple(map(written, results, operands.writes, operands.dtypes))


def _lstm(
    x: Symbol,
    parameters: list[Any],
    extra: Symbol | None = None,
    direction: int = 1,
    *,
    activation: int,
    cell_clip: float,
    projection_clip: float,
    time_major: bool = True,
    **_: int,
) -> list[Symbol]:
    """Weights come for each gate: input, forget, cell and output. With no input gate, that is 1 - the forget gate."""
    given = list(filled(parameters, 23))
    weights, recurrent, biases, norms = given[0:4], given[4:8], given[11:15], given[19:23]
    peepholes, (projection, projection_bias, *states) = [*given[8:10], None, given[10]], given[15:19]
    projected, feedback = _times(x, _joined(weights)), _joined(recurrent)
    has_peepholes, has_norms = any(peepholes), any(norms)
    vectors = [*biases, *(peepholes if has_peepholes or has_norms else ()), *(norms if has_norms else ())]
    table = _joined([each or constant(0, x.dtype).broadcast_to(weights[1].shape[:1]) for each in vectors])
    options = {"activation": _ACTIVATIONS[activation], "limit": cell_clip if cell_clip > 0 else math.inf}
    options |= {"is_coupled": weights[0] is None, "has_peepholes": has_peepholes, "has_norms": has_norms}

    def step(items: list[Symbol], olds: list[Symbol]) -> list[Symbol]:
        hidden, cell = olds
        sources, results = [items[0], _times(hidden, feedback), table, cell], [(cell.shape, cell.dtype)] * 2
        hidden, cell = primitives.call("recurrent.cell.Cell", sources, results, **options)
        if projection:
            hidden = _times(hidden, projection)
            hidden = _clipped(hidden + projection_bias if projection_bias else hidden, projection_clip)
        return [hidden, cell, hidden]

    return _along_time(step, projected + extra if extra else projected, states, time_major, direction)


@on_operands("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", kernel_type=(0,), is_diagonal=(False,))
def lstm(operands: Operands, *inputs: Symbol | None, **options: Any) -> tuple[Symbol, ...]:
    x, *parameters = _reals(operands, inputs, 24)
    return _written(_lstm(x, parameters, **options), operands)


@on_operands("BIDIRECTIONAL_SEQUENCE_LSTM")
def lstm_both_ways(operands: Operands, *inputs: Symbol | None, **options: Any) -> tuple[Symbol, ...]:
    given = _reals(operands, inputs, 48)
    ways = [
        (parameters, _joined(others) if any(others) else None)
        for parameters, others in (
            (given[1:18] + given[35:37], given[40:44]),
            (given[18:35] + given[37:39], given[44:]),
        )
    ]
    return _written(_both_ways(_lstm, given[0], given[39], ways, **options), operands)


def _rnn(
    x: Symbol,
    parameters: list[Any],
    extra: Symbol | None = None,
    direction: int = 1,
    *,
    activation: int,
    time_major: bool = True,
) -> list[Symbol]:
    weights, recurrent, bias, state = parameters

    def step(items: list[Symbol], olds: list[Symbol]) -> list[Symbol]:
        return [activated(_times(olds[0], recurrent) + items[0], activation)] * 2

    projected = _times(x, weights) + bias
    return _along_time(step, projected + extra if extra else projected, [state], time_major, direction)


@on_operands("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(operands: Operands, *inputs: Symbol | None, **options: Any) -> tuple[Symbol, ...]:
    x, *parameters = _reals(operands, inputs, 5)
    return _written(_rnn(x, parameters, **options), operands)


@on_operands("BIDIRECTIONAL_SEQUENCE_RNN")
def rnn_both_ways(operands: Operands, *inputs: Symbol | None, **options: Any) -> tuple[Symbol, ...]:
    given = _reals(operands, inputs, 12)
    ways = [(given[1:5], given[10]), (given[5:9], given[11])]
    return _written(_both_ways(_rnn, given[0], given[9], ways, **options), operands)


@on_operands("SVDF")
def svdf(operands: Operands, *inputs: Any, rank: int, activation: int) -> tuple[Symbol, ...]:
    """A filter weighs the latest values of one feature, which the state holds. A unit sums `rank` filters."""
    x, features, filters, bias, _ = _reals(operands, inputs, 5)
    state, batch, scaling = inputs[4], x.shape[0], operands.reads[4]
    newest = written(_times(x, features), scaling, state.dtype).reshape((batch, filters.shape[0], 1))
    memory = primitives.concat([state.reshape((batch, *filters.shape)).slice(2, 1, None), newest], 2)
    products = (filters * real(memory, scaling)).reshape((batch, -1, rank * filters.shape[1]))
    y = primitives.reduce(products, "sum", [2]).reshape(products.shape[:2])
    y = y + bias if bias else y
    # On codes LiteRT leaves the activation to the result's range.
    y = y if operands.writes[0] else activated(y, activation)
    return written(y, operands.writes[0], operands.dtypes[0]), memory.reshape(state.shape)
