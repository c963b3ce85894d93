"""New batches and sizes are bound without planning again, and leave the packed weights as they are."""

import numpy as np
import pytest

import acl
from acl.operators.convolution import Convolution, Deconvolution, volume
from support import check_binds_late, quantized, random_array
from support.taps import moved_first


def check(call, dtype, sides, channels, weights_shape, layout="NHWC", count=30, most_plannings=12, **options):
    """`sides` has the (lowest, highest) extent of each axis before the channels."""

    def tensor(seed, shape):
        array = random_array(seed, shape, dtype)
        array = moved_first(array) if layout == "NCHW" else array
        return quantized(array, 0.01) if dtype == "int8" else array

    def draw(rng):
        return (tensor(rng, (*(rng.integers(low, high + 1) for low, high in sides), channels)),)

    weights = tensor(0, weights_shape)
    if dtype == "int8":
        options["quantization"] = acl.QuantizationInfo(0.1)
    check_binds_late(lambda x: call(x, weights, layout=layout, **options), draw, count, most_plannings)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(
    ("channels", "weights", "options"),
    [
        (16, (24, 1, 1, 16), {}),
        (8, (16, 3, 3, 8), {"stride": 2, "padding": "same"}),
        (16, (16, 3, 3, 16), {"padding": 1}),
        (32, (32, 3, 3, 32), {"padding": 2, "dilation": 2}),
        (8, (16, 2, 4, 8), {"padding": 2, "dilation": 3}),
        (3, (16, 3, 3, 3), {"padding": 1}),
        (3, (2, 3, 3, 3), {"padding": 1}),
        (4, (8, 3, 3, 4), {"layout": "NCHW"}),
        (20, (20, 3, 3, 1), {"groups": 20, "padding": 1}),
        (20, (20, 5, 5, 1), {"groups": 20, "stride": 2, "padding": "same"}),
        (3, (3, 3, 3, 1), {"groups": 3, "layout": "NCHW"}),
    ],
)
def test_new_images(dtype, channels, weights, options):
    check(acl.conv2d, dtype, [(1, 2), (6, 20), (8, 70)], channels, weights, **options)


def test_new_batches_of_small_planes():
    check(acl.conv2d, "float32", [(2, 9), (9, 20), (9, 20)], 16, (16, 3, 3, 1), "NCHW", groups=16, padding=1)


@pytest.mark.parametrize("groups", [1, 16])
def test_new_lengths(groups):
    check(acl.conv1d, "float32", [(1, 3), (9, 300)], 16, (16, 5, 16 // groups), groups=groups, dilation=2, padding=4)


@pytest.mark.parametrize(("size", "stride", "padding"), [(4, 2, 1), (3, 2, 0), (1, 2, 0)])
def test_new_images_transposed(size, stride, padding):
    sides = [(1, 2), (2, 9), (2, 30)]
    check(acl.conv_transpose2d, "float32", sides, 8, (9, size, size, 8), stride=stride, padding=padding)


@pytest.mark.parametrize("stack_bytes", [1 << 20, 10_000])
def test_new_volumes(monkeypatch, stack_bytes):
    monkeypatch.setattr(volume, "_STACK_BYTES", stack_bytes)
    sides = [(2, 3), (4, 9), (8, 10), (8, 10)]
    check(acl.conv3d, "float32", sides, 8, (9, 3, 3, 3, 8), count=20, padding=1, stride=(1, 2, 2))


@pytest.mark.parametrize(
    ("operator", "weights", "options", "most"),
    [
        (Convolution, (64, 1, 1, 64), {}, 1),
        (Convolution, (64, 3, 3, 64), {"padding": 1}, 4),
        (Convolution, (64, 3, 3, 1), {"padding": 1, "groups": 64}, 1),
        (Deconvolution, (32, 4, 4, 64), {"stride": 4, "padding": 1}, 1),
    ],
)
def test_packed_weights_serve_every_size(operator, weights, options, most):
    shapes = [(1, height, width, 64) for height in (1, 2, 7, 100) for width in np.arange(1, 200, 9)]
    layers = [
        operator(acl.TensorInfo(shape, "float32"), acl.TensorInfo(weights, "float32"), **options) for shape in shapes
    ]
    assert len({layer.packing.key for layer in layers}) <= most


@pytest.mark.parametrize(
    ("dtype", "side", "channels"),
    [("float32", 1, 16), ("float32", 4, 32), ("float32", 40, 20), ("float32", 4, 256), ("int8", 1, 4), ("uint8", 1, 5)],
)
def test_packed_weights_can_be_unpacked(dtype, side, channels):
    weights = random_array(0, (channels + 1, 3, 3, channels), dtype)
    x = acl.TensorInfo((side, side, channels), dtype)
    packing = Convolution(x, acl.TensorInfo(weights.shape, dtype), padding=1).packing
    packed = np.empty(packing.outputs[0].shape, "uint8")
    packing.program().run([weights, None, packed])
    np.testing.assert_array_equal(packing.unpack(packed), weights)
