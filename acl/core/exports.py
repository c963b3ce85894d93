"""Packages that import each of their names on first use, so that a cold start pays only for what it runs."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any

from acl.core.startup import setting_up


def lazy_exports(package: str) -> tuple[list[str], Callable[[str], Any]]:
    """A package's names and `__getattr__`.

    Its `__init__.pyi` has one line of comment, and then only a `from module import name as name` for each.
    """
    namespace = vars(sys.modules[package])
    with open(f"{namespace['__path__'][0]}/__init__.pyi", "rb", buffering=0) as stub:
        _comment, _, statements = stub.read().translate(None, b"(,)").decode().partition("\n")
    words = statements.split()
    homes = dict(zip(words[3::6], words[1::6], strict=True))  # Each statement has six words.

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with setting_up():
            if homes[name] == package:
                namespace[name] = importlib.import_module(f"{package}.{name}")
            else:
                namespace[name] = getattr(importlib.import_module(homes[name]), name)
        return namespace[name]

    return sorted(homes), find
