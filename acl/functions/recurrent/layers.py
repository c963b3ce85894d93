"""ACL's recurrent layers. `x` is (batch, in) for one step, or (steps, batch, in) for a whole sequence."""

from __future__ import annotations

from collections.abc import Sequence

from acl.core import arguments
from acl.core.activation import ActivationLike
from acl.core.records import NamedTuple
from acl.functions._call import TensorLike
from acl.functions._function import Function
from acl.operators.recurrent.lstm import LSTM, QLSTM, FixedFormatLSTM
from acl.operators.recurrent.rnn import RNN

__all__ = ["LSTMLayer", "LSTMLayerQuantized", "LSTMParams", "QLSTMLayer", "RNNLayer"]


class LSTMParams(NamedTuple):
    """An LSTM's optional parts, by keyword. With no input gate, that gate is 1 minus the forget gate.

    Peepholes (`cell_to_...`) and layer norms come for every gate that can have one, or for none. The numbers are for
    `QLSTMLayer`.
    """

    input_to_input_weights: TensorLike = None
    recurrent_to_input_weights: TensorLike = None
    input_gate_bias: TensorLike = None
    cell_to_input_weights: TensorLike = None
    cell_to_forget_weights: TensorLike = None
    cell_to_output_weights: TensorLike = None
    input_layer_norm_weights: TensorLike = None
    forget_layer_norm_weights: TensorLike = None
    cell_layer_norm_weights: TensorLike = None
    output_layer_norm_weights: TensorLike = None
    projection_weights: TensorLike = None
    projection_bias: TensorLike = None
    input_intermediate_scale: float = 2.0**-12
    forget_intermediate_scale: float = 2.0**-12
    cell_intermediate_scale: float = 2.0**-12
    output_intermediate_scale: float = 2.0**-12
    hidden_state_scale: float | None = None
    hidden_state_zero: int = 0
    cell_clip: float = 0.0
    projection_clip: float = 0.0


class RNNLayer(Function):
    """`hidden_state = activation(x @ weights.T + bias + hidden_state @ recurrent_weights)`, in float32 or float16."""

    _operator = RNN

    def configure(
        self,
        x: TensorLike,
        weights: TensorLike,
        recurrent_weights: TensorLike,
        bias: TensorLike,
        hidden_state: TensorLike,
        out: TensorLike,
        activation: ActivationLike = "tanh",
    ) -> None:
        """Each run updates `hidden_state`, and `out` gets it for every step.

        With tensors, `run` takes `x`, the state to read, the state to write, and `out`.
        """
        self._bind((x, weights, recurrent_weights, bias, hidden_state), (hidden_state, out), activation=activation)


class _LSTMFunction(Function):
    def _parameters(self, given: LSTMParams | None) -> LSTMParams:
        with self._errors_named():
            if not isinstance(given, LSTMParams | None):
                raise arguments.refusal("lstm_params", given, "an LSTMParams or None")
        return given or LSTMParams()


def _constants(
    weights: Sequence[TensorLike], recurrent: Sequence[TensorLike], biases: Sequence[TensorLike], more: LSTMParams
) -> tuple[TensorLike, ...]:
    """In the operators' order, from the forget, cell and output gates' and the optional ones."""
    return (
        *(more.input_to_input_weights, *weights),
        *(more.recurrent_to_input_weights, *recurrent),
        *(more.input_gate_bias, *biases),
        *(more.cell_to_input_weights, more.cell_to_forget_weights, None, more.cell_to_output_weights),
        *(more.input_layer_norm_weights, more.forget_layer_norm_weights),
        *(more.cell_layer_norm_weights, more.output_layer_norm_weights),
        *(more.projection_weights, more.projection_bias),
    )


