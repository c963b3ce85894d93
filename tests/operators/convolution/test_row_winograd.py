"""Winograd's method along the rows, wherever it applies and whether or not it pays."""

import numpy as np
import pytest

import acl
from acl.operators.convolution import Convolution, direct, row_winograd
from support import assert_same, check_binds_late, check_call, quantized, random_array
from support.convolutions import LAYOUTS, check_geometry, through
from support.taps import centred, correlate

Q = acl.QuantizationInfo
layer = through(acl.ConvolutionLayer)  # A one-shot call might be answered by another test's plan.

# The size, the stride and the dilation: every size of tile, short last cells, and one to three chunks.
WINDOWS = [
    ((1, 2), (1, 1), (1, 1)),
    ((2, 3), (2, 1), (1, 3)),
    ((3, 3), (2, 2), (1, 1)),
    ((7, 7), (2, 2), (1, 1)),
    ((5, 5), (1, 1), (1, 1)),
    ((1, 7), (1, 1), (1, 2)),
    ((2, 9), (1, 1), (1, 1)),
    ((1, 11), (1, 1), (1, 5)),
    ((4, 26), (3, 3), (1, 1)),
]


@pytest.fixture(autouse=True)
def _wherever_it_applies(monkeypatch):
    monkeypatch.setattr(direct, "pays", lambda _: False)
    monkeypatch.setattr(row_winograd, "pays", row_winograd.applies)


def shape_for(rng, size, dilation):
    least = (np.array(size) - 1) * dilation + 1
    return rng.integers(1, 3), *(least + rng.choice([0, 3, 12, 61], 2)), rng.choice([1, 3, 8, 21])


@pytest.mark.parametrize(("size", "stride", "dilation"), WINDOWS)
def test_floats(size, stride, dilation):
    rng = np.random.default_rng(0)
    for kind, layout, filters in zip(["float32"] * 3 + ["float16"], LAYOUTS * 2, [80, 5, 19, 32], strict=True):
        options = {"stride": stride, "dilation": dilation, "padding": rng.choice([0, 1, 3], (2, 2)), "layout": layout}
        check_geometry(layer, rng, kind, shape_for(rng, size, dilation), filters, size, **options)


@pytest.mark.parametrize(("size", "stride", "dilation"), WINDOWS)
def test_codes_are_exact(size, stride, dilation):
    rng = np.random.default_rng(1)
    for dtype, filters, halvings, rounding in (("uint8", 40, 0, "nearest_even"), ("int8", 7, 1, "double")):
        x = quantized(random_array(rng, shape_for(rng, size, dilation), dtype), 0.5, 77)
        codes = random_array(rng, (filters, *size, x.shape[-1]), "int8") >> halvings
        inputs = x, quantized(codes, rng.uniform(0.5, 1, filters)), rng.integers(-9999, 9999, filters, "int32")
        options = {"stride": stride, "dilation": dilation, "padding": ((1, 2), (3, 0)), "rounding": rounding}
        options["quantization"] = Q(100 * codes[0].size ** 0.5, 5)
        assert_same(layer(*inputs, **options), through(acl.GEMMConv2d)(*inputs, **options))


@pytest.mark.parametrize("signs", [(1, 1), (1, -1)])
def test_sums_and_biases_at_their_limits(signs):
    x = np.where(np.resize(signs, 13) > 0, -128, 127).astype("int8")[None, :, None].repeat(1536, 2)
    weights = np.broadcast_to(x[:, :5], (3, 1, 5, 1536))
    bias = np.int32([0, 2**31 - 1, -(2**31)])
    assert_same(layer(x, weights, bias), through(acl.GEMMConv2d)(x, weights, bias))


@pytest.mark.parametrize(("size", "stride", "dilation"), WINDOWS[2:8])
def test_an_outlier_stays_in_its_windows(size, stride, dilation):
    rng, weights = np.random.default_rng(2), random_array(1, (40, *size, 3), "float32")
    geometry = stride, [(1, 1)] * 2, dilation, 1
    for value in (1e4, -1e30, np.inf, np.nan):
        x = random_array(rng, (1, 9, 83, 3), "float32")
        x[0, rng.integers(9, size=4), rng.integers(83, size=4), rng.integers(3, size=4)] = value
        with np.errstate(invalid="ignore"):
            want = correlate(centred(x), centred(weights), *geometry)
            scale = correlate(abs(centred(x)), np.ones(weights.shape), *geometry)
            got = np.asarray(layer(x, weights, None, stride=stride, dilation=dilation, padding=1))
            is_finite = np.isfinite(want)
            assert (abs(got - want) <= 1e-5 * scale)[is_finite].all()
        np.testing.assert_array_equal(got[~is_finite], want[~is_finite])


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_packed_weights_can_be_unpacked(dtype):
    weights = random_array(0, (17, 5, 5, 3), dtype)
    convolution = Convolution(acl.TensorInfo((9, 9, 3), dtype), acl.TensorInfo(weights.shape, dtype))
    assert convolution.is_along_rows or dtype == "int8"
    packed = np.empty(convolution.packing.outputs[0].shape, "uint8")
    convolution.packing.program().run([weights, None, packed])
    np.testing.assert_array_equal(convolution.packing.unpack(packed), weights)


def test_new_sizes_are_bound():
    weights = random_array(0, (16, 5, 5, 7), "float32")

    def draw(rng):
        return (random_array(rng, (rng.integers(1, 3), *rng.integers(6, 60, 2), 7), "float32"),)

    check_binds_late(lambda x: acl.conv2d(x, weights, stride=2, padding=2), draw, 30, 6)


@pytest.mark.parametrize("kind", ["float32", "codes"])
def test_views_and_threads(kind):
    options = {"stride": (2, 2), "run": check_call}
    check_geometry(acl.conv2d, np.random.default_rng(3), kind, (2, 23, 41, 6), 72, (5, 7), **options)
