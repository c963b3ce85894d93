"""Histograms of oriented gradients, and linear detectors over them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core import arguments
from acl.core.border import BorderMode
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.functions.vision._counting import counted_call
from acl.operators.elementwise.pixels import PhaseType
from acl.operators.vision.hog import Description, Detection, HOGInfo, HOGNormType, MultiDetection, Orientation

__all__ = [
    "HOGDescriptor",
    "HOGDetector",
    "HOGGradient",
    "HOGInfo",
    "HOGMultiDetection",
    "HOGNormType",
    "hog_descriptor",
    "hog_detect",
]


class HOGGradient(Function):
    """The magnitude and phase of a uint8 plane's central differences."""

    _operator = Orientation

    def configure(
        self,
        x: TensorLike,
        magnitude: TensorLike,
        phase: TensorLike,
        phase_type: PhaseType | str = "unsigned",
        *,
        border: BorderMode | str = "replicate",
        border_value: float = 0,
    ) -> None:
        """`magnitude` is int16 and `phase` uint8, as the calls of those names give them."""
        self._bind((x,), (magnitude, phase), phase_type=phase_type, border=border, border_value=border_value)


class HOGDescriptor(Function):
    """A plane's blocks of histograms, as `hog_descriptor` computes them."""

    _operator = Description

    def configure(
        self,
        x: TensorLike,
        out: TensorLike,
        info: HOGInfo | None = None,
        *,
        border: BorderMode | str = "replicate",
        border_value: float = 0,
    ) -> None:
        """`out` is float32."""
        self._bind((x,), (out,), info=info, border=border, border_value=border_value)


class HOGDetector(Function):
    """The windows of a descriptor that a linear model accepts, as `hog_detect` finds them."""

    _operator = Detection

    def configure(
        self,
        descriptor: TensorLike,
        weights: TensorLike,
        boxes: TensorLike,
        scores: TensorLike,
        count: TensorLike,
        info: HOGInfo | None = None,
        *,
        stride: int | Sequence[int] | None = None,
        threshold: float = 0.0,
        capacity: int | None = None,
    ) -> None:
        """`capacity` defaults to the length of `boxes`. `count` is an int32 `()`, and includes what didn't fit."""
        options = {"info": info, "stride": stride, "threshold": threshold, "capacity": capacity}
        self._bind((descriptor, weights), (boxes, scores, count), shape=FROM_OUTPUT, **options)


class HOGMultiDetection(Function):
    """Several `HOGDescriptor`s and `HOGDetector`s on one plane, which share its gradients."""

    _operator = MultiDetection

    def configure(
        self,
        x: TensorLike,
        weights: Sequence[TensorLike],
        boxes: TensorLike,
        scores: TensorLike,
        models: TensorLike,
        count: TensorLike,
        infos: Sequence[HOGInfo],
        *,
        stride: int | Sequence[int] | None = None,
        threshold: float = 0.0,
        border: BorderMode | str = "replicate",
        border_value: float = 0,
        capacity: int | None = None,
    ) -> None:
        """Each model has its `weights` and its info. `models` gets the int32 index of the one that found each box."""
        with self._errors_named():
            if not isinstance(weights, (tuple, list)):
                raise arguments.refusal("weights", weights, "a list of tensors")
        self._bind(
            (x, *weights),
            (boxes, scores, models, count),
            infos=infos,
            stride=stride,
            threshold=threshold,
            border=border,
            border_value=border_value,
            capacity=capacity,
            shape=FROM_OUTPUT,
        )


def hog_descriptor(
    x: TensorLike,
    info: HOGInfo | None = None,
    *,
    border: BorderMode | str = "replicate",
    border_value: float = 0,
    out: TensorLike = None,
) -> Result:
    """A uint8 plane's normalized blocks, as float32 `(down, across, values)`: each its cells' histograms in row order.

    A pixel's magnitude is shared between two bins, but not between cells, so OpenCV's trained weights don't fit.
    """
    return call("hog_descriptor", Description, (x,), out, info=info, border=border, border_value=border_value)


def hog_detect(
    descriptor: TensorLike,
    weights: TensorLike,
    info: HOGInfo | None = None,
    *,
    stride: int | Sequence[int] | None = None,
    threshold: float = 0.0,
) -> tuple[np.ndarray, ...]:
    """`(boxes, scores)` of the windows that score above `threshold`, in reading order: int32 and float32.

    A score is the window's blocks in row order, times `weights`, plus the last weight. `stride` is in pixels, and is
    the blocks' by default.
    """
    options = {"info": info, "stride": stride, "threshold": threshold}
    return counted_call("hog_detect", Detection, (descriptor, weights), 1024, **options)
