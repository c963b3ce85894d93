"""Runs every benchmark on this machine, and writes docs/benchmarks.md with its chart, and the README's table."""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import statistics
import subprocess
import sys
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

import acl

ROOT = Path(__file__).parent.parent
WORK = ROOT / "build/benchmarks"
THREADS = 1, 2
PEERS = "numpy", "opencv-python-headless", "torch", "onnxruntime", "ai-edge-litert"
HEADLINE_START, HEADLINE_END = "<!-- figures -->", "<!-- end of figures -->"
STARTED = "resnet18", "resnet18_int8", "mobilenetv2", "mobilenetv2_int8", "minilm", "minilm_int8"
NEAR_TIE = 0.9  # Runs differ by as much.
GROUPS = {
    "applications": "whole programs, from a cold start",
    "start": "a model's first result, from a cold start",
    "lengths": "models on new shapes",
    "decoders": "decoders in a session",
    "changing": "calls that never repeat",
    "core": "subtraction and pooling",
    "functions": "tensor and image functions",
    "matrix": "GEMM and convolution",
    "float": "float32 models",
    "int8": "int8 models",
}

Row = dict[str, Any]


def run(name: str, module: str, *arguments: object, reuse: bool, **variables: str) -> Any:
    """A benchmark's figures. Each has a process of its own, since the peers' thread pools can't be undone."""
    path = WORK / f"{name}.json"
    if not (reuse and path.exists()):
        command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments), "--json", path]
        environment = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
        subprocess.run(command, check=True, cwd=ROOT, env=environment | variables)
    return json.loads(path.read_text())


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def processor() -> str:
    described = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    names = re.findall(r"^(model name|cpu family|model)\s*: (.+)", described.partition("\n\n")[0], re.MULTILINE)
    cpu = ", ".join(value if key == "model name" else f"{key} {value}" for key, value in reversed(names))
    return f"{cpu or platform.machine()}; {os.cpu_count()} CPUs, the `{acl.cpu_info().isa}` kernels"


def machine() -> str:
    peers = ", ".join(f"{name} {version(name)}" for name in PEERS)
    return f"{processor()}, Python {platform.python_version()}.\nPeers: {peers}."


def chart(groups: dict[int, dict[str, list[float]]], path: Path) -> None:
    figure = Figure(figsize=(9, 5.2), layout="constrained")
    axes = figure.subplots()
    for threads, shift in zip(THREADS, (-0.15, 0.15), strict=True):
        points = [(ratio, row + shift) for row, group in enumerate(GROUPS) for ratio in groups[threads][group]]
        axes.plot(*zip(*points, strict=True), "o", alpha=0.6, label=f"{threads} thread{'s' * (threads > 1)}")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("x{x:g}")
    axes.set_yticks(range(len(GROUPS)), GROUPS.values())
    axes.set_xlabel("speed over the fastest peer; a dot per headline case")
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "acl"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def summary(groups: dict[int, dict[str, list[float]]]) -> str:
    def cells(ratios: list[float]) -> list[str]:
        return [f"x{statistics.geometric_mean(ratios):.2f}", f"x{min(ratios):.2f}"]

    rows = [
        [title, len(groups[1][group]), *(cell for threads in THREADS for cell in cells(groups[threads][group]))]
        for group, title in GROUPS.items()
    ]
    return table(["headline cases", "count", "1 thread: geometric mean", "worst", "2 threads: mean", "worst"], rows)


def model_table(models: dict[int, list[Row]]) -> str:
    rows = [
        [
            f"{one['model']}, {one['kind']}",
            f"{one['seconds'] * 1e3:.2f}",
            f"x{one['ratio']:.2f}",
            f"x{two['ratio']:.2f}",
            f"{one['error']:.1e} ({one['ort_error']:.1e})",
            f"{one['load_seconds'] * 1e3:.0f} ({one['ort_load_seconds'] * 1e3:.0f})",
            f"{one['peak_megabytes']:.0f} ({one['ort_peak_megabytes']:.0f})",
        ]
        for one, two in zip(models[1], models[2], strict=True)
    ]
    return table(["model", "ms", "1 thread", "2 threads", "error", "first result, ms", "peak, MB"], rows)


def case_table(rows: Iterable[Row], on_two_threads: Iterable[Row] = ()) -> str:
    seconds = {row["title"]: f"x{row['ratio']:.2f}" for row in on_two_threads}
    lines = [
        [
            row["title"].replace("|", "\\|"),
            f"{row['seconds'] * 1e6:.1f}",
            f"x{row['ratio']:.2f}",
            row["peer"],
            f"{row['share']:.0%} of {row['limit']}",
            *([seconds[row["title"]]] if seconds else []),
        ]
        for row in rows
    ]
    return table(["case", "µs", "ratio", "fastest peer", "share", *(["2 threads"] if seconds else [])], lines)


def changing_table(rows: dict[int, list[Row]]) -> str:
    lines = [
        [
            one["title"],
            f"{one['seconds'] * 1e6:.1f}",
            f"x{one['ratio']:.2f}",
            f"x{two['ratio']:.2f}",
            f"{one['extra'] * 1e6:.1f}",
            f"{one['warm_up'] * 1e3:.0f}",
        ]
        for one, two in zip(rows[1], rows[2], strict=True)
    ]
    return table(["what is new at each call", "µs", "1 thread", "2 threads", "extra, µs", "first calls, ms"], lines)


