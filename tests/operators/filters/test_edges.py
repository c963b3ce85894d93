import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from support import SEEDS, assert_same, check_call, check_function, check_refused, guarded, quantized, random_array
from support.neighbourhoods import BORDERS, EDGES, images, rounded, separably_weighed, sizes, weighed, windows

SOBEL = {
    1: ([0, 1, 0], [-1, 0, 1]),
    3: ([1, 2, 1], [-1, 0, 1]),
    5: ([1, 4, 6, 4, 1], [-1, -2, 0, 2, 1]),
    7: ([1, 6, 15, 20, 15, 6, 1], [-1, -4, -5, 0, 5, 4, 1]),
    9: ([1, 8, 28, 56, 70, 56, 28, 8, 1], [-1, -6, -14, -14, 0, 14, 14, 6, 1]),
}


def gradients(x, smoothing, slope, **edge):
    return separably_weighed(x, smoothing, slope, **edge), separably_weighed(x, slope, smoothing, **edge)


@given(images("uint8", "uint16", "float32"), st.sampled_from([*SOBEL, "scharr"]), EDGES)
def test_gradients(x, size, edge):
    weights = SOBEL.get(size, ([3, 10, 3], [-1, 0, 1]))
    results = acl.scharr(guarded(x), **edge) if size == "scharr" else acl.sobel(guarded(x), size, **edge)
    for got, want in zip(results, gradients(x, *weights, **edge), strict=True):
        if x.dtype != "float32":
            assert_same(got, want.astype("int32" if size in (7, 9) or x.dtype == "uint16" else "int16"))
        else:
            np.testing.assert_allclose(got, want, 0, 1e-4 * sum(weights[0]) ** 2)


def test_the_largest_gradient_fits():
    x = np.zeros((3, 20), "uint8")
    x[:, 10:] = 255
    assert acl.sobel(x, 13)[0].max() == 255 * 4096 * 462


@pytest.mark.parametrize("name", ["Sobel3x3", "Sobel5x5", "Sobel7x7", "Scharr3x3", "Sobel", "Derivative"])
def test_gradient_classes(name):
    x, outputs, function = random_array(0, (9, 27, 3), "uint8"), [acl.Tensor(), acl.Tensor()], getattr(acl, name)()
    size = {"Sobel": 3, "Derivative": 1}.get(name) or int(name[-1])
    wanted = check_call(acl.scharr, x) if name == "Scharr3x3" else check_call(acl.sobel, x, size=size)
    function.configure(x, *outputs)
    check_function(function, [x], outputs)
    for index, want in enumerate(wanted):
        assert_same(outputs[index], want)
        alone = acl.Tensor()
        function.configure(x, *((None, alone) if index else (alone, None)))
        function.run()
        assert_same(alone, want)


@given(images("uint8"), sizes(1, 2, 3, 4, 5, 9), SEEDS, st.sampled_from([1, 0, 2, 7, -3, 1000, 65537]), EDGES)
def test_whole_weights_are_exact(x, size, seed, scale, edge):
    matrix = random_array(seed, size, "int16") >> seed % 16
    exact = weighed(x, matrix, **edge) / (scale or matrix.sum() or 1)
    for dtype in ("uint8", "int16"):
        assert_same(acl.correlate(guarded(x), matrix, scale=scale, dtype=dtype, **edge), rounded(exact, dtype))


@given(images("uint8", "float32"), sizes(1, 2, 3, 7), SEEDS, st.sampled_from(["uint8", "int16", "float32"]), EDGES)
def test_fractional_weights(x, size, seed, dtype, edge):
    matrix, dtype = random_array(seed, size, "float64"), dtype if x.dtype == "uint8" else "float32"
    got, exact = acl.correlate(guarded(x), matrix, scale=2.5, dtype=dtype, **edge), weighed(x, matrix, **edge) / 2.5
    assert got.dtype == dtype
    np.testing.assert_allclose(
        got, exact.clip(0, 255) if dtype == "uint8" else exact, 0, 0.002 + 0.5 * (dtype != "float32")
    )


@given(images("uint16"), sizes(1, 2, 3, 7), SEEDS, EDGES)
def test_16_bit_correlation(x, size, seed, edge):
    matrix = random_array(seed, size, "float64") / 4
    got = acl.correlate(guarded(x), matrix, **edge)
    assert got.dtype == "uint16"
    np.testing.assert_allclose(got, weighed(x, matrix, **edge).clip(0, 65535), 0, 0.6)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize(("size", "scale"), [((22, 21), 0), ((15, 33), 1), ((32, 16), 1024)])
