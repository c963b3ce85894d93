"""TFLite files as whole models: their ends, weights, variables and subgraphs, and what is refused."""

import contextlib
import pickle

import numpy as np
import pytest
from hypothesis import settings

import acl
from support import assert_same
from support import tflite_files as write
from support.damage import damaged
from support.tflite_files import Tensor, constant, f32, i32, operator


def classifier():
    x, pooled = Tensor((1, 2, 2, 1), "uint8", 0.5, 10, name="image"), Tensor((1, 1, 1, 2), "uint8", 0.25, 0)
    y = Tensor((1, 2), "uint8", 0.25, 0, name="scores")
    weights = constant(np.uint8([[[[5], [5]], [[5], [5]]], [[[3], [4]], [[4], [6]]]]), 0.5, 4)
    steps = [
        operator("CONV_2D", [x, weights, constant(i32([1, 2]), 0.25)], [pooled], padding=1, stride_h=1, stride_w=1),
        operator("RESHAPE", [pooled, i32([1, -1])], [y]),
    ]
    metadata = write.description([], [write.meaning("scores", labels="labels.txt")], "pets")
    return write.model((steps, [x], [y]), metadata=metadata, files={"labels.txt": "cat\ndog\n"})


def test_a_quantized_classifier(tmp_path):
    (tmp_path / "model.onnx").write_bytes(classifier())  # The content counts, and not the name.
    loaded = acl.load(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").write_bytes(b"")
    for model in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert (model.labels, model.metadata) == (("cat", "dog"), {"name": "pets"})
        assert model.quantization == {"image": acl.QuantizationInfo(0.5, 10), "scores": acl.QuantizationInfo(0.25)}
        assert_same(model.run(np.uint8([11, 12, 13, 14]).reshape(1, 2, 2, 1))["scores"], np.uint8([[11, 9]]))


@pytest.mark.parametrize("storage", ["float16", "int8", "int4"])
def test_narrow_weights_compute_in_float32(storage):
    x, y, real, steps = Tensor((1, 2), slots={7: i32([-1, 2])}), Tensor((1, 2), name="y"), Tensor((2, 2)), []
    if storage == "float16":
        steps = [operator("DEQUANTIZE", [np.float16([[0.5, -1], [6, 14]])], [real])]
    else:
        real = Tensor(
            (2, 2), storage, [0.5, 2], data=np.int8([1, -2, 3, 7]) if storage == "int8" else np.uint8([0xE1, 0x73])
        )
    model = acl.load(write.model(([*steps, operator("FULLY_CONNECTED", [x, real], [y])], [x], [y])))
    assert model.inputs[0].shape == (None, 2)
    assert_same(model.run(f32([[1e5, 1], [0, 1]]))["y"], f32([[49999, 600014], [-1, 14]]))


def test_names_may_repeat_or_be_missing():
    a, b, y = Tensor((1,), name="x"), Tensor((1,), name="x"), Tensor((1,), name="")
    model = acl.load(write.model(([operator("SUB", [a, b], [y])], [a, b], [y, a, y])))
    results = model.run({spec.name: f32([value]) for spec, value in zip(model.inputs, (5, 2), strict=True)})
    assert [each.item() for each in results.values()] == [3, 5, 3]


def adding_to_total(x, inputs, outputs=()):
    """A subgraph that adds x to the variable, and whose first output is the sum."""
    handle, old, new = Tensor((), "resource"), Tensor((1,)), Tensor((1,), name="y")
    steps = [
        operator("VAR_HANDLE", [], [handle], shared_name="total"),
        operator("READ_VARIABLE", [handle], [old]),
        operator("ADD", [old, x], [new]),
        operator("ASSIGN_VARIABLE", [handle, new], []),
    ]
    return steps, inputs, [new, *outputs]


def with_total(main, *others, start=None):
    """The variable starts at 100."""
    handle, value = Tensor((), "resource"), Tensor((1,))
    start = [operator("VAR_HANDLE", [], [handle], shared_name="total"), operator("FILL", [i32([1]), f32(100)], [value])]
    start.append(operator("ASSIGN_VARIABLE", [handle, value], []))
    once = operator("CALL_ONCE", [], [], subgraph=1 + len(others))
    return write.model(([once, *main[0]], *main[1:]), *others, (start, [], []))


def test_variables_live_in_a_session():
    x = Tensor((1,))
    model = acl.load(with_total(adding_to_total(x, [x])))
    session, one = model.session(), f32([1])
    assert [session.run(one)["y"].item() for _ in range(3)] == [101, 102, 103]
    assert [model.run(one)["y"].item() for _ in range(2)] == [101, 101]
    session.reset()
    assert session.run(one) == {"y": 101}


def test_a_variable_as_a_sliding_window():
    x, handle, old, y, kept = Tensor((1,)), Tensor((), "resource"), Tensor((1,)), Tensor((2,), name="y"), Tensor((1,))
    steps = [
        operator("VAR_HANDLE", [], [handle], shared_name="total"),
        operator("READ_VARIABLE", [handle], [old]),
        operator("CONCATENATION", [old, x], [y]),
        operator("SLICE", [y, i32([1]), i32([1])], [kept]),
        operator("ASSIGN_VARIABLE", [handle, kept], []),
    ]
    session = acl.load(with_total((steps, [x], [y]))).session()
    results = [session.run(f32([value]))["y"] for value in range(5)]
    assert np.array(results).tolist() == [[100, 0], [0, 1], [1, 2], [2, 3], [3, 4]]


def branching():
    flag, x, y, inner, same = (
        Tensor((1,), "bool", name="flag"),
        Tensor((1,), name="x"),
        Tensor(name="y"),
        Tensor((1,)),
        Tensor((1,)),
    )
    main = [operator("IF", [flag, x], [y], then_subgraph=1, else_subgraph=2)], [flag, x], [y]
    return with_total(main, adding_to_total(inner, [inner]), ([], [same], [same]))


def test_a_branch_may_set_a_variable():
    session = acl.load(branching()).session()
    assert [session.run({"flag": [flag], "x": [2.0]})["y"].item() for flag in (True, False, True)] == [102, 2, 104]


def looping():
    """While y < 500, it adds y to the variable, and y becomes the sum."""
    x, y, tested, going, inner = Tensor((1,)), Tensor(name="y"), Tensor((1,)), Tensor((1,), "bool"), Tensor((1,))
    main = [operator("WHILE", [x], [y], condition_subgraph=1, body_subgraph=2)], [x], [y]
    condition = [operator("LESS", [tested, f32([500])], [going])], [tested], [going]
    return with_total(main, condition, adding_to_total(inner, [inner]))


def test_a_loop_may_set_a_variable():
    session = acl.load(looping()).session()
    assert [session.run(f32([start]))["y"].item() for start in (1, 600, 1)] == [808, 600, 809]


def test_a_composite_is_its_decomposition():
    x, y, inner, negated = Tensor((1,)), Tensor(name="y"), Tensor((1,)), Tensor((1,))
    main = [operator("STABLEHLO_COMPOSITE", [x], [y], subgraph=1)], [x], [y]
    assert acl.load(write.model(main, ([operator("NEG", [inner], [negated])], [inner], [negated]))).run(f32([2])) == {
        "y": -2
    }


def test_everything_unsupported_is_listed_at_once():
    x, y = Tensor((1,), "string"), Tensor()
    steps = [operator(name, [x], [y]) for name in ("edgetpu-custom-op", "FlexErf", "SKIP_GRAM")]
    steps += [operator("ADD", [x, Tensor((1,), "bfloat16", data=np.uint16([0]))], [y], activation=5)]
    with pytest.raises(acl.Error) as caught:
        acl.load(write.model((steps, [x], [y])))
    for part in ("Edge TPU", "custom operator FlexErf", "operator SKIP_GRAM", "string", "bfloat16", "activation=5"):
        assert part in str(caught.value)


def test_a_state_that_does_not_suit_its_layer_is_refused():
    x, y, state = Tensor((2, 4)), Tensor(), Tensor((2, 1), slots={5: np.True_})
    weights = [constant(np.ones(shape, "float32")) for shape in ((6, 4), (6, 1), (6,))]
    with pytest.raises(acl.Error, match=r"RNN.*the states"):
        acl.load(write.model(([operator("RNN", [x, *weights, state], [y], activation=1)], [x], [y])))


@pytest.mark.parametrize("calls", [1, 2])
def test_subgraphs_cannot_multiply_without_end(calls):
    x = Tensor((1,))
    graphs = [([operator("STABLEHLO_COMPOSITE", [x], [x], subgraph=at + 1)] * calls, [x], [x]) for at in range(40)]
    last = [operator("STABLEHLO_COMPOSITE", [x], [x], subgraph=0)] if calls == 1 else []
    with pytest.raises(acl.Error, match="subgraphs"):
        acl.load(write.model(*graphs, (last, [x], [x])))


@pytest.mark.parametrize("make", [classifier, branching, looping])
def test_a_damaged_file_loads_or_is_refused(make):
    count, loaded = 20 * settings().max_examples, 0
    for data in damaged(make(), count):
        with contextlib.suppress(acl.Error):
            acl.load(data)
            loaded += 1
    assert 0 < loaded < count
