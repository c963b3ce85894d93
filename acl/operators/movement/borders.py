"""Rims: padding a tensor, and filling the rim of one that is already larger."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

from acl.core import arguments
from acl.core.border import BorderMode, BorderSize
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.sizes import identity, minimum
from acl.core.tensor import TensorInfo
from acl.core.types import DataLayout
from acl.operators.movement.base import (
    LARGEST_EXTENT,
    Filler,
    Movement,
    Moves,
    View,
    filler,
    fillers,
    is_always_zero,
    result_like,
)
from acl.operators.sliding import ImageAxes

Widths = Sequence[tuple[int, ...]]  # (before, after) for each axis.
WidthsLike = int | Sequence[int | Sequence[int]]


class PaddingMode(enum.Enum):
    """`np.pad`'s modes."""

    CONSTANT = enum.auto()
    EDGE = enum.auto()
    REFLECT = enum.auto()
    SYMMETRIC = enum.auto()
    WRAP = enum.auto()
    REPLICATE = EDGE


def inside(view: View, widths: Widths) -> View:
    for axis, (before, after) in enumerate(widths):
        view = view.part(axis, before, view.shape[axis] - before - after)
    return view


def rim_moves(out: View, widths: Widths, mode: PaddingMode, value: Filler) -> Moves:
    """Fill the rim from the inside, the last axis first, so that the later copies are of whole rows."""
    for axis in reversed(range(len(widths))):
        if all(map(is_always_zero, widths[axis])):
            continue
        slab = inside(out, widths[:axis])
        extent, (before, after) = slab.shape[axis], widths[axis]
        count = extent - before - after
        if mode is PaddingMode.CONSTANT:
            rims = [slab.part(axis, 0, before), slab.part(axis, extent - after, after)]
            if identity(before) == identity(after):  # One move is quicker to bind than two.
                rims = [rims[0].repeated(0, 2, rims[1].offset - rims[0].offset)]
            for rim in rims:
                yield rim.filled_with(value), rim
        elif 0 not in slab.shape:
            yield from _extended(slab.part(axis, before, count + after), axis, count, mode)
            yield from _extended(slab.part(axis, before + count - 1, count + before, -1), axis, count, mode)


def _extended(view: View, axis: int, count: int, mode: PaddingMode) -> Moves:
    """Continue the first `count` indices to the end of the axis: one mirror image at most, then whole periods."""
    extent, done, period = view.shape[axis], count, count
    if mode is PaddingMode.EDGE or count == 1:
        yield view.part(axis, count - 1, extent - count, 0), view.part(axis, count, extent - count)
        return
    if mode is not PaddingMode.WRAP:
        skipped = int(mode is PaddingMode.REFLECT)
        length = minimum(count - 2 * skipped, extent - count)
        yield view.part(axis, count - 1 - skipped, length, -1), view.part(axis, count, length)
        done = period = count + length
        if done >= extent:
            return
    periods, rest = divmod(extent - done, period)
    whole = view.part(axis, done, periods * period).split(axis, periods, period)
    yield view.part(axis, 0, period).repeated(axis, periods), whole
    yield view.part(axis, 0, rest), view.part(axis, extent - rest, rest)


class Pad(Movement):
    """As `np.pad`, but several values are broadcast to the result, so that each channel may have its own."""

    def __init__(
        self,
        x: TensorInfo,
        *,
        widths: WidthsLike,
        mode: PaddingMode | str = PaddingMode.CONSTANT,
        value: Any = 0,
        quantization: QuantizationInfo | None = None,
    ) -> None:
        self.widths, self.mode = _widths(widths, x.ndim), arguments.member("mode", mode, PaddingMode)
        shape = [extent + sum(pair) for extent, pair in zip(x.shape, self.widths, strict=True)]
        result = result_like(x, shape, quantization)
        if self.mode is not PaddingMode.CONSTANT and result.size and not x.size:
            raise Error(f"x must have elements to pad with in mode {self.mode.name.lower()!r}, got {x}")
        self.value = fillers("the constant", value, result)
        spread = list(zip(self.value.shape[::-1], x.shape[::-1], self.widths[::-1], strict=False))
        if len(self.value.shape) > x.ndim or any(n != 1 and (n != extent or any(pair)) for n, extent, pair in spread):
            raise arguments.refusal("the constant", value, f"a number, or one for each unpadded channel of {x}")
        self.inputs, self.outputs = (x,), (result,)

    def moves(self, *views: View) -> Moves:
        x, out = views
        yield x, inside(out, self.widths)
        yield from rim_moves(out, self.widths, self.mode, self.value)


def _widths(value: Any, rank: int) -> Widths:
    is_nested = arguments.is_sequence(value) and len(value) > 0 and arguments.is_sequence(value[0])
    pairs = value if is_nested or (arguments.is_sequence(value) and not len(value)) else [value]
    if len(pairs) not in (1, rank):
        raise arguments.refusal("pad_width", value, f"an integer, a (before, after) pair or {rank} pairs")
    pairs = [pair[0] if arguments.is_sequence(pair) and len(pair) == 1 else pair for pair in pairs]
    checked = [arguments.integers("pad_width", pair, 2, 0, LARGEST_EXTENT) for pair in pairs]
    return checked if len(checked) == rank else checked * rank


class BorderFill(Movement):
    """The image with its outermost pixels replaced. In place, only those are written."""

    in_place = True

    def __init__(
        self,
        x: TensorInfo,
        *,
        size: Any,
        mode: BorderMode | str = BorderMode.CONSTANT,
        value: Any = 0,
        layout: DataLayout | str = DataLayout.NHWC,
    ) -> None:
        if not isinstance(size, BorderSize):
            if arguments.is_sequence(size) and len(size) not in (1, 2, 4):
                raise arguments.refusal("border_size", size, "a BorderSize, or one, two or four widths")
            size = BorderSize(*size) if arguments.is_sequence(size) else BorderSize(size)
        self.border_size, self.border_mode = size, arguments.member("border_mode", mode, BorderMode)
        axes = ImageAxes.of("x", x, arguments.member("layout", layout, DataLayout))
        rims = {axes.positions[1]: (size.top, size.bottom), axes.positions[2]: (size.left, size.right)}
        self._widths = [rims.get(axis, (0, 0)) for axis in range(x.ndim)]
        least = self.border_mode in (BorderMode.REPLICATE, BorderMode.REFLECT)
        if any(any(pair) and sum(pair) + least > extent for pair, extent in zip(self._widths, x.shape, strict=True)):
            raise Error(f"border_size must {'leave a pixel inside' if least else 'fit'} {x}, got {size}")
        self.inputs, self.outputs = (x,), (result_like(x, x.shape, None),)
        self.value = filler("the constant", value, x)

    def moves(self, *views: View) -> Moves:
        x, out = views
        yield x, out
        if self.border_mode is not BorderMode.UNDEFINED:
            yield from rim_moves(out, self._widths, PaddingMode[self.border_mode.name], self.value)
