"""The base of the function classes, which hold an operator's device tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

from acl.cl import _calls
from acl.cl._call_plans import Call
from acl.cl._device import cl
from acl.cl._recording import Prepared, Recording
from acl.cl._tensor import Tensor
from acl.core.errors import Error, Status
from acl.functions import _function, _operands
from acl.operators.base import Operator, Scalar
from acl.runtime.kernels import MicroKernel


class Function(_function.Function):
    """Listed before a CPU class among the bases, it keeps that class's `configure` and runs it on the device."""

    _configured_call: Call | None = None

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__bases__[-1].__doc__

    @classmethod
    def validate(cls, *infos: Any, **options: Any) -> Status:
        """The CPU class's answer. It needs no device, so it can't tell whether one lacks float64."""
        return super().validate(*(each.info if isinstance(each, Tensor) else each for each in infos), **options)

    @classmethod
    def available_kernels(cls) -> tuple[MicroKernel, ...]:
        """None: a kernel is written for each configuration."""
        return ()

    @property
    def source(self) -> str:
        """The kernel's OpenCL C; empty if the output is."""
        self._device_call()
        return self._source

    def prepare(self) -> None:
        """There is nothing to do: `configure` compiles, and the first run transforms any weights that need it."""
        self._device_call()

    def run(self, *tensors: Any) -> None:
        """Enqueue the kernel: on the configured tensors, or on others of the same infos, without weights and bias."""
        call = self._device_call()
        operator = call.operator
        with self._errors_named():
            operands: list[Any] = self._replaced(operator, tensors) if tensors else self._operands
            count = len(operator.inputs)
            _calls.submit(call, operands[:count], operands[count:], self._prepared_weights)

    def _bind(self, inputs: Sequence[Any], outputs: Sequence[Any], /, **options: Any) -> None:
        if self._is_dry_run:
            super()._bind(inputs, outputs, **options)
            return
        operator_class = self._operator
        with self._errors_named():
            is_empty = [isinstance(out, Tensor) and out.info is None for out in outputs]
            given = _calls.read_outputs([out for out, empty in zip(outputs, is_empty, strict=True) if not empty])
            infos, tensors = _calls.read_inputs(operator_class, inputs, given)
            first = outputs[0] if is_empty[0] else given[0]
            for key in [key for key, value in options.items() if value is _function.FROM_OUTPUT]:
                options[key] = first.quantization if key == "quantization" else getattr(first.info, key, None)
            call = _calls.make_call(operator_class, infos, options)
            operator = call.operator
            _require_on_device(operator, inputs)
            queue, others = next(tensor for tensor in tensors if tensor).queue, iter(given)
            results = [
                Tensor.empty(info.shape, info.dtype, info.quantization, queue=queue) if empty else next(others)
                for info, empty in zip(operator.outputs, is_empty, strict=True)
            ]
            _calls.check_outputs(operator, results, plain_takes_codes=False)
            for tensor, value in zip(tensors, inputs, strict=True):
                storage = tensor and tensor._stored()
                if tensor and storage and not isinstance(value, (Tensor, cl.array.Array)):  # Nobody can change a copy.
                    tensor._storage = storage._replace(layout=storage.layout._replace(is_constant=True))
            recording = Recording()
            recording.add(call, tensors, results)
            self._source = "".join(launch.compiled.kernel.source_code for launch in recording.plan().launches)
        for out, result, empty in zip(outputs, results, is_empty, strict=True):
            if empty:
                out._become(result)
        self._configured_call, self._operands = call, [*tensors, *results]
        self._prepared_weights: Prepared = {}
        self._arguments = inputs, outputs, options

    def _replaced(self, operator: Operator, tensors: Sequence[Any]) -> list[Any]:
        operands: list[Any] = list(self._operands)
        places = [index for index, each in enumerate(operands) if each is not None and index not in operator.weights]
        if len(tensors) != len(places):
            raise Error(f"run takes no tensors or {len(places)}, got {len(tensors)}")
        count = len(operator.inputs)
        names = _operands.input_names(type(operator), count) + _operands.output_names(len(operator.outputs))
        for index, value in zip(places, tensors, strict=True):
            tensor = _calls.device_tensor(names[index], value)
            _function._require_configured(names[index], tensor._described(), operands[index].info)
            operands[index] = tensor
        _calls.check_outputs(operator, _calls.read_outputs(operands[count:]), plain_takes_codes=False)
        return operands

    def _device_call(self) -> Call:
        if self._configured_call is None:
            raise Error(f"{type(self).__name__}: call configure() first")
        return self._configured_call

    def _configured(self) -> NoReturn:
        """The CPU class's members that need its plan all come here."""
        raise Error(f"{type(self).__name__}: only the CPU's classes have run_op, a window, a border and a kernel name")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (), self._arguments if self._configured_call else None


def _require_on_device(operator: Operator, inputs: Sequence[Any]) -> None:
    """`run` reads what its inputs hold then, which an uploaded copy wouldn't. Only weights are taken once."""
    for index, name in enumerate(_operands.input_names(type(operator), len(inputs))):
        if index not in operator.weights and not isinstance(inputs[index], (type(None), Scalar, cl.array.Array)):
            _calls.device_tensor(name, inputs[index])
