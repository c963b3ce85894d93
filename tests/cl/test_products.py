import numpy as np
import pytest

import acl
from acl import cl
from support import random_array, random_tensor
from support.device import RANDOM_CASES, VIEWS, assert_like_cpu, compare, on_device, pick

RESULT = acl.QuantizationInfo(0.6, 11)
ROUNDINGS = ["nearest_even", "single", "double"]


def sample(seed, shape, kind):
    """Of a type, or with a "q" before it quantized."""
    return random_tensor(seed, shape, kind[1:]) if kind.startswith("q") else random_array(seed, shape, kind)


def per_channel(seed, shape, axis):
    scales, offsets = np.linspace(0.01, 0.06, shape[axis]), np.arange(shape[axis]) % 7
    return acl.Tensor(random_array(seed, shape, "int8"), acl.QuantizationInfo(scales, offsets, axis))


def bias_for(kind, channels):
    return random_array(3, channels, kind) if "float" in kind else random_array(3, channels, "int16").astype("int32")


def result_for(kind):
    return {"quantization": RESULT} if kind.startswith("q") else {}


@pytest.mark.parametrize(
    ("left", "right", "kinds"),
    [
        ((132, 48), (48, 136), ("float32", "float32")),
        ((2, 1, 9, 21), (3, 21, 7), ("float16", "float16")),
        ((3, 23, 34), (34, 70), ("uint8", "int8")),
        ((67, 20), (20, 12), ("quint8", "quint8")),
        ((700,), (2, 700, 9), ("float32", "float32")),
        ((2, 9, 300), (300,), ("qint8", "qint8")),
        ((5,), (5,), ("int8", "uint8")),
        ((6, 0), (0, 8), ("float32", "float32")),
    ],
)
def test_matmul(left, right, kinds):
    a, b = sample(1, left, kinds[0]), sample(2, right, kinds[1])
    compare(lambda m, a, b: m.matmul(a, b, **result_for(kinds[0])), a, b, tolerance=5e-5)


def test_the_deepest_sum_is_exact():
    compare(lambda m, a, b: m.matmul(a, b), np.full((5, 33025), 255, "uint8"), np.full((33025, 5), 255, "uint8"))


@pytest.mark.parametrize("lines", [1, 5])
def test_sums_past_int32_are_exact(lines):
    codes = acl.QuantizationInfo(1.0)
    a, b = (acl.Tensor(np.full(shape, 255, "uint8"), codes) for shape in ((lines, 70000), (70000, lines)))
    result = cl.matmul(a, b, quantization=acl.QuantizationInfo(2.0**25))
    assert (result.numpy() == round(70000 * 255**2 / 2**25)).all()


@pytest.mark.parametrize("rounding", [None, *ROUNDINGS])
def test_a_large_bias_does_not_wrap(rounding):
    x, weights = sample(1, (6, 40), "qint8"), sample(2, (4, 40), "qint8")
    bias = np.array([2**31 - 1, -(2**31), 2**31 - 9000, 5], "int32")
    scale = x.quantization.scale * weights.quantization.scale * 2**25
    options = {"rounding": rounding, "quantization": acl.QuantizationInfo(scale)} if rounding else {}
    x, weights = (x, weights) if rounding else (x.numpy(), weights.numpy())
    compare(lambda m, *inputs: m.fully_connected(*inputs, **options), x, weights, bias)


@pytest.mark.parametrize(
    ("rounding", "want"), [("nearest_even", [1, 2, -2, -2]), ("single", [1, 3, -2, -1]), ("double", [2, 3, -3, -2])]
)
def test_ties_round_as_documented(rounding, want):
    unit = acl.QuantizationInfo(1.0)
    a, b = acl.Tensor(np.ones((1, 1), "int8"), unit), acl.Tensor(np.array([[5, 10, -10, -6]], "int8"), unit)
    assert cl.matmul(a, b, rounding=rounding, quantization=acl.QuantizationInfo(4.0)).numpy().tolist() == [want]


@pytest.mark.parametrize("beta", [0.0, -0.5])
def test_gemm(beta):
    a, b, c = sample(1, (20, 12), "float32"), sample(2, (9, 20), "float32"), sample(3, 9, "float32")
    c[0] = np.nan
    options = {"alpha": 1.5, "beta": beta, "transpose_a": True, "transpose_b": True, "activation": "gelu"}
    compare(lambda m, a, b, c: m.gemm(a, b, c, **options), a, b, c, tolerance=2e-5)


