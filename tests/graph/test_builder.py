"""The builder's layers against the one-shot calls, its errors, and random graphs against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acl
from support import SEEDS
from support.networks import assert_near, build, normal, run, softmax

IMAGE = normal(0, 2, 9, 10, 6)
SPATIAL = [
    ("conv2d", [normal(1, 8, 3, 2, 6), normal(2, 8)], {"stride": (2, 1), "padding": ((1, 0), (0, 1))}),
    ("conv2d", [normal(1, 6, 3, 3, 1)], {"padding": "same", "dilation": 2, "groups": 6, "activation": "relu6"}),
    ("conv2d", [normal(1, 4, 1, 1, 3)], {"groups": 2, "padding": 2, "activation": "elu"}),
    ("conv_transpose2d", [normal(1, 4, 3, 3, 6), normal(2, 4)], {"stride": 2, "padding": 1, "output_padding": 1}),
    ("conv_transpose2d", [normal(1, 4, 2, 3, 3)], {"stride": (2, 3), "groups": 2}),
    ("max_pool2d", [3, 2, 1], {"ceil_mode": True}),
    ("avg_pool2d", [(2, 3)], {"padding": 1, "exclude_padding": True}),
    ("global_avg_pool2d", [], {}),
    ("global_max_pool2d", [], {}),
    ("resize", [(13, 7)], {}),
    ("resize", [(13, 7), "nearest"], {}),
    ("resize", [(13, 7), "bicubic"], {"align_corners": True}),
]


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(("name", "arguments", "options"), SPATIAL)
def test_a_layer_means_what_its_one_shot_call_does(tier, name, arguments, options, dtype, layout):
    def arranged(x):
        if not isinstance(x, np.ndarray):
            return x
        return (x.transpose(0, 3, 1, 2) if layout == "NCHW" and x.ndim == 4 else x).astype(dtype)

    x, arguments = arranged(IMAGE), list(map(arranged, arguments))
    y, steps = run(lambda g, x: getattr(g, name)(x, *arguments, **options), x, layout=layout)
    assert y.dtype == dtype
    assert "numpy" not in steps
    assert_near(y, getattr(acl, name)(x, *arguments, **options, layout=layout), 2e-5 if dtype == "float32" else 2e-3)


def test_values_know_their_shape_and_type():
    graph = acl.graph.Graph()
    x = graph.max_pool2d(graph.input("x", ("n", 8, None, 3), "float16"), 2)
    assert (x.shape, x.dtype) == ((None, 4, None, 3), np.float16)
    assert graph.op("NonZero", x).shape is None


def test_constants_are_copied_and_a_graph_builds_twice():
    graph, weights = acl.graph.Graph(), normal(1, 16, 6)
    wanted = IMAGE @ weights.T
    graph.output("y", graph.fully_connected(graph.input("x", IMAGE.shape), weights))
    weights[:] = 0
    for _ in range(2):
        assert_near(graph.build().run(IMAGE)["y"], wanted)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g, x: g.conv2d(x, normal(1, 8, 3, 3, 5), name="stem"), "Conv node 'stem'"),
        (lambda g, x: g.conv2d(x, normal(1, 8, 3, 3, 6), stride=0), "positive"),
        (lambda g, x: g.conv2d(x, normal(1, 8, 3, 3, 6), stride=1.5), "stride must be"),
        (lambda g, x: g.add(x, normal(1, 5)), "don't broadcast"),
        (lambda g, x: g.add(x, np.ones(6)), "one type"),
        (lambda g, x: g.activation(x, "mystery"), "must be one of"),
        (lambda g, x: g.op("Mystery", x), "operator Mystery"),
        (lambda g, x: g.op("Relu", x, slope=2), "Relu attribute slope"),
        (lambda g, x: g.input("x0", (1,)), "taken"),
        (lambda g, x: g.input("z", (-1,)), "non-negative"),
        (lambda g, x: g.input("z", (1,), "complex64"), "complex64"),
        (lambda g, x: g.add(x, acl.graph.Graph().input("z", (6,))), "another graph"),
        (lambda g, x: g.build(), "no output"),
    ],
)
def test_a_mistake_is_reported_where_it_is_made(mistake, message):
    with pytest.raises(acl.Error, match=message):
        build(mistake, IMAGE, layout="NHWC")


def random_step(rng, g, pool):
    """A random layer over earlier ones, as a (value, array) pair."""
    x, a = pool[rng.integers(len(pool))]
    y, b = next(pair for pair in (pool[i] for i in rng.permutation(len(pool))) if pair[1].shape == a.shape)
    axis, axes, step = int(rng.integers(a.ndim)), rng.permutation(a.ndim).tolist(), int(rng.choice([-2, -1, 2]))
    matrix, widths = normal(axis, a.shape[-1], 5) / 3, rng.integers(0, 3, (2, a.ndim))
    shape = [a.shape[each] for each in axes]
    start, stop = (0, 99) if step > 0 else (99, -99)
    steps = [
        lambda: (g.permute(x, axes), a.transpose(axes)),
        lambda: (g.reshape(x, shape), a.reshape(shape)),
        lambda: (
            g.op("Slice", x, *np.array([[start], [stop], [axis], [step]])),
            a.take(range(a.shape[axis])[start:stop:step], axis),
        ),
        lambda: (g.concatenate([x, y], axis), np.concatenate([a, b], axis)),
        lambda: (g.op("Pad", x, widths.ravel(), 0.5), np.pad(a, widths.T, constant_values=0.5)),
        lambda: (g.add(x, y), a + b),
        lambda: (g.multiply(x, g.activation(y, "tanh")), a * np.tanh(b)),
        lambda: (g.activation(x, "relu"), np.maximum(a, 0)),
        lambda: (g.subtract(x, g.reduce(y, "mean", axis, keepdims=True)), a - b.mean(axis, keepdims=True)),
        lambda: (g.softmax(x, axis), softmax(a, axis)),
        lambda: (g.matmul(x, matrix), a @ matrix),
        lambda: (g.op("Gather", x, np.array([-1, 0, 0]), axis=axis), a.take([-1, 0, 0], axis)),
        lambda: (g.op("Atan", x), np.arctan(a)),
    ]
    return steps[rng.integers(len(steps))]()


@settings(max_examples=150)
@given(SEEDS, st.lists(st.integers(1, 5), min_size=2, max_size=4))
def test_a_random_graph_gives_what_numpy_does(seed, shape):
    rng, x, pool = np.random.default_rng(seed), normal(seed, *shape), []

    def layers(g, value):
        pool.append((value, x.astype("float64")))
        for _ in range(12):
            pool.append(random_step(rng, g, pool[-4:]))
        return [value for value, _ in pool[-3:]]

    model, feed = build(layers, x)
    for got, (_, wanted) in zip(model.run(feed).values(), pool[-3:], strict=True):
        assert_near(got, wanted, 1e-4)
