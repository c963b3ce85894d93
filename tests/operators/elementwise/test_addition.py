import operator
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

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
    guarded,
    quantized,
    random_array,
    random_tensor,
    real,
)
from support.arithmetic import fitted

Q = acl.QuantizationInfo
CALLS = st.sampled_from([(acl.add, operator.add), (acl.subtract, operator.sub)])
POLICIES = st.sampled_from(["saturate", "wrap"])


def u8(values):
    return np.array(values, "uint8")


def expected(operation, a, b, policy="saturate"):
    dtype = np.result_type(a, b)
    return (
        operation(a, b) if dtype.kind == "f" else fitted(operation(a.astype(object), b.astype(object)), dtype, policy)
    )


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
@pytest.mark.parametrize("policy", ["saturate", "wrap"])
def test_every_type(dtype, policy):
    a, b = random_array(1, 331, dtype), random_array(2, 331, dtype)
    assert_same(acl.add(a, b, policy=policy), expected(operator.add, a, b, policy))
    assert_same(acl.subtract(a, b, policy=policy), expected(operator.sub, a, b, policy))


@given(
    CALLS,
    mutually_broadcastable_shapes(num_shapes=2, max_dims=5, max_side=6),
    st.sampled_from(INTEGERS + FLOATS),
    POLICIES,
    SEEDS,
)
def test_broadcasting(calls, shapes, dtype, policy, seed):
    a, b = (random_array(seed + index, shape, dtype) for index, shape in enumerate(shapes.input_shapes))
    assert_same(check_call(calls[0], a, b, policy=policy), expected(calls[1], a, b, policy))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64"])
@pytest.mark.parametrize("shape", [(2, 700, 1), (2, 700, 3), (2, 150, 7), (3, 40, 57), (2, 9, 300), (2, 2, 4500)])
def test_broadcasting_over_many_tiles(dtype, shape):
    a = random_array(0, shape, dtype)
    for other in [shape, shape[-1:], (*shape[:2], 1), (shape[0], 1, shape[2]), (shape[0], 1, 1)]:
        b = random_array(1, other, dtype)
        assert_same(check_call(acl.subtract, b, a, policy="wrap"), b - a)


@pytest.mark.parametrize(("first", "second"), [("uint8", "int16"), ("int16", "uint8")])
@pytest.mark.parametrize("policy", ["saturate", "wrap"])
def test_uint8_with_int16(first, second, policy):
    a, b = random_array(0, (5, 77), first), random_array(1, (5, 1), second)
    assert_same(check_call(acl.subtract, a, b, policy=policy), expected(operator.sub, a, b, policy))


@pytest.mark.parametrize(
    ("dtype", "wider"),
    [("u1", "i2"), ("u1", "u2"), ("i1", "i8"), ("u4", "i8"), ("f2", "f4"), ("f2", "f8"), ("u1", "f4"), ("i4", "f8")],
)
def test_dtype_widens(dtype, wider):
    a, b = random_array(0, 100, dtype), random_array(1, 100, dtype)
    assert_same(acl.subtract(a, b, dtype=wider), expected(operator.sub, a.astype(wider), b.astype(wider)))


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("policy", ["saturate", "wrap"])
def test_a_number_counts_with_its_exact_value(dtype, policy):
    a, limits = random_array(0, 70, dtype), np.iinfo(dtype)
    exact, span = a.astype(object), limits.max - limits.min
    for size in (0, 10, limits.max, limits.max + 2, span - 1, span, span + 1, 2 * span, 10**30):
        for number in (size, -size):
            assert_same(acl.add(number, a, policy=policy), fitted(exact + number, dtype, policy))
            assert_same(acl.subtract(a, number, policy=policy), fitted(exact - number, dtype, policy))
            assert_same(acl.subtract(number, a, policy=policy), fitted(number - exact, dtype, policy))


def test_kinds_of_number():
    for number in (9, 9.0, np.int64(9), np.float32(9), np.uint8(9)):
        assert_same(acl.add(u8([[[10, 20, 250]]]), number), u8([[[19, 29, 255]]]))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_number_is_rounded_to_the_float_type_first(dtype):
    a = random_array(0, 9000, dtype)
    assert_same(acl.subtract(0.1, a), np.dtype(dtype).type(0.1) - a)
    assert_same(acl.add(a, 10**400), np.full_like(a, np.inf))


