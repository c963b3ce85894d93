"""Whole jobs against ONNX Runtime: python -m benchmarks.jobs FOLDER, after benchmarks.make_models has filled it.

In a job no input shape comes twice. Each round loads the model anew and runs it, untimed, on shapes that the job lacks.
"""

from __future__ import annotations

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx.parser
import onnxruntime

import acl

ROUNDS = 3

Feed = dict[str, np.ndarray]
Run = Callable[[Feed], Feed]
Work = Callable[[], np.ndarray]


class Job(NamedTuple):
    """`start(engine)` warms a fresh engine up and gives the work, whose result is compared within `tolerance`."""

    title: str
    group: str
    source: Path | bytes
    start: Callable[[Engine], Work]
    tolerance: float = 1e-3


class Engine(NamedTuple):
    """`session` gives a run that carries a decoder's caches itself, where the runtime has that."""

    inputs: dict[str, Sequence[Any]]
    run: Run
    session: Callable[[], Run] | None = None


def ours(source: Path | bytes, threads: int) -> Engine:
    model = acl.load(source, threads=threads)
    return Engine({spec.name: spec.shape or () for spec in model.inputs}, model.run, lambda: model.session().run)


def theirs(source: Path | bytes, threads: int) -> Engine:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    peer = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in peer.get_outputs()]
    shapes = {each.name: each.shape for each in peer.get_inputs()}
    return Engine(shapes, lambda feed: dict(zip(names, peer.run(None, feed), strict=True)))


def each_of(feeds: Sequence[Feed], engine: Engine) -> Work:
    engine.run(feeds[0])

    def work() -> np.ndarray:
        for feed in feeds[1:]:
            results = engine.run(feed)
        return next(iter(results.values()))

    return work


def caches_by_hand(engine: Engine) -> Run:
    shapes = {name: shape for name, shape in engine.inputs.items() if name.startswith("past_key_values.")}
    caches = {name: np.zeros((1, shape[1], 0, shape[3]), np.float32) for name, shape in shapes.items()}

    def run(feed: Feed) -> Feed:
        results = engine.run(feed | caches)
        caches.update({name: results[name.replace("past_key_values", "present")] for name in caches})
        return results

    return run


def reply(prompt: int, tokens: int, in_session: bool, engine: Engine) -> Work:
    """The tokens are given, so that both runtimes do the same work."""
    text = np.random.default_rng(0).integers(300, 3000, (1, prompt + tokens))

    def decode(stops: Sequence[int]) -> np.ndarray:
        run = engine.session() if in_session and engine.session else caches_by_hand(engine)
        for start, stop in zip([0, *stops], stops, strict=False):
            feed = {"input_ids": text[:, start:stop], "attention_mask": np.ones((1, stop), np.int64)}
            logits = run(feed | {"position_ids": np.arange(start, stop)[None]})["logits"]
        return logits[:, -1]

    decode([2, 3])
    return partial(decode, range(prompt, prompt + tokens + 1))


def sentence(length: int) -> Feed:
    ids = np.random.default_rng(length).integers(1000, 20000, (1, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def picture(height: int, width: int) -> Feed:
    return {"x": np.random.default_rng(width).standard_normal((1, 3, height, width), np.float32)}


LOOP_BODIES = {
    "one Tanh": "t = Tanh(s)",
    "a slice by its counter": "a = Unsqueeze(i, zero)  b = Add(a, one)  row = Slice(x, a, b)  t = Add(s, row)",
    "a gather by its counter": "row = Gather(x, i)  t = Add(s, row)",
    "a growing Concat": "t = Concat<axis = 0>(s, start)",
}


def loop(body: str) -> bytes:
    text = f"""<ir_version: 9, opset_import: ["": 18]> g (int64 n, float[?, 8] x, float[1, 8] start) => (float[?, 8] y)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, bool yes = {{1}}> {{
        y = Loop(n, yes, start) <body = b (int64 i, bool c, float[?, 8] s) => (bool d, float[?, 8] t) {{
            d = Identity(c)  {body} }}> }}"""
    return onnx.parser.parse_model(text).SerializeToString()


def steps(count: int) -> Feed:
    return {"n": np.array(count), "x": np.ones((count, 8), np.float32), "start": np.ones((1, 8), np.float32)}


def jobs(folder: Path) -> Iterator[Job]:
    sentences = [sentence(int(length)) for length in np.random.default_rng(0).permutation(np.arange(5, 46))]
    pictures = [picture(160 + 4 * (7 * n % 24), 160 + 4 * n) for n in range(24)]
    for kind, suffix, tolerance in (("float32", "", 1e-3), ("int8", "_int8", 0.15)):
        minilm, smollm2 = folder / f"minilm{suffix}.onnx", folder / f"smollm2{suffix}.onnx"
        yield Job(f"MiniLM {kind}, 40 lengths", "lengths", minilm, partial(each_of, sentences), tolerance)
        for group, how in (("lengths", "caches by hand"), ("decoders", "in a session")):
            start = partial(reply, 16, 32, group == "decoders")
            yield Job(f"SmolLM2 {kind}, 16 + 32 tokens, {how}", group, smollm2, start, tolerance)
    yield Job("ConvNeXt, 23 picture sizes", "lengths", folder / "convnext.onnx", partial(each_of, pictures))
    for prompt, tokens in ((16, 64), (256, 0)):
        title, start = f"SmolLM2 4-bit, {prompt} + {tokens} tokens, in a session", partial(reply, prompt, tokens, True)
        yield Job(title, "decoders", folder / "smollm2_q4.onnx", start, 0.05)
    for title, body in LOOP_BODIES.items():
        yield Job(
            f"Loop over {title}, 5 lengths", "loops", loop(body), partial(each_of, list(map(steps, range(1000, 1006))))
        )


def measure(job: Job, threads: int) -> dict[str, Any]:
    seconds, results = {ours: float("inf"), theirs: float("inf")}, {}
    for _ in range(ROUNDS):
        for load in seconds:
            work = job.start(load(job.source, threads))
            start = time.perf_counter()
            results[load] = work()
            seconds[load] = min(seconds[load], time.perf_counter() - start)
            del work
    error = float(np.linalg.norm(results[ours] - results[theirs]) / np.linalg.norm(results[theirs]))
    if results[ours].shape != results[theirs].shape or not error <= job.tolerance:
        raise AssertionError(f"acl's result is wrong: {job.title} is off by {error:.2g}")
    row = {"title": job.title, "group": job.group, "threads": threads, "error": error}
    return row | {"seconds": seconds[ours], "ort_seconds": seconds[theirs], "ratio": seconds[theirs] / seconds[ours]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", default="", help="keep the jobs whose title or group contains this")
    parser.add_argument("--json", type=Path, help="write the rows to this file")
    options, rows = parser.parse_args(), []
    for job in jobs(options.folder):
        if options.only in f"{job.title} {job.group}":
            rows.append(row := measure(job, options.threads))
            print(f"{job.title:52} x{row['ratio']:.2f}  {row['seconds'] * 1e3:.1f} ms", flush=True)
    for group in dict.fromkeys(row["group"] for row in rows):
        ratios = [row["ratio"] for row in rows if row["group"] == group]
        print(f"{group}: geometric mean x{statistics.geometric_mean(ratios):.2f}, worst x{min(ratios):.2f}")
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
