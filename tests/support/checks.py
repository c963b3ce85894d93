import contextlib
from unittest import mock

import numpy as np
import pytest

import acl
from acl.functions._call import cache
from acl.runtime import caches, cpu
from support.memory import VIEWS

# Planners fit their blocks to the caches, so some tiers are tested with other machines' sizes.
OTHER_CACHES = {"scalar": (16 << 10, 256 << 10), "sse41": (48 << 10, 1 << 20), "neondot": (64 << 10, 512 << 10)}
# And with the other ways to stream weights.
OTHER_AMD_FAMILIES = {"sse41": 26, "avx2": 25, "avx512": 25, "neondot": 26}


@contextlib.contextmanager
def using_tier(tier):
    previous = acl.cpu_info().isa
    cpu.use_tier(tier)
    cache.clear()
    caches.caches.cache_clear()
    caches.streaming.cache_clear()
    bounded, family = caches.bounded, OTHER_AMD_FAMILIES.get(tier, caches.amd_family())
    try:
        with (
            mock.patch.object(caches, "bounded", lambda found: bounded(OTHER_CACHES.get(tier, found))),
            mock.patch.object(caches, "amd_family", lambda: family),
        ):
            yield
    finally:
        caches.caches.cache_clear()
        caches.streaming.cache_clear()
        cpu.use_tier(previous)
        cache.clear()


@contextlib.contextmanager
def tracing_all():
    cache.clear()
    cache.binder.traces_all = True
    try:
        yield
    finally:
        cache.binder.traces_all = False
        cache.clear()


@contextlib.contextmanager
def using_threads(count):
    previous = acl.get_num_threads()
    acl.set_num_threads(count)
    try:
        yield
    finally:
        acl.set_num_threads(previous)


def assert_same(got, want, note=""):
    """Equal in shape, type and every value, NaN included."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype.newbyteorder("=")) == (want.shape, want.dtype.newbyteorder("=")), note
    np.testing.assert_array_equal(got, want, note)


def _each(results):
    return tuple(results) if isinstance(results, (tuple, list)) else (results,)


def _remade(value, remake):
    if isinstance(value, acl.Tensor):
        return acl.Tensor(remake(value.numpy()), value.quantization)
    return remake(value) if isinstance(value, np.ndarray) else value


def _spoiled(array):
    """Differs from the array in every element."""
    return (~array.reshape(-1).view("uint8")).view(array.dtype).reshape(array.shape) if array.dtype != bool else ~array


def check_call(call, *inputs, **options):
    """Run a one-shot call on every kind of view, with and without `out`, and return the one result that they must give.

    Integer results must also equal the scalar tier's.
    """
    result = call(*inputs, **options)
    wanted = [_remade(each, np.array) for each in _each(result)]
    for name, view in VIEWS.items():
        given = [_remade(each, view) for each in inputs]
        outputs = tuple(_remade(each, lambda array, view=view: view(np.asarray(_spoiled(array)))) for each in wanted)
        out = outputs if isinstance(result, tuple) else outputs[0]
        assert call(*given, out=out, **options) is out
        for got, want in [*zip(outputs, wanted, strict=True), *zip(given, inputs, strict=True)]:
            assert_same(got, want, name)
    for got, want in zip(_each(call(*inputs, **options)), wanted, strict=True):
        assert_same(got, want, "from the cache")
    with tracing_all():
        for got, want in zip(_each(call(*inputs, **options)), wanted, strict=True):
            assert_same(got, want, "with every number traced")
    if acl.cpu_info().isa != "scalar" and "scalar" in acl.cpu_info().available:
        with using_tier("scalar"):
            for got, want in zip(_each(call(*inputs, **options)), wanted, strict=True):
                if np.asarray(want).dtype.kind != "f":
                    assert_same(got, want, "on the scalar tier")
    return result


def check_function(function, inputs, outputs):
    """`run()`, `run(tensors)`, any number of threads, and `run_op` over a split window must all agree.

    `inputs` and `outputs` are the tensors that `run` takes; the outputs are left holding the result.
    """
    with using_threads(1):
        function.run()
    assert function.kernel_name in [kernel.name for kernel in function.available_kernels()]

    def check(run, note):
        others = [_remade(each, lambda array: np.asarray(_spoiled(np.array(array)))) for each in outputs]
        run(others)
        for got, want in zip(others, outputs, strict=True):
            assert_same(got, want, note)

    def run_in_parts(others, total):
        for index in reversed(range(total)):
            part = function.window.split(function.split_dimension, index, total)
            function.run_op(acl.TensorPack(list(inputs), others), part)

    with using_threads(3):
        check(lambda others: function.run(*inputs, *others), "on three threads")
    for total in (2, 7):
        check(lambda others, total=total: run_in_parts(others, total), f"in {total} parts")


def check_refused(call, *inputs, match, **options):
    """The call raises `acl.Error`, twice, and leaves `out` as it was."""
    outputs = [each for each in _each(options.get("out", ())) if isinstance(each, (np.ndarray, acl.Tensor))]
    before = [np.array(each) for each in outputs]
    for _ in range(2):
        with pytest.raises(acl.Error, match=match):
            call(*inputs, **options)
    for got, want in zip(outputs, before, strict=True):
        assert_same(got, want)


def check_binds_late(call, draw, count=60, most_plannings=12):
    """`call(*draw(rng))` has new sizes or numbers each time. Bound late, it must give what a fresh plan gives.

    Python may plan only a few of them, traces included.
    """
    rng = np.random.default_rng(0)
    calls, wanted = [draw(rng) for _ in range(count)], []
    for arguments in calls:
        cache.clear()
        wanted.append(call(*arguments))
    cache.clear()
    before = cache.slow_calls + cache.binder.builds
    for arguments, results in zip(calls, wanted, strict=True):
        for got, want in zip(_each(call(*arguments)), _each(results), strict=True):
            assert_same(got, want, "bound late")
            assert getattr(got, "quantization", None) == getattr(want, "quantization", None)
    plannings = cache.slow_calls + cache.binder.builds - before
    assert plannings <= most_plannings, f"{plannings} plannings in Python for {count} calls"
