"""Convolutions under `precision="float16"`."""

import numpy as np
import pytest
from hypothesis import given

import acl
from support import SEEDS, assert_same, guarded
from support.convolutions import random_geometry
from support.halves import EXACT_ACTIVATIONS, exact_activation, has_halves, relative_error, run_layer, signs
from support.taps import correlate, spread

pytestmark = pytest.mark.usefixtures("tier")

INFOS = {1: acl.Conv1dInfo, 2: acl.ConvolutionInfo, 3: acl.Conv3dInfo}


def check_exact(kind, rng, dtype, shape, filters, size, *, stride=1, padding=None, dilation=1, groups=1, **options):
    rank, reference = len(size), spread if "output_padding" in options else correlate
    padding = [(each // 2,) * 2 for each in size] if padding is None else padding
    geometry = {"stride": np.broadcast_to(stride, rank), "dilation": np.broadcast_to(dilation, rank)}
    geometry |= {"padding": padding, "groups": groups}
    x, weights, bias = (signs(rng, each, dtype) for each in (shape, (filters, *size, shape[-1] // groups), filters))
    want = reference(np.float64(x), np.float64(weights), **geometry, **options) + bias
    residual = signs(rng, want.shape, dtype) if rng.random() < 0.4 else None
    activation = exact_activation(rng)
    want += 0 if residual is None else residual
    want = EXACT_ACTIVATIONS[activation](want).astype(dtype)
    layout = rng.choice(["NHWC", "NHWC", "NHWC", "NCHW"])
    if layout == "NCHW":
        x, weights, residual, want = (
            each if each is None else guarded(np.moveaxis(each, -1, 1)) for each in (x, weights, residual, want)
        )
    info = INFOS[rank](**geometry, activation=activation, layout=layout)
    _, got = run_layer(kind, x, weights, bias, info, residual=residual, in_parts=True, **options)
    # Winograd's larger tiles, which are float32, divide by 9.
    np.testing.assert_allclose(got, want, rtol=0, atol=0.01)
    assert got.dtype == dtype


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(("kind", "rank"), [(acl.Conv1D, 1), (acl.ConvolutionLayer, 2), (acl.Conv3D, 3)])
@given(seed=SEEDS)
def test_any_geometry(kind, rank, dtype, seed):
    rng = np.random.default_rng(seed)
    check_exact(kind, rng, dtype, **random_geometry(rng, rank))


@given(seed=SEEDS)
def test_transposed(seed):
    rng = np.random.default_rng(seed)
    check_exact(acl.DeconvolutionLayer, rng, "float16", (1, 5, 6, 9), 16, (3, 4), stride=2, output_padding=1)


@given(seed=SEEDS)
def test_winograd(seed):
    rng = np.random.default_rng(seed)
    groups = rng.choice([1, 1, 2])
    channels, filters = groups * rng.choice([3, 8, 20, 32, 136]), groups * rng.choice([5, 8, 16, 21, 72])
    shape = (rng.integers(1, 3), *rng.choice([1, 2, 5, 6, 10], 2), channels)
    check_exact(acl.WinogradConvolutionLayer, rng, "float16", shape, filters, (3, 3), groups=groups)


@given(seed=SEEDS)
def test_depthwise(seed):
    rng = np.random.default_rng(seed)
    channels, size = rng.choice([3, 8, 16, 21, 40, 150]), rng.choice([1, 3, 3, 3, 4, 5, 7], 2)
    shape, stride = (rng.integers(1, 3), *rng.integers(1, 14, 2), channels), rng.integers(1, 3)
    check_exact(acl.DepthwiseConvolutionLayer, rng, "float16", shape, channels, size, stride=stride, groups=channels)


@pytest.mark.parametrize(
    ("kind", "groups", "most_error"),
    [(acl.GEMMConv2d, 1, 0.002), (acl.WinogradConvolutionLayer, 1, 0.004), (acl.DepthwiseConvolutionLayer, 128, 0.001)],
)
def test_the_stated_error(kind, groups, most_error):
    rng = np.random.default_rng(0)
    shapes = (1, 6, 6, 128), (max(groups, 32), 3, 3, 128 // groups)
    x, weights = (rng.standard_normal(shape).astype("float16") for shape in shapes)
    info = acl.ConvolutionInfo(padding=1, groups=groups)
    got, usual = (run_layer(kind, x, weights, None, info, precision=each)[1] for each in ("float16", "float32"))
    want = correlate(np.float64(x), np.float64(weights), np.ones(2, int), [(1, 1)] * 2, np.ones(2, int), groups)
    assert relative_error(got, want) < most_error
    assert np.array_equal(got, usual) != has_halves()


@pytest.mark.parametrize("kind", [acl.GEMMConv2d, acl.WinogradConvolutionLayer])
@pytest.mark.parametrize("outlier", [60000, np.nan])
def test_an_output_feels_only_its_own_window(kind, outlier):
    x, weights = np.ones((1, 8, 8, 19), "float16"), np.ones((16, 3, 3, 19), "float16")
    x[0, 3, 4, 0] = outlier
    _, got = run_layer(kind, x, weights, None)
    is_outside = np.ones((6, 6), bool)
    is_outside[1:4, 2:5] = False
    assert_same(got[0, is_outside], np.full((27, 16), 9 * 19, "float16"))
    assert not (got[0, ~is_outside] < 50000).any()


def test_no_division_of_the_filters_changes_a_bit():
    rng = np.random.default_rng(0)
    shapes = (1, 4, 4, 16), (35, 3, 3, 16), 35, (1, 2, 2, 35)
    x, weights, bias, residual = (rng.random(shape).astype("float16") for shape in shapes)
    run_layer(acl.WinogradConvolutionLayer, x, weights, bias, residual=residual, in_parts=True)


def test_a_float32_result_may_pass_the_range_of_halves():
    x, weights = np.full((1, 6, 6, 64), 256, "float32"), np.ones((16, 3, 3, 64), "float32")
    np.testing.assert_allclose(run_layer(acl.ConvolutionLayer, x, weights, None)[1], 256 * 9 * 64, rtol=1e-5)
