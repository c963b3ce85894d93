"""Scaled dot-product attention, in the one form that ONNX's, ONNX Runtime's and PyTorch's all reduce to."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence

from acl.core import arguments
from acl.core.errors import Error
from acl.core.sizes import ceil_div, choose, equal, late, less, maximum, minimum
from acl.core.tensor import Strides, TensorInfo
from acl.operators.attention.operands import (
    BOOL,
    FLOAT32,
    INTEGERS,
    axes_table,
    broadcasts,
    require_broadcast,
    require_type,
    stretched,
)
from acl.operators.base import Operator
from acl.runtime import cpu
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, workspace

QUERIES, KEYS, VALUES, BIAS, KEEP, COUNTS, OFFSETS, SINKS, RESULT = range(9)

_FEW_QUERIES = 8  # Up to here, vectors along the depth beat part-filled vectors of queries.
# Keys are split among threads in pairs of parts, until there are enough parts for any pool.
_KEYS_PER_PAIR, _AMPLE_PARTS = 256, 32
_MOST_UNSPLIT_KEYS = 128


def _plan_tiles(attention: Attention, strides: Sequence[Strides]) -> Plan:
    family = cpu.load_family("attention")
    vectors = ceil_div(attention.queries, family.LANES)
    tiles = ceil_div(vectors, family.MOST_QUERY_VECTORS)
    return attention.kernel.plan(
        attention.parameters(strides, tiles=tiles),
        window=[attention.heads * tiles],
        nanoseconds=attention.heads * vectors * attention.keys * (attention.depth + attention.value_depth + 12) / 4,
        scratch_bytes=late(family.tile_scratch_bytes, attention.depth, attention.value_depth),
    )


def _plan_splits(attention: Attention, strides: Sequence[Strides]) -> Program:
    family, group = cpu.load_family("attention"), attention.group
    for rule in (attention.inputs[COUNTS], attention.inputs[OFFSETS]):
        if rule and rule.ndim:  # Heads that see different keys can't read them together.
            group = choose(equal(rule.shape[-1], 1), group, 1)
    groups, rows = attention.heads // group, attention.heads * attention.queries
    pairs = choose(less(_MOST_UNSPLIT_KEYS, attention.keys), ceil_div(attention.keys, _KEYS_PER_PAIR), 0)
    splits = minimum(maximum(2 * pairs, 1), ceil_div(_AMPLE_PARTS, groups))
    parameters = attention.parameters(strides, group=group, splits=splits)
    split = attention.kernel.plan(
        parameters,
        window=[groups * splits],
        # A decoder's keys come from memory, so even a few are worth another core's help.
        nanoseconds=(rows + 8 * groups) * attention.keys * (attention.depth + attention.value_depth) / 20,
        scratch_bytes=late(
            family.split_scratch_bytes, group, attention.queries, attention.depth, attention.value_depth
        ),
    )
    merge = _MERGE.plan(
        parameters,
        window=[choose(equal(splits, 1), 0, attention.heads)],  # A lone split finishes its own results.
        nanoseconds=rows * splits * attention.value_depth / 8,
        scratch_bytes=64 * splits,
    )
    slots = [*(Slot(index) if info else None for index, info in enumerate(attention.operands)), workspace()]
    partial_bytes = late(family.partial_result_bytes, attention.value_depth)
    return Program([(split, slots), (merge, slots)], rows * splits * partial_bytes)


_MERGE = MicroKernel("fp32_attention_merge", lambda _: True, "attention.merges")


def _usual_scale(depth: int) -> float:
    return 1 / math.sqrt(max(depth, 1))


class Attention(Operator):
    """`softmax(where(keep, cap(scale * q @ k.mT) + bias, fill)) @ v` in float32, as `acl.attention` describes it.

    With `fill_first`, the bias is added to the fill too. `guarded` is `where(isnan(p), 0, p)` on the weights.
    `clears_masked` does that only for a query whose every score is -inf.
    """

    group: int  # How many heads share a key head.

    kernels = (
        MicroKernel(
            "fp32_attention_few_queries", lambda op: op.queries <= _FEW_QUERIES, "attention.splits", _plan_splits
        ),
        MicroKernel("fp32_attention", lambda _: True, "attention.tiles", _plan_tiles),
    )

    def __init__(
        self,
        q: TensorInfo,
        k: TensorInfo,
        v: TensorInfo,
        bias: TensorInfo | None = None,
        keep: TensorInfo | None = None,
        counts: TensorInfo | None = None,
        offsets: TensorInfo | None = None,
        sinks: TensorInfo | None = None,
        *,
        scale: float | None = None,
        softcap: float = 0.0,
        fill: float = -math.inf,
        fill_first: bool = False,
        causal: bool = False,
        offset: int = 0,
        window: int | None = None,
        guarded: bool = False,
        clears_masked: bool = False,
    ) -> None:
        self.group = _heads_per_key_head(q, k, v)
        leading = q.shape[:-2]
        self.heads = math.prod(leading)
        (self.queries, self.depth), (self.keys, self.value_depth) = q.shape[-2:], v.shape[-2:]
        require_broadcast("bias", bias, FLOAT32, (*leading, self.queries, self.keys))
        require_broadcast("keep", keep, BOOL, (*leading, self.queries, self.keys))
        require_broadcast("counts", counts, INTEGERS, leading)
        require_broadcast("offsets", offsets, INTEGERS, leading)
        require_broadcast("sinks", sinks, FLOAT32, leading)
        if arguments.real("softcap", softcap) < 0:
            raise arguments.refusal("softcap", softcap, "positive, or 0 for none")
        if not isinstance(fill, numbers.Real):
            raise arguments.refusal("fill", fill, "a number")
        self.options: dict[str, float] = {
            "scale": late(_usual_scale, self.depth) if scale is None else arguments.real("scale", scale),
            "softcap": arguments.real("softcap", softcap),
            "fill": arguments.to_float(fill),
            "fills_first": arguments.flag("fill_first", fill_first),
            "is_causal": arguments.flag("causal", causal),
            "offset": arguments.integer("offset", offset, -arguments.LARGEST_OPTION),
            "window": 0 if window is None else arguments.integer("window", window, 1),
            "is_guarded": arguments.flag("guarded", guarded),
            "clears_masked": arguments.flag("clears_masked", clears_masked),
        }
        self.inputs = (q, k, v, bias, keep, counts, offsets, sinks)
        self.outputs = (TensorInfo((*leading, self.queries, self.value_depth), q.dtype),)

    def accepts(self, index: int, strides: Strides) -> bool:
        return index not in (QUERIES, RESULT) or strides[-1] == 4

    def parameters(
        self, strides: Sequence[Strides], tiles: int = 0, group: int = 1, splits: int = 1
    ) -> dict[str, object]:
        """What both paths' kernels take."""
        *batch, heads = self.inputs[QUERIES].shape[:-2] or (1,)
        head_axis = len(batch)
        layouts, row_strides, column_strides = [], [], []
        for index, info in enumerate(self.operands):
            if index in (COUNTS, OFFSETS, SINKS):
                own = (*stretched(info, strides[index], head_axis + 1), 0, 0)
            else:
                own = stretched(info, strides[index], head_axis + 3)
            # The axis of heads becomes two: the key heads, and the heads that share each.
            step = own[head_axis]
            layouts.append((*own[:head_axis], *((step, 0) if index in (KEYS, VALUES) else (step * self.group, step))))
            row_strides.append(own[-2])
            column_strides.append(own[-1])
        counts, offsets = self.inputs[COUNTS], self.inputs[OFFSETS]
        return {
            "axes": axes_table((*batch, heads // self.group, self.group), layouts),
            "queries": self.queries,
            "keys": self.keys,
            "depth": self.depth,
            "value_depth": self.value_depth,
            "row_strides": row_strides,
            "column_strides": column_strides,
            "count_bytes": counts.dtype.itemsize if counts else 0,
            "offset_bytes": offsets.dtype.itemsize if offsets else 0,
            "tiles": tiles,
            "group": group,
            "splits": splits,
            **self.options,
        }


def _heads_per_key_head(q: TensorInfo, k: TensorInfo, v: TensorInfo) -> int:
    """Also checks that the three fit together."""
    for name, info in (("q", q), ("k", k), ("v", v)):
        require_type(name, info, FLOAT32)
    if not q.ndim == k.ndim == v.ndim >= 2:
        raise Error(f"q, k and v must have the same rank, of 2 or more, got {q}, {k} and {v}")
    if k.shape[-1] != q.shape[-1]:
        raise Error(f"k must be (..., keys, depth), with the depth of q, got {k} for a q of {q}")
    if v.shape[-2] != k.shape[-2]:
        raise Error(f"v must have a row for each key, got {v} for a k of {k}")
    if q.ndim == 2:
        return 1
    heads, key_heads = q.shape[-3], choose(equal(k.shape[-3], 1), v.shape[-3], k.shape[-3])
    group = heads // maximum(key_heads, 1)
    if group * key_heads != heads:
        raise Error(f"the heads of k and v must divide those of q, got {k} and {v} for a q of {q}")
    for name, info in (("k", k), ("v", v)):
        if not broadcasts(info.shape[:-2], (*q.shape[:-3], key_heads)):
            raise Error(f"the leading axes of {name} must broadcast to {(*q.shape[:-3], key_heads)}, got {info}")
    return group
