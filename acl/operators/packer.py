"""What an operator's `packing` is."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from acl.operators.base import Operator


class Packer(Operator):
    """Turns weights, and whatever goes with them, into the form that a kernel reads.

    Two packers of one class and one `key` make the same bytes of the same weights, so a model packs once for each key.
    A key holds no size of the kernel's other inputs, and however those vary it takes only a few values.
    """

    key: Hashable

    @property
    def unpack(self) -> Callable[..., np.ndarray] | None:
        """A function from the packed arrays back to the weights, which then needn't be kept. None if there is none."""
        return None

    @property
    def unpack_companions(self) -> Sequence[Callable[..., np.ndarray]]:
        """The same for the first few inputs after the weights, where those are large too."""
        return ()
