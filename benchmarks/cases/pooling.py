from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import acl
from benchmarks.peers import litert_op, ort_codes, ort_op, ort_quantization, tfl_options
from benchmarks.race import Case, Runs, nbytes, require_close, sample

Shape = tuple[int, ...]
CODES = (0.031, 3)
PLANES, VOLUMES = (1, 64, 56, 56), (1, 16, 16, 56, 56)


def by_torch(kind: str, planes: torch.Tensor, size: int, stride: int, padding: int) -> torch.Tensor:
    if kind == "max":
        return functional.max_pool2d(planes, size, stride, padding)
    return functional.avg_pool2d(planes, size, stride, padding, count_include_pad=False)


def channels_last_peers(
    kind: str, x: np.ndarray, out: np.ndarray, size: int, stride: int, pad: int, threads: int
) -> Runs:
    codes = None if x.dtype.kind == "f" else CODES
    options = tfl_options(
        "Pool2D", padding=int(not pad), strideW=stride, strideH=stride, filterWidth=size, filterHeight=size
    )
    op = "MAX_POOL_2D" if kind == "max" else "AVERAGE_POOL_2D"
    runs: Runs = {"xnnpack": litert_op(op, options, [(x, codes)], [], (out, codes), threads)}
    window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
    is_global = out.shape[1:3] == (1, 1)
    if is_global:
        axes, options = [(np.int32([1, 2]), None)], tfl_options("Reducer", keepDims=True)
        runs["xnnpack mean"] = litert_op("MEAN", options, [(x, codes)], axes, (out, codes), threads)
    if codes and kind == "max":
        runs["ort"] = ort_op("NhwcMaxPool", [x], threads, "com.microsoft", **window)
    elif codes and is_global:
        inputs = [*ort_codes(x, codes), *ort_quantization(codes)]
        runs["ort"] = ort_op("QLinearGlobalAveragePool", inputs, threads, "com.microsoft", channels_last=1)
    return runs


def pooling(
    kind: str, dtype: str, shape: Shape, size: int, stride: int, pad: int, layout: str = "NHWC", headline: str = ""
) -> Case:
    storage, axes = "int8" if dtype == "q8" else dtype, (0, 3, 1, 2) if layout == "NHWC" else (0, 1, 2, 3)

    def build(threads: int) -> Runs:
        x, out, function = sample(shape, storage), acl.Tensor(), acl.PoolingLayer()
        info = acl.PoolingLayerInfo(kind, size, stride=stride, padding=pad, exclude_padding=True, layout=layout)
        function.configure(acl.Tensor(x, acl.QuantizationInfo(*CODES) if dtype == "q8" else None), out, info)
        function.run()
        planes = torch.from_numpy(x).permute(axes)
        want = by_torch(kind, planes.float(), size, stride, pad)
        require_close(out.numpy().transpose(axes), want, 1e-5 if dtype == "float32" else 0.5)
        runs: Runs = {"acl": function.run}
        if dtype == "q8":
            planes = torch._make_per_tensor_quantized_tensor(
                torch.from_numpy(x.view("uint8") ^ 128), CODES[0], CODES[1] + 128
            )
            planes = planes.permute(axes)
        if dtype != "uint8":
            runs["torch"] = lambda: by_torch(kind, planes, size, stride, pad)
        if layout == "NHWC":
            return runs | channels_last_peers(kind, x, out.numpy(), size, stride, pad, threads)
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
        return runs | {"ort": ort_op("MaxPool" if kind == "max" else "AveragePool", [x], threads, **window)}

    rows, columns = (shape[axis] for axis in axes[2:])
    kept = np.prod([((extent + 2 * pad - size) // stride + 1) / extent for extent in (rows, columns)])
    title = f"{kind} pool {size}x{size} by {stride}, {dtype} {layout} {shape}"
    return Case(title, build, int(nbytes(shape, storage) * (1 + kept)), headline=headline)


def against_torch(title: str, shape: Shape, ours: Callable[..., Any], theirs: Callable[..., Any]) -> Case:
    def build(threads: int) -> Runs:
        x = sample(shape, "float32")
        require_close(ours(x, layout="NCHW"), theirs(torch.from_numpy(x)), 1e-4)
        return {"acl": lambda: ours(x, layout="NCHW"), "torch": lambda: theirs(torch.from_numpy(x))}

    return Case(f"{title}, float32 NCHW {shape}", build, nbytes(shape, "float32"))


CASES = [
    *(pooling("max", dtype, (1, 112, 112, 64), 3, 2, 1, headline="core") for dtype in ("float32", "q8")),
    *(pooling("avg", dtype, (1, 35, 35, 256), 3, 1, 1, headline="core") for dtype in ("float32", "q8")),
    *(pooling("avg", dtype, (1, 7, 7, 2048), 7, 1, 0, headline="core") for dtype in ("float32", "q8")),
    pooling("max", "uint8", (1, 1080, 1920, 3), 2, 2, 0, headline="core"),
    pooling("max", "float32", (1, 64, 112, 112), 3, 2, 1, "NCHW", headline="core"),
    pooling("max", "float32", (1, 20, 20, 512), 13, 1, 6),
    pooling("avg", "float32", (1, 192, 35, 35), 3, 1, 1, "NCHW"),
    pooling("avg", "float32", (1, 2048, 7, 7), 7, 1, 0, "NCHW"),
    pooling("avg", "uint8", (1, 1080, 1920, 3), 2, 2, 0),
    pooling("max", "uint8", (1, 1080, 1920, 1), 3, 2, 1),
    pooling("max", "float32", (1, 512, 14, 14), 2, 2, 0, "NCHW"),
    against_torch("l2 pool 2x2", PLANES, partial(acl.l2_pool2d, size=2), lambda x: functional.lp_pool2d(x, 2, 2) / 2),
    against_torch("global max pool", PLANES, acl.global_max_pool2d, lambda x: x.amax((2, 3), keepdim=True)),
    against_torch("global avg pool", PLANES, acl.global_avg_pool2d, lambda x: x.mean((2, 3), keepdim=True)),
    against_torch("global l2 pool", PLANES, acl.global_l2_pool2d, lambda x: x.norm(2, (2, 3), True) / 56),
    against_torch("max pool 2x2x2", VOLUMES, partial(acl.max_pool3d, size=2), lambda x: functional.max_pool3d(x, 2)),
    against_torch("avg pool 2x2x2", VOLUMES, partial(acl.avg_pool3d, size=2), lambda x: functional.avg_pool3d(x, 2)),
    against_torch(
        "l2 pool 2x2x2", VOLUMES, partial(acl.l2_pool3d, size=2), lambda x: functional.lp_pool3d(x, 2, 2) / 8**0.5
    ),
    against_torch(
        "max pool 2x2 with indices, and unpool",
        PLANES,
        lambda x, **layout: acl.max_unpool2d(*acl.max_pool2d(x, 2, return_indices=True, **layout), 2, **layout),
        lambda x: functional.max_unpool2d(*functional.max_pool2d(x, 2, return_indices=True), 2),
    ),
]
