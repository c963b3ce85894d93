"""RNN, GRU and LSTM. The inputs of all steps go through one dense layer; a cell is then planned once and repeated."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from acl.core.errors import Error
from acl.graph.ir import primitives
from acl.graph.ir.loops import Unsteady, repeat
from acl.graph.ir.primitives import matmul
from acl.graph.ir.symbols import Symbol, binary, constant, unary, where
from acl.graph.network.definitions import elementwise
from acl.graph.network.definitions.registry import define, filled
from acl.graph.network.definitions.shapes import split_into

Activation = Callable[[Symbol], Symbol]
# A cell takes the activations, the projected input, the states, the recurrent weights (hidden, gates), their bias and
# any peepholes. It returns the next states, with the hidden one first.
Cell = Callable[..., list[Symbol]]
Product = Callable[[Symbol, Symbol], Symbol]
# For each direction, what multiplies the inputs by their weights, and what the hidden state by its own.
Products = Sequence[tuple[Product, Product]]

# Each with the defaults of the parameters that it takes: none, an alpha, or an alpha and a beta.
_ACTIVATIONS: dict[str, tuple[Callable[..., Symbol], tuple[float, ...]]] = {
    "sigmoid": (partial(unary, "logistic"), ()),
    "tanh": (partial(unary, "tanh"), ()),
    "relu": (elementwise.relu, ()),
    "softsign": (elementwise.softsign, ()),
    "softplus": (partial(unary, "softplus"), ()),
    "elu": (elementwise.elu, (1.0,)),
    "leakyrelu": (elementwise.leaky_relu, (0.01,)),
    "thresholdedrelu": (elementwise.thresholded_relu, (1.0,)),
    "hardsigmoid": (elementwise.hard_sigmoid, (0.2, 0.5)),
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1.0, 0.0)),
    "scaledtanh": (lambda x, alpha, beta: unary("tanh", x * beta) * alpha, (1.0, 1.0)),
}
_PLACES_OF_GATES = 0, 2, 3, 1  # Of an LSTM's input, forget, cell and output gates, in its weights.
_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def _parts(x: Symbol, count: int) -> list[Symbol]:
    return split_into(x, [x.shape[-1] // count] * count, -1)


def _rnn_cell(acts: Any, x: Symbol, hidden: Symbol, weights: Symbol, bias: Symbol) -> list[Symbol]:
    return [acts[0](matmul(hidden, weights) + bias + x)]


def _gru_cell(acts: Any, x: Symbol, hidden: Symbol, weights: Symbol, bias: Symbol, reset_last: bool) -> list[Symbol]:
    to_update, to_reset, to_memory = _parts(x, 3)
    cut = hidden.shape[1] * (3 if reset_last else 2)
    own = _parts(matmul(hidden, weights.slice(1, 0, cut)) + bias.slice(0, 0, cut), 3 if reset_last else 2)
    update, reset = acts[0](to_update + own[0]), acts[0](to_reset + own[1])
    if reset_last:
        memory = reset * own[2]
    else:
        memory = matmul(reset * hidden, weights.slice(1, cut, None)) + bias.slice(0, cut, None)
    fresh = acts[1](memory + to_memory)
    return [fresh + update * (hidden - fresh)]


def _lstm_cell(
    acts: Any,
    x: Symbol,
    hidden: Symbol,
    cell: Symbol,
    weights: Symbol,
    bias: Symbol,
    peepholes: Symbol | None = None,
    is_coupled: bool = False,
    product: Product = matmul,
) -> list[Symbol]:
    enter, leave, keep, fresh = _parts(product(hidden, weights) + bias + x, 4)
    if peepholes:
        to_enter, to_leave, to_keep = _parts(peepholes, 3)
        enter, keep = enter + to_enter * cell, keep + to_keep * cell
    entering = acts[0](enter)
    cell = (constant(1, cell.dtype) - entering if is_coupled else acts[0](keep)) * cell + entering * acts[1](fresh)
    return [acts[0](leave + to_leave * cell if peepholes else leave) * acts[2](cell), cell]


def _usual_lstm_cell(
    acts: Any,
    x: Symbol,
    hidden: Symbol,
    cell: Symbol,
    weights: Symbol,
    bias: Symbol,
    peepholes: Symbol | None = None,
    product: Product = matmul,
) -> list[Symbol]:
    """With the default activations, it has a kernel."""
    unused = constant(0, bias.dtype).broadcast_to(weights.shape[:1])  # The cell gate has no peephole.
    vectors = primitives.concat([bias, peepholes, unused], 0) if peepholes else bias
    operands, results = [x, product(hidden, weights), vectors, cell], [(cell.shape, cell.dtype)] * 2
    options = {"places": _PLACES_OF_GATES, "has_peepholes": peepholes is not None}
    return list(primitives.call("recurrent.cell.Cell", operands, results, **options))


def _while_running(cell: Cell, count: int, running: Symbol, x: Symbol, *others: Symbol) -> list[Symbol]:
    """A sequence that has ended keeps its `count` states."""
    return [where(running, new, old) for new, old in zip(cell(x, *others), others[:count], strict=True)]


def _unknown_activations(attributes: dict[str, Any]) -> str | None:
    unknown = [name for name in attributes.get("activations") or () if name.lower() not in _ACTIVATIONS]
    return f"the activations {unknown}" if unknown else None


def _activations(names: Sequence[str], parameters: dict[str, Sequence[float]], limit: float | None) -> list[Activation]:
    """The alphas and the betas go in order to the functions that take them."""
    left, functions = {key: iter(values) for key, values in parameters.items()}, list[Activation]()
    for function, defaults in (_ACTIVATIONS[name.lower()] for name in names):
        own = {key: next(left[key], default) for key, default in zip(("alpha", "beta"), defaults, strict=False)}
        functions.append(partial(function, **own))
    if limit is None:
        return functions
    return [lambda x, function=function: function(elementwise.clip(x, -limit, limit)) for function in functions]  # type: ignore[misc]


def _pick(x: Symbol, index: int) -> Symbol:
    return x.slice(0, index, index + 1).reshape(x.shape[1:])


def _running(lengths: Symbol | None, steps: int) -> Symbol | None:
    """(steps, batch, 1): whether a step is within its sequence. None if all are."""
    if lengths is None or (lengths.is_static and all(length >= steps for length in lengths.items())):
        return None
    return binary("less", primitives.arange(steps, lengths.dtype).reshape((steps, 1, 1)), lengths.reshape((-1, 1)))


def _run_cell(
    cell: Cell, sequences: list[Symbol], initial: list[Symbol], fixed: list[Symbol], backwards: bool
) -> list[Symbol]:
    """The last states, and then the hidden state of every step."""

    def step(items: list[Symbol], states: list[Symbol]) -> list[Symbol]:
        results = cell(*items, *states, *fixed)
        return [*results, results[0]]

    direction = -1 if backwards else 1
    ordered = [x.slice(0, None, None, direction) for x in sequences]
    try:
        *lasts, hidden = repeat(step, sequences[0].shape[0], ordered, initial)
    except Unsteady:
        raise Error(f"the states {initial} don't suit the input and the weights") from None
    return [*lasts, hidden.slice(0, None, None, direction)]


def _layer(cell: Cell, defaults: list[str], states: int, inputs: tuple[Any, ...], **options: Any) -> tuple[Symbol, ...]:
    x, weights, recurrent, bias, lengths, *initial, peepholes = filled(inputs, 8)
    if options["layout"]:
        x, *initial = (tensor and tensor.swapaxes(0, 1) for tensor in (x, *initial))
    (steps, batch, _), (_, gates, hidden) = x.shape, recurrent.shape
    directions, zero, running = _DIRECTIONS[options["direction"]], constant(0, x.dtype), _running(lengths, steps)
    acts = _activations(options["activations"] or defaults * len(directions), options["parameters"], options["clip"])
    bias = bias or zero.broadcast_to((len(directions), 2 * gates))
    initial = [given or zero.broadcast_to((len(directions), batch, hidden)) for given in initial[:states]]
    outputs, lasts = [], []
    for index, backwards in enumerate(directions):
        outer_bias, inner_bias = _parts(_pick(bias, index), 2)
        step: Cell = partial(cell, acts[index * len(defaults) :])
        project: Product = matmul
        if options["products"]:
            project, recur = options["products"][index]
            step = partial(step, product=recur)
        sequences = [project(x, _pick(weights, index).swapaxes(0, 1)) + outer_bias]
        if running:
            sequences, step = [running, *sequences], partial(_while_running, step, states)
        fixed = [_pick(recurrent, index).swapaxes(0, 1), inner_bias, *([_pick(peepholes, index)] if peepholes else [])]
        *last, y = _run_cell(step, sequences, [_pick(state, index) for state in initial], fixed, backwards)
        outputs.append((where(running, y, zero) if running else y).reshape((steps, 1, batch, hidden)))
        lasts.append([state.reshape((1, batch, hidden)) for state in last])
    y, last = primitives.concat(outputs, 1), [primitives.concat(each, 0) for each in zip(*lasts, strict=True)]
    return (y.transpose((2, 0, 1, 3)), *(state.swapaxes(0, 1) for state in last)) if options["layout"] else (y, *last)


def _definition(
    cell: Cell, defaults: list[str], states: int, products: Products = ()
) -> Callable[..., tuple[Symbol, ...]]:
    def apply(
        *inputs: Symbol | None,
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
        activations: list[str] | None = None,
        clip: float | None = None,
        direction: str = "forward",
        hidden_size: int = 0,
        input_forget: int = 0,
        layout: int = 0,
        linear_before_reset: int = 0,
    ) -> tuple[Symbol, ...]:
        step = partial(cell, reset_last=bool(linear_before_reset)) if cell is _gru_cell else cell
        step = partial(cell, is_coupled=True) if cell is _lstm_cell and input_forget else step
        has_defaults = [name.lower() for name in activations or defaults] in (defaults, 2 * defaults) and clip is None
        if step is _lstm_cell and has_defaults and inputs[0] and primitives.has_kernels(inputs[0]):
            step = _usual_lstm_cell
        options = {"activations": activations, "clip": clip, "direction": direction, "layout": layout}
        parameters = {"alpha": activation_alpha, "beta": activation_beta}
        return _layer(step, defaults, states, inputs, parameters=parameters, products=products, **options)

    return apply


def lstm_with(products: Products) -> Callable[..., tuple[Symbol, ...]]:
    return _definition(_lstm_cell, ["sigmoid", "tanh", "tanh"], 2, products)


define_layer = partial(define, since=7, refuses=_unknown_activations, direction=_DIRECTIONS)
define_layer("RNN")(_definition(_rnn_cell, ["tanh"], 1))
define_layer("GRU")(_definition(_gru_cell, ["sigmoid", "tanh"], 1))
define_layer("LSTM")(lstm_with(()))
