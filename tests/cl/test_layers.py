"""Normalization, reductions, resizing, attention and transposed convolution, against the CPU."""

import numpy as np
import pytest

import acl
from acl import cl
from acl.cl._calls import on_device as sent_to_device
from acl.functions._call import call
from acl.operators.attention import Attention
from acl.operators.elementwise.addition import Addition
from acl.operators.elementwise.unary import unary_operator
from acl.operators.images.resize import Resize
from acl.operators.pooling import Pooling
from acl.operators.reduction import Reduction
from support import check_refused, random_array, random_tensor
from support.device import assert_like_cpu, compare, on_device


def floats(*shape, seed=0):
    return random_array(seed + sum(shape), shape, "float32")


@pytest.mark.parametrize("view", ["dense", "transposed"])
def test_comparisons_logic_and_selection(view):
    def function(m, x, y, i, j):
        less, same = m.less(x, y), m.greater_equal(i, j)
        chosen = m.where(m.logical_xor(less, m.logical_not(same)), x, 2.5)
        bits = m.bitwise_xor(m.bitwise_and(i, j), m.bitwise_not(m.bitwise_or(i, 5)))
        return chosen, m.where(less, 1, j), m.logical_and(m.equal(m.floor(x), 0), i), bits

    x, (i, j) = floats(5, 9), random_array(0, (2, 5, 9), "int16")
    x[0, 0] = np.nan
    compare(function, x, floats(9), i, j, view=view)


def test_functions_of_floats():
    names = ["negative", "exp", "log", "sin", "rsqrt"]
    compare(lambda m, x: [getattr(m, name)(x) for name in names], 3 * floats(40), tolerance=2e-6)


def applied(module, operator, *inputs, **options):
    """For the operators that only models use."""

    def function(*inputs, out=None):
        return call(operator.__name__, operator, inputs, out, **options)

    return (function if module is acl else sent_to_device(function))(*inputs)


def test_the_rows_of_models():
    operators = [unary_operator(name) for name in ("round", "ceil", "trunc", "cos", "erf", "gelu_tanh")]
    compare(
        lambda m, x: [applied(m, each, x) for each in operators],
        np.arange(-20, 20, dtype="float32") / 4,
        tolerance=2e-6,
    )
    compare(lambda m, a, b: [m.prelu(a, b), m.power(m.exp(a), b)], floats(5, 8), floats(8), tolerance=4e-6)
    a, b = (random_tensor(seed, (300,), "int8", scale) for seed, scale in ((0, 0.1), (1, 0.25)))
    compare(lambda m, a, b: applied(m, Addition, a, b, ties_to_even=True), a, b)


@pytest.mark.parametrize("length, view", [(384, "dense"), (7, "transposed")])
def test_layer_norm_at_any_magnitude(length, view):
    x = floats(6, length) * np.float32([[1], [1e30], [1e-3], [0], [1], [1]]) + np.float32(
        [[0], [0], [0], [1e20], [50], [0]]
    )
    x[5, 1] = np.nan
    compare(
        lambda m, *tensors: m.layer_norm(*tensors), x, floats(length), floats(length, seed=1), tolerance=2e-5, view=view
    )


def test_a_norm_and_what_follows_it_as_written_for_a_gpu(monkeypatch):
    device = cl.Tensor(floats(1))._device
    monkeypatch.setattr(device, "target", device.target._replace(is_gpu=True))
    (source,) = compare(lambda m, x: m.activation(m.layer_norm(x), "gelu"), floats(3, 768), tolerance=1e-5)
    assert "kept" in source


def test_other_norms():
    compare(lambda m, x, gamma: m.rms_norm(x, gamma), floats(3, 64).astype("float16"), floats(64), tolerance=1e-6)
    compare(lambda m, x: m.l2_normalize(x, axis=1, epsilon=0.0), floats(2, 20, 3) * 1e-25, tolerance=2e-6)


@pytest.mark.parametrize(
    "op, axis, dtype, view",
    [
        ("mean", (0, 2), "float32", "cropped"),
        ("sum_square", 1, "float16", "dense"),
        ("prod", 0, "float32", "dense"),
        ("max", -1, "float32", "reversed"),
        ("argmax", -1, "float32", "dense"),
        ("argmin", 2, "uint8", "transposed"),
    ],
)
def test_reduce(op, axis, dtype, view):
    x = random_array(0, (3, 4, 150), dtype)
    if dtype == "float32":
        x[1, 2, [70, 9]] = np.nan
        x[2, 3] = -np.inf
    compare(lambda m, x: m.reduce(x, op, axis), x, tolerance=2e-6, view=view)


@pytest.mark.parametrize(
    "op, dtype", [("sum", "int8"), ("sum", "bool"), ("prod", "int32"), ("sum_square", "uint32"), ("mean", "int16")]
)
def test_reduce_integers(op, dtype):
    compare(lambda m, x: m.reduce(x, op, 1), random_array(0, (40, 6, 5), dtype))


def test_reduce_codes():
    x, other = random_tensor(0, (60, 4, 9), "int8"), acl.QuantizationInfo(0.03, 5)
    compare(lambda m, x: [m.reduce(x, op, 1, quantization=other) for op in ("sum", "mean", "max")], x)
    compare(lambda m, x: [applied(m, Reduction, x, op="mean", axis=1, ties_to_even=even) for even in (False, True)], x)


