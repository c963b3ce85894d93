import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acl
from acl.functions._call import call
from acl.operators.images.resize import Resample
from acl.operators.images.sampling import COORDINATES, ROUNDINGS, SampledAxis, Sampling
from support import (
    SEEDS,
    assert_same,
    check_call,
    check_function,
    check_refused,
    exact_codes,
    quantized,
    random_array,
    random_tensor,
    real,
)

TYPES = ["uint8", "int8", "uint16", "int16", "int32", "float16", "float32"]
MODES = ["nearest", "bilinear", "area", "bicubic"]
MARGIN = 400  # Wider than any filter here.


def cubic(t, a):
    return np.where(t <= 1, (a + 2) * t**3 - (a + 3) * t**2 + 1, a * (t**3 - 5 * t**2 + 8 * t - 4) * (t < 2))


def axis_matrix(extent, outputs, mode, align_corners=False, antialias=False, border="replicate"):
    """The weights of each source pixel, and in a last column of the constant border."""
    i, pixels = np.arange(outputs)[:, None], np.arange(-MARGIN, extent + MARGIN)
    centres = i * (extent - 1) / max(outputs - 1, 1) if align_corners else (i + 0.5) * extent / outputs - 0.5
    if mode == "nearest":
        weights = pixels == (np.floor(centres + 0.5) if align_corners else (2 * i + 1) * extent // (2 * outputs))
    elif mode == "area":
        weights = np.minimum(pixels + 1, (i + 1) * extent / outputs) - np.maximum(pixels, i * extent / outputs)
        weights = weights.clip(0)
    else:
        t = abs(pixels - centres) / (max(extent / outputs, 1) if antialias else 1)
        weights = (1 - t).clip(0) if mode == "bilinear" else cubic(t, -0.5 if antialias else -0.75)
    if antialias and border == "replicate":
        weights = weights * ((pixels >= 0) & (pixels < extent))
    padding = {"replicate": {"mode": "edge"}, "reflect": {"mode": "reflect"}, "constant": {"constant_values": extent}}
    sources = np.pad(np.arange(extent), MARGIN, **padding[border])
    return weights / weights.sum(1, keepdims=True) @ np.eye(extent + 1)[sources]


def exact(x, size, mode="bilinear", border_value=0, **options):
    """For (..., height, width, channels)."""
    values = np.pad(real(x), [(0, 0)] * (len(x.shape) - 3) + [(0, 1), (0, 1), (0, 0)], constant_values=border_value)
    rows, columns = (axis_matrix(*pair, mode, **options) for pair in zip(x.shape[-3:-1], size, strict=True))
    return np.einsum("yh,xw,...hwc->...yxc", rows, columns, values, optimize=True)


def assert_near(got, want):
    if got.dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol=1e-3 if got.dtype == "float16" else 0, atol=3e-6)
    else:
        limits = np.iinfo(got.dtype)
        codes = exact_codes(want, got) if isinstance(got, acl.Tensor) else want.clip(limits.min, limits.max)
        np.testing.assert_allclose(np.asarray(got), codes, rtol=0, atol=1.25 if got.dtype.itemsize == 1 else 0.6)


SIDES = st.integers(1, 70)


