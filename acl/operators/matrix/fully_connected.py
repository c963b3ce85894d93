"""A dense layer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core import arguments
from acl.core.activation import ActivationLike
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.records import cached_property
from acl.core.strides import StridedAxis
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DTypeLike
from acl.operators.base import Operator
from acl.operators.matrix.output_stage import Rounding, product_stage
from acl.operators.matrix.packing import Packing, plain_layout
from acl.operators.matrix.plans import Product, gemm_kernels
from acl.operators.matrix.register_tile import Precision
from acl.operators.sliding import ImageAxes
from acl.runtime.kernels import Program, Slot

X, WEIGHTS, BIAS, RESIDUAL, X_QUANTIZATION, WEIGHT_SCALES = range(6)


class FullyConnected(Operator):
    """`activation(x @ weights.T + bias + residual)` over x's last axis.

    With `x_quantization`, the float32 pair (scale, offset) of x is read at run time, and the result is float32. So
    may the weights' scales be, so that a model's layers of one shape share a plan. `weight_scales` is among `inputs`
    only if it is given.
    """

    kernels = gemm_kernels("fully_connected")
    weights = (WEIGHTS, BIAS)

    def __init__(
        self,
        x: TensorInfo,
        weights: TensorInfo,
        bias: TensorInfo | None = None,
        residual: TensorInfo | None = None,
        x_quantization: TensorInfo | None = None,
        weight_scales: TensorInfo | None = None,
        *,
        activation: ActivationLike = None,
        rounding: Rounding | str = Rounding.NEAREST_EVEN,
        quantization: QuantizationInfo | None = None,
        dtype: DTypeLike | None = None,
        precision: Precision | str = Precision.FLOAT32,
        mixes_floats: bool = False,
    ) -> None:
        if weights.ndim != 2 or x.shape[-1:] != weights.shape[1:]:
            raise Error(f"weights must be (out, in), where in is the last extent of x, got {weights} for an x of {x}")
        self.columns, self.depth = weights.shape
        self.precision = arguments.member("precision", precision, Precision)
        self.stage = product_stage(
            {"x": x, "weights": weights},
            (*x.shape[:-1], self.columns),
            channels=self.columns,
            channel_axis=0,
            bias=bias,
            residual=residual,
            activation=activation,
            rounding=rounding,
            quantization=quantization,
            dtype=dtype,
            mixes_floats=mixes_floats,
        )
        is_dequantized = x.quantization and self.stage.result.dtype == np.float32
        if x_quantization and not (is_dequantized and x_quantization == TensorInfo(2, np.float32)):
            raise Error(f"x_quantization must be float32 (2,), for codes that give floats, got {x_quantization}")
        self.inputs, self.outputs = (x, weights, bias, residual, x_quantization), (self.stage.result,)
        if weight_scales:
            if not x_quantization or weight_scales != TensorInfo(self.columns, np.float32):
                raise Error(
                    f"weight_scales must be float32 {(self.columns,)}, with x_quantization, got {weight_scales}"
                )
            if any(
                each and (each.is_per_channel or each.scale != 1) for each in (x.quantization, weights.quantization)
            ):
                raise Error(f"x and weights must have a scale of 1 under weight_scales, got {x} and {weights}")
            self.inputs += (weight_scales,)

    @cached_property
    def packing(self) -> Packing:  # type: ignore[override]
        weights, bias = self.inputs[WEIGHTS], self.inputs[BIAS]
        layout = plain_layout(weights, self.columns, self.depth)
        return Packing(weights, bias, axes=ImageAxes((0, None, None, 1)), layout=layout, precision=self.precision)

    def accepts(self, index: int, strides: Strides) -> bool:
        return index in (X, BIAS, RESIDUAL, len(self.inputs))

    def plan(self, strides: Sequence[Strides]) -> Program:
        return self._program(self._product(strides))

    def plan_unpacked(self, strides: Sequence[Strides]) -> Program | None:
        column_stride, depth_stride = strides[WEIGHTS]
        product = self._product(strides).without_packing(depth_stride, column_stride)
        return self._program(product) if product and strides[BIAS] in ((), (4,)) else None

    def _product(self, strides: Sequence[Strides]) -> Product:
        x, result = self.inputs[X], self.stage.result
        *leading, last = zip(strides[X], strides[RESIDUAL] or (0,) * x.ndim, strides[len(self.inputs)], strict=True)
        axes = [
            StridedAxis(extent, (of_x, 0, of_residual, of_out, 0))
            for extent, (of_x, of_residual, of_out) in zip(result.shape, leading, strict=False)
        ]
        return Product.of_rows(x, self.packing, self.stage, axes, last)

    def _program(self, product: Product) -> Program:
        def slot(index: int) -> Slot | None:
            return Slot(index) if index < len(self.inputs) and self.inputs[index] else None

        bias, scales = slot(BIAS) if product.unpacked_strides else None, slot(WEIGHT_SCALES)
        plan = product._replace(has_weight_scales=scales is not None).plan(self.kernel)
        out = Slot(len(self.inputs))
        return Program([(plan, [slot(X), slot(WEIGHTS), slot(RESIDUAL), out, slot(X_QUANTIZATION), bias, scales])])
