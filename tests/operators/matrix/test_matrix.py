import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from acl.functions._call import call
from acl.operators.matrix import FullyConnected, MatrixProduct, plans
from acl.runtime.caches import Caches
from support import (
    SEEDS,
    assert_same,
    check_call,
    check_function,
    check_refused,
    guarded,
    quantized,
    random_array,
    random_tensor,
    real,
    using_threads,
)
from support.taps import centred, check_random_case

Q = acl.QuantizationInfo
BYTES = ["uint8", "int8"]
KINDS = ["float32", "float16", "codes", "bytes"]
ROUNDINGS = ["nearest_even", "single", "double"]
EXTENTS = st.one_of(st.integers(1, 20), st.sampled_from([24, 31, 32, 48, 64, 65, 100, 129]))
ACTIVATIONS = {
    "identity": lambda x: x,
    "relu6": lambda x: x.clip(0, 6),
    "leaky_relu": lambda x: np.maximum(x, x / 100),
    "hard_swish": lambda x: x * (x + 3).clip(0, 6) / 6,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "tanh": np.tanh,
}


def assert_product(got, exact, dtype="float32"):
    assert (got.shape, got.dtype) == (exact.shape, dtype)
    np.testing.assert_allclose(got, exact, 1e-3 * (dtype == "float16"), 1e-5 * (1 + abs(exact).max(initial=0)))


def check_matmul(a, b, run=lambda call, *inputs: call(*inputs)):
    got, exact = run(acl.matmul, a, b), np.asarray(real(a) @ real(b))
    if a.dtype.kind == "f":
        assert_product(got, exact, a.dtype)
    else:
        assert_same(got, exact.astype("int32"))


def check_dense(seed, rows, depth, columns, kind, run=None):
    shapes = (*np.atleast_1d(rows), depth), (columns, depth)
    check_random_case(np.random.default_rng(seed), acl.fully_connected, lambda x, w: x @ w.T, shapes, kind, run=run)


def requantized(value, multiplier, rounding):
    """In Python's own numbers, from the definitions."""
    if rounding == "nearest_even":
        return round(float(np.float32(value) * np.float32(multiplier)))
    mantissa, exponent = math.frexp(multiplier)
    half = Fraction(1, 2)
    fraction = Fraction(math.floor(Fraction(mantissa) * 2**31 + half), 2**31)
    if rounding == "single" or exponent >= 0:
        return math.floor(value * fraction * Fraction(2) ** exponent + half)
    scaled = math.floor(value * fraction + half) * Fraction(2) ** exponent
    return math.floor(abs(scaled) + half) * (1 if scaled > 0 else -1)


@pytest.mark.parametrize("kind", KINDS)
@given(SEEDS, EXTENTS, EXTENTS, EXTENTS)
def test_dense_layers(kind, seed, rows, depth, columns):
    check_dense(seed, rows, depth, columns, kind)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [((2, 7), 12, 37), (13, 33, 3), (1, 40, 80)])
def test_dense_layers_on_views(kind, shape):
    check_dense(sum(shape[1:]), *shape, kind, check_call)


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
@pytest.mark.parametrize("columns", [1, 2, 3, 4])
def test_points_by_a_tiny_matrix(depth, columns):
    points, matrix = random_array(0, (301, depth), "float32"), random_array(1, (depth, columns), "float32")
    check_matmul(guarded(points), guarded(matrix), check_call)
    bias, out = random_array(2, columns, "float32"), guarded(np.zeros((301, columns), "float32"))
    acl.fully_connected(points, matrix.T.copy(), bias, activation="relu6", out=out)
    assert_product(out, (real(points) @ real(matrix) + bias).clip(0, 6))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_operands_by_column(dtype):
    def result(order):
        shapes = (101, 37), (83, 37), (101, 83), (101, 83)
        arrays = [np.asarray(random_array(0, shape, dtype), order=order) for shape in shapes]
        x, weights, residual, out = map(quantized, arrays, (0.1, 0.1, 3, 9)) if dtype == "int8" else arrays
        return acl.fully_connected(x, weights, residual=residual, out=out)

    assert_same(result("F"), result("C"))


