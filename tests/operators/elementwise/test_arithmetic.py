import itertools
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
from support.arithmetic import (
    assert_near,
    exactly,
    fitted,
    floats_of_every_size,
    integers_of_every_size,
    special_floats,
)

Q = acl.QuantizationInfo
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def quotient(a, b):
    return b and abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def power(a, b):
    capped = a ** min(abs(b), 66 + b % 2)
    return capped if b >= 0 else quotient(1, capped)


# Each call, on Python integers and on floats.
CALLS = {
    "multiply": (lambda a, b: a * b, np.multiply),
    "divide": (quotient, np.divide),
    "minimum": (min, np.minimum),
    "maximum": (max, np.maximum),
    "absdiff": (lambda a, b: abs(a - b), lambda a, b: abs(a - b)),
    "squared_difference": (lambda a, b: (a - b) ** 2, lambda a, b: np.square(a - b)),
    "power": (power, np.power),
    "prelu": (lambda a, b: a if a > 0 else a * b, lambda a, b: np.where(a > 0, a, a * b)),
}
CLASSES = {
    "multiply": acl.PixelWiseMultiplication,
    "divide": acl.ElementwiseDivision,
    "minimum": acl.ElementwiseMin,
    "maximum": acl.ElementwiseMax,
    "absdiff": acl.AbsoluteDifference,
    "squared_difference": acl.ElementwiseSquaredDiff,
    "power": acl.ElementwisePower,
    "prelu": acl.PReluLayer,
}


@pytest.mark.parametrize("name", CALLS)
def test_integers_saturate(name):
    for dtype in INTEGERS:
        a, b = integers_of_every_size(0, 45, dtype)[:, None], integers_of_every_size(1, 45, dtype)
        assert_same(getattr(acl, name)(a, b), fitted(exactly(CALLS[name][0], a, b), dtype), dtype)


@pytest.mark.parametrize("name", ["multiply", "divide"])
@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_long_integers_on_both_sides_of_what_a_vector_takes(name, dtype):
    call, exact = getattr(acl, name), CALLS[name][0]
    edges = [sign * 2**bits + step for sign in (1, -1) for bits in (0, 31, 32, 50, 51) for step in (-1, 0, 1)]
    edges = [each for each in edges if each >= 0 or dtype == "int64"]
    a, b = (np.array(each, dtype).repeat(80) for each in zip(*itertools.product(edges, edges[::2]), strict=True))
    assert_same(call(a, b), fitted(exactly(exact, a, b), dtype))
    for number in (0, -7, 2**31 - 1, 2**31, -(2**31), 2**50 - 1, 2**50):
        x = np.array(edges, dtype).repeat(80)
        assert_same(call(x, number), fitted(exactly(exact, x, number), dtype), number)
        assert_same(call(number, x), fitted(exactly(exact, number, x), dtype), number)


@pytest.mark.parametrize("name", CALLS)
def test_a_number_counts_with_its_exact_value(name):
    call, exact = getattr(acl, name), CALLS[name][0]
    for dtype in INTEGERS:
        x, beyond = integers_of_every_size(0, 30, dtype), int(np.iinfo(dtype).max) + 1
        for number in (0, 2, -3, beyond, -beyond - 1, 2**24 + 1, 2**62 + 1, -(10**30), 10**400):
            assert_same(call(x, number), fitted(exactly(exact, x, number), dtype), f"{dtype} {number}")
            if name not in ("prelu", "multiply", "minimum", "maximum"):
                assert_same(call(number, x), fitted(exactly(exact, number, x), dtype), f"{number} {dtype}")


@pytest.mark.parametrize("dtype", INTEGERS)
def test_products_wrap(dtype):
    a, b = integers_of_every_size(0, 99, dtype), random_array(1, 99, dtype)
    assert_same(acl.multiply(a, b, policy="wrap"), a * b)
    for number in (3, -3, 10**30 + 1):
        assert_same(acl.multiply(number, b, policy="wrap"), fitted(b.astype(object) * number, dtype, "wrap"))


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("policy", ["saturate", "wrap"])
def test_a_fraction_rounds_ties_to_even(dtype, policy):
    x = integers_of_every_size(0, 150, dtype)
    for number in (0.5, -1.5, 2.25, 2**-7, 2**40 + 0.5, 1e-300):
        want = exactly(lambda each, number=number: round(each * Fraction(number)), x)
        assert_same(acl.multiply(x, number, policy=policy), fitted(want, dtype, policy), str(number))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16"])
