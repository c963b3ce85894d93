"""Reading and writing at indices. One that is out of range is refused before anything is written."""

from __future__ import annotations

from acl.core.quantization import QuantizationInfo
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.movement import indexing

__all__ = ["Gather", "Scatter", "gather", "scatter", "take"]


class Gather(Function):
    """Takes the slices at some indices along an axis, as `take` does."""

    _operator = indexing.Gather

    def configure(self, x: TensorLike, indices: TensorLike, out: TensorLike, axis: int = 0) -> None:
        self._bind((x, indices), (out,), axis=axis, quantization=FROM_OUTPUT)


class Scatter(Function):
    """Writes slices at some indices into a copy of x, as `scatter` does."""

    _operator = indexing.Scatter

    def configure(
        self,
        x: TensorLike,
        indices: TensorLike,
        updates: TensorLike,
        out: TensorLike,
        function: str = "update",
        from_zero: bool = False,
    ) -> None:
        self._bind((x, indices, updates), (out,), function=function, from_zero=from_zero)


def take(
    x: TensorLike,
    indices: TensorLike,
    axis: int | None = None,
    *,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """As `np.take`: the indices' shape replaces the axis, and negative ones count from its end. None flattens x."""
    return call("take", indexing.Gather, (x, indices), out, axis=axis, quantization=quantization)


def gather(
    x: TensorLike,
    indices: TensorLike,
    axis: int = 0,
    *,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`take`, along the first axis by default."""
    return call("gather", indexing.Gather, (x, indices), out, axis=axis, quantization=quantization)


def scatter(
    x: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    function: str = "update",
    *,
    from_zero: bool = False,
    out: TensorLike = None,
) -> Result:
    """A copy of x, or zeros if `from_zero`, with `updates[i]` applied at `indices[i]`, in order: ONNX's ScatterND.

    The last axis of `indices` holds a position along x's leading axes. `function` is "update", "add", "sub", "max" or
    "min"; integer sums saturate.
    """
    return call("scatter", indexing.Scatter, (x, indices, updates), out, function=function, from_zero=from_zero)
