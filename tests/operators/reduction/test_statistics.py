import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from support import (
    FLOATS,
    INTEGERS,
    SEEDS,
    assert_same,
    check_binds_late,
    check_call,
    check_function,
    check_refused,
    guarded,
    random_array,
    random_tensor,
    real,
)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
def test_mean_std_dev(dtype):
    for shape, axis in (((150, 131), None), ((70, 91, 3), (0, 1)), ((300, 5), 1), ((3, 50), 0), ((1,), None)):
        x = guarded(random_array(0, shape, dtype))
        for got, want in zip(acl.mean_std_dev(x, axis), (real(x).mean(axis), real(x).std(axis)), strict=True):
            assert (got.dtype, got.shape) == (np.float64, want.shape)
            np.testing.assert_allclose(got, want, 1e-9, 1e-12)


def test_mean_std_dev_of_views_codes_and_flat_images():
    for x in (random_array(1, (40, 33, 3), "uint8"), random_tensor(1, (40, 33, 3), "int8")):
        got = check_call(acl.mean_std_dev, x, axis=(0, 1), dtype="float32")
        np.testing.assert_allclose(got, (real(x).mean((0, 1)), real(x).std((0, 1))), 1e-6)
    assert acl.mean_std_dev(np.full((700, 300), 253, "uint8")) == (253, 0)
    check_refused(acl.mean_std_dev, np.ones((0, 3), "uint8"), match="needs an element")


@pytest.mark.parametrize(("shape", "axis"), [((1300,), None), ((40, 33, 3), (0, 1)), ((600, 5), 1)])
def test_a_deviation_survives_a_large_mean_and_any_magnitude(shape, axis):
    noise = random_array(1, shape, "int8").astype("int32") % 5
    np.testing.assert_allclose(acl.mean_std_dev(noise + 2_000_000_000, axis)[1], noise.std(axis), 1e-9)
    for scale in (1e-200, 1e200, 4e307):
        got = check_call(acl.mean_std_dev, noise * scale, axis=axis)
        np.testing.assert_allclose(got, (noise.mean(axis) * scale, noise.std(axis) * scale), 1e-9)


def test_any_byte_but_zero_is_one_truth():
    x = np.uint8([1, 255, 0, 2]).view(bool)
    assert acl.mean_std_dev(x)[0] == 0.75
    assert acl.top_k(x, 3)[1].tolist() == [0, 1, 3]
    assert acl.min_max_location(x)[3].tolist() == [0]


def check_extremes(got, x):
    locations = (np.array(np.unravel_index(at, x.shape), "int64") for at in (x.argmin(), x.argmax()))
    for each, want in zip(got, (x.min(), x.max(), *locations), strict=True):
        assert_same(each, want)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
def test_min_max_location(dtype):
    for shape in ((1, 1), (3, 5), (7, 11, 3), (211, 190)):
        x = guarded(random_array(2, shape, dtype))
        check_extremes(acl.min_max_location(x), x)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "float32"])
@pytest.mark.parametrize("pattern", ["late", "rising", "falling", "lowest", "highest"])
def test_min_max_location_over_many_blocks(dtype, pattern):
    x = np.random.default_rng(0).integers(40, 60, (500, 1001)).astype(dtype)
    lowest, highest = (-np.inf, np.inf) if dtype == "float32" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if pattern == "late":
        x[170, 5], x[333, 900], x[334, 1], x[400, 7], x[470, 0] = 61, lowest, lowest, highest, highest
    elif pattern in ("rising", "falling"):
        x = np.sort(x, None)[:: 1 if pattern == "rising" else -1].reshape(x.shape).copy()
    else:
        x[:] = lowest if pattern == "lowest" else highest
    check_extremes(acl.min_max_location(x), x)
    if dtype == "float32":
        x[250, 3] = x[420, 0] = np.nan
        check_extremes(acl.min_max_location(x), x)


def test_min_max_location_of_views_and_nan():
    x = random_array(3, (90, 101), "float32")
    check_extremes(check_call(acl.min_max_location, x), x)
    x[70, 3] = x[80, 0] = np.nan
    check_extremes(acl.min_max_location(x), x)
    check_refused(acl.min_max_location, x[:0], match="must have an element")


def check_top_k(got, x, k, axis=-1, largest=True):
    ranks = np.unique(x.reshape(-1), return_inverse=True)[1].reshape(x.shape)
    indices = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    assert_same(got[1], indices)
    assert_same(got[0], np.take_along_axis(x, indices, axis))


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
@pytest.mark.parametrize("largest", [True, False])
def test_top_k(dtype, largest):
    for length, k in ((1, 1), (10, 3), (40, 40), (1000, 5), (1000, 90), (700, 700), (20000, 7), (20000, 3000)):
        x = guarded(random_array(length, (2, length), dtype))
        if x.dtype.kind == "f":
            x[0, ::7], x[0, ::11], x[1, ::97], x[1, 1::401], x[1, 2::500] = 0, -0.0, -np.inf, np.nan, -np.nan
        check_top_k(acl.top_k(x, k, largest=largest), x, k, largest=largest)


@pytest.mark.parametrize(("length", "k"), [(1, 1), (2, 2), (8, 2), (32, 32), (100, 5), (256, 1)])
def test_top_k_of_many_short_lines_with_ties(length, k):
    x = guarded(
        np.random.default_rng(k).choice(np.int32([-(2**31), -1, 0, 7, 2**31 - 1]), (2100 // length + 19, length))
    )
    for largest in (True, False):
        check_top_k(acl.top_k(x, k, largest=largest), x, k, largest=largest)


@pytest.mark.parametrize("k", [1, 20, 500])
def test_top_k_of_sorted_and_flat_lines(k):
    rising = np.arange(30000, dtype="int32")
    x = np.stack([rising, -rising, rising * 0, rising // 3000, np.full_like(rising, -(2**31))])
    check_top_k(acl.top_k(x, k), x, k)


@given(st.data(), SEEDS, st.sampled_from(["uint8", "int64", "float16", "float32"]))
def test_top_k_on_any_axis_of_any_view(data, seed, dtype):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 5, 47]), min_size=1, max_size=2))
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    x, k = random_array(seed, shape, dtype), data.draw(st.integers(0, shape[axis]))
    check_top_k(check_call(acl.top_k, x, k=k, axis=axis), x, k, axis)


def test_top_k_keeps_the_quantization_and_refuses_too_many():
    x = random_tensor(4, (3, 9), "int8")
    assert acl.top_k(x, 2)[0].quantization == x.quantization
    check_refused(acl.top_k, x, 10, match="k must be an integer from 0 to 9")


def test_classes():
    x = random_array(5, (60, 300), "float32")
    cases = [
        (acl.MeanStdDev(), (), acl.mean_std_dev(x)),
        (acl.MinMaxLocation(), (), acl.min_max_location(x)),
        (acl.TopK(), (4,), acl.top_k(x, 4)),
    ]
    for function, options, wanted in cases:
        outputs = [acl.Tensor() for _ in wanted]
        function.configure(x, *outputs, *options)
        check_function(function, [x], outputs)
        for got, want in zip(outputs, wanted, strict=True):
            assert_same(got, want)


@pytest.mark.parametrize("call", [acl.mean_std_dev, acl.min_max_location, lambda x: acl.top_k(x, x.shape[0] % 9 + 1)])
def test_new_crops_need_no_planning(call):
    x = random_array(0, (150, 150), "float32")
    check_binds_late(call, lambda rng: [x[: rng.integers(9, 150), : rng.integers(9, 150)]])
