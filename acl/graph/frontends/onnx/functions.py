"""Expanding a model's own functions, and the operators that we lack but ONNX defines as functions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import onnx
import onnx.inliner

from acl.core.errors import Error
from acl.graph.network.definitions import DEFINITIONS

MAX_EXPANDED_NODES = 1_000_000


def operator_name(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def _all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                yield from _all_nodes(attribute.g.node)


def _check_expanded_size(model: onnx.ModelProto) -> None:
    bodies = {(function.domain, function.name, function.overload): function.node for function in model.functions}
    sizes: dict[tuple[str, str, str], int | None] = {}

    def count(nodes: Iterable[onnx.NodeProto]) -> int:
        total = 0
        for node in _all_nodes(nodes):
            key = (node.domain, node.op_type, node.overload)
            if key in bodies and key not in sizes:
                sizes[key] = None
                sizes[key] = count(bodies[key]) + 1
            if (size := sizes.get(key, 1)) is None:
                raise Error(f"the function {node.op_type} calls itself")
            total += size
        return total

    if count(model.graph.node) > MAX_EXPANDED_NODES:
        raise Error(f"the model's functions expand to more than {MAX_EXPANDED_NODES:,} nodes")


def _missing_functions(schemas: Iterable[Any]) -> set[tuple[str, str]]:
    functions = (schema for schema in schemas if schema.has_function or schema.has_context_dependent_function)
    return {(schema.domain, schema.name) for schema in functions if schema.domain or schema.name not in DEFINITIONS}


def expand_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of the model with its functions inlined, or the model itself if it has none."""
    if model.functions:
        _check_expanded_size(model)
        model = onnx.inliner.inline_local_functions(model)
    names = {
        (node.op_type, node.domain) for node in _all_nodes(model.graph.node) if operator_name(node) not in DEFINITIONS
    }
    if not _missing_functions(
        onnx.defs.get_schema(*name) for name in names - {("Constant", "")} if onnx.defs.has(*name)
    ):
        return model
    typed = onnx.shape_inference.infer_shapes(model)  # Many bodies depend on the inputs' types.
    wanted = sorted(_missing_functions(onnx.defs.get_all_schemas()))
    return onnx.inliner.inline_selected_functions(typed, wanted, inline_schema_functions=True)
