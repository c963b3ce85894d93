"""The base of the function classes, which hold an operator's device tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from acl.cl import _calls
from acl.cl._device import cl
from acl.cl._recording import Recording
from acl.cl._tensor import Tensor
from acl.core.errors import Error, Status
from acl.functions import _function, _operands
from acl.operators.base import Operator, Scalar


class Function:
    """A CPU class's twin, which takes over its `configure` and `validate`."""

    _cpu: ClassVar[type[_function.Function]]
    _operator: Operator | None = None

    configure: Callable[..., None]

    @classmethod
    def validate(cls, *infos: Any, **options: Any) -> Status:
        """The CPU class's answer. It needs no device, so it can't tell whether one lacks float64."""
        described = [each.info if isinstance(each, Tensor) else each for each in infos]
        return cls._cpu.validate(*described, **options)

    @property
    def source(self) -> str:
        """The kernel's OpenCL C; empty if the output is."""
        self._configured()
        return self._source

    def prepare(self) -> None:
        """There is nothing to pack: `configure` compiles the kernel, which reads the weights where they lie."""
        self._configured()

    def run(self, *tensors: Any) -> None:
        """Enqueue the kernel: on the configured tensors, or on others of the same infos, without weights and bias."""
        operator = self._configured()
        with self._errors_named():
            operands: list[Any] = self._replaced(operator, tensors) if tensors else self._operands
            count = len(operator.inputs)
            _calls.submit(operator, operands[:count], operands[count:])

    def _bind(self, inputs: Sequence[Any], outputs: Sequence[Any], /, **options: Any) -> None:
        operator_class = self._cpu._operator
        with self._errors_named():
            is_empty = [isinstance(out, Tensor) and out.info is None for out in outputs]
            given = _calls.read_outputs([out for out, empty in zip(outputs, is_empty, strict=True) if not empty])
            infos, tensors = _calls.read_inputs(operator_class, inputs, given)
            first = outputs[0] if is_empty[0] else given[0]
            for key in [key for key, value in options.items() if value is _function.FROM_OUTPUT]:
                options[key] = first.quantization if key == "quantization" else getattr(first.info, key, None)
            operator = _calls.make_operator(operator_class, infos, options)
            _require_on_device(operator, inputs)
            queue, others = next(tensor for tensor in tensors if tensor).queue, iter(given)
            results = [
                Tensor.empty(info.shape, info.dtype, info.quantization, queue=queue) if empty else next(others)
                for info, empty in zip(operator.outputs, is_empty, strict=True)
            ]
            _calls.check_outputs(operator, results, plain_takes_codes=False)
            for tensor in filter(None, tensors):
                tensor._stored()
            recording = Recording()
            recording.add(operator, tensors, results)
            self._source = "".join(launch.kernel.source_code for launch in recording.plan().launches)
        for out, result, empty in zip(outputs, results, is_empty, strict=True):
            if empty:
                out._become(result)
        self._operator, self._operands = operator, [*tensors, *results]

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

    def _configured(self) -> Operator:
        if self._operator is None:
            raise Error(f"{type(self).__name__}: call configure() first")
        return self._operator

    def _errors_named(self) -> AbstractContextManager[None]:
        return _calls.errors_named(type(self).__name__)


def class_on_device(cpu: type[_function.Function]) -> type[Function]:
    @functools.wraps(cpu.configure)
    def configure(self: Function, *tensors: Any, **options: Any) -> None:
        """The CPU class's own code, with the `_bind` that it ends in replaced by ours."""
        sorter: Any = cpu()
        sorter._bind = self._bind
        sorter.configure(*tensors, **options)

    members = {"_cpu": cpu, "configure": configure, "__doc__": cpu.__doc__, "__module__": "acl.cl"}
    return type(cpu.__name__, (Function,), members)


def _require_on_device(operator: Operator, inputs: Sequence[Any]) -> None:
    """`run` reads what its inputs hold then, which an uploaded copy wouldn't. Only weights are taken once."""
    for index, name in enumerate(_operands.input_names(type(operator), len(inputs))):
        if index not in operator.weights and not isinstance(inputs[index], (type(None), Scalar, cl.array.Array)):
            _calls.device_tensor(name, inputs[index])
