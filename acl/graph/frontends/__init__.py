"""Each front end gives a `Network`: the builder from Python calls, the others from a file."""

from __future__ import annotations

from typing import Any

from acl.core.errors import Error
from acl.formats.source import Source
from acl.graph.network.nodes import Network


def read_network(source: Any) -> Network:
    """From an ONNX or TFLite model. Whatever can't run is refused here, all of it in one message."""
    try:
        with Source(source) as opened:
            # A cold start pays for only one of the two.
            if opened.is_tflite:
                from acl.graph.frontends.tflite import translate
            else:
                from acl.graph.frontends.onnx import translate
            return translate(opened)
    except (Error, OSError) as cause:
        raise Error(f"load: {cause}") from cause
