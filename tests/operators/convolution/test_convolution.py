import functools

import numpy as np
import pytest

import acl
from acl.operators.convolution import Convolution, winograd
from support import assert_same, check_call, check_function, check_refused, quantized, random_array, real
from support.convolutions import KINDS, LAYOUTS, check_geometry, random_geometry, through
from support.taps import centred, check_random_case, correlate, moved_first

CLASSES = [acl.GEMMConvolutionLayer, acl.GEMMConv2d, acl.DirectConvolutionLayer, acl.WinogradConvolutionLayer]
Q = acl.QuantizationInfo
check = functools.partial(check_geometry, acl.conv2d)


@pytest.fixture(params=[winograd.SMALL, winograd.LARGE], ids=["2x2", "4x4"])
def winograd_size(request, monkeypatch):
    monkeypatch.setattr(winograd, "best_variant", lambda _: request.param)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_geometry(kind, layout):
    rng = np.random.default_rng(0)
    for _ in range(16):
        check(rng, kind, layout=layout, **random_geometry(rng, 2))


@pytest.mark.parametrize(
    ("function", "kind"),
    [(function, kind) for function in CLASSES[:3] for kind in KINDS[: 2 if function is CLASSES[2] else 4]],
)
def test_each_method_on_any_geometry(function, kind):
    rng = np.random.default_rng(1)
    for layout in LAYOUTS * 7:
        check_geometry(through(function), rng, kind, layout=layout, **random_geometry(rng, 2))


@pytest.mark.usefixtures("winograd_size")
@pytest.mark.parametrize("kind", ["float32", "float16"])
def test_winograd_on_floats(kind):
    rng = np.random.default_rng(2)
    for layout in LAYOUTS * 7:
        geometry = random_geometry(rng, 2, size=(3, 3), stride=(1, 1), dilation=(1, 1))
        check_geometry(through(acl.WinogradConvolutionLayer), rng, kind, layout=layout, **geometry)
    check_geometry(through(acl.WinogradConvolutionLayer), rng, kind, (1, 8, 9, 1030), 35, (3, 3))


@pytest.mark.usefixtures("winograd_size")
@pytest.mark.parametrize(("height", "width"), [(13, 16), (16, 15), (15, 13), (1, 21), (21, 1)])
def test_winograd_tiles_that_overhang_the_result(height, width):
    x, weights = random_array(0, (3, height, width, 9), "int8") // 16, random_array(1, (20, 3, 3, 9), "int8") // 16
    padded = np.pad(x.astype("int64"), ((0, 0), (1, 1), (1, 1), (0, 0)))
    want = np.einsum("nyxcij,fijc->nyxf", np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2)), weights)
    got = through(acl.WinogradConvolutionLayer)(x.astype("float32"), weights.astype("float32"), None, padding=1)
    assert_same(np.rint(got).astype("int64"), want)


