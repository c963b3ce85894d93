import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from support import SEEDS, assert_same, check_function, quantized, random_array, real, using_tier

GATES = ("input", "forget", "cell", "output")
BIASES = dict(zip(GATES, ("input_gate_bias", "forget_gate_bias", "cell_bias", "output_gate_bias"), strict=True))
PARTS = st.sets(st.sampled_from(["input gate", "peepholes", "norms", "projection", "clips"]))
STEPS, UNITS = st.sampled_from([(), (1,), (3,)]), st.sampled_from([5, 16, 37])


def real_weights(seed, parts, inputs, units):
    """By the names of the arguments."""
    width, shapes = 6 if "projection" in parts else units, {}
    for gate in GATES[0 if "input gate" in parts else 1 :]:
        shapes |= {f"input_to_{gate}_weights": (units, inputs), f"recurrent_to_{gate}_weights": (units, width)}
        shapes[BIASES[gate]] = (units,)
        if "peepholes" in parts and gate != "cell":
            shapes[f"cell_to_{gate}_weights"] = (units,)
        if "norms" in parts:
            shapes[f"{gate}_layer_norm_weights"] = (units,)
    if "projection" in parts:
        shapes |= {"projection_weights": (width, units), "projection_bias": (width,)}
    rng = np.random.default_rng(seed)
    return {name: rng.uniform(-0.3, 0.3, shape) for name, shape in shapes.items()}, width


def formula(weights, x, state, cell, cell_clip=np.inf, projection_clip=np.inf):
    """The last state and cell, every state, and the last gates."""

    def gate(name, row):
        total = row @ weights[f"input_to_{name}_weights"].T + state @ weights[f"recurrent_to_{name}_weights"].T
        total += weights.get(f"cell_to_{name}_weights", 0) * cell
        if (norm := weights.get(f"{name}_layer_norm_weights")) is not None:
            total = (total - total.mean(-1, keepdims=True)) / total.std(-1, keepdims=True) * norm
        total += weights[BIASES[name]]
        return np.tanh(total) if name == "cell" else 1 / (1 + np.exp(-total))

    states = []
    for row in x.reshape(-1, *x.shape[-2:]):
        forget = gate("forget", row)
        enter = [gate("input", row)] if "input_gate_bias" in weights else []
        cell = np.clip(forget * cell + (enter or [1 - forget])[0] * gate("cell", row), -cell_clip, cell_clip)
        leave = gate("output", row)
        state = leave * np.tanh(cell)
        if "projection_weights" in weights:
            state = state @ weights["projection_weights"].T + weights["projection_bias"]
            state = np.clip(state, -projection_clip, projection_clip)
        states.append(state)
    return state, cell, np.reshape(states, (*x.shape[:-1], -1)), np.hstack([*enter, cell, forget, leave])


def configured(kind, weights, numbers=None, **arguments):
    function, optional = kind(), {name: weights[name] for name in acl.LSTMParams._fields if name in weights}
    required = {name: each for name, each in weights.items() if name not in optional}
    function.configure(**required, **arguments, lstm_params=acl.LSTMParams(**optional, **numbers or {}))
    return function


def states(state, cell, new_state, new_cell):
    return {"output_state_in": state, "cell_state_in": cell, "output_state_out": new_state, "cell_state_out": new_cell}


@given(SEEDS, STEPS, UNITS, st.sampled_from(["float32", "float16"]))
def test_rnn(seed, steps, units, dtype):
    shapes = (*steps, 2, 7), (units, 7), (units, units), (units,), (2, units)
    x, weights, recurrent, bias, state = (random_array(seed + i, shape, dtype) / 4 for i, shape in enumerate(shapes))
    want, out, function = [real(state)], acl.Tensor(), acl.RNNLayer()
    function.configure(x, weights, recurrent, bias, state, out)
    for _ in range(2):
        function.run()
        for row in real(x).reshape(-1, 2, 7):
            want.append(np.tanh(row @ real(weights).T + bias + want[-1] @ real(recurrent)))
    every = out.numpy().reshape(-1, 2, units)
    np.testing.assert_allclose(every, want[-len(every) :], atol=1e-5 if dtype == "float32" else 1e-2)
    assert_same(state, every[-1])


@given(SEEDS, PARTS, STEPS, UNITS, st.sampled_from(["float32", "float16"]))
def test_lstm(seed, parts, steps, units, dtype):
    weights, width = real_weights(seed, parts, 7, units)
    weights = {name: each.astype(dtype) for name, each in weights.items()}
    inputs = [random_array(seed, shape, dtype) for shape in ((*steps, 2, 7), (2, width), (2, units))]
    outputs, clips = [acl.Tensor() for _ in range(4)], (0.4, 0.2) if "clips" in parts else ()
    options = dict(zip(("cell_threshold", "projection_threshold"), clips, strict=False))
    tensors = states(*inputs[1:], *outputs[:2]) | {"out": outputs[2], "scratch_buffer": outputs[3]}
    check_function(configured(acl.LSTMLayer, weights, x=inputs[0], **tensors, **options), inputs, outputs)
    wanted = formula({name: real(each) for name, each in weights.items()}, *map(real, inputs), *clips)
    for got, want in zip(outputs, wanted, strict=True):
        np.testing.assert_allclose(got.numpy(), want, atol=1e-5 if dtype == "float32" else 1e-2)


