"""Filters images by a large matrix, through the FFT."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core.border import BorderMode
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.signal.tiles import Tiles, images, tile_kernel
from acl.operators.sliding import ImageAxes, Slide
from acl.operators.steps import Regions, Step
from acl.runtime.kernels import Program, Slot

CORRELATE = tile_kernel("fft_correlation")


def plan_correlation(
    x: TensorInfo,
    result: TensorInfo,
    axes: ImageAxes,
    strides: Sequence[Strides],
    matrix: np.ndarray,
    window: tuple[int, int],
    border: BorderMode,
    border_value: float,
) -> Program:
    """Every channel of the first operand, into the second. `matrix` is dense float32, anchored at `window // 2`.

    `x` is uint8, uint16 or float32, and `result` may also be int16; integers round to nearest and saturate.
    """
    batch, *extents, channels = axes.extents(x.shape)
    weights, regions = TensorInfo(window, "float32"), Regions()
    slides = [
        Slide(extent, size, 1, 1, size // 2, (size - 1) // 2, extent)
        for extent, size in zip(extents, weights.shape, strict=True)
    ]
    tiles = Tiles(weights, ImageAxes.of("matrix", weights, DataLayout.NHWC), slides)
    taps, spectra = (regions.take(each.nbytes) for each in tiles.outputs)
    correlate = tiles.correlation(
        CORRELATE,
        images(x, axes, strides[0]),
        images(result, axes, strides[1]),
        batch=batch,
        groups=channels,
        shares_filters=True,
        border=border,
        border_value=border_value,
    )
    steps: list[Step] = [
        (tiles.program(), [matrix, taps, spectra]),
        (correlate, [Slot(0), taps, spectra, None, Slot(1)]),
    ]
    return Program(steps, regions.size)
