"""Models under `precision="float16"`."""

import pickle
from unittest import mock

import numpy as np
import pytest

import acl
from acl.graph import devices
from support import onnx_files as files
from support.halves import has_halves, relative_error
from support.networks import counting_traces, normal

pytestmark = pytest.mark.usefixtures("tier")


def filters(*shape):
    return normal(sum(shape), *shape) * np.float32(np.sqrt(2 / np.prod(shape[1:])))


def residual_network(graph, x):
    x = graph.conv2d(x, filters(32, 3, 5, 5), normal(0, 32), stride=2, padding=2, activation="relu", name="stem")
    x = graph.max_pool2d(x, 3, 2, 1)
    y = graph.conv2d(x, filters(32, 32, 3, 3), padding=1, activation="relu", name="inner")
    x = graph.add(graph.conv2d(y, filters(32, 32, 3, 3), padding=1), x, activation="relu")
    return graph.fully_connected(graph.flatten(graph.global_avg_pool2d(x)), filters(10, 32), name="last")


def mobile_network(graph, x):
    x = graph.conv2d(x, filters(16, 3, 3, 3), stride=2, padding=1, activation="hard_swish", name="stem")
    x = graph.multiply(x, 0.75)
    y = graph.clip(graph.conv2d(x, filters(48, 16, 1, 1)), 0, 6)
    y = graph.conv2d(y, filters(48, 1, 3, 3), normal(0, 48), padding=1, groups=48, activation="silu", name="inner")
    y = graph.add(graph.multiply(y, 1.5), 0.25)
    y = graph.multiply(y, graph.conv2d(graph.global_avg_pool2d(y), filters(48, 48, 1, 1), activation="sigmoid"))
    y = graph.add(graph.conv2d(y, filters(16, 48, 1, 1)), x)
    return graph.conv2d(y, filters(16, 1, 3, 3), groups=16, name="last")


def u_network(graph, x):
    x = graph.conv2d(x, filters(8, 3, 3, 3), padding=1, activation="relu", name="stem")
    y = graph.conv2d(graph.avg_pool2d(x, 2), filters(16, 8, 1, 1), name="inner")
    up = graph.conv_transpose2d(graph.multiply(y, normal(0, 16, 1, 1)), filters(8, 16, 2, 2), stride=2)
    padded = graph.op("Pad", graph.concatenate([x, up], 1), np.array([0, 0, 1, 0, 0, 0, 0, 1]))
    return graph.conv2d(graph.resize(padded, (9, 9)), filters(2, 16, 1, 1), name="last")


NETWORKS = [residual_network, mobile_network, u_network]


def build(layers, precision):
    graph = acl.graph.Graph("NCHW")
    graph.output("y", layers(graph, graph.input("x", (1, 3, None, None))))
    return graph.build(precision=precision)


def with_half_tensors(layers):
    """On any CPU. One without the arithmetic reads and writes the halves, and computes in float32."""
    with mock.patch.object(devices, "_has_half_arithmetic", lambda: True):
        return build(layers, "float16")


@pytest.mark.parametrize("layers", NETWORKS)
def test_results_are_near_and_change_only_with_the_arithmetic(layers):
    x = normal(1, 1, 3, 16, 16)
    model = pickle.loads(pickle.dumps(build(layers, "float16")))
    got, want = model.run(x)["y"], build(layers, "float32").run(x)["y"]
    assert got.dtype == np.float32
    assert relative_error(got, want) < 0.005
    assert np.array_equal(got, want) != has_halves()


@pytest.mark.parametrize("layers", NETWORKS)
def test_tensors_between_layers_are_halves_and_no_step_converts_them(layers):
    x, model, usual = normal(1, 1, 3, 16, 16), with_half_tensors(layers), build(layers, "float32")
    rows = model.profile(x)
    assert [row.operator for row in rows] == [row.operator for row in usual.profile(x)]
    assert not any(row.through_numpy for row in rows)
    assert all("fp16" in row.kernel for row in rows if row.name in ("inner", "last") and "copy" not in row.kernel)
    assert relative_error(model.run(x)["y"], usual.run(x)["y"]) < 0.005


def test_new_sizes_are_bound_without_tracing_again():
    model, usual = with_half_tensors(mobile_network), build(mobile_network, "float32")
    images = [normal(size, 1, 3, size, size + 3) for size in (14, 17, 20)]
    with counting_traces() as traces:
        results = [model.run(x)["y"] for x in images]
    assert len(traces) == 1
    for x, got in zip(images, results, strict=True):
        assert relative_error(got, usual.run(x)["y"]) < 0.005


@pytest.mark.parametrize(
    "between",
    [
        lambda graph, x: graph.activation(graph.multiply(x, x), "sqrt"),
        lambda graph, x: graph.subtract(graph.add(graph.max_pool2d(x, 1), np.float32(1e5)), np.float32(1e5)),
        lambda graph, x: graph.subtract(graph.add(graph.activation(x, "silu"), np.float32(1e5)), np.float32(1e5)),
    ],
)
def test_what_needs_the_range_of_float32_keeps_it(between):
    def layers(graph, x):
        y = between(graph, graph.conv2d(x, np.full((8, 3, 1, 1), 128, "float32")))
        return graph.conv2d(y, np.ones((8, 8, 1, 1), "float32"))

    assert (with_half_tensors(layers).run(np.ones((1, 3, 4, 4), "float32"))["y"] == 8 * 3 * 128).all()


def test_load_takes_it_and_products_of_activations_follow():
    nodes = [files.node("MatMul", "x,x")]
    source = files.model(files.graph(nodes, [files.value("x", "float32", [40, 40])]))
    x = normal(0, 40, 40)
    got = acl.load(source, precision="Float16").run(x)["y"]
    assert relative_error(got, np.float64(x) @ x) < 0.002
    assert np.array_equal(got, acl.load(source).run(x)["y"]) != has_halves()
    for wrong in ("half", None):
        with pytest.raises(acl.Error, match="precision must be"):
            acl.load(source, precision=wrong)
