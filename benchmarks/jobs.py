"""Whole jobs against ONNX Runtime: python -m benchmarks.jobs FOLDER, after benchmarks.make_models has filled it.

In a job no input shape comes twice. Each round loads the model anew and runs it, untimed, on shapes that the job lacks.
For a 4-bit reply it also gives the share of the memory's rate at which its tokens read what they must.
"""

from __future__ import annotations

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime

import acl
from benchmarks import limits

ROUNDS = 3
TOKENS_BETWEEN_READS = 16
# A server's last cache holds much of one small model. Six that take turns come from memory, as a larger one would.
COPIES = 1, 6

Feed = dict[str, np.ndarray]
Run = Callable[[Feed], Feed]
Work = Callable[[], np.ndarray]


class Job(NamedTuple):
    """`start(engine)` warms a fresh engine up and gives the work, whose result is compared within `tolerance`."""

    title: str
    group: str
    source: Path
    start: Callable[[Engine], Work]
    tolerance: float = 1e-3
    share: Callable[[int, int], dict[str, float]] | None = None  # Of a read loop's rate, by threads and copies.


class Engine(NamedTuple):
    """`session` gives a run that carries a decoder's caches itself, where the runtime has that."""

    inputs: dict[str, Sequence[Any]]
    run: Run
    session: Callable[[], Run] | None = None


def ours(source: Path, threads: int) -> Engine:
    model = acl.load(source, threads=threads)
    return Engine({spec.name: spec.shape or () for spec in model.inputs}, model.run, lambda: model.session().run)


def theirs(source: Path, threads: int) -> Engine:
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


def decoder_feed(text: np.ndarray, start: int, stop: int, names: Container[str]) -> Feed:
    feed = {"input_ids": text[:, start:stop], "attention_mask": np.ones((1, stop), np.int64)}
    return feed | {"position_ids": np.arange(start, stop)[None]} if "position_ids" in names else feed


def reply(prompt: int, tokens: int, in_session: bool, engine: Engine) -> Work:
    """The tokens are given, so that both runtimes do the same work."""
    text = np.random.default_rng(0).integers(300, 3000, (1, prompt + tokens))

    def decode(stops: Sequence[int]) -> np.ndarray:
        run = engine.session() if in_session and engine.session else caches_by_hand(engine)
        for start, stop in zip([0, *stops], stops, strict=False):
            logits = run(decoder_feed(text, start, stop, engine.inputs))["logits"]
        return logits[:, -1]

    decode([2, 3])
    return partial(decode, range(prompt, prompt + tokens + 1))


def weight_bytes(source: Path) -> int:
    """The least that a token reads of its weights: each product's codes, and a scale of 16 bits for each block."""
    total = 0
    for node in onnx.load(source, load_external_data=False).graph.node:
        if node.op_type == "MatMulNBits":
            sizes = {attribute.name: attribute.i for attribute in node.attribute}
            total += sizes["N"] * sizes["K"] * sizes["bits"] // 8 + 2 * sizes["N"] * sizes["K"] // sizes["block_size"]
    return total


def memory_share(source: Path, prompt: int, tokens: int, threads: int, copies: int) -> dict[str, float]:
    """The rates of a reply's tokens and of a plain read loop over as many bytes, which take turns in each round.

    A token's bytes are its weights and the live part of its caches. Its time is all of `session.run`'s. Each copy of
    the model runs a token in turn.
    """
    models = [acl.load(source, threads=threads) for _ in range(copies)]
    text, names = np.random.default_rng(0).integers(300, 3000, (1, prompt + tokens)), [x.name for x in models[0].inputs]
    caches = [spec.name for spec in models[0].outputs if spec.name.startswith("present.")]
    per_position = sum(x.nbytes for x in models[0].session().run(decoder_feed(text, 0, 1, names), caches).values())
    stops = range(prompt + 1, prompt + tokens + 1)
    size, rounds = weight_bytes(source) + per_position * sum(stops) // tokens, []
    with limits.reader(copies * size, threads) as read:
        for _ in range(2 * ROUNDS):
            sessions, decoding, reading = [model.session() for model in models], 0.0, 0.0
            for session in sessions:
                session.run(decoder_feed(text, 0, prompt, names))
            for at in range(0, tokens, TOKENS_BETWEEN_READS):
                feeds = [decoder_feed(text, stop - 1, stop, names) for stop in stops[at : at + TOKENS_BETWEEN_READS]]
                start = time.perf_counter()
                for feed, session in itertools.product(feeds, sessions):
                    session.run(feed)
                decoding += time.perf_counter() - start
                reading += read(len(feeds))
            rounds.append((reading / decoding, copies * size * tokens / reading))
    share, rate = sorted(rounds[1:])[len(rounds[1:]) // 2]  # The first round traces the model.
    return {"share": share, "rate": rate, "bytes": copies * size, "copies": copies}


def sentence(length: int) -> Feed:
    ids = np.random.default_rng(length).integers(1000, 20000, (1, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def picture(height: int, width: int) -> Feed:
    return {"x": np.random.default_rng(width).standard_normal((1, 3, height, width), np.float32)}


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
        source = folder / "smollm2_q4.onnx"
        yield Job(
            title, "decoders", source, start, 0.05, partial(memory_share, source, prompt, tokens) if tokens else None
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
    row["shares"] = [job.share(threads, copies) for copies in COPIES] if job.share else []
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
            for each in row["shares"]:
                megabytes, rate = each["bytes"] / 1e6, each["rate"] / 1e9
                print(f"  tokens read {megabytes:.0f} MB at {each['share']:.0%} of {rate:.1f} GB/s")
    for group in dict.fromkeys(row["group"] for row in rows):
        ratios = [row["ratio"] for row in rows if row["group"] == group]
        print(f"{group}: geometric mean x{statistics.geometric_mean(ratios):.2f}, worst x{min(ratios):.2f}")
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
