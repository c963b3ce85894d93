"""The operators that turn a detector's raw outputs into its best boxes."""

from __future__ import annotations

import numpy as np

from acl.core.errors import Error
from acl.core.sizes import minimum
from acl.graph.ir import primitives
from acl.graph.ir.symbols import FLOAT32, INT32, INT64, Symbol, binary, constant, where
from acl.graph.network.definitions.registry import number
from acl.graph.network.definitions.tflite.operands import Operands, on_operands


@on_operands("TFLite_Detection_PostProcess")
def detect(
    operands: Operands, encodings: Symbol, scores: Symbol, anchors: Symbol, **options: float
) -> tuple[Symbol, ...]:
    """As in LiteRT, an option that is missing counts as 0."""
    counts = {key: int(options.get(key, 0)) for key in ("max_detections", "max_classes_per_detection", "num_classes")}
    if min(counts.values()) < 1:
        raise Error(f"its counts must be positive, got {counts}")
    images, rows = encodings.shape[0], counts["max_detections"] * counts["max_classes_per_detection"]
    return primitives.call(
        "detection.DetectionPostProcess",
        [encodings, scores, anchors],
        [(shape, FLOAT32) for shape in ((images, rows, 4), (images, rows), (images, rows), (images,))],
        operands.reads,
        nms_score_threshold=options.get("nms_score_threshold", 0),
        nms_iou_threshold=options.get("nms_iou_threshold", 0),
        scales=tuple(options.get(f"{axis}_scale", 0) for axis in "yxhw"),
        use_regular_nms=bool(options.get("use_regular_nms")),
        detections_per_class=int(options.get("detections_per_class", 100)),
        **counts,
    )


@on_operands("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def suppress(
    operands: Operands,
    boxes: Symbol,
    scores: Symbol,
    most: Symbol,
    overlap: Symbol,
    least: Symbol,
    sigma: Symbol | None = None,
) -> tuple[Symbol, ...]:
    """The indices, in version 5 their scores, and their count. The lists are filled up with zeros."""
    if number(sigma):
        raise Error("soft suppression, with a sigma above 0, isn't supported")
    (count,), room = scores.shape, number(most)
    if room < 0 or not count:
        raise Error(f"it can't choose {room} of {count} boxes")
    kept = minimum(room, count)
    rows, found = primitives.call(
        "detection.NonMaxSuppression",
        [boxes.reshape((1, count, 4)), scores.reshape((1, 1, count))],
        [((kept, 3), INT64), ((), INT64)],
        # Unlike in ONNX, an overlap that equals the threshold suppresses.
        iou_threshold=float(np.nextafter(np.float32(float(number(overlap))), np.float32(0))),
        score_threshold=number(least),
        max_count=kept,
    )
    chosen = primitives.pad(rows.slice(1, 2, 3).reshape((kept,)), ((0, room - kept),), constant(0))
    is_found = binary("less", primitives.arange(room), found)
    indices = where(is_found, chosen, constant(0, INT64))
    strengths = [where(is_found, primitives.gather(scores, indices, 0), constant(0, FLOAT32))] if sigma else []
    return indices.astype(INT32), *strengths, found.astype(INT32)
