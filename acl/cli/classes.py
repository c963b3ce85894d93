"""Reading an output as the scores of classes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

import acl

_NOT_SCORES = re.compile("landmark|keypoint|point|coord|box|embed|feature|hidden|pooler", re.IGNORECASE)
_LARGEST_LOGIT = 64
_FEWEST_TO_JUDGE = 8  # Fewer logits than this could all lie from 0 to 1 by chance.


def score_rows(outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The outputs that have a row of floats per sample, as matrices."""
    rows = {}
    for name, output in outputs.items():
        row = output.shape[output.ndim > 1 :]
        if output.size and output.dtype.kind == "f" and sum(extent > 1 for extent in row) == 1:
            rows[name] = acl.cast(output.reshape(-1, max(row)), "float32")
    return rows


def likeliest_scores(rows: dict[str, np.ndarray], count: int) -> np.ndarray:
    """Of several outputs, the first that has `count` classes, or else that looks like scores."""
    return rows[max(rows, key=lambda name: (rows[name].shape[1] == count, look_like_scores(name, rows[name])))]


def look_like_scores(name: str, rows: np.ndarray) -> bool:
    """Coordinates and embeddings have the same shape, and softmax would make confident classes of them."""
    if _NOT_SCORES.search(name):
        return False
    if _are_fractions(rows):  # Codes round small probabilities away, so these may sum to less than 1.
        return bool(rows.sum(-1).max() < 1.05)
    return not np.abs(rows).max() > _LARGEST_LOGIT


def _sum_to_one(rows: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        return bool(rows.min() >= 0 and np.allclose(rows.sum(-1), 1, atol=0.05))


def _are_fractions(rows: np.ndarray) -> bool:
    return rows.shape[1] >= _FEWEST_TO_JUDGE and bool(0 <= rows.min() <= rows.max() <= 1)


def best_classes(scores: np.ndarray, count: int, labels: Sequence[str | None]) -> list[list[dict[str, Any]]]:
    """For each row. Scores go through softmax unless they are probabilities already, together or each by itself."""
    probabilities = scores if _sum_to_one(scores) or _are_fractions(scores) else acl.softmax(scores)
    if np.isnan(probabilities).any():
        raise acl.Error("the model's scores aren't finite")
    return [
        [{"index": at, "label": labels[at] if labels else None, "probability": float(row[at])} for at in best]
        for row, best in zip(probabilities, acl.top_k(scores, min(count, scores.shape[1]))[1].tolist(), strict=True)
    ]
