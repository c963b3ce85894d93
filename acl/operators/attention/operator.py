"""Attention with its keys and its mask transposed, as the graph's lowering lays them out."""

from __future__ import annotations

from collections.abc import Sequence

from acl.core.tensor import Strides, TensorInfo
from acl.operators.attention import dot_product
from acl.operators.base import Operator
from acl.runtime.kernels import Program, Slot


def _turned(each: tuple[int, ...]) -> tuple[int, ...]:
    return each and (*each[:-2], each[-1], each[-2])


class Attention(Operator):
    """`softmax(scale * q @ k + mask.mT) @ v` in float32, for operands with the same leading axes."""

    def __init__(
        self, q: TensorInfo, k: TensorInfo, v: TensorInfo, mask: TensorInfo | None, *, scale: float, guarded: bool
    ) -> None:
        keys, bias = TensorInfo(_turned(k.shape), k.dtype), mask and TensorInfo(_turned(mask.shape), mask.dtype)
        self._attention = dot_product.Attention(q, keys, v, bias, scale=scale, guarded=guarded)
        self.inputs, self.outputs, self.kernel = (q, k, v, mask), self._attention.outputs, self._attention.kernel

    def accepts(self, index: int, strides: Strides) -> bool:
        return index in (1, 2, 3) or strides[-1] == 4

    def plan(self, strides: Sequence[Strides]) -> Program:
        q, k, v, mask, result = strides
        program = self._attention.program([q, _turned(k), v, _turned(mask), (), (), (), (), result])
        return Program([(program, [*map(Slot, range(4)), None, None, None, None, Slot(4)])])
