"""Products of two tensors, either of which may change between runs."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from acl.core import arguments
from acl.core.activation import ActivationLike
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.matrix.output_stage import OutputStage, Rounding, product_stage
from acl.operators.matrix.packing import Layout, Packing, plain_layout
from acl.operators.matrix.plans import Product, gemm_kernels
from acl.operators.matrix.tiles import TRANSPOSED_MR, Repeat
from acl.operators.sliding import ImageAxes
from acl.runtime.kernels import Program, Slot, workspace

A, B, ADDEND, OUT = range(4)

_FEW_ROWS = 32  # Too few to repay packing.
_SMALL_BYTES = 16 << 10  # A matrix that stays in the first cache as it is.
_SLICE_BYTES = 384 << 10  # Of packed matrices that are used while they are still in the second cache.
_WIDE_SLICE_BYTES = 3 << 19  # Where `a` is tall, and so takes long to read again for each slice.


class MatrixProduct(Operator):
    """`activation(alpha * a @ b + beta * residual)` by NumPy's rules. The residual is broadcast to the result.

    `b` is packed on every run, unless it is said to be constant.
    """

    kernels = gemm_kernels("gemm")
    _addend: ClassVar[str] = "residual"

    def __init__(
        self,
        a: TensorInfo,
        b: TensorInfo,
        residual: TensorInfo | None = None,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        alpha: float = 1.0,
        beta: float = 1.0,
        constant_b: bool = False,
        activation: ActivationLike = None,
        rounding: Rounding | str = Rounding.NEAREST_EVEN,
        quantization: QuantizationInfo | None = None,
        dtype: Any = None,
    ) -> None:
        self.transpose_a, self.transpose_b = map(
            arguments.flag, ("transpose_a", "transpose_b"), (transpose_a, transpose_b)
        )
        self.alpha, self.beta = map(_float32, ("alpha", "beta"), (alpha, beta))
        shape = self._read_shapes(a, b)
        self._bias = residual if self._addend == "bias" else None
        addend = None if self._bias or not residual else self._broadcast_addend(residual, shape, a)
        self.stage = product_stage(
            {"a": a, "b": b},
            shape,
            channels=self.columns,
            channel_axis=self._b_axes.positions[0],
            bias=self._bias,
            residual=addend,
            activation=activation,
            rounding=rounding,
            quantization=quantization,
            dtype=dtype,
        )
        if (self.alpha, self.beta) != (1, 1):
            if a.dtype.kind != "f":
                raise Error(f"alpha and beta must be 1 unless a and b are floats, got {alpha} and {beta} for {a}")
            addend = addend if self.beta else None
            self.stage = OutputStage(
                self.stage.result, self.alpha, activation=activation, residual=addend, residual_scale=self.beta
            )
        if arguments.flag("constant_b", constant_b):
            self.weights = (B, ADDEND) if self._addend == "bias" else (B,)
        self.inputs, self.outputs = (a, b, residual), (self.stage.result,)

    def _read_shapes(self, a: TensorInfo, b: TensorInfo) -> Shape:
        """Find each operand's axes, and return the result's shape."""
        if not a.ndim or not b.ndim:
            raise Error(f"a and b must have at least one axis, got {a} and {b}")
        self._a_axes, self._b_axes = _matrix_axes(a, self.transpose_a), _matrix_axes(b, not self.transpose_b)
        self.rows, _, _, self.depth = self._a_axes.extents(a.shape)
        self.columns, _, _, depth = self._b_axes.extents(b.shape)
        if depth != self.depth:
            raise Error(f"a must have as many columns as b has rows, got {self.depth} in {a} and {depth} in {b}")
        batch = _broadcast(a.shape[:-2], b.shape[:-2])
        if batch is None:
            raise Error(f"the batches of a and b must broadcast together, got {a} and {b}")
        self.batch = batch
        return (*batch, *[self.rows][: a.ndim - 1], *[self.columns][: b.ndim - 1])

    def _broadcast_addend(self, addend: TensorInfo, shape: Shape, a: TensorInfo) -> TensorInfo:
        if _broadcast(addend.shape, shape) != shape or (a.dtype.kind == "f" and addend.dtype != a.dtype):
            raise Error(f"{self._addend} must broadcast to the result, which is {shape} for an a of {a}, got {addend}")
        if addend.quantization and addend.quantization.is_per_channel:
            raise Error(f"{self._addend} must have one scale, got {addend}")
        return TensorInfo(shape, addend.dtype, addend.quantization)

    @functools.cached_property
    def packing(self) -> Packing | None:  # type: ignore[override]
        if not self.weights:
            return None
        packing = self._packing_of(self.inputs[B])
        packing.inputs = packing.inputs[: len(self.weights)]
        return packing

    def _packing_of(self, b: TensorInfo) -> Packing:
        layout = plain_layout(b, self.columns, self.depth)
        return Packing(b, self._bias, axes=self._b_axes, layout=layout, batch_rank=max(b.ndim - 2, 0))

    def accepts(self, index: int, strides: Strides) -> bool:
        return not (self.weights and index == B)

    def plan(self, strides: Sequence[Strides]) -> Program:
        packing = self.packing or self._packing_of(self.inputs[B])
        operands = [Slot(A), Slot(B), Slot(ADDEND) if self.stage.residual else None, Slot(OUT), None]
        if self.packing:
            return Program([(self._product(packing, packing.batch_strides, strides).plan(self.kernel), operands)])
        column_stride, _, _, depth_stride = self._b_axes.strides(strides[B])
        loose = self._product(packing, strides[B][:-2], strides)
        if self._needs_no_packing(packing, loose.rows, depth_stride, column_stride):
            return Program([(loose.with_loose_weights((depth_stride, column_stride)).plan(self.kernel), operands)])
        return self._in_slices(packing, loose.rows, strides)

    def _needs_no_packing(self, packing: Packing, rows: int, depth_stride: int, column_stride: int) -> bool:
        if self.inputs[B].dtype != np.float32:
            return False
        if packing.layout is Layout.COLUMNS:
            return depth_stride == 4
        if depth_stride == 4 and rows <= TRANSPOSED_MR:
            return True
        is_small = 4 * self.depth * self.columns <= _SMALL_BYTES and depth_stride % 1024 != 0
        return (column_stride == 4 or self.columns == 1) and (rows <= _FEW_ROWS or is_small)

    def _spread(self, strides: Sequence[Strides]) -> tuple[Strides, Strides, Strides]:
        """The strides of a, the residual and the result along (*batch, rows, the last axis)."""
        a, b, addend = self.inputs
        row_stride, _, _, depth_stride = self._a_axes.strides(strides[A])
        result = self.stage.result
        spread = [(*_stretched(a.shape[:-2], strides[A][:-2], len(self.batch)), row_stride, depth_stride)]
        residual = _stretched(addend.shape, strides[ADDEND], result.ndim) if self.stage.residual else (0,) * result.ndim
        for each in (residual, strides[OUT]):
            steps = iter(each[len(self.batch) :])
            spread.append((*each[: len(self.batch)], *(next(steps) if x.ndim > 1 else 0 for x in (a, b))))
        return spread[0], spread[1], spread[2]

    def _product(self, packing: Packing, matrix_strides: Strides, strides: Sequence[Strides]) -> Product:
        """For all of `b` or the slice of it that `packing` has."""
        rank = len(self.batch)
        *leading, last = zip(*self._spread(strides), strict=True)
        matrices = (*_stretched(packing.batch, matrix_strides, rank), 0)
        whole = self.inputs[B].shape[:-2]
        extents = [*self.batch, self.rows]
        for axis, (extent, part) in enumerate(zip(whole, packing.batch, strict=True), rank - len(whole)):
            extents[axis] = extents[axis] if part == extent else part
        axes = [
            Repeat(extent, (of_a, matrix, *rest, 0))
            for extent, matrix, (of_a, *rest) in zip(extents, matrices, leading, strict=True)
        ]
        return Product.of_rows(self.inputs[A], packing, self.stage, axes, last)

    def _in_slices(self, packing: Packing, rows: int, strides: Sequence[Strides]) -> Program:
        """Pack `b` and multiply: a slice at a time where that keeps it in the cache, along its batch or its columns."""
        b, size = self.inputs[B], packing.outputs[0].size
        axis = next((axis for axis, extent in enumerate(packing.batch) if extent > 1), None)
        unit = 1
        if axis is None and packing.layout is Layout.PANELS:
            axis, unit = self._b_axes.positions[0], packing.tiles.columns
        budget = _SLICE_BYTES if unit == 1 or rows <= packing.tiles.most_rows // 2 else _WIDE_SLICE_BYTES
        if axis is None or size <= 2 * budget or self._bias or (b.quantization and b.quantization.is_per_channel):
            return self._packed_and_multiplied(packing, strides)
        extent = b.shape[axis]
        length = max(extent * budget // size // unit, 2 // unit or 1) * unit

        @functools.cache
        def program(count: int) -> Program:
            part = TensorInfo((*b.shape[:axis], count, *b.shape[axis + 1 :]), b.dtype, b.quantization)
            return self._packed_and_multiplied(self._packing_of(part), strides)

        of_a, of_residual, of_out = (each[axis - b.ndim if unit == 1 else -1] for each in self._spread(strides))
        steps = (of_a if unit == 1 else 0, strides[B][axis], of_residual, of_out)
        return Program(
            (program(min(length, extent - start)), [Slot(index, start * step) for index, step in enumerate(steps)])
            for start in range(0, extent, length)
        )

    def _packed_and_multiplied(self, packing: Packing, strides: Sequence[Strides]) -> Program:
        pack = packing.program([strides[B], strides[ADDEND], (1,)])
        multiply = self._product(packing, packing.batch_strides, strides).plan(self.kernel)
        residual = Slot(ADDEND) if self.stage.residual else None
        steps = [
            (pack, [Slot(B), Slot(ADDEND), workspace()]),
            (multiply, [Slot(A), workspace(), residual, Slot(OUT), None]),
        ]
        return Program(steps, packing.outputs[0].size)  # type: ignore[arg-type]


class Gemm(MatrixProduct):
    """BLAS's `alpha * a @ b + beta * c`, for floats. With a beta of 0, `c` isn't read."""

    _addend = "c"

    def __init__(self, a: TensorInfo, b: TensorInfo, c: TensorInfo | None = None, **options: Any) -> None:
        if "f" not in (a.dtype.kind, b.dtype.kind):
            raise Error(f"a and b must be float32 or float16, got {a} and {b}; GEMMLowpMatrixMultiplyCore takes 8 bits")
        super().__init__(a, b, c, **options)


class IntegerProduct(MatrixProduct):
    """`a @ b + bias` for 8-bit factors. Without a quantization or a type, the result is the int32 sums."""

    _addend = "bias"

    def __init__(
        self,
        a: TensorInfo,
        b: TensorInfo,
        bias: TensorInfo | None = None,
        *,
        quantization: QuantizationInfo | None = None,
        dtype: Any = None,
        **options: Any,
    ) -> None:
        if "f" in (a.dtype.kind, b.dtype.kind):
            raise Error(f"a and b must be uint8 or int8, got {a} and {b}; GEMM takes floats")
        dtype = np.int32 if dtype is None and quantization is None else dtype
        super().__init__(a, b, bias, quantization=quantization, dtype=dtype, **options)


def _float32(name: str, value: Any) -> float:
    if abs(arguments.real(name, value)) > float(np.finfo(np.float32).max):
        raise arguments.refusal(name, value, "a number within the range of float32")
    return float(np.float32(value))


def _matrix_axes(info: TensorInfo, is_depth_first: bool) -> ImageAxes:
    """Reads a factor as (rows or columns, 1, 1, depth)."""
    last = info.ndim - 1
    free, depth = (None, 0) if info.ndim == 1 else (last, last - 1) if is_depth_first else (last - 1, last)
    return ImageAxes((free, None, None, depth))


def _broadcast(first: Shape, second: Shape) -> Shape | None:
    rank = max(len(first), len(second))
    pairs = list(zip(*((1,) * (rank - len(shape)) + shape for shape in (first, second)), strict=True))
    return (
        tuple(math.prod(set(pair)) for pair in pairs)
        if all(1 in pair or len(set(pair)) == 1 for pair in pairs)
        else None
    )


def _stretched(shape: Shape, strides: Strides, rank: int) -> Strides:
    """The strides once the tensor is broadcast to that rank."""
    return (0,) * (rank - len(shape)) + tuple(
        stride * (extent != 1) for extent, stride in zip(shape, strides, strict=True)
    )
