"""State between runs, and caches that grow in place."""

import copy
import itertools
import pickle
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import acl
from support import decoders
from support.decoders import step, text
from support.networks import assert_near, counting_traces, load, normal
from support.onnx_files import graph, node


@pytest.fixture(scope="module")
def model():
    return decoders.decoder()


@pytest.mark.parametrize("batch", [1, 3])
def test_a_session_gives_what_the_whole_text_does(model, batch):
    ids, mask = text(0, batch, 300)
    mask[1:, :2] = 0  # Padded on the left.
    wanted, session = decoders.logits(ids, mask), model.session()
    for start, stop in itertools.pairwise([0, 3, 4, 5, 120, *range(121, 135), 290, 291, 300]):
        results = session.run(step(ids, mask, start, stop))
        assert list(results) == ["logits"]
        assert_near(results["logits"][:, -1], wanted[:, stop - 1], 1e-4)
    session.reset()
    assert_near(session.run(step(ids, mask, 0, 3))["logits"][:, -1], wanted[:, 2], 1e-4)


def test_a_token_neither_copies_the_cache_nor_traces_the_model(model):
    (ids, mask), session = text(0, 1, 640), model.session()
    session.run(step(ids, mask, 0, 599))
    session.run(step(ids, mask, 599, 600))
    tracemalloc.start()
    try:
        with counting_traces() as traces:
            session.run(step(ids, mask, 600, 601))
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        session.run(step(ids, mask, 601, 602))
        assert tracemalloc.get_traced_memory()[1] - before < 600 * 2 * 8 * 4  # That is one of the four caches.
    finally:
        tracemalloc.stop()
    assert not traces


@pytest.mark.parametrize(
    "mistake",
    [
        {"input_ids": np.array([[999]])},
        {"attention_mask": np.ones((1, 3), "int64")},
        {"past_key_values.0.key": np.zeros((1, 3, 5, 8), "float32")},
        {"past_key_values.1.value": np.zeros((1, 2, 4, 8), "float32")},
        {"mystery": np.zeros(1)},
    ],
)
def test_a_run_that_fails_leaves_the_state_as_it_was(model, mistake):
    (ids, mask), session = text(0, 1, 7), model.session()
    session.run(step(ids, mask, 0, 4))
    session.run(step(ids, mask, 4, 5))
    with pytest.raises(acl.Error):
        session.run(step(ids, mask, 5, 6) | mistake)
    assert_near(session.run(step(ids, mask, 5, 7))["logits"], decoders.logits(ids, mask)[:, 5:], 1e-4)


def test_tokens_that_were_bound_ahead_survive_every_kind_of_run(model):
    (ids, mask), session = text(0, 1, 150), model.session()
    wanted, stops = decoders.logits(ids, mask), [0, 100, *range(101, 110), *range(111, 125, 2), *range(125, 151)]
    for start, stop in itertools.pairwise(stops):
        feed = step(ids, mask, start, stop)
        if stop in (105, 117, 133, 135):
            mistake = {"attention_mask": mask[:, :3]} if stop == 135 else {"input_ids": feed["input_ids"] + 999}
            with pytest.raises(acl.Error):
                session.run(feed | mistake)
        if stop == 138:
            feed["attention_mask"] = np.ones((1, 2 * stop), "int64")[:, ::2]
        if stop == 141:
            feed["input_ids"] = feed["input_ids"].tolist()
        results = session.run(feed, ["logits"] if stop == 144 else None)
        assert_near(results["logits"][:, -1], wanted[:, stop - 1], 1e-4)
    assert session._stepper


def test_ctrl_c_in_a_token_leaves_the_state_as_it_was():
    builder = acl.graph.Graph()
    x, past = builder.input("x", (1, "new", 1024)), builder.input("past_key_values.0", (1, "past", 1024))
    for seed in range(8):  # Long enough for the signal to come in the run.
        x = builder.matmul(x, normal(seed, 1024, 1024) / 32)
    present = builder.concatenate([past, x], 1)
    builder.output("sums", builder.op("ReduceSum", present, np.array([2])))
    builder.output("present.0", present)
    session, rows = builder.build().session(), {"x": normal(0, 1, 16, 1024)}
    for _ in range(3):
        session.run(rows)
    assert session._stepper
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 1e-4)
            session.run(rows)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert session.run(rows)["sums"].shape == (1, 4 * 16, 1)


def test_state_can_be_read_and_set_and_is_never_the_callers_array(model):
    (ids, mask), first, second = text(0, 1, 7), model.session(), model.session()
    first.run(step(ids, mask, 0, 4))
    read = first.run(step(ids, mask, 4, 5), [f"present.{name}" for name in decoders.CACHES])
    past = {name.replace("present", "past_key_values"): x for name, x in read.items()}
    second.run(step(ids, mask, 5, 6) | past)
    first.run(step(ids, mask, 5, 6))
    for x in past.values():
        x[...] = 0
    for session in (first, second):
        assert_near(session.run(step(ids, mask, 6, 7))["logits"], decoders.logits(ids, mask)[:, 6:], 1e-4)


