import operator

import numpy as np
import pytest

import acl
from support import (
    FLOATS,
    INTEGERS,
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
from support.arithmetic import exactly, floats_of_every_size, integers_of_every_size

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
RELATIONS = {
    "equal": (operator.eq, acl.Equal),
    "not_equal": (operator.ne, acl.NotEqual),
    "greater": (operator.gt, acl.Greater),
    "greater_equal": (operator.ge, acl.GreaterEqual),
    "less": (operator.lt, acl.Less),
    "less_equal": (operator.le, acl.LessEqual),
}


def samples(dtype):
    if dtype == "bool":
        return random_array(0, 70, dtype)
    return (floats_of_every_size if dtype in FLOATS else integers_of_every_size)(0, 70, dtype)


def assert_same_truths(got, want):
    assert got.dtype == bool
    assert_same(np.asarray(got).view("uint8"), np.asarray(want).astype("uint8"))


def run(function, *inputs, **options):
    out = acl.Tensor()
    function.configure(*inputs, out, **options)
    check_function(function, inputs, [out])
    return out


@pytest.mark.parametrize("name", RELATIONS)
def test_comparisons(name):
    call, (relation, function) = getattr(acl, name), RELATIONS[name]
    for dtype in [*INTEGERS, *FLOATS, "bool"]:
        x = samples(dtype)
        assert_same_truths(call(x[:, None], x), relation(x[:, None], x))
        for number in (1, -1, 256, 2**63, -(10**30)) if dtype not in FLOATS else (1, -1.5):
            assert_same_truths(call(x, number), exactly(relation, x, number))
            assert_same_truths(call(number, x), exactly(relation, number, x))
    a, b = random_array(0, (9, 77), "uint8"), random_array(1, 77, "int16") >> 7
    assert_same_truths(check_call(call, a, b), relation(a, b))
    assert_same_truths(run(function(), a, b), relation(a, b))
    assert_same_truths(run(acl.ElementwiseComparison(), a, b, operation=name), relation(a, b))


@pytest.mark.parametrize("name", RELATIONS)
@pytest.mark.parametrize("dtype", ["uint8", "int16"])
def test_codes_compare_by_real_value(name, dtype):
    call, relation, codes = getattr(acl, name), RELATIONS[name][0], np.arange(99, dtype=dtype)
    a = quantized(codes[:, None], 0.5, 10)
    for b in (quantized(codes, 0.5, 10), quantized(codes, 0.25, 3)):
        assert_same_truths(call(a, b), relation(real(a), real(b)))
    for number in (2.5, 2.6, -np.inf):
        assert_same_truths(call(a, number), relation(real(a), number))


@pytest.mark.parametrize("name", ["and", "or", "xor"])
def test_logic(name):
    call, exact = getattr(acl, f"logical_{name}"), getattr(np, f"logical_{name}")
    for first, second in [("bool", "bool"), ("uint8", "int8"), ("float32", "int64")]:
        a, b = samples(first)[:, None], samples(second)
        assert_same_truths(call(a, b), exact(a, b))
        assert_same_truths(call(b, 0.5), exact(b, 0.5))
        assert_same_truths(acl.logical_not(a), np.logical_not(a))
    assert_same_truths(run(getattr(acl, f"Logical{name.title()}")(), a, b), exact(a, b))
    assert_same_truths(run(acl.LogicalNot(), b), b == 0)


@pytest.mark.parametrize("name", ["and", "or", "xor"])
def test_bits(name):
    call, exact = getattr(acl, f"bitwise_{name}"), getattr(np, f"bitwise_{name}")
    for dtype in ["bool", *INTEGERS]:
        x = samples(dtype)
        assert_same(call(x[:, None], x), exact(x[:, None], x))
        assert_same(acl.bitwise_not(x), ~x)
        assert_same(call(-1, x), exact(~np.zeros_like(x), x))
    assert_same(check_call(call, x, 6), exact(x, 6))
    assert_same(run(getattr(acl, f"Bitwise{name.title()}")(), x, x[::-1]), exact(x, x[::-1]))
    assert_same(run(acl.BitwiseNot(), x), ~x)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int32", "float64"])
def test_where(dtype):
    condition, a, b = random_array(0, (9, 77), "bool"), random_array(1, (9, 1), dtype), random_array(2, 77, dtype)
    want = np.where(condition, a, b)
    assert_same(check_call(acl.where, condition, a, b), want)
    assert_same(acl.where(condition * np.uint8(128), a, b), want)
    assert_same(acl.where(condition * 0.5, a, 1), np.where(condition, a, a.dtype.type(1)))
    assert_same(run(acl.Select(), condition, a, b), want)


def test_where_of_two_numbers():
    condition = random_array(0, 99, "bool")
    assert_same(acl.where(condition, 1, 0.5), np.where(condition, 1, 0.5))
    assert_same(acl.where(condition, 300, -1, dtype="uint8"), condition * np.uint8(255))


@pytest.mark.parametrize("dtype", ["int8", "uint16"])
def test_where_requantizes(dtype):
    condition, a, b = random_array(0, 99, "bool"), random_tensor(1, 99, dtype), random_tensor(2, 99, dtype, 0.02)
    for got, other in [(acl.where(condition, a, b), real(b)), (acl.where(condition, a, 0.33), 0.33)]:
        assert got.quantization == a.quantization
        assert abs(got.numpy() - exact_codes(np.where(condition, real(a), other), got)).max() <= 0.6


@pytest.mark.parametrize(
    ("call", "operands", "match"),
    [
        (acl.less, (np.uint8([1]), np.int8([1])), "less: a and b must have one type"),
        (acl.less, (np.uint8([1]), 0.5), "whole number"),
        (acl.equal, (np.uint8([1]), np.array([True])), "one type"),
        (acl.bitwise_and, (np.float32([1]), 1), "a must hold integers"),
        (acl.bitwise_or, (np.uint8([1]), 256), "a mask of 8 bits"),
        (acl.bitwise_not, (quantized([1], 1.0, 0, "int8"),), "must not be quantized"),
        (acl.logical_or, (1, 0), "a or b must be an array"),
        (acl.where, (True, np.uint8([1]), 0), "condition must be an array"),
        (acl.where, (np.array([True] * 2), np.uint8([1] * 3), 0), "don't broadcast"),
        (acl.where, (np.array([True]), np.complex64(1), 0), "must be"),
    ],
)
def test_bad_arguments(call, operands, match):
    check_refused(call, *operands, match=match)
