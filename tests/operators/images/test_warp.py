import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acl
from support import (
    SEEDS,
    assert_same,
    check_call,
    check_function,
    check_refused,
    guarded,
    quantized,
    random_array,
    random_tensor,
    real,
)

BORDERS = ["constant", "replicate", "reflect"]
MARGIN = 300
# Multiples of a power of two, so that the points are exact in float32.
AFFINE = np.array([[0.875, -0.375, 3.25], [0.4375, 0.75, -9.125]])
PERSPECTIVE = np.vstack([AFFINE, [2**-8, -(2**-7), 1]])


def exact(x, columns, rows, mode="bilinear", border="constant", border_value=0):
    """For (height, width, channels)."""
    padding = "reflect" if border == "reflect" else "edge"
    along = [np.arange(extent) for extent in x.shape[:2]]
    along = [np.pad(each, MARGIN, padding) for each in along]
    values = real(x)

    def at(row, column):
        row, column = row.astype(int), column.astype(int)
        if border == "constant":
            inside = (row >= 0) & (row < x.shape[0]) & (column >= 0) & (column < x.shape[1])
            return np.where(inside[..., None], values[row * inside, column * inside], border_value)
        return values[along[0][row + MARGIN], along[1][column + MARGIN]]

    if mode == "nearest":
        return at(np.rint(rows), np.rint(columns))
    corners = [(np.floor(rows) + down, np.floor(columns) + right) for down in (0, 1) for right in (0, 1)]
    return sum(at(r, c) * ((1 - abs(rows - r)) * (1 - abs(columns - c)))[..., None] for r, c in corners)


def points(matrix, size):
    mapped = np.einsum("ij,jyx->iyx", matrix, [*np.indices(size)[::-1], np.ones(size)])
    return mapped[:2] / mapped[2] if len(matrix) == 3 else mapped


def assert_near(got, want, slack=0.0):
    tolerance = {"float32": 3e-6, "float16": 4e-3}.get(got.dtype.name, 0.56)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance + slack)


def maps(seed, shape, size):
    rng = np.random.default_rng(seed)
    return [np.float32(rng.integers(-64 * 9, 64 * (extent + 9), size) / 64) for extent in (shape[1], shape[0])]


@given(
    SEEDS,
    st.tuples(st.integers(1, 30), st.integers(1, 30), st.sampled_from([1, 3, 19])),
    st.tuples(st.integers(1, 40), st.integers(1, 40)),
    st.tuples(st.integers(-41, 31), st.integers(-41, 31)) | st.just((1e18, 0)),
    st.sampled_from(["uint8", "int16", "float32"]),
    st.sampled_from(["nearest", "bilinear"]),
)
def test_a_shift_by_whole_pixels_copies(seed, shape, size, shift, dtype, mode):
    x, matrix, values = random_array(seed, shape, dtype), np.column_stack([np.eye(2), shift]), np.arange(shape[2])
    want = exact(x, *points(matrix, size), "nearest", border_value=values).astype(dtype)
    options = {"mode": mode, "border_value": values.tolist()}
    assert_same(acl.warp_affine(guarded(x), matrix, size, **options), want)
    planes = np.moveaxis([x, x], 3, 1)[:, :, ::-1].copy()[:, :, ::-1]
    assert_same(acl.warp_affine(planes, matrix, size, layout="NCHW", **options), np.moveaxis([want, want], 3, 1))


@settings(max_examples=100)
@given(
    SEEDS,
    st.tuples(st.integers(1, 30), st.integers(1, 30), st.sampled_from([1, 2, 3, 4, 5, 19])),
    st.tuples(st.integers(1, 20), st.integers(1, 140)),
    st.sampled_from(["uint8", "uint8", "int8", "uint16", "int16", "float16", "float32"]),
    st.sampled_from(["nearest", "bilinear"]),
    st.sampled_from(BORDERS),
)
def test_remap(seed, shape, size, dtype, mode, border):
    x, (columns, rows) = random_array(seed, shape, dtype), maps(seed, shape, size)
    got = acl.remap(x, columns, rows, mode, border=border, border_value=7)
    assert_near(got, exact(x, columns, rows, mode, border, 7))


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize(
    ("dtype", "channels"), [("uint8", 1), ("int8", 2), ("uint8", 3), ("uint8", 4), ("int16", 6), ("float32", 3)]
)
def test_views_and_tiers(mode, dtype, channels):
    x = random_array(0, (9, 13, channels), dtype)
    check_call(acl.remap, x, *maps(1, x.shape, (5, 70)), mode=mode)
    got = check_call(acl.warp_affine, x, matrix=AFFINE, size=(19, 66), mode=mode, border="reflect")
    assert_near(got, exact(x, *points(AFFINE, (19, 66)), mode, "reflect"))


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
def test_tiles_inside_outside_and_in_the_last_corner(mode, dtype, channels):
    x = guarded(random_array(channels, (4, 150, channels), dtype))
    matrix = np.array([[0.25, 0, 149 - 511 / 4], [0, 0.5, 0]])  # The second tile ends on the last column.
    for border in ("constant", "replicate"):
        got = acl.warp_affine(x, matrix, (10, 800), mode, border=border, border_value=7)
        assert_near(got, exact(x, *points(matrix, (10, 800)), mode, border, 7))


