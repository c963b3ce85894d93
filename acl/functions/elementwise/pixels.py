"""The vision functions that treat each pixel alone."""

from __future__ import annotations

from acl.functions._call import Result, TensorLike, call
from acl.functions._function import Function
from acl.operators.elementwise import pixels
from acl.operators.elementwise.pixels import MagnitudeType, PhaseType

__all__ = [
    "Accumulate",
    "AccumulateSquared",
    "AccumulateWeighted",
    "Magnitude",
    "MagnitudeType",
    "Phase",
    "PhaseType",
    "TableLookup",
    "Threshold",
    "accumulate",
    "accumulate_squared",
    "accumulate_weighted",
    "magnitude",
    "phase",
    "table_lookup",
    "threshold",
]


class Threshold(Function):
    """Marks the elements above a threshold or within a range, as `threshold` does."""

    _operator = pixels.Threshold

    def configure(
        self,
        x: TensorLike,
        out: TensorLike,
        threshold: float,
        false_value: float = 0,
        true_value: float | None = None,
        upper: float | None = None,
    ) -> None:
        self._bind((x,), (out,), threshold=threshold, false_value=false_value, true_value=true_value, upper=upper)


class TableLookup(Function):
    """`out = table[x]`, as `table_lookup` computes it. The table is an input, so each run reads it anew."""

    _operator = pixels.TableLookup

    def configure(self, x: TensorLike, table: TensorLike, out: TensorLike) -> None:
        self._bind((x, table), (out,))


class _Accumulator(Function):
    def run(self, *tensors: TensorLike) -> None:
        """Update the configured accumulator, or with `run(x, accumulator)` another. A third tensor takes the result."""
        super().run(*tensors, *tensors[1:] * (len(tensors) == 2))


class Accumulate(_Accumulator):
    """`accumulator += x` in place, as `accumulate` computes it."""

    _operator = pixels.Accumulation

    def configure(self, x: TensorLike, accumulator: TensorLike) -> None:
        self._bind((x, accumulator), (accumulator,))


class AccumulateWeighted(_Accumulator):
    """A running average in place, as `accumulate_weighted` computes it."""

    _operator = pixels.WeightedAccumulation

    def configure(self, x: TensorLike, accumulator: TensorLike, alpha: float) -> None:
        self._bind((x, accumulator), (accumulator,), alpha=alpha)


class AccumulateSquared(_Accumulator):
    """`accumulator += x * x >> shift` in place, as `accumulate_squared` computes it."""

    _operator = pixels.SquaredAccumulation

    def configure(self, x: TensorLike, accumulator: TensorLike, shift: int = 0) -> None:
        self._bind((x, accumulator), (accumulator,), shift=shift)


class Magnitude(Function):
    """The size of each gradient, as `magnitude` computes it."""

    _operator = pixels.Magnitude

    def configure(
        self, x: TensorLike, y: TensorLike, out: TensorLike, norm: MagnitudeType | str = MagnitudeType.L2NORM
    ) -> None:
        self._bind((x, y), (out,), norm=norm)


class Phase(Function):
    """The direction of each gradient, as `phase` computes it."""

    _operator = pixels.Phase

    def configure(
        self, x: TensorLike, y: TensorLike, out: TensorLike, phase_type: PhaseType | str = PhaseType.SIGNED
    ) -> None:
        self._bind((x, y), (out,), phase_type=phase_type)


def threshold(
    x: TensorLike,
    threshold: float,
    false_value: float = 0,
    true_value: float | None = None,
    *,
    upper: float | None = None,
    out: TensorLike = None,
) -> Result:
    """`true_value` where `x > threshold`, or with `upper` where `threshold <= x <= upper`; elsewhere `false_value`.

    The result has the type of `x`. `true_value` defaults to an integer type's highest value, and to 1 for floats.
    """
    return call(
        "threshold",
        pixels.Threshold,
        (x,),
        out,
        threshold=threshold,
        false_value=false_value,
        true_value=true_value,
        upper=upper,
    )


def table_lookup(x: TensorLike, table: TensorLike, *, out: TensorLike = None) -> Result:
    """`table[x]` for 8-bit or 16-bit `x`, in the table's type, which has at most 32 bits.

    The table has 256 or 65,536 entries. For signed `x`, the first is that of the most negative value.
    """
    return call("table_lookup", pixels.TableLookup, (x, table), out)


def accumulate(x: TensorLike, accumulator: TensorLike, *, out: TensorLike = None) -> Result:
    """`accumulator + x`, saturated, in the accumulator's type. Pass `out=accumulator` to update it in place."""
    return call("accumulate", pixels.Accumulation, (x, accumulator), out)


def accumulate_weighted(x: TensorLike, accumulator: TensorLike, alpha: float, *, out: TensorLike = None) -> Result:
    """`(1 - alpha) * accumulator + alpha * x`, under the rules of `accumulate`. Integers round to nearest."""
    return call("accumulate_weighted", pixels.WeightedAccumulation, (x, accumulator), out, alpha=alpha)


def accumulate_squared(x: TensorLike, accumulator: TensorLike, shift: int = 0, *, out: TensorLike = None) -> Result:
    """`accumulator + (x * x >> shift)`, under the rules of `accumulate`. Floats are divided by `2 ** shift`."""
    return call("accumulate_squared", pixels.SquaredAccumulation, (x, accumulator), out, shift=shift)


def magnitude(x: TensorLike, y: TensorLike, norm: MagnitudeType | str = "l2", *, out: TensorLike = None) -> Result:
    """`sqrt(x * x + y * y)`, or for "l1" `abs(x) + abs(y)`, in the gradients' type.

    Integers round to nearest and saturate, and floats are within 2 ulp.
    """
    return call("magnitude", pixels.Magnitude, (x, y), out, norm=norm)


def phase(x: TensorLike, y: TensorLike, phase_type: PhaseType | str = "signed", *, out: TensorLike = None) -> Result:
    """The angle from the x axis to the vector `(x, y)`; "unsigned" folds opposite directions together.

    Floats give radians from 0 to 2 pi, or to pi if unsigned, within 1e-6. Integers give uint8, rounded to nearest: a
    whole turn in 256 steps, or if unsigned, degrees from 0 to 180.
    """
    return call("phase", pixels.Phase, (x, y), out, phase_type=phase_type)
