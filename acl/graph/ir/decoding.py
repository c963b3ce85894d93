"""The primitives of transformers and their decoders: attention, its cache, and products by narrow weights."""

from __future__ import annotations

import math
from typing import Any

from acl.core.errors import Error
from acl.graph.ir.primitives import Weighted
from acl.graph.ir.shapes import agree, broadcast_shape, hints, replace
from acl.graph.ir.symbols import FLOAT32, Symbol, constant


class Attention(Symbol):
    """`softmax(where(keep, scale * q @ k.mT + bias, fill)) @ v`. The fields are those of the attention operator."""

    q: Symbol
    k: Symbol
    v: Symbol
    bias: Symbol | None = None
    keep: Symbol | None = None
    counts: Symbol | None = None
    offsets: Symbol | None = None
    sinks: Symbol | None = None
    scale: float | None = None
    softcap: float = 0.0
    fill: float = -math.inf
    fill_first: bool = False
    causal: bool = False
    offset: int = 0
    window: int | None = None
    guarded: bool = False
    clears_masked: bool = False

    @property
    def work(self) -> int:
        return math.prod(hints(self.q.shape)) * hints(self.k.shape)[-2]


def attention(q: Symbol, k: Symbol, v: Symbol, **fields: Any) -> Symbol:
    """For float32 q of (..., heads, queries, depth), and k and v of (..., key heads, keys, depth)."""
    if not q.ndim == k.ndim == v.ndim >= 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise Error(f"the queries {q}, keys {k} and values {v} don't suit each other")
    shape = (*q.shape[:-1], v.shape[-1])
    if k.is_empty:
        return constant(0, FLOAT32).broadcast_to(shape)
    return Attention(shape, FLOAT32, q, k, v).but(**fields)


class Rotary(Symbol):
    x: Symbol
    cos: Symbol
    sin: Symbol
    positions: Symbol | None = None
    interleaved: bool = False
    full_tables: bool = False


def rotary(x: Symbol, cos: Symbol, sin: Symbol, positions: Symbol | None = None, interleaved: bool = False) -> Symbol:
    """The tables have a row for each of the `positions`, or without them broadcast to the rows of x."""
    return Rotary(x.shape, x.dtype, x, cos, sin, positions, interleaved)


class WriteRows(Symbol):
    """The cache, lengthened with zeros along its last axis but one, and with `rows` written from `offsets` on."""

    cache: Symbol | None
    rows: Symbol
    offsets: Symbol


def write_rows(cache: Symbol | None, rows: Symbol, offsets: Symbol, length: int) -> Symbol:
    """The result has `length` rows, which is at least as many as the cache has. An empty cache may have any shape."""
    if cache is not None and cache.ndim == rows.ndim and agree(cache.shape[-2], 0):
        cache = None
    shape = replace(rows.shape, rows.ndim - 2, length)
    if cache is not None:
        fits = cache.ndim == rows.ndim and cache.dtype == rows.dtype and cache.shape[-2] <= length
        if not fits or replace(cache.shape, rows.ndim - 2, length) != shape:
            raise Error(f"the cache {cache} doesn't suit the new rows {rows}")
    broadcast_shape(offsets.shape, rows.shape[:-2])
    return WriteRows(shape, rows.dtype, cache, rows, offsets)


class NarrowDense(Weighted):
    """A dense layer whose weights stay narrow. Its own fields are those of `NarrowProduct`."""

    scales: Symbol | None = None
    zero_points: Symbol | None = None
    bits: int = 4
    quantize_input: bool = False
    storage: str | None = None


def narrow_dense(
    x: Symbol, codes: Symbol, scales: Symbol, zero_points: Symbol | None, bits: int, quantize_input: bool
) -> Symbol:
    """For codes of (outputs, blocks, bytes) and scales of (outputs, blocks), as MatMulNBits has them."""
    shape = (*x.shape[:-1], codes.shape[0])
    return NarrowDense(
        shape, FLOAT32, x, codes, scales=scales, zero_points=zero_points, bits=bits, quantize_input=quantize_input
    )


class GatherBlocks(Symbol):
    codes: Symbol
    indices: Symbol
    scales: Symbol
    zero_points: Symbol | None
    bits: int


def gather_blocks(
    codes: Symbol, indices: Symbol, scales: Symbol, zero_points: Symbol | None, bits: int, depth: int
) -> Symbol:
    """The real values of some rows of weights that are laid out as for `narrow_dense`."""
    return GatherBlocks((*indices.shape, depth), FLOAT32, codes, indices, scales, zero_points, bits)
