"""A layer's convolution through the FFT."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.convolution.base import BIAS, OUT, WEIGHTS, ConvolutionBase, X
from acl.operators.elementwise.unary import Activation
from acl.operators.movement.shapes import Copy
from acl.operators.signal.tiles import Tiles, images, tile_kernel
from acl.operators.steps import Step
from acl.runtime.kernels import Program, Slot

_LARGEST_SPAN = 1 << 16  # A tile is larger, and dilation makes a span long at no cost in weights.


class _Packing(Operator):
    """The weights' taps and spectra, and after the taps a copy of any bias."""

    def __init__(self, tiles: Tiles, bias: TensorInfo | None) -> None:
        self._tiles, self.kernels = tiles, tiles.kernels  # type: ignore[misc]
        taps, spectra = tiles.outputs
        self.bias_offset = taps.nbytes
        self.inputs = (tiles.inputs[0], bias)
        self.outputs = (TensorInfo((taps.size + (bias.size if bias else 0),), "float32"), spectra)

    def accepts(self, index: int, strides: Strides) -> bool:
        return index == 0

    def plan(self, strides: Sequence[Strides]) -> Program:
        steps = [(self._tiles.plan(strides[:1]), [Slot(0), Slot(2), Slot(3)])]
        if bias := self.inputs[1]:
            steps.append((Copy(bias).program(), [Slot(1), Slot(2, self.bias_offset)]))
        return Program(steps)


class SpectralConvolution(ConvolutionBase):
    kernels = (tile_kernel("fp32_fft_convolution"),)
    packing: _Packing

    def __init__(
        self,
        x: TensorInfo,
        weights: TensorInfo,
        bias: TensorInfo | None = None,
        residual: TensorInfo | None = None,
        **options: Any,
    ) -> None:
        super().__init__(x, weights, bias, residual, **options)
        for name, info in (("x", x), ("weights", weights), ("bias", bias), ("out", self.outputs[0])):
            if info and info.dtype != np.float32:
                raise Error(f"{name} must be float32, got {info}")
        if residual:
            raise Error(f"residual must be None, got {residual}")
        if weights.size == 0 or x.size == 0:
            raise Error(f"x and weights must have elements, got {x} and {weights}")
        if self.vertical.span > _LARGEST_SPAN or self.horizontal.span > _LARGEST_SPAN:
            raise Error(f"a filter must span at most {_LARGEST_SPAN} pixels, got {weights} with {self.info}")
        self._tiles = Tiles(weights, self.weight_axes, self.slides)
        self.packing = _Packing(self._tiles, bias)

    def accepts(self, index: int, strides: Strides) -> bool:
        return index == X

    def plan(self, strides: Sequence[Strides]) -> Program:
        result = self.outputs[0]
        x, out = images(self.inputs[X], self.axes, strides[X]), images(result, self.axes, strides[OUT])
        correlate = self._tiles.correlation(self.kernel, x, out, batch=self.batch, groups=self.info.groups)
        taps, spectra = Slot(WEIGHTS), Slot(BIAS)
        bias = Slot(WEIGHTS, self.packing.bias_offset) if self.inputs[BIAS] else None
        steps: list[Step] = [(correlate, [Slot(X), taps, spectra, bias, Slot(OUT)])]
        if self.info.activation:
            steps.append((Activation(result, activation=self.info.activation).program(), [Slot(OUT), Slot(OUT)]))
        return Program(steps)
