"""Times contestants turn by turn in one process, so that a noisy machine slows them alike."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Runs = dict[str, Callable[[], Any]]


@dataclass(frozen=True)
class Case:
    """`build(threads)` gives a callable per contestant, "acl" among them, having checked acl's result.

    `moved` is the bytes that the job must read and write. A matrix case gives its `multiplies` (multiply-adds), and
    says whether they are 8-bit. `headline` names the group, if any, in whose mean the case counts.
    """

    title: str
    build: Callable[[int], Runs]
    moved: int = 0
    multiplies: int = 0
    is_integer: bool = False
    headline: str = ""


def race(runs: Runs, threads: int, rounds: int = 5, seconds: float = 0.02) -> dict[str, float]:
    """Seconds per call: the best, over the rounds, of a turn's median."""
    best = dict.fromkeys(runs, float("inf"))
    for _ in range(rounds):
        for name, run in runs.items():
            if threads > 1:
                time.sleep(0.06)  # The previous contestant's workers are still spinning.
            best[name] = min(best[name], _turn(run, seconds))
    return best


def _turn(run: Callable[[], Any], seconds: float) -> float:
    run()
    samples: list[float] = []
    while len(samples) < 3 or sum(samples[-1:]) * len(samples) < seconds:
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def sample(shape: tuple[int, ...], dtype: Any, seed: int = 0) -> np.ndarray:
    """Normal floats, or integers over the type's whole range."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape, "float32").astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def nbytes(shape: tuple[int, ...], dtype: Any) -> int:
    return int(np.prod(shape)) * np.dtype(dtype).itemsize


def require_close(got: Any, want: Any, tolerance: float) -> None:
    """A timing counts only if the call does the work."""
    got, want = np.asarray(got, "float64"), np.asarray(want, "float64")
    if got.shape != want.shape or not abs(got - want).max() <= tolerance:
        raise AssertionError("acl's result is wrong")
