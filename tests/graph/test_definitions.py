"""Corners of ONNX's operators, with the values that its specification gives."""

from unittest import mock

import numpy as np
import pytest

from acl.graph.network.definitions import blocks
from support.networks import assert_near, load, normal, result
from support.onnx_files import node

f16, f32, i8, u8, i32, i64 = np.float16, np.float32, np.int8, np.uint8, np.int32, np.int64
MICROSOFT = {"domain": "com.microsoft"}


@pytest.mark.parametrize(
    ("nodes", "x", "wanted"),
    [
        ([node("LpNormalization", "x")], [[600, 800], [6e-5, 8e-5]], [[0.6, 0.8]] * 2),
        ([node("GlobalLpPool", "x")], [[[300] * 4]], [[[600]]]),
        ([node("LpPool", "x", kernel_shape=[4])], [[[300] * 4]], [[[600]]]),
        ([node("CumSum", "x,zero", "sums"), node("ReduceMax", "sums")], [1] * 5000, [5000]),
        ([node("Einsum", "x", equation="ij->j")], [[1, 2]] * 5000, [5000, 10000]),
        ([node("Gemm", "x,x", alpha=0.001, transB=1)], [[300] * 10], [[900]]),
        ([node("Mean", "x,x,x")], [50000], [50000]),
        ([node("SkipLayerNormalization", "x,x,ones", **MICROSOFT)], [[[0, 50000]]], [[[-1, 1]]]),
        (
            [node("Mul", "x,x", "a"), node("ReduceSum", "a", "b"), node("Sqrt", "b", "c"), node("Div", "x,c")],
            [3000, 4000],
            [0.6, 0.8],
        ),
        (
            [node("Mul", "x,x", "a"), node("NonZero", "ones", "b"), node("NonZero", "x", "c"), node("Sqrt", "a")],
            [3000, 4000],
            [3000, 4000],
        ),
        (
            [node("Conv", "x,w", "c"), node("BatchNormalization", "c,one,nought,nought,tiny", epsilon=0.0)],
            [[[2**-12]]],
            [[[64]]],
        ),
    ],
)
def test_float16_is_held_in_float32_within_and_between_operators(nodes, x, wanted):
    constants = {"zero": i64(0), "ones": f16([1, 1]), "w": f16([[[256]]]), "one": f16([1]), "nought": f16([0])}
    y = result(nodes, {"x": f16(x)}, constants | {"tiny": f16([2**-20])})
    assert y.dtype == f16
    np.testing.assert_allclose(y, wanted, rtol=2e-3)


def test_float16_stays_wide_past_a_size_that_comes_from_the_data():
    nodes = [node("Mul", "x,x", "squares"), node("Reshape", "squares,shape", "turned"), node("Sqrt", "turned")]
    assert result(nodes, {"x": f16([3000, 4000]), "shape": i64([2, 1])}).tolist() == [[3000], [4000]]


def test_a_cast_to_float16_rounds():
    nodes = [node("Cast", "x", "half", to=10), node("Cast", "half", to=1)]
    assert result(nodes, {"x": f32([2049, 1e5])}).tolist() == [2048, np.inf]


@pytest.mark.parametrize(
    ("base", "exponent", "wanted"),
    [
        (f16([-1, -1]), i32([4097, 4098]), [-1, 1]),
        (f32([-1, -1, 2, -2]), i64([2**40 + 1, 2**40, -2, 3]), [-1, 1, 0.25, -8]),
        (i64([1, -1, -1, 5, 3]), i64([-4, -5, -2, -1, 39]), [1, -1, 1, 0, 3**39]),
    ],
)
def test_an_integer_exponent_is_taken_exactly(base, exponent, wanted):
    assert result([node("Pow", "x,n")], {"x": base, "n": exponent}).tolist() == wanted


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(("padding", "wanted"), [("border", 7), ("reflection", 7), ("zeros", 0)])
def test_grid_sample_at_any_distance(mode, padding, wanted):
    x = np.full((1, 1, 3, 5), 7 if wanted else np.nan, f32)
    grid = f32([[[[6, 0], [-3e7, 0.1], [0, 1e9], [1e30, -1e30]]]])
    y = result([node("GridSample", "x,grid", mode=mode, padding_mode=padding)], {"x": x, "grid": grid})
    np.testing.assert_allclose(y, wanted, rtol=1e-5)


