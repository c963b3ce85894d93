import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import acl
from acl.functions._call import call as call_operator
from acl.operators.pooling import Pooling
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
)

Q = acl.QuantizationInfo
CALLS = {"max": acl.max_pool2d, "avg": acl.avg_pool2d, "l2": acl.l2_pool2d}


def windows_along(extent, size, stride, padding, dilation, ceil_mode):
    """For each output, its real positions and the number of positions within the padding."""
    before, after = padding
    room = extent + before + after - (size - 1) * dilation - 1
    count = (math.ceil if ceil_mode else math.floor)(room / stride) + 1
    count -= ceil_mode and (count - 1) * stride >= extent + before
    taps = [[index * stride - before + tap * dilation for tap in range(size)] for index in range(count)]
    return [([at for at in each if 0 <= at < extent], sum(at < extent + after for at in each)) for each in taps]


def each_window(x, size, stride, padding, dilation=None, ceil_mode=False, exclude_padding=False):
    """For (batch, *spatial, channels): an output's index, its elements along axis 1, their positions, the divisor."""
    extents = x.shape[1:-1]
    along = zip(extents, size, stride, padding, dilation or [1] * len(size), strict=True)
    axes = [list(enumerate(windows_along(*each, ceil_mode))) for each in along]
    flat = x.reshape(x.shape[0], -1, x.shape[-1])
    for chosen in itertools.product(*axes):
        positions = np.ravel_multi_index(np.ix_(*(places for _, (places, _) in chosen)), extents).ravel()
        divisor = len(positions) if exclude_padding else math.prod(counted for _, (_, counted) in chosen)
        yield tuple(index for index, _ in chosen), flat[:, positions], positions, divisor


def reference(formula, x, **window):
    results = {index: formula(*rest) for index, *rest in each_window(x, **window)}
    shape = [index + 1 for index in max(results)]
    return np.stack(list(results.values()), 1).reshape(x.shape[0], *shape, x.shape[-1])


REAL = {
    "max": lambda values, _, divisor: values.max(1),
    "avg": lambda values, _, divisor: values.sum(1) / divisor,
    "l2": lambda values, _, divisor: np.sqrt((values**2).sum(1) / divisor),
}


