"""What spatial operators share: where an image's axes are, and how a window slides along one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from acl.core import arguments
from acl.core.border import BorderSize
from acl.core.errors import Error
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.core.types import DataLayout

Padding = Literal["same"] | tuple[tuple[int, int], ...]


class ImageAxes(NamedTuple):
    """Reads a batch, one image or one plane, in either layout, as (batch, *spatial, channels)."""

    positions: tuple[int | None, ...]  # Of those axes in the tensor; None for one that it lacks.

    @classmethod
    def of(cls, name: str, info: TensorInfo, layout: DataLayout, spatial_rank: int = 2) -> ImageAxes:
        spatial = "DHW"[-spatial_rank:]
        image = f"{spatial}C" if layout is DataLayout.NHWC else f"C{spatial}"
        for letters in (f"N{image}", image, spatial):
            if len(letters) == info.ndim:
                return cls(tuple(letters.index(each) if each in letters else None for each in f"N{spatial}C"))
        raise Error(f"{name} must be a batch (N{image}), an image ({image}) or a plane ({spatial}), got {info}")

    def extents(self, shape: Shape) -> Shape:
        """(batch, *spatial, channels), with 1 for a missing axis."""
        return tuple(1 if position is None else shape[position] for position in self.positions)

    def strides(self, strides: Strides) -> Strides:
        """In the same order, with 0 for a missing axis."""
        return tuple(0 if position is None else strides[position] for position in self.positions)

    def shape(self, extents: Sequence[int]) -> Shape:
        """The shape of a tensor of this form with those (batch, *spatial, channels) extents."""
        placed = dict(zip(self.positions, extents, strict=True))
        return tuple(placed[position] for position in range(len(placed.keys() - {None})))


def as_padding(value: Any, rank: int = 2) -> Padding:
    """ "same", or a (before, after) pair per axis from an int, an int per axis, or the pairs themselves."""
    if isinstance(value, str) and value.lower() == "same":
        return "same"
    if isinstance(value, str) or (arguments.is_sequence(value) and len(value) != rank):
        raise arguments.refusal("padding", value, f'an integer, {rank} of them, {rank} (before, after) pairs or "same"')
    pairs = (
        arguments.integers("padding", each, 2) for each in (value if arguments.is_sequence(value) else [value] * rank)
    )
    return tuple((before, after) for before, after in pairs)


class Slide(NamedTuple):
    """A window's way along one axis: output `i` reads `i * stride - before + tap * dilation`, for `size` taps."""

    extent: int
    size: int
    stride: int
    dilation: int
    before: int
    after: int
    outputs: int

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1


def slides(
    extents: Sequence[int],
    sizes: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    ceil_mode: bool = False,
) -> tuple[Slide, ...]:
    """One per spatial axis, with PyTorch's output sizes."""
    found = []
    for axis, (extent, size, stride, dilation) in enumerate(zip(extents, sizes, strides, dilations, strict=True)):
        span = (size - 1) * dilation + 1
        if isinstance(padding, str):
            outputs = -(-extent // stride)
            missing = max((outputs - 1) * stride + span - extent, 0)
            before, after = missing // 2, missing - missing // 2
        else:
            before, after = padding[axis]
            outputs = (extent + before + after - span + (stride - 1) * ceil_mode) // stride + 1
            if ceil_mode and (outputs - 1) * stride >= extent + before:
                outputs -= 1
        if outputs < 1:
            raise Error(
                f"a window of size {tuple(sizes)} with dilation {tuple(dilations)} must fit the padded input, "
                f"got {tuple(extents)} with padding {padding}"
            )
        found.append(Slide(extent, size, stride, dilation, before, after, outputs))
    return tuple(found)


def border_size(vertical: Slide, horizontal: Slide) -> BorderSize:
    """The padding, and whatever the last windows overhang beyond it."""
    bottom, right = (
        max(each.after, (each.outputs - 1) * each.stride + each.span - each.before - each.extent)
        for each in (vertical, horizontal)
    )
    return BorderSize(vertical.before, right, bottom, horizontal.before)
