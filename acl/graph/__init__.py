"""Whole networks: built from Python with `Graph`, or read from a file with `load`."""

from __future__ import annotations

import importlib
from typing import Any

from acl.core import arguments
from acl.core.startup import setting_up
from acl.graph.backends.profiling import LayerProfile, Profile
from acl.graph.frontends import read_network
from acl.graph.frontends.builder import Builder
from acl.graph.frontends.draft import Value
from acl.graph.model import Model
from acl.graph.network.nodes import TensorSpec
from acl.graph.session import Session

__all__ = ["Graph", "LayerProfile", "Model", "Profile", "Session", "TensorSpec", "Value", "load"]


class Graph(Builder):
    """A network under construction. `layout` is that of its images and convolution weights.

    Wherever a `Value` goes, an array or a number goes too, and is copied as a constant. Every layer takes `name=`,
    for the profile.
    """

    def build(self, *, device: str = "cpu") -> Model:
        """Optimize the graph into a model. The graph can go on growing, and be built again."""
        return Model(self._network(), device=device)


def load(
    source: Any,
    *,
    threads: int | None = None,
    device: str = "cpu",
    weights: str | None = None,
    precision: str = "float32",
) -> Model:
    """Read a model from a path, from bytes or from a `ModelProto`.

    `threads` is the most that its runs use; by default the process's setting. `weights`, "int8" or "int4", quantizes
    the float weights of matrix products, in blocks of 32. `device` is "cpu", or "opencl" for that of
    `acl.cl.default_queue()`. `precision` is "float32" or "float16"; no tier computes in half precision, so it
    changes nothing.
    """
    if not isinstance(precision, str) or precision.lower() not in ("float32", "float16"):
        raise arguments.refusal("precision", precision, '"float32" or "float16"')
    with setting_up():
        return Model(read_network(source), threads, weights, device)


def __getattr__(name: str) -> Any:
    if name == "onnx_backend":
        return importlib.import_module("acl.graph.onnx_backend")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