@pytest.mark.parametrize("kind", ["float32", "codes"])
@pytest.mark.parametrize(
    "shape", [(601, 8, 40), (14, 4301, 70), (7, 20, 1100), (2, 70, 600), (70, 1100, 17), (50, 2202, 33)]
)
def test_several_blocks_passes_and_chunks(kind, shape):
    check_dense(sum(shape), *shape, kind)


@pytest.mark.parametrize("depth", [124, 128, 131, 136, 140, 1000])
@pytest.mark.parametrize("columns", [5, 32, 45, 150])
def test_one_row_of_codes_at_every_remainder_of_its_partial_sums(depth, columns):
    check_dense(depth + columns, 1, depth, columns, "codes")


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 700, 1025), (2, 700, 1041), (1, 4200, 200)])
def test_large_weights_give_the_same_bits_in_both_directions(dtype, rows, depth, columns):
    x, weights = random_array(0, (rows, depth), dtype), random_array(1, (columns, depth), dtype)
    layer, out = acl.FullyConnectedLayer(), np.empty((rows, columns), "int32" if dtype == "int8" else dtype)
    layer.configure(x, weights, None, out)
    layer.run()
    first = out.copy()
    assert_product(first, real(x) @ real(weights).T, out.dtype)
    for _ in range(2):
        out[...] = 0
        layer.run()
        assert_same(out, first)


@pytest.mark.parametrize(("activation", "formula"), [(None, np.positive), ("tanh", np.tanh)])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 5, 3), (7, 33, 64), (301, 24, 70), (50, 130, 16)])
def test_one_offset_of_the_weights_in_a_float_result(activation, formula, rows, depth, columns):
    x = quantized(random_array(0, (rows, depth), "uint8"), 1 / 256, 100)
    weights = quantized(random_array(1, (depth, columns), "uint8"), 1 / 512, 77)
    layer, out = acl.GEMMLowpMatrixMultiplyCore(), np.empty((rows, columns), "float32")
    layer.configure(x, weights, None, out, activation=activation)
    layer.run()
    np.testing.assert_allclose(out, formula(real(x) @ real(weights)), 1e-6, 1e-6)


@pytest.mark.parametrize("kind", ["float32", "codes"])
@pytest.mark.parametrize("depth", [70, 1101])
def test_a_depth_that_outgrows_the_second_cache_is_cut(monkeypatch, kind, depth):
    monkeypatch.setattr(plans, "caches", lambda: Caches(16 << 10, 1 << 10))
    check_dense(depth, 21, depth, 35, kind)


@pytest.mark.parametrize("dtype", ["float32", *BYTES])
@pytest.mark.parametrize("has_residual", [False, True])
def test_every_shape_of_tile_finishes_its_own_sums(dtype, has_residual):
    for rows, columns in [
        (rows, columns) for rows in (1, 2, 3, 4, 6) for columns in (4, 8, 12, 16, 29, 32, 48, 57, 64)
    ]:
        x, extra = (random_array(rows, (rows, width), dtype) for width in (8, columns))
        weights, out = random_array(columns, (columns, 8), "int8"), guarded(np.zeros_like(extra))
        sums, options = real(x) @ real(weights).T, {"activation": "relu6", "out": out}
        if dtype == "float32":
            acl.fully_connected(x, np.float32(weights), residual=guarded(extra) if has_residual else None, **options)
            np.testing.assert_allclose(out, (sums + extra * has_residual).clip(0, 6), atol=1e-3)
        else:
            options |= {
                "quantization": Q(1 / 16, 20),
                "residual": quantized(guarded(extra), 1 / 32, 9) if has_residual else None,
            }
            acl.fully_connected(quantized(x, 1 / 64), quantized(weights, 1 / 128), **options)
            assert_same(
                out, (np.rint(sums / 512 + (real(extra) - 9) / 2 * has_residual).clip(0, 96) + 20).astype(dtype)
            )


@pytest.mark.parametrize("types", [(a, b) for a in BYTES for b in BYTES])
def test_every_pair_of_codes(types):
    a, b = (np.arange(256).astype(dtype)[:, None].repeat(5, 1) for dtype in types)
    check_matmul(a, b.T)


@pytest.mark.parametrize("peak", [64, 65])
def test_weights_around_the_largest_that_pair_in_16_bits(peak):
    check_matmul(np.full((7, 8), 255, "uint8"), np.tile(np.int8([peak, -peak]), (8, 20)))


