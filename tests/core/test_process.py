"""How the library behaves in a process of its own: importing, forking, idling and leaving."""

import os
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

import acl

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PRELUDE = """
import os, sys, time
import numpy as np

def tasks():
    return os.listdir("/proc/self/task")

def add_correctly():
    import acl
    x = np.arange(4_000_000, dtype="int32")
    assert (acl.add(x, x) == 2 * x).all()
"""


def python(script, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ACL_")}
    environment |= {"OPENBLAS_NUM_THREADS": "1", **variables}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    home = Path(acl.__file__).parent.parent
    return subprocess.run(command, env=environment, cwd=home, capture_output=True, text=True, timeout=120)


def passes(script, **variables):
    result = python(script, **variables)
    assert result.returncode == 0, result.stderr


@on_linux
def test_importing_starts_no_thread_and_loads_no_kernel():
    passes("""
        before = tasks()
        import acl
        assert tasks() == before
        assert not [name for name in sys.modules if name.startswith(("acl.operators", "acl.functions", "acl.graph"))]
    """)


def test_only_the_chosen_tier_is_loaded():
    passes(
        """
        add_correctly()
        paths = [name.split(".") for name in sys.modules if name.startswith("acl._kernels.")]
        loaded = {path[2] for path in paths if len(path) > 3}
        assert loaded & set(sys.modules["acl"].cpu_info().available) == {"scalar"}, loaded
        """,
        ACL_ISA="Scalar",
    )


@pytest.mark.parametrize("tier", ["sse41" if "neon" in acl.cpu_info().available else "neon", "fastest"])
def test_a_tier_that_cannot_run_fails_the_import(tier):
    message = python("import acl", ACL_ISA=tier).stderr.splitlines()[-1]
    assert message.startswith("ImportError") and all(name in message for name in (tier, *acl.cpu_info().available))


def test_the_environment_sets_the_threads():
    passes("import acl; assert acl.get_num_threads() == 3", ACL_NUM_THREADS="3")
    for value in ("many", "-1", "1.5", "99999"):
        assert "ACL_NUM_THREADS must be" in python("import acl", ACL_NUM_THREADS=value).stderr


def test_parent_and_child_both_work_after_fork():
    passes(
        """
        import acl
        function = acl.ArithmeticAddition()
        function.configure(*np.ones((3, 2_000_000), "float32"))
        function.run()
        child = os.fork()
        add_correctly()
        del function
        if child == 0:
            sys.exit(0)
        assert os.waitpid(child, 0)[1] == 0
        """,
        ACL_NUM_THREADS="3",
    )


@pytest.mark.parametrize("delay", [0.002, 0.01, 0.03])
def test_forking_while_another_thread_makes_its_first_call(delay):
    passes(
        f"""
        import gc, signal, threading, acl
        sys.setswitchinterval(1e-5)
        first_call = lambda: acl.gaussian_blur(acl.multiply(np.ones((9, 9), "uint8"), 2.0), 3)
        threading.Thread(target=first_call).start()
        time.sleep({delay})
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(int(first_call().sum() != 162 or not gc.isenabled()))
        assert os.waitpid(child, 0)[1] == 0
        """
    )


def test_forking_while_another_thread_has_the_pool():
    passes(
        """
        import threading, acl
        x = np.ones(8_000_000, "float32")
        acl.add(x, x, out=x)
        def keep_busy():
            while True:
                acl.subtract(x, x, out=x)
        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(5):
            time.sleep(0.01)
            if (child := os.fork()) == 0:
                add_correctly()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        """,
        ACL_NUM_THREADS="3",
    )


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(method):
    passes(
        f"""
        import multiprocessing, acl
        add_correctly()
        x = np.ones(2_000_000, "uint8")
        with multiprocessing.get_context("{method}").Pool(2) as pool:
            assert [int(y.sum()) for y in pool.starmap(acl.add, [(x, 1), (x, 2)])] == [4_000_000, 6_000_000]
        """,
        ACL_NUM_THREADS="2",
    )


@on_linux
def test_idle_workers_go_to_sleep():
    passes(
        """
        add_correctly()
        workers = set(tasks()) - {str(os.getpid())}
        assert len(workers) == 3
        while any(open(f"/proc/self/task/{task}/stat").read().rpartition(")")[2].split()[0] != "S" for task in workers):
            time.sleep(0.05)
        def switches():
            return [open(f"/proc/self/task/{task}/status").read().partition("voluntary")[2] for task in workers]
        before = switches()
        time.sleep(0.2)
        assert switches() == before
        """,
        ACL_NUM_THREADS="4",
    )


@on_linux
def test_affinity_is_respected():
    passes("""
        mask = {min(os.sched_getaffinity(0))}
        os.sched_setaffinity(0, mask)
        import acl
        assert acl.get_num_threads() == 1
        acl.set_num_threads(4)
        add_correctly()
        assert [os.sched_getaffinity(int(task)) for task in tasks()] == [mask] * 4
    """)


@on_linux
def test_work_goes_on_when_threads_cannot_start():
    passes(
        """
        import resource, acl
        x = np.arange(4_000_000, dtype="int32")
        want, out = 2 * x, acl.add(x, x)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (9 << 20), -1))  # Room for a few stacks only.
        acl.set_num_threads(64)
        for _ in range(3):
            out[:] = 0
            assert memoryview(acl.add(x, x, out=out)).cast("B") == memoryview(want).cast("B")
        assert 1 < len(tasks()) < 10
        """,
        ACL_NUM_THREADS="1",
    )


def test_subnormals_survive():
    passes(
        """
        import acl
        tiny = np.full(2_000_000, 1e-39, "float32")
        assert (acl.add(tiny, tiny) > 1.9e-39).all() and (tiny * 2 > 1.9e-39).all()
        """,
        ACL_NUM_THREADS="2",
    )


def test_every_compiled_module_imports_and_leaves_the_gil_as_it_was():
    passes(f"""
        import importlib, pkgutil, acl
        for tier in acl.cpu_info().available:
            for family in pkgutil.iter_modules(importlib.import_module("acl._kernels." + tier).__path__):
                importlib.import_module(f"acl._kernels.{{tier}}.{{family.name}}")
        add_correctly()
        assert getattr(sys, "_is_gil_enabled", lambda: True)() == {not sysconfig.get_config_var("Py_GIL_DISABLED")}
    """)
