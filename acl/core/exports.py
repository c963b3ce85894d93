"""Packages that import each of their names on first use, so that a cold start pays only for what it runs."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Container
from typing import Any

from acl.core.startup import setting_up


def lazy_exports(package: str, unstarred: Container[str] = ()) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. Its `__init__.pyi` has a `from module import name as name` for each.

    Its `__all__` has those that aren't `unstarred`.
    """
    namespace = vars(sys.modules[package])
    with open(f"{namespace['__path__'][0]}/__init__.pyi", "rb", buffering=0) as file:
        stub = file.read().decode()

    def names() -> list[str]:
        statements = stub.split("\nfrom ")[1:]
        return sorted(statement.partition(" as ")[0].split()[-1] for statement in statements)

    def find(name: str) -> Any:
        if name == "__all__":
            return [each for each in names() if each not in unstarred]
        before, found, _ = stub.partition(f" {name} as {name}")
        if not found:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        home = before.rpartition("\nfrom ")[2].partition(" ")[0]
        with setting_up():
            if home == package:
                namespace[name] = importlib.import_module(f"{package}.{name}")
            else:
                namespace[name] = getattr(importlib.import_module(home), name)
        return namespace[name]

    return find, names
