"""ONNX Runtime's attention operators, which all come down to the one attention primitive."""

from __future__ import annotations

from collections.abc import Sequence

from acl.core.errors import Error
from acl.graph.ir import decoding, primitives
from acl.graph.ir.shapes import is_one
from acl.graph.ir.symbols import FLOAT32, INT32, Symbol, binary, constant, where
from acl.graph.network.definitions.attention import appended, join_heads, rotated, split_heads
from acl.graph.network.definitions.registry import define, number
from acl.graph.network.definitions.shapes import split_into


@define("com.microsoft.RotaryEmbedding", is_packed_batching=(0,))
def rotary_embedding(
    x: Symbol,
    positions: Symbol,
    cos: Symbol,
    sin: Symbol,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Symbol:
    """A lone position is the first token's. ONNX Runtime's CPU ignores `scale` too."""
    if positions.ndim < 2:
        positions = positions.reshape((1, 1)) + primitives.arange(x.shape[-2], positions.dtype)
    heads = num_heads or x.shape[-1] // (2 * cos.shape[-1])
    return rotated(x, cos, sin, positions, heads, rotary_embedding_dim, interleaved)


@define(
    "com.microsoft.GroupQueryAttention",
    max_outputs=3,
    causal=(1,),
    k_quant_type=("NONE",),
    qk_output=(0,),
    sliding_window_cache=(0,),
    v_quant_type=("NONE",),
)
def group_query_attention(
    q: Symbol,
    k: Symbol | None,
    v: Symbol | None,
    past_key: Symbol | None,
    past_value: Symbol | None,
    last_positions: Symbol,
    total_length: Symbol,
    cos: Symbol | None = None,
    sin: Symbol | None = None,
    positions: Symbol | None = None,
    bias: Symbol | None = None,
    sinks: Symbol | None = None,
    *,
    kv_num_heads: int,
    num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_quant_type: str = "NONE",
    local_window_size: int = -1,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    sliding_window_cache: int = 0,
    smooth_softmax: int = -1,
    softcap: float = 0.0,
    v_quant_type: str = "NONE",
) -> tuple[Symbol, Symbol, Symbol]:
    """How much of a cache is in use is data: `last_positions` has each sequence's length, less one."""
    if k is None or v is None:
        q, k, v = split_into(split_heads(q, num_heads + 2 * kv_num_heads), [num_heads, kv_num_heads, kv_num_heads], 1)
    else:
        q, k, v = split_heads(q, num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    batch, _, length, _ = q.shape
    total, room = number(total_length), past_key.shape[-2] if past_key else 0
    if not 0 <= total - length <= room:
        raise Error(f"{length} new tokens and the cache {past_key} can't make a total of {total}")
    counts = last_positions.astype(INT32).reshape((batch, 1)) + 1
    # A first prompt is padded on the right, so its shorter sequences start at 0 too.
    offsets = binary("maximum", counts - length, 0)

    if do_rotary:
        if cos is None or sin is None:
            raise Error("do_rotary needs cos_cache and sin_cache")
        positions = positions.slice(-1, 0, length) if positions else offsets + primitives.arange(length, INT32)
        q, k = (rotated(x, cos, sin, positions, 0, 2 * cos.shape[-1], rotary_interleaved) for x in (q, k))
    rows = total if room <= total else room
    k, v = decoding.write_rows(past_key, k, offsets, rows), decoding.write_rows(past_value, v, offsets, rows)

    y = decoding.attention(
        q,
        k.slice(2, 0, total),
        v.slice(2, 0, total),
        bias=bias and bias.slice(-1, 0, total),
        counts=counts,
        offsets=offsets,
        sinks=sinks or (constant(0, FLOAT32) if smooth_softmax == 1 else None),
        scale=scale or None,
        softcap=max(softcap, 0),
        causal=True,
        window=local_window_size if local_window_size > 0 else None,
    )
    return join_heads(y), k, v


def _real_keys(mask: Symbol, batch: int, keys: int) -> Symbol:
    """From a mask of ones, of lengths, or of ends followed by starts, to booleans that broadcast to the scores."""
    if mask.ndim in (2, 3):
        return binary("greater", mask.reshape((mask.shape[0], 1, *[1] * (3 - mask.ndim), *mask.shape[1:])), 0)
    if mask.ndim != 1 or mask.size not in (batch, 2 * batch):
        raise Error(f"the mask {mask} doesn't suit a batch of {batch}")
    index, bounds = primitives.arange(keys, mask.dtype), mask.reshape((-1, 1, 1, 1))
    is_real = binary("less", index, bounds.slice(0, 0, batch))
    if mask.size == batch:
        return is_real
    return where(is_real, binary("greater_equal", index, bounds.slice(0, batch, None)), constant(False))


def _attend(
    q: Symbol,
    k: Symbol,
    v: Symbol,
    mask: Symbol | None,
    bias: Symbol | None,
    past: int,
    filter_value: float,
    scale: float,
    unidirectional: int,
) -> Symbol:
    """The mask adds `filter_value` and replaces nothing, so a query that it leaves no key weighs them all."""
    if mask:
        is_real = _real_keys(mask, q.shape[0], k.shape[2])
        padding = where(is_real, constant(0, FLOAT32), constant(filter_value, FLOAT32))
        bias = padding + bias if bias else padding
    causal = bool(unidirectional) and not is_one(q.shape[2])
    return join_heads(
        decoding.attention(q, k, v, bias=bias, scale=scale or None, causal=causal, offset=past if causal else 0)
    )


@define("com.microsoft.MultiHeadAttention", max_outputs=3)
def multi_head_attention(
    q: Symbol,
    k: Symbol,
    v: Symbol,
    bias: Symbol | None = None,
    mask: Symbol | None = None,
    attention_bias: Symbol | None = None,
    past_key: Symbol | None = None,
    past_value: Symbol | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> tuple[Symbol, Symbol, Symbol]:
    """Keys and values of four axes are a finished cache, which has had its bias."""
    if k is None or v is None:
        raise Error("queries, keys and values that are packed together are only for ONNX Runtime's GPU kernels")
    is_cache, width = k.ndim == 4, q.shape[-1]
    if bias:
        q += bias.slice(0, 0, width)
    if bias and not is_cache:
        k, v = k + bias.slice(0, width, 2 * width), v + bias.slice(0, 2 * width, None)
    if not is_cache:
        k, v = appended(past_key, split_heads(k, num_heads)), appended(past_value, split_heads(v, num_heads))
    past = past_key.shape[2] if past_key and not is_cache else 0
    q = split_heads(q, num_heads)
    return _attend(q, k, v, mask, attention_bias, past, mask_filter_value, scale, unidirectional), k, v


@define("com.microsoft.Attention", do_rotary=(0,), past_present_share_buffer=(0,))
def attention(
    x: Symbol,
    weights: Symbol,
    bias: Symbol | None = None,
    mask: Symbol | None = None,
    past: Symbol | None = None,
    attention_bias: Symbol | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
    outputs: int,
) -> tuple[Symbol, ...]:
    """With its input's projection."""
    projected = primitives.matmul(x, weights)
    options = mask_filter_value, scale, unidirectional, outputs
    return attend_to_projection(
        projected + bias if bias else projected, qkv_hidden_sizes, num_heads, mask, attention_bias, past, *options
    )


def attend_to_projection(
    projected: Symbol,
    widths: Sequence[int],
    heads: int,
    mask: Symbol | None,
    bias: Symbol | None,
    past: Symbol | None,
    filter_value: float,
    scale: float,
    unidirectional: int,
    outputs: int,
) -> tuple[Symbol, ...]:
    """Queries, keys and values lie side by side. The past and the present each hold the keys and then the values."""
    parts = split_into(projected, list(widths or [projected.shape[-1] // 3] * 3), -1)
    q, k, v = (split_heads(part, heads) for part in parts)
    present = []
    if past or outputs > 1:
        present = [appended(past, primitives.concat([each.reshape((1, *each.shape)) for each in (k, v)], 0))]
        k, v = (each.reshape(each.shape[1:]) for each in split_into(present[0], [1, 1], 0))
    before = past.shape[3] if past else 0
    return _attend(q, k, v, mask, bias, before, filter_value, scale, unidirectional), *present
