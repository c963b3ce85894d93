"""Colour conversion and preprocessing. They work in integers, so the device gives exactly what the CPU does."""

import numpy as np
import pytest

import acl
from acl import cl
from acl.graph import Graph
from support import check_refused, random_array
from support.checks import assert_same
from support.device import RANDOM_CASES, assert_like_cpu, counting_compiles, on_device, pick

FORMS = [form.name.lower() for form in acl.ColorFormat]
PLANAR = "nv12", "nv21", "i420", "yv12"


def frame(form, height=10, width=14, dtype="uint8", split=False):
    """A height of 10 starts the second plane of I420 in the middle of a row."""
    if split:
        half = height // 2, width // 2
        shapes = [(height, width), *([(*half, 2)] if form.startswith("nv") else [half, half])]
        return tuple(random_array(seed, shape, dtype) for seed, shape in enumerate(shapes))
    channels = {"rgb": 3, "bgr": 3, "hsv": 3, "rgba": 4, "bgra": 4, "yuyv": 2, "uyvy": 2}.get(form)
    shape = (height, width, channels) if channels else (height * 3 // 2 if form in PLANAR else height, width)
    return random_array(height, shape, dtype)


def uploaded(image, view="dense"):
    return tuple(on_device(plane, view) for plane in image) if isinstance(image, tuple) else on_device(image, view)


def check_conversion(image, source, target, view="dense", **options):
    got = cl.convert_color(uploaded(image, view), source, target, **options)
    assert_like_cpu(got, acl.convert_color(image, source, target, **options), note=f"{source} to {target}")


def check_preprocessing(image, size, view="dense", **options):
    got = cl.preprocess(uploaded(image, view), size, **options)
    assert_like_cpu(got, acl.preprocess(image, size, **options), note=str(options))


@pytest.mark.parametrize(
    "source, target",
    [
        ("nv12", "rgb"),
        ("yv12", "bgra"),
        ("uyvy", "gray"),
        ("bgr", "i420"),
        ("gray", "yuyv"),
        ("yuyv", "nv21"),
        ("rgba", "bgra"),
        ("bgra", "gray"),
        ("rgb", "hsv"),
        ("hsv", "bgr"),
        ("bayer_grbg", "rgb"),
    ],
)
def test_each_format_is_read_and_written(source, target):
    for options in {}, {"matrix": "bt709", "full_range": True}:
        check_conversion(frame(source, 90, 122), source, target, **options)


@pytest.mark.parametrize("seed", RANDOM_CASES)
def test_any_conversion(seed):
    rng = np.random.default_rng(seed)
    source, target = pick(rng, *FORMS), pick(rng, *FORMS[:12])
    image = frame(source, split=source in PLANAR and pick(rng, False, True))
    check_conversion(image, source, target, pick(rng, "dense", "cropped", "reversed", "transposed"))


def test_deep_levels():
    check_conversion(frame("bayer_bggr", 7, 9, "uint16"), "bayer_bggr", "gray")
    check_conversion(frame("rgb", 7, 9, "uint16"), "rgb", "bgra")


def test_planes_in_and_out():
    planes = frame("yv12", split=True)
    out = tuple(map(np.zeros_like, frame("nv21", split=True)))
    got = cl.convert_color(uploaded(planes), "yv12", "nv21", out=uploaded(out, "cropped"))
    for plane, wanted in zip(got, acl.convert_color(uploaded(planes), "yv12", "nv21", out=out), strict=True):
        assert_like_cpu(plane, wanted)


@pytest.mark.parametrize(
    "source, options",
    [
        ("nv12", {"layout": "NCHW", "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}),
        ("bgra", {"fit": "letterbox", "pad_value": (114, 0, 7.5), "dtype": "uint8", "target": "bgr"}),
        ("yuyv", {"target": "gray", "dtype": "float16", "crop": (1.5, 2, 30.25, 17)}),
        ("bayer_rggb", {"target": "gray", "dtype": "int8", "quantization": acl.QuantizationInfo(1 / 200, -100)}),
    ],
)
def test_preprocess(source, options):
    check_preprocessing(frame(source, 26, 34), (19, 47), source=source, **options)


@pytest.mark.parametrize("seed", RANDOM_CASES)
def test_any_preprocessing(seed):
    rng = np.random.default_rng(seed)
    source = pick(rng, *FORMS)
    image = frame(source, split=source in PLANAR and pick(rng, False, True))
    options = {"target": pick(rng, "rgb", "bgr", "gray"), "fit": pick(rng, "stretch", "letterbox")}
    check_preprocessing(image, rng.integers(1, 30, 2), pick(rng, "dense", "cropped"), source=source, **options)


def test_new_frames_crops_and_sizes_compile_nothing():
    def check(n):
        crop = np.float32([n / 3, 0, 7 + n, 5.5 + n])
        check_preprocessing(frame("i420", 8 + 2 * n, 12 + 4 * n), (9 + n, 8), source="i420", crop=crop, fit="letterbox")
        check_conversion(frame("nv21", 2 * n, 6 * n), "nv21", "bgr")

    check(2)
    check(3)
    with counting_compiles() as compiled:
        for n in 1, 4, 9, 16:
            check(n)
    assert not compiled


def test_a_frame_goes_up_as_it_came_and_stays_there():
    g = Graph()
    g.output("y", g.max_pool2d(g.input("x", (1, 8, 8, 3)), 2))
    model, image = g.build(device="opencl"), frame("nv12")
    x = cl.preprocess(image, (8, 8), source="nv12")
    assert_same(model.run(x)["y"], acl.max_pool2d(acl.preprocess(image, (8, 8), source="nv12"), 2))
    assert [row.kernel for row in model.profile(x)] == ["opencl_pooling", "opencl_download"]


def test_the_checks_are_those_of_the_cpu():
    check_refused(cl.convert_color, frame("rgb", 7, 9), "rgb", "nv12", match="even height and width")
    check_refused(cl.preprocess, frame("rgb"), (4, 4), crop=(0, 0, 99, 3), match="crop must be")
