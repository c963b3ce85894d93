"""Files as users have them: sources, external data, control flow, and what must be refused."""

import contextlib
import pickle

import numpy as np
import onnx
import onnxruntime
import pytest

import acl
from support.networks import assert_near, normal

WEIGHTS, X = normal(0, 40, 40), normal(1, 2, 40)


def parse(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "own": 1, "com.microsoft": 1]> {text}')


def dense():
    model = parse("g (float[n, 40] x) => (float[n, 40] y) { p = MatMul(x, w)  y = Relu(p) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    return model


def check_dense(model):
    assert_near(model.run(X)["y"], np.maximum(X @ WEIGHTS, 0))


def save_with_external_data(folder, location="weights.bin"):
    folder.mkdir(exist_ok=True)
    model = dense()
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    model.graph.initializer[0].external_data[0].value = location
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_every_kind_of_source_loads_and_is_left_as_it_was(tmp_path):
    message, path = dense(), tmp_path / "MODEL.ONNX"
    data = message.SerializeToString()
    path.write_bytes(data)
    for source in (message, data, bytearray(data), memoryview(data), path, str(path)):
        check_dense(acl.load(source))
    assert message.SerializeToString() == data


def test_a_model_whose_external_data_was_taken_back_in_loads(tmp_path):
    check_dense(acl.load(onnx.load(save_with_external_data(tmp_path)).SerializeToString()))


def test_a_model_outlives_its_files(tmp_path):
    path = save_with_external_data(tmp_path)
    model = acl.load(path)
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    check_dense(model)
    check_dense(pickle.loads(pickle.dumps(model)))


def test_external_data_may_be_linked_as_in_a_hub_cache(tmp_path):
    save_with_external_data(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "weights.bin"):
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    check_dense(acl.load(tmp_path / "snapshot" / "model.onnx"))


@pytest.mark.parametrize("location", ["../outside.bin", "{folder}/outside.bin", "link.bin"])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    (tmp_path / "outside.bin").write_bytes(WEIGHTS.tobytes())
    path = save_with_external_data(tmp_path / "model", location.format(folder=tmp_path))
    (tmp_path / "model" / "link.bin").symlink_to(tmp_path / "outside.bin")
    with pytest.raises(acl.Error, match="outside the model's folder"):
        acl.load(path)


def test_missing_or_short_external_data_is_refused(tmp_path):
    path = save_with_external_data(tmp_path)
    with pytest.raises(acl.Error, match="from its path"):
        acl.load(path.read_bytes())
    (tmp_path / "weights.bin").write_bytes(WEIGHTS.tobytes()[:-1])
    with pytest.raises(acl.Error, match="cut short"):
        acl.load(path)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(acl.Error, match="missing"):
        acl.load(path)


def test_what_is_no_model_is_refused(tmp_path):
    for source in (tmp_path / "absent.onnx", tmp_path, b"", b"<html>Not found</html>", 7, None):
        with pytest.raises(acl.Error, match="load: "):
            acl.load(source)


def test_a_file_cut_anywhere_is_refused():
    model = dense()
    del model.opset_import[1:]
    data = model.SerializeToString()
    for length in [*range(150), *range(len(data) - 150, len(data))]:
        with pytest.raises(acl.Error):
            acl.load(data[:length])


def test_a_corrupt_file_raises_nothing_but_our_error():
    data, rng = dense().SerializeToString(), np.random.default_rng(0)
    refused = 0
    for _ in range(600):
        damaged = bytearray(data)
        damaged[rng.integers(-80, 80)] = rng.integers(256)
        refused += 1
        with contextlib.suppress(acl.Error):
            acl.load(damaged).run(X)
            refused -= 1
    assert refused > 300


def test_everything_unsupported_is_listed_at_once():
    text = """g (float[1, 1, 4, 4] x) => (float[] y) {
        a = own.Mystery(x)  b = Pad<mode = "spiral">(a, a)  c = Relu<slope = 1>(b)  d = Cast<to = 16>(c)
        y = If(d) <then_branch = t () => (float[] r) { r = ImageDecoder(x) }, else_branch = e () => (float[] s) {
            s = Identity(x) }> }"""
    with pytest.raises(acl.Error) as caught:
        acl.load(parse(text, 20))
    for part in ("own.Mystery", "Pad with mode='spiral'", "Relu attribute slope", "bfloat16", "ImageDecoder"):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g (float[2] x) => (float[2] y) { a = Add(x, y)  y = Relu(a) }", "cycle"),
        ("g (float[2] x) => (float[2] y) { y = Add(x, ghost) }", "ghost"),
        ("g (float[2] x) => (float[2] y) { y = Relu(x)  y = Neg(x) }", "name of its own"),
        ("g (float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }", "don't broadcast"),
        ('g (float[2] x) => (float[2] y) { y = own.F(x) } <domain: "own"> F (a) => (b) { b = own.F(a) }', "itself"),
    ],
)
def test_a_malformed_graph_is_refused_at_load(text, message):
    with pytest.raises(acl.Error, match=message):
        acl.load(parse(text))


