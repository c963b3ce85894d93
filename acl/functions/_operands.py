"""From what the caller passed to an operator and the arrays that it runs on."""

from __future__ import annotations

import functools
import inspect
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.strides import may_overlap_itself
from acl.core.tensor import TensorInfo, as_array, quantization_of, require_shared
from acl.operators.base import Operator, Scalar

Arrays = list[Any]  # An array, or None, per operand.


@functools.cache
def _input_parameters(constructor: Callable[..., None]) -> list[inspect.Parameter]:
    """An operator's inputs are its constructor's positional parameters. One with a default may be absent."""
    parameters = list(inspect.signature(constructor).parameters.values())[1:]
    return [each for each in parameters if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)]


def input_names(operator_class: type[Operator], count: int) -> list[str]:
    parameters = _input_parameters(operator_class.__init__)
    named = [each.name for each in parameters if each.kind is not each.VAR_POSITIONAL]
    rest = parameters[-1].name if len(parameters) > len(named) else "inputs"
    return named[:count] + [f"{rest}[{index}]" for index in range(count - len(named))]


def read_inputs(
    operator_class: type[Operator], inputs: Sequence[Any], dry_run: bool = False
) -> tuple[list[Any], Arrays]:
    """What the operator's constructor takes for each input, and the input's array."""
    infos, arrays = [], []
    optional = {each.name for each in _input_parameters(operator_class.__init__) if each.default is not each.empty}
    for name, value in zip(input_names(operator_class, len(inputs)), inputs, strict=True):
        is_absent = value is None and name in optional
        if is_absent or (operator_class.takes_scalars and isinstance(value, Scalar)):
            info, array = value, None
        else:
            info, array = read_tensor(name, value, dry_run)
        infos.append(info)
        arrays.append(array)
    return infos, arrays


def read_tensor(name: str, value: Any, dry_run: bool = False) -> tuple[TensorInfo, Any]:
    if dry_run and isinstance(value, TensorInfo):
        return value, None
    array = as_array(value, name)
    return TensorInfo(array.shape, array.dtype, quantization_of(value)), array


def read_output(name: str, value: Any, dry_run: bool = False) -> tuple[TensorInfo, Any]:
    """Like `read_tensor`, for memory that the caller will see written."""
    info, array = read_tensor(name, value, dry_run)
    if array is None:
        return info, array
    require_shared(value, array, name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # NumPy warns about this flag on the results of broadcast_arrays.
        if not array.flags.writeable:
            raise Error(f"{name} must be writable, got a read-only array")
    if may_overlap_itself(array.shape, array.strides, array.itemsize):
        raise Error(f"{name} may overlap itself: it has shape {array.shape} and strides {array.strides}")
    return info, array


def output_names(count: int) -> list[str]:
    return ["out"] if count == 1 else [f"out[{index}]" for index in range(count)]


def check_outputs(operator: Operator, infos: Sequence[TensorInfo], arrays: Arrays, plain_takes_codes: bool) -> None:
    """Refuse outputs that aren't what the operator makes."""
    if len(infos) != len(operator.outputs):
        raise Error(f"out must be {len(operator.outputs)} tensors, got {len(infos)}")
    names = output_names(len(infos))
    for name, info, result in zip(names, infos, operator.outputs, strict=True):
        takes_codes = plain_takes_codes and info.quantization is None
        if info != (TensorInfo(result.shape, result.dtype) if takes_codes else result):
            raise Error(f"{name} must be {result}, got {info}")
    present = [(name, array) for name, array in zip(names, arrays, strict=True) if array is not None]
    for (name, array), (other_name, other) in itertools.combinations(present, 2):
        if np.may_share_memory(array, other) and np.shares_memory(array, other):
            raise Error(f"{name} and {other_name} must not overlap")
