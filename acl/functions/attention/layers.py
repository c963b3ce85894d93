"""Attention, and the rotary embedding of its queries and keys."""

from __future__ import annotations

import math

from acl.functions._call import Result, TensorLike, call
from acl.functions._function import Function
from acl.operators.attention import Attention, Rotary

__all__ = ["AttentionLayer", "RotaryEmbedding", "attention", "rotary_embedding"]


class AttentionLayer(Function):
    """Attention, as `attention` computes it. With `counts` and `offsets`, one configuration serves a growing cache."""

    _operator = Attention

    def configure(
        self,
        q: TensorLike,
        k: TensorLike,
        v: TensorLike,
        out: TensorLike,
        *,
        bias: TensorLike = None,
        keep: TensorLike = None,
        counts: TensorLike = None,
        offsets: TensorLike = None,
        sinks: TensorLike = None,
        scale: float | None = None,
        softcap: float = 0.0,
        fill: float = -math.inf,
        causal: bool = False,
        offset: int = 0,
        window: int | None = None,
        guarded: bool = False,
    ) -> None:
        """`run` takes the inputs that are given, in this order, and then `out`."""
        self._bind(
            (q, k, v, bias, keep, counts, offsets, sinks),
            (out,),
            scale=scale,
            softcap=softcap,
            fill=fill,
            causal=causal,
            offset=offset,
            window=window,
            guarded=guarded,
        )


class RotaryEmbedding(Function):
    """Rotary position embedding, as `rotary_embedding` computes it."""

    _operator = Rotary

    def configure(
        self,
        x: TensorLike,
        cos: TensorLike,
        sin: TensorLike,
        positions: TensorLike,
        out: TensorLike,
        *,
        interleaved: bool = False,
    ) -> None:
        """`positions` may be None, and `out` may be `x`."""
        self._bind((x, cos, sin, positions), (out,), interleaved=interleaved)


def attention(
    q: TensorLike,
    k: TensorLike,
    v: TensorLike,
    *,
    bias: TensorLike = None,
    keep: TensorLike = None,
    counts: TensorLike = None,
    offsets: TensorLike = None,
    sinks: TensorLike = None,
    scale: float | None = None,
    softcap: float = 0.0,
    fill: float = -math.inf,
    causal: bool = False,
    offset: int = 0,
    window: int | None = None,
    guarded: bool = False,
    out: TensorLike = None,
) -> Result:
    """`softmax(where(keep, scale * q @ k.mT + bias, fill)) @ v` in float32, without ever storing all the scores.

    `q` is (..., heads, queries, depth), and `k` and `v` are (..., key heads, keys, depth); neighbouring heads share a
    key head. `scale` is `1 / sqrt(depth)` by default. With `softcap`, a scaled score `s` becomes
    `softcap * tanh(s / softcap)`.

    Query `i` is at position `p = offset + offsets + i`. It sees the keys `j < counts`; only `j <= p` if `causal`; and
    only `j > p - window`. No other key or value is felt, and a query that sees none gives zeros. `counts` and `offsets`
    are integers, and `sinks` are the scores of one more key, whose value is zero. All three broadcast to (..., heads).
    `guarded` takes weights of NaN, as when a mask hides every key, as zeros.
    """
    return call(
        "attention",
        Attention,
        (q, k, v, bias, keep, counts, offsets, sinks),
        out,
        scale=scale,
        softcap=softcap,
        fill=fill,
        causal=causal,
        offset=offset,
        window=window,
        guarded=guarded,
    )


def rotary_embedding(
    x: TensorLike,
    cos: TensorLike,
    sin: TensorLike,
    positions: TensorLike = None,
    *,
    interleaved: bool = False,
    out: TensorLike = None,
) -> Result:
    """Turn each pair `(a, b)` of float32 `x`'s last axis into `(a * cos - b * sin, b * cos + a * sin)`.

    With `n` columns in the tables, pair `i` is elements `i` and `n + i`, or `2 * i` and `2 * i + 1` if `interleaved`.
    Any further elements are copied. Integer `positions` broadcast to `x.shape[:-1]`, and pick the tables' rows. Without
    them, the tables' own leading axes broadcast so.
    """
    return call("rotary_embedding", Rotary, (x, cos, sin, positions), out, interleaved=interleaved)
