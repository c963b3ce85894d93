"""`acl info`."""

from __future__ import annotations

import argparse
import collections
import platform
from pathlib import Path
from typing import Any

import numpy as np

import acl
from acl.cli.printing import print_json, print_table


def main(options: argparse.Namespace) -> int:
    report, rows = _model(options.model) if options.model else _machine()
    if options.json:
        print_json(report)
    else:
        print_table(rows)
    return 0


def _machine() -> tuple[dict[str, Any], list[tuple[str, Any]]]:
    cpu = acl.cpu_info()
    report = {
        "acl": acl.__version__,
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "numpy": np.__version__,
        "system": platform.platform(),
        "features": cpu.features,
        "available": cpu.available,
        "tier": cpu.isa,
        "threads": acl.get_num_threads(),
    }
    return report, [(key, " ".join(value) if isinstance(value, tuple) else value) for key, value in report.items()]


def _model(path: Path) -> tuple[dict[str, Any], list[tuple[str, Any]]]:
    from acl.graph.frontends import read_network  # A bug report about the machine needs none of it.

    network = read_network(path)
    names = [node.op for node in network.nodes]
    if any(name.startswith("tflite.") for name in names):  # There an Identity only gives an output its name.
        names = [name.removeprefix("tflite.") for name in names if name != "Identity"]
    operators = collections.Counter(names).most_common()
    weights = sum(each.size for each in network.constants.values())
    size = sum(each.nbytes for each in network.constants.values())
    model = acl.graph.Model(network)

    def described(specs: Any) -> list[dict[str, Any]]:
        return [{**spec._asdict(), "dtype": None if spec.dtype is None else spec.dtype.name} for spec in specs]

    report: dict[str, Any] = {"inputs": described(model.inputs), "outputs": described(model.outputs)}
    report |= {"metadata": dict(model.metadata), "labels": model.labels}
    report["quantization"] = {
        name: {"scale": np.asarray(scaling.scale).tolist(), "offset": np.asarray(scaling.offset).tolist()}
        for name, scaling in model.quantization.items()
    }
    rows = [
        *(("input", spec) for spec in model.inputs),
        *(("output", spec) for spec in model.outputs),
        *(("codes", f"{name!r}: {scaling}") for name, scaling in model.quantization.items()),
        *([("labels", _shortened(f"{len(model.labels)}: {', '.join(model.labels)}"))] if model.labels else []),
        *(("metadata", _shortened(f"{key}: {text}")) for key, text in model.metadata.items()),
        ("weights", f"{weights:,} in {size / 1e6:.1f} MB"),
        ("operators", ", ".join(f"{count} {name}" for name, count in operators)),
    ]
    return {**report, "weights": weights, "weight_bytes": size, "operators": dict(operators)}, rows


def _shortened(text: str) -> str:
    words = " ".join(text.split())
    return words if len(words) <= 100 else f"{words[:97]}..."
