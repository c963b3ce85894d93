import numpy as np
import pytest

import acl
from support import onnx_files as files
from support import random_array


def product(low, high, has_zero_points, outputs=("y",), in_branch=False):
    """The model, its input, and the real weights."""
    rng, dtype = np.random.default_rng(0), "int8" if low < 0 else "uint8"
    constants = {"codes": rng.integers(low, high, (70, 21), dtype), "scales": random_array(1, (3, 21), "float32")}
    zero_points = rng.integers(low, high, (3, 21), dtype) * has_zero_points
    weights = (constants["codes"] - zero_points.repeat(32, 0)[:70].astype(float)) * constants["scales"].repeat(32, 0)[
        :70
    ]
    if has_zero_points:
        constants["zero_points"] = zero_points
    nodes = [files.node("DequantizeLinear", ",".join(constants), "w", axis=0, block_size=32)]
    nodes.append(files.node("MatMul", "x,w", "z" if in_branch else "y"))
    if in_branch:
        other = files.graph([files.node("Neg", "x", "n")], outputs=["n"])
        nodes = [files.node("If", "yes", then_branch=files.graph(nodes, outputs=["z"]), else_branch=other)]
        constants["yes"] = np.array(True)
    body = files.graph(nodes, [files.value("x", "float32", ["n", 70])], outputs, constants)
    return acl.load(files.model(body)), random_array(2, (3, 70), "float32"), weights


def is_narrow(model, x):
    return any("narrow" in row.kernel for row in model.profile(x))


@pytest.mark.parametrize(("low", "high"), [(-8, 8), (0, 16), (-128, 128), (0, 256)])
@pytest.mark.parametrize(("has_zero_points", "in_branch"), [(False, False), (True, False), (True, True)])
def test_blocks_stay_narrow(low, high, has_zero_points, in_branch):
    model, x, weights = product(low, high, has_zero_points, in_branch=in_branch)
    np.testing.assert_allclose(model.run(x)["y"], x @ weights, atol=3e-5 * high)
    assert is_narrow(model, x) == (has_zero_points or low < 0)


def test_weights_with_another_reader_keep_their_layout():
    model, x, weights = product(-8, 8, True, outputs=("y", "w"))
    results = model.run(x)
    np.testing.assert_allclose(results["w"], weights, rtol=1e-6)
    np.testing.assert_allclose(results["y"], x @ weights, atol=3e-4)