def exact_mean(x, offset=0, **window):
    def mean(values, positions, divisor):
        total = values.sum(1) + (divisor - len(positions)) * offset
        return np.where(total < 0, -1, 1) * ((2 * abs(total) + divisor) // (2 * divisor))

    return reference(mean, x.astype(object), **window).astype(x.dtype)


def pooled(call, x, layout, check=check_call, **options):
    """Pools channels-last data in either layout."""
    if layout == "NHWC":
        return check(call, x, **options)

    def moved(tensor, source, target):
        array = np.moveaxis(np.asarray(tensor), source, target).copy()
        return acl.Tensor(array, tensor.quantization) if isinstance(tensor, acl.Tensor) else array

    result = check(call, moved(x, -1, 1), layout=layout, **options)
    return tuple(moved(each, 1, -1) for each in result) if isinstance(result, tuple) else moved(result, 1, -1)


def check_values(kind, x, layout="NHWC", call=None, quantization=None, check=check_call, **window):
    got = pooled(call or CALLS[kind], x, layout, check, quantization=quantization, **window)
    array, own = np.asarray(x), getattr(x, "quantization", None)
    if kind == "max" and quantization is None:
        assert_same(got, reference(REAL["max"], array, **window))
    elif kind == "avg" and quantization is None and array.dtype.kind != "f":
        assert_same(got, exact_mean(array, own.offset if own else 0, **window))
    elif own:
        assert abs(got.numpy() - exact_codes(reference(REAL[kind], real(x), **window), got)).max() <= 0.6
    elif array.dtype.kind == "f":
        tolerance = {2: 1e-3, 4: 1e-6, 8: 1e-14}[array.itemsize]
        np.testing.assert_allclose(got, reference(REAL[kind], real(x), **window), tolerance, tolerance)
    else:
        want = reference(REAL[kind], real(x), **window).clip(None, np.iinfo(array.dtype).max)
        np.testing.assert_allclose(got.astype("float64"), want, 1e-14, 0.5)


@st.composite
def cases(draw, rank=2):
    def per_axis(low, high):
        return draw(st.tuples(*[st.integers(low, high)] * rank))

    size = per_axis(1, 5 if rank == 2 else 3)
    window = {
        "size": size,
        "stride": per_axis(1, 4),
        "padding": tuple(draw(st.tuples(st.integers(0, each - 1), st.integers(0, each - 1))) for each in size),
        "dilation": draw(st.sampled_from([(1,) * rank, per_axis(1, 3)])),
        "ceil_mode": draw(st.booleans()),
        "exclude_padding": draw(st.booleans()),
    }
    *others, width = per_axis(2, 9)
    extents = (*others, draw(st.sampled_from([width, 1, 23, 75])))
    channels = draw(st.sampled_from([1, 2, 3, 5, 9, 17, 33, 70]))
    along = zip(extents, *(window[key] for key in ("size", "stride", "padding", "dilation")), strict=True)
    axes = [windows_along(*each, window["ceil_mode"]) for each in along]
    assume(all(axes) and all(places for axis in axes for places, _ in axis))
    return (draw(st.integers(1, 2)), *extents, channels), draw(st.sampled_from(["NHWC", "NHWC", "NCHW"])), window


@pytest.mark.parametrize("kind", CALLS)
@given(case=cases(), dtype=st.sampled_from(INTEGERS + FLOATS), seed=SEEDS)
def test_any_window(kind, case, dtype, seed):
    shape, layout, window = case
    check_values(kind, random_array(seed, shape, dtype), layout, **window)


@pytest.mark.parametrize("kind", CALLS)
@given(
    case=cases(), dtype=st.sampled_from(CODES), exponent=st.none() | st.floats(-4, 4) | st.floats(-120, 120), seed=SEEDS
)
def test_quantized(kind, case, dtype, exponent, seed):
    shape, layout, window = case
    quantization = None if exponent is None else random_tensor(seed + 1, (), dtype, 2**exponent).quantization
    check_values(kind, random_tensor(seed, shape, dtype, 1.0), layout, quantization=quantization, **window)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
@pytest.mark.parametrize("channels", [3, 133])
def test_every_type(dtype, channels):
    x = random_array(0, (1, 3, 14, channels), dtype)
    for kind in CALLS:
        check_values(kind, x, size=(3, 3), stride=(2, 2), padding=((1, 1), (1, 1)))


def checked_once(call, x, **options):
    return call(guarded(x), **options)


@pytest.mark.parametrize(("dtype", "channels"), [("float32", 1), ("uint8", 1), ("int8", 1), ("uint8", 3)])
@pytest.mark.parametrize("kind", ["max", "avg"])
def test_small_windows_at_every_end_of_a_row(kind, dtype, channels):
    rng = np.random.default_rng(0)
    for width in [*range(5, 20), 31, 32, 33, 63, 64, 65, 66, 127, 128, 129, 130, 261]:
        size = int(rng.choice([2, 3, 3, 4, 5]))
        before, after = rng.integers(max(size - 3, 0), min(size, 3)), rng.integers(size)
        window = {
            "size": (size, size),
            "stride": (2, 2 if channels == 3 else rng.integers(1, 3)),
            "padding": ((before, after),) * 2,
            "ceil_mode": bool(rng.integers(2)),
            "exclude_padding": bool(rng.integers(2)),
        }
        check_values(kind, random_array(rng, (1, 5, width, channels), dtype), check=checked_once, **window)


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 9), ("int8", 24), ("int8", 63), ("float32", 11)])
@pytest.mark.parametrize(("size", "padding"), [(2, 0), (3, 1)])
def test_halving_pixels_smaller_than_a_vector(dtype, channels, size, padding):
    x = random_array(0, (2, 14, 10, channels), dtype)
    for kind in ("max", "avg"):
        check_values(kind, x, size=(size, size), stride=(2, 2), padding=((padding, padding),) * 2)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8"])
@pytest.mark.parametrize(("width", "channels", "stride"), [(5, 70, 1), (7, 64, 2), (4, 600, 1), (701, 3, 1)])
def test_3x3_windows_share_their_rows(dtype, width, channels, stride):
    x = random_array(0, (1, 4 if width > 9 else 16, width, channels), dtype)
    for kind in ("max", "avg"):
        check_values(kind, x, size=(3, 3), stride=(stride, stride), padding=((1, 1),) * 2, exclude_padding=True)


@given(cases(rank=3), st.sampled_from(list(CALLS)), st.sampled_from(["int8", "float32"]), SEEDS)
def test_volumes(case, kind, dtype, seed):
    shape, layout, window = case
    x = random_array(seed, (*shape[:3], min(shape[3], 9), shape[4]), dtype)
    check_values(kind, x, layout, getattr(acl, f"{kind}_pool3d"), **window)


