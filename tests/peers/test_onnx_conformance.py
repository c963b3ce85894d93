"""ONNX's own node tests and its nine light models, through the backend."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import acl

LIGHT_MODELS = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def matches(got, wanted, case):
    same_form = (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    return same_form and np.allclose(got, wanted, case.rtol, case.atol, equal_nan=True)


def outcome(case):
    try:
        prepared = acl.graph.onnx_backend.prepare(case.model)
    except acl.Error as error:
        return "refused" if "isn't supported" in str(error) or "random" in str(error) else f"failed: {error}"
    for inputs, outputs in case.data_sets:
        try:
            results = prepared.run(list(inputs))
        except acl.Error as error:  # Whether Dropout is training can be an input.
            return "refused" if "training mode" in str(error) else f"failed: {error}"
        if not all(matches(got, as_array(wanted), case) for got, wanted in zip(results, outputs, strict=True)):
            return "wrong"
    return "passed"


def test_each_node_test_passes_or_is_refused():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    outcomes = {case.name: outcome(case) for case in cases}
    assert {name: each for name, each in outcomes.items() if each not in ("passed", "refused")} == {}
    assert list(outcomes.values()).count("passed") > 0.8 * len(outcomes)


def with_random_weights(path):
    """The files fill each weight with one number, which would give every class the same score."""
    model, rng = onnx.load(path), np.random.default_rng(0)
    graph = model.graph
    shapes = {tensor.name: as_array(tensor) for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = shapes[node.input[0]]
        spread = np.sqrt(12 / np.prod(shape[1:]))
        draws = rng.random(shape, np.float32)
        weights = (draws - np.float32(0.5)) * np.float32(spread) if len(shape) > 1 else draws / 2 + np.float32(0.5)
        graph.initializer.append(onnx.numpy_helper.from_array(weights, node.output[0]))
        graph.node.remove(node)
    if graph.node[-1].op_type == "Softmax":  # It would hide all but the highest score.
        graph.node[-1].op_type = "Identity"
        del graph.node[-1].attribute[:]
    model.ir_version = max(model.ir_version, 4)
    return model.SerializeToString()


@pytest.mark.parametrize("path", LIGHT_MODELS, ids=lambda path: path.stem)
def test_a_light_model_gives_what_onnx_runtime_does(path):
    data, options = with_random_weights(path), onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = acl.load(data)
    (spec,) = model.inputs
    x = np.random.default_rng(1).standard_normal(spec.shape, np.float32)
    (y,), (wanted,) = model.run(x).values(), onnxruntime.InferenceSession(data, options).run(None, {spec.name: x})
    assert np.linalg.norm(y - wanted) < 1e-3 * np.linalg.norm(wanted - wanted.mean())
    assert not any(row.through_numpy for row in model.profile(x))


def test_the_backend_runs_one_node():
    backend = acl.graph.onnx_backend
    (y,) = backend.run_node(onnx.helper.make_node("Sub", ["a", "b"], ["y"]), [np.int32([5, 7]), np.int32([1])])
    assert y.tolist() == [4, 6]
    assert backend.supports_device("CPU")
    assert not backend.supports_device("CUDA")