def test_every_float16_keeps_numpys_bits():
    a = np.arange(65536, dtype="uint16").view("float16")
    with np.errstate(all="ignore"):
        for b in (a[::-1].copy(), np.roll(a, 1), np.roll(a, 1025), np.zeros_like(a)):
            got, want = acl.subtract(a, b), a - b
            assert_same(got, want)
            assert_same(np.signbit(got) & ~np.isnan(want), np.signbit(want) & ~np.isnan(want))


def test_subnormals_survive():
    tiny = np.float32([1e-39] * 40)
    assert_same(acl.add(tiny, tiny), np.float32([2e-39] * 40))
    assert (tiny * 2 > 0).all()


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize(
    ("scales", "kernel"),
    [
        ((0.031, 0.047, 0.066), "sub_fixedpoint"),
        ((1.0, 1.0, 2.0), "sub_fixedpoint"),
        ((0.39, 0.40, 0.1), "sub_fixedpoint"),
        ((2**-20, 1.0, 1.0), "sub_fixedpoint"),
        ((0.5, 0.47, 0.01), "8_sub"),
        ((1.0, 1.0001, 1e-5), "sub_wide"),
        ((3e38, 3e38, 1e-44), "sub_wide"),
    ],
)
def test_all_pairs_of_codes(dtype, scales, kernel):
    codes = np.arange(256, dtype="uint8").view(dtype)
    middle = 128 if dtype == "uint8" else 0
    a, b = quantized(codes[:, None], scales[0], middle + 3), quantized(codes, scales[1], middle - 11)
    out, function = acl.Tensor(None, Q(scales[2], middle + 5)), acl.ArithmeticSubtraction()
    function.configure(a, b, out)
    function.run()
    assert function.kernel_name.endswith(kernel)
    assert abs(out.numpy() - exact_codes(real(a) - real(b), out)).max() <= 0.6


@given(CALLS, st.sampled_from(CODES), st.lists(st.floats(-12, 12), min_size=2, max_size=2), SEEDS)
def test_quantized_at_any_scales(calls, dtype, exponents, seed):
    a = random_tensor(seed, (3, 67), dtype, 2 ** exponents[0])
    b = random_tensor(seed + 1, (67,), dtype, 2 ** exponents[1])
    got = check_call(calls[0], a, b, quantization=random_tensor(seed + 2, (), dtype, 1.0).quantization)
    assert abs(got.numpy() - exact_codes(calls[1](real(a), real(b)), got)).max() <= 0.6


@given(CALLS, st.sampled_from(CODES), st.floats(-100, 100) | st.floats(allow_nan=False), SEEDS)
def test_a_number_beside_codes_is_a_real_value(calls, dtype, number, seed):
    a = random_tensor(seed, 70, dtype)
    with np.errstate(over="ignore"):
        for got, want in [
            (calls[0](a, number), calls[1](real(a), number)),
            (calls[0](number, a), calls[1](number, real(a))),
        ]:
            assert got.quantization == a.quantization
            assert abs(got.numpy() - exact_codes(want, got)).max() <= 0.6


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint64", "float16", "float32"])
def test_relu_fuses(dtype):
    a, b = random_array(0, 99, dtype), random_array(1, 99, dtype)
    plain = acl.subtract(a, b)
    assert_same(acl.subtract(a, b, activation="relu"), plain.clip(0, None))
    assert_same(acl.subtract(a, b, activation=acl.ActivationLayerInfo("LU_Bounded_ReLU", 2, 1)), plain.clip(1, 2))


def test_relu_keeps_nan_and_quantizes_its_bounds():
    assert_same(acl.add(np.float32([np.nan, -1] * 20), 0, activation="relu6"), np.float32([np.nan, 0] * 20))
    codes = quantized([0, 100, 105, 255], 0.5, 100, "uint8")
    assert_same(acl.add(codes, codes, activation="relu6"), u8([100, 100, 110, 112]))


