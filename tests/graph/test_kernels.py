"""The kernels that only models use: attention, dynamic quantization and recurrence."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import SEEDS, assert_same, guarded, using_threads
from support.networks import assert_near, build, normal, run, softmax

pytestmark = pytest.mark.usefixtures("tier")


@given(SEEDS, st.integers(4, 70), st.integers(1, 140), st.integers(1, 9), st.integers(1, 9), st.integers(0, 4))
def test_attention_of_any_size_under_any_mask(seed, queries, keys, depth, value_depth, form):
    q, k, v = normal(seed, 2, 3, queries, depth), normal(1, 2, 1, depth, keys), normal(2, 3, keys, value_depth)
    mask = 30 * normal(3, *[(), (keys,), (queries, 1), (queries, keys), (2, 1, queries, keys)][form])
    arrays = map(guarded, (q, k, v, np.asarray(mask, "float32")))
    y, steps = run(lambda g, q, k, v, mask: g.matmul(g.softmax(g.add(g.matmul(q, k), mask)), v), *arrays)
    assert steps == ["Attention"]
    assert_near(y, softmax(q.astype("float64") @ k + mask) @ v, 5e-5)


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo("float32").min])
@pytest.mark.parametrize("form", ["causal", "late", "padded", "blind"])
def test_attention_passes_over_only_what_is_masked(hidden, form):
    x, (queries, keys) = normal(0, 2, 203, 8), np.ogrid[:203, :203]
    forms = {
        "causal": keys <= queries,
        "late": keys >= queries,
        "padded": keys < 70,
        "blind": (keys < 9) & (queries != 5),
    }
    mask = np.where(forms[form], 0, hidden).astype("float32")
    y, _ = run(lambda g, x, m: g.matmul(g.softmax(g.add(g.matmul(x, g.permute(x, (0, 2, 1))), m)), x), x, guarded(mask))
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(y, softmax(x @ x.swapaxes(1, 2) + mask) @ x, atol=5e-5)


def test_attention_keeps_nan_and_does_not_depend_on_the_threads():
    x = normal(0, 3, 100, 16)
    x[1, 7, 3] = np.nan
    model, feed = build(lambda g, x: g.matmul(g.softmax(g.matmul(x, g.permute(x, (0, 2, 1)))), x), x)
    with using_threads(1):
        y = model.run(feed)["y0"]
    assert np.isnan(y).all((1, 2)).tolist() == np.isnan(y).any((1, 2)).tolist() == [False, True, False]
    with using_threads(3):
        assert_same(model.run(feed)["y0"], y)


@given(SEEDS, st.sampled_from([1, 5, 63, 64, 130, 4096, 9001]), st.sampled_from([-9, -1, 0, 9]), st.booleans())
def test_dynamic_quantization_is_exact(seed, count, shift, has_ties):
    x = normal(seed, count) + np.float32(shift)
    if has_ties:
        x = np.random.default_rng(seed).integers(0, 511, count).astype("float32") * np.float32(0.15)
        x[0] = 76.5
    model, feed = build(lambda g, x: g.op("DynamicQuantizeLinear", x, outputs=3), guarded(x))
    codes, scale, offset = model.run(feed).values()
    low, high = x.min(initial=0), x.max(initial=0)
    assert_same(scale, (high - low) / np.float32(255) or np.float32(1))
    assert_same(offset, np.rint(-low / scale).astype("uint8"))
    assert_same(codes, (np.rint(x / scale) + offset).clip(0, 255).astype("uint8"))


def lstm(x, weights, recurrent, bias):
    hidden = cell = np.zeros(recurrent.shape[1])
    for item in x:
        gates = (weights @ item + recurrent @ hidden + bias.reshape(2, -1).sum(0)).reshape(4, -1)
        enter, leave, keep = 1 / (1 + np.exp(-gates[:3]))
        cell = keep * cell + enter * np.tanh(gates[3])
        hidden = leave * np.tanh(cell)
        yield hidden


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_lstm_runs_both_ways_over_sequences_of_their_own_lengths(dtype):
    x, *parameters = (normal(0, *shape).astype(dtype) for shape in [(6, 3, 4), (2, 20, 4), (2, 20, 5), (2, 40)])
    lengths = np.int32([6, 2, 4])
    model, feed = build(
        lambda g, x, n: g.op("LSTM", x, *parameters, n, direction="bidirectional", outputs=2), x, lengths
    )
    y, last = model.run(feed).values()
    assert any(row.through_numpy for row in model.profile(feed)) == (dtype == "float64")
    for index, length in enumerate(lengths):
        for direction, step in enumerate((1, -1)):
            wanted = list(lstm(x[:length, index][::step], *(each[direction] for each in parameters)))
            assert_near(y[:length, direction, index], wanted[::step])
            assert_near(last[direction, index], wanted[-1])
        assert not y[length:, :, index].any()
