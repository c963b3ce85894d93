"""Device memory, queues, and what happens without them."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl
import pyopencl.array
import pytest

import acl
from acl import cl
from acl.cl import _device
from support import VIEWS, assert_same, random_array, random_tensor
from support.device import compare, on_device

X = random_array(0, (4, 8), "float32")


def run_python(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_a_forked_child_is_refused_and_doesnt_hang():
    code = """if True:
        import os, signal, acl, numpy as np
        from acl import cl
        g, x = acl.graph.Graph(), np.ones(4, "float32")
        g.output("y", g.add(g.input("x", (4,)), 1.0))
        model, tensor = g.build(device="opencl"), cl.add(x, x)
        model.run(x)
        if not os.fork():
            signal.alarm(20)
            for use in (lambda: model.run(x), tensor.numpy, lambda: cl.add(tensor, tensor), lambda: cl.Tensor(x)):
                try:
                    use()
                except acl.Error as error:
                    print(error, flush=True)
            os._exit(0)
        os.wait()
        print(model.run(x)["y"])"""
    printed = run_python(code)
    assert printed.count("was forked") == 4 and "[2. 2. 2. 2.]" in printed


@pytest.mark.parametrize("view", VIEWS)
def test_any_host_view_uploads(view):
    assert_same(cl.Tensor(VIEWS[view](X)), X)


@pytest.mark.parametrize("shape", [(), (0, 3), (5,)])
def test_a_tensor_keeps_its_info(shape):
    host = random_tensor(0, shape, "int8")
    tensor = pickle.loads(pickle.dumps(cl.Tensor(host)))
    assert tensor.info == host.info
    assert_same(tensor.numpy(), host.numpy())
    assert_same(tensor.dequantize(), host.dequantize())


def test_pyopencl_arrays_are_shared_both_ways():
    array = pyopencl.array.to_device(cl.default_queue(), X)
    tensor = cl.Tensor(array)
    assert tensor.array.base_data == array.base_data
    assert cl.add(array, X, out=array) is array
    assert_same(tensor, X + X)
    tensor.array.set(X)
    assert_same(array.get(), X)


def test_a_view_is_uploaded_into_and_downloaded():
    whole, want = cl.Tensor(X), X.copy()
    part = cl.Tensor(whole.array[1:, ::-2])
    part.upload(X[:3, :4])
    want[1:, ::-2] = X[:3, :4]
    assert_same(whole, want)
    assert_same(part, X[:3, :4])
    with pytest.raises(acl.Error, match=r"must be float32 \(3, 4\)"):
        part.upload(X)


def test_an_output_may_overlap_an_input():
    values = np.arange(5000, dtype="float32")
    array = cl.Tensor(values).array
    cl.add(array[:-4], array[:-4], out=array[4:])
    assert_same(array.get(), np.concatenate([values[:4], 2 * values[:-4]]))


def test_a_view_outside_its_buffer_is_refused():
    array = cl.Tensor(X).array
    with pytest.raises(acl.Error, match="within its buffer"):
        cl.Tensor(pyopencl.array.Array(array.queue, (4, 8), "float32", data=array.base_data, strides=(4096, 4)))


def test_queues_of_one_context_work_together():
    queue = pyopencl.CommandQueue(cl.default_queue().context)
    mine, usual = cl.Tensor(X, queue=queue), cl.Tensor(X)
    result = cl.add(mine, cl.add(usual, usual))
    assert result.queue == queue
    assert_same(result, X + (X + X))


def test_a_context_of_the_users_own():
    context, usual = pyopencl.Context([cl.default_queue().device]), cl.Tensor(X)
    cl.set_default_queue(context)
    try:
        result = cl.add(X, X)
    finally:
        cl.set_default_queue(usual.queue)
    assert result.queue.context == context
    assert_same(result, X + X)
    with pytest.raises(acl.Error, match="one OpenCL context"):
        cl.add(result, usual)
    with pytest.raises(acl.Error, match=r"queue must be a pyopencl\.CommandQueue"):
        cl.Tensor(X, queue="gpu")


def test_programs_are_cached_across_sizes_and_numbers():
    cl.add(X, 1.0)
    built = _device._build.cache_info().misses
    assert_same(cl.add(np.tile(X, 3), -2.5), np.tile(X, 3) - 2.5)
    assert _device._build.cache_info().misses == built


def test_numbers_that_compare_equal_are_not_confused():
    zeros = on_device(np.full(4, -0.0, "float32"))
    assert [np.signbit(cl.add(zeros, zero).numpy()).all() for zero in (0.0, -0.0)] == [False, True]
    cl.max_pool2d(X[:0, :, None, None], (1, 1))
    for size in (True, 1), (1.0, 1):
        with pytest.raises(acl.Error, match="size must be"):
            cl.max_pool2d(X[:0, :, None, None], size)


def test_threads_share_a_kernel():
    def count(start):
        total = cl.Tensor(np.full(8, start, "float32"))
        for _ in range(50):
            total = cl.add(total, 1.0)
        return total.numpy()

    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(count, range(4))), np.repeat(np.arange(50, 54, dtype="float32")[:, None], 8, 1))


def test_a_tensor_too_large_is_a_clear_error():
    column, row = cl.Tensor.empty((2**22, 1), "float32"), cl.Tensor.empty(2**22, "float32")
    with pytest.raises(MemoryError, match="add: out of device memory: a tensor takes 70,368,744,177,664 bytes"):
        cl.add(column, row)


def test_exhausted_memory_is_a_clear_error(monkeypatch):
    def refuse(size):
        raise pyopencl.MemoryError(pyopencl._cl._ErrorRecord("create_buffer", -4, "no room"))

    tensor = cl.Tensor(X)
    with monkeypatch.context() as patch:
        patch.setattr(tensor._device, "pool", refuse)
        with pytest.raises(cl.DeviceMemoryError, match="add: out of device memory: no room for a tensor of 128 bytes"):
            cl.add(tensor, tensor)
    assert_same(cl.add(tensor, tensor), X + X)


def test_released_memory_goes_back_to_the_driver():
    pool = cl.Tensor(X)._device.pool
    assert pool.held_blocks
    cl.release_memory()
    assert not pool.held_blocks


def test_a_device_refuses_what_it_cannot_do_exactly(monkeypatch):
    device = cl.Tensor(X)._device
    monkeypatch.setattr(device, "target", device.target._replace(divides_exactly=False, extensions=frozenset()))
    with pytest.raises(acl.Error, match="lacks cl_khr_fp64"):
        cl.add(np.zeros(37), 1)
    with pytest.raises(acl.Error, match="correctly rounded"):
        cl.quantize(np.zeros(37, "float32"), acl.QuantizationInfo(0.1), "int8")


def test_without_pyopencl_the_error_says_what_to_install():
    assert "pip install 'acl-compute[cl]'" in run_python("import sys; sys.modules['pyopencl'] = None; import acl.cl")


def test_without_a_device_the_error_says_what_to_install():
    code = "import acl.cl, pyopencl; pyopencl.get_platforms = list; acl.cl.Tensor([1.0])"
    assert "found no OpenCL device: install your GPU's OpenCL driver" in run_python(code, PYOPENCL_CTX="")


@pytest.mark.parametrize("largest_group", [64, 256])
def test_the_kernels_that_a_gpu_gets(monkeypatch, largest_group):
    device = cl.Tensor(X)._device
    monkeypatch.setattr(device, "target", device.target._replace(is_gpu=True, largest_group=largest_group))

    def function(m, x):
        product = m.matmul(m.softmax(x), x, quantization=acl.QuantizationInfo(0.04))
        return product, m.activation(x, "swish")

    compare(function, random_tensor(0, (largest_group // 2 + 3,) * 2, "int8"))
