"""From sums of products to results: the types that may be multiplied, the residual, the activation and the rounding."""

from __future__ import annotations

import enum
import math
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.activation import ActivationFunction, ActivationLike, ScaledActivation, activation_bounds, as_activation
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo, extremes
from acl.core.records import cached_property
from acl.core.sizes import float32, maximum, minimum
from acl.core.tensor import Shape, TensorInfo
from acl.core.types import DTypeLike, limits
from acl.operators.base import require_per_tensor
from acl.operators.matrix.multipliers import Multipliers, fixed_point
from acl.runtime.kernels import Table, lane_of

_FACTOR_TYPES = frozenset(map(np.dtype, (np.float32, np.float16, np.uint8, np.int8)))


class Rounding(enum.Enum):
    """How an int32 sum times a multiplier becomes a code."""

    NEAREST_EVEN = 0
    SINGLE = 1
    DOUBLE = 2


class OutputStage:
    """What is done to `sum + bias` for each channel. Without `multipliers`, sums are left unscaled.

    Floats: `activation(sum + residual_scale * residual)` in float32, rounded once to the result's type.
    Plain int32: `saturate(saturate(sum) + residual)`, and then ReLU if there is one.
    Codes: `clamp(r, low, high) + offset`, where `r` is, by `rounding`:

    - NEAREST_EVEN: `rint(float32(sum) * multiplier + float32(residual - residual_offset) * residual_scale)`, with each
      step rounded to float32. A stage with a residual always rounds so.
    - SINGLE: `(sum * fraction + 2^(30 - shift)) >> (31 - shift)`.
    - DOUBLE: `(sum * 2^max(shift, 0) * fraction + 2^30) >> 31`, then divided by `2^max(-shift, 0)`, ties away from 0.

    A sum of codes is exact, whatever its size. One that leaves int32 always rounds to nearest even.
    """

    def __init__(
        self,
        result: TensorInfo,
        multipliers: Multipliers | None = None,
        *,
        rounding: Rounding = Rounding.NEAREST_EVEN,
        activation: ActivationLike = None,
        residual: TensorInfo | None = None,
        residual_scale: float = 1.0,
    ) -> None:
        self.result, self.residual, self.activation = result, residual, as_activation(activation)
        self.rounding = Rounding.NEAREST_EVEN if residual else rounding
        self.offset = result.quantization.offset if result.quantization else 0
        self.low, self.high = self._bounds()
        self.is_scaled, self._multipliers = multipliers is not None, multipliers or Multipliers(1.0, 1.0)
        self.residual_scale, self.residual_offset = residual_scale, 0
        if residual and residual.quantization and result.quantization:
            # Any larger ratio saturates as well, and this one keeps the products finite.
            self.residual_scale = float32(minimum(residual.quantization.scale / result.quantization.scale, 1e30))
            self.residual_offset = residual.quantization.offset

    def _bounds(self) -> tuple[float, float]:
        activation, result = self.activation, self.result
        if result.dtype.kind == "f":
            is_clamp = activation and activation.bounds
            bounds = (
                activation_bounds(activation, result.dtype, None) if activation and is_clamp else (-math.inf, math.inf)
            )
            return arguments.to_float(bounds[0]), arguments.to_float(bounds[1])
        if result.dtype == np.int32 and activation and activation.function is not ActivationFunction.RELU:
            raise arguments.refusal("activation", activation.function.name.lower(), "relu or None for int32 results")
        if activation and not activation.bounds:
            expected = "relu, bounded_relu or lu_bounded_relu for quantized results"
            raise arguments.refusal("activation", activation.function.name.lower(), expected)
        dtype = result.dtype
        low, high = activation_bounds(activation, dtype, result.quantization) if activation else limits(dtype)
        return low - self.offset, high - self.offset

    @cached_property
    def multipliers(self) -> np.ndarray:
        """One, or one for each channel. So are `fractions` and `shifts`."""
        return np.array(self._multipliers.values, np.float32, ndmin=1)

    @property
    def fractions(self) -> np.ndarray:
        return fixed_point(self._multipliers.values)[0]

    @property
    def shifts(self) -> np.ndarray:
        return fixed_point(self._multipliers.values)[1]

    @property
    def is_simple(self) -> bool:
        """Whether a kernel can do it in a few instructions on its registers."""
        if self.result.dtype.kind == "f":
            return (not self.activation or bool(self.activation.bounds)) and self.residual_scale == 1
        return self.result.dtype.itemsize == 1 and self.rounding is Rounding.NEAREST_EVEN and not self.residual

    @property
    def suits_half_sums(self) -> bool:
        """Whether `matrix/half_stage.pxd` can do it in half precision."""
        if self.result.dtype != np.float16 or self.is_scaled or self.residual_scale != 1:
            return False
        if not self.activation or self.activation.bounds:
            return True
        if isinstance(self.activation, ScaledActivation):
            return False
        if self.activation.function is ActivationFunction.SWISH:
            return self.activation.a == 1
        return self.activation.function in (ActivationFunction.HARD_SWISH, ActivationFunction.LEAKY_RELU)

    @property
    def is_bounded(self) -> bool:
        """Whether it gives 8-bit codes, rounded to nearest even, from real values that always fit int32."""
        is_usual = self.result.dtype.itemsize == 1 and self.rounding is Rounding.NEAREST_EVEN
        return is_usual and self._multipliers.largest <= 0.5 and self.residual_scale < 2**20

    def parameters(self, channels: int, has_half_sums: bool = False) -> dict[str, Any]:
        """The `OutputStage` of `matrix/output_stage.pxd`."""
        curve = self.activation if self.activation and not self.activation.bounds else None
        tables: dict[str, Any] = dict.fromkeys(("multipliers", "fractions", "shifts"), 0)
        if self.is_scaled:
            tables = self.multiplier_tables(channels)
        return {
            "lane": lane_of(self.result.dtype),
            "rounding": self.rounding.value,
            "is_bounded": self.is_bounded,
            "has_residual": self.residual is not None,
            "has_half_sums": has_half_sums,
            "low": self.low,
            "high": self.high,
            "offset": self.offset,
            "residual_scale": self.residual_scale,
            "residual_offset": self.residual_offset,
            "activation": curve.function.value if curve else -1,
            "activation_parameters": [curve.a, curve.b] if curve else [0, 0],
            "curve_scaling": [curve.factor, curve.shift] if isinstance(curve, ScaledActivation) else [1, -0.0],
            **tables,
        }

    def multiplier_tables(self, channels: int) -> dict[str, Table | int]:
        return self._multipliers.tables(channels, self.rounding is not Rounding.NEAREST_EVEN)


