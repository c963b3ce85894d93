"""One-shot calls: `call(name, OperatorClass, inputs, out, **options)`.

The compiled cache answers a call of a kind that it knows. `_slow_call` is for the first of a kind, for refusals, and
for operands that must be copied first; `_shortcut_for` is what the cache traces once sizes or numbers have varied.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from acl._kernels.scheduler.calls import CachedCall, CallCache, DeviceOutput, Shortcut, ShortcutRecipe
from acl._kernels.scheduler.tape import Pattern
from acl.core.arguments import refusal
from acl.core.errors import Error, named
from acl.core.quantization import QuantizationInfo
from acl.core.records import NamedTuple
from acl.core.sizes import hint
from acl.core.startup import setting_up
from acl.core.strides import Shape, Strides, may_overlap_itself
from acl.core.tensor import Tensor, TensorInfo
from acl.core.tracing import late_recipe
from acl.functions import _operands
from acl.functions._launcher import Launcher, allocate, staged_program
from acl.operators.base import Operator, PackedOnEveryRun

__all__ = ["DeviceOutput", "Result", "TensorLike", "cache", "call"]

# What a tensor argument may be: an array, a Tensor, or anything with the buffer protocol, `__array__` or DLPack.
TensorLike = Any
# An array; or a Tensor, if one went in or the result is quantized.
Result = Any


class _Layout(NamedTuple):
    """How the compiled cache describes an array. A contiguous one has no strides."""

    shape: Shape
    strides: Strides | None
    quantization: QuantizationInfo | None
    dtype: np.dtype[Any]
    is_aligned: bool
    is_tensor: bool

    @property
    def info(self) -> TensorInfo:
        return TensorInfo(self.shape, self.dtype, self.quantization)


class _Results(NamedTuple):
    """What a call returns: a (shape, dtype, quantization, is a Tensor) per output, and whether as a tuple."""

    forms: tuple[tuple[Shape, np.dtype[Any], QuantizationInfo | None, bool], ...]
    is_tuple: bool


def _slow_call(
    name: str,
    operator_class: type[Operator],
    inputs: tuple[Any, ...],
    out: Any,
    options: dict[str, Any],
    cached: CachedCall | None,
) -> tuple[Any, CachedCall]:
    try:
        infos, arrays = _operands.read_inputs(operator_class, inputs)
        targets = () if out is None else out if isinstance(out, (tuple, list)) else (out,)
        given = list(map(_operands.read_output, _operands.output_names(len(targets)), targets))
        given_infos, outputs = [info for info, _ in given], [array for _, array in given]
        launcher = (cached and cached.launcher) or Launcher(_operator(operator_class, infos, given_infos, options))
        if out is not None:
            _operands.check_outputs(launcher.operator, given_infos, outputs, plain_takes_codes=True)
        if launcher.operator.inspect:
            launcher.operator.inspect(arrays)
    except Error as error:
        raise named(name, error) from None

    if out is None:
        outputs = [allocate(info) for info in launcher.operator.outputs]
    launcher.run([*arrays, *outputs])

    has_tensor = any(isinstance(x, Tensor) or _operands.quantization_of(x) for x in inputs)
    results = _results(operator_class, launcher.operator, has_tensor)
    if out is None:
        made = [Tensor(x, form[2]) if form[3] else x for x, form in zip(outputs, results.forms, strict=True)]
        out = tuple(made) if results.is_tuple else made[0]
    if cached is None or cached.launcher is None:
        # The compiled cache gives a number no operand, so it can't serve one that became an array.
        converted = any(isinstance(x, _operands.Scalar) and a is not None for x, a in zip(inputs, arrays, strict=True))
        is_kept = cached is not None and not converted
        cached = CachedCall(launcher, launcher.shortcut([*arrays, *outputs], *results) if is_kept else None)
    return out, cached


@setting_up()
def _shortcut_for(
    operator_class: type[Operator], inputs: Sequence[Any], out: Sequence[Any] | None, options: dict[str, Any]
) -> Shortcut | None:
    """Each operand is a layout's fields, a number or None. It gives None for what only the slow way can do."""
    layouts = [_Layout(*each) if type(each) is tuple else None for each in (*inputs, *(out or ()))]
    if not all(each.is_aligned and each.dtype.isnative for each in layouts if each):
        return None
    if not operator_class.takes_scalars and any(isinstance(each, _operands.Scalar) for each in inputs):
        return None
    given = [each.info if each else value for each, value in zip(layouts, inputs, strict=False)]
    infos, _ = _operands.read_inputs(operator_class, given, dry_run=True)
    targets = [each for each in layouts[len(inputs) :] if each]
    if any(each.strides and may_overlap_itself(each.shape, each.strides, each.dtype.itemsize) for each in targets):
        return None
    given_infos = [each.info for each in targets]
    operator = _operator(operator_class, infos, given_infos, options)
    if hasattr(operator.inspect, "__self__"):
        return None  # A method would go on seeing the sizes that were traced.
    if out is not None:
        _operands.check_outputs(operator, given_infos, [None] * len(targets), plain_takes_codes=True)
    strides = [each and each.strides for each in layouts] + [None] * (len(operator.operands) - len(layouts))
    results = _results(operator_class, operator, any(each.is_tensor for each in layouts[: len(inputs)] if each))
    program = staged_program(operator, strides, operator.program)
    first = Shortcut(*hint((program, len(inputs), operator.in_place, operator.inspect, *results)))
    traced = [program]
    rest = Pattern((operator.inspect, results.forms), traced)
    return late_recipe(first, traced, lambda registers: ShortcutRecipe(first, registers[0], rest))


@setting_up()
def _operator(
    operator_class: type[Operator], inputs: Sequence[Any], outputs: Sequence[TensorInfo], options: dict[str, Any]
) -> Operator:
    if not isinstance(options.get("quantization"), QuantizationInfo | None):
        raise refusal("quantization", options["quantization"], "a QuantizationInfo or None")
    if outputs and outputs[0].quantization and "quantization" in options:
        options = options | {"quantization": outputs[0].quantization}
    operator = operator_class(*inputs, **options)
    return PackedOnEveryRun(operator, operator.packing) if operator.packing else operator


def _results(operator_class: type[Operator], operator: Operator, has_tensor: bool) -> _Results:
    wraps = has_tensor and not operator_class.returns_array
    forms = tuple((x.shape, x.dtype, x.quantization, wraps or x.quantization is not None) for x in operator.outputs)
    return _Results(forms, operator_class.returns_tuple or len(forms) != 1)


cache = CallCache(_slow_call, _shortcut_for)
call = cache.caller()
