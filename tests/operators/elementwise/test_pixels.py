import math

import numpy as np
import pytest

import acl
from support import (
    CODES,
    FLOATS,
    INTEGERS,
    assert_same,
    check_call,
    check_function,
    check_refused,
    random_array,
    real,
)
from support.arithmetic import assert_near, exactly, fitted, floats_of_every_size, integers_of_every_size

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("dtype", INTEGERS)
def test_threshold_of_integers(dtype):
    x, highest = integers_of_every_size(0, 99, dtype), np.iinfo(dtype).max
    exact = x.astype(object)
    for level in (1, 1.5, -1, highest - 1, highest, 10**30, -math.inf):
        assert_same(acl.threshold(x, level), fitted(np.where(exact > level, np.array(highest, object), 0), dtype))
    assert_same(acl.threshold(x, 0.5, 3, 9, upper=20), np.where((x >= 1) & (x <= 20), 9, 3).astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_threshold_of_floats(dtype):
    x = floats_of_every_size(0, 99, dtype)
    for level in (0, 1.5, np.inf, -np.inf, np.finfo(dtype).max):
        assert_same(acl.threshold(x, level), (x > level).astype(dtype))
    assert_same(acl.threshold(x, 1, -2, 0.5, upper=2), np.where((x >= 1) & (x <= 2), 0.5, -2).astype(dtype))


@pytest.mark.parametrize("source", CODES)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_table_lookup(source, dtype):
    x, table = random_array(0, (5, 77), source), random_array(1, 256 ** np.dtype(source).itemsize, dtype)
    assert_same(check_call(acl.table_lookup, x, table), table[x.astype(int) - np.iinfo(source).min])


def test_a_table_is_read_on_every_run_and_may_be_the_output():
    x, table, out = random_array(0, 256, "uint8"), np.zeros(256, "uint8"), acl.Tensor()
    function = acl.TableLookup()
    function.configure(x, table, out)
    table[:] = random_array(1, 256, "uint8")
    check_function(function, [x, table], [out])
    assert_same(out, table[x])
    assert_same(acl.table_lookup(x, table, out=table), out)


@pytest.mark.parametrize(("source", "dtype"), [("u1", "u1"), ("u1", "i2"), ("i2", "i4"), ("u1", "u4"), ("u2", "u8")])
def test_integer_accumulators(source, dtype):
    x, total = random_array(0, (3, 99), source), integers_of_every_size(1, 297, dtype).reshape(3, 99)
    assert_same(check_call(acl.accumulate, x, total), fitted(total.astype(object) + x.astype(object), dtype))
    for shift in (0, 5):
        want = total.astype(object) + (x.astype(object) ** 2 >> shift)
        assert_same(acl.accumulate_squared(x, total, shift), fitted(want, dtype))
    np.testing.assert_allclose(acl.accumulate_weighted(x, total, 0.3), 0.7 * real(total) + 0.3 * x, 1e-15, 0.51)


@pytest.mark.parametrize("source", ["uint8", "float32"])
def test_float_accumulators(source):
    x, total = random_array(0, 99, source), random_array(1, 99, "float32")
    assert_same(acl.accumulate(x, total), total + x)
    assert_same(acl.accumulate_squared(x, total, 2), total + np.float32(x) ** 2 / 4)
    assert_near(acl.accumulate_weighted(x, total, 0.25), 0.75 * real(total) + 0.25 * x, 2, 1e-6)


@pytest.mark.parametrize(
    ("function", "call", "options"),
    [
        (acl.Accumulate, acl.accumulate, ()),
        (acl.AccumulateWeighted, acl.accumulate_weighted, (0.1,)),
        (acl.AccumulateSquared, acl.accumulate_squared, (9,)),
    ],
)
def test_the_classes_accumulate_in_place(function, call, options):
    x, total, other = random_array(0, (9, 1001), "uint8"), np.ones((9, 1001), "int16"), np.ones((9, 1001), "int16")
    once, function = call(x, total, *options), function()
    function.configure(x, total, *options)
    function.run()
    function.run()
    function.run(x, other)
    assert_same(other, once)
    assert_same(total, call(x, once, *options))


def nearest_root(x, y):
    return (math.isqrt(4 * (x * x + y * y)) + 1) // 2


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32"])
def test_magnitude_of_integers(dtype):
    x, y = integers_of_every_size(0, 70, dtype)[:, None], integers_of_every_size(1, 70, dtype)
    assert_same(check_call(acl.magnitude, x, y), fitted(exactly(nearest_root, x, y), dtype))
    assert_same(acl.magnitude(x, y, "l1"), fitted(abs(x.astype(object)) + abs(y.astype(object)), dtype))


def test_magnitude_just_beside_a_half():
    y = np.arange(182, dtype="int16")
    for x in (y * y, y * y - 1):
        assert_same(acl.magnitude(x, y), fitted(exactly(nearest_root, x, y), "int16"))


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_error_of_float_magnitude_and_phase(dtype):
    x, y = floats_of_every_size(0, 120, dtype), floats_of_every_size(1, 120, dtype)
    x, y = x[np.isfinite(x)][:, None], y[np.isfinite(y)]
    assert_near(acl.magnitude(x, y), np.hypot(real(x), real(y)), 2)
    angle = np.arctan2(real(y) + 0, real(x) + 0)
    for phase_type, period in [("signed", 2 * np.pi), ("unsigned", np.pi)]:
        got = acl.phase(x, y, phase_type)
        assert 0 <= got.min() <= got.max() <= np.array(period, dtype)
        assert abs((real(got) - angle + 1) % period - 1).max() <= (2e-3 if dtype == "float16" else 1e-6)


def test_phase_of_integers():
    x, y = integers_of_every_size(0, 99, "int16")[:, None], integers_of_every_size(1, 99, "int16")
    turns = np.arctan2(real(y), real(x)) / (2 * np.pi)
    assert abs((check_call(acl.phase, x, y) - 256 * turns + 1) % 256 - 1).max() <= 0.5001
    assert abs(acl.phase(x, y, "unsigned") - 360 * np.where(turns < 0, turns + 0.5, turns)).max() <= 0.5001


@pytest.mark.parametrize(
    ("function", "call", "count", "options"),
    [
        (acl.Threshold, acl.threshold, 1, (9,)),
        (acl.Magnitude, acl.magnitude, 2, ("l1",)),
        (acl.Phase, acl.phase, 2, ()),
    ],
)
def test_the_other_classes(function, call, count, options):
    inputs, out, function = [random_array(i, (20, 701), "int16") for i in range(count)], acl.Tensor(), function()
    function.configure(*inputs, out, *options)
    check_function(function, inputs, [out])
    assert_same(out, call(*inputs, *options))


@pytest.mark.parametrize(
    ("call", "arguments", "options", "match"),
    [
        (acl.threshold, (np.uint8([1]), np.nan), {}, "threshold: threshold must be a number"),
        (acl.threshold, (np.uint8([1]), 5), {"upper": 4}, "upper must be at least"),
        (acl.threshold, (np.uint8([1]), 5, 0.5), {}, "false_value must be a whole number"),
        (acl.table_lookup, (np.uint8([1]), np.zeros(255, "uint8")), {}, r"shape \(256,\)"),
        (acl.table_lookup, (np.uint8([1]), np.zeros(256)), {}, "at most 32 bits"),
        (acl.table_lookup, (np.int32([1]), np.zeros(256, "uint8")), {}, "8-bit or 16-bit"),
        (acl.accumulate, (np.int16([1]), np.uint8([1])), {}, "holds every int16"),
        (acl.accumulate, (np.uint8([1, 2]), np.uint8([1])), {}, "accumulator's shape"),
        (acl.accumulate_weighted, (np.uint8([1]), np.uint8([1]), 1.5), {}, "alpha must be from 0 to 1"),
        (acl.accumulate_squared, (np.uint8([1]), np.uint8([1]), 32), {}, "shift must be"),
        (acl.magnitude, (np.int16([1]), np.float32([1])), {}, "x and y must have one type"),
        (acl.phase, (np.int16([1]), np.int16([1]), "both"), {}, "phase_type must be"),
    ],
)
def test_bad_arguments(call, arguments, options, match):
    check_refused(call, *arguments, match=match, **options)
