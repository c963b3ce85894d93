"""Checking what a caller gives a model."""

from __future__ import annotations

from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.graph.network.nodes import TensorSpec


def as_input(given: Any, spec: TensorSpec) -> np.ndarray:
    """The array, of the model's type in this CPU's byte order."""
    array = given if type(given) is np.ndarray else _converted(given, spec)
    if array.shape != spec.shape and not _fits(array.shape, spec.shape):
        raise _mismatch(array, spec)
    if array.dtype == spec.dtype:
        return array
    if array.dtype.newbyteorder() != spec.dtype:
        raise _mismatch(array, spec)
    return array.astype(spec.dtype)


def _mismatch(array: np.ndarray, spec: TensorSpec) -> Error:
    return Error(f"run: the model takes {spec}, got {array.dtype.name} {list(array.shape)}")


def _converted(given: Any, spec: TensorSpec) -> np.ndarray:
    if np.ma.is_masked(given) if isinstance(given, np.ndarray) else False:
        raise Error(f"run: the model takes {spec}, got a masked array; fill its masked elements first")
    try:
        only_dlpack = not hasattr(given, "__array__") and hasattr(given, "__dlpack__")
        array = np.from_dlpack(given) if only_dlpack else np.asarray(given)
    except (ValueError, TypeError, OverflowError, RuntimeError, BufferError) as cause:
        raise Error(f"run: the model takes {spec}, got a {type(given).__name__}: {cause}") from cause
    if not isinstance(given, list | tuple | int | float):
        return array
    # Python's numbers have no width of their own.
    wanted: Any = spec.dtype
    if array.dtype.kind in "iu" and wanted.kind in "iu" and array.size:
        limits = np.iinfo(wanted)
        if int(array.min()) < limits.min or int(array.max()) > limits.max:
            raise Error(f"run: the model takes {spec}, got numbers outside {limits.min} to {limits.max}")
        return array.astype(wanted)
    return array.astype(wanted) if not array.size or np.can_cast(array.dtype, wanted, "same_kind") else array


def _fits(shape: tuple[int, ...], wanted: tuple[int | str | None, ...] | None) -> bool:
    if wanted is None:
        return True
    if len(shape) != len(wanted):
        return False
    return True not in [size != want and type(want) is int for size, want in zip(shape, wanted, strict=True)]