@pytest.mark.parametrize("scale", [1 / 255, 1 / 8, 3])
def test_a_scale_rounds_to_nearest(dtype, scale):
    a, b = integers_of_every_size(0, 99, dtype)[:, None], random_array(1, 99, dtype)
    assert_same(acl.multiply(a, b, scale=scale), fitted(np.rint(real(a) * b * scale), dtype))


def test_products_widen():
    a, b = random_array(0, 99, "uint8"), random_array(1, 99, "int16")
    assert_same(acl.multiply(a, a, dtype="uint16"), a.astype("uint16") ** 2)
    assert_same(acl.multiply(a, b), fitted(a.astype(int) * b, "int16"))
    assert_same(acl.multiply(a, 0.5, dtype="float32"), a * np.float32(0.5))
    assert_same(acl.multiply(np.float16([300]), np.float16([300]), scale=1 / 4), np.float16([22500]))


@pytest.mark.parametrize("name", [name for name in CALLS if name != "power"])
def test_floats_equal_numpy(name):
    for dtype in FLOATS:
        a, b = floats_of_every_size(0, 40, dtype)[:, None], floats_of_every_size(1, 40, dtype)
        assert_same(getattr(acl, name)(a, b), CALLS[name][1](a, b))
        assert_same(getattr(acl, name)(b, 0.1), CALLS[name][1](b, b.dtype.type(0.1)))


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_error_of_power(dtype):
    a, b = floats_of_every_size(0, 120, dtype)[:, None], floats_of_every_size(1, 120, dtype)
    ulps = {"float16": 1, "float32": 3, "float64": 2}[dtype]
    assert_near(acl.power(a, b), real(a) ** real(b), ulps)
    near_one = np.linspace(0.99, 1.01, 999).astype(dtype)
    for base, exponent in [(near_one, 5000), *((abs(b), each) for each in (0, 1, -1, 2, 0.5, 3))]:
        assert_near(acl.power(base, exponent), real(base) ** exponent, ulps)


def test_powers_up_to_the_limits_of_float32():
    base = np.geomspace(0.5, 2, 400).astype("float32")[:, None]
    exponent = (np.linspace(-104, 89, 200) / np.log(real(base))).astype("float32")
    got = acl.power(base, exponent)
    assert_near(got, real(base) ** real(exponent), 3)
    exponent[:, ::3] = np.nan  # These take a slower way, which must leave their neighbours as they were.
    assert_same(acl.power(base, exponent)[:, 1::3], got[:, 1::3])


@given(
    st.sampled_from(list(CALLS)),
    st.sampled_from(CODES),
    st.tuples(*[st.floats(-9, 3) | st.floats(-120, 120)] * 3),
    SEEDS,
)
def test_quantized_at_any_scales(name, dtype, exponents, seed):
    call, exact = getattr(acl, name), CALLS[name][1]
    a, b, result = (
        random_tensor(seed + i, shape, dtype, 2 ** exponents[i]) for i, shape in enumerate([(9, 1), 67, ()])
    )
    for got, want in [
        (call(a, b, quantization=result.quantization), exact(real(a), real(b))),
        (call(b, 1.7, quantization=result.quantization), exact(real(b), 1.7)),
    ]:
        assert abs(got.numpy() - exact_codes(np.where(np.isnan(want), 0, want), got)).max() <= 0.6


@pytest.mark.parametrize(
    ("dtype", "offsets"), [("uint8", (0, 255, 255)), ("int8", (-128, 127, -128)), ("int8", (3, -9, 5))]
)
@pytest.mark.parametrize("multiplier", [0.003, 0.5, 200, 300, 1e6, -1e6])
def test_products_of_all_pairs_of_codes(dtype, offsets, multiplier):
    codes = np.arange(256, dtype="uint8").view(dtype)
    a, b = quantized(codes[:, None], 1.0, offsets[0], dtype), quantized(codes, 1.0, offsets[1], dtype)
    got = acl.multiply(a, b, scale=multiplier, quantization=Q(1.0, offsets[2]))
    assert abs(got.numpy() - exact_codes(real(a) * real(b) * multiplier, got)).max() <= 0.501


def test_a_quantized_multiplier_may_pass_one():
    a, b = quantized([11, 13, 90] * 30, 1.0, 10, "uint8"), quantized([5], 1.0, 0, "uint8")
    assert_same(acl.multiply(a, b, quantization=Q(0.25, 0)), np.uint8([20, 60, 255] * 30))


