"""Each rewrite: that it happens, that it keeps the result, and that it leaves near misses alone."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acl
from support import SEEDS
from support.networks import assert_near, build, conv, normal, run, softmax, windows

pytestmark = pytest.mark.usefixtures("tier")

IMAGE, KERNEL, BIAS = normal(0, 2, 5, 9, 8), normal(1, 5, 5, 3, 3) / 6, normal(2, 5)
ROWS, MATRIX, GAMMA, BETA = normal(3, 2, 7, 24), normal(4, 24, 24) / 5, normal(5, 24), normal(6, 24)
erf = np.vectorize(math.erf)


def test_shape_arithmetic_and_constant_work_leave_nothing_to_run():
    def layers(g, x):
        leading = g.op("Slice", g.op("Shape", x), np.array([0]), np.array([2]))
        heads = g.op("Reshape", x, g.concatenate([leading, np.array([4, -1])]))
        return g.add(heads, g.reshape(g.matmul(GAMMA, MATRIX), (4, 6)))

    y, steps = run(layers, ROWS)
    assert steps == ["Add"]
    assert_near(y, (ROWS + GAMMA @ MATRIX).reshape(2, 7, 4, 6))


def test_padding_batch_norm_residual_and_activation_join_the_convolution():
    mean, variance, gamma, beta = normal(7, 5), normal(8, 5) ** 2 + 0.1, normal(9, 5), normal(10, 5)

    def layers(g, x):
        padded = g.op("Pad", x, np.array([0, 0, 1, 1] * 2))
        return g.add(g.batch_norm(g.conv2d(padded, KERNEL, BIAS), mean, variance, gamma, beta), x, activation="relu")

    y, steps = run(layers, IMAGE)
    assert steps == ["Conv"]
    normalized = (conv(IMAGE, KERNEL, BIAS, padding=1).transpose(0, 2, 3, 1) - mean) / np.sqrt(variance + 1e-5)
    assert_near(y, np.maximum((normalized * gamma + beta).transpose(0, 3, 1, 2) + IMAGE, 0))


@pytest.mark.parametrize("groups", [1, 5])
@pytest.mark.parametrize(
    ("curve", "after", "left"),
    [
        ("hard_swish", [("multiply", 1.5), ("add", -0.25)], 0),
        ("silu", [("divide", -4)], 0),
        ("hard_swish", [("add", 2)], 0),
        ("silu", [("add", 2), ("multiply", 3)], 1),
        ("silu", [("multiply", 2), ("multiply", 3), ("add", 1)], 1),
        ("silu", [("multiply", BIAS[:, None, None])], 1),
        ("relu", [("multiply", 1.5), ("add", -0.25)], 1),
    ],
)
def test_a_curves_factor_and_shift_join_the_convolution(groups, curve, after, left):
    kernel = KERNEL[:, : 5 // groups]

    def layers(g, x):
        y = g.conv2d(x, kernel, BIAS, groups=groups, activation=curve)
        for op, value in after:
            y = getattr(g, op)(y, value)
        return y

    y, steps = run(layers, IMAGE * 3)
    assert len([step for step in steps if step != "Conv"]) == left
    sums = conv(IMAGE * 3, kernel if groups == 1 else kernel * np.eye(5)[..., None, None], BIAS)
    wanted = (
        sums * {"hard_swish": (sums / 6 + 0.5).clip(0, 1), "silu": 1 / (1 + np.exp(-sums)), "relu": sums > 0}[curve]
    )
    for op, value in after:
        wanted = getattr(np, op)(wanted, value)
    assert_near(y, wanted)


@pytest.mark.parametrize(
    "layer",
    [
        lambda g, x: g.conv_transpose2d(x, KERNEL, stride=2),
        lambda g, x: g.op("Conv", g.reshape(x, (2, 5, 3, 3, 8)), KERNEL[:, :, None]),
        lambda g, x: g.op("Conv", g.reshape(x, (2, 5, 72)), KERNEL[:, :, 0]),
        lambda g, x: g.conv2d(g.quantize(x, acl.QuantizationInfo(0.05, 3), "int8"), KERNEL),
    ],
)
def test_every_kind_of_convolution_scales_its_curve(layer):
    y, _ = run(lambda g, x: g.add(g.multiply(g.activation(layer(g, x), "silu"), 1.5), -0.25), IMAGE)
    sums, _ = run(layer, IMAGE)
    assert_near(y, sums / (1 + np.exp(-sums)) * 1.5 - 0.25)


def test_padding_that_is_not_zero_is_kept():
    y, _ = run(lambda g, x: g.conv2d(g.op("Pad", x, np.array([0, 0, 1, 1] * 2), 2.0), KERNEL), IMAGE)
    assert_near(y, np.einsum("nchwij,ocij->nohw", windows(IMAGE, (3, 3), 1, 1, fill=2), KERNEL))


def test_a_result_with_two_readers_is_not_changed_by_fusion():
    def layers(g, x):
        y = g.conv2d(x, KERNEL, BIAS)
        return g.activation(y, "relu"), g.batch_norm(y, BIAS, BIAS**2, BIAS, BIAS), y

    model, feed = build(layers, IMAGE)
    outputs = model.run(feed)
    assert_near(outputs["y2"], conv(IMAGE, KERNEL, BIAS))
    assert_near(outputs["y0"], np.maximum(conv(IMAGE, KERNEL, BIAS), 0))


@pytest.mark.parametrize("shape", [(), (24,), (7, 1), (7, 24), (2, 7, 24), (3, 1, 1, 24)])
def test_any_constant_can_be_added_to_a_dense_layer(shape):
    addend = normal(7, *shape)
    y, _ = run(lambda g, x: g.add(g.matmul(x, MATRIX), addend, activation="relu"), ROWS)
    assert_near(y, np.maximum(ROWS @ MATRIX + addend, 0))


def test_an_addition_after_an_activation_stays_after_it():
    y, _ = run(lambda g, x: g.add(g.add(g.matmul(x, MATRIX, activation="relu"), BETA), x), ROWS)
    assert_near(y, np.maximum(ROWS @ MATRIX, 0) + BETA + ROWS)


def test_fusion_sees_through_reshapes_and_transposes():
    def layers(g, x, other):
        y = g.reshape(g.fully_connected(g.reshape(x, (14, 24)), MATRIX, BETA), (2, 7, 24))
        return g.add(g.permute(y, (1, 0, 2)), other, activation="relu")

    other = normal(7, 7, 2, 24)
    y, steps = run(layers, ROWS, other)
    assert steps == ["Gemm"]
    assert_near(y, np.maximum((ROWS @ MATRIX.T + BETA).transpose(1, 0, 2) + other, 0))


@pytest.mark.parametrize("axis", [-1, 1])
@pytest.mark.parametrize("centred", [True, False])
def test_layer_and_rms_norm_are_recognised(axis, centred):
    x = ROWS if axis == -1 else np.ascontiguousarray(ROWS.swapaxes(1, 2))
    gamma = GAMMA if axis == -1 else GAMMA[:, None]

    def layers(g, x):
        x = g.subtract(x, g.reduce(x, "mean", axis, keepdims=True)) if centred else x
        variance = g.reduce(g.op("Pow", x, 2), "mean", axis, keepdims=True)
        return g.multiply(g.divide(x, g.op("Sqrt", g.add(variance, 1e-3))), gamma)

    y, steps = run(layers, x)
    assert steps == ["LayerNormalization" if centred else "RMSNormalization"]
    x = x - centred * x.mean(axis, keepdims=True)
    assert_near(y, x / np.sqrt((x * x).mean(axis, keepdims=True) + 1e-3) * gamma)


@pytest.mark.parametrize(("divisor", "recognised"), [(math.sqrt(2), True), (1.41, False)])
def test_gelu_is_recognised_by_its_constants(divisor, recognised):
    y, steps = run(lambda g, x: g.multiply(g.multiply(x, g.add(g.op("Erf", g.divide(x, divisor)), 1)), 0.5), ROWS)
    assert (steps == ["Gelu"]) == recognised
    assert_near(y, 0.5 * ROWS * (1 + erf(ROWS / divisor)), 1e-6)


def test_gelu_by_tanh_silu_and_hard_swish_are_recognised():
    def gelu(g, x):
        inner = g.multiply(g.add(x, g.multiply(g.op("Pow", x, 3), 0.044715)), math.sqrt(2 / math.pi))
        return g.multiply(g.multiply(x, 0.5), g.add(g.activation(inner, "tanh"), 1))

    x = ROWS * 3
    for layers, operator, wanted in [
        (gelu, "Gelu", 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))),
        (lambda g, x: g.multiply(g.activation(x, "sigmoid"), x), "Swish", x / (1 + np.exp(-x))),
        (lambda g, x: g.divide(g.multiply(x, g.clip(g.add(x, 3), 0, 6)), 6), "HardSwish", x * (x + 3).clip(0, 6) / 6),
        (lambda g, x: g.multiply(x, g.op("HardSigmoid", x, alpha=1 / 6)), "HardSwish", x * (x + 3).clip(0, 6) / 6),
    ]:
        y, steps = run(layers, x)
        assert steps == [operator]
        assert_near(y, wanted)


@pytest.mark.parametrize("length", [5, 300])
@pytest.mark.parametrize("masking", ["none", "added", "selected", "guarded", "cleared"])
def test_attention_is_recognised(length, masking):
    x = normal(7, 2, length, 3, 3, 8)
    visible = np.tril(np.ones((length, length), bool), -(masking in ("guarded", "cleared")))
    mask = np.where(visible, 0, -np.inf).astype("float32")

    def layers(g, x, mask):
        q, k, v = (g.permute(g.op("Gather", x, np.array(index), axis=2), (0, 2, 1, 3)) for index in range(3))
        scores = g.divide(g.matmul(q, g.permute(k, (0, 1, 3, 2))), math.sqrt(8))
        if masking == "selected":
            scores = g.op("Where", visible, scores, -math.inf)
        weights = g.softmax(scores if masking in ("none", "selected") else g.add(scores, mask))
        weights = g.op("Where", ~visible.any(1, keepdims=True), 0, weights) if masking == "cleared" else weights
        weights = g.op("Where", g.op("IsNaN", weights), np.float32(0), weights) if masking == "guarded" else weights
        return g.reshape(g.permute(g.matmul(weights, v), (0, 2, 1, 3)), (2, length, 24))

    y, steps = run(layers, x, mask)
    assert steps == ["Attention", "Where"][: 1 + (masking == "cleared")]
    q, k, v = x.transpose(2, 0, 3, 1, 4).astype("float64")
    with np.errstate(invalid="ignore"):
        weights = np.nan_to_num(softmax(q @ k.swapaxes(2, 3) / math.sqrt(8) + (0 if masking == "none" else mask)))
    assert_near(y, (weights @ v).transpose(0, 2, 1, 3).reshape(2, length, 24))


@settings(max_examples=60)
@given(
    SEEDS, st.lists(st.sampled_from(["add", "keep", "hide"]), max_size=3), st.booleans(), st.sampled_from([1, 3, 20])
)
def test_attention_keeps_what_masks_do_to_infinities_and_nan(seed, masks, guarded, queries):
    rng, lowest = np.random.default_rng(seed), np.finfo("float32").min
    q, k, v = normal(seed, 2, queries, 4), normal(1, 2, 4, 9), normal(2, 2, 9, 3)
    k[0, :, rng.integers(9)], q[1, 0] = rng.choice([np.nan, np.inf, 1e30, 1]), rng.choice([np.nan, 1, 1])
    fills = rng.choice(np.float32([-np.inf, lowest, lowest, -1e4]), len(masks))
    seen = rng.random((len(masks), queries, 9)) < rng.choice([0.1, 0.7])

    def layers(g, q, k, v, seen):
        scores = g.matmul(q, k)
        for index, (mask, fill) in enumerate(zip(masks, fills, strict=True)):
            flags = g.op("Gather", seen, np.array(index))
            scores = {
                "add": lambda: g.add(scores, g.op("Where", flags, np.float32(0), fill)),  # noqa: B023
                "keep": lambda: g.op("Where", flags, scores, fill),  # noqa: B023
                "hide": lambda: g.op("Where", g.op("Not", flags), fill, scores),  # noqa: B023
            }[mask]()
        weights = g.softmax(scores)
        return g.matmul(g.op("Where", g.op("IsNaN", weights), np.float32(0), weights) if guarded else weights, v)

    with np.errstate(all="ignore"):
        scores = q @ k
        for mask, fill, flags in zip(masks, fills, seen, strict=True):
            scores = scores + np.where(flags, np.float32(0), fill) if mask == "add" else np.where(flags, scores, fill)
        wanted = (np.nan_to_num(softmax(scores)) if guarded else softmax(scores)) @ v
    y, steps = run(layers, q, k, v, seen)
    assert "Attention" in steps or len(masks) > 1
    np.testing.assert_allclose(y, wanted, atol=1e-2)


def test_a_batch_norm_that_is_not_finite_is_not_folded():
    x, kernel, zero, one = np.float32([[[[1, -1]]]]), np.float32([[[[2, 1]]]]), np.float32([0]), np.float32([1])
    y, _ = run(lambda g, x: g.batch_norm(g.conv2d(x, kernel), zero, one, one * 3e38, zero, epsilon=0.0), x)
    assert y.item() == np.float32(3e38)


def test_an_image_is_transposed_once_each_way_and_layers_write_into_their_concatenation():
    first, factors, second = normal(5, 32, 5, 3, 3), normal(6, 32, 1, 1), normal(7, 4, 64, 1, 1)

    def layers(g, x):
        a = g.conv2d(x, first, padding=1, activation="relu")
        return g.conv2d(g.concatenate([a, g.max_pool2d(g.multiply(a, factors), 3, 1, 1)], 1), second)

    model, feed = build(layers, IMAGE)
    assert sum("copy" in row.kernel for row in model.profile(feed)) <= 2
    a = np.maximum(conv(IMAGE, first, padding=1), 0)
    b = windows(a * factors, (3, 3), 1, 1, -np.inf).max((4, 5))
    assert_near(model.run(feed)["y0"], conv(np.concatenate([a, b], 1), second))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("order", ["u", "up", "pu", "upu", "pup"])
def test_a_pointwise_convolution_goes_ahead_of_upsampling(mode, order):
    """`order` lists what is concatenated: upsampled and plain parts."""
    small, large, bias = normal(0, 2, 8, 5, 4), normal(1, 2, 3, 10, 12), normal(2, 6)
    weights = normal(3, 6, 8 * order.count("u") + 3 * order.count("p"), 1, 1)

    def joined(g, small, large):
        def upsampled(index):
            return g.op("Resize", g.add(small, float(index)), None, np.float32([1, 1, 2, 3]), mode=mode)

        return g.concatenate([upsampled(at) if each == "u" else large for at, each in enumerate(order)], 1)

    y, steps = run(lambda g, *inputs: g.conv2d(joined(g, *inputs), weights, bias, activation="relu"), small, large)
    assert steps.index("Conv") < steps.index("Resize")
    assert_near(y, np.maximum(conv(run(joined, small, large)[0], weights, bias), 0))


@pytest.mark.parametrize(("size", "options"), [(3, {}), (1, {"padding": 1}), (1, {"stride": 2})])
def test_other_convolutions_stay_behind_upsampling(size, options):
    def layers(g, x):
        return g.conv2d(g.op("Resize", x, None, np.float32([1, 1, 2, 2])), normal(1, 4, 8, size, size), **options)

    _, steps = run(layers, normal(0, 1, 8, 5, 4))
    assert steps.index("Resize") < steps.index("Conv")


@pytest.mark.parametrize("is_atan2", [True, False])
def test_an_exported_atan2_is_zero_at_the_origin(is_atan2):
    y, x = np.float32([[0, 0, 1, -2, 3, -1, 1e-30, np.nan, 0], [0, 2, 0, -1, -4, 5, 1e-30, 0, np.nan]])

    def layers(g, y, x):
        angle, zero, pi = g.op("Atan", g.divide(y, x)), np.float32(0), np.float32(np.pi)
        turned = g.op("Where", g.op("Greater", y, zero), g.add(angle, pi), g.subtract(angle, pi))
        return g.op("Where", g.op("Less", x if is_atan2 else y, zero), turned, angle)

    angles, _ = run(layers, y, x)
    if is_atan2:
        np.testing.assert_allclose(angles, np.arctan2(y, x), rtol=1e-6)
    else:
        assert np.isnan(angles[0])
