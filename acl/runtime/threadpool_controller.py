"""Shows the thread pool to threadpoolctl, which limits all of a process's pools at once."""

from __future__ import annotations

import os

import threadpoolctl

from acl._kernels.scheduler import pool
from acl._version import __version__

if hasattr(threadpoolctl, "register"):  # Since its version 3.2.

    class Controller(threadpoolctl.LibController):
        user_api = internal_api = "acl"
        filename_prefixes = (os.path.basename(pool.__file__).lower(),)
        check_symbols = ("acl_thread_pool",)

        def get_num_threads(self) -> int:
            return pool.get_limit()

        def set_num_threads(self, count: int) -> None:
            pool.set_limit(min(count, pool.MAX_THREADS))

        def get_version(self) -> str:
            return __version__

    threadpoolctl.register(Controller)
