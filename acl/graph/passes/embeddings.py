"""Look an embedding up before dequantizing or widening it, so that the table stays small."""

from __future__ import annotations

from acl.graph.ir.primitives import Dequantize, Gather
from acl.graph.ir.symbols import Cast, Symbol
from acl.graph.passes.rewriting import Rules


def _gather_first(gather: Gather) -> Symbol | None:
    wide = gather.x
    is_per_tensor = isinstance(wide, Dequantize) and not wide.scaling.is_per_channel
    if not wide.is_static or not (is_per_tensor or isinstance(wide, Cast)):
        return None
    (narrow,) = wide.inputs
    if narrow.dtype.itemsize > wide.dtype.itemsize:
        return None
    return wide.but(gather.shape, x=gather.but(dtype=narrow.dtype, x=narrow))


RULES: Rules = {Gather: _gather_first}
