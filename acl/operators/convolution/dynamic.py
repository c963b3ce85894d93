"""The convolution of a dynamically quantized model, whose input gets its scale and offset during the run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from acl.core.tensor import Strides, TensorInfo
from acl.operators.convolution import gemm
from acl.operators.convolution.base import RESIDUAL, WEIGHTS, X
from acl.operators.convolution.operands import Operands
from acl.operators.convolution.operator import Convolution, ConvolutionMethod
from acl.runtime.kernels import Program, Slot

X_QUANTIZATION, WEIGHT_SCALES, OUT = range(4, 7)


class DynamicConvolution(Convolution):
    """From codes with a scale of 1 to float32. The last two inputs are as for `FullyConnected`.

    It is always a matrix product, since only that kernel reads them.
    """

    def __init__(
        self,
        x: TensorInfo,
        weights: TensorInfo,
        bias: TensorInfo | None,
        residual: TensorInfo | None,
        x_quantization: TensorInfo,
        weight_scales: TensorInfo,
        **options: Any,
    ) -> None:
        super().__init__(x, weights, bias, residual, **options)
        is_pointwise = self.vertical.size == self.horizontal.size == 1
        self.method = ConvolutionMethod.GEMM if is_pointwise else ConvolutionMethod.GEMM_CONV2D
        self.inputs += (x_quantization, weight_scales)

    def accepts(self, index: int, strides: Strides) -> bool:
        return index in (X, RESIDUAL, OUT)

    def plan(self, strides: Sequence[Strides]) -> Program:
        operands = Operands.of(self, (*strides[:X_QUANTIZATION], strides[OUT]))
        product = gemm.product(self, operands, unfolds=self.method is ConvolutionMethod.GEMM)
        plan = product._replace(has_weight_scales=True).plan(self.kernel)
        residual, unpacked_bias = Slot(RESIDUAL) if self.stage.residual else None, None
        slots = Slot(X), Slot(WEIGHTS), residual, Slot(OUT), Slot(X_QUANTIZATION), unpacked_bias, Slot(WEIGHT_SCALES)
        return Program([(plan, slots)])
