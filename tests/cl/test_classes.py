"""The function classes, and what `acl.cl` shares with the CPU."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import acl
from acl import cl
from support import assert_same, random_array, random_tensor
from support.device import assert_like_cpu, on_device

X, Y = (random_array(seed, (4, 8), "float32") for seed in (1, 2))
TWINS = [name for name in cl.__all__ if name in acl.__all__ and name != "Tensor"]


def test_no_kernel_is_written_in_raw_code():
    sources = {path.name: path.read_text(encoding="utf-8") for path in Path(cl.__file__).parent.rglob("*.py")}
    assert "gemm.py" in sources
    assert [
        name for name, text in sources.items() if "raw_code" in text or "__kernel" in text or "._code" in text
    ] == []


@pytest.mark.parametrize("name", TWINS)
def test_a_twin_has_the_cpus_signature(name):
    ours, theirs = (getattr(each, "configure", each) for each in (getattr(cl, name), getattr(acl, name)))
    assert inspect.signature(ours) == inspect.signature(theirs)
    assert getattr(cl, name).__name__ == name


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("add", (X, Y[:3])),
        ("multiply", (X, Y.astype("int8"))),
        ("matmul", (X, Y)),
        ("conv2d", (X, Y)),
        ("softmax", (X, 2)),
    ],
)
def test_a_refusal_is_the_cpus(name, inputs):
    messages = []
    for module in cl, acl:
        with pytest.raises(acl.Error) as caught:
            getattr(module, name)(*inputs)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_a_function_reads_what_its_tensors_hold_when_it_runs():
    a, b, out, function = cl.Tensor(X), cl.Tensor(Y), cl.Tensor(), cl.ArithmeticAddition()
    with pytest.raises(acl.Error, match="configure"):
        function.run()
    function.configure(a, b, out, acl.ConvertPolicy.SATURATE)
    assert "__kernel void elementwise(" in function.source
    a.upload(Y)
    function.run()
    other = cl.Tensor.empty(X.shape, X.dtype)
    function.run(cl.Tensor(X), cl.Tensor(X), other)
    assert_same(out, Y + Y)
    assert_same(other, X + X)
    with pytest.raises(acl.Error, match="as it was configured"):
        function.run(a, cl.Tensor(X[:2]), other)
    with pytest.raises(acl.Error, match=r"a must be an acl\.cl\.Tensor"):
        function.configure(X, b, out)


def test_validate_needs_only_infos():
    info = cl.Tensor(X).info
    assert cl.ArithmeticAddition.validate(info, info, info)
    assert "broadcast" in cl.ArithmeticAddition.validate(info, acl.TensorInfo(3, "float32"), info).error_description


def test_a_layer_keeps_its_weights():
    x, later, weights = (random_tensor(1, shape, "int8") for shape in ((5, 5, 2), (5, 5, 2), (3, 2, 2, 2)))
    later.numpy()[:] //= 2
    codes, layer = acl.QuantizationInfo(0.5), cl.ConvolutionLayer()
    out = cl.Tensor(None, codes)
    layer.configure(on_device(x), weights, None, out, acl.ConvolutionInfo(padding=1))
    layer.prepare()
    layer.run(on_device(later), out)
    assert_like_cpu(out, acl.conv2d(later, weights, padding=1, quantization=codes))


def test_pooling_fills_its_indices():
    out, indices, layer = cl.Tensor(), cl.Tensor(), cl.PoolingLayer()
    layer.configure(cl.Tensor(X), out, acl.PoolingLayerInfo("max", 2), indices)
    layer.run()
    for got, want in zip((out, indices), acl.max_pool2d(X, 2, return_indices=True), strict=True):
        assert_like_cpu(got, np.asarray(want))


def test_the_cpus_own_members_are_refused():
    layer = cl.SoftmaxLayer()
    layer.configure(cl.Tensor(X), cl.Tensor())
    with pytest.raises(acl.Error, match="only the CPU's classes"):
        _ = layer.window


def test_the_cpu_honours_a_device_tensors_quantization():
    codes = random_tensor(1, (4, 8), "uint8")
    plain, tensor = cl.Tensor(codes.numpy()), cl.Tensor(codes)
    for _ in range(3):  # Later calls come from the cache.
        assert_same(acl.add(plain, 1), acl.add(codes.numpy(), 1))
        assert_same(acl.dequantize(tensor), codes.dequantize())
        assert_same(acl.add(tensor, 1).dequantize(), acl.add(codes, 1).dequantize())
    assert acl.Tensor(tensor).quantization == codes.quantization
