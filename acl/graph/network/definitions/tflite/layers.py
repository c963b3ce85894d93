"""Convolutions, products, pooling and resizing. An image and its result are NCHW here, and weights as in the file."""

from __future__ import annotations

from typing import Any

from acl.core.errors import Error
from acl.graph.ir import primitives
from acl.graph.ir.symbols import INT64, Symbol, from_items, unary
from acl.graph.network.definitions.registry import integers
from acl.graph.network.definitions.tflite.operands import CHANNELS_FIRST, on_reals, onnx
from acl.graph.network.definitions.windows import conv

_SAME = 0


def _window(axes: str, padding: int, **options: int) -> dict[str, Any]:
    """ONNX's attributes for TFLite's options."""
    return {
        "auto_pad": "SAME_UPPER" if padding == _SAME else "VALID",
        "strides": [options[f"stride_{axis}"] for axis in axes],
        "dilations": [options.get(f"dilation_{axis}", 1) for axis in axes],
    }


def _given(bias: Symbol | None) -> Symbol | None:
    """Some converters write a missing bias as an empty one."""
    return None if bias is None or bias.is_empty else bias.reshape((bias.size,))


@on_reals("CONV_2D", image=0)
def convolve(x: Symbol, weights: Symbol, bias: Symbol | None = None, **options: int) -> Symbol:
    weights = weights.transpose(CHANNELS_FIRST)
    return conv(x, weights, _given(bias), group=x.shape[1] // weights.shape[1], **_window("hw", **options))


@on_reals("DEPTHWISE_CONV_2D", image=0)
def convolve_depthwise(x: Symbol, weights: Symbol, bias: Symbol | None = None, **options: int) -> Symbol:
    weights = weights.transpose((3, 0, 1, 2))
    return conv(x, weights, _given(bias), group=x.shape[1], **_window("hw", **options))


@on_reals("CONV_3D")
def convolve_volume(x: Symbol, weights: Symbol, bias: Symbol | None = None, **options: int) -> Symbol:
    x, weights = x.transpose((0, 4, 1, 2, 3)), weights.transpose((4, 3, 0, 1, 2))
    return conv(x, weights, _given(bias), **_window("dhw", **options)).transpose((0, 2, 3, 4, 1))


def _spread(x: Symbol, weights: Symbol, bias: Symbol | None, sizes: list[int], **options: int) -> Symbol:
    """The transpose of the convolution that would take an image of `sizes` to x."""
    strides, befores, afters = [options["stride_h"], options["stride_w"]], [], []
    for extent, taps, stride, size in zip(x.shape[2:], weights.shape[1:3], strides, sizes, strict=True):
        steps = (size - 1 if options["padding"] == _SAME else size - taps) // stride
        befores.append(max(steps * stride + taps - size, 0) // 2)
        afters.append((extent - 1) * stride + taps - befores[-1] - size)
    pads, extra = befores + [max(after, 0) for after in afters], [max(-after, 0) for after in afters]
    weights = weights.transpose((3, 0, 1, 2))
    return onnx("ConvTranspose", x, weights, _given(bias), strides=strides, pads=pads, output_padding=extra)


@on_reals("TRANSPOSE_CONV", image=2)
def convolve_transposed(
    shape: Symbol, weights: Symbol, x: Symbol, bias: Symbol | None = None, **options: int
) -> Symbol:
    return _spread(x, weights, bias, integers(shape)[1:3], **options)


@on_reals("Convolution2DTransposeBias", image=0)
def convolve_transposed_as_mediapipe(x: Symbol, weights: Symbol, bias: Symbol, **options: int) -> Symbol:
    axes = zip(x.shape[2:], weights.shape[1:3], (options["stride_h"], options["stride_w"]), strict=True)
    sizes = [
        size * stride if options["padding"] == _SAME else (size - 1) * stride + taps for size, taps, stride in axes
    ]
    return _spread(x, weights, bias, sizes, **options)


@on_reals("FULLY_CONNECTED", weights_format=(0,))
def fully_connected(
    x: Symbol, weights: Symbol, bias: Symbol | None = None, *, keep_num_dims: bool, weights_format: int
) -> Symbol:
    _, depth = weights.shape
    y = primitives.matmul(x if keep_num_dims else x.reshape((-1, depth)), weights.swapaxes(0, 1))
    bias = _given(bias)
    return y if bias is None else y + bias


@on_reals("BATCH_MATMUL")
def batch_matmul(a: Symbol, b: Symbol, *, adj_x: bool, adj_y: bool) -> Symbol:
    return primitives.matmul(a.swapaxes(-1, -2) if adj_x else a, b.swapaxes(-1, -2) if adj_y else b)


@on_reals("MAX_POOL_2D", image=0)
def max_pool(x: Symbol, *, height: int, width: int, **options: int) -> Symbol:
    return onnx("MaxPool", x, kernel_shape=[height, width], **_window("hw", **options))


@on_reals("AVERAGE_POOL_2D", image=0)
def average_pool(x: Symbol, *, height: int, width: int, **options: int) -> Symbol:
    return onnx("AveragePool", x, kernel_shape=[height, width], **_window("hw", **options))


@on_reals("L2_POOL_2D", image=0)
def l2_pool(x: Symbol, **options: int) -> Symbol:
    return unary("sqrt", average_pool(x * x, **options))


@on_reals("LOCAL_RESPONSE_NORMALIZATION", image=0)
def local_response_normalization(x: Symbol, *, radius: int, bias: float, alpha: float, beta: float) -> Symbol:
    """TFLite scales the sum of the squares, and ONNX their mean."""
    size = 2 * min(radius, x.shape[1]) + 1
    return onnx("LRN", x, size=size, alpha=alpha * size, beta=beta, bias=bias)


def _resize(x: Symbol, size: Symbol, coordinates: str, **attributes: str) -> Symbol:
    sizes = from_items([*x.shape[:2], *integers(size)], (4,), INT64)
    return onnx("Resize", x, None, None, sizes, coordinate_transformation_mode=coordinates, **attributes)


@on_reals("RESIZE_BILINEAR", image=0)
def resize_bilinear(x: Symbol, size: Symbol, *, align_corners: bool, half_pixel_centers: bool) -> Symbol:
    if align_corners and half_pixel_centers:
        raise Error("it can't have both align_corners and half_pixel_centers")
    coordinates = "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    return _resize(x, size, coordinates, mode="linear")


@on_reals("RESIZE_NEAREST_NEIGHBOR", image=0)
def resize_nearest(x: Symbol, size: Symbol, *, align_corners: bool, half_pixel_centers: bool) -> Symbol:
    if align_corners and half_pixel_centers:
        raise Error("align_corners with half_pixel_centers isn't supported")
    if align_corners:
        return _resize(x, size, "align_corners", nearest_mode="round_prefer_ceil")
    return _resize(x, size, "tf_half_pixel_for_nn" if half_pixel_centers else "asymmetric", nearest_mode="floor")


@on_reals("EMBEDDING_LOOKUP")
def embedding_lookup(ids: Symbol, table: Symbol) -> Symbol:
    return primitives.gather(table, ids, 0)
