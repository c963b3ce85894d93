from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
from torch.nn import functional

import acl
from benchmarks.peers import litert_op, tfl_options
from benchmarks.race import Case, Runs, nbytes, require_close, sample

Shape = tuple[int, ...]
HEIGHT, WIDTH = 1080, 1920
FRAME = HEIGHT, WIDTH, 3
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
INTERPOLATIONS = {
    "nearest": cv2.INTER_NEAREST,
    "bilinear": cv2.INTER_LINEAR,
    "area": cv2.INTER_AREA,
    "bicubic": cv2.INTER_CUBIC,
}


def beside_opencv(ours: Callable[..., Any], theirs: Callable[..., Any], tolerance: float) -> Runs:
    """Both write into an output of their own. `ours` takes it as `out`, and `theirs` as `dst`."""
    out, dst = ours(), theirs()
    require_close(out, dst, tolerance)
    return {"acl": lambda: ours(out=out), "opencv": lambda: theirs(dst=dst)}


def resize_image(mode: str, dtype: str, shape: Shape, size: Shape, headline: str = "") -> Case:
    def build(threads: int) -> Runs:
        x = sample(shape, dtype)
        out, dst = acl.resize(x, size, mode), cv2.resize(x, size[::-1], interpolation=INTERPOLATIONS[mode])
        # OpenCV's fastest nearest sampling doesn't use pixel centres, but does the same work.
        want = cv2.resize(x, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT) if mode == "nearest" else dst
        require_close(out, want, 2 if dtype == "uint8" else 0.01)
        return {
            "acl": lambda: acl.resize(x, size, mode, out=out),
            "opencv": lambda: cv2.resize(x, size[::-1], dst, interpolation=INTERPOLATIONS[mode]),
        }

    moved = nbytes(shape, dtype) + nbytes((*size, *shape[2:]), dtype)
    return Case(f"resize {mode} {dtype} {shape} to {size}", build, moved, headline=headline)


def resize_batch(mode: str, dtype: str, shape: Shape, size: Shape, antialias: bool = False, headline: str = "") -> Case:
    def build(threads: int) -> Runs:
        x = sample(shape, dtype)
        out, planes = acl.resize(x, size, mode, antialias=antialias), torch.from_numpy(x).permute(0, 3, 1, 2)
        runs: Runs = {
            "acl": lambda: acl.resize(x, size, mode, antialias=antialias, out=out),
            "torch": lambda: functional.interpolate(planes, size, mode=mode, antialias=antialias),
        }
        require_close(out, runs["torch"]().permute(0, 2, 3, 1), 2 if dtype == "uint8" else 1e-3)
        if mode == "bilinear" and not antialias:
            options, constants = tfl_options("ResizeBilinear", halfPixelCenters=True), [(np.array(size, "int32"), None)]
            runs["xnnpack"] = litert_op("RESIZE_BILINEAR", options, [(x, None)], constants, (out, None), threads)
        return runs

    moved = nbytes(shape, dtype) + nbytes((shape[0], *size, shape[3]), dtype)
    return Case(f"resize {mode}{' antialias' * antialias} {dtype} {shape} to {size}", build, moved, headline=headline)


