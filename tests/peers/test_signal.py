"""Template matching against OpenCV's, on photographs, and FFT convolution against PyTorch's."""

import cv2
import numpy as np
import pytest
import torch
from skimage import data

import acl
from support import random_array


@pytest.mark.parametrize("method", [name + end for name in ("sqdiff", "ccorr", "ccoeff") for end in ("", "_normed")])
@pytest.mark.parametrize("photograph, size", [("coins", (32, 40)), ("coins", (5, 6)), ("chelsea", (50, 21))])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_match_template(method, photograph, size, dtype):
    x = getattr(data, photograph)().astype(dtype)
    template = x[110 : 110 + size[0], 140 : 140 + size[1]].copy()
    got, want = (
        acl.match_template(x, template, method),
        cv2.matchTemplate(x, template, getattr(cv2, f"TM_{method.upper()}")),
    )
    # OpenCV's coefficient of a nearly flat window is a small difference of large float32 sums.
    assert np.quantile(abs(got - want), 0.99) < 1e-3 * abs(want).max()
    assert np.median(abs(got - want)) < 1e-4 * abs(want).max()
    if "sqdiff" in method or "normed" in method:
        assert np.unravel_index(got.argmin() if "sqdiff" in method else got.argmax(), got.shape) == (110, 140)


def test_fft2_is_opencvs_dft():
    x = data.coins().astype("float32")
    want = cv2.dft(x, flags=cv2.DFT_COMPLEX_OUTPUT).view("complex64")[..., 0]
    assert np.linalg.norm(acl.fft2(x) - want) < 1e-6 * np.linalg.norm(want)


def test_fft_convolution():
    x, weights, bias = (random_array(0, shape, "float32") for shape in [(2, 6, 70, 90), (8, 3, 13, 11), (8,)])
    out, function = acl.Tensor(), acl.FFTConvolutionLayer()
    function.configure(x, weights, bias, out, acl.ConvolutionInfo((1, 2), (6, 5), groups=2, layout="NCHW"))
    function.run()
    want = torch.conv2d(*(torch.from_numpy(each).double() for each in (x, weights, bias)), (1, 2), (6, 5), groups=2)
    np.testing.assert_allclose(out, want, atol=1e-4)