def test_nodes_may_come_in_any_order_and_functions_are_expanded():
    text = """g (float[2] x) => (float[2] y) { y = Mish(a)  a = own.Twice(x) }
        <domain: "own", opset_import: ["": 18]> Twice (a) => (b) { b = Add(a, a) }"""
    x = 2 * X[0, :2]
    assert_near(acl.load(parse(text)).run(X[0, :2])["y"], x * np.tanh(np.log1p(np.exp(x))))


def test_branches_and_loops_read_outer_values():
    text = """g (float[n] x, int64 count) => (float[n] y, float[m, n] trail) {
        half = Constant<value_float = 0.5>()  step = Mul(x, half)
        y, trail = Loop(count, , x) <body = b (int64 i, bool go, float[n] v) => (bool on, float[n] w, float[n] seen) {
            total = ReduceSum<keepdims = 0>(v)  large = Greater(total, half)
            w = If(large) <then_branch = t () => (float[n] r) { r = Sub(v, step) },
                           else_branch = e () => (float[n] r) { r = Add(v, x) }>
            on = Identity(go)  seen = Identity(v) }> }"""
    model = acl.load(parse(text))
    for x, count in [(np.float32([1, 2]), 5), (np.float32([0.25, 0, 0.125]), 3)]:
        trail = [x]
        for _ in range(count):
            trail.append(trail[-1] - x / 2 if trail[-1].sum() > 0.5 else trail[-1] + x)
        outputs = model.run({"x": x, "count": count})
        assert_near(outputs["y"], trail[-1])
        assert_near(outputs["trail"], trail[:-1])


@pytest.mark.parametrize(
    "nodes",
    [
        "y = com.microsoft.Gelu(x)",
        "y = com.microsoft.BiasGelu(x, b)",
        "y = com.microsoft.FastGelu(x, b)",
        "y = com.microsoft.QuickGelu(x)",
        "y = com.microsoft.FusedMatMul<alpha = 0.5, transB = 1>(x, x)",
        "y = com.microsoft.FusedMatMul<transA = 1>(x, x)",
        "y = SimplifiedLayerNormalization<epsilon = 0.1>(x, b)",
        "n, m, s, t = com.microsoft.SkipLayerNormalization(x, x, b, b, b)  y = Add(n, t)",
    ],
)
def test_a_fused_operator_means_what_it_does_in_onnx_runtime(nodes):
    model, feed = (
        parse(f"g (float[2, 3, 8] x, float[8] b) => (float[] y) {{ {nodes} }}"),
        {"x": normal(2, 2, 3, 8), "b": normal(3, 8)},
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert_near(acl.load(model).run(feed)["y"], session.run(None, feed)[0])


def test_random_operators_draw_anew_on_every_run():
    model = acl.load(parse("g (float[4000] x) => (float[4000] y) { y = RandomNormalLike<mean = 3.0, scale = 2.0>(x) }"))
    first, second = (model.run(np.zeros(4000, "float32"))["y"] for _ in range(2))
    assert abs(first.mean() - 3) < 0.3
    assert abs(first.std() - 2) < 0.3
    assert (first != second).mean() > 0.99
