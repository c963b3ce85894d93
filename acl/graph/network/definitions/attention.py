"""ONNX's attention operators and rotary embedding, and what ONNX Runtime's forms share with them."""

from __future__ import annotations

import math

import numpy as np

from acl.core.errors import Error
from acl.core.records import NamedTuple
from acl.graph.ir import decoding, primitives
from acl.graph.ir.shapes import broadcast_shape, is_one
from acl.graph.ir.symbols import BOOL, FLOAT16, FLOAT32, Symbol, binary, constant, narrowed, unary, where, widened
from acl.graph.network.definitions.control import Body
from acl.graph.network.definitions.registry import define

_DOUBLE = 11  # ONNX's number for float64.
_PRECISIONS = (1, 10, _DOUBLE, 16)  # Less than float32 is only a leave to round.


def split_heads(x: Symbol, heads: int) -> Symbol:
    """From (batch, length, heads * depth) to (batch, heads, length, depth)."""
    if x.ndim != 3 or heads < 1 or x.shape[2] % heads:
        raise Error(f"{x} must be [batch, length, width], with a width that {heads} heads divide")
    return x.reshape((*x.shape[:2], heads, x.shape[2] // heads)).swapaxes(1, 2)


def join_heads(x: Symbol) -> Symbol:
    batch, heads, length, depth = x.shape
    return x.swapaxes(1, 2).reshape((batch, length, heads * depth))


def repeat_heads(x: Symbol, heads: int) -> Symbol:
    """Each head, on axis 1, as often as makes so many."""
    batch, own, *rest = x.shape
    if not own or heads % own:
        raise Error(f"the heads of {x} must divide {heads}")
    return (
        x.reshape((batch, own, 1, *rest)).broadcast_to((batch, own, heads // own, *rest)).reshape((batch, heads, *rest))
    )


def appended(past: Symbol | None, new: Symbol) -> Symbol:
    """A cache of no rows may have any width, since some files don't say it."""
    return new if past is None or (past.is_empty and past.shape[-2:-1] == (0,)) else primitives.concat([past, new], -2)


def _usual_scale(q: Symbol) -> float:
    return 1 / math.sqrt(q.shape[-1] or 1)


class _Rules(NamedTuple):
    """Which keys a query sees, as the attention primitive has it."""

    counts: Symbol | None = None
    offsets: Symbol | None = None
    offset: int = 0
    causal: bool = False
    window: int | None = None

    def hiding(self, scores: Symbol) -> Symbol:
        """The scores, with -inf for each key that isn't seen."""
        keys, hidden = primitives.arange(scores.shape[3]), constant(-np.inf, scores.dtype)
        positions = primitives.arange(scores.shape[2], start=self.offset).reshape((-1, 1))
        if self.offsets:
            positions += self.offsets.reshape((-1, 1, 1, 1))
        if self.counts:
            scores = where(binary("less", keys, self.counts.reshape((-1, 1, 1, 1))), scores, hidden)
        if self.causal:
            scores = where(binary("less_equal", keys, positions), scores, hidden)
        if self.window:
            scores = where(binary("greater", keys, positions - self.window), scores, hidden)
        return scores


def _masks(mask: Symbol | None, keys: int, dtype: np.dtype, opset: int) -> tuple[Symbol | None, Symbol | None]:
    """The bias and the keys that are kept. A mask that is too short hides the rest."""
    if mask is None:
        return None, None
    mask = mask if mask.dtype == BOOL else mask.astype(dtype)
    if mask.ndim and (opset >= 24 or not is_one(mask.shape[-1])) and mask.shape[-1] < keys:
        padding = (*[(0, 0)] * (mask.ndim - 1), (0, keys - mask.shape[-1]))
        mask = primitives.pad(mask, padding, constant(False if mask.dtype == BOOL else -np.inf))
    return (None, mask) if mask.dtype == BOOL else (mask, binary("not_equal", mask, -np.inf))


def _scores(q: Symbol, k: Symbol, scale: float) -> Symbol:
    return primitives.matmul(q * scale, repeat_heads(k, q.shape[1]).swapaxes(2, 3))


def _stages(
    scores: Symbol, softcap: float, bias: Symbol | None, keep: Symbol | None, rules: _Rules, is_double: bool
) -> list[Symbol]:
    """Attention written out: the scores as they are, capped and masked, and then the weights."""
    capped = unary("tanh", scores / softcap) * softcap if softcap > 0 else scores
    masked = capped + bias if bias else capped
    masked = rules.hiding(where(keep, masked, constant(-np.inf, scores.dtype)) if keep else masked)
    weights = primitives.softmax(masked.astype(np.float64) if is_double else masked, -1).astype(scores.dtype)
    sees_none = binary("equal", primitives.reduce(masked, "max", [-1]), -np.inf)
    return [scores, capped, masked, where(sees_none, constant(0, scores.dtype), weights)]


@define("Attention", since=23, qk_matmul_output_mode=range(4), softmax_precision=_PRECISIONS)
def attention(
    q: Symbol,
    k: Symbol,
    v: Symbol,
    mask: Symbol | None = None,
    past_key: Symbol | None = None,
    past_value: Symbol | None = None,
    counts: Symbol | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 1,
    opset: int,
    outputs: int,
) -> tuple[Symbol, ...]:
    has_joined_heads = q.ndim == 3
    if has_joined_heads:
        q, k, v = split_heads(q, q_num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    if not q.ndim == k.ndim == v.ndim == 4:
        raise Error(f"the queries, keys and values must all have 3 or 4 axes, got {q}, {k} and {v}")
    if (past_key is None) != (past_value is None) or (past_key and counts):
        raise Error("past_key and past_value go together, and not with nonpad_kv_seqlen")
    if min(left_window_size, right_window_size) < -1:
        raise Error(f"a window's sizes must be -1 or more, got {left_window_size} and {right_window_size}")
    k, v = appended(past_key, k), appended(past_value, v)
    bias, keep = _masks(mask, k.shape[2], q.dtype, opset)
    if keep and broadcast_shape(keep.shape, scores_shape := (*q.shape[:3], k.shape[2])) != scores_shape:
        raise Error(f"the mask {mask} doesn't suit the queries {q} and the keys {k}")

    # A window that reaches ahead is the causal rule at a later position.
    ahead = 0 if is_causal else max(right_window_size, 0)
    counts = counts and counts.reshape((q.shape[0], 1))
    offset = past_key.shape[2] if past_key else -q.shape[2] if counts else 0
    window = left_window_size + ahead + 1 if left_window_size >= 0 else None
    rules = _Rules(counts, counts, offset + ahead, bool(is_causal) or right_window_size >= 0, window)

    scale, is_double = _usual_scale(q) if scale is None else scale, softmax_precision == _DOUBLE
    is_fused = q.dtype == v.dtype == FLOAT32 and not is_double
    stages = _stages(_scores(q, k, scale), softcap, bias, keep, rules, is_double) if outputs > 3 or not is_fused else []
    if is_fused:
        masks = {"bias": bias, "keep": keep, "clears_masked": True}
        y = decoding.attention(q, k, v, scale=scale, softcap=max(softcap, 0), **masks, **rules._asdict())
    else:
        y = primitives.matmul(stages[3], repeat_heads(v, q.shape[1]).astype(q.dtype))
    return join_heads(y) if has_joined_heads else y, k, v, *stages[qk_matmul_output_mode:][:1]


def _require_flex_shapes(q: Symbol | np.ndarray, k: Symbol | np.ndarray, v: Symbol | np.ndarray) -> None:
    if not q.ndim == k.ndim == v.ndim == 4 or k.shape[:3] != v.shape[:3] or q.shape[3] != k.shape[3]:
        raise Error(f"the queries {q.shape}, keys {k.shape} and values {v.shape} don't suit each other")


def _traced_flex_attention(
    q: Symbol,
    k: Symbol,
    v: Symbol,
    *,
    prob_mod: Body | None = None,
    scale: float | None = None,
    score_mod: Body | None = None,
    softmax_precision: int = 0,
) -> Symbol:
    _require_flex_shapes(q, k, v)
    is_half, (q, k, v) = q.dtype == FLOAT16, map(widened, (q, k, v))

    def modified(body: Body | None, x: Symbol) -> Symbol:
        """A body's own constants have the softmax's type."""
        return body(narrowed(x) if softmax_precision == 10 else x)[0].astype(x.dtype) if body else x

    scores = _scores(q, k, _usual_scale(q) if scale is None else scale)
    scores = scores.astype(np.float64 if softmax_precision == _DOUBLE else FLOAT32 if softmax_precision else q.dtype)
    weights = modified(prob_mod, primitives.softmax(modified(score_mod, scores), -1))
    y = primitives.matmul(weights.astype(v.dtype), repeat_heads(v, q.shape[1]))
    return narrowed(y) if is_half else y


@define("ai.onnx.preview.FlexAttention", eager=True, attempt=_traced_flex_attention, softmax_precision=_PRECISIONS)
def flex_attention(
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    *,
    prob_mod: Body | None = None,
    scale: float | None = None,
    score_mod: Body | None = None,
    softmax_precision: int = 0,
) -> tuple[np.ndarray]:
    """It is only reached to say why the node couldn't be traced."""
    _require_flex_shapes(q, k, v)
    raise Error("the key heads must divide the heads, and score_mod and prob_mod must keep their input's shape")


def rotated(
    x: Symbol, cos: Symbol, sin: Symbol, positions: Symbol | None, heads: int, width: int, interleaved: int
) -> Symbol:
    """x is (batch, heads, length, depth), or has its heads joined. Positions or tables are for (batch, length)."""
    split = split_heads(x, heads) if x.ndim == 3 else x
    if split.ndim != 4 or cos.shape != sin.shape or cos.ndim != (2 if positions else 3):
        raise Error(f"the tables {cos} and {sin} don't suit {x}")
    pairs = (width or split.shape[3]) // 2
    if pairs > cos.shape[-1] or 2 * pairs > split.shape[3]:
        raise Error(f"the table {cos} doesn't suit {2 * pairs} rotated elements in each head of {x}")
    cos, sin = (table.slice(-1, 0, pairs).astype(FLOAT32) for table in (cos, sin))
    if positions:
        positions = positions.reshape(
            (-1, 1, split.shape[2]) if positions.ndim < 2 else (positions.shape[0], 1, *positions.shape[1:])
        )
    else:
        cos, sin = (table.reshape((table.shape[0], 1, *table.shape[1:])) for table in (cos, sin))
    y = decoding.rotary(split.astype(FLOAT32), cos, sin, positions, bool(interleaved)).astype(x.dtype)
    return join_heads(y) if x.ndim == 3 else y


@define("RotaryEmbedding", since=23)
def rotary_embedding(
    x: Symbol,
    cos: Symbol,
    sin: Symbol,
    positions: Symbol | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Symbol:
    return rotated(x, cos, sin, positions, num_heads, rotary_embedding_dim, interleaved)
