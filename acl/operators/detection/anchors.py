"""Anchors and prior boxes over a feature map, and the boxes that offsets from them stand for."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.sizes import late
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.detection.box_coding import DECODE, GRID, Decoding, Grid
from acl.operators.detection.info import (
    BoundingBoxTransformInfo,
    ComputeAnchorsInfo,
    PriorBoxLayerInfo,
    require_info,
)
from acl.operators.detection.numbers import Numbers, require_reals, require_shape
from acl.operators.movement.base import result_like
from acl.operators.movement.strided import copy_plan
from acl.operators.reduction.stream import StreamView
from acl.operators.sliding import ImageAxes
from acl.runtime.kernels import Plan, Program, Slot


class BoxTransform(Operator):
    """Each box moved and scaled by its deltas for each class. The result has the type of the boxes."""

    kernels = (DECODE,)

    def __init__(
        self,
        boxes: TensorInfo,
        deltas: TensorInfo,
        *,
        info: BoundingBoxTransformInfo,
        quantization: QuantizationInfo | None = None,
    ) -> None:
        self.info = require_info(info, BoundingBoxTransformInfo)
        require_shape("boxes", boxes, (None, 4), "(boxes, 4)")
        require_shape("deltas", deltas, (boxes.shape[0], None), "(boxes, 4 * classes)")
        if deltas.shape[1] % 4:
            raise Error(f"deltas must have four numbers for each class, got {deltas}")
        require_reals(boxes=boxes, deltas=deltas)
        self.inputs, self.outputs = (boxes, deltas), (result_like(boxes, deltas.shape, quantization),)

    def accepts(self, index: int, strides: Strides) -> bool:
        return True

    def plan(self, strides: Sequence[Strides]) -> Program:
        boxes, deltas, result = map(Numbers.of, range(3), (*self.inputs, *self.outputs), strides)
        return Program([Decoding.of(self.info).step(boxes.repeated(1, deltas.view.shape[1] // 4), deltas, result)])


class AllAnchors(Operator):
    """The anchors of one cell, shifted to every cell, in the order (row, column, anchor)."""

    kernels = (GRID,)

    def __init__(
        self, anchors: TensorInfo, *, info: ComputeAnchorsInfo, quantization: QuantizationInfo | None = None
    ) -> None:
        self.info = require_info(info, ComputeAnchorsInfo)
        require_shape("anchors", anchors, (None, 4), "(anchors, 4)")
        require_reals(anchors=anchors)
        shape = (info.feat_height * info.feat_width * anchors.shape[0], 4)
        self.inputs, self.outputs = (anchors,), (result_like(anchors, shape, quantization),)

    def plan(self, strides: Sequence[Strides]) -> Plan:
        grid = Grid(self.info.feat_height, self.info.feat_width, [1 / self.info.spatial_scale] * 2)
        return grid.plan(Numbers.of(0, self.inputs[0]), Numbers.of(1, self.outputs[0]))


class PriorBoxes(Operator):
    """A row of corners as shares of the image's size, and a row of variances. Only the inputs' shapes matter."""

    kernels = (GRID,)
    returns_array = True

    def __init__(self, features: TensorInfo, image: TensorInfo, *, info: PriorBoxLayerInfo) -> None:
        self.info = require_info(info, PriorBoxLayerInfo)
        _, rows, columns, _ = ImageAxes.of("features", features, info.layout).extents(features.shape)
        height, width = info.img_size or ImageAxes.of("image", image, info.layout).extents(image.shape)[1:3]
        if not (rows and columns and height and width):
            raise Error(f"features and image must each have a pixel, got {features} and {image}")
        bounds = (0.0, 1.0) if info.clip else (-math.inf, math.inf)
        self._grid = Grid(
            rows, columns, info.steps or (width / columns, height / rows), info.offset, (width, height), *bounds
        )
        self._count, self._boxes, self._variances = late(_cell_priors, info)
        self.inputs, self.outputs = (features, image), (TensorInfo((2, 4 * rows * columns * self._count), np.float32),)

    def accepts(self, index: int, strides: Strides) -> bool:
        return index < 2

    def plan(self, strides: Sequence[Strides]) -> Program:
        (result,) = self.outputs
        cell = Numbers(Slot(0), StreamView.of(TensorInfo((self._count, 4), np.float32)))
        corners = self._grid.plan(cell, Numbers.of(2, result))
        variances = copy_plan((result.shape[1] // 4, 4), 4, (0, 4), (16, 4))
        return Program([(corners, [self._boxes, Slot(2)]), (variances, [self._variances, Slot(2, result.strides[0])])])


def _cell_priors(info: PriorBoxLayerInfo) -> tuple[int, np.ndarray, np.ndarray]:
    """How many boxes a cell has, their corners about its centre, and the four variances."""
    ratios = [1.0]
    for ratio in info.aspect_ratios:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if info.flip else [ratio]
    sides = []
    for index, least in enumerate(info.min_sizes):
        sides.append((least, least))
        if info.max_sizes:
            side = math.sqrt(least * info.max_sizes[index])
            sides.append((side, side))
        sides += [(least * math.sqrt(ratio), least / math.sqrt(ratio)) for ratio in ratios[1:]]
    with np.errstate(over="ignore"):
        corners = np.array([(-width / 2, -height / 2, width / 2, height / 2) for width, height in sides], np.float32)
        return len(sides), corners, np.array(info.variances * (4 // len(info.variances)), np.float32)
