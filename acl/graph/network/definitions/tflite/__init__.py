"""What each TFLite operator means, in the primitives that ONNX's have. Importing a module registers its operators."""

from acl.graph.network.definitions.tflite import arithmetic, detection, layers, movement, recurrent  # noqa: F401
from acl.graph.network.definitions.tflite.operands import Operands

__all__ = ["Operands"]
