"""From starting Python to a model's first result, with every import: python -m benchmarks.startup FILE...

The peer is ONNX Runtime for an ONNX file and LiteRT for a TFLite one. Each run is a new process. As for installed
packages, bytecode is cached, in a temporary folder that a first, untimed run fills.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import acl

OPEN_SIDE, OPEN_LENGTH = 224, 16  # For the sizes that a model leaves open, after a batch of one.
PROGRAMS = {
    "acl": "import acl; acl.load(path, threads=threads).run(inputs)",
    "onnxruntime": """
import onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = threads
onnxruntime.InferenceSession(path, options).run(None, inputs)
""",
    "litert": """
from ai_edge_litert.interpreter import Interpreter
model = Interpreter(path, num_threads=threads)
model.allocate_tensors()
for detail, array in zip(model.get_input_details(), inputs.values()):
    model.set_tensor(detail["index"], array)
model.invoke()
[model.get_tensor(detail["index"]) for detail in model.get_output_details()]
""",
}


def preamble(path: Path, threads: int) -> str:
    forms = {}
    for name, shape, dtype in acl.load(path).inputs:
        usual = [1, *[OPEN_SIDE if len(shape) == 4 else OPEN_LENGTH] * len(shape)]
        forms[name] = [size if isinstance(size, int) else usual[axis] for axis, size in enumerate(shape)], dtype.name
    inputs = f"{{name: numpy.ones(*form) for name, form in {forms!r}.items()}}"
    return f"import numpy\npath, threads, inputs = {str(path)!r}, {threads}, {inputs}\n"


def cold_starts(path: Path, threads: int, rounds: int, cache: str) -> dict[str, float]:
    """The least seconds of each contestant, who take turns."""
    peer = "litert" if path.suffix.lower() == ".tflite" else "onnxruntime"
    start_with, best = preamble(path, threads), {"acl": math.inf, peer: math.inf}
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
    for is_timed in [False] + [True] * rounds:
        for name in best:
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", start_with + PROGRAMS[name]], env=variables, check=True, capture_output=True
            )
            best[name] = min(best[name], time.perf_counter() - start if is_timed else math.inf)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the seconds here")
    options = parser.parse_args()
    figures, ratios = {}, []
    with tempfile.TemporaryDirectory() as cache:
        for path in options.files:
            figures[path.name] = seconds = cold_starts(path, options.threads, options.rounds, cache)
            ours, theirs = seconds.values()
            ratios.append(theirs / ours)
            times = "  ".join(f"{name} {each * 1e3:.0f} ms" for name, each in seconds.items())
            print(f"{path.name:36} x{ratios[-1]:.2f}  {times}", flush=True)
    print(f"geometric mean x{statistics.geometric_mean(ratios):.2f}, worst x{min(ratios):.2f}")
    if options.json:
        options.json.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
