"""Pooling's options."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, ClassVar

from acl.core import arguments
from acl.core.errors import errors_named
from acl.core.types import DataLayout, Record
from acl.operators.sliding import Padding, PaddingLike, as_padding


class PoolingType(enum.Enum):
    """L2 is the root mean square, with the average's divisor."""

    MAX = enum.auto()
    AVG = enum.auto()
    L2 = enum.auto()


class PoolingLayerInfo(Record):
    """A pooling window. No `size` means the whole plane, and no `stride` the window's size.

    Sizes, strides and dilations are an int or `(h, w)`. `padding` is an int, `(h, w)`, `((top, bottom), (left, right))`
    or "same". `ceil_mode` keeps a last window that overhangs the padding, and `exclude_padding` divides an average by
    the number of real elements.
    """

    _rank: ClassVar[int] = 2

    type: PoolingType
    size: tuple[int, ...] | None
    stride: tuple[int, ...] | None
    padding: Padding
    dilation: tuple[int, ...]
    ceil_mode: bool
    exclude_padding: bool
    layout: DataLayout

    @errors_named("PoolingLayerInfo")
    def __init__(
        self,
        type: PoolingType | str,
        size: int | Sequence[int] | None = None,
        *,
        stride: int | Sequence[int] | None = None,
        padding: PaddingLike = 0,
        dilation: int | Sequence[int] = 1,
        ceil_mode: bool = False,
        exclude_padding: bool = False,
        layout: DataLayout | str = "NHWC",
    ) -> None:
        size = None if size is None else arguments.integers("size", size, self._rank, 1)
        self._set(
            type=arguments.member("type", type, PoolingType),
            size=size,
            stride=size if stride is None else arguments.integers("stride", stride, self._rank, 1),
            padding=as_padding(padding, self._rank),
            dilation=arguments.integers("dilation", dilation, self._rank, 1),
            ceil_mode=arguments.flag("ceil_mode", ceil_mode),
            exclude_padding=arguments.flag("exclude_padding", exclude_padding),
            layout=arguments.member("layout", layout, DataLayout),
        )


class Pooling3dLayerInfo(PoolingLayerInfo):
    """As `PoolingLayerInfo`, with `(d, h, w)` for `(h, w)`. The layout is "NDHWC" or "NCDHW"."""

    _rank = 3


def as_info(info: PoolingLayerInfo | type[PoolingLayerInfo], window: dict[str, Any]) -> PoolingLayerInfo:
    """A class brings the record. A call brings the record's type and keywords, so that a repeated one builds none."""
    found = info(**window) if window and callable(info) else info
    if not isinstance(found, PoolingLayerInfo):
        raise arguments.refusal("info", info, "a PoolingLayerInfo")
    return found
