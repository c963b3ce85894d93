"""Quantize and dequantize pairs become 8-bit kernels, whose results are those of the float network."""

import math

import numpy as np
import pytest

import acl
from acl.graph.ir.symbols import constant, unary
from support.networks import assert_near, build, conv, normal, run, softmax, windows

pytestmark = pytest.mark.usefixtures("tier")

IMAGE, KERNEL, BIAS = normal(0, 2, 6, 9, 8), normal(1, 7, 6, 3, 3) / 6, normal(2, 7)
PER_CHANNEL = acl.QuantizationInfo(np.abs(KERNEL).max((1, 2, 3)) / 127)


def scaling(scale, dtype, shift=0):
    return acl.QuantizationInfo(scale, (128 if dtype == "uint8" else 0) + shift)


def rounded(x, quantization, dtype):
    scale, offset = (np.reshape(each, (-1, *[1] * (x.ndim - 1))) for each in (quantization.scale, quantization.offset))
    limits = np.iinfo(dtype)
    return ((np.rint(x / scale) + offset).clip(limits.min, limits.max) - offset) * scale


def assert_codes_near(y, wanted, quantization, dtype):
    """Within a code everywhere, and nearly always the same."""
    distance = np.abs(y - rounded(wanted, quantization, dtype)) / quantization.scale
    assert distance.max() < 1.01
    assert (distance > 0.5).mean() < 0.01


def ran_on_codes(model, feed, operator):
    kernels = [row.kernel for row in model.profile(feed) if row.operator == operator and "copy" not in row.kernel]
    return kernels and not any("fp32" in kernel or kernel == "numpy" for kernel in kernels)


LAYERS = {
    "Conv": (
        lambda g, x: g.conv2d(x, g.quantize(KERNEL, PER_CHANNEL, "int8"), BIAS, padding=1, activation="relu"),
        lambda x: np.maximum(conv(x, rounded(KERNEL, PER_CHANNEL, "int8"), BIAS, padding=1), 0),
    ),
    "Gemm": (
        lambda g, x: g.fully_connected(
            g.reshape(x, (-1, 54)), g.flatten(g.quantize(KERNEL, PER_CHANNEL, "int8")), BIAS
        ),
        lambda x: x.reshape(-1, 54) @ rounded(KERNEL, PER_CHANNEL, "int8").reshape(7, 54).T + BIAS,
    ),
    "Add": (lambda g, x: g.add(x, x, activation="relu"), lambda x: np.maximum(2 * x, 0)),
    "MaxPool": (lambda g, x: g.max_pool2d(x, 2), lambda x: windows(x, (2, 2), 2).max((4, 5))),
    "AveragePool": (lambda g, x: g.avg_pool2d(x, 3, 2, 1), lambda x: windows(x, (3, 3), 2, 1).mean((4, 5))),
    "GlobalAveragePool": (lambda g, x: g.global_avg_pool2d(x), lambda x: x.mean((2, 3), keepdims=True)),
    "Softmax": (lambda g, x: g.softmax(x, 1), lambda x: softmax(x, 1)),
}


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("operator", LAYERS)
def test_a_layer_between_pairs_runs_on_codes(operator, dtype):
    layer, reference = LAYERS[operator]
    before, after = scaling(0.03, dtype, -9), scaling(0.0217, dtype, -60)
    model, feed = build(lambda g, x: g.quantize(layer(g, g.quantize(x, before, dtype)), after, dtype), IMAGE)
    assert operator == "Add" or ran_on_codes(model, feed, operator)
    assert_codes_near(model.run(feed)["y0"], reference(rounded(IMAGE, before, dtype)), after, dtype)


TIES = {
    "sum": (lambda g, x: g.add(x, g.permute(x, (0, 1, 3, 2))), lambda x: x + x.swapaxes(2, 3)),
    "difference": (lambda g, x: g.subtract(x, g.permute(x, (0, 1, 3, 2))), lambda x: x - x.swapaxes(2, 3)),
    "product": (lambda g, x: g.multiply(x, g.permute(x, (0, 1, 3, 2))), lambda x: x * x.swapaxes(2, 3)),
    "average": (lambda g, x: g.avg_pool2d(x, 2, 1), lambda x: windows(x, (2, 2)).mean((4, 5))),
    "global average": (lambda g, x: g.global_avg_pool2d(x), lambda x: x.mean((2, 3), keepdims=True)),
    "halving": (lambda g, x: g.resize(x, 1), lambda x: x.mean((2, 3), keepdims=True)),
}


