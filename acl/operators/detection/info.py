"""The options of the detection layers, under ACL's names."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import TypeVar

from acl.core import arguments
from acl.core.errors import Error, errors_named
from acl.core.types import DataLayout, Record

Info = TypeVar("Info", bound=Record)

_MOST_LISTED = 256  # Sizes or ratios of prior boxes.


def require_info(value: object, kind: type[Info]) -> Info:
    if not isinstance(value, kind):
        raise arguments.refusal("info", value, f"a {kind.__name__}")
    return value


def fraction(name: str, value: object) -> float:
    if not 0 <= (number := arguments.real(name, value)) <= 1:
        raise arguments.refusal(name, value, "a number from 0 to 1")
    return number


def optional_real(name: str, value: object) -> float | None:
    """A threshold. Minus infinity is as good as none."""
    return None if value is None or (isinstance(value, float) and value == -math.inf) else arguments.real(name, value)


def _positive(name: str, value: object) -> float:
    if (number := arguments.real(name, value)) <= 0:
        raise arguments.refusal(name, value, "a positive number")
    return number


def _positives(name: str, values: Sequence[float], *counts: int) -> tuple[float, ...]:
    if not arguments.is_sequence(values) or len(values) not in (counts or range(_MOST_LISTED + 1)):
        how_many = " or ".join(map(str, counts)) or f"at most {_MOST_LISTED}"
        raise arguments.refusal(name, values, f"{how_many} positive numbers")
    return tuple(_positive(name, value) for value in values)


class NMSType(enum.Enum):
    """What overlap with a better box does: it drops a box, or lowers its score linearly or by a Gaussian."""

    ORIGINAL = 0
    LINEAR = 1
    GAUSSIAN = 2


class DetectionOutputLayerCodeType(enum.Enum):
    """What a box's offsets move: a prior's corners, its centre and size, or its corners in units of its size."""

    CORNER = 0
    CENTER_SIZE = 1
    CORNER_SIZE = 2


class BoundingBoxTransformInfo(Record):
    """The options of `BoundingBoxTransform`, as `bounding_box_transform` describes them."""

    img_width: float
    img_height: float
    scale: float
    apply_scale: bool
    weights: tuple[float, ...]
    correct_transform_coords: bool
    bbox_xform_clip: float

    @errors_named("BoundingBoxTransformInfo")
    def __init__(
        self,
        img_width: float,
        img_height: float,
        scale: float = 1.0,
        apply_scale: bool = False,
        weights: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
        correct_transform_coords: bool = False,
        bbox_xform_clip: float = math.log(1000 / 16),
    ) -> None:
        self._set(
            img_width=_positive("img_width", img_width),
            img_height=_positive("img_height", img_height),
            scale=_positive("scale", scale),
            apply_scale=arguments.flag("apply_scale", apply_scale),
            weights=_positives("weights", weights, 4),
            correct_transform_coords=arguments.flag("correct_transform_coords", correct_transform_coords),
            bbox_xform_clip=arguments.real("bbox_xform_clip", bbox_xform_clip),
        )


class ComputeAnchorsInfo(Record):
    """A feature map's size, and its cells for each pixel of the image."""

    feat_width: int
    feat_height: int
    spatial_scale: float

    @errors_named("ComputeAnchorsInfo")
    def __init__(self, feat_width: int, feat_height: int, spatial_scale: float) -> None:
        self._set(
            feat_width=arguments.integer("feat_width", feat_width),
            feat_height=arguments.integer("feat_height", feat_height),
            spatial_scale=_positive("spatial_scale", spatial_scale),
        )


class GenerateProposalsInfo(Record):
    """The options of `GenerateProposalsLayer`, as `generate_proposals` describes them."""

    im_width: float
    im_height: float
    im_scale: float
    spatial_scale: float
    pre_nms_topN: int
    post_nms_topN: int
    nms_thres: float
    min_size: float
    layout: DataLayout

    @errors_named("GenerateProposalsInfo")
    def __init__(
        self,
        im_width: float,
        im_height: float,
        im_scale: float = 1.0,
        spatial_scale: float = 1.0,
        pre_nms_topN: int = 6000,
        post_nms_topN: int = 300,
        nms_thres: float = 0.7,
        min_size: float = 16.0,
        *,
        layout: DataLayout | str = "NHWC",
    ) -> None:
        self._set(
            im_width=_positive("im_width", im_width),
            im_height=_positive("im_height", im_height),
            im_scale=_positive("im_scale", im_scale),
            spatial_scale=_positive("spatial_scale", spatial_scale),
            pre_nms_topN=arguments.integer("pre_nms_topN", pre_nms_topN),
            post_nms_topN=arguments.integer("post_nms_topN", post_nms_topN),
            nms_thres=fraction("nms_thres", nms_thres),
            min_size=arguments.real("min_size", min_size),
            layout=arguments.member("layout", layout, DataLayout),
        )


