"""Sizes that vary are arguments of kernels, so new ones compile nothing and use no more and more memory."""

import numpy as np
import pytest

from acl import cl
from acl.graph import Graph
from support import random_array, random_tensor
from support.device import compare, counting_compiles
from support.networks import assert_near, counting_traces, normal


def floats(*shape):
    return random_array(sum(shape), shape, "float32")


FILTERS, DEPTHWISE, DENSE = floats(8, 3, 3, 4), floats(4, 3, 3, 1), floats(12, 8)

# A function, and its inputs for a size. Each kind of call is unlike those of the other tests, whose sizes would count.
CALLS = {
    "broadcast": (lambda m, a, b: m.maximum(a, b), lambda n: (floats(n, 2, n + 1), floats(n + 1))),
    "pooling": (lambda m, x: m.avg_pool2d(x, 3, 2, padding="same"), lambda n: [floats(n, n + 2, 2 * n, 4)]),
    "global pooling": (lambda m, x: m.global_avg_pool2d(x), lambda n: [random_tensor(0, (n, 3 * n, n), "uint8", 0.1)]),
    "softmax": (lambda m, x: m.log_softmax(x, beta=0.7), lambda n: [floats(n, 2, 7 * n)]),
    "softmax of codes": (lambda m, x: m.softmax(x), lambda n: [random_tensor(0, (1, n, 1, 9 * n), "int8", 0.1)]),
    "norm": (lambda m, x: m.rms_norm(x), lambda n: [floats(1, n, 5 * n)]),
    "reduction": (lambda m, x: m.reduce(x, "mean", (0, 2)), lambda n: [floats(n, 3, n + 4, 2)]),
    "resize": (lambda m, x: m.resize(x, (2 * x.shape[0] + 1, x.shape[1] + 3)), lambda n: [floats(n, n + 2, 3)]),
    "matmul": (lambda m, a, b: m.matmul(a, b), lambda n: (floats(2, 1, n, n + 3), floats(2, 1, n + 3, 2 * n))),
    "dense": (lambda m, x: m.fully_connected(x, DENSE), lambda n: [floats(n, 1, 2, 8)]),
    "convolution": (lambda m, x: m.conv2d(x, FILTERS, stride=2, padding="same"), lambda n: [floats(n, n, n + 5, 4)]),
    "depthwise": (lambda m, x: m.conv2d(x, DEPTHWISE, padding=1, groups=4), lambda n: [floats(1, n, n + 1, 4)]),
    "transposed": (lambda m, x: m.conv_transpose2d(x, FILTERS, stride=2), lambda n: [floats(1, n, n + 1, 4)]),
    "attention": (lambda m, q, k: m.attention(q, k, k), lambda n: (floats(2, n, 8), floats(2, n + 3, 8))),
}


def is_gpu():
    return cl.Tensor(floats(1))._device.target.is_gpu


def assert_nothing_new(compiled):
    """But on a GPU, a product's other two tilings."""
    tilings = [source for source in compiled if is_gpu() and "__slices[" in source]
    assert compiled == tilings and len(tilings) <= 2


@pytest.mark.parametrize("name", CALLS)
def test_calls(name):
    function, inputs = CALLS[name]
    for n in 2, 3:
        compare(function, *inputs(n), tolerance=2e-5)
    with counting_compiles() as compiled:
        for n in 1, 4, 5, 16, 41:
            compare(function, *inputs(n), tolerance=2e-5)
    assert_nothing_new(compiled)


def test_an_extent_that_varies_may_also_broadcast():
    for rows, others in (2, 2), (3, 3), (4, 1), (1, 5), (1, 1), (0, 1), (6, 6):
        compare(lambda m, a, b: m.absdiff(a, b), floats(rows, 1, 1, 3), floats(others, 1, 2, 3))


def test_views_that_vary():
    for n in range(2, 7):
        compare(lambda m, x: m.max_pool2d(x, (1, 2)), floats(n, 2 * n, 4), view="cropped")


def test_whole_vectors_are_assumed_on_a_gpu_only_while_they_last(monkeypatch):
    device = cl.Tensor(floats(1))._device
    monkeypatch.setattr(device, "target", device.target._replace(is_gpu=True))
    sources = [compare(lambda m, x: m.l2_normalize(x), floats(3, n), tolerance=2e-6) for n in (32, 48, 80, 50, 64, 7)]
    assert sources[0] != sources[1] == sources[2] != sources[3] == sources[4] == sources[5]


def segmenter(device):
    g = Graph()
    x = g.conv2d(g.input("x", ("batch", "height", "width", 4)), FILTERS, padding=1, activation="relu")
    gate = g.activation(g.reduce(x, "mean", (1, 2), keepdims=True), "logistic")
    g.output("y", g.softmax(g.concatenate([g.max_pool2d(g.multiply(x, gate), 2), g.avg_pool2d(x, 2)], -1)))
    return g.build(device=device)


def test_a_model_is_traced_and_compiled_once():
    model, reference = segmenter("opencl"), segmenter("cpu")
    inputs = [normal(0, *shape, 4) for shape in [(2, 8, 8), (3, 9, 30), (2, 4, 5), (7, 32, 16), (2, 8, 8), (1, 6, 7)]]
    wanted = [reference.run(x)["y"] for x in inputs]
    model.run(inputs[0])
    with counting_compiles() as compiled, counting_traces() as traces:
        for x, y in zip(inputs, wanted, strict=True):
            before = len(compiled)
            assert_near(model.run(x)["y"], y, 1e-5)
    assert_nothing_new(compiled[:before] if is_gpu() else compiled)  # A GPU has programs for a batch of 1.
    assert len(traces) == 1  # For the batch of 1.


def test_the_pool_keeps_a_few_times_what_is_needed_at_once(monkeypatch):
    device = cl.Tensor(floats(1))._device
    cl.release_memory()
    monkeypatch.setattr(device, "_busiest", 0)
    largest, most = 2**23, 0
    for size in np.random.default_rng(0).integers(1, largest, 300):
        cl.Tensor.empty(size, "uint8")
        most = max(most, device.pool.managed_bytes - device.pool.active_bytes)
    assert most < 5 * largest + 2 * device.pool.active_bytes
