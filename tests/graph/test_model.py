"""What a model promises its caller."""

import gc
import pickle
import signal
import subprocess
import sys
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import acl
from acl.graph.backends.locking import planning
from acl.graph.network.nodes import Network, Node, TensorSpec
from support import onnx_files as files
from support import using_threads, using_tier
from support.networks import assert_near, build, conv, normal

KERNEL, MATRIX = normal(0, 16, 3, 3, 3), normal(1, 10, 16)


def classifier():
    graph = acl.graph.Graph("NCHW")
    x = graph.input("image", ("batch", 3, None, None))
    features = graph.flatten(graph.global_avg_pool2d(graph.conv2d(x, KERNEL, activation="relu", name="stem")))
    graph.output("scores", graph.fully_connected(features, MATRIX))
    graph.output("features", features)
    return graph.build()


def scores(images):
    return np.maximum(conv(images, KERNEL), 0).mean((2, 3)) @ MATRIX.T


def test_inputs_and_outputs_are_described_in_order():
    model = classifier()
    assert model.inputs == (("image", ("batch", 3, None, None), np.float32),)
    assert model.outputs == (("scores", (None, 10), np.float32), ("features", (None, 16), np.float32))
    assert list(model.run(normal(2, 1, 3, 5, 5))) == ["scores", "features"]


def test_any_input_size_runs():
    model = classifier()
    for shape in [(1, 3, 3, 3), (2, 3, 17, 5), (0, 3, 8, 8), (3, 3, 30, 31), (1, 3, 4, 9), (1, 3, 3, 3)]:
        assert_near(model.run(normal(2, *shape))["scores"], scores(normal(2, *shape)))


def test_only_the_outputs_that_are_asked_for_are_computed():
    model, feed = build(lambda g, x, at: (g.add(x, x), g.op("Gather", x, at)), normal(0, 4), np.array([99]))
    for inputs in (feed, {"x0": feed["x0"]}):
        assert {name: y.tolist() for name, y in model.run(inputs, ["y0"]).items()} == {"y0": (2 * feed["x0"]).tolist()}
    assert list(model.run(feed | {"x1": [0]}, outputs=["y1", "y0"])) == ["y1", "y0"]
    for outputs in (["y2"], "y0", 3):
        with pytest.raises(acl.Error, match="output"):
            model.run(feed, outputs)


def test_a_list_is_converted_unless_its_numbers_do_not_fit():
    model, _ = build(lambda g, x: x, np.uint8([0, 0]))
    assert model.run([3, 255])["y0"].tolist() == [3, 255]
    for numbers in ([3, 256], [-1, 3], [0.5, 1], np.ma.array([1, 2], "uint8", mask=[True, False])):
        with pytest.raises(acl.Error, match="uint8"):
            model.run(numbers)


def test_a_default_is_folded_until_it_is_overridden():
    x, weights, factor = normal(0, 1, 3, 5, 5), TensorSpec("w", KERNEL.shape, KERNEL.dtype), np.float32(2)
    nodes = [Node("Conv", ("x", "w"), ("c",), {}, "conv"), Node("Mul", ("c", "two"), ("y",), {}, "twice")]
    ends = (TensorSpec("x", x.shape, x.dtype),), (TensorSpec("y", None, None),)
    model = acl.graph.Model(Network(nodes, *ends, {"w": KERNEL.copy(), "two": np.array(factor)}, defaults=(weights,)))
    assert [spec.name for spec in model.inputs] == ["x"]
    assert "twice" not in [row.name for row in model.profile(x)]
    for given in ({"w": -KERNEL}, {}, {"w": 3 * KERNEL}):
        assert_near(model.run({"x": x} | given)["y"], 2 * conv(x, given.get("w", KERNEL)))