def test_large_matrices_through_the_fft(border, size, scale):
    x, edge = random_array(1, (41, 103, 2), "uint8"), {"border": border, "border_value": 77}
    x[:, :40] = 255  # With the last matrix, all of these sums are ties.
    matrix = {0: random_array(2, size, "uint8"), 1: random_array(3, size, "float32") / 64}.get(scale, np.ones(size))
    exact = weighed(x, matrix, **edge) / (scale or matrix.sum())
    for dtype in ("uint8", "int16"):
        assert_same(acl.correlate(guarded(x), matrix, scale=scale, dtype=dtype, **edge), rounded(exact, dtype))
    # The integers rest on this error's being far below the doubt that is allowed for it.
    doubt = 2.0**-18 * 255 * abs(matrix).sum() / (scale or matrix.sum())
    np.testing.assert_allclose(acl.correlate(x, matrix, scale=scale, dtype="float32", **edge), exact, 0, doubt / 4)


@given(
    SEEDS,
    st.sampled_from([(25, 26), (33, 65), (255, 3), (3, 255)]),
    st.sampled_from([(), (3,)]),
    st.sampled_from([("uint8", 1), ("uint8", 64), ("uint8", 2048), ("int16", 2048)]),
    st.booleans(),
    EDGES,
)
def test_large_weights_through_the_fft(seed, size, channels, dtype_and_scale, are_whole, edge):
    """Their estimates leave many sums in doubt; in flat areas, where the weights cancel, all of them."""
    (dtype, scale), x = dtype_and_scale, random_array(seed, (41, 103, *channels), "uint8")
    x[:, :20], x[:30, 35:], x[5, 90] = 0, 200, 201
    matrix = random_array(seed, size, "int8") + (0 if are_whole else random_array(seed + 1, size, "int16") / 2**16)
    matrix = np.float64(matrix)  # Its sums are exact, so the reference knows its ties.
    matrix[0, 0] -= round(matrix.sum())
    got = acl.correlate(guarded(x), matrix, scale=scale, dtype=dtype, **edge)
    assert_same(got, rounded(weighed(x, matrix, **edge) / scale, dtype))


@pytest.mark.parametrize("centre", [1e3, 1e4, 1e5, 1e7])
def test_small_weights_count_beside_a_large_one(centre):
    x, matrix = np.full((64, 64), 200, "uint8"), np.full((31, 31), 1 / 1500)
    x[30, 30], matrix[15, 15] = 0, centre
    assert acl.correlate(x, matrix)[30, 30] == 128


def test_the_largest_sums_that_are_worked_out_again():
    x, matrix = np.full((64, 64), 255, "uint8"), np.full((255, 255), 2**14 - 2**-15)
    scale = 255 * matrix.sum() / 100.5
    assert_same(acl.correlate(x, matrix, scale=scale * (1 + 1e-12)), np.full_like(x, 100))
    assert_same(acl.correlate(x, matrix, scale=scale * (1 - 1e-12)), np.full_like(x, 101))


def test_the_fft_in_views_and_with_nan():
    x, matrix, out, function = (
        random_array(4, (2, 40, 110), "uint8"),
        np.ones((21, 20)),
        acl.Tensor(),
        acl.ConvolutionRectangle(),
    )
    function.configure(x, out, matrix, layout="NCHW")
    check_function(function, [x], [out])
    assert function.kernel_name.endswith("u8_fft_correlation")
    assert_same(check_call(acl.correlate, x, matrix=matrix, scale=0, layout="NCHW"), out)
    plane = np.float32(x[0])
    plane[20, 50] = np.nan
    np.testing.assert_allclose(acl.correlate(plane, matrix), weighed(plane, matrix), 1e-5)


def test_extreme_matrices():
    x = random_array(0, (4, 70), "uint8")
    assert_same(acl.correlate(x, np.zeros((3, 3))), np.zeros_like(x))
    assert_same(acl.correlate(x, [[10**12]]), np.uint8(255) * (x > 0))
    assert_same(acl.correlate(x, np.full((17, 17), 32767), scale=0), acl.box_blur(x, 17))


@pytest.mark.parametrize("size", [3, 5, 7, 9, None])
def test_convolution_classes(size):
    x, out = random_array(0, (11, 23, 3), "uint8"), np.empty((11, 23, 3), "int16")
    matrix = random_array(1, (size or 3, size or 5), "int8")
    function = getattr(acl, f"Convolution{size}x{size}" if size else "ConvolutionRectangle")()
    function.configure(x, out, matrix.ravel().tolist() if size else matrix)
    check_function(function, [x], [out])
    assert_same(out, check_call(acl.correlate, x, matrix=matrix, scale=0, dtype="int16"))