@pytest.mark.parametrize("channels", [1, 3, 4, 5])
@pytest.mark.parametrize("across", [(0.75, 0.25), (-0.5, 0.125), (0.25, -1.5), (20, 0), (0, 0.5)])
def test_nearest_rows_that_enter_and_leave_by_every_edge(across, channels):
    x = guarded(random_array(channels, (40, 50, channels), "uint8"))
    matrix = np.array([[across[0], 0.5, 10.03125 - 140 * across[0]], [across[1], 1, -20.03125 - 140 * across[1]]])
    got = acl.warp_affine(x, matrix, (80, 301), "nearest", border_value=7)
    np.testing.assert_array_equal(got, exact(x, *points(matrix, (80, 301)), "nearest", "constant", 7))


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("scale", [1, -3, 1e-60])
def test_perspective(border, scale):
    x = random_array(2, (40, 50, 3), "uint8")
    got = acl.warp_perspective(x, PERSPECTIVE * scale, (30, 90), border=border)
    assert_near(got, exact(x, *points(PERSPECTIVE, (30, 90)), border=border), slack=0.02)


def test_invert_maps_the_input_to_the_output():
    x = random_array(3, (6, 8), "uint8")
    assert_same(acl.warp_affine(x, [[1, 0, 2], [0, 1, 1]], invert=True), np.pad(x, ((1, 0), (2, 0)))[:6, :8])


def test_batches_and_channels_first():
    x = random_array(4, (2, 3, 11, 12), "uint8")
    got = check_call(acl.warp_affine, x, matrix=AFFINE, layout="NCHW")
    assert_same(got[1, 2], acl.warp_affine(x[1, 2], AFFINE))
    assert_same(got.transpose(0, 2, 3, 1), acl.warp_affine(x.transpose(0, 2, 3, 1), AFFINE))


def test_a_quantized_border_is_real():
    x = random_tensor(5, (7, 9, 3), "int8")
    got = acl.warp_affine(x, AFFINE)
    np.testing.assert_allclose(real(got), exact(x, *points(AFFINE, (7, 9))), rtol=0, atol=0.56 * 0.05)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_wild_positions_are_outside(mode, dtype):
    x, wild = np.full((3, 4, 3), 9, dtype), np.float32([[np.nan, np.inf, -np.inf, 3e38, -3e9] * 7])
    for columns, rows in [(wild, np.ones_like(wild)), (np.ones_like(wild), wild)]:
        assert (acl.remap(x, columns, rows, mode, border_value=5) == 5).all()
        for border in ["replicate", "reflect"]:
            assert (acl.remap(x, columns, rows, mode, border=border) == 9).all()
    assert (acl.warp_perspective(x, np.zeros((3, 3)), mode=mode, border_value=5) == 5).all()


def test_the_identity_copies_even_nan_and_infinity():
    x = random_array(6, (5, 21), "float32")
    x[1, 19], x[3, 9] = np.nan, np.inf
    assert_same(acl.warp_affine(x, np.eye(3)[:2]), x)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "float16", "float32"])
@pytest.mark.parametrize("channels", [2, 3, 4, 19])
def test_a_border_value_for_each_channel(mode, dtype, channels):
    x, values = random_array(11, (9, 13, channels), dtype), np.arange(channels) % 5 + 1
    got = acl.warp_affine(x, AFFINE, (19, 300), mode, border_value=values)
    assert_near(got, exact(x, *points(AFFINE, (19, 300)), mode, "constant", values))
    planes = acl.warp_affine(x.transpose(2, 0, 1), AFFINE, (19, 300), mode, border_value=list(values), layout="NCHW")
    assert_near(planes.transpose(1, 2, 0), exact(x, *points(AFFINE, (19, 300)), mode, "constant", values))


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("channels", [1, 3, 5])
def test_nan_as_a_border_or_a_pixel_counts_only_where_it_has_weight(mode, value, channels):
    x, (columns, rows) = np.ones((4, 4, channels), "float32"), np.float32([[[0, 3, 1.25, 9, -1e20]], [[0, 3, 2, 1, 1]]])
    got = acl.remap(x, columns, rows, mode, border_value=value)
    assert_same(got[0, :, -1], np.float32([1, 1, 1, value, value]))
    x[1] = value
    assert_same(acl.remap(x, columns, rows, mode)[0, :, -1], np.float32([1, 1, 1, 0, 0]))
    crop = acl.crop_resize(
        np.ones((1, *x.shape), "uint8"), [[0.0, 0, 1, 2]], [0], (1, 3), mode, extrapolation_value=value
    )
    assert_same(crop[0, 0, :, -1], np.float32([1, 1, value]))