def frame(form: str) -> np.ndarray:
    """Colours inside the gamut, where every library agrees."""
    return np.asarray(acl.convert_color(sample(FRAME, "uint8") // 4 + 96, "rgb", form))


def demosaic(dtype: str) -> Case:
    def build(threads: int) -> Runs:
        x, code = sample(FRAME[:2], dtype), cv2.COLOR_BayerRGGB2RGB
        out, dst = acl.convert_color(x, "bayer_rggb", "rgb"), cv2.cvtColor(x, code)
        require_close(out[1:-1, 1:-1], dst[1:-1, 1:-1], 1)  # OpenCV copies its rim from inside.
        return {
            "acl": lambda: acl.convert_color(x, "bayer_rggb", "rgb", out=out),
            "opencv": lambda: cv2.cvtColor(x, code, dst),
        }

    return Case(f"demosaic {dtype} {FRAME[:2]}", build, 4 * nbytes(FRAME[:2], dtype))


def letterbox(size: Shape) -> Case:
    def build(threads: int) -> Runs:
        x, mode = frame("rgb"), cv2.dnn.DNN_PMODE_LETTERBOX
        blob = cv2.dnn.Image2BlobParams((1 / 255,) * 3, size[::-1], mode=mode, borderValue=(114,) * 3)
        runs: Runs = {
            "acl": lambda: acl.preprocess(x, size, layout="NCHW", fit="letterbox", pad_value=114),
            "opencv": lambda: cv2.dnn.blobFromImageWithParams(x, blob),
        }
        require_close(runs["acl"](), runs["opencv"](), 0.01)
        return runs

    return Case(f"letterbox {FRAME[:2]} to {size}", build)


def color(source: str, target: str, code: int, bytes_per_pixel: float, headline: str = "") -> Case:
    def build(threads: int) -> Runs:
        x = frame(source)
        if target in ("i420", "yuyv"):  # OpenCV samples the chroma that we average.
            x = x[::2, ::2].repeat(2, 0).repeat(2, 1)
        return beside_opencv(
            lambda **out: acl.convert_color(x, source, target, **out), lambda **dst: cv2.cvtColor(x, code, **dst), 2
        )

    return Case(f"{source} to {target} {FRAME[:2]}", build, int(HEIGHT * WIDTH * bytes_per_pixel), headline=headline)


def preprocess(source: str, size: Shape, headline: str = "") -> Case:
    def build(threads: int) -> Runs:
        x = frame(source)
        blob = cv2.dnn.Image2BlobParams([1 / 255 / each for each in STD], size[::-1], [255 * each for each in MEAN])
        out = acl.preprocess(x, size, mean=MEAN, std=STD, source=source, layout="NCHW")

        def opencv() -> np.ndarray:
            rgb = cv2.cvtColor(x, cv2.COLOR_YUV2RGB_NV12) if source == "nv12" else x
            return cv2.dnn.blobFromImageWithParams(rgb, blob)

        require_close(out, opencv(), 0.06)
        return {
            "acl": lambda: acl.preprocess(x, size, mean=MEAN, std=STD, source=source, layout="NCHW", out=out),
            "opencv": opencv,
        }

    return Case(f"preprocess {source} {FRAME[:2]} to {size}", build, headline=headline)


def warp(kind: str, mode: str, dtype: str, shape: Shape) -> Case:
    def build(threads: int) -> Runs:
        x, flags = sample(shape, dtype), INTERPOLATIONS[mode]
        # Sixteenths, since OpenCV may round positions to a 32nd of a pixel; the offsets keep them clear of ties.
        matrix = np.array([[0.875, -0.25, 200 + 1 / 16], [0.25, 0.875, -150 + 1 / 16], [0, 0, 1]])
        tolerance = 2 if dtype == "uint8" else 0.01
        if kind == "remap":
            maps = np.einsum("ij,jyx->iyx", matrix[:2], [*np.indices(shape[:2])[::-1], np.ones(shape[:2])])
            columns, rows = maps.astype("float32", order="C")
            return beside_opencv(
                lambda **out: acl.remap(x, columns, rows, mode, **out),
                lambda **dst: cv2.remap(x, columns, rows, flags, **dst),
                tolerance,
            )
        ours, theirs, matrix = {
            "warp_affine": (acl.warp_affine, cv2.warpAffine, matrix[:2]),
            "warp_perspective": (acl.warp_perspective, cv2.warpPerspective, matrix),
        }[kind]
        return beside_opencv(
            lambda **out: ours(x, matrix, mode=mode, **out),
            lambda **dst: theirs(x, matrix, shape[1::-1], flags=flags | cv2.WARP_INVERSE_MAP, **dst),
            tolerance,
        )

    return Case(f"{kind} {mode} {dtype} {shape}", build, 2 * nbytes(shape, dtype))


def crop_resize(count: int, size: Shape) -> Case:
    def build(threads: int) -> Runs:
        x, rng = sample((1, 480, 640, 3), "float32"), np.random.default_rng(0)
        boxes, indices = np.sort(rng.random((count, 2, 2), "float32"), axis=1).reshape(-1, 4), np.zeros(count, "int32")
        out, planes = acl.crop_resize(x, boxes, indices, size), torch.from_numpy(x).permute(0, 3, 1, 2)
        rows, columns = (np.linspace(boxes[:, axis], boxes[:, axis + 2], size[axis], axis=1) for axis in (0, 1))
        points = np.stack(np.broadcast_arrays(columns[:, None], rows[..., None]), axis=-1).astype("float32")
        grid = torch.from_numpy(2 * points - 1).reshape(1, -1, size[1], 2)
        runs: Runs = {
            "acl": lambda: acl.crop_resize(x, boxes, indices, size, out=out),
            "torch": lambda: functional.grid_sample(planes, grid, align_corners=True),
        }
        require_close(out, runs["torch"]().permute(0, 2, 3, 1).reshape(out.shape), 0.01)
        return runs

    return Case(f"crop_resize float32 {count} boxes to {size}", build)


CASES = [
    resize_image("bilinear", "uint8", FRAME, (720, 1280), headline="functions"),
    resize_image("area", "uint8", FRAME, (224, 224), headline="functions"),
    resize_batch("bilinear", "float32", (1, 56, 56, 64), (112, 112), headline="functions"),
    color("nv12", "rgb", cv2.COLOR_YUV2RGB_NV12, 4.5, headline="functions"),
    color("rgb", "gray", cv2.COLOR_RGB2GRAY, 4, headline="functions"),
    preprocess("nv12", (224, 224), headline="functions"),
    resize_image("bilinear", "uint8", FRAME, (224, 224)),
    resize_image("bilinear", "uint8", FRAME[:2], (540, 960)),
    resize_image("bilinear", "uint8", (480, 640, 4), FRAME[:2]),
    resize_image("bilinear", "float32", (480, 640, 3), (600, 800)),
    resize_image("area", "uint8", FRAME, (540, 960)),
    resize_image("nearest", "uint8", FRAME, (720, 1280)),
    resize_image("bicubic", "uint8", FRAME, (720, 1280)),
    resize_batch("bilinear", "uint8", (1, *FRAME), (224, 224), antialias=True),
    color("bgr", "rgb", cv2.COLOR_BGR2RGB, 6),
    color("rgb", "rgba", cv2.COLOR_RGB2RGBA, 7),
    color("i420", "bgr", cv2.COLOR_YUV2BGR_I420, 4.5),
    color("yuyv", "rgb", cv2.COLOR_YUV2RGB_YUYV, 5),
    color("rgb", "i420", cv2.COLOR_RGB2YUV_I420, 4.5),
    color("bgra", "rgb", cv2.COLOR_BGRA2RGB, 7),
    color("rgb", "hsv", cv2.COLOR_RGB2HSV, 6),
    color("hsv", "rgb", cv2.COLOR_HSV2RGB, 6),
    *(demosaic(dtype) for dtype in ("uint8", "uint16")),
    preprocess("rgb", (640, 640)),
    letterbox((640, 640)),
    warp("warp_affine", "bilinear", "uint8", FRAME),
    warp("warp_affine", "bilinear", "uint8", FRAME[:2]),
    warp("warp_affine", "bilinear", "float32", FRAME[:2]),
    warp("warp_affine", "nearest", "uint8", FRAME),
    warp("warp_perspective", "bilinear", "uint8", FRAME),
    warp("remap", "bilinear", "uint8", FRAME),
    crop_resize(32, (64, 64)),
]
