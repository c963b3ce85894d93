"""The layers of `Graph`, with the names and keywords of the one-shot calls, each written in ONNX's operators."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.graph.frontends.draft import Draft, Value

_ACTIVATIONS: dict[str, str] = {
    "abs": "Abs",
    "elu": "Elu",
    "gelu": "Gelu",
    "hard_swish": "HardSwish",
    "identity": "Identity",
    "leaky_relu": "LeakyRelu",
    "logistic": "Sigmoid",
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "silu": "Swish",
    "soft_relu": "Softplus",
    "sqrt": "Sqrt",
    "swish": "Swish",
    "tanh": "Tanh",
}
_REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "prod": "ReduceProd", "min": "ReduceMin", "max": "ReduceMax"}
_RESIZE_MODES = {"nearest": "nearest", "bilinear": "linear", "bicubic": "cubic"}


def _choose(argument: str, given: Any, table: dict[str, Any]) -> Any:
    name = str(getattr(given, "name", given)).lower()
    if name not in table:
        raise Error(f"Graph: {argument} must be one of {', '.join(table)}; got {given!r}")
    return table[name]


def _pair(argument: str, given: Any) -> list[int]:
    pair = np.asarray(given, object)
    if pair.shape not in ((), (2,)) or not all(isinstance(item, int | np.integer) for item in pair.flat):
        raise Error(f"Graph: {argument} must be an int or a pair of ints, got {given!r}")
    return [int(item) for item in np.broadcast_to(pair, 2)]


def _window(stride: Any, padding: Any, dilation: Any) -> dict[str, Any]:
    window: dict[str, Any] = {"strides": _pair("stride", stride), "dilations": _pair("dilation", dilation)}
    if isinstance(padding, str):
        return window | {"auto_pad": _choose("padding", padding, {"same": "SAME_UPPER"})}
    both = padding if isinstance(padding, Sequence) and len(padding) == 2 else (padding, padding)
    (top, bottom), (left, right) = (_pair("padding", part) for part in both)
    return window | {"pads": [top, left, bottom, right]}


class Builder(Draft):
    def __init__(self, layout: Any = "NHWC") -> None:
        super().__init__()
        self._channels_last = _choose("layout", layout, {"nhwc": True, "nchw": False})
        self._as_channels_first: dict[Value, Value] = {}

    def _planes(self, x: Any) -> Any:
        """An image or weights with channels first. Layers that follow each other need no transposes between them."""
        if not self._channels_last:
            return x
        return (isinstance(x, Value) and self._as_channels_first.get(x)) or self.permute(x, (0, 3, 1, 2))

    def _image(self, planes: Value, activation: Any = None) -> Value:
        planes = self._activate(planes, activation)
        if not self._channels_last:
            return planes
        image = self.permute(planes, (0, 2, 3, 1))
        self._as_channels_first[image] = planes
        return image

    def _activate(self, x: Value, activation: Any) -> Value:
        return x if activation is None else self.activation(x, activation)

    def conv2d(
        self,
        x: Any,
        weights: Any,
        bias: Any = None,
        *,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        activation: Any = None,
        name: str | None = None,
    ) -> Value:
        """Weights are (out, kh, kw, in / groups) under NHWC and (out, in / groups, kh, kw) under NCHW."""
        window = _window(stride, padding, dilation)
        y = self.op("Conv", self._planes(x), self._planes(weights), bias, group=groups, name=name, **window)
        return self._image(y, activation)

    def conv_transpose2d(
        self,
        x: Any,
        weights: Any,
        bias: Any = None,
        *,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        activation: Any = None,
        name: str | None = None,
    ) -> Value:
        """Weights are laid out as `conv2d`'s, output channels first."""
        weights = self._planes(self._as_value(weights))
        _, inputs, *size = weights.shape or (0, 0)
        grouped = self.permute(self.reshape(weights, (groups, -1, inputs, *size)), (0, 2, 1, 3, 4))
        weights = self.reshape(grouped, (groups * inputs, -1, *size))
        window = _window(stride, padding, dilation)
        window["output_padding"] = _pair("output_padding", output_padding)
        y = self.op("ConvTranspose", self._planes(x), weights, bias, group=groups, name=name, **window)
        return self._image(y, activation)

    def batch_norm(
        self,
        x: Any,
        mean: Any,
        variance: Any,
        gamma: Any,
        beta: Any,
        *,
        epsilon: float = 1e-5,
        activation: Any = None,
        name: str | None = None,
    ) -> Value:
        """Normalise an image's channels. After a convolution it is folded into the weights."""
        y = self.op("BatchNormalization", self._planes(x), gamma, beta, mean, variance, epsilon=epsilon, name=name)
        return self._image(y, activation)

    def _pool(self, op: str, x: Any, size: Any, stride: Any, padding: Any, dilation: Any, **options: Any) -> Value:
        window = _window(size if stride is None else stride, padding, dilation)
        return self._image(self.op(op, self._planes(x), kernel_shape=_pair("size", size), **window, **options))

    def max_pool2d(
        self,
        x: Any,
        size: Any,
        stride: Any = None,
        padding: Any = 0,
        *,
        dilation: Any = 1,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> Value:
        return self._pool("MaxPool", x, size, stride, padding, dilation, ceil_mode=ceil_mode, name=name)

    def avg_pool2d(
        self,
        x: Any,
        size: Any,
        stride: Any = None,
        padding: Any = 0,
        *,
        ceil_mode: bool = False,
        exclude_padding: bool = False,
        name: str | None = None,
    ) -> Value:
        options = {"ceil_mode": ceil_mode, "count_include_pad": not exclude_padding, "name": name}
        return self._pool("AveragePool", x, size, stride, padding, 1, **options)

    def global_avg_pool2d(self, x: Any, *, name: str | None = None) -> Value:
        return self._image(self.op("GlobalAveragePool", self._planes(x), name=name))

    def global_max_pool2d(self, x: Any, *, name: str | None = None) -> Value:
        return self._image(self.op("GlobalMaxPool", self._planes(x), name=name))

    def resize(
        self, x: Any, size: Any, mode: Any = "bilinear", *, align_corners: bool = False, name: str | None = None
    ) -> Value:
        options = {
            "mode": _choose("mode", mode, _RESIZE_MODES),
            "coordinate_transformation_mode": "align_corners" if align_corners else "half_pixel",
            "nearest_mode": "round_prefer_ceil",
        }
        sizes = np.array(_pair("size", size))
        return self._image(self.op("Resize", self._planes(x), None, None, sizes, axes=[2, 3], name=name, **options))

    def fully_connected(
        self, x: Any, weights: Any, bias: Any = None, *, activation: Any = None, name: str | None = None
    ) -> Value:
        """Weights are (out, in), and apply to the last axis."""
        return self._activate(self.op("Gemm", x, weights, bias, transB=1, name=name), activation)

    def matmul(self, a: Any, b: Any, *, activation: Any = None, name: str | None = None) -> Value:
        return self._activate(self.op("MatMul", a, b, name=name), activation)

    def add(self, a: Any, b: Any, *, activation: Any = None, name: str | None = None) -> Value:
        return self._activate(self.op("Add", a, b, name=name), activation)

    def subtract(self, a: Any, b: Any, *, activation: Any = None, name: str | None = None) -> Value:
        return self._activate(self.op("Sub", a, b, name=name), activation)

    def multiply(self, a: Any, b: Any, *, activation: Any = None, name: str | None = None) -> Value:
        return self._activate(self.op("Mul", a, b, name=name), activation)

    def divide(self, a: Any, b: Any, *, name: str | None = None) -> Value:
        return self.op("Div", a, b, name=name)

    def activation(self, x: Any, function: Any, a: float | None = None, *, name: str | None = None) -> Value:
        """`a` is the slope of "leaky_relu", the scale of "elu" or "swish", or the top of "bounded_relu"."""
        op = _choose("activation", function, _ACTIVATIONS | {"relu6": "Clip", "bounded_relu": "Clip"})
        if op == "Clip":
            return self.clip(x, 0, 6 if a is None else a, name=name)
        return self.op(op, x, name=name) if a is None else self.op(op, x, name=name, alpha=a)

    def clip(self, x: Any, low: float = -math.inf, high: float = math.inf, *, name: str | None = None) -> Value:
        return self.op("Clip", x, min=low, max=high, name=name)

    def softmax(self, x: Any, axis: int = -1, *, name: str | None = None) -> Value:
        return self.op("Softmax", x, axis=axis, name=name)

    def layer_norm(self, x: Any, gamma: Any, beta: Any, *, epsilon: float = 1e-5, name: str | None = None) -> Value:
        return self.op("LayerNormalization", x, gamma, beta, epsilon=epsilon, name=name)

    def reduce(self, x: Any, op: str, axis: Any = None, *, keepdims: bool = False, name: str | None = None) -> Value:
        axes = None if axis is None else np.atleast_1d(axis)
        op = _choose("op", op, _REDUCTIONS)
        return self.op(op, x, axes, keepdims=keepdims, noop_with_empty_axes=axis is not None, name=name)

    def permute(self, x: Any, axes: Sequence[int], *, name: str | None = None) -> Value:
        return self.op("Transpose", x, perm=axes, name=name)

    def reshape(self, x: Any, shape: Sequence[Any], *, name: str | None = None) -> Value:
        """One size may be -1, and 0 keeps the input's size on that axis."""
        return self.op("Reshape", x, shape=list(shape), name=name)

    def flatten(self, x: Any, *, name: str | None = None) -> Value:
        """Keep the first axis and merge the others."""
        return self.op("Flatten", x, name=name)

    def concatenate(self, parts: Sequence[Any], axis: int = 0, *, name: str | None = None) -> Value:
        return self.op("Concat", *parts, axis=axis, name=name)

    def quantize(self, x: Any, quantization: Any, dtype: Any, *, name: str | None = None) -> Value:
        """Round to the codes of an `acl.QuantizationInfo` and return the real values that they stand for.

        A layer whose inputs, weights and result all go through this runs on integer kernels.
        """
        scale = np.asarray(quantization.scale, np.float32)
        parameters = scale, np.broadcast_to(quantization.offset, scale.shape).astype(dtype)
        codes = self.op("QuantizeLinear", x, *parameters, axis=quantization.axis, name=name)
        return self.op("DequantizeLinear", codes, *parameters, axis=quantization.axis, name=name)
