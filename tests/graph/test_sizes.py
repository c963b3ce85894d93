"""A schedule that is bound to new sizes gives what a fresh one does, and is seldom traced again."""

import gc
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl
from acl.graph import executor
from acl.graph.backends.cpu import constants
from support import SEEDS, decoders
from support.networks import assert_near, conv, counting_traces, normal, softmax, windows

FIRST, SECOND, MATRIX = normal(0, 8, 3, 3, 3) / 4, normal(1, 8, 8, 3, 3) / 8, normal(2, 4, 4) / 2


def size(g, x, axis):
    return g.op("Shape", x, start=axis, end=axis + 1)


def random_step(rng, g, pool):
    """A random layer over tensors of three axes, as a value and a function of the input that gives it in NumPy."""
    (x, f), (y, h) = pool[-1], pool[rng.integers(len(pool))]
    axis, other, axes = int(rng.integers(3)), int(rng.integers(3)), rng.permutation(3).tolist()
    start, stop, step = (int(rng.choice(each)) for each in ([-99, -2, 0, 1, 3], [-99, -1, 2, 99], [-2, -1, 1, 1, 2]))
    index, widths = np.array([axis]), rng.integers(0, 3, (2, 3))

    def cut(a):
        first = max(start, -a.shape[axis]) if step < 0 else start
        return a.take(np.arange(a.shape[axis])[first:stop:step], axis)

    def total(value):
        return g.reduce(value, "sum", [0, 1, 2], keepdims=True)

    def places():
        count = g.reshape(size(g, x, axis), [])
        return g.op("Cast", g.op("Range", np.array(0), count, 1), to="float32")

    def reshaped():
        return g.op("Reshape", x, g.concatenate([size(g, x, each) for each in axes]), allowzero=1)

    def merged():
        sizes = [g.multiply(size(g, x, 0), size(g, x, 1)), np.array([1]), size(g, x, 2)]
        return g.op("Reshape", x, g.concatenate(sizes), allowzero=1)

    def spread():
        sizes = [size(g, y, other) if each == axis else np.array([1]) for each in range(3)]
        return g.op("Expand", g.reduce(x, "sum", axis, keepdims=True), g.concatenate(sizes))

    def attend(a):
        scores = a @ a.swapaxes(1, 2)
        return softmax(scores) @ a if scores.size else a

    choices = [
        (lambda: g.permute(x, axes), lambda a: f(a).transpose(axes)),
        (reshaped, lambda a: (b := f(a)).reshape([b.shape[each] for each in axes])),
        (merged, lambda a: (b := f(a)).reshape(b.shape[0] * b.shape[1], 1, b.shape[2])),
        (spread, lambda a: f(a).sum(axis, keepdims=True).repeat(h(a).shape[other], axis)),
        (lambda: g.op("Slice", x, *np.array([[start], [stop], [axis], [step]])), lambda a: cut(f(a))),
        (
            lambda: g.op("Slice", x, np.array([0]), size(g, y, other), index),
            lambda a: (b := f(a)).take(np.arange(b.shape[axis])[: h(a).shape[other]], axis),
        ),
        (
            lambda: g.concatenate([x, g.activation(x, "tanh")], axis),
            lambda a: np.concatenate([b := f(a), np.tanh(b)], axis),
        ),
        (lambda: g.op("Pad", x, widths.ravel(), 0.5), lambda a: np.pad(f(a), widths.T, constant_values=0.5)),
        (lambda: g.add(x, g.activation(total(y), "tanh")), lambda a: f(a) + np.tanh(h(a).sum())),
        (
            lambda: g.add(x, g.reshape(places(), [-1] + [1] * (2 - axis))),
            lambda a: (b := f(a)) + np.arange(b.shape[axis]).reshape([b.shape[axis]] + [1] * (2 - axis)),
        ),
        (lambda: g.op("Trilu", x, upper=0), lambda a: np.tril(f(a))),
        (lambda: g.op("CumSum", x, np.array(axis)), lambda a: f(a).cumsum(axis)),
        (lambda: g.matmul(g.permute(x, (0, 2, 1)), x), lambda a: (b := f(a)).swapaxes(1, 2) @ b),
        (lambda: g.matmul(g.softmax(g.matmul(x, g.permute(x, (0, 2, 1)))), x), lambda a: attend(f(a))),
        (lambda: g.activation(x, "tanh"), lambda a: np.tanh(f(a))),
    ]
    layer, function = choices[rng.integers(len(choices))]
    return g.activation(layer(), "tanh"), lambda a: np.tanh(function(a))


@given(SEEDS, st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 3, 3, 4, 4, 6, 9])] * 3), min_size=4, max_size=8))
def test_a_random_graph_is_right_at_every_size(seed, shapes):
    rng, g = np.random.default_rng(seed), acl.graph.Graph()
    pool = [(g.input("x", ("a", "a", None)), lambda a: a.astype("float64"))]
    for _ in range(5):
        pool.append(random_step(rng, g, pool))
    g.output("y", pool[-1][0])
    model = g.build()
    for shape in shapes:
        x = normal(seed, *shape)
        y = model.run(x)["y"]
        assert_near(y, pool[-1][1](x), 2e-4)
        assert_near(y, g.build().run(x)["y"], 2e-5)


def test_sizes_that_were_equal_by_chance_may_part():
    g = acl.graph.Graph()
    a, b = g.input("a", ("n", "n")), g.input("b", ("n", "n"))
    g.output("y", g.op("Reshape", g.permute(a, (1, 0)), g.op("Shape", b)))
    model = g.build()
    for first, second in [((4, 4), (4, 4)), ((2, 6), (3, 4)), ((2, 6), (6, 2)), ((3, 4), (3, 4)), ((1, 5), (5, 1))]:
        x = normal(0, *first)
        np.testing.assert_array_equal(model.run({"a": x, "b": normal(1, *second)})["y"], x.T.reshape(second))