def test_a_region_of_no_height_has_no_samples():
    inputs = {"x": np.ones((1, 1, 6, 6), f32), "boxes": f32([[1, 3, 4, 3], [1, 1, 4, 4]]), "owners": i64([0, 0])}
    assert_near(result([node("RoiAlign", "x,boxes,owners")], inputs).ravel(), [0, 1])


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_nearest_resizing_by_a_fifth_takes_evenly_spaced_pixels(dtype):
    resize = node("Resize", "x,,scales", nearest_mode="floor")
    assert result([resize], {"x": np.arange(20, dtype=dtype)}, {"scales": f32([0.2])}).tolist() == [2, 7, 12, 17]


def test_integer_products_take_a_scale_for_each_matrix():
    scale = f32([[[1, 2]], [[3, 4]]])
    constants = {"s": f32(1), "z": u8(0), "b": np.ones((2, 5, 2), u8), "bs": scale, "bz": u8(0 * scale)}
    y = result([node("QLinearMatMul", "a,s,z,b,bs,bz,s,z")], {"a": np.ones((2, 1, 5), u8)}, constants)
    np.testing.assert_array_equal(y, 5 * scale)


@pytest.mark.parametrize("given", [(), ("b",), ("b", "s", "bs")])
@pytest.mark.parametrize("dtype", [u8, i8])
def test_a_quantized_sum_rounds_ties_to_even(dtype, given):
    """GELU's `erf + 1`, as ONNX Runtime quantizes it, is a tie for every code."""
    low, steps = np.iinfo(dtype).min, np.arange(256)
    values = {"s": f32(2 / 255), "az": dtype(low + 128), "b": np.full(1, low + 255, dtype), "bs": f32(1 / 255)}
    inputs = {"a": dtype(low + steps)} | {name: values.pop(name) for name in given}
    y = result([node("QLinearAdd", "a,s,az,b,bs,z,s,z", **MICROSOFT)], inputs, values | {"z": dtype(low)})
    np.testing.assert_array_equal(y, low + np.rint(steps - 0.5))


def test_a_quantized_sum_saturates_in_steps_too_fine_to_count():
    inputs = {"a": u8([130, 100, 128, 140]), "b": u8([127, 129, 128, 116])}
    constants = {"s": f32(1e10), "z": u8(128), "fine": f32(1e-30)}
    y = result([node("QLinearAdd", "a,s,z,b,s,z,fine,z", **MICROSOFT)], inputs, constants)
    assert y.tolist() == [255, 0, 128, 128]


def test_a_quantized_gemm_broadcasts_its_bias():
    constants = {"s": f32(1), "z": u8(0), "b": i8([[2, 2]]), "bs": f32([1, 3]), "bz": i8([0, 0]), "c": i32([5])}
    assert result([node("QGemm", "a,s,z,b,bs,bz,c", **MICROSOFT)], {"a": u8([[1]])}, constants).tolist() == [[7, 21]]


def test_an_integer_product_has_no_greatest_depth():
    inputs = {"a": np.full((1, 50000), 3, u8), "b": np.full((50000, 1), 2, u8), "zero": u8(1)}
    assert result([node("MatMulInteger", "a,b,zero")], inputs).item() == 200000


def test_hardmax_flattened_its_input_before_opset_13():
    assert result([node("Hardmax", "x")], {"x": f32([[[1, 5], [4, 3]]])}, opset=11).tolist() == [[[0, 1], [0, 0]]]


def test_a_vector_is_one_channel_to_batch_normalization():
    layer = node("BatchNormalization", "x,two,two,two,four", epsilon=0.0)
    assert result([layer], {"x": f32([1, 5])}, {"two": f32([2]), "four": f32([4])}).tolist() == [1, 5]


@pytest.mark.parametrize(
    ("layer", "shape", "wanted"),
    [
        (node("Resize", "x,,,sizes"), (0, 2, 3, 3), (0, 2, 5, 5)),
        (node("AveragePool", "x", kernel_shape=[1, 4]), (1, 2, 3, 3), (1, 2, 3, 0)),
    ],
)
def test_a_result_may_be_empty(layer, shape, wanted):
    assert result([layer], {"x": np.ones(shape, f32)}, {"sizes": i64(wanted)}).shape == wanted


@pytest.mark.parametrize(("reduction", "wanted"), [("none", [5, 6]), ("mul", [15, 48])])
def test_an_empty_index_addresses_the_whole_tensor(reduction, wanted):
    inputs = {"x": f32([1, 2]), "at": np.zeros((2, 0), i64), "new": f32([[3, 4], [5, 6]])}
    assert result([node("ScatterND", "x,at,new", reduction=reduction)], inputs).tolist() == wanted


