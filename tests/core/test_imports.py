"""Imports point one way, as docs/architecture.md draws them."""

import ast
import graphlib
from pathlib import Path

import acl

PACKAGE = Path(acl.__file__).parent
# What each part may import besides itself. The longest name that matches counts.
BELOW_GRAPH = ["core", "_kernels", "runtime", "operators"]
PLANNING = [f"_kernels.scheduler.{name}" for name in ("bytecode", "recording", "records", "sizes", "tape")]
SYMBOLS = "_kernels.scheduler.symbols"
ALLOWED = {
    "_version": [],
    "_kernels": [],
    "core": PLANNING,
    "formats": ["core", "_kernels"],
    "runtime": ["core", "_kernels", "_version"],
    "operators": ["core", "_kernels", "runtime"],
    "functions": BELOW_GRAPH,
    "ckw": ["core"],
    "cl": [*BELOW_GRAPH, "functions", "ckw"],
    "graph": [*BELOW_GRAPH, "formats"],
    "graph.ir": ["core", "_kernels.formats.widening", "_kernels.scheduler.sizes", SYMBOLS],
    "graph.passes": ["core", "graph.ir", SYMBOLS],
    "graph.schedule": [*BELOW_GRAPH, "graph.ir"],
    "graph.backends": [*BELOW_GRAPH, "graph.ir", "graph.schedule"],
    "graph.backends.opencl": [*BELOW_GRAPH, "cl", "graph.ir", "graph.schedule", "graph.backends"],
    "graph.network": [*BELOW_GRAPH, "graph.ir"],
    "graph.frontends": [*BELOW_GRAPH, "formats", "graph.ir", "graph.network"],
    "onnxruntime": ["core", "formats", "graph", "_version"],
}
# These two use the public names: `Tensor.dequantize()` runs a kernel, and `acl.cl` has twins of the calls.
UPWARD = {("core.tensor", ""), ("cl", "")}
ON_TOP = ("cli", "__main__", "")


def module_name(path):
    return ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix("__init__").rstrip(".")


MODULES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


def imported(path):
    """The package's modules that a file imports, anywhere in it, without "acl."."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            members = [f"{node.module}.{alias.name}" for alias in node.names]
            names = [name if name.removeprefix("acl.") in MODULES else node.module for name in members]
        yield from (name[4:] for name in names if name.partition(".")[0] == "acl")


def is_within(name, part):
    return name == part or name.startswith(f"{part}.")


def test_each_part_imports_only_those_below_it():
    wrong = set()
    for name, path in MODULES.items():
        if not any(is_within(name, part) for part in ON_TOP):
            part = max((part for part in ALLOWED if is_within(name, part)), key=len)
            allowed = [part, *ALLOWED[part]]
            wrong |= {(name, other) for other in imported(path) if not any(is_within(other, x) for x in allowed)}
    assert wrong == UPWARD


def test_no_files_import_each_other():
    edges = {name: {other for other in imported(path) if other != name} for name, path in MODULES.items()}
    assert len(list(graphlib.TopologicalSorter(edges).static_order())) >= len(MODULES)