def product_stage(
    factors: dict[str, TensorInfo],
    shape: Shape,
    *,
    channels: int,
    channel_axis: int | None,
    bias: TensorInfo | None = None,
    residual: TensorInfo | None = None,
    activation: ActivationLike = None,
    rounding: Rounding | str = Rounding.NEAREST_EVEN,
    quantization: QuantizationInfo | None = None,
    dtype: DTypeLike | None = None,
    mixes_floats: bool = False,
) -> OutputStage:
    """Check the types of a product of `shape`, and give its stage, which holds the result.

    `factors` are the input and the weights, by name; the weights have `channels` outputs along `channel_axis`. For
    quantized factors a `dtype` of int32 asks for the sums, and float32 for their real values. A layer of a model
    `mixes_floats`: its input, its weights and its result are each float32 or float16.
    """
    x, weights = factors.values()
    if mixes_floats:
        assert dtype is not None
        result = TensorInfo(shape, dtype)
    else:
        _check_factors(factors, channel_axis)
        result = TensorInfo(shape, *_result_type(x, quantization, dtype))
    _check_bias(bias, channels, result)
    if residual and (residual.shape, residual.dtype) != (shape, result.dtype):
        raise Error(f"residual must have the result's shape and type, {result.dtype} {shape}, got {residual}")
    if residual and bool(residual.quantization) != bool(result.quantization):
        raise Error(f"residual and the result must both be quantized or neither, got {residual} and {result}")
    if residual:
        require_per_tensor("residual", residual)
    rounding = arguments.member("rounding", rounding, Rounding)
    multipliers = None
    if x.quantization and weights.quantization and result.dtype != np.int32:
        multipliers = Multipliers.of_scales(
            x.quantization.scale,
            weights.quantization,
            result.quantization.scale if result.quantization else 1.0,
            in_float32=rounding is Rounding.NEAREST_EVEN or residual is not None,
        )
    return OutputStage(result, multipliers, rounding=rounding, activation=activation, residual=residual)


