"""What a kernel sees beyond an array's edge. Borders are virtual: no array is ever padded."""

from __future__ import annotations

import enum
from collections.abc import Iterator

from acl.core import arguments
from acl.core.errors import Error
from acl.core.types import Record


class BorderMode(enum.Enum):
    """The value of a pixel outside the array. REFLECT mirrors about the edge pixel, as `np.pad` does."""

    UNDEFINED = enum.auto()
    CONSTANT = enum.auto()
    REPLICATE = enum.auto()
    REFLECT = enum.auto()


class BorderSize(Record):
    """A rim's width in pixels: `(all)`, `(top_bottom, left_right)` or `(top, right, bottom, left)`."""

    top: int
    right: int
    bottom: int
    left: int

    def __init__(
        self, top: int = 0, right: int | None = None, bottom: int | None = None, left: int | None = None
    ) -> None:
        if (bottom is None) != (left is None):
            raise Error("BorderSize takes one, two or four widths, got three")
        right = top if right is None else right
        widths = {
            "top": top,
            "right": right,
            "bottom": top if bottom is None else bottom,
            "left": right if left is None else left,
        }
        self._set(
            **{side: arguments.integer(f"BorderSize: {side}", width, 0, 2**63 - 1) for side, width in widths.items()}
        )

    def __iter__(self) -> Iterator[int]:
        return iter((self.top, self.right, self.bottom, self.left))
