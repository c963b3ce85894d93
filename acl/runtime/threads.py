"""How many threads the kernels use."""

from __future__ import annotations

import os

from acl._kernels import pool
from acl.core import arguments


def set_num_threads(count: int) -> None:
    """Use at most this many threads, the caller's included. 0 restores one per CPU that the process may use."""
    pool.set_limit(arguments.integer("set_num_threads: count", count, 0, pool.MAX_THREADS) or usable_cpus())


def get_num_threads() -> int:
    """The most threads that a call uses."""
    return pool.get_limit()


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


set_num_threads(int(os.environ.get("ACL_NUM_THREADS", "0")))
