"""Products of two tensors, either of which may change between runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from acl.core import arguments
from acl.core.activation import ActivationLike
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.records import cached_property
from acl.core.sizes import float32, maximum
from acl.core.strides import StridedAxis, broadcast_shape, broadcast_strides
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.core.types import DTypeLike
from acl.operators.base import Operator
from acl.operators.matrix.multipliers import LARGEST_FLOAT32, Multipliers
from acl.operators.matrix.output_stage import OutputStage, Rounding, product_stage
from acl.operators.matrix.packing import Layout, Packing, plain_layout
from acl.operators.matrix.plans import FEW_ROWS, Product, gemm_kernels
from acl.operators.matrix.register_tile import Precision
from acl.operators.matrix.turns import in_turns
from acl.operators.sliding import ImageAxes
from acl.runtime.caches import caches
from acl.runtime.kernels import Program, Slot, workspace

A, B, ADDEND, OUT = range(4)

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
        dtype: DTypeLike | None = None,
        precision: Precision | str = Precision.FLOAT32,
    ) -> None:
        self.transpose_a = arguments.flag("transpose_a", transpose_a)
        self.transpose_b = arguments.flag("transpose_b", transpose_b)
        self.alpha, self.beta = _float32("alpha", alpha), _float32("beta", beta)
        self.precision = arguments.member("precision", precision, Precision)
        shape = self._read_shapes(a, b)
        self._bias = residual if self._addend == "bias" else None
        addend = self._broadcast_addend(residual, shape, a) if residual and not self._bias else None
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
            self.stage = OutputStage(
                self.stage.result,
                None if self.alpha == 1 else Multipliers.one(self.alpha),
                activation=activation,
                residual=addend if self.beta else None,
                residual_scale=self.beta,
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
        batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
        if batch is None:
            raise Error(f"the batches of a and b must broadcast together, got {a} and {b}")
        self.batch = batch
        # A factor that is a vector gives the result no axis.
        rows = (self.rows,) if a.ndim > 1 else ()
        columns = (self.columns,) if b.ndim > 1 else ()
        return (*batch, *rows, *columns)

    def _broadcast_addend(self, addend: TensorInfo, shape: Shape, a: TensorInfo) -> TensorInfo:
        if broadcast_shape(addend.shape, shape) != shape or (a.dtype.kind == "f" and addend.dtype != a.dtype):
            raise Error(f"{self._addend} must broadcast to the result, which is {shape} for an a of {a}, got {addend}")
        if addend.quantization and addend.quantization.is_per_channel:
            raise Error(f"{self._addend} must have one scale, got {addend}")
        return TensorInfo(shape, addend.dtype, addend.quantization)

    @cached_property
    def packing(self) -> Packing | None:  # type: ignore[override]
        if not self.weights:
            return None
        packing = self._packing_of(self.inputs[B])
        packing.inputs = packing.inputs[: len(self.weights)]
        return packing

    def _packing_of(self, b: TensorInfo) -> Packing:
        layout, precision = plain_layout(b, self.columns, self.depth), self.precision
        if precision is Precision.FLOAT16 and not self.weights and self.rows <= FEW_ROWS:
            precision = Precision.FLOAT32  # Rounding `b` on every run would take longer than halves save.
        return Packing(
            b, self._bias, axes=self._b_axes, layout=layout, batch_rank=max(b.ndim - 2, 0), precision=precision
        )

    def accepts(self, index: int, strides: Strides) -> bool:
        return not (self.weights and index == B)

    def plan(self, strides: Sequence[Strides]) -> Program:
        packing = self.packing or self._packing_of(self.inputs[B])
        operands = [Slot(A), Slot(B), Slot(ADDEND) if self.stage.residual else None, Slot(OUT), None]
        if self.packing:
            return Program([(self._product(packing, packing.batch_strides, strides).plan(self.kernel), operands)])
        column_stride, _, _, depth_stride = self._b_axes.strides(strides[B])
        product = self._product(packing, strides[B][:-2], strides)
        if unpacked := product.without_packing(depth_stride, column_stride):
            return Program([(unpacked.plan(self.kernel), operands)])
        return self._in_slices(packing, product.rows, strides)

    def _spread(self, strides: Sequence[Strides]) -> tuple[Strides, Strides, Strides]:
        """The strides of a, the residual and the result along (*batch, rows, the last axis)."""
        (a, b, addend), result, rank = self.inputs, self.stage.result, len(self.batch)

        def with_both_axes(of_result: Strides) -> Strides:
            row_stride = of_result[rank] if a.ndim > 1 else 0
            column_stride = of_result[-1] if b.ndim > 1 else 0
            return (*of_result[:rank], row_stride, column_stride)

        row_stride, _, _, depth_stride = self._a_axes.strides(strides[A])
        of_a = (*broadcast_strides(a.shape[:-2], strides[A][:-2], self.batch), row_stride, depth_stride)
        of_residual = (0,) * result.ndim
        if self.stage.residual:
            of_residual = broadcast_strides(addend.shape, strides[ADDEND], result.shape)
        return of_a, with_both_axes(of_residual), with_both_axes(strides[OUT])

    def _product(
        self, packing: Packing, matrix_strides: Strides, strides: Sequence[Strides], sliced_axis: int | None = None
    ) -> Product:
        """For all of `b`, or for the slice of its batch that `packing` has. `sliced_axis` counts from the end."""
        *leading, last = zip(*self._spread(strides), strict=True)
        matrices = (*broadcast_strides(packing.batch, matrix_strides, self.batch), 0)
        batch = list(self.batch)
        if sliced_axis is not None:
            batch[sliced_axis] = packing.batch[sliced_axis]
        axes = [
            StridedAxis(extent, (of_a, matrix, of_residual, of_out, 0))
            for extent, matrix, (of_a, of_residual, of_out) in zip((*batch, self.rows), matrices, leading, strict=True)
        ]
        return Product.of_rows(self.inputs[A], packing, self.stage, axes, last)

    def _in_slices(self, packing: Packing, rows: int, strides: Sequence[Strides]) -> Program:
        """Pack `b` and multiply: a slice at a time where that keeps it in the cache, along its batch or its columns."""
        b, size = self.inputs[B], packing.outputs[0].size
        budget = caches().l2 * 3 // 4
        if size <= 2 * budget or self._bias or (b.quantization and b.quantization.is_per_channel):
            return self._packed_and_multiplied(packing, strides)
        of_a, of_residual, of_out = self._spread(strides)
        axis = next((axis for axis, extent in enumerate(packing.batch) if extent > 1), None)
        if axis is not None:
            # Two matrices at least, so that threads can share a slice.
            length = maximum(b.shape[axis] * budget // size, 2)
            sliced_axis = axis - len(packing.batch)
            moves = (of_a[axis - b.ndim], strides[B][axis], of_residual[axis - b.ndim], of_out[axis - b.ndim])
        else:
            if rows > packing.tile.max_mc // 2:
                budget = _WIDE_SLICE_BYTES
            axis, sliced_axis, nr = self._b_axes.positions[0], None, packing.tile.nr
            if axis is None or packing.layout is not Layout.PANELS or size <= 2 * budget:
                return self._packed_and_multiplied(packing, strides)
            length = maximum(self.columns * budget // size // nr, 1) * nr
            moves = (0, strides[B][axis], of_residual[-1], of_out[-1])

        def program(count: int) -> Program:
            part = TensorInfo((*b.shape[:axis], count, *b.shape[axis + 1 :]), b.dtype, b.quantization)
            return self._packed_and_multiplied(self._packing_of(part), strides, sliced_axis)

        return in_turns(program, b.shape[axis], length, moves)

    def _packed_and_multiplied(
        self, packing: Packing, strides: Sequence[Strides], sliced_axis: int | None = None
    ) -> Program:
        pack = packing.program([strides[B], strides[ADDEND], (1,)])
        multiply = self._product(packing, packing.batch_strides, strides, sliced_axis).plan(self.kernel)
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
        dtype: DTypeLike | None = None,
        **options: Any,
    ) -> None:
        if "f" in (a.dtype.kind, b.dtype.kind):
            raise Error(f"a and b must be uint8 or int8, got {a} and {b}; GEMM takes floats")
        dtype = np.int32 if dtype is None and quantization is None else dtype
        super().__init__(a, b, bias, quantization=quantization, dtype=dtype, **options)


def _float32(name: str, value: object) -> float:
    number = arguments.real(name, value)
    if abs(number) > LARGEST_FLOAT32:
        raise arguments.refusal(name, value, "a number within the range of float32")
    return float32(number)


def _matrix_axes(info: TensorInfo, is_depth_first: bool) -> ImageAxes:
    """Reads a factor as (rows or columns, 1, 1, depth)."""
    if info.ndim == 1:
        return ImageAxes((None, None, None, 0))
    first, second = info.ndim - 2, info.ndim - 1
    return ImageAxes((second, None, None, first) if is_depth_first else (first, None, None, second))