@settings(max_examples=120)
@given(
    SEEDS,
    st.tuples(SIDES, SIDES, st.sampled_from([1, 2, 3, 4, 5, 7, 8, 11, 16, 35])),
    st.tuples(SIDES, SIDES),
    st.sampled_from(["uint8", "uint8", *TYPES]),
    st.sampled_from(MODES),
    st.sampled_from(["plain", "align_corners", "antialias"]),
    st.sampled_from(["replicate", "replicate", "reflect", "constant"]),
)
def test_matches_the_weighted_sum(seed, shape, size, dtype, mode, variant, border):
    options = {"border": border, "border_value": 3}
    if variant != "plain" and (mode, variant) not in [("nearest", "antialias"), ("area", "align_corners")]:
        options[variant] = True
    x = random_array(seed, shape, dtype)
    assert_near(acl.resize(x, size, mode, **options), exact(x, size, mode, **options))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("dtype", "shape", "size"),
    [
        ("uint8", (9, 211, 3), (6, 140)),
        ("uint8", (2, 3, 5, 1), (19, 150)),
        ("int8", (20, 330, 1), (18, 23)),
        ("int8", (4, 9, 24), (7, 18)),
        ("int16", (5, 7, 2), (3, 301)),
        ("int32", (5, 140, 2), (9, 33)),
        ("float16", (3, 5, 9), (6, 10)),
        ("float32", (2, 4, 150, 19), (5, 130)),
        ("float32", (11, 100, 3), (10, 67)),
    ],
)
def test_views_tiles_and_tiers(mode, dtype, shape, size):
    x = random_array(0, shape, dtype)
    assert_near(check_call(acl.resize, x, size=size, mode=mode), exact(x, size, mode))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_channels_first_and_planes(mode, dtype):
    x = random_array(1, (2, 3, 7, 19), dtype)
    got = check_call(acl.resize, x, size=(11, 8), mode=mode, layout="NCHW")
    assert_near(got, exact(x[..., None], (11, 8), mode)[..., 0])
    assert_same(acl.resize(x[1], (11, 8), mode, layout="NCHW"), got[1])
    assert_same(acl.resize(x[1, 2], (11, 8), mode), got[1, 2])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
@pytest.mark.parametrize("target", [None, (0.07, 9), (1e-6, 0)])
def test_quantized(mode, dtype, target):
    x = random_tensor(2, (6, 13, 3), dtype)
    got = acl.resize(x, (9, 40), mode, border="constant", quantization=target and acl.QuantizationInfo(*target))
    assert got.quantization == (acl.QuantizationInfo(*target) if target else x.quantization)
    assert_near(got, exact(x, (9, 40), mode, border="constant"))


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_channel_slices(mode, dtype):
    x, joined = random_array(3, (1, 5, 6, 40), dtype)[..., 8:32], random_array(4, (1, 10, 12, 48), dtype)
    want = np.concatenate([acl.resize(x.copy(), (10, 12), mode), joined[..., 24:]], axis=-1)
    acl.resize(x, (10, 12), mode, out=joined[..., :24])
    assert_same(joined, want)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32"])
def test_scale_class(mode, dtype):
    x, out, scale = random_array(5, (2, 40, 60, 3), dtype), np.empty((2, 53, 41, 3), dtype), acl.Scale()
    scale.configure(x, out, acl.ScaleKernelInfo(mode))
    check_function(scale, [x], [out])
    assert_same(out, acl.resize(x, (53, 41), mode))


def test_top_left_sampling():
    x, out, scale = np.float32([[0, 10, 20]]), acl.Tensor(), acl.Scale()
    for mode, want in [("nearest_neighbor", [0, 0, 10, 10, 20, 20]), ("bilinear", [0, 5, 10, 15, 20, 60])]:
        scale.configure(x, out, acl.ScaleKernelInfo(mode, "constant", 100, "top_left"), size=(1, 6))
        scale.run()
        assert_same(out, np.float32([want]))


def onnx_positions(coordinates, extent, outputs, scale, roi):
    """As the operator's specification words them."""
    i, scale = np.arange(outputs), scale or outputs / extent
    half_pixel = (i + 0.5) / scale - 0.5
    return {
        "half_pixel": half_pixel,
        "pytorch_half_pixel": half_pixel * (outputs > 1),
        "half_pixel_symmetric": extent / 2 * (1 - outputs / (scale * extent)) + half_pixel,
        "asymmetric": i / scale,
        "align_corners": i * (extent - 1) / max(outputs - 1, 1),
        "tf_half_pixel_for_nn": half_pixel + 0.5 * (scale != 1),
        "tf_crop_and_resize": (np.linspace(*roi, outputs) if outputs > 1 else np.mean([roi], 1)) * (extent - 1),
    }[coordinates].round(9)