def canny(x, lower, upper, size, norm, **edge):
    dx, dy = (np.rint(each / (16 if size == 7 else 1)).astype("int64") for each in gradients(x, *SOBEL[size], **edge))
    magnitude = abs(dx) + abs(dy) if norm == "l1" else np.sqrt(dx**2 + dy**2)
    near = np.moveaxis(windows(magnitude, (3, 3), border="constant"), (-2, -1), (0, 1))
    tangent = round(np.tan(np.pi / 8) * 2**15) / 2**15
    is_peak = np.select(
        [abs(dy) < abs(dx) * tangent, abs(dy) > abs(dx) * (tangent + 2), (dx < 0) == (dy < 0)],
        [
            (magnitude > near[1, 0]) & (magnitude >= near[1, 2]),
            (magnitude > near[0, 1]) & (magnitude >= near[2, 1]),
            magnitude > np.maximum(near[0, 0], near[2, 2]),
        ],
        magnitude > np.maximum(near[0, 2], near[2, 0]),
    )
    weak, edges = (is_peak & (magnitude * (16 if size == 7 else 1) > bound) for bound in (lower, upper))
    while ((grown := weak & windows(edges, (3, 3)).any((-2, -1))) != edges).any():
        edges = grown
    return np.uint8(255) * edges


@given(images("uint8"), st.sampled_from([3, 5, 7]), st.sampled_from(["l1", "l2"]), st.integers(0, 400), EDGES)
def test_canny(x, size, norm, lower, edge):
    lower, upper = (threshold * {3: 1, 5: 10, 7: 110}[size] for threshold in (lower, 600))
    got = acl.canny_edge(guarded(x), lower, upper, size, norm=norm, **edge)
    assert_same(got, canny(x, lower, upper, size, norm, **edge))


@pytest.mark.parametrize("start", [(4, 4), (4, 195), (34, 100)])
def test_an_edge_is_followed_in_every_direction(start):
    x = np.zeros((40, 200), "uint8")
    x[4:36, 4:196] = 20
    x[10:16, :180] = x[23:29, 20:] = 0
    assert not acl.canny_edge(x, 10, 130).any()
    x[start[0] : start[0] + 2, start[1] - 1 : start[1] + 1] = 50
    edges = acl.canny_edge(x, 10, 130)
    assert np.count_nonzero(edges) > 300
    assert_same(edges, canny(x, 10, 130, 3, "l1"))


def test_canny_views_batches_and_class():
    x, out, function = random_array(0, (2, 9, 30, 3), "uint8"), acl.Tensor(), acl.CannyEdge()
    function.configure(x, out, 500, 200, 3, 2)
    check_function(function, [x], [out])
    assert_same(out, check_call(acl.canny_edge, x, lower=200, upper=500, norm="L2"))
    planar = acl.canny_edge(x.transpose(0, 3, 1, 2).copy(), 200, 500, norm="l2", layout="NCHW")
    assert_same(planar.transpose(0, 2, 3, 1), out)
    assert not acl.canny_edge(x, 1e300, 1e300, norm="l2").any()


def test_refusals():
    x = np.zeros((4, 4), "uint8")
    for size in (0, 2, 15, (3, 3)):
        check_refused(acl.sobel, x, size, match="size must be")
    check_refused(acl.sobel, quantized(x, 0.5), match="x must not be quantized")
    for matrix in ([1, 2, 1], np.ones((0, 3)), [[np.nan]], [["a"]], [[1], [1, 2]], None, np.ones((1, 257)), [[1e300]]):
        check_refused(acl.correlate, x, matrix, match="matrix must")
    check_refused(acl.correlate, x, [[1]], scale=1e-300, match="must sum to at most")
    check_refused(acl.correlate, x, [[1]], dtype="int32", match="must be uint8 or int16 or float32")
    assert "3 by 3" in acl.Convolution3x3.validate(acl.Tensor(x).info, None, np.ones((5, 5))).error_description
    for lower, upper in ((2, 1), (-1, 1)):
        check_refused(acl.canny_edge, x, lower, upper, match="0 <= lower <= upper")
    check_refused(acl.canny_edge, x, 1, 2, 9, match="3, 5 or 7")
    check_refused(acl.canny_edge, x, 1, 2, norm="l3", match="norm must be")
    check_refused(acl.canny_edge, np.zeros((2, 2, 64), "uint8"), 1, 2, match="fewer than 64 channels")
    check_refused(acl.canny_edge, x.astype("float32"), 1, 2, match=r"acl\.cast\(x, 'uint8'\)")
