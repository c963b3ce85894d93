"""Shows the thread pool to threadpoolctl, which limits all of a process's pools at once."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from acl._kernels.scheduler import pool
from acl._version import __version__


def register_with_threadpoolctl() -> None:
    """Now if the program has imported it, and otherwise when it does. Importing it here would take 6 ms."""
    if "threadpoolctl" in sys.modules:
        _register(sys.modules["threadpoolctl"])
    else:
        sys.meta_path.insert(1, _ImportHook())  # Behind the finder of acl's own modules.


class _ImportHook:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == "threadpoolctl" else None
        if spec:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_register(module: Any) -> None:
                execute(module)
                if module.__name__ == name:  # An archive has one loader for all its modules.
                    _register(module)

            loader.exec_module = execute_and_register
        return spec


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # Before its version 3.2.
        return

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
