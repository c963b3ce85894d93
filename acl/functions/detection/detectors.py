"""The last stage of a detector, from its network's outputs to its best boxes."""

from __future__ import annotations

import numpy as np

from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.functions.detection._counted import counted
from acl.operators.detection.detectors import DetectionOutput, DetectionPostProcess, Proposals
from acl.operators.detection.info import (
    DetectionOutputLayerCodeType,
    DetectionOutputLayerInfo,
    DetectionPostProcessLayerInfo,
    GenerateProposalsInfo,
)

__all__ = [
    "DetectionOutputLayer",
    "DetectionOutputLayerCodeType",
    "DetectionOutputLayerInfo",
    "DetectionPostProcessLayer",
    "DetectionPostProcessLayerInfo",
    "GenerateProposalsInfo",
    "GenerateProposalsLayer",
    "detection_output",
    "detection_post_process",
    "generate_proposals",
]


class GenerateProposalsLayer(Function):
    """Region proposals, as `generate_proposals` finds them, and then zeros."""

    _operator = Proposals

    def configure(
        self,
        scores: TensorLike,
        deltas: TensorLike,
        anchors: TensorLike,
        proposals: TensorLike,
        scores_out: TensorLike,
        count: TensorLike,
        info: GenerateProposalsInfo,
    ) -> None:
        """The rows of `proposals` are the capacity. `count` is an int64 of the shape `()`."""
        self._bind((scores, deltas, anchors), (proposals, scores_out, count), info=info, shape=FROM_OUTPUT)


class DetectionOutputLayer(Function):
    """SSD's detections, as `detection_output` finds them, and then rows of -1."""

    _operator = DetectionOutput

    def configure(
        self,
        locations: TensorLike,
        confidences: TensorLike,
        priors: TensorLike,
        out: TensorLike,
        info: DetectionOutputLayerInfo,
        count: TensorLike = None,
    ) -> None:
        """The rows of `out` are the capacity. `count` is an int64 of the shape `()`."""
        outputs = (out,) if count is None else (out, count)
        self._bind((locations, confidences, priors), outputs, info=info, shape=FROM_OUTPUT, has_count=count is not None)


class DetectionPostProcessLayer(Function):
    """`TFLite_Detection_PostProcess`, which `detection_post_process` describes, for a batch of images."""

    _operator = DetectionPostProcess

    def configure(
        self,
        encodings: TensorLike,
        scores: TensorLike,
        anchors: TensorLike,
        boxes_out: TensorLike,
        classes_out: TensorLike,
        scores_out: TensorLike,
        counts: TensorLike,
        info: DetectionPostProcessLayerInfo,
    ) -> None:
        """The outputs are float32. Each image has `max_detections * max_classes_per_detection` rows, and a count."""
        self._bind((encodings, scores, anchors), (boxes_out, classes_out, scores_out, counts), info=info)


def generate_proposals(
    scores: TensorLike, deltas: TensorLike, anchors: TensorLike, info: GenerateProposalsInfo
) -> tuple[Result, ...]:
    """Faster R-CNN's `(proposals, scores)`: rows `(image, x1, y1, x2, y2)`, each image's best first.

    Every cell has a score and four deltas for each of the `anchors`, which `bounding_box_transform` applies. Of the
    best `pre_nms_topN`, those with a side under `min_size * im_scale` are dropped, the others are suppressed at
    `nms_thres`, and `post_nms_topN` stay. Quantized anchors give uint16 proposals with a scale of 1/8.
    """
    return counted(*call("generate_proposals", Proposals, (scores, deltas, anchors), None, info=info))


def detection_output(
    locations: TensorLike, confidences: TensorLike, priors: TensorLike, info: DetectionOutputLayerInfo
) -> Result:
    """SSD's float32 rows `(image, class, score, x1, y1, x2, y2)`, in the order of the images and then the classes.

    `priors` is as `prior_boxes` gives it. In each class but the background, the best `top_k` scores above
    `confidence_threshold` are suppressed, and an image keeps its best `keep_top_k`. Each survivor multiplies
    `nms_threshold` by `eta`, while that is above a half.
    """
    return counted(*call("detection_output", DetectionOutput, (locations, confidences, priors), None, info=info))[0]


def detection_post_process(
    encodings: TensorLike, scores: TensorLike, anchors: TensorLike, info: DetectionPostProcessLayerInfo
) -> list[tuple[np.ndarray, ...]]:
    """TFLite's float32 `(boxes, classes, scores)` for each image, best first. Its boxes are `(y1, x1, y2, x2)`.

    Anchors and encodings are `(y, x, height, width)`, and encodings are divided by `scales`. The last `num_classes`
    scores of an anchor count, if they reach `nms_score_threshold`. By default anchors are suppressed by their best
    score, and each has a row for its best `max_classes_per_detection`; `use_regular_nms` goes class by class.
    """
    *results, counts = call(
        "detection_post_process", DetectionPostProcess, (encodings, scores, anchors), None, info=info
    )
    rows_each = 1 if info.use_regular_nms else info.max_classes_per_detection
    return [
        tuple(each[image, : int(count) * rows_each].copy() for each in results) for image, count in enumerate(counts)
    ]
