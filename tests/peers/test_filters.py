import cv2
import numpy as np
import pytest

import acl
from support import assert_same, random_array

BORDERS = {"constant": cv2.BORDER_CONSTANT, "replicate": cv2.BORDER_REPLICATE, "reflect": cv2.BORDER_REFLECT_101}
IMAGE = random_array(0, (37, 83, 3), "uint8")
PLANE = cv2.blur(random_array(1, (90, 150), "uint8"), (3, 3))


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("size", [3, 5, 9])
def test_filters(border, dtype, size):
    x, square, edge = IMAGE.astype(dtype), np.ones((size, size), "uint8"), {"borderType": BORDERS[border]}
    matrix = random_array(2, (size, size), "float32") / size
    pairs = [
        (acl.box_blur(x, size, border=border), cv2.blur(x, (size, size), **edge)),
        (acl.gaussian_blur(x, size, sigma=1.5, border=border), cv2.GaussianBlur(x, (size, size), 1.5, **edge)),
        (acl.correlate(x, matrix, border=border), cv2.filter2D(x, -1, matrix, **edge)),
    ]
    for got, want in pairs:
        np.testing.assert_allclose(got.astype("float64"), want, 0, 1 if dtype == "uint8" else 1e-3)
    assert_same(acl.erode(x, size, border=border), cv2.erode(x, square, borderValue=0, **edge))
    assert_same(acl.dilate(x, size, border=border), cv2.dilate(x, square, borderValue=0, **edge))


@pytest.mark.parametrize("size", [3, 5])
def test_small_gaussians_are_identical(size):
    assert_same(acl.gaussian_blur(IMAGE, size, border="reflect"), cv2.GaussianBlur(IMAGE, (size, size), 0))


@pytest.mark.parametrize("size", [3, 5, 7, 21])
def test_median(size):
    assert_same(acl.median_blur(IMAGE, size), cv2.medianBlur(IMAGE, size))


@pytest.mark.parametrize("size", [1, 3, 5, 7, 13, cv2.FILTER_SCHARR])
def test_gradients(size):
    results = acl.scharr(IMAGE, border="reflect") if size < 0 else acl.sobel(IMAGE, size, border="reflect")
    for got, orders in zip(results, ((1, 0), (0, 1)), strict=True):
        assert_same(got.astype("float64"), cv2.Sobel(IMAGE.astype("float64"), -1, *orders, ksize=size))


def test_pyramid():
    assert_same(acl.gaussian_pyramid(IMAGE, 3, border="reflect")[2], cv2.pyrDown(cv2.pyrDown(IMAGE)))


@pytest.mark.parametrize("norm", ["l1", "l2"])
@pytest.mark.parametrize(("size", "lower", "upper"), [(3, 40, 150), (5, 500, 1500), (7, 5000, 20000)])
def test_canny(norm, size, lower, upper):
    want = cv2.Canny(PLANE, lower, upper, apertureSize=size, L2gradient=norm == "l2")
    assert want.any()
    assert_same(acl.canny_edge(PLANE, lower, upper, size, norm=norm), want)


def test_histograms_and_integrals():
    assert_same(acl.histogram(PLANE, 32), cv2.calcHist([PLANE], [0], None, [32], [0, 256]).ravel().astype("uint32"))
    assert_same(acl.equalize_histogram(PLANE), cv2.equalizeHist(PLANE))
    assert_same(acl.integral_image(IMAGE, dtype="int32"), cv2.integral(IMAGE)[1:, 1:])


@pytest.mark.parametrize("size", [(2, 2), (4, 7), (9, 10)])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_even_sizes_and_elements(size, dtype):
    x, edge = random_array(3, IMAGE.shape, dtype), {"borderType": cv2.BORDER_REPLICATE}
    matrix, tolerance = random_array(4, size, "float32") / 9, 1e-4 if dtype == "float32" else 1
    np.testing.assert_allclose(np.float64(acl.box_blur(x, size)), cv2.blur(x, size[::-1], **edge), 0, tolerance)
    np.testing.assert_allclose(np.float64(acl.correlate(x, matrix)), cv2.filter2D(x, -1, matrix, **edge), 0, tolerance)
    for shape in (cv2.MORPH_RECT, cv2.MORPH_CROSS, cv2.MORPH_ELLIPSE):
        element = cv2.getStructuringElement(shape, size[::-1])
        assert_same(acl.erode(x, element), cv2.erode(x, element, **edge))
        assert_same(acl.dilate(x, element), cv2.dilate(x, element, **edge))


def test_16_bit_levels():
    x = random_array(5, PLANE.shape, "uint16")
    assert_same(acl.gaussian_blur(x, 5, border="reflect"), cv2.GaussianBlur(x, (5, 5), 0))
    assert_same(acl.gaussian_pyramid(x, 2, border="reflect")[1], cv2.pyrDown(x))
    assert_same(acl.median_blur(x, 5), cv2.medianBlur(x, 5))
    assert_same(np.float64(acl.sobel(x, 7, border="reflect")[1]), cv2.Sobel(np.float64(x), -1, 0, 1, ksize=7))
    assert_same(acl.histogram(x, 1024), cv2.calcHist([x], [0], None, [1024], [0, 65536]).ravel().astype("uint32"))
    assert_same(np.float64(acl.integral_image(x)), cv2.integral(x, sdepth=cv2.CV_64F)[1:, 1:])


def test_laplacian_pyramid():
    x = PLANE[:88, :148]
    smaller = np.int16(cv2.pyrDown(x))
    detail, last, low = acl.laplacian_pyramid(x, 2, border="reflect")
    assert_same(detail, x - cv2.resize(smaller, x.shape[::-1], interpolation=cv2.INTER_NEAREST))
    assert_same(low, np.int16(cv2.GaussianBlur(cv2.pyrDown(x), (5, 5), 0)))
    assert_same(last, smaller - low)


def test_local_maxima():
    x = np.random.default_rng(6).permutation(PLANE.size).reshape(PLANE.shape).astype("uint16")
    assert_same(acl.local_maxima(x), x * (x == cv2.dilate(x, np.ones((3, 3), "uint8"))))