COPIERS = [copy.copy, copy.deepcopy, lambda session: pickle.loads(pickle.dumps(session, 5))]


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_has_caches_of_its_own(model, copier):
    (ids, mask), first = text(0, 1, 9), model.session()
    for start, stop in itertools.pairwise([0, 4, 5, 6, 7]):
        first.run(step(ids, mask, start, stop))
    second, other = copier(first), ids.copy()
    other[:, 7:] = (ids[:, 7:] + 1) % decoders.WORDS
    for at, (session, words) in itertools.product((7, 8), [(first, ids), (second, other)]):
        assert_near(
            session.run(step(words, mask, at, at + 1))["logits"][:, 0], decoders.logits(words, mask)[:, at], 1e-4
        )


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_has_a_steady_state_of_its_own(copier):
    first, x = counter().session({"next": "state"}), np.ones((3, 2), "float32")
    for _ in range(3):
        first.run(x)
    second = copier(first)
    assert [session.run(x)["y"][0, 0] for session in (first, second) * 3] == [3, 3, 4, 4, 5, 5]


@pytest.mark.parametrize("names", [["input_ids"], ["input_ids", "attention_mask", "position_ids"]])
def test_wrong_inputs_are_named_without_the_caches(model, names):
    (ids, mask), session = text(0, 1, 4), model.session()
    session.run(step(ids, mask, 0, 4))
    with pytest.raises(acl.Error, match=r"takes 'input_ids'.*'attention_mask'") as caught:
        session.run(dict.fromkeys(names, ids))
    assert str(names) in str(caught.value) and "past_key_values" not in str(caught.value)


def counter(shape=("n", 2)):
    g = acl.graph.Graph()
    x, state = g.input("x", ("n", 2)), g.input("state", shape)
    g.output("y", state)
    g.output("next", g.add(state, x))
    return g.build()


def test_any_output_can_be_carried_and_threads_take_turns():
    session, x = counter().session({"next": "state"}), np.ones((3, 2), "float32")
    with ThreadPoolExecutor(4) as pool:
        seen = [results["y"][2, 1] for results in pool.map(session.run, [x] * 200)]
    assert sorted(seen) == list(range(200))


def test_a_steady_state_survives_every_kind_of_run():
    session, x = counter().session({"next": "state"}), np.ones((3, 2), "float32")
    forms = [x, x, x, {"x": x}, x.tolist(), x, np.asfortranarray(x), x, x]
    results = [session.run(form)["y"] for form in forms]
    with pytest.raises(acl.Error):
        session.run(x.astype("float64"))
    results += [session.run(x)["y"], session.run(x, ["y"])["y"], session.run(x)["y"], session.run(x)["y"]]
    assert [y[0, 0] for y in results] == list(range(13))
    assert [session.run(feed)["y"][0, 0] for feed in ({"x": x, "state": 50 * x}, x, x)] == [50, 51, 52]
    session.reset()
    assert not session.run(x)["y"].any()


@pytest.mark.parametrize(("declared", "shape"), [((4, None, 2), (4, 3, 2)), ((1, "n", 2), (1, 3, 2)), ((2,), (2,))])
def test_a_state_starts_as_zeros_for_the_batch(declared, shape):
    y = counter(declared).session({"next": "state"}).run(np.ones((3, 2), "float32"))["y"]
    np.testing.assert_array_equal(y, np.zeros(shape))


@pytest.mark.parametrize("carry", [["next"], {"next": "nothing"}, {"nothing": "state"}, {"next": "x", "y": "x"}])
def test_a_wrong_carry_is_refused(carry):
    with pytest.raises(acl.Error, match="session"):
        counter().session(carry)


def test_a_merged_decoder_keeps_what_its_second_branch_leaves_empty():
    own, cross = "past_key_values.own", "past_key_values.cross"
    first = graph([node("Neg", "x", "made")], [], ["x", "made", "x"])
    later = [node("Concat", f"{own},x", "joined", axis=1), node("Add", f"{cross},x", "sum")]
    branches = {"then_branch": graph(later, [], ["joined", "nothing", "sum"]), "else_branch": first}
    x = normal(0, 4, 1, 1, 3)
    inputs = {"cached": np.array([False]), "x": x[0], own: x[0], cross: x[0]}
    nodes = [node("If", "cached", "present.own,present.cross,y", **branches)]
    constants, outputs = {"nothing": np.zeros((0, 1, 3), "float32")}, ["y", "present.own", "present.cross"]
    session = load(nodes, inputs, constants, outputs, varying=True).session()
    session.run({"cached": [False], "x": x[0]})
    for turn in (1, 2, 3):
        results = session.run({"cached": [True], "x": x[turn]}, ["y", "present.own"])
        assert_near(results["y"], x[turn] - x[0])
        assert_near(results["present.own"], np.concatenate(x[: turn + 1], 1))
