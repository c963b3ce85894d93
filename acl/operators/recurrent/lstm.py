"""The LSTM: in floats, and in ACL's two quantized forms."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence

import numpy as np

from acl.core import arguments
from acl.core.activation import ActivationLayerInfo, ActivationLike, as_activation
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.records import NamedTuple
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.operators.base import require_per_tensor
from acl.operators.matrix import FullyConnected
from acl.operators.recurrent.cell import FLOATS, NO_SCALES, plan_cell
from acl.operators.recurrent.steps import (
    RecurrentLayer,
    Stack,
    StackPacking,
    copying,
    lay_out,
    multiplying,
    require_form,
    steps_and_batch,
)
from acl.runtime.kernels import MicroKernel, Plan, Program, Repeat, Slot

_GATES = ("input", "forget", "cell", "output")
_INPUT_GATE, _FORGET_GATE, _CELL_GATE, _OUTPUT_GATE = range(4)
# The inputs. From _WEIGHTS to _NORMS, each stands for four: one for each gate.
_X, _STATE, _CELL = range(3)
_WEIGHTS, _RECURRENT, _BIASES, _PEEPHOLES, _NORMS, _PROJECTION = range(3, 24, 4)
_PROJECTION_BIAS, _NEW_STATE, _NEW_CELL, _OUT, _GATE_VALUES = range(24, 29)

_NORM_STEP = 2.0**-12  # Of a quantized layer norm's result.


class _Types(NamedTuple):
    """Of a form's tensors. x, the state and the matrices have the first."""

    values: np.dtype
    cell: np.dtype  # Also of the peepholes and the norms' weights.
    sums: np.dtype  # Also of the biases.