def _check_factors(factors: dict[str, TensorInfo], channel_axis: int | None) -> None:
    (x_name, x), (weights_name, weights) = factors.items()
    both = f"{x_name} and {weights_name}"
    for name, info in factors.items():
        if info.dtype not in _FACTOR_TYPES:
            raise Error(f"{name} must be float32, float16, uint8 or int8, got {info}; cast it to float32")
    if "f" in (x.dtype.kind, weights.dtype.kind):
        if x.dtype != weights.dtype:
            raise Error(
                f"{both} must have one float type, or both have 8 bits, got {x} and {weights}; cast both to float32"
            )
        return
    if bool(x.quantization) != bool(weights.quantization):
        raise Error(f"{both} must both be quantized or neither, got {x} and {weights}")
    require_per_tensor(x_name, x)
    scales = weights.quantization
    if scales and scales.is_per_channel and scales.axis % weights.ndim != channel_axis:
        expected = "one scale" if channel_axis is None else f"one scale, or one for each index of axis {channel_axis}"
        raise Error(f"{weights_name} must have {expected}, got {weights}")


def deepest_in_int32(x: TensorInfo, weights: TensorInfo) -> int | None:
    """How many products of their codes int32 is sure to hold. None for floats."""
    return None if x.dtype.kind == "f" else (2**31 - 1) // (_magnitude(x) * _magnitude(weights))


def _magnitude(info: TensorInfo) -> int:
    """Of the largest code, with or without its offset."""
    least, greatest = limits(info.dtype)
    lowest, highest = extremes(info.quantization.offset if info.quantization else 0)
    return maximum(greatest, -least, greatest - lowest, highest - least)


def _result_type(
    x: TensorInfo, quantization: object, dtype: DTypeLike | None
) -> tuple[np.dtype[Any], QuantizationInfo | None]:
    usual = x.dtype if x.dtype.kind == "f" or x.quantization else np.dtype(np.int32)
    dtype = usual if dtype is None else arguments.dtype("dtype", dtype)
    if dtype != usual and not (x.quantization and dtype.name in ("int32", "float32")):
        raise Error(f"the result must be {usual} for an input of {x}, got {dtype}")
    if dtype.itemsize > 1:
        if quantization is not None:
            raise Error(f"the result is {dtype} for an input of {x}, so it can't have a quantization")
        return dtype, None
    if quantization is None:
        raise Error(
            "the result's quantization must be given, as quantization= or by out, since a product has no default"
        )
    if not isinstance(quantization, QuantizationInfo) or quantization.is_per_channel:
        raise arguments.refusal("the result's quantization", quantization, "a QuantizationInfo with one scale")
    return dtype, quantization


def _check_bias(bias: TensorInfo | None, channels: int, result: TensorInfo) -> None:
    types = {np.dtype(np.float32), result.dtype} if result.dtype.kind == "f" else {np.dtype(np.int32)}
    if bias and (bias.shape != (channels,) or bias.dtype not in types):
        names = " or ".join(sorted(map(str, types)))
        raise Error(f"bias must be {names} {(channels,)} for a result of {result}, got {bias}")
