"""Winograd's method on the device, against sums in float64. Each shape costs six programs, so there are few."""

import numpy as np
import pytest

import acl
from acl import cl
from acl.cl._device import Compiled
from acl.cl._kernels import winograd
from acl.graph import Graph
from acl.operators.convolution import Convolution
from support.device import on_device
from support.networks import normal

X, WEIGHTS, BIAS = normal(0, 2, 9, 10, 8), normal(1, 12, 3, 3, 8), normal(2, 12)


@pytest.fixture
def always(monkeypatch):
    """Layers this small don't pay for it."""
    monkeypatch.setattr(winograd, "pays", lambda *_: True)
    yield
    cl.release_memory()  # And the plans that were made so.


def windows(x, padding=((1, 1), (1, 1))):
    padded = np.pad(x.astype("float64"), ((0, 0), *padding, (0, 0)))
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))


def exact(x, weights, **options):
    with np.errstate(invalid="ignore"):
        return np.einsum("nyxcij,fijc->nyxf", windows(x, **options), weights.astype("float64"))


def convolve(*inputs, **options):
    function = cl.fuse(lambda: cl.conv2d(*inputs, **options))
    result = function().numpy()
    assert any("winograd_products" in source for source in function.sources)
    return result


def assert_close(got, want, tolerance=1e-5):
    assert got.shape == want.shape
    assert np.abs(got - want).max() <= tolerance * np.abs(want).max()


def test_a_layer_with_everything(always):
    residual = normal(3, 2, 9, 10, 12)
    got = convolve(X, WEIGHTS, BIAS, padding=1, residual=residual, activation="relu")
    assert_close(got, np.maximum(exact(X, WEIGHTS) + BIAS + residual, 0))


def test_planes_of_halves_in_a_view(always):
    x, weights, padding = X[:1, :, :9, :5].astype("float16"), WEIGHTS[:7, ..., :5].astype("float16"), ((2, 1), (0, 5))
    x[0, 4, 4, 0] = 3000
    residual = normal(3, 1, 10, 12, 7).astype("float16")
    *planes, added = (on_device(each.transpose(0, 3, 1, 2), "cropped") for each in (x, weights, residual))
    got = convolve(*planes, padding=padding, residual=added, layout="NCHW").transpose(0, 2, 3, 1)
    np.testing.assert_allclose(got, exact(x, weights, padding=padding) + residual, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("outlier", [np.nan, np.inf, -1e30, 1e8, 1e3])
def test_an_output_feels_only_its_own_window(always, outlier):
    x = X.copy()
    x[0, 0, 0, 3] = x[0, 5, 6, 0] = x[1, 8, 9, 7] = x[1, 3, 4, 1] = outlier
    got = convolve(x, WEIGHTS, BIAS, padding=1, residual=np.zeros((2, 9, 10, 12), "float32"), activation="relu")
    want = np.maximum(exact(x, WEIGHTS) + BIAS, 0)
    is_finite = np.isfinite(want)
    scale = np.sqrt((windows(x) ** 2).sum((3, 4, 5))[..., None] * (WEIGHTS**2).sum((1, 2, 3)))  # Of window and filter.
    np.testing.assert_array_equal(got[~is_finite], want[~is_finite])
    assert (np.abs(got[is_finite] - want[is_finite]) <= 2e-6 * scale[is_finite]).all()


def test_windows_of_zeros_give_zero(always):
    x = X.copy()
    x[:, 2:7, 3:8] = 0
    got = convolve(x, WEIGHTS, 0 * BIAS, padding=1, residual=np.zeros((2, 9, 10, 12), "float32"), activation="relu")
    assert not got[:, 3:6, 4:7].any()


def test_only_the_tiles_of_an_outlier_are_convolved_directly(always, monkeypatch):
    x, options = X.copy(), {"padding": 1, "residual": np.full((2, 9, 10, 12), 99, "float32"), "activation": "relu"}
    x[0, 1, 1] = 1e4
    got = convolve(x, WEIGHTS, BIAS, **options)
    monkeypatch.setattr(winograd, "pays", lambda *_: False)
    cl.release_memory()
    is_same = got == cl.conv2d(x, WEIGHTS, BIAS, **options).numpy()
    tiles = [is_same[image, y : y + 4, x : x + 4].all() for image in (0, 1) for y in (0, 4, 8) for x in (0, 4, 8)]
    assert tiles == [True] + [False] * 17


def test_a_model_transforms_its_weights_once_for_all_sizes(always):
    g = Graph()
    g.output("y", g.conv2d(g.input("x", ("batch", "height", "width", 8)), WEIGHTS, padding=1))
    model = g.build(device="opencl")
    for x in X, X[:, :5, :6]:
        assert_close(model.run(x)["y"], exact(x, WEIGHTS))
        kernels = [row.kernel for row in model.profile(x)]
        assert "opencl_winograd_products" in kernels and "opencl_winograd_weights" not in kernels


@pytest.mark.parametrize("is_on_host", [True, False])
def test_a_class_transforms_its_weights_once_unless_they_can_change(always, monkeypatch, is_on_host):
    layer, x, out = cl.ConvolutionLayer(), cl.Tensor(X), cl.Tensor()
    layer.configure(x, WEIGHTS if is_on_host else cl.Tensor(WEIGHTS), None, out, acl.ConvolutionInfo(padding=1))
    names, enqueue = [], Compiled.enqueue
    monkeypatch.setattr(Compiled, "enqueue", lambda own, *rest: (names.append(own.kernel.name), enqueue(own, *rest)))
    for factor in 1, -2, 3:
        x.upload(factor * X)
        layer.run()
        assert_close(out.numpy(), exact(factor * X, WEIGHTS))
    assert names.count("winograd_weights") == (1 if is_on_host else 3)


@pytest.mark.parametrize(
    ("shape", "options", "limits", "wanted"),
    [
        ((64, 28, 28, 256), {}, {}, True),
        ((1, 28, 28, 256), {}, {}, False),
        ((1, 28, 28, 256), {}, {"compute_units": 8}, True),
        ((64, 28, 28, 256), {}, {"largest_buffer": 128 << 20}, False),
        ((64, 224, 224, 8), {}, {}, False),
        ((64, 28, 28, 256), {"stride": 2}, {}, False),
        ((64, 28, 28, 256), {"dilation": 2}, {}, False),
    ],
)
def test_where_it_is_chosen(shape, options, limits, wanted):
    large = {"is_gpu": True, "compute_units": 132, "largest_buffer": 16 << 30}
    target = cl.Tensor(BIAS)._device.target._replace(**large | limits)
    infos = (acl.TensorInfo(each, "float32") for each in (shape, (shape[-1], 3, 3, shape[-1])))
    assert winograd.pays(target, Convolution(*infos, padding=1, **options), False) is wanted
