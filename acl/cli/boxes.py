"""Reading a detector's outputs as boxes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import acl
from acl.cli.framing import Framing
from acl.core.records import NamedTuple
from acl.formats import tflite


class Detector(NamedTuple):
    """The names of a detector's outputs, and the form of its boxes, as in `tflite.Meaning`."""

    boxes: str
    classes: str
    scores: str
    total: str | None
    class_count: int | None = None
    form: str = "corners"
    order: tuple[int, ...] = (1, 0, 3, 2)
    is_in_pixels: bool = False


def find_detector(model: tflite.Model, description: tflite.Description, names: list[str]) -> Detector | None:
    """By the detection operator if its results are the outputs, since metadata often lists those in another order."""
    main = model.subgraphs[0]
    named = dict(zip(main.outputs, names, strict=True))
    for operator in main.operators:
        if operator.name == "TFLite_Detection_PostProcess" and named.keys() >= set(operator.outputs):
            boxes, classes, scores, count = (named[index] for index in operator.outputs)
            return Detector(boxes, classes, scores, count, int(operator.options["num_classes"]))

    meanings = dict(zip(names, description.outputs, strict=False))

    def called(*starts: str) -> str | None:
        return next((name for name, meaning in meanings.items() if meaning.name.lower().startswith(starts)), None)

    kinds, strengths = called("categor", "class"), called("score")
    for name, each in meanings.items():
        if each.box_form and kinds and strengths:
            return Detector(
                name, kinds, strengths, called("num"), None, each.box_form, each.box_order, each.box_is_in_pixels
            )
    return None


def detections(
    detector: Detector,
    outputs: dict[str, np.ndarray],
    framing: Framing | None,
    threshold: float,
    labels: Sequence[str | None],
) -> list[dict[str, Any]]:
    """Best first. A box is (x1, y1, x2, y2): in the photograph's pixels, or with no `framing` as the model gives it."""
    boxes, classes, scores = (outputs[name].astype(float) for name in detector[:3])
    if boxes.shape[-1:] != (4,) or not boxes.size == 4 * classes.size == 4 * scores.size:
        raise acl.Error("the model's boxes, classes and scores don't match as its file says")
    boxes, classes, scores = boxes.reshape(-1, 4)[:, detector.order], classes.ravel(), scores.ravel()
    if detector.form != "corners":
        boxes[:, :2] -= boxes[:, 2:] / 2 * (detector.form == "centre and size")
        boxes[:, 2:] += boxes[:, :2]
    if framing:
        boxes = framing.in_photograph(boxes, detector.is_in_pixels)
    is_kept = (scores >= threshold) & np.isfinite(np.column_stack([boxes, classes, scores])).all(1)
    if detector.total:
        is_kept &= np.arange(scores.size) < outputs[detector.total].max(initial=0)
    found = []
    for at in sorted(np.flatnonzero(is_kept), key=lambda at: -scores[at]):
        index = round(classes[at])
        label = labels[index] if 0 <= index < len(labels) else None
        found.append({"index": index, "label": label, "score": float(scores[at]), "box": boxes[at].tolist()})
    return found