@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize("layer", TIES)
def test_ties_round_to_even_as_quantizing_does(layer, scale):
    x, (layers, reference) = np.rint(4 * normal(0, 3, 40, 2, 2)), TIES[layer]
    before, after = scaling(1, "uint8", -3), scaling(scale, "uint8", -3)
    y, _ = run(lambda g, x: g.quantize(layers(g, g.quantize(x, before, "uint8")), after, "uint8"), x)
    np.testing.assert_array_equal(y, rounded(reference(x), after, "uint8"))


def test_a_bias_that_is_finer_than_the_product_counts():
    unit, fine, weights = acl.QuantizationInfo(1), acl.QuantizationInfo(0.125), np.float32([[1], [3]])

    def layers(g, x):
        y = g.fully_connected(g.quantize(x, unit, "int8"), g.quantize(weights, unit, "int8"), np.float32([0.4, -0.3]))
        return g.quantize(y, fine, "int8")

    assert run(layers, np.float32([[2]]))[0].tolist() == [[2.375, 5.75]]


def test_a_table_is_rounded_from_float64():
    codes = np.arange(-128, 128, dtype="int8")
    for scale in np.float32([0.0123, 0.031, 0.0777]):
        real, wanted = constant(codes * scale), [1 / (1 + math.exp(-x)) for x in (codes * scale).tolist()]
        np.testing.assert_array_equal(unary("logistic", real).value(), np.float32(wanted))


def test_a_filter_that_is_tiny_beside_its_bias_runs_on_codes_too():
    before, after = scaling(0.03, "uint8"), scaling(0.0217, "uint8")
    shrink = np.float32([1, 1e-9, 1, 1e-20, 1e-6, 1, 1])
    kernel, each = KERNEL * shrink[:, None, None, None], acl.QuantizationInfo(PER_CHANNEL.scale * shrink)

    def layers(g, x):
        y = g.conv2d(g.quantize(x, before, "uint8"), g.quantize(kernel, each, "int8"), BIAS)
        return g.quantize(y, after, "uint8")

    model, feed = build(layers, IMAGE)
    assert sum(row.operator == "QuantizeLinear" for row in model.profile(feed)) == 1
    real = conv(rounded(IMAGE, before, "uint8"), rounded(kernel, each, "int8"), BIAS)
    assert_codes_near(model.run(feed)["y0"], real, after, "uint8")


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_a_chain_over_one_tensor_becomes_an_exact_table(dtype):
    before, gate, after = scaling(0.03, dtype, 7), scaling(1 / 256, dtype, -128), scaling(0.02, dtype, -100)

    def layers(g, x):
        x = g.quantize(x, before, dtype)
        return g.quantize(g.multiply(x, g.quantize(g.activation(x, "sigmoid"), gate, dtype)), after, dtype)

    y, steps = run(layers, IMAGE)
    assert not {"Sigmoid", "Mul", "numpy"} & set(steps)
    x = rounded(IMAGE, before, dtype)
    assert_near(y, rounded(x * rounded(1 / (1 + np.exp(-x)), gate, dtype), after, dtype))


def test_the_parts_of_a_concatenation_are_requantized():
    first, second, joint = scaling(0.03, "uint8"), scaling(0.011, "uint8", 30), scaling(0.0217, "uint8", -5)

    def layers(g, a, b):
        parts = [g.quantize(a, first, "uint8"), g.quantize(b, second, "uint8")]
        return g.quantize(g.concatenate(parts, 1), joint, "uint8")

    y, _ = run(layers, IMAGE, -IMAGE)
    parts = [rounded(IMAGE, first, "uint8"), rounded(-IMAGE, second, "uint8")]
    assert_near(y, rounded(np.concatenate(parts, 1), joint, "uint8"))


