"""Cases for one-shot calls on one tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks.race import Case, Runs, nbytes, require_close, sample

Shape = tuple[int, ...]
# Of an array and an earlier result to overwrite, or None.
Ours = Callable[[Any, Any], Any]
# Of the array, PyTorch's view of it and the number of threads. The first peer's result checks ours.
Peers = Callable[[Any, Any, int], Runs]


def tensor_case(
    title: str,
    shape: Shape,
    dtype: str,
    ours: Ours,
    peers: Peers,
    *,
    written: float = 1,
    tolerance: float = 0,
    headline: str = "",
) -> Case:
    """`written` is the result's size over the input's."""

    def build(threads: int) -> Runs:
        x = sample(shape, dtype)
        out, runs = ours(x, None), peers(x, torch.from_numpy(x), threads)
        theirs = next(iter(runs.values()))()
        for got, want in zip(out, theirs, strict=True) if isinstance(out, tuple) else [(out, theirs)]:
            require_close(np.asarray(got), want, tolerance)
        return {"acl": lambda: ours(x, out), **runs}

    return Case(f"{title} {dtype} {shape}", build, int(nbytes(shape, dtype) * (1 + written)), headline=headline)
