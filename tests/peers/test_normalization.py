import numpy as np
import pytest
import torch
from torch.nn import functional

import acl
from support import assert_same, random_array

X = random_array(0, (2, 12, 18, 42), "float32") * 3 + 1
T = torch.from_numpy(X)


def assert_close(got, want):
    np.testing.assert_allclose(got, want.numpy(), 2e-5, 1e-5)


@pytest.mark.parametrize("axis", range(4))
def test_along_an_axis(axis):
    np.testing.assert_allclose(acl.softmax(X, axis), T.softmax(axis).numpy(), 1e-4)
    assert_close(acl.log_softmax(X, axis), T.log_softmax(axis))
    assert_close(acl.l2_normalize(X, axis), functional.normalize(T, dim=axis))
    for got, want in zip(acl.top_k(X, 2, axis), T.topk(2, axis), strict=True):
        assert_same(got, want.numpy())
    for got, want in zip(acl.mean_std_dev(X, axis), torch.std_mean(T, axis, correction=0)[::-1], strict=True):
        assert_close(got, want)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_layer_and_rms_norm(rank):
    shape = X.shape[-rank:]
    weights = random_array(1, (2, *shape), "float32")
    gamma, beta = torch.from_numpy(weights)
    assert_close(acl.layer_norm(X, *weights), functional.layer_norm(T, shape, gamma, beta))
    assert_close(acl.rms_norm(X, weights[0]), functional.rms_norm(T, shape, gamma, 1e-5))


def test_channel_normalizations():
    numbers = abs(random_array(2, (4, 12), "float32"))
    mean, var, beta, gamma = torch.from_numpy(numbers)
    want = functional.batch_norm(T, mean, var, gamma, beta, eps=1e-3)
    assert_close(acl.batch_normalization(X, *numbers, layout="NCHW"), want)
    want = functional.instance_norm(T, weight=gamma, bias=beta)
    assert_close(acl.instance_normalization(X, numbers[3], numbers[2], epsilon=1e-5, layout="NCHW"), want)


@pytest.mark.parametrize("size", [1, 4, 5])
def test_local_response(size):
    got = acl.normalization(X, size=size, alpha=0.1, beta=0.75, kappa=2, layout="NCHW")
    assert_close(got, functional.local_response_norm(T, size, 0.1, 0.75, 2))


def test_shuffles():
    assert_same(acl.channel_shuffle(X, 3, layout="NCHW"), functional.channel_shuffle(T, 3).numpy())
    assert_same(acl.depth_to_space(X, 2, layout="NCHW", order="crd"), functional.pixel_shuffle(T, 2).numpy())
    assert_same(acl.space_to_depth(X, 3, layout="NCHW", order="crd"), functional.pixel_unshuffle(T, 3).numpy())
