"""The whole last stage of a detector: it decodes the boxes, suppresses them, and keeps the best."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core.arguments import LARGEST_OPTION
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.sizes import minimum
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.detection.box_coding import Decoding, Grid
from acl.operators.detection.info import (
    BoundingBoxTransformInfo,
    DetectionOutputLayerInfo,
    DetectionPostProcessLayerInfo,
    GenerateProposalsInfo,
    require_info,
)
from acl.operators.detection.numbers import COUNT, Numbers, capacity_of, require_reals, require_shape
from acl.operators.detection.selecting import CORNERS, SUPPRESS, Criteria, Field, Results, selection_steps
from acl.operators.reduction.top_k import TopK
from acl.operators.sliding import ImageAxes
from acl.operators.steps import Regions, Step
from acl.runtime.kernels import Program, Slot


class _Detector(Operator):
    kernels = (SUPPRESS,)

    def _numbers(self) -> list[Numbers]:
        return [Numbers.of(index, info) for index, info in enumerate((*self.inputs, *self.outputs))]


class Proposals(_Detector):
    """A region proposal network's rows (image, x1, y1, x2, y2), their scores and their count."""

    def __init__(
        self,
        scores: TensorInfo,
        deltas: TensorInfo,
        anchors: TensorInfo,
        *,
        info: GenerateProposalsInfo,
        shape: Shape | None = None,
    ) -> None:
        self.info = require_info(info, GenerateProposalsInfo)
        require_reals(scores=scores, deltas=deltas, anchors=anchors)
        self._axes = [ImageAxes.of("scores", scores, info.layout), ImageAxes.of("deltas", deltas, info.layout)]
        images, rows, columns, kinds = self._extents = self._axes[0].extents(scores.shape)
        require_shape("anchors", anchors, (kinds, 4), "(anchors, 4), with a row for each channel of the scores")
        if self._axes[1].extents(deltas.shape) != (images, rows, columns, 4 * kinds):
            raise Error(f"deltas must have four channels for each of the scores {scores}, got {deltas}")
        if rows * columns * kinds > LARGEST_OPTION:
            raise Error(f"each image must have fewer than 2**31 scores, got {scores}")
        capacity = capacity_of(shape, images * minimum(info.post_nms_topN, rows * columns * kinds))
        corners = ("uint16", QuantizationInfo(1 / 8)) if anchors.quantization else (anchors.dtype, None)
        self.inputs = scores, deltas, anchors
        self.outputs = (
            TensorInfo((capacity, 5), *corners),
            TensorInfo((capacity,), scores.dtype, scores.quantization),
            COUNT,
        )

    def plan(self, strides: Sequence[Strides]) -> Program:
        scores, deltas, anchors, proposals, kept_scores, count = self._numbers()
        (images, rows, columns, kinds), info, memory = self._extents, self.info, Regions()
        total = rows * columns * kinds
        all_anchors, boxes = Numbers.temporary(memory, (total, 4)), Numbers.temporary(memory, (images, total, 4))
        grid = Grid(rows, columns, [1 / info.spatial_scale] * 2).plan(anchors, all_anchors)
        deltas = deltas.strided((images, rows, columns, 4 * kinds), self._axes[1].strides(deltas.view.strides))
        decoding = Decoding.of(BoundingBoxTransformInfo(info.im_width, info.im_height))
        decode = decoding.step(all_anchors.repeated(0, images), deltas, boxes)
        criteria = Criteria(
            info.nms_thres,
            most_candidates=info.pre_nms_topN,
            capacity=info.post_nms_topN,
            margin=1.0,
            least_side=info.min_size * info.im_scale,
        )
        batch, *others = self._axes[0].strides(scores.view.strides)
        scores = scores.strided((images, 1, rows, columns, kinds), (batch, 0, *others))
        tables = [(proposals, (Field.IMAGE, *CORNERS)), (kept_scores, (Field.SCORE,))]
        select = selection_steps(
            boxes, scores, criteria, Results(tables, count, self.outputs[1].size, filler=0.0), memory
        )
        return Program([(grid, [anchors.slot, all_anchors.slot]), decode, *select], memory.size, is_sparse=True)


