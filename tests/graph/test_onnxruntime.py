"""ONNX Runtime's interface."""

import os
import subprocess
import sys

import numpy as np
import pytest

import acl
from acl import onnxruntime as ort
from acl.onnxruntime.capi import onnxruntime_pybind11_state as errors
from support import onnx_files as write

X = np.float32([[1, -2]])


def model(op="Neg"):
    inputs = [write.value("x", "float32", ["n", 2]), write.value("w", "float32", [])]
    outputs = [write.value("y", "float32", ["n", 2]), write.value("z", "int64", [None, 2])]
    nodes = [write.node(op, "x", "n"), write.node("Mul", "n,w"), write.node("Cast", "x", "z", to=7)]
    return write.model(write.graph(nodes, inputs, outputs, {"w": np.float32(1)}), metadata={"key": "text"})


@pytest.fixture
def session():
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.graph_optimization_level = 1, ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model(), sess_options=options, providers=[("CPUExecutionProvider", {})])


def test_what_a_session_says_of_its_model(session):
    described = [*session.get_inputs(), *session.get_overridable_initializers(), session.get_outputs()[1]]
    assert [(each.name, each.type, each.shape) for each in described] == [
        ("x", "tensor(float)", ["n", 2]),
        ("w", "tensor(float)", []),
        ("z", "tensor(int64)", [None, 2]),
    ]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.custom_metadata_map) == ("tests", "test", {"key": "text"})


@pytest.mark.parametrize(("names", "firsts"), [(None, [-1, 1]), ([], [-1, 1]), (["z", "y", "z"], [1, -1, 1])])
def test_outputs_come_in_the_order_asked_for(session, names, firsts):
    for given in (X, X.tolist(), ort.OrtValue.ortvalue_from_numpy(X)):
        assert [each[0, 0] for each in session.run(names, {"x": given})] == firsts


def test_names_may_come_from_an_iterator_or_an_array(session):
    for names in (map(str, "zy"), np.array(["z", "y"])):
        assert [each[0, 0] for each in session.run(names, {"x": X})] == [1, -1]


def test_a_model_from_a_pipe_has_its_metadata():
    reader, writer = os.pipe()
    with open(reader, "rb"):
        with open(writer, "wb") as pipe:
            pipe.write(model())
        session = ort.InferenceSession(f"/dev/fd/{reader}", providers="CPUExecutionProvider")
    assert session.get_modelmeta().graph_name == "test"


def test_binding(session):
    binding, x, y = session.io_binding(), X.copy(), np.zeros_like(X)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, 1, y.shape, y.ctypes.data)
    x *= 2
    session.run_with_iobinding(binding)
    assert y.tolist() == [[-2, 4]] and binding.get_outputs()[0].data_type() == "tensor(int64)"
    assert [each.tolist() for each in binding.copy_outputs_to_cpu()] == [[[2, -4]], [[-2, 4]]]
    binding.bind_cpu_input("x", np.zeros((2, 2), "float32"))
    with pytest.raises(errors.InvalidArgument, match="is bound to"):
        session.run_with_iobinding(binding)
    assert y.tolist() == [[-2, 4]]


def test_errors_have_onnx_runtimes_classes(session, tmp_path):
    for source, kind in [
        (tmp_path / "absent.onnx", errors.NoSuchFile),
        (model()[:40], errors.InvalidProtobuf),
        (model("Mystery"), errors.NotImplemented),
    ]:
        with pytest.raises(kind):
            ort.InferenceSession(source)
    for names, feed in [(None, {}), (None, {"x": X.astype(float)}), (["other"], {"x": X})]:
        with pytest.raises(errors.InvalidArgument):
            session.run(names, feed)
    with pytest.raises(acl.Error, match="weights are those of its file"):
        ort.SessionOptions().add_initializer("w", ort.OrtValue.ortvalue_from_numpy(X))


def test_another_provider_is_left_out_with_a_warning():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        assert ort.InferenceSession(model(), providers=["CUDAExecutionProvider"]).get_providers() == [
            "CPUExecutionProvider"
        ]


def test_install():
    script = """if True:
        import acl, importlib.util
        acl.onnxruntime.install()
        import onnxruntime.capi.onnxruntime_pybind11_state
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail
        assert onnxruntime is acl.onnxruntime and issubclass(Fail, acl.Error)
        assert importlib.util.find_spec("onnxruntime")
    """
    subprocess.run([sys.executable, "-c", script], check=True)
