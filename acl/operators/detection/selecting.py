"""Plans `_kernels/detection/suppression.pyx`: one step suppresses within each class, and one writes the survivors."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core.arguments import LARGEST_OPTION
from acl.core.records import NamedTuple
from acl.core.sizes import minimum, round_up
from acl.operators.detection.info import NMSType
from acl.operators.detection.numbers import Numbers, no_stream
from acl.operators.reduction.stream import WIDEST_LANES
from acl.operators.steps import Regions, Step
from acl.runtime.kernels import MicroKernel, Slot

SUPPRESS = MicroKernel("non_max_suppression", lambda _: True, "suppression.suppress")
_COLLECT = MicroKernel("collect_detections", lambda _: True, "suppression.collect")

# As in `detection/candidates.pxd`, `suppression.pyx` and `collecting.pxd`.
_CANDIDATE_BYTES, _SCRATCH_BYTES_PER_BOX, _MOST_TABLES = 16, 60, 4


class Field(enum.IntEnum):
    """What a column of results holds."""

    IMAGE = 0
    LABEL = 1
    INDEX = 2
    SCORE = 3
    LEFT = 4
    TOP = 5
    RIGHT = 6
    BOTTOM = 7


CORNERS = (Field.LEFT, Field.TOP, Field.RIGHT, Field.BOTTOM)


class Criteria(NamedTuple):
    """Which boxes of a class survive. `Suppression` in the kernel describes the fields."""

    iou_threshold: float
    score_threshold: float = -math.inf
    keeps_threshold: bool = True
    background: int = -1
    most_candidates: int = LARGEST_OPTION
    capacity: int = LARGEST_OPTION
    is_centred: bool = False
    margin: float = 0.0
    least_side: float = 0.0
    eta: float = 1.0
    decay: NMSType = NMSType.ORIGINAL
    sigma: float = 1.0
    least_decayed_score: float = 0.0

    def above(self, threshold: float | None) -> Criteria:
        return self if threshold is None else self._replace(score_threshold=threshold, keeps_threshold=False)


class Results(NamedTuple):
    """Which survivors become rows, and where. `Collection` in the kernel describes the fields."""

    tables: Sequence[tuple[Numbers, Sequence[Field]]]
    counts: Numbers | None
    capacity: int
    limit: int = 2**62
    keeps_ties: bool = False
    groups_classes: bool = True
    packs_images: bool = True
    filler: float | None = None  # For the rows after the last; without one, they aren't written.
    ranked: tuple[Numbers, Slot] | None = None  # The scores and labels of each box's best classes.


def selection_steps(
    boxes: Numbers,
    scores: Numbers,
    criteria: Criteria,
    results: Results,
    memory: Regions,
    groups: Numbers | None = None,
) -> list[Step]:
    """`scores` are (images, classes, *boxes). `boxes` are in the order (images, boxes, [classes,] 4)."""
    (images, classes), count = scores.view.shape[:2], math.prod(scores.view.shape[2:])
    capacity = minimum(criteria.capacity, criteria.most_candidates, count)
    survivors = memory.take(images * classes * (capacity + 1) * _CANDIDATE_BYTES)
    corners = {
        "corners": boxes.reader("f4" if boxes.view.dtype == np.float32 else "f8"),
        "count": count,
        "kinds": boxes.view.shape[2] if len(boxes.view.shape) == 4 else 1,
    }
    parameters = criteria._asdict() | {
        "boxes": corners,
        "scores": scores.reader("f8"),
        "groups": groups.reader("f8") if groups else no_stream(),
        "classes": classes,
        "rounds_threshold": scores.view.dtype.itemsize <= 4 and not _holds_integers(scores),
        "capacity": capacity,
        "decay": criteria.decay.value,
    }
    suppress = SUPPRESS.plan(
        parameters,
        window=(images * classes,),
        nanoseconds=images * classes * (100 + 10 * count),
        scratch_bytes=_SCRATCH_BYTES_PER_BOX * round_up(count, WIDEST_LANES),
    )
    lists = {"boxes": corners, "images": images, "classes": classes, "list_capacity": capacity}
    collect = _COLLECT.plan(
        lists | _collection(results),
        window=(1,),
        nanoseconds=20 * images * classes * capacity,
        scratch_bytes=2 * classes * capacity * _CANDIDATE_BYTES,
    )
    has_corners = any(Field.LEFT in fields for _, fields in results.tables)
    ranked = (results.ranked[0].slot, results.ranked[1]) if results.ranked else (None, None)
    sources = [survivors, boxes.slot if has_corners else None, *ranked]
    targets = [results.counts.slot if results.counts else None, *(table.slot for table, _ in results.tables)]
    return [
        (suppress, [boxes.slot, scores.slot, groups.slot if groups else None, survivors]),
        (collect, [*sources, *targets]),
    ]


def _holds_integers(numbers: Numbers) -> bool:
    return numbers.view.dtype.kind != "f" and numbers.quantization is None


def _writer(numbers: Numbers | None) -> dict[str, Any]:
    return numbers.writer("i8" if _holds_integers(numbers) else "f8") if numbers else no_stream()


def _collection(results: Results) -> dict[str, Any]:
    unused = [(None, ())] * (_MOST_TABLES - len(results.tables))
    return {
        "limit": results.limit,
        "keeps_ties": results.keeps_ties,
        "groups_classes": results.groups_classes,
        "packs_images": results.packs_images,
        "fills_rest": results.filler is not None,
        "filler": results.filler or 0.0,
        "capacity": results.capacity,
        "ranks": results.ranked[0].view.shape[-1] if results.ranked else 0,
        "ranked_scores": results.ranked[0].reader("f8") if results.ranked else no_stream(),
        "counts": _writer(results.counts),
        "table_count": len(results.tables),
        "tables": [
            {"target": _writer(table), "width": len(fields), "fields": [*fields, *[0] * (len(Field) - len(fields))]}
            for table, fields in (*results.tables, *unused)
        ],
    }
