from __future__ import annotations

import numpy as np
import torch

import acl
from benchmarks.peers import ort_op
from benchmarks.race import Case, Runs, require_close, sample


def lstm(steps: int, batch: int, inputs: int, units: int) -> Case:
    def build(threads: int) -> Runs:
        x, state = sample((steps, batch, inputs), "float32"), np.zeros((batch, units), "float32")
        peer, tensor = torch.nn.LSTM(inputs, units).requires_grad_(False), torch.from_numpy(x)
        # PyTorch's gates are in the order input, forget, cell, output.
        weights, recurrent, biases, more = (
            each.numpy().reshape(4, units, *each.shape[1:]) for each in peer.parameters()
        )
        biases, outputs, layer = biases + more, [acl.Tensor() for _ in range(4)], acl.LSTMLayer()
        input_gate = acl.LSTMParams(weights[0], recurrent[0], biases[0])
        layer.configure(x, *weights[1:], *recurrent[1:], *biases[1:], state, state, *outputs, input_gate)
        layer.run()
        require_close(outputs[-1], peer(tensor)[0], 1e-4)
        constants = [each[[0, 3, 1, 2]].reshape(1, 4 * units, -1) for each in (weights, recurrent, biases)]
        constants[2] = np.pad(constants[2][..., 0], [(0, 0), (0, 4 * units)])
        ort = ort_op("LSTM", [x, *zip(constants)], threads, hidden_size=units)
        return {"acl": layer.run, "torch": lambda: peer(tensor), "ort": ort}

    return Case(f"lstm {steps}x{batch}x{inputs} to {units}", build, 0, steps * batch * 4 * units * (inputs + units))


CASES = [lstm(1, 1, 128, 128), lstm(100, 1, 64, 128), lstm(50, 16, 256, 256)]
