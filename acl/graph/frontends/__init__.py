"""Each front end gives a `Network`: the builder from Python calls, the others from a file."""

from __future__ import annotations

from typing import Any

from acl.graph.network.nodes import Network


def read_network(source: Any) -> Network:
    from acl.graph.frontends import onnx

    return onnx.read_network(source)
