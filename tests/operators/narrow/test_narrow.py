import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from acl.functions._call import call
from acl.operators.narrow import NarrowProduct, lossless_storage
from support import (
    SEEDS,
    assert_same,
    check_binds_late,
    check_call,
    check_function,
    check_refused,
    guarded,
    random_array,
)

ROWS = st.sampled_from([1, 1, 2, 4, 7, 13])
COLUMNS = st.sampled_from([1, 7, 16, 45])
DEPTHS = st.sampled_from([0, 1, 31, 64, 100, 300])


def unpacked(packed, bits):
    codes = packed[..., None] >> np.arange(0, 8, bits, dtype="uint8") & (2**bits - 1)
    return codes.reshape(*packed.shape[:-1], packed.shape[-1] * 8 // bits).astype("float64")


def dequantized(codes, scales, zero_points, bits):
    if zero_points is None:
        zero_points = np.full(scales.shape, 2 ** (bits - 1))
    elif zero_points.dtype == np.uint8:
        zero_points = unpacked(zero_points, bits)[:, : scales.shape[1]]
    values = (unpacked(codes, bits) - zero_points[..., None]) * scales[..., None]
    return values.reshape(len(codes), values.shape[1] * values.shape[2])


def rounded_to_bytes(x, block_size):
    result = x.astype("float64")
    for first in range(0, x.shape[-1], block_size):
        block = x[..., first : first + block_size]
        scale = abs(block).max(-1, keepdims=True) / np.float32(127)
        result[..., first : first + block_size] = np.rint(block / scale) * scale.astype("float64")
    return result


def as_bfloat16(x):
    """Eight significant bits, with ties to even."""
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.rint(fraction * 256) / 256, exponent).astype("float32")


def assert_product(got, x, weights, addend=0):
    x, weights = x.astype("float64"), weights.astype("float64")
    assert (got.dtype, got.shape) == ("float32", (*x.shape[:-1], len(weights)))
    assert (abs(got - (x @ weights.T + addend)) <= 1e-6 * (abs(x) @ abs(weights).T + abs(addend))).all()


