"""Matrix products and dense layers: in blocks, or sum by sum where one factor has only a few lines."""

from __future__ import annotations

import math
from dataclasses import dataclass

from acl.ckw import DataType, Tile
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.gemm import VECTOR, Factor, Reader, write_gemm
from acl.cl._kernels.memory import Index, Memory, dot, merged, offset_of, unravel, widest_dividing
from acl.cl._kernels.numbers import limits
from acl.cl._kernels.output_stage import Finisher, centred, sum_type, zero_code
from acl.cl._kernels.reduction import Team
from acl.cl._kernels.sizes import estimate, known_at_most, same
from acl.core.quantization import QuantizationInfo
from acl.core.strides import Shape, Strides
from acl.core.tensor import TensorInfo
from acl.operators.matrix import FullyConnected, IntegerProduct, MatrixProduct

_MOST_THIN_LINES = 4


def write_matrix_product(builder: Builder, step: Step, chain: Chain) -> None:
    product = step.operator
    assert isinstance(product, MatrixProduct)
    a, b, addend = builder.tensors(step.inputs)
    bias, residual = (addend, None) if isinstance(product, IntegerProduct) else (None, addend)
    left = _Matrices.of(builder, "a", a, product.inputs[0], product.batch, product.rows, product.transpose_a)
    right = _Matrices.of(builder, "b", b, product.inputs[1], product.batch, product.columns, not product.transpose_b)
    _write(builder, left, right, product.depth, Finisher(builder, product.stage, bias, residual, chain))


def write_fully_connected(builder: Builder, step: Step, chain: Chain) -> None:
    layer = step.operator
    assert isinstance(layer, FullyConnected)
    x, weights, bias, residual, x_quantization, weight_scales = builder.tensors([*step.inputs, None][:6])
    left, right = (
        _Matrices(builder, name, memory, info, memory.layout.shape[:-1], memory.layout.strides)
        for name, memory, info in zip(("x", "weights"), (x, weights), layer.inputs, strict=False)
    )
    finisher = Finisher(builder, layer.stage, bias, residual, chain)
    if x_quantization:
        left.zero = finisher.rescale(x_quantization, weight_scales)
        # The lowest offset is the one that needs the widest sums.
        left.info = TensorInfo(left.info.shape, left.info.dtype, QuantizationInfo(1.0, limits(left.info.dtype)[0]))
    _write(builder, left, right, layer.depth, finisher)


@dataclass
class _Matrices:
    """A factor as lines along the depth. `shape` counts them, batches included, and `strides` ends with the depth's."""

    builder: Builder
    name: str
    memory: Memory
    info: TensorInfo
    shape: Shape
    strides: Strides
    zero: Tile | None = None  # The offset of its codes, if that is read at run time.

    @classmethod
    def of(
        cls,
        builder: Builder,
        name: str,
        memory: Memory,
        info: TensorInfo,
        batch: Shape,
        lines: int,
        is_transposed: bool,
    ) -> _Matrices:
        layout = memory.layout
        outer = layout._replace(shape=layout.shape[:-2], strides=layout.strides[:-2]).broadcast_strides(batch)
        across, along = (0, *layout.strides)[-2:]
        inner = (along, across) if is_transposed and info.ndim > 1 else (across, along)
        return cls(builder, name, memory, info, (*batch, lines), (*outer, *inner))

    def factor(self, batch_rank: int, depth: int, widest: int, data_type: DataType) -> Factor:
        """The first `batch_rank` axes are the batch, and the others run together as the lines."""
        *strides, depth_stride = self.strides
        batch_shape, batch_strides = self.shape[:batch_rank], strides[:batch_rank]
        extents, steps = merged(self.shape[batch_rank:], strides[batch_rank:])
        along_depth = not same(steps[-1], 1) or same(depth_stride, 1)
        width = widest_dividing(widest, depth if along_depth else extents[-1])
        others = steps if along_depth else (*steps[:-1], depth_stride)
        step, multiple = depth_stride if along_depth else 1, widest_dividing(width, *batch_strides, *others)

        def reader(batch: Index, line: Tile) -> Reader:
            base = offset_of(batch, batch_shape, batch_strides) + offset_of(line, extents, steps)
            zero = self.zero
            if zero is None:
                zero = zero_code(self.builder, self.name, self.info, line, 1 if along_depth else width)

            def read(k: Tile) -> Tile:
                return centred(self.memory.load(dot([k], [depth_stride], base), width, step, multiple), zero, data_type)

            return read

        return Factor(math.prod(extents), along_depth, width, reader)


def _write(builder: Builder, left: _Matrices, right: _Matrices, depth: int, finisher: Finisher) -> None:
    # If every batch has the same right factor, the batches are only more rows of the left.
    batch_rank = 0 if all(same(stride, 0) for stride in right.strides[:-2]) else len(right.shape) - 1
    if not batch_rank:
        right.shape, right.strides = right.shape[-1:], right.strides[-2:]
    batches, height, width = (
        math.prod(each) for each in (left.shape[:batch_rank], left.shape[batch_rank:], right.shape[batch_rank:])
    )
    is_thin = known_at_most(height, _MOST_THIN_LINES) or known_at_most(width, _MOST_THIN_LINES)
    data_type = sum_type(left.info, right.info, depth)
    rows, columns = (each.factor(batch_rank, depth, 1 if is_thin else VECTOR, data_type) for each in (left, right))

    def finish(batch: Index, row: Index, column: Index, sums: Tile) -> None:
        index = builder.index(dot((batch, row), (height * width, width), column))
        finisher.finish(index, sums, column, sums.width)

    if not is_thin:
        write_gemm(builder, batches, rows, columns, depth, data_type, finish)
        return
    longer = rows if estimate(height) > estimate(width) else columns
    team = Team(builder, batches * height * width, depth, terms_adjoin=longer.along_depth)
    batch, row, column = unravel(team.job, (batches, height, width))
    a, b = rows.reader(batch, builder.index(row)), columns.reader(batch, builder.index(column))
    nothing = builder.variable("nothing", data_type, 1, 0)
    (total,) = team.reduce(depth, [nothing], lambda k: [a(k) * b(k)], lambda x, y: [x[0] + y[0]])
    with team.leader():
        finish(batch, row, column, total)