def test_variables_live_in_a_session():
    x, nodes = np.float32([1, 2]), [Node("Add", ("total", "x"), ("y",), {}, "add")]
    ends = (TensorSpec("x", x.shape, x.dtype),), (TensorSpec("y", x.shape, x.dtype),)
    model = acl.graph.Model(Network(nodes, *ends, {"total": np.float32([10, 20])}, variables={"total": "y"}))
    session = model.session()
    assert [session.run(x)["y"].tolist() for _ in range(2)] == [[11, 22], [12, 24]]
    session.reset()
    assert model.run(x)["y"].tolist() == session.run(x)["y"].tolist() == [11, 22]


def test_an_input_may_have_any_form():
    model, x = classifier(), normal(2, 2, 3, 6, 7)
    wanted = model.run(x)["scores"]
    unaligned = np.frombuffer(b"\0" + x.tobytes(), "float32", offset=1).reshape(x.shape)
    for form in (np.asfortranarray(x), x[::-1].copy()[::-1], x.astype(">f4"), unaligned, x.tolist(), acl.Tensor(x)):
        np.testing.assert_array_equal(model.run({"image": form})["scores"], wanted)


@pytest.mark.parametrize(
    "given",
    [None, {}, {"x": normal(2, 1, 3, 5, 5)}, normal(2, 3, 5, 5), normal(2, 1, 4, 5, 5), np.ones((1, 3, 5, 5)), "text"],
)
def test_a_wrong_input_is_told_what_is_expected(given):
    with pytest.raises(acl.Error, match=r"'image': float32 \[batch, 3, \?, \?\]"):
        classifier().run(given)


def test_an_input_that_a_layer_cannot_take_names_the_layer():
    with pytest.raises(acl.Error, match=r"Conv node 'stem'.*doesn't fit"):
        classifier().run(normal(2, 1, 3, 2, 2))


@pytest.mark.parametrize("index", [10, -11, 2**40])
def test_an_index_out_of_range_is_an_error(index):
    model, _ = build(lambda g, ids: g.op("Gather", MATRIX, ids), np.array([0, 0]))
    with pytest.raises(acl.Error, match="Gather"):
        model.run([1, index])
    np.testing.assert_array_equal(model.run([9, -10])["y0"], MATRIX[[9, 0]])


@pytest.mark.parametrize("index", [16, -17])
def test_an_element_beyond_its_row_is_an_error(index):
    model, _ = build(lambda g, ids: g.op("GatherElements", MATRIX, ids, axis=1), np.array([[0], [0]]))
    with pytest.raises(acl.Error, match="GatherElements"):
        model.run([[index], [0]])
    np.testing.assert_array_equal(model.run([[15], [-16]])["y0"], [[MATRIX[0, 15]], [MATRIX[1, 0]]])


def test_later_runs_of_fixed_sizes_take_the_short_way_with_the_same_checks():
    model, _ = build(lambda g, ids: g.op("Gather", MATRIX, ids), np.array([0, 0]))
    results = [model.run(np.array([row, -1]))["y0"] for row in range(5)]
    assert model._direct is not None
    np.testing.assert_array_equal(results, [MATRIX[[row, -1]] for row in range(5)])
    for form in ({"x0": np.array([3, 4])}, np.array([4, 3])[::-1], np.array([3, 4], ">i8"), [3, 4]):
        np.testing.assert_array_equal(model.run(form)["y0"], MATRIX[3:5])
    for wrong, cause in ((np.array([1, 10]), "Gather"), (np.array([1, 2, 3]), "x0"), ({"x": np.array([1, 2])}, "x0")):
        with pytest.raises(acl.Error, match=cause):
            model.run(wrong)


def test_results_belong_to_the_caller():
    def layers(g, x):
        doubled = g.add(x, x)
        return x, g.reshape(x, (-1,)), doubled, doubled, g.reshape(doubled, (-1,)), g.constant(MATRIX)

    model, feed = build(layers, normal(2, 4, 4))
    first, second = model.run(feed), model.run(feed)
    arrays = [*first.values(), *second.values(), feed["x0"]]
    assert not any(np.shares_memory(a, b) for index, a in enumerate(arrays) for b in arrays[:index])
    for array in first.values():
        array[...] = 0
    np.testing.assert_array_equal(model.run(feed)["y5"], MATRIX)


