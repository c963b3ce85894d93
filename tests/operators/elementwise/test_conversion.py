import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from support import (
    CODES,
    FLOATS,
    INTEGERS,
    SEEDS,
    assert_same,
    check_call,
    check_function,
    check_refused,
    exact_codes,
    quantized,
    random_array,
    random_tensor,
    real,
)
from support.arithmetic import exactly, fitted, floats_of_every_size, integers_of_every_size

Q = acl.QuantizationInfo
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def nearest_integer(x):
    return 0 if math.isnan(x) else round(max(min(x, 1e30), -1e30))


def reference_codes(x, scale, offset, dtype):
    steps = np.nan_to_num(np.rint(np.float32(x) / np.float32(scale)), nan=0).astype("float64")
    return np.clip(steps + offset, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


@pytest.mark.parametrize("source", INTEGERS)
def test_from_integers(source):
    x = integers_of_every_size(0, 300, source)
    for dtype in INTEGERS:
        assert_same(acl.cast(x, dtype), fitted(x.astype(object), dtype), dtype)
        assert_same(acl.cast(x, dtype, policy="wrap"), x.astype(dtype), dtype)
    for dtype in ("float16", "float64", "bool"):
        assert_same(acl.cast(x, dtype), x.astype(dtype), dtype)
    x = np.concatenate([x, fitted([2**60 + 2**36 + 1, -(2**60) - 2**36 - 1, 2**60 + 3 * 2**36 - 1], source)])
    got = acl.cast(x, "float32")
    for direction in (-np.inf, np.inf):
        errors = (
            abs(exactly(Fraction, each) - x.astype(object)) for each in (got, np.nextafter(got, np.float32(direction)))
        )
        assert np.less_equal(*errors).all()


@pytest.mark.parametrize("source", FLOATS)
def test_from_floats(source):
    edges = [
        sign * (2.0**bits + step)
        for bits in (7, 8, 15, 16, 31, 32, 63, 64)
        for step in (-1024, -128, -1, -0.5, 0)
        for sign in (1, -1)
    ]
    x = np.concatenate([floats_of_every_size(0, 200, source), np.array([*edges, *np.arange(-9, 9) / 2], source)])
    x = np.concatenate([x, integers_of_every_size(0, 99, "int64").astype(source)])
    for dtype in INTEGERS:
        assert_same(acl.cast(x, dtype), fitted(exactly(nearest_integer, x), dtype), dtype)
    for dtype in [*FLOATS, "bool"]:
        assert_same(acl.cast(x, dtype), x.astype(dtype), dtype)


def test_float64_rounds_once_to_float16():
    assert_same(
        acl.cast(np.array([1 + 2**-11 + 2**-40, 1 + 3 * 2**-11 - 2**-40]), "float16"), np.float16([1 + 2**-10] * 2)
    )


def test_any_byte_but_zero_is_true():
    mask = np.uint8([0, 1, 2, 255] * 20).view(bool)
    for dtype in ("uint8", "int8", "int64", "float16"):
        assert_same(acl.cast(mask, dtype), np.array([0, 1, 1, 1] * 20, dtype))


@pytest.mark.parametrize(("source", "dtype"), [("u1", "f4"), ("f4", "i1"), ("i8", "u2"), ("f2", "f2"), ("i2", "f8")])
def test_casts_of_views(source, dtype):
    x = random_array(0, (3, 700, 3), source)
    want = check_call(acl.cast, x, dtype=dtype)
    function, out = acl.Cast(), np.empty(x.shape, dtype)
    function.configure(x, out)
    check_function(function, [x], [out])
    assert_same(out, want)


def test_depth_conversion_shifts():
    x, wide, function = random_array(0, 99, "uint8"), np.empty(99, "int16"), acl.DepthConvertLayer()
    function.configure(x, wide, "saturate", 8)
    function.run()
    assert_same(wide, fitted(x.astype(int) << 8, "int16"))
    x = random_array(1, 99, "int16")
    assert_same(acl.cast(x, "uint8", shift=4), fitted(x >> 4, "uint8"))
    assert_same(acl.cast(x, "uint8", shift=4, policy="wrap"), (x >> 4).astype("uint8"))


@given(st.sampled_from([*CODES, "int32"]), st.floats(-12, 4) | st.floats(-148, 127), SEEDS)
def test_quantize_divides_exactly_around_every_tie(dtype, exponent, seed):
    quantization = random_tensor(seed, (), dtype, 2**exponent).quantization
    steps = np.concatenate([np.arange(-260, 260), np.random.default_rng(seed).integers(-66000, 66000, 500)])
    ties = ((steps + 0.5) * quantization.scale).astype("float32")
    x = np.concatenate(
        [
            *((ties.view("int32") + step).view("float32") for step in range(-2, 3)),
            floats_of_every_size(seed, 99, "float32"),
        ]
    )
    got = acl.quantize(x, quantization, dtype)
    assert got.quantization == quantization
    assert_same(got, reference_codes(x, quantization.scale, quantization.offset, dtype))


@given(st.sampled_from(["uint8", "int8"]), st.floats(-12, 4), SEEDS)
def test_quantize_just_far_enough_from_a_tie_to_estimate(dtype, exponent, seed):
    quantization = random_tensor(seed, (), dtype, 2**exponent).quantization
    steps = np.arange(-256, 256) + 0.5 + np.arange(-12, 13)[:, None] / 65536
    x = (steps * quantization.scale).astype("float32").repeat(64)  # Each fills whole vectors.
    assert_same(
        acl.quantize(x, quantization, dtype), reference_codes(x, quantization.scale, quantization.offset, dtype)
    )


@pytest.mark.parametrize("offset", [-128, -61, -60, 0, 60, 61, 127])
def test_quantize_estimates_at_their_least_accurate(offset):
    """Quotients are largest at the ends of the codes' range, and a reciprocal is worst just above a power of two."""
    steps = np.concatenate([np.arange(-128, -120), np.arange(120, 127)]) - offset + 0.5
    for scale in np.float32(1 - np.random.default_rng(0).random(60) / 20):
        ties = (steps * scale).astype("float32")
        x = (ties.view("int32") + np.arange(-8, 9, dtype="int32")[:, None]).view("float32").repeat(128)
        assert_same(acl.quantize(x, Q(scale, offset), "int8"), reference_codes(x, scale, offset, "int8"))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38, 32768.2, -32768.7, 32767.2, 65536.2])