def test_seeded_draws_are_one_stream_for_all_shapes():
    def draws(*lengths):
        model = load([node("RandomUniformLike", "x", seed=3.0)], {"x": normal(0, 1)}, varying=True)
        return np.concatenate([model.run(normal(0, length))["y"] for length in lengths])

    np.testing.assert_array_equal(draws(1, 2, 3, 0, 4), draws(10))


@pytest.mark.parametrize(("quant_type", "wanted"), [(0, [2, -2 / 3, 0, -0.5]), (1, [-0.789835, 0.881420, -2, 2])])
def test_bitsandbytes_codes_stand_for_levels_with_the_high_half_first(quant_type, wanted):
    nodes = [node("MatMulBnb4", "x,codes,peak", K=2, N=2, block_size=16, quant_type=quant_type, **MICROSOFT)]
    y = result(nodes, {"x": np.eye(2, dtype=f32)}, {"codes": u8([0x3C, 0x0F]), "peak": f32([2])})
    assert_near(y.T.ravel(), wanted)


def test_a_fused_product_may_have_its_rows_before_its_batch():
    a, b = normal(0, 4, 2, 3, 5), normal(1, 6, 2, 3, 5)
    y = result([node("FusedMatMul", "a,b", transBatchA=1, transBatchB=1, transB=1, **MICROSOFT)], {"a": a, "b": b})
    assert_near(y, np.einsum("mijk,nijk->ijmn", a, b))


def test_bitsandbytes_weights_are_worked_out_once_for_all_traces():
    nodes = [node("MatMulBnb4", "x,codes,peaks", K=256, N=64, block_size=64, quant_type=1, **MICROSOFT)]
    constants = {"codes": np.full(8192, 0xFF, u8), "peaks": np.ones(256, f32)}
    with mock.patch.object(blocks, "_from_levels", wraps=blocks._from_levels) as worked_out:
        model = load(nodes, {"x": np.ones((2, 2, 256), f32)}, constants, varying=True)
        model.run(np.ones((3, 5, 256), f32))
        count = worked_out.call_count
        assert (model.run(np.ones((1, 5, 256), f32))["y"] == 256).all()
    assert worked_out.call_count == count


@pytest.mark.parametrize(
    ("layers", "stride", "dilation", "pads", "extra"),
    [(2, 2, 1, (0, 0), 0), (3, 2, 1, (1, 1), 1), (2, 3, 1, (0, 1), 2), (3, 1, 2, (3, 0), 0), (4, 2, 2, (1, 2), 0)],
)
def test_a_transposed_convolution_of_volumes(layers, stride, dilation, pads, extra):
    weights, bias = normal(0, 3, 5, layers, 2, 2), normal(1, 5)
    options = {"strides": [stride, 2, 2], "dilations": [dilation, 1, 1], "output_padding": [extra, 0, 0]}
    nodes = [node("ConvTranspose", "x,w,b", pads=[pads[0], 0, 0, pads[1], 0, 0], **options)]
    model = load(nodes, {"x": normal(2, 2, 3, 4, 3, 5)}, {"w": weights, "b": bias}, varying=True)
    for n, depth in (2, 4), (3, 7), (1, 1):
        x, span = normal(depth, n, 3, depth, 3, 5), (depth - 1) * stride + 1
        full = np.zeros((n, 5, span + (layers - 1) * dilation + extra, 6, 10))
        for layer in range(layers):
            planes = np.einsum("ncdhw,coij->nodhiwj", x, weights[:, :, layer]).reshape(n, 5, depth, 6, 10)
            full[:, :, layer * dilation : layer * dilation + span : stride] += planes
        assert_near(model.run(x)["y"], full[:, :, pads[0] : full.shape[2] - pads[1]] + bias.reshape(5, 1, 1, 1))


def test_volumes_are_pooled_and_resized_in_two_passes():
    x = normal(0, 2, 3, 4, 6, 8)
    nodes = [node("MaxPool", "x", "small", kernel_shape=[2] * 3, strides=[2] * 3), node("Resize", "small,,scales")]
    model = load(nodes, {"x": x}, {"scales": f32([1, 1, 2, 3, 2])})
    small = x.reshape(2, 3, 2, 2, 3, 2, 4, 2).max((3, 5, 7))
    np.testing.assert_array_equal(model.run(x)["y"], small.repeat(2, 2).repeat(3, 3).repeat(2, 4))
    assert len([row for row in model.profile(x) if "copy" not in row.kernel]) == 4
