"""Gathering along an axis. A kernel can't refuse an index, so it clamps what the operator's `inspect` would refuse."""

from __future__ import annotations

import math

from acl import ckw
from acl.ckw import DataType
from acl.cl._kernels.builder import Builder
from acl.cl._kernels.elementwise import Chain, Step
from acl.cl._kernels.memory import dot, unravel, widest_dividing
from acl.cl._kernels.numbers import as_type
from acl.core.errors import Error
from acl.operators.movement.indexing import Gather


def write_gather(builder: Builder, step: Step, chain: Chain) -> None:
    gather = step.operator
    assert isinstance(gather, Gather)
    (table, places), (result,), (x, indices) = gather.inputs, gather.outputs, builder.tensors(step.inputs)
    if table.quantization != result.quantization:
        raise Error(f"acl.cl's gather keeps the quantization of {table}, got {result}; use the CPU function")
    outer, inner = math.prod(result.shape[: gather.axis]), math.prod(result.shape[gather.axis + places.ndim :])
    extent, width = table.size // (outer * inner), widest_dividing(4, inner)
    index = builder.first_of(result.size, width)
    before, place, after = unravel(index, (outer, places.size, inner))
    chosen = indices.load_flat(places.shape, builder.index(place), 1).cast(DataType.INT64, "saturate")
    chosen = as_type(ckw.clamp(ckw.where(chosen < 0, chosen + extent, chosen), 0, extent - 1), builder.index_type)
    values = x.load_flat(table.shape, dot([before, chosen, after], [extent * inner, inner, 1]), width)
    chain.finish(index, builder.variable("gathered", values.data_type, width, values))
