"""Weights that a model keeps narrower than its file has them."""

import pickle

import numpy as np
import pytest

import acl
from support import onnx_files as files
from support.networks import assert_near, load, normal
from support.onnx_files import graph, node, value

X, FIRST, SECOND, BIAS = normal(0, 5, 200), normal(1, 200, 96), normal(2, 40, 96), normal(3, 40)
LAYERS = [node("MatMul", "x,first", "h"), node("Relu", "h", "r"), node("Gemm", "r,second,bias", transB=1)]


def model(nodes, name="x", **constants):
    inputs = [value(name, "float32", [None, 200]), value("flag", "bool", [])]
    nodes = nodes if name == "x" else [node("Identity", name, "x"), *nodes]
    return files.model(graph(nodes, inputs, constants={"first": FIRST, "second": SECOND, "bias": BIAS} | constants))


def narrow_layers(loaded, feed):
    return len({row.name for row in loaded.profile(feed) if "narrow" in row.kernel})


@pytest.mark.parametrize(("weights", "least", "most"), [("int8", 1e-3, 0.02), ("int4", 0.02, 0.2)])
@pytest.mark.parametrize("is_branch", [False, True])
def test_weights_are_quantized_at_load(weights, least, most, is_branch):
    branches = {"then_branch": graph(LAYERS), "else_branch": graph([node("MatMul", "x,first")])}
    data = model([node("If", "flag", **branches)] if is_branch else LAYERS)
    loaded, feed = acl.load(data, weights=weights), {"x": X, "flag": np.array(True)}
    (y,), wanted = loaded.run(feed).values(), np.maximum(X @ FIRST, 0) @ SECOND.T + BIAS
    assert least < np.linalg.norm(y - wanted) / np.linalg.norm(wanted) < most
    assert narrow_layers(loaded, feed) == 2
    pickled = pickle.dumps(loaded)
    assert len(pickled) < len(data) / 2
    np.testing.assert_array_equal(*pickle.loads(pickled).run(feed).values(), y)


@pytest.mark.parametrize("weights", ["int3", 4, ["int4"]])
def test_other_widths_are_refused(weights):
    with pytest.raises(acl.Error, match="weights"):
        acl.load(model(LAYERS), weights=weights)


@pytest.mark.parametrize("is_exact", [True, False])
def test_a_decoders_weights_are_narrowed_only_if_none_changes(is_exact):
    first = FIRST.astype("float16").astype("float32")
    first[-1, -1] += np.float32(0 if is_exact else 1e-6)
    loaded, feed = acl.load(model(LAYERS, "past", first=first)), {"past": X, "flag": np.array(True)}
    assert_near(loaded.run(feed)["y"], np.maximum(X.astype("float64") @ first, 0) @ SECOND.T + BIAS, 2e-6)
    assert narrow_layers(loaded, feed) == is_exact


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("rows", [1, 6])
def test_products_of_one_input_are_joined_where_they_are_alike(bits, rows):
    x, rng, nodes, constants, wanted = normal(0, rows, 96), np.random.default_rng(0), [], {}, {}
    for name, columns, block_size in (("a", 24, 32), ("b", 7, 32), ("c", 40, 16), ("d", 33, 32)):
        codes, scales = acl.quantize_blocks(normal(columns, columns, 96), bits=bits, block_size=block_size)
        zeros, bias = rng.integers(0, 256, (columns, -(-96 // block_size * bits // 8)), "uint8"), normal(1, columns)
        constants |= {f"{name}1": codes, f"{name}2": scales.ravel(), f"{name}3": zeros, f"{name}5": bias}
        form = {"K": 96, "N": columns, "bits": bits, "block_size": block_size, "domain": "com.microsoft"}
        nodes.append(node("MatMulNBits", f"x,{name}1,{name}2,{name}3,,{name}5", name, **form))
        wanted[name] = x @ acl.gather_blocks(codes, np.arange(columns), scales, zeros, bits=bits).T + bias
    loaded = load(nodes, {"x": x}, constants, list(wanted))
    assert sum("narrow" in row.kernel for row in loaded.profile(x)) == 2
    for results in (loaded.run(x), pickle.loads(pickle.dumps(loaded)).run(x)):
        for name, y in wanted.items():
            assert_near(results[name], y)
