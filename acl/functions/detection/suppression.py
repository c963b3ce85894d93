"""Non-maximum suppression."""

from __future__ import annotations

import numpy as np

from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.functions.detection._counted import counted
from acl.operators.detection.info import BoxNMSLimitInfo, NMSType
from acl.operators.detection.suppression import LimitedSuppression, Suppression

__all__ = [
    "BoxNMSLimitInfo",
    "BoxWithNonMaximaSuppressionLimit",
    "NMSType",
    "NonMaximumSuppression",
    "box_nms_limit",
    "non_max_suppression",
]


class NonMaximumSuppression(Function):
    """The indices of the boxes that survive, as `non_max_suppression` finds them, and then -1."""

    _operator = Suppression

    def configure(
        self,
        boxes: TensorLike,
        scores: TensorLike,
        indices: TensorLike,
        max_output_size: int | None,
        score_threshold: float | None,
        nms_threshold: float,
        count: TensorLike = None,
    ) -> None:
        """`indices` is int32 or int64, and its length is the capacity. `count` is an int64 of the shape `()`."""
        self._bind(
            (boxes, scores, None), (indices,) if count is None else (indices, count), iou_threshold=nms_threshold,
            score_threshold=score_threshold, max_count=max_output_size, shape=FROM_OUTPUT, dtype=FROM_OUTPUT,
            has_count=count is not None, filler=-1,
        )  # fmt: skip


class BoxWithNonMaximaSuppressionLimit(Function):
    """The best boxes of all classes after suppression, as `box_nms_limit` finds them, and then zeros."""

    _operator = LimitedSuppression

    def configure(
        self,
        scores: TensorLike,
        boxes: TensorLike,
        scores_out: TensorLike,
        boxes_out: TensorLike,
        classes: TensorLike,
        count: TensorLike,
        info: BoxNMSLimitInfo,
    ) -> None:
        """The length of `scores_out` is the capacity. `classes` and `count` are int64."""
        self._bind((scores, boxes), (scores_out, boxes_out, classes, count), info=info, shape=FROM_OUTPUT, filler=0.0)


def non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    iou_threshold: float,
    *,
    score_threshold: float | None = None,
    classes: TensorLike = None,
    max_count: int | None = None,
) -> np.ndarray:
    """The int64 indices of the boxes `(x1, y1, x2, y2)` that no better survivor overlaps too much, best first.

    Too much is an intersection over union above `iou_threshold`. Only scores above `score_threshold` take part, and NaN
    never does; equal ones keep their order. With `classes`, only boxes of one class suppress each other.
    """
    indices, count = call(
        "non_max_suppression", Suppression, (boxes, scores, classes), None, iou_threshold=iou_threshold,
        score_threshold=score_threshold, max_count=max_count,
    )  # fmt: skip
    return np.array(indices[:count])


def box_nms_limit(scores: TensorLike, boxes: TensorLike, info: BoxNMSLimitInfo) -> tuple[Result, ...]:
    """Faster R-CNN's `(scores, boxes, classes)`, in the order of the classes, from a score and a box for each class of
    each region.

    Class 0 is the background, unless it is alone. A box includes its far corner. Scores above `score_thresh` are
    suppressed at `nms`, and the best `detections_per_im` stay, with any that tie with the last. Soft suppression
    multiplies a score by `1 - IoU` above `nms`, or by `exp(-IoU ** 2 / sigma)`.
    """
    return counted(*call("box_nms_limit", LimitedSuppression, (scores, boxes), None, info=info))
