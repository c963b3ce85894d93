"""The base of the function classes, which hold an operator's tensors."""

from __future__ import annotations

import _thread
import contextlib
import enum
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from acl._kernels.scheduler.calls import Bound, Runnable
from acl.core import arguments
from acl.core.border import BorderMode, BorderSize
from acl.core.errors import Error, Status, errors_named
from acl.core.startup import setting_up
from acl.core.tensor import Tensor, TensorInfo, TensorPack
from acl.core.window import ThreadInfo, Window
from acl.functions import _operands
from acl.functions._launcher import Launcher, allocate
from acl.functions._operands import Arrays
from acl.operators.base import Operator
from acl.runtime.binding import detached
from acl.runtime.kernels import MicroKernel, Plan, aligned_empty


class _Marker(enum.Enum):
    FROM_OUTPUT = enum.auto()


# As the option `shape`, `dtype` or `quantization`: the first output's, or None if that is empty.
FROM_OUTPUT: Any = _Marker.FROM_OUTPUT


class Function(Runnable):
    """Decides everything in `configure`, so that `run` only computes.

    A subclass names its `_operator`, and its `configure` passes the tensors and options on to `_bind`.
    """

    _operator: ClassVar[type[Operator]]
    _configuration: _Configuration | None = None
    _is_dry_run = False

    configure: Callable[..., None]

    @classmethod
    def validate(cls, *infos: Any, **options: Any) -> Status:
        """Whether `configure` would accept these arguments, with a `TensorInfo` for each tensor. It never raises."""
        trial = cls()
        trial._is_dry_run = True
        try:
            inspect.signature(trial.configure).bind(*infos, **options)
        except TypeError as error:
            return Status(f"{cls.__name__}: {error}")
        try:
            trial.configure(*infos, **options)
        except Error as error:
            return Status(str(error))
        return Status()

    @classmethod
    def available_kernels(cls) -> tuple[MicroKernel, ...]:
        """The micro-kernel table. The first row whose `is_selected` predicate holds is the one that runs."""
        return tuple(cls._operator.kernels)

    def prepare(self) -> None:
        """Pack the weights, if there are any, now rather than in the first `run`."""
        configuration = self._configured()
        configuration.prepare()
        self._use(configuration.bound())

    def run_op(self, pack: TensorPack, window: Window, thread_info: ThreadInfo | None = None) -> None:
        """Compute one part of `self.window` on the caller's thread, and write only that part."""
        configuration = self._configured()
        with self._errors_named():
            if not isinstance(pack, TensorPack):
                raise arguments.refusal("pack", pack, "a TensorPack")
            if thread_info is not None and not isinstance(thread_info, ThreadInfo):
                raise arguments.refusal("thread_info", thread_info, "a ThreadInfo or None")
            configuration.run_part((*pack.inputs, *pack.outputs), window)

    @property
    def kernel_name(self) -> str:
        """The tier and micro-kernel that `configure` chose."""
        return self._configured().kernel_name

    @property
    def border_mode(self) -> BorderMode:
        """What the kernel takes to lie beyond the input's edge."""
        return self._configured().launcher.operator.border_mode

    @property
    def border_size(self) -> BorderSize:
        """How far beyond the input's edge the kernel looks."""
        return self._configured().launcher.operator.border_size

    @property
    def window(self) -> Window:
        """The kernel's iterations. A function of several passes has a single one, which can't be divided."""
        return Window(self._configured().extents)

    @property
    def split_dimension(self) -> int:
        """The dimension of `window` that the scheduler divides among threads."""
        plan = self._configured().plan
        return plan.split_dimension if plan else 0

    @property
    def minimum_workload(self) -> int:
        """The fewest iterations of `split_dimension` that the scheduler gives a thread."""
        plan = self._configured().plan
        return plan.minimum_workload if plan else 1

    @setting_up()
    def _bind(self, inputs: Sequence[Any], outputs: Sequence[Any], /, **options: Any) -> None:
        options = detached(options)
        with self._errors_named():
            infos, arrays = _operands.read_inputs(self._operator, inputs, self._is_dry_run)
            given = [
                None if self._is_empty(out) else _operands.read_output(name, out, self._is_dry_run)
                for name, out in zip(_operands.output_names(len(outputs)), outputs, strict=True)
            ]
            source = given[0][0] if given and given[0] else None
            resolved = {key: getattr(source, key, None) for key, value in options.items() if value is FROM_OUTPUT}
            if "quantization" in resolved and source is None and outputs and outputs[0] is not None:
                resolved["quantization"] = outputs[0].quantization
            operator = self._operator(*infos, **options | resolved)
            if len(outputs) != len(operator.outputs):
                raise Error(f"there must be {len(operator.outputs)} outputs, got {len(outputs)}")
            presets = [each or (result, None) for each, result in zip(given, operator.outputs, strict=True)]
            preset_infos, preset_arrays = [info for info, _ in presets], [array for _, array in presets]
            _operands.check_outputs(operator, preset_infos, preset_arrays, plain_takes_codes=False)
        if self._is_dry_run:
            return
        arrays += [allocate(info) if array is None else array for info, array in presets]
        self._configuration = _Configuration(operator, arrays)
        self._arguments = inputs, outputs, options
        for out, array, info in zip(outputs, arrays[len(inputs) :], operator.outputs, strict=True):
            if self._is_empty(out):
                out._array, out._quantization = array, info.quantization
        self._use(None if operator.packing else self._configuration.bound())

    def _is_empty(self, out: Any) -> bool:
        return (out is None and self._is_dry_run) or (isinstance(out, Tensor) and out._array is None)

    def _run_slowly(self, tensors: tuple[Any, ...]) -> None:
        configuration = self._configured()
        with self._errors_named():
            arrays = configuration.operands(tensors)
        configuration.launcher.run(arrays)
        if configuration.launcher.operator.packing:
            self._use(configuration.bound())

    def _configured(self) -> _Configuration:
        if self._configuration is None:
            raise Error(f"{type(self).__name__}: call configure() first")
        return self._configuration

    def _errors_named(self) -> contextlib.AbstractContextManager[None]:
        return errors_named(type(self).__name__)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._configuration is None:
            return type(self), ()
        inputs, outputs, options = self._arguments
        prepared = self._configuration.prepared_weights
        return type(self), (), ([prepared.get(index, x) for index, x in enumerate(inputs)], outputs, options)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._bind(state[0], state[1], **state[2])


