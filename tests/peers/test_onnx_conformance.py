"""ONNX's own node tests and its nine light models, through the backend."""

import functools
import warnings
from pathlib import Path

import numpy as np
import pytest

import acl

onnx, reference = pytest.importorskip("onnx"), pytest.importorskip("onnx.reference")
LIGHT_MODELS = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def matches(got, wanted, case):
    same_form = (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    return same_form and np.allclose(got, wanted, case.rtol, case.atol, equal_nan=True)


def is_nearer_the_truth(results, inputs, outputs, case):
    """Expected float16 results were rounded after every step, and can be further than the tolerance from the truth."""
    if not all(x.dtype == np.float16 for x in (*inputs, *outputs)):
        return False
    feed = {spec.name: x.astype("float32") for spec, x in zip(case.model.graph.input, inputs, strict=True)}
    plain = next(each for each in node_tests() if each.name == case.name.removesuffix("_expanded"))
    trios = zip(results, outputs, reference.ReferenceEvaluator(plain.model).run(None, feed), strict=True)
    return all(
        np.allclose(got, truth, case.rtol, case.atol) and not np.allclose(wanted, truth, case.rtol, case.atol)
        for got, wanted, truth in trios
    )


@functools.cache
def node_tests():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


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
            return "more exact" if is_nearer_the_truth(results, inputs, outputs, case) else "wrong"
    return "passed"


def test_each_node_test_passes_or_is_refused():
    outcomes = {case.name: outcome(case) for case in node_tests()}
    assert {name: each for name, each in outcomes.items() if each not in ("passed", "refused", "more exact")} == {}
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
