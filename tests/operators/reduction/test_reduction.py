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
    check_binds_late,
    check_call,
    check_function,
    check_refused,
    exact_codes,
    guarded,
    quantized,
    random_array,
    random_tensor,
    real,
    using_threads,
)

OPS = ["sum", "mean", "prod", "sum_square", "min", "max", "argmin", "argmax"]

# Every route, with tails, several blocks and several passes.
LAYOUTS = [
    ((3, 77), 1),
    ((70, 5), 1),
    ((2200, 3), 1),
    ((70, 2), 1),
    ((70, 4), 1),
    ((37, 7, 3), 1),
    ((2, 301, 3), 1),
    ((9, 83), 0),
    ((530, 19), 0),
    ((3, 1100), 0),
    ((2, 5, 128), 1),
    ((4, 5, 6, 7), (0, 2)),
    ((4, 5, 6, 7), (1, 3)),
    ((40000,), None),
    ((9001, 2), 0),
    ((5, 1), 1),
    ((), None),
]


def lines(x, axis):
    """The reduced axes, flattened and last."""
    axes = list(range(x.ndim)) if axis is None else sorted(np.atleast_1d(axis) % x.ndim)
    kept = [each for each in range(x.ndim) if each not in axes]
    return x.transpose(kept + axes).reshape([x.shape[each] for each in kept] + [-1])


def rounded_mean(x):
    count, totals = x.shape[-1], np.asarray(x.astype(object).sum(-1), object)
    means = [
        (1 if total > 0 else -1) * math.floor(Fraction(abs(total), count) + Fraction(1, 2)) for total in totals.flat
    ]
    return np.array(means, x.dtype).reshape(totals.shape)


def check_values(got, x, op, axis):
    x = lines(x, axis)
    if op in OPS[4:]:
        return assert_same(got, getattr(x, op)(-1))
    if op == "mean" and x.dtype.kind != "f":
        return assert_same(got, rounded_mean(x))
    wide = x.astype("float64" if x.dtype.kind == "f" else got.dtype)
    terms = wide * wide if op == "sum_square" else wide
    method = op.removesuffix("_square")
    if x.dtype.kind != "f":
        return assert_same(got, getattr(terms, method)(-1))
    assert (got.dtype, got.shape) == (x.dtype, x.shape[:-1])
    epsilon = np.finfo(x.dtype).eps * (x.shape[-1] if op == "prod" else 8)
    assert np.all(abs(got - getattr(terms, method)(-1)) <= epsilon * getattr(abs(terms), method)(-1) + 1e-7)


def sample(seed, shape, dtype, op):
    x = random_array(seed, shape, dtype)
    if op == "prod":
        return np.asarray(1 + x / 256 if x.dtype.kind == "f" else x | x.dtype.type(1), dtype)
    return x


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_every_type_and_route(op, dtype):
    for shape, axis in LAYOUTS:
        x = guarded(sample(0, shape, dtype, op))
        check_values(acl.reduce(x, op, axis), x, op, axis)


@given(st.data(), SEEDS, st.sampled_from(OPS), st.sampled_from(INTEGERS + FLOATS))
def test_any_axes_of_any_view(data, seed, op, dtype):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 3, 5, 18, 41]), min_size=1, max_size=3))
    axis = tuple(data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1)))
    x = sample(seed, shape, dtype, op)
    got = check_call(acl.reduce, x, op=op, axis=axis, keepdims=True)
    check_values(got.squeeze(axis), x, op, axis)


@pytest.mark.parametrize("op", [op for op in OPS if op != "mean"])
def test_booleans(op):
    for shape, axis in LAYOUTS:
        truths = random_array(1, shape, bool)
        x = np.asarray(truths * (random_array(2, shape, "uint8") | 2), "uint8").view(bool)  # Any byte but 0 is true.
        check_values(acl.reduce(x, op, axis), truths, op, axis)
    x = x.reshape(1).repeat(9000).reshape(90, 100)[:, :70]
    check_values(acl.reduce(x, op, 1), x.view("uint8") > 0, op, 1)


def test_integer_results_have_a_type_that_holds_them():
    assert_same(acl.reduce(np.uint64([2**63, 5]), "sum"), np.uint64(2**63 + 5))
    assert_same(acl.reduce(np.uint32([2**32 - 1, 1]), "sum_square"), np.uint64((2**32 - 1) ** 2 + 1))
    assert_same(acl.reduce(np.full(63, 2, "uint8"), "prod"), np.uint64(2**63))
    assert_same(acl.reduce(np.uint32([2**32 - 1, 1]), "sum"), np.int64(2**32))
    assert_same(acl.reduce(np.int8([-3, 5]), "prod"), np.int64(-15))
    assert_same(acl.reduce(np.array([True, True]), "sum"), np.int64(2))


