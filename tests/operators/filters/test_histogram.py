import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from acl.operators.filters.integral import Integration
from support import assert_same, check_call, check_function, check_refused, guarded, random_array
from support.neighbourhoods import images


def counts(x, bins=256, start=0, stop=256):
    inside = x[(x >= start) & (x < stop)].astype("int64")
    return np.bincount((inside - start) * bins // (stop - start), minlength=bins)


def equalized(plane):
    below = counts(plane).cumsum() - np.count_nonzero(plane == plane.min())
    return np.floor(255 * below / below[-1] + 0.5)[plane].astype("uint8") if below[-1] else plane


@given(images("uint8"), st.integers(1, 300), st.integers(0, 200), st.integers(1, 55), st.sampled_from(["u4", "i8"]))
def test_histogram(x, bins, start, length, dtype):
    got = acl.histogram(guarded(x), bins, (start, start + length), dtype=dtype)
    assert_same(got, counts(x, bins, start, start + length).astype(dtype))


@given(
    images("uint16"), st.sampled_from([1, 7, 256, 3001, 65536]), st.integers(-65536, 30000), st.integers(30001, 65536)
)
def test_histogram_of_16_bits(x, bins, start, stop):
    assert_same(acl.histogram(guarded(x), bins, (start, stop)), counts(np.int64(x), bins, start, stop).astype("uint32"))


@pytest.mark.parametrize("shape", [(0,), (301, 333), (2, 3, 4, 5)])
def test_a_histogram_spans_all_16_bits_by_default(shape):
    x = random_array(1, shape, "uint16")
    assert_same(check_call(acl.histogram, x), np.bincount(x.ravel() >> 8, minlength=256).astype("uint32"))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1000,), (301, 333), (2, 3, 4, 5, 6)])
def test_histograms_of_any_shape(shape):
    x = random_array(0, shape, "uint8")
    assert_same(check_call(acl.histogram, x), np.bincount(x.ravel(), minlength=256).astype("uint32"))


def test_histograms_of_one_channel_and_of_broadcasts():
    x = random_array(0, (9, 30, 3), "uint8")
    for view in (x[..., 1], x[::2, ::-3], np.broadcast_to(x[0], (4, 30, 3)), np.broadcast_to(x[0, 0, 0], (7, 9))):
        assert_same(acl.histogram(view), np.bincount(view.ravel(), minlength=256).astype("uint32"))


@given(images("uint8"), st.integers(0, 8))
def test_equalization(x, shift):
    x = (x.astype("int32") >> shift).astype("uint8") + np.uint8(shift)
    assert_same(acl.equalize_histogram(guarded(x)), np.dstack([equalized(plane) for plane in x.transpose(2, 0, 1)]))


@pytest.mark.parametrize("shape", [(2, 5, 70, 3), (2, 130, 260, 1), (1, 9, 4200, 2)])
def test_equalization_views_and_class(shape):
    x, out, function = random_array(0, shape, "uint8") // 3, acl.Tensor(), acl.EqualizeHistogram()
    function.configure(x, out)
    check_function(function, [x], [out])
    assert_same(out.numpy()[-1, ..., -1], equalized(x[-1, ..., -1]))
    assert_same(check_call(acl.equalize_histogram, x[-1]), out.numpy()[-1])
    assert_same(acl.equalize_histogram(x.transpose(0, 3, 1, 2).copy(), layout="NCHW").transpose(0, 2, 3, 1), out)
    assert_same(acl.equalize_histogram(x, out=x), out)


@given(images("uint8", "uint16"), st.sampled_from(["uint32", "int32", "int64"]))
def test_integral_image(x, dtype):
    assert_same(acl.integral_image(guarded(x), dtype=dtype), x.cumsum(0).cumsum(1).astype(dtype))


@pytest.mark.parametrize("dtype", ["uint32", "uint64"])
def test_integral_views_and_class(dtype):
    x, function = random_array(0, (2, 37, 23, 3), "uint8"), acl.IntegralImage()
    out = np.empty(x.shape, dtype)
    function.configure(x, out)
    check_function(function, [x], [out])
    assert_same(out, x.cumsum(1).cumsum(2).astype(dtype))
    assert_same(check_call(acl.integral_image, x, dtype=dtype), out)


def test_no_integral_wraps():
    def info(pixels, dtype):
        return acl.TensorInfo((1, pixels), dtype)

    assert Integration(info(16_843_009, "uint8")).outputs[0].dtype == "uint32"  # 255 times that is 2^32 - 1.
    assert Integration(info(16_843_010, "uint8")).outputs[0].dtype == "uint64"
    assert not acl.IntegralImage.validate(info(16_843_010, "uint8"), info(16_843_010, "uint32"))
    x = np.full((300, 300), 65535, "uint16")
    assert acl.integral_image(x)[-1, -1] == 300 * 300 * 65535
    check_refused(acl.integral_image, x, dtype="int32", match="up to 32768 pixels")


def test_histogram_class_takes_its_bins_from_the_output():
    x, out, function = random_array(0, (300, 300), "uint8"), np.empty(10, "int32"), acl.Histogram()
    function.configure(x, out, range=(5, 200))
    check_function(function, [x], [out])
    assert_same(out, counts(x, 10, 5, 200).astype("int32"))


def test_refusals():
    x = np.zeros((4, 4), "uint8")
    for call in (acl.histogram, acl.equalize_histogram, acl.integral_image):
        check_refused(call, x.astype("int16"), match=r"scale its levels to 0\.\.\d+, and use acl\.cast")
    for bins in (0, 1.5, 2**40):
        check_refused(acl.histogram, x, bins, match="bins must be")
    for bounds in ((5, 5), 7, (0, 1, 2), (0.5, 3)):
        check_refused(acl.histogram, x, 4, bounds, match="range must be")
    check_refused(acl.histogram, np.broadcast_to(x[0, 0], (2**32,)), match="must be int64")
    check_refused(acl.integral_image, x, dtype="float32", match="must be uint32")
