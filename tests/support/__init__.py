"""What the tests share: data, the forms that an array can take, and the checks that every operator must pass."""

from support.checks import (
    assert_same,
    check_binds_late,
    check_call,
    check_function,
    check_refused,
    using_threads,
    using_tier,
)
from support.data import CODES, FLOATS, INTEGERS, SEEDS, exact_codes, quantized, random_array, random_tensor, real
from support.memory import VIEWS, guarded

__all__ = [
    "CODES",
    "FLOATS",
    "INTEGERS",
    "SEEDS",
    "VIEWS",
    "assert_same",
    "check_binds_late",
    "check_call",
    "check_function",
    "check_refused",
    "exact_codes",
    "guarded",
    "quantized",
    "random_array",
    "random_tensor",
    "real",
    "using_threads",
    "using_tier",
]
