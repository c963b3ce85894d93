"""Products under `precision="float16"`."""

import numpy as np
import pytest
from hypothesis import given

import acl
from support import SEEDS, VIEWS, assert_same
from support.halves import EXACT_ACTIVATIONS, exact_activation, has_halves, relative_error, run_layer, signs

pytestmark = pytest.mark.usefixtures("tier")

TYPES = ["float16", "float32"]


def dense(x, weights, bias=None, **options):
    return run_layer(acl.FullyConnectedLayer, x, weights, bias, **options)[1]


def check_dense(rng, dtype, rows, depth, columns, in_parts=False):
    x, weights, bias = (signs(rng, shape, dtype) for shape in ((rows, depth), (columns, depth), columns))
    residual = signs(rng, (rows, columns), dtype) if rng.random() < 0.5 else None
    activation = exact_activation(rng)
    want = np.float32(x) @ np.float32(weights).T + bias + (0 if residual is None else residual)
    want = EXACT_ACTIVATIONS[activation](want)
    view = list(VIEWS.values())[rng.integers(len(VIEWS))]
    got = dense(view(x), view(weights), bias, residual=residual, activation=activation, in_parts=in_parts)
    assert_same(got, want.astype(dtype))


@pytest.mark.parametrize("dtype", TYPES)
@given(seed=SEEDS)
def test_any_shape(dtype, seed):
    rng = np.random.default_rng(seed)
    depth, columns = rng.choice([0, 1, 7, 8, 21, 128, 129, 300]), rng.choice([1, 4, 5, 8, 16, 19, 48, 64, 70])
    check_dense(rng, dtype, rng.integers(1, 60), depth, columns, in_parts=True)


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 6, 8])
def test_every_tile(rows):
    rng = np.random.default_rng(rows)
    for columns in (8, 16, 24, 32):
        check_dense(rng, "float16", rows, 11, columns)
        check_dense(rng, "float16", rows, 139, columns)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("depth", [2100, 4500])
def test_a_depth_that_is_taken_in_parts(dtype, depth):
    check_dense(np.random.default_rng(depth), dtype, 17, depth, 16)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("depth", [32, 128, 1500])
def test_the_stated_error(dtype, depth):
    rng = np.random.default_rng(depth)
    x, weights = (rng.standard_normal(shape).astype(dtype) for shape in ((9, depth), (32, depth)))
    got, usual = dense(x, weights), dense(x, weights, precision="float32")
    assert relative_error(got, np.float64(x) @ np.float64(weights).T) < 0.002
    assert np.array_equal(got, usual) != has_halves()


@pytest.mark.parametrize("depth", [3000, 9000])
def test_deep_sums_neither_stall_nor_overflow(depth):
    ones = np.ones((16, depth), "float16")
    assert_same(dense(ones[:9], ones), np.full((9, 16), depth, "float16"))
    large = np.full((9, depth), 256, "float32")
    assert_same(dense(large, np.float32(ones)), np.full((9, 16), 256 * depth, "float32"))
    large[:, depth // 2 :] = -256
    assert_same(dense(np.float16(large), ones), np.zeros((9, 16), "float16"))


@pytest.mark.parametrize(
    ("activation", "formula"),
    [
        ("silu", lambda x: x / (1 + np.exp(-np.maximum(x, -99)))),
        ("hard_swish", lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
        (acl.ActivationLayerInfo("leaky_relu", 0.1), lambda x: np.where(x > 0, x, x / 10)),
        (acl.ActivationLayerInfo("swish", 0.5), lambda x: x / (1 + np.exp(-np.maximum(x, -999) / 2))),
    ],
)
def test_curves_at_every_half(activation, formula):
    every = np.arange(1 << 16, dtype="uint16").view("float16")
    sums = np.where(np.isinf(every), np.float16(0), every)[:65520].reshape(-1, 60)
    x, weights = np.zeros((len(sums), 1), "float16"), np.zeros((60, 1), "float16")
    with np.errstate(invalid="ignore"):
        want = formula(np.float64(sums))
    np.testing.assert_allclose(dense(x, weights, residual=sums, activation=activation), want, rtol=0.002, atol=3e-4)


def test_no_division_of_the_columns_changes_a_bit():
    rng = np.random.default_rng(0)
    x, weights, bias, residual = (rng.random(shape).astype("float16") for shape in ((2, 40), (43, 40), 43, (2, 43)))
    dense(x, weights, bias, residual=residual, in_parts=True)


def test_a_nan_stays_in_its_row():
    x, weights = np.ones((9, 13), "float16"), np.ones((16, 13), "float16")
    x[4, 0] = np.nan
    want = np.full((9, 16), 13, "float16")
    want[4] = np.nan
    assert_same(dense(x, weights, activation="relu"), want)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("constant_b", [False, True])
def test_gemm(dtype, constant_b):
    rng = np.random.default_rng(0)
    a, b, c = (signs(rng, shape, dtype) for shape in ((2, 40, 21), (2, 21, 27), 27))
    product, out = acl.GEMM(), acl.Tensor()
    product.configure(a, b, c, out, 0.5, 2, constant_b=constant_b, precision="float16")
    product.run()
    assert_same(out.numpy(), (np.float32(a) @ np.float32(b) / 2 + 2 * c).astype(dtype))


@pytest.mark.parametrize("rows", [3, 40])
def test_matmul_rounds_b_only_for_enough_rows(rows):
    a, b = np.ones((rows, 1), "float32"), np.full((1, 24), 2049, "float32")
    product, out = acl.MatMul(), acl.Tensor()
    product.configure(a, b, out, precision="float16")
    product.run()
    assert_same(out.numpy(), np.full((rows, 24), 2048 if has_halves() and rows == 40 else 2049, "float32"))


def test_codes_are_exact_under_any_precision():
    x, weights = np.full((9, 99), 255, "uint8"), np.full((16, 99), -127, "int8")
    assert_same(dense(x, weights), np.full((9, 16), -127 * 255 * 99, "int32"))


@pytest.mark.parametrize("wrong", ["half", None, 16])
def test_another_precision_is_refused(wrong):
    with pytest.raises(acl.Error, match="precision must be"):
        dense(np.ones((2, 2), "float32"), np.ones((2, 2), "float32"), precision=wrong)
