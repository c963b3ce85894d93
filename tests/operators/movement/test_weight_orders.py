import numpy as np
import pytest

import acl


def configured(layer, x, *options):
    out = acl.Tensor()
    layer.configure(x, out, *options)
    layer.run()
    return np.asarray(out)


@pytest.mark.parametrize(("layout", "to_other"), [("NCHW", (1, 2, 0)), ("NHWC", (2, 0, 1))])
def test_converted_weights_give_the_same_products_in_the_other_layout(layout, to_other):
    rng = np.random.default_rng(0)
    image, weights = rng.integers(-9, 9, (2, 3, 5)), rng.integers(-9, 9, (7, 30))
    converted = configured(acl.ConvertFullyConnectedWeights(), weights, image.shape, layout)
    assert np.array_equal(converted @ image.transpose(to_other).ravel(), weights @ image.ravel())


@pytest.mark.parametrize("shape", [(8, 3), (3, 5), (10, 2, 3, 5), (0, 2)])
@pytest.mark.parametrize("block", [1, 4, 8])
def test_reordering_interleaves_output_channels(shape, block):
    weights = np.random.default_rng(0).random(shape, "float32")
    padded = np.concatenate([weights, np.zeros((-len(weights) % block, *shape[1:]), "float32")])
    expected = np.moveaxis(padded.reshape(len(padded) // block, block, *shape[1:]), 1, -1)
    assert np.array_equal(configured(acl.ReorderLayer(), weights, block), expected)


def test_codes_are_padded_with_their_offset():
    weights = acl.Tensor(np.array([[1, 2]], "uint8"), acl.QuantizationInfo(0.5, 7))
    assert configured(acl.ReorderLayer(), weights, 2).tolist() == [[[1, 7], [2, 7]]]


def test_scales_stay_with_their_output_channels():
    weights, out = acl.Tensor(np.ones((2, 4), "int8"), acl.QuantizationInfo([1, 2], axis=0)), acl.Tensor()
    acl.ConvertFullyConnectedWeights().configure(weights, out, (2, 1, 2), "NCHW")
    assert out.quantization == weights.quantization


@pytest.mark.parametrize(
    ("layer", "shape", "options", "message"),
    [
        (acl.ConvertFullyConnectedWeights, (2, 6), ((2, 3), "NCHW"), "three extents"),
        (acl.ConvertFullyConnectedWeights, (6, 2), ((1, 2, 3), "NCHW"), r"must be \(outputs, 6\)"),
        (acl.ReorderLayer, (6,), (4,), "at least 2 axes"),
        (acl.ReorderLayer, (6, 2), (0,), "block"),
    ],
)
def test_refusals(layer, shape, options, message):
    with pytest.raises(acl.Error, match=message):
        configured(layer(), np.zeros(shape, "float32"), *options)
