"""Plain NumPy layers in NCHW and float64, and small helpers, for the tests of whole networks."""

import contextlib
from unittest import mock

import numpy as np

import acl
from acl.graph import executor
from support import onnx_files as files


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype("float32")


def windows(x, size, stride=1, padding=0, fill=0.0):
    padded = np.pad(np.asarray(x, "float64"), [(0, 0), (0, 0), (padding,) * 2, (padding,) * 2], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(padded, size, (2, 3))[:, :, ::stride, ::stride]


def conv(x, weights, bias=0.0, stride=1, padding=0):
    patches = windows(x, weights.shape[2:], stride, padding)
    return np.einsum("nchwij,ocij->nohw", patches, weights) + np.reshape(bias, (-1, 1, 1))


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def build(layers, *arrays, layout="NCHW"):
    """The model of `layers(graph, *values)` for inputs like these arrays, and the feed that passes them."""
    graph = acl.graph.Graph(layout)
    feed = {f"x{index}": array for index, array in enumerate(arrays)}
    results = layers(graph, *(graph.input(name, array.shape, array.dtype) for name, array in feed.items()))
    for index, result in enumerate(results if isinstance(results, tuple | list) else [results]):
        graph.output(f"y{index}", result)
    return graph.build(), feed


def run(layers, *arrays, layout="NCHW"):
    """The first output, and the operators of the layers that ran, with "numpy" for those that used it."""
    model, feed = build(layers, *arrays, layout=layout)
    rows = [row for row in model.profile(feed) if "copy" not in row.kernel]
    steps = dict.fromkeys((row.name, "numpy" if row.through_numpy else row.operator) for row in rows)
    return model.run(feed)["y0"], [operator for _, operator in steps]


def assert_near(got, want, tolerance=2e-5):
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * max(1, np.abs(want).max(initial=0)))


def load(nodes, inputs, constants=None, outputs=("y",), opset=21, varying=False):
    """The model of some ONNX nodes, for inputs like these arrays."""
    shapes = {name: [None] * np.ndim(x) if varying else np.shape(x) for name, x in inputs.items()}
    specs = [files.value(name, np.asarray(x).dtype, shapes[name]) for name, x in inputs.items()]
    return acl.load(files.model(files.graph(nodes, specs, outputs, constants), {"": opset, "com.microsoft": 1}))


def result(nodes, inputs, constants=None, **options):
    return load(nodes, inputs, constants, **options).run({name: np.asarray(x) for name, x in inputs.items()})["y"]


@contextlib.contextmanager
def counting_traces():
    """Gives a list that gains an item whenever a segment of a model is traced."""
    with mock.patch.object(executor, "Segment", wraps=executor.Segment) as traced:
        yield traced.call_args_list
