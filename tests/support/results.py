"""A pytest plugin that compares integer results between machines, and picks the tests that reach every kernel.

One run records, per test, its time, its kernels, and a digest of each call's integer results, by its arguments.
Another run, on another tier, architecture or thread count, must give the same results for the same arguments,
and must reach every module that is compiled for its tier.
"""

import functools
import hashlib
import inspect
import itertools
import json
import re
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import acl
from acl.functions._call import cache
from acl.runtime import cpu
from acl.runtime.kernels import MicroKernel
from acl.runtime.tiers import TIERS

_TIER = re.compile(rf"(?<=[\[-])({'|'.join(TIERS)})(?=[\]-])")


def pytest_addoption(parser):
    parser.addoption("--record-results", metavar="FILE")
    parser.addoption("--compare-results", metavar="FILE")
    parser.addoption("--each-kernel-once", action="store_true", help="with --compare-results")
    parser.addoption("--expect-tier", help="the tier that this CPU must choose")


def pytest_configure(config):
    if (expected := config.getoption("expect_tier")) and acl.cpu_info().isa != expected:
        raise pytest.UsageError(f"this CPU chose {acl.cpu_info().isa}, not {expected}")
    if config.getoption("record_results") or config.getoption("compare_results"):
        config.pluginmanager.register(_Results(config))


def _leaves(value):
    """Arrays, and the text of all else."""
    if isinstance(value, (tuple, list)):
        return [leaf for each in value for leaf in _leaves(each)]
    if isinstance(value, acl.Tensor) and value.info:
        return [value.numpy(), repr(value.quantization)]
    return [value if type(value) is np.ndarray else repr(value)]


def _digest(leaves):
    """None if that would take long."""
    digest = hashlib.sha1()
    for leaf in leaves:
        if isinstance(leaf, str):
            digest.update(leaf.encode())
        elif leaf.size < 1 << 20:
            digest.update(f"{leaf.dtype}{leaf.shape}".encode() + leaf.tobytes())
        else:
            return None
    return digest.hexdigest()[:16]


def _name(item):
    return _TIER.sub("tier", f"{item.path.parent.name}/{item.path.name}::{item.name}", count=1)


def _cover(records):
    """Greedily, the tests that reach every kernel in the least time."""
    left, chosen = {kernel for record in records for kernel in record["kernels"]}, set()
    while left:
        best = max(records, key=lambda record: len(left.intersection(record["kernels"])) / (record["seconds"] + 0.002))
        chosen.add(best["test"])
        left.difference_update(best["kernels"])
    return chosen


def _quickest_with_results(records, seconds=1.5):
    """One test for each kernel compares few results, so these are added."""
    quickest = sorted((record for record in records if record["results"]), key=lambda record: record["seconds"])
    totals = itertools.accumulate(record["seconds"] for record in quickest)
    return {record["test"] for record, total in zip(quickest, totals, strict=True) if total < seconds}


def _unreached_modules():
    tier = acl.cpu_info().isa
    compiled = {path.name.partition(".")[0] for path in Path(acl.__file__).parent.glob(f"_kernels/{tier}/*.so")}
    return sorted(module for module in compiled if f"acl._kernels.{tier}.{module}" not in sys.modules)


class _Results:
    def __init__(self, config):
        self._options, self._records, self._results, self._compared = config.option, {}, {}, 0
        for name in acl.__all__:  # Before the tests are collected, since some keep a call in their parameters.
            if inspect.isfunction(call := getattr(acl, name)) and call.__module__.startswith("acl.functions."):
                setattr(acl, name, self._recorded(call))
        if config.option.compare_results:
            with open(config.option.compare_results) as lines:
                self._records = {record["test"]: record for record in map(json.loads, lines)}

    def pytest_collection_modifyitems(self, items):
        if self._options.each_kernel_once:
            folders = tuple({f"{item.path.parent.name}/" for item in items})
            records = [record for name, record in self._records.items() if name.startswith(folders)]
            chosen = _cover(records) | _quickest_with_results(records)
            items[:] = [item for item in items if _name(item) in chosen]
            assert len(items) >= len(chosen), "some of the recorded tests don't exist here"

    def _recorded(self, call):
        @functools.wraps(call)
        def recorded(*arguments, **options):
            key = None if "out" in options else _digest(_leaves([call.__name__, arguments, *options.items()]))
            result = call(*arguments, **options)
            integers = [each for each in _leaves(result) if not isinstance(each, str) and each.dtype.kind in "iub"]
            if key and integers:
                self._results[key] = _digest(integers)
            return result

        return recorded

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        kernels, self._results = set(), {}
        plan, load = MicroKernel.plan, cpu._module

        def recording_load(tier, module):
            kernels.add(module)  # Some modules only lend their routines to another's kernel.
            return load(tier, module)

        def recording_plan(kernel, *arguments, **options):
            kernels.add(f"{kernel.entry} {kernel.label}")
            return plan(kernel, *arguments, **options)

        cache.clear()
        start = time.process_time()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(cpu, "_module", recording_load)
            patch.setattr(MicroKernel, "plan", recording_plan)
            outcome = yield
        if self._options.record_results:
            record = {"test": _name(item), "seconds": time.process_time() - start, "kernels": [*kernels]}
            with open(self._options.record_results, "a") as lines:
                lines.write(json.dumps(record | {"results": self._results}) + "\n")
        for key, digest in self._records.get(_name(item), {}).get("results", {}).items():
            self._compared += key in self._results
            assert self._results.get(key, digest) == digest, "an integer result differs from the recorded one"
        return outcome

    def pytest_terminal_summary(self, terminalreporter):
        if self._options.compare_results:
            terminalreporter.write_line(f"{self._compared} integer results equal the recorded ones;")
            if unreached := _unreached_modules():
                terminalreporter.write_line(f"no test reached {', '.join(unreached)};", red=True)

    def pytest_sessionfinish(self, session):
        if self._options.compare_results and (not self._compared or _unreached_modules()):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
