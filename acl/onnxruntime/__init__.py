"""The part of ONNX Runtime's Python interface that programs use, over `acl.load`.

Import it in ONNX Runtime's place, or call `install()` so that other libraries get it too.
"""

from __future__ import annotations

import sys

from acl._version import __version__ as _acl_version
from acl.onnxruntime import capi
from acl.onnxruntime.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtAllocatorType,
    OrtMemType,
    RunOptions,
    SessionOptions,
)
from acl.onnxruntime.session import PROVIDER, InferenceSession, ModelMetadata
from acl.onnxruntime.values import IOBinding, NodeArg, OrtValue

__version__ = "1.23.0"  # The release whose interface this follows. Libraries compare it with their floor.

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtMemType",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "install",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]


def install() -> None:
    """Make `import onnxruntime` give this module in this process. What has already imported it keeps what it got."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "onnxruntime"]:
        del sys.modules[name]
    errors = capi.onnxruntime_pybind11_state
    sys.modules.update({each.__name__.removeprefix("acl."): each for each in (sys.modules[__name__], capi, errors)})


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_all_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"acl {_acl_version}"


def set_default_logger_severity(level: int) -> None:
    """acl writes no log."""


def set_default_logger_verbosity(level: int) -> None:
    """acl writes no log."""


def enable_telemetry_events() -> None:
    """acl has no telemetry."""


def disable_telemetry_events() -> None:
    """acl has no telemetry."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """acl needs none of those libraries."""