@pytest.mark.parametrize("a", [np.uint8(255), np.int8(-128)])
@pytest.mark.parametrize("b", [np.uint8(255), np.int8(-128)])
def test_sums_are_exact_up_to_the_limits_of_int32_and_then_saturate(a, b):
    product = int(a) * int(b)
    for depth in (33025, (2**31 - 1) // abs(product), 2**31 // abs(product) + 1):
        want = np.clip(product * depth, -(2**31), 2**31 - 1)
        assert_same(acl.matmul(np.full((2, depth), a), np.full((depth, 3), b)), np.full((2, 3), want, "int32"))


@pytest.mark.parametrize("kind", ["codes", "bytes"])
@pytest.mark.parametrize("seed", range(3))
def test_deep_products_of_codes(kind, seed):
    shapes = (7, 33026 + 1111 * seed), (9, 33026 + 1111 * seed)
    check_random_case(np.random.default_rng(seed), acl.fully_connected, lambda x, w: x @ w.T, shapes, kind)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_codes_of_sums_that_leave_int32(rounding):
    a, b = (quantized(np.full(shape, -128), 1.0, 127, "int8") for shape in [(1, 70001), (70001, 1)])
    got = acl.matmul(a, b, quantization=Q(2.0**26), rounding=rounding)
    assert got.numpy().item() == round(255 * 255 * 70001 / 2**26) == 68


def test_real_values_of_sums_that_leave_int32():
    a, b = quantized(np.full((1, 70001), 255), 0.5, 0, "uint8"), quantized(np.full((70001, 1), 127), 0.5, -128, "int8")
    out, function = np.empty((1, 1), "float32"), acl.GEMMLowpMatrixMultiplyCore()
    function.configure(a, b, np.float32([2**20]), out)
    function.run()
    assert out.item() == pytest.approx(255 * 255 * 70001 / 4 + 2**20, 2e-7)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(("scale", "codes"), [(1.0, [127, -128, 127, 0]), (2.0**25, [64, -64, 0, 0])])
def test_a_large_bias_does_not_wrap(rounding, scale, codes):
    x, weights = quantized([[100]] * 7, 1.0, 0, "int8"), quantized([[100], [-100], [100], [0]] * 4, 1.0, 0, "int8")
    bias, want = np.int32([2**31 - 1, -(2**31), 5, 0] * 4), np.int8([codes * 4] * 7)
    assert_same(acl.fully_connected(x, weights, bias, quantization=Q(scale), rounding=rounding), want)
    out, stage = np.empty_like(want), acl.GEMMLowpOutputStage()
    stage.configure(acl.matmul(x.numpy(), weights.numpy().T), bias, out, 1 / scale, rounding=rounding)
    stage.run()
    assert_same(out, want)


def test_int32_results_saturate():
    x, weights, bias = np.int8([[100]]), np.int8([[100], [-100], [1]]), np.int32([2**31 - 1, -(2**31), 0])
    got = acl.fully_connected(x, weights, bias, residual=np.int32([[0, 0, 2**31 - 1]]))
    assert_same(got, np.int32([[2**31 - 1, -(2**31), 2**31 - 1]]))


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 9), (2, 2), (7, 9), (33, 9)])
def test_deep_floats_are_summed_in_blocks(rows, columns):
    """Summed one by one in float32, these would be wrong by 1e-4."""
    a, b = np.full((rows, 60_001), 0.1, "float32"), np.ones((60_001, columns), "float32")
    np.testing.assert_allclose(acl.matmul(a, b), 6000.1, 3e-5)