@st.composite
def blocks(draw, rows, depth):
    seed, bits, size = draw(SEEDS), draw(st.sampled_from([2, 4, 4, 8])), draw(st.sampled_from([16, 32, 32, 48, 512]))
    shape, floats = (rows, -(-depth // size)), draw(st.sampled_from(["float32", "float16"]))
    zero_points = [None, random_array(seed, (rows, -(-shape[1] * bits // 8)), "uint8"), random_array(1, shape, floats)]
    codes, scales = random_array(seed, (*shape, size * bits // 8), "uint8"), random_array(seed, shape, floats)
    return codes, scales, zero_points[draw(st.integers(0, 2))], bits


@given(st.data(), ROWS, COLUMNS, DEPTHS, st.booleans(), st.booleans())
def test_products_with_codes(data, rows, columns, depth, quantize_input, has_bias):
    codes, scales, zero_points, bits = data.draw(blocks(columns, depth))
    x, bias = random_array(0, (rows, depth), "float32"), random_array(1, columns, "float32") if has_bias else None
    inputs = [each if each is None else guarded(each) for each in (x, codes, scales, zero_points, bias)]
    got = acl.narrow_matmul(*inputs, bits=bits, quantize_input=quantize_input)
    if quantize_input and (zero_points is None or zero_points.dtype == np.uint8):
        x = rounded_to_bytes(x, codes.shape[2] * 8 // bits)
    assert_product(got, x, dequantized(codes, scales, zero_points, bits)[:, :depth], bias if has_bias else 0)


@given(SEEDS, ROWS, COLUMNS, DEPTHS, st.sampled_from(["float16", "bfloat16"]), st.booleans())
def test_products_with_floats(seed, rows, columns, depth, storage, is_narrow_already):
    x, weights = random_array(seed, (rows, depth), "float32"), random_array(seed // 2, (columns, depth), "float32")
    rounded = weights.astype("float16") if storage == "float16" else as_bfloat16(weights)
    if is_narrow_already:
        narrow = rounded if storage == "float16" else (rounded.view("uint32") >> 16).astype("uint16")
        assert_product(check_call(acl.narrow_matmul, x, narrow), x, rounded)
    else:
        assert_product(check_call(acl.narrow_matmul, x, weights, storage=storage), x, rounded)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("rows", [1, 4])
@pytest.mark.parametrize(("code", "zero_point"), [(255, 0), (0, 255)])
def test_integer_sums_never_saturate(bits, rows, code, zero_point):
    x = np.repeat(np.float32([[127], [-127]]), 32 * rows).reshape(2, rows, 32)
    codes, zero_points = np.full((3, 1, 4 * bits), code, "uint8"), np.full((3, 1), zero_point, "uint8")
    for each in x:
        got = acl.narrow_matmul(each, codes, np.ones((3, 1), "float32"), zero_points, bits=bits, quantize_input=True)
        assert (got == 32 * each[0, 0] * np.sign(code - zero_point) * (2**bits - 1)).all()


def test_rare_inputs_stay_in_their_rows():
    codes, scales = acl.quantize_blocks(random_array(0, (20, 64), "float32"))
    x = random_array(1, (5, 64), "float32")
    x[0, 3], x[1, 40], x[2], x[3] = np.nan, np.inf, 0, 1e-45
    got = acl.narrow_matmul(x, codes, scales, quantize_input=True)
    assert np.isnan(got[:2]).all()
    assert not got[2:4].any()
    assert_same(got[4], acl.narrow_matmul(x[4], codes, scales, quantize_input=True))


@pytest.mark.parametrize(("rows", "quantize_input"), [(1, False), (1, True), (101, False), (101, True)])
def test_the_class_on_any_number_of_threads(rows, quantize_input):
    x, bias = random_array(0, (rows, 2100), "float32"), random_array(1, 130, "float32")
    codes, scales = acl.quantize_blocks(random_array(2, (130, 2100), "float32"))
    out, function = acl.Tensor(), acl.NarrowMatMul()
    function.configure(x, codes, out, scales=scales, bias=bias, quantize_input=quantize_input, storage="bfloat16")
    check_function(function, [x, bias], [out])
    weights = dequantized(codes, as_bfloat16(scales), None, 4)[:, :2100]
    assert_product(out.numpy(), rounded_to_bytes(x, 32) if quantize_input else x, weights, bias)


def test_a_residual_is_added():
    x, residual = random_array(0, (2, 3, 40), "float32"), random_array(1, (2, 3, 21), "float32")
    weights = random_array(2, (21, 40), "float16")
    assert_product(call("product", NarrowProduct, (x, weights, None, None, None, residual), None), x, weights, residual)


@given(SEEDS, DEPTHS, st.sampled_from([4, 8]), st.sampled_from([16, 32, 128]))
def test_quantizing(seed, depth, bits, block_size):
    weights = random_array(seed, (3, depth), "float32")
    weights[0, :block_size] = 0
    codes, scales = check_call(acl.quantize_blocks, weights, bits=bits, block_size=block_size)
    padded = np.pad(weights, [(0, 0), (0, -depth % block_size)]).reshape(3, scales.shape[1], block_size)
    extremes = np.take_along_axis(padded, abs(padded).argmax(-1)[..., None], -1)
    assert_same(scales, extremes[..., 0] / np.float32(-(2 ** (bits - 1))))
    steps = np.rint(padded / np.where(scales == 0, 1, scales)[..., None])
    assert_same(unpacked(codes, bits), np.minimum(steps + 2 ** (bits - 1), 2**bits - 1).astype("float64"))


def test_a_weight_that_is_not_finite_is_not_lost():
    weights = np.ones((3, 32), "float32")
    weights[0, 5], weights[1, 31] = np.nan, -np.inf
    got = acl.narrow_matmul(np.ones(32, "float32"), *acl.quantize_blocks(weights))
    assert_same(got, np.float32([np.nan, np.nan, 32]))


@given(st.data(), DEPTHS, st.sampled_from(["int32", "int64"]))
def test_gathering(data, depth, dtype):
    codes, scales, zero_points, bits = data.draw(blocks(5, depth))
    indices = np.array([[4, 0, -5], [-1, 2, 2]], dtype)
    got = check_call(
        acl.gather_blocks, codes, indices, scales, *[zero_points][: zero_points is not None], bits=bits, depth=depth
    )
    np.testing.assert_allclose(got, dequantized(codes, scales, zero_points, bits)[indices, :depth], rtol=2e-7)


def test_a_storage_is_lossless_only_if_every_value_fits():
    values = random_array(0, (70, 99), "float32")
    for exact, storage in ((as_bfloat16(values), "bfloat16"), (values.astype("float16").astype("float32"), "float16")):
        assert lossless_storage(exact.T) == storage
        exact[-1, -1] = 1 + 2**-20
        assert lossless_storage(exact) is None
    assert lossless_storage(np.float32([1 + 2**-10, 2**-30])) is None


def test_refusals():
    x, weights = np.ones((2, 40), "float32"), np.ones((3, 40), "float32")
    codes, scales = acl.quantize_blocks(weights)
    check_refused(acl.narrow_matmul, x.astype("float64"), codes, scales, match="x must be float32")
    check_refused(acl.narrow_matmul, x[:, :32], codes, scales, match="must have 1 blocks for 32 inputs")
    check_refused(acl.narrow_matmul, x, codes, match=r"scales must be float32 or float16 \(3, 2\)")
    check_refused(acl.narrow_matmul, x, codes, scales, np.ones((3, 2), "uint8"), match=r"must be uint8 \(3, 1\)")
    check_refused(acl.narrow_matmul, x, codes, scales, None, x[0], match=r"bias must be float32 \(3,\)")
    check_refused(acl.narrow_matmul, x, codes, scales, bits=3, match="bits must be 2, 4 or 8")
    check_refused(acl.narrow_matmul, x, codes[..., :4], scales, match="a multiple of 16 codes")
    check_refused(acl.narrow_matmul, x, weights, match="need a storage")
    check_refused(acl.narrow_matmul, x, weights, storage="int8", match="storage must be")
    check_refused(acl.narrow_matmul, x, weights.astype("float16"), scales, match="only uint8 weights have scales")
    check_refused(acl.quantize_blocks, weights, block_size=24, match="a multiple of 16")
    check_refused(acl.gather_blocks, codes, np.array([3]), scales, match="from -3 to 2, got 3")
    check_refused(acl.gather_blocks, codes, np.array([0]), scales, depth=65, match="depth must be")


@pytest.mark.parametrize("quantize_input", [False, True])
def test_new_lengths_are_bound_late(quantize_input):
    codes, scales = acl.quantize_blocks(random_array(0, (20, 64), "float32"))

    def lookup_and_product(tokens):
        return acl.narrow_matmul(acl.gather_blocks(codes, tokens, scales), codes, scales, quantize_input=quantize_input)

    check_binds_late(lookup_and_product, lambda rng: (rng.integers(0, 20, (1, int(rng.integers(1, 60)))),))


@given(st.data(), COLUMNS, DEPTHS, st.sampled_from([None, "float16", "bfloat16"]))
def test_packing_can_be_undone(data, columns, depth, storage):
    def exact(shape):
        return (random_array(0, shape, "int8") / 4).astype("float32" if storage else "float16")

    codes, scales, zero_points, bits = data.draw(blocks(columns, depth))
    for arrays in ([codes, exact(scales.shape), zero_points], [exact((columns, depth)), None, None]):
        infos = [None if each is None else acl.Tensor(each).info for each in arrays]
        packing = NarrowProduct(acl.TensorInfo((1, depth), "float32"), *infos, bits=bits, storage=storage).packing
        packed = np.empty(packing.outputs[0].shape, "uint8")
        packing.program().run([*arrays, packed])
        assert packing.unpack or bits == 2
        for unpack, array in zip((packing.unpack, *packing.unpack_companions), arrays, strict=False):
            assert_same(unpack(packed) if unpack else array, array)