class _LSTM(RecurrentLayer):
    """It gives the last state, the last cell, and the state of every step."""

    weights = tuple(range(_WEIGHTS, _NEW_STATE))

    def __init__(
        self,
        x: TensorInfo,
        output_state_in: TensorInfo,
        cell_state_in: TensorInfo,
        input_to_input_weights: TensorInfo | None = None,
        input_to_forget_weights: TensorInfo | None = None,
        input_to_cell_weights: TensorInfo | None = None,
        input_to_output_weights: TensorInfo | None = None,
        recurrent_to_input_weights: TensorInfo | None = None,
        recurrent_to_forget_weights: TensorInfo | None = None,
        recurrent_to_cell_weights: TensorInfo | None = None,
        recurrent_to_output_weights: TensorInfo | None = None,
        input_gate_bias: TensorInfo | None = None,
        forget_gate_bias: TensorInfo | None = None,
        cell_bias: TensorInfo | None = None,
        output_gate_bias: TensorInfo | None = None,
        cell_to_input_weights: TensorInfo | None = None,
        cell_to_forget_weights: TensorInfo | None = None,
        cell_to_cell_weights: TensorInfo | None = None,
        cell_to_output_weights: TensorInfo | None = None,
        input_layer_norm_weights: TensorInfo | None = None,
        forget_layer_norm_weights: TensorInfo | None = None,
        cell_layer_norm_weights: TensorInfo | None = None,
        output_layer_norm_weights: TensorInfo | None = None,
        projection_weights: TensorInfo | None = None,
        projection_bias: TensorInfo | None = None,
        **options: object,
    ) -> None:
        self.inputs = (
            *(x, output_state_in, cell_state_in),
            *(input_to_input_weights, input_to_forget_weights, input_to_cell_weights, input_to_output_weights),
            *(recurrent_to_input_weights, recurrent_to_forget_weights),
            *(recurrent_to_cell_weights, recurrent_to_output_weights),
            *(input_gate_bias, forget_gate_bias, cell_bias, output_gate_bias),
            *(cell_to_input_weights, cell_to_forget_weights, cell_to_cell_weights, cell_to_output_weights),
            *(input_layer_norm_weights, forget_layer_norm_weights, cell_layer_norm_weights, output_layer_norm_weights),
            *(projection_weights, projection_bias),
        )
        self._configure(**options)

    _configure: Callable[..., None]  # Checks the inputs and takes the options.

    def _check(self, types: _Types) -> None:
        inputs, self.types = self.inputs, types
        x, state, cell = inputs[:_WEIGHTS]
        for name, info in zip(_NAMES, inputs[:_WEIGHTS], strict=False):
            if not info.ndim:
                raise Error(f"{name} must have a batch axis, got {info}")
        (self.steps, self.batch), self.units, width = steps_and_batch(x), cell.shape[-1], state.shape[-1]
        self.gates = range(_FORGET_GATE if inputs[_WEIGHTS + _INPUT_GATE] is None else _INPUT_GATE, 4)
        self.has_peepholes, self.has_norms = (any(inputs[first : first + 4]) for first in (_PEEPHOLES, _NORMS))
        forms: dict[int, tuple[np.dtype, Shape]] = {
            _X: (types.values, x.shape),
            _STATE: (types.values, (self.batch, width if inputs[_PROJECTION] else self.units)),
            _CELL: (types.cell, (self.batch, self.units)),
        }
        for gate in self.gates:
            forms[_WEIGHTS + gate] = types.values, (self.units, x.shape[-1])
            forms[_RECURRENT + gate] = types.values, (self.units, width)
            forms[_BIASES + gate] = types.sums, (self.units,)
            if self.has_peepholes and gate != _CELL_GATE:
                forms[_PEEPHOLES + gate] = types.cell, (self.units,)
            if self.has_norms:
                forms[_NORMS + gate] = types.cell, (self.units,)
        if inputs[_PROJECTION]:
            forms[_PROJECTION] = types.values, (width, self.units)
            if inputs[_PROJECTION_BIAS]:
                forms[_PROJECTION_BIAS] = types.sums, (width,)
        for index, (name, info) in enumerate(zip(_NAMES, inputs, strict=True)):
            if index in forms:
                self._check_tensor(name, require_form(name, info, *forms[index]))
            elif info is not None:
                raise Error(f"{name} needs {_NAMES[_PROJECTION if index == _PROJECTION_BIAS else _WEIGHTS]}")
        self.outputs = state, cell, TensorInfo((*x.shape[:-1], width), state.dtype, state.quantization)

    @staticmethod
    def _check_tensor(name: str, info: TensorInfo) -> None:
        if info.dtype.kind != "f" and info.dtype.itemsize <= 2:
            if info.quantization is None:
                raise Error(f"{name} must be a quantized Tensor, got {info}")
            require_per_tensor(name, info)

    def _make_products(self, hidden: TensorInfo, projection_limit: float, weights: QuantizationInfo | None) -> None:
        """`hidden` is the cell's result. `weights` has the offset that all the gates' matrices share."""
        x, state = self.inputs[:_CELL]
        self.hidden, rows = hidden, len(self.gates) * self.units
        self.of_input, self.of_state = (
            FullyConnected(each, TensorInfo((rows, each.shape[-1]), each.dtype, weights), dtype=self.types.sums)
            for each in (x, state)
        )
        stacks = [
            Stack(product, [first + gate - _WEIGHTS for gate in self.gates])
            for product, first in ((self.of_input, _WEIGHTS), (self.of_state, _RECURRENT))
        ]
        self.projection = None
        if self.inputs[_PROJECTION]:
            clip = (
                ActivationLayerInfo("lu_bounded_relu", projection_limit, -projection_limit)
                if projection_limit
                else None
            )
            matrix, bias = self.inputs[_PROJECTION:]
            self.projection = FullyConnected(hidden, matrix, bias, activation=clip, quantization=state.quantization)
            stacks.append(Stack(self.projection, [_PROJECTION - _WEIGHTS], bias and _PROJECTION_BIAS - _WEIGHTS))
        vectors = range(_BIASES - _WEIGHTS, _PROJECTION - _WEIGHTS)
        self.packing = StackPacking(self.inputs[_WEIGHTS:], stacks, vectors, 4 * self.units)

    def _cell_options(self) -> dict[str, object]:
        raise NotImplementedError

    def _plan_cell(self) -> Plan:
        kinds = {"has_peepholes": self.has_peepholes, "has_norms": self.has_norms}
        options = {"is_coupled": _INPUT_GATE not in self.gates, **kinds, **self._cell_options()}
        return plan_cell(self.kernel, self.hidden, **options)

    def _plan_step(self) -> Program:
        state, cell, input_sums, out, recurrent, vectors, projection, gate_values = map(Slot, range(8))
        (state_sums, hidden), total = lay_out(self.of_state.outputs[0].nbytes, self.hidden.nbytes)
        steps = [
            multiplying(self.of_state, state, recurrent, state_sums),
            (
                self._plan_cell(),
                [input_sums, state_sums, vectors, cell, hidden if self.projection else state, cell, gate_values],
            ),
            *([multiplying(self.projection, hidden, projection, state)] if self.projection else []),
            copying(self.inputs[_STATE].nbytes if len(self.outputs) > 2 else 0, state, out),
        ]
        return Program(steps, total)

    def plan(self, strides: Sequence[Strides]) -> Program:
        state_bytes, cell_bytes = self.inputs[_STATE].nbytes, self.inputs[_CELL].nbytes
        (sums, state, cell), total = lay_out(self.of_input.outputs[0].nbytes, state_bytes, cell_bytes)
        vectors, projection = (self.packed(3), self.packed(2)) if self.projection else (self.packed(2), None)
        out, gate_values = (Slot(index) if index < len(strides) else None for index in (_OUT, _GATE_VALUES))
        moves = 0, 0, self.of_state.outputs[0].nbytes, state_bytes if out else 0, 0, 0, 0, 0
        steps = [
            multiplying(self.of_input, Slot(_X), self.packed(0), sums),
            copying(state_bytes, Slot(_STATE), state),
            copying(cell_bytes, Slot(_CELL), cell),
            (
                Repeat(self._plan_step(), self.steps, moves),
                [state, cell, sums, out, self.packed(1), vectors, projection, gate_values],
            ),
            copying(state_bytes, state, Slot(_NEW_STATE)),
            copying(cell_bytes, cell, Slot(_NEW_CELL)),
        ]
        return Program(steps, total)


