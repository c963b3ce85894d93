"""Whole networks: built from Python with `Graph`, or read from a file with `load`."""

from acl.core.exports import lazy_exports

__getattr__, __dir__ = lazy_exports(__name__, unstarred=["onnx_backend"])  # It needs the onnx package.

del lazy_exports
