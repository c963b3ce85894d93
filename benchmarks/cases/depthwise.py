from __future__ import annotations

import math

import numpy as np
import torch
from torch.nn import functional

import acl
from benchmarks.peers import litert_op, ort_codes, ort_op, ort_quantization, tfl_options
from benchmarks.race import Case, Runs, nbytes, require_close, sample

CODES, WEIGHT_CODES = (0.031, 3), (0.004, 0)

# (side, channels, size, stride)
MOBILENET_V2 = [
    *((112, 32, 3, 1), (112, 96, 3, 2), (56, 144, 3, 1), (56, 144, 3, 2), (28, 192, 3, 1)),
    *((28, 192, 3, 2), (14, 384, 3, 1), (14, 576, 3, 1), (14, 576, 3, 2), (7, 960, 3, 1)),
]
EFFICIENTNET = [(56, 144, 5, 2), (14, 672, 5, 1)]
CONVNEXT = (14, 384, 7, 1)


def depthwise(dtype: str, side: int, channels: int, size: int, stride: int, layout: str = "NHWC") -> Case:
    storage, pad, is_codes = "int8" if dtype == "q8" else dtype, size // 2, dtype == "q8"
    shape, out_shape = ((1, each, each, channels) for each in (side, -(-side // stride)))
    scales = (CODES, WEIGHT_CODES, (CODES[0] * size / 2, 0)) if is_codes else (None, None, None)
    window = {"strides": [stride] * 2, "pads": [pad] * 4, "group": channels}

    def laid_out(array: np.ndarray, layout: str) -> np.ndarray:
        return array.transpose(0, 3, 1, 2).copy() if layout == "NCHW" else array

    def peers(x: np.ndarray, weights: np.ndarray, threads: int) -> Runs:
        runs: Runs = {}
        planes, filters = laid_out(x, "NCHW"), laid_out(weights, "NCHW")
        if layout == "NHWC":
            options = tfl_options("DepthwiseConv2D", depthMultiplier=1, padding=0, strideW=stride, strideH=stride)
            bias = (np.zeros(channels, "int32"), (CODES[0] * WEIGHT_CODES[0], 0))
            constants = [(weights.transpose(3, 1, 2, 0), scales[1]), bias if is_codes else (bias[0].view("f4"), None)]
            out = np.empty(out_shape, storage), scales[2]
            runs["xnnpack"] = litert_op("DEPTHWISE_CONV_2D", options, [(x, scales[0])], constants, out, threads)
        if scales[2]:
            codes = [(filters,), (np.float32(WEIGHT_CODES[0]),), (np.int8(0),)]
            inputs = [*ort_codes(x, CODES), *codes, *ort_quantization(scales[2])]
            return runs | {"ort": ort_op("QLinearConv", inputs, threads, "com.microsoft", channels_last=1, **window)}
        own = torch.from_numpy(planes if layout == "NCHW" else x.transpose(0, 3, 1, 2)), torch.from_numpy(filters)
        runs["torch"] = lambda: functional.conv2d(*own, None, stride, pad, 1, channels)
        return runs | {"ort": ort_op("Conv", [planes, (filters,)], threads, **window)}

    def build(threads: int) -> Runs:
        x, weights = sample(shape, storage), np.maximum(sample((channels, size, size, 1), storage), -127)
        arrays = (laid_out(each, layout) for each in (x, weights, np.empty(out_shape, storage)))
        given, filters, out = (
            acl.Tensor(array, scale and acl.QuantizationInfo(*scale))
            for array, scale in zip(arrays, scales, strict=True)
        )
        function = acl.DepthwiseConvolutionLayer()
        function.configure(given, filters, None, out, acl.ConvolutionInfo(stride, pad, layout=layout))
        function.run()
        axes = (0, 3, 1, 2) if layout == "NHWC" else (0, 1, 2, 3)
        real = (torch.from_numpy(t.dequantize() if is_codes else t.numpy()).permute(axes) for t in (given, filters))
        want = functional.conv2d(*real, None, stride, pad, 1, channels)
        want = (want / scales[2][0]).clamp(-128, 127) if scales[2] else want
        require_close(out.numpy().transpose(axes), want, 0.51 if is_codes else 1e-4)
        return {"acl": function.run} | peers(x, weights, threads)

    return Case(
        f"depthwise {size}x{size} by {stride}, {dtype} {layout} {side}x{side}x{channels}",
        build,
        moved=nbytes(shape, storage) + nbytes(out_shape, storage),
        multiplies=math.prod(out_shape) * size * size,
        is_integer=is_codes,
        headline="matrix" if (side, channels, size, stride, layout) == (56, 144, 3, 1, "NHWC") else "",
    )


CASES = [
    *(depthwise(dtype, *layer) for dtype in ("float32", "q8") for layer in (*MOBILENET_V2, *EFFICIENTNET, CONVNEXT)),
    depthwise("float32", 56, 144, 3, 1, "NCHW"),
    depthwise("float32", 14, 384, 3, 1, "NCHW"),
]