@pytest.mark.parametrize(
    ("shape", "size", "stride"),
    [
        ((1, 4, 3001, 3), 2, 2),
        ((1, 3, 2500, 2), 3, 1),
        ((1, 90, 61, 1), 3, 2),
        ((1, 13, 14, 40), 13, 1),
        ((2, 50, 70, 3), 24, 23),
        ((1, 66, 66, 9), 60, 40),
    ],
)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_many_bands_and_large_windows(shape, size, stride, dtype):
    x, pad = random_array(0, shape, dtype), (size - 1) // 2
    for kind in ("max", "avg"):
        check_values(kind, x, size=(size, size), stride=(stride, stride), padding=((pad, pad),) * 2)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_every_small_divisor_rounds_every_sum_exactly(dtype):
    low = np.iinfo(dtype).min
    for divisor in [*range(1, 17), 49, 127, 128, 129]:
        sums = np.arange(255 * divisor + 1)
        x = ((sums + np.arange(divisor)[:, None]) // divisor + low).astype(dtype)
        totals = sums + low * divisor
        want = np.sign(totals) * ((2 * abs(totals) + divisor) // (2 * divisor))
        assert_same(acl.global_avg_pool2d(x[None])[0, 0], want.astype(dtype))


@given(cases(), st.sampled_from(INTEGERS + FLOATS), SEEDS)
def test_indices_are_the_first_maximum_or_nan(case, dtype, seed):
    shape, layout, window = case
    x = random_array(seed, shape, dtype)
    if x.dtype.kind == "f":
        x = np.where(x > 2, np.nan, np.where(x < -1, -np.inf, x.round())).astype(dtype)
    want = reference(lambda values, positions, _: positions[values.argmax(1)], x, **window)
    values, indices = pooled(acl.max_pool2d, x, layout, return_indices=True, **window)
    assert_same(indices, want.astype("int64"))
    assert_same(values, reference(REAL["max"], x, **window))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("channels", [1, 19, 70])
@pytest.mark.parametrize("size", [2, 3])
def test_nan_propagates_from_anywhere(dtype, channels, size):
    for row, column in np.ndindex(size, size):
        x = np.resize([1, np.inf, -np.inf, 2], (size, size, 1)).repeat(channels, 2).astype(dtype)
        x[row, column] = np.nan
        assert np.isnan(acl.max_pool2d(np.tile(x, (2, 19, 1)), size, 2)).all()


@pytest.mark.parametrize("stride", [1, 2])
def test_nan_reaches_only_the_windows_that_hold_it(stride):
    x = random_array(stride, (21, 9, 70), "float32")
    x[x > 2] = np.nan
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (0, 1))[::stride, ::stride]
    assert np.isnan(x).any()
    assert_same(acl.max_pool2d(x, 3, stride), windows.max((-2, -1)))


def test_known_faults_of_other_libraries():
    f32 = np.float32
    assert_same(acl.max_pool2d(np.full((2, 2, 3), -7, "int8"), 2, padding=1), np.full((2, 2, 3), -7, "int8"))
    values, indices = acl.max_pool2d(np.full((2, 4), -np.inf, f32), 2, return_indices=True)
    assert (values.tolist(), indices.tolist()) == ([[-np.inf, -np.inf]], [[0, 2]])
    assert_same(acl.avg_pool2d(f32([[3, 6, 9, 12]]), (1, 3), (1, 2), (0, 1), ceil_mode=True), f32([[3, 9, 6]]))
    assert_same(acl.max_pool2d(f32([[1, 2, 3]]), (1, 2), padding=(0, 1), ceil_mode=True), f32([[1, 3]]))
    assert_same(acl.avg_pool2d(quantized(np.full((40, 40), 250), 0.5, 3, "uint8"), 40), np.uint8([[250]]))
    assert_same(
        acl.avg_pool2d(quantized(np.full((2, 2), 190), 0.5, 100, "uint8"), 3, 1, 1), np.full((2, 2), 140, "uint8")
    )
    assert_same(acl.global_avg_pool2d(np.full((80, 80, 1), 20, "float16")), np.float16([[[20]]]))


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize(
    "shape", [(2, 7, 7, 200), (1, 31, 45, 3), (3, 1, 1, 5), (2, 4, 5, 515), (1, 4, 4, 2051), (1, 7, 5, 1030)]
)
def test_global_pooling(layout, shape):
    x = random_array(0, shape, "float32")
    for kind, formula in REAL.items():
        want = formula(real(x).reshape(shape[0], -1, shape[3]), None, shape[1] * shape[2])[:, None, None]
        np.testing.assert_allclose(pooled(getattr(acl, f"global_{kind}_pool2d"), x, layout), want, 1e-6, 1e-6)
    codes, whole = random_tensor(0, shape, "int8"), {"size": shape[1:3], "stride": (1, 1), "padding": ((0, 0),) * 2}
    assert_same(pooled(acl.global_avg_pool2d, codes, layout), exact_mean(codes.numpy(), **whole))


@given(cases(), st.sampled_from([("float32", 1e20), ("float32", 5e37), ("float32", 1e-30), ("float64", 1e200)]), SEEDS)
def test_l2_of_squares_that_leave_the_range(case, magnitude, seed):
    (shape, layout, window), (dtype, scale) = case, magnitude
    scales = np.resize([scale, 1, 1 / scale if dtype == "float64" else 0], shape[-1])
    x = (random_array(seed, shape, dtype) * scales).astype(dtype)
    want = reference(REAL["l2"], x / np.where(scales, scales, 1), **window) * scales
    np.testing.assert_allclose(pooled(acl.l2_pool2d, x, layout, **window), want, 1e-6)


def to_even(x, out=None, **options):
    options = {"info": acl.PoolingLayerInfo, "ties_to_even": True, "quantization": None} | options
    return call_operator("pooling", Pooling, (x,), out, **options)


def check_ties_to_even(kind, x, layout, scale, **window):
    wanted = Q(scale, x.quantization.offset if scale == 1 else 3)
    got = pooled(to_even, x, layout, type=kind, quantization=wanted, **window)
    codes = np.rint(reference(REAL[kind], real(x), **window) / scale) + wanted.offset
    assert_same(got, codes.clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max).astype(x.dtype))