def job_table(rows: dict[int, list[Row]], decimals: int = 0) -> str:
    lines = [
        [one["title"], f"{one['seconds'] * 1e3:.{decimals}f}", f"x{one['ratio']:.2f}", f"x{two['ratio']:.2f}"]
        for one, two in zip(rows[1], rows[2], strict=True)
    ]
    return table(["job", "ms", "1 thread", "2 threads"], lines)


def start_rows(seconds: dict[str, dict[str, float]]) -> list[Row]:
    rows = []
    for name, times in seconds.items():
        ours, theirs = times.values()
        rows.append({"title": name, "group": "start", "seconds": ours, "ratio": theirs / ours})
    return rows


def token_table(jobs: dict[int, list[Row]]) -> str:
    lines = [
        [threads, each["copies"], f"{each['bytes'] / 1e6:.0f}", f"{each['rate'] / 1e9:.0f}", f"{each['share']:.0%}"]
        for threads, rows in jobs.items()
        for row in rows
        for each in row.get("shares", ())
    ]
    return table(["threads", "copies", "MB", "the loop's GB/s", "share"], lines)


def cost_tables(costs: dict[str, Any]) -> str:
    rows = [(f"`{call}` on 16 elements", f"{share:.2f} of `np.subtract`") for call, share in costs["overheads"].items()]
    rows.append(("`import acl`, after NumPy", f"{costs['import_seconds'] * 1e3:.1f} ms"))
    for job, megabytes in costs["extra_megabytes"].items():
        rows.append((f"`{job}` of a 100 MB image", f"{max(megabytes, 0):.1f} MB beyond its input and output"))
    cases = list(next(iter(costs["tiers"].values())))
    gains = [[tier, *(f"x{each[case]:.1f}" for case in cases)] for tier, each in costs["tiers"].items()]
    return f"{table(['what', 'cost'], rows)}\n\n{table(['tier, over `scalar`', *cases], gains)}"


def write_headline(text: str) -> None:
    readme = ROOT / "README.md"
    before, _, rest = readme.read_text("utf-8").partition(HEADLINE_START)
    after = rest.partition(HEADLINE_END)[2]
    readme.write_text(f"{before}{HEADLINE_START}\n{text}\n{HEADLINE_END}{after}", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("--reuse", action="store_true", help="keep the figures that an interrupted run left")
    parser.add_argument("--detector", type=Path, help="a uint8 SSD's TFLite file: adds the camera, and its cold start")
    options = parser.parse_args()
    reuse, detectors = options.reuse, [options.detector.resolve()] if options.detector else []
    WORK.mkdir(parents=True, exist_ok=True)
    if not reuse or not (WORK / "models-2.json").exists():
        subprocess.run([sys.executable, "-m", "benchmarks.make_models", WORK / "models"], check=True, cwd=ROOT)

    cases = run("operators-1", "operators", "--rounds", 3, reuse=reuse)
    headline = {1: [row for row in cases if row["group"]]}
    headline[2] = run("operators-2", "operators", "--headline", "--threads", 2, "--rounds", 3, reuse=reuse)
    models = {n: run(f"models-{n}", "models", WORK / "models", "--threads", n, reuse=reuse) for n in THREADS}
    jobs = {n: run(f"jobs-{n}", "jobs", WORK / "models", "--threads", n, reuse=reuse) for n in THREADS}
    changing = {n: run(f"changing-{n}", "changing", "--threads", n, reuse=reuse) for n in THREADS}
    loops = {n: run(f"loops-{n}", "loops", "--threads", n, reuse=reuse) for n in THREADS}
    inputs = [WORK / "models", *(f"--detector={path}" for path in detectors)]
    programs = {n: run(f"applications-{n}", "applications", *inputs, "--threads", n, reuse=reuse) for n in THREADS}
    files = [*(WORK / f"models/{name}.onnx" for name in STARTED), *detectors]
    starts = {n: start_rows(run(f"startup-{n}", "startup", *files, "--threads", n, reuse=reuse)) for n in THREADS}
    every = {n: [*headline[n], *models[n], *jobs[n], *changing[n], *starts[n], *programs[n]] for n in THREADS}
    groups = {
        n: {
            group: [row["ratio"] for row in every[n] if group in (row.get("group"), row.get("kind"))]
            for group in GROUPS
        }
        for n in THREADS
    }
    chart(groups, ROOT / "docs/benchmarks.svg")
    losses = sorted((row for row in cases if row["ratio"] < 1), key=lambda row: row["ratio"])
    others = [row for row in cases if not row["group"]]
    sections = {
        "machine": machine(),
        "summary": summary(groups),
        "changing": changing_table(changing),
        "programs": job_table(programs),
        "jobs": job_table(jobs),
        "tokens": token_table(jobs),
        "loops": job_table(loops, decimals=2),
        "starts": job_table(starts),
        "models": model_table(models),
        "headline": case_table(headline[1], headline[2]),
        "costs": cost_tables(run("costs", "costs", reuse=reuse)),
        "losses": case_table(row for row in losses if row["ratio"] < NEAR_TIE),
        "near_ties": case_table(row for row in losses if row["ratio"] >= NEAR_TIE),
        "wins": case_table(row for row in others if row["ratio"] >= 1),
        "other_count": len(others),
        "other_mean": f"{statistics.geometric_mean(row['ratio'] for row in others):.2f}",
    }
    template = Path(__file__).with_name("report_template.md").read_text("utf-8")
    (ROOT / "docs/benchmarks.md").write_text(template.format(**sections), "utf-8")
    write_headline(f"On {processor()}:\n\n{sections['summary']}")


if __name__ == "__main__":
    main()
