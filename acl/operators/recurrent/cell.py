"""One step of an LSTM, from the products of its input and of its state."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from acl.core.activation import ActivationLayerInfo
from acl.core.errors import Error
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, lane_of

FLOATS = MicroKernel("float_lstm", lambda _: True, "lstm_cells.floats")
NO_SCALES = dict.fromkeys(("input", "state", "peephole", "norm", "activated"), 0.0)


def plan_cell(kernel: MicroKernel, hidden: TensorInfo, **options: object) -> Plan:
    """`options` are fields of the kernel's struct. Those that are left out are unused."""
    batch, units = hidden.shape
    parameters = {
        "units": units,
        "hidden_lane": lane_of(hidden.dtype),
        "places": (0, 1, 2, 3),
        **dict.fromkeys(("activation", "a", "b", "joins_sums", "cell_scale", "hidden_scale", "hidden_offset"), 0),
        "scales": [NO_SCALES] * 4,
        **options,
    }
    return kernel.plan(parameters, window=[batch], nanoseconds=6 * hidden.size, scratch_bytes=16 * (units + 16))


class Cell(Operator):
    """For a model, which has its own layers for the products. It gives the next state and the next cell, in float32.

    `places` says where the input, forget, cell and output gates lie, in the sums and in each four of the `vectors`:
    the biases, then any peepholes, then any norms' weights. Sums of three gates lack the first, which is coupled.
    """

    kernels = (FLOATS,)
    in_place = True

    def __init__(
        self,
        input_sums: TensorInfo,
        state_sums: TensorInfo,
        vectors: TensorInfo,
        cell: TensorInfo,
        *,
        places: Sequence[int] = (0, 1, 2, 3),
        activation: tuple[str, float, float] = ("tanh", 1.0, 1.0),
        limit: float = math.inf,
        is_coupled: bool = False,
        has_peepholes: bool = False,
        has_norms: bool = False,
    ) -> None:
        self.inputs, self.outputs = (input_sums, state_sums, vectors, cell), (cell, cell)
        rows = 12 if has_norms else 8 if has_peepholes else 4
        if cell.ndim != 2 or any(x.dtype != np.float32 for x in self.inputs):
            raise Error(f"the cell must be float32 (batch, units), like its weights, got {cell}")
        batch, units = cell.shape
        if not input_sums.shape == state_sums.shape == (batch, (4 - is_coupled) * units):
            raise Error(f"the gates {input_sums} and {state_sums} don't suit the cell {cell}")
        if vectors.shape != (rows * units,):
            raise Error(f"the biases, peepholes and norms must each have {units} elements for a gate")
        info = ActivationLayerInfo(*activation)
        self._options = {"places": places, "activation": info.function.value, "a": info.a, "b": info.b, "limit": limit}
        self._options |= {"is_coupled": is_coupled, "has_peepholes": has_peepholes, "has_norms": has_norms}

    def plan(self, strides: Sequence[Strides]) -> Program:
        return Program([(plan_cell(FLOATS, self.outputs[0], **self._options), [*map(Slot, range(6)), None])])
