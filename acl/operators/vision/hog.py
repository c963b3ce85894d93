"""Histograms of oriented gradients, and linear detectors over them. See `vision/hog.pyx`."""

from __future__ import annotations

import enum
from collections.abc import Sequence

import numpy as np

from acl.core import arguments
from acl.core.errors import Error, errors_named
from acl.core.sizes import maximum
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.core.types import Record
from acl.operators.base import Operator, require_tensor
from acl.operators.elementwise.pixels import Magnitude, Phase, PhaseType
from acl.operators.filters.gradient import SobelGradient
from acl.operators.steps import Regions, Step, only_kernel
from acl.operators.vision.base import COUNT, PlaneOperator, read_capacity
from acl.runtime.kernels import Program, Slot

_CELLS = only_kernel("hog_cells", "hog.cells")
_BLOCKS = only_kernel("hog_blocks", "hog.blocks")
_SCORE = only_kernel("hog_scores", "hog.score")
_DETECT = only_kernel("hog_detections", "hog.detect")
_LARGEST_SIDE = 4096
_MOST_BINS = 256


class HOGNormType(enum.Enum):
    """What divides a block of `n` values: the root of their squares' sum, or for L1 of their sum, plus `0.1 * n`.

    L2HYS then clips them, and divides by their length plus 0.001.
    """

    L2 = L2_NORM = 0
    L2HYS = L2HYS_NORM = 1
    L1 = L1_NORM = 2


