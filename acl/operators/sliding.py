"""What spatial operators share: where an image's axes are, and how a window slides over them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal

from acl.core import arguments
from acl.core.border import BorderSize
from acl.core.errors import Error
from acl.core.records import NamedTuple
from acl.core.sizes import maximum
from acl.core.sliding import AxisPadding, Slide, slide
from acl.core.strides import picked
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.core.types import DataLayout

__all__ = ["ImageAxes", "Padding", "PaddingLike", "Slide", "as_padding", "border_size", "slides"]

Padding = Literal["same"] | tuple[tuple[int, int], ...]
PaddingLike = str | int | Sequence[int | Sequence[int]]


class ImageAxes(NamedTuple):
    """Reads a batch, one image or one plane, in either layout, as (batch, *spatial, channels)."""

    positions: tuple[int | None, ...]  # Of those axes in the tensor; None for one that it lacks.

    @classmethod
    def of(cls, name: str, info: TensorInfo, layout: DataLayout, spatial_rank: int = 2) -> ImageAxes:
        if axes := _image_axes(len(info.shape), layout is DataLayout.NHWC, spatial_rank):
            return axes
        batch, image, plane = _forms(layout is DataLayout.NHWC, spatial_rank)
        raise Error(f"{name} must be a batch ({batch}), an image ({image}) or a plane ({plane}), got {info}")

    def extents(self, shape: Shape) -> Shape:
        """(batch, *spatial, channels), with 1 for a missing axis."""
        return picked(shape, self.positions, 1)

    def strides(self, strides: Strides) -> Strides:
        """In the same order, with 0 for a missing axis."""
        return picked(strides, self.positions, 0)

    def shape(self, extents: Sequence[int]) -> Shape:
        """The shape of a tensor of this form with those (batch, *spatial, channels) extents."""
        placed = dict(zip(self.positions, extents, strict=True))
        return tuple([placed[position] for position in range(len(placed) - (None in placed))])


def _forms(is_channels_last: bool, spatial_rank: int) -> tuple[str, str, str]:
    """The letters of the axes of a batch, an image and a plane."""
    plane = "DHW"[-spatial_rank:]
    image = f"{plane}C" if is_channels_last else f"C{plane}"
    return f"N{image}", image, plane


@functools.cache
def _image_axes(rank: int, is_channels_last: bool, spatial_rank: int) -> ImageAxes | None:
    forms = _forms(is_channels_last, spatial_rank)
    for letters in forms:
        if len(letters) == rank:
            return ImageAxes(tuple(letters.index(each) if each in letters else None for each in f"N{forms[2]}C"))
    return None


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


def slides(
    extents: Sequence[int],
    sizes: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    ceil_mode: bool = False,
) -> tuple[Slide, ...]:
    """One per spatial axis, with PyTorch's output sizes."""
    paddings: Sequence[AxisPadding] = [padding] * len(extents) if isinstance(padding, str) else padding
    found = tuple(slide(*along, ceil_mode) for along in zip(extents, sizes, strides, dilations, paddings, strict=False))
    if any(each.outputs < 1 for each in found):
        raise Error(
            f"a window of size {tuple(sizes)} with dilation {tuple(dilations)} must fit the padded input, "
            f"got {tuple(extents)} with padding {padding}"
        )
    return found


def border_size(vertical: Slide, horizontal: Slide) -> BorderSize:
    """The padding, and whatever the last windows overhang beyond it."""
    bottom, right = (maximum(each.after, each.overhang) for each in (vertical, horizontal))
    return BorderSize(vertical.before, right, bottom, horizontal.before)
