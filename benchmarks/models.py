"""Whole models against ONNX Runtime: python -m benchmarks.models FOLDER, after benchmarks.make_models has filled it.

Without VNNI, ONNX Runtime's default int8 products saturate on x86, so it is timed in its exact mode.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__

from benchmarks.race import race

NETWORKS = ("resnet18", "mobilenetv2", "unet", "minilm")
SUFFIXES = {"float": "", "int8": "_int8"}
TOKENS = 128
COLD_STARTS = 3

Feed = dict[str, np.ndarray]
Runner = Callable[[Feed], np.ndarray]


def feeds(folder: Path, network: str) -> list[Feed]:
    """Each is a batch of one. The first is timed."""
    if network != "minilm":
        return [{"x": photo[None]} for photo in np.load(folder / "photos.npy")]
    texts = np.random.default_rng(0).integers(1000, 20000, (4, 1, TOKENS))
    return [{"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids} for ids in texts]


def load_ours(path: Path, threads: int) -> Runner:
    import acl

    acl.set_num_threads(threads)
    model = acl.load(path)
    return lambda inputs: model.run(inputs)[model.outputs[0].name]


def load_theirs(path: Path, threads: int) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    if not __cpu_features__.get("AVX512VNNI"):
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)[0]


LOADERS = {"": load_ours, "ort_": load_theirs}  # By the prefix of their columns.


def _peak_megabytes() -> float:
    if sys.platform == "linux":  # There, ru_maxrss starts at the parent's.
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def _first_result(prefix: str, path: Path, threads: int, inputs: Feed) -> tuple[float, float]:
    before, start = _peak_megabytes(), time.perf_counter()
    LOADERS[prefix](path, threads)(inputs)
    return time.perf_counter() - start, _peak_megabytes() - before


def cold_start(prefix: str, path: Path, threads: int, inputs: Feed) -> tuple[float, float]:
    """In a new process, from importing the runtime to its first result: the seconds, and the peak's growth in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_first_result, prefix, path, threads, inputs).result()


def measure(folder: Path, network: str, kind: str, threads: int, cold: bool) -> dict[str, Any]:
    """A row of figures. An `error` is the relative L2 distance from ONNX Runtime's float model."""
    path, inputs = folder / f"{network}{SUFFIXES[kind]}.onnx", feeds(folder, network)
    exact = np.stack(list(map(load_theirs(folder / f"{network}.onnx", 1), inputs)))
    runners = {prefix: load(path, threads) for prefix, load in LOADERS.items()}
    times = race({prefix: partial(run, inputs[0]) for prefix, run in runners.items()}, threads)
    row: dict[str, Any] = {"model": network, "kind": kind, "threads": threads, "ratio": times["ort_"] / times[""]}
    for prefix, run in runners.items():
        row[f"{prefix}seconds"] = times[prefix]
        row[f"{prefix}error"] = float(np.linalg.norm(list(map(run, inputs)) - exact) / np.linalg.norm(exact))
        if cold:
            starts = (cold_start(prefix, path, threads, inputs[0]) for _ in range(COLD_STARTS))
            row[f"{prefix}load_seconds"], row[f"{prefix}peak_megabytes"] = min(starts)
    if not row["error"] <= max(2e-4, 1.25 * row["ort_error"]):
        raise AssertionError(f"acl's result is wrong: {row}")
    return row


def _describe(row: dict[str, Any], prefix: str) -> str:
    text = f"{row[f'{prefix}seconds'] * 1e3:6.2f} ms, error {row[f'{prefix}error']:.2e}"
    if "load_seconds" in row:
        text += f", load {row[f'{prefix}load_seconds'] * 1e3:3.0f} ms, peak {row[f'{prefix}peak_megabytes']:3.0f} MB"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", default="", help="keep the models whose name or kind contains this")
    parser.add_argument("--warm", action="store_true", help="leave out the load time and the peak memory")
    parser.add_argument("--json", type=Path, help="write the rows to this file")
    options, rows = parser.parse_args(), []
    for kind in SUFFIXES:
        for network in (network for network in NETWORKS if options.only in f"{network} {kind}"):
            rows.append(row := measure(options.folder, network, kind, options.threads, not options.warm))
            print(
                f"{network:12} {kind:5} x{row['ratio']:.2f} | acl {_describe(row, '')} | ORT {_describe(row, 'ort_')}"
            )
        if ratios := [row["ratio"] for row in rows if row["kind"] == kind]:
            print(f"{kind}: geometric mean x{statistics.geometric_mean(ratios):.2f}, worst x{min(ratios):.2f}")
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
