"""The two methods that are plain matrix products: windows are unfolded into rows, or read where they lie."""

from __future__ import annotations

from collections.abc import Sequence

from acl.core.strides import StridedAxis
from acl.core.tensor import Strides
from acl.operators.convolution.base import BIAS, WEIGHTS, ConvolutionBase, X
from acl.operators.convolution.operands import Operands, as_program
from acl.operators.matrix.plans import Product
from acl.runtime.kernels import Program, Slot


def plan_unfolded(op: ConvolutionBase, strides: Sequence[Strides]) -> Program:
    return as_program(op, product(op, Operands.of(op, strides), unfolds=True).plan(op.kernel))


def plan_indirect(op: ConvolutionBase, strides: Sequence[Strides]) -> Program:
    return as_program(op, product(op, Operands.of(op, strides), unfolds=False).plan(op.kernel))


def plan_unpacked(op: ConvolutionBase, strides: Sequence[Strides]) -> Program | None:
    """For 1x1 filters over so few pixels that packing wouldn't pay."""
    if op.info.groups > 1 or not _is_pointwise(op) or strides[BIAS] not in ((), (4,)):
        return None
    column_stride, _, _, depth_stride = op.weight_axes.strides(strides[WEIGHTS])
    found = product(op, Operands.of(op, strides), unfolds=True).without_packing(depth_stride, column_stride)
    return as_program(op, found.plan(op.kernel), Slot(BIAS) if op.inputs[BIAS] else None) if found else None


def _is_pointwise(op: ConvolutionBase) -> bool:
    return not any(slide.size > 1 or slide.before or slide.after for slide in op.slides)


def product(op: ConvolutionBase, operands: Operands, unfolds: bool) -> Product:
    x, slides, images = op.inputs[X], (op.vertical, op.horizontal), operands.images
    outer = [operands.groups, operands.batch]
    if not _is_pointwise(op):
        return Product(x, operands.packing, op.stage, outer, *slides, images, unfolds)
    for slide, of_x, of_residual, of_out in zip(slides, *images, strict=False):
        outer.append(StridedAxis(slide.outputs, (of_x * slide.stride, 0, of_residual, of_out, 0)))
    return Product.of_rows(x, operands.packing, op.stage, outer, tuple(image[2] for image in images))
