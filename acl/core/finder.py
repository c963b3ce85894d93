"""Finds acl's own modules from one listing of each folder. Python's loaders then load them as usual.

The general search asks the file system several times for each module, which is a seventh of the time to import a
model's. Whatever isn't in a plain folder, as in an archive or a frozen program, is left to that search.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Sequence
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader


@functools.cache
def _names_in(folder: str) -> frozenset[str]:
    try:
        return frozenset(os.listdir(folder))
    except OSError:
        return frozenset()


class _Finder:
    invalidate_caches = staticmethod(_names_in.cache_clear)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("acl.") or not path:
            return None
        folder, stem = path[0], name.rpartition(".")[2]
        names, start = _names_in(folder), f"{folder}{os.sep}{stem}"
        if stem in names and "__init__.py" in _names_in(start):
            spec = _spec(SourceFileLoader(name, f"{start}{os.sep}__init__.py"))
            spec.submodule_search_locations = [start]
            return spec
        if stem + EXTENSION_SUFFIXES[0] in names:
            return _spec(ExtensionFileLoader(name, start + EXTENSION_SUFFIXES[0]))
        return _spec(SourceFileLoader(name, f"{start}.py")) if f"{stem}.py" in names else None


def _spec(loader: SourceFileLoader | ExtensionFileLoader) -> ModuleSpec:
    spec = ModuleSpec(loader.name, loader, origin=loader.path)
    spec.has_location = True
    return spec


def install_finder() -> None:
    """Just before the general search, so that the hooks of debuggers and test runners still come first."""
    if PathFinder in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())