_NAMES = tuple(inspect.signature(_LSTM).parameters)[:_NEW_STATE]


def _limit(name: str, value: float) -> float:
    if arguments.real(name, value) < 0:
        raise arguments.refusal(name, value, "positive, or 0 for none")
    return arguments.real(name, value)


class LSTM(_LSTM):
    """In floats, as `acl.LSTMLayer` describes it. A fourth output has the last step's gates."""

    kernels = (FLOATS,)

    def _configure(self, activation: ActivationLike, cell_threshold: float, projection_threshold: float) -> None:
        x = self.inputs[_X]
        if x.dtype.name not in ("float32", "float16"):
            raise Error(f"x must be float32 or float16, got {x}")
        self._check(_Types(x.dtype, x.dtype, x.dtype))
        if not self.steps:
            raise Error(f"x must have a step, for scratch_buffer to hold its gates, got {x}")
        self.activation = as_activation(activation) or ActivationLayerInfo("identity")
        self.cell_limit = _limit("cell_threshold", cell_threshold) or math.inf
        self._make_products(self.inputs[_CELL], _limit("projection_threshold", projection_threshold), None)
        self.outputs += self.of_state.outputs

    def _cell_options(self) -> dict[str, object]:
        activation = self.activation
        return {"limit": self.cell_limit, "activation": activation.function.value, "a": activation.a, "b": activation.b}


