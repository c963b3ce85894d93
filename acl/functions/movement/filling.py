"""Constants, ranges, padding and rims."""

from __future__ import annotations

from collections.abc import Sequence

from acl.core.border import BorderMode, BorderSize
from acl.core.quantization import QuantizationInfo
from acl.core.types import ArrayLike, DataLayout, DTypeLike
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.movement import borders, creation
from acl.operators.movement.base import Integers
from acl.operators.movement.borders import WidthsLike

__all__ = ["Fill", "FillBorder", "PadLayer", "Range", "arange", "fill_border", "full", "pad"]


class Fill(Function):
    """Sets every element of `out` to a value, which for a quantized tensor is a real one."""

    _operator = creation.Fill

    def configure(self, out: TensorLike, value: float) -> None:
        self._bind((), (out,), value=value, shape=FROM_OUTPUT, dtype=FROM_OUTPUT, quantization=FROM_OUTPUT)


class Range(Function):
    """Evenly spaced values in the type of `out`, as `arange` makes them."""

    _operator = creation.Range

    def configure(self, out: TensorLike, start: float, stop: float, step: float = 1) -> None:
        self._bind((), (out,), start=start, stop=stop, step=step, dtype=FROM_OUTPUT)


class PadLayer(Function):
    """Pads any axes, as `pad` does."""

    _operator = borders.Pad

    def configure(
        self,
        x: TensorLike,
        out: TensorLike,
        pad_width: WidthsLike,
        constant_values: ArrayLike = 0,
        mode: str = "constant",
    ) -> None:
        self._bind((x,), (out,), widths=pad_width, mode=mode, value=constant_values, quantization=FROM_OUTPUT)


class FillBorder(Function):
    """Fills the rim of an image in place, as `fill_border` does with `out=x`."""

    _operator = borders.BorderFill

    def configure(
        self,
        x: TensorLike,
        border_size: BorderSize | int | Sequence[int],
        border_mode: BorderMode | str = "constant",
        value: float = 0,
        layout: DataLayout | str = "NHWC",
    ) -> None:
        self._bind((x,), (x,), size=border_size, mode=border_mode, value=value, layout=layout)

    def run(self, *tensors: TensorLike) -> None:
        """Fill the rim of the configured image, or of another of the same info."""
        super().run(*(tensors * 2 if len(tensors) == 1 else tensors))


def full(
    shape: Integers,
    value: float,
    dtype: DTypeLike | None = None,
    *,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """As `np.full`. An integer type must hold the value exactly; with a `quantization` it is a real value."""
    return call("full", creation.Fill, (), out, shape=shape, value=value, dtype=dtype, quantization=quantization)


def arange(
    start: float, stop: float | None = None, step: float = 1, dtype: DTypeLike | None = None, *, out: TensorLike = None
) -> Result:
    """As `np.arange`. An integer type must hold every value; floats are `start + i * step`, worked out in float64."""
    start, stop = (0, start) if stop is None else (start, stop)
    return call("arange", creation.Range, (), out, start=start, stop=stop, step=step, dtype=dtype)


def pad(
    x: TensorLike,
    pad_width: WidthsLike,
    mode: str = "constant",
    *,
    constant_values: ArrayLike = 0,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """As `np.pad`, in the modes "constant", "edge", "reflect", "symmetric" and "wrap".

    `constant_values` is a number, which for floats may be NaN, or one for each channel. They are broadcast, so three
    are for an HWC image and the shape `(3, 1, 1)` for a CHW one. For a quantized tensor they are real values.
    """
    return call(
        "pad", borders.Pad, (x,), out, widths=pad_width, mode=mode, value=constant_values, quantization=quantization
    )


def fill_border(
    x: TensorLike,
    border_size: BorderSize | int | Sequence[int],
    border_mode: BorderMode | str = "constant",
    value: float = 0,
    *,
    layout: DataLayout | str = "NHWC",
    out: TensorLike = None,
) -> Result:
    """The image with its outermost pixels replaced: by `value`, or by replicating or reflecting those inside.

    `border_size` is a `BorderSize` or its arguments. With `out=x` only the rim is written.
    """
    return call(
        "fill_border", borders.BorderFill, (x,), out, size=border_size, mode=border_mode, value=value, layout=layout
    )
