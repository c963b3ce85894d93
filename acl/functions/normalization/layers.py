"""The normalisations that measure lines of their own input."""

from __future__ import annotations

from acl.core.quantization import QuantizationInfo
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.normalization import L2Normalization, LayerNormalization, RMSNormalization, Standardization
from acl.operators.reduction.operator import Axes

__all__ = [
    "L2NormalizeLayer",
    "LayerNorm",
    "MeanStdDevNormalizationLayer",
    "RMSNorm",
    "l2_normalize",
    "layer_norm",
    "mean_std_dev_normalization",
    "rms_norm",
]


class LayerNorm(Function):
    """Layer normalisation, as `layer_norm` computes it."""

    _operator = LayerNormalization

    def configure(
        self,
        x: TensorLike,
        gamma: TensorLike,
        beta: TensorLike,
        out: TensorLike,
        epsilon: float = 1e-5,
        axis: int | None = None,
    ) -> None:
        """`gamma` and `beta` may be None."""
        self._bind((x, gamma, beta), (out,), epsilon=epsilon, axis=axis, quantization=FROM_OUTPUT)


class RMSNorm(Function):
    """Root-mean-square normalisation, as `rms_norm` computes it."""

    _operator = RMSNormalization

    def configure(
        self, x: TensorLike, gamma: TensorLike, out: TensorLike, epsilon: float = 1e-5, axis: int | None = None
    ) -> None:
        """`gamma` may be None."""
        self._bind((x, gamma), (out,), epsilon=epsilon, axis=axis, quantization=FROM_OUTPUT)


class MeanStdDevNormalizationLayer(Function):
    """Gives each row a mean of 0 and a deviation of 1, as `mean_std_dev_normalization` does."""

    _operator = Standardization

    def configure(self, x: TensorLike, out: TensorLike = None, epsilon: float = 1e-8, axis: Axes = -1) -> None:
        """With no `out`, it works in place."""
        self._bind((x,), (x if out is None else out,), axes=axis, epsilon=epsilon, quantization=FROM_OUTPUT)


class L2NormalizeLayer(Function):
    """Gives each line a length of 1, as `l2_normalize` does."""

    _operator = L2Normalization

    def configure(self, x: TensorLike, out: TensorLike, axis: Axes = -1, epsilon: float = 1e-6) -> None:
        """The quantization of `out` is the result's."""
        self._bind((x,), (out,), axis=axis, epsilon=epsilon, quantization=FROM_OUTPUT)


def layer_norm(
    x: TensorLike,
    gamma: TensorLike = None,
    beta: TensorLike = None,
    *,
    epsilon: float = 1e-5,
    axis: int | None = None,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta` over the last axes: as many as `gamma` has, or one.

    `axis` may name the first of them. `x` is float16, float32 or quantized, and `gamma` and `beta` are float16 or
    float32. The variance is the population's, taken around the mean, so a large mean costs no accuracy.
    """
    return call(
        "layer_norm", LayerNormalization, (x, gamma, beta), out, epsilon=epsilon, axis=axis, quantization=quantization
    )


def rms_norm(
    x: TensorLike,
    gamma: TensorLike = None,
    *,
    epsilon: float = 1e-5,
    axis: int | None = None,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`x / sqrt(mean(x * x) + epsilon) * gamma`, with the axes and types of `layer_norm`."""
    return call("rms_norm", RMSNormalization, (x, gamma), out, epsilon=epsilon, axis=axis, quantization=quantization)


def mean_std_dev_normalization(
    x: TensorLike,
    axis: Axes = -1,
    *,
    epsilon: float = 1e-8,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`(x - mean) / sqrt(variance + epsilon)` over an axis, or over several that are neighbours."""
    return call(
        "mean_std_dev_normalization", Standardization, (x,), out, axes=axis, epsilon=epsilon, quantization=quantization
    )


def l2_normalize(
    x: TensorLike,
    axis: Axes = -1,
    *,
    epsilon: float = 1e-6,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`x / sqrt(max(sum(x * x), epsilon))` over an axis, or over several that are neighbours."""
    return call("l2_normalize", L2Normalization, (x,), out, axis=axis, epsilon=epsilon, quantization=quantization)