class _Configuration:
    """An operator with the arrays that it was configured on."""

    def __init__(self, operator: Operator, arrays: Arrays) -> None:
        self.launcher = Launcher(operator)
        self._lock = _thread.allocate_lock()
        # Views of our own, which keep the memory alive and can't be reshaped behind the plan's back.
        self._arrays = [None if array is None else array.view() for array in arrays]
        self._weights: Arrays | None = None
        # By input, as they were packed. The caller may change the originals, and packed ones suit only this tier.
        self.prepared_weights: dict[int, Tensor] = {}
        weights = operator.weights if operator.packing else ()
        self._positions = [i for i, array in enumerate(arrays) if array is not None and i not in weights]
        if operator.packing:
            packed = [aligned_empty(i.nbytes).view(i.dtype).reshape(i.shape) for i in operator.packing.outputs]
            self._weights = [*(self._arrays[index] for index in weights), *packed]
            self._arrays = operator.with_packed(self._arrays, packed)
        self._strides = self.launcher.planned_strides(self._arrays)
        program = self.launcher.program(self._strides)
        self.plan: Plan | None = program.plans[0] if program.launches == len(program.plans) == 1 else None
        self.extents = self.plan.extents if self.plan else (int(program.launches > 0),)
        self.kernel_name = operator.kernel.name

    def prepare(self) -> None:
        if self._weights is None:
            return
        with self._lock:
            operator = self.launcher.operator
            if self._weights is not None and operator.packing:
                Launcher(operator.packing).run(self._weights)
                for index, array in zip(operator.weights, self._weights, strict=False):
                    if array is not None:
                        self.prepared_weights[index] = Tensor(array.copy(), operator.inputs[index].quantization)
                self._weights = None

    def bound(self) -> Bound | None:
        if (shortcut := self.launcher.shortcut(self._arrays)) is None:
            return None
        operands: Any = self.launcher.operator.operands
        tensors = [Tensor(self._arrays[index], operands[index].quantization) for index in self._positions]
        return Bound(shortcut, self._arrays, tensors, self._positions)

    def operands(self, tensors: Sequence[Any]) -> Arrays:
        """The plan's operands, with the given tensors in place of the configured ones."""
        operator, arrays = self.launcher.operator, list(self._arrays)
        if tensors:
            if len(tensors) != len(self._positions):
                raise Error(f"run takes no tensors or {len(self._positions)}, got {len(tensors)}")
            count = len(operator.inputs)
            names = _operands.input_names(type(operator), count) + _operands.output_names(len(operator.outputs))
            for index, tensor in zip(self._positions, tensors, strict=True):
                info, arrays[index] = (_operands.read_tensor if index < count else _operands.read_output)(
                    names[index], tensor
                )
                _require_configured(names[index], info, operator.operands[index])
            _operands.check_outputs(operator, operator.outputs, arrays[count:], plain_takes_codes=False)
        if operator.inspect:
            operator.inspect(arrays[: len(operator.inputs)])
        self.prepare()
        return arrays

    def run_part(self, tensors: Sequence[Any], window: Window) -> None:
        whole = Window(self.extents)
        if not isinstance(window, Window) or len(window) != len(whole):
            raise arguments.refusal("window", window, f"a part of {whole}")
        if any(part.step != 1 or part.end > full.end for part, full in zip(window, whole, strict=True)):
            raise Error(f"window must be a part of {whole}, got {window}")
        if not tensors:
            raise Error(f"pack must hold {len(self._positions)} tensors, got none")
        arrays = self.operands(tensors)
        if window.num_iterations():
            bounds = [(part.start, part.end) for part in window] if self.plan else None
            self.launcher.run_part(self._strides, arrays, bounds)


def _require_configured(name: str, info: TensorInfo, configured: TensorInfo | None) -> None:
    if info != configured:
        raise Error(f"{name} must be {configured}, as it was configured, got {info}")