class HOGInfo(Record):
    """The form of a HOG descriptor. Sizes are in pixels, as an int or `(height, width)`.

    A block and its stride are whole cells. A detector's window is a block and whole strides. `clip` is L2HYS's limit.
    """

    cell_size: tuple[int, ...]
    block_size: tuple[int, ...]
    window_size: tuple[int, ...]
    block_stride: tuple[int, ...]
    bins: int
    normalization: HOGNormType
    clip: float
    phase_type: PhaseType

    @errors_named("HOGInfo")
    def __init__(
        self,
        cell_size: int | Sequence[int] = 8,
        block_size: int | Sequence[int] = 16,
        window_size: int | Sequence[int] = (128, 64),
        block_stride: int | Sequence[int] = 8,
        bins: int = 9,
        normalization: HOGNormType | str = "l2hys",
        clip: float = 0.2,
        phase_type: PhaseType | str = "unsigned",
    ) -> None:
        sizes = {"cell_size": cell_size, "block_size": block_size, "window_size": window_size}
        sizes["block_stride"] = block_stride
        self._set(
            **{name: arguments.integers(name, size, 2, 1, _LARGEST_SIDE) for name, size in sizes.items()},
            bins=arguments.integer("bins", bins, 1, _MOST_BINS),
            normalization=arguments.member("normalization", normalization, HOGNormType),
            clip=arguments.real("clip", clip),
            phase_type=arguments.member("phase_type", phase_type, PhaseType),
        )
        if self.clip <= 0:
            raise arguments.refusal("clip", clip, "positive")
        for cell, block, window, stride in zip(*(getattr(self, name) for name in sizes), strict=True):
            if block % cell or stride % cell:
                raise Error(f"block_size and block_stride must be multiples of cell_size, got {self}")
            if window < block or (window - block) % stride:
                raise Error(f"window_size must be block_size plus a multiple of block_stride, got {self}")

    @property
    def block_values(self) -> int:
        """The length of a block's descriptor."""
        return (self.block_size[0] // self.cell_size[0]) * (self.block_size[1] // self.cell_size[1]) * self.bins

    @property
    def window_values(self) -> int:
        """The length of a window's descriptor. A detector has that many weights, and then a bias."""
        down, across = _places(self.window_size, self.block_size, self.block_stride)
        return down * across * self.block_values


def _places(extents: Sequence[int], sizes: Sequence[int], strides: Sequence[int]) -> list[int]:
    """How often something of those sizes fits, each way."""
    return [
        maximum(extent - size + stride, 0) // stride
        for extent, size, stride in zip(extents, sizes, strides, strict=True)
    ]


def _read_info(info: object) -> HOGInfo:
    if info is not None and not isinstance(info, HOGInfo):
        raise arguments.refusal("info", info, "a HOGInfo or None")
    return info or HOGInfo()


class Orientation(PlaneOperator):
    """The outputs are the gradients' magnitudes and phases."""

    kernels = (only_kernel("hog_gradient", Magnitude.row),)

    def __init__(
        self, x: TensorInfo, *, phase_type: object = "unsigned", border: object = "replicate", border_value: object = 0
    ) -> None:
        self._derivative = SobelGradient(self._read_plane("x", x), size=1, border=border, border_value=border_value)
        self.border_mode, self.border_size = self._derivative.border_mode, self._derivative.border_size
        self._magnitude = Magnitude(*self._derivative.outputs)
        self._phase = Phase(*self._derivative.outputs, phase_type=arguments.member("phase_type", phase_type, PhaseType))
        self.outputs = (*self._magnitude.outputs, *self._phase.outputs)

    def plan(self, strides: Sequence[Strides]) -> Program:
        regions = Regions()
        gradients = [regions.take(each.nbytes) for each in self._derivative.outputs]
        derive = self._derivative.program([strides[0], *(each.strides for each in self._derivative.outputs)])
        steps = [
            (derive, [Slot(0), *gradients]),
            (self._magnitude.program(), [*gradients, Slot(1)]),
            (self._phase.program(), [*gradients, Slot(2)]),
        ]
        return Program(steps, regions.size)


class Description(PlaneOperator):
    """The result is (blocks down, blocks across, a block's values)."""

    kernels = (_CELLS,)

    def __init__(
        self, x: TensorInfo, *, info: object = None, border: object = "replicate", border_value: object = 0
    ) -> None:
        self._read_plane("x", x)
        self.info = info = _read_info(info)
        self.orientation = Orientation(x, phase_type=info.phase_type, border=border, border_value=border_value)
        self.border_mode, self.border_size = self.orientation.border_mode, self.orientation.border_size
        blocks = _places(x.shape, info.block_size, info.block_stride)
        self.outputs = (TensorInfo((*blocks, info.block_values), "float32"),)

    def plan(self, strides: Sequence[Strides]) -> Program:
        regions = Regions()
        polar = [regions.take(each.nbytes) for each in self.orientation.outputs]
        orient = self.orientation.program([strides[0], *(each.strides for each in self.orientation.outputs)])
        return Program([(orient, [Slot(0), *polar]), (self.from_orientation(), [*polar, Slot(1)])], regions.size)

    def from_orientation(self) -> Program:
        """Its operands are the magnitudes, the phases and the result."""
        info, regions, (down, across, values) = self.info, Regions(), self.outputs[0].shape
        cell_height, cell_width = info.cell_size
        rows, columns = self.height // cell_height, self.width // cell_width
        cells = regions.take(4 * rows * columns * info.bins)
        binning = {
            "width": self.width,
            "height_each": cell_height,
            "width_each": cell_width,
            "across": columns,
            "bins": info.bins,
            "bins_per_level": info.bins / (255 if info.phase_type is PhaseType.SIGNED else 180),
        }
        blocking = {
            "cells_across": columns,
            "bins": info.bins,
            "height_each": info.block_size[0] // cell_height,
            "width_each": info.block_size[1] // cell_width,
            "step_down": info.block_stride[0] // cell_height,
            "step_across": info.block_stride[1] // cell_width,
            "across": across,
            "norm": info.normalization.value,
            "clip": info.clip,
        }
        scratch = 4 * info.bins * (self.width + 16)
        count = _CELLS.plan(binning, window=(rows,), nanoseconds=self.pixels * info.bins / 8, scratch_bytes=scratch)
        join = _BLOCKS.plan(blocking, window=(down,), nanoseconds=down * across * values, scratch_bytes=4 * values + 64)
        return Program([(count, [Slot(0), Slot(1), cells]), (join, [cells, Slot(2)])], regions.size)


class Detection(Operator):
    """The outputs are the boxes, the scores and the count. `shape` is that of the boxes."""

    kernels = (_SCORE,)
    returns_array = True

    def __init__(
        self,
        descriptor: TensorInfo,
        weights: TensorInfo,
        *,
        info: object = None,
        stride: object = None,
        threshold: object = 0.0,
        capacity: object = None,
        shape: Shape | None = None,
    ) -> None:
        self._info = info = _read_info(info)
        if require_tensor("descriptor", descriptor).shape[2:] != (info.block_values,) or descriptor.dtype != np.float32:
            raise Error(f"descriptor must be float32 (down, across, {info.block_values}), got {descriptor}")
        if require_tensor("weights", weights) != TensorInfo((info.window_values + 1,), "float32"):
            raise Error(f"weights must be float32 ({info.window_values + 1},), the last being the bias, got {weights}")
        self._stride = (
            info.block_stride if stride is None else arguments.integers("stride", stride, 2, 1, _LARGEST_SIDE)
        )
        if self._stride[0] % info.block_stride[0] or self._stride[1] % info.block_stride[1]:
            raise arguments.refusal("stride", stride, f"a multiple of the block stride {info.block_stride}")
        self._threshold, self.capacity = arguments.real("threshold", threshold), read_capacity(capacity, shape)
        self.inputs = (descriptor, weights)
        self.outputs = (TensorInfo((self.capacity, 4), "int32"), TensorInfo((self.capacity,), "float32"), COUNT)

    def plan(self, strides: Sequence[Strides]) -> Program:
        return self.as_model(0, None)

    def as_model(self, model: int, models: Slot | None) -> Program:
        """Adds its detections to those of the earlier models, and its number to `models`."""
        info, regions, blocks = self._info, Regions(), self.inputs[0].shape
        each = _places(info.window_size, info.block_size, info.block_stride)
        steps = [stride // block for stride, block in zip(self._stride, info.block_stride, strict=True)]
        down, across = _places(blocks[:2], each, steps)
        scores, row = regions.take(4 * down * across), blocks[1] * blocks[2]
        windows = {
            "row": row,
            "step_down": steps[0] * row,
            "step_across": steps[1] * blocks[2],
            "height_each": each[0],
            "run": each[1] * blocks[2],
            "across": across,
        }
        listing = {
            "down": down,
            "across": across,
            "height": info.window_size[0],
            "width": info.window_size[1],
            "step_down": self._stride[0],
            "step_across": self._stride[1],
            "threshold": self._threshold,
            "model": model,
            "capacity": self.capacity,
        }
        score = _SCORE.plan(windows, window=(down,), nanoseconds=down * across * info.window_values / 16)
        detect = _DETECT.plan(listing, window=(1,), nanoseconds=down * across)
        results = [scores, Slot(2), Slot(3), Slot(4), models]
        return Program([(score, [Slot(0), Slot(1), scores]), (detect, results)], regions.size)


class MultiDetection(PlaneOperator):
    """The outputs are the boxes, the scores, the models' numbers and the count."""

    kernels = (_SCORE,)
    returns_array = True

    def __init__(
        self,
        x: TensorInfo,
        *weights: TensorInfo,
        infos: object,
        stride: object = None,
        threshold: object = 0.0,
        border: object = "replicate",
        border_value: object = 0,
        capacity: object = None,
        shape: Shape | None = None,
    ) -> None:
        self._read_plane("x", x)
        if not weights or not isinstance(infos, (tuple, list)) or len(infos) != len(weights):
            raise arguments.refusal(
                "infos", infos, f"a HOGInfo for each of at least one model's weights, here {len(weights)}"
            )
        self._descriptions = [Description(x, info=info, border=border, border_value=border_value) for info in infos]
        if len({each.info.phase_type for each in self._descriptions}) > 1:
            raise Error("infos must have one phase_type, got both")
        options = {"stride": stride, "threshold": threshold, "capacity": capacity}
        self._detections = [
            Detection(description.outputs[0], each, info=description.info, shape=shape, **options)
            for description, each in zip(self._descriptions, weights, strict=True)
        ]
        boxes, scores, _ = self._detections[0].outputs
        self.inputs, self.outputs = (x, *weights), (boxes, scores, TensorInfo(scores.shape, "int32"), COUNT)

    def plan(self, strides: Sequence[Strides]) -> Program:
        orientation, regions = self._descriptions[0].orientation, Regions()
        polar = [regions.take(each.nbytes) for each in orientation.outputs]
        descriptor = regions.take(maximum(*(each.outputs[0].nbytes for each in self._descriptions)))
        boxes, scores, models, count = (Slot(len(self.inputs) + index) for index in range(4))
        orient = orientation.program([strides[0], *(each.strides for each in orientation.outputs)])
        steps: list[Step] = [(orient, [Slot(0), *polar])]
        for model, (description, detection) in enumerate(zip(self._descriptions, self._detections, strict=True)):
            steps.append((description.from_orientation(), [*polar, descriptor]))
            steps.append(
                (detection.as_model(model, Slot(5)), [descriptor, Slot(1 + model), boxes, scores, count, models])
            )
        return Program(steps, regions.size)
