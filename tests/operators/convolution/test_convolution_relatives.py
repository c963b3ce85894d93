"""Transposed, 1-D and 3-D convolution."""

import numpy as np
import pytest

import acl
from acl.operators.convolution import VolumeConvolution, volume
from support import assert_same, check_call, check_function, check_refused, quantized, random_array
from support.convolutions import KINDS, LAYOUTS, check_geometry, random_geometry


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("call", "rank"), [(acl.conv1d, 1), (acl.conv3d, 3)])
def test_any_geometry(kind, layout, call, rank):
    rng = np.random.default_rng(rank)
    for _ in range(8):
        check_geometry(call, rng, kind, layout=layout, **random_geometry(rng, rank))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_transposed_geometry(kind, layout):
    rng = np.random.default_rng(0)
    for _ in range(10):
        case = random_geometry(rng, 2)
        extents, extra = np.minimum(case["shape"][1:3], 8), rng.integers(np.maximum(case["stride"], case["dilation"]))
        full = (extents - 1) * case["stride"] + (case["size"] - 1) * case["dilation"] + 1 + extra
        case["shape"] = (case["shape"][0], *extents, case["shape"][3])
        case["padding"] = case["padding"] * (case["padding"].sum(1) < full)[:, None]
        check_geometry(acl.conv_transpose2d, rng, kind, layout=layout, output_padding=extra, **case)


