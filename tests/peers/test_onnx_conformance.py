"""ONNX's own node tests and its nine light models, through the backend."""

import warnings
from pathlib import Path

import numpy as np
import onnx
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


@pytest.mark.parametrize("path", LIGHT_MODELS, ids=lambda path: path.stem)
def test_a_light_model_runs(path):
    model = acl.load(path)
    (spec,) = model.inputs
    x = (np.arange(np.prod(spec.shape)).reshape(spec.shape) / np.prod(spec.shape)).astype("float32")
    (y,) = model.run(x).values()
    wanted = as_array(onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb")))
    np.testing.assert_allclose(y, wanted, rtol=2e-3, atol=1e-7)
    assert not any(row.through_numpy for row in model.profile(x))


def test_the_backend_runs_one_node():
    backend = acl.graph.onnx_backend
    (y,) = backend.run_node(onnx.helper.make_node("Sub", ["a", "b"], ["y"]), [np.int32([5, 7]), np.int32([1])])
    assert y.tolist() == [4, 6]
    assert backend.supports_device("CPU")
    assert not backend.supports_device("CUDA")
