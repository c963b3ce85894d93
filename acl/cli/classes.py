"""Reading an output as the scores of classes, and their names from a file."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import acl


def read_labels(path: Path) -> list[str]:
    """A name a line; or in JSON a list, an object by class number, or a configuration with `id2label`."""
    data = path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise acl.Error(f"{path} isn't Unicode text; save it as UTF-8") from None
    if path.suffix.lower() == ".json":
        return list(map(_tidied, _names_in_json(path, text)))
    return [name for line in re.split(r"[\r\n]", text.rstrip("\x1a")) if (name := _tidied(line))]


def _tidied(name: str) -> str:
    return " ".join(name.replace("\0", " ").split())


def _names_in_json(path: Path, text: str) -> Iterator[str]:
    try:
        names = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise acl.Error(f"{path} isn't JSON: {error}") from None
    names = names.get("id2label", names) if isinstance(names, dict) else names
    if not isinstance(names, (list, dict)):
        raise acl.Error(f"{path} must hold a list of names, or an object with one for each number from 0")
    for index in range(len(names)):
        name = names.get(str(index)) if isinstance(names, dict) else names[index]
        words: list[Any] = name if isinstance(name, list) else [name]
        if not all(isinstance(word, str) for word in words):
            raise acl.Error(f"{path} must have a name for each number from 0, but has none for {index}")
        yield " ".join(words)


def class_scores(outputs: dict[str, np.ndarray]) -> np.ndarray | None:
    """The first output that has a row of scores per sample, as a matrix."""
    for output in outputs.values():
        row = output.shape[output.ndim > 1 :]
        if output.size and output.dtype.kind == "f" and sum(extent > 1 for extent in row) == 1:
            return output.reshape(-1, max(row))
    return None


def best_classes(scores: np.ndarray, count: int, labels: list[str] | None) -> list[list[dict[str, Any]]]:
    """For each row. Scores go through softmax unless they are probabilities already."""
    scores = acl.cast(scores, "float32")
    are_probabilities = scores.min() >= 0 and np.allclose(scores.sum(-1), 1, atol=0.05)
    probabilities = scores if are_probabilities else acl.softmax(scores)
    if np.isnan(probabilities).any():
        raise acl.Error("the model's scores aren't finite")
    return [
        [{"index": at, "label": labels[at] if labels else None, "probability": float(row[at])} for at in best]
        for row, best in zip(probabilities, acl.top_k(scores, min(count, scores.shape[1]))[1].tolist(), strict=True)
    ]
