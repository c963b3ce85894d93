"""The operator that turns an SSD's raw outputs into its best boxes."""

from __future__ import annotations

from acl.core.errors import Error
from acl.graph.ir import primitives
from acl.graph.ir.symbols import FLOAT32, Symbol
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
