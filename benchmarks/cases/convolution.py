from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import acl
from benchmarks.peers import litert_op, ort_codes, ort_op, ort_quantization, tfl_options
from benchmarks.race import Case, Runs, nbytes, require_close, sample

Shape = tuple[int, ...]
X_CODES, WEIGHT_CODES = (0.031, 3), (0.004, 0)

# (side, channels, filters, size, stride)
RESNET_18 = [
    (224, 3, 64, 7, 2),
    *((side, 3584 // side, 3584 // side, 3, 1) for side in (56, 28, 14, 7)),
    *((side, 3584 // side, 7168 // side, size, 2) for side in (56, 28, 14) for size in (3, 1)),
]
_POINTWISE = {
    112: [(32, 16), (16, 96)],
    56: [(96, 24), (24, 144), (144, 24)],
    28: [(144, 32), (32, 192), (192, 32)],
    14: [(192, 64), (64, 384), (384, 64), (384, 96), (96, 576), (576, 96)],
    7: [(576, 160), (160, 960), (960, 160), (960, 320), (320, 1280)],
}
MOBILENET_V2 = [(224, 3, 32, 3, 2), *((side, *pair, 1, 1) for side, pairs in _POINTWISE.items() for pair in pairs)]
RESNET_50_EXPANSION = (14, 256, 1024, 1, 1)
HEADLINES = [MOBILENET_V2[0], RESNET_18[1], RESNET_50_EXPANSION]

_CLASSES = {
    1: (acl.Conv1D, acl.Conv1dInfo),
    2: (acl.ConvolutionLayer, acl.ConvolutionInfo),
    3: (acl.Conv3D, acl.Conv3dInfo),
}


@dataclass(frozen=True)
class Layer:
    """`shape` has its channels last. The padding keeps the size, apart from the stride."""

    dtype: str
    shape: Shape
    filters: int
    size: int
    stride: int = 1
    groups: int = 1
    layout: str = "NHWC"
    is_transposed: bool = False
    dilation: int = 1

    @property
    def rank(self) -> int:
        return len(self.shape) - 2

    @property
    def padding(self) -> int:
        return (self.size - 1) // 2 * self.dilation

    @property
    def storage(self) -> str:
        return "int8" if self.dtype == "q8" else self.dtype

    @property
    def weights_shape(self) -> Shape:
        return (self.filters, *[self.size] * self.rank, self.shape[-1] // self.groups)

    @property
    def out_shape(self) -> Shape:
        sides = (side * self.stride if self.is_transposed else -(-side // self.stride) for side in self.shape[1:-1])
        return (self.shape[0], *sides, self.filters)

    @property
    def codes(self) -> list[Any]:
        """The (scale, offset) of x, the weights and the result, or None for each."""
        out = X_CODES[0] * math.sqrt(math.prod(self.weights_shape[1:])) / 2, 0
        return [X_CODES, WEIGHT_CODES, out] if self.dtype == "q8" else [None] * 3

    def planes(self, array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, -1, 1) if self.layout == "NHWC" else array

    def by_torch(self, x: np.ndarray, weights: np.ndarray) -> Any:
        call = getattr(functional, f"conv_transpose{self.rank}d" if self.is_transposed else f"conv{self.rank}d")
        planes, filters = (torch.from_numpy(self.planes(each)) for each in (x, weights))
        filters = filters.transpose(0, 1).contiguous() if self.is_transposed else filters
        return lambda: call(
            planes, filters, None, self.stride, self.padding, dilation=self.dilation, groups=self.groups
        )

    def peers(self, x: np.ndarray, weights: np.ndarray, out: np.ndarray, threads: int) -> Runs:
        runs: Runs = {}
        window = {"strides": [self.stride] * self.rank, "pads": [self.padding] * 2 * self.rank, "group": self.groups}
        window["dilations"] = [self.dilation] * self.rank
        filters = self.planes(weights).swapaxes(0, self.is_transposed).copy()
        if (self.rank, self.layout, self.groups, self.is_transposed) == (2, "NHWC", 1, False):
            fed, constant, result = zip((x, weights, out), self.codes, strict=True)
            scale = X_CODES[0] * WEIGHT_CODES[0], 0
            bias = (
                (np.zeros(self.filters, "int32"), scale) if self.dtype == "q8" else (np.zeros(self.filters, "f4"), None)
            )
            dilations = {"dilationWFactor": self.dilation, "dilationHFactor": self.dilation}
            options = tfl_options("Conv2D", padding=0, strideW=self.stride, strideH=self.stride, **dilations)
            runs["xnnpack"] = litert_op("CONV_2D", options, [fed], [constant, bias], result, threads)
        if self.dtype != "q8":
            op = "ConvTranspose" if self.is_transposed else "Conv"
            runs["torch"] = self.by_torch(x, weights)
            runs["ort"] = ort_op(op, [self.planes(x).copy(), (filters,)], threads, **window)
        # Without a dot-product instruction, ONNX Runtime's sums saturate on x86.
        elif acl.cpu_info().available[-1] not in ("scalar", "sse41", "avx2", "avx512"):
            constants = [(filters,), (np.float32(WEIGHT_CODES[0]),), (np.int8(0),), *ort_quantization(self.codes[2])]
            inputs = [*ort_codes(x, X_CODES), *constants]
            runs["ort"] = ort_op("QLinearConv", inputs, threads, "com.microsoft", channels_last=1, **window)
        return runs

    def build(self, threads: int) -> Runs:
        shapes = self.shape, self.weights_shape, self.out_shape
        arrays = [np.maximum(sample(shape, self.storage, seed), -127) for seed, shape in enumerate(shapes)]
        arrays = [np.moveaxis(each, -1, 1).copy() for each in arrays] if self.layout == "NCHW" else arrays
        x, weights, out = (
            acl.Tensor(array, codes and acl.QuantizationInfo(*codes))
            for array, codes in zip(arrays, self.codes, strict=True)
        )
        kind, info = _CLASSES[self.rank]
        function = acl.DeconvolutionLayer() if self.is_transposed else kind()
        options = info(self.stride, self.padding, dilation=self.dilation, groups=self.groups, layout=self.layout)
        function.configure(x, weights, None, out, options)
        function.run()
        want = self.by_torch(*(each.dequantize() if self.dtype == "q8" else each.numpy() for each in (x, weights)))()
        want = (want / self.codes[2][0]).clamp(-128, 127) if self.dtype == "q8" else want
        require_close(self.planes(out.numpy()), want, 0.51 if self.dtype == "q8" else 1e-4 * float(want.max()))
        return {"acl": function.run} | self.peers(x.numpy(), weights.numpy(), out.numpy(), threads)

    def case(self, headline: str = "") -> Case:
        """`multiplies` are those of the definition, so Winograd's method can pass the peak."""
        name = f"conv{'_transpose' * self.is_transposed}{self.rank}d {'x'.join([str(self.size)] * self.rank)}"
        groups = f" in {self.groups} groups" if self.groups > 1 else ""
        name += f" dilated {self.dilation}" if self.dilation > 1 else ""
        title = (
            f"{name} by {self.stride}, {self.dtype} {self.layout} {'x'.join(map(str, self.shape))} to {self.filters}"
        )
        moved = sum(nbytes(shape, self.storage) for shape in (self.shape, self.weights_shape, self.out_shape))
        pixels = math.prod((self.shape if self.is_transposed else self.out_shape)[:-1])
        return Case(
            title + groups, self.build, moved, pixels * math.prod(self.weights_shape), self.dtype == "q8", headline
        )


def one_shot(side: int, channels: int) -> Case:
    """The weights are packed on every call."""
    layer = Layer("float32", (1, side, side, channels), channels, 3)

    def build(threads: int) -> Runs:
        x, weights = sample(layer.shape, "float32"), sample(layer.weights_shape, "float32", 1)
        runs: Runs = {"acl": lambda: acl.conv2d(x, weights, padding=1), "torch": layer.by_torch(x, weights)}
        require_close(layer.planes(runs["acl"]()), runs["torch"](), 0.02)
        return runs

    case = layer.case()
    return Case(f"{case.title}, one-shot", build, case.moved, case.multiplies)


OTHERS = [
    Layer("float32", (1, 224, 224, 3), 32, 3, 2, layout="NCHW"),
    Layer("float32", (1, 56, 56, 64), 64, 3, layout="NCHW"),
    Layer("float32", (1, 56, 56, 64), 256, 1, layout="NCHW"),
    Layer("float32", (1, 360, 640, 3), 3, 5),
    Layer("float32", (1, 35, 35, 48), 64, 5),
    Layer("float32", (1, 28, 28, 256), 256, 3, groups=32),
    Layer("float32", (1, 33, 33, 256), 256, 3, dilation=2),
    Layer("float32", (1, 32, 32, 96), 48, 2, 2, is_transposed=True),
    Layer("float32", (1, 32, 32, 128), 64, 4, 2, is_transposed=True),
    Layer("float32", (1, 32, 32, 128), 64, 4, 2, layout="NCHW", is_transposed=True),
    Layer("float32", (1, 64, 64, 64), 3, 4, 2, is_transposed=True),
    Layer("float32", (1, 176, 240, 24), 1, 2, 2, is_transposed=True),
    Layer("float32", (1, 16000, 1), 128, 11, 5),
    Layer("float32", (1, 1000, 80), 256, 3),
    *(Layer("float32", (1, 400, 256), 256, 31, groups=256, layout=layout) for layout in ("NHWC", "NCHW")),
    Layer("float32", (8, 100, 128), 128, 5, layout="NCHW"),
    Layer("float32", (1, 8, 28, 28, 32), 32, 3),
    Layer("float32", (1, 8, 28, 28, 32), 32, 3, layout="NCHW"),
    Layer("float32", (1, 8, 28, 28, 96), 96, 3, groups=96),
    Layer("float32", (1, 8, 112, 112, 3), 32, 3, 2, layout="NCHW"),
]

CASES = [
    *(
        Layer(dtype, (1, layer[0], *layer[:2]), *layer[2:]).case("matrix" if layer in HEADLINES else "")
        for dtype in ("float32", "q8")
        for layer in (*RESNET_18, *MOBILENET_V2, RESNET_50_EXPANSION)
    ),
    *(layer.case() for layer in OTHERS),
    one_shot(56, 64),
    one_shot(7, 512),
]