@pytest.mark.parametrize(("rows", "columns"), [(1, 70), (3, 3), (3, 17), (33, 9)])
def test_deep_floats_do_not_depend_on_strides(rows, columns):
    a, b = random_array(0, (rows, 5003), "float32"), random_array(1, (5003, columns), "float32")
    want = acl.matmul(a, b)
    assert_product(want, real(a) @ real(b))
    assert_same(acl.matmul(a, np.asfortranarray(b)), want)
    assert_same(acl.fully_connected(a, b.T), want)


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(300, 99, 1), (41, 5, 1), (41, 9, 2), (9, 24, 4), (31, 4100, 2), (1, 70, 37), (4, 35, 50)],
)
def test_transposed_factors_give_the_same_bits(rows, depth, columns):
    a, b = random_array(0, (rows, depth), "float32"), random_array(1, (depth, columns), "float32")
    want = acl.matmul(a, b)
    assert_product(want, real(a) @ real(b))
    for factors in ((guarded(a.T.copy()).T, b), (a, guarded(b.T.copy()).T)):
        assert_same(acl.matmul(*factors), want)


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(5, 121, 13), (70, 250, 64), (7, 2161, 270), (37, 4100, 19), (261, 2049, 9), (9, 6200, 264)],
)
def test_a_deep_transposed_factor_gives_the_same_bits(rows, depth, columns):
    a, b = random_array(0, (rows, depth), "float32"), random_array(1, (depth, columns), "float32")
    want, transposed = acl.matmul(a, np.asfortranarray(b)), guarded(a.T.copy()).T
    assert_product(want, real(a) @ real(b))
    assert_same(acl.matmul(transposed, guarded(b)), want)
    assert_same(acl.matmul(transposed, np.asfortranarray(b)), want)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(1, 70, 37), (3, 4100, 9), (20, 30, 3), (5, 9, 140), (7, 3, 512), (17, 123, 264), (50, 250, 521), (18, 4100, 41)],
)
def test_a_call_that_skips_packing_equals_its_class(order, rows, depth, columns):
    x, bias = random_array(0, (rows, depth), "float32"), guarded(random_array(1, columns, "float32"))
    weights = np.asarray(random_array(2, (columns, depth), "float32"), order=order)
    layer, out = acl.FullyConnectedLayer(), acl.Tensor()
    layer.configure(x, weights, bias, out, "relu")
    layer.run()
    assert_same(acl.fully_connected(x, weights, bias, activation="relu"), out)
    pixels = acl.conv2d(x[None], weights[:, None, None], bias, activation="relu")
    assert_same(pixels[0], out)


@pytest.mark.parametrize(("batch", "depth"), [((3, 7), 37), ((600,), 24), ((5,), 4100)])
def test_a_batch_of_dot_products_gives_the_bits_of_each(batch, depth):
    a, b = (guarded(random_array(seed, (*batch, depth), "float32")) for seed in range(2))
    want = [acl.matmul(a[index], b[index]) for index in np.ndindex(batch)]
    assert_same(check_call(acl.matmul, a[..., None, :], b[..., None]), np.reshape(want, (*batch, 1, 1)))


@st.composite
def matmul_shapes(draw):
    batch, (rows, depth, columns) = draw(st.lists(st.integers(1, 3), max_size=3)), (draw(EXTENTS) for _ in range(3))

    def shape(*matrix):
        if draw(st.integers(0, 7)) == 7:
            return (depth,)
        return (*[draw(st.sampled_from([extent, 1])) for extent in batch[draw(st.integers(0, len(batch))) :]], *matrix)

    return shape(rows, depth), shape(depth, columns)


@pytest.mark.parametrize("types", [("float32",) * 2, ("float16",) * 2, ("uint8", "int8"), ("int8", "uint8")])
@given(SEEDS, matmul_shapes())
def test_matmul_follows_numpy(types, seed, shapes):
    check_matmul(*(guarded(random_array(seed + index, shapes[index], types[index])) for index in range(2)))


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
@pytest.mark.parametrize(
    "shapes",
    [
        ((2, 1, 5, 35), (3, 35, 21)),
        ((20, 70), (70, 83)),
        ((9, 50), (50,)),
        ((50,), (50, 300)),
        ((3,), (3,)),
        ((3, 37), (37, 90)),
        ((9, 99), (99, 7)),
    ],
)
def test_matmul_on_views(dtype, shapes):
    check_matmul(*(random_array(len(shape), shape, dtype) for shape in shapes), check_call)


@pytest.mark.parametrize("shapes", [((19, 600), (600, 401)), ((13, 19, 130), (13, 130, 130)), ((3, 600), (600, 401))])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_b_is_packed_in_slices(shapes, order):
    check_matmul(*(np.asarray(random_array(1, shape, "float32"), order=order) for shape in shapes))


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
@pytest.mark.parametrize(
    "shapes", [((0, 3), (3, 4)), ((2, 3), (3, 0)), ((7, 0), (0, 40)), ((0, 2, 3), (3, 2)), ((0,), (0,))]
)
def test_empty_factors(dtype, shapes):
    check_matmul(*(np.ones(shape, dtype) for shape in shapes))


