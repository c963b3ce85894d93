"""The calls that tools/neon_traces.py follows. It runs this file under QEMU, with the path of QEMU's log."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import acl

_RANDOM = np.random.default_rng(0)
# A title, the call, and how many elements it makes or, for a product, how many weights it reads for all its rows.
Case = tuple[str, Callable[[], object], int]


def sample(dtype: str, *shape: int) -> np.ndarray | acl.Tensor:
    """The type "codes" is quantized int8."""
    values = _RANDOM.integers(0, 256, shape)
    if dtype == "codes":
        return acl.Tensor(values.astype("int8"), acl.QuantizationInfo(0.05, 3))
    return values.astype(dtype)


def call(title: str, function: Callable[..., object], *arguments: object, **options: object) -> Case:
    result = function(*arguments, **options)
    return title, partial(function, *arguments, **options), int(np.prod(result.shape))


def depthwise(dtype: str, size: int, stride: int) -> Case:
    """Only float16 feels the precision."""
    x, weights, out = sample(dtype, 1, 28, 28, 32), sample(dtype, 32, size, size, 1), acl.Tensor()
    if dtype == "codes":
        weights = acl.Tensor(np.asarray(weights), acl.QuantizationInfo(0.01))
        out = acl.Tensor(quantization=acl.QuantizationInfo(0.2))
    layer = acl.DepthwiseConvolutionLayer()
    layer.configure(x, weights, None, out, acl.ConvolutionInfo(stride=stride, padding=size // 2), precision="float16")
    return f"depthwise {dtype} {size}x{size}/{stride}", layer.run, int(np.prod(out.shape))


def narrow(dtype: str, rows: int) -> Case:
    depth, columns = 512, 128 if rows == 1 else 64
    (codes, scales), layer = acl.quantize_blocks(sample("float32", columns, depth), 4), acl.NarrowMatMul()
    x = sample("float32", rows, depth)
    layer.configure(x, codes, acl.Tensor(), scales=scales, bits=4, quantize_input=dtype == "codes")
    return f"4-bit by {dtype}, {rows} x {depth}", layer.run, rows * depth * columns


def cases() -> Iterator[Case]:
    codes = sample("codes", 1, 28, 28, 64)
    yield call("subtract codes", acl.subtract, codes, codes, quantization=acl.QuantizationInfo(0.08, -2))
    for dtype in ("codes", "float32"):
        x = sample(dtype, 1, 28, 28, 64)
        yield call(f"max pooling {dtype} 3x3/2", acl.max_pool2d, x, 3, 2, 1)
        yield call(f"mean pooling {dtype} 3x3/2", acl.avg_pool2d, x, 3, 2, 1)
        yield from (depthwise(dtype, size, stride) for size, stride in [(3, 1), (3, 2), (5, 1)])
        yield from (narrow(dtype, rows) for rows in (1, 8))
    yield from (depthwise("float16", size, stride) for size, stride in [(3, 1), (3, 2), (5, 1)])
    image = sample("uint8", 24, 640, 3)
    for target in ("gray", "bgr", "nv12", "hsv"):
        yield call(f"rgb to {target}", acl.convert_color, image, "rgb", target)
    yield call("nv12 to rgb", acl.convert_color, sample("uint8", 24, 640), "nv12", "rgb")
    yield call("yuyv to rgb", acl.convert_color, sample("uint8", 16, 640, 2), "yuyv", "rgb")
    for mode, size in [("bilinear", (17, 448)), ("bilinear", (35, 900)), ("area", (12, 320)), ("nearest", (17, 448))]:
        yield call(f"resize {mode} to {size[1]}", acl.resize, image, size, mode)
    yield call("resize antialiased to 224", acl.resize, image, (8, 224), antialias=True)


def main(log: str) -> None:
    """Prints which part of the log each call wrote."""
    parts = {}
    for title, run, elements in cases():
        run()  # Packs the weights.
        start = os.path.getsize(log)
        run()
        parts[title] = start, os.path.getsize(log), elements
    print(json.dumps(parts))


if __name__ == "__main__":
    main(sys.argv[1])
