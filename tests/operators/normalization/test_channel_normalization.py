import numpy as np
import pytest

import acl
from support import assert_same, check_call, check_function, check_refused, random_array, real

TOLERANCES = {"float32": 1e-5, "float16": 2e-3}
SHAPES = [(2, 9, 11, 3), (1, 20, 13, 19)]


def in_layout(x, layout):
    return x if layout == "NHWC" else np.ascontiguousarray(np.moveaxis(x, -1, 1))


def statistics(channels, dtype="float32"):
    mean, var, beta, gamma = random_array(1, (4, channels), dtype)
    return mean, abs(var), beta, gamma


def assert_close(got, want, dtype):
    assert (got.dtype, got.shape) == (dtype, want.shape)
    np.testing.assert_allclose(got, want, TOLERANCES[dtype], TOLERANCES[dtype])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("dtype", TOLERANCES)
class TestImages:
    def test_batch_normalization(self, shape, layout, dtype):
        x, (mean, var, beta, gamma) = random_array(0, shape, dtype), statistics(shape[-1], dtype)
        plain, given = (real(x) - mean) / np.sqrt(real(var) + 1e-3), in_layout(x, layout)
        got = check_call(acl.batch_normalization, given, mean, var, beta, gamma, activation="relu", layout=layout)
        assert_close(got, in_layout(np.maximum(plain * gamma + beta, 0), layout), dtype)
        assert_close(acl.batch_normalization(given[0], mean, var, layout=layout), in_layout(plain, layout)[0], dtype)

    def test_instance_normalization(self, shape, layout, dtype):
        x, (_, _, beta, gamma) = random_array(0, shape, dtype), statistics(shape[-1], dtype)
        plain = (real(x) - real(x).mean((1, 2), keepdims=True)) / real(x).std((1, 2), keepdims=True)
        for scale, shift in ((2, -0.5), (gamma, beta), (gamma, 0.25)):
            got = check_call(acl.instance_normalization, in_layout(x, layout), scale, shift, layout=layout)
            assert_close(got, in_layout(plain * scale + shift, layout), dtype)

    def test_local_response(self, shape, layout, dtype):
        x = random_array(0, shape, dtype)
        for type, size, axes in (
            ("cross_map", 5, [3]),
            ("cross_map", 4, [3]),
            ("in_map_1d", 31, [2]),
            ("in_map_2d", 3, [1, 2]),
        ):
            padding = [(size // 2, (size - 1) // 2) if axis in axes else (0, 0) for axis in range(4)]
            windows = np.lib.stride_tricks.sliding_window_view(np.pad(real(x) ** 2, padding), [size] * len(axes), axes)
            want = x / (2 + 0.7 * windows.reshape(*shape, -1).mean(-1)) ** 0.75
            options = {"type": type, "size": size, "alpha": 0.7, "beta": 0.75, "kappa": 2, "layout": layout}
            assert_close(check_call(acl.normalization, in_layout(x, layout), **options), in_layout(want, layout), dtype)


def test_local_response_keeps_nan_in_its_window():
    x = np.ones((1, 2, 4), "float32")
    x[0, 0, 3] = np.nan
    got = acl.normalization(x, size=3, alpha=1, beta=1, is_scaled=False)
    np.testing.assert_allclose(got[0], [[1 / 3, 1 / 4, np.nan, np.nan], [1 / 3, 1 / 4, 1 / 4, 1 / 3]], 1e-6)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_fused_weights_do_the_normalization(dtype):
    weights, bias = random_array(2, (7, 3, 3, 2), dtype), random_array(3, 7, dtype)
    mean, var, beta, gamma = statistics(7, dtype)
    scale = gamma / np.sqrt(real(var) + 1e-3)
    fused = check_call(acl.fuse_batch_normalization, weights, mean, var, bias, beta, gamma)
    assert_close(fused[0], weights * scale[:, None, None, None], dtype)
    assert_close(fused[1], (real(bias) - mean) * scale + beta, dtype)
    assert_close(acl.fuse_batch_normalization(weights, mean, var, gamma=gamma)[1], -mean * scale, dtype)


def test_classes():
    x, (mean, var, _, _) = random_array(4, (6, 30, 20, 6), "float32"), statistics(6)
    info = acl.NormalizationLayerInfo("in_map_2d", 3)
    cases = [
        (acl.BatchNormalizationLayer(), (mean, var), [x, mean, var], acl.batch_normalization(x, mean, var)),
        (acl.InstanceNormalizationLayer(), (2.0,), [x], acl.instance_normalization(x, 2.0)),
        (acl.NormalizationLayer(), (info,), [x], acl.normalization(x, "in_map_2d", 3)),
    ]
    for function, options, inputs, want in cases:
        function.configure(x, out := acl.Tensor(), *options)
        check_function(function, inputs, [out])
        assert_same(out, want)
    function, outputs = acl.FuseBatchNormalization(), [acl.Tensor(), acl.Tensor()]
    function.configure(x, mean, var, *outputs)
    check_function(function, [x, mean, var], outputs)
    assert_same(outputs[0], acl.fuse_batch_normalization(x, mean, var)[0])


def test_refusals():
    x, ones = np.ones((2, 3, 4), "float32"), np.ones(3, "float32")
    check_refused(acl.batch_normalization, x, ones, ones, match=r"mean must have the shape \(4,\)")
    check_refused(acl.batch_normalization, x.astype("uint8"), ones, ones, match="cast it to float32")
    check_refused(acl.instance_normalization, x, ones, match=r"gamma must have the shape \(4,\)")
    check_refused(acl.instance_normalization, 1.0, match="x must be an array")
    check_refused(acl.normalization, x, size=0, match="size must be")
    check_refused(acl.normalization, ones, match="must be a batch")
    assert not acl.NormalizationLayer.validate(acl.TensorInfo((2, 3), "float32"), None, "cross_map")


@pytest.mark.parametrize(("scale", "kappa", "beta"), [(1e20, 1, 0.5), (1e37, 2, 0.75), (1e-25, 0, 0.5), (1e15, 1, 1.5)])
def test_local_response_of_squares_that_leave_the_range(scale, kappa, beta):
    x = random_array(0, (9, 30, 7), "float32")
    x[::2] *= np.float32(scale)
    squares = np.pad(real(x) ** 2, ((0, 0), (0, 0), (1, 1)))
    want = real(x) / (kappa + (squares[..., :-2] + squares[..., 1:-1] + squares[..., 2:]) / 3) ** beta
    np.testing.assert_allclose(check_call(acl.normalization, x, size=3, alpha=1, beta=beta, kappa=kappa), want, 1e-5)
