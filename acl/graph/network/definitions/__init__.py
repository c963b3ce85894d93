"""What each ONNX operator means, in terms of the primitives. Importing a module registers its operators."""

from acl.graph.network.definitions.registry import DEFINITIONS, objections

__all__ = ["DEFINITIONS", "objections"]