@given(cases(), st.sampled_from(["avg", "avg", "max"]), st.sampled_from(CODES), st.sampled_from([1, 1, 2]), SEEDS)
def test_ties_to_even_about_the_offset(case, kind, dtype, scale, seed):
    shape, layout, window = case
    check_ties_to_even(kind, random_tensor(seed, shape, dtype, 1.0), layout, scale, **window)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("size", [(2, 2), (2, 3), (8, 16), (14, 14)])
def test_whole_planes_round_ties_to_even(layout, size):
    for seed, dtype in enumerate(CODES):
        x = random_tensor(seed, (1, *size, 300), dtype, 1.0)
        check_ties_to_even("avg", x, layout, 1, size=size, stride=size, padding=((0, 0),) * 2)


def test_long_sums_stay_accurate():
    for shape in [(300, 400, 8), (1, 200_000, 1)]:
        np.testing.assert_allclose(acl.global_avg_pool2d(np.full(shape, 0.1, "float32")), 0.1, 1e-5)
    assert acl.global_avg_pool2d(np.full((1100, 1100), 2**31 - 1, "int32")).item() == 2**31 - 1
    assert acl.global_avg_pool2d(np.full((300, 300), 65535, "uint16")).item() == 65535


def test_huge_windows_cost_no_more_than_the_input():
    x, size = quantized(np.full((3, 3, 2), 9), 1.0, 4, "uint8"), 2**31 - 1
    assert acl.avg_pool2d(x, size, padding=size // 2).numpy().tolist() == [[[4, 4]]]
    assert acl.max_pool2d(x, size, padding=size // 2, quantization=Q(0.5)).numpy().tolist() == [[[10, 10]]]


def test_same_padding_puts_the_odd_pixel_last():
    assert_same(acl.max_pool2d(np.uint8([[5, 1, 2, 7, 3]]), (1, 2), 2, "SAME"), np.uint8([[5, 7, 3]]))


def test_an_image_a_plane_and_an_empty_batch():
    x = random_array(0, (1, 6, 8, 3), "uint8")
    batch = acl.avg_pool2d(x, 2)
    assert_same(acl.avg_pool2d(x[0], 2), batch[0])
    assert_same(acl.avg_pool2d(x[0].transpose(2, 0, 1), 2, layout="nchw"), batch[0].transpose(2, 0, 1))
    assert_same(acl.avg_pool2d(x[0, ..., 1], 2), batch[0, ..., 1])
    assert_same(acl.avg_pool2d(x[:0], 2), batch[:0])


def test_out_may_be_the_input():
    x = random_array(0, (9, 9, 40), "int8")
    want = acl.max_pool2d(x, 3, 1, 1)
    assert_same(acl.max_pool2d(x, 3, 1, 1, out=x), want)


@pytest.mark.parametrize(
    ("shape", "info"),
    [
        ((1, 60, 60, 40), acl.PoolingLayerInfo("max", 3, stride=2, padding=1)),
        ((1, 200, 300, 3), acl.PoolingLayerInfo("avg", 3, stride=2, padding=1)),
        ((1, 2, 9000, 3), acl.PoolingLayerInfo("avg", 2)),
        ((2, 30, 28, 28), acl.PoolingLayerInfo("l2", 2, layout="NCHW")),
        ((1, 14, 14, 1000), acl.PoolingLayerInfo("avg")),
    ],
)
def test_the_class_splits_its_window(shape, info):
    x, out, function = random_array(0, shape, "float32"), acl.Tensor(), acl.PoolingLayer()
    function.configure(x, out, info)
    check_function(function, [x], [out])
    assert function.window.num_iterations(function.split_dimension) > 10
    assert function.border_mode.name == ("REPLICATE" if info.type.name == "MAX" else "CONSTANT")
    assert function.border_size.top == info.padding[0][0]


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
def test_unpooling_restores_the_maxima(layout, dtype):
    x = (np.arange(2 * 6 * 8 * 4).reshape(2, 6, 8, 4) * 37 % 101).astype(dtype)
    values, indices = acl.max_pool2d(x, 2, layout=layout, return_indices=True)
    axes = (1, 2) if layout == "NHWC" else (2, 3)
    want = np.where(x == values.repeat(2, axes[0]).repeat(2, axes[1]), x, 0).astype(dtype)
    assert_same(check_call(acl.max_unpool2d, values, indices, size=2, layout=layout), want)


def test_unpooling_fills_with_the_offset_and_checks_its_indices():
    values, out, function = (
        quantized([[9]], 1.0, 3, "uint8"),
        acl.Tensor(np.zeros((3, 2), "uint8"), Q(1.0, 3)),
        acl.MaxUnpoolingLayer(),
    )
    function.configure(values, np.int64([[2]]), out, acl.PoolingLayerInfo("max", 2))
    function.run()
    assert out.numpy().tolist() == [[3, 3], [9, 3], [3, 3]]
    for index in (-1, 4):
        check_refused(
            acl.max_unpool2d, values, np.int64([[index]]), 2, out=np.ones((2, 2), "uint8"), match="from 0 to 3"
        )


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"size": 2, "stride": 0}, "avg_pool2d: stride must be an integer from 1"),
        ({"size": 0}, "size must be"),
        ({"size": 5}, "must fit the padded input"),
        ({"size": 2.0}, "size must be"),
        ({"size": 2**64}, "size must be"),
        ({"size": (2, 2, 2)}, "size must be an integer or 2 of them"),
        ({"size": 2, "padding": 2}, "real element"),
        ({"size": 2, "padding": -1}, "padding must be"),
        ({"size": 2, "padding": "valid"}, "padding must be"),
        ({"size": 2, "padding": 1, "dilation": 5}, "real element"),
        ({"size": 2, "layout": "HWNC"}, "layout must be"),
        ({"size": 2, "ceil_mode": "yes"}, "ceil_mode must be"),
        ({"size": 2, "return_indices": True}, "only max pooling"),
        ({"size": 2, "quantization": Q(1.0)}, "can't have a quantization"),
        ({"size": 4}, r"out must be float32 \(1, 1\), got float32 \(2, 2\)"),
    ],
)
def test_bad_arguments(options, match):
    acl.avg_pool2d(np.ones((4, 4), "float32"), 2, out=np.zeros((2, 2), "float32"))
    check_refused(acl.avg_pool2d, np.ones((4, 4), "float32"), out=np.zeros((2, 2), "float32"), match=match, **options)


def test_bad_inputs():
    check_refused(acl.max_pool2d, np.ones(4), 2, match=r"x must be a batch \(NHWC\)")
    check_refused(acl.global_avg_pool2d, np.ones((0, 4)), match="real element")


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("channels", [1, 3, 40])
@pytest.mark.parametrize(
    "call",
    [
        lambda x: acl.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
        lambda x: acl.avg_pool2d(x, 3, 2, "same", exclude_padding=True),
        lambda x: acl.l2_pool2d(x, 5, 1),
        lambda x: acl.global_avg_pool2d(x),
        lambda x: acl.global_max_pool2d(x.transpose(2, 0, 1).copy(), layout="NCHW"),
    ],
)
def test_new_sizes_need_no_planning(call, channels, dtype):
    check_binds_late(call, lambda rng: [random_array(rng, (*rng.integers(6, 40, 2), channels), dtype)], 30)
