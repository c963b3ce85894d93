"""From an ONNX file to a `Network`."""

from __future__ import annotations

from acl.formats.onnx import read_model
from acl.formats.source import Source
from acl.graph.frontends.onnx.translation import Translation
from acl.graph.network.nodes import Network


def translate(source: Source) -> Network:
    return Translation(read_model(source)).network()
