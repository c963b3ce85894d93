"""Anchors, prior boxes and the transform of boxes by their deltas."""

from __future__ import annotations

from acl.core.quantization import QuantizationInfo
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.detection.anchors import AllAnchors, BoxTransform, PriorBoxes
from acl.operators.detection.info import BoundingBoxTransformInfo, ComputeAnchorsInfo, PriorBoxLayerInfo

__all__ = [
    "BoundingBoxTransform",
    "BoundingBoxTransformInfo",
    "ComputeAllAnchors",
    "ComputeAnchorsInfo",
    "PriorBoxLayer",
    "PriorBoxLayerInfo",
    "bounding_box_transform",
    "prior_boxes",
]


class BoundingBoxTransform(Function):
    """Moves and scales boxes, as `bounding_box_transform` does."""

    _operator = BoxTransform

    def configure(self, boxes: TensorLike, out: TensorLike, deltas: TensorLike, info: BoundingBoxTransformInfo) -> None:
        """`run` takes `boxes`, `deltas` and `out`. The quantization of `out` is the result's."""
        self._bind((boxes, deltas), (out,), info=info, quantization=FROM_OUTPUT)


class ComputeAllAnchors(Function):
    """Shifts the anchors `(A, 4)` to every cell of a feature map, in the order (row, column, anchor)."""

    _operator = AllAnchors

    def configure(self, anchors: TensorLike, out: TensorLike, info: ComputeAnchorsInfo) -> None:
        """The quantization of `out` is the result's."""
        self._bind((anchors,), (out,), info=info, quantization=FROM_OUTPUT)


class PriorBoxLayer(Function):
    """SSD's prior boxes, as `prior_boxes` makes them."""

    _operator = PriorBoxes

    def configure(self, features: TensorLike, image: TensorLike, out: TensorLike, info: PriorBoxLayerInfo) -> None:
        """`info` holds the options."""
        self._bind((features, image), (out,), info=info)


def bounding_box_transform(
    boxes: TensorLike,
    deltas: TensorLike,
    info: BoundingBoxTransformInfo,
    *,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """Faster R-CNN's boxes `(n, 4 * classes)`, from boxes `(n, 4)` and their deltas `(dx, dy, dw, dh)` for each class.

    Boxes are divided by `scale`, and deltas by `weights`. With `w = x2 - x1 + 1`, the centre moves by `dx * w` and the
    width becomes `w * exp(min(dw, bbox_xform_clip))`. `correct_transform_coords` takes 1 from the far corner. Corners
    are clamped to the image, and multiplied by `scale` again if `apply_scale`.
    """
    return call("bounding_box_transform", BoxTransform, (boxes, deltas), out, info=info, quantization=quantization)


def prior_boxes(features: TensorLike, image: TensorLike, info: PriorBoxLayerInfo, *, out: TensorLike = None) -> Result:
    """float32 `(2, 4 * priors)`: each prior's corners as shares of the image's size, and then its variances.

    Only the shapes of the feature map and the image matter.
    """
    return call("prior_boxes", PriorBoxes, (features, image), out, info=info)
