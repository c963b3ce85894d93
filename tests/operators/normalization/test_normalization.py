import numpy as np
import pytest

import acl
from support import (
    CODES,
    assert_same,
    check_binds_late,
    check_call,
    check_function,
    check_refused,
    exact_codes,
    quantized,
    random_array,
    random_tensor,
    real,
)

# Every route, with tails, several chunks and several strips.
LINES = [(5, 33), (40, 128), (3, 2501), (130, 5), (200, 16), (3, 32), (2, 8300), (2, 65601), (4, 1)]
LAYOUTS = [
    *((shape, -1) for shape in LINES),
    ((37, 7, 3), 1),
    ((2, 301, 3), 1),
    ((2, 64, 8), 1),
    ((21, 419), 0),
    ((300, 70), 0),
    ((2, 1, 40), 1),
]


def log_softmax(x, axis, beta=1.0):
    shifted = beta * x - (beta * x).max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def standardized(x, axis, epsilon):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + epsilon)


def assert_close(got, want, dtype, rtol=2e-6, atol=2e-6):
    assert (got.dtype, got.shape) == (dtype, want.shape)
    np.testing.assert_allclose(got, want, *((1e-3, max(atol, 1e-7)) if dtype == "float16" else (rtol, atol)))


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
@pytest.mark.parametrize(("dtype", "beta"), [("float32", 1), ("float16", -1.5)])
def test_softmax(shape, axis, dtype, beta):
    x = random_array(0, shape, dtype) * 4
    want = log_softmax(real(x), axis, beta)
    assert_close(check_call(acl.softmax, x, axis=axis, beta=beta), np.exp(want), dtype, 2e-5, 1e-37)
    assert_close(check_call(acl.log_softmax, x, axis=axis, beta=beta), want, dtype, 5e-7, 1e-5)
    assert_same(acl.softmax(x, axis), acl.softmax(x, axis, out=x))


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_quantized_softmax_is_within_a_code(shape, axis):
    for index, dtype in enumerate(CODES):
        x = random_tensor(index, shape, dtype, 12 / 256 ** np.dtype(dtype).itemsize)
        want = log_softmax(real(x), axis, 2)
        for call, values in ((acl.softmax, np.exp(want)), (acl.log_softmax, want)):
            got = check_call(call, x, axis=axis, beta=2) if index == len(shape) else call(x, axis, beta=2)
            assert abs(got.numpy() - exact_codes(values, got)).max() <= 0.6


@pytest.mark.parametrize("beta", [1e-37, -1e-37])
def test_a_mask_has_no_weight_at_a_tiny_beta(beta):
    x = np.float32([0, 1, -np.inf * np.sign(beta)] * 32)
    assert_same(acl.softmax(x, beta=beta), np.float32([1 / 64, 1 / 64, 0] * 32))


def test_softmax_quantizations():
    Q = acl.QuantizationInfo
    usual = {"uint8": (Q(1 / 256, 0), Q(1 / 16, 255)), "int8": (Q(1 / 256, -128), Q(1 / 16, 127))}
    for dtype, wanted in usual.items():
        x = random_tensor(1, (3, 50), dtype)
        assert (acl.softmax(x).quantization, acl.log_softmax(x).quantization) == wanted
    for scale in (1e-30, 0.01, 1e38):
        x = random_tensor(2, (3, 500), "uint8", scale)
        got = acl.softmax(x, quantization=Q(2e-5, 9))
        assert abs(got.numpy() - exact_codes(np.exp(log_softmax(real(x), -1)), got)).max() <= 0.6


@pytest.mark.parametrize("repeats", [1, 19, 17000])
def test_the_exponential_stays_in_range(repeats):
    rows = [[500, 500, -500, -np.inf], [-900] * 4, [1, np.nan, 2, 3], [-np.inf] * 4, [np.inf, 0, 0, 0]]
    x = np.tile(np.float32(rows), repeats)
    want = np.tile([[0.5, 0.5, 0, 0], [0.25] * 4, *[[np.nan] * 4] * 3], repeats) / repeats
    for got in (acl.softmax(x), acl.softmax(x.T.copy(), 0).T, np.exp(acl.log_softmax(x))):
        np.testing.assert_allclose(got, want, 1e-6)
    assert_same(acl.softmax(x[:2, :4]), np.float32([[0.5, 0.5, 0, 0], [0.25] * 4]))


