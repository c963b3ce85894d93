"""One-shot calls: `call(name, OperatorClass, inputs, out, **options)`.

A repeated call is answered by the compiled cache. This is the slow way, for a first call and for staging.
"""

from __future__ import annotations

from typing import Any

from acl._kernels.scheduler.calls import CachedCall, CallCache
from acl.core.arguments import refusal
from acl.core.errors import Error, named
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import Tensor
from acl.functions import _operands
from acl.functions._launcher import Launcher, allocate
from acl.operators.base import Operator, PackedOnEveryRun

# What a tensor argument may be: an array, a Tensor, or anything with the buffer protocol, `__array__` or DLPack.
TensorLike = Any
# An array; or a Tensor, if one went in or the result is quantized.
Result = Any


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
        if not isinstance(options.get("quantization"), QuantizationInfo | None):
            raise refusal("quantization", options["quantization"], "a QuantizationInfo or None")
        targets = () if out is None else out if isinstance(out, (tuple, list)) else (out,)
        given = list(map(_operands.read_output, _operands.output_names(len(targets)), targets))
        if given and given[0][0].quantization and "quantization" in options:
            options = options | {"quantization": given[0][0].quantization}
        launcher = cached.launcher if cached else _launcher(operator_class(*infos, **options))
        outputs = [array for _, array in given]
        if out is not None:
            _operands.check_outputs(launcher.operator, [info for info, _ in given], outputs, plain_takes_codes=True)
        if launcher.operator.inspect:
            launcher.operator.inspect(arrays)
    except Error as error:
        raise named(name, error) from None

    results = launcher.operator.outputs
    if out is None:
        outputs = [allocate(info) for info in results]
    launcher.run([*arrays, *outputs])

    wraps = not operator_class.returns_array and any(isinstance(value, Tensor) for value in inputs)
    kinds = tuple((info.shape, info.dtype, info.quantization, wraps or bool(info.quantization)) for info in results)
    returns_tuple = operator_class.returns_tuple or len(results) != 1
    if out is None:
        made = [Tensor(array, kind[2]) if kind[3] else array for array, kind in zip(outputs, kinds, strict=True)]
        out = tuple(made) if returns_tuple else made[0]
    if cached is None:
        # The compiled cache gives a number no operand, so it can't serve one that became an array.
        converted = any(isinstance(x, _operands.Scalar) and a is not None for x, a in zip(inputs, arrays, strict=True))
        shortcut = None if converted else launcher.shortcut([*arrays, *outputs])
        cached = CachedCall(launcher, shortcut, kinds, returns_tuple)
    return out, cached


def _launcher(operator: Operator) -> Launcher:
    return Launcher(PackedOnEveryRun(operator, operator.packing) if operator.packing else operator)


cache = CallCache(_slow_call)
call = cache.call
