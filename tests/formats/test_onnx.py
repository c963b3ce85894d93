"""The ONNX reader, on files that the tests write themselves."""

import os

import numpy as np
import pytest
from hypothesis import settings

import acl
from acl.formats import onnx
from acl.formats.source import Source
from support import assert_same
from support import onnx_files as write
from support.damage import damaged

NUMBERS = [name for name in write.TYPES[1:] if name != "string"]


def read(source):
    with Source(source) as opened:
        return onnx.read_model(opened)


def holding(*tensors, sparse=()):
    return write.model(write.graph([], tensors=tensors, sparse=sparse))


def stored(tensor):
    return read(holding(tensor)).graph.initializers["w"]


def extremes(dtype, count):
    bits = np.random.default_rng(0).integers(0, 256, count * np.dtype(dtype).itemsize, np.uint8)
    return bits > 127 if dtype == "bool" else np.nan_to_num(bits.view(dtype))


def everything():
    branch = write.graph([write.node("Neg", "x", "z")], outputs=["z"], constants={"k": np.float16([1, 2])})
    numbers = {"i": -3, "f": 0.5, "s": "é", "ints": [2**40, -1], "floats": [1.0, -2.0], "strings": ["a", ""]}
    nodes = [
        write.node("F", "x,,w", "a,b", "own", **numbers, none=[], t=np.int8([[7]])),
        write.node("If", "c", "y", "ai.onnx", then_branch=branch),
    ]
    inputs = [write.value("x", "float32", ["n", None, 0, -1, 3]), write.value("c", "bool", []), "free"]
    sparse = [write.sparse_tensor("s", (2, 2), np.float32([5]), np.int64([[1, 0]]))]
    listed = write.message({1: [2], 2: 7, 7: write.varint(-5) + write.varint(300), 8: "listed"})
    body = write.graph(nodes, inputs, constants={"w": np.int64([1, 2])}, tensors=[listed], sparse=sparse)
    leaky = write.node("LeakyRelu", "p", "q", alpha=write.Reference("slope"))
    function = write.function("F", [leaky], "p", "q", {"": 18}, slope=0.25)
    return write.model(body, {"ai.onnx": 21, "own": 1}, [function], {"author": "someone"})


def test_records():
    model = read(everything())
    assert (model.opsets, model.metadata) == ({"": 21, "own": 1}, {"author": "someone"})
    assert onnx.read_header(Source(everything())) == {"producer_name": "tests", "graph": {"name": "test"}}
    assert [(each.name, each.type, each.shape) for each in model.graph.inputs] == [
        ("x", "float32", ("n", None, 0, None, 3)),
        ("c", "bool", ()),
        ("free", None, None),
    ]
    call, branch = model.graph.nodes
    assert (call.op, call.domain, call.inputs, call.outputs) == ("F", "own", ["x", "", "w"], ["a", "b"])
    assert_same(call.attributes.pop("t").data, np.int8([[7]]))
    assert list(call.attributes.values()) == [-3, 0.5, "é", [2**40, -1], [1, -2], ["a", ""], []]
    assert branch.domain == "" and branch.attributes["then_branch"].initializers["k"].data.tolist() == [1, 2]
    function = model.functions["own", "F", ""]
    assert (function.defaults, function.opsets) == ({"slope": 0.25}, {"": 18})
    assert function.nodes[0].attributes["alpha"].name == "slope"


@pytest.mark.parametrize("count", [0, 3, 2000])
@pytest.mark.parametrize("dtype", NUMBERS)
def test_each_way_to_store_a_tensor(dtype, count):
    values = extremes(dtype, count)
    number = {"float32": 4, "float64": 10, "int64": 7, "uint32": 11, "uint64": 11}.get(dtype, 5)
    if dtype in ("float32", "float64"):
        items, wire_type = [each.tobytes() for each in values], 5 if dtype == "float32" else 1
    else:
        items, wire_type = list(map(write.varint, values.view("uint16") if dtype == "float16" else values)), 0
    head = write.message({1: [count], 2: write.type_code(dtype), 8: "w"})
    one_by_one = b"".join(write.varint(number << 3 | wire_type) + item for item in items)
    for tensor in (write.tensor("w", values), head + write.field(number, b"".join(items)), head + one_by_one):
        data = stored(tensor).data
        assert_same(data, values)
        assert data.flags.aligned and not data.flags.writeable


@pytest.mark.parametrize(("code", "want"), [(write.UINT4, [1, 15, 8]), (write.INT4, [1, -1, -8])])
@pytest.mark.parametrize("data", [{9: b"\xf1\x08"}, {5: [0xF1, 8]}])
def test_four_bit_codes(code, want, data):
    tensor = stored(write.message({1: [1, 3], 2: code, 8: "w", **data}))
    assert tensor.data.tolist() == [0xF1, 8] and tensor.array().tolist() == [want]