def test_threads_share_a_model():
    model, images = classifier(), [normal(size, 2, 3, size, 20) for size in range(8, 16)]
    with using_threads(2), ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.run, images * 10))
    for result, image in zip(results, images * 10, strict=True):
        assert_near(result["scores"], scores(image))


def test_a_model_pickles_after_its_weights_were_packed_and_runs_on_another_tier():
    model, x = classifier(), normal(2, 2, 3, 9, 9)
    wanted = model.run(x)["scores"]
    data = pickle.dumps(model)
    np.testing.assert_array_equal(pickle.loads(data).run(x)["scores"], wanted)
    with using_tier(acl.cpu_info().available[0]):
        assert_near(pickle.loads(data).run(x)["scores"], scores(x))


def test_weights_are_held_once_for_all_input_shapes():
    weights = normal(2, 1024, 1024)
    classifier().run(normal(2, 1, 3, 5, 5))  # Imports are no part of the measure.
    tracemalloc.start()
    try:
        graph = acl.graph.Graph()
        graph.output("y", graph.fully_connected(graph.input("x", (None, 1024)), weights))
        model = graph.build()
        del graph
        for rows in (1, 7, 40):
            assert_near(model.run(weights[:rows])["y"], weights[:rows] @ weights.T)
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 1.3 * weights.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("rows", [3, None])
def test_a_dropped_model_frees_its_memory_without_the_collector(rows):
    def run_once():
        graph = acl.graph.Graph()
        x = graph.fully_connected(graph.input("x", (rows, 512)), normal(2, 512, 512))
        graph.output("y", graph.multiply(graph.add(x, x), normal(3, 512)))
        graph.build().run(normal(4, 3, 512))

    run_once()
    gc.disable()
    tracemalloc.start()
    try:
        run_once()
        assert tracemalloc.get_traced_memory()[0] < 512 * 512
    finally:
        tracemalloc.stop()
        gc.enable()


def test_weights_that_are_worked_out_are_held_once_too():
    codes, scales = np.random.default_rng(0).integers(-9, 9, (512, 512), "int8"), normal(1, 16, 512)
    graph = acl.graph.Graph()
    weights = graph.op("DequantizeLinear", codes, scales, axis=0, block_size=32)
    graph.output("y", graph.matmul(graph.input("x", (None, None, 512)), weights))
    classifier().run(normal(2, 1, 3, 5, 5))
    tracemalloc.start()
    try:
        model = graph.build()
        for shape in [(1, 1), (1, 5), (4, 1), (3, 3), (2, 9), (1, 30)]:
            x = normal(2, *shape, 512)
            assert_near(model.run(x)["y"], x @ (codes * scales.repeat(32, 0)))
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 2 * 4 * codes.size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("work", ["sum", "doubling", "range", "product"])
def test_work_on_constants_is_left_to_the_run_unless_it_is_small(work):
    def layers(g, x):
        big = g.op("ConstantOfShape", np.array([10**6, 10**6]), value=np.float32([1]))
        if work == "doubling":
            big = g.constant(MATRIX)
            for _ in range(30):
                big = g.concatenate([big, g.add(big, 1)])
        elif work == "range":
            big = g.op("Range", *np.float32([0, 1e12, 1]))
        return g.add(x, g.reduce(g.matmul(big, big) if work == "product" else big, "sum"))

    tracemalloc.start()
    try:
        build(layers, np.float32([1]))
        assert tracemalloc.get_traced_memory()[1] < 200 << 20
    finally:
        tracemalloc.stop()


