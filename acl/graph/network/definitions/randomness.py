"""Random draws, in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from acl.core.errors import Error
from acl.graph.ir.primitives import Random
from acl.graph.ir.shapes import Shape
from acl.graph.ir.symbols import FLOAT32, INT32, Symbol, binary, widened
from acl.graph.network.definitions.registry import define

# A model swaps a node's seed for a generator, so that the draws go on from one input shape to the next.
Seed: TypeAlias = "float | np.random.Generator | None"


def generator(seed: Seed) -> np.random.Generator:
    return np.random.default_rng(abs(hash(seed)) if isinstance(seed, int | float) else seed)


def _normal(stream: np.random.Generator, a: float, b: float, shape: Shape) -> np.ndarray:
    return stream.normal(a, b, shape)


def _uniform(stream: np.random.Generator, a: float, b: float, shape: Shape) -> np.ndarray:
    return stream.uniform(a, b, shape)


def _draw(
    sample: Callable[..., Any], a: float, b: float, like: Symbol | None, shape: Any, dtype: Any, seed: Seed
) -> Symbol:
    shape = like.shape if like else tuple(shape)
    if any(size < 0 for size in shape):
        raise Error(f"the shape {list(shape)} has a negative size")
    options = {"stream": generator(seed), "a": a, "b": b, "shape": shape}
    return Random(shape, np.dtype(dtype or (like.dtype if like else FLOAT32)), (), sample, options)


@define("RandomNormal", "RandomNormalLike", random=True, own_types=True)
def random_normal(
    like: Symbol | None = None,
    *,
    mean: float = 0.0,
    scale: float = 1.0,
    shape: Sequence[int] = (),
    dtype: Any = None,
    seed: Seed = None,
) -> Symbol:
    return _draw(_normal, mean, scale, like, shape, dtype, seed)


@define("RandomUniform", "RandomUniformLike", random=True, own_types=True)
def random_uniform(
    like: Symbol | None = None,
    *,
    low: float = 0.0,
    high: float = 1.0,
    shape: Sequence[int] = (),
    dtype: Any = None,
    seed: Seed = None,
) -> Symbol:
    return _draw(_uniform, low, high, like, shape, dtype, seed)


@define("Bernoulli", random=True, own_types=True)
def bernoulli(chances: Symbol, *, dtype: Any = None, seed: Seed = None) -> Symbol:
    drawn = _draw(_uniform, 0, 1, chances, (), np.float64, seed)
    return binary("less", drawn, widened(chances).astype(np.float64)).astype(dtype or chances.dtype)


def _choose(logits: np.ndarray, stream: np.random.Generator, count: int) -> np.ndarray:
    totals = np.exp(logits - logits.max(1, keepdims=True), dtype=np.float64).cumsum(1)
    chosen = [np.searchsorted(row[:-1], stream.random(count) * row[-1], "right") for row in totals]
    return np.reshape(chosen, (len(logits), count))


@define("Multinomial", random=True)
def multinomial(logits: Symbol, *, dtype: Any = None, sample_size: int = 1, seed: Seed = None) -> Symbol:
    if logits.ndim != 2 or logits.shape[1] < 1 or sample_size < 1:
        raise Error(f"can't draw {sample_size} classes for each row of {logits}")
    options = {"stream": generator(seed), "count": sample_size}
    return Random((logits.shape[0], sample_size), np.dtype(dtype or INT32), (logits,), _choose, options)
