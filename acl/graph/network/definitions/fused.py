"""The fused operators that ONNX Runtime's optimizer leaves in published transformers."""

from __future__ import annotations

from acl.graph.ir.symbols import Symbol, unary
from acl.graph.network.definitions import elementwise, matrix, normalization
from acl.graph.network.definitions.registry import define


def _plus(x: Symbol, bias: Symbol | None) -> Symbol:
    return x if bias is None else x + bias


@define("com.microsoft.Gelu", "com.microsoft.BiasGelu")
def bias_gelu(x: Symbol, bias: Symbol | None = None) -> Symbol:
    return unary("gelu", _plus(x, bias))


@define("com.microsoft.FastGelu")
def fast_gelu(x: Symbol, bias: Symbol | None = None) -> Symbol:
    return unary("gelu_tanh", _plus(x, bias))


@define("com.microsoft.QuickGelu")
def quick_gelu(x: Symbol, *, alpha: float = 1.702) -> Symbol:
    return elementwise.swish(x, alpha=alpha)


@define("com.microsoft.FusedMatMul", transBatchA=(0,), transBatchB=(0,))
def fused_matmul(
    a: Symbol,
    b: Symbol,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Symbol:
    return matrix.gemm(a, b.swapaxes(-1, -2) if transB and b.ndim > 1 else b, alpha=alpha, transA=transA)


define("SimplifiedLayerNormalization", max_outputs=1, typed_by=1, stash_type=(1,))(normalization.rms_normalization)


@define("com.microsoft.SkipLayerNormalization", wide=(1, 2))
def skip_layer_normalization(
    x: Symbol,
    skip: Symbol,
    gamma: Symbol,
    beta: Symbol | None = None,
    bias: Symbol | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Symbol, ...]:
    total = _plus(x, bias) + skip
    return *normalization.layer_normalization(total, gamma, beta, epsilon=epsilon, outputs=3), total
