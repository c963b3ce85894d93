"""How many threads the kernels use."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from acl._kernels.scheduler import pool
from acl.runtime.cgroups import cpu_quota
from acl.runtime.threadpool_controller import register_with_threadpoolctl


def set_num_threads(n: int) -> None:
    """Use at most `n` threads, the caller's included. 0 restores one per CPU that the process may use."""
    if type(n) is not int or not 0 <= n <= pool.MAX_THREADS:
        from acl.core import arguments  # Not at the top, where it would lengthen `import acl`.

        n = arguments.integer("set_num_threads: n", n, 0, pool.MAX_THREADS)
    pool.set_limit(n or usable_cpus())


def get_num_threads() -> int:
    """The most threads that a call uses. It starts as `ACL_NUM_THREADS`, or as what affinity and cgroups allow."""
    return pool.get_limit()


@contextlib.contextmanager
def limited(count: int | None) -> Iterator[None]:
    """Within it, this thread's calls use at most `count` threads. None keeps the process's setting."""
    from acl._kernels.scheduler.execution import swap_thread_cap  # Not at the top either.

    before = swap_thread_cap(count or 0)
    try:
        yield
    finally:
        swap_thread_cap(before)


def usable_cpus(root: str = "/") -> int:
    """A fraction of a quota gets no thread: the whole process is throttled once the quota is spent."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cpus, int(cpu_quota(root) or cpus)))


def _requested() -> int:
    text = os.environ.get("ACL_NUM_THREADS", "").strip() or "0"
    if not (text.isdecimal() and len(text) < 10 and int(text) <= pool.MAX_THREADS):
        raise ImportError(f"ACL_NUM_THREADS must be an integer from 0 to {pool.MAX_THREADS}, got {text!r}")
    return int(text)


pool.set_limit(_requested() or usable_cpus())
register_with_threadpoolctl()
