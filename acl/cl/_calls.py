"""One-shot calls on the device, and `fuse`."""

from __future__ import annotations

import functools
import itertools
import types
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

from acl.cl._call_plans import Call, plan
from acl.cl._device import cl, free_pools
from acl.cl._outlines import Keyed
from acl.cl._plans import forget_planners
from acl.cl._recording import Prepared, Recording
from acl.cl._tensor import Tensor, state
from acl.core import arguments
from acl.core.errors import Error, errors_named, named
from acl.core.strides import may_overlap_itself
from acl.functions import _operands
from acl.functions._call import DeviceOutput
from acl.operators.base import Operator, Scalar

_Parameters = ParamSpec("_Parameters")


def on_device(function: Callable[_Parameters, Any]) -> Callable[_Parameters, Any]:
    """A CPU call, sent to the device through its `out`. So its signature and defaults exist only once."""

    @functools.wraps(function)
    def call(*inputs: _Parameters.args, **options: _Parameters.kwargs) -> Any:
        options["out"] = _Output(options.get("out"))
        return function(*inputs, **options)

    call.__module__ = "acl.cl"
    return call


class _Output(DeviceOutput):
    """Device tensors to fill, or None for new ones."""

    def __init__(self, out: object) -> None:
        self._out = out

    def call(self, name: str, operator_class: type[Operator], inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
        out = self._out
        try:
            outputs = [] if out is None else read_outputs(out if isinstance(out, (tuple, list)) else (out,))
            if outputs and outputs[0].quantization and "quantization" in options:
                options["quantization"] = outputs[0].quantization
            if "planes" in options:  # The CPU's call counts them in its `out`, which is this object.
                options["planes"] = len(outputs) or 1
            infos, tensors = read_inputs(operator_class, inputs, outputs)
            call = _remembered_call(Keyed(operator_class, infos, options))
            if call.operator.inspect:
                call.operator.inspect(_OnHost(inputs, tensors))
            if out is not None:
                check_outputs(call.operator, outputs, plain_takes_codes=True)
            results = submit(call, tensors, outputs)
        except Error as error:
            raise named(name, error) from None
        return out if out is not None else results[0] if len(results) == 1 else tuple(results)


class _OnHost(Sequence[Any]):
    """Inputs for a check of elements, which a kernel can't make. One is downloaded only if the check looks at it."""

    def __init__(self, inputs: Sequence[Any], tensors: Sequence[Tensor | None]) -> None:
        self._inputs, self._tensors = inputs, tensors

    def __len__(self) -> int:
        return len(self._tensors)

    def __getitem__(self, index: Any) -> Any:
        given, tensor = self._inputs[index], self._tensors[index]
        if tensor is None or isinstance(given, (Tensor, cl.array.Array)):
            return tensor and tensor.numpy()
        return _operands.read_tensor("an input", given)[1]


def submit(
    call: Call, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor], prepared: Prepared | None = None
) -> list[Tensor]:
    """Enqueue the operator, or inside a fused function put it off."""
    recording = state.recording or Recording(prepared)
    results = recording.add(call, inputs, outputs)
    if recording is not state.recording:
        recording.run()
    return results


def read_inputs(
    operator_class: type[Operator], inputs: Sequence[Any], outputs: Sequence[Tensor]
) -> tuple[list[Any], list[Tensor | None]]:
    """What the operator's constructor takes for each input, and its tensor. A host array is uploaded."""
    infos, tensors = [], []
    for index, each in enumerate(inputs):
        if type(each) is not Tensor or each._info is None:
            each = _read_input(operator_class, inputs, index, outputs)
        is_tensor = isinstance(each, Tensor)
        infos.append(each._info if is_tensor else each)
        tensors.append(each if is_tensor else None)
    return infos, tensors


def _read_input(operator_class: type[Operator], inputs: Sequence[Any], index: int, outputs: Sequence[Tensor]) -> Any:
    value = inputs[index]
    if value is None or (operator_class.takes_scalars and isinstance(value, Scalar)):
        return value
    name = _operands.input_names(operator_class, len(inputs))[index]
    if isinstance(value, (Tensor, cl.array.Array)):
        return device_tensor(name, value)
    info, array = _operands.read_tensor(name, value)
    neighbours = (each for each in (*inputs, *outputs) if isinstance(each, (Tensor, cl.array.Array)))
    queue = next((each.queue for each in neighbours if getattr(each, "info", True)), None)
    return Tensor(array, info.quantization, queue=queue)


def make_call(operator_class: type[Operator], infos: Sequence[Any], options: dict[str, Any]) -> Call:
    return Call(operator_class, _operands.read_inputs(operator_class, infos, dry_run=True)[0], options)


@functools.lru_cache(256)
def _remembered_call(arguments: Keyed) -> Call:
    """Plans are found by their calls' identity, so equal arguments must get the same one."""
    return make_call(*arguments.values)


def read_outputs(outputs: Sequence[Any]) -> list[Tensor]:
    tensors = []
    for name, each in zip(_operands.output_names(len(outputs)), outputs, strict=True):
        tensor = device_tensor(name, each)
        layout = (tensor._storage or tensor._stored()).layout
        if not layout.is_contiguous and may_overlap_itself(layout.shape, layout.strides, 1):
            raise Error(f"{name} must not overlap itself, got shape {layout.shape} with steps {layout.strides}")
        tensors.append(tensor)
    return tensors


def device_tensor(name: str, value: Any) -> Tensor:
    if not isinstance(value, (Tensor, cl.array.Array)):
        raise Error(f"{name} must be an acl.cl.Tensor or a pyopencl array, got {type(value).__name__}")
    tensor = value if isinstance(value, Tensor) else Tensor(value)
    tensor._described(name)
    return tensor


def check_outputs(operator: Operator, outputs: Sequence[Any], *, plain_takes_codes: bool) -> None:
    _operands.check_outputs(operator, [out.info for out in outputs], [None] * len(outputs), plain_takes_codes)
    if any(a._overlaps(b._storage) for a, b in itertools.combinations(outputs, 2)):
        raise Error("out[0] and out[1] must not overlap")


def release_memory() -> None:
    """Return to the driver the memory of dropped tensors, which is otherwise kept for the next ones."""
    plan.cache_clear()
    forget_planners()
    free_pools()


class fuse:
    """Turns a function made of `acl.cl` calls into one whose elementwise steps share a kernel.

    They also join the pooling, product, convolution or the like before them. Each step rounds and saturates as it
    does alone. The function runs on every call, so it may branch on shapes and read other tensors as any function does.
    After a call, `sources` has the OpenCL C of each kernel that it ran.
    """

    __module__ = "acl.cl"

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise Error(f"fuse: {arguments.refusal('function', function, 'callable')}")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self.sources: list[str] = []

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        if state.recording is not None:
            return self._function(*inputs, **options)
        state.recording = recording = Recording()
        try:
            result = self._function(*inputs, **options)
        finally:
            state.recording = None
        with errors_named("fuse"):
            recording.run()
        self.sources = [kernel.source_code for kernel in recording.kernels]
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)
