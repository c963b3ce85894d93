"""Strided views and the arena, against NumPy and by their properties."""

import itertools
import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from acl.core.sizes import Trace
from acl.graph.ir.symbols import constant
from acl.graph.schedule import memory
from acl.graph.schedule.views import Buffer, View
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
    taken = range(shape[axes[0]])[cut]
    view = View.known(constant(array)).transpose(axes).slice(0, taken.start, len(taken), taken.step)
    target = random_factors(rng, wanted.size)
    reshaped = view.reshape(target)
    assert (reshaped is not None) == np.shares_memory(wanted.reshape(target), array)
    if reshaped:
        np.testing.assert_array_equal(
            np.ndarray(target, array.dtype, array, reshaped.offset, reshaped.strides), wanted.reshape(target)
        )


@given(
    st.lists(st.tuples(st.integers(0, 5000), st.integers(0, 5000), st.integers(0, 20), st.integers(0, 8)), max_size=30)
)
def test_buffers_that_live_at_once_never_overlap_at_other_sizes(requests):
    trace = Trace()
    lives = {Buffer(trace.input(size)): (first, first + length) for size, _, first, length in requests}
    size = memory.place([[buffer for buffer, ends in lives.items() if step in ends] for step in range(30)])
    template = trace.template((size, [(buffer.size, buffer.offset) for buffer in lives]))
    size, places = template.bind(*(other for _, other, *_ in requests))
    for buffer, place in zip(lives, places, strict=True):
        buffer.size, buffer.offset = place
    assert all(buffer.offset % 64 == 0 and buffer.offset + buffer.size <= size for buffer in lives)
    for a, b in itertools.combinations([buffer for buffer in lives if buffer.size], 2):
        if lives[a][0] <= lives[b][1] and lives[b][0] <= lives[a][1]:
            assert a.offset + a.size <= b.offset or b.offset + b.size <= a.offset


def test_a_chain_needs_two_buffers():
    assert memory.place(list(itertools.pairwise(Buffer(6400) for _ in range(50)))) == 2 * 6400