@pytest.mark.parametrize("quantization", [None, acl.QuantizationInfo(0.2, 3)])
def test_pooling_that_rounds_as_onnx_does(quantization):
    options = {"info": acl.PoolingLayerInfo("avg", 2, stride=1, padding=1), "quantization": quantization}
    x = random_tensor(0, (1, 9, 9, 4), "int8", 0.1)
    compare(lambda m, x: applied(m, Pooling, x, ties_to_even=True, **options), x)


def test_the_pixel_functions():
    x, table = random_array(0, (5, 9), "uint8"), random_array(0, (256,), "int16")
    compare(lambda m, x, table: [m.threshold(x, 99), m.abs(m.table_lookup(x, table))], x, table)
    compare(lambda m, x, y: m.accumulate_squared(x, m.accumulate_weighted(x, y, 0.3), 2), x, floats(5, 9))
    compare(lambda m, x: m.round(m.add_mul_add(x, x, x, x)), 3 * floats(5, 9))


@pytest.mark.parametrize(
    "dtype, size, options, view",
    [
        ("uint8", (14, 4), {"mode": "nearest"}, "cropped"),
        ("float32", (13, 20), {"layout": "NCHW", "align_corners": True}, "dense"),
        ("float16", (3, 1), {"mode": "bicubic", "antialias": True}, "transposed"),
    ],
)
def test_resize(dtype, size, options, view):
    compare(lambda m, x: m.resize(x, size, **options), random_array(0, (2, 7, 9, 3), dtype), tolerance=2e-6, view=view)


@pytest.mark.parametrize("dtype, channels", [("uint8", 3), ("int8", 9)])
def test_bytes_are_blended_as_on_the_cpu(dtype, channels):
    """The CPU takes the axes in either order, and halves of 255 round differently along each."""
    for seed, (shape, size) in enumerate(
        [((7, 9), (14, 31)), ((40, 64), (20, 32)), ((9, 50), (33, 7)), ((3, 1), (2, 5))]
    ):
        x = random_array(seed, (*shape, channels), dtype)
        x[::2, ::3], x[1::2, 1::3] = np.iinfo(dtype).min, np.iinfo(dtype).max
        compare(lambda m, x, size=size: m.resize(x, size), x)


def test_codes_are_doubled_as_onnx_rounds_them():
    x = acl.Tensor(random_array(0, (1, 5, 6, 12), "uint8"), acl.QuantizationInfo(0.1, 3))
    compare(lambda m, x: applied(m, Resize, x, size=(10, 12), ties_to_even=True), x)


def attend(*tensors, out=None, **options):
    return call("attention", Attention, (*tensors, None, None, None), out, **options)


@pytest.mark.parametrize(
    "options, view",
    [
        ({}, "dense"),
        ({"guarded": True, "softcap": 2.0}, "transposed"),
        ({"fill": -1e9, "fill_first": True, "causal": True, "offset": -1, "window": 3}, "cropped"),
    ],
)
def test_attention(options, view):
    keep = random_array(0, (2, 1, 5, 9), "bool")
    keep[0, 0, 2] = False
    tensors = floats(2, 4, 5, 12), floats(2, 2, 9, 12), floats(2, 2, 9, 6), floats(1, 9), keep
    got = sent_to_device(attend)(*(on_device(each, view) for each in tensors), **options)
    assert_like_cpu(got, attend(*tensors, **options), 1e-5)


def test_attention_as_a_call():
    compare(lambda m, *tensors: m.attention(*tensors), floats(5, 8), floats(7, 8), floats(7, 4), tolerance=1e-5)


@pytest.mark.parametrize(
    "shapes, options",
    [
        ([(2, 5, 4, 6), (4, 3, 4, 3)], {"stride": (2, 3), "padding": 1, "output_padding": 1, "groups": 2}),
        ([(1, 3, 4, 5), (4, 3, 2, 3)], {"stride": 2, "dilation": 2, "layout": "NCHW", "activation": "relu"}),
    ],
)
def test_transposed_convolution(shapes, options):
    tensors = *(floats(*shape) for shape in shapes), floats(4)
    compare(lambda m, *tensors: m.conv_transpose2d(*tensors, **options), *tensors, tolerance=1e-5)


def test_transposed_convolution_of_codes():
    x, weights = random_tensor(0, (1, 4, 5, 6), "uint8", 0.05), random_tensor(1, (4, 3, 3, 6), "int8", 0.02)
    options = {"stride": 2, "padding": 1, "quantization": acl.QuantizationInfo(0.6, 120)}
    compare(lambda m, *tensors: m.conv_transpose2d(*tensors, **options), x, weights)


def test_what_the_device_lacks_is_refused():
    check_refused(cl.reduce, random_array(0, (4, 4), "int64"), "mean", match="no mean of 64-bit integers")
    check_refused(cl.resize, random_array(0, (4, 4), "int16"), (5, 5), match="blends integers only")
    check_refused(cl.layer_norm, random_tensor(0, (4, 4), "int8"), match="normalizes only floats")
    check_refused(sent_to_device(acl.conv1d), floats(1, 8, 2), floats(3, 3, 2), match="acl.cl has no kernel for")
