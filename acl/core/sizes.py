"""Arithmetic for planners, whose ints and floats may be traced (see `tracing.py`). Only `settle` records a guard.

`min`, `max` and `if` work on traced values too, but each new outcome of their guards has the planner traced again.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from acl._kernels.scheduler.sizes import ceil_div, choose, equal, identity, less, maximum, minimum, round_up
from acl._kernels.scheduler.tape import Template, hint, nearest_float32
from acl._kernels.scheduler.tape import has_traced as is_traced
from acl.core.tracing import Late, Real, Size, Trace, late, python_number, settle

__all__ = [
    "Late",
    "Real",
    "Size",
    "Template",
    "Trace",
    "ceil_div",
    "choose",
    "equal",
    "float32",
    "hint",
    "identity",
    "is_traced",
    "late",
    "less",
    "maximum",
    "minimum",
    "nearest_float",
    "python_number",
    "round_up",
    "settle",
]


def float32(value: Any) -> float:
    """The nearest float32, which may be infinite."""
    return value.trace.apply("to_float32", value) if type(value) in (Size, Real) else nearest_float32(value)


def nearest_float(value: float, dtype: np.dtype[Any]) -> float:
    """The same for any float type."""
    return late(_nearest_half, value) if dtype.itemsize == 2 else float32(value) if dtype.itemsize == 4 else value


def _nearest_half(value: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.float16(value))
