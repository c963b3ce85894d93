"""Where programs find ONNX Runtime's error classes."""

from acl.onnxruntime.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
