"""Results whose number is known only once they have been found."""

from __future__ import annotations

import numpy as np

from acl.core.tensor import Tensor
from acl.functions._call import Result


def counted(*results: Result) -> tuple[Result, ...]:
    """New arrays with just the rows that the last result counts."""
    count = int(np.asarray(results[-1]))
    return tuple(
        Tensor(each.numpy()[:count].copy(), each.quantization) if isinstance(each, Tensor) else each[:count].copy()
        for each in results[:-1]
    )
