"""New sizes and numbers are bound to a plan that Python made once."""

import numpy as np
import pytest

import acl
from support import check_binds_late, random_array

FRAME = random_array(0, (90, 200, 3), "uint8")


def crop(rng, image=FRAME, step=1):
    height, width = step * rng.integers(4 // step, np.array(image.shape[:2]) // step)
    return image[:height, :width]


def size(rng):
    return tuple(rng.integers(2, 80, 2).tolist())


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "area", "bicubic"])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("channels", [3, 18])
def test_resize(mode, dtype, channels):
    image = random_array(1, (60, 90, channels), dtype)
    check_binds_late(acl.resize, lambda rng: (crop(rng, image), size(rng), mode), count=30)


def test_resize_with_antialiasing_and_a_new_border():
    def resize(x, size, value):
        return acl.resize(x, size, antialias=True, border="constant", border_value=value)

    check_binds_late(resize, lambda rng: (crop(rng), size(rng), rng.random() * 255), count=30)


@pytest.mark.parametrize("target", ["gray", "bgra", "hsv", "nv12", "yv12"])
def test_convert_color(target):
    check_binds_late(acl.convert_color, lambda rng: (crop(rng, step=2), "rgb", target), count=30)


def test_demosaic():
    mosaic = random_array(2, (60, 90), "uint16")
    check_binds_late(acl.convert_color, lambda rng: (crop(rng, mosaic), "bayer_rggb", "rgb"), count=30)


@pytest.mark.parametrize("source", ["rgb", "i420", "hsv"])
@pytest.mark.parametrize("kind", [tuple, np.array])
def test_preprocess(source, kind):
    def draw(rng):
        frame = acl.convert_color(FRAME[: 2 * rng.integers(20, 45)], "rgb", source)
        return frame, size(rng), kind((rng.random(4) * 19 + [0, 0, 20, 20]).tolist()), kind(rng.random(3).tolist())

    def preprocess(frame, size, box, mean):
        return acl.preprocess(frame, size, source=source, crop=box, fit="letterbox", mean=mean, std=0.5)

    check_binds_late(preprocess, draw, count=30)


@pytest.mark.parametrize(("warp", "rows"), [(acl.warp_affine, 2), (acl.warp_perspective, 3)])
@pytest.mark.parametrize("kind", [np.float32, np.ndarray.tolist])
def test_warps(warp, rows, kind):
    def draw(rng):
        return crop(rng), kind((np.eye(3) + rng.random((3, 3)) / 99)[:rows]), size(rng), tuple(rng.random(3) * 255)

    def call(x, matrix, size, color):
        return warp(x, matrix, size, invert=True, border_value=color)

    check_binds_late(call, draw, count=30)


def test_remap_and_crop_resize():
    def maps(rng):
        return crop(rng), *rng.random((2, *size(rng)), "float32") * 50

    def boxes(rng):
        count = rng.integers(2, 9)
        return FRAME[None, : rng.integers(9, 90)], rng.random((count, 4)), np.zeros(count, "int32"), size(rng)

    check_binds_late(acl.remap, maps, count=30)
    check_binds_late(acl.crop_resize, boxes, count=30)
