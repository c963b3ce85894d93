"""What each ONNX operator means, in terms of the primitives. Importing a module registers its operators."""

from acl.graph.network.definitions import (  # noqa: F401
    attention,
    bit_packing,
    blocks,
    compounds,
    control,
    detection,
    elementwise,
    fused,
    fused_attention,
    indexing,
    linear_attention,
    matrix,
    normalization,
    patches,
    quantization,
    randomness,
    recurrent,
    reduction,
    resize,
    sequences,
    shapes,
    signals,
    warping,
    windows,
)
from acl.graph.network.definitions.registry import DEFINITIONS, objections

__all__ = ["DEFINITIONS", "objections"]
