import numpy as np
import pytest
import torch
from torch.nn import functional

import acl
from support import random_array


@pytest.mark.filterwarnings("ignore:Using padding=.same.")
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"stride": 2, "padding": 2}, {"dilation": 2, "padding": "same", "groups": 2}, {"groups": 6}]
)
def test_convolutions(rank, options):
    x = random_array(0, (2, 6, *(9, 10, 11)[:rank]), "float32")
    weights = random_array(1, (18, 6 // options.get("groups", 1), *(3, 4, 2)[:rank]), "float32")
    inputs = x, weights, random_array(2, 18, "float32")
    want = getattr(functional, f"conv{rank}d")(*map(torch.from_numpy, inputs), **options)
    np.testing.assert_allclose(getattr(acl, f"conv{rank}d")(*inputs, layout="NCHW", **options), want, 0, 1e-4)


@pytest.mark.parametrize("groups", [1, 2, 6])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stride": 2, "padding": 1, "output_padding": 1},
        {"stride": (5, 2), "dilation": (1, 4), "padding": (0, 3)},
        {"dilation": 3, "output_padding": (2, 0)},
    ],
)
def test_transposed_convolution(groups, options):
    x, theirs = random_array(0, (2, 6, 7, 8), "float32"), random_array(1, (6, 12 // groups, 3, 4), "float32")
    weights = theirs.reshape(groups, 6 // groups, -1, 3, 4).swapaxes(1, 2).reshape(12, -1, 3, 4)
    want = functional.conv_transpose2d(torch.from_numpy(x), torch.from_numpy(theirs), groups=groups, **options)
    np.testing.assert_allclose(acl.conv_transpose2d(x, weights, groups=groups, layout="NCHW", **options), want, 0, 1e-4)