@pytest.mark.parametrize("coordinates", COORDINATES)
@given(
    SEEDS,
    st.sampled_from(["uint8", "int32", "float32"]),
    st.sampled_from([1, 3, 17]),
    st.sampled_from([None, *ROUNDINGS]),
    st.none() | st.tuples(*[st.sampled_from([0.25, 0.6, 1, 1.7, 3])] * 2),
)
def test_onnx_coordinates(coordinates, seed, dtype, channels, rounding, scales):
    rng, x = np.random.default_rng(seed), random_array(seed, (7, 45, channels), dtype)
    size = np.multiply(scales, x.shape[:2]).astype(int) if scales else rng.integers(1, 60, 2)
    roi, want = tuple(map(tuple, rng.integers(-2, 11, (2, 2)) / 8)), real(x)
    mode = acl.InterpolationPolicy.NEAREST if rounding else acl.InterpolationPolicy.BILINEAR
    sampling = Sampling(mode, coordinates, rounding or "floor", scales, roi, border_value=9)
    for axis, extent in enumerate(x.shape[:2]):
        at = onnx_positions(coordinates, extent, size[axis], scales and scales[axis], roi[axis])
        is_inside = ((at >= 0) & (at <= extent - 1)) | (coordinates != "tf_crop_and_resize")
        whole = {"floor": np.floor(at), "ceil": np.ceil(at), "round_prefer_floor": np.ceil(at - 0.5)}
        at = whole.get(rounding, np.floor(at + 0.5)) if rounding else at
        weights = (1 - abs(at.clip(0, extent - 1)[:, None] - np.arange(extent))).clip(0) * is_inside[:, None]
        want = np.moveaxis(np.tensordot(weights, want - 9, (1, axis)), 0, axis) + 9
        indices, shares = SampledAxis(sampling, extent, int(size[axis]), scales and scales[axis], roi[axis]).taps()
        np.testing.assert_allclose(np.einsum("ot,ote->oe", shares, np.eye(extent)[indices]), weights, atol=1e-8)
    got = call("resize", Resample, (x,), None, sampling=sampling, size=size)
    np.testing.assert_allclose(got, want, rtol=0, atol={"uint8": 1.25, "int32": 5, "float32": 1e-5}[dtype])


