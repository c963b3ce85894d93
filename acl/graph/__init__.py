"""Whole networks: built from Python with `Graph`, or read from a file with `load`."""

from acl.core.exports import lazy_exports

__all__, __getattr__ = lazy_exports(__name__)
__all__.remove("onnx_backend")  # It needs the onnx package.

del lazy_exports


def __dir__() -> list[str]:
    return __all__