def test_a_layer_without_inputs_gives_its_bias():
    bias = random_array(0, 20, "float32")
    assert_same(
        acl.fully_connected(np.ones((8, 0), "float32"), np.ones((20, 0), "float32"), bias), np.tile(bias, (8, 1))
    )


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@given(SEEDS, EXTENTS, EXTENTS, EXTENTS, st.data())
def test_gemm(dtype, seed, rows, depth, columns, data):
    alpha, beta = (data.draw(st.sampled_from([1, -0.75, 0, 2])) for _ in range(2))
    transpose_a, transpose_b, has_relu = (data.draw(st.booleans()) for _ in range(3))
    c_shape = data.draw(st.sampled_from([(rows, columns), (columns,), (rows, 1), (), None]))
    a, b = random_array(seed, (rows, depth), dtype), random_array(seed + 1, (depth, columns), dtype)
    c = None if c_shape is None else random_array(seed + 2, c_shape, dtype)
    got = acl.gemm(
        a.T.copy() if transpose_a else a,
        b.T.copy() if transpose_b else b,
        c,
        alpha=alpha,
        beta=beta,
        transpose_a=transpose_a,
        transpose_b=transpose_b,
        activation="relu" if has_relu else None,
    )
    exact = alpha * real(a) @ real(b) + (0 if c is None else beta * real(c))
    assert_product(got, exact.clip(0 if has_relu else -np.inf), dtype)


def test_c_is_not_read_under_a_beta_of_zero():
    a = np.ones((7, 7), "float32")
    assert_same(acl.gemm(a, a, a * np.nan, beta=0), 7 * a)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_follow_the_residual(name):
    x, weights, residual = (random_array(0, shape, "float32") for shape in [(15, 9), (70, 9), (15, 70)])
    want = ACTIVATIONS[name](real(x) @ real(weights).T + residual)
    assert_product(acl.fully_connected(x, weights, residual=residual, activation=name), want)


@pytest.mark.parametrize("columns", [2, 37, 64])
def test_nan_and_infinity_stay_in_their_rows(columns):
    a = np.ones((8, 27), "float32")
    a[1, 26], a[6, 0] = np.nan, np.inf
    want = np.float32([27, np.nan, 27, 27, 27, 27, np.inf, 27])[:, None].repeat(columns, 1)
    assert_same(acl.matmul(a, np.ones((27, columns), "float32"), activation="relu"), want)


def test_float16_is_summed_in_float32():
    a = np.float16([[60000] * 8 + [-60000] * 8 + [1] * 5000])
    assert_same(acl.matmul(a, np.ones((5016, 5), "float16")), np.full((1, 5), 5000, "float16"))


def test_known_faults():
    assert_same(
        acl.matmul(np.full((1, 64), 250, "uint8"), np.int8([[120, -128]] * 64)), np.int32([[1920000, -2048000]])
    )
    a, b = quantized([[130, 125]], 0.5, 128, "uint8"), quantized([[14], [8]], 0.5, 10, "uint8")
    assert_same(acl.matmul(a, b, quantization=Q(0.25, 50)), np.uint8([[64]]))
    square = np.float32([[1, 2], [3, 4]])
    assert_same(acl.matmul(square, square, out=square), np.float32([[7, 10], [15, 22]]))


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("scale", [0.9, 1e-4])
def test_matmul_scales_by_column(rounding, scale):
    scales = np.random.default_rng(0).uniform(0.01, 0.02, 19).astype("float32")
    a, b = random_tensor(1, (2, 4, 11), "uint8"), acl.Tensor(random_array(2, (11, 19), "int8"), Q(scales, 3, axis=1))
    got = check_call(acl.matmul, a, b, quantization=Q(scale, 100), rounding=rounding)
    working = np.float32 if rounding == "nearest_even" else np.float64
    multipliers = working(a.quantization.scale) * working(scales) / working(got.quantization.scale)
    sums = np.int64(centred(a) @ (real(b.numpy()) - 3))
    want = np.frompyfunc(requantized, 3, 1)(sums, multipliers, rounding)
    assert_same(got, (want + 100).clip(0, 255).astype("uint8"))


