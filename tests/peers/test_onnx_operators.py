"""Against ONNX Runtime, the forms of rarer operators that ONNX's own tests leave out."""

import numpy as np
import onnxruntime
import pytest

import acl
from support import onnx_files as write
from support.networks import normal

f32, i64 = np.float32, np.int64
STEPS = [normal(0, 4, 2, 3)]


def recurrent(gates, directions=1):
    return [*STEPS, normal(1, directions, 5 * gates, 3), normal(2, directions, 5 * gates, 5)]


def deformable(offset_group):
    offsets, mask = 3 * normal(2, 2, 12 * offset_group, 4, 4), normal(4, 2, 6 * offset_group, 4, 4)
    return [normal(0, 2, 6, 7, 5), normal(1, 4, 3, 3, 2), offsets, normal(3, 4), mask]


WINDOW = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
PARAMETERS = {"activation_alpha": [0.3, 0.7], "activation_beta": [0.4, 1.5]}
CASES = [
    *(("DeformConv", deformable(count), 22, {**WINDOW, "group": 2, "offset_group": count}) for count in (1, 3)),
    ("Col2Im", [normal(0, 2, 12, 16), i64([7, 5]), i64([3, 2])], 18, WINDOW),
    (
        "MaxRoiPool",
        [normal(0, 2, 3, 9, 9), f32([[1, 1, 3, 13, 9], [0, -9, 5, 30, 5]])],
        21,
        {"pooled_shape": [2, 3], "spatial_scale": 0.5},
    ),
    ("LSTM", recurrent(4), 21, {"hidden_size": 5, "input_forget": 1}),
    ("GRU", recurrent(3), 21, {"hidden_size": 5, "activations": ["HardSigmoid", "ScaledTanh"], **PARAMETERS}),
    (
        "RNN",
        recurrent(1, 2),
        21,
        {"hidden_size": 5, "direction": "bidirectional", "activations": ["Affine", "Elu"], **PARAMETERS},
    ),
    ("BatchNormalization", [*STEPS, *np.abs(normal(1, 4, 2, 3))], 7, {"spatial": 0}),
    ("Celu", STEPS, 21, {"alpha": 0.3}),
    ("HammingWindow", [i64(7)], 17, {"periodic": 0}),
    ("Hardmax", STEPS, 11, {}),
    ("CenterCropPad", [*STEPS, i64([1, 6])], 18, {"axes": [0, -1]}),
]


def build(op, inputs, opset, attributes):
    feeds = {f"x{at}": np.asarray(array) for at, array in enumerate(inputs)}
    given = [write.value(name, array.dtype, array.shape) for name, array in feeds.items()]
    return write.model(
        write.graph([write.node(op, ",".join(feeds), **attributes)], given, [write.field(1, "y")]), {"": opset}
    ), feeds


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_an_operator(case):
    data, feeds = build(*case)
    (want,) = onnxruntime.InferenceSession(data).run(None, feeds)
    np.testing.assert_allclose(acl.load(data).run(feeds)["y"], want, 1e-4, 1e-4, strict=True)


def test_integers_to_negative_powers():
    data, feeds = build("Pow", [np.int32([0, -2, -1, 1]), np.int32([-1, -2, -3, -5])], 21, {})
    assert acl.load(data).run(feeds)["y"].tolist() == [-(2**31), 0, -1, 1]


def test_draws_follow_their_probabilities():
    data, feeds = build(
        "Multinomial", [f32([[0, np.log(3), -np.inf], [500, 0, 500]])], 21, {"sample_size": 4000, "seed": 1.0}
    )
    drawn = acl.load(data).run(feeds)["y"]
    assert drawn.dtype == np.int32
    np.testing.assert_allclose(
        [np.bincount(row, minlength=3) / 4000 for row in drawn], [[0.25, 0.75, 0], [0.5, 0, 0.5]], 0.1
    )
    data, feeds = build("Bernoulli", [np.tile(f32([0, 0.25, 1]), (4000, 1))], 21, {"seed": 1.0})
    np.testing.assert_allclose(acl.load(data).run(feeds)["y"].mean(0), [0, 0.25, 1], 0.1)
