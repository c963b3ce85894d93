"""Layers that carry a state of a fixed size from token to token, in place of a cache that grows."""

from __future__ import annotations

import math

from acl.core.errors import Error
from acl.graph.ir import primitives
from acl.graph.ir.loops import repeat
from acl.graph.ir.symbols import FLOAT16, FLOAT32, Symbol, constant, narrowed, unary
from acl.graph.network.definitions import elementwise, windows
from acl.graph.network.definitions.attention import join_heads, repeat_heads, split_heads
from acl.graph.network.definitions.registry import define


def _typed_like(x: Symbol, model: Symbol) -> Symbol:
    return narrowed(x) if model.dtype == FLOAT16 else x.astype(model.dtype)


@define("LinearAttention", since=27, own_types=True, update_rule=("linear", "gated", "delta", "gated_delta"))
def linear_attention(
    query: Symbol,
    key: Symbol,
    value: Symbol,
    past: Symbol | None = None,
    decay: Symbol | None = None,
    beta: Symbol | None = None,
    *,
    kv_num_heads: int,
    q_num_heads: int,
    chunk_size: int = 0,
    scale: float = 0.0,
    update_rule: str = "gated_delta",
    v_num_heads: int = 0,
    outputs: int,
) -> tuple[Symbol, ...]:
    """Each head's state is a matrix from keys to values. A third output is that state after every token."""
    if ("gated" in update_rule) != (decay is not None) or ("delta" in update_rule) != (beta is not None):
        raise Error(f"a gated rule has a decay and a delta rule a beta, and no other; the rule is {update_rule!r}")
    heads = v_num_heads or kv_num_heads
    q, k, v = split_heads(query, q_num_heads), split_heads(key, kv_num_heads), split_heads(value, heads)
    if v_num_heads:
        q, k = repeat_heads(q, heads), repeat_heads(k, heads)
    batch, query_heads, length, depth = q.shape
    shape = (batch, heads, depth, v.shape[3])
    if query_heads % heads or k.shape[3] != depth or (past and past.shape != shape):
        raise Error(f"the queries {query}, keys {key}, values {value} and state {past} don't suit each other")

    def by_token(x: Symbol, rows: int, columns: int) -> Symbol:
        """(length, batch, heads, rows, columns)."""
        return x.astype(FLOAT32).transpose((2, 0, 1, 3)).reshape((length, batch, heads, rows, columns))

    sequences = {
        "q": by_token(q, query_heads // heads, depth) * (scale or 1 / math.sqrt(depth)),
        "k": by_token(k, 1, depth),
        "v": by_token(v, 1, v.shape[3]),
    }
    if decay:
        sequences["decay"] = unary("exp", by_token(split_heads(decay, heads), decay.shape[-1] // heads, 1))
    if beta:
        sequences["beta"] = by_token(split_heads(beta.broadcast_to((batch, length, heads)), heads), 1, 1)

    def step(items: list[Symbol], states: list[Symbol]) -> list[Symbol]:
        token = dict(zip(sequences, items, strict=True))
        state = states[0] * token["decay"] if decay else states[0]
        written = token["beta"] * (token["v"] - primitives.matmul(token["k"], state)) if beta else token["v"]
        state += token["k"].swapaxes(2, 3) * written
        return [state, primitives.matmul(token["q"], state), *[state] * (outputs > 2)]

    first = (past or constant(0)).astype(FLOAT32).broadcast_to(shape)
    last, y, *every = repeat(step, length, list(sequences.values()), [first])
    y = join_heads(y.reshape((length, batch, query_heads, v.shape[3])).transpose((1, 2, 0, 3)))
    states = last, *(each.swapaxes(0, 1) for each in every)
    return _typed_like(y, query), *(_typed_like(state, past or query) for state in states)


@define("CausalConvWithState", since=27, activation=("none", "silu", "swish"))
def causal_conv_with_state(
    x: Symbol,
    weights: Symbol,
    bias: Symbol | None = None,
    past: Symbol | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
) -> tuple[Symbol, Symbol]:
    """A depthwise convolution along time, whose state is the inputs that later windows reach back to."""
    if x.ndim != 3 or weights.ndim != 3 or weights.shape[:2] != (x.shape[1], 1) or not weights.shape[2] or dilation < 1:
        raise Error(f"the weights {weights} and a dilation of {dilation} don't suit {x}")
    shape = (*x.shape[:2], (weights.shape[2] - 1) * dilation)
    if past and past.shape != shape:
        raise Error(f"the state must have the shape {list(shape)}, got {past}")
    joined = primitives.concat([past or constant(0, x.dtype).broadcast_to(shape), x], 2)
    y = x if x.is_empty else windows.conv(joined, weights, bias, dilations=[dilation], group=x.shape[1])
    return y if activation == "none" else elementwise.swish(y), joined.slice(2, x.shape[2], None)
