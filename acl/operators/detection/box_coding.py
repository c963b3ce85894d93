"""The steps that lay anchors over a feature map, and that turn offsets from anchors into boxes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from acl.core.records import NamedTuple
from acl.core.sizes import minimum
from acl.operators.detection.info import (
    BoundingBoxTransformInfo,
    DetectionOutputLayerCodeType,
)
from acl.operators.detection.numbers import Numbers, no_stream
from acl.operators.reduction.stream import WIDEST_BYTES
from acl.operators.steps import Step
from acl.runtime import cpu
from acl.runtime.kernels import MicroKernel, Plan

DECODE = MicroKernel("decode_boxes", lambda _: True, "box_coding.decode")
GRID = MicroKernel("anchor_grid", lambda _: True, "box_coding.grid")

_LARGEST_EXPONENT = 88.0  # Whose power float32 holds.


class Decoding(NamedTuple):
    """`Decoding` in `_kernels/detection/box_coding.pyx` describes the fields."""

    coding: DetectionOutputLayerCodeType = DetectionOutputLayerCodeType.CENTER_SIZE
    are_centred: bool = False
    anchor_divisor: float = 1.0
    offset_divisors: Sequence[float] = (1.0,) * 4
    margin: float = 0.0
    far_margin: float = 0.0
    largest_exponent: float = _LARGEST_EXPONENT
    lowest: float = -math.inf
    highest: Sequence[float] = (math.inf,) * 2
    gain: float = 1.0

    @staticmethod
    def of(info: BoundingBoxTransformInfo) -> Decoding:
        return Decoding(
            anchor_divisor=info.scale,
            offset_divisors=info.weights,
            margin=1.0,
            far_margin=1.0 if info.correct_transform_coords else 0.0,
            largest_exponent=minimum(info.bbox_xform_clip, _LARGEST_EXPONENT),
            lowest=0.0,
            highest=[(side / info.scale + 0.5) // 1 - 1 for side in (info.img_width, info.img_height)],
            gain=info.scale if info.apply_scale else 1.0,
        )

    def step(self, anchors: Numbers, offsets: Numbers, decoded: Numbers, variances: Numbers | None = None) -> Step:
        """All have four numbers for every box, in one order."""
        parameters = self._asdict() | {
            "coding": self.coding.value,
            "anchors": anchors.reader("f4"),
            "offsets": offsets.reader("f4"),
            "variances": variances.reader("f4") if variances else no_stream(),
            "decoded": decoded.writer("f4"),
        }
        count, scratch_bytes = math.prod(decoded.view.shape) // 4, cpu.load_family("box_coding").DECODING_SCRATCH_BYTES
        plan = DECODE.plan(parameters, window=(count,), nanoseconds=4 * count, scratch_bytes=scratch_bytes)
        return plan, [anchors.slot, offsets.slot, variances.slot if variances else None, decoded.slot]


class Grid(NamedTuple):
    """Copies of some anchors, one for each cell: `(anchor + (cell + offset) * step) / divisor`, clamped."""

    rows: int
    columns: int
    steps: Sequence[float]  # Along x and y.
    offset: float = 0.0
    divisors: Sequence[float] = (1.0, 1.0)
    lowest: float = -math.inf
    highest: float = math.inf

    def plan(self, anchors: Numbers, target: Numbers) -> Plan:
        count = anchors.view.shape[0]
        parameters = self._asdict() | {
            "anchors": anchors.reader("f4"),
            "target": target.writer("f4"),
            "anchor_count": count,
        }
        del parameters["rows"]
        rows, row_bytes = self.rows, 16 * count * self.columns
        scratch_bytes = 16 * count + row_bytes + 2 * WIDEST_BYTES
        return GRID.plan(parameters, window=(rows,), nanoseconds=rows * row_bytes / 8, scratch_bytes=scratch_bytes)
