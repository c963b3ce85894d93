"""The normalisations with a scale and a shift per channel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.activation import ActivationLike, as_activation
from acl.core.errors import Error
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.base import Operator, Scalar, require_tensor
from acl.operators.elementwise import Activation, Constant, Elementwise, Stage, Value, converted
from acl.operators.normalization import Standardization
from acl.operators.normalization.normalizer import as_epsilon, in_float32
from acl.operators.reduction.stream import require_floats
from acl.operators.sliding import ImageAxes
from acl.operators.steps import Regions
from acl.runtime.kernels import MicroKernel, Program, Slot

_FLOAT32 = np.dtype("float32")
_KERNELS = (MicroKernel("scale_and_shift", lambda op: True, "channel_norms.multiply_add"),)


def _in_float32(value: Any) -> Value:
    return converted(value, _FLOAT32) if isinstance(value, Value) else Constant(np.array(value, _FLOAT32))


def _multiply_add(a: Value, b: Any, c: Any) -> Stage:
    return Stage("channel_norms.multiply_add", (a, _in_float32(b), _in_float32(c)), a.dtype)


def _require_per_channel(channels: int, **parameters: object) -> None:
    for name, each in parameters.items():
        if isinstance(each, TensorInfo):
            require_floats(name, each)
            if each.shape != (channels,):
                raise Error(f"{name} must have the shape ({channels},), a number per channel, got {each}")


class _Coefficients(Elementwise):
    """The float32 scale and shift that do a batch normalisation."""

    kernels = _KERNELS

    def __init__(
        self,
        mean: TensorInfo,
        var: TensorInfo,
        beta: TensorInfo | None,
        gamma: TensorInfo | None,
        channels: int,
        epsilon: float,
    ) -> None:
        _require_per_channel(channels, mean=mean, var=var, beta=beta, gamma=gamma)
        self.epsilon = as_epsilon(epsilon)
        self.inputs = mean, var, 0.0 if beta is None else beta, 1.0 if gamma is None else gamma
        self.outputs = (TensorInfo((channels,), _FLOAT32),) * 2

    def compute(self, *sources: Any) -> tuple[Stage, Stage]:
        mean, var, beta, gamma = map(_in_float32, sources)
        scale, negated = (
            Stage("channel_norms.over_deviation", (gamma, var), _FLOAT32, np.array([sign, self.epsilon], _FLOAT32))
            for sign in (1, -1)
        )
        return scale, _multiply_add(mean, negated, beta)

    def step(self, strides: Sequence[Strides], indices: Sequence[int], memory: Regions) -> tuple[Program, list[Slot]]:
        """From four operands of an outer program, into its workspace."""
        program = self.program([*(strides[index] for index in indices), (4,), (4,)])
        return program, [*map(Slot, indices), *(memory.take(each.nbytes) for each in self.outputs)]


class _ScaleAndShift(Elementwise):
    """`activation(x * scale + shift)`, where each of the two is a number or has one per index of an axis."""

    kernels = _KERNELS

    def __init__(
        self,
        x: TensorInfo,
        scale: TensorInfo | float,
        shift: TensorInfo | float,
        axis: int,
        activation: ActivationLike = None,
    ) -> None:
        self._units = (1,) * (x.ndim - 1 - axis)
        spread = (
            TensorInfo(each.shape + self._units, each.dtype) if isinstance(each, TensorInfo) else each
            for each in (scale, shift)
        )
        self.inputs, self.outputs = (x, *spread), (x,)
        fused = as_activation(activation)
        self._activation = Activation(x, activation=fused) if fused else None

    def compute(self, *sources: Any) -> Any:
        stage = _multiply_add(*sources)
        return self._activation.compute(stage) if self._activation else stage

    def program_for(self, x: Strides, out: Strides, scale: Strides = (4,), shift: Strides = (4,)) -> Program:
        return self.program([x, scale + self._units, shift + self._units, out])


def _channel_axis(x: TensorInfo, layout: DataLayout | str) -> int:
    """Channels first are axis 1 of a batch and axis 0 of a CHW image. A matrix has a row per sample."""
    if x.ndim == 0:
        raise Error(f"x must have an axis of channels, got {x}")
    if arguments.member("layout", layout, DataLayout) is DataLayout.NHWC:
        return x.ndim - 1
    return 0 if x.ndim in (1, 3) else 1


class BatchNormalization(Operator):
    """`activation((x - mean) / sqrt(var + epsilon) * gamma + beta)`, with the four given per channel."""

    kernels = _KERNELS
    in_place = True

    def __init__(
        self,
        x: TensorInfo,
        mean: TensorInfo,
        var: TensorInfo,
        beta: TensorInfo | None = None,
        gamma: TensorInfo | None = None,
        *,
        epsilon: float = 1e-3,
        activation: ActivationLike = None,
        layout: DataLayout | str = DataLayout.NHWC,
    ) -> None:
        require_floats("x", x)
        self.axis = _channel_axis(x, layout)
        self._coefficients = _Coefficients(mean, var, beta, gamma, x.shape[self.axis], epsilon)
        scale, shift = self._coefficients.outputs
        self._applying = _ScaleAndShift(x, scale, shift, self.axis, activation)
        self.inputs, self.outputs = (x, mean, var, beta, gamma), (x,)

    def accepts(self, index: int, strides: Strides) -> bool:
        return True

    def plan(self, strides: Sequence[Strides]) -> Program:
        memory = Regions()
        first = self._coefficients.step(strides, (1, 2, 3, 4), memory)
        second = self._applying.program_for(strides[0], strides[5]), [Slot(0), *first[1][4:], Slot(5)]
        return Program([first, second], memory.size)


class BatchNormalizationFusion(Operator):
    """The weights and bias of a layer that also does the batch normalisation after it. Output channels come first."""

    kernels = _KERNELS

    def __init__(
        self,
        weights: TensorInfo,
        mean: TensorInfo,
        var: TensorInfo,
        bias: TensorInfo | None = None,
        beta: TensorInfo | None = None,
        gamma: TensorInfo | None = None,
        *,
        epsilon: float = 1e-3,
    ) -> None:
        require_floats("weights", weights)
        if weights.ndim == 0:
            raise Error(f"weights must have an axis of output channels, got {weights}")
        self._coefficients = _Coefficients(mean, var, beta, gamma, weights.shape[0], epsilon)
        _require_per_channel(weights.shape[0], bias=bias)
        self.inputs = weights, mean, var, bias, beta, gamma
        self.outputs = weights, bias or TensorInfo(weights.shape[:1], weights.dtype)

    def plan(self, strides: Sequence[Strides]) -> Program:
        (weights, bias), (scale, shift), memory = self.outputs, self._coefficients.outputs, Regions()
        first = self._coefficients.step(strides, (1, 2, 4, 5), memory)
        of_weights = _ScaleAndShift(weights, scale, -0.0, 0).program_for(strides[0], strides[6])
        old_bias, old_strides = (Slot(3), bias.strides) if self.inputs[3] else (np.zeros(1, bias.dtype), (0,))
        of_bias = _ScaleAndShift(bias, scale, shift, 0).program_for(old_strides, strides[7])
        steps: list[Any] = [
            (of_weights, [Slot(0), first[1][4], None, Slot(6)]),
            (of_bias, [old_bias, *first[1][4:], Slot(7)]),
        ]
        return Program([first, *steps], memory.size)


class InstanceNormalization(Operator):
    """Standardises each plane of each image. gamma and beta are numbers, or have one per channel."""

    kernels = Standardization.kernels
    takes_scalars = True
    in_place = True

    def __init__(
        self,
        x: TensorInfo,
        gamma: TensorInfo | Scalar | None = None,
        beta: TensorInfo | Scalar | None = None,
        *,
        epsilon: float = 1e-12,
        layout: DataLayout | str = DataLayout.NHWC,
    ) -> None:
        require_floats("x", require_tensor("x", x))
        _, *positions, axis = ImageAxes.of("x", x, arguments.member("layout", layout, DataLayout)).positions
        plane = [each for each in positions if each is not None]
        self.inputs, self.outputs = (x, gamma, beta), (x,)
        given: dict[str, Any] = {"gamma": 1.0 if gamma is None else gamma, "beta": 0.0 if beta is None else beta}
        numbers = {k: in_float32(arguments.real(k, v)) for k, v in given.items() if not isinstance(v, TensorInfo)}
        self._applying = None
        if len(numbers) < 2:
            _require_per_channel(1 if axis is None else x.shape[axis], **given)
            given |= numbers
            self._applying = _ScaleAndShift(x, given["gamma"], given["beta"], axis or 0)
            numbers = {"gamma": 1.0, "beta": 0.0}
        self._standardizing = Standardization(
            x, axes=plane, epsilon=epsilon, gamma=numbers["gamma"], beta=numbers["beta"]
        )

    def accepts(self, index: int, strides: Strides) -> bool:
        return index < 3 or self._standardizing.accepts(1, strides)

    def plan(self, strides: Sequence[Strides]) -> Program:
        x, gamma, beta, out = strides
        steps = [(self._standardizing.program([x, out]), [Slot(0), Slot(3)])]
        if self._applying:
            steps.append((self._applying.program_for(out, out, gamma, beta), [Slot(3), Slot(1), Slot(2), Slot(3)]))
        return Program(steps)
