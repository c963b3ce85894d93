"""The fused operators that ONNX Runtime's optimizer leaves in published models, but for attention."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from acl.graph.ir.primitives import arange, gather, reduce
from acl.graph.ir.symbols import FLOAT32, INT32, Symbol, binary, constant, unary
from acl.graph.network.definitions import elementwise, matrix, normalization, windows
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


@define("com.microsoft.FusedMatMul")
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
    """`transBatch` takes a factor's first axis for its rows."""
    a, b = (
        x.transpose((*range(1, x.ndim - 1), 0, x.ndim - 1)) if rows_first and x.ndim > 2 else x
        for x, rows_first in ((a, transBatchA), (b, transBatchB))
    )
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


@define("com.microsoft.SkipSimplifiedLayerNormalization", wide=(1, 2))
def skip_simplified_layer_normalization(
    x: Symbol, skip: Symbol, gamma: Symbol, bias: Symbol | None = None, *, epsilon: float = 1e-12
) -> tuple[Symbol, ...]:
    """The last output is the sum, which is the next layer's residual."""
    total = _plus(x, bias) + skip
    mean = constant(0, FLOAT32).broadcast_to((*total.shape[:-1], 1))
    factor = constant(1, FLOAT32) / unary("sqrt", reduce(total * total, "mean", [-1]).astype(FLOAT32) + epsilon)
    return normalization.rms_normalization(total, gamma, epsilon=epsilon), mean, factor, total


@define("com.microsoft.EmbedLayerNormalization", mask_index_type=(0, 1))
def embed_layer_normalization(
    tokens: Symbol,
    segments: Symbol | None,
    token_table: Symbol,
    position_table: Symbol,
    segment_table: Symbol | None,
    gamma: Symbol,
    beta: Symbol,
    mask: Symbol | None = None,
    positions: Symbol | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Symbol, ...]:
    """The second output counts each sequence's real tokens, which Attention takes as its length."""
    total = gather(token_table, tokens, 0) + gather(position_table, positions or arange(tokens.shape[1]), 0)
    if segments and segment_table:
        total += gather(segment_table, segments, 0)
    is_real = binary("equal", mask, 1) if mask else constant(False).broadcast_to(tokens.shape)
    lengths = reduce(is_real.astype(INT32), "sum", [1]).reshape(tokens.shape[:1])
    return *normalization.layer_normalization(total, gamma, beta, epsilon=epsilon, outputs=1), lengths, total


# By ONNX's name: the function, and the names of its parameters in order.
_ACTIVATIONS: dict[str, tuple[Callable[..., Symbol], tuple[str, ...]]] = {
    "Clip": (elementwise.clip, ("min", "max")),
    "Elu": (elementwise.elu, ("alpha",)),
    "HardSigmoid": (elementwise.hard_sigmoid, ("alpha", "beta")),
    "LeakyRelu": (elementwise.leaky_relu, ("alpha",)),
    "Relu": (elementwise.relu, ()),
    "Selu": (elementwise.selu, ("alpha", "gamma")),
    "Sigmoid": (partial(unary, "logistic"), ()),
    "Softplus": (partial(unary, "softplus"), ()),
    "Softsign": (elementwise.softsign, ()),
    "Tanh": (partial(unary, "tanh"), ()),
    "ThresholdedRelu": (elementwise.thresholded_relu, ("alpha",)),
}


@define("com.microsoft.FusedConv", activation=("", *_ACTIVATIONS), auto_pad=windows.AUTO_PAD)
def fused_conv(
    x: Symbol,
    weights: Symbol,
    bias: Symbol | None = None,
    residual: Symbol | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    auto_pad: str = "NOTSET",
    dilations: windows.Sizes = None,
    group: int = 1,
    kernel_shape: windows.Sizes = None,
    pads: windows.Sizes = None,
    strides: windows.Sizes = None,
) -> Symbol:
    y = windows.conv(x, weights, bias, auto_pad=auto_pad, dilations=dilations, group=group, pads=pads, strides=strides)
    function, names = _ACTIVATIONS.get(activation, (elementwise.identity, ()))
    return function(_plus(y, residual), **dict(zip(names, activation_params, strict=False)))


@define("com.microsoft.FusedGemm", activation=("", *_ACTIVATIONS))
def fused_gemm(
    a: Symbol,
    b: Symbol,
    c: Symbol | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Symbol:
    y = matrix.gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    function, names = _ACTIVATIONS.get(activation, (elementwise.identity, ()))
    return function(y, **{name: given[name] for name in names if given.get(name) is not None})