@pytest.mark.parametrize("weight_offset", [0, 5])
@pytest.mark.parametrize("activation", ["identity", "relu6", "gelu"])
def test_codes_may_give_real_values(weight_offset, activation):
    a, bias = random_tensor(0, (15, 30), "int8"), random_array(1, 70, "float32")
    b = acl.Tensor(random_array(2, (30, 70), "int8"), Q(np.linspace(1e-3, 2e-3, 70), weight_offset, axis=1))
    out, function = np.empty((15, 70), "float32"), acl.GEMMLowpMatrixMultiplyCore()
    function.configure(a, b, bias, out, activation=activation)
    check_function(function, [a, b, bias], [out])
    assert_product(out, ACTIVATIONS[activation](real(a) @ real(b) + bias))


@pytest.mark.parametrize("weight_offset", [0, 5])
@pytest.mark.parametrize(("rows", "columns"), [(1, 3), (13, 37), (7, 64)])
def test_scales_may_be_read_at_run_time(weight_offset, rows, columns):
    x, weights = quantized(random_array(0, (rows, 30), "uint8"), 1.0), random_array(1, (columns, 30), "int8")
    bias, scales = random_array(2, columns, "float32"), guarded(np.linspace(1e-3, 2e-3, columns, dtype="float32"))

    def layer(quantization, *scales):
        inputs = (x, acl.Tensor(weights, quantization), bias, None, np.float32([0.5, 77]), *scales)
        return call("dense", FullyConnected, inputs, None, dtype="float32").numpy()

    got = layer(Q(1.0, weight_offset), scales)
    assert_same(got, layer(Q(scales, weight_offset)))
    assert_product(got, (real(x) - 77) / 2 @ (real(weights) - weight_offset).T * scales + bias)
    check_refused(layer, Q(2.0), scales, match="a scale of 1")


def test_the_classes_agree_with_the_calls():
    a, b, c = (random_array(0, shape, "float32") for shape in [(50, 33), (33, 90), (50, 90)])
    transposed, bias, out = b.T.copy(), c[0], np.empty_like(c)
    for function, arguments, options, inputs, want in [
        (acl.GEMM(), (a, b, c, out, 2, 0.5), {}, [a, b, c], acl.gemm(a, b, c, alpha=2, beta=0.5)),
        (acl.GEMM(), (a, b, c, out), {"constant_b": True}, [a, c], acl.gemm(a, b, c)),
        (acl.GEMM(), (a, b, None, out), {"constant_b": True}, [a], acl.matmul(a, b)),
        (acl.MatMul(), (a, transposed, out), {"transpose_b": True}, [a, transposed], acl.matmul(a, b)),
        (acl.FullyConnectedLayer(), (a, transposed, bias, out), {}, [a], acl.fully_connected(a, transposed, bias)),
    ]:
        function.configure(*arguments, **options)
        check_function(function, inputs, [out])
        assert_same(out, want)


@pytest.mark.parametrize("constant_b", [False, True])
def test_the_two_integer_stages_equal_the_fused_one(constant_b):
    a, b = random_tensor(0, (40, 50), "uint8", 0.5), random_tensor(1, (50, 70), "uint8", 0.25)
    bias, sums, core = np.arange(70, dtype="int32") * 99, acl.Tensor(), acl.GEMMLowpMatrixMultiplyCore()
    core.configure(a, b, None, sums, constant_b=constant_b)
    check_function(core, [a] if constant_b else [a, b], [sums])
    assert_same(sums, np.int32(centred(a) @ centred(b)))
    staged, fused = (quantized(np.zeros((40, 70)), 512, 77, "uint8") for _ in range(2))
    stage = acl.GEMMLowpOutputStage()
    stage.configure(sums, bias, staged, 2**-12, rounding="double", low=77)
    check_function(stage, [sums, bias], [staged])
    core.configure(a, b, bias, fused, activation="relu", rounding="double", constant_b=constant_b)
    core.run()
    assert_same(staged, fused)


def test_weights_are_packed_once_and_factors_read_every_time():
    x, weights = np.ones((3, 8), "float32"), np.ones((8, 8), "float32")
    (dense, of_dense), (product, of_product) = (acl.FullyConnectedLayer(), x.copy()), (acl.MatMul(), x.copy())
    dense.configure(x, weights, None, of_dense)
    product.configure(x, weights, of_product)
    dense.prepare()
    weights *= 2
    dense.run()
    product.run()
    assert_same(of_dense, 8 * x)
    assert_same(of_product, 16 * x)