def test_a_quantized_matrix_means_its_real_values():
    x = random_array(12, (6, 8), "uint8")
    assert_same(acl.warp_affine(x, quantized(AFFINE * 16 + 5, 1 / 16, 5, "int16")), acl.warp_affine(x, AFFINE))


def test_classes():
    x, (columns, rows) = random_array(7, (50, 60, 3), "uint8"), maps(8, (50, 60), (70, 90))
    for function, call, matrix in [
        (acl.WarpAffine(), acl.warp_affine, AFFINE),
        (acl.WarpPerspective(), acl.warp_perspective, PERSPECTIVE),
    ]:
        out = np.empty((70, 90, 3), "uint8")
        function.configure(x, out, matrix, "bilinear", "replicate")
        check_function(function, [x], [out])
        assert_same(out, call(x, matrix, (70, 90), border="replicate"))
    function = acl.Remap()
    function.configure(x, columns, rows, out, "nearest")
    check_function(function, [x, columns, rows], [out])
    assert_same(out, acl.remap(x, columns, rows, "nearest"))


BOXES = np.array([[0, 0, 1, 1], [0.25, 0.9, 0.75, 0.1], [-0.3, 0.5, 1.2, 1.4]], "float32")


@pytest.mark.parametrize("size", [(7, 71), (1, 1)])
@pytest.mark.parametrize("dtype", ["uint8", "int32", "float16", "quantized"])
def test_crop_resize(size, dtype):
    x = random_tensor(9, (2, 10, 14, 3), "int8") if dtype == "quantized" else random_array(9, (2, 10, 14, 3), dtype)
    indices = np.array([1, 0, 1])
    got = np.asarray(check_call(acl.crop_resize, x, BOXES, indices, size=size, extrapolation_value=-4))
    for crop, box, index in zip(got, BOXES.astype("float64"), indices, strict=True):
        axes = [np.linspace(*box[i::2], size[i]) if size[i] > 1 else box[i::2].mean(keepdims=True) for i in (0, 1)]
        rows, columns = np.meshgrid(*axes, indexing="ij")
        inside = (abs(rows - 0.5) <= 0.5) & (abs(columns - 0.5) <= 0.5)
        want = np.where(inside[..., None], exact(real(x)[index], columns * 13, rows * 9), -4)
        np.testing.assert_allclose(crop, want, rtol=0, atol=1e-5 * abs(real(x)).max())


def test_crop_resize_class():
    x, out, function = random_array(10, (1, 2, 3, 3), "uint8"), acl.Tensor(), acl.CropResize()
    inputs = [x, np.array([[0.0, 1, 1, 0]]), np.int32([0])]
    function.configure(*inputs, out, (3, 5), "nearest", layout="NCHW")
    check_function(function, inputs, [out])
    assert_same(out, np.float32(x[..., [2, 2, 1, 1, 0]]))


IMAGE, MAP = np.zeros((1, 4, 4, 3), "uint8"), np.zeros((2, 2), "float32")


@pytest.mark.parametrize(
    ("call", "inputs", "options", "match"),
    [
        (acl.warp_affine, [IMAGE, np.eye(3)], {}, r"\(2, 3\)"),
        (acl.warp_affine, [IMAGE, [[1, 0, np.nan], [0, 1, 0]]], {}, "finite"),
        (acl.warp_affine, [IMAGE, np.full((2, 3), 0x7F800001, "uint32").view("float32")], {}, "finite"),
        (acl.warp_affine, [IMAGE, np.zeros((2, 3))], {"invert": True}, "invertible"),
        (acl.warp_affine, [IMAGE, AFFINE], {"mode": "area"}, "'nearest' or 'bilinear'"),
        (acl.warp_affine, [IMAGE.astype("int32"), AFFINE], {}, "astype"),
        (acl.warp_affine, [IMAGE, AFFINE], {"border_value": (1, 2)}, "each of the 3 channels"),
        (acl.warp_affine, [IMAGE, AFFINE], {"border_value": np.nan}, "a finite number"),
        (acl.warp_affine, [IMAGE, np.ma.masked_less(AFFINE, 0)], {}, "masked"),
        (acl.warp_perspective, [IMAGE, "eye"], {}, "matrix"),
        (acl.remap, [IMAGE, MAP, MAP[:1]], {}, "one shape"),
        (acl.remap, [IMAGE, MAP.astype("float64"), MAP], {}, "astype"),
        (acl.crop_resize, [IMAGE, BOXES, [0, 1, 0], (2, 2)], {"out": np.ones((3, 2, 2, 3), "float32")}, "got 1"),
        (acl.crop_resize, [IMAGE, BOXES, [0, -1, 0], (2, 2)], {}, "got -1"),
        (acl.crop_resize, [IMAGE, BOXES, [0], (2, 2)], {}, "box_indices"),
        (acl.crop_resize, [IMAGE, BOXES[0], [0], (2, 2)], {}, "boxes"),
    ],
)
def test_refusals(call, inputs, options, match):
    check_refused(call, *inputs, match=match, **options)
