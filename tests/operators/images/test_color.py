"""Colour conversion and preprocessing, against the standards' formulas in float64."""

import colorsys
import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acl
from support import (
    CODES,
    SEEDS,
    assert_same,
    check_call,
    check_function,
    check_refused,
    exact_codes,
    guarded,
    random_array,
)
from support.neighbourhoods import rounded, weighed

PLANAR, PACKED = ["nv12", "nv21", "i420", "yv12"], ["yuyv", "uyvy"]
FORMATS = ["rgb", "bgr", "rgba", "bgra", "gray", *PLANAR, *PACKED]
STANDARDS = [{"matrix": matrix, "full_range": full} for matrix in ("bt601", "bt709") for full in (False, True)]
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def frame(seed, form, height, width):
    channels = {"rgb": (3,), "bgr": (3,), "rgba": (4,), "bgra": (4,), "hsv": (3,), "yuyv": (2,), "uyvy": (2,)}.get(
        form, ()
    )
    return random_array(seed, (height * 3 // 2 if form in PLANAR else height, width, *channels), "uint8")


def to_yuv(matrix="bt601", full_range=False):
    """The matrix and the offsets."""
    red, blue = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}[matrix]
    y = np.array([red, 1 - red - blue, blue])
    rows = np.array([y, ([0, 0, 1] - y) / (2 * (1 - blue)), ([1, 0, 0] - y) / (2 * (1 - red))])
    return (rows, [0, 128, 128]) if full_range else (rows * [[219], [224], [224]] / 255, [16, 128, 128])


def unpacked(x, form):
    """(h, w, 3), as RGB or as YUV."""
    x, width = x.astype("float64"), x.shape[1]
    if form in PACKED:
        y, chroma = np.moveaxis(x if form == "yuyv" else x[..., ::-1], 2, 0)
        return np.dstack([y, chroma.reshape(len(x), -1, 2).repeat(2, 1)])
    if form in PLANAR:
        y, chroma = np.split(x, [len(x) * 2 // 3])
        pairs = chroma.reshape(-1, width // 2, 2) if "nv" in form else np.dstack(chroma.reshape(2, -1, width // 2))
        return np.dstack([y, (pairs[..., ::-1] if form in ("nv21", "yv12") else pairs).repeat(2, 0).repeat(2, 1)])
    return np.dstack([x] * 3) if form == "gray" else x[..., 2::-1] if "bgr" in form else x[..., :3]


def packed_yuv(yuv, form):
    (height, width), y = yuv.shape[:2], yuv[..., 0]
    chroma = yuv[..., 1:].reshape(height, -1, 2, 2).mean(2)
    if form in PACKED:
        return np.dstack([y, chroma.reshape(y.shape)][:: 1 if form == "yuyv" else -1])
    chroma = (chroma[::2] + chroma[1::2]) / 2
    chroma = chroma[..., ::-1] if form in ("nv21", "yv12") else chroma
    chroma = chroma if "nv" in form else np.moveaxis(chroma, 2, 0)
    return np.vstack([y, chroma.reshape(-1, width)])


def exact(x, source, target, **standard):
    pixels, (matrix, offsets), is_yuv = unpacked(x, source), to_yuv(**standard), source in PLANAR + PACKED
    if source == target:
        return x
    if target in PLANAR + PACKED:
        return packed_yuv(pixels if is_yuv else pixels @ matrix.T + offsets, target).clip(0, 255)
    rgb = (pixels - offsets) @ np.linalg.inv(matrix).T if is_yuv else pixels
    if target == "gray":
        return (rgb @ matrix[0] / matrix[0].sum()).clip(0, 255)
    rgb = (rgb[..., ::-1] if "bgr" in target else rgb).clip(0, 255)
    alpha = x[..., 3] if source in ("rgba", "bgra") else np.full(rgb.shape[:2], 255)
    return np.dstack([rgb, alpha]) if len(target) == 4 else rgb


@pytest.mark.parametrize(("source", "target"), list(itertools.product(FORMATS, FORMATS)))
def test_every_pair(source, target):
    for standard, size in zip(STANDARDS, [(6, 134), (2, 2), (4, 64), (10, 30)], strict=True):
        x = frame(0, source, *size)
        got = acl.convert_color(x, source, target, **standard)
        np.testing.assert_allclose(got, exact(x, source, target, **standard), rtol=0, atol=0.56)


@pytest.mark.parametrize("width", [6, 70])
@pytest.mark.parametrize("form", FORMATS)
def test_views_and_tiers(form, width):
    height = 6 if form in PLANAR else 3
    check_call(acl.convert_color, frame(1, form, height, width), source=form, target="bgr")
    check_call(acl.convert_color, frame(2, "rgb", height, width), source="rgb", target=form)


@pytest.mark.parametrize("size", [(5, 77), (45, 3), (1031, 1)])
def test_odd_and_thin_sizes_without_chroma(size):
    x = frame(3, "rgb", *size)
    np.testing.assert_allclose(acl.convert_color(x, "rgb", "gray"), exact(x, "rgb", "gray"), rtol=0, atol=0.56)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_swapping_red_and_blue_at_every_width(dtype):
    for width in range(1, 140):
        x = guarded(random_array(width, (1, width, 3), dtype), at_end=width % 2)
        assert_same(acl.convert_color(x, "bgr", "rgb"), x[..., ::-1])


@pytest.mark.parametrize("standard", STANDARDS)
def test_grays_have_no_color(standard):
    gray = np.arange(256, dtype="uint8").reshape(2, 128)
    assert_same(acl.convert_color(np.dstack([gray] * 3), "rgb", "gray", **standard), gray)
    assert (acl.convert_color(gray, "gray", "nv12", **standard)[2] == 128).all()


@pytest.mark.parametrize("repeats", [1, 45])
def test_luma_outside_the_video_range_saturates(repeats):
    got = acl.convert_color(np.tile(np.uint8([[255, 0], [235, 16], [128, 128]]), repeats), "nv12", "rgb")
    assert_same(got, np.dstack([np.tile(np.uint8([255, 0]), (2, repeats))] * 3))


def test_color_convert_class():
    x, out, function = frame(4, "i420", 202, 130), acl.Tensor(), acl.ColorConvert()
    function.configure(x, out, "I420", acl.ColorFormat.RGBA, matrix="bt709")
    check_function(function, [x], [out])
    assert_same(out, acl.convert_color(x, "i420", "rgba", matrix="bt709"))


@pytest.mark.parametrize(
    ("shape", "source", "target", "match"),
    [
        ((3, 4, 3), "rgb", "nv12", "even height"),
        ((4, 3, 3), "rgb", "yuyv", "even width"),
        ((6, 5), "nv12", "rgb", "even"),
        ((7, 4), "i420", "rgb", "even"),
        ((4, 4, 3), "gray", "rgb", r"\(h, w\)"),
        ((4, 4, 3), "rgba", "rgb", r"\(h, w, 4\)"),
        ((4,), "gray", "rgb", "shape"),
        ((4, 4, 3), "rgb", "lab", "target"),
        ((4, 4, 3), "rgb", "bayer_rggb", "mosaic"),
        ((1, 4), "bayer_rggb", "rgb", "two rows"),
    ],
)
def test_refused_frames(shape, source, target, match):
    check_refused(acl.convert_color, np.zeros(shape, "uint8"), source=source, target=target, match=match)


def test_refused_levels():
    check_refused(acl.convert_color, np.zeros((2, 2, 3), "int32"), source="rgb", target="gray", match="saturates")
    check_refused(acl.convert_color, np.zeros((3, 2), "uint16"), source="nv12", target="rgb", match="plain uint8 for")
    check_refused(acl.convert_color, np.zeros((2, 2, 3), "uint16"), source="rgb", target="hsv", match="an RGB form")


def planes_of(x, form):
    """Each in memory of its own, with padded rows."""
    height, width = len(x) * 2 // 3, x.shape[1]
    chroma = [x[height:].reshape(-1, width // 2, 2)] if "nv" in form else x[height:].reshape(2, -1, width // 2)
    planes = [x[:height], *chroma]
    return tuple(np.concatenate([each] * (2 + i), axis=1)[:, : each.shape[1]] for i, each in enumerate(planes))


@pytest.mark.parametrize("form", PLANAR)
@pytest.mark.parametrize("size", [(2, 6), (6, 134)])
def test_tuples_of_planes(form, size):
    x, rgb = frame(9, form, *size), frame(10, "rgb", *size)
    for target in ("bgr", "hsv", "i420", form):
        got = check_call(
            lambda *planes, target=target, **out: acl.convert_color(planes, form, target, **out), *planes_of(x, form)
        )
        assert_same(got, acl.convert_color(x, form, target))
    got = check_call(lambda *planes, **out: acl.preprocess(planes, (5, 37), source=form, **out), *planes_of(x, form))
    assert_same(got, acl.preprocess(x, (5, 37), source=form))
    out = planes_of(x, form)
    assert acl.convert_color(rgb, "rgb", form, out=out) is out
    for got, want in zip(out, planes_of(acl.convert_color(rgb, "rgb", form), form), strict=True):
        assert_same(got, want)


def test_planes_whose_pixels_lie_apart():
    x = frame(11, "nv12", 6, 70)
    luma, chroma = planes_of(x, "nv12")
    planes = luma, chroma[..., 0], chroma[..., 1]  # As Android gives them.
    assert_same(acl.convert_color(planes, "i420", "rgb"), acl.convert_color(x, "nv12", "rgb"))
    assert_same(acl.preprocess(planes, (4, 9), source="i420"), acl.preprocess(x, (4, 9), source="nv12"))
    check_refused(acl.convert_color, planes, source="nv12", target="rgb", match="3 planes for nv12")
    check_refused(acl.convert_color, (luma, chroma[1:]), source="nv12", target="rgb", match="planes of shapes")
    check_refused(acl.convert_color, (luma, luma), source="gray", target="rgb", match="one array for gray")


def test_hsv_is_the_hexagons():
    rgb = frame(12, "rgb", 9, 75)
    rgb[0, :3] = [[0] * 3, [255] * 3, [77] * 3]
    got = check_call(acl.convert_color, rgb, source="rgb", target="hsv")
    want = np.array([colorsys.rgb_to_hsv(*pixel) for pixel in rgb.reshape(-1, 3) / 255]) * [180, 255, 255]
    gap = abs(got.reshape(-1, 3) - want)
    assert got[..., 0].max() < 180
    assert max(np.minimum(gap[:, 0], 180 - gap[:, 0]).max(), gap[:, 1:].max()) < 0.7
    hsv = frame(13, "hsv", 9, 75)
    want = [colorsys.hsv_to_rgb(h % 180 / 180, s / 255, v) for h, s, v in hsv.reshape(-1, 3).tolist()]
    got = check_call(acl.convert_color, hsv, source="hsv", target="rgb")
    np.testing.assert_allclose(got.reshape(-1, 3), want, rtol=0, atol=0.6)


@pytest.mark.parametrize("form", FORMATS)
def test_hsv_and_mosaics_meet_other_formats_as_rgb(form):
    x, hsv, mosaic = frame(14, form, 4, 70), frame(15, "hsv", 4, 70), frame(16, "gray", 4, 70)
    assert_same(acl.convert_color(x, form, "hsv"), acl.convert_color(acl.convert_color(x, form, "rgb"), "rgb", "hsv"))
    for given_frame, source in [(hsv, "hsv"), (mosaic, "bayer_gbrg")]:
        want = acl.convert_color(acl.convert_color(given_frame, source, "rgb"), "rgb", form)
        np.testing.assert_allclose(acl.convert_color(given_frame, source, form), np.int16(want), 0, form == "gray")


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "grbg", "gbrg"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("size", [(2, 2), (5, 33), (4, 64), (3, 201)])
def test_demosaicing_takes_the_mean_of_the_nearest_of_each_color(pattern, dtype, size):
    x = random_array(17, size, dtype)
    colors = np.array(list(pattern)).reshape(2, 2)[tuple(np.indices(size) % 2)]
    planes = []
    for color in "rgb":
        spread = [[0, 1, 0], [1, 4, 1], [0, 1, 0]] if color == "g" else [[1, 2, 1], [2, 4, 2], [1, 2, 1]]
        planes.append(rounded(weighed(x * (colors == color), spread, border="reflect") / 4, dtype))
    assert_same(check_call(acl.convert_color, x, source=f"bayer_{pattern}", target="rgb"), np.dstack(planes))
    opaque = np.full(size, np.iinfo(dtype).max, dtype)
    assert_same(acl.convert_color(x, f"bayer_{pattern}", "bgra"), np.dstack([*planes[::-1], opaque]))


@pytest.mark.parametrize("source", FORMATS[:5])
@pytest.mark.parametrize("target", FORMATS[:5])
def test_16_bit_levels(source, target):
    x = random_array(18, frame(0, source, 3, 77).shape, "uint16")
    got = check_call(acl.convert_color, x, source=source, target=target)
    assert got.dtype == "uint16"
    np.testing.assert_allclose(
        got, exact(x / 257, source, target) * 257, rtol=0, atol=1.5 if target == "gray" else 1e-6
    )


def resized(image, size):
    for axis, outputs in enumerate(size):
        extent = image.shape[axis]
        centres = ((np.arange(outputs) + 0.5) * extent / outputs - 0.5).clip(0, extent - 1)
        weights = (1 - abs(centres[:, None] - np.arange(extent))).clip(0)
        image = np.moveaxis(np.tensordot(weights, image, (1, axis)), 0, axis)
    return image


def exact_input(x, source, size, **standard):
    return ((resized(exact(x, source, "rgb", **standard), size) / 255 - MEAN) / STD)[None]


TENTH_OF_A_LEVEL = 0.1 / 255 / min(STD)


@settings(max_examples=80)
@given(
    SEEDS,
    st.sampled_from(FORMATS),
    st.tuples(st.integers(1, 12), st.integers(1, 200)),
    st.tuples(st.integers(1, 20), st.integers(1, 90)),
    st.sampled_from(STANDARDS),
)
def test_preprocess(seed, source, halves, size, standard):
    x = frame(seed, source, 2 * halves[0], 2 * halves[1])
    got = acl.preprocess(x, size, mean=MEAN, std=STD, source=source, **standard)
    np.testing.assert_allclose(got, exact_input(x, source, size, **standard), rtol=0, atol=TENTH_OF_A_LEVEL)
    planar = acl.preprocess(x, size, mean=MEAN, std=STD, source=source, layout="NCHW", **standard)
    assert_same(planar, got.transpose(0, 3, 1, 2))


@pytest.mark.parametrize(("source", "dtype"), list(zip(FORMATS, itertools.cycle(CODES))))
@pytest.mark.parametrize(("layout", "width"), [("NHWC", 150), ("NCHW", 4)])
def test_preprocess_quantized_on_views(source, dtype, layout, width):
    x, quantization = frame(5, source, 6, width), acl.QuantizationInfo(0.015, 100)
    options = {"mean": MEAN, "std": STD, "source": source, "layout": layout, "quantization": quantization}
    got = check_call(acl.preprocess, x, size=(5, 37), dtype=dtype, **options)
    want = exact_codes(exact_input(x, source, (5, 37)), got)
    np.testing.assert_allclose(got, want if layout == "NHWC" else want.transpose(0, 3, 1, 2), rtol=0, atol=0.62)


def test_preprocess_reads_channel_views_in_place():
    bgra = frame(6, "rgba", 9, 50)
    want = acl.preprocess(bgra[..., :3].copy(), (4, 20), mean=0.5, std=2, source="bgr")
    assert_same(acl.preprocess(bgra[..., 2::-1], (4, 20), mean=0.5, std=2), want)


@given(SEEDS, st.sampled_from(FORMATS), st.sampled_from(["rgb", "bgr", "gray"]), st.sampled_from(["NHWC", "NCHW"]))
def test_preprocess_crops_and_letterboxes(seed, source, target, layout):
    rng, x = np.random.default_rng(seed), frame(seed, source, 20, 120)
    (top, bottom), (left, right) = (np.sort(rng.choice(side + 1, 2, replace=False)) for side in (20, 120))
    size, padding = rng.integers(1, 70, 2), [114] if target == "gray" else [114, 3, 255]
    scale = min(Fraction(size[0], bottom - top), Fraction(size[1], right - left))
    inner = np.array([max(int(scale * side), 1) for side in (bottom - top, right - left)])
    picture = resized(np.atleast_3d(exact(x, source, target))[top:bottom, left:right], inner)
    want, (y, at) = np.tile(np.float64(padding), (*size, 1)), (size - inner) // 2
    want[y : y + inner[0], at : at + inner[1]] = picture
    want = (want if layout == "NHWC" else want.transpose(2, 0, 1))[None]
    options = {"source": source, "target": target, "layout": layout, "fit": "letterbox", "pad_value": padding}
    got = acl.preprocess(guarded(x), size, crop=np.array([left, top, right, bottom]), **options)
    np.testing.assert_allclose(got * 255, want, rtol=0, atol=0.1)
    levels = check_call(acl.preprocess, x, size=size, crop=(left, top, right, bottom), dtype="uint8", **options)
    np.testing.assert_allclose(levels, want, rtol=0, atol=0.6)


@pytest.mark.parametrize("source", ["hsv", "bayer_grbg"])
def test_preprocess_takes_hsv_and_mosaics(source):
    x, options = frame(19, source, 9, 70), {"size": (6, 40), "crop": (3, 1, 60, 8), "target": "bgr"}
    got = check_call(acl.preprocess, x, source=source, **options)
    assert_same(got, acl.preprocess(acl.convert_color(x, source, "rgb"), **options))


@pytest.mark.parametrize("fit", ["stretch", "letterbox"])
@pytest.mark.parametrize("crop", [None, (20, 10, 180, 70), (30.25, 4.5, 61.75, 90.125)])
def test_preprocess_matrix_says_where_each_pixel_came_from(fit, crop):
    places = np.dstack([*np.indices((100, 200))[::-1], np.zeros((100, 200))]).astype("uint8")
    got = acl.preprocess(places, (16, 24), crop=crop, fit=fit, pad_value=255)[0] * 255
    rows, columns = np.nonzero(got[..., 2] == 0)
    want = acl.preprocess_matrix((100, 200), (16, 24), crop=crop, fit=fit) @ [columns, rows, np.ones(len(rows))]
    assert len(rows) >= 16 * 5
    np.testing.assert_allclose(got[rows, columns, :2], want.T, rtol=0, atol=0.1)


def test_preprocess_class():
    x, out, function = frame(7, "nv21", 90, 120), np.empty((1, 3, 64, 70), "float16"), acl.Preprocess()
    function.configure(x, out, mean=MEAN, std=STD, source="nv21", layout="NCHW")
    check_function(function, [x], [out])
    np.testing.assert_allclose(out, exact_input(x, "nv21", (64, 70)).transpose(0, 3, 1, 2), rtol=0, atol=4e-3)


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"std": (1, 0, 1)}, "std must not be 0"),
        ({"mean": (1, 2)}, "three"),
        ({"mean": float("nan")}, "finite"),
        ({"dtype": "int8"}, "quantization"),
        ({"dtype": "float64"}, "dtype"),
        ({"quantization": acl.QuantizationInfo(1.0)}, "codes"),
        ({"size": (0, 4)}, "size"),
        ({"source": "nv12"}, "shape"),
        ({"dtype": "uint8"}, "no mean or std"),
        ({"target": "hsv"}, "'rgb', 'bgr' or 'gray'"),
        ({"target": "gray", "mean": MEAN}, "one number"),
        ({"fit": "cover"}, "fit must be"),
        ({"pad_value": 256}, "from 0 to 255"),
        ({"crop": 3}, "a box"),
        ({"crop": (0, 0, 2)}, "a box"),
        ({"crop": (0, 0, np.nan, 2)}, "finite"),
        ({"crop": (2, 0, 2, 2)}, "isn't empty"),
        ({"crop": (0, 0, 5, 2)}, r"within the frame's \(0, 0, 4, 6\)"),
    ],
)
def test_preprocess_refusals(options, match):
    options = {"size": (2, 2), "mean": 0, "std": 1} | options
    check_refused(acl.preprocess, frame(8, "rgb", 6, 4), match=match, **options)
