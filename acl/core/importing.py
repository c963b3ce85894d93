"""A short way to acl's own modules. A model's cold start imports nearly 200, and Python's search is a tenth of it.

Whatever is out of the ordinary, such as bytecode that is missing or stale, is left to Python's own finders and loader.
"""

from __future__ import annotations

import _imp
import functools
import os
import sys
from collections.abc import Sequence
from importlib._bootstrap_external import cache_from_source  # `importlib.util` may import `threading`.
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec, SourceFileLoader
from types import CodeType

from acl._kernels.scheduler.bytecode import code_in, header_for


class _Loader(SourceFileLoader):
    bytecode_path: str
    header: bytes  # What the bytecode starts with if it is fresh.

    def get_code(self, name: str) -> CodeType | None:
        code = code_in(self.bytecode_path, self.header)
        if code is None:
            return super().get_code(name)
        # The package may have moved since it was compiled.
        _imp._fix_co_filename(code, self.path)  # type: ignore[attr-defined]
        return code


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if not (path and name.startswith("acl.")):
            return None
        folder, stem = path[0], name.rpartition(".")[2]
        place = f"{folder}/{stem}"
        if name.startswith("acl._kernels.") and os.access(compiled := place + EXTENSION_SUFFIXES[0], os.F_OK):
            return _spec(name, ExtensionFileLoader(name, compiled))
        if module := _source_spec(name, folder, stem):
            return module
        package = _source_spec(name, place, "__init__")
        if package is None:
            if not os.path.isdir(place):
                return None
            package = ModuleSpec(name, None)
        package.submodule_search_locations = [place]
        return package


def _spec(name: str, loader: _Loader | ExtensionFileLoader) -> ModuleSpec:
    spec = ModuleSpec(name, loader, origin=loader.path)
    spec.has_location = True
    return spec


def _source_spec(name: str, folder: str, stem: str) -> ModuleSpec | None:
    path = f"{folder}/{stem}.py"
    if (header := header_for(path)) is None:
        return None
    loader = _Loader(name, path)
    loader.header = header
    spec, (before, _, after) = _spec(name, loader), _bytecode_pattern(folder)
    spec.cached = loader.bytecode_path = before + stem + after
    return spec


@functools.cache
def _bytecode_pattern(folder: str) -> tuple[str, str, str]:
    return cache_from_source(f"{folder}/*.py").rpartition("*")


# In a frozen or sourceless install, a package's folder has no `__init__.py`, and would pass for an empty package.
if type(sys.modules[__name__].__loader__) is SourceFileLoader:
    sys.meta_path.insert(0, _Finder)