def test_known_faults_of_other_libraries():
    assert_same(acl.subtract(u8([7, 0]), u8([9, 255]), policy="wrap"), u8([254, 1]))
    a, b = quantized([30], 0.5, 10, "uint8"), quantized([4, 24, 84] * 23, 0.25, 4, "uint8")
    assert_same(acl.subtract(a, b, quantization=Q(0.5, 100)), u8([120, 110, 80] * 23))
    a, b = quantized([127, -128] * 35, 2**-20, 0, "int8"), quantized([3, -3] * 35, 1.0, 0, "int8")
    assert_same(acl.add(a, b, quantization=Q(1.0, 0)), np.int8([3, -3] * 35))
    assert_same(acl.add(np.frombuffer(b"\x01\xfe", "uint8"), 3), u8([4, 255]))


def test_the_tail_stops_at_the_arrays_end():
    for length in range(1, 131):
        x = guarded(np.full(length, 3, "int8"))
        assert_same(acl.add(x, x), np.full(length, 6, "int8"))
        assert_same(acl.add(x, x, out=x), np.full(length, 6, "int8"))


@pytest.mark.parametrize("length", [4, 100, 9001])
def test_out_may_overlap_an_input(length):
    for _ in range(2):
        x = random_array(0, length, "int16")
        want = x[:-1] + x[1:]
        assert_same(acl.add(x[:-1], x[1:], policy="wrap", out=x[1:]), want)
        want = x - x[:1]
        assert_same(acl.subtract(x, x[:1], policy="wrap", out=x), want)
        want = x + x[::-1]
        assert_same(acl.add(x, x[::-1], policy="wrap", out=x), want)


def test_empty_arrays():
    assert_same(acl.add(np.empty((0, 3), "int8"), np.ones(3, "int8")), np.empty((0, 3), "int8"))


@pytest.mark.parametrize("other", [(90, 701, 3), (3,), (90, 701, 1), (90, 1, 1)])
def test_the_class_agrees_with_the_call(other):
    a, b = random_tensor(0, (90, 701, 3), "int8"), random_tensor(1, other, "int8")
    out, function = acl.Tensor(), acl.ArithmeticSubtraction()
    function.configure(a, b, out, acl.ConvertPolicy.SATURATE)
    check_function(function, [a, b], [out])
    assert_same(out, acl.subtract(a, b))
    assert function.border_mode is (acl.BorderMode.REPLICATE if other[-1] == 1 else acl.BorderMode.UNDEFINED)


@pytest.mark.parametrize(
    ("a", "b", "options", "match"),
    [
        (u8([1, 2]), u8([1, 2, 3]), {}, r"add: a of shape \(2,\) and b of shape \(3,\) don't broadcast"),
        (u8([1, 2]), np.int8([1, 2]), {}, "one type"),
        (u8([1, 2]), quantized([1, 2], 1.0, 0, "uint8"), {}, "one type"),
        (u8([1, 2]), 0.5, {}, "b must be a whole number"),
        (u8([1, 2]), float("nan"), {}, "b must be a whole number"),
        (u8([1, 2]), None, {}, "b must be an array"),
        (u8([1, 2]), "3", {}, "b must be an array"),
        (u8([1, 2]), 1j, {}, "b must be an array"),
        (u8([1, 2]), Fraction(1, 2), {}, "b must be an array"),
        (1, 2, {}, "a or b must be an array"),
        (np.array([True, False]), 1, {}, "cast it"),
        (u8([1, 2]), 1, {"policy": "clamp"}, "policy must be one of 'wrap', 'saturate', got 'clamp'"),
        (u8([1, 2]), 1, {"dtype": "int8"}, "dtype must be uint8 or a wider type"),
        (u8([1, 2]), 1, {"dtype": "int16"}, r"out must be int16 \(2,\), got uint8 \(2,\)"),
        (u8([1, 2]), 1, {"activation": "nope"}, "activation must be"),
        (u8([1, 2]), 1, {"quantization": Q(1.0)}, "can't have a quantization"),
        (quantized([1, 2], 1.0, 0, "uint8"), 1, {"policy": "wrap"}, "saturate"),
        (quantized([1, 2], 1.0, 0, "uint8"), 1, {"quantization": Q(1.0, -1)}, "offset"),
        (quantized([1, 2], [1.0, 2.0], 0, "uint8"), 1, {}, "one scale"),
    ],
)
def test_bad_arguments(a, b, options, match):
    check_refused(acl.add, a, b, out=u8([7, 7]), match=match, **options)
