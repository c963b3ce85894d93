"""What a TFLite tensor's type, shape and quantization come to in a network."""

from __future__ import annotations

import numpy as np

from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.formats import tflite
from acl.graph.ir import primitives

_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
DTYPES = {name: np.dtype(name) for name in _NAMES.split()}
_TINY_SCALE = np.float32(2**-100)


def scaling_of(tensor: tflite.Tensor) -> QuantizationInfo | None:
    """Converters write a scale of 0 for a tensor that isn't quantized, and for a channel that is all zeros."""
    scales, zero_points = tensor.scales, tensor.zero_points
    if scales is None or zero_points is None or "int" not in tensor.type or (scales.size == 1 and not scales[0]):
        return None
    scales = np.where(scales == 0, _TINY_SCALE, scales) if np.count_nonzero(scales) < scales.size else scales
    if (scaling := primitives.scaling(scales, zero_points, tensor.axis)) is None:
        raise Error(f"the scales of tensor {tensor.name!r} aren't positive and finite")
    return scaling


def zeros_like(tensor: tflite.Tensor) -> np.ndarray:
    """A state before the first run. It takes no memory, as its shape is only the file's claim."""
    code = 0 if tensor.zero_points is None else tensor.zero_points[0]
    return np.broadcast_to(np.array(code).astype(DTYPES.get(tensor.type, bool)), tensor.shape)


def real_bias(bias: tflite.Tensor, factors: list[tflite.Tensor]) -> np.ndarray | None:
    """An integer bias in float32. It counts in steps of its layer's products, whatever scale the file gives it."""
    if bias.data is None or bias.type not in ("int32", "int64") or bias.data.ndim != 1:
        return None
    steps = [tensor.scales for tensor in factors or [bias] if tensor.scales is not None]
    if len(steps) < len(factors or [bias]) or any(each.size not in (1, bias.data.size) for each in steps):
        return None
    real = bias.data.astype(np.float64)
    for each in steps:
        real *= each
    return real.astype(np.float32)


def detection_shapes(graph: tflite.Subgraph) -> dict[int, tuple[int, ...]]:
    """By tensor, the shapes of what the detection operator gives, which converters don't write down."""
    shapes: dict[int, tuple[int, ...]] = {}
    for operator in graph.operators:
        if operator.name == "TFLite_Detection_PostProcess" and operator.inputs:
            rows = operator.options.get("max_detections", 0) * operator.options.get("max_classes_per_detection", 0)
            if isinstance(rows, int) and graph.tensors[operator.inputs[0]].signature[:1] == (1,):
                shapes.update(zip(operator.outputs, ((1, rows, 4), (1, rows), (1, rows), (1,)), strict=False))
    return shapes
