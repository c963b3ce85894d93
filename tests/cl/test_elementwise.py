"""Each test fuses many calls, so that they share a program."""

import numpy as np
import pytest

import acl
from acl import cl
from support import CODES, FLOATS, INTEGERS, quantized, random_array, random_tensor
from support.device import RANDOM_CASES, VIEWS, assert_like_cpu, compare, on_device, pick

SIZE = 2048
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, 1.5, -2.5, 127.5, 255.5, 65504, 65520, 2**31, -(2**31), 2**63, 1e-7]
CURVES = [each.name for each in acl.ActivationFunction]


def sample(seed, dtype, shape=SIZE):
    """Of every magnitude. Floats have special values among them."""
    rng, x = np.random.default_rng(seed), random_array(seed, shape, dtype)
    if x.dtype.kind in "iu":
        return x >> (rng.integers(0, 8 * x.itemsize, x.shape) * rng.integers(0, 2, x.shape)).astype(dtype)
    if x.dtype.kind == "b":
        return x
    with np.errstate(over="ignore"):
        spread = x * 4.0 ** rng.integers(-3, 9, x.shape)
        return np.where(rng.random(x.shape) < 0.2, rng.choice(SPECIAL, x.shape), spread).astype(dtype)


def all_pairs(dtype):
    codes = np.arange(256, dtype="uint8").view(dtype)
    return np.repeat(codes, 256), np.tile(codes, 256)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_arithmetic(dtype):
    def function(m, a, b):
        calls = m.add, m.subtract, m.multiply
        policies = ["saturate"] if dtype in FLOATS else ["saturate", "wrap"]
        others = [m.minimum, m.maximum, m.absdiff, m.squared_difference, *[m.divide] * ("int64" not in dtype)]
        return [call(a, b, policy=each) for call in calls for each in policies] + [call(a, b) for call in others]

    compare(function, *(all_pairs(dtype) if dtype.endswith("int8") else (sample(1, dtype), sample(2, dtype))))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "float16"])
def test_numbers(dtype):
    def function(m, x):
        sums = [m.add(x, -10), m.add(x, 10**30), m.subtract(200, x), m.subtract(-70000, x, policy="wrap")]
        return [*sums, m.multiply(x, 0.3), m.multiply(-3, x), m.multiply(x, x, scale=1 / 255), m.divide(1000, x)]

    compare(function, sample(1, dtype))


def test_widening_and_activations():
    def function(m, a, b):
        wider = m.subtract(a, m.add(a, 9), dtype="int16"), m.multiply(a, b, dtype="int32")
        return *wider, m.add(a, b, activation="relu"), m.activation(b, "abs"), m.activation(b, "square")

    compare(function, sample(1, "uint8"), sample(2, "int16"))


@pytest.mark.parametrize("dtype", CODES)
def test_quantized_arithmetic(dtype):
    """The result's scales lead to the fixed-point, float32 and float64 kernels."""

    def function(m, a, b):
        results = [{"quantization": acl.QuantizationInfo(scale, 7)} for scale in (0.11, 0.002, 1e-6)]
        sums = [call(a, b, **each) for call in (m.add, m.subtract) for each in results]
        products = [m.multiply(a, b, quantization=acl.QuantizationInfo(scale, 3)) for scale in (0.37, 50)]
        activated = m.add(a, b, activation="relu6"), m.subtract(a, b, activation="leaky_relu")
        return *sums, *products, *activated, m.add(a, 1.3), m.multiply(-0.7, a), m.maximum(a, b), m.divide(a, b)

    a, b = all_pairs(dtype) if dtype.endswith("int8") else (sample(1, dtype), sample(2, dtype))
    compare(function, quantized(a, 0.05, 100), quantized(b, 0.0731, 3))


@pytest.mark.parametrize("dtype", FLOATS)
def test_activations_of_floats(dtype):
    compare(lambda m, x: [m.activation(x, name) for name in CURVES], sample(1, dtype), tolerance=2e-6)


def test_activations_take_their_parameters():
    compare(lambda m, x: [m.activation(x, name, 0.7, 0.2) for name in CURVES], sample(1, "float32"), tolerance=2e-6)


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
def test_activations_of_codes(dtype):
    names = "relu", "logistic", "tanh", "gelu", "hard_swish"
    compare(lambda m, x: [m.activation(x, name) for name in names], random_tensor(1, SIZE, dtype))


@pytest.mark.parametrize("source", ["bool", *INTEGERS, *FLOATS])
def test_casts(source):
    def function(m, x):
        wrapped = [m.cast(x, target, policy="wrap") for target in ("int8", "uint16", "int32", "uint64")]
        shifted = [m.cast(x, target, shift=3) for target in ("uint8", "int32")] if source in INTEGERS else []
        return [m.cast(x, target) for target in ("bool", *INTEGERS, *FLOATS)] + wrapped + shifted

    compare(function, sample(1, source))


def test_quantizing_and_dequantizing():
    per_channel = acl.QuantizationInfo(np.linspace(0.01, 3, 8), np.arange(8), axis=1)

    def function(m, x):
        codes = [m.quantize(x, acl.QuantizationInfo(0.1, 5), dtype) for dtype in (*CODES, "int32")]
        codes += [m.quantize(x, per_channel, "int8"), m.quantize(codes[0], acl.QuantizationInfo(0.3, -9), "int8")]
        return *codes, *map(m.dequantize, codes), m.dequantize(codes[1], dtype="float16")

    near_ties = (np.arange(-SIZE // 4, SIZE // 4, dtype="float32") + 0.5) * np.float32(0.1)
    compare(function, np.concatenate([sample(1, "float32"), near_ties]).reshape(-1, 8))


@pytest.mark.parametrize(
    ("first", "second"), [((3, 5, 7), (5, 1)), ((2, 1, 32), (4, 32)), ((), (3,)), ((), ()), ((0, 3), (3,))]
)
def test_broadcasting(first, second):
    compare(lambda m, a, b: m.subtract(a, b), random_array(1, first, "int16"), random_array(2, second, "int16"))


@pytest.mark.parametrize("view", VIEWS)
def test_views_are_read_and_written_in_place(view):
    a, b = (random_array(seed, (3, 6, 8), "float32") for seed in (1, 2))
    out = on_device(np.zeros_like(a), view)
    assert cl.subtract(on_device(a, view), on_device(b[0]), out=out) is out
    assert_like_cpu(out, a - b[0])


@pytest.mark.parametrize("seed", RANDOM_CASES)
def test_random_operands(seed):
    rng = np.random.default_rng(seed)
    shape, dtype = [pick(rng, 1, 2, 3, 16, 17) for _ in range(rng.integers(1, 5))], pick(rng, *CODES, *FLOATS)
    a, b = (sample(n, dtype, [pick(rng, extent, extent, 1) for extent in shape]) for n in (seed, seed + 1))
    if dtype in CODES and pick(rng, True, False):
        a, b = (quantized(each, 10 ** rng.uniform(-3, 0), rng.integers(100)) for each in (a, b))
    compare(lambda m, a, b: (m.add(a, b), m.subtract(b, a), m.multiply(a, b)), a, b, view=pick(rng, *VIEWS))


def test_what_has_no_kernel_is_refused():
    x = np.zeros(4, "int64")
    for call, other in (cl.divide, x), (cl.multiply, 0.3):
        with pytest.raises(acl.Error, match=rf"{call.__name__}: .*use the CPU"):
            call(x, other)
