"""The plain recurrent layer."""

from __future__ import annotations

from collections.abc import Sequence

from acl.core.activation import ActivationLike
from acl.core.errors import Error
from acl.core.records import cached_property
from acl.core.tensor import Strides, TensorInfo
from acl.operators.matrix import FullyConnected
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
from acl.runtime.kernels import MicroKernel, Program, Repeat, Slot

X, WEIGHTS, RECURRENT_WEIGHTS, BIAS, STATE, NEW_STATE, OUT = range(7)


class RNN(RecurrentLayer):
    """`state = activation(x @ weights.T + bias + state @ recurrent_weights)`. It gives the last state, and all."""

    kernels = FullyConnected.kernels
    weights = (WEIGHTS, RECURRENT_WEIGHTS, BIAS)

    def __init__(
        self,
        x: TensorInfo,
        weights: TensorInfo,
        recurrent_weights: TensorInfo,
        bias: TensorInfo,
        hidden_state: TensorInfo,
        *,
        activation: ActivationLike,
    ) -> None:
        if x.dtype.name not in ("float32", "float16"):
            raise Error(f"x must be float32 or float16, got {x}")
        self.steps, batch = steps_and_batch(x)
        self.of_input = FullyConnected(x, weights, bias)
        units = weights.shape[0]
        require_form("recurrent_weights", recurrent_weights, x.dtype, (units, units))
        require_form("hidden_state", hidden_state, x.dtype, (batch, units))
        self.of_state = FullyConnected(hidden_state, recurrent_weights, None, hidden_state, activation=activation)
        stacks = Stack(self.of_input, [0], bias=2), Stack(self.of_state, [1], is_transposed=True)
        self.packing = StackPacking((weights, recurrent_weights, bias), stacks)
        self.inputs = (x, weights, recurrent_weights, bias, hidden_state)
        self.outputs = (hidden_state, self.of_input.outputs[0])

    @cached_property
    def kernel(self) -> MicroKernel:
        return self.of_state.kernel

    def plan(self, strides: Sequence[Strides]) -> Program:
        size = self.inputs[STATE].nbytes
        (sums, state), total = lay_out(self.outputs[1].nbytes, size)
        one_state, one_sum, packed, out = map(Slot, range(4))
        step = Program([multiplying(self.of_state, one_state, packed, out, one_sum), copying(size, out, one_state)])
        steps = [
            multiplying(self.of_input, Slot(X), self.packed(0), sums),
            copying(size, Slot(STATE), state),
            (Repeat(step, self.steps, (0, size, 0, size)), [state, sums, self.packed(1), Slot(OUT)]),
            copying(size, state, Slot(NEW_STATE)),
        ]
        return Program(steps, total)