class PriorBoxLayerInfo(Record):
    """SSD's prior boxes. Each cell has, for each least size `m`: a square of `m`; one of `sqrt(m * max_size)`, if
    there are greatest sizes; and `m * sqrt(r)` by `m / sqrt(r)` for each ratio but 1. `flip` adds each ratio's inverse.

    A cell's centre is `(cell + offset) * step`. `img_size` is `(height, width)` and `steps` are `(x, y)`; by default
    they come from the shapes of the image and the feature map.
    """

    min_sizes: tuple[float, ...]
    variances: tuple[float, ...]
    offset: float
    flip: bool
    clip: bool
    max_sizes: tuple[float, ...]
    aspect_ratios: tuple[float, ...]
    img_size: tuple[float, ...] | None
    steps: tuple[float, ...] | None
    layout: DataLayout

    @errors_named("PriorBoxLayerInfo")
    def __init__(
        self,
        min_sizes: Sequence[float],
        variances: Sequence[float],
        offset: float = 0.5,
        flip: bool = True,
        clip: bool = False,
        max_sizes: Sequence[float] = (),
        aspect_ratios: Sequence[float] = (),
        img_size: Sequence[float] | None = None,
        steps: Sequence[float] | None = None,
        *,
        layout: DataLayout | str = "NHWC",
    ) -> None:
        self._set(
            min_sizes=_positives("min_sizes", min_sizes),
            variances=_positives("variances", variances, 1, 4),
            offset=arguments.real("offset", offset),
            flip=arguments.flag("flip", flip),
            clip=arguments.flag("clip", clip),
            max_sizes=_positives("max_sizes", max_sizes, 0, len(min_sizes)),
            aspect_ratios=_positives("aspect_ratios", aspect_ratios),
            img_size=None if img_size is None else _positives("img_size", img_size, 2),
            steps=None if steps is None else _positives("steps", steps, 2),
            layout=arguments.member("layout", layout, DataLayout),
        )


class BoxNMSLimitInfo(Record):
    """The options of `BoxWithNonMaximaSuppressionLimit`, as `box_nms_limit` describes them."""

    score_thresh: float
    nms: float
    detections_per_im: int
    soft_nms_enabled: bool
    soft_nms_method: NMSType
    soft_nms_sigma: float
    soft_nms_min_score_thres: float

    @errors_named("BoxNMSLimitInfo")
    def __init__(
        self,
        score_thresh: float = 0.05,
        nms: float = 0.3,
        detections_per_im: int = 100,
        soft_nms_enabled: bool = False,
        soft_nms_method: NMSType | str = "linear",
        soft_nms_sigma: float = 0.5,
        soft_nms_min_score_thres: float = 0.001,
    ) -> None:
        self._set(
            score_thresh=arguments.real("score_thresh", score_thresh),
            nms=fraction("nms", nms),
            detections_per_im=arguments.integer("detections_per_im", detections_per_im, 1),
            soft_nms_enabled=arguments.flag("soft_nms_enabled", soft_nms_enabled),
            soft_nms_method=arguments.member("soft_nms_method", soft_nms_method, NMSType),
            soft_nms_sigma=_positive("soft_nms_sigma", soft_nms_sigma),
            soft_nms_min_score_thres=arguments.real("soft_nms_min_score_thres", soft_nms_min_score_thres),
        )


class DetectionOutputLayerInfo(Record):
    """The options of `DetectionOutputLayer`, as `detection_output` describes them. A count of -1 sets no limit."""

    num_classes: int
    share_location: bool
    code_type: DetectionOutputLayerCodeType
    keep_top_k: int
    nms_threshold: float
    top_k: int
    background_label_id: int
    confidence_threshold: float | None
    variance_encoded_in_target: bool
    eta: float

    @errors_named("DetectionOutputLayerInfo")
    def __init__(
        self,
        num_classes: int,
        share_location: bool,
        code_type: DetectionOutputLayerCodeType | str,
        keep_top_k: int,
        nms_threshold: float,
        top_k: int = -1,
        background_label_id: int = -1,
        confidence_threshold: float | None = None,
        variance_encoded_in_target: bool = False,
        eta: float = 1.0,
    ) -> None:
        self._set(
            num_classes=arguments.integer("num_classes", num_classes, 1),
            share_location=arguments.flag("share_location", share_location),
            code_type=arguments.member("code_type", code_type, DetectionOutputLayerCodeType),
            keep_top_k=arguments.integer("keep_top_k", keep_top_k, -1),
            nms_threshold=fraction("nms_threshold", nms_threshold),
            top_k=arguments.integer("top_k", top_k, -1),
            background_label_id=arguments.integer("background_label_id", background_label_id, -1, num_classes - 1),
            confidence_threshold=optional_real("confidence_threshold", confidence_threshold),
            variance_encoded_in_target=arguments.flag("variance_encoded_in_target", variance_encoded_in_target),
            eta=fraction("eta", eta),
        )


class DetectionPostProcessLayerInfo(Record):
    """The options of `TFLite_Detection_PostProcess`, as `detection_post_process` describes them."""

    max_detections: int
    max_classes_per_detection: int
    nms_score_threshold: float
    nms_iou_threshold: float
    num_classes: int
    scales: tuple[float, ...]
    use_regular_nms: bool
    detections_per_class: int
    dequantize_scores: bool

    @errors_named("DetectionPostProcessLayerInfo")
    def __init__(
        self,
        max_detections: int,
        max_classes_per_detection: int,
        nms_score_threshold: float,
        nms_iou_threshold: float,
        num_classes: int,
        scales: Sequence[float],
        use_regular_nms: bool = False,
        detections_per_class: int = 100,
        dequantize_scores: bool = True,
    ) -> None:
        self._set(
            max_detections=arguments.integer("max_detections", max_detections),
            max_classes_per_detection=arguments.integer("max_classes_per_detection", max_classes_per_detection, 1),
            nms_score_threshold=arguments.real("nms_score_threshold", nms_score_threshold),
            nms_iou_threshold=fraction("nms_iou_threshold", nms_iou_threshold),
            num_classes=arguments.integer("num_classes", num_classes, 1),
            scales=_positives("scales", scales, 4),
            use_regular_nms=arguments.flag("use_regular_nms", use_regular_nms),
            detections_per_class=arguments.integer("detections_per_class", detections_per_class),
            dequantize_scores=arguments.flag("dequantize_scores", dequantize_scores),
        )
        if self.max_classes_per_detection > self.num_classes:
            raise Error(f"max_classes_per_detection must be at most {num_classes}, got {max_classes_per_detection}")