@pytest.mark.parametrize("kind", ["float32", "float16"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_winograd_with_weights_transformed_in_registers(monkeypatch, kind, layout):
    monkeypatch.setattr(winograd, "best_variant", lambda _: winograd.FUSED)
    rng, call = np.random.default_rng(3), through(acl.WinogradConvolutionLayer)
    for shape, filters, groups in (((1, 7, 7, 144), 70, 1), ((3, 1, 9, 32), 6, 2), ((2, 30, 21, 48), 17, 1)):
        check_geometry(call, rng, kind, shape, filters, (3, 3), layout=layout, groups=groups)


@pytest.mark.parametrize("height", [4, 5, 7, 8])
@pytest.mark.parametrize("width", [4, 5, 6, 7, 8, 9])
def test_winograd_skips_only_what_a_small_image_lacks(monkeypatch, height, width):
    monkeypatch.setattr(winograd, "best_variant", lambda _: winograd.FUSED)
    x, weights = random_array(height, (3, height, width, 48), "float32"), random_array(width, (9, 3, 3, 48), "float32")
    want = correlate(centred(x), centred(weights), (1, 1), [(1, 1)] * 2, (1, 1), 1)
    got = through(acl.WinogradConvolutionLayer)(x, weights, None, padding=1)
    np.testing.assert_allclose(got, want, atol=1e-5 * abs(want).max())


@pytest.mark.parametrize("variant", [winograd.SMALL, winograd.LARGE, winograd.FUSED], ids=["2x2", "4x4", "fused"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("shape", "dilation", "padding"),
    [
        ((2, 13, 14), (2, 2), ((2, 2), (2, 2))),
        ((1, 23, 11), (4, 3), ((4, 0), (3, 6))),
        ((3, 5, 30), (5, 1), ((10, 5), (0, 2))),
        ((1, 19, 19), (6, 9), ((0, 0), (0, 0))),
    ],
)
def test_winograd_on_the_phases_of_a_dilation(monkeypatch, variant, layout, shape, dilation, padding):
    monkeypatch.setattr(winograd, "best_variant", lambda _: variant)
    monkeypatch.setattr(winograd, "_plain_cycles", lambda _: 1e30)
    rng, options = np.random.default_rng(4), {"dilation": dilation, "padding": padding}
    for kind in ["float32", "float16"] if variant is winograd.FUSED else KINDS:
        for groups in (1, 2):
            check(rng, kind, (*shape, 32), 22, (3, 3), layout=layout, groups=groups, **options)
    x, weights = acl.TensorInfo((*shape, 32), "float32"), acl.TensorInfo((22, 3, 3, 32), "float32")
    assert Convolution(x, weights, **options).kernel.label == "fp32_winograd"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("stride", "dilation"), [(1, 2), (2, 2), (2, 3), (3, 2), (1, 40)])
def test_dilated_windows_of_a_wide_image(kind, stride, dilation):
    rng, options = np.random.default_rng(5), {"stride": (1, stride), "dilation": (2, dilation)}
    for layout in LAYOUTS:
        shape, padding = (1, 6, 301, 9), ((1, 0), (3, 5))
        check_geometry(through(acl.GEMMConv2d), rng, kind, shape, 11, (2, 5), layout=layout, padding=padding, **options)


@pytest.mark.usefixtures("winograd_size")
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("rounding", ["nearest_even", "single", "double"])
def test_winograd_on_codes_is_exact(dtype, rounding):
    rng = np.random.default_rng(3)
    for channels, filters in ((1, 3), (7, 70), (48, 17), (131, 16), (501, 70)):
        x = quantized(random_array(rng, (2, 9, 14, channels), dtype), 0.5, 77)
        weights = quantized(random_array(rng, (filters, 3, 3, channels), "int8"), rng.uniform(0.5, 1, filters))
        inputs = x, weights, rng.integers(-9999, 9999, filters, "int32")
        options = {"padding": ((1, 2), (1, 0)), "rounding": rounding, "quantization": Q(300 * channels**0.5, 5)}
        got, want = (through(each)(*inputs, **options) for each in (acl.WinogradConvolutionLayer, acl.GEMMConv2d))
        assert_same(got, want)


@pytest.mark.usefixtures("winograd_size")
@pytest.mark.parametrize("channels", [226, 227, 228, 453, 3640, 3642, 14563])
def test_winograd_sums_at_their_limits(channels):
    x, weights = np.full((9, 9, channels), -128, "int8"), np.full((5, 3, 3, channels), -128, "int8")
    got = through(acl.WinogradConvolutionLayer)(x, weights, None)
    assert_same(got, np.full((7, 7, 5), 9 * channels * 128 * 128, "int32"))


@pytest.mark.parametrize("variant", [winograd.SMALL, winograd.LARGE, winograd.FUSED], ids=["2x2", "4x4", "fused"])
@pytest.mark.parametrize("value", [1e4, -1e9, 1e30, np.inf, np.nan])
def test_winograd_keeps_an_outlier_in_its_windows(monkeypatch, variant, value):
    monkeypatch.setattr(winograd, "best_variant", lambda _: variant)
    rng, weights = np.random.default_rng(0), random_array(1, (37, 3, 3, 16), "float32")
    bias, residual = random_array(2, 37, "float32"), random_array(3, (2, 13, 14, 37), "float32")
    x = random_array(4, (2, 13, 14, 16), "float32")
    for where in [tuple(rng.integers(x.shape)) for _ in range(3)] + [(1, 7)]:
        x[where] = value
    with np.errstate(invalid="ignore"):
        want = correlate(centred(x), centred(weights), (1, 1), [(1, 1)] * 2, (1, 1), 1) + bias + residual
        scale = correlate(abs(centred(x)), np.ones(weights.shape), (1, 1), [(1, 1)] * 2, (1, 1), 1)
        got = np.asarray(through(acl.WinogradConvolutionLayer)(x, weights, bias, residual=residual, padding=1))
        is_finite = np.isfinite(want)
        assert (abs(got - want) <= 1e-5 * scale)[is_finite].all()
    np.testing.assert_array_equal(got[~is_finite], want[~is_finite])


@pytest.mark.usefixtures("winograd_size")
@pytest.mark.parametrize(("channels", "groups"), [(1, 1), (3, 1), (8, 4), (6, 2)])
def test_winograd_keeps_nan_in_its_window_and_its_group(channels, groups):
    x, weights = np.ones((1, 9, 10, channels), "float32"), np.ones((4, 3, 3, channels // groups), "float32")
    x[0, 5, 6, 0] = np.nan
    got = through(acl.WinogradConvolutionLayer)(x, weights, None, groups=groups)
    np.testing.assert_allclose(got, correlate(centred(x), centred(weights), (1, 1), [(0, 0)] * 2, (1, 1), groups), 1e-5)


@pytest.mark.parametrize("function", [acl.ConvolutionLayer, *CLASSES[:2], CLASSES[3]])
@pytest.mark.parametrize("rounding", ["nearest_even", "double"])
@pytest.mark.parametrize("groups", [1, 18])
def test_a_large_bias_does_not_wrap(function, rounding, groups):
    x = quantized(np.full((5, 6, 18), 127), 1.0, 0, "int8")
    weights = quantized(
        np.resize([127, -127, 1], 18)[:, None, None, None] * np.ones((3, 3, 18 // groups)), 1.0, 0, "int8"
    )
    bias = np.int32([2**31 - 1, -(2**31), 2**26] * 6)
    got = through(function)(x, weights, bias, groups=groups, rounding=rounding, quantization=Q(2.0**25))
    assert_same(got, np.broadcast_to(np.int8([64, -64, 2] * 6), (3, 4, 18)))


@pytest.mark.parametrize(("shape", "size"), [((1, 3, 4, 3700), (3, 3)), ((1, 185, 186, 1), (184, 184))])
@pytest.mark.parametrize("kind", ["codes", "bytes"])
def test_deep_filters_of_codes(shape, size, kind):
    def reference(x, weights):
        return np.einsum("nyxchw,fhwc->nyxf", np.lib.stride_tricks.sliding_window_view(x, size, (1, 2)), weights)

    check_random_case(np.random.default_rng(0), acl.conv2d, reference, (shape, (5, *size, shape[-1])), kind)


@pytest.mark.parametrize("function", CLASSES)
def test_deep_floats_are_summed_in_blocks(function):
    x, weights = np.full((3, 5, 7001), 0.1, "float32"), np.ones((5, 3, 3, 7001), "float32")
    np.testing.assert_allclose(through(function)(x, weights, np.ones(5, "float32")), 6301.9, 3e-5)


@pytest.mark.parametrize("kind", ["float32", "codes"])
@pytest.mark.parametrize(
    ("shape", "filters", "size", "options"),
    [
        ((1, 40, 37, 3), 32, (3, 3), {"stride": 2}),
        ((1, 30, 33, 3), 24, (7, 7), {"stride": 2, "layout": "NCHW"}),
        ((1, 3, 700, 5), 3, (3, 3), {}),
        ((1, 3, 700, 5), 3, (3, 5), {"layout": "NCHW"}),
        ((2, 9, 107, 3), 40, (3, 3), {"stride": 2}),
        ((1, 4, 243, 2), 16, (3, 5), {"dilation": 2, "layout": "NCHW"}),
        ((1, 2, 500, 4), 48, (2, 4), {"groups": 2, "padding": [(3, 0), (270, 5)]}),
        ((1, 70, 70, 24), 24, (3, 3), {}),
        ((1, 300, 2, 16), 20, (3, 3), {}),
        ((2, 22, 23, 32), 80, (3, 3), {}),
        ((1, 5, 6, 300), 150, (3, 3), {}),
        ((1, 4, 4, 2200), 70, (1, 1), {}),
        ((1, 1, 2000, 2), 3, (1, 3), {"dilation": (1, 500), "layout": "NCHW"}),
        ((1, 2, 700, 16), 20, (1, 7), {"dilation": (1, 12)}),
        ((1, 1, 300, 28), 3, (1, 3), {"dilation": (1, 2), "stride": (1, 3), "layout": "NCHW"}),
        ((1, 1, 9, 8), 9, (1, 3), {"dilation": (1, 50)}),
        ((1, 1, 20, 1400), 9, (1, 3), {"dilation": (1, 2)}),
        ((1, 4, 5, 20), 9, (3, 3), {"stride": 2**31 - 1}),
        ((1, 9, 20, 64), 64, (3, 3), {"groups": 16}),
    ],
)
def test_large_images_and_filters_are_cut_up(kind, shape, filters, size, options):
    check(np.random.default_rng(4), kind, shape, filters, size, **options)


@pytest.mark.parametrize("kind", ["float32", "float16", "codes"])
@pytest.mark.parametrize(
    ("channels", "filters", "size", "layout"),
    [(3, 20, 3, "NHWC"), (3, 5, 3, "NCHW"), (32, 32, 3, "NHWC"), (20, 17, 1, "NHWC"), (20, 17, 1, "NCHW")],
)
def test_views(kind, channels, filters, size, layout):
    check(np.random.default_rng(5), kind, (2, 9, 13, channels), filters, (size, size), layout=layout, run=check_call)


@pytest.mark.parametrize("kind", ["float32", "float16"])
def test_long_rows_of_few_channels(kind):
    rng, call = np.random.default_rng(6), through(acl.GEMMConv2d)
    for layout in LAYOUTS * 8:
        case = random_geometry(rng, 2, stride=rng.integers(1, 4, 2))
        case["shape"] = (1, case["shape"][1], rng.integers(160, 300), case["groups"] * rng.integers(1, 4))
        check_geometry(call, rng, kind, layout=layout, **case)
    check(rng, kind, (1, 4, 99, 3), 32, (3, 3), run=check_call)


@pytest.mark.parametrize("kind", ["codes", "bytes"])
@pytest.mark.parametrize("filters", [5, 16, 24, 32, 40, 70])
def test_codes_in_colour_windows(kind, filters):
    rng = np.random.default_rng(filters)
    for layout in LAYOUTS * 3:
        shape = (1, *rng.integers(1, 30, 2), rng.choice([3, 3, 3, 4]))
        check(rng, kind, shape, filters, (3, 3), layout=layout, stride=rng.integers(1, 3))


@pytest.mark.parametrize("kind", ["codes", "bytes"])
@pytest.mark.parametrize("channels", [7, 8, 16, 21, 24, 32])
def test_shallow_pointwise_codes(kind, channels):
    """Their weights stay in registers, and their blocks are tall."""
    rng = np.random.default_rng(channels)
    for filters, pixels in ((5, 3), (16, 1100), (24, 41), (40, 1030), (96, 401), (144, 259)):
        check(rng, kind, (1, 1, pixels, channels), filters, (1, 1))


@pytest.mark.parametrize("kind", ["float32", "codes"])
@pytest.mark.parametrize("filters", [5, 8, 13, 16])
def test_results_of_one_vector_at_every_remainder_of_rows(kind, filters):
    rng = np.random.default_rng(filters)
    for pixels in range(15, 25):
        check(rng, kind, (1, 1, pixels, 37), filters, (1, 1))
        check(rng, kind, (1, 2, pixels, 7), filters, (2, 3))


@pytest.mark.parametrize("filters", [4, 8, 16, 32])
@pytest.mark.parametrize("channels", [8, 40])
@pytest.mark.parametrize(
    "view",
    [
        lambda room: room[:, :12, :2, :],
        lambda room: room[:, :2, :12].swapaxes(1, 2),
        lambda room: room[:, 11::-1, ::-1],
        lambda room: room[:, :12, :, : room.shape[-1] // 2],
        lambda room: room[:, :12],
    ],
    ids=["crop", "transposed", "reversed", "half of the channels", "dense"],
)
def test_narrow_pixels_of_codes_share_a_store_only_where_they_adjoin(filters, channels, view):
    room = np.full((1, 13, 12, filters), 77, "int8")
    want = room.copy()
    *extents, filters = view(room).shape
    x, weights = random_array(0, (*extents, channels), "int8"), random_array(1, (filters, 1, 1, channels), "int8")
    view(want)[...] = np.rint(x.astype("int64") @ weights[:, 0, 0].T / 512).clip(-128, 127)
    acl.conv2d(quantized(x, 1.0), quantized(weights, 1.0), out=quantized(view(room), 512.0))
    assert_same(room, want)


@pytest.mark.parametrize("filters", [5, 16, 24, 32, 70])
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("has_one_more", [False, True])
def test_a_first_layer_of_symmetric_weights(filters, dtype, has_one_more):
    """Runs of twelve weights that end in three zeros are colour windows too, unless one filter's doesn't."""
    x = quantized(random_array(0, (1, 13, 21, 4), dtype), 1.0, 9)
    codes = random_array(1, (filters, 3, 3, 4), "int8")
    codes[:, :, 2, 1:] = 0
    codes[-1, 2, 2, 3] = 100 * has_one_more
    for image, weights in ((x.numpy(), codes), (x.numpy()[..., :3], codes[..., :3])):
        sums = correlate(image.astype("int64") - 9, weights.astype("int64"), (2, 2), [(1, 1)] * 2, (1, 1), 1)
        got = acl.conv2d(
            quantized(image, 1.0, 9), quantized(weights, 1.0), stride=2, padding=1, quantization=Q(512.0, 99)
        )
        assert_same(got, (np.rint(sums / 512) + 99).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype))


@pytest.mark.parametrize("function", CLASSES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_classes(function, layout):
    shapes = (2, 19, 30, 24), (70, 3, 3, 24), (2, 19, 30, 70)
    x, weights, residual = (random_array(0, shape, "float32") for shape in shapes)
    x, weights, residual = map(moved_first, (x, weights, residual)) if layout == "NCHW" else (x, weights, residual)
    layer, out = function(), acl.Tensor()
    layer.configure(x, weights, None, out, acl.ConvolutionInfo(1, "same", layout=layout), residual=residual)
    check_function(layer, [x, residual], [out])
    assert layer.method.name == ["GEMM", "GEMM_CONV2D", "DIRECT", "WINOGRAD"][CLASSES.index(function)]
    np.testing.assert_allclose(out, acl.conv2d(x, weights, padding=1, layout=layout) + residual, 0, 1e-3)


@pytest.mark.parametrize(
    ("shape", "weights", "options", "method"),
    [
        ((14, 14, 64), (64, 1, 1, 64), {}, "GEMM"),
        ((56, 56, 64), (64, 3, 3, 64), {}, "WINOGRAD"),
        ((56, 56, 64), (64, 5, 5, 64), {}, "WINOGRAD"),
        ((56, 56, 64), (64, 3, 3, 64), {"stride": 3}, "GEMM_CONV2D"),
        ((3, 99, 99), (4, 3, 5, 5), {"layout": "NCHW"}, "DIRECT"),
        ((9, 9, 8), (8, 3, 3, 1), {"groups": 8}, "DEPTHWISE"),
    ],
)
def test_the_method_suits_the_shapes(shape, weights, options, method):
    layer = acl.ConvolutionLayer()
    layer.configure(np.ones(shape, "f4"), np.ones(weights, "f4"), None, acl.Tensor(), acl.ConvolutionInfo(**options))
    assert layer.method is acl.ConvolutionMethod[method]


@pytest.mark.parametrize("dtype", ["uint8", "int8", "float32"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("groups", "channels", "filters"), [(8, 4, 4), (6, 2, 1), (4, 3, 2), (7, 8, 8)])
def test_small_groups_equal_separate_convolutions(dtype, layout, groups, channels, filters):
    x = random_array(0, (1, groups * channels, 9, 10), dtype)
    weights = random_array(1, (groups * filters, channels, 3, 3), dtype)
    options = {"layout": "NCHW", "padding": 1}
    if dtype != "float32":
        options["quantization"] = Q(200.0)

    def tensors(x, weights):
        return (
            (x, weights)
            if dtype == "float32"
            else (quantized(x, 1, 9), quantized(weights, 1, 128 * (dtype == "uint8")))
        )

    parts = zip(np.split(x, groups, 1), np.split(weights, groups), strict=True)
    want = np.concatenate([acl.conv2d(*tensors(*part), **options) for part in parts], 1)
    axes = list(map("NCHW".index, layout))
    inputs = tensors(x.transpose(axes), weights.transpose(axes))
    for function in (acl.GEMMConv2d, acl.WinogradConvolutionLayer):
        got = through(function)(*inputs, None, groups=groups, **options | {"layout": layout})
        np.testing.assert_allclose(got, want.transpose(axes), 0, 1e-3)


def test_weights_are_read_once():
    x, weights, layer, out = np.ones((4, 4, 2), "f4"), np.ones((3, 3, 3, 2), "f4"), acl.ConvolutionLayer(), acl.Tensor()
    layer.configure(x, weights, None, out)
    layer.prepare()
    weights[:], x[:] = 0, 2
    layer.run()
    assert_same(out, np.full((2, 2, 3), 36, "f4"))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("channels", "filters", "size"), [(3, 3, 5), (3, 64, 7), (64, 64, 3), (2048, 512, 3)])
def test_scratch_is_small_for_a_large_image(dtype, layout, channels, filters, size):
    shapes = (1, 2160, 3840, channels), (filters, size, size, channels)
    infos = [acl.TensorInfo([shape[axis] for axis in map("NHWC".index, layout)], dtype) for shape in shapes]
    for method in [None, "gemm", "gemm_conv2d", "direct"][: 3 + (dtype == "float32")]:
        program = Convolution(*infos, padding="same", layout=layout, method=method).program()
        assert program.scratch_bytes + program.workspace_bytes < 4e6


def test_padding_is_real_zero():
    x, weights = (
        quantized(np.full((1, 3, 3, 1), -99), 1.0, -100, "int8"),
        quantized(np.ones((1, 3, 3, 1)), 1.0, 0, "int8"),
    )
    assert_same(
        acl.conv2d(x, weights, padding=1, quantization=Q(1.0)).numpy()[0, ..., 0],
        np.int8([[4, 6, 4], [6, 9, 6], [4, 6, 4]]),
    )


def test_same_padding_counts_the_dilation():
    got = acl.conv2d(np.float32([[1, 2, 3, 4, 5]]), np.ones((1, 1, 3, 1), "float32"), padding="same", dilation=2)
    assert_same(got, np.float32([[4, 6, 9, 6, 8]]))


def test_scales_follow_their_filters_across_groups():
    x, weights = (
        quantized([[[[1, 2, 3, 4]]]], 1.0, 0, "int8"),
        quantized(np.ones((4, 1, 1, 2)), [1, 2, 4, 8], 0, "int8"),
    )
    assert_same(acl.conv2d(x, weights, groups=2, quantization=Q(1.0)), np.int8([[[[3, 6, 28, 56]]]]))


@pytest.mark.parametrize(
    ("rounding", "codes"), [("nearest_even", [1, 2, -2, -2]), ("single", [1, 3, -2, -1]), ("double", [2, 3, -3, -2])]
)
def test_ties(rounding, codes):
    x, weights = quantized([[5, 10, -10, -6]], 1.0, 0, "int8"), quantized([[[[1]]]], 1.0, 0, "int8")
    assert_same(acl.conv2d(x, weights, rounding=rounding, quantization=Q(4.0)), np.int8([codes]))


def test_codes_give_real_values_to_a_float_output():
    x = quantized(random_array(0, (1, 9, 9, 40), "uint8"), 0.25, 100)
    weights = quantized(random_array(1, (21, 3, 3, 40), "int8"), np.linspace(0.5, 1, 21))
    bias, out, layer = np.arange(21, dtype="f4"), np.empty((1, 7, 7, 21), "f4"), acl.ConvolutionLayer()
    layer.configure(x, weights, bias, out)
    layer.run()
    np.testing.assert_allclose(
        out, correlate(real(x), real(weights), (1, 1), [(0, 0)] * 2, (1, 1), 1) + bias, 1e-6, 1e-2
    )


@pytest.mark.parametrize("function", CLASSES)
@pytest.mark.parametrize(
    ("activation", "formula"),
    [("relu6", lambda x: x.clip(0, 6)), ("hard_swish", lambda x: x * (x + 3).clip(0, 6) / 6), ("tanh", np.tanh)],
)
def test_activations_keep_nan(function, activation, formula):
    x, weights = random_array(0, (1, 12, 20, 5), "float32"), random_array(1, (32, 3, 3, 5), "float32")
    x[0, 0, 0, 1] = np.nan
    want = formula(correlate(centred(x), centred(weights), (1, 1), [(0, 0)] * 2, (1, 1), 1))
    np.testing.assert_allclose(through(function)(x, weights, None, activation=activation), want, 0, 2e-4)


@pytest.mark.parametrize("function", [acl.ConvolutionLayer, *CLASSES])
def test_empty_tensors(function):
    weights, bias, call = np.ones((20, 3, 3, 4), "float32"), np.arange(20, dtype="float32"), through(function)
    assert call(np.ones((0, 5, 5, 4), "float32"), weights, None).shape == (0, 3, 3, 20)
    assert call(np.ones((5, 5, 4), "float32"), weights[:0], None).shape == (3, 3, 0)
    for shape in ((0, 3, 4), (3, 0, 4), (3, 3, 0)):
        got = call(np.ones(shape, "float32"), weights[..., : shape[2]], bias, padding=2)
        assert_same(got, np.broadcast_to(bias, (shape[0] + 2, shape[1] + 2, 20)))


def test_out_may_be_the_input_or_the_residual():
    x, weights = random_array(0, (9, 9, 16), "float32"), random_array(1, (16, 3, 3, 16), "float32")
    want = acl.conv2d(x, weights, padding=1, residual=x)
    assert_same(acl.conv2d(x, weights, padding=1, residual=x, out=x), want)


def test_bad_arguments_are_refused():
    x, weights = np.ones((5, 5, 4), "float32"), np.ones((6, 3, 3, 4), "float32")
    check_refused(acl.conv2d, x, weights[..., :3], match=r"conv2d: weights must be .* in = 4")
    check_refused(acl.conv2d, x, weights[..., :1], groups=4, match="out a multiple of groups = 4")
    check_refused(acl.conv2d, x, weights[0], match=r"weights must be \(out, kh, kw, in / groups\)")
    check_refused(acl.conv2d, x, weights, dilation=3, match="must fit the padded input")
    check_refused(acl.conv2d, x, weights, stride=0, match="stride must be")
    check_refused(acl.conv2d, x, weights, np.ones(5, "float32"), match="bias must be")
    check_refused(acl.conv2d, x, weights, residual=x, match="residual must have the result's shape")
    check_refused(acl.conv2d, x, weights.astype("float16"), match="one float type")
    codes = [quantized(each, 1.0, 0, "int8") for each in (x, weights)]
    check_refused(acl.conv2d, *codes, match="quantization")
    for function, inputs, info, text in (
        (acl.WinogradConvolutionLayer, (x, weights), acl.ConvolutionInfo(2), "a stride and a dilation of 1"),
        (acl.DirectConvolutionLayer, (x.astype("int8"), weights.astype("int8")), None, "float32 or float16"),
        (acl.ConvolutionLayer, (x, weights), acl.Conv3dInfo(), "info must be a ConvolutionInfo"),
    ):
        assert text in function.validate(*inputs, None, None, info).error_description
