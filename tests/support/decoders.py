"""A small decoder with a cache of keys and values, as exporters write one, and the same in NumPy."""

import numpy as np

import acl
from support.networks import normal, softmax

LAYERS, HEADS, KEY_HEADS, DEPTH, WORDS, POSITIONS = 2, 4, 2, 8, 50, 700
WIDTH = HEADS * DEPTH
EMBEDDING, PLACES = normal(0, WORDS, WIDTH), normal(1, POSITIONS, WIDTH)
# For each layer, the matrices that give the queries, keys and values, and the one that mixes the heads.
MATRICES = [
    [normal(10 * layer + at, WIDTH, heads * DEPTH) / 5 for at, heads in enumerate([HEADS, KEY_HEADS, KEY_HEADS, HEADS])]
    for layer in range(LAYERS)
]
CACHES = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
LOWEST = np.finfo("float32").min


def decoder():
    g = acl.graph.Graph()
    ids, mask = g.input("input_ids", ("batch", "new"), "int64"), g.input("attention_mask", ("batch", "total"), "int64")
    pasts = {name: g.input(f"past_key_values.{name}", ("batch", KEY_HEADS, "past", DEPTH)) for name in CACHES}

    def size(x, axis):
        return g.op("Gather", g.op("Shape", x), np.array(axis))

    def shape(*sizes):
        return g.concatenate([np.array([n]) if isinstance(n, int) else g.reshape(n, [1]) for n in sizes])

    batch, past, total = size(ids, 0), size(pasts["0.key"], 2), size(mask, 1)
    positions = g.op("Range", past, g.add(past, size(ids, 1)), 1)
    causal = g.op("LessOrEqual", g.op("Range", np.array(0), total, 1), g.reshape(positions, [-1, 1]))
    seen = g.op("And", causal, g.op("Greater", g.reshape(mask, [0, 1, 1, -1]), 0))
    bias = g.op("Where", seen, np.float32(0), LOWEST)
    x, presents = g.add(g.op("Gather", EMBEDDING, ids), g.op("Gather", PLACES, positions)), {}
    for layer, (*projections, mix) in enumerate(MATRICES):
        q, *new = (g.permute(g.reshape(g.matmul(x, w), [0, 0, -1, DEPTH]), (0, 2, 1, 3)) for w in projections)
        repeated = []
        for name, rows in zip(CACHES[2 * layer :], new, strict=False):
            presents[name] = cache = g.concatenate([pasts[name], rows], 2)
            spread = shape(batch, KEY_HEADS, HEADS // KEY_HEADS, size(cache, 2), DEPTH)
            copies = g.op("Expand", g.op("Unsqueeze", cache, np.array([2])), spread)
            repeated.append(g.op("Reshape", copies, shape(batch, HEADS, size(cache, 2), DEPTH)))
        scores = g.add(g.multiply(g.matmul(q, g.permute(repeated[0], (0, 1, 3, 2))), DEPTH**-0.5), bias)
        heads = g.permute(g.matmul(g.softmax(scores), repeated[1]), (0, 2, 1, 3))
        x = g.add(x, g.matmul(g.reshape(heads, [0, 0, WIDTH]), mix))
    g.output("logits", g.matmul(x, EMBEDDING.T))
    for name, cache in presents.items():
        g.output(f"present.{name}", cache)
    return g.build()


def logits(ids, mask):
    """For the whole text at once, with no cache."""
    length = ids.shape[1]
    x = (EMBEDDING[ids] + PLACES[:length]).astype("float64")
    bias = np.where(np.tri(length, dtype=bool) & (mask[:, None, None] > 0), 0, -1e30)
    for *projections, mix in MATRICES:
        q, k, v = ((x @ w).reshape(len(ids), length, -1, DEPTH).swapaxes(1, 2) for w in projections)
        k, v = (np.repeat(each, HEADS // KEY_HEADS, 1) for each in (k, v))
        x = x + (softmax(q @ k.swapaxes(2, 3) / DEPTH**0.5 + bias) @ v).swapaxes(1, 2).reshape(x.shape) @ mix
    return x @ EMBEDDING.T


def text(seed, batch, length):
    return np.random.default_rng(seed).integers(WORDS, size=(batch, length)), np.ones((batch, length), "int64")


def step(ids, mask, start, stop):
    return {"input_ids": ids[:, start:stop], "attention_mask": mask[:, :stop]}
