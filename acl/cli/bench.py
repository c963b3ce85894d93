"""`acl bench`."""

from __future__ import annotations

import argparse
import time
from typing import Any

import numpy as np

import acl
from acl.cli.models import Loaded
from acl.cli.printing import print_json, print_table
from acl.cli.samples import find_samples
from acl.formats.source import rereadable
from acl.functions._launcher import allocate
from acl.graph import Model, TensorSpec

_SECONDS, _FEWEST_RUNS, _PROFILES = 1.0, 3, 3
_IMAGE_SIDE, _SEQUENCE_LENGTH = 224, 128
_CACHE = "past_key_values."


def main(options: argparse.Namespace) -> int:
    started = time.perf_counter()
    file = rereadable(options.model)
    model = acl.load(file, device=options.device)
    loaded = time.perf_counter()
    inputs = _read_inputs(Loaded(model, file), options) if options.inputs else _made_up_inputs(model, options)
    first = _first_run(model, inputs, options)
    times, deadline = list[float](), time.perf_counter() + _SECONDS
    while len(times) < (options.runs or _FEWEST_RUNS) or (not options.runs and time.perf_counter() < deadline):
        times.append(_timed(model, inputs))
    profiles = [model.profile(inputs) for _ in range(_PROFILES)]
    report = {
        "inputs": {name: array.shape for name, array in inputs.items()},
        "tier": acl.cpu_info().isa,
        "threads": acl.get_num_threads(),
        "runs": len(times),
        "is_planned_at_load": all(spec.is_fixed for spec in model.inputs),
        "seconds": {
            "load": loaded - started,
            "first": first,
            "tracing": profiles[0].tracing_seconds,
            "binding": profiles[0].binding_seconds,
            "median": float(np.median(times)),
            "min": min(times),
            "p90": float(np.percentile(times, 90)),
        },
        "layers": [min(rows, key=lambda row: row.seconds)._asdict() for rows in zip(*profiles, strict=False)],
    }
    (print_json if options.json else _print)(report)
    return 0


def _timed(model: Model, inputs: dict[str, np.ndarray]) -> float:
    start = time.perf_counter()
    model.run(inputs)
    return time.perf_counter() - start


def _first_run(model: Model, inputs: dict[str, np.ndarray], options: argparse.Namespace) -> float:
    run = find_samples(model, options.inputs)[0].run if options.inputs else _run_made_up
    start = time.perf_counter()
    run(model, inputs, options)
    return time.perf_counter() - start


def _run_made_up(model: Model, inputs: dict[str, np.ndarray], options: argparse.Namespace) -> object:
    try:
        return model.run(inputs)
    except acl.Error as error:
        given = {name or model.inputs[0].name for name, _ in options.shape or ()}
        guessed = [spec.name for spec in model.inputs if not spec.is_fixed and spec.name not in given]
        shapes = ", ".join(f"{name} {list(inputs[name].shape)}" for name in guessed)
        advice = f"the sizes of {shapes} were a guess, so give them with --shape or --dim, or give real inputs"
        raise acl.Error(f"{error}; {advice if guessed else 'the inputs were made up, so try real ones'}") from None


def _read_inputs(loaded: Loaded, options: argparse.Namespace) -> dict[str, np.ndarray]:
    samples = find_samples(loaded.model, options.inputs)
    if len(samples) > 1 or samples[0].is_from_folder or options.shape or options.dim:
        raise acl.Error("bench takes the files of one run, or else --shape and --dim")
    return samples[0].read(loaded, options)[0]


def _made_up_inputs(model: Model, options: argparse.Namespace) -> dict[str, np.ndarray]:
    """Random floats, and ones for integers, which suit masks and indices alike."""
    names = [spec.name for spec in model.inputs]
    shapes = {name or (names[0] if len(names) == 1 else ""): shape for name, shape in options.shape or ()}
    sizes = dict(options.dim or ())
    named_sizes = {size for spec in model.inputs for size in spec.shape or () if isinstance(size, str)}
    for flag, given, known in (("--shape", shapes, set(names)), ("--dim", sizes, named_sizes)):
        if unknown := sorted(given.keys() - known):
            raise acl.Error(f"{flag} names {unknown[0]!r}, but the model takes {', '.join(map(str, model.inputs))}")
    for spec in model.inputs:
        sizes |= dict(zip(spec.shape or (), shapes.get(spec.name, ()), strict=False))
    rng, inputs = np.random.default_rng(0), {}
    for spec in model.inputs:
        shape = shapes.get(spec.name) or _usual_shape(spec, sizes)
        inputs[spec.name] = array = allocate(acl.TensorInfo(shape, "float32" if spec.dtype is None else spec.dtype))
        array[...] = rng.standard_normal(shape, np.float32) if array.dtype.kind == "f" else 1
    if "use_cache_branch" in inputs:  # A merged decoder's.
        inputs["use_cache_branch"][...] = any(array.size for name, array in inputs.items() if name.startswith(_CACHE))
    return inputs


def _usual_shape(spec: TensorSpec, sizes: dict[Any, int]) -> list[int]:
    if spec.shape is None:
        raise acl.Error(f"the model doesn't give the shape of {spec.name!r}; give it with --shape")
    shape = []
    length = 0 if spec.name.startswith(_CACHE) else _IMAGE_SIDE if len(spec.shape) == 4 else _SEQUENCE_LENGTH
    for axis, size in enumerate(spec.shape):
        usual = length if axis else 1
        shape.append(size if isinstance(size, int) else sizes.setdefault(size, usual) if size else usual)
    return shape


def _print(report: dict[str, Any]) -> None:
    layers = report["layers"]
    total = sum(row["seconds"] for row in layers) or 1
    rows = [
        (row["name"], row["operator"], row["kernel"], f"{row['seconds'] * 1e3:.3f}", f"{row['seconds'] / total:.1%}")
        for row in layers
    ]
    print_table([("layer", "operator", "kernel", "ms", "share"), *rows], (3, 4))
    when = "at load" if report["is_planned_at_load"] else "in the first run"
    ms = {name: f"{seconds * 1e3:.3f} ms" for name, seconds in report["seconds"].items()}
    print()
    print_table(
        [
            *(("input", f"{name} {list(shape)}") for name, shape in report["inputs"].items()),
            ("tier", report["tier"]),
            ("threads", report["threads"]),
            ("load", ms["load"]),
            ("first run", ms["first"]),
            ("tracing", f"{ms['tracing']}, {when}"),
            ("binding", f"{ms['binding']} with packing the weights, {when}"),
            ("latency", f"median {ms['median']}, min {ms['min']}, 90% under {ms['p90']}, in {report['runs']} runs"),
        ]
    )
