import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import acl
from acl.functions._call import call
from acl.operators.attention import Rotary, WriteRows
from support import (
    SEEDS,
    assert_same,
    check_binds_late,
    check_call,
    check_function,
    check_refused,
    guarded,
    random_array,
)


def rotated(x, cos, sin, interleaved):
    """For tables with a column for each element that turns."""
    width, result = cos.shape[-1], x.copy()
    first, second = (
        (slice(0, width, 2), slice(1, width, 2)) if interleaved else (slice(width // 2), slice(width // 2, width))
    )
    partner = np.empty_like(x[..., :width])
    partner[..., first], partner[..., second] = -x[..., second], x[..., first]
    result[..., :width] = x[..., :width] * cos + partner * sin
    return result


def widened(table, interleaved):
    return np.repeat(table, 2, -1) if interleaved else np.concatenate([table, table], -1)


@given(SEEDS, st.integers(0, 37), st.integers(0, 3), st.booleans(), st.sampled_from(["int32", "int64"]))
def test_rotary_embedding_by_positions(seed, pairs, rest, interleaved, dtype):
    x = random_array(seed, (2, 3, 4, 2 * pairs + rest), "float32")
    cos, sin = random_array(seed // 2, (2, 9, pairs), "float32")
    positions = np.random.default_rng(seed).integers(0, 9, (2, 1, 4), dtype)
    want = rotated(x, widened(cos[positions], interleaved), widened(sin[positions], interleaved), interleaved)
    assert_same(check_call(acl.rotary_embedding, x, cos, sin, positions, interleaved=interleaved), want)
    assert_same(acl.rotary_embedding(x, cos[positions], sin[positions], interleaved=interleaved, out=x), want)


@given(SEEDS, st.integers(1, 37), st.booleans())
def test_full_tables_need_not_repeat(seed, pairs, interleaved):
    x, (cos, sin) = random_array(seed, (3, 4, 2 * pairs), "float32"), random_array(1, (2, 4, 2 * pairs), "float32")
    result = call(
        "rotary", Rotary, (x, guarded(cos), guarded(sin), None), None, interleaved=interleaved, full_tables=True
    )
    assert_same(result, rotated(x, cos, sin, interleaved))


def test_the_class():
    x, (cos, sin) = random_array(0, (9, 70, 64), "float32"), random_array(1, (2, 70, 32), "float32")
    positions, out, function = np.arange(70)[::-1].copy(), acl.Tensor(), acl.RotaryEmbedding()
    function.configure(x, cos, sin, positions, out)
    check_function(function, [x, cos, sin, positions], [out])
    assert_same(out.numpy(), rotated(x, widened(cos[::-1], False), widened(sin[::-1], False), False))


def test_refusals():
    x, table = np.ones((2, 8), "float32"), np.ones((5, 4), "float32")
    for position in (-1, 5):
        positions = np.array([0, position])
        check_refused(acl.rotary_embedding, x, table, table, positions, out=x, match=f"from 0 to 4, .* got {position}")
    check_refused(acl.rotary_embedding, x[:, :7], table, table, np.arange(2), match="whole pairs")
    check_refused(acl.rotary_embedding, x, table, table[:4], np.arange(2), match="the same shape")
    check_refused(acl.rotary_embedding, x, table, table, match="without positions")
    check_refused(acl.rotary_embedding, x, table, table, np.arange(3), match="positions must broadcast")


@given(st.lists(st.integers(-4, 9), min_size=2, max_size=2), st.integers(0, 7))
def test_rows_are_written_at_their_offsets_and_new_ones_start_as_zeros(offsets, kept):
    rows, cache = random_array(0, (2, 3, 3, 5), "float32"), guarded(random_array(1, (2, 3, 9, 5), "float32"))
    want = cache.copy()
    want[:, :, kept:7] = 0
    for batch, row in np.ndindex(2, 3):
        if 0 <= offsets[batch] + row < 7:
            want[batch, :, offsets[batch] + row] = rows[batch, :, row]
    call("write_rows", WriteRows, (rows, np.array(offsets)[:, None]), cache[:, :, :7], kept=kept, capacity=7)
    assert_same(cache, want)


def test_new_lengths_are_bound_late():
    def draw(rng):
        length, (cos, sin) = int(rng.integers(1, 40)), random_array(0, (2, 40, 4), "float32")
        return random_array(length, (3, length, 8), "float32"), cos, sin, np.arange(length)

    check_binds_late(acl.rotary_embedding, draw)
