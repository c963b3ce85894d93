"""ONNX files: `read_model` gives the records of `records.py`."""

from acl.formats.onnx.reader import read_header, read_model
from acl.formats.onnx.records import Function, Graph, Model, Node, Reference, Tensor, Value, type_name

__all__ = [
    "Function",
    "Graph",
    "Model",
    "Node",
    "Reference",
    "Tensor",
    "Value",
    "read_header",
    "read_model",
    "type_name",
]
