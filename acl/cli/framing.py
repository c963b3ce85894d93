"""From a photograph's pixels to a model's input, and from the model's points back to the photograph's."""

from __future__ import annotations

import argparse
import math
from typing import Any

import numpy as np

import acl
from acl.graph import TensorSpec

USUAL_SIZE = 224, 224
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _channel_axis(spec: TensorSpec) -> int | None:
    shape = spec.shape or ()
    return next((at for depth in (3, 1) for at in (-3, -1) if len(shape) in (3, 4) and shape[at] == depth), None)


def _sides(spec: TensorSpec) -> tuple[int | str | None, ...]:
    shape = spec.shape or ()
    return shape[-2:] if _channel_axis(spec) == -3 else shape[-3:-1]


def _size(spec: TensorSpec, options: argparse.Namespace) -> tuple[int, ...]:
    sides = zip(_sides(spec), options.size or USUAL_SIZE, strict=False)
    return tuple(fixed if isinstance(fixed, int) else chosen for fixed, chosen in sides)


def leaves_size_open(spec: TensorSpec) -> bool:
    return not all(isinstance(side, int) for side in _sides(spec))


def least_side(spec: TensorSpec, options: argparse.Namespace) -> int:
    """How small a photograph may be decoded with no visible loss to the model."""
    return math.ceil(2 * max(_size(spec, options) or USUAL_SIZE) / (options.crop or 1))


def _centred(outer: tuple[int, ...], proportions: tuple[int, ...], fraction: float = 1) -> tuple[slice, ...]:
    """That fraction of the sides of the largest region of those proportions."""
    zoom = fraction * min(outer[0] / proportions[0], outer[1] / proportions[1])
    sides = (max(1, round(side * zoom)) for side in proportions)
    return tuple(
        slice((whole - side) // 2, (whole - side) // 2 + side) for whole, side in zip(outer, sides, strict=True)
    )


class Framing:
    """How a photograph is fitted to an input: which part of it is taken, and where in the input that is put."""

    def __init__(self, photograph: np.ndarray, spec: TensorSpec, options: argparse.Namespace) -> None:
        self.photograph, self._spec, self._options, self._size = photograph, spec, options, _size(spec, options)
        if _channel_axis(spec) is None or 0 in self._size:
            raise acl.Error(f"the model takes {spec}, not an image of 1 or 3 channels")
        if options.size not in (None, self._size):
            raise acl.Error(f"--size is {options.size[0]}x{options.size[1]}, but the model takes {spec}")
        sides = photograph.shape[:2]
        self._taken = _centred(sides, self._size, options.crop) if options.crop else _centred(sides, sides)
        self._put = _centred(self._size, sides if options.letterbox else self._size)

    def as_input(self, normalisation: Any, scaling: acl.QuantizationInfo | None) -> np.ndarray:
        """The photograph in the input's size, layout and type. `normalisation` is the file's own, if it has one."""
        shape, axis = self._spec.shape or (), _channel_axis(self._spec) or -1
        levels = np.full((*self._size, 3), self._options.pad_value, np.uint8)
        levels[self._put] = acl.resize(self.photograph[self._taken], levels[self._put].shape[:2], antialias=True)
        if shape[axis] == 1:
            levels = acl.convert_color(acl.convert_color(levels, "rgb", "gray"), "gray", "rgb")
        values = self._values(levels, normalisation, scaling, _IMAGENET if shape[axis] == 3 else (0, 1))
        values = values[..., ::-1] if self._options.bgr and shape[axis] == 3 else values[..., : shape[axis]]
        values = values.transpose((2, 0, 1) if axis == -3 else (0, 1, 2))
        return values[None] if len(shape) == 4 else values

    def _values(self, levels: np.ndarray, own: Any, scaling: acl.QuantizationInfo | None, usual: Any) -> np.ndarray:
        dtype, options = np.dtype(self._spec.dtype), self._options
        if dtype in (np.uint8, np.int8) and not (
            scaling and (options.mean or options.std or (own and dtype == np.int8))
        ):
            return levels if dtype == np.uint8 else (levels ^ 128).view(np.int8)
        if dtype not in (np.float16, np.float32) and not scaling:
            raise acl.Error(f"the model takes {self._spec}, not an image of bytes, codes, float16 or float32")
        mean, std = (
            np.broadcast_to(given or default, 3)
            for given, default in zip((options.mean, options.std), own or usual, strict=True)
        )
        real = acl.preprocess(
            levels, self._size, mean=mean.tolist(), std=std.tolist(), dtype="float32" if scaling else dtype
        )[0]
        return np.asarray(acl.quantize(real, scaling, dtype)) if scaling else real

    def in_photograph(self, boxes: np.ndarray, is_in_pixels: bool) -> np.ndarray:
        """Rows of (x1, y1, x2, y2), from fractions or pixels of the input to pixels of the photograph."""
        moved = np.empty_like(boxes)
        for axis, (taken, put) in enumerate(zip(self._taken, self._put, strict=True)):
            within = boxes[:, 1 - axis :: 2] * (1 if is_in_pixels else self._size[axis]) - put.start
            points = taken.start + within * (taken.stop - taken.start) / (put.stop - put.start)
            moved[:, 1 - axis :: 2] = points.clip(0, self.photograph.shape[axis])
        return moved
