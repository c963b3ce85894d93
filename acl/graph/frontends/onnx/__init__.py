"""From ONNX to a `Network`. Whatever can't run is refused here, all of it in one message."""

from __future__ import annotations

from typing import Any

import onnx

from acl.core.errors import Error
from acl.graph.frontends.onnx.files import open_model
from acl.graph.frontends.onnx.functions import expand_functions
from acl.graph.frontends.onnx.translation import Translation
from acl.graph.ir.errors import MALFORMED
from acl.graph.network.nodes import Network


def read_network(source: Any) -> Network:
    try:
        with open_model(source) as (model, tensors):
            if not model.HasField("graph") or not model.opset_import or not model.graph.output:
                raise Error("it lacks a graph, outputs or an opset: the file is cut short, or isn't an ONNX model")
            return Translation(expand_functions(model), tensors).network()
    except (
        *MALFORMED,
        MemoryError,
        OSError,
        RuntimeError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
    ) as cause:
        raise Error(f"load: {cause}") from cause