@pytest.mark.parametrize("length", [7, 16, 100, 2000])
def test_a_line_far_from_zero_is_as_accurate_and_leaves_its_neighbours_alone(length):
    x = random_array(1, (150, length), "float32")
    moved = x + np.resize(np.float32([0, 1, -25, 0, -31, 50, 57, 0, 90, -200, 3000]), (150, 1))
    assert_close(acl.softmax(moved), np.exp(log_softmax(real(moved), -1)), "float32", 2e-5, 0)
    assert_close(acl.layer_norm(moved), standardized(real(moved), -1, 1e-5), "float32", atol=1e-3)
    for call in (acl.softmax, acl.layer_norm):
        assert_same(call(moved), [call(line) for line in moved])


@pytest.mark.parametrize("length", [3, 40, 9000])
def test_a_likely_class_keeps_its_small_logarithm(length):
    x = np.full((3, length), -30, "float32")
    x[0, 0] = x[1, -1] = x[2, 1] = x[2, 2] = 0
    want = x - np.log1p([[(length - 1) * np.exp(-30)]] * 2 + [[1]])
    for got in (acl.log_softmax(x), acl.log_softmax(x.T.copy(), 0).T):
        np.testing.assert_allclose(got, want, 1e-4)


@pytest.mark.parametrize("length", [8192, 65536, 1_000_000])
def test_a_large_term_does_not_swallow_small_ones(length):
    x = np.full(length, -17, "float32")
    x[0] = 0
    np.testing.assert_allclose(acl.softmax(x)[:2], np.exp(log_softmax(real(x), 0))[:2], 1e-4)


@pytest.mark.parametrize("shape", LINES)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_layer_and_rms_norm(shape, dtype):
    x, gamma, beta = random_array(3, shape, dtype) + 1, *random_array(4, (2, shape[-1]), dtype)
    values = real(x)
    assert_close(check_call(acl.layer_norm, x, gamma, beta), standardized(values, -1, 1e-5) * gamma + beta, dtype)
    assert_close(acl.layer_norm(x, None, beta, epsilon=0.5), standardized(values, -1, 0.5) + beta, dtype)
    unweighted = values / np.sqrt((values**2).mean(-1, keepdims=True) + 1e-5)
    assert_close(check_call(acl.rms_norm, x, gamma), unweighted * gamma, dtype)
    assert_close(acl.rms_norm(x, out=x), unweighted, dtype)


def test_layer_norm_takes_its_axes_from_gamma():
    x, gamma = random_array(5, (3, 6, 7), "float32"), random_array(6, (6, 7), "float32")
    assert_close(acl.layer_norm(x, gamma, gamma), standardized(real(x), (1, 2), 1e-5) * gamma + gamma, "float32")
    assert_close(acl.layer_norm(x, axis=0), standardized(real(x), None, 1e-5), "float32")


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_standardizing_and_l2(shape, axis):
    x = random_array(7, shape, "float32")
    values = real(x)
    assert_close(check_call(acl.mean_std_dev_normalization, x, axis=axis), standardized(values, axis, 1e-8), "float32")
    lengths = np.sqrt(np.maximum((values**2).sum(axis, keepdims=True), 0.5))
    assert_close(check_call(acl.l2_normalize, x, axis=axis, epsilon=0.5), values / lengths, "float32")
    assert not acl.mean_std_dev_normalization(np.full(shape, 1234.567, "float32"), axis).any()
    far = x + np.float32(4096)
    assert_close(acl.mean_std_dev_normalization(far, axis), standardized(real(far), axis, 1e-8), "float32", atol=2e-3)


