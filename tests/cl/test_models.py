"""Whole models on the device. Each distinct kernel costs a compilation, so the tests share a few small ones."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl
import pytest

import acl
from acl import cl
from acl.graph import Graph
from support.device import counting_compiles
from support.networks import assert_near, normal

PIXELS = normal(0, 2, 6, 6, 4)


def classifier(device):
    g = Graph()
    x = g.input("x", ("batch", 6, 6, 4))
    features = g.add(g.conv2d(x, normal(1, 4, 3, 3, 4), padding=1, activation="relu", name="convolution"), x)
    scores = g.fully_connected(g.flatten(g.max_pool2d(features, 2)), normal(2, 5, 36) / 20)
    g.output("y", g.softmax(g.multiply(g.softmax(scores), 3.0)))
    return g.build(device=device)


def both(describe, inputs):
    """The model on the device, once it has given what the CPU does."""
    g = Graph()
    describe(g, *(g.input(name, x.shape, x.dtype) for name, x in inputs.items()))
    model, wanted = g.build(device="opencl"), g.build().run(inputs)
    for _ in range(2):
        for name, result in model.run(inputs).items():
            assert_near(result, wanted[name], 1e-5)
    return model


def kernels(model, inputs):
    return [row.kernel for row in model.profile(inputs)]


@pytest.fixture(scope="module")
def model():
    return classifier("opencl")


@pytest.fixture(scope="module")
def wanted():
    return classifier("cpu").run(PIXELS)["y"]


def test_a_run_is_one_upload_kernels_and_one_download(model, wanted):
    assert_near(model.run(PIXELS)["y"], wanted, 1e-5)
    first, *middle, last = kernels(model, PIXELS)
    assert (first, last, model.device) == ("opencl_upload", "opencl_download", "opencl")
    assert all(name.startswith("opencl_") and not name.endswith("load") for name in middle)


def test_sizes_may_vary(model, wanted):
    for batch in (1, 2, 0, 1):
        assert_near(model.run(PIXELS[:batch])["y"], wanted[:batch], 1e-5)


def test_memory_levels_off(model):
    memory = model._device._memory
    model.run(normal(0, 40, 6, 6, 4))
    arena, pooled = memory.arena, memory.device.pool.managed_bytes
    for batch in range(2, 40):
        model.run(normal(0, batch, 6, 6, 4))
    assert memory.arena is arena and memory.device.pool.managed_bytes == pooled


def test_a_device_tensor_is_read_where_it_is(model, wanted):
    x = cl.Tensor(PIXELS)
    assert_near(model.run(x)["y"], wanted, 1e-5)
    assert "opencl_upload" not in kernels(model, x)
    view = cl.Tensor(cl.Tensor(np.concatenate([PIXELS * 0, PIXELS])).array[2:])
    assert_near(model.run(view)["y"], wanted, 1e-5)
    with pytest.raises(acl.Error, match=r"the model takes .* got float32 \[6, 6, 4\]"):
        model.run(cl.Tensor(PIXELS[0]))


def test_device_tensors_and_arrays_may_alternate(model, wanted):
    for sign, place in (1, cl.Tensor), (-1, cl.Tensor), (1, np.array), (-1, cl.Tensor), (1, np.array):
        assert_near(model.run(place(PIXELS[::sign]))["y"], wanted[::sign], 1e-5)


def test_elementwise_steps_join_the_layer_before_them():
    def describe(g, x, gain):
        pooled = g.op("MaxPool", g.op("Transpose", x, perm=[0, 3, 1, 2]), kernel_shape=[2, 2])
        scaled = g.op("Mul", pooled, gain)
        g.output("y", g.op("Add", g.op("Tanh", scaled), scaled))

    inputs = {"x": PIXELS, "gain": normal(1, 4, 1, 1)}
    assert kernels(both(describe, inputs), inputs) == ["opencl_upload", "opencl_pooling", "opencl_download"]


def test_a_convolution_scales_its_curve():
    graph, x, weights = Graph(), normal(0, 1, 6, 7, 4), normal(1, 5, 1, 1, 4)
    y = graph.conv2d(graph.input("x", x.shape), weights, activation="hard_swish")
    graph.output("y", graph.add(graph.multiply(y, -1.5), 0.25))
    sums = x @ weights[:, 0, 0].T
    assert_near(graph.build(device="opencl").run(x)["y"], sums * (sums / 6 + 0.5).clip(0, 1) * -1.5 + 0.25)


def test_a_step_that_reads_its_neighbours_results_has_a_kernel_of_its_own():
    def describe(g, x):
        pooled = g.max_pool2d(x, 2)
        g.output("y", g.add(pooled, g.op("Transpose", pooled, perm=[0, 2, 1, 3])))

    assert kernels(both(describe, {"x": PIXELS}), PIXELS)[1:-1] == ["opencl_pooling", "opencl_elementwise"]


def test_inputs_and_outputs_of_any_size():
    def describe(g, a, b):
        g.output("sum", g.add(a, b))
        g.output("twice", g.add(b, b))

    for count in 5, 700_000:  # The first fit the pinned memory together, and the others don't.
        both(describe, {"a": normal(0, count), "b": normal(1, count)})


def test_threads_and_pickles(model, wanted):
    with ThreadPoolExecutor(4) as pool:
        for sign, result in zip([1, -1] * 8, pool.map(model.run, [PIXELS, PIXELS[::-1]] * 8), strict=True):
            assert_near(result["y"], wanted[::sign], 1e-5)
    assert "opencl_convolution" in kernels(pickle.loads(pickle.dumps(model)), PIXELS)


def test_the_cpu_runs_a_layer_that_has_no_kernel():
    def describe(g, x):
        doubled = g.add(x, x)
        g.output("y", g.concatenate([g.op("Det", doubled, name="determinant"), g.reshape(doubled, [-1])]))
        g.output("z", g.op("Det", x))

    inputs = {"x": normal(3, 2, 2, 2)}
    model = both(describe, inputs)
    rows = model.profile(inputs)
    assert "numpy" in [row.kernel for row in rows if row.name == "determinant"]
    assert "opencl_elementwise" in [row.kernel for row in rows]
    assert_near(model.run(cl.Tensor(inputs["x"]))["z"], np.linalg.det(inputs["x"]), 1e-5)


def test_shapes_that_depend_on_elements():
    def describe(g, x):
        g.output("y", g.op("NonZero", g.add(x, x)))
        g.output("z", g.op("NonZero", x))

    x = np.array([0, 1, 0, 2], "float32")
    assert both(describe, {"x": x}).run(cl.Tensor(x))["z"].tolist() == [[1, 3]]


def test_indices_are_checked():
    model = both(lambda g, i: g.output("y", g.op("Gather", normal(4, 3, 2), g.add(i, i))), {"i": np.array([0, 1])})
    assert kernels(model, np.array([0, 1])).count("opencl_download") == 1
    with pytest.raises(acl.Error, match="indices must be from -3 to 2, got 4"):
        model.run(np.array([0, 2]))


def test_a_scale_that_is_found_at_run_time():
    def describe(g, x):
        codes, scale, offset = g.op("DynamicQuantizeLinear", x, outputs=3)
        sums = g.op("MatMulInteger", codes, g.constant(np.arange(-16, 16, dtype="int8").reshape(8, 4)), offset)
        g.output("y", g.multiply(g.op("Cast", sums, to=np.dtype("float32")), g.multiply(scale, 0.5)))

    for x in normal(7, 3, 8), np.abs(normal(8, 700, 8)), np.zeros((3, 8), "float32"):
        assert all(name.startswith("opencl_") for name in kernels(both(describe, {"x": x}), x))


@pytest.mark.parametrize("filters", [3, 12])
def test_a_convolution_whose_scale_is_found_at_run_time(filters):
    weights = np.random.default_rng(0).integers(0, 256, (filters, 8, 3, 3), "uint8")

    def describe(g, x):
        codes, scale, offset = g.op("DynamicQuantizeLinear", x, outputs=3)
        sums = g.op("ConvInteger", codes, weights, offset, np.array(99, "uint8"), pads=[1, 1, 1, 1])
        g.output("y", g.multiply(g.op("Cast", sums, to=np.dtype("float32")), g.multiply(scale, 0.001)))

    x = normal(7, 2, 8, 5, 6)
    assert all(name.startswith("opencl_") for name in kernels(both(describe, {"x": x}), x))


def test_a_session_keeps_its_caches_on_the_host():
    g = Graph()
    grown = g.concatenate([g.input("past", ("length", 2)), g.add(g.input("x", (1, 2)), 1.0)])
    g.output("present", grown)
    g.output("y", g.reduce(grown, "sum", 0))
    session = g.build(device="opencl").session({"present": "past"})
    assert [session.run(np.full((1, 2), n, "float32"))["y"][0] for n in range(4)] == [1, 3, 6, 10]


def test_too_little_memory_is_an_error_that_the_model_survives(wanted, monkeypatch):
    fresh = classifier("opencl")
    with monkeypatch.context() as patch:
        patch.setattr(fresh._device._memory.device, "_largest_buffer", 100)
        with pytest.raises(cl.DeviceMemoryError, match='device="cpu"'):
            fresh.run(PIXELS)
    assert_near(fresh.run(PIXELS)["y"], wanted, 1e-5)


def test_an_arena_that_cannot_grow_leaves_the_model_its_smaller_sizes(wanted, monkeypatch):
    fresh = classifier("opencl")
    fresh.run(PIXELS)
    device = fresh._device._memory.device
    allocate = device._allocator

    def scarce(size):
        if size > 2**16:
            raise pyopencl.MemoryError(pyopencl._cl._ErrorRecord("create_buffer", -4, "no room"))
        return allocate(size)

    monkeypatch.setattr(device, "_allocator", scarce)
    with pytest.raises(cl.DeviceMemoryError, match=r'no room for .* smaller batches, or load .* device="cpu"'):
        fresh.run(normal(0, 500, 6, 6, 4))
    assert_near(fresh.run(PIXELS)["y"], wanted, 1e-5)


def test_no_device(monkeypatch):
    monkeypatch.setattr("acl.cl._device._default", None)
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    monkeypatch.setattr("pyopencl.get_platforms", list)
    with pytest.raises(acl.Error, match="found no OpenCL device"):
        classifier("opencl")
    with pytest.raises(acl.Error, match='device must be "cpu" or "opencl"'):
        classifier("gpu")


def test_kernels_shrink_their_work_groups_to_fit(monkeypatch):
    monkeypatch.setattr("acl.cl._device.group_limit", lambda kernel, device: 24)
    a, b = normal(5, 61, 70), normal(6, 70, 45)
    assert_near(cl.softmax(cl.matmul(a, b)).numpy(), acl.softmax(a @ b), 1e-4)


@pytest.mark.parametrize("limit", [1, 48])
def test_a_model_fits_a_gpu_that_allows_only_small_work_groups(wanted, monkeypatch, limit):
    usual = cl.default_queue()
    cl.set_default_queue(pyopencl.Context([usual.device]))  # It has compiled nothing yet.
    try:
        device = cl.Tensor(PIXELS)._device
        device.target = device.target._replace(is_gpu=True)
        monkeypatch.setattr("acl.cl._device.group_limit", lambda kernel, device: limit)
        with counting_compiles() as sources:
            assert_near(classifier("opencl").run(PIXELS)["y"], wanted, 1e-5)
    finally:
        cl.set_default_queue(usual)
    groups = [int(re.search(r"reqd_work_group_size\((\d+)", source)[1]) for source in sources]
    assert max(groups) > limit >= groups[-1]
