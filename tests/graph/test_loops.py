"""Loops, scans, branches and sequences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acl
from support import SEEDS
from support.networks import assert_near, counting_traces, load, normal, result, softmax
from support.onnx_files import graph, node, value

CONSTANTS = {"zero": np.int64([0]), "one": np.int64([1]), "two": np.int64(2), "limit": np.float32(100)}


def loop(nodes, states, results, inputs="n,,start", outputs="y", going="go"):
    return node("Loop", inputs, outputs, body=graph(nodes, ["i", "go", *states], [going, *results]))


def kernels(model, feed):
    return {row.kernel for row in model.profile(feed)}


def test_a_loop_that_slices_by_its_counter_is_one_step():
    window = [node("Mul", "i,two", "at"), node("Unsqueeze", "at,zero", "a"), node("Add", "a,two", "b")]
    body = [*window, node("Slice", "x,a,b", "rows"), node("Add", "s,rows", "t")]
    feed = {"n": np.array(0), "x": normal(0, 2, 3), "start": normal(1, 2, 3)}
    model = load([loop(body, ["s"], ["t"])], feed, CONSTANTS, varying=True)
    with counting_traces() as traces:
        for count in (3, 40, 7, 500):
            feed |= {"n": np.array(count), "x": normal(count, 2 * count, 3)}
            assert_near(model.run(feed)["y"], feed["start"] + feed["x"].reshape(count, 2, 3).sum(0))
    assert len(traces) == 2
    assert "subgraph" not in kernels(model, feed)
    # The last window is cut short, and is then broadcast.
    feed |= {"n": np.array(2), "x": normal(0, 3, 3)}
    assert_near(model.run(feed)["y"], feed["start"] + feed["x"][:2] + feed["x"][2])


@pytest.mark.parametrize("op", ["Tanh", "Atan"])
@pytest.mark.parametrize("count", [0, 1, 5])
def test_states_may_swap_and_rows_are_collected(op, count):
    body = [node("Add", "a,b", "sum"), node(op, "sum", "c"), node("Transpose", "a", "turned")]
    feed = {"n": np.array(count), "p": normal(0, 3, 3), "q": normal(1, 3, 3)}
    nodes = [loop(body, ["a", "b"], ["c", "turned", "b"], "n,,p,q", "last_a,last_b,rows")]
    results = load(nodes, feed, outputs=["last_a", "last_b", "rows"]).run(feed)
    a, b, rows = feed["p"], feed["q"], np.empty((count, 3, 3))
    for turn in range(count):
        rows[turn], a, b = b, {"Tanh": np.tanh, "Atan": np.arctan}[op](a + b), a.T
    for got, wanted in zip(results.values(), (a, b, rows), strict=True):
        assert_near(got, wanted)


def test_an_index_out_of_range_in_any_step_is_an_error():
    body = [node("Gather", "at,i", "index"), node("Gather", "x,index", "row"), node("Add", "s,row", "t")]
    feed = {"n": np.array(3), "at": np.array([0, 3, 1]), "x": normal(0, 4, 2), "start": normal(1, 2)}
    model = load([loop(body, ["s"], ["t"])], feed)
    assert_near(model.run(feed)["y"], feed["start"] + feed["x"][[0, 3, 1]].sum(0))
    with pytest.raises(acl.Error, match=r"Gather.*got 4"):
        model.run(feed | {"at": np.array([0, 4, 1])})


@pytest.mark.parametrize("is_read", [False, True])
def test_a_state_may_grow(is_read):
    row = node("ReduceSum", "s,one", "row") if is_read else node("Cast", "i", "number", to=1)
    body = [row, *([] if is_read else [node("Mul", "x,number", "row")]), node("Concat", "s,row", "t", axis=1)]
    feed = {"n": np.array(6), "x": normal(0, 2, 1), "start": normal(1, 2, 2)}
    model, wanted = load([loop(body, ["s"], ["t"])], feed, CONSTANTS), feed["start"]
    for turn in range(6):
        wanted = np.hstack([wanted, wanted.sum(1, keepdims=True) if is_read else feed["x"] * turn])
    with counting_traces() as traces:
        assert_near(model.run(feed)["y"], wanted)
    assert len(traces) <= 4
    assert ("subgraph" in kernels(model, feed)) == is_read


def test_a_loop_stops_when_its_body_says():
    body = [node("Add", "s,s", "t"), node("Less", "t,limit", "again")]
    nodes = [loop(body, ["s"], ["t", "s"], "n,first,start", "last,y", going="again")]
    feed = {"n": np.array(2**63 - 1), "first": np.array(True), "start": np.float32(7)}
    assert result(nodes, feed, CONSTANTS).tolist() == [7, 14, 28, 56]


@pytest.mark.parametrize(("count", "first"), [(0, True), (5, False)])
@pytest.mark.parametrize("op", ["Identity", "NonZero"])
def test_a_loop_of_no_steps_keeps_the_type_and_shape_of_its_rows(count, first, op):
    row = value("row", "int64", [1, 2])
    nodes = [loop([node(op, "x", "row")], [], [row], "n,first")]
    y = result(nodes, {"n": np.array(count), "first": np.array(first), "x": np.array([[1, 2]] if op < "N" else [1, 2])})
    assert (y.dtype, y.shape) == (np.int64, (0, 1, 2))


@pytest.mark.parametrize("position", ["", ",front"])
@pytest.mark.parametrize(("axis", "new_axis"), [(0, 0), (-1, 0), (1, 1), (-1, 1)])
def test_adding_to_a_sequence_is_traced_a_few_times_at_any_length(position, axis, new_axis):
    item = [node("Cast", "i", "number", to=1), node("Mul", "x,number", "item")]
    filling = loop([*item, node("SequenceInsert", f"s,item{position}", "t")], ["s"], ["t"], outputs="all")
    nodes = [node("SequenceEmpty", "", "start"), filling, node("SequenceLength", "all", "length")]
    nodes += [node("ConcatFromSequence", "all", axis=axis, new_axis=new_axis), node("SequenceAt", "all,two", "third")]
    feed, constants = {"n": np.array(0), "x": normal(0, 2, 3)}, CONSTANTS | {"front": np.int64(0)}
    model = load(nodes, feed, constants, ["y", "length", "third"])
    with counting_traces() as traces:
        for count in range(3, 30):
            items = [feed["x"] * turn for turn in range(count)][:: -1 if position else 1]
            y, length = model.run(feed | {"n": np.array(count)}, ["y", "length"]).values()
            assert_near(y, (np.stack if new_axis else np.concatenate)(items, axis))
            assert length == count
    assert len(traces) <= (8 if position else 2)
    assert_near(model.run(feed | {"n": np.array(count)})["third"], items[2])


@pytest.mark.parametrize("length", [0, 1, 6])
def test_a_scan_follows_its_axes_and_directions(length):
    body = graph([node("Add", "s,item", "t")], ["s", "item"], ["t", "t"])
    options = {"scan_input_axes": [1], "scan_input_directions": [1], "scan_output_axes": [-1]}
    scan = node("Scan", "start,x", "last,y", body=body, num_scan_inputs=1, scan_output_directions=[1], **options)
    start, x = normal(0, 2, 3), normal(1, 2, length, 3)
    wanted = start[:, None] + x[:, ::-1].cumsum(1)[:, ::-1]
    assert_near(result([scan], {"start": start, "x": x}, varying=True), wanted.swapaxes(1, 2))


def test_loops_nest_and_draw_afresh_in_each_step():
    draw = [node("RandomUniformLike", "u", "noise"), node("Add", "u,noise", "v")]
    inner = node("Loop", "n,,s", "t", body=graph(draw, ["j", "on", "u"], ["on", "v"]))
    y = result([loop([inner], ["s"], ["t", "t"], outputs="last,y")], {"n": np.array(3), "start": np.float32([0])})
    gains = np.diff(y.ravel(), prepend=0)
    assert len(set(gains.round(4))) == 3
    assert ((gains > 0) & (gains < 3)).all()


def test_a_branch_follows_its_condition_from_run_to_run():
    branches = {"then_branch": graph([node("Neg", "x", "r")], [], ["r"]), "else_branch": graph([], [], ["x"])}
    feed = {"flag": np.array(True), "x": normal(0, 3)}
    model = load([node("If", "flag", **branches)], feed, varying=True)
    for flag, length in [(True, 3), (False, 3), (True, 9), (False, 1)]:
        x = normal(length, length)
        assert_near(model.run({"flag": np.array(flag), "x": x})["y"], -x if flag else x)


def test_branches_that_end_alike_are_kept_apart():
    def branch(last):
        return graph([node("NonZero", "x", "found")], [], ["x", last])

    nodes = [node("If", "flag", "same,y", then_branch=branch("found"), else_branch=branch("zero"))]
    feed = {"flag": np.array(True), "x": np.array([0, 7, 7])}
    model = load(nodes, feed, CONSTANTS)
    results = [model.run(feed | {"flag": np.array(flag)})["y"].tolist() for flag in (True, False, True)]
    assert results == [[[1, 2]], [0], [[1, 2]]]


STEPS = {"Tanh": np.tanh, "Atan": np.arctan, "Transpose": np.transpose, "Identity": np.copy, "Sub": np.subtract}
STEPS |= {"MatMul": np.matmul, "Softmax": softmax}


@settings(max_examples=3 * settings.default.max_examples)
@given(SEEDS, st.booleans(), st.integers(1, 4))
def test_any_body_reads_the_states_of_the_step_before(seed, is_counted, count):
    rng, names, steps = np.random.default_rng(seed), ["a", "b", "c"], []
    for index, op in enumerate(rng.choice(list(STEPS), 4).tolist()):
        steps.append((op, rng.choice(names, 1 + (op in ("Sub", "MatMul"))).tolist(), f"v{index}"))
        names.append(f"v{index}")
    results = rng.choice(names, 4).tolist()
    body = [*(node(op, ",".join(inputs), name) for op, inputs, name in steps), node("Less", "i,last", "again")]
    feed = {"n": np.array(count), "last": np.array(count - 1)} | dict(zip("pqr", normal(0, 3, 3, 3) / 2, strict=True))
    inputs, going = ("n,,p,q,r", "go") if is_counted else (",yes,p,q,r", "again")
    nodes = [loop(body, names[:3], results, inputs, "x,y,z,rows", going)]
    got = load(nodes, feed, {"yes": np.array(True)}, ["x", "y", "z", "rows"]).run(feed)
    states, rows = [feed[name].astype("float64") for name in "pqr"], []
    for _ in range(count):
        values = dict(zip("abc", states, strict=True))
        for op, inputs, name in steps:
            values[name] = STEPS[op](*(values[each] for each in inputs))
        *states, row = (values[name] for name in results)
        rows.append(row)
    for y, wanted in zip(got.values(), (*states, np.array(rows)), strict=True):
        assert_near(y, wanted, 2e-4)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_state_that_grows_in_place_leaves_its_start_and_earlier_values_alone(axis):
    latest = [node("Slice", "s,back,end,axis", "latest"), node("Add", "latest,unit", "next")]
    body = [*latest, node("Concat", "s,next", "t", axis=axis), node("Concat", "s,latest", "u", axis=axis)]
    constants = {"back": np.int64([-1]), "end": np.int64([2**62]), "axis": np.int64([axis]), "unit": np.int32(1)}
    feed = {"n": np.array(300), "start": np.zeros((2, 2), "int32")}
    nodes = [loop(body, ["s", "other"], ["t", "u"], "n,,start,start", "y,repeated")]
    y, repeated = load(nodes, feed, constants, ["y", "repeated"]).run(feed).values()
    assert np.moveaxis(y, axis, 1).tolist() == [[0, *range(301)]] * 2
    assert np.moveaxis(repeated, axis, 1).tolist() == [[0, *range(300), 299]] * 2
    assert y.flags.c_contiguous
    assert not feed["start"].any()


def test_sequences_that_start_alike_stay_apart():
    body = [
        node("SequenceAt", "s,back", "latest"),
        node("Add", "latest,x", "item"),
        node("SequenceInsert", "s,item", "t"),
    ]
    nodes = [node("SequenceConstruct", "x", "start"), loop(body, ["s"], ["t"], outputs="all")]
    nodes += [node("Neg", "x", "minus"), node("SequenceInsert", "all,x", "a"), node("SequenceInsert", "all,minus", "b")]
    nodes += [node("SequenceErase", "all,two", "c"), node("SequenceAt", "all,at", "y")]
    nodes += [node("ConcatFromSequence", name, f"{name}_joined", axis=0) for name in "abc"]
    feed = {"n": np.array(3), "x": np.float32([1]), "at": np.array(-4)}
    model = load(nodes, feed, CONSTANTS | {"back": np.int64(-1)}, ["a_joined", "b_joined", "c_joined", "y"])
    for _ in range(2):
        assert [y.tolist() for y in model.run(feed).values()] == [[1, 2, 3, 4, 1], [1, 2, 3, 4, -1], [1, 2, 4], [1]]
    with pytest.raises(acl.Error, match=r"SequenceAt.*position 4 is out of range for 4 items"):
        model.run(feed | {"at": np.array(4)})


@pytest.mark.parametrize(
    ("last", "cause"), [(node("Tanh", "all"), "takes no sequence"), (node("Identity", "all"), "is a sequence")]
)
def test_a_sequence_in_the_place_of_a_tensor_is_an_error(last, cause):
    filling = loop([node("SequenceInsert", "s,x,front", "t")], ["s"], ["t"], outputs="all")
    with pytest.raises(acl.Error, match=cause):
        result(
            [node("SequenceEmpty", "", "start"), filling, last],
            {"n": np.array(2), "x": normal(0, 2)},
            {"front": np.int64(0)},
        )
