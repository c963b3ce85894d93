import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from support import SEEDS, assert_same, check_call, check_function, check_refused, guarded, quantized, random_array
from support.neighbourhoods import BORDERS, EDGES, images, rounded, separably_weighed, sizes, windows

FILTERS = [acl.box_blur, acl.gaussian_blur, acl.median_blur, acl.erode, acl.dilate]
IMAGES = images("uint8", "uint16", "float32")


def binomial(size):
    return [math.comb(size - 1, tap) / 2 ** (size - 1) for tap in range(size)]


def bell(size, sigma):
    weights = np.exp(-0.5 * ((np.arange(size) - size // 2) / sigma) ** 2)
    return weights / weights.sum()


def assert_average(got, exact, dtype):
    if dtype != "float32":
        assert_same(got, rounded(exact, dtype))
    else:
        assert got.dtype == dtype
        np.testing.assert_allclose(got, exact, 1e-5, 1e-5)


@given(IMAGES, sizes(1, 2, 3, 4, 5, 7, 8, 9, 11, 15, 16, 17, 37, 110), EDGES)
def test_box(x, size, edge):
    sums = separably_weighed(x, np.ones(size[0]), np.ones(size[1]), **edge)
    assert_average(acl.box_blur(guarded(x), size, **edge), sums / math.prod(size), x.dtype)


@pytest.mark.parametrize("size", [3, 5, 7, 9, 11, 13, 15, 17])
def test_box_rounds_every_sum(size):
    steps = np.arange(255 * size * size + 1, step=1 if size < 9 else 7)[:, None]
    x = (steps // size**2 + (np.arange(size**2) < steps % size**2)).astype("uint8").reshape(-1, size, size)
    centres = acl.box_blur(x.transpose(1, 2, 0)[:, :, ::5], size)[size // 2, size // 2]
    assert_same(centres, rounded(steps[::5, 0] / size**2, "uint8"))


@given(IMAGES, sizes(1, 3, 5, 7, 9, 11, 13), EDGES)
def test_binomial_gaussians_are_exact(x, size, edge):
    size = np.minimum(size, 9 if x.dtype == "uint16" else 13)
    exact = separably_weighed(x, *map(binomial, size), **edge)
    assert_average(acl.gaussian_blur(guarded(x), size, **edge), exact, x.dtype)


@given(IMAGES, sizes(1, 3, 5, 15, 31, 63, 65), st.sampled_from([None, 0.01, 0.4, 1.3, 6, 1e4]), EDGES)
def test_other_gaussians_are_within_a_level(x, size, sigma, edge):
    exact = separably_weighed(x, *(bell(side, sigma) if sigma else binomial(side) for side in size), **edge)
    got = acl.gaussian_blur(guarded(x), size, sigma=sigma, **edge)
    np.testing.assert_allclose(got, exact, 1e-5, 1e-5 if x.dtype == "float32" else 0.7)


def test_sigma_alone_sets_the_size():
    x = random_array(0, (20, 30), "uint8")
    assert_same(acl.gaussian_blur(x, sigma=(1, 2)), acl.gaussian_blur(x, (7, 13), sigma=(1, 2)))
    np.testing.assert_allclose(
        acl.gaussian_blur(x, sigma=(1, 2)), separably_weighed(x, bell(7, 1), bell(13, 2)), 0, 0.7
    )


@pytest.mark.parametrize("size", [3, 5, 9, 13, 15, 63, 255])
def test_flat_images_stay_flat(size):
    x = np.tile(np.uint8([0, 1, 128, 254, 255]), (2, 14, 1))
    for blur in FILTERS:
        assert_same(blur(x, size), x)
    for sigma in (1e-300, 0.5, 9, 1e300):
        assert_same(acl.gaussian_blur(x, size, sigma=sigma), x)


def test_the_largest_box_does_not_overflow():
    x = np.full((2, 70), 255, "uint8")
    assert_same(acl.box_blur(x, 2047), x)
    x = np.full((2, 70), 65535, "uint16")
    assert_same(acl.box_blur(x, (151, 217)), x)
    check_refused(acl.box_blur, x, (128, 256), match="at most 32767 pixels")


@given(IMAGES, sizes(1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, 37, 110), EDGES)
def test_morphology(x, size, edge):
    for call, extreme in ((acl.erode, np.min), (acl.dilate, np.max)):
        columns = extreme(windows(x, (size[0], 1), **edge), (-2, -1))
        assert_same(call(guarded(x), size, **edge), extreme(windows(columns, (1, size[1]), **edge), (-2, -1)))


@given(IMAGES, SEEDS, sizes(1, 2, 3, 4, 9, 15), st.sampled_from([0.1, 0.5, 0.9]), EDGES)
def test_structuring_elements(x, seed, size, share, edge):
    x, element = x[:7], np.random.default_rng(seed).random(size) < share
    element[seed % size[0], -1] = True
    ranked = np.sort(windows(x, size, **edge)[..., element])
    assert_same(acl.erode(guarded(x), element, **edge), ranked[..., 0])
    assert_same(acl.dilate(guarded(x), (element * 255).tolist(), **edge), ranked[..., -1])
    assert_same(acl.median_blur(guarded(x), element, **edge), ranked[..., element.sum() // 2])


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize(("size", "bar"), [(3, 1), (5, 1), (5, 3)])
def test_crosses_and_elements_that_differ_in_one_pixel(border, size, bar):
    rows, columns = np.abs(np.indices((size, size)) - size // 2)
    cross, edge = (rows <= bar // 2) | (columns == 0), {"border": border, "border_value": 77}
    for flipped, shape in itertools.product(range(-1, size * size), ((6, 150, 1), (5, 91, 3))):
        element, x = cross ^ (np.arange(size * size) == flipped).reshape(size, size), random_array(1, shape, "uint8")
        picked = windows(x, (size, size), **edge)[..., element]
        assert_same(acl.erode(guarded(x), element, **edge), picked.min(-1))
        assert_same(acl.dilate(guarded(x), element, **edge), picked.max(-1))


def test_elements_in_views_and_their_refusals():
    x, disc = random_array(6, (2, 9, 70, 1), "bool"), np.hypot(*np.indices((9, 9)) - 4) <= 4
    assert_same(check_call(acl.erode, x, size=disc)[1], windows(x[1], (9, 9))[..., disc].all(-1))
    assert_same(acl.dilate(x, np.ones((1, 301))), acl.dilate(x, (1, 301)))
    for element in (np.zeros((3, 3)), np.ones((0, 3)), np.ones((3, 3, 3)), [["a"]], [[1], [1, 1]], np.eye(256)):
        check_refused(acl.erode, x, element, match="size must be .* element")
    check_refused(acl.median_blur, x, np.ones((16, 16)), match="at most 255 pixels")


@pytest.mark.parametrize(("function", "rank"), [("min", 0), ("median", 0.5), ("max", 0.999)])
@pytest.mark.parametrize(
    ("pattern", "rows"),
    [
        ("box", "11111 11111 11111 11111 11111"),
        ("cross", "00100 00100 11111 00100 00100"),
        ("disk", "01110 11111 11111 11111 01110"),
        ("other", "10000 01000 00000 00011 00000"),
    ],
)
def test_non_linear_filter(function, rank, pattern, rows):
    mask = np.array([list(row) for row in rows.split()]) == "1"
    x, out, filtering = random_array(7, (17, 18), "uint8"), acl.Tensor(), acl.NonLinearFilter()
    filtering.configure(x, out, function, 5, pattern, mask.ravel() * 255 if pattern == "other" else None, "reflect")
    check_function(filtering, [x], [out])
    assert_same(out, np.sort(windows(x, (5, 5), border="reflect")[..., mask])[..., int(rank * mask.sum())])
    assert "3 by 3" in acl.NonLinearFilter.validate(out.info, None, function, 3, "other", mask).error_description


@given(IMAGES, EDGES)
def test_local_maxima(x, edge):
    x = (x // 64 * 64 if x.dtype == "uint8" else x).astype(x.dtype)  # With ties.
    each = windows(x, (3, 3), **edge).reshape(*x.shape, 9)
    want = np.where((x >= each[..., :4].max(-1)) & (x > each[..., 5:].max(-1)), x, 0)
    assert_same(check_call(acl.local_maxima, x, **edge), want)
    out, function = acl.Tensor(), acl.NonMaximaSuppression3x3()
    function.configure(x, out, **edge)
    check_function(function, [x], [out])
    assert_same(out, want)


@pytest.mark.parametrize("call", FILTERS)
@pytest.mark.parametrize("size", [3, 9])
def test_a_nan_border_reaches_only_the_rim(call, size):
    x, rim = random_array(8, (12, 70), "float32"), size // 2
    want = np.pad(call(x, size)[rim:-rim, rim:-rim], rim, constant_values=np.nan)
    assert_same(call(x, size, border="constant", border_value=np.nan), want)


@given(IMAGES, sizes(3, 5) | sizes(1, 3, 7, 13, 15), EDGES)
def test_median(x, size, edge):
    x = x[:7]
    want = np.median(windows(x, size, **edge), (-2, -1)).astype(x.dtype)
    assert_same(acl.median_blur(guarded(x), size, **edge), want)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize(
    ("dtype", "channels"), [("uint8", 1), ("uint8", 3), ("uint8", 8), ("uint16", 3), ("float32", 1), ("float32", 4)]
)
def test_small_squares_at_every_kind_of_row_end(border, dtype, channels):
    edge, pixel_bytes = {"border": border, "border_value": 77}, channels * np.dtype(dtype).itemsize
    for size, row_bytes in itertools.product((3, 5), (144, 160, 192, 200, 255, 273)):
        x = guarded(random_array(row_bytes, (6, -(-row_bytes // pixel_bytes), channels), dtype), at_end=size == 3)
        each = windows(x, (size, size), **edge)
        for call, reference in ((acl.erode, np.min), (acl.dilate, np.max), (acl.median_blur, np.median)):
            assert_same(call(x, size, **edge), reference(each, (-2, -1)).astype(dtype))
        assert_average(acl.box_blur(x, size, **edge), each.mean((-2, -1)), dtype)
        assert_average(acl.gaussian_blur(x, size, **edge), each @ binomial(size) @ binomial(size), dtype)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("size", [3, 5])
def test_small_squares_at_every_height(border, size):
    """They make several rows at a time. Black and white give the largest sums."""
    edge = {"border": border, "border_value": 255}
    for height in range(1, 14):
        x = random_array(height, (height, 70, 3), "uint8")
        x[:, 20:45] = np.where(x[:, 20:45] > 30, 255, 0)
        each = windows(x, (size, size), **edge)
        blurred = np.floor(each @ binomial(size) @ binomial(size) + 0.5).astype("uint8")
        assert_same(acl.gaussian_blur(guarded(x), size, **edge), blurred)
        assert_same(acl.erode(guarded(x), size, **edge), each.min((-2, -1)))


@pytest.mark.parametrize("call", [acl.erode, acl.dilate])
@pytest.mark.parametrize("size", [3, 5])
def test_a_nan_fills_exactly_the_small_squares_that_hold_it(call, size):
    x = random_array(0, (14, 70), "float32")
    x[0, 0] = x[3, 17] = x[8, 40] = x[13, 69] = np.nan
    assert_same(call(x, size), (np.min if call is acl.erode else np.max)(windows(x, (size, size)), (-2, -1)))


@pytest.mark.parametrize("call", FILTERS)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("size", [3, 5])
def test_small_squares_in_views_and_parts(call, dtype, size):
    x = random_array(5, (2, 13, 150, 1), dtype)
    assert_same(check_call(call, x, size=size)[1], call(x[1], size))


@pytest.mark.parametrize("call", [acl.erode, acl.dilate, acl.median_blur])
@pytest.mark.parametrize("size", [3, 15])
def test_masks_stay_boolean(call, size):
    mask = random_array(4, (9, 150), "uint8") > (5 if call is acl.erode else 250 if call is acl.dilate else 127)
    for edge in ({}, {"border": "constant", "border_value": 1}):
        assert_same(call(mask, size, **edge), call(mask.astype("uint8"), size, **edge).astype(bool))


def test_the_median_networks_sort_every_input():
    # A network is right if it is right for zeros and ones. Columns are sorted first, so only their counts matter.
    for size in (3, 5):
        counts = np.indices([size + 1] * size).reshape(size, -1)
        x = np.random.default_rng(0).permuted(np.arange(size)[:, None, None] < counts, axis=0).astype("uint8")
        assert_same(acl.median_blur(x, size)[size // 2, size // 2], np.uint8(counts.sum(0) > size * size // 2))


@pytest.mark.parametrize(("shape", "size"), [((2, 800), (15, 13)), ((3, 4), (255, 255))])
def test_large_medians(shape, size):
    x = random_array(0, shape, "uint8")
    assert_same(acl.median_blur(x, size), np.median(windows(x, size), (-2, -1)).astype("uint8"))


@pytest.mark.parametrize("size", [3, 5, 9])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_nan_and_infinity_reach_only_their_windows(size, special):
    x = random_array(0, (24, 70), "float32")
    x[3, 5] = x[20, 69] = x[8:17, 30:39] = special
    for call, reference in zip(FILTERS, (np.mean, np.mean, np.median, np.min, np.max), strict=True):
        got, want = call(x, size), reference(windows(x, (size, size)), (-2, -1))
        assert_same(np.where(np.isfinite(got), 0, got), np.where(np.isfinite(want), 0, want))


@pytest.mark.parametrize("call", FILTERS)
@pytest.mark.parametrize(("dtype", "size"), [("uint8", 5), ("uint8", 15), ("uint16", 5), ("float32", 3)])
def test_views_batches_and_layouts(call, dtype, size):
    x = random_array(1, (2, 3, 23, 3), dtype)
    result = check_call(call, x, size=size, border="reflect")
    assert_same(result[1, ..., 2], call(x[1, ..., 2], size, border="reflect"))
    planar = call(x.transpose(0, 3, 1, 2).copy(), size, border="reflect", layout="NCHW")
    assert_same(planar.transpose(0, 2, 3, 1), result)
    assert call(x, size, border="reflect", out=x) is x
    assert_same(x, result)


@pytest.mark.parametrize(
    ("name", "call", "size"),
    [
        ("Box3x3", acl.box_blur, None),
        ("Gaussian3x3", acl.gaussian_blur, None),
        ("Gaussian5x5", acl.gaussian_blur, None),
        ("Median3x3", acl.median_blur, None),
        ("BoxBlur", acl.box_blur, 9),
        ("GaussianBlur", acl.gaussian_blur, 15),
        ("MedianBlur", acl.median_blur, (7, 3)),
        ("MedianBlur", acl.median_blur, (19, 9)),
        ("Erode", acl.erode, 3),
        ("Dilate", acl.dilate, 11),
    ],
)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_classes(name, call, size, dtype):
    x, out, function = random_array(2, (17, 18), dtype), acl.Tensor(), getattr(acl, name)()
    function.configure(x, out, acl.BorderMode.CONSTANT, 7, **({"size": size} if size else {}))
    check_function(function, [x], [out])
    assert_same(out, call(x, size or int(name[-1]), border="constant", border_value=7))
    assert function.border_mode is acl.BorderMode.CONSTANT


def test_quantized_images_keep_their_quantization_and_pad_with_real_zero():
    x = quantized(np.full((2, 2), 190), 0.5, 100, "uint8")
    result = acl.box_blur(x, 3, border="constant")
    assert result.quantization == x.quantization
    assert_same(result, np.full((2, 2), 140, "uint8"))


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (4, 4, 0), (0, 4, 4, 3)])
def test_empty_images(shape):
    for call in FILTERS:
        assert call(np.empty(shape, "uint8"), 3).shape == shape


@pytest.mark.parametrize("call", FILTERS)
def test_refusals(call):
    x, out = np.zeros((4, 4), "uint8"), np.ones((4, 4), "uint8")
    for size in (4, (3, 2)) if call in (acl.gaussian_blur, acl.median_blur) else ():
        check_refused(call, x, size, out=out, match="size must be odd")
    for size in (0, -3, 3.0, "3", None, 2049, 2**70, (3, 3, 3)):
        check_refused(call, x, size, out=out, match="size must be")
    check_refused(call, x, 3, border="wrap", out=out, match="border must be one of")
    check_refused(call, x, 3, border_value="0", out=out, match="border_value must be")
    check_refused(call, x.astype("float64"), 3, match=r"astype\('float32'\)")
    check_refused(call, x[0], 3, match="x must be a batch")
    check_refused(call, x, 3, out=out[:3], match="out must be")


def test_other_refusals():
    x = np.zeros((4, 4), "uint8")
    for sigma in (0, -1, np.nan, (1, 2, 3), "1", 1e308):
        check_refused(acl.gaussian_blur, x, sigma=sigma, match="sigma must be")
    check_refused(acl.gaussian_blur, x, match="given if sigma is not")