class _QuantizedLSTM(_LSTM):
    kernels = (MicroKernel("quantized_lstm", lambda _: True, "lstm_cells.codes"),)

    joins_sums: bool
    sum_scales: Sequence[float]  # For each gate.
    cell_limit = 0.0

    def _scale(self, index: int) -> float:
        return self.inputs[index].quantization.scale if self.inputs[index] else 0.0

    def _gate_scales(self, gate: int) -> dict[str, float]:
        step = self.sum_scales[gate]
        return {
            "input": self._scale(_X) * self._scale(_WEIGHTS + gate) / step,
            "state": self._scale(_STATE) * self._scale(_RECURRENT + gate) / step,
            "peephole": self._scale(_CELL) * self._scale(_PEEPHOLES + gate) / step,
            "norm": self._scale(_NORMS + gate) / _NORM_STEP,
            "activated": _NORM_STEP if self.has_norms else step,
        }

    def _cell_options(self) -> dict[str, object]:
        hidden = self.hidden.quantization
        assert hidden
        return {
            "limit": self.cell_limit / self._scale(_CELL) if self.cell_limit else math.inf,
            "joins_sums": self.joins_sums,
            "scales": [self._gate_scales(gate) if gate in self.gates else NO_SCALES for gate in range(4)],
            "cell_scale": self._scale(_CELL),
            "hidden_scale": hidden.scale,
            "hidden_offset": hidden.offset,
        }


class FixedFormatLSTM(_QuantizedLSTM):
    """As `acl.LSTMLayerQuantized` describes it. It gives only the last state and cell."""

    joins_sums, sum_scales = True, (2.0**-12,) * 4

    def _configure(self) -> None:
        self._check(_Types(*map(np.dtype, (np.uint8, np.int16, np.int32))))
        levels, weights = QuantizationInfo(1 / 128, 128), self.inputs[_WEIGHTS + _FORGET_GATE].quantization
        formats = {_X: levels, _STATE: levels, _CELL: QuantizationInfo(2**-11)}
        for index, wanted in (formats | dict.fromkeys(range(_WEIGHTS, _BIASES), weights)).items():
            if not self.inputs[index] or self.inputs[index].quantization != wanted:
                raise Error(f"{_NAMES[index]} must have {wanted}, got {self.inputs[index]}")
        self._make_products(self.inputs[_STATE], 0, weights)
        self.outputs = self.outputs[:2]


class QLSTM(_QuantizedLSTM):
    """As `acl.QLSTMLayer` describes it."""

    joins_sums = False

    def _configure(
        self,
        intermediate_scales: Sequence[float | None],
        hidden_state_scale: float | None,
        hidden_state_zero: int,
        cell_clip: float,
        projection_clip: float,
    ) -> None:
        self._check(_Types(*map(np.dtype, (np.int8, np.int16, np.int32))))
        for name, info in list(zip(_NAMES, self.inputs, strict=True))[_CELL:]:
            if info and info.quantization and info.quantization.offset:
                raise Error(f"{name} must have an offset of 0, got {info}")
        self.sum_scales = [
            _positive(f"{_GATES[gate]}_intermediate_scale", scale) if gate in self.gates else 0.0
            for gate, scale in enumerate(intermediate_scales)
        ]
        self.cell_limit, hidden = _limit("cell_clip", cell_clip), self.inputs[_STATE]
        if self.inputs[_PROJECTION]:
            zero = arguments.integer("hidden_state_zero", hidden_state_zero, -128, 127)
            scaling = QuantizationInfo(_positive("hidden_state_scale", hidden_state_scale), zero)
            hidden = TensorInfo((self.batch, self.units), np.int8, scaling)
        self._make_products(hidden, _limit("projection_clip", projection_clip), QuantizationInfo(1))


def _positive(name: str, value: float | None) -> float:
    if arguments.real(name, value) <= 0:
        raise arguments.refusal(name, value, "positive")
    return arguments.real(name, value)