class DetectionOutput(_Detector):
    """SSD's rows (image, class, score, x1, y1, x2, y2), and their count. The rows after the last are -1."""

    returns_array = True

    def __init__(
        self,
        locations: TensorInfo,
        confidences: TensorInfo,
        priors: TensorInfo,
        *,
        info: DetectionOutputLayerInfo,
        shape: Shape | None = None,
        has_count: bool = True,
    ) -> None:
        self.info = require_info(info, DetectionOutputLayerInfo)
        require_reals(locations=locations, confidences=confidences, priors=priors)
        if priors.ndim < 2 or priors.shape[-2] != 2 or priors.size != 2 * priors.shape[-1] or priors.shape[-1] % 4:
            raise Error(f"priors must have the shape (2, 4 * priors), got {priors}")
        count, kinds = priors.shape[-1] // 4, 1 if info.share_location else info.num_classes
        for name, each, size in (("locations", locations, 4 * kinds), ("confidences", confidences, info.num_classes)):
            is_batch = each.ndim >= 2 and each.shape[0] == locations.shape[0]
            if not is_batch or math.prod(each.shape[1:]) != count * size or count > LARGEST_OPTION:
                raise Error(f"{name} must have, for each image, {size} numbers for each of {count} priors, got {each}")
        self._counts = locations.shape[0], count, kinds
        self._top_k = count if info.top_k < 0 else minimum(info.top_k, count)
        most = info.num_classes * self._top_k
        self._limit = most if info.keep_top_k < 0 else minimum(info.keep_top_k, most)
        rows = TensorInfo((capacity_of(shape, locations.shape[0] * self._limit), 7), np.float32)
        self.inputs, self.outputs = (locations, confidences, priors), (rows, COUNT) if has_count else (rows,)

    def plan(self, strides: Sequence[Strides]) -> Program:
        locations, confidences, priors, rows, *counts = self._numbers()
        (images, count, kinds), info, memory = self._counts, self.info, Regions()
        boxes = Numbers.temporary(memory, (images, count, kinds, 4))
        corners = priors.reshaped(count, 4).repeated(1, kinds).repeated(0, images)
        variances = corners._replace(slot=Slot(2, priors.view.strides[-2]))
        decode = Decoding(info.code_type).step(
            corners, locations, boxes, None if info.variance_encoded_in_target else variances
        )
        criteria = Criteria(
            info.nms_threshold, background=info.background_label_id, most_candidates=self._top_k, eta=info.eta
        )
        table = rows, (Field.IMAGE, Field.LABEL, Field.SCORE, *CORNERS)
        results = Results([table], counts[0] if counts else None, rows.view.shape[0], self._limit, filler=-1.0)
        scores = confidences.reshaped(images, count, info.num_classes).by_class()
        select = selection_steps(boxes, scores, criteria.above(info.confidence_threshold), results, memory)
        return Program([decode, *select], memory.size, is_sparse=True)


class DetectionPostProcess(_Detector):
    """TFLite's boxes, classes, scores and counts, all float32. It takes the record, or else its keywords."""

    returns_array = True

    def __init__(
        self,
        encodings: TensorInfo,
        scores: TensorInfo,
        anchors: TensorInfo,
        *,
        info: DetectionPostProcessLayerInfo | None = None,
        **options: Any,
    ) -> None:
        given = DetectionPostProcessLayerInfo(**options) if options else info
        self.info = info = require_info(given, DetectionPostProcessLayerInfo)
        require_shape("encodings", encodings, (None, None, None), "(images, anchors, 4)")
        images, count, numbers = encodings.shape
        require_shape("scores", scores, (images, count, None), "(images, anchors, classes)")
        require_shape("anchors", anchors, (count, 4), "(anchors, 4)")
        require_reals(encodings=encodings, scores=scores, anchors=anchors)
        if numbers < 4 or scores.shape[2] < info.num_classes:
            raise Error(
                f"each anchor must have 4 encodings and {info.num_classes} scores, got {encodings} and {scores}"
            )
        rows = info.max_detections * info.max_classes_per_detection
        shapes = (images, rows, 4), (images, rows), (images, rows), (images,)
        self.inputs, self.outputs = (encodings, scores, anchors), tuple(TensorInfo(each, np.float32) for each in shapes)

    def plan(self, strides: Sequence[Strides]) -> Program:
        encodings, scores, anchors, *tables, counts = self._numbers()
        (images, count, columns), info, memory = scores.view.shape, self.info, Regions()
        boxes = Numbers.temporary(memory, (images, count, 4))
        encodings = encodings.strided(boxes.view.shape, encodings.view.strides)  # Keypoints may follow the four.
        decoding = Decoding(are_centred=True, offset_divisors=info.scales)
        steps = [decoding.step(anchors.repeated(0, images), encodings, boxes)]

        first_class = Slot(1, (columns - info.num_classes) * scores.view.dtype.itemsize)
        scores = scores.strided((images, count, info.num_classes), scores.view.strides)._replace(slot=first_class)
        scores = scores if info.dequantize_scores else scores._replace(quantization=None)
        fields = list(zip(tables, (CORNERS, [Field.LABEL], [Field.SCORE]), strict=True))
        results = Results(
            fields,
            counts,
            self.outputs[1].shape[1],
            info.max_detections,
            groups_classes=False,
            packs_images=False,
            filler=0.0,
        )
        criteria = Criteria(info.nms_iou_threshold, info.nms_score_threshold, capacity=info.max_detections)
        if info.use_regular_nms:
            criteria = criteria._replace(capacity=minimum(info.detections_per_class, info.max_detections))
        else:
            ranking, ranked, labels = self._rank_classes(scores, memory)
            steps.append(ranking)
            results, scores = (
                results._replace(ranked=(ranked, labels)),
                ranked.strided((images, count, 1), ranked.view.strides),
            )
        steps += selection_steps(boxes, scores.by_class(), criteria, results, memory)
        return Program(steps, memory.size, is_sparse=True)

    def _rank_classes(self, scores: Numbers, memory: Regions) -> tuple[Step, Numbers, Slot]:
        """The step that finds each anchor's best classes, and where it leaves their scores and labels."""
        top_k = TopK(TensorInfo(scores.view.shape, scores.view.dtype), k=self.info.max_classes_per_detection)
        ranked, labels = (Numbers.temporary(memory, each.shape, each.dtype) for each in top_k.outputs)
        program = top_k.program([scores.view.strides, ranked.view.strides, labels.view.strides])
        return (
            (program, [scores.slot, ranked.slot, labels.slot]),
            ranked._replace(quantization=scores.quantization),
            labels.slot,
        )
