from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import onnxruntime
from onnx import helper

import acl
from benchmarks.race import Case, Runs, require_close, sample


def random_boxes(count: int, side: float, largest: float) -> np.ndarray:
    corners, sizes = np.random.default_rng(0).random((2, count, 2), "float32")
    return np.hstack([corners * side, corners * side + (0.2 + 0.8 * sizes) * largest])


def in_opencv(boxes: np.ndarray) -> np.ndarray:
    """Its boxes are a corner and a size."""
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])


def in_onnxruntime(op: str, inputs: list[np.ndarray], threads: int, **attributes: Any) -> Callable[[], np.ndarray]:
    """It returns its result, whose size may not be known in advance."""
    feeds = {f"input{index}": each for index, each in enumerate(inputs)}
    typed = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for k, x in feeds.items()
    ]
    node = helper.make_node(op, list(feeds), ["result"], **attributes)
    graph = helper.make_graph([node], op, typed, [helper.make_empty_tensor_value_info("result")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, feeds)[0]


def suppression(count: int, score_threshold: float) -> Case:
    def build(threads: int) -> Runs:
        boxes = random_boxes(count, 600, 110)
        scores, rectangles = np.random.default_rng(1).permutation(count).astype("float32") / count, in_opencv(boxes)
        limits = [np.array([count], "int64"), *np.array([[0.45], [score_threshold]], "float32")]
        runs: Runs = {
            "acl": lambda: acl.non_max_suppression(boxes, scores, 0.45, score_threshold=score_threshold),
            "opencv": lambda: cv2.dnn.NMSBoxes(rectangles, scores, score_threshold, 0.45),
            "ort": in_onnxruntime("NonMaxSuppression", [boxes[None], scores[None, None], *limits], threads),
        }
        require_close(runs["acl"](), runs["opencv"](), 0)
        return runs

    return Case(f"suppress {count} boxes, scores above {score_threshold}", build)


def roi_align(layout: str, channels: int, count: int, size: int, ratio: int) -> Case:
    def build(threads: int) -> Runs:
        planes, boxes, owners = (
            sample((1, channels, 50, 68), "float32"),
            random_boxes(count, 30, 20),
            np.zeros(count, int),
        )
        x = planes if layout == "NCHW" else planes.transpose(0, 2, 3, 1).copy()
        options: dict[str, Any] = {"sampling_ratio": ratio, "layout": layout}
        out = acl.roi_align(x, boxes, owners, size, **options)
        peer = in_onnxruntime(
            "RoiAlign", [planes, boxes, owners], threads, output_height=size, output_width=size, sampling_ratio=ratio
        )
        require_close(out if layout == "NCHW" else out.transpose(0, 3, 1, 2), peer(), 1e-4)
        return {"acl": lambda: acl.roi_align(x, boxes, owners, size, out=out, **options), "ort": peer}

    return Case(f"roi_align {count} boxes to {size}x{size}x{channels} {layout}, {ratio or 'adaptive'} samples", build)


def roi_pool(count: int) -> Case:
    def build(threads: int) -> Runs:
        planes = sample((1, 256, 50, 68), "float32")
        rois = np.pad(random_boxes(count, 30, 20).round(), ((0, 0), (1, 0)))
        rois[:, 3:] = rois[:, 1:3] + 14  # Both libraries cut such regions alike.
        x, info, inclusive = (
            planes.transpose(0, 2, 3, 1).copy(),
            acl.ROIPoolingLayerInfo(7, 7),
            rois - np.array([0, 0, 0, 1, 1], "float32"),
        )
        out, peer = (
            acl.roi_pool(x, rois, info),
            in_onnxruntime("MaxRoiPool", [planes, inclusive], threads, pooled_shape=[7, 7]),
        )
        require_close(out.transpose(0, 3, 1, 2), peer(), 0)
        return {"acl": lambda: acl.roi_pool(x, rois, info, out=out), "ort": peer}

    return Case(f"roi_pool {count} regions to 7x7x256", build)


def decoded(centres: np.ndarray, sizes: np.ndarray, deltas: np.ndarray) -> np.ndarray:
    centres, halves = centres + deltas[..., :2] * sizes, sizes * np.exp(deltas[..., 2:]) / 2
    return np.concatenate([centres - halves, centres + halves], -1)


def transformed(boxes: np.ndarray, deltas: np.ndarray) -> np.ndarray:
    sizes = boxes[..., 2:] - boxes[..., :2] + 1
    return decoded(boxes[..., :2] + sizes / 2, sizes, deltas).clip(0, 799)


def best_of_classes(boxes: np.ndarray, scores: np.ndarray, margin: int = 0) -> np.ndarray:
    """What a user of OpenCV writes: the best hundred scores that survive, for boxes of (boxes, classes, 4)."""
    found, labels = np.nonzero(scores[:, 1:] > 0.3)
    rectangles = in_opencv(boxes[found, (labels + 1) % boxes.shape[1]]) + np.array([0, 0, margin, margin], "float32")
    candidates = scores[found, labels + 1]
    return candidates[cv2.dnn.NMSBoxesBatched(rectangles, candidates, labels, 0.3, 0.5)][:100]


def detector_scores(count: int, classes: int) -> np.ndarray:
    """About one in 250 is above 0.3."""
    return np.random.default_rng(2).random((count, classes), "float32") ** 300


def against_numpy(title: str, ours: Callable[[], Any], theirs: Callable[[], Any], tolerance: float = 0) -> Case:
    def build(threads: int) -> Runs:
        require_close(ours(), theirs(), tolerance)
        return {"acl": ours, "numpy+opencv": theirs}

    return Case(title, build)


def detectors() -> list[Case]:
    priors, offsets, scores = random_boxes(1917, 0.7, 0.3), sample((1917, 4), "float32") / 8, detector_scores(1917, 91)
    sizes = priors[:, 2:] - priors[:, :2]
    anchors = np.hstack([priors[:, :2] + sizes / 2, sizes])
    with_variances = np.stack([priors.ravel(), np.ones(priors.size, "float32")])
    caffe = acl.DetectionOutputLayerInfo(91, True, "center_size", 100, 0.5, -1, 0, 0.3)
    tflite = acl.DetectionPostProcessLayerInfo(100, 1, 0.3, 0.5, 90, (1, 1, 1, 1), use_regular_nms=True)

    def ssd() -> np.ndarray:
        return np.sort(best_of_classes(decoded(anchors[:, :2], sizes, offsets)[:, None], scores))

    regions, deltas = random_boxes(1000, 500, 200), sample((1000, 81, 4), "float32") / 8
    moved, region_scores = transformed(regions[:, None], deltas), detector_scores(1000, 81)
    transform, limit = acl.BoundingBoxTransformInfo(800, 800), acl.BoxNMSLimitInfo(0.3, 0.5)
    return [
        against_numpy(
            "detection_output, 1917 priors of 91 classes",
            lambda: np.sort(acl.detection_output(offsets[None], scores[None], with_variances, caffe)[:, 2]),
            ssd,
        ),
        against_numpy(
            "detection_post_process, 1917 anchors of 90 classes",
            lambda: acl.detection_post_process(offsets[None], scores[None], anchors, tflite)[0][2][::-1],
            ssd,
        ),
        against_numpy(
            "bounding_box_transform, 1000 boxes of 81 classes",
            lambda: acl.bounding_box_transform(regions, deltas.reshape(1000, -1), transform).reshape(deltas.shape),
            lambda: transformed(regions[:, None], deltas),
            1e-3,
        ),
        against_numpy(
            "box_nms_limit, 1000 regions of 81 classes",
            lambda: np.sort(acl.box_nms_limit(region_scores, moved.reshape(1000, -1), limit)[0]),
            lambda: np.sort(best_of_classes(moved, region_scores, 1)),
        ),
    ]


def grids() -> list[Case]:
    halves = np.array([[32, 32], [64, 16], [16, 64]], "float32")
    anchors, deltas = np.hstack([-halves, halves]), sample((50, 50, 3, 4), "float32") / 8
    scores = np.random.default_rng(3).permutation(7500).astype("float32").reshape(50, 50, 3) + 1
    proposing = acl.GenerateProposalsInfo(800, 800, 1, 1 / 16, 2000, 300, 0.7, 0)
    image, priors = np.zeros((800, 800)), acl.PriorBoxLayerInfo([64], [0.1], 0, aspect_ratios=[4])

    def all_anchors() -> np.ndarray:
        y, x = np.mgrid[:800:16, :800:16].astype("float32")
        return np.stack([x, y, x, y], -1)[:, :, None] + anchors

    def proposals() -> np.ndarray:
        rectangles = in_opencv(transformed(all_anchors(), deltas).reshape(-1, 4)) + np.array([0, 0, 1, 1], "float32")
        return scores.ravel()[cv2.dnn.NMSBoxes(rectangles, scores.ravel(), 0, 0.7, top_k=2000)[:300]]

    return [
        against_numpy(
            "generate_proposals, 50x50x3 anchors",
            lambda: acl.generate_proposals(scores, deltas.reshape(50, 50, 12), anchors, proposing)[1],
            proposals,
        ),
        against_numpy(
            "prior_boxes, 50x50x3",
            lambda: acl.prior_boxes(scores, image, priors),
            lambda: np.stack([all_anchors().ravel() / 800, np.full(30000, 0.1, "float32")]),
            1e-6,
        ),
    ]


CASES = [
    suppression(2000, 0),
    suppression(8400, 0.97),
    roi_align("NHWC", 256, 300, 7, 2),
    roi_align("NCHW", 256, 300, 7, 2),
    roi_align("NHWC", 256, 100, 14, 0),
    roi_align("NHWC", 3, 20, 56, 0),
    roi_pool(300),
    *detectors(),
    *grids(),
]
