"""TFLite files: `read_model` gives the records of `records.py`, and `read_description` what they say to people."""

from acl.formats.tflite.description import read_description
from acl.formats.tflite.reader import read_model
from acl.formats.tflite.records import Description, Model, Operator, Subgraph, Tensor

__all__ = ["Description", "Model", "Operator", "Subgraph", "Tensor", "read_description", "read_model"]
