"""Template matching."""

from __future__ import annotations

from acl.functions._call import Result, TensorLike, call
from acl.functions._function import Function
from acl.operators.signal.matching import Matching

__all__ = ["MatchTemplate", "match_template"]


class MatchTemplate(Function):
    """How well a template matches at each place, as `match_template` computes it."""

    _operator = Matching

    def configure(self, x: TensorLike, template: TensorLike, out: TensorLike, method: str = "ccoeff_normed") -> None:
        """`run` takes the template too, so it may change."""
        self._bind((x, template), (out,), method=method)


def match_template(
    x: TensorLike, template: TensorLike, method: str = "ccoeff_normed", *, out: TensorLike = None
) -> Result:
    """A float32 score for each place at which `template` fits wholly in `x`, by the template's top left corner.

    `method` is `"sqdiff"`, for which the least is best, `"ccorr"` or `"ccoeff"`, or one of those with `"_normed"`. The
    two are planes, or images with their channels last, of uint8, uint16 or float32.
    """
    return call("match_template", Matching, (x, template), out, method=method)