@pytest.mark.parametrize("kind", ["float32", "codes"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("width", "stride", "padding", "extra"),
    [(2, 2, (0, 0), 0), (40, 10, (15, 15), 0), (23, 9, (4, 1), 3), (3, 7, (1, 0), 2), (9, 4, (2, 5), 1)],
)
def test_the_phases_of_a_single_filter_are_joined(kind, layout, width, stride, padding, extra):
    rng, options = np.random.default_rng(width), {"stride": (2, stride), "padding": [(0, 0), padding]}
    for shape in ((2, 3, 14, 26), (1, 2, 1, 3)):
        check_geometry(
            acl.conv_transpose2d, rng, kind, shape, 1, (2, width), layout=layout, output_padding=(0, extra), **options
        )


@pytest.mark.parametrize("kind", ["float32", "codes"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("channels", "options"),
    [
        (24, {}),
        (3, {"stride": (2, 1, 2), "padding": [(3, 0), (14, 1), (0, 2)]}),
        (17, {"groups": 17}),
        (34, {"groups": 34, "dilation": (2, 1, 2), "stride": (1, 2, 1)}),
    ],
)
def test_volumes_are_cut_into_boxes(monkeypatch, kind, layout, channels, options):
    monkeypatch.setattr(volume, "_STACK_BYTES", 100)
    check_geometry(
        acl.conv3d, np.random.default_rng(1), kind, (2, 3, 27, 25, channels), 34, (3, 3, 3), layout=layout, **options
    )


@pytest.mark.parametrize("kind", ["float32", "codes"])
@pytest.mark.parametrize(("groups", "layout"), [(1, "NHWC"), (1, "NCHW"), (20, "NHWC"), (20, "NCHW")])
@pytest.mark.parametrize(
    ("call", "extents", "options"),
    [
        (acl.conv1d, (21,), {}),
        (acl.conv3d, (3, 4, 5), {}),
        (acl.conv_transpose2d, (4, 5), {"stride": 2, "output_padding": 1}),
    ],
)
def test_views(kind, groups, layout, call, extents, options):
    shape, size, rng = (2, *extents, 20), (3,) * len(extents), np.random.default_rng(2)
    check_geometry(call, rng, kind, shape, 20, size, layout=layout, groups=groups, run=check_call, **options)


@pytest.mark.parametrize(
    ("function", "info", "call", "extents"),
    [
        (acl.Conv1D, acl.Conv1dInfo, acl.conv1d, (900,)),
        (acl.Conv3D, acl.Conv3dInfo, acl.conv3d, (5, 12, 13)),
        (acl.DeconvolutionLayer, acl.ConvolutionInfo, acl.conv_transpose2d, (12, 13)),
    ],
)
def test_the_classes(function, info, call, extents):
    x, weights = (
        random_array(0, (2, *extents, 12), "float32"),
        random_array(1, (20, *[3] * len(extents), 12), "float32"),
    )
    layer, out = function(), acl.Tensor()
    layer.configure(x, weights, weights.ravel()[:20], out, info(2, "same", activation="relu"))
    check_function(layer, [x], [out])
    assert_same(out, call(x, weights, weights.ravel()[:20], stride=2, padding="same", activation="relu"))
    assert_same(call(x[1], weights, stride=2), call(x, weights, stride=2)[1])
    assert call(x[:0], weights).shape == (0, *call(x, weights).shape[1:])
    assert call(x, weights[:0]).shape == (*call(x, weights).shape[:-1], 0)
    assert (call(x[..., :0], weights[..., :0], np.ones(20, "float32")) == 1).all()


def test_signals_and_causal_padding():
    got = acl.conv1d(np.float32([1, 2, 3, 4]), np.float32([[[10], [1]]]), padding=[(1, 0)])
    assert_same(got, np.float32([1, 12, 23, 34]))


@pytest.mark.parametrize(
    ("taps", "options", "row"),
    [
        ([1, 10, 100], {}, [1, 10, 102, 20, 200]),
        ([1, 10, 100], {"padding": "same"}, [1, 10, 102, 20]),
        ([1, 10, 100], {"padding": (0, 1), "output_padding": (0, 1)}, [10, 102, 20, 200]),
        ([3], {"padding": "same"}, [3, 0, 6, 0]),
    ],
)
def test_a_transposed_row(taps, options, row):
    weights = np.float32(taps).reshape(1, 1, -1, 1)
    assert_same(acl.conv_transpose2d(np.float32([[1, 2]]), weights, stride=(1, 2), **options), np.float32([row]))


def test_gaps_hold_the_bias_and_no_nan():
    x, weights = np.full((2, 2, 1), np.inf, "float32"), np.ones((1, 1, 1, 1), "float32")
    got = acl.conv_transpose2d(x, weights, np.float32([7]), stride=1000)
    assert got.shape == (1001, 1001, 1) and np.isinf(got[::1000, ::1000]).all() and (got == 7).sum() == got.size - 4


def test_deep_transposed_filters_are_exact_or_saturate():
    x, weights = np.full((2, 2, 8000), 255, "uint8"), np.full((1, 4, 4, 8000), 255, "uint8")
    assert acl.conv_transpose2d(x, weights, stride=2).max() == 4 * 8000 * 255 * 255
    deeper = [np.concatenate([each, each], -1) for each in (x, weights)]
    assert_same(acl.conv_transpose2d(*deeper)[0, :3, 0], np.int32([1, 2, 2]) * 16000 * 255 * 255)
    assert acl.conv_transpose2d(*deeper).max() == 2**31 - 1


def test_scales_may_count_their_axis_from_the_end():
    weights = acl.Tensor(np.ones((2, 1, 1), "int8"), acl.QuantizationInfo([1, 2], axis=-3))
    got = acl.conv1d(quantized([[3]], 1.0, 0, "int8"), weights, quantization=acl.QuantizationInfo(1.0))
    assert_same(got, np.int8([[3, 6]]))


@pytest.mark.parametrize("channels", [3, 16])
def test_workspace_is_small_for_large_frames(channels):
    x, weights = (
        acl.TensorInfo((2, 2160, 3840, channels), "float32"),
        acl.TensorInfo((16, 3, 3, 3, channels), "float32"),
    )
    program = VolumeConvolution(x, weights, padding=(1, 0, 1), stride=(2, 1, 1)).program()
    assert program.scratch_bytes + program.workspace_bytes < 4e6


def test_bad_arguments_are_refused():
    x, weights = np.ones((5, 5, 4), "float32"), np.ones((6, 3, 3, 4), "float32")
    check_refused(
        acl.conv_transpose2d, x, weights, stride=2, output_padding=2, match="output_padding must be less than"
    )
    check_refused(acl.conv_transpose2d, x, weights, padding=4, match="padding must leave some of the result")
    check_refused(acl.conv_transpose2d, x[:0], weights, match="x must have pixels")
    check_refused(acl.conv1d, x, weights, match=r"conv1d: weights must be \(out, kw, in / groups\)")
    check_refused(acl.conv1d, x, weights[:, 0], padding=(1, 2), match="padding must be")
    check_refused(acl.conv3d, x[None], weights, match=r"conv3d: weights must be \(out, kd, kh, kw, in / groups\)")
    check_refused(acl.conv3d, x[None], weights[:, None], stride=(1, 1), match="stride must be an integer or 3 of them")
    assert (
        "a Conv3dInfo"
        in acl.Conv3D.validate(x[None], weights[:, None], None, None, acl.ConvolutionInfo()).error_description
    )
    check_refused(
        acl.conv_transpose2d, x, np.ones((0, 2**20, 2**20, 4), "float32"), stride=2**20, match="at most 65536"
    )
    check_refused(acl.conv3d, x[None], np.ones((0, 2**30, 1, 1, 4), "float32"), padding="same", match="to 65536")
    with pytest.raises(MemoryError):
        acl.conv3d(x[None], weights[:, None], padding=2**16)
