import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from acl.functions._call import call
from acl.operators.attention import Attention
from support import SEEDS, assert_same, check_binds_late, check_call, check_function, check_refused, random_array

LOWEST = float(np.finfo("float32").min)
BOTH_PATHS = pytest.mark.parametrize("queries", [3, 29])


def formula(q, k, v, bias=None, keep=None, counts=None, offsets=None, sinks=None, **options):
    """A query at a time, in float64, over just the keys that the rules leave it."""
    leading, (queries, depth), keys = q.shape[:-2], q.shape[-2:], k.shape[-2]
    if leading:
        k, v = (np.repeat(each, leading[-1] // each.shape[-3], -3) for each in (k, v))
    k, v = (np.broadcast_to(each, (*leading, *each.shape[-2:])).astype("float64") for each in (k, v))
    bias = np.broadcast_to(0.0 if bias is None else bias, (*leading, queries, keys))
    keep = np.broadcast_to(True if keep is None else keep, (*leading, queries, keys))
    counts = np.broadcast_to(keys if counts is None else counts, leading)
    offsets = np.broadcast_to(0 if offsets is None else offsets, leading) + options.get("offset", 0)
    sinks = np.broadcast_to(-np.inf if sinks is None else sinks, leading)
    result = np.zeros((*q.shape[:-1], v.shape[-1]))
    for index in np.ndindex(*q.shape[:-1]):
        head, j = index[:-1], np.arange(keys)
        position = offsets[head] + index[-1]
        seen = (j < counts[head]) & (j <= position if options.get("causal") else True)
        seen &= j > position - (options.get("window") or np.inf)
        if not seen.any():
            continue
        with np.errstate(all="ignore"):
            scores = k[head][seen] @ q[index] * options.get("scale", depth**-0.5)
            if cap := options.get("softcap"):
                scores = cap * np.tanh(scores / cap)
            fill = options.get("fill", -np.inf) + (bias[index][seen] if options.get("fill_first") else 0)
            scores = np.where(keep[index][seen], scores + bias[index][seen], fill).astype("float32")
            scores = np.append(scores, sinks[head]).astype("float64")
            weights = np.exp(scores - scores.max())
            weights = weights[:-1] / weights.sum()
            if options.get("guarded") or (options.get("clears_masked") and scores.max() == -np.inf):
                weights[np.isnan(weights)] = 0
            result[index] = (weights[:, None] * v[head][seen]).sum(0)
    return result


def attend(*inputs, out=None, **options):
    """With every tensor in its place, so that `check_call` tries each in every layout."""
    return call("attention", Attention, (*inputs, *[None] * 8)[:8], out, **options)


def check(*inputs, **options):
    result = attend(*inputs, **options)
    np.testing.assert_allclose(result, formula(*inputs, **options), rtol=1e-4, atol=3e-5)
    return result


def operands(queries, keys, heads=(), depth=8):
    shapes = (*heads, queries, depth), (*heads, keys, depth), (*heads, keys, depth)
    return [random_array(seed, shape, "float32") for seed, shape in enumerate(shapes)]


@st.composite
def problems(draw):
    seed, batch, key_heads, group = draw(SEEDS), *(draw(st.integers(1, most)) for most in (2, 2, 5))
    queries, keys = draw(st.sampled_from([1, 1, 2, 8, 9, 26])), draw(st.sampled_from([0, 1, 5, 64, 67, 150]))
    depth, value_depth = draw(st.sampled_from([1, 6, 16, 19])), draw(st.sampled_from([1, 7, 32, 70]))
    heads, rng = (batch, key_heads * group), np.random.default_rng(seed)

    def some_of(shape):
        return [draw(st.sampled_from([1, extent])) for extent in shape][draw(st.integers(0, len(shape))) :]

    def maybe(make):
        return np.asarray(make()) if draw(st.booleans()) else None

    integers, shared = draw(st.sampled_from(["int32", "int64"])), (draw(st.sampled_from([1, batch])), key_heads, keys)
    inputs = (
        random_array(seed, (*heads, queries, depth), "float32"),
        random_array(seed // 2, (*shared, depth), "float32"),
        random_array(seed // 3, (*shared, value_depth), "float32"),
        maybe(lambda: rng.standard_normal(some_of((*heads, queries, keys)), "float32")),
        maybe(lambda: rng.random(some_of((*heads, queries, keys))) < 0.7),
        maybe(lambda: rng.integers(-1, keys + 2, some_of(heads), integers)),
        maybe(lambda: rng.integers(-3, keys + 2, some_of(heads), integers)),
        maybe(lambda: rng.standard_normal(some_of(heads), "float32")),
    )
    choices = {
        "scale": st.sampled_from([0.3, -0.1]),
        "softcap": st.just(2.0),
        "fill": st.sampled_from([LOWEST, -3.0]),
        "fill_first": st.booleans(),
        "causal": st.booleans(),
        "offset": st.integers(-2, keys),
        "window": st.sampled_from([1, 7, 70]),
        "guarded": st.booleans(),
        "clears_masked": st.booleans(),
    }
    return inputs, draw(st.fixed_dictionaries({}, optional=choices))


@given(problems())
def test_any_mixture_of_masks_and_rules(problem):
    inputs, options = problem
    check(*inputs, **options)


@BOTH_PATHS
def test_every_layout_gives_the_same_bits(queries):
    q, k, v = operands(queries, 70, (2, 2), depth=11)
    bias, keep = random_array(3, (2, 1, queries, 70), "float32"), random_array(4, (queries, 70), "bool")
    rules = np.array([[70], [33]]), np.array([[40], [30]], "int32"), np.float32([1, 2])
    check_call(attend, q, k[:, :1].copy(), v[:, :1].copy(), bias, keep, *rules, causal=True)


@pytest.mark.parametrize(("queries", "keys"), [(1, 100), (2, 129), (1, 700), (50, 130)])
def test_the_class_on_any_number_of_threads(queries, keys):
    q, (_, k, v) = operands(queries, 0, (6,), 64)[0], operands(0, keys, (2,), 64)
    counts, out, function = np.array(keys - 9), acl.Tensor(), acl.AttentionLayer()
    function.configure(q, k, v, out, counts=counts, causal=True, offset=keys - 60)
    check_function(function, [q, k, v, counts], [out])
    want = formula(q, k, v, counts=counts, causal=True, offset=keys - 60)
    np.testing.assert_allclose(out.numpy(), want, atol=3e-5)
    assert_same(acl.attention(q, k, v, counts=counts, causal=True, offset=keys - 60), out.numpy())


@BOTH_PATHS
@pytest.mark.parametrize("rubbish", [np.nan, np.inf, 3e38])
def test_a_key_that_keep_hides_is_never_felt(queries, rubbish):
    q, k, v = operands(queries, 140)
    keep = np.arange(140) < 50
    clean = acl.attention(q, k, v, keep=keep)
    k[50:] = rubbish
    assert_same(check(q, k, v, None, keep), clean)


@BOTH_PATHS
def test_rules_hide_values_too(queries):
    q, k, v = operands(queries, 100)
    for spoiled in (k, v):
        spoiled[[9, 19 + queries]] = np.nan
    result = check(q, k, v, causal=True, offset=20, window=11)
    assert np.isnan(result).any(-1).tolist() == [False] * (queries - 1) + [True]
    assert np.isfinite(check(q, k, v, None, None, np.array(9))).all()


@BOTH_PATHS
@pytest.mark.parametrize(("operand", "value"), [(0, 1e32), (1, np.nan), (1, 1e37), (2, np.inf), (2, np.nan), (2, 1.0)])
def test_an_added_mask_is_only_arithmetic(queries, operand, value):
    """Blocks that it swamps may be skipped, but not if the formula would feel them."""
    inputs = operands(queries, 128, depth=1)
    inputs[0][:], inputs[1][:] = 1, np.arange(128)[:, None] / 128
    inputs[operand][-1] = value
    check(*inputs, np.where(np.arange(128) < 64, 0, -2e30).astype("float32"))


@BOTH_PATHS
def test_a_row_that_is_wholly_masked(queries):
    q, k, v = operands(queries, 70)
    keep = np.arange(queries)[:, None] > 0
    assert np.isnan(check(q, k, v, None, keep)[0]).all()
    assert not check(q, k, v, None, keep, guarded=True)[0].any()
    bias = np.where(keep, 0, LOWEST).astype("float32")
    np.testing.assert_allclose(check(q, k, v, bias, keep, fill=LOWEST)[0], v.mean(0), atol=1e-6)


@BOTH_PATHS
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_the_guard_clears_weights_and_not_values(queries, value):
    q, k, v = operands(queries, 70)
    q[1, 0], v[5, 2] = value, np.inf
    assert_same(check(q, k, v, guarded=True)[1], np.float32([0, 0, np.nan, 0, 0, 0, 0, 0]))
    assert np.isnan(check(q, k, v, clears_masked=True)[1]).all()


@BOTH_PATHS
def test_extreme_counts_and_offsets(queries):
    limits = np.iinfo("int64")
    q, k, v = operands(queries, 20, (2,))
    extremes = np.array([limits.min, limits.max])
    for options in ({"counts": extremes}, {"offsets": extremes, "causal": True}):
        result = acl.attention(q, k, v, **options)
        assert not result[0].any()
        assert_same(result[1], acl.attention(q, k, v)[1])


def test_refusals():
    q, k, v = operands(2, 5, (4,))
    check_refused(acl.attention, q.astype("float64"), k, v, match="q must be float32")
    check_refused(acl.attention, q, k[0], v[0], match="the same rank")
    check_refused(acl.attention, q, k[..., :7], v, match="the depth of q")
    check_refused(acl.attention, q, k, v[:, :4], match="a row for each key")
    check_refused(acl.attention, q, k[:3], v[:3], match="must divide those of q")
    check_refused(acl.attention, q, k, v[:2], match="leading axes of v")
    check_refused(acl.attention, q, k, v, keep=np.ones(5, "float32"), match="keep must be bool")
    check_refused(acl.attention, q, k, v, bias=np.ones((5, 2), "float32"), match=r"broadcast to \(4, 2, 5\)")
    check_refused(acl.attention, q, k, v, counts=np.ones(3, "int32"), match="counts must broadcast")
    check_refused(acl.attention, q, k, v, window=0, match="window must be")
    check_refused(acl.attention, q, k, v, softcap=-1, match="softcap must be")


def test_new_lengths_are_bound_late():
    def draw(rng):
        queries, keys = int(rng.choice([1, 1, rng.integers(2, 30)])), int(rng.integers(2, 300))
        q, (_, k, v) = operands(queries, 0, (1, 4))[0], operands(0, keys, (1, 2))
        return q, k, v, rng.random((queries, keys)) < 0.9, keys - queries

    check_binds_late(lambda q, k, v, keep, offset: acl.attention(q, k, v, keep=keep, causal=True, offset=offset), draw)