class LSTMLayer(_LSTMFunction):
    """An LSTM in float32 or float16. A gate's weights are (units, in) and (units, out), and its bias is (units,)."""

    _operator = LSTM

    def configure(
        self,
        x: TensorLike,
        input_to_forget_weights: TensorLike,
        input_to_cell_weights: TensorLike,
        input_to_output_weights: TensorLike,
        recurrent_to_forget_weights: TensorLike,
        recurrent_to_cell_weights: TensorLike,
        recurrent_to_output_weights: TensorLike,
        forget_gate_bias: TensorLike,
        cell_bias: TensorLike,
        output_gate_bias: TensorLike,
        output_state_in: TensorLike,
        cell_state_in: TensorLike,
        scratch_buffer: TensorLike,
        output_state_out: TensorLike,
        cell_state_out: TensorLike,
        out: TensorLike,
        lstm_params: LSTMParams | None = None,
        activation: ActivationLike = "tanh",
        cell_threshold: float = 0.0,
        projection_threshold: float = 0.0,
    ) -> None:
        """A threshold of 0 clips nothing. `scratch_buffer` gets the input gate, the cell, and the other two gates.

        With tensors, `run` takes `x`, the output and cell states to read, those to write, `out` and `scratch_buffer`.
        """
        constants = _constants(
            (input_to_forget_weights, input_to_cell_weights, input_to_output_weights),
            (recurrent_to_forget_weights, recurrent_to_cell_weights, recurrent_to_output_weights),
            (forget_gate_bias, cell_bias, output_gate_bias),
            self._parameters(lstm_params),
        )
        self._bind(
            (x, output_state_in, cell_state_in, *constants),
            (output_state_out, cell_state_out, out, scratch_buffer),
            activation=activation,
            cell_threshold=cell_threshold,
            projection_threshold=projection_threshold,
        )


class LSTMLayerQuantized(Function):
    """An LSTM of fixed formats. `x` and the output state are uint8 with a scale of 1/128 and an offset of 128.

    The cell is int16 with a scale of 2^-11. The weights are uint8 with one quantization, and the biases are int32.
    """

    _operator = FixedFormatLSTM

    def configure(
        self,
        x: TensorLike,
        input_to_input_weights: TensorLike,
        input_to_forget_weights: TensorLike,
        input_to_cell_weights: TensorLike,
        input_to_output_weights: TensorLike,
        recurrent_to_input_weights: TensorLike,
        recurrent_to_forget_weights: TensorLike,
        recurrent_to_cell_weights: TensorLike,
        recurrent_to_output_weights: TensorLike,
        input_gate_bias: TensorLike,
        forget_gate_bias: TensorLike,
        cell_bias: TensorLike,
        output_gate_bias: TensorLike,
        cell_state_in: TensorLike,
        output_state_in: TensorLike,
        cell_state_out: TensorLike,
        output_state_out: TensorLike,
    ) -> None:
        """With tensors, `run` takes `x`, the output and cell states to read, and those to write."""
        constants = _constants(
            (input_to_forget_weights, input_to_cell_weights, input_to_output_weights),
            (recurrent_to_forget_weights, recurrent_to_cell_weights, recurrent_to_output_weights),
            (forget_gate_bias, cell_bias, output_gate_bias),
            LSTMParams(input_to_input_weights, recurrent_to_input_weights, input_gate_bias),
        )
        self._bind((x, output_state_in, cell_state_in, *constants), (output_state_out, cell_state_out))


class QLSTMLayer(_LSTMFunction):
    """An LSTM in int8, with an int16 cell. Only `x` and the output state may have an offset.

    Each matrix has its own scale. Peepholes and the norms' weights are int16, and the biases are int32.
    """

    _operator = QLSTM

    def configure(
        self,
        x: TensorLike,
        input_to_forget_weights: TensorLike,
        input_to_cell_weights: TensorLike,
        input_to_output_weights: TensorLike,
        recurrent_to_forget_weights: TensorLike,
        recurrent_to_cell_weights: TensorLike,
        recurrent_to_output_weights: TensorLike,
        forget_gate_bias: TensorLike,
        cell_bias: TensorLike,
        output_gate_bias: TensorLike,
        cell_state_in: TensorLike,
        output_state_in: TensorLike,
        cell_state_out: TensorLike,
        output_state_out: TensorLike,
        out: TensorLike,
        lstm_params: LSTMParams | None = None,
    ) -> None:
        """With tensors, `run` takes `x`, the output and cell states to read, those to write, and `out`."""
        more = self._parameters(lstm_params)
        constants = _constants(
            (input_to_forget_weights, input_to_cell_weights, input_to_output_weights),
            (recurrent_to_forget_weights, recurrent_to_cell_weights, recurrent_to_output_weights),
            (forget_gate_bias, cell_bias, output_gate_bias),
            more,
        )
        self._bind(
            (x, output_state_in, cell_state_in, *constants),
            (output_state_out, cell_state_out, out),
            intermediate_scales=(
                *(more.input_intermediate_scale, more.forget_intermediate_scale),
                *(more.cell_intermediate_scale, more.output_intermediate_scale),
            ),
            hidden_state_scale=more.hidden_state_scale,
            hidden_state_zero=more.hidden_state_zero,
            cell_clip=more.cell_clip,
            projection_clip=more.projection_clip,
        )