def test_quantized_weights_alone_run_in_float():
    y, _ = run(lambda g, x: g.conv2d(x, g.quantize(KERNEL, PER_CHANNEL, "int8")), IMAGE)
    assert_near(y, conv(IMAGE, rounded(KERNEL, PER_CHANNEL, "int8")))


@pytest.mark.parametrize(("dtype", "zero"), [("int8", 0), ("uint8", 121)])
@pytest.mark.parametrize("spread", [0, 0.01, 50])
def test_a_dynamically_quantized_layer_is_one_product(dtype, zero, spread):
    x, scales, bias = (normal(3, 2, 9, 40) + 0.7) * np.float32(spread), normal(4, 21) ** 2 + 0.1, normal(5, 21)
    weights = np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (40, 21), dtype, True)

    def layers(g, x):
        codes, scale, offset = g.op("DynamicQuantizeLinear", x, outputs=3)
        sums = g.op("MatMulInteger", codes, weights, offset, np.array(zero, dtype))
        return g.add(g.multiply(g.op("Cast", sums, to="float32"), g.multiply(scale, scales)), bias)

    y, steps = run(layers, x)
    assert steps == ["DynamicQuantizeLinear", "MatMulInteger"]
    scale = (max(x.max(), 0) - min(x.min(), 0)) / np.float32(255) or 1.0
    real = rounded(x, acl.QuantizationInfo(scale, round(float(-min(x.min(), 0) / scale))), "uint8")
    assert_near(y, real @ ((weights.astype(float) - zero) * scales) + bias)