@pytest.mark.parametrize("shape", [(300, 200, 40), (2, 300, 900), (1000, 500, 3)])
def test_floats_do_not_depend_on_the_threads(shape):
    a, b = random_array(0, shape[:2], "float32"), random_array(1, shape[1:], "float32")
    with using_threads(1):
        want = acl.matmul(a, b)
    with using_threads(5):
        assert_same(acl.matmul(a, b), want)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_temporary_memory_stays_under_4_megabytes(dtype):
    def info(*shape):
        return acl.TensorInfo(shape, dtype)

    for rows, depth, columns in [(2160 * 3840, 64, 64), (4096, 4096, 4096), (1, 30000, 4096)]:
        assert FullyConnected(info(rows, depth), info(columns, depth)).program().scratch_bytes < 4e6
    program = MatrixProduct(info(4096, 4096), info(4096, 4096)).program()
    assert program.scratch_bytes + program.workspace_bytes < 4e6


def test_a_gram_matrix_is_packed_and_transposed_in_parts():
    samples = acl.TensorInfo((10**6, 384), "float32")
    program = MatrixProduct(samples, samples, transpose_a=True).program()
    assert program.scratch_bytes + program.workspace_bytes < 4e6


@pytest.mark.parametrize(
    ("rounding", "quarters", "sixteenths"),
    [
        ("nearest_even", [1, 2, -2, -2], [1, -1]),
        ("single", [1, 3, -2, -1], [1, -1]),
        ("double", [2, 3, -3, -2], [2, -1]),
    ],
)
def test_ties(rounding, quarters, sixteenths):
    for sums, multiplier, want in [([5, 10, -10, -6], 0.25, quarters), ([23, -23], 1 / 16, sixteenths)]:
        got = check_call(
            acl.requantize, np.int32(sums * 37), multiplier=multiplier, offset=0, dtype="int8", rounding=rounding
        )
        assert_same(got, np.int8(want * 37))


@pytest.mark.parametrize("rounding", ROUNDINGS)
@given(SEEDS, st.sampled_from([*BYTES, "uint16", "int16"]), EXTENTS, st.integers(-40, 35), st.booleans())
def test_requantize(rounding, seed, dtype, columns, exponent, is_per_channel):
    rng, limits = np.random.default_rng(seed), np.iinfo(dtype)
    sums = random_array(seed, (3, columns), "int32") >> rng.integers(0, 32, (3, columns), "int32")
    multipliers = 2.0 ** rng.uniform(exponent - 2, exponent, columns if is_per_channel else None)
    offset = int(rng.integers(limits.min, limits.max))
    want = np.frompyfunc(requantized, 3, 1)(sums, multipliers, rounding) + offset
    got = acl.requantize(guarded(sums), multipliers, offset, dtype, rounding=rounding)
    assert_same(got, want.clip(limits.min, limits.max).astype(dtype))


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 0), (2, 2500), (700, 3), (4100,), (1500, 3)])
def test_requantize_any_shape(shape):
    sums = random_array(0, shape, "int16").astype("int32")
    for multiplier in [2.0**-8, *([2.0 ** -(np.arange(shape[-1]) % 3 + 8)] if sums.size > 1 else [])]:
        assert_same(
            acl.requantize(sums, multiplier, 0, "int8"), np.rint(sums * multiplier).clip(-128, 127).astype("int8")
        )


FLOATS, CODES = np.ones((4, 4), "float32"), quantized(np.ones((4, 4)), 1.0, 0, "int8")
SUMS = FLOATS.astype("int32")


