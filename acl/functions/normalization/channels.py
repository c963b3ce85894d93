"""Batch, instance and local response normalisation, on float16 and float32."""

from __future__ import annotations

from acl.core.activation import ActivationLike
from acl.core.types import DataLayout
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import Function
from acl.operators.normalization.channels import BatchNormalization, BatchNormalizationFusion, InstanceNormalization
from acl.operators.normalization.local_response import LocalResponseNormalization, NormalizationLayerInfo, NormType

__all__ = [
    "BatchNormalizationLayer",
    "FuseBatchNormalization",
    "InstanceNormalizationLayer",
    "NormType",
    "NormalizationLayer",
    "NormalizationLayerInfo",
    "batch_normalization",
    "fuse_batch_normalization",
    "instance_normalization",
    "normalization",
]


class BatchNormalizationLayer(Function):
    """Batch normalisation with given statistics, as `batch_normalization` computes it."""

    _operator = BatchNormalization

    def configure(
        self,
        x: TensorLike,
        out: TensorLike,
        mean: TensorLike,
        var: TensorLike,
        beta: TensorLike = None,
        gamma: TensorLike = None,
        epsilon: float = 1e-3,
        activation: ActivationLike = None,
        *,
        layout: DataLayout | str = "NHWC",
    ) -> None:
        """The order is ACL's, with `beta` before `gamma`. `run` takes the inputs that were given, and then `out`."""
        self._bind((x, mean, var, beta, gamma), (out,), epsilon=epsilon, activation=activation, layout=layout)


class FuseBatchNormalization(Function):
    """Folds a batch normalisation into the layer before it, as `fuse_batch_normalization` does."""

    _operator = BatchNormalizationFusion

    def configure(
        self,
        weights: TensorLike,
        mean: TensorLike,
        var: TensorLike,
        fused_weights: TensorLike,
        fused_bias: TensorLike,
        bias: TensorLike = None,
        beta: TensorLike = None,
        gamma: TensorLike = None,
        epsilon: float = 1e-3,
    ) -> None:
        """`run` takes those of weights, mean, var, bias, beta and gamma that were given, and then the two results."""
        self._bind((weights, mean, var, bias, beta, gamma), (fused_weights, fused_bias), epsilon=epsilon)


class InstanceNormalizationLayer(Function):
    """Standardises each plane of each image, as `instance_normalization` does."""

    _operator = InstanceNormalization

    def configure(
        self,
        x: TensorLike,
        out: TensorLike,
        gamma: TensorLike = 1.0,
        beta: TensorLike = 0.0,
        epsilon: float = 1e-12,
        *,
        layout: DataLayout | str = "NHWC",
    ) -> None:
        """`run` takes `x`, whichever of `gamma` and `beta` are arrays, and `out`."""
        self._bind((x, gamma, beta), (out,), epsilon=epsilon, layout=layout)


class NormalizationLayer(Function):
    """Local response normalisation, as `normalization` computes it."""

    _operator = LocalResponseNormalization

    def configure(self, x: TensorLike, out: TensorLike, info: NormalizationLayerInfo) -> None:
        """`info` holds the options."""
        self._bind((x,), (out,), info=info)


def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    var: TensorLike,
    beta: TensorLike = None,
    gamma: TensorLike = None,
    *,
    epsilon: float = 1e-3,
    activation: ActivationLike = None,
    layout: DataLayout | str = "NHWC",
    out: TensorLike = None,
) -> Result:
    """`(x - mean) / sqrt(var + epsilon) * gamma + beta`, each with a number per channel. `beta` comes before `gamma`.

    Channels are the last axis, or under NCHW the second, or the first of a CHW image.
    """
    inputs = x, mean, var, beta, gamma
    return call(
        "batch_normalization", BatchNormalization, inputs, out, epsilon=epsilon, activation=activation, layout=layout
    )


def fuse_batch_normalization(
    weights: TensorLike,
    mean: TensorLike,
    var: TensorLike,
    bias: TensorLike = None,
    beta: TensorLike = None,
    gamma: TensorLike = None,
    *,
    epsilon: float = 1e-3,
    out: TensorLike = None,
) -> tuple[Result, Result]:
    """The `(weights, bias)` of a layer that also does the `batch_normalization` after it.

    The weights have their output channels first, as those of every convolution and fully connected layer do.
    """
    inputs = weights, mean, var, bias, beta, gamma
    return call("fuse_batch_normalization", BatchNormalizationFusion, inputs, out, epsilon=epsilon)


def instance_normalization(
    x: TensorLike,
    gamma: TensorLike = 1.0,
    beta: TensorLike = 0.0,
    *,
    epsilon: float = 1e-12,
    layout: DataLayout | str = "NHWC",
    out: TensorLike = None,
) -> Result:
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta` over each plane of each image.

    `gamma` and `beta` are numbers, or arrays with one per channel.
    """
    return call("instance_normalization", InstanceNormalization, (x, gamma, beta), out, epsilon=epsilon, layout=layout)


def normalization(
    x: TensorLike,
    type: NormType | str = "cross_map",
    size: int = 5,
    *,
    alpha: float = 1e-4,
    beta: float = 0.5,
    kappa: float = 1.0,
    is_scaled: bool = True,
    layout: DataLayout | str = "NHWC",
    out: TensorLike = None,
) -> Result:
    """Local response normalisation: `x / (kappa + alpha * mean of x * x in a window) ** beta`, within 1e-5 relative.

    The window lies over channels ("cross_map"), along a row ("in_map_1d") or over a square ("in_map_2d"), and finds
    zeros past the edges. One of even size reaches further back, as in PyTorch. Unless `is_scaled`, the mean is a sum.
    """
    options = {"type": type, "size": size, "alpha": alpha, "beta": beta, "kappa": kappa, "is_scaled": is_scaled}
    return call("normalization", LocalResponseNormalization, (x,), out, layout=layout, **options)