@pytest.mark.parametrize(("rounding", "rows"), [("nearest_even", 1), ("single", 35), ("double", 35)])
def test_a_dense_layer_with_a_scale_for_each_channel(rounding, rows):
    options = {"activation": "relu", "rounding": rounding, "quantization": RESULT}
    inputs = sample(1, (2, rows, 40), "quint8"), per_channel(2, (36, 40), 0), bias_for("qint8", 36)
    compare(lambda m, *inputs: m.fully_connected(*inputs, **options), *inputs)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_sums_and_real_values_of_codes(dtype):
    inputs, outs = (sample(1, (7, 30), "quint8"), per_channel(2, (30, 8), 1), bias_for(dtype, 8)), []
    for module, moved in (cl, on_device), (acl, lambda value: value):
        function = module.GEMMLowpMatrixMultiplyCore()
        outs.append(moved(np.zeros((7, 8), dtype)))
        function.configure(*map(moved, inputs), outs[-1])
        function.run()
    assert_like_cpu(*outs, tolerance=1e-5)


CONVOLUTIONS = {
    "padded": ("float32", (2, 9, 10, 8), (12, 3, 3, 8), {"padding": 1, "activation": "relu"}),
    "planar": ("float16", (2, 3, 9, 11), (10, 3, 3, 2), {"stride": (2, 1), "padding": "same", "layout": "NCHW"}),
    "planar pointwise": ("float32", (3, 20, 4, 6), (9, 20, 1, 1), {"layout": "NCHW"}),
    "grouped": (
        "quint8",
        (1, 8, 7, 6),
        (18, 2, 3, 3),
        {"groups": 2, "dilation": 2, "padding": 2, "rounding": "double"},
    ),
    "depthwise": ("qint8", (2, 7, 7, 8), (8, 3, 3, 1), {"groups": 8, "stride": 2, "padding": 1}),
    "few filters": ("float32", (5, 6, 7), (3, 5, 2, 2), {"padding": ((1, 0), (0, 1)), "layout": "NCHW"}),
    "plain bytes": ("uint8", (6, 6, 5), (8, 3, 3, 5), {"padding": 1}),
}


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_conv2d(case):
    kind, shape, filters, options = CONVOLUTIONS[case]
    weights = per_channel(2, filters, 0) if kind.startswith("q") else sample(2, filters, kind)
    inputs = sample(1, shape, kind), weights, bias_for(kind, filters[0])
    compare(lambda m, *inputs: m.conv2d(*inputs, **options, **result_for(kind)), *inputs, tolerance=2e-4)


@pytest.mark.parametrize("kind", ["float32", "qint8"])
def test_a_residual(kind):
    def function(m, x, weights):
        return m.depthwise_convolution(x, weights, padding=1, residual=x, activation="relu6", **result_for(kind))

    compare(function, sample(1, (5, 6, 4), kind), sample(2, (4, 3, 3, 1), kind), tolerance=1e-5)


@pytest.mark.parametrize("seed", RANDOM_CASES)
def test_random_products(seed):
    rng = np.random.default_rng(seed)
    kind = pick(rng, "float32", "float16", "int8", "quint8")
    rows, depth, columns = (pick(rng, 1, 3, 6, 16, 33, 68, 130) for _ in range(3))
    left, right = pick(rng, ((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,)))
    a, b = sample(seed, (*left, rows, depth), kind), sample(seed + 1, (*right, depth, columns), kind)
    options = {"rounding": pick(rng, *ROUNDINGS), **result_for(kind)}
    compare(lambda m, a, b: m.matmul(a, b, **options), a, b, tolerance=5e-5, view=pick(rng, *VIEWS))


@pytest.mark.parametrize("seed", RANDOM_CASES)
def test_random_convolutions(seed):
    rng = np.random.default_rng(seed)
    kind, groups = pick(rng, "float32", "float16", "quint8", "qint8"), pick(rng, 1, 1, 2, 4)
    channels, filters, size = pick(rng, 1, 3, 4, 16), pick(rng, 1, 2, 8, 19), pick(rng, (1, 1), (3, 3), (2, 5))
    layout, order = pick(rng, ("NHWC", (0, 1, 2, 3)), ("NCHW", (0, 3, 1, 2)))
    shapes = (
        (pick(rng, 1, 3), pick(rng, 9, 12), pick(rng, 11, 16), groups * channels),
        (groups * filters, *size, channels),
    )
    x, weights = (sample(seed, [shape[axis] for axis in order], kind) for shape in shapes)
    options = {
        "stride": pick(rng, 1, 1, 2, (1, 3)),
        "padding": pick(rng, 0, "same"),
        "dilation": pick(rng, 1, 1, 2),
        "rounding": pick(rng, *ROUNDINGS),
        **result_for(kind),
    }
    inputs, view = (x, weights, bias_for(kind, groups * filters)), pick(rng, "dense", *VIEWS)
    compare(
        lambda m, *each: m.conv2d(*each, groups=groups, layout=layout, **options), *inputs, tolerance=5e-4, view=view
    )


def test_every_operand_may_be_a_view():
    inputs = sample(1, (4, 5, 4), "float32"), sample(2, (8, 2, 2, 4), "float32"), bias_for("float32", 8)
    compare(lambda m, *inputs: m.conv2d(*inputs), *inputs, tolerance=1e-5, view="every other")