@pytest.mark.parametrize(("dtype", "zero"), [("int8", 0), ("int8", -3), ("uint8", 128), ("uint8", 121)])
@pytest.mark.parametrize(("size", "stride", "groups"), [(1, 1, 1), (1, 2, 1), (3, 1, 1), (3, 2, 1), (3, 1, 3)])
@pytest.mark.parametrize("pixels", [(9, 8), (23,)])
@pytest.mark.parametrize("channels", [3, 18])
def test_a_dynamically_quantized_convolution(dtype, zero, size, stride, groups, pixels, channels):
    rank, rng, limits = len(pixels), np.random.default_rng(0), np.iinfo(dtype)
    x, bias, weights_scale = normal(3, 2, channels, *pixels) + 0.7, normal(5, 21, *[1] * rank), np.float32(0.01)
    weights = rng.integers(limits.min, limits.max, (21, channels // groups, *[size] * rank), dtype, True)
    options = {"pads": [size // 2] * 2 * rank, "strides": [stride] * rank, "group": groups}

    def layers(g, x):
        codes, scale, offset = g.op("DynamicQuantizeLinear", x, outputs=3)
        sums = g.op("ConvInteger", codes, weights, offset, np.array(zero, dtype), **options)
        return g.op("Relu", g.add(g.multiply(g.op("Cast", sums, to="float32"), g.multiply(scale, weights_scale)), bias))

    y, steps = run(layers, x)
    if groups == 1 and (size == 1 or zero not in (0, 128)):
        assert steps == ["DynamicQuantizeLinear", "ConvInteger"]
    scale = (x.max() - x.min()) / np.float32(255)
    real = rounded(x, acl.QuantizationInfo(scale, round(float(-x.min() / scale))), "uint8")
    padded = np.pad(real, [(0, 0)] * 2 + [(size // 2, size // 2)] * rank)
    patches = np.lib.stride_tricks.sliding_window_view(padded, [size] * rank, range(2, 2 + rank))
    strided = patches[(slice(None),) * 2 + (slice(None, None, stride),) * rank]
    patches = strided.reshape(2, groups, channels // groups, -1, size**rank)
    filters = (weights.astype(float) - zero).reshape(groups, 21 // groups, channels // groups, -1) * weights_scale
    assert_near(y, np.maximum(np.einsum("ngcpk,gfck->ngfp", patches, filters).reshape(y.shape) + bias, 0))


@pytest.mark.parametrize("fuses_quantization", [False, True])
def test_onnx_runtimes_fusions_of_a_dynamically_quantized_layer_are_one_product(fuses_quantization):
    x, scales, bias = normal(3, 2, 9, 40), normal(4, 21) ** 2 + 0.1, normal(5, 21)
    weights, zero = np.random.default_rng(0).integers(0, 256, (40, 21), "uint8"), np.uint8(120)

    def layers(g, x):
        if fuses_quantization:
            return g.op("com.microsoft.DynamicQuantizeMatMul", x, weights, scales, zero, bias)
        codes, scale, offset = g.op("DynamicQuantizeLinear", x, outputs=3)
        return g.op("com.microsoft.MatMulIntegerToFloat", codes, weights, scale, scales, offset, zero, bias)

    model, feed = build(layers, x)
    assert model.profile(feed)[-1].kernel.endswith("int8_fully_connected")  # With the scales and the bias.
    scale = (x.max() - x.min()) / np.float32(255)
    real = rounded(x, acl.QuantizationInfo(scale, round(float(-x.min() / scale))), "uint8")
    assert_near(model.run(feed)["y0"], real @ ((weights.astype(float) - zero) * scales) + bias)


@pytest.mark.parametrize("groups", [1, 6])
def test_an_integer_convolution_is_exact_for_an_offset_that_comes_at_run_time(groups):
    rng = np.random.default_rng(0)
    codes, kernel = rng.integers(0, 256, (2, 6, 9, 8), "uint8"), rng.integers(-128, 128, (6, 6 // groups, 3, 3), "int8")
    zeros, bias = rng.integers(-9, 9, 6, "int8"), rng.integers(-999, 999, (6, 1, 1), "int32")

    def layers(g, x, offset):
        return g.add(g.op("ConvInteger", x, kernel, offset, zeros, pads=[1, 1, 1, 1], group=groups), bias)

    y, steps = run(layers, codes, np.array(120, "uint8"))
    assert "numpy" not in steps
    filters = (kernel.astype(int) - zeros[:, None, None, None]) * (np.eye(6)[..., None, None] if groups > 1 else 1)
    np.testing.assert_array_equal(y, conv(codes - 120.0, filters, bias, padding=1))


@pytest.mark.parametrize(
    ("operator", "x_shape", "weights_shape"),
    [
        ("ConvInteger", (1, 7400, 3, 3), (2, 7400, 3, 3)),
        ("MatMulInteger", (2, 66600), (66600, 3)),
        ("MatMulInteger", (66600,), (66600,)),
    ],
)
@pytest.mark.parametrize("is_constant", [False, True])
def test_a_deep_integer_layer_is_exact_where_only_its_raw_codes_overflow(operator, x_shape, weights_shape, is_constant):
    codes, weights = np.full(x_shape, 255, "uint8"), np.full(weights_shape, 255, "uint8")
    codes.reshape(-1, 66600)[:, 0] = 0

    def layers(g, x, offset, given):
        return g.op(operator, x, weights if is_constant else given, offset, np.array(128, "uint8"))

    y, _ = run(layers, codes, np.array(255, "uint8"), weights)
    assert np.unique(y).tolist() == [-255 * 127]


def test_a_dynamically_quantized_lstm_multiplies_codes():
    rng, x = np.random.default_rng(0), normal(0, 6, 2, 10)
    codes = [rng.integers(-127, 128, (1, depth, 32), "int8") for depth in (10, 8)]
    scale, zero = np.float32([0.004]), np.int8([0])

    def layers(g, x):
        return g.op("com.microsoft.DynamicQuantizeLSTM", x, *codes, *[None] * 5, scale, zero, scale, zero)

    model, feed = build(layers, x)
    wanted, _ = run(lambda g, x: g.op("LSTM", x, *(each.swapaxes(1, 2) * scale for each in codes)), x)
    assert_near(model.run(feed)["y0"], wanted, 1e-2)
    assert any(row.kernel.endswith("int8_fully_connected") for row in model.profile(feed))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_weights_that_are_quantized_at_load_round_and_saturate(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    weights = np.float32([[0.25, 0.75, -0.26, np.nan, np.inf, -np.inf, 3e38, -2e7]] * 2)

    def layers(g, x):
        return g.add(g.op("QuantizeLinear", weights, np.float32([0.5, 0.25]), np.array([3, 9], dtype), axis=0), x)

    y, _ = run(layers, np.zeros(1, dtype))
    assert y.tolist() == [[3, 5, 2, 3, high, low, high, low], [10, 12, 8, 9, high, low, high, low]]
