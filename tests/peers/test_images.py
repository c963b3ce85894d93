import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional

import acl
from support import assert_same, random_array

IMAGE = random_array(0, (38, 82, 3), "uint8")
BORDERS = {"constant": cv2.BORDER_CONSTANT, "replicate": cv2.BORDER_REPLICATE, "reflect": cv2.BORDER_REFLECT_101}
SIZES = [(19, 41), (13, 29), (57, 100)]


def assert_within(got, want, tolerance):
    np.testing.assert_allclose(np.asarray(got, "float64"), want, rtol=0, atol=tolerance)


def planes(image):
    return torch.from_numpy(np.float32(image)).permute(2, 0, 1)[None]


def pixels(batch):
    return batch[0].permute(1, 2, 0).numpy()


@pytest.mark.parametrize("source", ["nv12", "nv21", "i420", "yv12", "yuyv", "uyvy"])
@pytest.mark.parametrize("target", ["rgb", "bgr", "rgba", "bgra"])
def test_decoding_is_opencvs(source, target):
    frame = acl.convert_color(IMAGE, "rgb", source)
    code = getattr(cv2, f"COLOR_YUV2{target}_{source}".upper())
    assert_within(acl.convert_color(frame, source, target), cv2.cvtColor(frame, code), 1)


@pytest.mark.parametrize("target", ["i420", "yuyv", "uyvy"])
def test_encoding_is_opencvs(target):
    blocks = IMAGE.repeat(2, 0).repeat(2, 1)  # OpenCV may sample the chroma that we average.
    code = getattr(cv2, f"COLOR_RGB2YUV_{target.upper()}")
    assert_within(acl.convert_color(blocks, "rgb", target), cv2.cvtColor(blocks, code), 1)


@pytest.mark.parametrize("source", ["rgb", "bgr", "rgba", "bgra", "gray"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_rgb_formats_are_opencvs(source, dtype):
    x = random_array(1, acl.convert_color(IMAGE, "rgb", source).shape, dtype)
    for target in {"rgb", "bgr", "rgba", "bgra", "gray"} - {source}:
        want = cv2.cvtColor(x, getattr(cv2, f"COLOR_{source}2{target}".upper()))
        assert_within(acl.convert_color(x, source, target), want, target == "gray")


def test_hsv_is_opencvs():
    colors = np.indices((256, 256, 18), "uint8").reshape(3, 256, -1).transpose(1, 2, 0) * np.uint8([1, 1, 15])
    hsv = cv2.cvtColor(colors, cv2.COLOR_BGR2HSV)
    assert_same(acl.convert_color(colors, "bgr", "hsv"), hsv)
    assert_within(acl.convert_color(hsv, "hsv", "bgr"), cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR), 1)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "grbg", "gbrg"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_demosaicing_is_opencvs_inside_the_rim(pattern, dtype):
    x = random_array(2, IMAGE.shape[:2], dtype)
    want = cv2.cvtColor(x, getattr(cv2, f"COLOR_Bayer{pattern.upper()}2RGB"))
    assert_within(acl.convert_color(x, f"bayer_{pattern}", "rgb")[1:-1, 1:-1], want[1:-1, 1:-1], 1)


@pytest.mark.parametrize("size", [(41, 41), (20, 61)])
def test_a_letterbox_is_opencvs(size):
    blob = cv2.dnn.Image2BlobParams(
        (1 / 255,) * 3, size[::-1], mode=cv2.dnn.DNN_PMODE_LETTERBOX, borderValue=(114,) * 3
    )
    got = acl.preprocess(IMAGE, size, layout="NCHW", fit="letterbox", pad_value=114)
    assert_within(got, cv2.dnn.blobFromImageWithParams(IMAGE, blob), 1 / 255)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(
    ("mode", "flag"), [("bilinear", cv2.INTER_LINEAR), ("bicubic", cv2.INTER_CUBIC), ("area", cv2.INTER_AREA)]
)
def test_resizing_is_opencvs(dtype, mode, flag):
    for size in SIZES[:2] if mode == "area" else SIZES:
        want = cv2.resize(np.float32(IMAGE), size[::-1], interpolation=flag)
        got = acl.resize(IMAGE.astype(dtype), size, mode)
        assert_within(got, *((want.clip(0, 255), 1.25) if dtype == "uint8" else (want, 0.01)))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("antialias", [False, True])
def test_resizing_is_pytorchs(mode, align_corners, antialias):
    for size in SIZES:
        want = functional.interpolate(planes(IMAGE), size, mode=mode, align_corners=align_corners, antialias=antialias)
        got = acl.resize(np.float32(IMAGE), size, mode, align_corners=align_corners, antialias=antialias)
        assert_within(got, pixels(want), 0.01)


def test_nearest_is_pytorchs_exact_one():
    want = functional.interpolate(planes(IMAGE), (13, 101), mode="nearest-exact")
    assert_same(acl.resize(np.float32(IMAGE), (13, 101), "nearest"), pixels(want))


def test_preprocessing_is_the_steps_in_turn():
    frame, mean, std = acl.convert_color(IMAGE, "rgb", "nv12"), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    resized = cv2.resize(np.float32(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12)), (30, 20))
    got = acl.preprocess(frame, (20, 30), mean=mean, std=std, source="nv12")
    assert_within(got[0], (resized / 255 - mean) / std, 1 / 255 / min(std))


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(("mode", "flag"), [("bilinear", cv2.INTER_LINEAR), ("nearest", cv2.INTER_NEAREST)])
def test_warps_are_opencvs(border, dtype, mode, flag):
    # Sixteenths, since OpenCV may round positions to a 32nd of a pixel; the offsets keep them clear of ties.
    matrix = np.array([[0.875, -0.25, 3 + 1 / 16], [0.25, 0.875, -9 + 1 / 16], [0, 0, 1]])
    x, edge, tolerance = IMAGE.astype(dtype), {"borderMode": BORDERS[border]}, 1 if dtype == "uint8" else 1e-3
    want = cv2.warpAffine(x, matrix[:2], (90, 50), flags=flag | cv2.WARP_INVERSE_MAP, **edge)
    assert_within(acl.warp_affine(x, matrix[:2], (50, 90), mode, border=border), want, tolerance)
    forward = np.linalg.inv(matrix)
    want = cv2.warpPerspective(x, forward, (90, 50), flags=flag, **edge)
    got = acl.warp_perspective(x, forward, (50, 90), mode, invert=True, border=border)
    assert_within(got, want, max(tolerance, 0.02))


@pytest.mark.parametrize(
    ("border", "padding"), [("constant", "zeros"), ("replicate", "border"), ("reflect", "reflection")]
)
def test_remapping_is_grid_sampling(border, padding):
    grid = np.random.default_rng(1).uniform(-1.3, 1.3, (20, 70, 2)).astype("float32")
    want = functional.grid_sample(planes(IMAGE), torch.from_numpy(grid)[None], padding_mode=padding, align_corners=True)
    columns, rows = ((grid[..., axis] + 1) / 2 * (IMAGE.shape[1 - axis] - 1) for axis in range(2))
    assert_within(acl.remap(np.float32(IMAGE), columns, rows, border=border), pixels(want), 0.01)