def test_a_child_can_run_a_model_that_another_thread_was_tracing():
    script = """
        import os, signal, threading, time, numpy as np, acl
        from acl.graph import executor

        class Slow(executor.Segment):
            def __init__(self, *arguments):
                started.set()
                time.sleep(0.2)
                super().__init__(*arguments)

        graph, started, executor.Segment = acl.graph.Graph(), threading.Event(), Slow
        graph.output("y", graph.softmax(graph.input("x", (None, 4))))
        model = graph.build()
        threading.Thread(target=model.run, args=[np.ones((5, 4), "float32")]).start()
        started.wait()
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(model.run(np.ones((1, 4), "float32"))["y"].tolist() != [[0.25] * 4])
        raise SystemExit(os.waitpid(child, 0)[1] != 0)
    """
    subprocess.run([sys.executable, "-W", "ignore", "-c", textwrap.dedent(script)], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="It counts threads in /proc.")
def test_a_model_keeps_to_its_own_number_of_threads():
    script = """
        import os, sys, numpy as np, acl

        acl.set_num_threads(4)
        data, x, before = sys.stdin.buffer.read(), np.ones((256, 256), "float32"), len(os.listdir("/proc/self/task"))
        for threads, workers in ((1, 0), (2, 1), (None, 3)):
            model = acl.load(data, threads=threads)
            assert all(model.run(x)["y"][0, 0] == 256 for _ in range(3))
            assert len(os.listdir("/proc/self/task")) - before == workers, threads
    """
    data = files.model(files.graph([files.node("MatMul", "x,x")], [files.value("x", "float32", [256, 256])]))
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], input=data, check=True)
    with pytest.raises(acl.Error, match="threads"):
        acl.load(data, threads=-1)


def test_a_signal_interrupts_a_long_run():
    def layers(g, x):
        y = x
        for _ in range(2000):
            y = g.matmul(y, x)
        return y

    model, feed = build(layers, np.eye(1500, dtype="float32"))  # Minutes of work.
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt) as caught:
            model.run(feed)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert "execute" in [entry.name.rpartition(".")[2] for entry in caught.traceback]


def test_shapes_may_depend_on_elements():
    def layers(g, x, shape):
        kept = g.op("Gather", x, g.reshape(g.op("NonZero", g.op("Greater", x, 0)), (-1,)))
        return g.multiply(kept, 2), g.add(g.op("Reshape", x, shape), 1)

    model, _ = build(layers, normal(0, 12), np.array([3, 4]))
    for seed, shape in [(0, [3, 4]), (1, [3, 4]), (1, [2, 6]), (0, [3, 4])]:
        x = normal(seed, 12)
        outputs = model.run({"x0": x, "x1": shape})
        assert_near(outputs["y0"], 2 * x[x > 0])
        assert_near(outputs["y1"], x.reshape(shape) + 1)


def test_the_profile_names_layers_and_marks_numpy():
    model, feed = build(lambda g, x: g.op("Atan", g.add(x, x, name="twice"), name="rare"), normal(2, 100))
    twice, rare = model.profile(feed)
    assert (twice.name, twice.operator, twice.through_numpy) == ("twice", "Add", False)
    assert twice.kernel.endswith("fp32_add")
    assert (rare.name, rare.operator, rare.through_numpy) == ("rare", "Atan", True)
    assert twice.seconds > 0


def test_the_profile_tells_what_getting_ready_cost():
    model = classifier()
    first, second = (model.profile(normal(2, 1, 3, size, size)) for size in (9, 12))
    assert first.first_run_seconds == second.first_run_seconds > first.tracing_seconds + first.binding_seconds
    assert first.tracing_seconds == second.tracing_seconds > 0
    assert 0 < second.binding_seconds != first.binding_seconds


@pytest.mark.parametrize("interval", [0.005, 0.001009, 0.00005])
def test_tracing_shares_the_gil_promptly_and_then_restores_the_interval(interval):
    usual = sys.getswitchinterval()
    try:
        sys.setswitchinterval(interval)
        before = sys.getswitchinterval()
        with planning():
            assert sys.getswitchinterval() == pytest.approx(min(before, 0.0002))
        assert sys.getswitchinterval() == before
    finally:
        sys.setswitchinterval(usual)