def test_a_type_that_numpy_lacks_is_named():
    tensor = stored(write.message({1: [1], 2: 16, 8: "w", 9: b"\0\0"}))
    assert (tensor.type, tensor.data) == ("bfloat16", None)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    data = holding(sparse=[write.sparse_tensor("w", (2, 3), np.float32([7, 8]), np.int64(indices))])
    assert_same(read(data).graph.initializers["w"].data, np.float32([[0, 7, 0], [0, 0, 8]]))


def test_weights_in_bytes_are_viewed_in_place():
    data = holding(write.tensor("w", np.ones(10_000, "int8")))
    assert np.shares_memory(read(data).graph.initializers["w"].data, np.frombuffer(data, "uint8"))


def test_weights_outlive_their_file(tmp_path):
    values, path = np.arange(400_000, dtype="float32"), tmp_path / "m.onnx"
    path.write_bytes(holding(write.tensor("w", values)))
    model = read(path)
    path.write_bytes(bytes(100))
    assert_same(model.graph.initializers["w"].data, values)


def with_external(folder, location, **place):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "m.onnx").write_bytes(holding(write.external_tensor("w", [2], "int16", location=location, **place)))
    return folder / "m.onnx"


def test_external_data(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/data").write_bytes(b"\0\1\0\2\0")
    path = with_external(tmp_path, "parts/data", offset=1, length=4)
    assert read(path).graph.initializers["w"].data.tolist() == [1, 2]
    with pytest.raises(acl.Error, match="from its path"):
        read(path.read_bytes())
    for place in ({"offset": 2}, {"offset": -1}, {"offset": "x"}, {"length": 2}):
        with pytest.raises(acl.Error, match="corrupt"):
            read(with_external(tmp_path, "parts/data", **place))
    with pytest.raises(acl.Error, match="missing"):
        read(with_external(tmp_path, "other"))


@pytest.mark.parametrize("location", ["../private", "link", "up/private", "../model2/private", "{}/private", "a\0"])
def test_external_data_stays_in_the_folder(tmp_path, location):
    path = with_external(tmp_path / "model", location.format(tmp_path))
    (tmp_path / "model2").mkdir()
    for name in ("private", "model2/private"):
        (tmp_path / name).write_bytes(bytes(4))
    os.symlink("../private", tmp_path / "model/link")
    os.symlink("..", tmp_path / "model/up")
    with pytest.raises(acl.Error, match="outside"):
        read(path)


@pytest.mark.parametrize("store", ["models--a--b/blobs", "blobs/bb", "../token"])
def test_external_data_in_a_hugging_face_cache(tmp_path, store):
    snapshot, store = tmp_path / "hub/models--a--b/snapshots/main/onnx", tmp_path / "hub" / store
    blob = with_external(tmp_path / "hub/blobs/aa", "data")
    for folder in (snapshot, store):
        folder.mkdir(parents=True)
    (store / "hash").write_bytes(b"\1\0\2\0")
    os.symlink(blob, snapshot / "m.onnx")
    os.symlink(store / "hash", snapshot / "data")
    if store.name == "token":
        with pytest.raises(acl.Error, match="outside"):
            read(snapshot / "m.onnx")
    else:
        assert read(snapshot / "m.onnx").graph.initializers["w"].data.tolist() == [1, 2]


def nested(depth):
    body = write.graph([])
    for _ in range(depth):
        body = write.graph([write.node("If", "c", then_branch=body)])
    return write.model(body)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "lacks a graph"),
        (bytes(1000), "no number"),
        (b"\x08" + b"\xff" * 11, "too long"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (nested(400), "nest"),
        (holding(write.message({1: [2**30, 2**20], 2: 1, 9: bytes(4)})), "doesn't match"),
        (holding(write.message({1: [0, 2**62, 2**62], 2: 1})), "can't have the shape"),
        (holding(write.message({1: [-1], 2: 1})), "can't have the shape"),
        (holding(write.message({1: [1] * 70, 2: 2, 9: b"\0"})), "axes"),
        (holding(sparse=[write.sparse_tensor("w", (2**20, 2**20), np.float32([1]), np.int64([0]))]), "times the size"),
        (holding(sparse=[write.sparse_tensor("w", (2,), np.float32([1]), np.int64([-1]))]), "outside its shape"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals(data, cause):
    with pytest.raises(acl.Error, match=cause):
        read(data)


def test_external_tensors_cannot_multiply_their_file(tmp_path):
    (tmp_path / "data").write_bytes(bytes(1000))
    tensors = [write.external_tensor(f"w{at}", [900], "uint8", location="data", offset=at) for at in range(50)]
    (tmp_path / "m.onnx").write_bytes(holding(*tensors))
    with pytest.raises(acl.Error, match="overlap"):
        read(tmp_path / "m.onnx")


def test_damage_is_read_or_refused():
    data, refused = everything(), 0
    copies = [*(data[:end] for end in range(len(data))), *damaged(data, 50 * settings().max_examples)]
    for copy in copies:
        try:
            read(copy)
        except acl.Error:
            refused += 1
    assert len(copies) / 2 < refused < len(copies)
