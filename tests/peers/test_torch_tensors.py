"""PyTorch's tensors are operands like any array, on a kind's first call and on the quick ones after it."""

import numpy as np
import pytest
import torch

import acl

CALLS = range(4)
TYPES = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 float32 float64"
VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "cropped": lambda x: x[1:, 2::2],
    "expanded": lambda x: x[2:3].expand(3, 6),
    "one element": lambda x: x[1, 1],
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", TYPES.split())
def test_a_tensor_is_read_where_it_lies(dtype, view):
    x = VIEWS[view](torch.from_numpy((np.arange(24).reshape(4, 6) * 11 - 60).astype(dtype)))
    for _ in CALLS:
        np.testing.assert_array_equal(acl.copy(x), x.numpy(), strict=True)


def test_a_tensor_is_written_in_place():
    a, whole = torch.arange(6.0), torch.zeros(12)
    for factor in CALLS:
        acl.multiply(a, float(factor), out=whole[::2])
        assert whole.tolist() == [value for each in a.tolist() for value in (each * factor, 0)]


def test_a_tensor_is_not_kept():
    x = torch.ones(8)
    uses = x._use_count()
    for _ in CALLS:
        acl.add(x, x)
    assert x._use_count() == uses


@pytest.mark.parametrize(
    "unusual",
    [
        lambda: torch.ones(4, requires_grad=True),
        lambda: torch.ones(4, dtype=torch.bfloat16),
        lambda: torch.ones(4, dtype=torch.complex64),
        lambda: torch._neg_view(torch.ones(4)),
        lambda: torch.ones(4, device="meta"),
        lambda: torch.ones(4).to_sparse(),
        lambda: torch.ones(4).to_mkldnn(),
    ],
)
def test_a_tensor_whose_memory_is_not_its_values_is_refused(unusual):
    for _ in CALLS:
        acl.add(torch.ones(4), torch.ones(4))
    with pytest.raises(acl.Error, match="must be an array"):
        acl.add(unusual(), torch.ones(4))
