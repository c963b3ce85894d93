"""Move a 1x1 convolution ahead of the upsampling that it reads, alone or concatenated, as segmentation heads do.

Both are linear, and one mixes only channels and the other only pixels. So the products are made of fewer pixels.
"""

from __future__ import annotations

import itertools
import math
from typing import TypeGuard

from acl.graph.ir.primitives import Concat, Conv, Resize, concat
from acl.graph.ir.shapes import hints, is_fixed
from acl.graph.ir.symbols import Symbol
from acl.graph.passes.rewriting import Rules, is_private

_LEAST_GROWTH = 2  # In pixels.
_FEWEST_CHANNELS = 8


def _only_mixes_channels(conv: Conv) -> bool:
    if conv.residual or conv.activation or conv.codes:
        return False
    window = conv.window
    is_plain = conv.groups == 1 and not conv.transposed and conv.weights.is_static and conv.dtype.kind == "f"
    keeps_pixels = is_plain and conv.weights.shape[2:] == (1, 1) and tuple(window.stride) == (1, 1)
    return keeps_pixels and all(is_fixed(pair) and not any(pair) for pair in window.padding)


def _pays(part: Symbol, filters: int) -> TypeGuard[Resize]:
    """The result is right at any size, so the present ones decide. Resizing many more channels would cost too much."""
    if not is_private(part, Resize) or part.sampling.get("coordinates") == "tf_crop_and_resize":
        return False
    before, after = (math.prod(hints(each.shape[2:])) for each in (part.x, part))
    return after >= _LEAST_GROWTH * before > 0 and part.shape[1] >= max(_FEWEST_CHANNELS, filters / 2)


def _convolve_first(conv: Conv) -> Symbol | None:
    x, bias = conv.x, conv.bias
    parts = x.parts if is_private(x, Concat) and x.along == 1 else (x,)
    if not any(isinstance(part, Resize) for part in parts) or not _only_mixes_channels(conv):
        return None
    if not is_fixed([part.shape[1] for part in parts]):
        return None
    terms: list[Symbol] = []
    filters, others = conv.shape[1], []
    for part, stop in zip(parts, itertools.accumulate(part.shape[1] for part in parts), strict=True):
        weights = conv.weights.slice(1, stop - part.shape[1], stop)
        if _pays(part, filters):
            # A resize's weights sum to 1, so it keeps a bias.
            small = conv.but((conv.shape[0], filters, *part.x.shape[2:]), x=part.x, weights=weights, bias=bias)
            terms.append(part.but(conv.shape, x=small))
            bias = None
        else:
            others.append((part, weights))
    if not terms:
        return None
    if others:
        rest, weights = (concat(each, 1) for each in zip(*others, strict=True))
        terms.append(conv.but(x=rest, weights=weights, bias=None))
    return sum(terms[1:], terms[0])


RULES: Rules = {Conv: _convolve_first}