@pytest.mark.parametrize("name", ["add", "multiply", "maximum", "divide"])
@pytest.mark.parametrize("activation", ["relu6", "logistic"])
def test_any_activation_fuses(name, activation):
    call, a, b = getattr(acl, name), random_array(0, 99, "float32"), random_array(1, 99, "float32")
    assert_same(call(a, b, activation=activation), acl.activation(call(a, b), activation))
    a, b = random_tensor(0, 99, "int8"), quantized(np.arange(1, 100), 0.03, 0, "int8")
    got = call(a, b, activation=activation, quantization=Q(0.01, -100))
    assert abs(got.numpy() - exact_codes(acl.activation(call(real(a), real(b)), activation), got)).max() <= 0.6


@pytest.mark.parametrize("name", CALLS)
def test_views_and_the_class(name):
    a, b = random_tensor(0, (5, 33, 3), "int8"), random_tensor(1, (33, 1), "int8", 0.02)
    want = check_call(getattr(acl, name), a, b)
    function, out = CLASSES[name](), acl.Tensor()
    function.configure(a, b, out)
    check_function(function, [a, b], [out])
    assert_same(out, want)


def test_complex_products():
    a, b = random_array(0, (7, 41, 2), "float32"), random_array(1, (41, 2), "float32")
    (p, q), (r, s) = np.moveaxis(a, -1, 0), b.T
    want = np.stack([p * r - q * s, p * s + q * r], -1)
    assert_same(check_call(acl.complex_pixel_wise_multiplication, a, b), want)
    function, out = acl.ComplexPixelWiseMultiplication(), acl.Tensor()
    function.configure(a, b, out)
    check_function(function, [a, b], [out])
    assert_same(out, want)
    assert_same(acl.complex_pixel_wise_multiplication(np.float32([0, 1]), np.float32([0, 1])), np.float32([-1, 0]))


@pytest.mark.parametrize("dtype", ["float16", "float32", "int16"])
def test_add_mul_add(dtype):
    a, b, multiplier, addend = (random_array(i, shape, dtype) for i, shape in enumerate([(50, 19), (50, 19), 19, 19]))
    want = acl.add(acl.multiply(acl.add(a, b), multiplier), addend, activation="relu")
    assert_same(check_call(acl.add_mul_add, a, b, multiplier, addend, activation="relu"), want)
    function, total, out = acl.AddMulAdd(), acl.Tensor(), acl.Tensor()
    function.configure(a, b, multiplier, addend, total, out, activation="relu")
    check_function(function, [a, b, multiplier, addend], [total, out])
    assert_same(total, acl.add(a, b))
    assert_same(out, want)


def test_quantized_add_mul_add_rounds_once():
    a, b, multiplier = (random_tensor(i, shape, "uint8", 0.02) for i, shape in enumerate([(50, 19), (50, 19), 19]))
    addend, total, out = random_array(3, 19, "float32"), acl.Tensor(None, Q(0.5, 9)), acl.Tensor(None, Q(0.1, 99))
    function = acl.AddMulAdd()
    function.configure(a, b, multiplier, addend, total, out)
    function.run()
    assert abs(total.numpy() - exact_codes(real(a) + real(b), total)).max() <= 0.6
    assert abs(out.numpy() - exact_codes((real(a) + real(b)) * real(multiplier) + addend, out)).max() <= 0.6


def test_nan_wins_either_extreme():
    x = special_floats("float32")
    for call in (acl.minimum, acl.maximum):
        assert np.isnan(call(x, np.nan)).all()
        assert np.isnan(call(np.nan, x)).all()


@pytest.mark.parametrize(
    ("call", "operands", "options", "match"),
    [
        (acl.divide, (np.uint8([1]), 0.5), {}, "divide: b must be a whole number"),
        (acl.multiply, (np.uint8([1]), np.inf), {}, "b must be a finite number"),
        (acl.multiply, (np.int64([1]), 2), {"scale": 0.5}, "scale must be 1"),
        (acl.multiply, (np.uint8([1]), 2), {"scale": "2"}, "scale must be a finite number"),
        (acl.multiply, (quantized([1], 1.0, 0, "uint8"), 2), {"policy": "wrap"}, "saturate"),
        (acl.maximum, (np.uint8([1]), np.int8([1])), {}, "one type"),
        (acl.maximum, (np.uint8([1]), 1), {"activation": "gelu"}, "for gelu, the result must hold floats"),
        (acl.prelu, (1.0, np.float32([1])), {}, "a must be an array"),
        (acl.complex_pixel_wise_multiplication, (np.float32([1, 2, 3]),) * 2, {}, "last axis of 2"),
        (acl.add_mul_add, (np.float32([1]),) * 3 + (np.float16([1]),), {}, "addend must be float32"),
    ],
)
def test_bad_arguments(call, operands, options, match):
    check_refused(call, *operands, match=match, **options)
