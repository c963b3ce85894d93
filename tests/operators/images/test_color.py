"""Colour conversion and preprocessing, against the standards' formulas in float64."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acl
from support import CODES, SEEDS, assert_same, check_call, check_function, check_refused, exact_codes, random_array

PLANAR, PACKED = ["nv12", "nv21", "i420"], ["yuyv", "uyvy"]
FORMATS = ["rgb", "bgr", "rgba", "gray", *PLANAR, *PACKED]
STANDARDS = [{"matrix": matrix, "full_range": full} for matrix in ("bt601", "bt709") for full in (False, True)]
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def frame(seed, form, height, width):
    channels = {"rgb": (3,), "bgr": (3,), "rgba": (4,), "yuyv": (2,), "uyvy": (2,)}.get(form, ())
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
        pairs = np.dstack(chroma.reshape(2, -1, width // 2)) if form == "i420" else chroma.reshape(-1, width // 2, 2)
        return np.dstack([y, (pairs[..., ::-1] if form == "nv21" else pairs).repeat(2, 0).repeat(2, 1)])
    return np.dstack([x] * 3) if form == "gray" else x[..., ::-1] if form == "bgr" else x[..., :3]


def packed_yuv(yuv, form):
    (height, width), y = yuv.shape[:2], yuv[..., 0]
    chroma = yuv[..., 1:].reshape(height, -1, 2, 2).mean(2)
    if form in PACKED:
        return np.dstack([y, chroma.reshape(y.shape)][:: 1 if form == "yuyv" else -1])
    chroma = (chroma[::2] + chroma[1::2]) / 2
    chroma = {"nv12": chroma, "nv21": chroma[..., ::-1], "i420": np.moveaxis(chroma, 2, 0)}[form]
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
    rgb = rgb.clip(0, 255)
    return {"rgb": rgb, "bgr": rgb[..., ::-1], "rgba": np.dstack([rgb, np.full(rgb.shape[:2], 255)])}[target]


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
        ((4, 4, 3), "rgb", "hsv", "target"),
    ],
)
def test_refused_frames(shape, source, target, match):
    check_refused(acl.convert_color, np.zeros(shape, "uint8"), source=source, target=target, match=match)


def test_frames_are_bytes():
    check_refused(acl.convert_color, np.zeros((2, 2, 3), "float32"), source="rgb", target="gray", match="astype")


def exact_input(x, source, size, **standard):
    rgb = exact(x, source, "rgb", **standard).astype("float64")
    for axis, outputs in enumerate(size):
        extent = rgb.shape[axis]
        centres = ((np.arange(outputs) + 0.5) * extent / outputs - 0.5).clip(0, extent - 1)
        weights = (1 - abs(centres[:, None] - np.arange(extent))).clip(0)
        rgb = np.moveaxis(np.tensordot(weights, rgb, (1, axis)), 0, axis)
    return ((rgb / 255 - MEAN) / STD)[None]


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
    ],
)
def test_preprocess_refusals(options, match):
    options = {"size": (2, 2), "mean": 0, "std": 1} | options
    check_refused(acl.preprocess, frame(8, "rgb", 6, 4), match=match, **options)
