"""Whole networks: built from Python with `Graph`, or read from ONNX with `load`."""

from __future__ import annotations

import importlib
from typing import Any

from acl.graph.frontends.builder import Graph, Value
from acl.graph.lowering import LayerProfile
from acl.graph.model import Model
from acl.graph.network.nodes import TensorSpec

__all__ = ["Graph", "LayerProfile", "Model", "TensorSpec", "Value", "load"]


def load(source: Any) -> Model:
    """Read an ONNX model from a path, from bytes or from a `ModelProto`. Needs the [onnx] extra."""
    try:
        from acl.graph.frontends.onnx import read_network
    except ModuleNotFoundError as missing:
        raise ModuleNotFoundError(f"load: {missing}; `pip install 'acl-compute[onnx]'`", name=missing.name) from missing
    return Model(read_network(source))


def __getattr__(name: str) -> Any:
    if name == "onnx_backend":
        return importlib.import_module("acl.graph.onnx_backend")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
