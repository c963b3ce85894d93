"""SIMD operators for NumPy: saturating and quantized arithmetic, images, GEMM, convolution and whole models.

The public names are those that `__init__.pyi` lists. Each is imported on first use.
"""

import importlib as _importlib
import os as _os
import re as _re
from typing import Any as _Any

from acl._version import __version__ as __version__
from acl.core.startup import setting_up as _setting_up
from acl.runtime import cpu, threads  # They read ACL_ISA and ACL_NUM_THREADS, so a bad one fails the import.

del cpu, threads

_SUBPACKAGES = ("ckw", "cl", "graph", "onnxruntime")

with open(_os.path.join(_os.path.dirname(__file__), "__init__.pyi"), encoding="utf-8") as _stub:
    _MODULES = {name: module for module, name in _re.findall(r"from (\S+) import \W*\w+ as (\w+)", _stub.read())}

__all__ = sorted(name for name in _MODULES if name not in _SUBPACKAGES and not name.startswith("_"))


def __getattr__(name: str) -> _Any:
    if name not in _SUBPACKAGES and name not in _MODULES:
        raise AttributeError(f"module 'acl' has no attribute {name!r}")
    with _setting_up():
        if name in _SUBPACKAGES:
            return _importlib.import_module(f"acl.{name}")
        globals()[name] = value = getattr(_importlib.import_module(_MODULES[name]), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES, "__version__"]
