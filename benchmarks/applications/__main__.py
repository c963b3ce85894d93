"""Whole programs, from starting Python to the last result: python -m benchmarks.applications FOLDER

FOLDER is the one that benchmarks.make_models has filled. Each run is a new process, which imports only what its side
needs. As for installed packages, bytecode is cached, by a first run that isn't timed.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import ModuleType
from typing import Any

from benchmarks.applications import assistant, camera, pages

SIDES = "with_acl", "with_usual_tools"


def race(program: ModuleType, files: dict[str, str], threads: int, rounds: int, cache: Path) -> dict[str, Any]:
    """The sides take turns. Their results must agree."""
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache)}
    variables |= dict.fromkeys(("ACL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), str(threads))
    times: dict[str, list[float]] = {side: [] for side in SIDES}
    results = {}
    for side in SIDES * (1 + rounds):
        call = f"import json, {program.__name__} as program; print(json.dumps(program.{side}({files!r}, {threads})))"
        start = time.perf_counter()
        done = subprocess.run([sys.executable, "-c", call], env=variables, check=True, stdout=subprocess.PIPE)
        times[side].append(time.perf_counter() - start)
        results[side] = json.loads(done.stdout.splitlines()[-1])
    if not program.agree(*results.values()):
        raise AssertionError(f"the results of {program.TITLE} differ: {results}")
    ours, theirs = (min(times[side][1:]) for side in SIDES)
    row = {"title": program.TITLE, "group": "applications", "threads": threads}
    return row | {"seconds": ours, "peer_seconds": theirs, "ratio": theirs / ours}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.applications", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--detector", type=Path, help="a uint8 SSD's TFLite file, without which the camera is left out")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", default="", help="keep the programs whose title contains this")
    parser.add_argument("--json", type=Path, help="write the rows to this file")
    options, rows = parser.parse_args(), []
    models = {assistant: options.folder / "smollm2_q4.onnx", pages: None}
    models |= {camera: options.detector} if options.detector else {}
    with tempfile.TemporaryDirectory() as folder:
        for program, model in models.items():
            if options.only in program.TITLE:
                files = program.write_inputs(folder) | {"model": str(model)}
                rows.append(row := race(program, files, options.threads, options.rounds, Path(folder, "bytecode")))
                print(f"{row['title']:60} x{row['ratio']:.2f}  {row['seconds'] * 1e3:.0f} ms", flush=True)
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))


main()
