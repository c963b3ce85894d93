"""Statistics of images, and the best elements along an axis."""

from __future__ import annotations

from acl.core.types import DTypeLike
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.reduction import top_k as selection
from acl.operators.reduction.operator import Axes
from acl.operators.reduction.statistics import Extremes, MeanAndDeviation

__all__ = ["MeanStdDev", "MinMaxLocation", "TopK", "mean_std_dev", "min_max_location", "top_k"]


class MeanStdDev(Function):
    """The mean and the standard deviation, as `mean_std_dev` computes them."""

    _operator = MeanAndDeviation

    def configure(
        self, x: TensorLike, mean: TensorLike, std_dev: TensorLike, axis: Axes = None, keep_dims: bool = False
    ) -> None:
        """The results are both float32 or both float64, and float64 if they are empty."""
        self._bind((x,), (mean, std_dev), axis=axis, keepdims=keep_dims, dtype=FROM_OUTPUT)


class MinMaxLocation(Function):
    """The extremes and where they lie, as `min_max_location` finds them."""

    _operator = Extremes

    def configure(
        self,
        x: TensorLike,
        minimum: TensorLike,
        maximum: TensorLike,
        minimum_location: TensorLike,
        maximum_location: TensorLike,
    ) -> None:
        """The extremes have the shape `()`, and the locations an int64 per axis of `x`."""
        self._bind((x,), (minimum, maximum, minimum_location, maximum_location))


class TopK(Function):
    """The largest or smallest elements along an axis, as `top_k` finds them."""

    _operator = selection.TopK

    def configure(
        self, x: TensorLike, values: TensorLike, indices: TensorLike, k: int, axis: int = -1, largest: bool = True
    ) -> None:
        """The indices are int64."""
        self._bind((x,), (values, indices), k=k, axis=axis, largest=largest)


def mean_std_dev(
    x: TensorLike, axis: Axes = None, *, keepdims: bool = False, dtype: DTypeLike = "float64", out: TensorLike = None
) -> tuple[Result, Result]:
    """The mean and the population's standard deviation, as arrays. `axis=(0, 1)` gives an image's, per channel.

    Quantized elements count as their real values. The sums are exact for 8-bit integers and in float64 otherwise.
    """
    return call("mean_std_dev", MeanAndDeviation, (x,), out, axis=axis, keepdims=keepdims, dtype=dtype)


def min_max_location(x: TensorLike, *, out: TensorLike = None) -> tuple[Result, Result, Result, Result]:
    """`(minimum, maximum, minimum_location, maximum_location)`.

    A location has an index per axis, so it is `[row, column]` in a plane. It is that of the first such element, or of
    the first NaN.
    """
    return call("min_max_location", Extremes, (x,), out)


def top_k(
    x: TensorLike, k: int, axis: int = -1, *, largest: bool = True, out: TensorLike = None
) -> tuple[Result, Result]:
    """`(values, indices)` of the `k` largest or smallest elements along an axis, best first.

    Equal elements keep their order, and NaN is larger than any number. The indices are int64.
    """
    return call("top_k", selection.TopK, (x,), out, k=k, axis=axis, largest=largest)
