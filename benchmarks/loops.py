"""Loops, shapes that depend on elements, and other odd models against ONNX Runtime: python -m benchmarks.loops.

Most tensors are tiny, so this times what lies between kernels. Each timed run has a length that the model hasn't seen.
`growth` is a step's time at the full length over that at a tenth of it.
"""

from __future__ import annotations

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx.numpy_helper
import onnx.parser
import onnxruntime

import acl

RUNS = 7
HEADER = '<ir_version: 9, opset_import: ["": 18]>'
CONSTANTS = """int64[1] zero = {0}, int64[1] one = {1}, int64[1] last = {-1}, int64[1] end = {9000000}, int64 two = {2},
    int64 none = {0}, bool yes = {1}"""

Feed = dict[str, np.ndarray]


class Case(NamedTuple):
    """`model` is in ONNX's text format, with the output y. It may read random `weights` of that shape as w."""

    title: str
    model: str
    feed: Callable[[int], Feed]
    length: int
    weights: tuple[int, ...] = ()


def loop(body: str, is_counted: bool = True, carries_sequence: bool = False) -> str:
    """The body turns the state s into t. A loop that isn't counted compares its counter with n in every step."""
    limit, going = ("n", "d = Identity(c)") if is_counted else ("", "d = Less(i, n)")
    kind = "seq(float[?, 8])" if carries_sequence else "float[?, 8]"
    start = "SequenceConstruct(start)" if carries_sequence else "Identity(start)"
    result = "ConcatFromSequence<axis = 0>(final)" if carries_sequence else "Identity(final)"
    return f"""g (int64 n, float[?, 8] x, float[1, 8] start) => (float[?, 8] y) <{CONSTANTS}> {{
        first = {start}
        final = Loop("{limit}", yes, first) <body = b (int64 i, bool c, {kind} s) => (bool d, {kind} t) {{
            {going}  {body} }}>
        y = {result} }}"""


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def steps(count: int) -> Feed:
    x = normal(count + 1, 8)
    return {"n": np.array(count), "x": x, "start": x[:1]}


def chain(link: str, count: int, kind: str) -> str:
    links = " ".join(link.format(this=index, next=index + 1) for index in range(count))
    return f"g ({kind} v0) => ({kind} y) <{CONSTANTS}> {{ {links} y = Identity(v{count}) }}"


def boxes(count: int) -> Feed:
    rng = np.random.default_rng(count)
    corners = rng.uniform(0, 1000, (1, count, 2))
    sides = np.concatenate([corners, corners + rng.uniform(5, 60, corners.shape)], -1)
    return {"boxes": sides.astype(np.float32), "scores": rng.random((1, 1, count), np.float32)}


def mask(height: int) -> Feed:
    return {"x": np.random.default_rng(height).random((height, 640)) < 0.1}