@pytest.mark.parametrize("extent", [9, 10, 3001])
def test_a_rounded_scale_is_the_fraction_that_it_stands_for(extent):
    sampling = Sampling(acl.InterpolationPolicy.NEAREST, rounding="floor", scales=(1, float(np.float32(1 / 3))))
    x = np.arange(extent, dtype="float32")[None]
    assert_same(
        call("resize", Resample, (x,), None, sampling=sampling, size=(1, extent // 3)), x[:, 1::3][:, : extent // 3]
    )


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_border_that_is_not_finite_reaches_only_its_taps(value):
    got = acl.resize(np.ones((3, 20), "float32"), (6, 40), border="constant", border_value=value)
    assert_same(got, np.pad(np.ones((4, 38), "float32"), 1, constant_values=value))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
@pytest.mark.parametrize("channels", [1, 3, 9, 64, 75])
@pytest.mark.parametrize("size", [(8, 24), (2, 3), (4, 96)])
def test_ties_to_even(dtype, channels, size):
    for offset in (4, 7):
        x = quantized(random_array(offset, (4, 6, channels), dtype), 0.5, offset)
        got = call("resize", Resample, (x,), None, sampling=Sampling(), size=size, ties_to_even=True)
        assert_same(got, (np.rint(exact(x, size) / 0.5) + offset).astype(dtype))


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(("mode", "width"), [("area", 1), ("area", 37), ("bilinear", 32)])
def test_halving_is_the_mean_of_four(dtype, channels, mode, width):
    x = random_array(9, (2, 6, 2 * width, channels), dtype)
    means = real(x).reshape(2, 3, 2, width, 2, channels).mean((2, 4))
    got = check_call(acl.resize, x, size=(3, width), mode=mode)
    np.testing.assert_allclose(got, means if dtype == "float32" else np.rint(means), rtol=0, atol=1e-6)


def test_aligned_corners_at_size_one():
    assert_same(acl.resize(np.float32([[2, 4], [6, 8]]), (1, 3), align_corners=True), np.float32([[2, 3, 4]]))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("channels", [1, 3, 12, 19])
def test_the_same_size_copies_even_nan_and_infinity(mode, channels):
    x = random_array(6, (5, 21, channels), "float32")
    x[1, 3], x[3, 9] = np.nan, np.inf
    assert_same(acl.resize(x, x.shape[:2], mode), x)


@pytest.mark.parametrize("options", [{"mode": "area"}, {"mode": "bicubic", "antialias": True}, {}])
@pytest.mark.parametrize("level", [0, 77, 255])
def test_a_flat_image_stays_flat(options, level):
    for size in [(1, 1), (17, 23), (100, 301)]:
        assert (acl.resize(np.full((90, 130), level, "uint8"), size, **options) == level).all()


def test_halving_keeps_the_brightness():
    x = random_array(7, (128, 128), "uint8")
    assert abs(acl.resize(x, (64, 64)).mean() - x.mean()) < 0.05


@pytest.mark.parametrize("dtype", ["bool", "int64", "float64"])
def test_nearest_takes_any_type(dtype):
    x = random_array(8, (4, 9), dtype)
    assert_same(acl.resize(x, (8, 27), "nearest"), x.repeat(2, 0).repeat(3, 1))


def test_an_empty_batch():
    assert acl.resize(np.zeros((0, 4, 4, 3), "uint8"), (2, 2**24)).shape == (0, 2, 2**24, 3)


@pytest.mark.parametrize(
    ("x", "options", "match"),
    [
        (np.zeros((4, 4), "uint8"), {"size": (0, 3)}, "size"),
        (np.zeros((4, 4), "uint8"), {"size": 3}, "height, width"),
        (np.zeros((4, 4), "uint8"), {"size": (1, 2**31 - 1)}, "from 1 to 16777216"),
        (np.zeros((4, 4), "uint8"), {"mode": "lanczos"}, "mode"),
        (np.zeros((4, 4), "uint8"), {"mode": "nearest", "antialias": True}, "antialias"),
        (np.zeros((4, 4), "uint8"), {"mode": "area", "align_corners": True}, "align_corners"),
        (np.zeros((4, 4), "uint8"), {"out": np.zeros((2, 3), "uint8")}, "out must be"),
        (np.zeros((4, 4), "uint8"), {"quantization": acl.QuantizationInfo(1.0)}, "quantized"),
        (quantized(np.zeros((2, 4), "uint8"), [1.0, 2.0]), {}, "one scale"),
        (np.zeros((4, 4), "int64"), {}, r"astype\('float32'\)"),
        (np.zeros((4, 4), "uint8"), {"border_value": np.nan}, "a finite number"),
        (np.zeros((0, 4), "uint8"), {}, "at least one row"),
        (np.zeros(4, "uint8"), {}, "must be a batch"),
    ],
)
def test_refusals(x, options, match):
    check_refused(acl.resize, x, match=match, **{"size": (2, 2)} | options)


def test_validate():
    x = acl.TensorInfo((4, 4, 3), "uint8")
    assert acl.Scale.validate(x, acl.TensorInfo((9, 2, 3), "uint8"))
    assert "out must be" in acl.Scale.validate(x, acl.TensorInfo((9, 2, 4), "uint8")).error_description
    assert "ScaleKernelInfo" in acl.Scale.validate(x, x, "bilinear").error_description