def test_states_may_be_stepped_in_place():
    weights = {name: each.astype("float32") for name, each in real_weights(0, {"input gate"}, 7, 9)[0].items()}
    x, state, cell = (random_array(1, shape, "float32") for shape in ((2, 7), (2, 9), (2, 9)))
    want = formula(weights, np.stack([x] * 3), real(state), real(cell))
    tensors = states(state, cell, state, cell) | {"out": acl.Tensor(), "scratch_buffer": acl.Tensor()}
    function = configured(acl.LSTMLayer, weights, x=x, **tensors)
    for _ in range(3):
        function.run()
    np.testing.assert_allclose([state, cell], want[:2], atol=1e-5)


def codes(values, scale, dtype, offset=0):
    return quantized(np.rint(values / scale) + offset, scale, offset, dtype)


def on_two_tiers(run):
    outputs = run()
    if "scalar" in acl.cpu_info().available:
        with using_tier("scalar"):
            for got, want in zip(outputs, run(), strict=True):
                assert_same(got, want)
    return outputs


@given(SEEDS, UNITS)
def test_lstm_of_fixed_formats(seed, units):
    weights, rng = real_weights(seed, {"input gate"}, 7, units)[0], np.random.default_rng(seed)
    for name, each in weights.items():
        weights[name] = codes(each, 0.004, "uint8", 100) if each.ndim == 2 else codes(each, 0.004 / 128, "int32")
    x, state = (codes(rng.uniform(-1, 0.99, (3, size)), 1 / 128, "uint8", 128) for size in (7, units))
    cell = codes(rng.uniform(-3, 3, (3, units)), 2**-11, "int16")

    def run():
        outputs, function = [acl.Tensor(), acl.Tensor()], acl.LSTMLayerQuantized()
        function.configure(x, **weights, **states(state, cell, *outputs))
        check_function(function, [x, state, cell], outputs)
        return outputs

    new_state, new_cell = on_two_tiers(run)
    want = formula({name: real(each) for name, each in weights.items()}, *map(real, (x, state, cell)))
    np.testing.assert_allclose(real(new_state), want[0], atol=0.6 / 128)
    np.testing.assert_allclose(real(new_cell), want[1], atol=2 * 2**-11)


@given(SEEDS, PARTS, UNITS)
def test_qlstm(seed, parts, units):
    (weights, width), rng = real_weights(seed, parts, 7, units), np.random.default_rng(seed)
    x, state = (
        codes(rng.uniform(-1, 1, (3, 7)), 0.01, "int8", 9),
        codes(rng.uniform(-1, 1, (3, width)), 0.02, "int8", -7),
    )
    cell = codes(rng.uniform(-3, 3, (3, units)), 2**-12, "int16")
    for name, each in weights.items():
        if name.endswith("weights"):
            weights[name] = codes(
                each, rng.uniform(1, 2) * (0.003 if each.ndim == 2 else 1e-5), f"int{16 // each.ndim}"
            )
    steps = {"projection_bias": ("projection_weights", 0.008)}
    for gate, name in BIASES.items():
        steps[name] = (
            (f"{gate}_layer_norm_weights", 1 / 1024) if "norms" in parts else (f"input_to_{gate}_weights", 0.01)
        )
    for name in steps.keys() & weights.keys():
        weights[name] = codes(weights[name], weights[steps[name][0]].quantization.scale * steps[name][1], "int32")
    clips = (0.4, 0.2) if "clips" in parts else ()
    numbers = dict(zip(("cell_clip", "projection_clip"), clips, strict=False))
    numbers |= {"hidden_state_scale": 0.008, "hidden_state_zero": 1, "cell_intermediate_scale": 3e-4}

    def run():
        outputs = [acl.Tensor() for _ in range(3)]
        function = configured(
            acl.QLSTMLayer, weights, numbers, x=x, out=outputs[2], **states(state, cell, *outputs[:2])
        )
        check_function(function, [x, state, cell], outputs)
        return outputs

    new_state, new_cell, out = on_two_tiers(run)
    want = formula({name: real(each) for name, each in weights.items()}, *map(real, (x, state, cell)), *clips)
    np.testing.assert_allclose(real(new_state), want[0], atol=0.022 if "projection" in parts else 0.011)
    np.testing.assert_allclose(real(new_cell), want[1], atol=2e-3)
    assert_same(out, new_state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cell_bias": np.zeros(8, "float32")}, r"cell_bias must be float32 \(9,\)"),
        ({"cell_bias": None}, "cell_bias must be"),
        ({"input_gate_bias": np.zeros(9, "float32")}, "input_gate_bias needs input_to_input_weights"),
        ({"projection_bias": np.zeros(9, "float32")}, "projection_bias needs projection_weights"),
        ({"cell_to_forget_weights": np.zeros(9, "float32")}, "cell_to_output_weights must be"),
        ({"x": np.zeros((2, 7))}, "x must be float32 or float16"),
        ({"x": np.zeros((3, 7), "float32")}, r"output_state_in must be float32 \(3, 9\)"),
        ({"cell_threshold": -1}, "cell_threshold must be positive"),
    ],
)
def test_refusals(change, message):
    given = {name: each.astype("float32") for name, each in real_weights(0, set(), 7, 9)[0].items()}
    given |= states(*np.zeros((2, 2, 9), "float32"), acl.Tensor(), acl.Tensor())
    given |= {"x": np.zeros((2, 7), "float32"), "out": acl.Tensor(), "scratch_buffer": acl.Tensor()}
    with pytest.raises(acl.Error, match=message):
        configured(acl.LSTMLayer, given | change)