def test_quantize_one_wild_value_among_tame_ones(value):
    x = np.where(np.eye(64, dtype=bool), np.float32(value), np.float32(1.25))
    assert_same(acl.quantize(x, Q(1.0, -5), "int8"), reference_codes(x, 1.0, -5, "int8"))


def test_known_faults_of_other_libraries():
    x = np.float32([3e9, np.inf, -3e9, -np.inf, np.nan] * 30)
    assert_same(acl.quantize(x, Q(1.0, 7), "uint8"), np.uint8([255, 255, 0, 0, 7] * 30))
    assert_same(acl.quantize(np.float32([1, 3, 5, -1, -5] * 13), Q(2.0, 1), "int8"), np.int8([1, 3, 3, 1, -1] * 13))


@pytest.mark.parametrize("source", ["float16", "float32", "float64", "uint8"])
def test_quantize_any_type_and_view(source):
    x = random_array(0, (9, 31, 3), source)
    got = check_call(acl.quantize, x, quantization=Q(0.7, -3), dtype="int8")
    assert_same(got, reference_codes(x, 0.7, -3, "int8"))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32"])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_per_channel(dtype, axis):
    x = random_array(0, (5, 70, 3), "float32")
    x[0, 0] = np.nan, np.inf, -np.inf
    count, shape = x.shape[axis], [-1 if each == axis % 3 else 1 for each in range(3)]
    scales, offsets = np.linspace(0.01, 0.05, count), np.arange(count)
    got = check_call(acl.quantize, x, quantization=Q(scales, offsets, axis), dtype=dtype)
    assert_same(got, reference_codes(x, scales.reshape(shape), offsets.reshape(shape), dtype))
    centred = (got.numpy().astype("int64") - offsets.reshape(shape)).astype("float32")
    assert_same(check_call(acl.dequantize, got), centred * np.float32(scales).reshape(shape))
    uniform = acl.quantize(got, Q(0.02, 4), "int8")
    assert abs(uniform.numpy() - exact_codes(real(got), uniform)).max() <= 0.5


@pytest.mark.parametrize("dtype", CODES)
def test_dequantize(dtype):
    x = random_tensor(0, (4, 77), dtype, 0.037)
    assert type(x.dequantize()) is np.ndarray
    assert_same(check_call(acl.dequantize, x), real(x).astype("float32"))
    assert_same(acl.dequantize(x, dtype="float64"), real(x))
    assert_same(acl.dequantize(x, dtype="float16"), real(x).astype("float32").astype("float16"))


@given(st.sampled_from(CODES), st.sampled_from(CODES), st.floats(-20, 20), SEEDS)
def test_codes_change_their_quantization(source, dtype, exponent, seed):
    x = random_tensor(seed, 300, source, 2**exponent)
    got = acl.quantize(x, random_tensor(seed + 1, (), dtype, 0.9).quantization, dtype)
    assert abs(got.numpy() - exact_codes(real(x), got)).max() <= 0.5 + 1e-9


def test_the_classes():
    x, codes, back = (
        random_array(0, (40, 501), "float32"),
        acl.Tensor(np.empty((40, 501), "uint8"), Q(0.03, 99)),
        acl.Tensor(),
    )
    for function, source, target in [(acl.QuantizationLayer(), x, codes), (acl.DequantizationLayer(), codes, back)]:
        function.configure(source, target)
        check_function(function, [source], [target])
    assert_same(codes, reference_codes(x, 0.03, 99, "uint8"))
    assert_same(back, real(codes).astype("float32"))
    assert "must be given" in acl.Cast.validate(codes.info, acl.Tensor()).error_description


@pytest.mark.parametrize(
    ("call", "arguments", "options", "match"),
    [
        (acl.cast, (np.uint8([1]), "complex64"), {}, "cast: dtype must be"),
        (acl.cast, (np.uint8([1]), "int8"), {"policy": "clip"}, "policy must be"),
        (acl.cast, (np.uint8([1]), "float32"), {"shift": 1}, "shift must be 0"),
        (acl.cast, (np.uint8([1]), "int16"), {"shift": 15}, "shift must be an integer from 0 to 14"),
        (acl.quantize, (np.float32([1]), 0.5, "int8"), {}, "quantization must be a QuantizationInfo"),
        (acl.quantize, (np.float32([1]), Q(1.0, 200), "int8"), {}, "offset"),
        (acl.quantize, (np.float32([1]), Q(1.0), "float32"), {}, "codes must be"),
        (acl.quantize, (np.float32([1]), Q([1.0, 2.0]), "int8"), {}, "2 scales"),
        (acl.dequantize, (np.uint8([1]),), {}, "x must be a Tensor with a quantization"),
        (acl.dequantize, (quantized([1], 1.0, 0, "int8"),), {"dtype": "int8"}, "float type"),
    ],
)
def test_bad_arguments(call, arguments, options, match):
    check_refused(call, *arguments, match=match, **options)
