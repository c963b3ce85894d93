"""The tables of the picking kernels, read in NumPy: so they are checked for vectors that this CPU lacks too."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from acl._kernels.images import image_tables
from acl.operators.images.sampling import SampledAxis, Sampling

AXES = st.tuples(st.integers(1, 3000), st.integers(1, 3000), st.integers(1, 4))
pytestmark = pytest.mark.parametrize("vector_bytes", [16, 32, 64])


def read(table, vector_bytes, weight_vectors=0):
    """The step; the offset that each place of each window picks, or -1; and the bytes of the windows' weights."""
    parts, step, origin, source_bytes, target_bytes, _, first_recipe = table[:56].view("int64")
    blocks = vector_bytes // 16
    vectors = -(-target_bytes // (step * blocks))
    starts = table[72:][: 4 * vectors * (1 + parts * blocks)].view("int32").reshape(vectors, -1)
    recipes = table[
        first_recipe + starts[:, :1] * vector_bytes + np.arange(parts * (1 + weight_vectors) * vector_bytes)
    ]
    recipes = recipes.reshape(vectors, parts, -1, blocks, 16).transpose(0, 3, 1, 2, 4)
    starts = starts[:, 1:].reshape(vectors, parts, blocks, 1).swapaxes(1, 2)
    assert 0 <= starts.min() <= starts.max() <= max(source_bytes - 16, 0)
    shuffles = recipes[..., 0, :]
    return step, np.where(shuffles < 16, origin + starts + shuffles, -1), recipes[..., 1:, :]


@given(AXES)
def test_nearest(vector_bytes, sizes):
    extent, outputs, channels = sizes
    axis = SampledAxis(Sampling(acl.InterpolationPolicy.NEAREST), extent, outputs)
    step, offsets, _ = read(image_tables.nearest_picking(axis.fields, channels, vector_bytes), vector_bytes)
    want = ((2 * np.arange(outputs) + 1) * extent // (2 * outputs))[:, None] * channels + np.arange(channels)
    assert ((offsets >= 0).sum(2) <= 1).all()
    assert (offsets.max(2)[..., :step].ravel()[: want.size] == want.ravel()).all()


@given(AXES)
def test_pairs(vector_bytes, sizes):
    extent, outputs, channels = sizes
    table, step = image_tables.pair_picking(SampledAxis(Sampling(), extent, outputs).fields, channels, vector_bytes)
    _, offsets, weights = read(table, vector_bytes, 1)
    first, second = offsets[..., :step].reshape(-1, 2)[: outputs * channels].T
    shares = np.ascontiguousarray(weights[..., :step]).view("int16").ravel()[: len(first)] / 2**15
    centres = ((np.arange(outputs) + 0.5) * extent / outputs - 0.5).clip(0, extent - 1)
    want = centres[:, None] * channels + np.arange(channels)
    np.testing.assert_allclose(first + shares * (second - first), want.ravel(), rtol=0, atol=channels * 2**-15)
