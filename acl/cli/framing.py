"""From a photograph's pixels to a model's input."""

from __future__ import annotations

import argparse
import math

import numpy as np

import acl
from acl.graph import TensorSpec

USUAL_SIZE = 224, 224
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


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


def as_input(image: np.ndarray, spec: TensorSpec, options: argparse.Namespace) -> np.ndarray:
    """The photograph in the size, layout and type of that input."""
    shape, axis, size = spec.shape or (), _channel_axis(spec), _size(spec, options)
    if axis is None or spec.dtype not in (np.uint8, np.float16, np.float32):
        raise acl.Error(f"the model takes {spec}, not an image of 1 or 3 channels in uint8, float16 or float32")
    if options.size not in (None, size):
        raise acl.Error(f"--size is {options.size[0]}x{options.size[1]}, but the model takes {spec}")

    image = acl.resize(_centre(image, size, options.crop) if options.crop else image, size, antialias=True)
    channels, mean, std = shape[axis], options.mean or _IMAGENET_MEAN, options.std or _IMAGENET_STD
    if channels == 1:
        image = acl.convert_color(acl.convert_color(image, "rgb", "gray"), "gray", "rgb")
        mean, std = options.mean or 0, options.std or 1
    if spec.dtype != np.uint8:
        image = acl.preprocess(image, size, mean=mean, std=std, dtype=spec.dtype)[0]
    image = image[..., :channels].transpose((2, 0, 1) if axis == -3 else (0, 1, 2))
    return image[None] if len(shape) == 4 else image


def _centre(image: np.ndarray, size: tuple[int, ...], fraction: float) -> np.ndarray:
    """That fraction of the sides of the largest region with the proportions of `size`."""
    zoom = fraction * min(image.shape[0] / size[0], image.shape[1] / size[1])
    height, width = (max(1, round(side * zoom)) for side in size)
    top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
    return image[top : top + height, left : left + width]
