"""A pytest plugin that compares integer results between machines, and picks the tests that reach every kernel.

One run records, per test, its time, its kernels, and a digest of each integer result under a digest of its inputs.
Another run, on another tier, architecture or thread count, must give the same results for the same inputs.
"""

import collections
import hashlib
import json
import re
import time

import pytest

import acl
from acl.functions._call import cache
from acl.functions._function import _Configuration
from acl.functions._launcher import Launcher
from acl.runtime.kernels import MicroKernel

_TIER = re.compile(r"(?<=[\[-])(scalar|sse41|avx2|avx512|avx512vnni|neon|neondot)(?=[\]-])")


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


def _digest(arrays, infos=()):
    parts = [b"" if array is None else str(array.shape).encode() + array.tobytes() for array in arrays]
    return hashlib.sha1(b"|".join([*parts, str(infos).encode()])).hexdigest()[:16]


def _name(item):
    return _TIER.sub("tier", item.nodeid.rpartition("/")[2], count=1)


def _cover(records):
    """Greedily, the tests that reach every kernel in the least time."""
    left, chosen = {kernel for record in records for kernel in record["kernels"]}, set()
    while left:
        best = max(records, key=lambda record: len(left.intersection(record["kernels"])) / (record["seconds"] + 0.002))
        chosen.add(best["test"])
        left.difference_update(best["kernels"])
    return chosen


class _Results:
    def __init__(self, config):
        self._options, self._records, self._compared = config.option, {}, 0
        if config.option.compare_results:
            with open(config.option.compare_results) as lines:
                self._records = {record["test"]: record for record in map(json.loads, lines)}

    def pytest_collection_modifyitems(self, items):
        if self._options.each_kernel_once:
            chosen = _cover(list(self._records.values()))
            items[:] = [item for item in items if _name(item) in chosen]
            assert len(items) >= len(chosen), "some of the recorded tests don't exist here"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        kernels, results = set(), collections.defaultdict(list)
        plan, run, prepare = MicroKernel.plan, Launcher.run, _Configuration.prepare

        def recording_plan(kernel, *arguments, **options):
            kernels.add(f"{kernel.entry} {kernel.label}")
            return plan(kernel, *arguments, **options)

        def recording_run(launcher, arrays):
            count = len(launcher.operator.inputs)
            integers = [array for array in arrays[count:] if array.dtype.kind != "f" and array.size < 1 << 20]
            if launcher.operator.packing or not integers:  # Packed weights differ by tier.
                return run(launcher, arrays)
            key = _digest(arrays[:count], launcher.operator.outputs)
            run(launcher, arrays)
            results[key].append(_digest(integers))

        def unrecorded_prepare(configuration):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(Launcher, "run", run)
                prepare(configuration)

        cache.clear()
        start = time.process_time()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(MicroKernel, "plan", recording_plan)
            patch.setattr(Launcher, "run", recording_run)
            patch.setattr(_Configuration, "prepare", unrecorded_prepare)
            outcome = yield
        results = {key: sorted(set(digests)) for key, digests in results.items()}
        if self._options.record_results:
            record = {"test": _name(item), "seconds": time.process_time() - start, "kernels": [*kernels]}
            with open(self._options.record_results, "a") as lines:
                lines.write(json.dumps(record | {"results": results}) + "\n")
        for key, digests in self._records.get(_name(item), {}).get("results", {}).items():
            self._compared += key in results
            assert results.get(key, digests) == digests, "an integer result differs from the recorded one"
        return outcome

    def pytest_terminal_summary(self, terminalreporter):
        if self._options.compare_results:
            terminalreporter.write_line(f"{self._compared} integer results equal the recorded ones;")

    def pytest_sessionfinish(self, session):
        if self._options.compare_results and not self._compared:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
