"""Strided views and the arena, against NumPy and by their properties."""

import itertools
import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from acl.graph.lowering import memory
from acl.graph.lowering.views import Buffer, View
from support import SEEDS


def random_factors(rng, size):
    factors = []
    while size > 1:
        factors.append(int(rng.choice([n for n in range(1, size + 1) if size % n == 0])))
        size //= factors[-1]
    return (*factors, *[1] * rng.integers(2))


@settings(max_examples=400)
@given(SEEDS, st.lists(st.sampled_from([1, 2, 3, 4, 6]), min_size=1, max_size=4))
def test_a_reshape_is_a_view_exactly_when_it_is_in_numpy(seed, shape):
    rng = np.random.default_rng(seed)
    array = np.arange(math.prod(shape), dtype="int16").reshape(shape)
    axes = tuple(rng.permutation(len(shape)).tolist()) if rng.random() < 0.5 else tuple(range(len(shape)))
    cut = slice(None, None, int(rng.choice([1, 2, -1])))
    wanted = array.transpose(axes)[cut]
    view = View.dense(array).transpose(axes).slice(0, range(shape[axes[0]])[cut])
    target = random_factors(rng, wanted.size)
    reshaped = view.reshape(target)
    assert (reshaped is not None) == np.shares_memory(wanted.reshape(target), array)
    if reshaped:
        np.testing.assert_array_equal(reshaped.array(()), wanted.reshape(target))


def test_a_broadcast_constant_takes_no_more_memory():
    view = View.of(np.broadcast_to(np.arange(3, dtype="float32")[:, None], (1000, 3, 1000)))
    assert view.buffer.size == 12
    assert view.array(())[999, :, 5].tolist() == [0, 1, 2]


@given(st.lists(st.tuples(st.integers(0, 5000), st.integers(0, 20), st.integers(0, 8)), max_size=30))
def test_buffers_that_live_at_once_never_overlap(requests):
    lives = {Buffer(size): (first, first + length) for size, first, length in requests}
    size = memory.place([[buffer for buffer, ends in lives.items() if step in ends] for step in range(30)])
    assert all(buffer.offset % 64 == 0 and buffer.offset + buffer.size <= size for buffer in lives)
    for a, b in itertools.combinations([buffer for buffer in lives if buffer.size], 2):
        if lives[a][0] <= lives[b][1] and lives[b][0] <= lives[a][1]:
            assert a.offset + a.size <= b.offset or b.offset + b.size <= a.offset


def test_a_chain_needs_two_buffers():
    assert memory.place(list(itertools.pairwise(Buffer(6400) for _ in range(50)))) == 2 * 6400
