"""The kernels that only models use: attention, dynamic quantization, recurrence and searches."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import SEEDS, assert_same, guarded, using_threads
from support.networks import assert_near, build, load, normal, run, softmax
from support.onnx_files import node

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


def lstm(x, weights, recurrent, bias, peepholes=(0, 0, 0)):
    hidden = cell = np.zeros(recurrent.shape[1])
    for item in x:
        gates = (weights @ item + recurrent @ hidden + bias.reshape(2, -1).sum(0)).reshape(4, -1)
        enter, keep = (1 / (1 + np.exp(-gates[at] - peepholes[at] * cell)) for at in (0, 2))
        cell = keep * cell + enter * np.tanh(gates[3])
        hidden = np.tanh(cell) / (1 + np.exp(-gates[1] - peepholes[1] * cell))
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


@given(SEEDS, st.integers(1, 40), st.integers(1, 3), st.booleans())
def test_an_lstm_of_any_width_runs_on_the_fused_cell(seed, units, batch, has_peepholes):
    shapes = (4, batch, 3), (1, 4 * units, 3), (1, 4 * units, units), (1, 8 * units), (1, 3 * units)
    x, *parameters, peepholes = (normal(seed + index, *shape) / 2 for index, shape in enumerate(shapes))
    extra = [None, None, None, peepholes] if has_peepholes else []
    y, _ = run(lambda g, x: g.op("LSTM", x, *parameters, *extra), guarded(x))
    for index in range(batch):
        wanted = lstm(x[:, index], *(each[0] for each in parameters), peepholes.reshape(3, -1) * has_peepholes)
        assert_near(y[:, 0, index], list(wanted))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "float16", "int32", "float32", "int64", "float64"])
@given(SEEDS, st.lists(st.sampled_from([0, 1, 2, 5, 37]), max_size=3), st.sampled_from([0.03, 0.5, 1]))
def test_nonzero_finds_every_element_that_is_not_zero(dtype, seed, shape, share):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    rare = [-0.0, np.nan, np.finfo(dtype).smallest_subnormal] if dtype.kind == "f" else []
    values = np.array([1, *rare, *([np.iinfo(dtype).min] if dtype.kind == "i" else [])], dtype)
    x = np.asarray(np.where(rng.random(shape) < share, rng.choice(values, shape), dtype.type(0)))
    for given_x in (guarded(x), x.T):
        wanted = np.argwhere(given_x).T.astype("int64")
        assert_same(run(lambda g, x: g.op("NonZero", x), given_x)[0], wanted)


def test_suppression_follows_its_sizes_and_thresholds_from_run_to_run():
    boxes = np.float32([[[0, left, 1, left + 2] for left in range(40)]])  # Neighbours overlap by a third.
    feed = {"boxes": boxes, "scores": np.ones((1, 1, 40), "float32"), "most": [1], "overlap": np.float32([0])}
    model = load([node("NonMaxSuppression", "boxes,scores,most,overlap")], feed, varying=True)
    for count, most, overlap in [(9, 99, 0.2), (12, 4, 0.2), (40, 99, 0.5), (0, 5, 0.2), (1, 5, 0.3), (7, 0, 0.1)]:
        scores = -np.arange(count, dtype="float32").reshape(1, 1, count)
        y = model.run({"boxes": boxes[:, :count], "scores": scores, "most": [most], "overlap": [overlap]})["y"]
        assert y.tolist() == [[0, 0, box] for box in range(0, count, 1 if overlap > 1 / 3 else 2)][:most]
