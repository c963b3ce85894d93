"""Times operators beside their peers. A ratio is the fastest peer's time divided by acl's."""

from __future__ import annotations

import argparse
import importlib
import json
import pkgutil
import statistics
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import threadpoolctl
import torch

import acl
from benchmarks import cases, limits
from benchmarks.race import Case, race

FAMILIES = [module.name for module in pkgutil.iter_modules(cases.__path__)]


def measure(case: Case, threads: int, rounds: int) -> dict[str, Any]:
    seconds = race(case.build(threads), threads, rounds)
    ours = seconds.pop("acl")
    peer = min(seconds, key=seconds.__getitem__)
    if case.multiplies:
        limit, share = "peak", case.multiplies / ours / limits.multiply_peak(case.is_integer, threads)
    else:
        limit, share = "bandwidth", 0.0
    if case.moved and (moving := case.moved / ours / limits.bandwidth(case.moved, threads)) > share:
        limit, share = "bandwidth", moving
    return {
        "title": case.title,
        "group": case.headline,
        "seconds": ours,
        "peer": peer,
        "ratio": seconds[peer] / ours,
        "limit": limit,
        "share": share,
    }


def summary(name: str, rows: Sequence[dict[str, Any]]) -> str:
    ratios = [row["ratio"] for row in rows]
    return f"{name}: geometric mean x{statistics.geometric_mean(ratios):.2f}, worst x{min(ratios):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.operators", description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"any of {', '.join(FAMILIES)}; default: all")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the cases with this in their title")
    parser.add_argument("--headline", action="store_true", help="only the cases behind the headline figures")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    options = parser.parse_args()

    warnings.simplefilter("ignore")
    threadpoolctl.threadpool_limits(options.threads)
    for set_threads in (acl.set_num_threads, torch.set_num_threads, cv2.setNumThreads):
        set_threads(options.threads)

    rows = []
    for family in options.families or FAMILIES:
        for case in importlib.import_module(f"benchmarks.cases.{family}").CASES:
            if options.only in case.title and (case.headline or not options.headline):
                rows.append(row := measure(case, options.threads, options.rounds))
                timing = f"{row['seconds'] * 1e6:9.1f} us  x{row['ratio']:<6.2f} {row['peer']:<12}"
                print(f"{case.title:<66}{timing} {row['share']:4.0%} of {row['limit']}", flush=True)
    if not rows:
        parser.error("no case matches")
    for group in sorted({row["group"] for row in rows} - {""}):
        print(summary(group, [row for row in rows if row["group"] == group]))
    print(summary(f"all, on {acl.cpu_info().isa} with {options.threads} thread(s)", rows))
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
