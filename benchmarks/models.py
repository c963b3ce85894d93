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
from pathlib import Path
from typing import Any

import numpy as np
import onnx  # noqa: F401  Importing it is not part of a model's load time.
import onnxruntime

import acl
from benchmarks.race import race

NAMES = [name + suffix for suffix in ("", "_int8") for name in ("resnet18", "mobilenetv2", "unet", "minilm")]
TOKENS = 128

Feed = dict[str, np.ndarray]
Runner = Callable[[Feed], np.ndarray]


def feed(folder: Path, name: str) -> Feed:
    if not name.startswith("minilm"):
        return {"x": np.load(folder / "photos.npy")[:1]}
    ids = np.random.default_rng(0).integers(1000, 20000, (1, TOKENS))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def load_ours(path: Path, threads: int) -> Runner:
    acl.set_num_threads(threads)
    model = acl.load(path)
    return lambda inputs: model.run(inputs)[model.outputs[0].name]


def load_theirs(path: Path, threads: int) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    if acl.cpu_info().isa != "avx512vnni":
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)[0]


LOADERS = {"acl": load_ours, "ort": load_theirs}


def _peak_megabytes() -> float:
    if sys.platform == "linux":  # There, ru_maxrss starts at the parent's.
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def _first_result(contestant: str, path: Path, threads: int, inputs: Feed) -> tuple[float, float]:
    before, start = _peak_megabytes(), time.perf_counter()
    LOADERS[contestant](path, threads)(inputs)
    return time.perf_counter() - start, _peak_megabytes() - before


def cold_start(contestant: str, path: Path, threads: int, inputs: Feed) -> tuple[float, float]:
    """In a new process: the seconds from load to first result, and the megabytes that the peak grew by."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_first_result, contestant, path, threads, inputs).result()


def measure(folder: Path, name: str, threads: int, cold: bool = False) -> dict[str, dict[str, float]]:
    """Per contestant: `seconds` a run, the relative L2 `error` from ONNX Runtime's float model, and the cold start."""
    path, inputs = folder / f"{name}.onnx", feed(folder, name)
    exact = load_theirs(folder / f"{name.removesuffix('_int8')}.onnx", 1)(inputs)
    runners = {contestant: load(path, threads) for contestant, load in LOADERS.items()}
    times = race({key: lambda run=run: run(inputs) for key, run in runners.items()}, threads)
    figures = {}
    for key, run in runners.items():
        error = float(np.linalg.norm(run(inputs) - exact) / np.linalg.norm(exact))
        figures[key] = {"seconds": times[key], "error": error}
        if cold:
            first, peak = min(cold_start(key, path, threads, inputs) for _ in range(3))
            figures[key] |= {"first_result_seconds": first, "peak_megabytes": peak}
    return figures


def _describe(figures: dict[str, Any]) -> str:
    text = f"{figures['seconds'] * 1e3:6.2f} ms, error {figures['error']:.2e}"
    if "peak_megabytes" in figures:
        text += f", first {figures['first_result_seconds'] * 1e3:4.0f} ms, peak {figures['peak_megabytes']:3.0f} MB"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", default="", help="keep the models whose name contains this")
    parser.add_argument("--cold", action="store_true", help="also measure the first result and the peak memory")
    parser.add_argument("--json", type=Path, help="write the figures to this file")
    options = parser.parse_args()
    results, ratios = {}, {"float": [], "int8": []}
    for name in (name for name in NAMES if options.only in name):
        results[name] = figures = measure(options.folder, name, options.threads, options.cold)
        ratio = figures["ort"]["seconds"] / figures["acl"]["seconds"]
        ratios["int8" if name.endswith("int8") else "float"].append(ratio)
        print(f"{name:17} x{ratio:.2f}", *(f"{key} {_describe(each)}" for key, each in figures.items()), sep=" | ")
    for group, found in ratios.items():
        if found:
            print(f"{group}: geometric mean x{statistics.geometric_mean(found):.2f}, worst x{min(found):.2f}")
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