def test_a_picture_of_a_new_size_is_not_traced_again():
    g = acl.graph.Graph("NCHW")
    features = g.conv2d(g.input("x", (1, 3, None, None)), FIRST, padding=1, activation="relu")
    small = g.conv2d(g.max_pool2d(features, 2), SECOND, padding="same")
    g.output("y", g.op("Resize", small, None, np.float32([1, 1, 2, 2])))
    model = g.build()
    with counting_traces() as traces:
        for height, width in [(8, 8), (9, 30), (31, 8), (16, 16), (40, 64), (5, 6)]:
            x = normal(height, 1, 3, height, width)
            pooled = windows(np.maximum(conv(x, FIRST, padding=1), 0), (2, 2), 2).max((4, 5))
            assert_near(model.run(x)["y"], conv(pooled, SECOND, padding=1).repeat(2, 2).repeat(2, 3), 1e-4)
    assert len(traces) == 1


def test_a_decoder_is_traced_once_for_prompts_and_once_for_tokens():
    model = decoders.decoder()
    with counting_traces() as traces:
        for prompt in (2, 4, 8, 19):
            ids, mask = decoders.text(prompt, 1, prompt + 12)
            past = {f"past_key_values.{name}": np.zeros((1, 2, 0, 8), "float32") for name in decoders.CACHES}
            for start, stop in zip([0, *range(prompt, prompt + 12)], range(prompt, prompt + 13), strict=True):
                results = model.run(decoders.step(ids, mask, start, stop) | past)
                past = {f"past_key_values.{name}": results[f"present.{name}"] for name in decoders.CACHES}
            assert_near(results["logits"], decoders.logits(ids, mask)[:, -1:], 1e-4)
    assert len(traces) == 2


def test_a_size_that_comes_from_the_data_is_bound_like_any_other():
    g = acl.graph.Graph()
    x, count = g.input("x", (None, 4)), g.input("count", (1,), "int64")
    rows = g.reshape(g.op("NonZero", g.op("Greater", g.reduce(x, "sum", 1), 0)), [-1])
    g.output("y", g.op("Tile", g.matmul(g.op("Gather", x, rows), MATRIX), g.concatenate([count, np.array([1])])))
    model = g.build()
    with counting_traces() as traces:
        for seed in range(20, 40):
            x = normal(seed, seed, 4)
            y = model.run({"x": x, "count": [seed % 5 + 2]})["y"]
            assert_near(y, np.tile(x[x.sum(1) > 0] @ MATRIX, (seed % 5 + 2, 1)))
    assert len(traces) == 3


def test_memory_levels_off_over_many_shapes():
    g = acl.graph.Graph()
    x = g.input("x", (None, None, 4))
    g.output("y", g.softmax(g.op("Trilu", g.matmul(x, MATRIX))))
    model, data = g.build(), np.ones(40 * 40 * 4, "float32")

    def held_after(heights):
        for height in heights:
            for width in range(40, 1, -1):
                model.run(data[: height * width * 4].reshape(height, width, 4))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        assert held_after([40, 2, 39, 3]) + 50_000 > held_after(range(38, 20, -1))
    finally:
        tracemalloc.stop()


def test_the_variants_of_a_model_are_bounded(monkeypatch):
    monkeypatch.setattr(executor, "MOST_SEGMENTS", 3)
    g = acl.graph.Graph()
    x, scale = g.input("x", (4,)), g.input("scale", (1,))
    g.output("y", g.op("Resize", x, None, scale))
    model = g.build()
    with counting_traces() as traces:
        for _ in range(2):
            for factor in range(2, 6):
                assert model.run({"x": np.ones(4, "float32"), "scale": [factor]})["y"].shape == (4 * factor,)
    assert len(traces) == 8


@pytest.mark.parametrize("shape", [(5, 3), (2, 4)])
def test_a_size_that_a_layer_refuses_is_an_error_and_changes_nothing(shape):
    g = acl.graph.Graph()
    g.output("y", g.reshape(g.matmul(g.input("x", (None, None)), MATRIX, name="dense"), [3, -1], name="thirds"))
    model, x = g.build(), normal(0, 6, 4)
    model.run(x)
    with pytest.raises(acl.Error, match=r"dense|thirds"):
        model.run(normal(0, *shape))
    assert_near(model.run(x)["y"], (x @ MATRIX).reshape(3, -1))


@pytest.mark.parametrize(("dtype", "factor"), [("int32", 2**30), ("int64", 2**62)])
def test_arithmetic_on_sizes_wraps(dtype, factor):
    g = acl.graph.Graph()
    rows = g.op("Cast", size(g, g.input("x", (None,)), 0), to=np.dtype(dtype))
    g.output("y", g.op("Cast", g.op("Mul", rows, np.array(factor, dtype)), to=np.dtype("int64")))
    model = g.build()
    for count in (1, 3, 4, 5, 1, 2):
        assert model.run(np.ones(count, "float32"))["y"] == np.array([count], dtype) * np.array([factor], dtype)


def test_weights_are_packed_once_for_each_method_that_sizes_choose():
    g = acl.graph.Graph()
    g.output("y", g.conv2d(g.input("x", (1, None, None, 32)), normal(0, 32, 3, 3, 32), padding=1))
    model, pack, packed = g.build(), constants._pack, []

    def noting(packing, *others):
        packed.append(packing.key)
        return pack(packing, *others)

    with mock.patch.object(constants, "_pack", noting):
        for turn in range(4):
            for shape in (2, 2 + turn), (40, 40 + turn):
                model.run(np.ones((1, *shape, 32), "float32"))
    assert 0 < len(packed) == len(set(packed))
