"""Matrix products, and the output stage that turns their integer sums into codes."""

from __future__ import annotations

from typing import Any

from acl.core.activation import ActivationLike
from acl.core.quantization import QuantizationInfo
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.matrix import FullyConnected, Gemm, IntegerProduct, MatrixProduct
from acl.operators.matrix.output_stage import Rounding
from acl.operators.matrix.requantization import Requantization

__all__ = [
    "GEMM",
    "FullyConnectedLayer",
    "GEMMLowpMatrixMultiplyCore",
    "GEMMLowpOutputStage",
    "MatMul",
    "Rounding",
    "fully_connected",
    "gemm",
    "matmul",
    "requantize",
]


class GEMM(Function):
    """`out = alpha * a @ b + beta * c`, as `gemm` computes it."""

    _operator = Gemm

    def configure(
        self,
        a: TensorLike,
        b: TensorLike,
        c: TensorLike,
        out: TensorLike,
        alpha: float = 1.0,
        beta: float = 1.0,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        activation: ActivationLike = None,
        constant_b: bool = False,
        precision: str = "float32",
    ) -> None:
        """`c` may be None. With `constant_b`, `b` is packed once, as weights are, and `run` doesn't take it."""
        self._bind(
            (a, b, c),
            (out,),
            alpha=alpha,
            beta=beta,
            transpose_a=transpose_a,
            transpose_b=transpose_b,
            activation=activation,
            constant_b=constant_b,
            precision=precision,
        )


class MatMul(Function):
    """`out = a @ b`, as `matmul` computes it. Both factors are read on every run."""

    _operator = MatrixProduct

    def configure(
        self,
        a: TensorLike,
        b: TensorLike,
        out: TensorLike,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        activation: ActivationLike = None,
        rounding: Rounding | str = "nearest_even",
        precision: str = "float32",
    ) -> None:
        """A transposed factor has its last two axes swapped. `out`'s quantization is the result's."""
        self._bind(
            (a, b, None),
            (out,),
            transpose_a=transpose_a,
            transpose_b=transpose_b,
            activation=activation,
            rounding=rounding,
            quantization=FROM_OUTPUT,
            precision=precision,
        )


class FullyConnectedLayer(Function):
    """A dense layer, as `fully_connected` computes it. The weights and the bias are packed once."""

    _operator = FullyConnected

    def configure(
        self,
        x: TensorLike,
        weights: TensorLike,
        bias: TensorLike,
        out: TensorLike,
        activation: ActivationLike = None,
        rounding: Rounding | str = "nearest_even",
        *,
        residual: TensorLike = None,
        precision: str = "float32",
    ) -> None:
        """`bias` may be None. `out`'s quantization is the result's. `run` takes `x`, any residual, and `out`."""
        self._bind(
            (x, weights, bias, residual, None),
            (out,),
            activation=activation,
            rounding=rounding,
            quantization=FROM_OUTPUT,
            precision=precision,
        )


class GEMMLowpMatrixMultiplyCore(Function):
    """`out = (a - a's offset) @ (b - b's offset) + bias`, exactly, for uint8 and int8 factors."""

    _operator = IntegerProduct

    def configure(
        self,
        a: TensorLike,
        b: TensorLike,
        bias: TensorLike,
        out: TensorLike,
        *,
        activation: ActivationLike = None,
        rounding: Rounding | str = "nearest_even",
        constant_b: bool = False,
    ) -> None:
        """An int32 or empty `out` gets the sums, a quantized one their codes, and a float32 one their real values.

        `bias` has a value for each column, or is None. With `constant_b`, it and `b` are packed once.
        """
        self._bind(
            (a, b, bias),
            (out,),
            activation=activation,
            rounding=rounding,
            constant_b=constant_b,
            quantization=FROM_OUTPUT,
            dtype=FROM_OUTPUT,
        )


class GEMMLowpOutputStage(Function):
    """Adds a bias to int32 sums, scales them as `requantize` does, and clamps them."""

    _operator = Requantization

    def configure(
        self,
        sums: TensorLike,
        bias: TensorLike,
        out: TensorLike,
        multiplier: Any,
        offset: int | None = None,
        *,
        rounding: Rounding | str = "nearest_even",
        low: int | None = None,
        high: int | None = None,
    ) -> None:
        """`bias` may be None. The result has `out`'s type, and by default its offset. `low` and `high` are codes."""
        self._bind(
            (sums, bias),
            (out,),
            multiplier=multiplier,
            offset=offset,
            rounding=rounding,
            low=low,
            high=high,
            dtype=FROM_OUTPUT,
            quantization=FROM_OUTPUT,
        )


def matmul(
    a: TensorLike,
    b: TensorLike,
    *,
    activation: ActivationLike = None,
    rounding: Rounding | str = "nearest_even",
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`a @ b` by NumPy's rules, for float32, float16, and any mix of uint8 and int8.

    Plain 8-bit factors give exact int32 sums. Quantized ones need the result's `quantization`; `b` may have a scale for
    each column.
    """
    return call(
        "matmul", MatrixProduct, (a, b, None), out, activation=activation, rounding=rounding, quantization=quantization
    )


def gemm(
    a: TensorLike,
    b: TensorLike,
    c: TensorLike = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transpose_a: bool = False,
    transpose_b: bool = False,
    activation: ActivationLike = None,
    out: TensorLike = None,
) -> Result:
    """`activation(alpha * a @ b + beta * c)` for floats. `c` is broadcast, and isn't read if `beta` is 0."""
    return call(
        "gemm",
        Gemm,
        (a, b, c),
        out,
        alpha=alpha,
        beta=beta,
        transpose_a=transpose_a,
        transpose_b=transpose_b,
        activation=activation,
    )


def fully_connected(
    x: TensorLike,
    weights: TensorLike,
    bias: TensorLike = None,
    *,
    residual: TensorLike = None,
    activation: ActivationLike = None,
    rounding: Rounding | str = "nearest_even",
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`activation(x @ weights.T + bias + residual)` over the last axis of `x`, with weights of shape `(out, in)`.

    A quantized bias is int32, in units of `x`'s scale times the weights'. The weights are packed on every call:
    `FullyConnectedLayer` does that only once.
    """
    return call(
        "fully_connected",
        FullyConnected,
        (x, weights, bias, residual, None),
        out,
        activation=activation,
        rounding=rounding,
        quantization=quantization,
    )


def requantize(
    int32s: TensorLike,
    multiplier: Any,
    offset: int,
    dtype: Any,
    *,
    rounding: Rounding | str = "nearest_even",
    out: TensorLike = None,
) -> Result:
    """`round(int32s * multiplier) + offset`, saturated to an 8-bit or 16-bit `dtype`, as an array.

    `multiplier` is a number, or one for each index of the last axis. `rounding` is "nearest_even" (in float32, as in
    ONNX), "single" (LiteRT's) or "double" (gemmlowp's).
    """
    return call(
        "requantize",
        Requantization,
        (int32s, None),
        out,
        multiplier=multiplier,
        offset=offset,
        dtype=dtype,
        rounding=rounding,
    )
