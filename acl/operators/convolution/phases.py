"""A dilated convolution as undilated ones. Outputs a dilation apart, a *phase*, read only inputs a dilation apart.

The stride is 1, and the padding is a multiple of the dilation.
"""

from __future__ import annotations

from collections.abc import Sequence

from acl.core.records import NamedTuple
from acl.core.sizes import is_traced
from acl.operators.sliding import Slide


class Phases(NamedTuple):
    """Along one axis: neighbouring phases from `first` on, which have equally many pixels and so slide alike."""

    first: int
    number: int
    slide: Slide


def has_phases(slide: Slide) -> bool:
    if slide.stride != 1 or slide.dilation == 1:
        return slide.stride == 1
    return slide.before % slide.dilation == 0 and slide.after % slide.dilation == 0 and slide.dilation <= slide.extent


def phase_blocks(slides: Sequence[Slide]) -> list[tuple[Phases, Phases]]:
    """Up to four rectangles of phases, down and across. With traced sizes, some may be empty."""
    downs, acrosses = map(_phases, slides)
    return [(down, across) for down in downs for across in acrosses]


def _phases(slide: Slide) -> list[Phases]:
    if slide.dilation == 1:
        return [Phases(0, 1, slide)]
    before, after = slide.before // slide.dilation, slide.after // slide.dilation
    shortest, longer = divmod(slide.outputs, slide.dilation)

    def way(outputs: int) -> Slide:
        return Slide(outputs + slide.size - 1 - before - after, slide.size, 1, 1, before, after, outputs)

    short = Phases(longer, slide.dilation - longer, way(shortest))
    return [Phases(0, longer, way(shortest + 1)), short] if is_traced(longer) or longer else [short]
