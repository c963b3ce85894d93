"""Copies, permutations, concatenation, padding and the like: a kernel for each of the operator's `moves`."""

from __future__ import annotations

from collections.abc import Iterator

from acl.cl._kernels.builder import Builder
from acl.cl._kernels.elementwise import Chain, Copy, Step, write_elementwise
from acl.cl._kernels.sizes import same
from acl.core.tensor import TensorInfo
from acl.operators.base import Operator
from acl.operators.elementwise.addition import Addition
from acl.operators.movement.base import Movement, View


def write_movement(builder: Builder, step: Step, chain: Chain) -> None:
    moves = [(source, target) for source, target in _moves(builder, step) if not any(same(n, 0) for n in target.shape)]
    for position, (source, target) in enumerate(moves):
        if position:
            builder.next_kernel("movement")
        given, result = _part(builder, source), _part(builder, target)
        x, new = TensorInfo(target.shape, target.info.dtype), target.info.quantization
        old = source.info.quantization
        operator: Operator = Copy(x)
        if old and new and not old.is_per_channel and old != new:
            operator = Addition(TensorInfo(x.shape, x.dtype, old), 0, quantization=new)
        move = Step(operator, (given, None)[: len(operator.inputs)], (result,))
        write_elementwise(builder, Chain(builder, target.shape, [move], [result], None))


def _moves(builder: Builder, step: Step) -> Iterator[tuple[View, View]]:
    """A view's `base` is a tensor's number here. A result that the operator can't write in place is staged."""
    movement = step.operator
    assert isinstance(movement, Movement)

    def view(number: int, info: TensorInfo) -> View:
        strides = tuple(stride * info.dtype.itemsize for stride in builder.layout(number).strides)
        return View(number, info, info.shape, strides)

    views, staged = [], []
    for index, (number, info) in enumerate(zip((*step.inputs, *step.outputs), movement.operands, strict=True)):
        assert number is not None and info is not None
        views.append(view(number, info))
        if not builder.layout(number).is_contiguous and not movement.accepts(index, views[-1].strides):
            assert number in step.outputs
            staged.append((view(builder.temporary(info.shape, info.dtype), info), views[-1]))
            views[-1] = staged[-1][0]
    yield from movement.moves(*views)
    yield from staged


def _part(builder: Builder, view: View) -> int:
    size = view.info.dtype.itemsize
    whole = builder.tensor(view.base) if type(view.base) is int else builder.table(view.base)  # type: ignore[arg-type]
    return builder.part(whole, view.shape, tuple(stride // size for stride in view.strides), view.offset // size)