@pytest.mark.parametrize("op", OPS[4:])
@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_wins_and_infinities_count(op, dtype):
    for shape, axis in LAYOUTS:
        for special, share in ((np.nan, 0.02), (np.inf, 0.3), (-np.inf, 1), (np.inf, 1)):
            x = random_array(2, shape, dtype)
            x[np.random.default_rng(0).random(shape) < share] = special
            check_values(acl.reduce(x, op, axis), x, op, axis)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_the_first_extreme_is_found_wherever_it_lies(dtype):
    for length in (33, 64, 65, 127, 129, 200, 520):
        for x in (np.eye(length, dtype=dtype), np.triu(np.ones((length, length), dtype))):
            assert_same(acl.reduce(guarded(x), "argmax", 1), np.arange(length))
            if x.dtype.kind == "f":
                assert_same(acl.reduce(np.where(x, np.nan, x), "argmin", 1), np.arange(length))
    x = np.ones(131_071, dtype)
    for at in (131_070, 65_536, 32_766, 0):
        x[at] = 0
        assert acl.reduce(x, "argmin") == at


@pytest.mark.parametrize("op", OPS[:6])
@pytest.mark.parametrize("dtype", CODES)
def test_quantized(op, dtype):
    for shape, axis in LAYOUTS[:6] if op != "prod" else [((70, 5), 1), ((3, 40), 0)]:
        x = random_tensor(3, shape, dtype, 4 / np.iinfo(dtype).max)
        values = lines(real(x), axis)
        want = (values * values).sum(-1) if op == "sum_square" else getattr(values, op)(-1)
        quantization = acl.QuantizationInfo(abs(want).max() / np.iinfo(dtype).max, 3)
        got = check_call(acl.reduce, x, op=op, axis=axis, quantization=quantization)
        assert abs(got.numpy() - exact_codes(want, got)).max() <= 0.51


def test_means_round_ties_away_from_zero():
    x = np.array([[1, 2], [-1, -2], [2, 3], [-128, -127]], "int8")
    for each in (x, x.astype("int32"), x.astype("int64"), quantized(x, 0.5, 7)):
        assert np.asarray(acl.reduce(each, "mean", 1)).tolist() == [2, -2, 3, -128]


def test_long_sums_stay_accurate_on_any_number_of_threads():
    x = np.full(3_000_000, 0.1, "float32")
    assert acl.reduce(x, "sum") == pytest.approx(300_000, rel=2e-6)
    np.testing.assert_allclose(acl.reduce(x.reshape(-1, 3), "mean", 0), 0.1, rtol=2e-6)
    assert acl.reduce(np.full(6400, 20, "float16"), "mean") == 20
    assert acl.reduce(np.full(70_000, 255, "uint8"), "sum_square") == 70_000 * 255**2
    assert acl.reduce(np.full(32_767, 255, "uint8"), "sum_square") == 32_767 * 255**2
    noise = random_array(4, 300_000, "float32")
    with using_threads(1):
        alone = acl.reduce(noise, "sum")
    with using_threads(3):
        assert_same(acl.reduce(noise, "sum"), alone)


def test_empty_axes():
    x = np.empty((0, 3), "float32")
    assert_same(acl.reduce(x, "sum", 0), np.zeros(3, "float32"))
    assert_same(acl.reduce(x, "prod"), np.float32(1))
    assert acl.reduce(x, "max", 1).shape == (0,)
    for op in ("mean", "min", "argmax"):
        check_refused(acl.reduce, x, op, 0, match="needs an element")


def test_classes():
    x = random_array(5, (50, 9, 40), "float32")
    cases = [
        (acl.ReductionOperation(), acl.Tensor(), (1, acl.ReductionType.MAX), x.max(1, keepdims=True)),
        (acl.ReduceMean(), acl.Tensor(), ((1, 2),), acl.reduce(x, "mean", (1, 2))),
        (acl.ArgMinMaxLayer(), np.empty((50, 9), "uint32"), (-1, "arg_idx_min"), x.argmin(-1).astype("uint32")),
    ]
    for function, out, options, want in cases:
        function.configure(x, out, *options)
        check_function(function, [x], [out])
        assert_same(out, want)


def test_refusals():
    x = np.ones((2, 3), "float32")
    check_refused(acl.reduce, x, "median", match="op must be one of")
    check_refused(acl.reduce, x, "sum", 2, match="axis must be an integer from -2 to 1")
    check_refused(acl.reduce, x, "sum", (1, -1), match="distinct")
    check_refused(acl.reduce, x, "argmax", 0, out=np.zeros(3, "float32"), match="out must be int64")
    check_refused(acl.reduce, x, "sum", quantization=acl.QuantizationInfo(1), match="isn't quantized")
    assert not acl.ArgMinMaxLayer.validate(acl.TensorInfo((2, 3), "int8"), None, 0, "sum")


@pytest.mark.parametrize(("op", "dtype"), [("sum", "uint8"), ("mean", "float32"), ("argmax", "float32")])
@pytest.mark.parametrize("axis", [None, 0, 1, (0, 1)])
def test_new_sizes_need_no_planning(op, dtype, axis):
    check_binds_late(acl.reduce, lambda rng: [random_array(rng, (*rng.integers(2, 120, 2), 3), dtype), op, axis])