@pytest.mark.parametrize("shape", [(3, 100), (200, 100), (40, 1536)])
def test_scaling_keeps_the_sign_of_a_zero(shape):
    x = np.resize(np.float32([-0.0, 1, 0.0, -2]), shape)
    assert (np.signbit(acl.l2_normalize(x)) == np.signbit(x)).all()


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
@pytest.mark.parametrize("epsilon", [0, 1e-5])
def test_lines_whose_squares_leave_the_range(shape, axis, epsilon):
    ordinary = random_array(7, shape, "float32").clip(-3, 3)
    scales = np.resize(np.float32([1e20, 1, 1e38, 1e-25, 1, 1e-40]), ordinary.sum(axis, keepdims=True).shape)
    x = ordinary * scales
    values, is_ordinary = real(x), np.broadcast_to(scales == 1, shape)
    squares = (values**2).sum(axis, keepdims=True)
    with np.errstate(invalid="ignore"):
        cases = {
            acl.mean_std_dev_normalization: standardized(values, axis, epsilon),
            acl.l2_normalize: values / np.sqrt(np.maximum(squares, epsilon)),
        }
        if axis == -1:
            cases[acl.layer_norm] = standardized(values, axis, epsilon)
            cases[acl.rms_norm] = values / np.sqrt(squares / shape[-1] + epsilon)
    for call, want in cases.items():
        got = check_call(call, x, axis=axis, epsilon=epsilon)
        assert_close(got, want, "float32")
        assert_same(got[is_ordinary], call(ordinary, axis=axis, epsilon=epsilon)[is_ordinary])
        assert_same(call(copy := x.copy(), axis=axis, epsilon=epsilon, out=copy), got)
    assert not acl.mean_std_dev_normalization(np.full(shape, 3e38, "float32"), axis).any()


@pytest.mark.parametrize("shape", LINES)
def test_quantized_layer_norm(shape):
    x, gamma = random_tensor(8, shape, "uint8"), random_array(9, shape[-1], "float32")
    got = check_call(acl.layer_norm, x, gamma, quantization=acl.QuantizationInfo(0.02, 128))
    assert abs(got.numpy() - exact_codes(standardized(real(x), -1, 1e-5) * gamma, got)).max() <= 0.6


def test_classes():
    x, gamma = random_array(10, (90, 70), "float32"), random_array(11, 70, "float32")
    cases = [
        (acl.SoftmaxLayer(), [x], (2.0, 0), acl.softmax(x, 0, beta=2)),
        (acl.LogSoftmaxLayer(), [x], (), acl.log_softmax(x)),
        (acl.LayerNorm(), [x, gamma, gamma], (), acl.layer_norm(x, gamma, gamma)),
        (acl.RMSNorm(), [x, gamma], (), acl.rms_norm(x, gamma)),
        (acl.L2NormalizeLayer(), [x], (), acl.l2_normalize(x)),
        (acl.MeanStdDevNormalizationLayer(), [x], (), acl.mean_std_dev_normalization(x)),
    ]
    for function, inputs, options, want in cases:
        function.configure(*inputs, out := acl.Tensor(), *options)
        check_function(function, inputs, [out])
        assert_same(out, want)
    function.configure(x)
    function.run()
    assert_same(x, want)


def test_empty_tensors_and_refusals():
    x = np.ones((2, 3, 4), "float32")
    assert acl.softmax(x[:0]).shape == (0, 3, 4)
    assert acl.layer_norm(x[..., :0]).shape == (2, 3, 0)
    check_refused(acl.softmax, x.astype("float64"), match="cast it to float32")
    check_refused(acl.softmax, x, 3, match="axis must be")
    check_refused(acl.softmax, x, beta=np.nan, match="beta must be a finite number")
    check_refused(acl.softmax, x, quantization=acl.QuantizationInfo(1), match="isn't quantized")
    check_refused(acl.softmax, quantized([1, 2], [1, 2], dtype="int8"), match="one scale")
    check_refused(acl.layer_norm, x, np.ones(3, "float32"), match=r"gamma must have the shape \(4,\)")
    check_refused(acl.layer_norm, x, epsilon=-1, match="epsilon must be")
    check_refused(acl.l2_normalize, x, (0, 2), match="neighbouring")


@pytest.mark.parametrize(
    "call",
    [
        lambda x, number: acl.softmax(x, beta=number),
        lambda x, number: acl.log_softmax(x, 0),
        lambda x, number: acl.softmax(quantized(x * 20, number, 0, "int8")),
        lambda x, number: acl.layer_norm(x, x[0], x[-1], epsilon=number),
        lambda x, number: acl.rms_norm(x, x[0]),
        lambda x, number: acl.l2_normalize(x, 0, epsilon=number),
        lambda x, number: acl.normalization(x[None], alpha=number),
    ],
)
def test_new_sizes_and_numbers_need_no_planning(call):
    check_binds_late(call, lambda rng: [random_array(rng, rng.integers(2, 100, 2), "float32"), rng.random()])
