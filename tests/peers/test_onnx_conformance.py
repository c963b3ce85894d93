"""ONNX's own node tests and its nine light models, through the backend."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import acl

LIGHT_MODELS = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))


# All that is refused: what the message says, and the tests that it may be said of.
REFUSED = {
    "the type bfloat16": "bfloat16|bf16",
    "the type float(4e2m1|8e4m3fn|8e4m3fnuz|8e5m2|8e5m2fnuz|8e8m0)": "float[48]e|e[45]m[23]",
    "the type u?int[24]": "^(cast|castlike|quantizelinear|dequantizelinear)_.*int[24]",
    "the type string": "^(equal_string|regex_|string_|strnormalizer_|ai_onnx_ml_label_encoder)",
    "an input or output of (sequence|optional) type|Optional with a type": "seq|opt",
    r"operator ai\.onnx\.ml\.\w+": "^ai_onnx_ml_",
    r"operator ai\.onnx\.preview\.training\.\w+": "^(adagrad|adam|momentum|nesterov_momentum)",
    "operator (RegexFullMatch|StringConcat|StringNormalizer|StringSplit|TfIdfVectorizer)": "^(regex|str|tfidf)",
    "operator (ImageDecoder|DequantizePacked)": "^(image_decoder|dequantizepacked)_",
    "BatchNormalization with (3 outputs|training_mode=1)": "^batchnorm_.*_training_mode$",
    ".*training mode is not supported": "^training_dropout",
    ".*doesn't run the random operators .*": "^bernoulli",
    "AveragePool with dilations, ceil_mode and count_include_pad together": "^averagepool_3d_dilations_large",
    "Scan before opset 9": "^scan_sum$",
}


def is_listed(name, refusal):
    name, message = name.removeprefix("test_").lower(), str(refusal)
    reasons = message.partition("isn't supported: ")[2].split("; ") if "isn't supported: " in message else [message]
    allowed = [said for said, tests in REFUSED.items() if re.search(tests, name)]
    return all(any(re.fullmatch(said, reason) for said in allowed) for reason in reasons)


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def matches(got, wanted, case):
    same_form = (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    return same_form and np.allclose(got, wanted, case.rtol, case.atol, equal_nan=True)


def outcome(case):
    try:
        prepared = acl.graph.onnx_backend.prepare(case.model)
        for inputs, outputs in case.data_sets:
            results = prepared.run(list(inputs))
            if not all(matches(got, as_array(wanted), case) for got, wanted in zip(results, outputs, strict=True)):
                return "wrong"
    except acl.Error as error:
        return "refused" if is_listed(case.name, error) else f"failed: {error}"
    return "passed"


def test_each_node_test_passes_or_is_listed_as_refused():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    outcomes = {case.name: outcome(case) for case in cases}
    assert {name: each for name, each in outcomes.items() if each not in ("passed", "refused")} == {}
    assert "passed" in outcomes.values()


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