def cases() -> Iterator[Case]:
    row = "row = Gather(x, i)"
    latest = "latest = Slice(s, last, end)  next = Tanh(latest)  t = Concat<axis = 0>(s, next)"
    branches = (
        "then_branch = p () => (float[?, 8] a) { a = Tanh(s) }, else_branch = q () => (float[?, 8] e) { e = Neg(s) }"
    )
    branch = f"{row}  total = ReduceSum<keepdims = 0>(row)  sign = Cast<to = 7>(total)  up = Less(sign, none)"
    moving = (
        "row = Gather(x, i)  at = ArgMax(row)  to = Add(at, two)  part = Slice(x, at, to)  sum = ReduceSum(part, zero)"
    )
    loops = {
        "one Tanh": (loop("t = Tanh(s)"), 10_000),
        "a slice by its counter": (
            loop("a = Unsqueeze(i, zero) e = Add(a, one) r = Slice(x, a, e) t = Add(s, r)"),
            2000,
        ),
        "a gather by its counter": (loop(f"{row}  t = Add(s, row)"), 2000),
        "a growing Concat": (loop("t = Concat<axis = 0>(s, start)"), 1000),
        "SequenceInsert": (loop("t = SequenceInsert(s, start)", carries_sequence=True), 600),
        "a Mod of its counter": (loop("at = Mod(i, two)  row = Gather(x, at)  t = Add(s, row)"), 2000),
        "a step through NumPy": (loop("t = Atan(s)"), 2000),
        "one Tanh, with a condition": (loop("t = Tanh(s)", is_counted=False), 2000),
        "a gather, with a condition": (loop(f"{row}  t = Add(s, row)", is_counted=False), 2000),
        "a growing Concat, with a condition": (loop(latest, is_counted=False), 1000),
        "SequenceInsert, with a condition": (loop("t = SequenceInsert(s, start)", False, True), 600),
        "a growing state that it reduces": (loop("r = ReduceMax(s, zero)  t = Concat<axis = 0>(s, r)"), 500),
        "a sequence that it reads": (
            loop("a = SequenceAt(s, i)  u = Tanh(a)  t = SequenceInsert(s, u)", True, True),
            600,
        ),
        "a branch on its data": (loop(f"{branch}  t = If(up) <{branches}>"), 2000),
        "a slice by its data": (loop(f"{moving}  t = Add(s, sum)"), 2000),
    }
    for title, (model, length) in loops.items():
        yield Case(f"Loop over {title}, {length:,} steps", model, steps, length)

    text = chain("v{next} = NonZero(v{this})", 300, "int64[?, ?]")
    yield Case("300 NonZero in a chain", text, lambda length: {"v0": np.eye(1, length, dtype=np.int64)}, 10)
    link = "a{this} = NonZero(v{this})  b{this} = Reshape(a{this}, last)  v{next} = Add(b{this}, one)"
    text = chain(link, 300, "int64[?]")
    yield Case("300 NonZero with sums between them", text, lambda length: {"v0": np.ones(length, np.int64)}, 20)
    yield Case("NonZero of a mask, 480x640", "g (bool[?, ?] x) => (int64[2, ?] y) { y = NonZero(x) }", mask, 480)
    text = """g (float[1, ?, 4] boxes, float[1, 1, ?] scores) => (int64[?, 3] y)
        <int64[1] most = {1000000}, float[1] overlap = {0.5}> { y = NonMaxSuppression(boxes, scores, most, overlap) }"""
    for count in (50, 5000):
        yield Case(f"NonMaxSuppression of {count:,} boxes, with no cap", text, boxes, count)

    text = "g (float[?, 1, 16] x) => (float[?, 1, 1, 16] y) { y = LSTM<hidden_size = 16>(x, w, w) }"
    yield Case("LSTM of 16 units, 200 steps", text, lambda length: {"x": normal(length, 1, 16)}, 200, (1, 64, 16))
    text = "g (float[1, 64, ?] x) => (float[1, 1, ?] y) { y = ConvTranspose<strides = [320]>(x, w) }"
    title = "ConvTranspose 1-D, stride 320, 1,280 taps"
    yield Case(title, text, lambda length: {"x": normal(1, 64, length)}, 200, (64, 1, 1280))
    text = "g (float[1, 640, ?, 14] x) => (float[1, 640, ?, 14] y) { y = Conv<group = 320, pads = [1, 1, 1, 1]>(x, w) }"
    yield Case("Conv 3x3, 320 groups of 2", text, lambda length: {"x": normal(1, 640, length, 14)}, 20, (640, 2, 3, 3))


def timed(run: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def measure(case: Case, threads: int) -> dict[str, Any]:
    parsed = onnx.parser.parse_model(f"{HEADER} {case.model}")
    if case.weights:
        parsed.graph.initializer.append(onnx.numpy_helper.from_array(normal(*case.weights), "w"))
    source = parsed.SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    model, peer = acl.load(source, threads=threads), onnxruntime.InferenceSession(source, options)

    def race(length: int) -> tuple[float, float]:
        """The median seconds of each, for a step."""
        ours, theirs = [], []
        for count in range(length, length + RUNS + 2):
            feed = case.feed(count)
            seconds, results = timed(partial(model.run, feed))
            ours.append(seconds / count)
            seconds, (wanted,) = timed(partial(peer.run, None, feed))
            theirs.append(seconds / count)
            np.testing.assert_allclose(results["y"], wanted, rtol=1e-3, atol=1e-3, strict=True, err_msg=case.title)
        return statistics.median(ours[2:]), statistics.median(theirs[2:])

    (short, _), (ours, theirs) = race(case.length // 10), race(case.length)
    row = {"title": case.title, "group": "loops", "threads": threads, "growth": ours / short}
    return row | {"seconds": ours * case.length, "ort_seconds": theirs * case.length, "ratio": theirs / ours}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", default="", help="keep the cases whose title contains this")
    parser.add_argument("--json", type=Path, help="write the rows to this file")
    options, rows = parser.parse_args(), []
    for case in cases():
        if options.only in case.title:
            rows.append(row := measure(case, options.threads))
            print(f"{case.title:60} x{row['ratio']:<6.2f} {row['seconds'] * 1e6:7.0f} us  growth {row['growth']:.2f}")
    ratios = [row["ratio"] for row in rows]
    print(f"geometric mean x{statistics.geometric_mean(ratios):.2f}, worst x{min(ratios):.2f}")
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
