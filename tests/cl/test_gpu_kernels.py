"""The forms of products, depthwise convolution and attention that only a GPU gets, on whatever device there is."""

import numpy as np
import pytest

import acl
from acl import cl
from acl.cl._calls import on_device as sent_to_device
from acl.cl._kernels import convolution, gemm
from acl.cl._kernels.tiling import Extents, Tiling, best_tiling
from acl.core.sizes import Trace
from acl.functions._call import call
from acl.operators.attention import Attention
from support import random_array, random_tensor
from support.device import assert_like_cpu, compare, on_device
from support.networks import normal


@pytest.fixture
def gpu(monkeypatch):
    """Makes the device pass for a GPU with these limits."""
    device = cl.Tensor(normal(0, 1))._device

    def become(**limits):
        monkeypatch.setattr(device, "target", device.target._replace(is_gpu=True, **limits))
        return device.target

    yield become
    cl.release_memory()  # And the plans that were made so.


@pytest.mark.parametrize(
    ("chosen", "kind", "sizes"),
    [
        (Tiling((16, 8), (2, 2), 1, 16), "float32", (130, 20, 68)),
        (Tiling((8, 16), (1, 2), 1, 16), "int8", (33, 35, 131)),
        (Tiling((8, 8), (1, 1), 4, 16), "int8", (37, 70, 35)),
        (Tiling((4, 4), (1, 1), 16, 8), "float32", (18, 132, 20)),
        (Tiling((32, 4), (1, 1), 1, 16), "float32", (9, 16, 20)),
    ],
)
def test_a_tiling(monkeypatch, chosen, kind, sizes):
    monkeypatch.setattr(gemm, "best_tiling", lambda *_: chosen)
    a, b = random_array(1, (2, *sizes[:2]), kind), random_array(2, (2, *sizes[1:]), kind)
    cl.release_memory()
    (source,) = compare(lambda m, a, b: m.matmul(a, b), a, b, tolerance=5e-5)
    cl.release_memory()
    assert f"slices[{chosen.local_elements}]" in source


@pytest.mark.parametrize("largest_group", [1, 16, 64, 128, 256])
@pytest.mark.parametrize("element_bytes", [4, 8])
def test_tilings_keep_within_a_device(gpu, largest_group, element_bytes):
    target = gpu(compute_units=24, largest_group=largest_group)
    for extents in np.random.default_rng(0).choice([5, 30, 100, 1000, 9000], (50, 3)).tolist():
        chosen = best_tiling(target, Extents(1, *extents), (2, 1), element_bytes)
        assert chosen.group_size <= largest_group and chosen.vectors[1] == 1
        assert chosen.local_elements * element_bytes <= 32768


def test_a_few_tilings_serve_every_length(gpu):
    target = gpu(compute_units=132, largest_group=256)
    found = [best_tiling(target, Extents(1, Trace().input(n), 384, 384), (2, 2), 4) for n in range(2, 40000, 199)]
    assert len(set(found)) == 3
    assert found[0].teams > 1 and found[-1].vectors == (2, 2)


def test_a_convolution_in_small_groups(gpu):
    gpu(compute_units=4, largest_group=16)
    compare(
        lambda m, *inputs: m.conv2d(*inputs, padding=1), normal(0, 2, 5, 6, 3), normal(1, 9, 3, 3, 3), tolerance=1e-5
    )


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_depthwise_columns(gpu, monkeypatch, layout):
    """Eleven rows are made as six and five."""
    gpu(compute_units=1)
    monkeypatch.setattr(convolution, "_BUSY_ITEMS", 1)
    shapes = ((2, 21, 5, 8), (8, 3, 3, 1)) if layout == "NHWC" else ((2, 3, 21, 5), (3, 1, 3, 3))
    x, weights = (random_tensor(seed, shape, "int8") for seed, shape in enumerate(shapes))
    options = {"stride": 2, "padding": 1, "layout": layout, "quantization": acl.QuantizationInfo(0.6, 11)}
    compare(lambda m, *inputs: m.depthwise_convolution(*inputs, **options), x, weights)


def attend(*tensors, out=None, **options):
    return call("attention", Attention, (*tensors, None, None, None), out, **options)


@pytest.mark.parametrize("compute_units", [100, 1])
def test_attention(gpu, compute_units):
    """Few queries share out their keys, and many don't. Some have no key left, and one meets a NaN."""
    gpu(compute_units=compute_units, largest_group=64)
    keep, bias = random_array(0, (2, 1, 70, 90), "bool"), normal(3, 70, 90)
    keep[0, 0, 2], bias[5, 12], bias[7] = False, np.nan, -np.inf
    tensors = normal(0, 2, 4, 70, 8), normal(1, 2, 2, 90, 8), normal(2, 2, 2, 90, 6), bias, keep
    options = {"causal": True, "offset": 17, "window": 67, "clears_masked": True}
    function = cl.fuse(sent_to_device(attend))
    assert_like_cpu(function(*map(on_device, tensors), **options), attend(*tensors, **options), 1e-5)
    assert ("merged" in function.sources[0]) is (compute_units > 1)
