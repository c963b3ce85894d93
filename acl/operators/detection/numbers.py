"""Operands as the detection kernels see them: real numbers, in any order and of any type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from acl.core import arguments
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.records import NamedTuple
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DTypeLike
from acl.operators.base import require_per_tensor
from acl.operators.reduction.stream import StreamView, real_stream
from acl.operators.steps import Regions
from acl.runtime.kernels import Slot

COUNT = TensorInfo((), "int64")  # The output that says how many results there are.


class Numbers(NamedTuple):
    slot: Slot
    view: StreamView
    quantization: QuantizationInfo | None = None

    @staticmethod
    def of(index: int, info: TensorInfo, strides: Strides | None = None) -> Numbers:
        return Numbers(Slot(index), StreamView.of(info, strides), info.quantization)

    @staticmethod
    def temporary(memory: Regions, shape: Sequence[int], dtype: DTypeLike = "float32") -> Numbers:
        info = TensorInfo(tuple(shape), dtype)
        return Numbers(memory.take(info.nbytes), StreamView.of(info))

    def reshaped(self, *shape: int) -> Numbers:
        """For contiguous ones."""
        return self._replace(view=StreamView.of(TensorInfo(shape, self.view.dtype)))

    def strided(self, shape: Sequence[int], strides: Sequence[int]) -> Numbers:
        return self._replace(view=StreamView(tuple(shape), tuple(strides), self.view.dtype))

    def repeated(self, axis: int, count: int) -> Numbers:
        """With a new axis, along which they repeat."""
        shape, strides, _ = self.view
        return self.strided((*shape[:axis], count, *shape[axis:]), (*strides[:axis], 0, *strides[axis:]))

    def by_class(self) -> Numbers:
        """From scores of (images, boxes, classes) to (images, classes, boxes)."""
        return self._replace(view=self.view.with_last([1]))

    def reader(self, working: DTypeLike) -> dict[str, Any]:
        return real_stream(self.view, self.quantization, working)

    def writer(self, working: DTypeLike) -> dict[str, Any]:
        return real_stream(self.view, self.quantization, working, writes=True)


def no_stream() -> dict[str, Any]:
    """For an operand that is absent."""
    return StreamView.dense("f8").stream("f8")


def require_shape(name: str, info: TensorInfo, shape: Sequence[int | None], meaning: str) -> None:
    """None stands for any extent. The kernels count boxes and classes in 32 bits."""
    require_per_tensor(name, info)
    pairs = zip(info.shape, shape, strict=False)
    if info.ndim != len(shape) or any(wanted is not None and extent != wanted for extent, wanted in pairs):
        raise Error(f"{name} must have the shape {meaning}, got {info}")
    if any(extent > arguments.LARGEST_OPTION for extent in info.shape):
        raise Error(f"each axis of {name} must have fewer than 2**31 elements, got {info}")


def require_reals(**infos: TensorInfo) -> None:
    for name, info in infos.items():
        require_per_tensor(name, info)
        if info.dtype.kind != "f" and not info.quantization:
            raise Error(f"{name} must be floats or quantized, got {info}")


def capacity_of(shape: Sequence[int] | None, default: int) -> int:
    """The rows of a class's first output, if that isn't empty."""
    return shape[0] if shape else default
