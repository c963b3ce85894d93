"""Fourier transforms, against NumPy's in float64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import acl
from support import SEEDS, VIEWS, assert_same, check_binds_late, check_function, check_refused, guarded, random_array

NAMES = ["fft", "ifft", "rfft", "irfft"]


def signal(seed, shape, is_complex):
    return (
        random_array(seed, (*shape, 2), "float32").view("complex64")[..., 0]
        if is_complex
        else random_array(seed, shape, "float32")
    )


def check(name, x, *options):
    got, want = getattr(acl, name)(x, *options), getattr(np.fft, name)(x.astype(np.result_type(x, "f8")), *options)
    assert (got.shape, got.dtype) == (want.shape, "float32" if name == "irfft" else "complex64")
    assert np.linalg.norm(got - want) <= 1e-6 * np.linalg.norm(want)
    return got


@pytest.mark.parametrize("name", NAMES)
def test_every_short_length(name):
    for n in [*range(1, 41), 49, 61, 64, 67, 81, 122, 125, 128, 134, 243, 400]:
        check(name, signal(n, (17, n), name != "rfft"), n)


@given(
    SEEDS,
    st.sampled_from(NAMES),
    st.lists(st.sampled_from([2, 3, 9, 16, 18, 37]), min_size=1, max_size=3),
    st.integers(0, 2),
    st.sampled_from([None, 1, 6, 20, 71]),
    st.booleans(),
)
def test_any_axis_length_and_view(seed, name, shape, axis, n, is_complex):
    x, axis = signal(seed, shape, is_complex and name != "rfft"), axis % len(shape)
    want = check(name, x, n, axis)
    for note, view in VIEWS.items():
        out = view(np.full_like(want, 9))
        assert getattr(acl, name)(view(x), n, axis - len(shape), out=out) is out
        np.testing.assert_allclose(out, want, 0, 1e-6 * abs(want).max(), err_msg=note)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n", [512, 1000, 1031, 2062, 67 * 71, 4096])
@pytest.mark.parametrize("before, after", [((), ()), ((2,), ()), ((2,), (2,)), ((9,), ())])
def test_long_lines(name, n, before, after):
    for extent in (n, n // 3):
        check(name, signal(n, (*before, extent, *after), name != "rfft"), n, len(before))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("lines", [16, 19, 31])
def test_lines_that_share_a_set_of_the_cache(name, lines):
    check(name, guarded(signal(lines, (lines, 512), name != "rfft")), 512)


@pytest.mark.parametrize("n", [1 << 16, 32771])
def test_very_long_lines(n):
    check("fft", signal(0, (3, n), True))
    check("ifft", signal(0, (n,), False))


@given(SEEDS, st.sampled_from([(1, 1), (5, 16), (33, 20), (2, 17, 9), (600, 2), (2, 600), (67, 8)]), st.booleans())
def test_planes(seed, shape, is_complex):
    x = signal(seed, shape, is_complex)
    check("fft2", x)
    check("ifft2", x[..., ::-1, :])


def test_overlapping_frames():
    frames = sliding_window_view(signal(0, (2, 900), False), 100, 1)[:, ::40]
    assert_same(check("rfft", frames), acl.rfft(frames.copy()))


@pytest.mark.parametrize("n", [64, 63, 67])
def test_lines_dont_affect_each_other(n):
    x = signal(0, (20, n), False)
    want = acl.rfft(x)
    x[1], x[2, 5], x[4], x[5, 0] = 0, np.nan, 1e30, np.inf
    got = acl.rfft(x)
    assert not got[1].any() and np.isnan(got[2]).all()
    assert_same(got[[0, 3, *range(6, 20)]], want[[0, 3, *range(6, 20)]])


def test_empty_and_narrow_inputs():
    assert acl.fft(np.zeros((0, 8), "float32")).shape == (0, 8)
    assert_same(acl.fft(np.zeros((3, 0), "float32"), 4), np.zeros((3, 4), "complex64"))
    check("fft2", random_array(0, (6, 7), "uint8"))


@pytest.mark.parametrize("shape", [(70, 96), (1, 4096), (1, 1031)])
def test_classes(shape):
    x, function = signal(0, shape, True), acl.FFT1D()
    pairs, out = x[..., None].view("float32"), acl.Tensor()
    function.configure(pairs, out)
    check_function(function, [pairs], [out])
    assert_same(out, acl.fft(x)[..., None].view("float32"))

    result = np.empty_like(x)
    function.configure(x, result, axis=0, inverse=True)
    function.run(2 * x, result)
    assert_same(result, acl.ifft(2 * x, axis=0))

    real, function = np.empty((*shape, 1), "float32"), acl.FFT2D()
    function.configure(pairs, real, inverse=True)
    check_function(function, [pairs], [real])
    assert_same(real[..., 0], acl.ifft2(x).real)


def test_refusals():
    x = np.zeros((4, 4), "complex64")
    check_refused(acl.fft, x.astype("complex128"), match=r"fft: x must be float32 or complex64.*astype\('complex64'\)")
    check_refused(acl.rfft, x, match="rfft: x must be real")
    check_refused(acl.fft, x, 0, match="n must be an integer from 1")
    check_refused(acl.fft, x, 2**40, match="n must be an integer from 1")
    check_refused(acl.irfft, x[:, :1], match="length must be from 1")
    check_refused(acl.ifft, x, axis=2, match="axis must be an integer from -2 to 1")
    check_refused(acl.fft2, x[0], match="at least 2 axes")
    check_refused(acl.fft, x, out=np.zeros((4, 4), "float32"), match="out must be an array of complex64")


@pytest.mark.parametrize("name", [*NAMES, "fft2"])
def test_new_sizes_need_no_new_plan(name):
    check_binds_late(getattr(acl, name), lambda rng: (signal(0, rng.integers(2, 90, 2), name != "rfft"),))


def test_new_long_lengths_need_no_new_plan():
    check_binds_late(acl.rfft, lambda rng: (signal(0, rng.integers(600, 2000, 1), False),))
