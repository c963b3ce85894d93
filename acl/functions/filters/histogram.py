"""Histograms and integral images."""

from __future__ import annotations

from collections.abc import Sequence

from acl.core.data_type import DataType
from acl.core.types import DataLayout, DTypeLike
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.filters.histogram import Counting, Equalization
from acl.operators.filters.integral import Integration

__all__ = ["EqualizeHistogram", "Histogram", "IntegralImage", "equalize_histogram", "histogram", "integral_image"]


class Histogram(Function):
    """Counts of the elements of `x`, as `histogram` computes them."""

    _operator = Counting

    def configure(
        self, x: TensorLike, out: TensorLike, bins: int | None = None, range: Sequence[int] | None = None
    ) -> None:
        """`bins` defaults to the length of `out`, or to 256 if that is an empty `Tensor()`."""
        self._bind((x,), (out,), bins=bins, range=range, dtype=FROM_OUTPUT, shape=FROM_OUTPUT)


class EqualizeHistogram(Function):
    """`x` with its levels spread evenly, as `equalize_histogram` computes it."""

    _operator = Equalization

    def configure(self, x: TensorLike, out: TensorLike, *, layout: DataLayout | str = "NHWC") -> None:
        """`out` may be `x`."""
        self._bind((x,), (out,), layout=layout)


class IntegralImage(Function):
    """The sums of all pixels above and to the left, as `integral_image` computes them."""

    _operator = Integration

    def configure(self, x: TensorLike, out: TensorLike, *, layout: DataLayout | str = "NHWC") -> None:
        """The type of `out` is that of the sums."""
        self._bind((x,), (out,), dtype=FROM_OUTPUT, layout=layout)


def histogram(
    x: TensorLike,
    bins: int = 256,
    range: Sequence[int] | None = None,
    *,
    dtype: DTypeLike | DataType = "uint32",
    out: TensorLike = None,
) -> Result:
    """How many elements of a uint8 or uint16 array fall in each of `bins` equal parts of `start <= x < stop`.

    `range` defaults to all of the type's levels. Only the counts are returned. `dtype` is an integer of 32 or 64 bits.
    """
    return call("histogram", Counting, (x,), out, bins=bins, range=range, dtype=dtype)


def equalize_histogram(x: TensorLike, *, layout: DataLayout | str = "NHWC", out: TensorLike = None) -> Result:
    """A uint8 image with the levels of each channel spread evenly over 0 to 255. A constant channel is unchanged."""
    return call("equalize_histogram", Equalization, (x,), out, layout=layout)


def integral_image(
    x: TensorLike,
    *,
    dtype: DTypeLike | DataType | None = None,
    layout: DataLayout | str = "NHWC",
    out: TensorLike = None,
) -> Result:
    """`result[y, x]` is the sum of a uint8 or uint16 image's `[:y + 1, :x + 1]`, per channel, in the image's shape.

    `dtype` is an integer type of 32 or 64 bits, and is refused if a sum could wrap. It defaults to uint32 for up to
    16.8 million pixels of uint8, and otherwise to uint64.
    """
    return call("integral_image", Integration, (x,), out, dtype=dtype, layout=layout)
