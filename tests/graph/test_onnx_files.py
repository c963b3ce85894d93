"""ONNX files with NumPy alone: functions, 4-bit codes and metadata."""

import contextlib
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import settings

import acl
from support import assert_same
from support import onnx_files as write
from support.damage import damaged
from support.onnx_files import Reference, function, graph, node

f32 = np.float32


def model(nodes, functions=(), opsets=None, shape=(2,), **options):
    body = graph(nodes, [write.value("x", "float32", shape)], **options)
    return write.model(body, opsets or {"": 21, "own": 1}, functions, {"author": "someone"})


def own(name, inputs, outputs="y", **attributes):
    return node(name, inputs, outputs, "own", **attributes)


def run(*arguments, x=(-2, 3), **options):
    return acl.load(model(*arguments, **options, shape=np.shape(x))).run(f32(x))["y"]


LEAKY = function("Leaky", [node("LeakyRelu", "a", "b", alpha=Reference("slope"))], "a", "b", slope=0.5)
OUTER = function("Outer", [own("Leaky", "a", "b", slope=Reference("given"))], "a", "b")


def test_numpy_is_all_that_a_model_needs(tmp_path):
    (tmp_path / "m.onnx").write_bytes(model([node("Mish", "x")]))
    script = "import acl, sys; sys.modules.update(onnx=None, google=None); print(acl.load(sys.argv[1]).metadata)"
    printed = subprocess.run([sys.executable, "-c", script, tmp_path / "m.onnx"], capture_output=True, text=True)
    assert printed.stdout == "{'author': 'someone'}\n", printed.stderr


@pytest.mark.parametrize(
    ("call", "first"),
    [
        (own("Leaky", "x"), -1),
        (own("Leaky", "x", slope=2.0), -4),
        (own("Outer", "x"), -1),
        (own("Outer", "x", given=3.0), -6),
    ],
    ids=range(4),
)
def test_a_functions_attributes_and_their_defaults(call, first):
    assert run([call], [LEAKY, OUTER]).tolist() == [first, 3]


@pytest.mark.parametrize(("opset", "share"), [(11, 1 / 4), (18, 1 / 2)])
def test_a_function_keeps_its_own_opset(opset, share):
    softmax = function("F", [node("Softmax", "a", "b")], "a", "b", {"": opset})
    assert_same(run([own("F", "x")], [softmax], {"own": 1}, x=np.zeros((1, 2, 2))), np.full((1, 2, 2), share, f32))


def test_a_functions_operands_may_be_left_out_or_passed_through():
    clip = function("F", [node("Clip", "a,low,high", "b")], "a,low,high", "b,a,b")
    nodes = [own("F", "x,,one", ",same,clipped"), own("F", "clipped", "p,,q"), node("Sum", "same,p,q")]
    assert run(nodes, [clip], constants={"one": f32(1)}).tolist() == [-6, 5]


def choosing():
    """A graph that is passed to a function reads its caller's values, and not those of the same name within."""
    theirs = graph([node("Neg", "a", "r")], outputs=["r"])
    body = [
        node("Constant", "", "c", value=np.array(True)),
        node("If", "c", "b", then_branch=Reference("g"), else_branch=theirs),
    ]
    ours = graph([node("Abs", "a", "r")], outputs=["r"])
    return [node("Add", "x,x", "a"), own("F", "x", g=ours)], [function("F", body, "a", "b")]


def test_a_graph_as_a_functions_attribute():
    assert run(*choosing()).tolist() == [4, 6]


@pytest.mark.parametrize(("calls", "levels", "cause"), [(2, 40, "more than 1,000,000 nodes"), (1, 2000, "64 deep")])
def test_functions_cannot_multiply_without_end(calls, levels, cause):
    functions = [function(f"F{at}", [own(f"F{at + 1}", "a", "b")] * calls, "a", "b") for at in range(levels)]
    with pytest.raises(acl.Error, match=cause):
        run([own("F0", "x")], functions)


def test_four_bit_codes():
    zero = write.message({2: write.INT4, 8: "zero", 9: b"\x0f"})
    nodes = [node("QuantizeLinear", "x,scale,zero", "q"), node("DequantizeLinear", "q,scale,zero")]
    assert run(nodes, constants={"scale": f32(2)}, tensors=[zero], x=[-99, 4, 99]).tolist() == [-14, 4, 16]


@pytest.mark.parametrize("parts", [choosing(), ([own("Outer", "x", given=3.0)], [LEAKY, OUTER])])
def test_a_damaged_file_loads_or_is_refused(parts):
    count, loaded = 30 * settings().max_examples, 0
    for data in damaged(model(*parts), count):
        with contextlib.suppress(acl.Error):
            acl.load(data)
            loaded += 1
    assert 0 < loaded < count
