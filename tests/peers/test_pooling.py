import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional

import acl
from support import assert_same, random_array

X = random_array(0, (2, 19, 14, 37), "float32")
WINDOWS = [(2, 2, 0), (2, 1, 1), (3, 1, 1), (3, 2, 0), (3, 2, 1), (5, 1, 2), (7, 3, 2), ((2, 5), (1, 3), (1, 2))]


def in_layout(call, layout, x, *arguments, **options):
    """Takes and returns channels first."""
    if layout == "NCHW":
        return call(x, *arguments, layout=layout, **options)
    return np.moveaxis(call(np.moveaxis(x, 1, -1).copy(), *arguments, **options), -1, 1)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("window", WINDOWS)
def test_sizes_and_divisors(layout, window):
    x = torch.from_numpy(X)
    for ceil_mode, excludes in itertools.product([False, True], repeat=2):
        got = in_layout(acl.avg_pool2d, layout, X, *window, ceil_mode=ceil_mode, exclude_padding=excludes)
        np.testing.assert_allclose(got, functional.avg_pool2d(x, *window, ceil_mode, not excludes), 0, 1e-6)
    for ceil_mode, dilation in itertools.product([False, True], [1, 2]):
        got = in_layout(acl.max_pool2d, layout, X, *window, ceil_mode=ceil_mode, dilation=dilation)
        assert_same(got, functional.max_pool2d(x, *window, dilation, ceil_mode).numpy())


@pytest.mark.parametrize("window", WINDOWS)
def test_indices_with_ties_and_unpooling(window):
    x = X.round()
    got = acl.max_pool2d(x, *window, layout="NCHW", return_indices=True)
    want = functional.max_pool2d(torch.from_numpy(x), *window, return_indices=True)
    assert_same(got[1], want[1].numpy())
    restored = acl.max_unpool2d(*got, *window, layout="NCHW", output_size=x.shape[2:])
    np.testing.assert_array_equal(restored, functional.max_unpool2d(*want, *window, output_size=x.shape[2:]))


def test_l2_is_the_norm_over_the_root_of_the_count():
    want = functional.lp_pool2d(torch.from_numpy(X), 2, 3, 2) / 3
    np.testing.assert_allclose(acl.l2_pool2d(X, 3, 2, layout="NCHW"), want, 1e-6)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_volumes(layout):
    x, window = random_array(1, (2, 18, 7, 8, 9), "float32"), (3, (1, 2, 2), 1)
    want = functional.max_pool3d(torch.from_numpy(x), *window, ceil_mode=True)
    assert_same(in_layout(acl.max_pool3d, layout, x, *window, ceil_mode=True), want.numpy())
    want = functional.avg_pool3d(torch.from_numpy(x), *window, ceil_mode=True)
    np.testing.assert_allclose(in_layout(acl.avg_pool3d, layout, x, *window, ceil_mode=True), want, 0, 1e-6)


@pytest.mark.parametrize(("size", "stride", "dilation", "multiplier"), [(3, 1, 1, 1), (5, 2, 1, 1), (3, 2, 2, 3)])
def test_depthwise_convolution(size, stride, dilation, multiplier):
    weights, bias = (random_array(2, (19 * multiplier, *rest), "float32") for rest in [(1, size, size), ()])
    want = functional.conv2d(*map(torch.from_numpy, (X, weights, bias)), stride, 2, dilation, 19)
    got = acl.depthwise_convolution(X, weights, bias, stride=stride, padding=2, dilation=dilation, layout="NCHW")
    np.testing.assert_allclose(got, want, 0, 2e-5)
