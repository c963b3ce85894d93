from functools import partial

import numpy as np
import pytest

import acl
from support import assert_same, check_call, check_function, check_refused, guarded, quantized, random_array, real
from support.taps import centred, check_random_case, correlate, moved_first

KINDS = ["float32", "float16", "codes", "bytes"]


def on_guarded(call, x, *others):
    return call(acl.Tensor(guarded(x.numpy()), x.quantization) if isinstance(x, acl.Tensor) else guarded(x), *others)


def check(
    rng, kind, shape, size, stride=(1, 1), padding=None, dilation=(1, 1), multiplier=1, layout="NHWC", run=on_guarded
):
    padding = (
        [(each // 2 * step,) * 2 for each, step in zip(size, dilation, strict=True)] if padding is None else padding
    )
    check_random_case(
        rng,
        acl.depthwise_convolution,
        lambda x, weights: correlate(x, weights, stride, padding, dilation, shape[3]),
        (shape, (shape[3] * multiplier, *size, 1)),
        kind,
        layout == "NCHW",
        run,
        stride=stride,
        padding=padding,
        dilation=dilation,
        layout=layout,
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_any_geometry(kind, layout):
    rng = np.random.default_rng(0)
    for _ in range(80):
        size, stride = rng.choice([1, 2, 3, 3, 3, 4, 5, 7, 9], 2), rng.choice([1, 1, 1, 2, 2, 3, 7], 2)
        dilation, padding = rng.choice([1, 1, 1, 2, 3, 4], 2), rng.choice([0, 0, 1, 1, 2, 3, 11], (2, 2))
        extents = np.maximum(rng.choice([1, 2, 5, 8, 15, 23], 2), (size - 1) * dilation + 1 - padding.sum(1))
        channels = rng.choice([1, 2, 3, 4, 7, 8, 12, 16, 21, 83] if layout == "NHWC" else [1, 3, 17])
        multiplier = rng.choice([1, 1, 1, 2, 3, 19] if channels < 9 else [1, 1, 1, 3])
        check(rng, kind, (rng.integers(1, 3), *extents, channels), size, stride, padding, dilation, multiplier, layout)


@pytest.mark.parametrize("kind", ["float32", "codes"])
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (3, 1), (5, 1), (7, 1), (3, 2), (5, 2)])
def test_every_tile_at_every_height(kind, size, stride):
    rng = np.random.default_rng(size)
    for rows in range(1, 17):
        check(rng, kind, (1, rows * stride - rows % stride, 6, 35), (size, size), (stride, stride))


@pytest.mark.parametrize("channels", [16, 32, 112])
@pytest.mark.parametrize("size", [(1, 3), (3, 3), (3, 1), (5, 5), (7, 4), (9, 3)])
def test_alignment_changes_no_bit(channels, size):
    """An aligned vector may hold the last channels of one pixel and the first of the next."""
    rng = np.random.default_rng(channels)
    weights, bias = random_array(0, (channels, *size, 1), "float32"), random_array(1, (channels,), "float32")
    for _ in range(12):
        x = random_array(rng, (2, rng.integers(9, 19), rng.integers(5, 12), channels), "float32")
        padding, stride = rng.integers(0, 4, (2, 2)), (rng.integers(1, 3), 1)
        expected = correlate(x.astype("float64"), weights, stride, padding, (1, 1), channels) + bias
        results = []
        for offset in (0, 4, 16, 60):
            memory = np.full(x.size + 64, np.nan, "float32")
            start = (offset - memory.ctypes.data) % 64 // 4 + 16
            moved = memory[start : start + x.size].reshape(x.shape)
            moved[...] = x
            results.append(acl.depthwise_convolution(moved, weights, bias, stride=stride, padding=padding))
            assert_same(results[-1], results[0])
        np.testing.assert_allclose(results[0], expected, 0, 1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("kind", ["float32", "codes"])
@pytest.mark.parametrize(
    ("shape", "size", "options"),
    [
        ((1, 3, 600, 17), (3, 3), {}),
        ((1, 8, 9, 421), (3, 3), {}),
        ((1, 9, 7, 333), (7, 7), {}),
        ((1, 9, 900, 3), (3, 3), {}),
        ((1, 9, 900, 3), (3, 3), {"stride": (2, 2), "layout": "NCHW"}),
        ((1, 20, 20, 16), (19, 19), {}),
        ((1, 2, 300, 2), (2, 281), {"layout": "NCHW"}),
        ((2, 1, 90, 40), (1, 9), {"stride": (1, 2)}),
        ((2, 90, 1, 3), (5, 1), {"layout": "NCHW"}),
        ((1, 1, 2000, 2), (1, 3), {"dilation": (1, 500), "layout": "NCHW"}),
        ((7, 40, 40, 24), (3, 3), {"layout": "NCHW"}),
        ((1, 4, 5, 2), (3, 3), {"multiplier": 150}),
        ((1, 4, 5, 20), (3, 3), {"stride": (2**31 - 1, 2**31 - 1)}),
        ((1, 4, 5, 3), (3, 3), {"stride": (2**31 - 1, 2**31 - 1)}),
    ],
)
def test_large_images_and_filters_are_cut_up(kind, shape, size, options):
    check(np.random.default_rng(1), kind, shape, size, **options)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_sequences(kind, layout):
    """Long filters go on from piece to piece, and causal ones have more padding than plain tiles skip."""
    rng = np.random.default_rng(2)
    for _ in range(40):
        size, stride, dilation = rng.choice([2, 4, 5, 9, 15, 31]), rng.choice([1, 1, 1, 2, 3]), rng.choice([1, 1, 2])
        span = (size - 1) * dilation
        before = rng.choice([span // 2, span, 0])
        shape = (rng.choice([1, 1, 2, 6, 7]), rng.choice([1, 9, 17, 50, 111, 350]), rng.choice([1, 2, 3, 16, 37, 100]))
        padding = (0, 0), (before, span - before)
        check(rng, kind, (1, *shape), (1, size), (1, stride), padding, (1, dilation), layout=layout)


@pytest.mark.parametrize("kind", ["float32", "codes"])
@pytest.mark.parametrize("channels", [1, 17])
@pytest.mark.parametrize("size", [256, 257, 4096, 4097])
def test_filters_around_the_deepest_that_is_summed_in_one_go(kind, channels, size):
    check(np.random.default_rng(size), kind, (1, 1, size + 40, channels), (1, size), padding=((0, 0), (0, 0)))


@pytest.mark.parametrize("channels", [1, 35])
def test_only_the_last_piece_is_clamped(channels):
    x, weights = np.ones((1, 1, 360, channels), "float32"), np.ones((channels, 1, 300, 1), "float32")
    weights[:, :, :100] = -1
    got = acl.depthwise_convolution(x, weights, activation="relu")
    assert_same(got, np.full((1, 1, 61, channels), 100, "float32"))


def check_integers(rng, shape, size, stride, padding, dilation=(1, 1), run=on_guarded):
    """A plain stage, as models have it, lets most tiers multiply integers. Most weights have no offset."""
    dtype, weights_type = rng.choice(["uint8", "int8"], 2)
    low, channels = np.iinfo(dtype).min, shape[3]
    x = quantized(random_array(rng, shape, dtype), 0.5, low + rng.integers(256))
    scales = rng.uniform(0.5, 1, channels).astype("float32")
    offsets = 128 * (weights_type == "uint8") + (rng.integers(-128, 128, channels) if rng.random() < 0.25 else 0)
    weights = quantized(random_array(rng, (channels, *size, 1), weights_type), scales, offsets)
    bias = rng.integers(-9999, 9999, channels, "int32") if rng.random() < 0.8 else None
    sums = correlate(centred(x), centred(weights), stride, padding, dilation, channels) + (0 if bias is None else bias)
    result, has_relu = acl.QuantizationInfo(rng.choice([0.1, 1, 64, 100]), low + rng.integers(256)), rng.random() < 0.5
    want = np.rint(np.float32(sums) * (np.float32(0.5) * scales / np.float32(result.scale))) + result.offset
    options = {"stride": stride, "padding": padding, "dilation": dilation, "activation": "relu" if has_relu else None}
    got = run(partial(acl.depthwise_convolution, quantization=result, **options), x, weights, bias)
    assert_same(got, want.clip(result.offset if has_relu else low, low + 255).astype(dtype))


def test_integers_in_any_geometry():
    rng = np.random.default_rng(3)
    for _ in range(150):
        size, stride = rng.choice([1, 2, 3, 3, 3, 4, 5, 5, 7, 9], 2), rng.choice([1, 1, 1, 2, 2, 3, 4], 2)
        dilation, padding = rng.choice([1, 1, 1, 1, 2, 4], 2), rng.choice([0, 0, 1, 1, 2, 3, 11], (2, 2))
        extents = np.maximum(rng.choice([1, 2, 5, 8, 15, 23], 2), (size - 1) * dilation + 1 - padding.sum(1))
        shape = (rng.integers(1, 3), *extents, rng.choice([16, 17, 24, 48, 64, 83]))
        check_integers(rng, shape, size, stride, padding, dilation)


@pytest.mark.parametrize("channels", [64, 65, 80, 81, 127, 144, 200])
def test_three_by_three_integers_over_whole_vectors_of_channels(channels):
    rng = np.random.default_rng(channels)
    for _ in range(15):
        stride, dilation = rng.choice([1, 1, 2, 2, 3], 2), (rng.choice([1, 1, 2]), 1)
        padding = rng.choice([0, 1, 1, 2, 5], (2, 2))
        extents = np.maximum(rng.choice([1, 2, 5, 8, 15], 2), 2 * np.array(dilation) + 1 - padding.sum(1))
        check_integers(rng, (rng.integers(1, 3), *extents, channels), (3, 3), stride, padding, dilation)


@pytest.mark.parametrize("channels", [17, 70, 100])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_bias_near_its_limit_does_not_wrap_integer_sums(channels, stride):
    rng = np.random.default_rng(channels)
    x = quantized(random_array(rng, (1, 5, 6, channels), "int8"), 1.0, -128)
    weights = quantized(random_array(rng, (channels, 3, 3, 1), "int8"), 1.0)
    bias = rng.choice(np.int32([2**31 - 1, -(2**31), 2**30, 5 << 25]), channels)
    sums = correlate(centred(x), centred(weights), (stride, stride), [(1, 1)] * 2, (1, 1), channels) + bias
    got = acl.depthwise_convolution(
        x, weights, bias, stride=stride, padding=1, quantization=acl.QuantizationInfo(2.0**25)
    )
    assert_same(got, np.rint(np.float32(sums) / 2**25).astype("int8"))


@pytest.mark.parametrize("shape", [(1, 3, 700, 17), (1, 3, 1300, 70), (1, 5, 19, 641), (1, 7, 7, 1050), (2, 9, 11, 70)])
@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (5, 1)])
def test_integers_in_chunks_slabs_and_views(shape, size, stride):
    run = check_call if shape[0] == 2 else on_guarded
    check_integers(np.random.default_rng(size), shape, (size, size), (stride, stride), [(size // 2,) * 2] * 2, run=run)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("channels", "layout"), [(3, "NHWC"), (70, "NHWC"), (3, "NCHW"), (20, "NCHW")])
def test_views(kind, channels, layout):
    check(np.random.default_rng(2), kind, (2, 9, 11, channels), (3, 3), layout=layout, run=check_call)


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_the_class(dtype, layout):
    x, weights = random_array(0, (2, 30, 19, 48), dtype), random_array(1, (48, 5, 5, 1), dtype)
    x, weights = map(moved_first, (x, weights)) if layout == "NCHW" else (x, weights)
    function, out = acl.DepthwiseConvolutionLayer(), acl.Tensor()
    function.configure(x, weights, None, out, acl.ConvolutionInfo(2, "same", layout=layout))
    check_function(function, [x], [out])
    assert_same(out, acl.depthwise_convolution(x, weights, stride=2, padding="same", layout=layout))


@pytest.mark.parametrize("size", [(7, 36), (16, 16), (17, 17), (1, 300)])
def test_the_largest_sums_are_exact(size):
    x, weights = np.full((*size, 17), 255, "uint8"), np.full((17, *size, 1), 255, "uint8")
    got = acl.depthwise_convolution(x, weights, np.full(17, 254, "int32"))
    assert_same(got, np.full((1, 1, 17), 255 * 255 * size[0] * size[1] + 254, "int32"))


def test_the_largest_sums_of_signed_pairs_are_exact():
    x = quantized(np.full((16, 16, 70), -128), 1.0, 0, "int8")
    weights = quantized(np.full((70, 16, 16, 1), -128), 1.0, 127, "int8")
    bias = np.full(70, 14 - 256 * 128 * 255, "int32")
    got = acl.depthwise_convolution(x, weights, bias, stride=4, quantization=acl.QuantizationInfo(2.0))
    assert_same(got, np.full((1, 1, 70), 7, "int8"))


@pytest.mark.parametrize("channels", [17, 70])
@pytest.mark.parametrize("offset", [0, 1, 72, 255])
def test_integer_weights_at_any_offset(channels, offset):
    x = quantized(random_array(0, (1, 6, 9, channels), "uint8"), 1.0, 3)
    weights = quantized(np.random.default_rng(1).choice([0, 128, 255], (channels, 3, 3, 1)), 1.0, offset, "uint8")
    sums = correlate(centred(x), centred(weights), (1, 1), [(1, 1)] * 2, (1, 1), channels)
    got = acl.depthwise_convolution(x, weights, padding=1, quantization=acl.QuantizationInfo(4096.0, 128))
    assert_same(got, (np.rint(sums / 4096) + 128).clip(0, 255).astype("uint8"))


@pytest.mark.parametrize("channels", [17, 40, 70])
def test_real_values_past_int32_saturate(channels):
    x, weights = quantized(np.ones((3, 4, channels)), 1.0, 0, "int8"), np.ones((channels, 3, 3, 1), "int8")
    bias = np.resize(np.int32([2**31 - 10, 2**29, -8, -9, -(2**29), -(2**31)]), channels)
    got = acl.depthwise_convolution(x, quantized(weights, 1.0), bias, quantization=acl.QuantizationInfo(1 / 16))
    assert_same(got, np.tile(np.resize(np.int8([127, 127, 16, 0, -128, -128]), channels), (1, 2, 1)))


def test_a_large_bias_rounds_once():
    """float32 has no 2^24 + 2^16 + 1, but has one more than it, which is past a tie."""
    x, weights = quantized(np.ones((1, 1, 70)), 1.0, 0, "uint8"), quantized(np.ones((70, 1, 1, 1)), 1.0, 0, "int8")
    bias = np.full(70, 2**24 + 2**16 + 1, "int32")
    got = acl.depthwise_convolution(x, weights, bias, quantization=acl.QuantizationInfo(2.0**17))
    assert_same(got, np.full((1, 1, 70), 129, "uint8"))


@pytest.mark.parametrize("channels", [1, 19])
def test_padding_is_real_zero(channels):
    x = quantized(np.full((3, 3, channels), -99), 1.0, -100, "int8")
    weights = quantized(np.ones((channels, 3, 3, 1)), 1.0, 0, "int8")
    got = acl.depthwise_convolution(x, weights, padding=1, quantization=acl.QuantizationInfo(1.0))
    assert_same(got, np.int8([[4, 6, 4], [6, 9, 6], [4, 6, 4]])[..., None].repeat(channels, 2))


@pytest.mark.parametrize("channels", [3, 40])
def test_codes_give_real_values_to_a_float_output(channels):
    x = quantized(random_array(0, (1, 9, 9, channels), "uint8"), 0.25, 100)
    weights = quantized(random_array(1, (channels, 3, 3, 1), "int8"), np.linspace(0.5, 1, channels))
    bias, out, function = (
        np.arange(channels, dtype="f4"),
        np.empty((1, 7, 7, channels), "f4"),
        acl.DepthwiseConvolutionLayer(),
    )
    function.configure(x, weights, bias, out)
    function.run()
    np.testing.assert_allclose(
        out, correlate(real(x), real(weights), (1, 1), [(0, 0)] * 2, (1, 1), channels) + bias, 1e-6, 1e-5
    )


@pytest.mark.parametrize("channels", [3, 40])
@pytest.mark.parametrize(
    ("activation", "formula"),
    [("relu6", lambda x: x.clip(0, 6)), ("hard_swish", lambda x: x * (x + 3).clip(0, 6) / 6), ("tanh", np.tanh)],
)
def test_activations_keep_nan_to_its_windows(channels, activation, formula):
    x, weights = random_array(0, (1, 9, 9, channels), "float32"), random_array(1, (channels, 3, 3, 1), "float32")
    x[0, 4, 8, 1] = np.nan
    want = formula(correlate(centred(x), centred(weights), (1, 1), [(1, 1)] * 2, (1, 1), channels))
    np.testing.assert_allclose(acl.depthwise_convolution(x, weights, padding=1, activation=activation), want, 0, 1e-5)


@pytest.mark.parametrize(
    ("shape", "size", "stride", "dilation"),
    [
        ((2, 9, 11, 32), 3, 1, 1),
        ((1, 16, 330, 240), 5, 1, 1),
        ((1, 15, 13, 48), 3, 2, 1),
        ((1, 17, 19, 16), 3, 1, 2),
        ((1, 12, 12, 64), 9, 1, 1),
    ],
)
def test_a_curve_is_applied_once_where_the_sums_lie(shape, size, stride, dilation):
    x, weights = random_array(0, shape, "float32"), random_array(1, (shape[3], size, size, 1), "float32")
    padding = size // 2 * dilation
    sums = correlate(centred(x), centred(weights), (stride,) * 2, [(padding,) * 2] * 2, (dilation,) * 2, shape[3])
    call = partial(acl.depthwise_convolution, stride=stride, padding=padding, dilation=dilation, activation="tanh")
    got = check_call(call, x, weights) if shape[0] == 2 else on_guarded(call, x, weights)
    np.testing.assert_allclose(got, np.tanh(sums), 0, 1e-5 * abs(sums).max())


def test_empty_tensors():
    weights, bias = np.ones((20, 3, 3, 1), "float32"), np.arange(20, dtype="float32")
    assert acl.depthwise_convolution(np.ones((0, 5, 5, 20), "float32"), weights).shape == (0, 3, 3, 20)
    assert acl.depthwise_convolution(np.ones((5, 5, 20), "float32"), weights[:0]).shape == (3, 3, 0)
    for shape in ((0, 3, 20), (3, 0, 20)):
        got = acl.depthwise_convolution(np.ones(shape, "float32"), weights, bias, padding=2)
        assert_same(got, np.broadcast_to(bias, (shape[0] + 2, shape[1] + 2, 20)))


def test_bad_arguments_are_refused():
    x, weights = np.ones((5, 5, 4), "float32"), np.ones((4, 3, 3, 1), "float32")
    check_refused(acl.depthwise_convolution, x, weights[:3], match="out a multiple of groups = 4")
    check_refused(acl.depthwise_convolution, x, weights.repeat(4, 3), match="weights must be")
    check_refused(acl.depthwise_convolution, x, weights, dilation=3, match="must fit the padded input")
    status = acl.DepthwiseConvolutionLayer.validate(x, weights, None, None, acl.ConvolutionInfo(groups=2))
    assert "groups must be left out, or the 4 channels" in status.error_description
