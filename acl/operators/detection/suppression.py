"""Non-maximum suppression of boxes that are given."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.sizes import minimum
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.core.types import DTypeLike
from acl.operators.base import Operator
from acl.operators.detection.info import BoxNMSLimitInfo, NMSType, fraction, optional_real, require_info
from acl.operators.detection.numbers import COUNT, Numbers, capacity_of, require_reals, require_shape
from acl.operators.detection.selecting import CORNERS, SUPPRESS, Criteria, Field, Results, selection_steps
from acl.operators.steps import Regions
from acl.runtime.kernels import Program


def _criteria(iou_threshold: float, score_threshold: float | None, max_count: int | None, boxes: int) -> Criteria:
    most = boxes if max_count is None else minimum(arguments.integer("max_count", max_count, 0, 2**63 - 1), boxes)
    criteria = Criteria(fraction("iou_threshold", iou_threshold), capacity=most)
    return criteria.above(optional_real("score_threshold", score_threshold))


class _OfStridedInputs(Operator):
    """Boxes and scores are often columns of one array."""

    kernels = (SUPPRESS,)
    returns_array = True

    def accepts(self, index: int, strides: Strides) -> bool:
        return index < len(self.inputs)


class Suppression(_OfStridedInputs):
    """The indices of the boxes that survive, best first, and their count. A class's other rows are -1."""

    def __init__(
        self,
        boxes: TensorInfo,
        scores: TensorInfo,
        classes: TensorInfo | None = None,
        *,
        iou_threshold: float,
        score_threshold: float | None = None,
        max_count: int | None = None,
        shape: Shape | None = None,
        dtype: DTypeLike | None = None,
        has_count: bool = True,
        filler: int | None = None,
    ) -> None:
        if boxes.shape != (0,):  # Which is what an empty list gives.
            require_shape("boxes", boxes, (None, 4), "(boxes, 4), with rows (x1, y1, x2, y2)")
        for name, each in (("scores", scores), ("classes", classes)):
            if each is not None:
                require_shape(name, each, boxes.shape[:1], "(boxes,), with a number for each box")
        self._criteria, self._filler = _criteria(iou_threshold, score_threshold, max_count, boxes.shape[0]), filler
        indices = TensorInfo((capacity_of(shape, self._criteria.capacity),), np.int64 if dtype is None else dtype)
        if indices.dtype not in (np.int32, np.int64):
            raise Error(f"the indices must be int32 or int64, got {indices.dtype}")
        self.inputs, self.outputs = (boxes, scores, classes), (indices, COUNT) if has_count else (indices,)

    def plan(self, strides: Sequence[Strides]) -> Program:
        boxes, scores, classes = (info and Numbers.of(i, info, strides[i]) for i, info in enumerate(self.inputs))
        indices, memory = self.outputs[0], Regions()
        results = Results(
            [(Numbers.of(3, indices), [Field.INDEX])],
            Numbers.of(4, COUNT) if len(self.outputs) > 1 else None,
            indices.shape[0],
            filler=self._filler,
        )
        steps = selection_steps(boxes, scores.repeated(0, 1).repeated(0, 1), self._criteria, results, memory, classes)
        return Program(steps, memory.size, is_sparse=True)


class NonMaxSuppression(_OfStridedInputs):
    """ONNX's: rows (image, class, box) and their count. The rows after the last aren't written."""

    def __init__(
        self,
        boxes: TensorInfo,
        scores: TensorInfo,
        *,
        iou_threshold: float,
        score_threshold: float | None = None,
        max_count: int | None = None,
        centred: bool = False,
    ) -> None:
        require_shape("boxes", boxes, (None, None, 4), "(images, boxes, 4)")
        images, count, _ = boxes.shape
        require_shape("scores", scores, (images, None, count), "(images, classes, boxes)")
        criteria = _criteria(iou_threshold, score_threshold, max_count, count)
        self._criteria = criteria._replace(is_centred=arguments.flag("centred", centred))
        rows = TensorInfo((images * scores.shape[1] * criteria.capacity, 3), np.int64)
        self.inputs, self.outputs = (boxes, scores), (rows, COUNT)

    def plan(self, strides: Sequence[Strides]) -> Program:
        boxes, scores = (Numbers.of(index, info, strides[index]) for index, info in enumerate(self.inputs))
        rows, memory = self.outputs[0], Regions()
        table = Numbers.of(2, rows), (Field.IMAGE, Field.LABEL, Field.INDEX)
        steps = selection_steps(
            boxes, scores, self._criteria, Results([table], Numbers.of(3, COUNT), rows.shape[0]), memory
        )
        return Program(steps, memory.size, is_sparse=True)


class LimitedSuppression(Operator):
    """Faster R-CNN's last step: the scores, boxes and classes of the best survivors, and their count."""

    kernels = (SUPPRESS,)

    def __init__(
        self,
        scores: TensorInfo,
        boxes: TensorInfo,
        *,
        info: BoxNMSLimitInfo,
        shape: Shape | None = None,
        filler: float | None = None,
    ) -> None:
        self.info, self._filler = require_info(info, BoxNMSLimitInfo), filler
        require_shape("scores", scores, (None, None), "(regions, classes)")
        require_shape("boxes", boxes, (scores.shape[0], 4 * scores.shape[1]), "(regions, 4 * classes)")
        require_reals(scores=scores, boxes=boxes)
        capacity = capacity_of(shape, scores.size)  # Ties may pass any limit.
        self.inputs = scores, boxes
        self.outputs = (
            TensorInfo((capacity,), scores.dtype, scores.quantization),
            TensorInfo((capacity, 4), boxes.dtype, boxes.quantization),
            TensorInfo((capacity,), np.int64),
            COUNT,
        )

    def plan(self, strides: Sequence[Strides]) -> Program:
        scores, boxes, *tables, count = map(Numbers.of, range(6), (*self.inputs, *self.outputs))
        (regions, classes), info, memory = scores.view.shape, self.info, Regions()
        criteria = Criteria(
            info.nms,
            background=0 if classes > 1 else -1,
            margin=1.0,
            decay=info.soft_nms_method if info.soft_nms_enabled else NMSType.ORIGINAL,
            sigma=info.soft_nms_sigma,
            least_decayed_score=info.soft_nms_min_score_thres,
        ).above(info.score_thresh)
        columns = list(zip(tables, ([Field.SCORE], CORNERS, [Field.LABEL]), strict=True))
        results = Results(
            columns, count, self.outputs[0].size, info.detections_per_im, keeps_ties=True, filler=self._filler
        )
        boxes, scores = boxes.reshaped(1, regions, classes, 4), scores.reshaped(1, regions, classes).by_class()
        return Program(selection_steps(boxes, scores, criteria, results, memory), memory.size, is_sparse=True)
