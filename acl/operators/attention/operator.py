"""Scaled dot-product attention in one pass."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator
from acl.runtime import cpu
from acl.runtime.kernels import MicroKernel, Plan

QUERIES, KEYS, VALUES, MASK, RESULT = range(5)


class Attention(Operator):
    """`softmax(scale * q @ k + mask.mT) @ v` in float32, for operands with the same leading axes.

    The mask is (keys, queries) or (keys, 1). `guarded` gives zeros, not NaN, for a query that sees no key.
    """

    kernels = (MicroKernel("fp32_attention", lambda _: True, "transformer.attention"),)

    def __init__(
        self, q: TensorInfo, k: TensorInfo, v: TensorInfo, mask: TensorInfo | None, *, scale: float, guarded: bool
    ) -> None:
        self.inputs, self.outputs = (q, k, v, mask), (TensorInfo((*q.shape[:-1], v.shape[-1]), q.dtype),)
        self.scale, self.guarded = scale, guarded

    def accepts(self, index: int, strides: Strides) -> bool:
        return index in (KEYS, VALUES) or strides[-1] == 4

    def plan(self, strides: Sequence[Strides]) -> Plan:
        q, k, v, mask = self.inputs
        (*heads, queries, depth), keys, value_depth = q.shape, k.shape[-1], v.shape[-1]
        table = np.array([each or (0,) * q.ndim for each in strides], np.intp)
        table[MASK, -1] *= bool(mask) and mask.shape[-1] > 1
        family = cpu.load_family("transformer")
        vectors = -(-queries // family.LANES)
        tiles = -(-vectors // family.MOST_QUERY_VECTORS)
        tile_queries = -(-vectors // tiles) * family.LANES
        parameters = {
            "queries": queries,
            "keys": keys,
            "depth": depth,
            "value_depth": value_depth,
            "tile_queries": tile_queries,
            "starts": np.indices(heads, np.intp).reshape(len(heads), math.prod(heads)).T @ table[:, :-2].T,
            "row_strides": table[:, -2].tolist(),
            "column_strides": table[:, -1].tolist(),
            "scale": self.scale,
            "has_mask": mask is not None,
            "is_guarded": self.guarded,
        }
        return self.kernel.plan(
            parameters,
            window=[math.prod(heads) * -(-queries // tile_queries)],
            nanoseconds=math.prod(heads) * vectors * keys * (depth + value_depth + 12) / 4,
            scratch_bytes=family.attention_scratch_bytes(depth, value_depth),
        )
