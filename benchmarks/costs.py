"""What acl costs apart from its kernels' speed: call overhead, import time and memory. Also what each tier gains.

Every figure comes from a process of its own, which imports only NumPy and acl.
"""

from __future__ import annotations

import argparse
import functools
import json
import os
import subprocess
import sys
import timeit
from collections.abc import Callable
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import acl
from benchmarks.race import race, sample

SCALE = acl.QuantizationInfo(0.05, 3)


def apart(function: Callable[..., Any], *arguments: Any, **variables: str) -> Any:
    with mock.patch.dict(os.environ, ACL_NUM_THREADS="1", **variables), get_context("spawn").Pool(1) as process:
        return process.apply(function, arguments)


def call_overheads() -> dict[str, float]:
    """Times on 16 elements, as multiples of `np.subtract(a, b, out=y)`."""
    a, b, y = np.ones((3, 16), "float32")
    function = acl.ArithmeticSubtraction()
    function.configure(a, b, y)
    names = {"np": np, "acl": acl, "a": a, "b": b, "y": y, "function": function}
    calls = "np.subtract(a, b, out=y)", "function.run()", "acl.subtract(a, b, out=y)"
    rounds = [[timeit.timeit(call, number=20_000, globals=names) for call in calls] for _ in range(9)]
    numpy, *ours = np.min(rounds, 0)
    return {call: seconds / numpy for call, seconds in zip(calls[1:], ours, strict=True)}


def import_seconds() -> float:
    script = "import numpy, time; start = time.perf_counter(); import acl; print(time.perf_counter() - start)"
    with mock.patch.dict(os.environ, PYTHONDONTWRITEBYTECODE=""):  # An installed package has its bytecode.
        return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(7))


def seconds_in_cache() -> dict[str, float]:
    a, b = sample((1, 28, 28, 64), "uint8"), sample((1, 28, 28, 64), "uint8", 1)
    codes = acl.Tensor(a, SCALE), acl.Tensor(b, acl.QuantizationInfo(0.07, 9))
    calls = {
        "subtract uint8": functools.partial(acl.subtract, a, b),
        "subtract q8": functools.partial(acl.subtract, *codes),
        "max pooling q8": functools.partial(acl.max_pool2d, codes[0], 3, 2, 1),
        "average pooling q8": functools.partial(acl.avg_pool2d, codes[0], 3, 1, 1),
    }
    return race({title: functools.partial(call, out=call()) for title, call in calls.items()}, 1)


def tier_gains() -> dict[str, dict[str, float]]:
    """Per tier and case, the speed as a multiple of the scalar tier's, which isn't auto-vectorized."""
    seconds = {tier: apart(seconds_in_cache, ACL_ISA=tier) for tier in acl.cpu_info().available}
    scalar = seconds.pop("scalar")
    return {tier: {title: scalar[title] / times[title] for title in times} for tier, times in seconds.items()}


LARGE_JOBS: dict[str, Callable[..., Any]] = {
    "avg_pool2d": lambda image: acl.avg_pool2d(image, 3, 1, 1),
    "gaussian_blur": lambda image: acl.gaussian_blur(image, 5),
    "resize": lambda image: acl.resize(image, (image.shape[0] // 3, image.shape[1] // 3), antialias=True),
    "convert_color": lambda image: acl.convert_color(image, "rgb", "nv12"),
    "preprocess": lambda image: acl.preprocess(image, (224, 224), mean=0.5, std=0.25),
    "conv2d": lambda image: acl.conv2d(
        acl.Tensor(image, SCALE), acl.Tensor(np.ones((8, 3, 3, 3), "int8"), SCALE), stride=2, quantization=SCALE
    ),
}


def extra_megabytes(job: str) -> float:
    """How far a job on a 100 MB image raises the process's peak, beyond its input and output. Linux only."""

    def megabytes(field: str) -> float:
        return int(Path("/proc/self/status").read_text().partition(field)[2].split()[0]) * 1024 / 1e6

    image = np.ones((4320, 7716, 3), "uint8")
    LARGE_JOBS[job](image[:48, :48])  # Loads the code.
    before = megabytes("VmRSS:")
    result = np.asarray(LARGE_JOBS[job](image))
    return megabytes("VmHWM:") - before - result.nbytes / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.costs", description=__doc__)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args()
    figures = {
        "overheads": apart(call_overheads),
        "import_seconds": import_seconds(),
        "tiers": tier_gains(),
        # Huge pages would round the output up by megabytes.
        "extra_megabytes": {job: apart(extra_megabytes, job, NUMPY_MADVISE_HUGEPAGE="0") for job in LARGE_JOBS},
    }
    print(text := json.dumps(figures, indent=1))
    if options.json:
        options.json.write_text(text)


if __name__ == "__main__":
    main()