@pytest.mark.parametrize(
    ("call", "inputs", "options", "match"),
    [
        (acl.matmul, (FLOATS, FLOATS[:3]), {}, r"matmul: .*\(4, 4\).*\(3, 4\)"),
        (acl.matmul, (FLOATS, np.float32(2)), {}, "at least one axis"),
        (acl.matmul, (FLOATS, None), {}, "b must be"),
        (acl.matmul, (np.ones((2, 4, 4), "float32"), np.ones((3, 4, 4), "float32")), {}, "broadcast"),
        (acl.matmul, (FLOATS, np.ones((4, 4))), {}, "cast it to float32"),
        (acl.matmul, (FLOATS, FLOATS.astype("float16")), {}, "float32.*float16"),
        (acl.matmul, (FLOATS, FLOATS), {"quantization": Q(1.0)}, "can't have a quantization"),
        (acl.matmul, (FLOATS, FLOATS), {"out": FLOATS[:3].copy()}, "out must be"),
        (acl.matmul, (CODES, CODES), {}, "quantization"),
        (acl.matmul, (CODES, CODES.numpy()), {"quantization": Q(1.0)}, "both be quantized"),
        (acl.matmul, (CODES, quantized(CODES, [1.0] * 4)), {"quantization": Q(1.0)}, "axis 1"),
        (acl.matmul, (CODES, CODES), {"quantization": Q(1.0), "rounding": "up"}, "rounding"),
        (acl.matmul, (CODES, CODES), {"quantization": Q(1.0), "activation": "gelu"}, "relu"),
        (acl.gemm, (CODES, CODES), {}, "float32 or float16"),
        (acl.gemm, (FLOATS, FLOATS, FLOATS[:3]), {}, "c must broadcast"),
        (acl.gemm, (FLOATS, FLOATS), {"alpha": 1e40}, "alpha"),
        (acl.gemm, (FLOATS, FLOATS), {"transpose_a": "yes"}, "transpose_a"),
        (acl.fully_connected, (FLOATS, FLOATS[:, :3]), {}, r"\(4, 3\).*\(4, 4\)"),
        (acl.fully_connected, (FLOATS, FLOATS, FLOATS[0, :3]), {}, "bias must be"),
        (acl.fully_connected, (CODES, CODES, FLOATS[0]), {"quantization": Q(1.0)}, "bias must be int32"),
        (acl.fully_connected, (FLOATS, FLOATS), {"residual": FLOATS[0]}, "residual must"),
        (acl.requantize, (FLOATS, 0.5, 0, "int8"), {}, "int32"),
        (acl.requantize, (SUMS, -0.5, 0, "int8"), {}, "multiplier"),
        (acl.requantize, (SUMS, np.nan, 0, "int8"), {}, "multiplier"),
        (acl.requantize, (SUMS, [0.5] * 3, 0, "int8"), {}, "multiplier"),
        (acl.requantize, (SUMS, 0.5, 128, "int8"), {}, "offset"),
        (acl.requantize, (SUMS, 0.5, 0, "int32"), {}, "dtype"),
    ],
)
def test_refusals(call, inputs, options, match):
    check_refused(call, *inputs, match=match, **options)


@pytest.mark.parametrize(("rows", "depth"), [(24, 64), (51, 203), (130, 700)])
def test_seven_bit_weights_never_wrap_where_steps_are_added(rows, depth):
    """Four weights share 16 bits where they can. Some here sum to just the limit, and some to more."""
    rng = np.random.default_rng(0)
    x = np.where(rng.random((rows, depth)) < 0.9, 255, random_array(rng, (rows, depth), "uint8"))
    weights = rng.integers(-30, 31, (48, depth)).astype("int8")
    for column, four in enumerate([(32, 32, 32, 32), (33, 32, 32, 32), (64, 64, 64, 64), (64, 64, -64, -64)]):
        weights[column * 13, 8 * column + np.array([0, 1, 4, 5])] = four
        weights[column * 11, 8 * column + np.array([34, 35, 38, 39])] = np.negative(four)
    assert_same(acl.fully_connected(x, weights), x.astype("int32") @ weights.T.astype("int32"))


@pytest.mark.parametrize(("rows", "columns"), [(1024, 1), (1030, 3), (2100, 1)])
def test_a_tall_transposed_factor_gives_the_same_bits(rows, columns):
    a, b = random_array(0, (75, rows), "float32").T, random_array(1, (75, columns), "float32")
    assert_same(acl.matmul(a, b), acl.matmul(np.ascontiguousarray(a), b))


@pytest.mark.parametrize("depth", [3, 16, 47, 130, 2048])
def test_one_row_by_a_transposed_factor_gives_the_same_bits(depth):
    a, b = random_array(0, (1, depth), "float32"), random_array(1, (157, depth), "float32").T
    assert_same(acl.matmul(a, b), acl.matmul(a, np.ascontiguousarray(b)))
