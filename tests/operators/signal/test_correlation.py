"""Template matching and FFT convolution, against sums in float64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import acl
from support import SEEDS, assert_same, check_binds_late, check_call, check_function, check_refused, random_array

METHODS = [name + ending for name in ("sqdiff", "ccorr", "ccoeff") for ending in ("", "_normed")]


def matched(x, template, method):
    """The scores, and the size of the sums that they come from."""
    x, template = (np.atleast_3d(each).astype(float) for each in (x, template))
    windows, template = sliding_window_view(x, template.shape[:2], (0, 1)), template.transpose(2, 0, 1)
    if "ccoeff" in method:
        windows, template = (each - each.mean((-2, -1), keepdims=True) for each in (windows, template))
    scores = ((windows - template) ** 2 if "sqdiff" in method else windows * template).sum((2, 3, 4))
    if "normed" not in method:
        return scores, template.size * np.nanmax(abs(x)) ** 2
    return np.minimum(scores / np.sqrt((windows**2).sum((2, 3, 4)) * (template**2).sum()), 1), 20


@given(
    SEEDS,
    st.sampled_from([(3, 3), (1, 9), (7, 8), (5, 21), (16, 17)]),
    st.sampled_from([(0, 0), (0, 30), (40, 3), (20, 50)]),
    st.sampled_from([(), (1,), (3,)]),
    st.sampled_from(["uint8", "uint16", "float32"]),
    st.sampled_from(METHODS),
)
def test_match_template(seed, size, extra, channels, dtype, method):
    x, template = (
        random_array(seed, (*np.add(size, extra), *channels), dtype),
        random_array(seed + 1, (*size, *channels), dtype),
    )
    got, (want, scale) = check_call(acl.match_template, x, template, method=method), matched(x, template, method)
    assert got.dtype == "float32"
    np.testing.assert_allclose(got, want, 1e-6, 1e-6 * scale)


@pytest.mark.parametrize("side", [4, 8])
def test_many_tiles_and_parts(side):
    x, out, function = random_array(0, (170, 400), "uint8"), acl.Tensor(), acl.MatchTemplate()
    template = x[150 : 150 + side, 270 : 270 + side]
    function.configure(x, template, out)
    check_function(function, [x, template], [out])
    np.testing.assert_allclose(out, matched(x, template, "ccoeff_normed")[0], atol=1e-5)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_flat_windows_match_nothing(dtype):
    x = (abs(random_array(0, (60, 60), "float32")) * 50).astype(dtype)
    x[20:, :30], x[20:, 30:] = 0, 77.7
    template = x[:8, :8]
    scores = acl.match_template(x, template)
    assert not scores[20:, :23].any() and not scores[20:, 30:].any()
    assert not acl.match_template(x, template, "ccorr_normed")[20:, :23].any()
    assert (acl.match_template(x, template, "sqdiff_normed")[20:, :23] == 1).all()
    assert (acl.match_template(x, x[-8:, -8:]) == 1).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_nan_spoils_only_its_windows(method):
    x, template = random_array(0, (40, 50), "float32"), random_array(1, (8, 9), "float32")
    x[12, 20] = np.nan
    want, scale = matched(x, template, method)
    np.testing.assert_allclose(acl.match_template(x, template, method), want, 1e-6, 1e-6 * scale)


@pytest.mark.parametrize("outlier", [1e7, -1e12, 3e38, np.inf])
def test_an_outlier_is_felt_only_in_its_windows(outlier):
    x, template = random_array(0, (40, 50), "float32"), random_array(1, (8, 9), "float32")
    want, is_apart = matched(x, template, "ccoeff_normed")[0], np.ones((33, 42), bool)
    x[12, 20], is_apart[5:13, 12:21] = outlier, False
    np.testing.assert_allclose(acl.match_template(x, template)[is_apart], want[is_apart], atol=1e-5)


@given(
    SEEDS,
    st.sampled_from([(1, 1), (3, 5), (9, 8)]),
    st.sampled_from([(20, 21), (17, 200)]),
    st.fixed_dictionaries(
        {
            "stride": st.sampled_from([1, 1, (2, 3)]),
            "padding": st.sampled_from([0, "same", ((1, 20), (3, 0))]),
            "dilation": st.sampled_from([1, 1, 2]),
            "groups": st.sampled_from([1, 2]),
            "activation": st.sampled_from([None, "relu"]),
            "layout": st.sampled_from(["NHWC", "NCHW"]),
        }
    ),
    st.booleans(),
)
def test_fft_convolution(seed, size, plane, options, has_bias):
    x, weights = (
        random_array(seed, (2, *plane, 4), "float32"),
        random_array(seed, (6, *size, 4 // options["groups"]), "float32"),
    )
    if options["layout"] == "NCHW":
        x, weights = x.transpose(0, 3, 1, 2), weights.transpose(0, 3, 1, 2)
    bias, out, function = (
        random_array(seed, 6, "float32") if has_bias else None,
        acl.Tensor(),
        acl.FFTConvolutionLayer(),
    )
    function.configure(x, weights, bias, out, acl.ConvolutionInfo(**options))
    check_function(function, [x], [out])
    want = acl.conv2d(x, weights, bias, **options)
    np.testing.assert_allclose(out, want, atol=3e-6 * abs(want).max())


def test_fft_convolution_keeps_a_nan_in_its_windows():
    x, weights, out = random_array(0, (20, 30, 2), "float32"), random_array(1, (3, 5, 5, 2), "float32"), acl.Tensor()
    x[9, 9, 1] = np.nan
    function = acl.FFTConvolutionLayer()
    function.configure(x, weights, None, out, acl.ConvolutionInfo(stride=2))
    function.run()
    want = np.einsum("yxcij,fijc->yxf", sliding_window_view(x, (5, 5), (0, 1))[::2, ::2], weights.astype(float))
    np.testing.assert_allclose(out, want, atol=1e-5)
    assert_same(np.isnan(out.numpy()), np.isnan(want))


def test_refusals():
    x = np.zeros((9, 9), "uint8")
    check_refused(acl.match_template, x[:4], x[:5, :2], match="fit in x")
    check_refused(acl.match_template, x, x[:0], match="template must have pixels")
    check_refused(acl.match_template, x[..., None], x, match="the same channels")
    check_refused(acl.match_template, x, x, "best", match="method must be one of")
    half = acl.TensorInfo((1, 9, 9, 1), "float16")
    assert "x must be float32" in acl.FFTConvolutionLayer.validate(half, half, None, None).error_description


def test_new_sizes_need_no_new_plan():
    def draw(rng):
        return [rng.integers(0, 256, rng.integers(*sides, 2), "uint8") for sides in ((20, 70), (2, 20))]

    check_binds_late(acl.match_template, draw)
