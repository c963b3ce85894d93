"""The normalisations that measure their own input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from acl.core import arguments
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import TensorInfo
from acl.operators.normalization.normalizer import Method, Normalizer, as_epsilon, in_float32, kernel_table
from acl.operators.reduction.operator import Axes, reduced_axes
from acl.operators.reduction.stream import lines_of, require_floats


def _lines(shape: Sequence[int], axis: Axes) -> tuple[int, int, int]:
    axes = reduced_axes(axis, len(shape))
    if not axes or axes[-1] - axes[0] >= len(axes):
        raise arguments.refusal("axis", axis, "one axis or several neighbouring ones")
    return lines_of(shape, axes[0], axes[-1] + 1)


class LayerNormalization(Normalizer):
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta` over the axes from `axis` on."""

    kernels = kernel_table("layer_norm")
    method = Method.STANDARD

    def __init__(
        self,
        x: TensorInfo,
        gamma: TensorInfo | None = None,
        beta: TensorInfo | None = None,
        *,
        epsilon: float = 1e-5,
        axis: int | None = None,
        quantization: QuantizationInfo | None = None,
    ) -> None:
        self._take(x, quantization)
        self.inputs, self.epsilon = (x, gamma, beta), as_epsilon(epsilon)
        weights = {name: each for name, each in (("gamma", gamma), ("beta", beta)) if each is not None}
        if axis is None:
            axis = -max(1, min(x.ndim, max((each.ndim for each in weights.values()), default=1)))
        self.axis = arguments.axis("axis", axis, x.ndim)
        for name, each in weights.items():
            require_floats(name, each)
            if each.shape != x.shape[self.axis :]:
                raise Error(f"{name} must have the shape {x.shape[self.axis :]} of the last axes of x, got {each}")
        self.lines = _lines(x.shape, range(self.axis, x.ndim))


class RMSNormalization(LayerNormalization):
    """`x / sqrt(mean(x * x) + epsilon) * gamma` over the axes from `axis` on."""

    kernels = kernel_table("rms_norm")
    method = Method.ROOT_MEAN_SQUARE

    def __init__(self, x: TensorInfo, gamma: TensorInfo | None = None, **options: Any) -> None:
        super().__init__(x, gamma, None, **options)
        self.inputs = x, gamma


class Standardization(Normalizer):
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta` over neighbouring axes. gamma and beta are numbers."""

    kernels = kernel_table("standardize")
    method = Method.STANDARD

    def __init__(
        self,
        x: TensorInfo,
        *,
        axes: Axes,
        epsilon: float,
        gamma: float = 1.0,
        beta: float = 0.0,
        quantization: QuantizationInfo | None = None,
    ) -> None:
        self._take(x, quantization)
        self.lines, self.epsilon = _lines(x.shape, axes), as_epsilon(epsilon)
        self.gain, self.bias = in_float32(arguments.real("gamma", gamma)), in_float32(arguments.real("beta", beta))


class L2Normalization(Normalizer):
    """`x / sqrt(max(sum(x * x), epsilon))` over neighbouring axes."""

    kernels = kernel_table("l2_normalize")
    method = Method.UNIT_LENGTH

    def __init__(
        self, x: TensorInfo, *, axis: Axes = -1, epsilon: float = 1e-6, quantization: QuantizationInfo | None = None
    ) -> None:
        self._take(x, quantization)
        self.lines, self.epsilon = _lines(x.shape, axis), as_epsilon(epsilon)
